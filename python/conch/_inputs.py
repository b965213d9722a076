"""Whatever a caller passes, as the model's columns."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _ragged, _tables
from ._dtypes import Array
from ._errors import InvalidError
from ._ragged import Column, Ragged
from ._signature import Signature, Tensor


class Inputs(NamedTuple):
    columns: dict[str, Column]
    awkward: bool = False  # then so are the outputs
    levels: list[Array] | None = None  # the lists that a table's rows came from
    has_lists: bool = False  # whose lengths may vary, though in this call they may be alike


def _is(value: object, module: str, name: str) -> bool:
    """Without importing the module: whoever has such a value has done that."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _as_frame(signature: Signature, data: Any) -> Any:
    """Leaves alone what is not like one."""
    if (
        _is(data, "pandas", "Series")
        and signature.feature_names
        and data.index.inferred_type == "string"
    ):
        return data.to_frame().T  # a frame's row
    if hasattr(type(data), "schema") and hasattr(data, "to_pandas"):  # of Arrow or Polars
        return _tables.frame_with_none(data) if signature.recodes_arrays else data.to_pandas()
    return data


def gather(signature: Signature, data: Any) -> Inputs:
    if signature.table and isinstance(data, Mapping):
        frame = _as_frame(signature, data.get(signature.table.name))
        data = frame if _is(frame, "pandas", "DataFrame") else data  # its names still count
    data = _as_frame(signature, data)
    if _is(data, "pandas", "DataFrame"):
        if signature.table:
            return Inputs({signature.table.name: _tables.from_frame(signature, data)})
        data = dict(data.items())
    elif _is(data, "awkward", "Array") and data.fields:
        from . import _awkward

        data = _awkward.fields_of(data)
    elif isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    elif not isinstance(data, Mapping):
        if not signature.sole:
            raise InvalidError(f"name the inputs, which are {', '.join(signature.inputs)}")
        data = {signature.sole.name: data}

    if signature.table and signature.table.name not in data:
        return _gather_table(signature, data)
    columns = {}
    for name, tensor in signature.inputs.items():
        if name in data:
            columns[name] = _column_of(signature, tensor, data[name])
        elif not tensor.optional:
            raise InvalidError(f"input '{name}' is missing")
    if not (awkward := [name for name in columns if _is(data[name], "awkward", "Array")]):
        return Inputs(columns)
    from ._awkward import dims_of

    varying = (name for name in awkward if -1 in signature.inputs[name].shape[1:])
    return Inputs(columns, True, has_lists=any(-1 in dims_of(data[name]) for name in varying))


def _gather_table(signature: Signature, data: Mapping[str, Any]) -> Inputs:
    assert signature.table
    chosen = {label: data[label] for label in _tables.choose(signature, list(data))}
    if not any(_is(column, "awkward", "Array") for column in chosen.values()):
        flat = {
            label: each if _is(each, "pandas", "Series") else _array_of(each, f"column {label!r}")
            for label, each in chosen.items()
        }
        return Inputs({signature.table.name: _tables.stack(signature, flat)})
    from . import _awkward

    levels, flat = _awkward.flatten_table(chosen)
    return Inputs({signature.table.name: _tables.stack(signature, flat)}, True, levels)


def _array_of(value: Any, what: str) -> Array:
    if _is(value, "pandas", "Series"):
        return _tables.from_series(value)
    try:
        has_masks = isinstance(value, list | tuple) and any(
            _is(each, "numpy.ma", "MaskedArray") for each in value
        )
        array: Array = np.ma.stack(value) if has_masks else np.asanyarray(value)
    except (ValueError, TypeError) as error:
        raise InvalidError(f"{what} is not an array: {error}") from None
    if array.dtype == object and not array.ndim and array[()] is value:  # NumPy only wrapped it
        is_sparse = hasattr(value, "toarray")
        advice = "; make it dense, for XGBoost with NaN where it has no entry" * is_sparse
        raise InvalidError(f"{what} must be an array, not {type(value).__name__}{advice}")
    return array


def _from_list(signature: Signature, tensor: Tensor, value: Any, what: str) -> Column:
    """Python's numbers have no width, so they are rounded as text in a file is."""
    if tensor.dtype == object or signature.recodes_arrays:  # whose rows may mix words and numbers
        return np.array(value, object)
    rounds = tensor.dtype.kind == "f" and not signature.also_takes

    def convert(items: Any) -> Array:
        array = _array_of(items, what)
        has_own_type = any(isinstance(item, np.ndarray) for item in (items, *_first_of(items)))
        is_plain = array.dtype.kind in "biuf" and not has_own_type
        return array.astype(tensor.dtype) if rounds and is_plain else array

    if signature.batched and -1 in tensor.shape[1:] and isinstance(value, list | tuple) and value:
        entries = [_tables.unmask(convert(entry), signature.is_forest, what) for entry in value]
        if len({entry.shape for entry in entries}) > 1 or not entries[0].size:
            return _ragged.from_entries(entries, tensor.shape[1:], what)
    return convert(value)


def _first_of(items: Any) -> Any:
    return items[:1] if isinstance(items, list | tuple) else ()


def _column_of(signature: Signature, tensor: Tensor, value: Any) -> Column:
    what = f"input '{tensor.name}'"
    if _is(value, "awkward", "Array"):
        from . import _awkward

        value = _awkward.to_column(value, tensor.shape[1:], what, signature.is_forest)
    elif isinstance(value, list | tuple | float | str | bytes):
        value = _from_list(signature, tensor, value, what)
    if isinstance(value, Ragged):
        if not (signature.is_forest and len(value) and (value.shapes == value.shapes[0]).all()):
            return value
        value = value.values.reshape(len(value), *value.shapes[0])
    array = _tables.unmask(_array_of(value, what), signature.is_forest, what)
    if array.ndim == len(tensor.shape) - 1:
        if tensor.shape[-1] == 1:
            array = array[..., np.newaxis]
        elif signature.table:
            array = array[np.newaxis] if array.size else array.reshape(0, max(tensor.shape[1], 0))
    pairs = zip(array.shape, tensor.shape, strict=False)
    if array.ndim != len(tensor.shape) or any(wanted not in (-1, has) for has, wanted in pairs):
        raise InvalidError(f"{what} has the shape {array.shape}; the model takes {tensor.shape}")
    if signature.recodes_arrays:
        return _tables.from_array(signature, array)
    is_rounded = signature.rounds_arrays and array.dtype.kind in "iuf" and array.dtype != np.float64
    return array.astype(np.float32) if is_rounded else array
