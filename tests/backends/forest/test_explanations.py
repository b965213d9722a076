"""TreeSHAP and leaf indices, against XGBoost and LightGBM."""

import numpy as np
import pytest
import treelite
import tritonclient.grpc
from sklearn.ensemble import RandomForestClassifier
from support.forest_formats import tmva_xml
from support.forest_probes import FEATURES, labels, probing_rows, training_data
from support.server import Server

from backends.forest import test_lightgbm, test_xgboost

BOTH = "--outputs=output__0,treeshap_output,leaf_output"


def explained(run, file, rows, *flags):
    """Also checks that the values add up to the margins."""
    found = run.outputs(file, rows, BOTH, "--set=raw_score=true", *flags)
    margins = found["output__0"]
    tolerance = 1e-5 * max(np.abs(margins).max(), 1e-3)
    np.testing.assert_allclose(found["treeshap_output"].sum(-1), margins, rtol=0, atol=tolerance)
    return found["treeshap_output"], found["leaf_output"], tolerance


@pytest.mark.parametrize(
    "name",
    ["binary:logistic", "softprob", "tags", "dart classes", "forest", "one-hot"]
    + ["pruned", "deep", "lone leaves"],
)
def test_as_xgboost_explains(name, run, tmp_path):
    booster = test_xgboost.train(name)
    booster.save_model(file := tmp_path / "model.json")
    rows = probing_rows(test_xgboost.splits_of(booster), np.float32, seed=1)[:300].clip(-3e38, 3e38)
    values, leaves, tolerance = explained(run, file, rows)
    data = test_xgboost.matrix(rows, is_categorical=True)
    expected = booster.predict(data, pred_contribs=True)
    assert (values.dtype, values.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(values, expected, rtol=0, atol=tolerance)
    np.testing.assert_array_equal(leaves, booster.predict(data, pred_leaf=True))


@pytest.mark.parametrize(
    "name", ["binary", "multiclass", "dart", "forest", "zero as missing", "deep", "lone leaves"]
)
def test_as_lightgbm_explains(name, run, tmp_path):
    file = test_lightgbm.train(name, tmp_path)
    rows = probing_rows(test_lightgbm.splits_of(file), np.float64, seed=1)[:300]
    values, leaves, _ = explained(run, file, rows)
    expected = test_lightgbm.predict(file, rows, pred_contrib=True)
    np.testing.assert_allclose(values.reshape(expected.shape), expected, rtol=0, atol=1e-9)
    np.testing.assert_array_equal(leaves, test_lightgbm.predict(file, rows, pred_leaf=True))


def comb(depth, features, folder):
    """One tree in which every right child but the last splits again."""
    rng = np.random.default_rng(depth)

    def line(key, values):
        return f"{key}={' '.join(map(str, values))}"

    lines = [
        *("tree", "version=v4", "num_class=1", "num_tree_per_iteration=1", "label_index=0"),
        f"max_feature_idx={features - 1}",
        line("feature_names", (f"f{i}" for i in range(features))),
        line("feature_infos", ["none"] * features),
        *("\nTree=0", f"num_leaves={depth + 1}", "num_cat=0"),
        line("split_feature", np.arange(depth) % features),
        line("threshold", rng.normal(-2.5, 0.2, depth)),
        line("decision_type", [2] * depth),
        line("left_child", ~np.arange(depth)),
        line("right_child", [*range(1, depth), ~depth]),
        line("leaf_value", rng.normal(size=depth + 1)),
        line("leaf_count", [1] * (depth + 1)),
        line("internal_count", range(depth + 1, 1, -1)),
        "\nend of trees\n",
    ]
    (folder / "model.txt").write_text("\n".join(lines))
    return folder / "model.txt", rng.normal(size=(8, features))


def test_paths_of_many_features(run, tmp_path):
    file, rows = comb(60, 25, tmp_path)
    expected = test_lightgbm.predict(file, rows, pred_contrib=True)
    values = explained(run, file, rows)[0]
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-6)  # LightGBM loses digits here
    np.testing.assert_allclose(values.sum(1), test_lightgbm.predict(file, rows), rtol=0, atol=1e-12)


def test_a_depth_of_thousands_still_adds_up(run, tmp_path):
    file, rows = comb(5000, 1500, tmp_path)
    rows[0] = 0
    assert explained(run, file, rows)[1][0, 0] == 5000


def test_vector_leaves_that_are_averaged(run, tmp_path):
    rows, target = training_data(1)
    forest = RandomForestClassifier(5, random_state=1).fit(rows, labels("classes", target))
    treelite.sklearn.import_model(forest).serialize(file := tmp_path / "checkpoint.tl")
    values = explained(run, file, rows)[0]
    shares = np.mean([tree.tree_.value[0, 0] for tree in forest.estimators_], axis=0)
    np.testing.assert_allclose(values[0, :, -1], shares, atol=1e-6)


def test_the_bits_do_not_depend_on_level_threads_or_device(run, accelerator, tmp_path, monkeypatch):
    file, (rows, _) = test_lightgbm.train("deep", tmp_path), training_data(2)
    expected = explained(run, file, rows, "--threads=1")[0].tobytes()
    assert explained(run, file, rows, f"--device={accelerator}")[0].tobytes() == expected
    monkeypatch.setenv("CONCH_CPU", "plain")
    assert explained(run, file, rows, "--threads=3")[0].tobytes() == expected


def test_what_cannot_be_explained_says_why(run, tmp_path):
    (tmp_path / "weights.xml").write_text(tmva_xml(1))
    files = {"linear leaves": test_lightgbm.train("linear", tmp_path)}
    for cause, file in (files | {"training weight": tmp_path / "weights.xml"}).items():
        assert cause in run.refusal(file, "--outputs=treeshap_output")


def test_served_as_fil_serves_it():
    booster, rows = test_xgboost.train("softprob"), np.float32(training_data(1)[0][:7])
    config = f"""backend: "fil" max_batch_size: 8
        input {{ name: "input__0" data_type: TYPE_FP32 dims: {FEATURES} }}
        output {{ name: "output__0" data_type: TYPE_FP32 dims: 3 }}
        output {{ name: "treeshap_output" data_type: TYPE_FP32 dims: {3 * (FEATURES + 1)} }}"""
    model = {"config.pbtxt": config, "1/xgboost.json": booster.save_raw("json").decode()}
    with (
        Server({"m": model}) as server,
        tritonclient.grpc.InferenceServerClient(server.grpc) as client,
    ):
        table = tritonclient.grpc.InferInput("input__0", rows.shape, "FP32").set_data_from_numpy(
            rows
        )
        both = client.infer("m", [table])
        alone = client.infer(
            "m", [table], outputs=[tritonclient.grpc.InferRequestedOutput("treeshap_output")]
        )
    expected = booster.predict(test_xgboost.matrix(rows, True), pred_contribs=True).reshape(7, -1)
    for reply in (both, alone):
        np.testing.assert_allclose(reply.as_numpy("treeshap_output"), expected, atol=1e-5)
    assert (both.as_numpy("output__0").shape, alone.as_numpy("output__0")) == ((7, 3), None)
