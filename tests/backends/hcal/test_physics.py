"""Hits agree with NumPy and SciPy, and measure simulated deposits as well as they should."""

from dataclasses import asdict

import numpy as np
import pytest
from backends.hcal.digis import IDEAL_MODEL, IDS, PULSE, event, hits_of, model_of, model_with
from backends.hcal.reference import Settings, reconstruct
from numpy.testing import assert_allclose, assert_array_equal
from support.events import run_events

from backends.hcal import reference


def assert_agree(hits, expected, odd_times=0):
    wanted = {name: np.array([hit[name] for hit in expected]) for name in expected[0]}
    assert_array_equal(hits["flags"], wanted["flags"])
    assert_allclose(hits["energyM0"], wanted["energyM0"], rtol=1e-5, atol=1e-4)
    assert_allclose(hits["timeM0"], wanted["timeM0"], atol=0.01)
    # Rounding can make one of the two stop a pass earlier.
    assert_allclose(hits["energy"], wanted["energy"], rtol=1e-3, atol=1e-3)
    assert_allclose(hits["chi2"], wanted["chi2"], rtol=1e-3, atol=2e-3)
    assert np.sum(~np.isclose(hits["time"], wanted["time"], atol=0.05)) <= odd_times
    assert np.median(abs(hits["energy"] - wanted["energy"])) < 1e-5


def deposits(random, count):
    return np.exp(random.uniform(np.log(0.05), np.log(300), count)) * (random.random(count) < 0.9)


def test_known_digis():
    hits = hits_of(event([PULSE, [4, 50, 28, 117, 92, 55, 36, 30]]))
    assert_allclose(hits["energy"], [23.1531, 21.0530], atol=1e-4)
    assert_allclose(hits["chi2"], [0.672, 0.137], atol=1e-3)
    assert_allclose(hits["energyM0"], [23.2403, 19.4258], atol=1e-4)


def test_outputs_can_be_asked_for_alone():
    digis = event([PULSE, [0] * 8])
    hits = hits_of(digis)
    for name in ("HcalHit_energy", "HcalHit_time", "HcalCount_belowThreshold"):
        [result] = run_events(IDEAL_MODEL, [digis], outputs=name)
        assert_array_equal(result[name], hits[name.split("_")[1]])


def test_every_code_has_its_charge(tmp_path):
    ids = IDS[:512]
    model = model_with(
        tmp_path,
        chips={"id": ids, "chip": [11] * 256 + [8] * 256},
        pedestals={"id": ids, "pedestal": np.zeros((512, 4))},
        gains={"id": ids, "gain": np.ones((512, 4))},
        pulse_shapes={"id": ids, "summed_slices": [1] * 512},
    )
    codes = np.tile(np.arange(256), (8, 2)).T
    charges = hits_of(event(codes), model, effective_pedestals="false")["energyM0"]
    known = [0, 18.60, 306.92, 3562.13, 3264.51, 11821.06, 314499.6]
    assert_allclose(charges[[0, 1, 16, 63, 64, 100, 200]], known, rtol=1e-6, atol=0.01)
    assert_allclose(charges[:256], reference.CHIPS[11].centres.ravel() / 0.05376, rtol=1e-6)
    old = reference.qie8_channel()
    qie8 = (reference.CHIPS[8].centres - old.offset[0, :, None]) / old.slope[0, :, None]
    assert_allclose(charges[256:], np.tile(qie8.ravel(), 2), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("chip", [8, 11])
def test_the_chip_brings_its_ideal_values(shapes, tmp_path, chip):
    random = np.random.default_rng(chip)
    channel = reference.qie8_channel() if chip == 8 else reference.Channel()
    codes = reference.simulate(random, shapes, deposits(random, 300), True, channel)
    model = model_with(tmp_path, chips={"id": IDS[:300], "chip": [chip] * 300})
    assert_agree(hits_of(event(codes), model), [reconstruct(row, shapes, channel) for row in codes])


@pytest.mark.parametrize(
    ("slices", "settings"),
    [
        (8, Settings()),
        (10, Settings(one_pulse_prefit=True)),
        (8, Settings(one_pulse_prefit=True, prefit_chi2=3, slew="fast", threshold=0.5)),
        (8, Settings(effective_pedestals=False, slew="slow", mean_time=8, time_sigma_hpd=10)),
        (10, Settings(slew="none", mean_time=-8, time_sigma_sipm=10, time_sigma_hpd=1.3)),
    ],
)
def test_random_channels(shapes, tmp_path, slices, settings):
    random, count = np.random.default_rng(slices), 300
    ids = random.choice(IDS, count, replace=False)
    channels = [reference.random_channel(random) for _ in ids]
    window = [reference.simulate(random, shapes, deposits(random, 1), True, c)[0] for c in channels]
    codes = np.hstack([random.integers(0, 256, (count, slices - 8)), window])
    capids = random.integers(0, 4, count)
    sois = np.where(random.random(count) < 0.8, 3, random.integers(-1, 9, count))

    parameters = {name: str(value).lower() for name, value in asdict(settings).items()}
    digis = event(codes, ids, capid=capids, soi=sois)
    hits = hits_of(digis, model_of(tmp_path, ids, channels), **parameters)
    assert_array_equal(hits["id"], np.sort(ids))
    expected = [
        reconstruct(codes[i], shapes, channels[i], settings, capids[i], sois[i])
        for i in np.argsort(ids)
    ]
    # Delays of a whole slice push the last pulse out of the window, and times become ill-posed.
    assert_agree(hits, expected, odd_times=3 if settings.slew == "slow" else 0)
    assert (hits["chi2"] >= 0).sum() > count / 3
    assert hits["flags"].any() == settings.one_pulse_prefit


# The mean and the spread of MAHI's energy over the true one, and the mean of method 0's.
@pytest.mark.parametrize(
    ("energy", "pileup", "mean", "spread", "mean_m0"),
    [
        (1, False, 0.868, 0.185, 0.876),
        (1, True, 0.915, 0.208, 1.19),
        (5, False, 0.954, 0.085, 0.880),
        (5, True, 0.977, 0.087, 0.944),
        (20, False, 0.985, 0.038, 0.879),
        (20, True, 0.992, 0.041, 0.896),
        (100, False, 0.992, 0.021, 0.879),
        (100, True, 0.994, 0.022, 0.882),
    ],
)
def test_response_and_resolution(shapes, energy, pileup, mean, spread, mean_m0):
    random = np.random.default_rng(energy)
    hits = hits_of(event(reference.simulate(random, shapes, np.full(len(IDS), energy), pileup)))
    assert hits["energy"].mean() / energy == pytest.approx(mean, abs=0.01)
    assert hits["energy"].std() / energy == pytest.approx(spread, rel=0.05)
    assert hits["energyM0"].mean() / energy == pytest.approx(mean_m0, abs=0.01)


@pytest.mark.parametrize("late", [-3, 0, 3])
def test_arrival_time_follows_the_pulse(shapes, late):
    codes = reference.simulate(
        np.random.default_rng(1), shapes, np.full(2000, 50), False, late=late
    )
    hits = hits_of(event(codes), one_pulse_prefit="true")
    assert np.median(hits["time"]) == pytest.approx(late, abs=0.6)
