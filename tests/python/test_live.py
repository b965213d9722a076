"""Live models, and data frames, against the trainers' own predictions."""

import copy
import pickle

import awkward as ak
import conch
import lightgbm
import numpy as np
import pandas as pd
import pyarrow
import pytest
import xgboost
from scipy import sparse
from sklearn import ensemble, exceptions, impute, linear_model, model_selection, pipeline, tree
from sklearn._loss import loss
from sklearn.ensemble._hist_gradient_boosting.grower import TreeGrower

pytestmark = pytest.mark.filterwarnings("ignore:.*categories", "ignore:.*feature names")
RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(400, 5)).round(1)
HOLES = np.where(RANDOM.random(X.shape) < [0.2, 0.2, 0, 0, 0], np.nan, X)
SCORE = X[:, 0] + X[:, 1] * X[:, 2]
TARGETS = {
    "real": np.exp(SCORE / 3),
    "reals": np.stack([SCORE, X[:, 3]], axis=1),
    "one": np.full(len(X), 7),
    "two": (SCORE > 0).astype(int),
    "three": np.digitize(SCORE, [-0.5, 0.5]),
    "words": np.array(["low", "mid", "high"])[np.digitize(SCORE, [-0.5, 0.5])],
    "labels": (X[:, :3] > 0).astype(int),
}
FEW = {"n_estimators": 7, "random_state": 0, "n_jobs": 1}
BOOSTED = {"n_estimators": 7, "random_state": 0}


def probes():
    """On the trees' thresholds, in float64 that float32 cannot hold, and missing anywhere."""
    rows = RANDOM.integers(-40, 40, (3000, 5)) / 20
    rows += RANDOM.choice([0, 1e-9, -1e-9, 3e-8, -3e-8, 1e-7], rows.shape)
    return np.where(RANDOM.random(rows.shape) < 0.1, np.nan, rows)


