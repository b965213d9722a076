"""Which server answers, and what happens when it goes."""

import contextlib
import shutil
import threading
import time

import numpy as np
import pytest
from client.driver import (
    NOT_FOUND,
    PROTOCOLS,
    UNAVAILABLE,
    Client,
    ClientError,
    check_echo,
    closed_port,
    mortal,
    url,
    url_of,
)
from client.peers import CONFIG, echo_message, scripted_grpc
from client.tunnel import Tunnel
from support.paths import CONCH_WITH_PROBE, ROOT
from support.server import Server, frozen, probe_config, write_repository

MODELS = ROOT / "examples" / "models"
FLOWERS = {"input__0": np.array([[5.1, 3.5, 1.4, 0.2], [6.7, 3, 5.2, 2.3]], np.float32)}
ECHO = {"echo": probe_config(max_batch_size=4, mode="late")}


def serve(models=ECHO, *flags):
    return Server(models, *flags, program=CONCH_WITH_PROBE)


def classify(client):
    assert list(client.infer(FLOWERS)["output__0"].argmax(axis=1)) == [0, 2]
    return client.origin()


@pytest.fixture(scope="module")
def iris():
    with Server(MODELS) as running:
        yield running


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_first_server_with_the_model_answers_unless_another_is_preferred(iris, protocol):
    with closed_port() as holder, serve() as without:
        others = [url_of(holder, protocol), url(without, protocol)]
        both = [url(iris, "grpc"), url(iris, "http")]
        with Client("iris", server=others + both) as client:
            assert classify(client).server == both[0]
            assert "Connection refused" in client.warnings and "unknown model" in client.warnings
        with Client("iris", server=others + both, prefer=both[1]) as client:
            assert (classify(client).server, client.warnings) == (both[1], "")
        with pytest.raises(ClientError, match="refused; .*unknown model") as caught:
            Client("iris", server=others).__enter__()
        assert caught.value.code == NOT_FOUND


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_discovery_lists_only_what_is_ready(iris, protocol):
    models = ECHO | {"broken": probe_config(fail="load")}
    with closed_port() as holder, serve(models, "--exit-on-error=false") as other:
        dead, *alive = url_of(holder, protocol), url(iris, protocol), url(other, protocol)
        with Client(None, server=[dead, *alive]) as client:
            found = client.ask("discover").decode().splitlines()
            assert {f"{alive[0]} iris 1", f"{alive[1]} echo 1"} <= set(found)
            assert "broken" not in str(found) and dead in client.warnings
        with Client(None, server=dead) as client, pytest.raises(ClientError, match="refused"):
            client.ask("discover")


@pytest.mark.parametrize("way", [*PROTOCOLS, "repository", "folder"])
def test_versions_and_outputs_can_be_chosen(tmp_path, shared_data, way):
    file = shared_data / "triton" / "models" / "simple" / "1" / "model.onnx"
    files = {
        "config.pbtxt": "version_policy { all {} }",
        "2/model.onnx": file,
        "10/model.onnx": file,
    }
    rows = np.ones((2, 16), np.int32)
    with Server({"m": files}) as server:
        places = {"repository": server.repository, "folder": server.repository / "m"}
        where = {"fallback": places[way]} if way in places else {"server": url(server, way)}
        for version, answered in [(0, "10"), (2, "2")]:
            with Client("m", version=version, output="OUTPUT1", **where) as client:
                outputs = client.infer({"INPUT0": 3 * rows, "INPUT1": rows})
                assert list(outputs) == ["OUTPUT1"] and (outputs["OUTPUT1"] == 2).all()
                assert client.origin().version == answered
        with pytest.raises(ClientError, match="version 3"):
            Client("m", version=3, **where).__enter__()


@pytest.mark.parametrize("fallback", ["", "iris", "iris/1"])
def test_the_fallback_has_the_servers_hash(iris, fallback):
    with (
        closed_port() as holder,
        Client("iris", server=url_of(holder, "grpc"), fallback=MODELS / fallback) as client,
    ):
        local = classify(client)
    assert (local.server, local.version, len(local.hash), local.device) == (
        "fallback",
        "1",
        32,
        "cpu",
    )
    for protocol in PROTOCOLS:
        with Client("iris", server=url(iris, protocol), fallback=MODELS / fallback) as client:
            assert classify(client) == local._replace(server=url(iris, protocol))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_server_with_another_model_is_an_error(iris, tmp_path, protocol):
    local = shutil.copytree(MODELS / "iris", tmp_path / "iris")
    with open(local / "1" / "xgboost.json", "a") as file:
        file.write("\n")
    with Client("iris", server=url(iris, protocol), fallback=local) as client:
        for _ in range(2):
            with pytest.raises(ClientError, match="differs from the fallback's"):
                classify(client)
            assert client.origin().server == ""


