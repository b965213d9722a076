"""Loading, unloading and polling, as `tritonclient` and an operator see them."""

import asyncio
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc as grpc
import tritonclient.grpc.aio as grpc_aio
import tritonclient.http as http
import tritonclient.http.aio as http_aio
from google.protobuf import json_format
from server.wire import eventually
from support.clients import tensors
from support.onnx_graphs import ask, external_tensor, model, parse
from support.server import Server, write_repository
from tritonclient.utils import InferenceServerException

X = np.float32([[1, 2]])


def times(factor):
    return f"""(float[n, 2] x) => (float[n, 2] y) {{
        k = Constant<value = float {{{factor}}}>()
        y = Mul(x, k)
    }}"""


def factor_of(server, name):
    return ask(server, name, {"x": X})["y"][0, 0]


def index_of(client, name):
    if isinstance(client, http.InferenceServerClient):
        rows = client.get_model_repository_index()
    else:
        rows = client.get_model_repository_index(as_json=True).get("models", [])
    return [{k: v for k, v in row.items() if k != "name"} for row in rows if row["name"] == name]


ENSEMBLE = """platform: "ensemble"
input { name: "x" data_type: TYPE_FP32 dims: [1, 2] }
output { name: "y" data_type: TYPE_FP32 dims: [1, 2] }
ensemble_scheduling { step { model_name: "step" model_version: -1
  input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }"""
MODELS = {"double": model(times(2)), "step": model(times(5)), "chain": ENSEMBLE}
# With one worker, a load that took it would stop all inference.
FLAGS = ["--model-control-mode=explicit", "--load-model=double", "--threads=1"]


@pytest.fixture(params=["http_client", "grpc_client"])
def client(request):
    return request.getfixturevalue(request.param)


def test_a_model_that_is_added_later_loads_and_unloads(server, client):
    name = f"später {type(client).__module__}"
    write_repository(server.repository, {name: model(times(3))})
    assert index_of(client, name) == [{}]
    assert not client.is_model_ready(name)
    client.load_model(name)
    assert index_of(client, name) == [{"version": "1", "state": "READY"}]
    assert factor_of(server, name) == 3
    client.unload_model(name)
    assert not client.is_model_ready(name) and client.is_server_ready()
    gone = [{"version": "1", "state": "UNAVAILABLE", "reason": "unloaded"}]
    eventually(lambda: index_of(client, name) == gone)
    with pytest.raises(InferenceServerException, match="has no available versions"):
        factor_of(server, name)


def test_only_the_named_models_load_at_the_start(server):
    server.wait_for(r"\| double +\| 1 +\| READY +\|\n\+-")
    assert "| chain" not in server.log


def test_overrides_last_until_the_next_plain_load(server, client):
    client.load_model("double", config='{"max_batch_size": 9}')
    assert ask(server, "double", {"x": X.repeat(9, 0)})["y"].shape == (9, 2)
    files = {"file:3/model.onnx": parse(times(7)).SerializeToString()}
    client.load_model("double", config="{}", files=files)
    assert factor_of(server, "double") == 7 and client.is_model_ready("double", "3")
    client.load_model("double")
    assert factor_of(server, "double") == 2
    with pytest.raises(InferenceServerException, match="batch-size must be <= 4"):
        ask(server, "double", {"x": X.repeat(9, 0)})


@pytest.mark.parametrize(
    ("name", "how", "words"),
    [
        ("absent", {}, "there is no model 'absent'"),
        ("..", {"config": "{}"}, "is not a model's name"),
        ("double", {"config": '{"max_batch_size": 1.5}'}, "max_batch_size: '1.5' is not a whole"),
        ("double", {"config": '{"input": [{"dims": [1}]}'}, "input: dims: line 1, column 23"),
        ("double", {"files": {"file:1/model.onnx": b""}}, "requires model configuration"),
        ("double", {"config": "{}", "files": {"1/model.onnx": b""}}, "unknown parameter"),
        ("double", {"config": "{}", "files": {"file:../x": b""}}, "not in the model's folder"),
        ("double", {"config": "{}", "files": {"file:1/model.onnx": b"\x3a\x09"}}, "cut short"),
        ("double", {"config": '{"output": [{"name": "y", "data_type": "TYPE_FP32", "dims": [2],'
         '"label_filename": "../step/1/model.onnx"}]}'}, "not in the model's folder"),
    ],
)  # fmt: skip
def test_a_load_that_fails_changes_nothing(server, client, name, how, words):
    with pytest.raises(InferenceServerException, match=words) as refusal:
        client.load_model(name, **how)
    assert refusal.value.status() in ("400", "StatusCode.INVALID_ARGUMENT")
    assert factor_of(server, "double") == 2 and client.is_server_ready()


def test_an_ensemble_brings_its_steps_and_can_take_them_away(server, client):
    client.load_model("chain")
    assert factor_of(server, "chain") == 5
    client.unload_model("chain")
    assert client.is_model_ready("step")
    client.load_model("chain")
    client.unload_model("chain", unload_dependents=True)
    assert not client.is_model_ready("step")


