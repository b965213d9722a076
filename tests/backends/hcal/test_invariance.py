"""No bit depends on the SIMD level, the threads, the batch, the neighbours or the device."""

import numpy as np
import pytest
from backends.hcal.digis import IDEAL_MODEL, IDS, event, hits_of, model_of
from support.devices import oclgrind
from support.events import join_events
from support.invariance import (
    CPU_WAYS,
    Way,
    assert_same_bits,
    assert_same_bits_on_simulated,
    device_ways,
)

from backends.hcal import reference

PREFITS = ["--set=one_pulse_prefit=false", "--set=one_pulse_prefit=true"]
SIMULATION = ["--detectors=hcal"]
ODD_IDS = IDS[::16]


def odd_event(random, count):
    """Anything from pedestals to noise over the whole scale, with some bad ids."""
    codes = random.integers(0, random.choice([8, 30, 120, 256], (count, 1)), (count, 8))
    ids = random.choice([*ODD_IDS, 0], count)
    sois = np.where(random.random(count) < 0.9, 3, random.integers(-1, 9, count))
    return event(codes, ids, capid=random.integers(0, 4, count), soi=sois)


@pytest.fixture(scope="module")
def odd_case(tmp_path_factory):
    """A detector in which some channels overflow or will not factor, and events for it."""
    random, folder = np.random.default_rng(1), tmp_path_factory.mktemp("odd")
    channels = [reference.random_channel(random) for _ in ODD_IDS]
    for channel in channels[::7]:
        channel.noise_correlation = random.choice([-1, 1])
    for channel in channels[::11]:
        name = random.choice(["slope", "gain", "width", "effective_width", "pedestal"])
        setattr(channel, name, getattr(channel, name) * 10.0 ** random.choice([-30, -15, 15, 36]))
    events = [odd_event(random, count) for count in (0, 1, 7, 9, 17, 3000, 0, 100, 2000)]
    return model_of(folder, ODD_IDS, channels), join_events(folder / "events.npz", events)


def test_simulated_events():
    assert_same_bits_on_simulated(IDEAL_MODEL, CPU_WAYS, 8, SIMULATION)


def test_simulated_events_on_a_device(accelerator):
    assert_same_bits_on_simulated(IDEAL_MODEL, device_ways(accelerator), 8, SIMULATION)


@pytest.mark.parametrize("prefit", PREFITS)
def test_odd_events(odd_case, prefit):
    assert_same_bits(*odd_case, CPU_WAYS, prefit)


@pytest.mark.parametrize("prefit", PREFITS)
def test_odd_events_on_a_device(odd_case, accelerator, prefit):
    assert_same_bits(*odd_case, device_ways(accelerator), prefit)


@pytest.mark.full
def test_under_oclgrind(odd_case, tmp_path, monkeypatch):
    """It reports races and stray accesses on standard error, which fails the run."""
    for name, value in oclgrind().items():
        monkeypatch.setenv(name, value)
    events = join_events(tmp_path / "events.npz", [odd_event(np.random.default_rng(3), 24)])
    assert_same_bits(odd_case[0], events, [Way(device="opencl")], PREFITS[1])


def test_a_hit_does_not_depend_on_its_neighbours():
    random = np.random.default_rng(2)
    codes = odd_event(random, 5000)["HcalDigi_adc"]
    chosen = random.permutation(len(codes))[:3000]
    everything, some = hits_of(event(codes)), hits_of(event(codes[chosen]))
    for name in ("energy", "time", "chi2"):
        assert everything[name][chosen].tobytes() == some[name].tobytes()
