"""The way in which the model runs, and what is asked of it, change no bit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices import oclgrind
from support.ecal_detector import (
    IDEAL_MODEL,
    barrel_id,
    barrel_ids,
    digis_of,
    endcap_id,
    tower_id,
    unit_of,
    write_model,
)
from support.events import check_conch, join_events, run_events, simulate
from support.invariance import (
    CPU_WAYS,
    Way,
    assert_same_bits,
    assert_same_bits_on_simulated,
    device_ways,
)
from support.server import write_repository

SIMULATION = ["--detectors=ecal", "--dead-channels=3"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """With the simulated dead channels, a laser correction, and an interval that starts later."""
    folder, random = tmp_path_factory.mktemp("model"), np.random.default_rng(0)
    ids, start = barrel_ids()[::5], 1_700_000_000 << 32
    tables = {
        "laser": {
            "id": ids,
            **{f"p{k}": random.uniform(0.5, 1, len(ids)).round(3) for k in (1, 2, 3)},
        },
        "laser_times": {
            "region": range(1, 93),
            **{f"t{k + 1}": [start + (k << 38)] * 92 for k in range(3)},
        },
        "time_bias": {"part": [0, 0, 0], "amplitude": [1, 10, 100], "shift": [2, 1, 0]},
        "adc_to_gev.1.1": {"part": [0], "factor": [0.036]},
        "adc_to_gev.1.2": {"part": [0], "factor": [0.037]},
    }
    model = write_model(folder, tables)
    status = f"--channel-status={model / '1' / 'channel_status.tsv'}"
    simulate(folder / "events.npz", 1, *SIMULATION, status)
    return model


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    """They span two luminosity blocks."""
    path = tmp_path_factory.mktemp("events") / "events.npz"
    return simulate(path, 4, *SIMULATION, "--first-event=99", "--signal=dijet", "--pt=1500")


def test_the_cpu_gives_the_same_bits_in_every_way(model):
    assert_same_bits_on_simulated(model, CPU_WAYS, 7, SIMULATION)


def test_a_device_gives_the_cpus_bits(model, accelerator):
    assert_same_bits_on_simulated(model, device_ways(accelerator), 7, SIMULATION)


@pytest.mark.full
@pytest.mark.parametrize("setting", ["preset=trigger", "amplitude_error=true"])
def test_other_settings_give_the_same_bits(model, events, accelerator, setting):
    assert_same_bits(model, events, [Way("plain"), Way(device=accelerator)], f"--set={setting}")


def test_phase2_gives_the_same_bits(tmp_path, accelerator):
    events = simulate(tmp_path / "events.npz", 3, "--detectors=ecal", "--phase2")
    ways = [Way("plain"), Way("avx2"), Way(device=accelerator)]
    assert_same_bits(IDEAL_MODEL, events, ways, "--set=preset=phase2")


@pytest.mark.full
def test_the_check_notices_a_difference(tmp_path, events, monkeypatch):
    """The copy that changes the batch size gets another model's tables."""
    model = write_model(tmp_path / "a", {})
    other = write_model(tmp_path / "b", {"time_offset": {"part": [1], "time": [1e-5]}})
    monkeypatch.setattr("support.invariance._with_batch_size", lambda *_: other)
    with pytest.raises(AssertionError, match="EcalHit_time"):
        assert_same_bits(model, events, [Way(batch=1)])


def test_an_output_does_not_depend_on_the_others(model, events):
    everything = run_events(model, events)
    names = ["Fit_amplitude", "Fit_flags", "Fit_jitterError", "Count_excluded", "Hit_id"]
    for name in [*names, "Hit_energy", "Hit_time", "Hit_flags", "Hit_extra"]:
        for alone, whole in zip(
            run_events(model, events, outputs=f"Ecal{name}"), everything, strict=True
        ):
            assert_array_equal(alone[f"Ecal{name}"], whole[f"Ecal{name}"])


@pytest.mark.full
def test_oclgrind_finds_no_race_and_no_stray_access(tmp_path, model):
    xgboost = pytest.importorskip("xgboost")
    forest = xgboost.train({"nthread": 1}, xgboost.DMatrix(np.eye(27), np.arange(27) / 27), 2)
    write_repository(model.parent, {"forest": {"1/xgboost.json": bytes(forest.save_raw("json"))}})
    single, board = barrel_id(3, 8), endcap_id(20, 50, 1)
    energies = {barrel_id(x, y): 1.0 + x for x in (2, 3, 4) for y in (7, 8, 9)}
    energies |= {
        barrel_id(-30, 30): 500,
        barrel_id(50, 52): 12,
        barrel_id(50, 53): 12,
        board: 20,
        7: 1,
    }
    status = np.loadtxt(model / "1" / "channel_status.tsv", int, comments=["#", "id"])
    dead = status[status[:, 1] == 13, 0].tolist()
    units = sorted({unit_of(crystal) for crystal in [single, board, *dead]})
    towers = [tower_id(z, ring, i) for z in (-1, 1) for ring in range(1, 29) for i in range(1, 73)]
    event = digis_of(
        energies,
        EcalReadout_id=units * 2,
        EcalReadout_flag=[3] * 2 * len(units),
        EcalError_id=[single, single, unit_of(board)],
        EcalTP_id=towers,
        EcalTP_word=np.resize([0, 9, 255, 40, 7], len(towers)),
        Event_run=1,
        Event_lumi=1,
        Event_time=1,
    )
    events = join_events(tmp_path / "events.npz", [event, event])
    settings = ["--set=recover_single=true", "--set=single_model=forest"]
    check_conch(
        "compare", "--devices=cpu,opencl", model, events, "--outputs=*", *settings, **oclgrind()
    )
    flags = np.bitwise_or.reduce(run_events(model, events, *settings)[0]["EcalHit_flags"])
    assert flags & 0xC300 == 0xC300  # both kinds of recovery and of spike
