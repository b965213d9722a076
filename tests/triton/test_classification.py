"""The classification extension, and conch's own origin parameters."""

import numpy as np
import pytest
import tritonclient.grpc as grpc
import tritonclient.http as http
from support.clients import infer, response_of, tensors
from support.server import probe_config
from tritonclient.utils import InferenceServerException

NUMBERS = {"FP32": "f4", "FP64": "f8", "INT8": "i1", "INT64": "i8", "UINT16": "u2", "UINT64": "u8"}


MODELS = {
    name: probe_config(data_type=f"TYPE_{name}", max_batch_size=8) for name in [*NUMBERS, "BOOL"]
}
MODELS["labelled"] = {
    "config.pbtxt": probe_config(data_type="TYPE_FP32").replace(
        '"OUT"', '"OUT" label_filename: "names"'
    ),
    "names": "b\nc\n\ngluon\n",
    "1/empty": "",
}


@pytest.fixture(params=[http, grpc], ids=["http", "grpc"])
def classify(request, server):
    module = request.param
    with module.InferenceServerClient(server.http if module is http else server.grpc) as client:

        def ask(model, scores, classes):
            wanted = module.InferRequestedOutput("OUT", class_count=classes)
            result = client.infer(model, tensors(module, {"IN": scores}), outputs=[wanted])
            return result.as_numpy("OUT").astype(str).tolist()

        yield ask


@pytest.mark.parametrize("name", NUMBERS)
def test_the_best_come_first(classify, name):
    kind, random = np.dtype(NUMBERS[name]), np.random.default_rng(1)
    if kind.kind == "f":
        scores = (random.normal(size=(3, 40)) * 10.0 ** random.integers(-8, 30, (3, 40))).astype(
            kind
        )
    else:
        scores = random.integers(np.iinfo(kind).min, np.iinfo(kind).max, (3, 40), kind)
    style = "f" if kind.kind == "f" else "d"
    expected = [
        [f"{value:{style}}:{i}" for i, value in sorted(enumerate(row), key=lambda pair: -pair[1])]
        for row in scores.tolist()
    ]
    assert classify(name, scores, 1000) == expected
    assert classify(name, scores, 2) == [row[:2] for row in expected]


def test_labels_ties_and_odd_values(classify):
    scores = np.float32([np.nan, 0.5, -np.inf, 0.5, np.inf])
    expected = ["inf:4", "0.500000:1:c", "0.500000:3:gluon", "-inf:2", "nan:0:b"]
    assert classify("labelled", scores, 5) == expected


def test_other_types_are_refused(classify):
    with pytest.raises(
        InferenceServerException, match="not available for output 'OUT' of type BOOL"
    ):
        classify("BOOL", np.ones((1, 2), bool), 1)


@pytest.mark.parametrize("way", ["http", "grpc", "grpc-stream"])
def test_a_response_tells_its_origin_when_asked(server, way):
    arrays = {"IN": np.zeros((1, 1), np.float32)}
    assert "conch_hash" not in response_of(way, infer(server, way, "FP32", arrays)).get(
        "parameters", {}
    )
    result = infer(server, way, "FP32", arrays, parameters={"conch_origin": True})
    told = response_of(way, result)["parameters"]
    if way != "http":
        told = {key: value.get("string_param") for key, value in told.items()}
    assert told["conch_device"] == "cpu" and len(bytes.fromhex(told["conch_hash"])) == 16
