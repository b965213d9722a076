"""conch and its peers on a GPU. Each offers the settings worth trying for some rows, which start on
the host or are `resident` on the device. A call returns once the answers are where the rows were.
"""

import ctypes
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from models import CACHE, Model, Rows
from numpy.typing import NDArray

Array = NDArray[Any]
ADDRESS, SIZE, TEXT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p


@dataclass
class Setting:
    name: str
    call: Callable[[], Any]
    fetch: Callable[[Any], Array]  # brings what a call returned to the host


Contender = Callable[[Rows, bool], Iterator[Setting]]


class Unsuited(Exception):
    """There is no GPU, or the contender cannot run this model."""


@cache
def timing() -> ctypes.CDLL:
    build = os.environ.get("CONCH_BUILD", CACHE.parents[1])
    library = ctypes.CDLL(f"{build}/bench/libforest_gpu_timing.so")
    for name, arguments in {
        "find_gpu": [ADDRESS, TEXT],
        "open": [TEXT, TEXT, ADDRESS],
        "store": [ADDRESS, ADDRESS, SIZE, SIZE],
        "predict": [ADDRESS, ADDRESS, SIZE, SIZE, ADDRESS, SIZE],
        "fetch": [ADDRESS, ADDRESS],
        "ran_on": [ADDRESS],
    }.items():
        function = getattr(library, f"conch_{name}")
        function.argtypes, function.restype = arguments, TEXT
    return library


def check(reason: bytes | None) -> None:
    if reason:
        raise RuntimeError(reason.decode())


def find_gpu(asked: str | None) -> tuple[str, str]:
    """Its kind and its name."""
    kind, name = TEXT(asked.encode() if asked else None), ctypes.create_string_buffer(256)
    if reason := timing().conch_find_gpu(ctypes.byref(kind), name):
        raise Unsuited(reason.decode())
    return (kind.value or b"").decode(), name.value.decode()


class Conch:
    """With all the machine's threads. Without a `kind` of device, conch chooses for each batch."""

    def __init__(self, model: Model, kind: str | None) -> None:
        self.model, self.session = model, ADDRESS()
        device = kind.encode() if kind else None
        check(timing().conch_open(bytes(model.path()), device, ctypes.byref(self.session)))

    def __call__(self, rows: Rows, resident: bool) -> Iterator[Setting]:
        value = np.float32 if self.model.trainer == "xgboost" else np.float64
        answers = np.full((len(rows), self.model.outputs), np.nan, value)
        source, destination = (None, None) if resident else (rows.ctypes.data, answers.ctypes.data)
        if resident:
            check(timing().conch_store(self.session, rows.ctypes.data, rows.nbytes, answers.nbytes))

        def fetch(reason: bytes | None) -> Array:
            check(reason)
            if resident:
                check(timing().conch_fetch(self.session, answers.ctypes.data))
            return answers

        arguments = [self.session, source, *rows.shape, destination, answers.nbytes]
        yield Setting("", partial(timing().conch_predict, *arguments), fetch)

    def ran_on(self) -> str:
        return str(timing().conch_ran_on(self.session).decode())

    def close(self) -> None:
        timing().conch_close(self.session)


Predictors = Callable[[Any], Iterator[tuple[str, Callable[[], Any]]]]


def through_cupy(predictors: Predictors) -> Contender:
    """For a library that takes and gives CuPy's arrays. Host rows go into one made beforehand."""
    import cupy

    def settings(rows: Rows, resident: bool) -> Iterator[Setting]:
        on_device = cupy.asarray(rows)
        room = cache(np.empty)

        def round_trip(predict: Callable[[], Any]) -> Any:
            on_device.set(rows)
            answers = predict()
            return answers.get(out=room(answers.shape, answers.dtype))

        for name, predict in predictors(on_device):
            if resident:
                yield Setting(name, predict, cupy.asnumpy)
            else:
                yield Setting(name, partial(round_trip, predict), np.asarray)

    return settings


def xgboost(model: Model) -> Contender:
    """In-place prediction through the C API, with the proxy matrix and all arguments made once."""
    if model.trainer != "xgboost":
        raise Unsuited("it does not read LightGBM's models")
    import cupy
    from xgboost import Booster
    from xgboost.core import _LIB as library
    from xgboost.core import _ProxyDMatrix

    booster, proxy = Booster(model_file=model.path()), _ProxyDMatrix()
    booster.set_param({"device": "cuda"})
    options = {"type": 0, "training": False, "iteration_begin": 0, "iteration_end": 0}
    config = json.dumps({**options, "missing": np.nan, "strict_shape": False, "cache_id": 0})

    def predictors(rows: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
        shape, rank, address = ADDRESS(), ctypes.c_uint64(), ADDRESS()
        interface = json.dumps({**rows.__cuda_array_interface__, "stream": 1})
        results = [ctypes.byref(each) for each in (shape, rank, address)]
        arguments = [booster.handle, interface.encode(), config.encode(), proxy.handle, *results]
        count = len(rows) * model.outputs

        @cache
        def view(at: int) -> Any:
            memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(at, 4 * count, booster), 0)
            return cupy.ndarray(count, np.float32, memory)

        def predict() -> Any:
            if library.XGBoosterPredictFromCudaArray(*arguments):
                raise RuntimeError(library.XGBGetLastError().decode())
            cupy.cuda.runtime.deviceSynchronize()
            return view(address.value)

        yield "", predict

    return through_cupy(predictors)


def nvforest(model: Model) -> Contender:
    """Every layout, alignment and chunk size, in float32, which is faster than LightGBM's own."""
    from nvforest import load_from_treelite_model
    from treelite import frontend

    read = getattr(frontend, f"load_{model.trainer}_model")
    load = partial(load_from_treelite_model, read(model.path()), device="gpu", precision="single")
    forests = {
        f"{layout}, align {align}": load(layout=layout, align_bytes=align).forest.impl
        for layout in ["depth_first", "breadth_first", "layered"]
        for align in [0, 128]
    }

    def predictors(rows: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
        for name, forest in forests.items():
            for chunk in [chunk for chunk in [1, 2, 4, 8, 16, 32] if chunk <= len(rows)]:
                yield f"{name}, chunk {chunk}", partial(forest.predict, rows, chunk_size=chunk)

    return through_cupy(predictors)


PEERS = {"XGBoost": xgboost, "nvForest": nvforest}
