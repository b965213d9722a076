"""Named columns as the one table that a forest or a simple network takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _categories, _dtypes
from ._dtypes import Array
from ._errors import InvalidError
from ._signature import Signature


def choose(signature: Signature, present: Sequence[Any]) -> list[Any]:
    """Those of a table's columns that the model takes, in its order."""
    assert signature.table
    if not signature.feature_names:
        width = signature.table.shape[1]
        if width not in (-1, len(present)):
            raise InvalidError(
                f"the model does not name its {width} features, so it takes just that many "
                f"columns, in order; there are {len(present)}"
            )
        return list(present)
    # LightGBM saves a name with underscores for its spaces.
    labels = {str(label).replace(" ", "_"): label for label in present}
    labels |= {str(label): label for label in present}
    if missing := [name for name in signature.feature_names if name not in labels]:
        more = f", and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise InvalidError(f"there is no column {', '.join(map(repr, missing[:5]))}{more}")
    return [labels[name] for name in signature.feature_names]


def stack(signature: Signature, given: Mapping[Any, Any]) -> Array:
    """Of arrays or pandas' series, in the model's order. A masked value is a missing one."""
    assert signature.table
    codes = _categories.recode(signature, given)
    columns = {
        label: codes[label]
        if label in codes
        else each
        if isinstance(each, np.ndarray)
        else from_series(each)
        for label, each in given.items()
    }
    dtypes = [column.dtype for column in columns.values()]
    dtype = _dtypes.dtype_of(signature.type_for(signature.table.name, dtypes))
    rows = len(np.atleast_1d(next(iter(columns.values()), ())))
    table = np.empty((rows, len(columns)), dtype)
    for place, (label, column) in enumerate(columns.items()):
        what = f"column {label!r}"
        if column.shape != (rows,):
            raise InvalidError(f"{what} has the shape {column.shape}, not ({rows},)")
        table[:, place] = _dtypes.exactly(unmask(column, True, what), dtype, what)
    return table


def unmask(array: Array, takes_nan: bool, what: str) -> Array:
    if type(array) is np.ndarray or not np.ma.is_masked(array):
        return np.asarray(array)
    if not takes_nan:
        raise InvalidError(f"{what} has missing values, which this model cannot take")
    if array.dtype.kind not in "biuf":
        raise InvalidError(f"{what} has missing values, and is not of numbers, which have NaN")
    values = np.ma.filled(array, 0)
    if values.dtype.kind != "f":
        values = _dtypes.exactly(values, np.dtype(np.float64), what)
    return np.where(np.ma.getmaskarray(array), values.dtype.type("nan"), values)


def from_array(signature: Signature, array: Array) -> Array:
    """For a model that recodes one. In an array of objects, each column has a type of its own."""
    columns = dict(enumerate(array.T))
    if array.dtype == object:
        for place, categories in enumerate(signature.categories["by_value"]):
            if categories is None:
                numbers = [np.nan if each is None else each for each in columns[place]]
                columns[place] = np.array(numbers)
    return stack(signature, columns)


def frame_with_none(table: Any) -> Any:
    """Of Arrow or Polars. A null among words stays None, which scikit-learn may know."""
    frame = table.to_pandas()
    if not frame.columns.is_unique:
        return frame
    for label, series in frame.items():
        if series.dtype == "str" and series.hasnans:
            frame[label] = series.astype(object).where(series.notna(), None)
    return frame


def from_frame(signature: Signature, frame: Any) -> Array:
    if signature.feature_names:
        labels = choose(signature, frame.columns)
        if doubled := set(frame.columns[frame.columns.duplicated()]).intersection(labels):
            raise InvalidError(f"there are two columns {doubled.pop()!r}")
        series = {label: frame[label] for label in labels}
    else:
        choose(signature, frame.columns)
        unique = frame.columns.is_unique
        series = {label if unique else i: each for i, (label, each) in enumerate(frame.items())}
    return stack(signature, series)


def from_series(series: Any) -> Array:
    if _categories.is_categorical(series):
        raise InvalidError(
            f"column {series.name!r} is categorical, and the model stores no categories for it; "
            "pass the codes that it was trained with"
        )
    if series.dtype == object:
        series = series.where(series.notna(), np.nan).infer_objects()
    plain = getattr(series.dtype, "numpy_dtype", None)  # of pandas' nullable types
    if plain is None or plain.kind not in "biuf":
        return np.asarray(series)
    return np.ma.MaskedArray(series.to_numpy(plain, na_value=plain.type(0)), series.isna())
