"""conch against CatBoost itself, which only `make test-full` installs, and on a file by hand."""

import json
import zlib

import numpy as np
import pytest
from support.forest_formats import catboost_json
from support.forest_probes import CATEGORICAL, labels, probing_rows, training_data

# By name: the kind of label, what its link gives, and the settings.
MODELS = {
    **{
        loss: (kind, answer, {"loss_function": loss})
        for (kind, answer), losses in {
            ("real", "RawFormulaVal"): ["RMSE", "MAE", "Huber:delta=1", "RMSEWithUncertainty"],
            ("targets", "RawFormulaVal"): ["MultiRMSE"],
            ("positive", "Exponent"): ["Poisson", "Tweedie:variance_power=1.5"],
            ("binary", "Probability"): ["Logloss", "Focal:focal_alpha=0.5;focal_gamma=2"],
            ("share", "Probability"): ["CrossEntropy"],
            ("classes", "Probability"): ["MultiClass", "MultiClassOneVsAll"],
            ("tags", "Probability"): ["MultiLogloss"],
        }.items()
        for loss in losses
    },
    "high NaN": ("real", "RawFormulaVal", {"nan_mode": "Max"}),
    "deep": ("real", "RawFormulaVal", {"depth": 10}),
    "lone leaves": ("real", "RawFormulaVal", {"depth": 0}),
    "depthwise": (
        "classes",
        "Probability",
        {"loss_function": "MultiClass", "grow_policy": "Depthwise"},
    ),
    "lossguide": ("real", "RawFormulaVal", {"grow_policy": "Lossguide", "nan_mode": "Max"}),
}


def train(rows, target, categories=None, **settings):
    import catboost

    quietly = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoost({"iterations": 6, "depth": 4} | quietly | settings)
    model.fit(rows, target, cat_features=categories)
    return model


def saved(model, folder):
    model.save_model(str(folder / "model.json"), format="json")
    return folder / "model.json"


def probes(file):
    features = json.loads(file.read_text())["features_info"]["float_features"]
    splits = [(each["flat_feature_index"], x) for each in features for x in each["borders"] or []]
    return probing_rows(splits, np.float64, seed=1)


@pytest.mark.full
@pytest.mark.parametrize("name", MODELS)
def test_answers_are_catboosts(name, run, tmp_path):
    kind, answer, settings = MODELS[name]
    rows, target = training_data(zlib.crc32(name.encode()))
    model = train(rows, labels(kind, target) + 0, **settings)
    file = saved(model, tmp_path)
    rows = probes(file)
    with np.errstate(over="ignore"):
        single = np.float32(rows)
    expected = model.predict(single, "RawFormulaVal")
    np.testing.assert_allclose(run(file, rows, raw_score="true"), expected, 1e-12, 1e-12)
    expected = model.predict(single, answer)
    expected = expected[:, 1] if kind in ("binary", "share") else expected
    np.testing.assert_allclose(run(file, rows), expected, 1e-6, 1e-12)


@pytest.mark.full
def test_scale_leaves_and_shap_are_catboosts(run, tmp_path):
    import catboost

    rows, target = training_data(1)
    model = train(rows := np.float32(rows), target)
    model.set_scale_and_bias(1, [0.0])  # CatBoost explains no scaled model
    expected = 0.3 * model.get_feature_importance(catboost.Pool(rows), type="ShapValues")
    expected[:, -1] -= 2
    model.set_scale_and_bias(0.3, [-2.0])
    found = run.outputs(saved(model, tmp_path), rows, "--outputs=*,leaf_output,treeshap_output")
    np.testing.assert_allclose(found["output__0"], model.predict(rows), 1e-12)
    np.testing.assert_array_equal(found["leaf_output"], model.calc_leaf_indexes(rows))
    np.testing.assert_allclose(found["treeshap_output"], expected, atol=1e-6)


@pytest.mark.full
def test_categories_and_the_binary_format_are_refused_with_the_way_round(run, tmp_path):
    rows, target = training_data(1)
    table = [[*row[:CATEGORICAL], str(row[CATEGORICAL])] for row in rows]
    model = train(table, target, [CATEGORICAL])
    assert "encode cat_features" in run.refusal(saved(model, tmp_path))
    model.save_model(str(tmp_path / "model.cbm"))
    assert 'format="json"' in run.refusal(tmp_path / "model.cbm")


@pytest.mark.parametrize("nested", [False, True])
def test_a_small_model_by_column_name(nested, run, accelerator, tmp_path):
    file = tmp_path / "model.json"
    file.write_text(catboost_json(nested))
    (tmp_path / "rows.csv").write_text("b,a\n-1,0.5\n-1,0.5000001\n0,-inf\nnan,nan\ninf,1\n")
    assert run(file, tmp_path / "rows.csv").tolist() == [10, 12, 14, 12, 16]
    run.check_device(accelerator, file, np.random.default_rng(1).normal(size=(600, 2)))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[0, 1, 2, 3]", "[0, 1, 2]", "tree 0: it has 3 values for 4 leaves"),
        ('"float_feature_index": 1', '"float_feature_index": 2', "one of the 2 features"),
        ("oblivious_trees", "other", "neither 'oblivious_trees' nor 'trees'"),
        ("[10]", "[1, 2]", "the bias has 2 values, not 1"),
    ],
)
def test_damage_is_named(old, new, cause, run, tmp_path):
    (tmp_path / "model.json").write_text(catboost_json().replace(old, new))
    assert cause in run.refusal(tmp_path / "model.json")
