"""FIL's parameters, where a model's file is looked for, and files that are something else."""

import gzip
import json
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from support.forest_cases import parameters_text
from support.forest_formats import onnx_regressor, tmva_xml, treelite_model
from support.forest_probes import assert_same_bits, assert_same_but_for_exp, labels, training_data

ROWS, TARGET = training_data(0)
ROWS = ROWS.astype(np.float32)


def train_xgboost(kind, **settings):
    data = xgboost.DMatrix(ROWS, labels(kind, TARGET))
    return xgboost.train({"nthread": 1} | settings, data, 4)


def train_lightgbm(kind, **settings):
    data = lightgbm.Dataset(ROWS, labels(kind, TARGET).astype(float))
    return lightgbm.train({"num_threads": 1, "verbose": -1} | settings, data, 4)


@pytest.fixture(scope="module")
def binary():
    return train_xgboost("binary", objective="binary:logistic")


def content_of(booster):
    if isinstance(booster, lightgbm.Booster):
        return booster.model_to_string().encode()
    return booster.save_raw("json")


@pytest.fixture
def model(tmp_path):
    """Makes a model's folder from a booster, or from files by name."""

    def make(files, config="", width=None, kind="FP32", **parameters):
        version = tmp_path / "model" / "1"
        version.mkdir(parents=True, exist_ok=True)
        if not isinstance(files, dict):
            files = {"forest": content_of(files)}
        for name, content in files.items():
            (version / name).write_bytes(content)
        if width:
            config += f'output {{ name: "output__0" data_type: TYPE_{kind} dims: {width} }}\n'
        config = 'backend: "fil"\n' + config + parameters_text(parameters)
        (version.parent / "config.pbtxt").write_text(config)
        return version.parent

    return make


def test_one_output(binary, model, run):
    p = run(model(binary, width=1, is_classifier="false"), ROWS)
    assert_same_but_for_exp(p, binary.inplace_predict(ROWS))
    proba = {"is_classifier": "true", "predict_proba": "true", "threshold": "0.5"}
    assert_same_bits(run(model(binary, width=1, **proba), ROWS), p)
    assert_same_bits(run(model(binary, width=2, **proba), ROWS), np.column_stack([1 - p, p]))
    assert run.messages == ""
    assert_same_bits(run(model(binary, is_classifier="true"), ROWS), np.float32(p > 0.5))
    # The comparison is strict, and in the model's type: this text is not p[0] as a float64.
    decisions = run(model(binary, is_classifier="true", threshold=str(p[0])), ROWS)
    assert_same_bits(decisions, np.float32(p > p[0]))


def test_output_class_is_the_old_name_and_wins(binary, model, run):
    assert set(run(model(binary, output_class="true", is_classifier="false"), ROWS)) == {0, 1}
    assert "'is_classifier' is overridden" in run.messages


@pytest.mark.parametrize("objective", ["multi:softprob", "multi:softmax"])
def test_classes(objective, model, run):
    booster = train_xgboost("classes", objective=objective, num_class=3)
    p = train_xgboost("classes", objective="multi:softprob", num_class=3).inplace_predict(ROWS)
    best = run(model(booster, width=1, is_classifier="true"), ROWS)
    assert_same_bits(best, np.float32(p.argmax(axis=1)))
    for proba in ("true", "false"):
        folder = model(booster, width=3, is_classifier=proba, predict_proba=proba)
        assert_same_but_for_exp(run(folder, ROWS), p)


def test_one_versus_all_is_not_forced_through_a_softmax(model, run):
    booster = train_lightgbm("classes", objective="multiclassova", num_class=3)
    folder = model(booster, width=3, kind="FP64", is_classifier="true", predict_proba="true")
    assert_same_but_for_exp(run(folder, ROWS), booster.predict(ROWS))


def test_the_best_of_negative_scores(model, run):
    booster = train_xgboost("classes", objective="multi:softmax", num_class=3, base_score=-50)
    assert (booster.inplace_predict(ROWS, predict_type="margin") < 0).all()
    assert_same_bits(run(model(booster, is_classifier="true"), ROWS), booster.inplace_predict(ROWS))


