"""No client is told that shared memory holds its answer before the device has put it there.

CONCH_RACE_REQUESTS sets the count of requests in each of the full cases, such as 100000.
"""

import os
import subprocess

import numpy as np
import pytest
from support.forest_cases import parameters_text
from support.forest_files import FEATURES, lightgbm_classifier, random_rows, xgboost_classifier
from support.paths import BUILD, CONCH
from support.server import Server, write_repository

FULL_COUNT = int(os.environ.get("CONCH_RACE_REQUESTS", 10_000))
CONFIG = 'backend: "fil" max_batch_size: 64 dynamic_batching {}\n'
MODELS = {
    "probabilities": {
        "1/model.txt": lightgbm_classifier(20),
        "config.pbtxt": CONFIG
        + "output { data_type: TYPE_FP32 dims: 2 }"
        + parameters_text({"is_classifier": "true", "predict_proba": "true"}),
    },
    "classes": {
        "1/xgboost.json": xgboost_classifier(4, classes=5),
        "config.pbtxt": CONFIG + parameters_text({"is_classifier": "true"}),
    },
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The models, some rows, and each model's answers on the CPU."""
    folder = tmp_path_factory.mktemp("race")
    write_repository(folder / "models", MODELS)
    rows = random_rows(997, seed=1)
    rows.tofile(folder / "rows")
    np.save(folder / "rows.npy", rows)
    for name in MODELS:
        command = [CONCH, "run", f"models/{name}", "rows.npy", "--device=cpu", "-o", "out.npy"]
        subprocess.run(command, cwd=folder, check=True)
        answers = np.load(folder / "out.npy")
        assert len(np.unique(answers)) >= 5
        answers.tofile(folder / name)
    return folder


@pytest.fixture(scope="module")
def server(folder, accelerator):
    with Server(folder / "models", f"--device={accelerator}") as running:
        yield running


def check(server, folder, model, memory, concurrency, count):
    arguments = [server.ports["http"], model, memory, concurrency, count, FEATURES, "rows", model]
    command = [BUILD / "tests" / "forest_race_tool", *map(str, arguments)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.stdout == f"{count} right, 0 wrong\n", result.stderr


@pytest.mark.parametrize("count", [1000, pytest.param(FULL_COUNT, marks=pytest.mark.full)])
@pytest.mark.parametrize("concurrency", [1, 2, 12])
@pytest.mark.parametrize("model", MODELS)
class TestNoRowIsWrong:
    def test_in_system_memory(self, server, folder, model, concurrency, count):
        check(server, folder, model, "system", concurrency, count)

    def test_in_cuda_memory(self, server, folder, model, concurrency, count, accelerator):
        if accelerator != "cuda":
            pytest.skip("it needs a CUDA device")
        check(server, folder, model, "cuda", concurrency, count)
