"""`conch simulate` as a command, and `run` and `bench` on its files."""

import hashlib
import json
import os
import signal
import subprocess
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.events import call_conch, check_conch, simulate, split_events
from support.memory import peak_kilobytes
from support.paths import CONCH, ROOT

HCAL = ROOT / "examples/models/hcal"


def test_the_same_flags_give_the_same_bytes(tmp_path):
    def make(threads, seed=1):
        path = simulate(tmp_path / "e.npz", 9, f"--threads={threads}", pileup=3, seed=seed)
        return path.read_bytes()

    assert make(1) == make(2) == make(7) != make(1, seed=2)


# Any machine and compiler must give these. They change only with the simulation itself.
@pytest.mark.parametrize(
    "flags, digest", [([], "0d7430b62d660235"), (["--phase2"], "5c9ef013426e37ab")]
)
def test_calorimeters_and_truth_are_the_same_everywhere(tmp_path, flags, digest):
    with np.load(simulate(tmp_path / "e.npz", 8, "--detectors=ecal,hcal", *flags)) as file:
        values = b"".join(file[name].tobytes() for name in sorted(file) if name != "_meta")
    assert hashlib.sha256(values).hexdigest()[:16] == digest


def test_an_event_depends_on_its_number_and_not_on_what_else_is_made(tmp_path):
    whole = split_events(simulate(tmp_path / "e.npz", 3, "--first-event=99", "--run=7", pileup=2))
    labels = [[int(event[f"Event_{name}"][0]) for event in whole] for name in ("run", "lumi")]
    assert labels == [[7, 7, 7], [1, 1, 2]]
    assert whole[2]["Event_time"] == (1_700_000_023 << 32) + 300_000
    for detector, truth, has, lacks in [
        ("ecal", "none", "EcalTP_word", {"Signal_pt", "EcalDigi_trueEnergy", "HcalDigi_id"}),
        ("hcal", "signal", "Collision_z", {"Particle_pt", "PixelRaw"}),
        ("pixel", "all", "Particle_pt", {"EcalDigi_id"}),
    ]:
        flags = ["--first-event=101", "--run=7", f"--detectors={detector}", f"--truth={truth}"]
        (part,) = split_events(simulate(tmp_path / "e.npz", 1, *flags, pileup=2))
        assert has in part and not lacks & part.keys() and lacks <= whole[2].keys()
        for name, values in part.items():
            assert_array_equal(values, whole[2][name])


@pytest.mark.parametrize(
    "flags, message",
    [
        ("", "give -o FILE.npz"),
        ("-o e.csv", "e.csv: events are written as .npz"),
        ("-o absent/e.npz", "absent/e.npz: cannot write"),
        ("-o /dev/full --events 1", "No space left"),
        ("-o e.npz --events -1", "--events"),
        ("-o e.npz --seed 1.5", "--seed"),
        ("-o e.npz --pileup nan", "'nan' is not a number from 0 to 1000"),
        ("-o e.npz --pileup 1001", "--pileup"),
        ("-o e.npz --pt 0", "--pt"),
        ("-o e.npz --pt 50 --signal none", "--signal is none"),
        ("-o e.npz --signal muon", "dielectron"),
        ("-o e.npz --detectors ecal,muon", "'muon' is not ecal, hcal or pixel"),
        ("-o e.npz --detectors=", "--detectors"),
        ("-o e.npz --dead-channels 51", "--dead-channels"),
        ("-o e.npz --channel-status e.npz", "a file each"),
        ("-o e.npz --channel-status ./e.npz", "a file each"),
        ("--channel-status absent/c.tsv", "absent/c.tsv: cannot write"),
    ],
)
def test_bad_flags(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    done = call_conch("simulate", *flags.split())
    assert done.returncode == 2 and message in done.stderr
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    "pileup, flags",
    [
        (0, "--signal=dijet --pt=7000"),
        (0, "--signal=dijet --pt=0.1"),
        (0, "--signal=pions --pt=7000"),
        (1000, "--dead-channels=50 --detectors=ecal,hcal"),
    ],
)
def test_extreme_flags_give_finite_events(tmp_path, pileup, flags):
    for event in split_events(simulate(tmp_path / "e.npz", 3, *flags.split(), pileup=pileup)):
        assert all(np.isfinite(values).all() for values in event.values())
        assert abs(event["Particle_phi"]).max() <= np.float32(np.pi)
        assert (np.diff(event["EcalDigi_id"].astype(int)) > 0).all()


def test_an_interrupted_simulation_leaves_nothing(tmp_path):
    with subprocess.Popen([CONCH, "simulate", "--events=100000", "-o", tmp_path / "e.npz"]) as made:
        time.sleep(0.3)
        made.terminate()
    assert made.returncode == -signal.SIGTERM and not os.listdir(tmp_path)


def test_events_can_be_piped_to_a_model_and_printed():
    words = ["simulate", "--events=2", "--pileup=0", "--detectors=hcal", "-o", "-"]
    events = subprocess.check_output([CONCH, *words])
    words = ["run", HCAL, "-", "--outputs=Event_number,HcalHit_id"]
    header, *lines = subprocess.check_output([CONCH, *words], input=events).decode().splitlines()
    assert header == "Event_number,HcalHit_id"
    assert [line[:4] for line in lines] == ['1,"[', '2,"[']


@pytest.mark.parametrize("events", [0, 2])
def test_a_result_says_that_its_input_was_simulated(tmp_path, events):
    source = simulate(tmp_path / "e.npz", events, "--signal=jet", "--pt=80", seed=5, pileup=1)
    check_conch("run", HCAL, source, "-o", tmp_path / "hits.npz")
    with np.load(tmp_path / "hits.npz") as hits:
        assert len(hits["HcalHit_id.offsets"]) == events + 1
        made = json.loads(str(hits["_meta"]))["input"]["simulated"]
    assert made == dict(seed=5, pileup=1, signal="jet", pt=80, dead_channels=1, phase2=False)


def test_bench_takes_events(tmp_path):
    source = simulate(tmp_path / "e.npz", 3, "--detectors=hcal", pileup=0)
    words = ["bench", HCAL, "--input", source, "--batch=4", "--seconds=0.01", "--json"]
    assert json.loads(check_conch(*words))["entries_per_second"] > 0


@pytest.mark.full
def test_memory_does_not_grow_with_the_events(tmp_path):
    def peaks(events):
        path = tmp_path / "e.npz"
        flags = ["--threads=2", f"--events={events}", "--detectors=ecal,hcal", "-o", path]
        made = peak_kilobytes(CONCH, "simulate", *flags)
        ran = peak_kilobytes(CONCH, "run", HCAL, path, "--threads=2", "-o", tmp_path / "hits.npz")
        assert len(np.load(tmp_path / "hits.npz")["Event_number"]) == events
        return np.array([made, ran])

    # The 400 more events are 180 MB, and their hits 90 MB.
    assert (peaks(450) - peaks(50) < 12_000).all()
