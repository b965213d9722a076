"""Shared memory is used only where it works, and nothing of it is left behind."""

import json
import re
import resource
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from client.driver import (
    PROTOCOLS,
    Client,
    ClientError,
    check_echo,
    mortal,
    regions_of,
    url,
    url_of,
)
from client.tunnel import Tunnel
from onnx import TensorProto, helper
from support.paths import CONCH_WITH_PROBE
from support.server import Server, probe_config, shut_gate

pytestmark = pytest.mark.parametrize("protocol", PROTOCOLS)

MODELS = {"echo": probe_config(max_batch_size=4), "late": probe_config(mode="late")}
MEGABYTE = 1 << 18  # of INT32


@pytest.fixture
def server():
    with mortal(Server(MODELS, program=CONCH_WITH_PROBE)) as running:
        yield running


def ask(server, ending, data=None):
    with urllib.request.urlopen(
        f"http://{server.http}/v2/systemsharedmemory/{ending}", data
    ) as reply:
        return reply.read()


def registered(server):
    return {region["name"] for region in json.loads(ask(server, "status"))}


def test_large_tensors_stop_travelling_and_regions_grow_and_are_reused(server, protocol):
    with Tunnel(server.ports[protocol]) as tunnel:
        with Client("echo", server=url_of(tunnel.listener, protocol)) as client:
            check_echo(client, 10)
            assert not client.regions
            for size in (MEGABYTE, 3 * MEGABYTE, MEGABYTE // 2):
                # The first reply tells how large the output is.
                for _ in range(4):
                    check_echo(client, size, size)
                carried, regions = tunnel.carried, client.regions
                check_echo(client, size, size)
                assert tunnel.carried - carried < 2000
                assert client.regions == regions and len(regions) == len(registered(server)) == 2
                assert all(region.endswith("(deleted)") for region in regions)
        assert not registered(server)


def test_a_tunnel_to_other_memory_is_found_out(server, protocol):
    with Client("echo", server=url(server, protocol), threshold=0) as client:
        check_echo(client, 1)
        key = min(registered(server)).encode()

    # As on another machine, no key of the client's names anything that the server can open.
    def lose_keys(data):
        return re.sub(re.escape(key[:5]) + b"(?=.{%d})" % (len(key) - 5), b"other", data)

    with (
        Tunnel(server.ports[protocol], lose_keys) as tunnel,
        Client("echo", server=url_of(tunnel.listener, protocol)) as client,
    ):
        for _ in range(3):
            check_echo(client, MEGABYTE)
        assert tunnel.carried > 6 << 20
        assert not client.regions and client.warnings.count("go by the socket") == 1


def test_a_server_that_refuses_regions_gets_the_values_by_socket(protocol):
    with (
        Server(MODELS, "--allow-client-shm=false", program=CONCH_WITH_PROBE) as server,
        Client("echo", server=url(server, protocol), threshold=0) as client,
    ):
        for _ in range(3):
            check_echo(client, MEGABYTE, 0)
        assert not client.regions and client.warnings.count("\n") <= 1


def test_a_region_that_cannot_be_made_leaves_the_socket(server, protocol):
    with Client("echo", server=url(server, protocol)) as client:
        descriptors = len(list(Path(f"/proc/{client.process.pid}/fd").iterdir()))
        limits = resource.prlimit(client.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(client.process.pid, resource.RLIMIT_NOFILE, (descriptors, limits[1]))
        for _ in range(2):
            check_echo(client, MEGABYTE)
        resource.prlimit(client.process.pid, resource.RLIMIT_NOFILE, limits)
        assert not client.regions and client.warnings.count("Too many open files") == 1


def test_regions_that_someone_unregisters_are_replaced(server, protocol):
    with Client("echo", server=url(server, protocol), attempts=1) as client:
        check_echo(client, MEGABYTE)
        ask(server, "unregister", b"")
        for _ in range(2):
            check_echo(client, MEGABYTE)
        assert registered(server)


def test_an_output_larger_than_last_time_comes_by_socket(protocol):
    ports = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["n"]) for name in ("IN", "OUT")
    ]
    graph = helper.make_graph(
        [helper.make_node("Unique", ["IN"], ["OUT"])], "g", ports[:1], ports[1:]
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    config = 'backend: "onnxruntime" input { name: "IN" data_type: TYPE_INT64 dims: -1 }'
    config += ' output { name: "OUT" data_type: TYPE_INT64 dims: -1 }'
    with (
        Server(
            {"m": {"config.pbtxt": config, "1/model.onnx": model.SerializeToString()}}
        ) as server,
        Client("m", server=url(server, protocol), threshold=0, attempts=1) as client,
    ):
        for distinct in (50, 50, 10, 90, 100, 1):
            (outputs,) = client.infer([{"IN": np.arange(100) % distinct}])
            assert list(outputs["OUT"]) == list(range(distinct))


def test_a_late_server_cannot_spoil_the_next_call(server, protocol):
    with Client("late", server=url(server, protocol), timeout=1.5, attempts=1) as client:
        for _ in range(2):
            check_echo(client, MEGABYTE)
        abandoned = client.regions
        with shut_gate() as gate, pytest.raises(ClientError, match="deadline"):
            check_echo(client, MEGABYTE, gate=gate, delay_us=200_000)
        for _ in range(3):
            check_echo(client, MEGABYTE)
        assert client.regions and not client.regions & abandoned


def test_a_killed_client_leaves_nothing(server, protocol):
    with Client("echo", server=url(server, protocol)) as client:
        check_echo(client, MEGABYTE)
        keys = registered(server)
        client.process.kill()
        client.process.wait()
    assert keys and not any(Path("/dev/shm", key).exists() for key in keys)
    patience = time.monotonic() + 30
    while regions_of(server.process.pid):
        assert time.monotonic() < patience
        time.sleep(0.05)


def test_a_client_ends_cleanly_after_its_server(server, protocol):
    with Client("echo", server=url(server, protocol)) as client:
        check_echo(client, MEGABYTE)
        assert client.regions
        server.process.kill()
        server.process.wait()
