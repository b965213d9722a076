"""scikit-learn's forests as Treelite checkpoints, mended where its importer loses something."""

import copy
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._dtypes import Array
from ._errors import InvalidError, need
from ._live import Export

_HISTOGRAMS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
_BOOSTED = (*_HISTOGRAMS, ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_SUPPORTED = (
    *_BOOSTED,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.IsolationForest,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    tree.BaseDecisionTree,
)
_CLASSIFIERS_LINKS = ("LogitLink", "HalfLogitLink", "MultinomialLogit")
_REGRESSORS_LINKS = ("IdentityLink", "LogLink")


def export(live: Any) -> Export:
    kind = type(live).__name__
    if isinstance(live, Pipeline):
        raise TypeError(
            "conch.load takes a pipeline's last step, pipeline[-1], whose rows are "
            "pipeline[:-1].transform(rows)"
        )
    if not isinstance(live, _SUPPORTED):
        raise TypeError(f"conch.load takes scikit-learn's trees and forests, and not {kind}")
    check_is_fitted(live)
    if is_classifier(live) and getattr(live, "n_outputs_", 1) > 1:
        raise InvalidError(f"a {kind} with several outputs is not supported")
    forest = _as_forest(live) if isinstance(live, tree.BaseDecisionTree) else live
    _check_rounds(forest, kind)
    link = _link_of(live, kind)
    categories = None
    if getattr(live, "is_categorical_", None) is not None:
        forest, categories = _take_out_categories(live)
    forest = copy.copy(forest)
    if isinstance(live, _HISTOGRAMS):
        forest.loss = "squared_error"  # Treelite takes only a name; _mend_link follows
    else:
        # Treelite reads this many trees, however many an early stop or a later setting has left.
        forest.n_estimators = len(forest.estimators_)
    treelite = need("treelite", "sklearn")
    try:
        checkpoint = treelite.sklearn.import_model(forest)
    except (treelite.TreeliteError, NotImplementedError, ValueError, AssertionError) as error:
        raise InvalidError(f"this {kind} is not supported: {error}") from error
    if not isinstance(live, _HISTOGRAMS):
        _mend_trees(checkpoint, forest)
    _mend_link(checkpoint, link)
    names = getattr(live, "feature_names_in_", None)
    return Export(
        "checkpoint.tl",
        checkpoint.serialize_bytes(),
        classes=getattr(live, "classes_", None),
        feature_names=None if names is None else list(names),
        outlier_above=-live.offset_ if isinstance(live, ensemble.IsolationForest) else None,
        categories=categories,
    )


def _check_rounds(forest: Any, kind: str) -> None:
    """Treelite reads a tree for each round and class, whether it is there or not."""
    rounds = getattr(
        forest, "_predictors" if isinstance(forest, _HISTOGRAMS) else "estimators_", []
    )
    is_whole = len(rounds) > 0
    if isinstance(forest, _BOOSTED):
        classes = len(getattr(forest, "classes_", ()))
        width = classes if classes > 2 else 1
        is_whole &= all(len(trees) == width and None not in list(trees) for trees in rounds)
    if not is_whole:
        raise InvalidError(
            f"this {kind} lacks some of its trees, as after a fit that failed or was interrupted"
        )


def _link_of(live: Any, kind: str) -> str | None:
    """That of the fit. The setting `loss` may be an object, or have changed since."""
    if not isinstance(live, _BOOSTED):
        return None
    link = type(live._loss.link).__name__
    if link not in (_CLASSIFIERS_LINKS if is_classifier(live) else _REGRESSORS_LINKS):
        raise InvalidError(f"a {kind} with the loss {type(live._loss).__name__} is not supported")
    return link


def _as_forest(single: Any) -> Any:
    kind = (
        ensemble.RandomForestClassifier if is_classifier(single) else ensemble.RandomForestRegressor
    )
    forest = kind(n_estimators=1)
    vars(forest).update(
        {key: copy.copy(each) for key, each in vars(single).items() if key[-1] == "_"}
    )
    forest.estimators_ = [single]
    return forest


def _take_out_categories(live: Any) -> tuple[Any, list[list[Any] | None]]:
    """A copy that takes codes, and each feature's categories. Treelite knows only integers, and
    would not treat a new category as missing."""
    coded = copy.copy(live)
    coded._preprocessor = copy.deepcopy(live._preprocessor)
    encoder = coded._preprocessor.named_transformers_["encoder"]
    categories: list[list[Any] | None] = [None] * len(live.is_categorical_)
    for place, feature in enumerate(np.flatnonzero(live.is_categorical_)):
        # To scikit-learn NaN is missing, and None a category like any other.
        known = [each for each in encoder.categories_[place].tolist() if each == each]
        categories[feature], encoder.categories_[place] = known, np.arange(len(known))
    return coded, categories


def _mend_trees(checkpoint: Any, forest: Any) -> None:
    for index, estimator in enumerate(np.ravel(np.array(forest.estimators_, object))):
        fields, nodes = checkpoint.get_tree_accessor(index), estimator.tree_
        if not np.array_equal(fields.get_field("cleft"), nodes.children_left):
            raise InvalidError("this version of Treelite numbers a tree's nodes in another way")
        fields.set_field("default_left", nodes.missing_go_to_left.astype(np.uint8))
        fields.set_field("threshold", _as_if_rounded(nodes.threshold))


def _as_if_rounded(thresholds: Array) -> Array:
    """These trees round a value to float32 first. Gives the largest float64 that goes left."""
    with np.errstate(over="ignore", invalid="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32("-inf")), below)
        middle = (below.astype(np.float64) + np.nextafter(below, np.float32("inf"))) / 2
        return np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))


def _mend_link(checkpoint: Any, link: str | None) -> None:
    header = checkpoint.get_header_accessor()
    if link == "LogLink":
        header.set_field("postprocessor", "exponential")
    elif link == "HalfLogitLink":
        header.set_field("sigmoid_alpha", np.array([2], np.float32))
