"""On simulated events, no way of running the pixel model changes a bit of any output."""

import numpy as np
import pytest
from numpy.testing import assert_equal
from support.devices import oclgrind
from support.events import join_events, simulate
from support.invariance import (
    CPU_WAYS,
    Way,
    assert_same_bits,
    assert_same_bits_on_simulated,
    device_ways,
)
from support.pixel_events import (
    IDEAL_MODEL,
    SIMULATION,
    as_inputs,
    encode,
    fragment,
    payloads,
    raw_event,
    run_pixel,
    shuffled,
    simulated_events,
)

REPEAT = Way()
BOTH_MODES = pytest.mark.parametrize("mode", ["--set=min_hits=3", "--set=min_hits=4"])


@BOTH_MODES
def test_levels_threads_and_batches(mode):
    assert_same_bits_on_simulated(IDEAL_MODEL, [REPEAT, *CPU_WAYS], 4, SIMULATION, mode)


@BOTH_MODES
def test_a_device(mode, accelerator):
    assert_same_bits_on_simulated(IDEAL_MODEL, device_ways(accelerator), 4, SIMULATION, mode)


@BOTH_MODES
def test_the_order_of_words(mode, tmp_path):
    (event,) = simulated_events(tmp_path, 1, pileup=50)
    usual, other = run_pixel(IDEAL_MODEL, [event, shuffled(event, np.random.default_rng(1))], mode)
    assert len(usual["Vertex_z"]) > 10
    assert_equal(other, usual)


@pytest.mark.full
@BOTH_MODES
def test_pile_up_200(mode, tmp_path, accelerator):
    events = simulate(tmp_path / "events.npz", 2, *SIMULATION, "--truth=none", pileup=200)
    assert_same_bits(IDEAL_MODEL, events, [Way(level="plain"), Way(device=accelerator)], mode)


@pytest.mark.full
def test_oclgrind_finds_no_race_or_stray_access(tmp_path, monkeypatch):
    for name, value in oclgrind().items():
        monkeypatch.setenv(name, value)
    (event,) = simulated_events(tmp_path, 1, pileup=0)
    # With unknown links, and repeated pixels in a short slot and in a long one.
    repeats = encode([9] * 4 + [10] * 1100, 7, 7, [50, 50, 60, 50] + [*range(100)] * 11)
    parts = [*payloads(event), *payloads(repeats), (1338, [1 << 21])]
    event = raw_event((fed, fragment(fed, words)) for fed, words in parts)
    events = join_events(tmp_path / "events.npz", as_inputs([event]))
    assert_same_bits(IDEAL_MODEL, events, [Way(device="opencl")], "--set=min_hits=3")
