"""conch against XGBoost itself. The last test repeats the others with other releases of it."""

import json
import os
import subprocess
import sys
import zlib

import numpy as np
import pytest
import xgboost
from support.forest_probes import (
    CATEGORICAL,
    FEATURES,
    assert_same_bits,
    assert_same_but_for_exp,
    labels,
    probing_rows,
    training_data,
)
from support.paths import BUILD, unavailable

VERSION = tuple(int(part) for part in xgboost.__version__.split(".")[:2])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLASSES = {"objective": "multi:softprob", "num_class": 3}
VECTORS = {"multi_strategy": "multi_output_tree"}
DART = {"booster": "dart", "rate_drop": 0.4}
FOREST = {"num_parallel_tree": 3, "subsample": 0.7, "colsample_bynode": 0.7}
# By name: the kind of label, whether a feature is categorical, and the settings.
MODELS = {
    **{
        objective: (kind, True, {"objective": objective})
        for kind, objectives in {
            "real": ["reg:squarederror", "reg:pseudohubererror", "reg:absoluteerror"],
            "positive": ["reg:squaredlogerror", "reg:gamma", "reg:tweedie", "count:poisson"]
            + ["survival:cox", "survival:aft"],
            "share": ["reg:logistic"],
            "binary": ["binary:logistic", "binary:logitraw", "binary:hinge", "rank:map"],
            "classes": ["rank:ndcg", "rank:pairwise"],
        }.items()
        for objective in objectives
    },
    "softprob": ("classes", True, CLASSES),
    "softmax": ("classes", False, CLASSES | {"objective": "multi:softmax"}),
    "quantiles": (
        "real",
        False,
        {"objective": "reg:quantileerror", "quantile_alpha": [0.4, 0.5, 0.6]},
    ),
    "expectiles": (
        "real",
        False,
        {"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.5, 0.8]},
    ),
    "targets": ("targets", False, {}),
    "tags": ("tags", True, {"objective": "binary:logistic"}),
    "vector targets": ("targets", False, VECTORS),
    "vector classes": ("classes", False, CLASSES | VECTORS),
    "dart": ("real", False, DART),
    "dart classes": ("classes", True, CLASSES | DART | {"normalize_type": "forest"}),
    "forest": ("real", False, FOREST),
    "forest of classes": ("classes", False, CLASSES | FOREST),
    "one-hot": ("real", True, {"max_cat_to_onehot": 100}),
    "pruned": ("real", False, {"tree_method": "exact", "gamma": 2}),
    "approx": ("positive", False, {"tree_method": "approx", "objective": "count:poisson"}),
    "deep": ("real", True, {"grow_policy": "lossguide", "max_depth": 0, "min_child_weight": 0}),
    "lone leaves": ("real", False, {"gamma": 1e9}),
    "base score": ("binary", False, {"objective": "binary:logistic", "base_score": 0.123}),
}


def matrix(rows, is_categorical, **extra):
    types = ["c" if is_categorical and i == CATEGORICAL else "q" for i in range(FEATURES)]
    return xgboost.DMatrix(rows, feature_types=types, enable_categorical=True, nthread=1, **extra)


def train(name, rounds=6):
    kind, is_categorical, settings = MODELS[name]
    if name == "expectiles" and VERSION < (3, 3):
        pytest.skip("expectiles came with XGBoost 3.3")
    seed = zlib.crc32(name.encode())
    rows, target = training_data(seed)
    data = matrix(rows, is_categorical, label=labels(kind, target))
    if name == "survival:aft":
        data.set_info(label_lower_bound=data.get_label(), label_upper_bound=data.get_label() * 2)
    return xgboost.train({"nthread": 1, "seed": seed, "max_depth": 5} | settings, data, rounds)


def splits_of(booster):
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    return [
        (feature, np.float32(condition))
        for tree in model.get("gbtree", model)["model"]["trees"]
        for feature, condition, left in zip(
            tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=True
        )
        if left != -1
    ]


def predict(booster, rows, margins, rounds=0):
    if "weight_drop" not in booster.save_raw("json").decode():
        kind = "margin" if margins else "value"
        return booster.inplace_predict(rows, predict_type=kind, iteration_range=(0, rounds))
    # For DART only a DMatrix gives Booster.predict's last bits, and it takes no infinities.
    limit = np.finfo(np.float32).max
    data = matrix(rows.clip(-limit, limit), is_categorical=True)
    return booster.predict(data, output_margin=margins, iteration_range=(0, rounds))


def save(booster, folder, form):
    file = folder / "model"  # with no extension to go by
    file.write_bytes(booster.save_raw(form))
    return file


def forms_of(name):
    _, is_categorical, settings = MODELS[name]
    suits_legacy = not is_categorical and "multi_strategy" not in settings
    return ["json", "ubj"] + ["deprecated"] * (VERSION < (3, 1) and suits_legacy)


@pytest.mark.parametrize("name", MODELS)
def test_answers_are_xgboosts(name, run, tmp_path):
    booster = train(name)
    for form in forms_of(name):
        file = save(booster, tmp_path, form)
        for dtype in (np.float32, np.float64):
            rows = probing_rows(splits_of(booster), dtype, seed=len(form))
            assert_same_bits(run(file, rows, raw_score="true"), predict(booster, rows, True))
        # A sum of expectiles' gaps can cancel, which leaves their errors large beside it.
        scale = 1 if name == "expectiles" else 0
        assert_same_but_for_exp(run(file, rows), predict(booster, rows, False), scale)
        assert run.messages == ""


@pytest.mark.parametrize(
    "name", ["softprob", "targets", "vector targets", "dart", "forest", "forest of classes"]
)
def test_max_rounds_is_an_iteration_range(name, run, tmp_path):
    booster = train(name)
    rows = probing_rows([], np.float32, seed=0)
    for form in forms_of(name):
        answer = run(save(booster, tmp_path, form), rows, raw_score="true", max_rounds=2)
        assert_same_bits(answer, predict(booster, rows, True, rounds=2))


@pytest.mark.parametrize("name", ["softprob", "forest", "forest of classes"])
def test_rounds_are_found_in_files_that_do_not_list_them(name, run, tmp_path):
    booster = train(name)
    document = json.loads(booster.save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    del model["iteration_indptr"]
    if name != "forest":
        del model["gbtree_model_param"]["num_parallel_tree"]
    (tmp_path / "old.json").write_text(json.dumps(document, indent=1))
    rows = probing_rows([], np.float32, seed=0)
    answer = run(tmp_path / "old.json", rows, raw_score="true", max_rounds=2)
    assert_same_bits(answer, predict(booster, rows, True, rounds=2))


def test_no_trees_give_the_base_score(run, tmp_path):
    booster = train("base score")[0:1]
    document = json.loads(booster.save_raw("json"))
    document["learner"]["gradient_booster"]["model"] |= {
        "trees": [],
        "tree_info": [],
        "iteration_indptr": [0],
    }
    (tmp_path / "model.json").write_text(json.dumps(document))
    answer = run(tmp_path / "model.json", np.zeros((2, FEATURES), np.float32))
    np.testing.assert_allclose(answer, [0.123, 0.123], rtol=1e-6)


def test_early_stopping(run, tmp_path):
    rows, target = training_data(0)
    regressor = xgboost.XGBRegressor(early_stopping_rounds=5, learning_rate=0.8, n_jobs=1)
    regressor.fit(rows[:200], target[:200], eval_set=[(rows[200:], target[200:])], verbose=False)
    booster, best = regressor.get_booster(), regressor.best_iteration
    for form in forms_of("forest"):
        file = save(booster, tmp_path, form)
        assert_same_bits(run(file, rows), booster.inplace_predict(rows))
        assert f"{best + 6} rounds are used, but its best_iteration is {best};" in run.messages
        assert_same_bits(run(file, rows, max_rounds="best"), regressor.predict(rows))
        assert run.messages == ""


def test_a_csv_value_is_read_as_xgboost_gets_it_from_pandas(run, tmp_path):
    """Just below a tie between float32 values, reading as float64 first rounds the other way."""
    threshold = 1 + 2.0**-22
    data = xgboost.DMatrix([[0], [threshold]], label=[0, 1], feature_names=["x"])
    booster = xgboost.train({"min_child_weight": 0}, data, 1)
    text = "1.00000017881393432617187499"
    (tmp_path / "rows.csv").write_text(f"x\n{text}\n1.0000001\n")
    expected = booster.inplace_predict(np.array([[float(text)], [1.0000001]]))
    assert expected[0] != expected[1]
    assert_same_bits(run(save(booster, tmp_path, "json"), tmp_path / "rows.csv"), expected)


@pytest.mark.full
@pytest.mark.parametrize("version", ["2.1.4", "3.4.1"])
def test_other_releases(version):
    """2.1 still writes legacy binaries; 3.4 has expectiles, sorted quantiles and a new DART."""
    folder = BUILD / "xgboost" / version
    if not folder.is_dir():
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--ignore-requires-python"]
        if subprocess.run([*pip, "--target", folder, f"xgboost-cpu=={version}"]).returncode:
            unavailable(f"XGBoost {version} could not be installed")
    environment = os.environ | {"PYTHONPATH": str(folder)}
    show = [sys.executable, "-c", "import xgboost; print(xgboost.__version__)"]
    assert subprocess.check_output(show, env=environment, text=True).strip() == version
    subprocess.run([sys.executable, "-m", "pytest", "-q", __file__], env=environment, check=True)