def test_a_fallback_that_changed_meanwhile_is_an_error(tmp_path):
    local = shutil.copytree(MODELS / "iris", tmp_path / "iris")
    with (
        mortal(Server(MODELS)) as server,
        Client("iris", server=server.grpc, fallback=local) as client,
    ):
        classify(client)
        with open(local / "1" / "xgboost.json", "a") as file:
            file.write("\n")
        server.process.kill()
        server.process.wait()
        with pytest.raises(ClientError, match="has changed"):
            classify(client)


@pytest.mark.parametrize(("digest", "agrees"), [("ABC", True), ("abd", False)])
def test_tritons_checksums_are_compared(tmp_path, digest, agrees):
    agent = 'agents { name: "checksum" parameters { key: "MD5:1/model.onnx" value: "abc" } }'
    write_repository(
        tmp_path, {"echo": probe_config(extra=f"model_repository_agents {{ {agent} }}")}
    )
    agents = [{"name": "checksum", "parameters": {"MD5:1/model.onnx": digest}}]
    config = CONFIG | {"model_repository_agents": {"agents": agents}}
    refusal = pytest.raises(ClientError, match="MD5:1/model.onnx is abd there and abc here")
    with (
        scripted_grpc(lambda request, _: echo_message(request), config) as (address, _),
        contextlib.nullcontext() if agrees else refusal,
        Client("echo", server=address, fallback=tmp_path) as client,
    ):
        check_echo(client, 2)


@pytest.mark.parametrize("form", ["run", "start"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_call_whose_server_is_killed_goes_to_the_next(protocol, form):
    stuck = {"echo": probe_config(max_batch_size=4, mode="late", delay_us=60_000_000)}
    with mortal(serve(stuck)) as first, serve() as second:
        servers = [url(first, protocol), url(second, protocol)]
        with Client("echo", server=servers, threshold=64) as client:
            threading.Timer(0.2, first.process.kill).start()
            check_echo(client, 3, 500_000, 0, form=form)
            assert {client.origin(item).server for item in range(3)} == {servers[1]}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_without_anywhere_to_go_a_lost_server_is_an_error(protocol):
    with (
        mortal(serve()) as server,
        Client("echo", server=url(server, protocol), threshold=0) as client,
    ):
        check_echo(client, 3)
        server.process.kill()
        server.process.wait()
        with pytest.raises(ClientError, match="^item 0: .*refused") as caught:
            check_echo(client, 1_000_000)
        assert caught.value.code == UNAVAILABLE and client.warnings.count("trying again") == 2


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_frozen_server_is_left_and_later_wins_its_client_back(protocol):
    with Server(MODELS) as server:
        options = {"fallback": MODELS, "timeout": 1.5, "attempts": 1}
        with Client("iris", server=url(server, protocol), **options) as client:
            with frozen(server.process):
                assert classify(client).server == "fallback"
                assert client.warnings.count("deadline") == 1
            patience = time.monotonic() + 30
            while classify(client).server == "fallback":
                assert time.monotonic() < patience
                time.sleep(0.05)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_connection_closed_while_idle_costs_no_attempt(protocol):
    with (
        serve() as server,
        Tunnel(server.ports[protocol]) as tunnel,
        Client("echo", server=url_of(tunnel.listener, protocol), attempts=1) as client,
    ):
        for _ in range(3):
            check_echo(client, 2, 100_000)
            tunnel.cut()
            time.sleep(0.02)
        assert client.warnings == ""


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_server_that_drains_loses_no_call(iris, protocol):
    with (
        Server(MODELS) as first,
        Client("iris", server=[url(first, protocol), iris.grpc]) as client,
    ):
        classify(client)
        first.process.terminate()
        while classify(client).server != url(iris, "grpc"):
            pass
        first.process.wait()
