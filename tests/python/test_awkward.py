"""Awkward Arrays in and out, against what `conch run` gives for the same events."""

import subprocess

import awkward as ak
import conch
import numpy as np
import pandas as pd
import pytest
import xgboost
from support.onnx_graphs import model, parse, tensor
from support.paths import CONCH
from support.server import write_repository

JETS = ak.Array(
    [
        {"met": 3, "Jet": [{"pt": 1.0, "eta": 0.5}, {"pt": -1.0, "eta": None}]},
        {"met": 0, "Jet": []},
        {"met": -2, "Jet": [{"pt": 0.25, "eta": -2.0}]},
    ]
)


@pytest.fixture(scope="module")
def events():
    return conch.simulate(6, pileup=3)


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    config = tensor("input", "x", "FP32", "2, -1"), tensor("output", "y", "FP32", "2, -1")
    files = model(
        "(float[n, 2, m] x) => (float[n, 2, m] y) { y = Identity(x) }", "max_batch_size: 4", *config
    )
    return conch.load(write_repository(tmp_path_factory.mktemp("copy"), {"m": files}) / "m")


@pytest.mark.parametrize("name", ["ecal_simulated", "hcal", "pixel", "hlt"])
def test_events_give_what_the_program_gives(models, events, events_file, tmp_path, name):
    command = [CONCH, "run", models / name, events_file, "-o", tmp_path / "out.npz"]
    subprocess.run(command, check=True, capture_output=True)
    found = conch.load(models / name)(events)
    assert found.Event.number.tolist() == [1, 2, 3, 4, 5, 6]
    with np.load(tmp_path / "out.npz") as expected:
        names = [key for key in expected if key[0] != "_" and "." not in key]
        for key in names:
            array = found[key] if key in found.fields else found[tuple(key.split("_", 1))]
            assert np.asarray(ak.ravel(array)).tobytes() == expected[key].tobytes(), key
            if f"{key}.offsets" in expected:
                assert ak.num(array).tolist() == np.diff(expected[f"{key}.offsets"]).tolist()
    assert len(names) > 4


def test_a_collection_is_a_list_of_records_for_any_number_of_events(models, events):
    hcal = conch.load(models / "hcal")
    whole = hcal(events)
    assert str(whole.HcalHit.type).startswith("6 * var * {")
    for chosen in slice(0, 0), slice(2, 3), [5, 0, 0], [True, False] * 3:
        part = hcal(events[chosen])
        assert part.type.content == whole.type.content
        assert part.HcalHit.energy.tolist() == whole[chosen].HcalHit.energy.tolist()


def test_events_without_digis_have_no_hits(models, events):
    nothing = ak.with_field(events, events.HcalDigi[:, :0], "HcalDigi")
    assert ak.num(conch.load(models / "hcal")(nothing).HcalHit).tolist() == [0] * 6
    ecal = conch.load(models / "ecal_simulated")
    untyped = ak.Array([{"EcalDigi": {"id": [], "samples": []}}] * 2)
    assert ak.num(ecal(untyped).EcalHit).tolist() == [0, 0]


def test_any_axis_may_vary(copy):
    entries = [[[1, 2], [3, 4]], [[], []], [[5], [6]], [[7], [8]]]
    assert copy(ak.Array(entries)).tolist() == entries
    assert copy(ak.Array([*entries, None])[:-1]).tolist() == entries  # optional, but none is None


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([[[1], [2]], None], "input 'x' has None in place of a list"),
        ([[[1], None]], "input 'x' has None in place of a list"),
        ([[[1], [None]]], "input 'x' has missing values"),
        ([[[1, 2], [3]]], "input 'x' has an entry whose lists differ in length"),
        ([[[0.1], [2]]], "input 'x' is float64"),
        ([[["a"], ["b"]]], "input 'x' holds"),
        ([[[1], ["b"]]], "input 'x'"),
        ([[1, [2]]], "input 'x'"),
        ([[[1], [2], [3]]], "input 'x' has the shape"),
        ([[[1], [2], [3]], [[1, 1], [2, 2], [3, 3]]], "'x'"),
    ],
)
def test_what_is_no_tensor_is_named(copy, entries, message):
    with pytest.raises(conch.InvalidError, match=message):
        copy(ak.Array(entries))


def test_a_missing_field_is_named(models, events):
    with pytest.raises(ValueError, match="input 'HcalDigi_adc' is missing"):
        conch.load(models / "hcal")(ak.without_field(events, ["HcalDigi", "adc"]))


