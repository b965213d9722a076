"""examples/models/hlt, on simulated events."""

import collections
import json
import os
import shutil
import subprocess
import time

import numpy as np
import pytest
from support.devices import faulty_opencl
from support.events import call_conch, run_events, simulate, split_events
from support.menus import FAILED, PASSED, STATUS_PATH, Bench, Decisions
from support.paths import CONCH, ROOT
from support.server import Server

MODELS = ROOT / "examples" / "models"
OFFLOADED = {"ecal", "hcal", "pixel", "electron_pixel"}
EVENTS = int(os.environ.get("CONCH_TEST_EVENTS", 60))


def example(folder, events, *flags, seed=3):
    bench = Bench(folder)
    bench.model = MODELS / "hlt"
    simulate(bench.input, events, "--truth=signal", *flags, seed=seed)
    return bench


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return example(tmp_path_factory.mktemp("mixed"), EVENTS)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    """Every producer runs for some of these."""
    return example(tmp_path_factory.mktemp("few"), 4, "--signal=electron", "--pt=50")


def assert_same(first, second):
    done = call_conch("compare", "--same-order", first.path, second.path)
    assert done.returncode == 0, done.stdout


def objects_of(event, collection):
    prefix = f"{collection}_"
    return {
        name.removeprefix(prefix): values.astype(float)
        for name, values in event.items()
        if name.startswith(prefix)
    }


def separation(a, b):
    """deta, dphi and dr, with a row for each of `a`."""
    deta = b["eta"] - a["eta"][:, None]
    dphi = (b["phi"] - a["phi"][:, None] + np.pi) % (2 * np.pi) - np.pi
    return deta, dphi, np.hypot(deta, dphi)


def is_prescaled_away(path, event, factor):
    state = 0xCBF29CE484222325
    for byte in path.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    for label in ("run", "number"):
        state = ((state ^ int(event[f"Event_{label}"][0])) + 0x9E3779B97F4A7C15) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        state ^= state >> 31
    return state % factor != 0


def decide(event, forest):
    """Each path's filters' answers, in order."""
    clusters, towers, jets, tracks, seeds = (
        objects_of(event, name)
        for name in ["EcalCluster", "CaloTower", "Jet", "Track", "SeedTrack"]
    )
    et = clusters["et"]
    *_, dr = separation(clusters, towers)
    hadronic = (dr < 0.15) @ towers["hadEt"] / et
    isolation = ((dr > 0.2) & (dr < 0.4)) @ towers["et"] / et
    deta, dphi, _ = separation(clusters, seeds)
    tracked = ((seeds["pt"] > 5) & (abs(dphi) < 0.06) & (abs(deta) < 0.15)).any(1)
    candidate = (et > 15) & (abs(clusters["eta"]) < 2.5)
    shower = candidate & (clusters["r9"] > 0.9) & (hadronic < 0.2)
    features = np.float32(
        [
            abs(clusters["eta"]),
            clusters["r9"],
            clusters["sieie"],
            clusters["peak"],
            hadronic,
            isolation,
        ]
    ).T
    scores = forest.inplace_predict(features) if len(et) else et
    jet_pt = jets["pt"][abs(jets["eta"]) < 2.5]
    cone = (separation(tracks, tracks)[2] < 0.3) & (
        abs(tracks["zip"] - tracks["zip"][:, None]) < 0.2
    )
    np.fill_diagonal(cone, False)
    central = abs(tracks["eta"]) < 2.4
    return {
        "HLT_Ele30": [any(candidate), any(shower & (et > 30)), any(shower & (et > 30) & tracked)],
        "HLT_DoubleEle15": [any(candidate), sum(shower) >= 2, sum(shower & tracked) >= 2],
        "HLT_Photon60": [any(candidate), any(shower & (et > 60))],
        "HLT_Photon20_Forest": [any(candidate), any(candidate & (et > 20) & (scores > 0.9))],
        "HLT_Jet150": [any(jet_pt > 150)],
        "HLT_HT250": [jet_pt[jet_pt > 50].sum() > 250],
        "HLT_MET100": [event["Met_pt"][0] > 100],
        "HLT_Jet60": [not is_prescaled_away("HLT_Jet60", event, 10), any(jet_pt > 60)],
        "HLT_IsoTrack20": [
            any((towers["et"] > 15) & (abs(towers["eta"]) < 2.4)),
            any((tracks["pt"] > 20) & central & (cone @ tracks["pt"] < 2)),
        ],
        "HLT_HighMultiplicity": [
            event["Met_sumEt"][0] > 1050,
            sum((tracks["pt"] > 0.5) & central) >= 1000,
        ],
        STATUS_PATH: [False],
    }


