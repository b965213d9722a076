"""Public forests give their expected values through the real client."""

import numpy as np
import pytest
import xgboost
from support.clients import WAYS, infer
from support.forest_cases import CASE_NAMES, forest_case, parameters_text
from support.server import Server
from tritonclient.utils import InferenceServerException

ROWS = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
LABELS = {"binary:logistic": ROWS[:, 0] > 0, "multi:softprob": ROWS.argmax(1)}
CLASSES = {"is_classifier": "true", "threshold": "0.6"}
SCORES = CLASSES | {"predict_proba": "true"}
# As configs written for FIL have them: objective, output dims, parameters, and the answer given the
# trainer's. FIL drops dimensions of 1 from its responses.
FIL_MODELS = {
    "value": ("binary:logistic", 1, {"is_classifier": "false"}, lambda p: p),
    "label": ("binary:logistic", 1, CLASSES, lambda p: p > 0.6),
    "score": ("binary:logistic", 1, SCORES, lambda p: p),
    "both_scores": ("binary:logistic", 2, SCORES, lambda p: np.stack([1 - p, p], 1)),
    "best_class": ("multi:softprob", 1, CLASSES, lambda p: p.argmax(1)),
    "all_scores": ("multi:softprob", 3, SCORES, lambda p: p),
}
FIL_CONFIG = """
backend: "fil"
max_batch_size: 64
input [{ name: "input__0" data_type: TYPE_FP32 dims: [3] }]
output [{ name: "output__0" data_type: TYPE_FP32 dims: [%d] }]
instance_group [{ kind: KIND_AUTO }]
dynamic_batching {}
"""


@pytest.fixture(scope="module")
def public_server(shared_data, tmp_path_factory):
    repository = tmp_path_factory.mktemp("forests")
    for name in CASE_NAMES:
        forest_case(shared_data, name).install(repository, name)
    with Server(repository) as server:
        yield server


@pytest.fixture(scope="module")
def boosters():
    return {
        objective: xgboost.train(
            {"objective": objective, "num_class": 3 * ("multi" in objective), "nthread": 1},
            xgboost.DMatrix(ROWS, labels),
            5,
        )
        for objective, labels in LABELS.items()
    }


@pytest.fixture(scope="module")
def fil_server(boosters):
    models = {
        name: {
            "config.pbtxt": FIL_CONFIG % dims
            + parameters_text(parameters | {"model_type": "xgboost_json"}),
            "1/xgboost.json": bytes(boosters[objective].save_raw("json")),
        }
        for name, (objective, dims, parameters, _) in FIL_MODELS.items()
    }
    with Server(models) as server:
        yield server


def predict(server, way, model, rows):
    return infer(server, way, model, {"input__0": rows}, ["output__0"]).as_numpy("output__0")


@pytest.mark.parametrize("name", CASE_NAMES)
def test_every_way_gives_the_expected_bits(public_server, shared_data, name):
    case = forest_case(shared_data, name)
    answers = {way: predict(public_server, way, name, case.rows) for way in WAYS}
    for way, answer in answers.items():
        case.check(answer)
        assert answer.tobytes() == answers["grpc"].tobytes(), way


@pytest.mark.parametrize("way", ["http", "http-json", "grpc", "grpc-stream"])
@pytest.mark.parametrize("name", FIL_MODELS)
@pytest.mark.parametrize("count", [1, 60])
def test_fil_response_shapes(fil_server, boosters, way, name, count):
    objective, dims, _, expected = FIL_MODELS[name]
    answer = predict(fil_server, way, name, ROWS[:count])
    assert (answer.dtype, answer.shape) == (np.float32, (count, dims) if dims > 1 else (count,))
    trainers = boosters[objective].inplace_predict(ROWS[:count])
    np.testing.assert_allclose(answer, expected(trainers), rtol=0, atol=1e-6)


@pytest.mark.parametrize("way", ["http", "grpc"])
@pytest.mark.parametrize(
    ("rows", "error"),
    [
        (ROWS[:, :2], r"Expected \[-1,3\], got \[60,2\]"),
        (ROWS.astype(np.int32), "'INT32'"),
        (ROWS[:0], "batch-size must be >= 1"),
    ],
)
def test_wrong_rows_are_refused(fil_server, way, rows, error):
    with pytest.raises(InferenceServerException, match=error):
        predict(fil_server, way, "value", rows)