def test_a_forest_scores_each_member_of_a_collection():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)))
    table.columns = ["Jet_eta", "met", "Jet_pt"]
    live = xgboost.XGBRegressor(n_estimators=9, n_jobs=1).fit(table, table.sum(axis=1))
    a, b, c = live.predict(np.array([[0.5, 3, 1], [np.nan, 3, -1], [-2, -2, 0.25]])).tolist()
    forest = conch.load(live)
    assert forest(JETS).tolist() == [[a, b], [], [c]]
    assert forest(JETS[1:2]).tolist() == [[]]
    square = {
        "Jet_eta": np.array([[0.5, 0.5], [-2, -2]]),
        "Jet_pt": np.array([[1, 1], [0.25, 0.25]]),
    }
    assert forest(ak.Array(square | {"met": [3, -2]})).tolist() == [[a, a], [c, c]]
    assert forest(Jet_pt=[1], met=[3], Jet_eta=[0.5]) == [a]
    with pytest.raises(ValueError, match="lists in Jet_eta, met, Jet_pt differ"):
        forest(ak.with_field(JETS, [[1], [], [2, 3, 4]], "met"))


def test_results_are_compared_in_memory(models, events):
    hcal = conch.load(models / "hcal")
    hits = hcal(events)
    assert conch.compare(hits, hcal(events))
    changed = ak.with_field(hits, hits.HcalHit.energy * np.float32(1 + 1e-6), ["HcalHit", "energy"])
    assert repr(conch.compare(hits, changed)) == "<conch.Comparison: different in HcalHit_energy>"
    assert conch.compare(hits, changed, rtol=1e-5).verdict == "tolerated"
    table = pd.DataFrame({"hits": [1.0, 2], "nhits": [3.0, 4]})
    assert conch.compare(table, table.iloc[:, ::-1])
    assert not conch.compare(table, table.set_axis(["nhits", "hits"], axis=1))
    assert not conch.compare(np.ma.MaskedArray([1.0], True), np.array([1.0]))
    with pytest.raises(ValueError, match="absent.npz"):
        conch.compare("absent.npz", hits)
    with pytest.raises(ValueError, match="--pileup"):
        conch.simulate(pileup=-1)


@pytest.mark.parametrize("entries", [[[1.0], [2.0]], [[1.0, 2.0]], [[1.0], [2.0, 3.0]], [[]]])
def test_lists_stay_lists_where_they_happen_to_be_alike(tmp_path, entries):
    graph = "(double[n,m] x) => (double[n,m] y) { y = Identity(x) }"
    (tmp_path / "1").mkdir()
    (tmp_path / "1/model.onnx").write_bytes(parse(graph).SerializeToString())
    (tmp_path / "config.pbtxt").write_text('backend: "onnxruntime" max_batch_size: 8')
    found = conch.load(tmp_path)(ak.Array(entries))
    assert (str(found.type.content), found.tolist()) == ("var * float64", entries)


def test_no_strings_are_still_strings(tmp_path):
    graph = "(string[n] x) => (string[n] y) { y = Identity(x) }"
    (tmp_path / "g.onnx").write_bytes(parse(graph).SerializeToString())
    assert str(conch.load(tmp_path / "g.onnx")(ak.Array(["a"])[:0]).type) == "0 * bytes"


def test_a_comparison_takes_what_run_gives_and_drops_no_column(models):
    iris, rows = conch.load(models / "iris"), np.float32([[5, 3, 1, 0], [6, 3, 5, 2]])
    assert conch.compare(iris.run(rows), iris.run(rows))
    assert not conch.compare(iris.run(rows), iris.run(rows[::-1]))
    with pytest.raises(conch.InvalidError, match="two columns 'a'"):
        conch.compare(*(pd.DataFrame([[first, 2]], columns=["a", "a"]) for first in (0, 1)))


@pytest.mark.parametrize("odd", [1.0, None, "[1, 2]", np.array([1, 2], object)])
def test_what_is_no_column_beside_awkward_ones_is_named(models, odd):
    iris = conch.load(models / "iris")
    columns = dict.fromkeys(iris.feature_names, ak.Array([1.0, 2.0]))
    with pytest.raises(conch.InvalidError, match="column 'petal_width' must be an array"):
        iris(columns | {"petal_width": odd})


@pytest.mark.parametrize("odd", [[[1], [2, 3]], None, object(), {"y": [1]}])
def test_what_cannot_be_compared_is_named(odd):
    with pytest.raises(conch.InvalidError, match="'x' of result 2 is not an array"):
        conch.compare({"x": [1]}, {"x": odd})
