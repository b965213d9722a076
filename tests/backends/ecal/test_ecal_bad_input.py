"""Each bad digi, event and table has its documented result, and harms nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import ecal_reference as reference
from support.ecal_detector import (
    IDEAL_MODEL,
    X1,
    X6,
    X12,
    barrel_id,
    digis_of,
    endcap_id,
    event_of,
    tower_id,
    unit_of,
    write_model,
)
from support.events import join_events, refusal, run_events, table_text, write_event_model
from support.invariance import Way, assert_same_bits

A, B, C, END = barrel_id(10, 12), barrel_id(-40, 200), barrel_id(70, 7), endcap_id(20, 50, 1)
GOOD = digis_of({B: 2.0, END: 3.0})
PULSE = digis_of({A: 3.5})["EcalDigi_samples"][0]
INVALID = [0, 2**32 - 1, barrel_id(0, 1), barrel_id(86, 1), barrel_id(1, 0), barrel_id(1, 361)]
INVALID += [
    endcap_id(50, 50, 1),
    endcap_id(1, 1, -1),
    endcap_id(0, 50, 1),
    unit_of(A),
    unit_of(END),
]


def counts(result):
    return {
        name[10:]: values[0] for name, values in result.items() if "Count" in name and values[0]
    }


def run_among_good(ids, samples, model=IDEAL_MODEL, **settings):
    """The result for the digis, once their neighbours in the event and the batch prove unharmed."""
    event = event_of([B, *ids, END], np.insert(GOOD["EcalDigi_samples"], [1], samples, 0))
    [alone] = run_events(model, [GOOD], **settings)
    before, result, after = run_events(model, [GOOD, event, GOOD], **settings)
    for name, expected in alone.items():
        assert_array_equal(before[name], expected)
        assert_array_equal(after[name], expected)
        if "Fit" in name or "Hit" in name:
            assert_array_equal(result[name][[0, -1]], expected)
            assert np.isfinite(result[name]).all()
            result[name] = result[name][1:-1]
    return result


def test_events_may_lack_digis_or_a_part():
    events = [digis_of({}), digis_of({B: 2.0}), digis_of({}), digis_of({END: 3.0}), GOOD]
    results = run_events(IDEAL_MODEL, events)
    assert [result["EcalHit_id"].tolist() for result in results] == [[], [B], [], [END], [B, END]]
    assert [*results[1]["EcalHit_energy"], *results[3]["EcalHit_energy"]] == [
        *results[4]["EcalHit_energy"]
    ]
    [empty] = run_events(IDEAL_MODEL, events[:1])
    assert empty["EcalFit_outOfTime"].shape == (0, 10) and not counts(empty)


def test_invalid_ids_are_dropped_and_counted():
    result = run_among_good(INVALID, [PULSE | X1] * len(INVALID))
    assert counts(result) == {"invalidId": len(INVALID)} and not len(result["EcalHit_id"])
    assert result.pop("EcalFit_id").tolist() == INVALID
    assert not any(values.any() for name, values in result.items() if "Fit" in name)


def test_the_first_digi_of_a_crystal_stands():
    result = run_among_good([A, A, B, A], [PULSE, PULSE * 0, PULSE, PULSE + 5])
    assert counts(result) == {"repeatedId": 3}
    assert result["EcalFit_amplitude"] == pytest.approx([100, 0, 0, 0], abs=0.5)
    assert result["EcalHit_energy"] == pytest.approx([3.5], abs=0.02)


@pytest.mark.parametrize(
    ("samples", "amplitude", "flags"),
    [
        ([0] * 10, -2400, 2),  # gain id 0
        ([4095] * 10, (4095 - 200) * 12, 2),
        ([200 + X12] * 4 + [3000 + X1] + [4095] * 2 + [3000 + X1] * 3, 49140, 2 + 32),
        ([*PULSE[:9], 4095], 100, 2),  # only in the tail
        ([200 + X12] * 4 + [2000 + X6] * 6, 3600, 16),
        ([X12] * 10, 0, 0),
    ],
)
def test_saturated_and_empty_samples(samples, amplitude, flags):
    result = run_among_good(
        [A], [samples], out_of_time_early_switched=1e9, out_of_time_late_switched=1e9
    )
    assert result["EcalFit_amplitude"] == amplitude and result["EcalFit_flags"] == flags
    assert bool(result["EcalHit_flags"][0] & reference.SATURATED) == bool(flags & 2)
    assert not counts(result)
    if flags & 2:
        assert not any(result[f"EcalFit_{name}"] for name in ("jitter", "chi2", "pedestal"))


def test_a_pulse_in_the_wrong_sample_is_no_energy_in_time():
    early, late = np.r_[PULSE[2:], 222 + X12, 215 + X12], np.r_[[200 + X12] * 2, PULSE[:-2]]
    result = run_among_good([A, C], [early, late])
    assert (result["EcalFit_amplitude"] < 1).all()
    assert result["EcalFit_outOfTime"][[0, 1], [3, 7]] == pytest.approx([100, 100], abs=1.5)
    assert result["EcalFit_jitter"] == pytest.approx([-2, 2], abs=0.1)


def pedestals(ids, rms):
    means = {f"mean_x{gain}": [200] * len(ids) for gain in (12, 6, 1)}
    return {"id": ids, **means, **{f"rms_x{gain}": rms for gain in (12, 6, 1)}}


def test_a_zero_width_gives_no_amplitude_and_no_time(tmp_path):
    result = run_among_good([A], [PULSE], write_model(tmp_path, {"pedestals": pedestals([A], [0])}))
    assert counts(result) == {"zeroWidth": 1} and result["EcalHit_extra"] == 0xFF << 24
    assert not any(result[f"EcalFit_{name}"] for name in ("amplitude", "chi2", "jitter"))


def test_a_covariance_that_will_not_factor_keeps_the_last_pass(tmp_path):
    negative = -np.eye(12)[np.tril_indices(12)]
    model = write_model(tmp_path, {"pulse_covariances": {"id": [A], "covariance": [negative]}})
    result = run_among_good([A], [PULSE], model)
    assert counts(result) == {"notFactored": 1}
    assert result["EcalFit_amplitude"] == pytest.approx([100], abs=0.5)


def test_bad_readout_rows_are_ignored_and_counted():
    unit = unit_of(A)
    event = digis_of(
        {},
        EcalReadout_id=[7, unit, unit, A, tower_id(1, 20, 1), unit_of(C), unit_of(C)],
        EcalReadout_flag=[3, 3, 0, 3, 3, 255, 3],
        EcalError_id=[A, A, C, 0, tower_id(1, 20, 1)],
        EcalTP_id=[unit, unit, tower_id(1, 29, 1), A],
        EcalTP_word=[1, 2, 3, 4],
    )
    [result] = run_events(IDEAL_MODEL, [event])
    assert counts(result) == {"ignoredRows": 5 + 2 + 3}
    assert result["EcalHit_id"].tolist() == [A] and result["EcalHit_flags"] == reference.DEAD


def test_inputs_that_belong_together_must_agree():
    assert "'EcalTP_id' and 'EcalTP_word'" in refusal(IDEAL_MODEL, [digis_of({}, EcalTP_id=[1])])
    assert "'EcalReadout_id' and" in refusal(IDEAL_MODEL, [digis_of({}, EcalReadout_flag=[3])])
    assert "must agree" in refusal(IDEAL_MODEL, [event_of([A, C], PULSE)])


def test_random_bytes_and_extreme_conditions_give_the_same_bits(tmp_path, accelerator):
    random = np.random.default_rng(6)
    ids = [barrel_id(x, y) for x in range(-6, 7) if x for y in range(1, 41)]
    ids += [endcap_id(x, y, 1) for x in range(16, 36) for y in range(41, 61)]
    units = sorted({unit_of(crystal) for crystal in ids})
    towers = [tower_id(z, ring, i) for z in (-1, 1) for ring in range(1, 29) for i in range(1, 73)]

    def extreme(*width):
        return random.choice([0, 1e-40, 1e-20, 1e-3, 1, 1, 1, 1, 1e6], (len(ids), *width))

    tables = {
        "pedestals": pedestals(ids, extreme()),
        "gain_ratios": {"id": ids, "x12_over_x6": extreme(), "x6_over_x1": extreme()},
        "pulse_shapes": {"id": ids[::2], "sample": extreme(12)[::2]},
        "intercalibration": {"id": ids, "factor": extreme() * random.choice([-1, 1], len(ids))},
        "laser_reference": {"id": ids, "reference": extreme()},
        "laser_alpha": {"id": ids, "alpha": -extreme()},
        "channel_status": {"id": ids[::3], "status": random.integers(0, 1 << 16, len(ids[::3]))},
    }
    events = [
        event_of(
            random.choice(ids + INVALID, 900),
            random.integers(0, 1 << bits, (900, 10)) | mask,
            EcalError_id=random.choice(ids + units + INVALID, 30),
            EcalTP_id=random.choice(towers, 5000),
            EcalTP_word=random.integers(0, 1 << 16, 5000),
        )
        for bits, mask in [(16, 0), (14, X12), (12, X12), (4, X12 + 192)]
    ]
    model, path = write_model(tmp_path, tables), join_events(tmp_path / "events.npz", events)
    ways = [Way("plain"), Way("avx2", batch=1), Way(device=accelerator)]
    assert_same_bits(model, path, ways, "--set=amplitude_error=true")
    for result in run_events(model, path):
        assert all(np.isfinite(values).all() for name, values in result.items() if "Fit" in name)
        assert (np.diff(result["EcalHit_id"].astype(int)) > 0).all()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("channel_status", f"id status\n{A} 1\n12345 1\n", "line 3, column 'id'"),
        ("channel_status", f"id status\n{A} 1\n{A} 2\n", "line 3, column 'id'"),
        ("channel_status", f"id state\n{A} 1\n", "line 1"),
        ("channel_status", f"id status\n{A} 70000\n", "line 2, column 'status'"),
        ("intercalibration", f"id factor\n{A} nan\n", "line 2, column 'factor'"),
        ("intercalibration", f"id factor\n{A} 1e7\n", "line 2, column 'factor'"),
        ("gain_ratios", f"id x12_over_x6 x6_over_x1\n{A} 2 -6\n", "line 2, column 'x6_over_x1'"),
        ("adc_to_gev", "part factor\n2 1\n", "line 2, column 'part'"),
        ("time_bias", "part amplitude shift\n0 2 0\n1 1 0\n0 2 0\n", "line 4, column 'amplitude'"),
        ("time_bias", "part amplitude shift\n2 2 0\n", "line 2, column 'part'"),
        ("sample_mask", table_text({"part": [0], "used": [[2] * 10]}), "line 2, column 'used0'"),
        ("geometry", f"id tower\n{A} {unit_of(C)}\n", "line 2, column 'tower'"),
        ("geometry", f"id tower\n{END} {tower_id(-1, 20, 1)}\n", "line 2, column 'tower'"),
        ("geometry", f"id laser_region\n{A} 0\n", "line 2, column 'laser_region'"),
        ("geometry", f"id eta\n{A} 11\n", "line 2, column 'eta'"),
        ("laser_times", "region t1 t2 t3\n0 1 2 3\n", "line 2, column 'region'"),
        ("laser_times", "region t1 t2 t3\n1 1 2 3\n", "it has 1 of the 92 regions"),
    ],
)
def test_a_bad_table_fails_the_load_with_its_line(tmp_path, name, text, message):
    assert f"{name}.tsv: {message}" in refusal(
        write_event_model(tmp_path, "ecal", {name: text}), [GOOD]
    )


def laser_tables(start, value):
    times = {f"t{k + 1}": [start + 10 * k] * 92 for k in range(3)}
    return {
        f"laser.{start}": {"id": [B], "p1": [value], "p2": [value], "p3": [value]},
        f"laser_times.{start}": {"region": range(1, 93), **times},
    }


def test_the_laser_needs_its_times(tmp_path):
    values, times = ({name: table} for name, table in laser_tables(0, 0.5).items())
    assert "'laser' and 'laser_times'" in refusal(write_model(tmp_path / "a", values), [GOOD])
    assert "Event_time" in refusal(write_model(tmp_path / "b", values | times), [GOOD])


def test_events_of_different_intervals_share_a_batch(tmp_path, accelerator):
    tables = laser_tables(100, 0.5) | laser_tables(200, 0.8)
    tables["intercalibration.5"] = {"id": [B], "factor": [3]}
    tables["intercalibration.6.10"] = {"id": [B], "factor": [5]}
    tables["channel_status.5"] = {"id": [B], "status": [0]}
    tables["channel_status.7"] = {"id": [END], "status": [11]}
    model = write_model(tmp_path, tables)

    def at(run, lumi, time):
        return GOOD | {"Event_run": run, "Event_lumi": lumi, "Event_time": time}

    events = [at(5, 1, 100), at(6, 10, 199), at(6, 9, 200), at(7, 1, 900), at(5, 1, 100)]
    plain = run_events(IDEAL_MODEL, [GOOD])[0]["EcalHit_energy"]
    expected = np.array([[6, 1], [10, 1], [3.75, 1], [6.25, 0], [6, 1]]) * plain
    for device in "cpu", accelerator:
        results = run_events(model, events, f"--device={device}", "--threads=1")
        assert np.array([result["EcalHit_energy"] for result in results]) == pytest.approx(expected)
    assert "before every interval" in refusal(model, [at(5, 1, 100), at(4, 1, 100)])
    assert "before every interval" in refusal(model, [at(5, 1, 99)])
