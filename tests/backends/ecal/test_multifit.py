"""The multifit gives what CMS's own solver gives, and survives what that does not expect."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.ecal_detector import (
    BARREL,
    ENDCAP,
    IDEAL_MODEL,
    TEMPLATE,
    X12,
    barrel_ids,
    digitise,
    endcap_id,
    event_of,
    ideal_channel,
    pulse_matrix,
)
from support.events import join_events, run_events
from support.invariance import CPU_WAYS, assert_same_bits, device_ways

IDS = [barrel_ids()[:2500], [endcap_id(x, y, 1) for x in range(15, 40) for y in range(31, 71)]]


def events_of(part, samples):
    size = len(IDS[part])
    pieces = np.split(samples, range(size, len(samples), size))
    return [event_of(IDS[part][: len(piece)], piece) for piece in pieces]


def fit(part, samples, outputs="EcalFit_*", **settings):
    """The outputs by the second parts of their names, with all events joined."""
    results = run_events(IDEAL_MODEL, events_of(part, samples), outputs=outputs, **settings)
    return {name.split("_")[1]: np.concatenate([r[name] for r in results]) for name in results[0]}


def simulated(part, amplitudes, pileup, random):
    shape = (len(amplitudes), 10)
    pulses = random.exponential(10, shape) * (random.random(shape) < 0.3) * pileup
    pulses[:, 5] = amplitudes
    return digitise(pulses @ pulse_matrix(TEMPLATE[part]).T, ideal_channel(part, None), random)


@pytest.mark.parametrize(("part", "name"), [(BARREL, "EB"), (ENDCAP, "EE")])
def test_cmss_reference_fits(ecal_data, part, name):
    table = np.loadtxt(ecal_data / "multifit_reference.tsv", str, skiprows=1)
    rows = table[table[:, 0] == name, 2:].astype(float)
    assert len(rows) == 240
    samples, (pulses, chi2, error) = (
        rows[:, :10].astype(int) | X12,
        np.hsplit(rows[:, 10:], [10, 11]),
    )

    fits = fit(part, samples, amplitude_error="true")
    allowed = 0.02 + 0.0006 * pulses[:, 5:6]
    assert_array_equal(fits["outOfTime"][:, 5], 0)
    fits["outOfTime"][:, 5] = fits["amplitude"]
    differences = fits["outOfTime"] - pulses
    assert np.all(abs(differences[:, 4:]) <= allowed)
    assert np.quantile(abs(differences[:, 5]), 0.98) < 0.01
    # The window sees only the tails of the earliest pulses, so it fixes only their sum.
    assert np.all(abs(differences @ pulse_matrix(TEMPLATE[part]).T) <= allowed)
    assert_allclose(fits["chi2"], chi2.ravel(), atol=0.005)
    # For the largest pulses the error rests on a rise of chi2 by a thousandth.
    allowed_share = np.where(pulses[:, 5] > 500, 0.1, 0.01)
    assert np.all(abs(fits["amplitudeError"] / error.ravel() - 1) <= allowed_share)
    assert_array_equal(fit(part, samples)["amplitude"], fits["amplitude"])


# The bias and the spread with CMS's solver, by part, without and with pile-up.
RESPONSES = {
    0: [[(0.21, 0.42), (0.32, 0.57)], [(0.38, 0.88), (0.68, 1.37)]],
    10: [[(-0.48, 1.06), (-0.36, 1.20)], [(-1.76, 2.69), (-1.28, 3.13)]],
    100: [[(-0.43, 1.03), (-0.31, 1.20)], [(-1.78, 2.70), (-1.24, 3.14)]],
    1000: [[(-0.44, 1.03), (0.08, 1.78)], [(-1.45, 2.64), (-0.69, 3.40)]],
}


@pytest.mark.parametrize("pileup", [False, True])
@pytest.mark.parametrize("part", [BARREL, ENDCAP])
def test_bias_and_resolution(part, pileup):
    truth = np.repeat(list(RESPONSES), 20000)
    samples = simulated(part, truth, pileup, np.random.default_rng(1))
    errors = (fit(part, samples, "EcalFit_amplitude")["amplitude"] - truth).reshape(4, -1)
    biases, spreads = np.transpose([row[part][pileup] for row in RESPONSES.values()])
    assert_allclose(errors.mean(1), biases, atol=0.15)
    assert_allclose(errors.std(1), spreads, rtol=0.05)


def test_at_50_ns_only_every_other_crossing_has_a_pulse():
    random = np.random.default_rng(2)
    pulses = random.uniform(100, 500, (100, 10)) * (np.arange(10) % 2)
    samples = digitise(pulses @ pulse_matrix(TEMPLATE[BARREL]).T, ideal_channel(BARREL, None))
    fits = fit(BARREL, samples, bunch_spacing=50)
    assert_array_equal(fits["outOfTime"][:, ::2], 0)
    fits["outOfTime"][:, 5] = fits["amplitude"]
    assert_allclose(fits["outOfTime"], pulses, atol=2)


def odd_samples(random):
    """Pulses of every size among noise of every size, and words that are wholly random."""
    samples = simulated(ENDCAP, 10 ** random.uniform(-1, 4.8, 3000), True, random)
    samples[::3] = X12 | random.integers(0, random.choice([220, 500, 4096], (1000, 1)), (1000, 10))
    samples[::20] = random.integers(0, 1 << 16, (150, 10))
    return samples


def test_odd_digis_give_finite_fits_whatever_their_neighbours():
    random = np.random.default_rng(3)
    samples, order = odd_samples(random), random.permutation(3000)
    fits, shuffled = (
        fit(ENDCAP, each, amplitude_error="true") for each in (samples, samples[order])
    )
    for name in ("amplitude", "amplitudeError", "chi2", "outOfTime"):
        assert np.isfinite(fits[name]).all()
        assert fits[name][order].tobytes() == shuffled[name].tobytes()


def test_odd_digis_give_the_same_bits_everywhere(tmp_path, accelerator):
    events = events_of(ENDCAP, odd_samples(np.random.default_rng(4)))
    path, ways = join_events(tmp_path / "events.npz", events), CPU_WAYS + device_ways(accelerator)
    assert_same_bits(IDEAL_MODEL, path, ways, "--set=amplitude_error=true")
