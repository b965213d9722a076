"""Amplitude and time against the reference, with conditions that differ from crystal to crystal."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less
from support import ecal_reference as reference
from support.ecal_detector import (
    BARREL,
    CORRELATION,
    ENDCAP,
    IDEAL_MODEL,
    RMS,
    X12,
    analytic_shape,
    barrel_id,
    barrel_ids,
    digitise,
    endcap_id,
    event_of,
    ideal_channel,
    part_of,
    pulse_matrix,
    write_model,
)
from support.events import refusal, run_events, simulate, split_events

BIAS = [([10.0, 100, 1000, 2000], [3.0, 1, -0.5, 0.25]), ([50.0], [-2.0])]
OFFSETS = [0.5, -1.25]
WINDOWS = {"early": (3, 4), "late": (5, 6), "early_switched": (7, 2), "late_switched": (9, 3)}


def varied_channel(random, part, covariance, used):
    ideal = ideal_channel(part, covariance)
    return replace(
        ideal,
        mean=random.uniform(190, 210, 3).round(3),
        rms=(ideal.rms * random.uniform(0.8, 1.5, 3)).round(3),
        gain=np.cumprod([1, random.uniform(1.9, 2.1), random.uniform(5.5, 6.5)]),
        template=(ideal.template * random.uniform(0.99, 1.01, 12)).round(5),
        covariance=covariance * random.uniform(0.5, 2),
        correlation=CORRELATION[1 - part],
        used=used[part],
    )


def varied_digi(random, channel):
    """From noise alone to saturation, in time or not, with pile-up."""
    amplitude = 10 ** random.uniform(-0.5, 4.8)
    crossings = random.exponential(10, 10) * (random.random(10) < 0.3)
    pulses = pulse_matrix(channel.template)
    late = analytic_shape(channel.part, np.arange(10) - random.normal(5, 0.4))
    signal = pulses @ crossings + amplitude * (late if random.random() < 0.3 else pulses[:, 5])
    return digitise(signal, channel, random)


def tables_of(ids, channels, times, used):
    def column(name):
        return np.array([getattr(channel, name) for channel in channels])

    gains, parts = ("x12", "x6", "x1"), [BARREL, ENDCAP]
    widths = {f"{k}_{g}": column(k)[:, i] for k in ("mean", "rms") for i, g in enumerate(gains)}
    _, x6, x1 = column("gain").T
    rows, columns = np.tril_indices(12)
    return {
        "pedestals": {"id": ids, **widths},
        "gain_ratios": {"id": ids, "x12_over_x6": x6, "x6_over_x1": x1 / x6},
        "pulse_shapes": {"id": ids, "sample": column("template")},
        "pulse_covariances": {"id": ids, "covariance": column("covariance")[:, rows, columns]},
        "noise_correlations": {
            "part": parts,
            **{f"{gain}_": CORRELATION[::-1, i] for i, gain in enumerate(gains)},
        },
        "sample_mask": {"part": parts, "used": used.astype(int)},
        "time_calibration": {"id": ids, "time": times},
        "time_offset": {"part": parts, "time": OFFSETS},
        "time_bias": {
            "part": [part for part in parts for _ in BIAS[part][0]],
            "amplitude": BIAS[0][0] + BIAS[1][0],
            "shift": BIAS[0][1] + BIAS[1][1],
        },
    }


@pytest.fixture(
    scope="module", params=["all samples", pytest.param("masked", marks=pytest.mark.full)]
)
def varied(request, tmp_path_factory, geometry, covariances):
    """Each digi's samples, channel and time calibration, and conch's results for all."""
    masked = request.param == "masked"
    random = np.random.default_rng(masked)
    used = np.ones((2, 10), bool)
    used[[BARREL, BARREL, ENDCAP, ENDCAP], [0, 5, 1, 8]] = not masked
    halves = geometry.ids[:61200], geometry.ids[61200:]
    ids = random.permutation([random.choice(half, 400, False) for half in halves], 1).T.ravel()
    channels = [varied_channel(random, part_of(i), covariances[part_of(i)], used) for i in ids]
    samples = [varied_digi(random, channel) for channel in channels]
    times = random.normal(0, 2, len(ids)).round(3)
    model = write_model(tmp_path_factory.mktemp("varied"), tables_of(ids, channels, times, used))
    windows = {f"out_of_time_{name}": f"{pair[0]},{pair[1]}" for name, pair in WINDOWS.items()}
    [result] = run_events(model, [event_of(ids, samples)], **windows)
    assert_array_equal(result["EcalFit_id"], ids)
    return list(zip(samples, channels, times, strict=True)), result


def test_amplitudes_agree_with_scipy(varied):
    digis, result = varied
    fits = [reference.multifit(s, channel, channel.part == BARREL) for s, channel, _ in digis]

    def expected(name):
        return np.array([getattr(fit, name) for fit in fits])

    flags = result["EcalFit_flags"] & ~np.uint32(reference.FIT_OUT_OF_TIME)
    assert_array_equal(flags, expected("flags"))
    assert {0, 16, 48, 50} <= set(flags.tolist())
    assert_allclose(result["EcalFit_pedestal"], expected("pedestal"), rtol=1e-6)
    assert_allclose(result["EcalFit_amplitude"], expected("amplitude"), rtol=0.0006, atol=0.02)
    assert_allclose(result["EcalFit_chi2"], expected("chi2"), rtol=0.01, atol=0.01)
    # Only their tails are seen of the first three crossings, which makes them hard to tell apart.
    allowed = np.outer(0.02 + 0.0006 * expected("amplitude"), [20] * 3 + [2] * 7)
    assert_array_less(abs(result["EcalFit_outOfTime"] - expected("out_of_time")), allowed)


def test_times_agree(varied):
    digis, result = varied
    expected, late = np.zeros((len(digis), 2)), np.zeros(len(digis), bool)
    for i, (samples, channel, calibration) in enumerate(digis):
        amplitude, flags, part = (
            result["EcalFit_amplitude"][i],
            result["EcalFit_flags"][i],
            channel.part,
        )
        if flags & reference.FIT_SATURATED:
            continue
        time, error = reference.ratio_time(samples, channel)
        expected[i] = (
            time - 5 + np.interp(amplitude, *BIAS[part]) / 25,
            np.hypot(error, (0.6, 1)[part] / 25),
        )
        ns = 25 * (time - 5) + calibration + OFFSETS[part]
        widths = reference.widths_late(part, ns, amplitude, channel.rms[0])
        kind = "_switched" if flags & 48 and amplitude > 3000 else ""
        late[i] = not -WINDOWS["early" + kind][part] <= widths <= WINDOWS["late" + kind][part]
    assert_allclose(result["EcalFit_jitter"], expected[:, 0], atol=3e-4)
    assert_allclose(result["EcalFit_jitterError"], expected[:, 1], rtol=1e-3)
    assert_array_equal(result["EcalFit_flags"] & reference.FIT_OUT_OF_TIME != 0, late)
    assert late.sum() > 50 and (expected[:, 1] > 900).sum() > 10


@pytest.mark.full
def test_a_simulated_event_agrees(tmp_path, covariances):
    path = simulate(tmp_path / "events.npz", 1, "--detectors=ecal", "--signal=dijet")
    [event], [result] = split_events(path), run_events(IDEAL_MODEL, path)
    expected = []
    for crystal, samples in zip(event["EcalDigi_id"], event["EcalDigi_samples"], strict=True):
        channel = ideal_channel(part_of(crystal), covariances[part_of(crystal)])
        fit = reference.multifit(samples, channel, channel.part == BARREL)
        expected.append([fit.amplitude, reference.ratio_time(samples, channel)[0] - 5])
    amplitude, jitter = np.transpose(expected)
    assert_allclose(result["EcalFit_amplitude"], amplitude, atol=0.02, rtol=0.0006)
    # Rounding decides for the rare pair of samples that lies on one of the method's cuts.
    assert np.mean(abs(result["EcalFit_jitter"] - jitter) > 3e-4) < 0.002


def test_a_worked_example():
    samples = np.array([202, 202, 200, 211, 958, 1200, 1087, 872, 674, 518]) + X12
    [result] = run_events(IDEAL_MODEL, [event_of([barrel_id(-85, 1)], samples)])
    assert result["EcalFit_amplitude"] == pytest.approx([999.968], abs=0.002)
    assert result["EcalFit_chi2"] == pytest.approx([7.622], abs=0.002)
    assert result["EcalFit_jitter"] == pytest.approx([0.028665], abs=5e-6)
    assert result["EcalFit_jitterError"] == pytest.approx([np.hypot(0.002170, 0.6 / 25)], abs=1e-6)


@pytest.mark.parametrize(
    ("part", "noise_term", "mean"), [(BARREL, 28.5, 0.22), (ENDCAP, 31.8, -3.54)]
)
def test_the_time_resolution_is_cmss(part, noise_term, mean):
    random, amplitudes = np.random.default_rng(part), [100, 300, 1000, 3000]
    block = [endcap_id(x, y, z) for x in range(16, 86) for y in range(16, 39) for z in (-1, 1)]
    ids = (barrel_ids()[: len(block)], block)[part]
    pulse = np.tile(analytic_shape(part, np.arange(10) - 5.0), (len(ids), 1))
    channel = ideal_channel(part, None)
    events = [event_of(ids, digitise(a * pulse, channel, random)) for a in amplitudes * 4]
    results = run_events(IDEAL_MODEL, events, outputs="EcalHit_time")
    times = np.reshape([result["EcalHit_time"] for result in results], (4, len(amplitudes), -1))
    assert_allclose(times.std((0, 2)), noise_term * RMS[part, 0] / np.array(amplitudes), rtol=0.05)
    assert times[:, -1].mean() == pytest.approx(mean, abs=0.02)


@pytest.mark.parametrize("gains", [None, (1, 10)])
def test_phase2_weighs_sixteen_samples(gains):
    random = np.random.default_rng(2)
    ids = [*barrel_ids()[-61:], endcap_id(41, 1, -1)]
    samples = random.integers(0, 4096, (62, 16)) + (random.random((62, 16)) < 0.03) * 4096
    settings = {"phase2_gains": "1,10"} if gains else {}
    [result] = run_events(
        IDEAL_MODEL, [event_of(ids, samples, 16)], preset="phase2", cleaning="false", **settings
    )
    y = ((samples & 4095) * np.array(gains or (10, 1))[samples >> 12])[:-1]
    amplitude, jitter = reference.PHASE2_WEIGHTS @ y.T
    assert_allclose(result["EcalFit_amplitude"], [*amplitude, 0], atol=0.02)
    assert_allclose(result["EcalFit_jitter"], [*jitter, 0], atol=0.2)
    assert_array_equal(result["EcalFit_amplitudeError"], [1] * 61 + [0])
    assert_array_equal(result["EcalHit_id"], ids[:-1])
    assert_allclose(result["EcalHit_energy"], amplitude * 0.035, atol=0.001)
    assert_allclose(result["EcalHit_time"], jitter * 6.25, atol=1)
    has_x1 = (samples[:-1] >> 12).any(1)
    assert_array_equal(result["EcalHit_flags"], reference.GOOD + has_x1 * reference.HAS_X1)
    assert set(result["EcalHit_extra"].tolist()) == {reference.pack_extra(0, 0.035, 0)}
    assert result["EcalCount_invalidId"] == 1
    assert not any(result[f"EcalFit_{name}"].any() for name in ("chi2", "pedestal", "outOfTime"))


def test_each_preset_refuses_the_others_digis():
    ten, sixteen = (event_of([barrel_id(1, 1)], [200] * width, width) for width in (10, 16))
    assert "EcalDigi_samples" in refusal(IDEAL_MODEL, [ten], preset="phase2")
    assert "EcalDigi_samples" in refusal(IDEAL_MODEL, [sixteen])
