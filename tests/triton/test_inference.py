"""Tensors come back unchanged, however the real client sends them."""

import queue

import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as grpc
import tritonclient.http as http
from grpc import insecure_channel
from support.clients import WAYS, collect, infer, next_result, response_of, tensors
from support.server import probe_config
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import triton_to_np_dtype

# Each type, with the field of InferTensorContents that carries it.
TYPES = {
    "BOOL": "bool",
    "UINT8": "uint",
    "UINT16": "uint",
    "UINT32": "uint",
    "UINT64": "uint64",
    "INT8": "int",
    "INT16": "int",
    "INT32": "int",
    "INT64": "int64",
    "FP16": None,
    "BF16": None,
    "FP32": "fp32",
    "FP64": "fp64",
    "BYTES": "bytes",
}
PAIR = """
input { name: "IN2" data_type: TYPE_STRING dims: [-1] }
output { name: "OUT2" data_type: TYPE_STRING dims: [-1] }
"""
MODELS = {
    **{
        name: probe_config(data_type=f"TYPE_{name.replace('BYTES', 'STRING')}", max_batch_size=8)
        for name in TYPES
    },
    "pair": probe_config(extra=PAIR),
    "modèle 100%": probe_config(),
    "late": probe_config(mode="late", delay_us=1000),
    "device": probe_config(mode="device", delay_us=1000),
    "nested": probe_config(mode="nested", target="late"),
}
NUMBERS = np.arange(5, dtype=np.int32)


def sample(datatype):
    """Two rows of random bit patterns, which start with the type's extremes."""
    if datatype == "BYTES":
        return np.array([[b"", b'"a\\\n\0b'], ["é😀".encode(), b"x" * 300]], object)
    if datatype == "BOOL":
        return np.array([[True, False], [False, True]])
    kind = np.dtype(ml_dtypes.bfloat16 if datatype == "BF16" else triton_to_np_dtype(datatype))
    values = np.frombuffer(np.random.default_rng(1).bytes(400 * kind.itemsize), kind).copy()
    if "INT" in datatype:
        values[:2] = np.iinfo(kind).min, np.iinfo(kind).max
    else:
        with np.errstate(invalid="ignore"):
            values[np.isnan(values)] = np.nan
        values[:5] = np.nan, np.inf, -np.inf, -0.0, ml_dtypes.finfo(kind).smallest_subnormal
    return values.reshape(2, -1)


def assert_identical(answer, sent):
    assert (answer.dtype, answer.shape) == (sent.dtype, sent.shape)
    if sent.dtype == object:
        assert [x.encode() if isinstance(x, str) else x for x in answer.flat] == list(sent.flat)
    else:
        assert answer.tobytes() == sent.tobytes()


@pytest.mark.parametrize(
    ("way", "datatype"),
    # The client itself refuses BF16 as JSON.
    [(way, name) for way in WAYS for name in TYPES if (way, name) != ("http-json", "BF16")],
)
def test_every_type_by_every_way(server, way, datatype):
    sent = sample(datatype)
    assert_identical(infer(server, way, datatype, {"IN": sent}, ["OUT"]).as_numpy("OUT"), sent)


@pytest.mark.parametrize("datatype", [name for name, field in TYPES.items() if field])
def test_typed_contents(server, datatype):
    sent = sample(datatype)
    request = service_pb2.ModelInferRequest(model_name=datatype)
    tensor = request.inputs.add(name="IN", datatype=datatype, shape=sent.shape)
    getattr(tensor.contents, f"{TYPES[datatype]}_contents").extend(sent.ravel().tolist())
    with insecure_channel(server.grpc) as channel:
        response = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    assert_identical(grpc.InferResult(response).as_numpy("OUT"), sent)


@pytest.mark.parametrize("way", WAYS)
def test_a_response_names_its_request_and_model(server, way):
    result = infer(server, way, "modèle 100%", {"IN": NUMBERS}, request_id='"é"', model_version="1")
    response = response_of(way, result)
    assert (response["id"], response["model_name"], response["model_version"]) == (
        '"é"',
        "modèle 100%",
        "1",
    )


@pytest.mark.parametrize("way", ["http", "http-json", "grpc", "grpc-stream"])
@pytest.mark.parametrize("wanted", [[], ["OUT2"], ["OUT2", "OUT"]])
def test_outputs_come_as_asked(server, way, wanted):
    sent = {"IN2": np.array([b"odd"], object), "IN": NUMBERS}
    result = infer(server, way, "pair", sent, wanted)
    names = [output["name"] for output in response_of(way, result)["outputs"]]
    assert names == (wanted or ["OUT", "OUT2"])
    for name in names:
        assert_identical(result.as_numpy(name), sent[name.replace("OUT", "IN")])


def test_json_and_binary_mix_in_one_call(http_client):
    strings = np.array([b"\xff\0", b""], object)
    inputs = tensors(http, {"IN": NUMBERS}, binary_data=False) + tensors(http, {"IN2": strings})
    outputs = [http.InferRequestedOutput("OUT", False), http.InferRequestedOutput("OUT2", True)]
    result = http_client.infer("pair", inputs, outputs=outputs)
    assert result.get_output("OUT")["data"] == NUMBERS.tolist()
    assert_identical(result.as_numpy("OUT2"), strings)


@pytest.mark.parametrize("way", ["http", "http-json", "grpc", "grpc-stream"])
@pytest.mark.parametrize("size", [0, 4095, 4096, 500_001])
def test_empty_and_large_tensors(server, way, size):
    sent = {"IN": np.arange(size, dtype=np.int32), "IN2": np.array([b"y" * size], object)}
    result = infer(server, way, "pair", sent, ["OUT2", "OUT"])
    assert result.as_numpy("OUT").tolist() == sent["IN"].tolist()
    assert_identical(result.as_numpy("OUT2"), sent["IN2"])


@pytest.mark.parametrize("way", ["http", "grpc", "grpc-stream"])
@pytest.mark.parametrize("model", ["late", "device", "nested"])
def test_answers_that_come_later(server, way, model):
    assert_identical(infer(server, way, model, {"IN": NUMBERS}).as_numpy("OUT"), NUMBERS)


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
@pytest.mark.parametrize("way", [way for way in WAYS if "stream" not in way])
def test_compression(server, way, algorithm):
    options = ["request_", "response_"] if way.startswith("http") else [""]
    options = {f"{prefix}compression_algorithm": algorithm for prefix in options}
    sent = np.arange(20_000, dtype=np.int32).reshape(2, -1) % 7
    result = infer(server, way, "INT32", {"IN": sent}, ["OUT"], **options)
    assert_identical(result.as_numpy("OUT"), sent)


def test_calls_in_flight_together_get_their_own_answers(server, grpc_client):
    sent = [NUMBERS + 10 * i for i in range(40)]
    with http.InferenceServerClient(server.http, concurrency=8) as client:
        calls = [client.async_infer("late", tensors(http, {"IN": array})) for array in sent]
        for call, array in zip(calls, sent, strict=True):
            assert_identical(call.get_result().as_numpy("OUT"), array)
    outcomes = [queue.Queue() for _ in sent]
    for outcome, array in zip(outcomes, sent, strict=True):
        grpc_client.async_infer("late", tensors(grpc, {"IN": array}), collect(outcome))
    for outcome, array in zip(outcomes, sent, strict=True):
        assert_identical(next_result(outcome).as_numpy("OUT"), array)
