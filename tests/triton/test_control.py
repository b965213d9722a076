"""Health, metadata, configs, the index and statistics, which both protocols must tell alike."""

import asyncio
import time

import numpy as np
import pytest
import tritonclient.grpc.aio as grpc_aio
import tritonclient.http.aio as http_aio
from google.protobuf import json_format, text_format
from grpc import insecure_channel
from support.clients import infer
from support.paths import CONCH_WITH_PROBE
from support.server import Server, probe_config
from tritonclient.grpc import model_config_pb2, service_pb2
from tritonclient.utils import InferenceServerException

CONFIG = probe_config(
    data_type="TYPE_STRING",
    dims="2, -1",
    max_batch_size=8,
    extra="version_policy { all {} } dynamic_batching { preferred_batch_size: [2, 8] }",
    mode="echo",
)
MODELS = {
    "broken": probe_config(fail="load"),
    "counted": probe_config(max_batch_size=4),
    "python": 'backend: "python"',
    "two": {"config.pbtxt": CONFIG, "2/empty": "", "10/empty": ""},
}
FLAGS = ["--exit-on-error=false"]


@pytest.fixture(params=["http", "grpc"])
def client(request):
    return request.getfixturevalue(f"{request.param}_client")


def as_message(reply, kind):
    """Protobuf's own JSON parser refuses any member that the message does not have."""
    return reply if isinstance(reply, kind) else json_format.ParseDict(reply, kind())


def test_health(client):
    assert client.is_server_live() and not client.is_server_ready()
    assert client.is_model_ready("two") and client.is_model_ready("two", "2")
    for model, version in [("two", "3"), ("broken", ""), ("python", ""), ("unknown", "")]:
        assert not client.is_model_ready(model, version)


def test_readiness_need_not_be_strict():
    with Server(MODELS, *FLAGS, "--strict-readiness=false", program=CONCH_WITH_PROBE) as server:

        async def ask(module, address):
            async with module.InferenceServerClient(address) as client:
                return await client.is_server_ready()

        assert asyncio.run(ask(http_aio, server.http)) and asyncio.run(ask(grpc_aio, server.grpc))
        with insecure_channel(server.grpc) as channel:
            assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"


def test_server_metadata(client):
    metadata = as_message(client.get_server_metadata(), service_pb2.ServerMetadataResponse)
    assert metadata.name == "triton" and metadata.version.endswith("+conch")
    assert {"binary_tensor_data", "system_shared_memory", "cuda_shared_memory"} <= set(
        metadata.extensions
    )
    assert {"trace", "logging"} <= set(metadata.extensions)


def test_model_metadata(http_client, grpc_client):
    expected = {
        "name": "two",
        "versions": ["2", "10"],
        "platform": "probe",
        "inputs": [{"name": "IN", "datatype": "BYTES", "shape": [-1, 2, -1]}],
        "outputs": [{"name": "OUT", "datatype": "BYTES", "shape": [-1, 2, -1]}],
    }
    assert http_client.get_model_metadata("two") == expected
    assert grpc_client.get_model_metadata("two") == service_pb2.ModelMetadataResponse(**expected)
    assert http_client.get_model_metadata("two", "2")["versions"] == ["2"]


def test_model_config(http_client, grpc_client):
    config = grpc_client.get_model_config("two").config
    as_json = http_client.get_model_config("two")
    assert as_message(as_json, model_config_pb2.ModelConfig) == config
    assert as_json["input"][0]["dims"] == [2, -1] and as_json["input"][0]["optional"] is False
    assert config.name == "two" and config.instance_group
    for field, written in text_format.Parse(CONFIG, model_config_pb2.ModelConfig()).ListFields():
        assert getattr(config, field.name) == written


