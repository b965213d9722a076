"""The tensors of an .npz file, a step at a time. `X.offsets` or `X.shapes` makes `X` ragged."""

import io
import math
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import awkward as ak
import numpy as np

from . import _awkward, _steps
from ._dtypes import Array
from ._errors import InvalidError
from ._ragged import Ragged
from ._steps import Chooser, Step


class _Member:
    """An array, taken in pieces along its first axis."""

    def __init__(self, file: zipfile.ZipFile, name: str) -> None:
        self.name = name
        self._stream: IO[bytes] = file.open(f"{name}.npy")
        is_first_version = np.lib.format.read_magic(self._stream) == (1, 0)
        read_header = (
            np.lib.format.read_array_header_1_0
            if is_first_version
            else np.lib.format.read_array_header_2_0
        )
        shape, self._is_fortran, self._dtype = read_header(self._stream)
        self.shape: tuple[int, ...] = shape or (1,)
        self.rows_left = self.shape[0]
        self.size = math.prod(self.shape) * self._dtype.itemsize
        self._stored = file.getinfo(f"{name}.npy").file_size - self._stream.tell()

    def check(self) -> None:
        if self._dtype.hasobject:
            raise InvalidError(f"array {self.name!r} holds pickled objects")
        if min(self.shape) < 0 or self.size != self._stored:
            raise InvalidError(
                f"array {self.name!r} has {self._stored} bytes, which is not {self.shape} of "
                f"{self._dtype}"
            )

    def take(self, rows: int) -> Array:
        if self._is_fortran:  # its rows are spread all over it
            whole = np.frombuffer(self._stream.read(), self._dtype).reshape(self.shape, order="F")
            self._stream, self._is_fortran = io.BytesIO(whole.tobytes()), False
        self.rows_left -= rows
        shape = (rows, *self.shape[1:])
        data = self._stream.read(math.prod(shape) * self._dtype.itemsize)
        values = np.frombuffer(data, self._dtype).reshape(shape)
        return values.astype(self._dtype.newbyteorder("="))

    def take_lengths(self, rows: int) -> Array:
        if self._dtype.kind not in "iu":
            raise InvalidError(f"array {self.name!r} holds {self._dtype}, and must hold integers")
        return self.take(rows).astype(np.int64)


class _Tensor:
    def __init__(self, file: zipfile.ZipFile, name: str, members: set[str]) -> None:
        self._values = _Member(file, name)
        self._shapes = self._offsets = None
        if f"{name}.shapes" in members:
            index = self._shapes = _Member(file, f"{name}.shapes")
            self._require(len(index.shape) == 2 and index.shape[1] > 0, "be a table")
            self._require(len(self._values.shape) == 1, "go with a flat array")
        elif f"{name}.offsets" in members:
            index = self._offsets = _Member(file, f"{name}.offsets")
            self._require(
                len(index.shape) == 1 and index.shape[0] > 0, "be a list that starts at 0"
            )
        else:
            index = self._values
        for member in self._values, index:
            member.check()
        if self._offsets:
            self._require(self._offsets.take_lengths(1)[0] == 0, "start at 0")
        self.entries = index.rows_left
        self.size = sum(member.size for member in {self._values, index})

    def _require(self, holds: object, demand: str) -> None:
        if not holds:
            part = "shapes" if self._shapes else "offsets"
            raise InvalidError(f"array '{self._values.name}.{part}' must {demand}")

    def _take_rows(self, index: _Member, lengths: Array) -> Array:
        """`lengths` are floats, since those of a damaged file could overflow integers."""
        rows, left = lengths.sum(), self._values.rows_left
        fits = rows <= left if index.rows_left else rows == left
        self._require(fits, f"add up to the {self._values.shape[0]} of {self._values.name!r}")
        return self._values.take(int(rows))

    def take(self, entries: int) -> Any:
        if self._shapes:
            shapes = self._shapes.take_lengths(entries)
            self._require((shapes >= 0).all(), "not be negative")
            values = self._take_rows(self._shapes, shapes.prod(axis=1, dtype=float))
            return _awkward.from_column(Ragged(values, shapes))
        if self._offsets:
            start = self._values.shape[0] - self._values.rows_left
            offsets = np.concatenate([[start], self._offsets.take_lengths(entries)])
            self._require((offsets[1:] >= offsets[:-1]).all(), "not fall")
            lengths = np.diff(offsets)
            rows = self._take_rows(self._offsets, lengths.astype(float))
            return ak.Array(_awkward.as_lists(ak.to_layout(rows), lengths))
        return _awkward.from_output(self._values.take(entries))


def _list_members(file: zipfile.ZipFile) -> list[str]:
    names = (name.removesuffix(".npy") for name in file.namelist() if name.endswith(".npy"))
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]


def _list_tensors(members: list[str]) -> list[str]:
    return [name for name in members if not name.endswith((".offsets", ".shapes"))]


def _open_tensors(file: zipfile.ZipFile, choose: Chooser) -> dict[str, _Tensor]:
    members = _list_members(file)
    known = set(members)
    return {name: _Tensor(file, name, known) for name in choose(_list_tensors(members))}


def list_tensors(path: str) -> list[str]:
    with zipfile.ZipFile(path) as file:
        return _list_tensors(_list_members(file))


def read_whole(path: str, choose: Chooser = list) -> Step:
    with zipfile.ZipFile(path) as file:
        return {name: each.take(each.entries) for name, each in _open_tensors(file, choose).items()}


def read_steps(path: str, choose: Chooser) -> Iterator[Step]:
    with zipfile.ZipFile(path) as file:
        tensors = _open_tensors(file, choose)
        counts = {tensor.entries: name for name, tensor in tensors.items()}
        if len(counts) > 1:
            (entries, name), (others, other), *_ = counts.items()
            raise InvalidError(f"{name!r} has {entries} entries, and {other!r} has {others}")
        entries = next(iter(counts), 0)
        steps = max(1, math.ceil(sum(each.size for each in tensors.values()) / _steps.STEP_BYTES))
        size = max(1, math.ceil(entries / steps))
        for start in range(0, entries or 1, size):
            yield {name: each.take(min(size, entries - start)) for name, each in tensors.items()}


def with_an_axis_of_one(path: str, choose: Chooser = list) -> set[str]:
    """The tensors whose entries have the shape [1], which other formats hold as plain values."""
    with zipfile.ZipFile(path) as file:
        members = _list_members(file)
        plain = (
            name for name in choose(_list_tensors(members)) if f"{name}.offsets" not in members
        )
        return {name for name in plain if _Member(file, name).shape[1:] == (1,)}
