"""ONNX tree ensembles as forests, against ONNX Runtime."""

import json
import subprocess

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pytest
import skl2onnx
import xgboost
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble
from support.forest_formats import SPLITS, onnx_classifier, onnx_ensemble, onnx_regressor
from support.forest_probes import CATEGORICAL, FEATURES, labels, probing_rows, training_data
from support.paths import CONCH

ROWS, TARGET = training_data(1)
TABLE = [("x", FloatTensorType([None, FEATURES]))]


def from_scikit_learn(estimator, kind, **options):
    rows = np.float32(np.nan_to_num(ROWS))
    estimator.set_params(n_estimators=5, random_state=1).fit(rows, labels(kind, TARGET) + 0)
    return skl2onnx.to_onnx(estimator, rows[:1], options=options or None)


def from_xgboost(kind):
    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(ROWS, labels(kind, TARGET))
    return onnxmltools.convert_xgboost(model, initial_types=TABLE)


def from_lightgbm():
    settings = {"verbose": -1, "num_threads": 1, "min_data_per_group": 4, "min_data_in_leaf": 4}
    data = lightgbm.Dataset(ROWS, TARGET, categorical_feature=[CATEGORICAL])
    return onnxmltools.convert_lightgbm(lightgbm.train(settings, data, 5), initial_types=TABLE)


GRAPHS = {
    "regressor": lambda: onnx_regressor(1, base_values=[0.5]),
    "averages": lambda: onnx_regressor(
        2, 3, aggregate_function="AVERAGE", base_values=[1.0, 2.0, 3.0]
    ),
    "doubles": lambda: onnx_regressor(3, 2, TensorProto.DOUBLE, post_transform="SOFTMAX"),
    "classes": lambda: onnx_classifier(
        4, [7, -1, 5], 3, post_transform="SOFTMAX", base_values=[0.5] * 3
    ),
    "named classes": lambda: onnx_classifier(5, ["né", "", "yes"], 3, post_transform="LOGISTIC"),
    "one score": lambda: onnx_classifier(6, ["no", "yes"], 1, post_transform="LOGISTIC"),
    "two scores": lambda: onnx_classifier(7, [0, 1], 2, post_transform="SOFTMAX"),
    "opset 5": lambda: onnx_ensemble(8, values=()),
    "opset 5 with sets": lambda: onnx_ensemble(8),
    "opset 5 with targets": lambda: onnx_ensemble(9, 3, aggregate_function=0),
    "opset 5 with doubles": lambda: onnx_ensemble(10, 2, np.float64, values=()),
    "random forest": lambda: from_scikit_learn(
        ensemble.RandomForestClassifier(), "binary", zipmap=False
    ),
    "extra trees": lambda: from_scikit_learn(ensemble.ExtraTreesRegressor(), "real"),
    "boosting": lambda: from_scikit_learn(
        ensemble.GradientBoostingClassifier(), "classes", zipmap=False
    ),
    "XGBoost": lambda: from_xgboost("binary"),
    "XGBoost's classes": lambda: from_xgboost("classes"),
    "LightGBM's categories": from_lightgbm,
}


def saved(graph, folder):
    (folder / "model.onnx").write_bytes(graph.SerializeToString())
    return folder / "model.onnx"


def backend_of(model):
    return json.loads(subprocess.check_output([CONCH, "inspect", model, "--json"]))["model"][
        "backend"
    ]


def probes(graph):
    held = {each.name: each.floats or each.ints for each in graph.graph.node[0].attribute}
    splits = [*zip(held["nodes_featureids"], held.get("nodes_values", []), strict=False), *SPLITS]
    element = graph.graph.input[0].type.tensor_type.elem_type
    return probing_rows(splits, helper.tensor_dtype_to_np_dtype(element), seed=1)


def runtimes_answers(file, rows):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    answers = session.run(None, {session.get_inputs()[0].name: rows})
    return dict(zip((each.name for each in session.get_outputs()), answers, strict=True))


def assert_close(found, expected):
    assert list(found) == list(expected)
    for name, values in expected.items():
        if values.dtype.kind == "f":
            assert (found[name].dtype, found[name].shape) == (values.dtype, values.shape)
            np.testing.assert_allclose(found[name], values, rtol=1e-5, atol=1e-5)
        else:
            assert found[name].tolist() == [[value] for value in values]


@pytest.mark.parametrize("name", GRAPHS)
def test_it_is_a_forest_with_the_runtimes_answers(name, run, tmp_path):
    file = saved(graph := GRAPHS[name](), tmp_path)
    assert backend_of(file) == "fil"
    rows = probes(graph)
    if any(each.name == "membership_values" for each in graph.graph.node[0].attribute):
        rows = (
            rows.round()
        )  # ONNX Runtime takes a fraction for a member of some sets, not of others
    assert_close(run.outputs(file, rows), runtimes_answers(file, rows))