@pytest.mark.parametrize(
    "method", ["get_model_metadata", "get_model_config", "get_inference_statistics"]
)
@pytest.mark.parametrize(
    ("model", "statuses"),
    [("unknown", {"404", "StatusCode.NOT_FOUND"}), ("python", {"503", "StatusCode.UNAVAILABLE"})],
)
def test_questions_about_a_model_that_is_not_there(client, method, model, statuses):
    with pytest.raises(InferenceServerException, match=model) as raised:
        getattr(client, method)(model)
    assert raised.value.status() in statuses


def test_repository_index(server, http_client, grpc_client):
    index = http_client.get_model_repository_index()
    assert grpc_client.get_model_repository_index(as_json=True) == {"models": index}
    assert [(entry["name"], entry["state"]) for entry in index] == [
        ("broken", "UNAVAILABLE"),
        ("counted", "READY"),
        ("python", "UNAVAILABLE"),
        ("two", "READY"),
        ("two", "READY"),
    ]
    assert "python" in index[2]["reason"]
    assert index[4] == {"name": "two", "version": "10", "state": "READY"}
    only_ready = service_pb2.RepositoryIndexRequest(ready=True)
    models = grpc_client._client_stub.RepositoryIndex(only_ready).models
    assert [model.name for model in models] == ["counted", "two", "two"]
    assert (
        b"broken"
        not in http_client._post("v2/repository/index", '{"ready":true}', None, None).read()
    )


def test_statistics(server, http_client, grpc_client):
    for rows in (1, 3, 3):
        infer(server, "grpc", "counted", {"IN": np.zeros((rows, 2), np.int32)})
    with pytest.raises(InferenceServerException):
        infer(server, "http", "counted", {"IN": np.zeros((5, 2), np.int32)})
    reply = http_client.get_inference_statistics("counted")
    message = grpc_client.get_inference_statistics("counted")
    assert as_message(reply, service_pb2.ModelStatisticsResponse) == message
    [stats] = reply["model_stats"]
    assert (stats["inference_count"], stats["execution_count"]) == (7, 3)
    assert abs(stats["last_inference"] / 1000 - time.time()) < 60
    assert {name: duration["count"] for name, duration in stats["inference_stats"].items()} == {
        **dict.fromkeys(
            ["success", "queue", "compute_input", "compute_infer", "compute_output"], 3
        ),
        **{"fail": 1, "cache_hit": 0, "cache_miss": 0},
    }
    batches = [(b["batch_size"], b["compute_infer"]["count"]) for b in stats["batch_stats"]]
    assert batches == [(1, 1), (3, 2)]


@pytest.mark.parametrize(
    ("question", "versions"),
    [([], ["1", "2", "10"]), (["two"], ["2", "10"]), (["two", "2"], ["2"])],
)
def test_statistics_cover_the_ready_versions(client, question, versions):
    reply = client.get_inference_statistics(*question)
    reply = as_message(reply, service_pb2.ModelStatisticsResponse)
    assert [stats.version for stats in reply.model_stats] == versions


@pytest.mark.parametrize("method", ["load_model", "unload_model"])
def test_models_cannot_be_loaded_or_unloaded(client, method):
    with pytest.raises(InferenceServerException, match="load / unload is not allowed") as raised:
        getattr(client, method)("two")
    assert raised.value.status() in {"503", "StatusCode.UNAVAILABLE"}
    assert client.is_model_ready("two")


@pytest.mark.parametrize("kind", ["system", "cuda"])
def test_there_are_no_shared_regions(http_client, grpc_client, kind):
    assert getattr(http_client, f"get_{kind}_shared_memory_status")() == []
    assert not getattr(grpc_client, f"get_{kind}_shared_memory_status")().regions
    for client in (http_client, grpc_client):
        getattr(client, f"unregister_{kind}_shared_memory")()
        getattr(client, f"unregister_{kind}_shared_memory")("region")
        with pytest.raises(InferenceServerException, match="Unable to find"):
            getattr(client, f"get_{kind}_shared_memory_status")("region")
