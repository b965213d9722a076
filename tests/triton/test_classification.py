"""The classification extension, and conch's own origin parameters."""

import json
import re
import socket
from urllib.request import urlopen

import numpy as np
import pytest
import tritonclient.grpc as grpc
import tritonclient.http as http
from grpc import insecure_channel
from support.clients import infer, response_of, tensors
from support.server import probe_config
from tritonclient.utils import InferenceServerException

NUMBERS = {"FP32": "f4", "FP64": "f8", "INT8": "i1", "INT64": "i8", "UINT16": "u2", "UINT64": "u8"}


MODELS = {
    name: probe_config(data_type=f"TYPE_{name}", max_batch_size=8) for name in [*NUMBERS, "BOOL"]
}
MODELS["decoupled"] = probe_config(data_type="TYPE_BOOL", mode="stream")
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


@pytest.mark.parametrize("classes", [1, 3, 8, 99])
def test_ties_keep_their_order_across_the_cut(classify, classes):
    scores = np.random.default_rng(classes).integers(-4, 4, (8, 100), np.int8)
    best = np.argsort(-scores, kind="stable")[:, :classes]
    expected = [[f"{row[i]}:{i}" for i in order] for row, order in zip(scores, best, strict=True)]
    assert classify("INT8", scores, classes) == expected


def test_a_wide_output_gives_its_best_but_not_all(classify):
    scores = np.zeros((1, 2**22 + 1), np.int8)
    scores[0, -1] = 1
    assert classify("INT8", scores, 2) == [["1:4194304", "0:0"]]
    with pytest.raises(InferenceServerException, match="4194305 classes, and the limit"):
        classify("INT8", scores, 2**40)


def test_classes_that_wait_for_their_reader_count_as_bytes_in_flight(server):
    count = 100_000  # each is a string of over 300 bytes
    given = {"name": "IN", "datatype": "FP64", "shape": [1, count], "data": [1e300] * count}
    wanted = {"name": "OUT", "parameters": {"classification": count, "binary_data": True}}
    body = json.dumps({"inputs": [given], "outputs": [wanted]})
    head = f"POST /v2/models/FP64/infer HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.ports["http"])) as idle:
        idle.sendall((head + body).encode())
        assert idle.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
        with urlopen(f"http://{server.metrics}/metrics") as metrics:
            held = re.search(rb"\nconch_bytes_in_flight (\d+)", metrics.read())[1]
    assert int(held) > 300 * count


def test_only_the_last_response_of_a_stream_is_final_though_others_fail(server):
    request = grpc.service_pb2.ModelInferRequest(model_name="decoupled", raw_input_contents=[b"1"])
    request.inputs.add(name="IN", datatype="BOOL", shape=[1])
    request.outputs.add(name="OUT").parameters["classification"].int64_param = 1
    request.parameters["triton_enable_empty_final_response"].bool_param = True
    with insecure_channel(server.grpc) as channel:
        stub = grpc.service_pb2_grpc.GRPCInferenceServiceStub(channel)
        replies = list(stub.ModelStreamInfer(iter([request])))
    assert [bool(reply.error_message) for reply in replies] == [True, True, True, False]
    flags = [reply.infer_response.parameters["triton_final_response"] for reply in replies]
    assert [flag.bool_param for flag in flags] == [False, False, False, True]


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