def test_numpy_agrees_on_every_decision_and_rejected_events_skip_tracking(mixed):
    xgboost = pytest.importorskip("xgboost")
    forest = xgboost.Booster(model_file=MODELS / "shower_id" / "1" / "xgboost.json")

    def merged(*lists):
        return [dict(collections.ChainMap(*parts)) for parts in zip(*lists, strict=True)]

    # The models run one by one, without the trigger.
    ecal = run_events(
        MODELS / "ecal_simulated", mixed.input, outputs="EcalHit_*,Event_*", preset="trigger"
    )
    hits = merged(ecal, run_events(MODELS / "hcal", mixed.input, outputs="HcalHit_*"))
    towers = run_events(MODELS / "calo_towers", hits)
    wanted = "Track_pt,Track_eta,Track_phi,Track_zip"
    seeds = run_events(MODELS / "pixel", mixed.input, outputs=wanted, min_hits=3)
    events = merged(
        towers,
        run_events(MODELS / "ecal_clusters", hits),
        run_events(MODELS / "jets", towers),
        run_events(MODELS / "pixel", mixed.input, outputs=wanted),
        [{f"Seed{name}": values for name, values in event.items()} for event in seeds],
    )
    answers = [decide(event, forest) for event in events]
    decisions = mixed.run()
    assert decisions.paths == list(answers[0])
    expected = [
        [
            4 * len(each) - 4 + PASSED if all(each) else 4 * each.index(False) + FAILED
            for each in event.values()
        ]
        for event in answers
    ]
    assert decisions.results.tolist() == expected
    assert all(any(decisions.passed(path)) for path in decisions.paths[:-1])
    tracked = sum(each["HLT_IsoTrack20"][0] or each["HLT_HighMultiplicity"][0] for each in answers)
    assert decisions.modules["pixel"]["runs"] == tracked < 0.7 * EVENTS
    assert decisions.modules["ecal"]["runs"] == EVENTS


def test_dead_channels_are_removed(few):
    ids, status = np.loadtxt(
        MODELS / "ecal_simulated" / "1" / "channel_status.tsv", np.int64, skiprows=2
    ).T
    assert call_conch("simulate", "--channel-status", few.folder / "now.tsv").returncode == 0
    assert np.loadtxt(few.folder / "now.tsv", np.int64, skiprows=2).T.tolist() == [
        ids.tolist(),
        status.tolist(),
    ]
    made = few.run("--outputs=EcalHit_*,EcalDigi_id").events
    assert any(np.isin(event["EcalDigi_id"], ids).any() for event in made)
    assert not any(
        event["EcalHit_energy"][np.isin(event["EcalHit_id"], ids)].any() for event in made
    )


@pytest.mark.full
def test_electrons_pass_their_path_and_pile_up_does_not(tmp_path):
    electrons = example(tmp_path, 300, "--signal=electron", "--pt=50")
    assert np.mean(electrons.run().passed("HLT_Ele30")) >= 0.9  # all are within |eta| < 2.5
    assert np.mean(example(tmp_path, 400, "--signal=none").run().passed("HLT_Ele30")) < 0.01


@pytest.mark.parametrize("others", [[], ["--modifier=triplets", "--modifier=gpu_objects"]])
def test_a_device_changes_no_bit(few, accelerator, others):
    on_cpu = few.run("--outputs=*", "--device=cpu", *others)
    on_device = few.run("--outputs=*", f"--device={accelerator}", "--modifier=gpu", *others)
    assert_same(on_cpu, on_device)
    assert not any(on_cpu.passed(STATUS_PATH)) and all(on_device.passed(STATUS_PATH))
    offloaded = OFFLOADED | ({"ecal_clusters", "calo_towers"} if others else set())
    for label, module in on_device.modules.items():
        assert module["devices"] in ([], [accelerator if label in offloaded else "cpu"])
    assert all(on_device.modules[label]["runs"] == 4 for label in offloaded)


