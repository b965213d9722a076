"""A server whose device fails under it."""

import json
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.devices import faulty_opencl, mock_cuda
from support.paths import ROOT
from support.server import PATIENCE, Server

IRIS = ROOT / "examples" / "models" / "iris"
FLOWER = {"name": "input__0", "datatype": "FP32", "shape": [1, 4], "data": [6.7, 3.0, 5.2, 2.3]}
# PoCL passes for a GPU, so that KIND_GPU takes it.
AS_GPU = {"MOCK_OPENCL_ANSWER": "0x1000 4", "OCL_ICD_VENDORS": "libpocl.so.2"}


def iris(kind):
    config = (IRIS / "config.pbtxt").read_text() + f"instance_group {{ kind: {kind} }}"
    return {"config.pbtxt": config, "1/xgboost.json": IRIS / "1" / "xgboost.json"}


def ask(server, model):
    """The probabilities, or the error's text."""
    body = json.dumps({"inputs": [FLOWER]}).encode()
    url = f"http://{server.http}/v2/models/{model}/infer"
    try:
        with urllib.request.urlopen(url, body, PATIENCE) as response:
            return json.load(response)["outputs"][0]["data"]
    except urllib.error.HTTPError as error:
        return json.load(error)["error"]


@pytest.mark.parametrize(
    "device, faults, complaint, recovers",
    [
        ("opencl", "clWaitForEvents:0:-2", "the device is lost", True),
        ("cuda", "cuLaunchKernel:0:701", "the launch failed", True),
        ("cuda", "cuEventQuery:0:700", "the device is lost", False),
    ],
)
def test_requests_fail_and_cpu_models_keep_serving(tmp_path, device, faults, complaint, recovers):
    switch = tmp_path / "broken"
    variables = mock_cuda(faults, switch)
    if device == "opencl":
        variables = faulty_opencl(faults, switch) | AS_GPU | {"CUDA_VISIBLE_DEVICES": ""}
    wrapper = ["env", *(f"{name}={value}" for name, value in variables.items())]
    with Server({"gpu": iris("KIND_GPU"), "cpu": iris("KIND_CPU")}, wrapper=wrapper) as server:
        right = ask(server, "cpu")
        assert right[2] > 0.9 and ask(server, "gpu") == right
        switch.touch()
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda model: ask(server, model), ["gpu", "cpu"] * 20))
        assert all(complaint in answer for answer in answers[::2]), answers
        assert answers[1::2] == [right] * 20
        switch.unlink()
        assert (ask(server, "gpu") == right) == recovers