@pytest.mark.parametrize("name", ["named classes", "one score", "opset 5 with doubles"])
def test_a_device_gives_the_same_bits(name, run, accelerator, tmp_path):
    file = saved(graph := GRAPHS[name](), tmp_path)
    run.check_device(accelerator, file, probes(graph))


def test_sets_of_fractions_which_only_onnxs_own_evaluator_takes(run, tmp_path):
    graph = onnx_ensemble(11, 2, values=(-1.5, -0.5, 0.125, 0.5, 2.9, 3, np.inf))
    rows = probes(graph)
    rows = rows[~np.isnan(rows).any(axis=1)]
    (expected,) = ReferenceEvaluator(graph).run(None, {"x": rows})
    np.testing.assert_allclose(run(saved(graph, tmp_path), rows), expected, atol=1e-5)


def test_maps_of_probabilities_are_a_tensor_on_request(run, tmp_path):
    file = saved(graph := from_scikit_learn(ensemble.RandomForestClassifier(), "classes"), tmp_path)
    rows = probes(graph)
    expected = runtimes_answers(file, rows)
    assert list(run.outputs(file, rows)) == ["output_label"]
    expected["output_probability"] = np.float32(
        [[*row.values()] for row in expected["output_probability"]]
    )
    assert_close(run.outputs(file, rows, "--outputs=*"), expected)


def in_repository(graph, folder, config):
    (folder / "m" / "1").mkdir(parents=True)
    saved(graph, folder / "m" / "1")
    if config:
        (folder / "m" / "config.pbtxt").write_text(config)
    return folder / "m"


@pytest.mark.parametrize(
    ("config", "backend"),
    [
        ("", "fil"),
        ('backend: "onnxruntime"', "onnxruntime"),
        ('platform: "onnxruntime_onnx"', "onnxruntime"),
    ],
)
def test_a_config_that_names_onnx_runtime_gets_it(config, backend, tmp_path):
    assert backend_of(in_repository(GRAPHS["classes"](), tmp_path, config)) == backend


def test_fils_contract_holds_under_its_names(run, tmp_path):
    graph = GRAPHS["one score"]()
    config = 'backend: "fil" input { name: "input__0" } output { name: "output__0" }'
    folder, rows = in_repository(graph, tmp_path, config), probes(graph)
    expected = runtimes_answers(folder / "1" / "model.onnx", rows)["scores"][:, 1]
    np.testing.assert_allclose(run(folder, rows), expected, atol=1e-6)


def with_a_square_root():
    graph = onnx_regressor(1)
    graph.graph.node[0].output[0] = "raw"
    graph.graph.node.append(helper.make_node("Sqrt", ["raw"], ["y"]))
    return graph


OTHERS = {
    "minimum or maximum": lambda: onnx_regressor(1, aggregate_function="MAX"),
    "post_transform": lambda: onnx_regressor(1, 2, post_transform="PROBIT"),
    "not one of a forest's links": lambda: onnx_ensemble(9, 3, post_transform=2),
    "two classes' weights": lambda: onnx_classifier(1, [3, 4], 2),
    "has a node 'Sqrt'": with_a_square_root,
}


@pytest.mark.parametrize("cause", OTHERS)
def test_what_no_forest_can_be_is_left_to_onnx_runtime(cause, run, tmp_path):
    graph = OTHERS[cause]()
    assert backend_of(saved(graph, tmp_path)) == "onnxruntime"
    refusal = run.refusal(
        in_repository(graph, tmp_path, 'backend: "fil" default_model_filename: "model.onnx"')
    )
    assert cause in refusal and "back end onnxruntime" in refusal


def test_a_cycle_and_a_missing_node_are_named(run, tmp_path):
    for number, (child, cause) in enumerate([(0, "it has a cycle"), (999, "there is no node 999")]):
        graph = onnx_regressor(1)
        held = {each.name: each for each in graph.graph.node[0].attribute}
        root = [*held["nodes_modes"].strings].index(b"LEAF", 1) - 1
        held["nodes_truenodeids"].ints[root] = child
        config = 'backend: "fil" default_model_filename: "model.onnx"'
        assert cause in run.refusal(in_repository(graph, tmp_path / str(number), config))


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("regressor", "target_ids"), ("classes", "class_ids"), ("opset 5", "leaf_targetids")],
)
def test_a_short_attribute_is_named_as_its_operator_spells_it(name, attribute, run, tmp_path):
    graph = GRAPHS[name]()
    next(each for each in graph.graph.node[0].attribute if each.name == attribute).ints.pop()
    config = 'backend: "fil" default_model_filename: "model.onnx"'
    assert f"model.onnx: {attribute} has " in run.refusal(in_repository(graph, tmp_path, config))
