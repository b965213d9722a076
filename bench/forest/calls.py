"""The ways to time a contender.

A library with a C API is timed in a C loop (timing.c), with every argument prepared beforehand.
"""

import ctypes
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from models import CACHE, Model, Rows
from numpy.typing import NDArray

# The peers read these as they load, which is later.
os.environ.update(OMP_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")

BUILD = Path(os.environ.get("CONCH_BUILD", CACHE.parents[1]))
MOST_ARGUMENTS = 12

Array = NDArray[Any]

timing = ctypes.CDLL(str(BUILD / "bench" / "libforest_timing.so"))
timing.time_calls.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_bool]
timing.time_calls.restype = ctypes.c_int64
timing.conch_open.restype = ctypes.c_void_p
timing.conch_level.restype = ctypes.c_char_p


class Unsuited(Exception):
    """The peer cannot run this model."""


class PythonCalls:
    """One setting of a library that has no C API."""

    through_python = True

    def __init__(self, predict: Callable[[Rows], Array]) -> None:
        self.predict = predict

    def seconds(self, batches: Sequence[Rows]) -> float:
        predict = self.predict
        start = time.process_time()
        for batch in batches:
            predict(batch)
        return time.process_time() - start


class CCalls:
    """One setting of a library: a C function, its arguments for a batch, and where it answers."""

    through_python = False

    def __init__(
        self,
        function: Any,
        arguments: Callable[[Rows], list[Any]],
        answer: Callable[[], Array],
        gives_status: bool = True,
    ) -> None:
        self.gives_status = gives_status
        self.function, self.arguments, self.answer = function, arguments, answer

    def predict(self, batch: Rows) -> Array:
        self.seconds([batch])
        return self.answer()

    def seconds(self, batches: Sequence[Rows]) -> float:
        calls = [self.arguments(batch) for batch in batches]
        table = np.zeros((len(calls), MOST_ARGUMENTS), np.uintp)
        for words, call in zip(table, calls, strict=True):
            words[: len(call)] = [as_word(argument) for argument in call]
        nanoseconds = int(
            timing.time_calls(self.function, table.ctypes.data, len(calls), self.gives_status)
        )
        if nanoseconds < 0:
            raise RuntimeError("a timed call failed")
        return nanoseconds / 1e9


Setting = PythonCalls | CCalls
# Given a batch size, the settings worth trying.
Contender = Callable[[int], Iterator[Setting]]


def as_word(argument: Any) -> int:
    if isinstance(argument, int):
        return argument
    if isinstance(argument, np.ndarray):
        return int(argument.ctypes.data)
    return ctypes.cast(argument, ctypes.c_void_p).value or 0


def call(function: Any, *arguments: Any) -> None:
    if function(*(ctypes.c_void_p(as_word(argument)) for argument in arguments)):
        raise RuntimeError("a call to a peer failed")


def create(function: Any, *arguments: Any) -> int:
    """Calls a function whose last argument receives a new handle."""
    handle = np.zeros(1, np.uintp)
    call(function, *arguments, handle)
    return int(handle[0])


def floats_at(address: int, count: int) -> Array:
    return np.ctypeslib.as_array((ctypes.c_float * count).from_address(address))


def answers_for(model: Model, size: int) -> Array:
    """Room for predictions in the type that the model's trainer gives."""
    return np.zeros((size, model.outputs), np.float32 if model.trainer == "xgboost" else np.float64)
