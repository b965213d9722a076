"""Checkpoints, against Treelite's own evaluator."""

import zlib

import numpy as np
import pytest
import treelite
from sklearn import ensemble
from support.forest_formats import SPLITS, treelite_model
from support.forest_probes import CATEGORICAL, labels, probing_rows, training_data

FEW = {"n_estimators": 7}
HISTOGRAMS = {"max_iter": 7, "min_samples_leaf": 4}
# By name: the kind of label, the estimator, and whether it can be trained on NaN.
ESTIMATORS = {
    "forest": ("real", ensemble.RandomForestRegressor(**FEW), True),
    "forest of targets": ("targets", ensemble.RandomForestRegressor(**FEW), True),
    "forest of two classes": ("binary", ensemble.RandomForestClassifier(**FEW), True),
    "forest of classes": ("classes", ensemble.RandomForestClassifier(**FEW, max_depth=4), True),
    "forest of tags": ("tags", ensemble.RandomForestClassifier(**FEW), True),
    "lone leaves": ("real", ensemble.RandomForestRegressor(**FEW, ccp_alpha=1e9), True),
    "extra trees": ("real", ensemble.ExtraTreesRegressor(**FEW), False),
    "extra trees of classes": ("classes", ensemble.ExtraTreesClassifier(**FEW), False),
    "boosting": ("real", ensemble.GradientBoostingRegressor(**FEW, loss="huber"), False),
    "boosting of two classes": ("binary", ensemble.GradientBoostingClassifier(**FEW), False),
    "boosting of classes": ("classes", ensemble.GradientBoostingClassifier(**FEW), False),
    "histograms": ("real", ensemble.HistGradientBoostingRegressor(**HISTOGRAMS), True),
    "histograms of categories": (
        "classes",
        ensemble.HistGradientBoostingClassifier(**HISTOGRAMS, categorical_features=[CATEGORICAL]),
        True,
    ),
    "isolation": ("real", ensemble.IsolationForest(**FEW), False),
}
BUILT = {
    **{
        name: {"name": name}
        for name in ["hinge", "signed_square", "exponential", "logarithm_one_plus_exp"]
    },
    "sigmoid": {"name": "sigmoid", "sigmoid_alpha": 0.5},
    "ratio": {"name": "exponential_standard_ratio", "ratio_c": 3.0},
    "softmax": {"name": "softmax", "shape": (1, 3)},
    "one against all": {"name": "multiclass_ova", "sigmoid_alpha": 2.0, "shape": (1, 3)},
    "uneven averages": {"shape": (3, 1), "average": True},
    "vectors": {"shape": (2, 3), "leaf": (2, 3), "average": True},
    "vectors of one target": {"shape": (2, 3), "leaf": (1, 3)},
    "vectors of one class": {"shape": (2, 3), "leaf": (2, 1), "average": True},
    "equality": {"tests": "equal"},
}


def saved(model, folder):
    model.serialize(folder / "checkpoint.tl")
    return folder / "checkpoint.tl"


def imported(name):
    kind, estimator, takes_nan = ESTIMATORS[name]
    seed = zlib.crc32(name.encode())
    rows, target = training_data(seed)
    rows = rows if takes_nan else np.nan_to_num(rows)
    estimator.set_params(random_state=seed).fit(rows, labels(kind, target))
    return treelite.sklearn.import_model(estimator)


def splits_of(model):
    fields = [
        np.concatenate([model.get_tree_accessor(i).get_field(name) for i in range(model.num_tree)])
        for name in ("split_index", "threshold")
    ]
    return list(zip(*fields, strict=True))


def check(model, splits, run, folder):
    file, tolerance = saved(model, folder), 1e-12 if model.input_type == "float64" else 1e-5
    rows = probing_rows(splits, model.input_type, seed=1)
    for margins in (False, True):
        expected = treelite.gtil.predict(model, rows, nthread=1, pred_margin=margins)
        found = run(file, rows, raw_score=str(margins).lower())
        assert found.dtype == expected.dtype
        # Treelite's softmax keeps its largest margin in float32.
        loose = 1e-6 * (
            not margins and model.get_header_accessor().get_field("postprocessor") == "softmax"
        )
        np.testing.assert_allclose(found.ravel(), expected.ravel(), tolerance + loose, tolerance)
    leaves = run.outputs(file, rows, "--outputs=leaf_output")["leaf_output"]
    np.testing.assert_array_equal(leaves, treelite.gtil.predict_leaf(model, rows, nthread=1))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learns_models_answer_as_in_treelite(name, run, tmp_path):
    model = imported(name)
    check(model, splits_of(model), run, tmp_path)


@pytest.mark.parametrize("real", ["float32", "float64"])
@pytest.mark.parametrize("name", BUILT)
def test_every_test_link_and_shape(name, real, run, tmp_path):
    check(treelite_model(zlib.crc32(name.encode()), real, **BUILT[name]), SPLITS, run, tmp_path)


def test_a_public_checkpoint(run, shared_data):
    made = shared_data / "forest" / "made"
    rows = np.genfromtxt(made / "input.csv", np.float32, delimiter=",")
    expected = np.loadtxt(made / "sklearn_rf.tl.expected.csv", delimiter=",")
    np.testing.assert_allclose(run(made / "sklearn_rf.tl", rows), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["sigmoid", "vectors", "equality"])
def test_a_device_gives_the_same_bits(name, run, accelerator, tmp_path):
    file = saved(treelite_model(1, **BUILT[name]), tmp_path)
    run.check_device(accelerator, file, probing_rows(SPLITS, np.float64, seed=2))


def test_damage_is_named(run, tmp_path):
    file = saved(treelite_model(1), tmp_path)
    whole = file.read_bytes()
    damages = {
        "tree 6: the file is cut short": whole[:-9],
        "2 bytes follow its last tree": whole + b"\0\0",
        "checkpoint of Treelite 3": b"\3" + whole[1:],
        "unknown postprocessor 'ydentity'": whole.replace(b"identity", b"ydentity"),
    }
    for cause, content in damages.items():
        file.write_bytes(content)
        assert cause in run.refusal(file)
