"""Each mistake gets its own error over both protocols, and the connection goes on."""

import json
import struct
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest
import tritonclient.grpc as grpc
import tritonclient.http as http
from grpc import RpcError, StatusCode, insecure_channel
from support.clients import WAYS, infer, tensors
from support.server import probe_config
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

MODELS = {
    "m": probe_config(dims="4", max_batch_size=8),
    "strings": probe_config(data_type="TYPE_STRING"),
    "decoupled": probe_config(dims="4", max_batch_size=8, mode="stream"),
}
ROW = np.arange(4, dtype=np.int32).reshape(1, 4)
GOOD = {"model": "m", "name": "IN", "datatype": "INT32", "shape": [1, 4], "raw": ROW.tobytes()}
STRINGS = {"model": "strings", "datatype": "BYTES", "shape": [1]}
# How each request differs from the good one, and what its error must say.
MISTAKES = {
    "width": ({"shape": [1, 3], "raw": bytes(12)}, "Expected [-1,4], got [1,3]"),
    "rank": ({"shape": [4]}, "Expected [-1,4], got [4]"),
    "type": ({"datatype": "FP32"}, "is 'FP32', but model 'm' expects 'INT32'"),
    "unknown type": ({"datatype": "FLOAT"}, "unknown datatype 'FLOAT'"),
    "name": ({"name": "x"}, "unexpected inference input 'x'"),
    "too few bytes": ({"raw": bytes(15)}, "15"),
    "too many bytes": ({"raw": bytes(17)}, "17"),
    "batch too large": ({"shape": [9, 4], "raw": bytes(144)}, "batch-size must be <= 8"),
    "zero rows": ({"shape": [0, 4], "raw": b""}, "batch-size must be >= 1"),
    "negative shape": ({"shape": [-1, 4]}, "negative"),
    "overflowing shape": ({"shape": [2**62 + 1, 4]}, "too many elements"),
    "huge shape": ({"shape": [2**40, 4]}, "input 'IN'"),
    "string past the end": (STRINGS | {"raw": struct.pack("<I", 2**32 - 1)}, "input 'IN'"),
    "too many strings": (STRINGS | {"raw": bytes(8)}, "input 'IN'"),
}


def post(connection, path, body, headers=None):
    connection.request("POST", path, body, headers or {})
    reply = connection.getresponse()
    return reply.status, reply.read()


def post_binary(connection, model, name, datatype, shape, raw):
    tensor = {"name": name, "datatype": datatype, "shape": shape}
    head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": len(raw)}}]})
    headers = {"Inference-Header-Content-Length": len(head)}
    status, body = post(connection, f"/v2/models/{model}/infer", head.encode() + raw, headers)
    return status, json.loads(body)


def message(model, raw, **tensor):
    return service_pb2.ModelInferRequest(
        model_name=model, id="mine", inputs=[tensor], raw_input_contents=[raw]
    )


@pytest.fixture
def connection(server):
    with closing(HTTPConnection(server.http)) as opened:
        yield opened


@pytest.fixture
def stub(server):
    with insecure_channel(server.grpc) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_http(connection, mistake):
    change, error = MISTAKES[mistake]
    status, reply = post_binary(connection, **GOOD | change)
    assert status == 400 and error in reply["error"]
    socket = connection.sock
    assert post_binary(connection, **GOOD)[1]["outputs"][0]["data"] == [0, 1, 2, 3]
    assert connection.sock is socket


@pytest.mark.parametrize("mistake", MISTAKES)
def test_grpc(stub, mistake):
    change, error = MISTAKES[mistake]
    with pytest.raises(RpcError) as raised:
        stub.ModelInfer(message(**GOOD | change))
    assert raised.value.code() == StatusCode.INVALID_ARGUMENT and error in raised.value.details()

    bad, good = stub.ModelStreamInfer(iter([message(**GOOD | change), message(**GOOD)]))
    assert error in bad.error_message and bad.infer_response.id == "mine"
    assert good.infer_response.raw_output_contents == [GOOD["raw"]]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ('{"inputs": [', "line 1, column 13"),
        ('{"inputs": []}', "'IN' is missing"),
        ('{"inputs":[{"name":"IN","datatype":"INT32","shape":[1,4],"data":[1]}]}', "data has 1"),
        ('{"inputs":[{"datatype":"INT32","shape":[1],"data":[2147483648]}]}', "fits the datatype"),
    ],
)
def test_bad_json_is_the_clients_fault(connection, body, error):
    status, reply = post(connection, "/v2/models/m/infer", body)
    assert status == 400 and error in json.loads(reply)["error"]


def test_a_bare_body_is_the_only_input(connection):
    headers = {"Inference-Header-Content-Length": 0}
    status, reply = post(connection, "/v2/models/m/infer", GOOD["raw"], headers)
    assert status == 200 and reply.endswith(b"}" + GOOD["raw"])
    assert post(connection, "/v2/models/m/infer", bytes(20), headers)[0] == 400


def assert_refused(raised, way, http_status, grpc_code, error):
    assert error in raised.value.message()
    if "stream" not in way:
        expected = str(http_status if way.startswith("http") else grpc_code)
        assert raised.value.status() == expected


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("model", "options", "refusal"),
    [
        ("né%", {}, (404, StatusCode.NOT_FOUND, "unknown model: 'né%'")),
        ("m", {"model_version": "2"}, (404, StatusCode.NOT_FOUND, "version 2")),
        ("m", {"outputs": ["y"]}, (400, StatusCode.INVALID_ARGUMENT, "inference output 'y'")),
        ("m", {"parameters": {"fail": "request"}}, (500, StatusCode.INTERNAL, "fail")),
    ],
)
def test_the_client_sees_the_kind_of_error(server, way, model, options, refusal):
    with pytest.raises(InferenceServerException) as raised:
        infer(server, way, model, {"IN": ROW}, **options)
    assert_refused(raised, way, *refusal)


@pytest.mark.parametrize("way", ["http", "grpc"])
def test_a_decoupled_model_needs_a_stream(http_client, grpc_client, way):
    module, client = (http, http_client) if way == "http" else (grpc, grpc_client)
    with pytest.raises(InferenceServerException) as raised:
        client.infer("decoupled", tensors(module, {"IN": ROW}))
    assert_refused(raised, way, 501, StatusCode.UNIMPLEMENTED, "decoupled")
