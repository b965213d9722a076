"""conch against LightGBM itself."""

import re
import zlib

import lightgbm
import numpy as np
import pytest
from support.forest_probes import (
    CATEGORICAL,
    FEATURES,
    ODD_VALUES,
    assert_same_bits,
    assert_same_but_for_exp,
    labels,
    probing_rows,
    training_data,
)

COMMON = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 4, "min_data_per_group": 4}
CLASSES = {"objective": "multiclass", "num_class": 3}
FOREST = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7}


def squared_error(margins, data):
    return margins - data.get_label(), np.ones_like(margins)


# By name: the kind of label, and the settings.
MODELS = {
    **{
        objective: (kind, {"objective": objective})
        for kind, objectives in {
            "real": ["regression", "regression_l1", "huber", "fair", "quantile", "mape"],
            "positive": ["poisson", "gamma", "tweedie"],
            "share": ["cross_entropy", "cross_entropy_lambda"],
            "binary": ["binary"],
            "classes": ["lambdarank", "rank_xendcg"],
        }.items()
        for objective in objectives
    },
    "multiclass": ("classes", CLASSES),
    "multiclassova": ("classes", CLASSES | {"objective": "multiclassova", "sigmoid": 1.5}),
    "sigmoid": ("binary", {"objective": "binary", "sigmoid": 0.7}),
    "sqrt": ("real", {"reg_sqrt": True}),
    "sqrt of l1": ("real", {"objective": "regression_l1", "reg_sqrt": True}),
    "sqrt of poisson": ("positive", {"objective": "poisson", "reg_sqrt": True}),
    "custom": ("real", {"objective": squared_error}),
    "dart": ("real", {"boosting": "dart", "drop_rate": 0.5}),
    "goss": ("real", {"data_sample_strategy": "goss"}),
    "forest": ("binary", FOREST | {"objective": "binary"}),
    "forest of classes": ("classes", FOREST | CLASSES),
    "zero as missing": ("real", {"zero_as_missing": True}),
    "nothing missing": ("real", {"use_missing": False}),
    "one-hot": ("real", {"max_cat_to_onehot": 100}),
    "linear": ("real", {"linear_tree": True, "num_leaves": 8}),
    "linear classes": ("classes", CLASSES | {"linear_tree": True, "num_leaves": 8}),
    "deep": ("real", {"num_leaves": 300, "min_data_in_leaf": 1, "min_data_in_bin": 1}),
    "lone leaves": ("real", {"min_gain_to_split": 1e9}),
    "lone linear leaves": ("real", {"min_gain_to_split": 1e9, "linear_tree": True}),
}


def train(name, folder):
    kind, settings = MODELS[name]
    seed = zlib.crc32(name.encode()) >> 1
    rows, target = training_data(seed)
    data = lightgbm.Dataset(
        rows,
        labels(kind, target).astype(float),
        categorical_feature=[CATEGORICAL],
        group=[40] * 10 if "rank" in name else None,
    )
    lightgbm.train(COMMON | {"seed": seed} | settings, data, 6).save_model(folder / "model")
    return folder / "model"


def splits_of(file):
    def values(key):
        return " ".join(re.findall(f"^{key}=(.*)$", file.read_text(), re.MULTILINE)).split()

    return list(
        zip(map(int, values("split_feature")), map(float, values("threshold")), strict=True)
    )


def predict(file, rows, **options):
    return lightgbm.Booster(model_file=file).predict(rows, num_threads=1, **options)


@pytest.mark.parametrize("name", MODELS)
def test_answers_are_lightgbms(name, run, tmp_path):
    file = train(name, tmp_path)
    for dtype in (np.float32, np.float64):
        rows = probing_rows(splits_of(file), dtype, seed=1)
        assert_same_bits(run(file, rows, raw_score="true"), predict(file, rows, raw_score=True))
    assert_same_but_for_exp(run(file, rows), predict(file, rows))
    assert run.messages == ""


@pytest.mark.parametrize("name", ["multiclass", "forest", "forest of classes", "linear"])
def test_max_rounds_is_num_iteration(name, run, tmp_path):
    file = train(name, tmp_path)
    rows, _ = training_data(1)
    assert_same_but_for_exp(run(file, rows, max_rounds=2), predict(file, rows, num_iteration=2))


@pytest.mark.parametrize("decision_type", [0, 2, 4, 6, 8, 10])
def test_thresholds_that_training_seldom_makes(decision_type, run, tmp_path):
    """Each stump adds its own bit, so no wrong turn can hide another."""
    file = tmp_path / "model"
    stumps = "".join(
        f"Tree={i}\nnum_leaves=2\nnum_cat=0\nsplit_feature=0\nthreshold={float(threshold)!r}\n"
        f"decision_type={decision_type}\nleft_child=-1\nright_child=-2\nleaf_value=0 {2**i}\n\n"
        for i, threshold in enumerate(ODD_VALUES[1:])
    )
    file.write_text(
        "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nlabel_index=0\n"
        f"max_feature_idx={FEATURES - 1}\nfeature_names=a b c d e\n"
        f"feature_infos=none none none none none\n\n{stumps}end of trees\n"
    )
    for dtype in (np.float32, np.float64):
        rows = probing_rows([], dtype, seed=2)
        assert_same_bits(run(file, rows), predict(file, rows))


def test_a_csv_value_keeps_its_float64_digits(run, tmp_path):
    file = train("regression", tmp_path)
    rows = probing_rows(splits_of(file), np.float64, seed=3)
    rows = rows[(np.abs(rows) < 1e30).all(axis=1)]
    np.savetxt(tmp_path / "rows.csv", rows, "%.17g", ",")
    expected = predict(file, rows)
    assert (expected != predict(file, rows.astype(np.float32))).any()
    assert_same_bits(run(file, tmp_path / "rows.csv"), expected)
