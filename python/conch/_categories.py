"""A column's categories as the codes that a forest was trained with."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._dtypes import Array
from ._errors import InvalidError
from ._signature import Signature


def is_categorical(column: Any) -> bool:
    return str(column.dtype) == "category"


def recode(signature: Signature, columns: Mapping[Any, Any]) -> dict[Any, Array]:
    """Those of the model's columns, arrays or pandas' series, that it has categories for."""
    # LightGBM stores a list for each categorical column, and the others one for each feature.
    if "by_column" in signature.categories:
        lists = signature.categories["by_column"]
        labels = [label for label, column in columns.items() if is_categorical(column)]
        if len(labels) != len(lists):
            raise InvalidError(
                f"the model was trained on {len(lists)} categorical columns, not on {labels}; "
                "pass a data frame that has them, or one array with their codes"
            )
        stored = dict(zip(labels, lists, strict=True))
    else:
        lists = next(iter(signature.categories.values()), [])
        stored = dict(zip(columns, lists, strict=False))
    strict = "by_feature" in signature.categories
    return {
        label: _codes(label, columns[label], each, strict)
        for label, each in stored.items()
        if each is not None and (each or not strict)  # XGBoost's list for a number is empty
    }


def _distinct(column: Any) -> tuple[list[Any], Array]:
    """Its values, and each row's place among them; -1 where it is missing."""
    if hasattr(column, "isna"):
        categorical = column.astype("category").cat
        return list(categorical.categories), np.asarray(categorical.codes)
    present = ~np.ma.getmaskarray(column)
    array, all_places = np.asarray(column), np.full(column.shape, -1)
    if array.dtype != object:
        present &= array == array
        values, all_places[present] = np.unique(array[present], return_inverse=True)
        return values.tolist(), all_places
    places: dict[Any, int] = {}
    for row in np.flatnonzero(present):
        if not _is_missing(array[row]):
            all_places[row] = places.setdefault(array[row], len(places))
    return list(places), all_places


def _is_missing(value: object) -> bool:
    same = value == value  # of pandas' NA, even that is NA
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def _find_none(column: Any) -> Array:
    """What Arrow and Awkward call None, which is masked here, and Python's own."""
    if isinstance(column, np.ma.MaskedArray):
        return np.asarray(np.ma.getmaskarray(column) | _find_none(column.data))
    return np.array([each is None for each in np.asarray(column, object)], bool)


def _codes(label: object, column: Any, stored: list[Any], strict: bool) -> Array:
    """As with the trainers, a new category is an error for XGBoost, and else missing."""
    if any("\ufffd" in str(name) for name in stored):
        raise InvalidError(
            f"XGBoost garbled the categories of column {label!r}, which are not ASCII, when it "
            "saved them; pass one array with their codes"
        )
    values, places = _distinct(column)
    known = {name: code for code, name in enumerate(stored)}
    codes = np.array([*(known.get(value, -1) for value in values), -1], np.int32)[places]
    if None in known:
        codes[_find_none(column)] = known[None]
    if strict and (unknown := places[(codes < 0) & (places >= 0)]).size:
        raise InvalidError(
            f"column {label!r} has the category {values[unknown[0]]!r}, which the model lacks"
        )
    return np.ma.MaskedArray(codes, codes < 0)
