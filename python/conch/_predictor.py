"""What a model in this process and one on a server share: calling it."""

import json
import struct
import time
from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any, NamedTuple, Self

import numpy as np

from . import _core, _dtypes, _inputs, _ragged
from ._errors import InvalidError
from ._library import c, c_string, text_of
from ._ragged import Column, Ragged
from ._signature import Signature, Tensor
from ._waiting import interruptibly

Parameter = bool | int | float | str


class Origin(NamedTuple):
    """What answered. `server` is None if this process did, and the rest if that is not known."""

    server: str | None
    version: int | None
    hash: str | None
    device: str | None


class Result(NamedTuple):
    outputs: dict[str, Any]
    origin: Origin


class Predictor(_core.Predictor):
    _is_remote = False

    def _take(self, handle: int) -> None:
        self._adopt(handle)
        names = takewhile(bool, (c.predictor_output_name(handle, i) for i in count()))
        self._signature = Signature(
            json.loads(text_of(c.predictor_config(handle))),
            [text_of(name) for name in names],
            [each for each in (_dtypes.FP32, _dtypes.FP64) if c.predictor_also_takes(handle, each)],
        )
        self._brief_bytes = 0

    @property
    def name(self) -> str:
        return str(self._signature.config["name"])

    @property
    def inputs(self) -> list[Tensor]:
        return list(self._signature.inputs.values())

    @property
    def outputs(self) -> list[Tensor]:
        return list(self._signature.outputs)

    @property
    def feature_names(self) -> list[str] | None:
        return self._signature.feature_names

    @property
    def config(self) -> dict[str, Any]:
        """The completed config, as Triton's route gives it."""
        return self._signature.config

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<conch.{type(self).__name__} {self.name!r}>"

    def run(self, data: Any, parameters: Mapping[str, Parameter] | None = None) -> Result:
        """A call with a request's parameters. It gives the outputs by name, and their origin."""
        inputs = self._gather(data)
        columns, origin = self._predict(inputs, parameters or {})
        return Result(self._present(inputs, columns), origin)

    def _call(self, data: Any = None, /, **named: Any) -> Any:
        if (data is None) == (not named):
            raise TypeError("give either one argument, or the inputs by name")
        known = (*self._signature.inputs, *(self.feature_names or ()))
        if unknown := [name for name in named if name not in known]:
            raise InvalidError(f"the model has no input '{unknown[0]}'")
        inputs = self._gather(named or data)
        outputs = self._present(inputs, self._predict(inputs, {})[0])
        if len(outputs) == 1:
            return next(iter(outputs.values()))
        if not inputs.awkward:
            return outputs
        from . import _awkward

        return _awkward.group(outputs)

    def _gather(self, data: Any) -> _inputs.Inputs:
        return _inputs.gather(self._signature, data)

    def _present(self, inputs: _inputs.Inputs, columns: dict[str, Column]) -> dict[str, Any]:
        if not inputs.awkward:
            return columns
        from . import _awkward

        return {
            tensor.name: _awkward.from_output(columns[tensor.name], tensor.shape[1:], inputs.levels)
            for tensor in self._signature.outputs
        }

    def _predict(
        self, inputs: _inputs.Inputs, parameters: Mapping[str, Parameter]
    ) -> tuple[dict[str, Column], Origin]:
        prediction, columns = self._begin(), inputs.columns
        size = sum(self._add_input(prediction, name, column) for name, column in columns.items())
        for key, value in parameters.items():
            prediction.add_parameter(key, *_encode_parameter(key, value))
        if any(map(_may_count_steps, columns.values())):
            size = 0
        if 0 < size <= self._brief_bytes:
            prediction.run()
        else:
            start = time.perf_counter()
            interruptibly(prediction.run, prediction.cancel, abandon=self._is_remote)
            self._learn_pace(size, time.perf_counter() - start)
        ragged = (
            self._signature.takes_ragged
            or inputs.has_lists
            or any(isinstance(column, Ragged) for column in columns.values())
        )
        outputs = {
            tensor.name: self._output(prediction, index, ragged and -1 in tensor.shape[1:])
            for index, tensor in enumerate(self._signature.outputs)
        }
        server, version, hash_, device = prediction.origin()
        return outputs, Origin(server, int(version) if version else None, hash_, device)

    def _learn_pace(self, size: int, seconds: float) -> None:
        """A server may fall silent at any time, so no call to one is brief."""

    def _add_input(self, prediction: _core.Prediction, name: str, column: Column) -> int:
        values = column.values if isinstance(column, Ragged) else column
        type_ = self._signature.type_for(name, [values.dtype])
        values = _dtypes.encode(values, type_, f"input '{name}'")
        if isinstance(column, Ragged):
            shape = (len(column), *[-1] * column.shapes.shape[1])
            entry_shapes = column.shapes.tobytes()
        else:
            shape, entry_shapes = column.shape, None
        packed = struct.pack(f"{len(shape)}q", *shape)
        prediction.add_input(name, type_, packed, entry_shapes, values)
        return values.nbytes

    def _output(self, prediction: _core.Prediction, index: int, as_ragged: bool) -> Column:
        type_, shape, entry_shapes, values = prediction.output(index)
        values = _dtypes.decode(values, type_)
        if entry_shapes:
            return Ragged(values, np.frombuffer(entry_shapes, np.int64).reshape(shape[0], -1))
        if self._signature.is_forest and shape == (0, 1):  # as its other answers have it
            shape = (0,)
        array = values.reshape(shape)
        return _ragged.from_alike(array) if as_ragged and self._signature.batched else array


def _may_count_steps(column: Column) -> bool:
    """Then the size of a call says nothing of its time."""
    return not isinstance(column, Ragged) and column.size == 1 and column.dtype.kind in "iu"


def _encode_parameter(key: str, value: object) -> tuple[int, bytes]:
    if isinstance(value, bool | np.bool_):
        return _dtypes.BOOL, struct.pack("?", value)
    if isinstance(value, int | np.integer) and -(2**63) <= value < 2**63:
        return _dtypes.INT64, struct.pack("q", value)
    if isinstance(value, float):
        return _dtypes.FP64, struct.pack("d", value)
    if isinstance(value, str):
        return _dtypes.STRING, c_string(value)
    raise InvalidError(f"parameter {key!r} must be a bool, a 64-bit integer, a float or a string")