def test_each_of_several_tags_is_decided_alone(model, run):
    booster = train_xgboost("tags", objective="binary:logistic")
    answer = run(model(booster, is_classifier="true", threshold="0.4"), ROWS)
    assert_same_bits(answer, np.float32(booster.inplace_predict(ROWS) > 0.4))


@pytest.mark.parametrize("threads", ["1", "2", "-1"])
def test_the_config_chooses_the_output_type(threads, binary, model, run):
    rows = np.tile(ROWS, (50, 1))
    booster = train_lightgbm("real")
    answer = run(model(booster, width=1, kind="FP32", cpu_nthread=threads), rows)
    assert_same_bits(answer, np.float32(booster.predict(rows)))
    answer = run(model(binary, width=1, kind="FP64", cpu_nthread=threads), rows, raw_score="true")
    assert_same_bits(answer, np.float64(binary.inplace_predict(rows, predict_type="margin")))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("use_experimental_optimizations", "true"),
        *[("layout", "layered"), ("chunk_size", "4"), ("algo", "ALGO_AUTO")],
        *[("storage_type", "AUTO"), ("threads_per_tree", "1"), ("blocks_per_sm", "0")],
        *[("predict_probability", "true"), ("threshold", "0.9"), ("max_rounds", "5")],
    ],
)
def test_a_parameter_without_effect_is_named(key, value, binary, model, run):
    assert_same_but_for_exp(run(model(binary, **{key: value}), ROWS), binary.inplace_predict(ROWS))
    assert "warning: model 'model': " in run.messages
    assert key in run.messages


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("is_classifier", "True"), ("output_class", "1"), ("predict_proba", "")],
        *[("raw_score", "yes"), ("threshold", "0,5"), ("threshold", "nan")],
        *[("cpu_nthread", "all"), ("max_rounds", "0"), ("max_rounds", "-1")],
        *[("model_type", "catboost"), ("layout", "round"), ("chunk_size", "big")],
        *[("transfer_threshold", "-1"), ("xgboost_allow_unknown_field", "no")],
        ("use_experimental_optimizations", "on"),
    ],
)
def test_an_unparsable_parameter_fails(key, value, binary, model, run):
    assert f"parameter '{key}' is '{value}'" in run.refusal(model(binary, **{key: value}))


def test_best_rounds_need_a_best_iteration(binary, model, run):
    assert "records no best_iteration" in run.refusal(model(binary), max_rounds="best")


AVERAGES = {
    "TMVA": (6, lambda: tmva_xml(1, BoostType="AdaBoost").encode()),
    "ONNX": (8, lambda: onnx_regressor(1, aggregate_function="AVERAGE").SerializeToString()),
    "Treelite": (7, lambda: treelite_model(1, average=True).serialize_bytes()),
}


@pytest.mark.parametrize("name", AVERAGES)
def test_an_average_that_is_in_the_leaves_keeps_its_rounds(name, model, run):
    rounds, content = AVERAGES[name]
    folder = model({"forest": content()})
    assert f"a fixed average over all its {rounds} rounds" in run.refusal(folder, max_rounds=2)
    assert_same_bits(run(folder, ROWS, max_rounds=rounds), run(folder, ROWS))


def test_an_unknown_field(binary, model, run):
    document = json.loads(content_of(binary))
    document["learner"]["gradient_booster"]["model"]["trees"][1]["novelty"] = [{"a": None}]
    folder = model({"xgboost.json": json.dumps(document).encode()})
    expected = run(folder, ROWS)
    assert "'novelty' is unknown" in run.messages
    assert_same_bits(run(folder, ROWS, xgboost_allow_unknown_field="true"), expected)
    assert run.messages == ""
    assert "field 'novelty'" in run.refusal(folder, xgboost_allow_unknown_field="false")


