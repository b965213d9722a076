"""conch and its peers, each set up as its makers advise for one thread."""

import ctypes
import json
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from calls import (
    Array,
    CCalls,
    Contender,
    PythonCalls,
    Setting,
    Unsuited,
    answers_for,
    call,
    create,
    floats_at,
    timing,
)
from models import Model, Rows

NEWER_XGBOOST = "3.4.1"


def conch_levels() -> list[str]:
    """The level that conch picks, and AVX2 as well on a machine that has more."""
    level = timing.conch_level().decode()
    return [level, "avx2"] if level == "avx512" else [level]


def open_in_conch(model: Model, level: str, output: bytes | None = None) -> int:
    with patch.dict(os.environ, CONCH_CPU=level):
        opened = timing.conch_open(bytes(model.path()), output)
    if not opened:
        raise RuntimeError(f"conch cannot load {model.path()}")
    return int(opened)


def conch(model: Model, level: str) -> Contender:
    opened = open_in_conch(model, level)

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


def open_in_xgboost(model: Model) -> int:
    from xgboost.core import _LIB as library

    booster = create(library.XGBoosterCreate, 0, 0)
    call(library.XGBoosterLoadModel, booster, bytes(model.path()))
    call(library.XGBoosterSetParam, booster, b"nthread", b"1")
    return booster


def xgboost(model: Model) -> Contender:
    """In-place prediction, through a proxy matrix that is made once."""
    from xgboost.core import _LIB as library

    booster = open_in_xgboost(model)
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


def scikit_learn(model: Model) -> Contender:
    import sklearn

    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    forest = pickle.loads(model.own_path().read_bytes())
    return lambda size: iter([PythonCalls(forest.predict_proba)])


def catboost(model: Model) -> Contender:
    """From an array, or from its own kind of table, which spares it some checks."""
    from catboost import CatBoost, FeaturesData

    booster = CatBoost().load_model(str(model.own_path()))

    def predict(rows: Any) -> Array:
        return np.asarray(booster.predict(rows, "Probability", thread_count=1)[:, 1])

    return lambda size: iter(
        [PythonCalls(predict), PythonCalls(lambda x: predict(FeaturesData(x)))]
    )


@cache
def load_checkpoint(path: Path) -> Any:
    from treelite import Model as Checkpoint

    return Checkpoint.deserialize(path)


def load_in_treelite(model: Model) -> Any:
    from treelite import frontend

    if model.trainer == "catboost":
        raise Unsuited("Treelite does not read CatBoost's models")
    if model.trainer == "scikit-learn":
        return load_checkpoint(model.path())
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


def convert_random_forest(model: Model) -> Any:
    """As skl2onnx does, which would take an hour over these millions of nodes."""
    from onnx import TensorProto, helper

    trees = [each.tree_ for each in pickle.loads(model.own_path().read_bytes()).estimators_]
    sizes = [tree.node_count for tree in trees]

    def joined(field: str) -> Array:
        return np.concatenate([getattr(tree, field) for tree in trees])

    tree_ids, ids = np.repeat(range(len(trees)), sizes), np.concatenate([*map(np.arange, sizes)])
    leaf, exact = joined("children_left") < 0, joined("threshold")
    near = exact.astype(np.float32)
    arrays = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": ids,
        "nodes_featureids": joined("feature").clip(0),
        "nodes_values": np.where(near > exact, np.nextafter(near, -np.inf), near),
        "nodes_truenodeids": joined("children_left").clip(0),
        "nodes_falsenodeids": joined("children_right").clip(0),
        "nodes_modes": np.where(leaf, b"LEAF", b"BRANCH_LEQ"),
        "class_treeids": tree_ids[leaf],
        "class_nodeids": ids[leaf],
        "class_ids": np.zeros(leaf.sum(), int),
        "class_weights": joined("value")[leaf, 0, 1] / len(trees),
        "classlabels_int64s": np.arange(2),
    }
    node = helper.make_node("TreeEnsembleClassifier", ["input"], ["label", "probabilities"])
    node.domain = "ai.onnx.ml"
    for name, values in arrays.items():
        attribute = helper.make_attribute(name, values[:1].tolist())
        (attribute.ints or attribute.floats or attribute.strings).extend(values[1:].tolist())
        node.attribute.append(attribute)
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])
        for name, width in [("input", model.features), ("probabilities", 2)]
    ]
    graph = helper.make_graph([node], "forest", ends[:1], ends[1:])
    opsets = [helper.make_opsetid("ai.onnx.ml", 1), helper.make_opsetid("", 13)]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets)


def convert_to_onnx(model: Model) -> Path:
    if model.trainer == "catboost":
        raise Unsuited("CatBoost's export answers with maps, not a tensor")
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
    elif model.trainer == "scikit-learn":
        converted = convert_random_forest(model)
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
    if model.trainer not in ("xgboost", "catboost"):
        raise Unsuited("its converter exhausts memory on deep trees and refuses categorical splits")
    import daal4py
    from catboost import CatBoostClassifier
    from xgboost import Booster

    daal4py.daalinit(1)
    if model.trainer == "xgboost":
        original = Booster(model_file=model.path())
    else:
        original = CatBoostClassifier().load_model(str(model.own_path()))
    converted = daal4py.mb.convert_model(original).daal_model_

    def settings(size: int) -> Iterator[Setting]:
        algorithm = daal4py.gbt_classification_prediction(
            nClasses=model.classes, fptype="float", resultsToEvaluate="computeClassProbabilities"
        )
        yield PythonCalls(lambda x: algorithm.compute(x, converted).probabilities)

    return settings


TRAINERS = {
    "xgboost": ("XGBoost", xgboost),
    "lightgbm": ("LightGBM", lightgbm),
    "scikit-learn": ("scikit-learn", scikit_learn),
    "catboost": ("CatBoost", catboost),
}
OTHER_PEERS = {
    "Treelite": treelite,
    "nvForest": nvforest,
    "ONNX Runtime": onnx_runtime,
    "oneDAL": onedal,
}
