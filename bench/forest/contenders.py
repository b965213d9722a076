"""conch and its peers, each set up as its makers advise for one thread.

A library with a C API is timed in a C loop (timing.c), with every argument prepared beforehand.
"""

import ctypes
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from models import CACHE, Model, Rows
from numpy.typing import NDArray

# The peers read these as they load, which is later.
os.environ.update(OMP_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")

BUILD = Path(os.environ.get("CONCH_BUILD", CACHE.parents[1]))
MOST_ARGUMENTS = 12
NEWER_XGBOOST = "3.4.1"

Array = NDArray[Any]

timing = ctypes.CDLL(str(BUILD / "bench" / "libforest_timing.so"))
timing.time_calls.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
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
        self, function: Any, arguments: Callable[[Rows], list[Any]], answer: Callable[[], Array]
    ) -> None:
        self.function, self.arguments, self.answer = function, arguments, answer

    def predict(self, batch: Rows) -> Array:
        self.seconds([batch])
        return self.answer()

    def seconds(self, batches: Sequence[Rows]) -> float:
        calls = [self.arguments(batch) for batch in batches]
        table = np.zeros((len(calls), MOST_ARGUMENTS), np.uintp)
        for words, call in zip(table, calls, strict=True):
            words[: len(call)] = [as_word(argument) for argument in call]
        nanoseconds = int(timing.time_calls(self.function, table.ctypes.data, len(calls)))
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


def conch_levels() -> list[str]:
    """The level that conch picks, and AVX2 as well on a machine that has more."""
    level = timing.conch_level().decode()
    return [level, "avx2"] if level == "avx512" else [level]


def conch(model: Model, level: str) -> Contender:
    with patch.dict(os.environ, CONCH_CPU=level):
        opened = timing.conch_open(bytes(model.path()))
    if not opened:
        raise RuntimeError(f"conch cannot load {model.path()}")

    def settings(size: int) -> Iterator[Setting]:
        out = answers_for(model, size)
        yield CCalls(timing.conch_predict, lambda x: [opened, x, *x.shape, out], lambda: out)

    return settings


def prefer_newer_xgboost() -> None:
    """The last release for Python 3.11 measures every tree's depth at every call, which makes it
    up to 20 times slower on one row. This one asks for Python 3.12, but runs on 3.11 too."""
    folder = Path(sys.prefix) / f"xgboost-{NEWER_XGBOOST}"
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        options = ["--no-deps", "--ignore-requires-python", f"--target={folder}"]
        if subprocess.run([*pip, *options, f"xgboost-cpu=={NEWER_XGBOOST}"]).returncode:
            print(f"XGBoost {NEWER_XGBOOST} did not install, so a slower release is timed")
    sys.path.insert(0, str(folder))


def xgboost(model: Model) -> Contender:
    """In-place prediction, through a proxy matrix that is made once."""
    from xgboost.core import _LIB as library

    booster = create(library.XGBoosterCreate, 0, 0)
    call(library.XGBoosterLoadModel, booster, bytes(model.path()))
    call(library.XGBoosterSetParam, booster, b"nthread", b"1")
    proxy = create(library.XGProxyDMatrixCreate)
    options = {"type": 0, "training": False, "iteration_begin": 0, "iteration_end": 0}
    config = json.dumps({**options, "strict_shape": False, "missing": float("nan")}).encode()
    shape, rank, result = np.zeros((3, 1), np.uintp)

    def arguments(x: Rows) -> list[Any]:
        view = {"data": [x.ctypes.data, True], "shape": x.shape, "typestr": "<f4", "version": 3}
        return [booster, json.dumps(view).encode(), config, proxy, shape, rank, result]

    def settings(size: int) -> Iterator[Setting]:
        yield CCalls(
            library.XGBoosterPredictFromDense,
            arguments,
            lambda: floats_at(int(result[0]), size * model.outputs),
        )

    return settings


def lightgbm(model: Model) -> Contender:
    """With its special call for single rows."""
    from lightgbm.libpath import _LIB as library

    count = np.zeros(1, np.int64)
    booster = create(library.LGBM_BoosterCreateFromModelfile, bytes(model.path()), count)
    float32, row_major, normal_all_rounds, threads = 0, 1, [0, 0, 0], b"num_threads=1"
    single_row = create(
        library.LGBM_BoosterPredictForMatSingleRowFastInit,
        *[booster, *normal_all_rounds, float32, model.features, threads],
    )

    def settings(size: int) -> Iterator[Setting]:
        out = answers_for(model, size)
        rest = [row_major, *normal_all_rounds, threads, count, out]
        yield CCalls(
            library.LGBM_BoosterPredictForMat,
            lambda x: [booster, x, float32, *x.shape, *rest],
            lambda: out,
        )
        if size == 1:
            fast = library.LGBM_BoosterPredictForMatSingleRowFast
            yield CCalls(fast, lambda x: [single_row, x, count, out], lambda: out)

    return settings


def load_in_treelite(model: Model) -> Any:
    from treelite import frontend

    load = (
        frontend.load_xgboost_model if model.trainer == "xgboost" else frontend.load_lightgbm_model
    )
    return load(model.path())