@pytest.mark.full
def test_compare_finds_no_difference_with_gpu(mixed, accelerator):
    # Without outputs to make, the products stay on the device and producers see some events only.
    flags = ["--modifier=gpu,gpu_objects", f"--device={accelerator}", "--json"]
    done = call_conch("compare", *flags, mixed.model, mixed.input, "--max-events=24")
    assert done.returncode == 0 and json.loads(done.stdout)["equal"] and not done.stderr


def test_kernels_really_run_on_the_device_and_products_stay_there(few):
    def traced(*flags):
        trace = few.folder / "trace"
        trace.write_text("")
        decisions = few.run(
            "--device=opencl", *flags, **faulty_opencl(), MOCK_OPENCL_TRACE=str(trace)
        )
        words = [line.split() for line in trace.read_text().splitlines()]
        launches = collections.Counter(name for kind, name in words if kind == "launch")
        return decisions, launches, sum(int(size) for kind, size in words if kind == "read")

    plain, launches, _ = traced()
    assert not launches
    offloaded, launches, read = traced("--modifier=gpu")
    assert all(launches[name] for name in ["ecal_multifit", "hcal_mahi", "find_doublets"])
    chained, _, read_when_chained = traced("--modifier=gpu,gpu_objects")
    # Some 6,000 ECAL hits of 12 bytes an event need not come back, for 600 towers of 20.
    assert read - read_when_chained > 4 * 50_000
    assert_same(plain, offloaded)
    assert_same(plain, chained)


def test_a_server_decides_alike(few):
    grpc = pytest.importorskip("tritonclient.grpc")
    local = few.run("--outputs=Track_*,Jet_*")
    with (
        Server(MODELS, "--device=cpu") as server,
        grpc.InferenceServerClient(server.grpc) as client,
    ):
        assert_same(
            local, few.run("--outputs=Track_*,Jet_*", f"--server={server.grpc}", model="hlt")
        )
        config = client.get_model_config("hlt").config
        assert config.parameters["paths"].string_value.split(",") == local.paths
        event = split_events(few.input)[2]
        inputs = []
        for tensor in client.get_model_metadata("hlt").inputs:
            if tensor.name in event:
                values = np.atleast_1d(event[tensor.name])[None]
                inputs.append(grpc.InferInput(tensor.name, values.shape, tensor.datatype))
                inputs[-1].set_data_from_numpy(values)
        assert (client.infer("hlt", inputs).as_numpy("TriggerResults") == local.results[2]).all()


def test_a_remote_producers_server_may_die_halfway(mixed, tmp_path):
    grpc = pytest.importorskip("tritonclient.grpc")
    models, output = shutil.copytree(MODELS, tmp_path / "models"), tmp_path / "remote.npz"
    with (
        Server(MODELS, "--device=cpu") as server,
        grpc.InferenceServerClient(server.grpc) as client,
    ):
        menu = models / "hlt" / "1" / "menu.hlt"
        menu.write_text(
            menu.read_text().replace("hcal {}", f"hcal {{ server {server.grpc}; fallback }}")
        )
        command = [
            CONCH,
            "run",
            models / "hlt",
            mixed.input,
            "-o",
            output,
            "--threads=1",
            "--outputs=HcalHit_*",
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            while run.poll() is None and (
                client.get_inference_statistics("hcal").model_stats[0].inference_count < EVENTS // 3
            ):
                time.sleep(0.002)
            server.process.kill()
            server.stop = lambda: 0
            log = run.communicate()[1]
    assert run.returncode == 0 and "warning" in log, log
    remote = Decisions(output)
    assert_same(mixed.run("--outputs=HcalHit_*"), remote)
    hcal = remote.modules["hcal"]
    assert hcal["runs"] == EVENTS and "remote-cpu" in hcal["devices"] and len(hcal["devices"]) == 2
