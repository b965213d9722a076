"""Forests that other people saved, and our example."""

import runpy

import numpy as np
import pytest
import xgboost
from support.forest_cases import CASE_NAMES, PHOTON_MODEL, forest_case, treelite_margins
from support.forest_probes import assert_same_bits, assert_same_but_for_exp
from support.paths import ROOT

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("name", CASE_NAMES)
def test_expected_values(name, run, shared_data, tmp_path):
    case = forest_case(shared_data, name)
    case.check(run(case.file, case.rows, **case.parameters))
    case.install(tmp_path, name)
    case.check(run(tmp_path / name, case.rows))


def test_no_public_forest_lacks_a_case(shared_data):
    files = {
        file
        for file in (shared_data / "forest").rglob("*")
        if file.suffix in (".bin", ".json", ".model", ".txt", ".ubj")
        and "predictions" not in file.name
    }
    assert files == {forest_case(shared_data, name).file for name in CASE_NAMES}


@pytest.mark.parametrize(("setting", "rounds"), [("99", 99), ("best", 99), ("149", 149)])
def test_photon_margins_bit_for_bit(setting, rounds, run, shared_data):
    case = forest_case(shared_data, "cms_photon_149")
    answer = run(case.file, case.rows, raw_score="true", max_rounds=setting)
    assert_same_bits(answer, treelite_margins(case.file, case.rows, rounds)[:, 0])
    assert ("149 rounds are used, but its best_iteration is 98" in run.messages) == (rounds > 99)


def test_photon_scores_are_those_of_cms(run, shared_data):
    """Three of the endcap photons that CMSSW's own test of this model checks to 1e-4."""
    photons = [
        [134.303, 0.945981, 0.0264346, 0.012448, 0.0208734, 113.405, 1.7446, 0.00437808, 0.303464],
        [19.6606, 1, 0.00818396, 0.00822772, 0.0219786, 19.6606, -2.39845, 0.0758766, 0],
        [231.613, 1.13042, 0.0213042, 0.0278477, 0.017684, 231.613, -2.61615, 0.0236956, 0],
    ]
    answer = run(shared_data / "forest" / PHOTON_MODEL, np.float32(photons), max_rounds=99)
    np.testing.assert_allclose(answer, [0.98382, 0.18934, 0.00389], atol=1e-5)


def test_the_example_is_what_its_script_trains(run, tmp_path):
    runpy.run_path(str(EXAMPLES / "train_forest.py"))["main"](tmp_path)
    assert (tmp_path / "iris.csv").read_text() == (EXAMPLES / "iris.csv").read_text()
    booster = xgboost.Booster(model_file=tmp_path / "models" / "iris" / "1" / "xgboost.json")
    expected = booster.inplace_predict(np.loadtxt(EXAMPLES / "iris.csv", delimiter=",", skiprows=1))
    assert_same_but_for_exp(run(EXAMPLES / "models" / "iris", EXAMPLES / "iris.csv"), expected)
    assert run.messages == ""
