"""The public ONNX models give ONNX Runtime's own results, however they are reached."""

import json
import threading
import time
import urllib.request

import numpy as np
import pytest
from client.driver import NEVER, PROTOCOLS, RAGGED, RECTANGULAR, Client, ClientError, mortal, url
from support import onnx_cases as cases
from support.paths import ROOT
from support.server import Server

WAYS = ["fallback", "grpc", "http", "grpc shared", "http shared"]
JETS = "particlenet_AK4"


@pytest.fixture(scope="module")
def server(shared_data):
    models = cases.stateless_models(shared_data)
    # The public config waits a whole second for its batch to fill.
    config = models["ragged_io"]["config.pbtxt"].read_text()
    models["ragged_patient"] = models["ragged_io"] | {
        "config.pbtxt": config.replace("ragged_io", "ragged_patient").replace("1000000", "20000000")
    }
    models["ragged_io"]["config.pbtxt"] = config.replace("1000000", "1000")
    with Server(models) as running:
        yield running


def connect(server, model, way, **options):
    if way == "fallback":
        return Client(model, fallback=server.repository, **options)
    threshold = 0 if "shared" in way else NEVER
    return Client(model, server=url(server, way[:4]), threshold=threshold, **options)


def executions(server, model):
    with urllib.request.urlopen(f"http://{server.http}/v2/models/{model}/stats") as reply:
        (statistics,) = json.load(reply)["model_stats"]
    return np.array(
        [statistics["inference_stats"]["success"]["count"], statistics["execution_count"]]
    )


def items_of(arrays):
    return [{name: array[0] for name, array in each.items()} for each in arrays]


def pad_as_cms_does(client):
    for group, (_, least, _) in cases.PARTICLE_GROUPS[JETS].items():
        for kind in ("points", "features", "mask"):
            client.ask("minimum", f"{group}_{kind}", least)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("model", cases.STATELESS)
def test_a_public_model_gives_onnx_runtimes_results(server, model, way):
    with connect(server, model, way) as client:
        for seed, form in enumerate(["run", "start"]):
            inputs = cases.make_inputs(model, 3, seed)
            if model == cases.UNBATCHED:
                (outputs,) = client.infer([inputs], form)
            else:
                outputs = client.infer(inputs, form)
            cases.assert_same(outputs, cases.reference(server.repository / model, inputs))
        assert client.origin().server == ("fallback" if way == "fallback" else url(server, way[:4]))
        assert client.origin().device == "cpu"
        assert bool(client.regions) == ("shared" in way)
        assert client.warnings == ""


@pytest.mark.parametrize("way", ["fallback", "grpc", "http shared"])
@pytest.mark.parametrize("model", cases.PARTICLE_GROUPS)
def test_ragged_and_padded_particlenet_agree(server, model, way):
    random = np.random.default_rng(1)
    jets = [cases.make_jets(model, random) for _ in range(4)]
    jets.insert(2, {name: array * np.float32(1) for name, array in jets[0].items()})
    padded = cases.reference(server.repository / model, cases.pad_jets(jets))
    with connect(server, model, way) as client:
        for mode, requests in [(0, 4), (RECTANGULAR, 1), (RAGGED, 5), (0, 4)]:
            client.ask("mode", mode)
            before = executions(server, model)
            client.infer(items_of(jets))
            cases.assert_same(client.outputs(-1), padded, 0 if mode == RECTANGULAR else 1e-5)
            assert way == "fallback" or (executions(server, model) - before)[0] == requests


@pytest.mark.parametrize("way", WAYS)
def test_a_jet_too_small_is_named_or_padded(server, way):
    random = np.random.default_rng(2)
    jets = [cases.make_jets(JETS, random, pf=pf, sv=sv) for pf, sv in [(9, 2), (3, 0), (12, 1)]]
    folder = server.repository / JETS
    with connect(server, JETS, way) as client:
        with pytest.raises(ClientError, match="^item 1: "):
            client.infer(items_of(jets))
        for good in (0, 2):
            cases.assert_same(
                client.outputs(good), *items_of([cases.reference(folder, jets[good])])
            )
        with pytest.raises(ClientError, match="^item 1: "):
            client.outputs(1)

        pad_as_cms_does(client)
        least = cases.pad_jets([jets[1], cases.make_jets(JETS, random, pf=8, sv=1)])
        expected = cases.reference(folder, {name: array[:1] for name, array in least.items()})
        cases.assert_same(client.infer(items_of(jets))[1], *items_of([expected]))


