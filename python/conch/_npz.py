"""Whole .npz files in conch's layout, in which `X.offsets` or `X.shapes` makes `X` ragged."""

import json
import zipfile
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any

import awkward as ak
import numpy as np

from . import _awkward, _ragged
from ._ragged import Ragged
from ._steps import Chooser, Step, join


class Npz:
    """Held whole in memory; `conch run` streams these."""

    def read(self, path: str, choose: Chooser, tree: str | None) -> Iterator[Step]:
        yield read(path, choose)

    def read_meta(self, path: str) -> Any:
        with np.load(path) as file:
            return json.loads(str(file["_meta"])) if "_meta" in file else None

    def write(self, path: str, steps: Iterable[Step], meta: Callable[[], Any], tree: str) -> None:
        write(path, join(steps), meta())


def read(path: str, choose: Chooser = list) -> Step:
    arrays = {}
    with np.load(path) as file:
        parts = (".offsets", ".shapes")
        for name in choose([key for key in file if key[0] != "_" and not key.endswith(parts)]):
            values = file[name]
            if f"{name}.shapes" in file:
                arrays[name] = _awkward.from_column(Ragged(values, file[f"{name}.shapes"]))
            elif f"{name}.offsets" in file:
                arrays[name] = ak.unflatten(values, np.diff(file[f"{name}.offsets"]))
            else:
                arrays[name] = _awkward.from_output(values)
    return arrays


def with_an_axis_of_one(path: str) -> set[str]:
    """The tensors whose entries have the shape [1], which other formats hold as plain values."""
    with np.load(path) as file:
        plain = (key for key in file if f"{key}.offsets" not in file)
        return {key for key in plain if _shape_of(file.zip.open(f"{key}.npy"))[1:] == (1,)}


def _shape_of(member: Any) -> tuple[int, ...]:
    with member:
        is_first_version = np.lib.format.read_magic(member) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0
            if is_first_version
            else np.lib.format.read_array_header_2_0
        )
        return tuple(read(member)[0])


def add_axes(arrays: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    return {
        name: array[:, np.newaxis] if name in names and array.ndim == 1 else array
        for name, array in arrays.items()
    }


def write(path: str, arrays: Mapping[str, Any], meta: object) -> None:
    stored = {} if meta is None else {"_meta": np.array(json.dumps(meta))}
    for name, array in arrays.items():
        dims = _awkward.dims_of(array)
        column = _awkward.to_column(array, dims, f"'{name}'", takes_nan=True)
        if -1 not in dims:
            values = column.values if isinstance(column, Ragged) else column
            stored[name] = values.reshape(len(array), *dims)
            continue
        ragged = column if isinstance(column, Ragged) else _ragged.from_alike(column)
        inner = ragged.shapes[ragged.shapes[:, 0] > 0, 1:]
        if (inner != inner[:1]).any():
            stored[name], stored[f"{name}.shapes"] = ragged.values, ragged.shapes
            continue
        offsets = np.concatenate([[0], ragged.shapes[:, 0].cumsum()])
        row = inner[0] if len(inner) else np.maximum(dims[1:], 0)
        stored[name], stored[f"{name}.offsets"] = ragged.values.reshape(offsets[-1], *row), offsets
    with zipfile.ZipFile(path, "w") as file:  # np.savez would take a tensor called "file" amiss
        for name, values in stored.items():
            with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)
