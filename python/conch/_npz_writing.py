"""Steps into an .npz file.

An array's header has its shape and type, which only the last step settles, and a zip file takes one
array at a time. So the steps wait in a file without a name, beside the output.
"""

import json
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, Self

import numpy as np

from . import _awkward
from ._dtypes import Array, exactly
from ._errors import InvalidError
from ._ragged import Ragged, from_alike


class _Pieces:
    """Arrays that wait in the spool."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._places: list[tuple[int, np.dtype[Any], tuple[int, ...], int]] = []

    def append(self, array: Array) -> None:
        start = self._spool.seek(0, os.SEEK_END)
        self._places.append((start, array.dtype, array.shape, self._spool.write(array.tobytes())))

    def __iter__(self) -> Iterator[Array]:
        for start, dtype, shape, size in self._places:
            self._spool.seek(start)
            yield np.frombuffer(self._spool.read(size), dtype).reshape(shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Strings differ in width from step to step, and an empty step may not know its type."""
        filled = {dtype for _, dtype, _, size in self._places if size}
        return np.result_type(*(filled or [self._places[0][1]]))


class _Tensor:
    def __init__(self, name: str, dims: list[int], spool: IO[bytes]) -> None:
        self._name, self._dims = name, dims
        self._values, self._shapes = _Pieces(spool), _Pieces(spool)
        self._entries = self._size = self._rows = 0
        self._row_shapes: set[tuple[int, ...]] = set()  # two are enough to tell that they vary

    def add(self, array: Any) -> None:
        dims, what = _awkward.dims_of(array), repr(self._name)
        if len(dims) != len(self._dims):
            raise InvalidError(f"the entries of {what} differ in their number of axes")
        self._dims = [was if was == now else -1 for was, now in zip(self._dims, dims, strict=True)]
        column = _awkward.to_column(array, dims, what, takes_nan=True)
        values = column.values if isinstance(column, Ragged) else column
        if values.dtype.hasobject:
            raise InvalidError(f"{what} holds Python objects, which are no tensor's values")
        self._values.append(values)
        self._entries += len(array)
        self._size += values.size
        if not dims:
            return
        shapes = (column if isinstance(column, Ragged) else from_alike(column)).shapes
        self._shapes.append(shapes)
        self._rows += int(shapes[:, 0].sum())
        if len(inner := shapes[shapes[:, 0] > 0, 1:]) and len(self._row_shapes) < 2:
            self._row_shapes |= {tuple(each.tolist()) for each in (inner.min(0), inner.max(0))}

    def save(self, file: zipfile.ZipFile) -> None:
        name, int64 = self._name, np.dtype(np.int64)
        if -1 not in self._dims:
            self._save_values(file, (self._entries, *self._dims))
        elif len(self._row_shapes) > 1:
            self._save_values(file, (self._size,))
            _save(file, f"{name}.shapes", int64, (self._entries, len(self._dims)), self._shapes)
        else:
            row = next(iter(self._row_shapes), [max(length, 0) for length in self._dims[1:]])
            self._save_values(file, (self._rows, *row))
            _save(file, f"{name}.offsets", int64, (self._entries + 1,), self._offsets())

    def _save_values(self, file: zipfile.ZipFile, shape: tuple[int, ...]) -> None:
        dtype, what = self._values.dtype, repr(self._name)
        pieces = (
            exactly(each, dtype, what) if dtype.kind in "biuf" else each.astype(dtype)
            for each in self._values
            if each.size
        )
        _save(file, self._name, dtype, shape, pieces)

    def _offsets(self) -> Iterator[Array]:
        end = 0
        yield np.zeros(1, np.int64)
        for shapes in self._shapes:
            yield end + shapes[:, 0].cumsum()
            end += int(shapes[:, 0].sum())


def _save(
    file: zipfile.ZipFile,
    name: str,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    pieces: Iterable[Array],
) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    with file.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, header)
        for piece in pieces:
            member.write(piece.tobytes())


class Writer:
    def __init__(self, path: str) -> None:
        self._path = path
        self._tensors: dict[str, _Tensor] = {}

    def __enter__(self) -> Self:
        self._spool = tempfile.TemporaryFile(dir=os.path.dirname(self._path) or os.curdir)
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    @property
    def names(self) -> set[str]:
        return set(self._tensors)

    def add(self, step: Mapping[str, Any]) -> None:
        for name, array in step.items():
            if name not in self._tensors:
                self._tensors[name] = _Tensor(name, _awkward.dims_of(array), self._spool)
            self._tensors[name].add(array)

    def save(self, meta: object, without: Iterable[str] = ()) -> None:
        for name in without:
            del self._tensors[name]
        with zipfile.ZipFile(self._path, "w") as file:
            if meta is not None:
                text = np.array(json.dumps(meta))
                _save(file, "_meta", text.dtype, (), [text])
            for tensor in self._tensors.values():
                tensor.save(file)
