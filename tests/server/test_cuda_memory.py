"""CUDA shared memory in the server, with a real GPU under `make test-gpu`, and else the mock."""

import base64
import json
import urllib.error
import urllib.request

import numpy as np
import pytest
from support.cuda_memory import CudaMemory, cuda_variables
from support.paths import CONCH_WITH_PROBE, ROOT
from support.server import Server, probe_config

pytestmark = pytest.mark.device

IRIS = ROOT / "examples" / "models" / "iris"
ROWS = np.random.default_rng(1).uniform(0, 8, (300, 4)).astype(np.float32)
ON_CPU = "instance_group { kind: KIND_CPU }"
NAMES = {"echo": ("IN", "OUT"), "cpu": ("input__0", "output__0"), "gpu": ("input__0", "output__0")}


def iris_on(kind):
    config = (IRIS / "config.pbtxt").read_text() + f"instance_group {{ kind: KIND_{kind} }}"
    return {"config.pbtxt": config} | {f"1/{file.name}": file for file in (IRIS / "1").iterdir()}


@pytest.fixture(scope="module")
def server():
    models = {
        "echo": probe_config(data_type="TYPE_FP32", dims="4", max_batch_size=512, extra=ON_CPU),
        "cpu": iris_on("CPU"),
        "gpu": iris_on("GPU"),
    }
    wrapper = ["env", *(f"{name}={value}" for name, value in cuda_variables().items())]
    with Server(models, program=CONCH_WITH_PROBE, wrapper=wrapper) as running:
        yield running


def ask(server, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    try:
        with urllib.request.urlopen(f"http://{server.http}/v2/{path}", data) as reply:
            return json.loads(reply.read() or "null")
    except urllib.error.HTTPError as error:
        with error:
            raise RuntimeError(json.load(error)["error"]) from None


def register(server, name, memory, **changes):
    facts = {
        "raw_handle": {"b64": memory.handle.decode()},
        "device_id": 0,
        "byte_size": memory.size,
    }
    ask(server, f"cudasharedmemory/region/{name}/register", facts | changes)


@pytest.fixture
def memory(server):
    own = CudaMemory(1 << 16)
    register(server, "region", own)
    yield own
    ask(server, "cudasharedmemory/unregister", {})
    own.free()


def span(start, size, region="region"):
    return {
        "shared_memory_region": region,
        "shared_memory_offset": start,
        "shared_memory_byte_size": size,
    }


def infer(server, model, source=None, destination=None):
    """The reply, for the rows in the span `source`, or in the message."""
    given = {"parameters": source} if source else {"data": ROWS.tolist()}
    request = {
        "parameters": {"conch_origin": True},
        "inputs": [{"name": NAMES[model][0], "datatype": "FP32", "shape": ROWS.shape} | given],
        "outputs": [{"name": NAMES[model][1], "parameters": destination or {}}],
    }
    return ask(server, f"models/{model}/infer", request)


def values_of(reply):
    (output,) = reply["outputs"]
    return np.array(output["data"], np.float32).reshape(output["shape"])


# Aligned and apart, misaligned, and the output over the input.
@pytest.mark.parametrize(("source", "destination"), [(256, 32768), (3, 20001), (0, 16)])
@pytest.mark.parametrize("model", NAMES)
def test_values_come_and_go_through_the_region(server, memory, model, source, destination):
    expected = ROWS if model == "echo" else values_of(infer(server, "cpu"))
    here, there = span(source, ROWS.nbytes), span(destination, expected.nbytes)
    memory.write(source, ROWS.tobytes())
    assert values_of(infer(server, model, here)).tobytes() == expected.tobytes()
    for given in (here, None):
        memory.write(destination, b"\xee" * (expected.nbytes + 8))
        memory.write(source, ROWS.tobytes())
        after = memory.read(destination + expected.nbytes, np.zeros(8, np.uint8))
        reply = infer(server, model, given, there)
        assert reply["parameters"]["conch_device"] == ("cuda" if model == "gpu" else "cpu")
        assert "data" not in reply["outputs"][0]
        assert memory.read(destination, expected).tobytes() == expected.tobytes()
        assert (memory.read(destination + expected.nbytes, after) == after).all()


def test_a_region_may_be_registered_twice_and_outlive_its_twin(server, memory):
    register(server, "twin", memory, byte_size=ROWS.nbytes)
    assert ask(server, "cudasharedmemory/status") == [
        {"name": "region", "device_id": 0, "byte_size": memory.size},
        {"name": "twin", "device_id": 0, "byte_size": ROWS.nbytes},
    ]
    assert ask(server, "systemsharedmemory/status") == []
    ask(server, "systemsharedmemory/unregister", {})
    ask(server, "cudasharedmemory/region/region/unregister", {})
    memory.write(0, ROWS.tobytes())
    assert (values_of(infer(server, "echo", span(0, ROWS.nbytes, "twin"))) == ROWS).all()
    with pytest.raises(RuntimeError, match="Unable to find shared memory region: 'region'"):
        infer(server, "echo", span(0, ROWS.nbytes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"byte_size": 1 << 40}, "failed to register CUDA shared memory region 'bad'"),
        ({"raw_handle": {"b64": base64.b64encode(bytes(64)).decode()}}, "failed to register"),
        ({"raw_handle": {"b64": "AAAA"}}, "has 3 bytes, but a CUDA IPC handle has 64"),
        ({"raw_handle": {"b64": "not base64!"}}, "expected base64"),
        ({"raw_handle": "AAAA"}, "expected an object"),
        ({"device_id": 99}, "99"),
        ({"device_id": -1}, "'device_id' is -1"),
    ],
)
def test_a_bad_registration_is_refused(server, memory, changes, message):
    with pytest.raises(RuntimeError, match=message):
        register(server, "bad", memory, **changes)
    assert len(ask(server, "cudasharedmemory/status")) == 1


@pytest.mark.parametrize("model", NAMES)
def test_a_bad_span_is_refused(server, memory, model):
    with pytest.raises(RuntimeError, match="already in manager"):
        register(server, "region", memory)
    with pytest.raises(RuntimeError, match="beyond its 65536 bytes"):
        infer(server, model, span(memory.size - 8, ROWS.nbytes))
    with pytest.raises(RuntimeError, match="expected 4800 bytes"):
        infer(server, model, span(0, 16))
    with pytest.raises(RuntimeError, match="the memory given for it holds 16"):
        infer(server, model, None, span(0, 16))
    assert not memory.read(0, np.zeros(memory.size, np.uint8)).any()


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_tritonclient_uses_a_region(server, memory, protocol):
    triton = pytest.importorskip(f"tritonclient.{protocol}")
    with triton.InferenceServerClient(getattr(server, protocol)) as client:
        client.register_cuda_shared_memory("theirs", memory.handle, 0, memory.size)
        status = client.get_cuda_shared_memory_status("theirs")
        size = status[0]["byte_size"] if protocol == "http" else status.regions["theirs"].byte_size
        assert size == memory.size
        expected = values_of(infer(server, "cpu"))
        memory.write(0, ROWS.tobytes())
        rows = triton.InferInput("input__0", ROWS.shape, "FP32")
        rows.set_shared_memory("theirs", ROWS.nbytes)
        scores = triton.InferRequestedOutput("output__0")
        scores.set_shared_memory("theirs", expected.nbytes, 8192)
        client.infer("gpu", [rows], outputs=[scores])
        assert memory.read(8192, expected).tobytes() == expected.tobytes()
        client.unregister_cuda_shared_memory("theirs")
    assert [region["name"] for region in ask(server, "cudasharedmemory/status")] == ["region"]
