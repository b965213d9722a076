"""Bad digis have defined results and harm no others; bad tables and parameters fail the load."""

import numpy as np
import pytest
from backends.hcal.digis import IDEAL_MODEL, IDS, PULSE, PULSE_ENERGY, event, hits_of, model_with
from numpy.testing import assert_allclose, assert_array_equal
from support.events import refusal, run_events, write_event_model

from backends.hcal import reference

COUNTS = ["invalidId", "repeatedId", "badSoi", "badStatus", "belowThreshold", "notFactored"]
VALUES = ["energy", "time", "chi2", "energyM0", "timeM0"]
NO_DIGIS = event(np.zeros((0, 8)))


def counts_of(hits):
    return {name: hits[name].item() for name in COUNTS if hits[name].item()}


def assert_skipped(hits, skipped):
    """The other hits are those of PULSE in an ideal channel."""
    assert_allclose(hits["energy"], np.where(skipped, 0, PULSE_ENERGY), atol=1e-4)
    assert_array_equal(hits["chi2"] == -9999, skipped)
    assert_array_equal(hits["time"] == -9999, skipped)


def test_events_without_digis():
    assert hits_of(NO_DIGIS)["id"].size == 0
    results = run_events(IDEAL_MODEL, [NO_DIGIS, event([PULSE]), NO_DIGIS])
    assert [len(each["HcalHit_energy"]) for each in results] == [0, 1, 0]


@pytest.mark.parametrize("ids", [IDS, IDS[:9072], IDS[9072:]], ids=["all", "barrel", "endcaps"])
def test_full_readout_in_any_order(ids):
    hits = hits_of(event([PULSE] * len(ids), np.random.default_rng(1).permutation(ids)))
    assert_array_equal(hits["id"], ids)
    assert_allclose(hits["energy"], PULSE_ENERGY, atol=1e-4)
    assert counts_of(hits) == {}


def test_invalid_ids_are_dropped():
    near = (IDS[::97, None] ^ 1 << np.arange(32)).ravel()
    ids = np.unique([0, 0xFFFFFFFF, 838904321, *near])
    hits = hits_of(event([PULSE] * len(ids), ids))
    assert_array_equal(hits["id"], np.intersect1d(ids, IDS))
    assert_allclose(hits["energy"], PULSE_ENERGY, atol=1e-4)
    assert counts_of(hits) == {"invalidId": len(np.setdiff1d(ids, IDS))}


def test_the_first_of_a_repeated_id_stands():
    twice = event([PULSE] * len(IDS) + [[0] * 8] * len(IDS), [*IDS, *IDS])
    results = run_events(IDEAL_MODEL, [event([PULSE]), twice, event([PULSE])])
    assert [each["HcalCount_repeatedId"].item() for each in results] == [0, len(IDS), 0]
    assert_allclose(np.concatenate([r["HcalHit_energy"] for r in results]), PULSE_ENERGY, atol=1e-4)


def test_a_missing_or_misplaced_sample_of_interest():
    sois = np.arange(-128, 128)
    hits = hits_of(event([PULSE] * 256, soi=sois))
    assert_skipped(hits, sois != 3)
    assert counts_of(hits) == {"badSoi": 255}
    missing = (sois < 0) | (sois > 7)
    assert_array_equal(hits["energyM0"] == 0, missing)
    assert_array_equal(hits["timeM0"] == -9999, missing)


def test_capacitor_ids_count_modulo_four(tmp_path):
    model = model_with(tmp_path, gains={"id": IDS[:256], "gain": [[1, 2, 3, 4]] * 256})
    energies = hits_of(event([PULSE] * 256, capid=range(-128, 128)), model)["energyM0"]
    assert_array_equal(energies, np.tile(energies[:4], 64))
    assert len(set(energies)) == 4


def test_all_codes_zero_and_bad_channels(tmp_path):
    model = model_with(tmp_path, channel_status={"id": IDS[1:3], "status": [32769, 32770]})
    hits = hits_of(event([[0] * 8, PULSE, PULSE, PULSE]), model)
    assert_skipped(hits, [True, False, True, False])
    assert counts_of(hits) == {"belowThreshold": 1, "badStatus": 1}


def test_saturation_and_zero_widths_are_fitted(shapes, tmp_path):
    codes = np.array(
        [[255] * 8, [*PULSE[:5], 255, 255, 255], [0, 0, 0, 255, 0, 0, 0, 0], PULSE] * 2
    )
    zeros = np.zeros((4, 4))
    model = model_with(
        tmp_path, pedestals={"id": IDS[4:8], "width": zeros, "effective_width": zeros}
    )
    hits = hits_of(event(codes), model)
    channels = [reference.Channel()] * 4 + [reference.Channel(effective_width=zeros[0])] * 4
    expected = [
        reference.reconstruct(*each) for each in zip(codes, [shapes] * 8, channels, strict=True)
    ]
    assert_allclose(hits["energy"], [hit["energy"] for hit in expected], rtol=2e-3)
    assert counts_of(hits) == {}


