"""Which of a file's columns go to a model, and in what form."""

import fnmatch
from typing import Any

import awkward as ak
import numpy as np

from . import _npz, _npz_reading, _tables
from ._errors import InvalidError
from ._signature import Signature, Tensor
from ._steps import Step


class Feed:
    def __init__(self, signature: Signature, columns: list[str], keep: list[str]) -> None:
        self._signature, self._columns, self._keep = signature, columns, keep
        self._fed: dict[str, str] = {}  # the column of each input or feature
        self._kept: list[str] = []
        self._with_axis: set[str] = set()  # an .npz file's, whose steps lack their axis of one
        self.index: list[str] = []  # columns that feed a feature only by name

    def note_axes(self, path: str) -> None:
        self._with_axis = _npz_reading.with_an_axis_of_one(path, self.choose)

    def choose(self, present: list[str]) -> list[str]:
        """Of a file's columns, those to read."""
        self._kept = []
        for pattern in self._keep:
            if not (found := [pattern] if pattern in present else fnmatch.filter(present, pattern)):
                raise InvalidError(f"there is no column {pattern!r} to keep")
            self._kept += found
        self._fed = self._match(present)
        if missing := [name for name in self._fed.values() if name not in present]:
            raise InvalidError(f"there is no column {missing[0]!r}")
        return list(dict.fromkeys([*self._fed.values(), *self._kept]))

    def _match(self, present: list[str]) -> dict[str, str]:
        signature, table = self._signature, self._signature.table
        if table and self._columns:
            names = signature.feature_names or self._columns
            if len({table.name, *names}) <= len(names) and not signature.feature_names:
                # One stands twice, or would be taken for the whole table.
                names = [f"{name} ({place})" for place, name in enumerate(names, 1)]
            return dict(zip(names, self._columns, strict=True))
        if table and table.name not in present:
            if not signature.feature_names:
                present = [name for name in present if name not in self.index]
            if len(present) == 1 and table.shape[1] != 1:
                return {table.name: present[0]}
            return {name: name for name in _tables.choose(signature, present)}
        inputs = signature.inputs.values()
        return {
            each.name: each.name for each in inputs if each.name in present or not each.optional
        }

    def inputs_of(self, step: Step) -> Step:
        signature, inputs = self._signature, {}
        for key, name in self._fed.items():
            tensor, array = signature.inputs.get(key) or signature.table, step[name]
            assert tensor
            if name in self._with_axis and key == tensor.name and len(tensor.shape) == 2:
                array = array[:, np.newaxis]
            inputs[key] = array if signature.is_forest else _rounded(array, tensor, name)
        return inputs

    def kept_of(self, step: Step) -> Step:
        return {name: step[name] for name in self._kept}

    def restore_axes(self, result: Step) -> Step:
        """For an .npz file, which tells a plain value from a list of one."""
        outputs = self._signature.outputs
        single = self._with_axis - {each.name for each in outputs}
        if not self._signature.is_forest:
            single |= {each.name for each in outputs if each.shape[1:] == (1,)}
        return _npz.add_axes(result, single)


def _rounded(array: Any, tensor: Tensor, column: str) -> Any:
    """As `conch run` does with its own formats, since nobody can cast a file's column by hand."""

    def round_leaf(layout: Any, **_: object) -> Any:
        if not layout.is_numpy or layout.dtype.kind not in "iuf" or layout.dtype == tensor.dtype:
            return None
        with np.errstate(over="ignore"):
            values = layout.data.astype(tensor.dtype)
        if (beyond := layout.data[np.isinf(values) & ~np.isinf(layout.data)]).size:
            raise InvalidError(f"column {column!r} has {beyond[0]}, too large for {tensor.dtype}")
        return ak.contents.NumpyArray(values, parameters=layout.parameters)

    if tensor.dtype.kind != "f" or "string" in str(array.type) or "bytes" in str(array.type):
        return array
    return ak.transform(round_leaf, array)