@pytest.mark.parametrize("trainer", ["xgboost", "lightgbm"])
def test_a_data_frames_categories_draw_a_warning(trainer, model, run):
    codes = np.arange(len(TARGET)) % 3
    frame = pd.DataFrame({"size": pd.Categorical(codes * 10 + 10)})
    if trainer == "xgboost":
        regressor = xgboost.XGBRegressor(n_estimators=2, enable_categorical=True, n_jobs=1)
        booster = regressor.fit(frame, codes).get_booster()
    else:
        regressor = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1)
        booster = regressor.fit(frame, codes).booster_
    assert_same_bits(run(model(booster), np.float32(codes[:, None])), regressor.predict(frame))
    assert "must hold their codes" in run.messages


def test_the_config_names_the_file(model, run):
    types = {"xgboost": "xgboost.model", "xgboost_json": "xgboost.json"}
    types |= {"xgboost_ubj": "xgboost.ubj", "lightgbm": "model.txt"}
    names = [*types.values(), "mine"]
    # Content decides the format, so each file can be a JSON model that tells which it is.
    files = {
        name: content_of(train_xgboost("real", base_score=i, eta=0)) for i, name in enumerate(names)
    }
    for i, model_type in enumerate(types):
        assert run(model(files, model_type=model_type), ROWS)[0] == i
    assert run(model(files), ROWS)[0] == 0
    assert (
        run(model(files, 'default_model_filename: "mine"\n', model_type="lightgbm"), ROWS)[0] == 4
    )


def test_a_long_file_name_is_taken_whole(binary, model, run):
    name = f"{'a' * 200}/{'b' * 200}"
    folder = model({}, f'default_model_filename: "{name}"\n')
    (folder / "1" / name).parent.mkdir()
    (folder / "1" / name).write_bytes(content_of(binary))
    assert_same_but_for_exp(run(folder, ROWS), binary.inplace_predict(ROWS))


def test_a_file_that_no_config_names_is_searched_for(binary, model, run):
    assert "has no forest file" in run.refusal(model({}))
    files = {"a.pkl": pickle.dumps(binary), "b": content_of(binary), "c.json": b'{"auc": 1}'}
    assert_same_but_for_exp(run(model(files), ROWS), binary.inplace_predict(ROWS))
    assert "xgboost.json: No such file" in run.refusal(model(files, model_type="xgboost_json"))
    assert "default_model_filename" in run.refusal(model({"d": content_of(binary)}))


def dump(booster, form, folder):
    booster.dump_model(folder / "dump", dump_format=form)
    return (folder / "dump").read_bytes()


STRANGERS = {
    "is empty": lambda booster, folder: b"",
    "Python pickle": lambda booster, folder: pickle.dumps(booster),
    "Git LFS pointer": lambda booster, folder: (
        b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
    ),
    "linear XGBoost model": lambda booster, folder: train_xgboost(
        "real", booster="gblinear"
    ).save_raw("ubj"),
    "LightGBM's JSON dump": lambda booster, folder: json.dumps(
        train_lightgbm("real").dump_model()
    ).encode(),
    "XGBoost's JSON dump": lambda booster, folder: dump(booster, "json", folder),
    "XGBoost's text dump": lambda booster, folder: dump(booster, "text", folder),
    "save_config()": lambda booster, folder: booster.save_config().encode(),
    "cut short": lambda booster, folder: booster.save_raw("ubj")[:-100],
    "end of trees": lambda booster, folder: content_of(train_lightgbm("real"))[:3000],
}


@pytest.mark.parametrize("cause", STRANGERS)
def test_a_refusal_names_the_file_and_what_it_is(cause, binary, run, tmp_path):
    file = tmp_path / "stranger"
    file.write_bytes(STRANGERS[cause](binary, tmp_path))
    assert f"{file}: " in run.refusal(file)
    assert cause in run.messages


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"{}", mtime=0)[:-9], "gzip data is cut short"),
        (b"<!DOCTYPE html>", "web page"),
        (b'{"trees": []}', "no 'learner'"),
        (bytes(range(256)), "none of the forest formats"),
    ],
    ids=["gzip", "html", "json", "noise"],
)
def test_any_other_file_in_a_forests_place(content, cause, model, run):
    assert "xgboost.model: " in run.refusal(model({"xgboost.model": content}))
    assert cause in run.messages
