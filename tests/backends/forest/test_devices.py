"""Forests on devices, as users reach them. It needs only NumPy, but for the public models."""

import json
import os
import subprocess
import urllib.error
import urllib.request

import numpy as np
import pytest
from support.devices import faulty_opencl, mock_cuda, oclgrind
from support.forest_cases import CASE_NAMES, forest_case, parameters_text
from support.forest_files import FEATURES, lightgbm_classifier, random_rows, xgboost_classifier
from support.paths import BUILD, CONCH
from support.server import Server

FILES = {"lightgbm": lightgbm_classifier(30), "xgboost": xgboost_classifier(7, classes=3)}


def answer_on(device, model, rows, folder, **parameters):
    np.save(folder / "rows.npy", rows)
    command = [CONCH, "run", model, folder / "rows.npy", "-o", folder / "answer.npz"]
    command += ["--device", device, *(f"--set={key}={value}" for key, value in parameters.items())]
    subprocess.run(command, check=True)
    with np.load(folder / "answer.npz") as result:
        assert f'"{device}"' in str(result["_meta"])
        return result["output__0"]


def assert_same_bits_as_on_the_cpu(device, model, rows, folder, **parameters):
    found, expected = (answer_on(on, model, rows, folder, **parameters) for on in (device, "cpu"))
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("trainer", "count", "dtype", "parameters"),
    [
        ("lightgbm", 1, np.float32, {}),
        ("lightgbm", 3000, np.float64, {"is_classifier": "true", "threshold": 0.4}),
        ("xgboost", 50, np.float64, {"is_classifier": "true"}),
        ("xgboost", 3000, np.float32, {"raw_score": "true", "max_rounds": 3}),
        ("xgboost", 150_000, np.float32, {}),
    ],
)
def test_answers_have_the_bits_of_the_cpus(
    trainer, count, dtype, parameters, accelerator, tmp_path
):
    model = tmp_path / "model"
    model.write_text(FILES[trainer])
    rows = random_rows(count, seed=count).astype(dtype)
    assert_same_bits_as_on_the_cpu(accelerator, model, rows, tmp_path, **parameters)


@pytest.mark.full
@pytest.mark.parametrize("name", CASE_NAMES)
def test_public_models_give_the_bits_of_the_cpu(name, shared_data, accelerator, tmp_path):
    pytest.importorskip("xgboost")
    case = forest_case(shared_data, name)
    for count in (len(case.rows), 5000):
        rows = np.resize(case.rows, (count, case.rows.shape[1]))
        assert_same_bits_as_on_the_cpu(accelerator, case.file, rows, tmp_path, **case.parameters)


def model_with(group="", trees=30, **parameters):
    config = f'backend: "fil" instance_group {{ {group} }}\n' + parameters_text(parameters)
    return {"1/model.txt": lightgbm_classifier(trees), "config.pbtxt": config}


def serve(models, variables, *flags):
    return Server(models, *flags, wrapper=["env", *map("=".join, variables.items())])


def infer(server, model, count):
    """The device that ran and the answers, or None and the error."""
    rows = random_rows(count, seed=1).tobytes()
    tensor = {"name": "input__0", "datatype": "FP32", "shape": [count, FEATURES]}
    tensor["parameters"] = {"binary_data_size": len(rows)}
    header = json.dumps({"inputs": [tensor], "parameters": {"conch_origin": True}})
    request = urllib.request.Request(
        f"http://{server.http}/v2/models/{model}/infer",
        header.encode() + rows,
        {"Inference-Header-Content-Length": str(len(header))},
    )
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            response = json.load(reply)
    except urllib.error.HTTPError as refusal:
        with refusal:
            return None, json.load(refusal)["error"]
    return response["parameters"]["conch_device"], response["outputs"][0]["data"]


def test_the_kind_and_the_transfer_threshold_choose():
    models = {
        "cpu": model_with("kind: KIND_CPU"),
        "gpu": model_with("kind: KIND_GPU gpus: [0, 1]"),
        "gpu_from_11": model_with("kind: KIND_GPU", transfer_threshold=10),
        "auto": model_with("kind: KIND_AUTO", trees=300, cpu_nthread=1),
        "auto_from_1": model_with("kind: KIND_AUTO", transfer_threshold=0),
    }
    with serve(models, mock_cuda()) as server:
        for model, count, device in [
            ("cpu", 3000, "cpu"),
            ("gpu", 1, "cuda"),
            ("gpu_from_11", 10, "cpu"),
            ("gpu_from_11", 11, "cuda"),
            ("auto_from_1", 1, "cuda"),
        ]:
            assert infer(server, model, count) == (device, infer(server, "cpu", count)[1])
        devices = [infer(server, "auto", count)[0] for count in (1, 50, 5000)]
        assert devices == ["cpu", "cpu", "cuda"]


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ("cuLaunchKernel:0:701", "the launch failed"),
        ("cuLaunchKernel:4:701", "the launch failed"),  # after the first pieces have left
        ("cuMemAlloc_v2:0:2", "bytes of cuda memory"),
        ("cuEventQuery:0:719", "cuda device 0 failed"),
    ],
)
def test_a_failing_device_fails_its_requests_and_the_cpu_serves_on(faults, words, tmp_path):
    models = {"cpu": model_with("kind: KIND_CPU"), "gpu": model_with("kind: KIND_GPU gpus: 0")}
    with serve(models, mock_cuda(faults, while_exists=tmp_path / "broken")) as server:
        _, expected = infer(server, "gpu", 3)
        (tmp_path / "broken").touch()
        device, error = infer(server, "gpu", 200_000)
        assert device is None and words in error
        assert infer(server, "cpu", 3) == ("cpu", expected)


def test_a_device_that_failed_a_launch_may_serve_again(tmp_path):
    variables = faulty_opencl("clEnqueueNDRangeKernel:0:-5", while_exists=tmp_path / "broken")
    with serve({"m": model_with()}, variables, "--device=opencl") as server:
        before = infer(server, "m", 3)
        (tmp_path / "broken").touch()
        assert "the launch failed" in infer(server, "m", 3)[1]
        (tmp_path / "broken").unlink()
        assert infer(server, "m", 3) == before and before[0] == "opencl"


@pytest.mark.full
def test_oclgrind_finds_no_race():
    command = [BUILD / "tests" / "forest_gpu_test", "members_take_turns_without_a_race"]
    result = subprocess.run(command, env=os.environ | oclgrind(), capture_output=True, text=True)
    assert result.stderr == "[  PASSED  ] 1 test(s).\n"
