"""The control calls of `tritonclient`'s asyncio clients, which share no code with the others."""

import asyncio
import uuid
from multiprocessing.shared_memory import SharedMemory

import pytest
import tritonclient.grpc.aio
import tritonclient.http.aio
from server.wire import MODELS, ask, json_request, probe_server
from support.cuda_memory import CudaMemory, cuda_variables


@pytest.fixture(scope="module")
def server():
    wrapper = ["env", *(f"{name}={value}" for name, value in cuda_variables().items())]
    with probe_server(MODELS, wrapper=wrapper) as running:
        yield running


@pytest.fixture(params=["http", "grpc"])
def protocol(request):
    return request.param


@pytest.fixture
def call(server, protocol):
    """Calls a client's method by name. With `document`, gRPC's answer is a dict, as HTTP's is."""

    async def run(method, *arguments, document=True, **options):
        options |= {"as_json": True} if document and protocol == "grpc" else {}
        kind = getattr(tritonclient, protocol).aio.InferenceServerClient
        async with kind(getattr(server, protocol)) as client:
            return await getattr(client, method)(*arguments, **options)

    return lambda *arguments, **options: asyncio.run(run(*arguments, **options))


def test_questions(server, call, protocol):
    assert call("is_server_live", document=False)
    assert call("get_model_metadata", "echo")["inputs"][0]["datatype"] == "INT32"
    config, index = call("get_model_config", "echo"), call("get_model_repository_index")
    if protocol == "grpc":
        config, index = config["config"], index["models"]
    assert config["backend"] == "probe"
    assert {row["name"]: row["state"] for row in index} == dict.fromkeys(MODELS, "READY")

    def count():
        return int(call("get_inference_statistics", "echo")["model_stats"][0]["inference_count"])

    assert ask(server, json_request("echo", [1])).values == [1]
    before = count()
    assert ask(server, json_request("echo", [1])).values == [1]
    assert count() == before + 1


@pytest.mark.parametrize("number", [2, 1])
def test_settings(call, protocol, number):
    log = call("update_log_settings", {"log_verbose_level": number})
    trace = call("update_trace_settings", "echo", {"trace_rate": str(number)})
    assert (log, trace) == (call("get_log_settings"), call("get_trace_settings", "echo"))
    if protocol == "grpc":
        assert log["settings"]["log_verbose_level"] == {"uint32_param": number}
        assert trace["settings"]["trace_rate"] == {"value": [str(number)]}
    else:
        assert (log["log_verbose_level"], trace["trace_rate"]) == (number, str(number))


@pytest.fixture(params=["system", "cuda"])
def region(request):
    """Its kind, and what identifies its 64 bytes to the server."""
    if request.param == "system":
        memory = SharedMemory(f"conch-test-{uuid.uuid4()}", create=True, size=64)
        yield "system", [memory.name]
        memory.close()
        memory.unlink()
    else:
        memory = CudaMemory(64)
        yield "cuda", [memory.handle, 0]
        memory.free()


def test_regions(call, protocol, region):
    kind, identity = region

    def sizes():
        status = call(f"get_{kind}_shared_memory_status")
        rows = status.get("regions", {}).values() if protocol == "grpc" else status
        return {row["name"]: int(row["byte_size"]) for row in rows}

    call(f"register_{kind}_shared_memory", "r", *identity, 64, document=False)
    assert sizes() == {"r": 64}
    call(f"unregister_{kind}_shared_memory", "r", document=False)
    assert sizes() == {}