@pytest.mark.parametrize("way", WAYS)
def test_a_bad_value_among_items_of_one_shape_is_found(server, way):
    inputs = cases.make_inputs("simple_string", 8)
    expected = cases.reference(server.repository / "simple_string", inputs)
    inputs["INPUT1"][5, 3] = b"five"
    with connect(server, "simple_string", way) as client:
        with pytest.raises(ClientError, match="^item 5: "):
            client.infer(inputs)
        for item in set(range(8)) - {5}:
            cases.assert_same(client.outputs(item), {k: v[item] for k, v in expected.items()})


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("lengths", [[0], [0, 0], [3, 2, 0], [0, 5, 0, 5, 1, 1, 1, 1, 1, 1]])
def test_empty_items_are_sent_and_answered(server, way, lengths):
    items = [{"INPUT0": np.arange(n, dtype=np.float32) + i} for i, n in enumerate(lengths)]
    with connect(server, "ragged_io", way) as client:
        for _ in range(2):
            for item, outputs in zip(items, client.infer(items), strict=True):
                cases.assert_same(outputs, {"OUTPUT0": item["INPUT0"]})


@pytest.mark.parametrize("form", ["run", "start"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_different_lengths_share_one_queue_delay(server, protocol, form):
    # Four items fill the batch. One after another, each would wait out the delay and run alone.
    items = [{"INPUT0": np.full(n, n, np.float32)} for n in (2, 4, 3, 2)]
    with connect(server, "ragged_patient", protocol) as client:
        before = executions(server, "ragged_patient")
        for item, outputs in zip(items, client.infer(items, form), strict=True):
            cases.assert_same(outputs, {"OUTPUT0": item["INPUT0"]})
        assert list(executions(server, "ragged_patient") - before) == [3, 1]


@pytest.mark.parametrize("way", ["fallback", "grpc", "http"])
def test_a_jet_with_huge_intermediates_fails_alone(server, way):
    random = np.random.default_rng(3)
    jets = [cases.make_jets(JETS, random, pf=pf) for pf in (20, 100_000)]
    with connect(server, JETS, way) as client:
        with pytest.raises(ClientError, match="^item 1: .*memory"):
            client.infer(items_of(jets))
        expected = cases.reference(server.repository / JETS, jets[0])
        cases.assert_same(client.outputs(0), *items_of([expected]))
        assert not client.warnings  # it was not taken for overload, and tried again


def test_the_fallback_keeps_a_deadline(server):
    jets = cases.make_jets(JETS, np.random.default_rng(3), batch=100, pf=200)
    with (
        connect(server, JETS, "fallback", timeout=0.02) as client,
        pytest.raises(ClientError, match="(?i)deadline"),
    ):
        client.infer(jets)


def test_the_fallback_starts_no_thread(server):
    with connect(server, JETS, "fallback") as client:
        client.infer(cases.make_inputs(JETS))
        with open(f"/proc/{client.process.pid}/status") as status:
            assert "Threads:\t1\n" in status.read()


@pytest.mark.parametrize(("protocol", "threshold"), [("grpc", 0), ("http", NEVER)])
def test_a_job_survives_its_server_being_killed_halfway(shared_data, protocol, threshold):
    events, together = 10_000, 10
    models = {"simple": cases.stateless_models(shared_data)["simple"]}
    random, answered_by = np.random.default_rng(4), []
    with mortal(Server(models)) as server:
        options = {"server": url(server, protocol), "fallback": server.repository}
        with Client("simple", threshold=threshold, **options) as client:
            killer = threading.Thread(target=lambda: (time.sleep(1e-4), server.process.kill()))
            for first in range(0, events, together):
                rows = [
                    random.integers(-99, 99, (2, n, 16), np.int32)
                    for n in random.integers(0, 12, together)
                ]
                for number, (a, b) in enumerate(rows):
                    client.choose(number)
                    client.fill({"INPUT0": a, "INPUT1": b})
                if first == events // 2:
                    killer.start()
                elif first == events // 2 + 100 * together:
                    server.process.wait()
                client.ask("run", together)
                for number, (a, b) in enumerate(rows):
                    client.choose(number)
                    cases.assert_same(client.outputs(-1), {"OUTPUT0": a + b, "OUTPUT1": a - b})
                answered_by.append(client.origin().server)
            killer.join()
            assert "going on without it" in client.warnings
        half = len(answered_by) // 2
        assert set(answered_by[:half]) - {""} == {url(server, protocol)}
        assert set(answered_by[half + 100 :]) - {""} == {"fallback"}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_events_of_one_size_may_have_outputs_of_different_sizes(protocol):
    def event(jets):
        towers = {"et": [80, 80], "eta": [0, 0], "phi": [0, 2 * (jets - 1)]}
        return {f"CaloTower_{name}": np.float32(values) for name, values in towers.items()}

    with (
        Server({"jets": (ROOT / "examples/models/jets/config.pbtxt").read_text()}) as server,
        Client("jets", server=url(server, protocol), output="Jet_pt") as client,
    ):
        assert [len(each["Jet_pt"]) for each in client.infer([event(1), event(2)])] == [1, 2]