@pytest.mark.parametrize(
    ("live", "target"),
    [
        (xgboost.XGBRegressor(**FEW), "real"),
        (xgboost.XGBRegressor(**FEW), "reals"),
        (xgboost.XGBRegressor(missing=0.5, **FEW), "real"),
        (xgboost.XGBClassifier(**FEW), "two"),
        (xgboost.XGBClassifier(**FEW), "three"),
        (xgboost.XGBClassifier(**FEW), "labels"),
        (xgboost.XGBClassifier(objective="multi:softmax", **FEW), "three"),
        (xgboost.XGBClassifier(objective="reg:logistic", **FEW), "labels"),
        (xgboost.XGBRFClassifier(**FEW), "two"),
        (ensemble.RandomForestClassifier(**FEW), "one"),
        (lightgbm.LGBMRegressor(verbose=-1, **FEW), "real"),
        (lightgbm.LGBMClassifier(verbose=-1, **FEW), "two"),
        (lightgbm.LGBMClassifier(verbose=-1, **FEW), "words"),
        (tree.DecisionTreeClassifier(), "words"),
        (tree.DecisionTreeRegressor(), "real"),
        (ensemble.RandomForestClassifier(**FEW), "two"),
        (ensemble.RandomForestClassifier(class_weight="balanced", **FEW), "words"),
        (ensemble.RandomForestRegressor(**FEW), "reals"),
        (ensemble.ExtraTreesClassifier(**FEW), "three"),
        (ensemble.ExtraTreesRegressor(**FEW), "real"),
        (ensemble.IsolationForest(**FEW), "real"),
        (ensemble.IsolationForest(max_features=3, contamination=0.2, **FEW), "real"),
        (ensemble.GradientBoostingRegressor(**BOOSTED), "real"),
        (ensemble.GradientBoostingRegressor(loss="quantile", **BOOSTED), "real"),
        (ensemble.GradientBoostingClassifier(**BOOSTED), "words"),
        (ensemble.GradientBoostingClassifier(**BOOSTED), "two"),
        (ensemble.GradientBoostingClassifier(loss="exponential", **BOOSTED), "two"),
        (ensemble.HistGradientBoostingClassifier(max_iter=7), "two"),
        (ensemble.HistGradientBoostingClassifier(max_iter=7), "words"),
        (ensemble.HistGradientBoostingRegressor(max_iter=7), "real"),
        (ensemble.HistGradientBoostingRegressor(max_iter=7, loss="poisson"), "real"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_an_estimator_matches_its_own_predictions(live, target):
    takes_nan = not type(live).__name__.startswith("GradientBoosting")
    live.fit(HOLES if takes_nan else X, TARGETS[target])
    rows = probes() if takes_nan else np.nan_to_num(probes())
    model = pickle.loads(pickle.dumps(conch.load(live)))
    for each in rows, rows.astype(np.float32):
        if hasattr(live, "predict_proba"):
            np.testing.assert_allclose(
                model.predict_proba(each), live.predict_proba(each), atol=1e-6
            )
            assert np.array_equal(model.predict(each), live.predict(each))
        else:
            np.testing.assert_allclose(
                model.predict(each), live.predict(each), rtol=1e-6, atol=1e-9
            )
        if hasattr(live, "score_samples"):
            np.testing.assert_allclose(-model(each), live.score_samples(each), rtol=1e-6)


def test_early_stopping_is_honoured_as_each_interface_does():
    noise, rows = RANDOM.normal(size=len(X)), probes()
    check = {"eval_set": [(X[:100], SCORE[:100] + noise[100:200])]}
    live = xgboost.XGBRegressor(n_estimators=60, early_stopping_rounds=5, n_jobs=1)
    live.fit(X, SCORE + noise, verbose=False, **check)
    booster = live.get_booster()
    assert live.best_iteration + 1 < booster.num_boosted_rounds()
    assert np.array_equal(conch.load(live)(rows), live.predict(rows))
    with pytest.warns(UserWarning, match="best"):
        assert np.array_equal(conch.load(booster)(rows), booster.inplace_predict(rows))
    data = lightgbm.Dataset(X, SCORE + noise)
    booster = lightgbm.train(
        {"verbose": -1, "num_threads": 1, "learning_rate": 1, "early_stopping_round": 5},
        data,
        valid_sets=[data.create_valid(*check["eval_set"][0])],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    assert np.array_equal(conch.load(booster)(rows), booster.predict(rows))


def test_other_models_are_refused():
    with pytest.raises(TypeError, match="not LinearRegression"):
        conch.load(linear_model.LinearRegression().fit(X, SCORE))
    with pytest.raises(ValueError, match="not fitted"):
        conch.load(ensemble.RandomForestRegressor())
    with pytest.raises(ValueError, match="several outputs"):
        conch.load(ensemble.RandomForestClassifier(**FEW).fit(X, TARGETS["labels"]))
    for unfitted in lightgbm.LGBMClassifier(), xgboost.XGBClassifier():
        with pytest.raises(exceptions.NotFittedError):
            conch.load(unfitted)
    with pytest.raises(TypeError, match="not CVBooster"):
        conch.load(lightgbm.CVBooster())
    with pytest.raises(ValueError, match="^xgboost.ubj: is a linear XGBoost model"):
        conch.load(xgboost.XGBRegressor(booster="gblinear").fit(X, SCORE))


def test_a_pipelines_refusal_gives_a_way_that_works():
    steps = pipeline.make_pipeline(impute.SimpleImputer(), tree.DecisionTreeRegressor())
    with pytest.raises(TypeError, match=r"pipeline\[-1\].*pipeline\[:-1\].transform"):
        conch.load(steps.fit(HOLES, SCORE))
    found = conch.load(steps[-1]).predict(steps[:-1].transform(HOLES))
    np.testing.assert_allclose(found, steps.predict(HOLES), rtol=1e-6)


@pytest.mark.parametrize("kind", [xgboost.XGBClassifier, ensemble.RandomForestClassifier])
def test_a_search_stands_for_its_best_estimator(kind):
    search = model_selection.GridSearchCV(kind(**FEW), {"max_depth": [1, 4]}, cv=2)
    model = conch.load(search.fit(HOLES, TARGETS["three"]))
    np.testing.assert_allclose(model.predict_proba(HOLES), search.predict_proba(HOLES), atol=1e-6)
    assert np.array_equal(model.predict(HOLES), search.predict(HOLES))


def test_what_is_no_array_is_named_as_what_it_is():
    model = conch.load(xgboost.XGBRegressor(**FEW).fit(X, SCORE))
    for rows, message in (
        (sparse.csr_array(X), "csr_array; make it dense"),
        (xgboost.DMatrix(X), "DMatrix$"),
        ((row for row in X), "generator$"),
    ):
        with pytest.raises(
            conch.InvalidError, match=f"input 'input__0' must be an array, not {message}"
        ):
            model(rows)


def frame(cities=("Bern", "Geneva", "Zug")):
    table = pd.DataFrame(HOLES[:, :3], columns=["pt", "abs eta", "phi"])
    table["city"] = pd.Categorical(np.array(["Zug", "Bern", "Geneva"])[TARGETS["three"]], cities)
    table.loc[::17, "city"] = np.nan
    table["layer"] = pd.Categorical(TARGETS["two"] * 10 + 5)
    return table


TRAINERS = {
    "xgboost": lambda: xgboost.XGBRegressor(enable_categorical=True, **FEW),
    "lightgbm": lambda: lightgbm.LGBMRegressor(verbose=-1, min_data_per_group=5, **FEW),
}


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_frame_goes_by_name_and_its_categories_are_recoded(trainer):
    live = TRAINERS[trainer]().fit(frame(), SCORE)
    other = frame(("Zug", "Unused", "Geneva", "Bern")).assign(note="text").iloc[:, ::-1]
    model, expected = conch.load(live), live.predict(frame())
    assert np.array_equal(model(other), expected)
    assert np.array_equal(model(other.astype({"pt": "Float64"})), expected)
    with pytest.raises(ValueError, match="there is no column 'phi'"):
        model(other.drop(columns="phi"))
    with pytest.raises(ValueError, match="column 'pt' holds object"):
        model(other.assign(pt="high"))
    with pytest.raises(ValueError, match="two columns 'pt'"):
        model(pd.concat([other, other.pt], axis=1))


def test_a_new_category_is_treated_as_its_trainer_does():
    new = frame().assign(city=pd.Categorical(["Paris"] * len(X)))
    live = TRAINERS["lightgbm"]().fit(frame(), SCORE)
    assert np.array_equal(conch.load(live)(new), live.predict(new))
    with pytest.raises(ValueError, match="trained on 2 categorical columns"):
        conch.load(live)(frame().astype({"layer": int}))
    with pytest.raises(ValueError, match="column 'city' has the category 'Paris'"):
        conch.load(TRAINERS["xgboost"]().fit(frame(), SCORE))(new)


@pytest.mark.parametrize("target", ["real", "three"])
def test_histogram_boosting_takes_its_categories(target):
    is_real = target == "real"
    kind = getattr(ensemble, f"HistGradientBoosting{'Regressor' if is_real else 'Classifier'}")

    def check(live, rows):
        model = pickle.loads(pickle.dumps(conch.load(live)))
        expected = live.predict(rows) if is_real else live.predict_proba(rows)
        for _ in range(2):  # a second call may go the short way
            np.testing.assert_allclose(model(rows), expected, rtol=1e-6)

    live = kind(max_iter=7).fit(frame(), TARGETS[target])
    assert any(each[0].nodes["is_categorical"].any() for each in live._predictors)
    check(live, frame(("Zug", "Unused", "Geneva", "Bern")))
    check(live, frame().assign(city=pd.Categorical(["Paris", "Zug"] * (len(X) // 2))))

    rows = HOLES.copy()
    rows[:, 1], rows[:, 3] = rows[:, 1].round(), TARGETS["three"] * 1000 - 0.5
    live = kind(max_iter=7, categorical_features=[1, 3]).fit(rows, TARGETS[target])
    rows[::3, 3], rows[::5, 1] = 1, 77
    check(live, rows)
    ragged = conch.Ragged(rows, np.full((len(rows), 1), rows.shape[1]))
    assert np.array_equal(conch.load(live)(ragged), conch.load(live)(rows))


@pytest.mark.parametrize(
    "values",
    [["a", None, "b"], ["a", None, np.nan], [True, None, False], [np.nan] * 3, [2, 0.5, np.nan]],
    ids=str,
)
def test_what_is_missing_among_categories_is_as_in_scikit_learn(values, tmp_path):
    column = pd.Series(np.array(values, object)[TARGETS["three"]], dtype=object)
    table = pd.DataFrame({"x": X[:, 3], "c": column})
    live = ensemble.HistGradientBoostingRegressor(max_iter=3, categorical_features=["c"])
    model, expected = conch.load(live.fit(table, SCORE + X[:, 3])), live.predict(table)
    for each in table, table.to_numpy(), table.to_numpy().tolist():
        np.testing.assert_allclose(model(each), expected, rtol=1e-6)
    if None in values and np.nan not in values:  # Parquet has one way to say both
        np.testing.assert_allclose(model(pyarrow.table(table)), expected, rtol=1e-6)
        table.to_parquet(tmp_path / "in.parquet")
        conch.run_file(model, tmp_path / "in.parquet", tmp_path / "out.npz")
        np.testing.assert_allclose(np.load(tmp_path / "out.npz")["output__0"], expected, rtol=1e-6)


def test_large_integers_are_rounded_where_lightgbm_rounds_them():
    rows = 2**24 + RANDOM.integers(0, 40, (400, 2))
    live = lightgbm.LGBMRegressor(verbose=-1, **FEW).fit(rows, rows[:, 0] % 40)
    assert (live.predict(rows) != live.predict(pd.DataFrame(rows))).any()
    for each in rows, pd.DataFrame(rows, columns=live.feature_name_):
        assert np.array_equal(conch.load(live)(each), live.predict(each))
    for each in rows.tolist(), list(rows), {"input__0": rows}, ak.Array(rows):
        assert np.array_equal(conch.load(live)(each), live.predict(rows))


def test_a_pickle_of_version_1_opens():
    live = xgboost.XGBClassifier(**FEW).fit(X, TARGETS["two"])
    rebuild, arguments, state = conch.load(live).__reduce__()
    del state["traits"]["categories"]
    model = rebuild(*arguments)
    model.__setstate__(state | {"format_version": 1})
    assert np.array_equal(model.predict(X), live.predict(X))


def test_categories_are_refused_if_the_model_stores_none():
    numbers = frame().drop(columns="city").astype({"layer": int})
    live = ensemble.RandomForestRegressor(**FEW).fit(numbers, SCORE)
    np.testing.assert_allclose(conch.load(live)(numbers.iloc[:, ::-1]), live.predict(numbers))
    with pytest.raises(ValueError, match="column 'layer' is categorical"):
        conch.load(live)(frame())


def test_without_names_columns_go_by_position():
    live = xgboost.XGBRegressor(**FEW).fit(X, SCORE)
    assert np.array_equal(conch.load(live)(pd.DataFrame(X, columns=[*"edcba"])), live.predict(X))
    with pytest.raises(ValueError, match="does not name its 5 features.*there are 4"):
        conch.load(live)(pd.DataFrame(X[:, :4]))


def test_categories_are_recoded_or_refused_in_every_kind_of_table(tmp_path):
    table = frame()
    live, other = (train().fit(frame(), SCORE) for train in TRAINERS.values())
    model, expected = conch.load(live), live.predict(table)
    plain = {name: np.asarray(column) for name, column in table.items()}
    arrow = pyarrow.Table.from_pandas(table.iloc[:, ::-1])
    for each in dict(table), plain, ak.Array(arrow.to_pydict()), arrow:
        assert np.array_equal(model(each), expected)
    assert model(table.iloc[5, ::-1]) == expected[5]
    table.to_parquet(tmp_path / "in.parquet")
    conch.run_file(model, tmp_path / "in.parquet", tmp_path / "out.root", keep="pt,layer")
    assert conch.compare(
        tmp_path / "out.root", {"pt": table.pt, "layer": plain["layer"], "output__0": expected}
    )
    with pytest.raises(ValueError, match="pass a data frame that has them"):
        conch.load(other)(plain)


def test_an_estimator_does_not_pass_other_scores_off_as_probabilities():
    live = xgboost.XGBClassifier(**FEW).fit(X, TARGETS["two"])
    for options in {"parameters": {"raw_score": True}}, {"outputs": "treeshap_output"}:
        with pytest.raises(ValueError, match="call the model itself"):
            conch.load(live, **options).predict_proba(X)


@pytest.mark.parametrize(
    "kind", [ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier]
)
def test_gradient_boosting_that_stopped_early_has_fewer_trees_than_asked(kind):
    live = kind(n_iter_no_change=1, learning_rate=1, random_state=0).fit(X, TARGETS["three"])
    assert live.n_estimators_ < live.n_estimators
    np.testing.assert_allclose(conch.load(live).predict(X), live.predict(X), atol=1e-6)
    assert live.n_estimators == 100


def test_a_setting_after_the_fit_drops_no_trees():
    live = ensemble.RandomForestRegressor(**FEW).fit(X, SCORE).set_params(n_estimators=2)
    np.testing.assert_allclose(conch.load(live)(X), live.predict(X), atol=1e-6)


def test_a_regressor_with_softmax_gives_classes():
    live = xgboost.XGBRegressor(objective="multi:softmax", num_class=3, **FEW)
    live.fit(X, TARGETS["three"])
    assert np.array_equal(conch.load(live).predict(X), live.predict(X))


def test_lightgbms_shortcut_in_prediction_gets_a_warning():
    live = lightgbm.LGBMClassifier(pred_early_stop=True, verbose=-1, **FEW).fit(X, TARGETS["two"])
    with pytest.warns(UserWarning, match="ignores pred_early_stop"):
        conch.load(live)


def test_a_frame_under_the_inputs_name_still_goes_by_name():
    table = frame().drop(columns="city")
    live = TRAINERS["xgboost"]().fit(table, SCORE)
    model, expected, backwards = conch.load(live), live.predict(table), table.iloc[:, ::-1]
    assert np.array_equal(model(input__0=backwards), expected)
    assert np.array_equal(model(input__0=pyarrow.table(backwards)), expected)
    assert model(input__0=backwards.iloc[5]) == expected[5]


@pytest.mark.parametrize(
    ("kind", "grower", "method"),
    [
        (ensemble.HistGradientBoostingClassifier, TreeGrower, "grow"),
        (ensemble.HistGradientBoostingRegressor, TreeGrower, "grow"),
        (ensemble.GradientBoostingClassifier, tree.DecisionTreeRegressor, "fit"),
    ],
)
def test_a_fit_that_was_interrupted_is_refused(monkeypatch, kind, grower, method):
    grow, left = getattr(grower, method), iter(range(4))

    def grow_a_few(*arguments, **keywords):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return grow(*arguments, **keywords)

    monkeypatch.setattr(grower, method, grow_a_few)
    with pytest.raises(KeyboardInterrupt):
        (live := kind()).fit(X, TARGETS["three"])
    with pytest.raises(conch.InvalidError, match="lacks some of its trees"):
        conch.load(live)


def test_trees_that_disagree_on_the_classes_are_refused():
    boosted = ensemble.GradientBoostingClassifier(**BOOSTED).fit(X, TARGETS["three"])
    boosted.estimators_ = boosted.estimators_[:, :2]
    forest = ensemble.RandomForestClassifier(warm_start=True, **FEW).fit(X, TARGETS["three"])
    for live in boosted, forest.set_params(n_estimators=9).fit(X, TARGETS["two"]):
        with pytest.raises(conch.InvalidError, match=type(live).__name__):
            conch.load(live)


def test_the_loss_is_that_of_the_fit():
    regressor = ensemble.HistGradientBoostingRegressor(max_iter=4, loss=loss.HalfPoissonLoss())
    regressor.fit(X, TARGETS["real"])
    for live in regressor, copy.copy(regressor).set_params(loss="squared_error"):
        np.testing.assert_allclose(conch.load(live)(X), live.predict(X), atol=1e-6)
    live = ensemble.HistGradientBoostingClassifier(max_iter=4, loss=loss.ExponentialLoss())
    live.fit(X, TARGETS["two"])
    np.testing.assert_allclose(conch.load(live).predict_proba(X), live.predict_proba(X), atol=1e-6)
    with pytest.raises(conch.InvalidError, match="the loss HalfBinomialLoss"):
        conch.load(regressor.set_params(loss=loss.HalfBinomialLoss()).fit(X, TARGETS["two"]))
