"""The client's room on a GPU: a real one under `make test-gpu`, and else the mock."""

import json
import urllib.request

import numpy as np
import pytest
from client.driver import ALL, PROTOCOLS, Client, ClientError, mortal, url, url_of
from client.tunnel import Tunnel
from support.cuda_memory import cuda_variables
from support.paths import CONCH_WITH_PROBE, ROOT
from support.server import Server, probe_config

pytestmark = pytest.mark.device

ON_CPU = "instance_group { kind: KIND_CPU }"
SECOND = 'input { name: "B" data_type: TYPE_INT32 dims: -1 }'
MODELS = {
    "echo": probe_config(max_batch_size=4, extra=ON_CPU),
    "pair": probe_config(max_batch_size=4, extra=ON_CPU + SECOND),
}
IRIS = ROOT / "examples" / "models" / "iris"


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    for name, value in cuda_variables().items():
        monkeypatch.setenv(name, value)


def serve(*flags, **options):
    return mortal(Server(MODELS, *flags, program=CONCH_WITH_PROBE, **options))


def registered(server):
    with urllib.request.urlopen(f"http://{server.http}/v2/cudasharedmemory/status") as reply:
        return {region["name"] for region in json.load(reply)}


def rooms(client, values, name="IN", output="OUT", like=None):
    """Resets the batch, and gives a function that reads the output's room."""
    client.ask("reset", len(values))
    client._sizes[0] = len(values)
    client.cuda_room("input", name, values)
    return client.cuda_room("output", output, np.full_like(values if like is None else like, -1))


def check_echo(client, items, length):
    values = np.random.default_rng(length).integers(0, 1 << 30, (items, length), np.int32)
    read = rooms(client, values)
    client.ask("run", 1)
    np.testing.assert_array_equal(read(), values)
    if items:
        np.testing.assert_array_equal(client.get("OUT", ALL), values)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_values_stay_on_the_gpu_and_rooms_are_reused(protocol):
    with serve() as server, Tunnel(server.ports[protocol]) as tunnel:
        with Client("echo", server=url_of(tunnel.listener, protocol)) as client:
            check_echo(client, 10, 20_000)
            regions = registered(server)
            for items, length in [(3, 1000), (0, 5), (2, 0), (9, 20_001)]:
                check_echo(client, items, length)
            assert registered(server) == regions and len(regions) == 2 and not client.regions
            check_echo(client, 5, 300_000)
            assert len(registered(server) - regions) == len(registered(server)) == 2
            assert tunnel.carried < 30_000 and not client.warnings
        assert not registered(server)


def test_a_server_that_cannot_map_them_gets_copies():
    with (
        serve("--allow-client-shm=false") as server,
        Client("echo", server=url(server, "grpc"), threshold=-1) as client,
    ):
        check_echo(client, 6, 100)
        check_echo(client, 7, 90)
        assert client.warnings.count("no CUDA shared memory") == 2


def test_padded_and_reordered_items_pass_through_the_host():
    values = np.arange(12, dtype=np.int32).reshape(6, 2)
    with serve() as server, Client("pair", server=url(server, "http")) as client:
        client.ask("minimum", "IN", 3)
        padded = np.pad(values, [(0, 0), (0, 1)])
        read = rooms(client, values, like=padded)
        for item in range(len(values)):
            client.put("B", item, np.zeros(item % 2 + 1, np.int32))
        client.ask("run", 1)
        np.testing.assert_array_equal(read(), padded)


def test_an_output_of_another_shape_than_its_room_is_an_error():
    values = np.ones((2, 4), np.int32)
    with serve() as server, Client("echo", server=url(server, "grpc")) as client:
        for width in (3, 5):
            rooms(client, values, like=np.ones((2, width), np.int32))
            with pytest.raises(
                ClientError, match=rf"\[4\], but its room on the GPU is for \[{width}"
            ):
                client.ask("run", 1)
        with pytest.raises(ClientError, match="has room on the GPU already"):
            client.cuda_room("input", "IN", values)
        check_echo(client, 2, 4)


def test_the_fallback_takes_over_from_a_lost_server():
    rows = np.random.default_rng(1).uniform(0, 8, (50, 4)).astype(np.float32)
    with (
        mortal(
            Server(
                {"iris": {str(p.relative_to(IRIS)): p for p in IRIS.rglob("*.*")}}, "--device=cuda"
            )
        ) as server,
        Client("iris", server=url(server, "grpc"), fallback=IRIS, attempts=1) as client,
    ):
        expected = client.infer({"input__0": rows})["output__0"]
        for origin in (url(server, "grpc"), "fallback"):
            read = rooms(client, rows, "input__0", "output__0", expected)
            client.ask("run", 1)
            assert read().tobytes() == expected.tobytes() and client.origin().server == origin
            server.process.kill()
            server.process.wait()


def test_without_a_gpu_there_is_no_room(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("MOCK_FAULTS", "cuInit:0:100")
    with Client("iris", fallback=IRIS) as client:
        client.ask("reset", 1)
        with pytest.raises(ClientError, match="no cuda device"):
            client.cuda_room("input", "input__0", np.zeros((1, 4), np.float32))
