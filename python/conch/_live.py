"""Models that are still their trainers' objects."""

import json
import warnings
from typing import Any, NamedTuple

import numpy as np

from ._dtypes import Array
from ._errors import InvalidError
from ._inputs import Inputs
from ._model import Model


class Export(NamedTuple):
    """A live model as a file, and what the file cannot say."""

    file_name: str
    content: bytes
    options: list[str] = []
    classes: Array | None = None
    feature_names: list[str] | None = None
    missing: float | None = None  # a value that counts as NaN
    has_many_labels: bool = False  # each output is a decision of its own
    outlier_above: float | None = None  # an isolation forest's limit on its score
    categories: list[list[Any] | None] | None = None  # of each feature that has them


class Estimator(Model):
    """A model from one with scikit-learn's interface, whose methods it keeps."""

    __module__ = "conch"

    def _learn(self, traits: dict[str, Any]) -> None:
        self._traits = traits
        if traits["feature_names"]:
            self._signature.feature_names = traits["feature_names"]
        if traits.get("categories"):  # pickles of version 1 have none
            self._signature.categories = {"by_value": traits["categories"]}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"traits": self._traits}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._learn(state["traits"])

    def _takes_arrays_as_they_are(self) -> bool:
        return self._traits["missing"] is None and super()._takes_arrays_as_they_are()

    def _gather(self, data: Any) -> Inputs:
        inputs = super()._gather(data)
        if self._traits["missing"] is not None:
            for name, rows in inputs.columns.items():
                with np.errstate(over="ignore"):
                    rounded = np.asarray(rows, np.float32)
                missing = rounded == np.float32(self._traits["missing"])
                inputs.columns[name] = np.where(missing, np.float32("nan"), rounded)
        return inputs

    @property
    def classes_(self) -> Array:
        if self._traits["classes"] is None:
            raise AttributeError("only a classifier has classes")
        return np.asarray(self._traits["classes"])

    def _scores(self, rows: Any) -> Array:
        if not self._traits["answers_as_trained"]:
            raise InvalidError(
                "with raw scores, other outputs or a custom objective, call the model itself"
            )
        scores = self(rows)
        if not isinstance(scores, np.ndarray) and scores.ndim > 1 and "var" in str(scores.type):
            raise InvalidError("for lists of rows, call the model itself")
        return np.asarray(scores)

    def predict_proba(self, rows: Any) -> Array:
        if self._traits["classes"] is None:
            raise InvalidError("only a classifier gives probabilities")
        scores = self._scores(rows)
        if scores.ndim > 1:
            return scores
        return np.stack([scores] if len(self.classes_) == 1 else [1 - scores, scores], axis=1)

    def predict(self, rows: Any) -> Array:
        if self._traits["outlier_above"] is not None:
            return np.where(self._scores(rows) > self._traits["outlier_above"], -1, 1)
        if self._traits["classes"] is None:
            return self._scores(rows)
        if self._traits["has_many_labels"]:
            return np.asarray(self.classes_[(self._scores(rows) > 0.5).astype(int)])
        return np.asarray(self.classes_[self.predict_proba(rows).argmax(axis=1)])


def _export_xgboost(live: Any) -> Export:
    if not hasattr(live, "get_booster"):
        return Export("xgboost.ubj", bytes(live.save_raw("ubj")))
    booster = live.get_booster()
    options = ["set=max_rounds=best"] if booster.attr("best_iteration") else []
    learner = json.loads(booster.save_config())["learner"]
    classes = getattr(live, "classes_", None)
    if classes is not None and learner["objective"]["name"] == "multi:softmax":
        options.append("set=predict_proba=true")
    missing = None if live.missing is None or np.isnan(live.missing) else float(live.missing)
    many = int(learner["learner_model_param"]["num_target"]) > 1
    content = bytes(booster.save_raw("ubj"))
    return Export("xgboost.ubj", content, options, classes, missing=missing, has_many_labels=many)


def _export_lightgbm(live: Any) -> Export:
    booster = live.booster_ if hasattr(live, "get_params") else live  # which says if it is unfitted
    classes = getattr(live, "classes_", None)
    if getattr(live, "pred_early_stop", False):
        warnings.warn("conch ignores pred_early_stop, and runs every tree", stacklevel=5)
    return Export("model.txt", booster.model_to_string().encode(), classes=classes)


def _export(live: Any) -> Export:
    libraries = {kind.__module__.partition(".")[0] for kind in type(live).__mro__}
    if "xgboost" in libraries and (hasattr(live, "get_booster") or hasattr(live, "save_raw")):
        return _export_xgboost(live)
    if "lightgbm" in libraries and hasattr(type(live), "predict"):
        return _export_lightgbm(live)
    if "sklearn" in libraries:
        from ._sklearn import export

        return export(live)
    raise TypeError(
        "conch.load takes a path, or a model of XGBoost, LightGBM or scikit-learn, "
        f"and not {type(live).__name__}"
    )


def load_live(live: Any, options: list[str]) -> Model:
    while "best_estimator_" in getattr(live, "__dict__", ()):  # a search answers with its winner
        live = live.best_estimator_
    export = _export(live)
    model = Model.__new__(Estimator if hasattr(live, "get_params") else Model)
    model._open(export.file_name, [*export.options, *options], export.content)
    if isinstance(model, Estimator):
        traits = {key: getattr(export, key) for key in Export._fields[3:]}
        changed = any(each.startswith(("outputs=", "set=raw_score=true")) for each in options)
        is_custom = export.classes is not None and callable(getattr(live, "objective", None))
        model._learn(traits | {"answers_as_trained": not changed and not is_custom})
    return model