@pytest.mark.parametrize("prefit", ["false", "true"])
def test_a_covariance_that_will_not_factor(tmp_path, prefit):
    ids = IDS[1:40:2]
    model = model_with(
        tmp_path,
        sensors={"id": ids, "noise_correlation": [1] * 20},
        pedestals={"id": ids, "effective_width": np.full((20, 4), 1e4)},
    )
    hits = hits_of(event([PULSE] * 40), model, one_pulse_prefit=prefit, prefit_chi2=0)
    assert_skipped(hits, np.arange(40) % 2 == 1)
    assert counts_of(hits) == {"notFactored": 20}


def test_random_codes_give_finite_hits():
    hits = hits_of(event(np.random.default_rng(2).integers(0, 256, (len(IDS), 10))))
    assert all(np.isfinite(hits[name]).all() for name in VALUES)
    assert hits["energy"].min() >= 0


@pytest.mark.parametrize("slices", [1, 7, 9, 11])
def test_a_wrong_count_of_slices(slices):
    message = refusal(IDEAL_MODEL, [event([[0] * slices])])
    assert f"'HcalDigi_adc' has {slices} slices" in message


def test_tensors_of_different_lengths():
    assert "HcalDigi_soi" in refusal(IDEAL_MODEL, [event([PULSE] * 2, soi=[3])])


@pytest.mark.parametrize(
    ("table", "column", "good", "bad", "cause"),
    [
        ("chips", "chip", 8, 10, "must be 8 or 11"),
        ("qie", "slope", [1] * 16, [1] * 15 + [0], "'slope15': '0' is not positive"),
        ("pedestals", "width", [0] * 4, [0, -1, 0, 0], "is negative"),
        ("pedestals", "pedestal", [0] * 4, [0, np.nan, 0, 0], ""),
        ("gains", "gain", [0] * 4, [-1] * 4, "is negative"),
        ("responses", "response", 1, -1, "is negative"),
        ("sensors", "fc_per_photoelectron", 1, 0, "is not positive"),
        ("sensors", "noise_correlation", -1, 1.5, "is not from -1 to 1"),
        ("pulse_shapes", "shape", 207, 206, "must be 105, 207 or 208"),
        ("pulse_shapes", "summed_slices", 10, 0, "is not from 1 to 10"),
        ("channel_status", "status", 1, -1, ""),
    ],
)
def test_a_bad_value_fails_the_load(tmp_path, table, column, good, bad, cause):
    model = model_with(tmp_path, **{table: {"id": IDS[:2], column: [good, bad]}})
    message = refusal(model, [NO_DIGIS])
    assert f"{table}.tsv: line 3, column '{column}" in message
    assert cause in message


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (f"id\tstatus\n{IDS[0]}\t0\n7\t0\n", "line 3, column 'id'"),
        (f"id\tstatus\n{IDS[0]}\t0\n{IDS[0]}\t0\n", "line 3, column 'id'"),
        (f"id\tstate\n{IDS[0]}\t0\n", "line 1"),
    ],
)
def test_a_wrong_id_or_column_fails_the_load(tmp_path, text, place):
    model = write_event_model(tmp_path, "hcal", {"channel_status": text})
    assert f"channel_status.tsv: {place}" in refusal(model, [NO_DIGIS])


@pytest.mark.parametrize(
    "setting",
    ["mean_time=-9", "time_sigma_sipm=0", "time_sigma_hpd=11", "slew=odd", "threshold=nan"],
)
def test_a_bad_parameter_fails_the_load(setting):
    assert setting.split("=")[0] in refusal(IDEAL_MODEL, [NO_DIGIS], f"--set={setting}")


def test_records_have_their_own_intervals(tmp_path):
    def of_run(run):
        return event([PULSE]) | {"Event_run": np.array([run], np.uint64)}

    tables = {
        "responses.10": {"id": IDS[:1], "response": [2]},
        "responses.30": {"id": IDS[:1], "response": [3]},
        "gains": {"id": IDS[:0], "gain0": [], "gain1": [], "gain2": [], "gain3": []},
        "gains.20": {"id": IDS[:1], "gain": [[0.006252] * 4]},
    }
    model = model_with(tmp_path, **tables)
    results = run_events(model, [of_run(run) for run in (30, 10, 29, 19, 20)])
    energies = np.concatenate([each["HcalHit_energy"] for each in results])
    assert_allclose(energies / PULSE_ENERGY, [30, 2, 20, 2, 20], rtol=1e-5)
    assert "responses" in refusal(model, [of_run(10), of_run(9)])
