"""Entries of different shapes, for those who do without Awkward Arrays."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._dtypes import Array, exactly
from ._errors import InvalidError


class Ragged:
    """`values` holds the entries flat and end to end, and `shapes` has a row for each."""

    def __init__(self, values: ArrayLike, shapes: ArrayLike) -> None:
        if type(values) is not np.ndarray and np.ma.is_masked(values):
            raise InvalidError("a Ragged cannot hold masked values")
        self.values: Array = np.asarray(values).reshape(-1)
        self.shapes: Array = exactly(np.asarray(shapes), np.dtype(np.int64), "shapes")
        if self.shapes.ndim != 2 or not self.shapes.shape[1] or (self.shapes < 0).any():
            raise InvalidError("shapes must have a row of lengths for each entry")
        self._starts = np.concatenate([[0], self.shapes.prod(axis=1).cumsum()])
        if self._starts[-1] != self.values.size:
            raise InvalidError(f"the shapes need {self._starts[-1]} values, not {self.values.size}")

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, entry: int) -> Array:
        entry = range(len(self))[operator.index(entry)]
        values = self.values[self._starts[entry] : self._starts[entry + 1]]
        return values.reshape(self.shapes[entry])

    def __iter__(self) -> Iterator[Array]:
        return (self[entry] for entry in range(len(self)))

    def __repr__(self) -> str:
        return f"<conch.Ragged: {len(self)} entries, {self.values.size} {self.values.dtype} values>"


Column = Array | Ragged


def from_entries(entries: Sequence[Array], dims: Sequence[int], what: str) -> Ragged:
    """An empty list says nothing of its type or its inner axes, which `dims` then give."""
    nothing = (0, *(max(length, 0) for length in dims[1:]))
    shapes = [nothing if entry.shape == (0,) else entry.shape for entry in entries]
    if any(len(shape) != len(dims) for shape in shapes):
        raise InvalidError(f"each entry of {what} must have {len(dims)} axes")
    filled: list[Any] = [entry.reshape(-1) for entry in entries if entry.size]
    if len({entry.dtype.kind for entry in filled} & set("iu")) == 2:  # NumPy would make floats
        filled = [exactly(entry, np.dtype(np.uint64), what) for entry in filled]
    return Ragged(np.concatenate(filled) if filled else [], shapes)


def from_alike(array: Array) -> Ragged:
    return Ragged(array, np.tile(array.shape[1:], (len(array), 1)))
