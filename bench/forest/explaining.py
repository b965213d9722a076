"""conch and XGBoost as contenders for TreeSHAP's values."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from calls import CCalls, Contender, Setting, create, floats_at, timing
from contenders import open_in_conch, open_in_xgboost
from models import Model, Rows


def conch(model: Model, level: str) -> Contender:
    opened = open_in_conch(model, level, b"treeshap_output")

    def settings(size: int) -> Iterator[Setting]:
        out = np.zeros((size, model.features + 1), np.float32)
        yield CCalls(timing.conch_predict, lambda x: [opened, x, *x.shape, out], lambda: out)

    return settings


def xgboost(model: Model) -> Contender:
    """With each batch's DMatrix made beforehand."""
    from xgboost.core import _LIB as library

    booster = open_in_xgboost(model)
    options = {"type": 2, "training": False, "iteration_begin": 0, "iteration_end": 0}
    config = json.dumps({**options, "strict_shape": False}).encode()
    making = json.dumps({"missing": float("nan"), "nthread": 1}).encode()
    shape, rank, result = np.zeros((3, 1), np.uintp)

    def arguments(x: Rows) -> list[Any]:
        view = json.dumps(x.__array_interface__).encode()
        matrix = create(library.XGDMatrixCreateFromDense, view, making)
        return [booster, matrix, config, shape, rank, result]

    def settings(size: int) -> Iterator[Setting]:
        yield CCalls(
            library.XGBoosterPredictFromDMatrix,
            arguments,
            lambda: floats_at(int(result[0]), size * (model.features + 1)),
        )

    return settings