@pytest.mark.parametrize("module", [http_aio, grpc_aio])
def test_the_asyncio_clients(server, module):
    async def cycle():
        address = server.http if module is http_aio else server.grpc
        async with module.InferenceServerClient(address) as client:
            await client.unload_model("double")
            unloaded = await client.is_model_ready("double")
            await client.load_model("double")
            return unloaded, await client.is_model_ready("double")

    assert asyncio.run(cycle()) == (False, True)


def test_reloads_under_load_fail_no_request(server, grpc_client):
    finished = threading.Event()

    def keep_asking(module, address):
        with module.InferenceServerClient(address) as client:
            seen = set()
            while not (finished.is_set() and seen):
                seen.add(client.infer("double", tensors(module, {"x": X})).as_numpy("y")[0, 0])
                client.get_inference_statistics()
            return seen

    with ThreadPoolExecutor() as pool:
        askers = [pool.submit(keep_asking, http, server.http)]
        askers.append(pool.submit(keep_asking, grpc, server.grpc))
        try:
            for version in range(2, 22):
                files = {f"file:{version}/model.onnx": parse(times(4)).SerializeToString()}
                grpc_client.load_model("double", config="{}", files=files)
                grpc_client.load_model("double")
        finally:
            finished.set()
        assert all(asker.result() <= {2, 4} for asker in askers)


def with_external_weights(location, nested=False):
    weights = external_tensor("k", np.float32([6, 6]), location)
    proto = parse(times(0))
    proto.graph.node[0].attribute[0].t.CopyFrom(weights)
    if not nested:
        del proto.graph.node[0]
        proto.graph.initializer.append(weights)
    return proto


@pytest.mark.parametrize("nested", [False, True])
def test_external_data_stays_in_the_models_folder(server, grpc_client, tmp_path, nested):
    outside = tmp_path / "weights"
    outside.write_bytes(np.float32([6, 6]).tobytes())

    def upload(location):
        graph = with_external_weights(location, nested).SerializeToString()
        files = {"file:1/model.onnx": graph, "file:1/w": outside.read_bytes()}
        grpc_client.load_model("external", config="{}", files=files)

    for location in str(outside), "../" * 12 + str(outside), "*/_ORT_MEM_ADDR_/*":
        with pytest.raises(InferenceServerException, match="is not in the model's folder"):
            upload(location)
    upload("w")
    assert factor_of(server, "external") == 6


def test_external_data_is_checked_whatever_the_files_ending(grpc_client):
    parameters = {"session.load_model_format": {"string_value": "ONNX"}}
    config = {"backend": "onnxruntime", "default_model_filename": "m.ort", "parameters": parameters}
    files = {"file:1/m.ort": with_external_weights("../w").SerializeToString()}
    with pytest.raises(InferenceServerException, match="is not in the model's folder"):
        grpc_client.load_model("renamed", config=json.dumps(config), files=files)


def test_links_that_the_operator_placed_are_followed(server, grpc_client, tmp_path):
    (tmp_path / "weights").write_bytes(np.float32([6, 6]).tobytes())
    (tmp_path / "labels").write_text("first\nsecond\n")
    output = 'output { name: "y" data_type: TYPE_FP32 dims: [1, 2] label_filename: "labels" }'
    files = model(with_external_weights("w"), output)
    files |= {"1/w": tmp_path / "weights", "labels": tmp_path / "labels"}
    write_repository(tmp_path, {"elsewhere": files})
    (server.repository / "linked").symlink_to(tmp_path / "elsewhere")
    grpc_client.load_model("linked")
    (tmp_path / "weights").write_bytes(bytes(8))  # it was read, not mapped
    assert factor_of(server, "linked") == 6


def test_a_reported_config_loads_again_in_both_dialects(shared_data):
    flags = "--model-control-mode=explicit", "--load-model=*", "--threads=1"
    with (
        Server(shared_data / "triton" / "models", *flags) as server,
        http.InferenceServerClient(server.http) as by_http,
        grpc.InferenceServerClient(server.grpc) as by_grpc,
    ):
        for name in "simple", "simple_sequence", "ragged_io", "no_config":
            config = by_http.get_model_config(name)
            camel_case = json_format.MessageToJson(by_grpc.get_model_config(name).config)
            for text in json.dumps(config), camel_case:
                by_http.load_model(name, config=text)
                assert by_http.get_model_config(name) == config


def test_polling_follows_the_files_but_not_half_a_copy():
    models = {"kept": model(times(2)), "grown": model(times(2)), "deleted": model(times(2))}
    with (
        Server(models, "--model-control-mode=poll", "--repository-poll-secs=1") as server,
        http.InferenceServerClient(server.http) as client,
    ):
        with pytest.raises(InferenceServerException, match="not allowed if polling is enabled"):
            client.unload_model("kept")
        whole = parse(times(3)).SerializeToString()
        changes = {"kept": {"2/model.onnx": whole[:60]}, "grown": {"2/model.onnx": whole}}
        write_repository(server.repository, changes | {"added": model(times(4))})
        shutil.rmtree(server.repository / "deleted")
        server.wait_for("failed to load 'kept' version 2")
        server.wait_for("successfully unloaded 'grown' version 1")
        server.wait_for("successfully unloaded 'deleted' version 1")
        server.wait_for("successfully loaded 'added'")
        assert [factor_of(server, name) for name in ("kept", "grown", "added")] == [2, 3, 4]
        assert client.is_server_ready() and not index_of(client, "deleted")