def treelite(model: Model) -> Contender:
    """GTIL, which FIL uses on a CPU. It takes rows in the model's own type."""
    from treelite.core import _LIB as library

    loaded = load_in_treelite(model)
    config = create(library.TreeliteGTILParseConfig, b'{"predict_type": "default", "nthread": 1}')
    kind = loaded.input_type.encode()

    def settings(size: int) -> Iterator[Setting]:
        out = answers_for(model, size)
        yield CCalls(
            library.TreeliteGTILPredict,
            lambda x: [loaded.handle, np.asarray(x, out.dtype), kind, size, out, config],
            lambda: out,
        )

    return settings


def nvforest(model: Model) -> Contender:
    """Each layout and a range of chunk sizes, in the model's own precision."""
    from nvforest import load_from_treelite_model

    loaded = load_in_treelite(model)
    forests = [
        load_from_treelite_model(loaded, device="cpu", layout=layout)
        for layout in ["depth_first", "breadth_first", "layered"]
    ]

    def settings(size: int) -> Iterator[Setting]:
        for forest in forests:
            for chunk in sorted({min(size, chunk) for chunk in [16, 64, 512]}):
                yield PythonCalls(partial(forest.forest.predict, chunk_size=chunk))

    return settings


def convert_to_onnx(model: Model) -> Path:
    path = model.path().with_suffix(".onnx")
    if path.exists():
        return path
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("input", FloatTensorType([None, model.features]))]
    if model.trainer == "xgboost":
        from xgboost import XGBClassifier

        classifier = XGBClassifier()
        classifier.load_model(model.path())
        converted = onnxmltools.convert_xgboost(classifier, initial_types=inputs)
    else:
        from lightgbm import Booster

        booster = Booster(model_file=model.path())
        converted = onnxmltools.convert_lightgbm(booster, initial_types=inputs, zipmap=False)
    partial_path = path.with_suffix(".partial")
    partial_path.write_bytes(converted.SerializeToString())
    return partial_path.rename(path)


class OnnxApi:
    """ONNX Runtime's table of C functions. Its wheel has the library, but no header."""

    VERSION = 16
    SLOTS = {
        "CreateEnv": 3,
        "CreateSession": 7,
        "Run": 9,
        "CreateSessionOptions": 10,
        "SetIntraOpNumThreads": 24,
        "CreateTensorWithDataAsOrtValue": 49,
        "CreateCpuMemoryInfo": 69,
    }

    def __init__(self) -> None:
        import onnxruntime

        folder = Path(onnxruntime.__file__).parent / "capi"
        library = ctypes.CDLL(str(next(folder.glob("libonnxruntime.so.*"))))
        table = ctypes.POINTER(ctypes.c_void_p)
        library.OrtGetApiBase.restype = table
        get_api = ctypes.CFUNCTYPE(table, ctypes.c_uint32)(library.OrtGetApiBase()[0])
        self.table = get_api(self.VERSION)

    def __getattr__(self, name: str) -> Any:
        return ctypes.CFUNCTYPE(ctypes.c_void_p)(self.table[self.SLOTS[name]])


def onnx_runtime(model: Model) -> Contender:
    """As onnxmltools converts it, with input and output tensors made beforehand."""
    api, only_errors, float32 = OnnxApi(), 3, 1
    environment = create(api.CreateEnv, only_errors, b"bench")
    options = create(api.CreateSessionOptions)
    call(api.SetIntraOpNumThreads, options, 1)
    session = create(api.CreateSession, environment, bytes(convert_to_onnx(model)), options)
    memory = create(api.CreateCpuMemoryInfo, 0, 0)
    inputs, outputs = ((ctypes.c_char_p * 1)(name) for name in [b"input", b"probabilities"])

    def tensor(x: Array) -> Array:
        description = [x, x.nbytes, np.array(x.shape, np.int64), x.ndim, float32]
        return np.array([create(api.CreateTensorWithDataAsOrtValue, memory, *description)])

    def settings(size: int) -> Iterator[Setting]:
        out = np.zeros((size, model.classes), np.float32)
        rest = [1, outputs, 1, tensor(out)]
        yield CCalls(api.Run, lambda x: [session, 0, inputs, tensor(x), *rest], lambda: out)

    return settings


def onedal(model: Model) -> Contender:
    """Through daal4py's lowest level, with the algorithm object made once."""
    if model.trainer != "xgboost":
        raise Unsuited("its converter exhausts memory on B and refuses categorical splits")
    import daal4py
    from xgboost import Booster

    daal4py.daalinit(1)
    converted = daal4py.mb.convert_model(Booster(model_file=model.path())).daal_model_

    def settings(size: int) -> Iterator[Setting]:
        algorithm = daal4py.gbt_classification_prediction(
            nClasses=model.classes, fptype="float", resultsToEvaluate="computeClassProbabilities"
        )
        yield PythonCalls(lambda x: algorithm.compute(x, converted).probabilities)

    return settings


TRAINERS = {"xgboost": ("XGBoost", xgboost), "lightgbm": ("LightGBM", lightgbm)}
OTHER_PEERS = {
    "Treelite": treelite,
    "nvForest": nvforest,
    "ONNX Runtime": onnx_runtime,
    "oneDAL": onedal,
}
