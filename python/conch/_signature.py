"""What a model takes and gives."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from . import _dtypes


class Tensor(NamedTuple):
    """An input or an output. The shape has the batch's axis, and -1 where any length will do."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    optional: bool


class Signature:
    def __init__(self, config: dict[str, Any], outputs: list[str], also_takes: list[int]) -> None:
        self.config, self.also_takes = config, also_takes
        self.batched = config.get("max_batch_size", 0) > 0
        self.inputs = {each["name"]: self._tensor(each) for each in config["input"]}
        self.types = {each["name"]: _type_of(each) for each in config["input"]}
        described = {each["name"]: each for each in config["output"]}
        self.outputs = [self._tensor(described[name]) for name in outputs]
        self.takes_ragged = any(each.get("allow_ragged_batch") for each in config["input"])
        self.is_forest = config.get("backend") == "fil"
        self.rounds_arrays = False  # to float32, but for those of float64 and a table's columns
        self.feature_names: list[str] | None = self.json_parameter("conch_feature_names")
        self.categories: dict[str, list[list[Any] | None]] = (
            self.json_parameter("conch_category_names") or {}
        )

        first = next(iter(self.inputs.values()), None)
        required = [each for each in self.inputs.values() if not each.optional]
        self.sole = required[0] if len(required) == 1 else first if len(self.inputs) == 1 else None
        is_table = first and len(self.inputs) == 1 and len(first.shape) == 2
        self.table = first if is_table and not self.takes_ragged else None

    @property
    def recodes_arrays(self) -> bool:
        """To scikit-learn, one plain array holds categories too. To the others, their codes."""
        return "by_value" in self.categories

    def type_for(self, name: str, dtypes: Iterable[np.dtype[Any]]) -> int:
        """That in which values of these dtypes go to an input."""
        if not self.also_takes:
            return self.types[name]
        narrow = all(np.can_cast(dtype, np.float32) for dtype in dtypes)
        return _dtypes.FP32 if narrow else _dtypes.FP64

    def json_parameter(self, key: str) -> Any:
        parameter = self.config.get("parameters", {}).get(key)
        return parameter and json.loads(parameter["string_value"])

    def _tensor(self, described: dict[str, Any]) -> Tensor:
        shape = (-1,) * self.batched + tuple(map(int, described["dims"]))
        dtype = _dtypes.dtype_of(_type_of(described))
        return Tensor(described["name"], dtype, shape, described.get("optional", False))


def _type_of(described: dict[str, Any]) -> int:
    return _dtypes.NAMES.index(described["data_type"].removeprefix("TYPE_"))
