"""Awkward Arrays to and from columns. The record `Hit` with the field `x` is the tensor `Hit_x`."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import awkward as ak
import numpy as np

from . import _tables
from ._dtypes import Array
from ._errors import InvalidError
from ._ragged import Column, Ragged


def fields_of(array: Any, prefix: str = "") -> dict[str, Any]:
    """Every field that is not a record itself, by its tensor's name."""
    found: dict[str, Any] = {}
    for field in array.fields:
        inner = array[field]
        found |= fields_of(inner, f"{prefix}{field}_") if inner.fields else {prefix + field: inner}
    return found


def to_numpy(array: Any, what: str) -> Array:
    """Of an array without lists. None becomes a masked value."""
    try:
        values: Array = ak.to_numpy(array)
    except (ValueError, TypeError) as error:
        raise InvalidError(f"{what} has the type {array.type}, which is no tensor's") from error
    return values


def peel(array: Any, what: str) -> tuple[list[Array], Any]:
    """The lengths of its lists, level by level, and what they hold."""
    levels = []
    while array.ndim > 1:
        if isinstance(array.layout, ak.contents.ListOffsetArray):  # as most are; this is far faster
            offsets = np.asarray(array.layout.offsets, np.int64)
            levels.append(np.diff(offsets))
            array = ak.Array(array.layout.content[offsets[0] : offsets[-1]])
            continue
        lengths = ak.to_numpy(ak.num(array, axis=1))
        if np.ma.is_masked(lengths):
            raise InvalidError(f"{what} has None in place of a list")
        levels.append(np.asarray(lengths))
        array = ak.flatten(array, axis=1)
    return levels, array


def to_column(array: Any, dims: Sequence[int], what: str, takes_nan: bool = False) -> Column:
    """`dims` are one entry's, for the axes that empty lists leave unknown."""
    levels, leaves = peel(array, what)
    values = _tables.unmask(to_numpy(leaves, what), takes_nan, what)
    shapes = np.zeros((len(array), max(len(levels), 0 if values.size else len(dims))), np.int64)
    shapes[:, : len(dims)] = np.maximum(dims, 0)[: shapes.shape[1]]
    lists = np.ones(len(array), np.int64)  # of each entry, at this level
    for axis, lengths in enumerate(levels):
        shapes[lists > 0, axis] = lengths[(lists.cumsum() - lists)[lists > 0]]
        if (np.repeat(shapes[:, axis], lists) != lengths).any():
            raise InvalidError(f"{what} has an entry whose lists differ in length")
        lists = lists * shapes[:, axis]
    if not shapes.shape[1]:
        return values
    if len(array) and (shapes == shapes[0]).all():
        return values.reshape(len(array), *shapes[0])
    return Ragged(values, shapes)


def from_column(column: Column, dims: Sequence[int] = ()) -> Any:
    """An axis is regular if `dims`, which are one entry's, fix it."""
    if not isinstance(column, Ragged):
        return ak.Array(_to_layout(column))
    shapes, layout = column.shapes, _to_layout(column.values)
    for axis in reversed(range(shapes.shape[1])):
        lists = shapes[:, :axis].prod(axis=1)
        if dims and dims[axis] > 0:
            layout = ak.contents.RegularArray(layout, dims[axis])
        else:
            layout = as_lists(layout, np.repeat(shapes[:, axis], lists))
    return ak.Array(layout)


def _to_layout(values: Array) -> Any:
    if values.dtype != object:
        return ak.to_layout(values)
    return ak.to_layout(values.tolist() if values.size else values.astype("S1"))  # keeps the type


def from_output(column: Column, dims: Sequence[int] = (), levels: list[Array] | None = None) -> Any:
    """One value for each entry loses its axis, and a table's rows go back into their lists."""
    if not isinstance(column, Ragged) and column.shape[1:] == (1,) and -1 not in dims:
        column = column[:, 0]
    layout = from_column(column, dims).layout
    for lengths in reversed(levels or []):
        layout = as_lists(layout, lengths)
    return ak.Array(layout)


def as_lists(layout: Any, lengths: Array) -> Any:
    offsets = ak.index.Index64(np.concatenate([[0], lengths.cumsum()]))
    return ak.contents.ListOffsetArray(offsets, layout)


def group_steps(steps: Iterable[Mapping[str, Any]]) -> Iterator[Any]:
    """A file has one layout, so the first step settles which collections are lists of records."""
    listed = None
    for step in steps:
        grouped = group(step, listed)
        listed = {field for field in grouped.fields if grouped[field].ndim > 1}
        yield grouped


def group(arrays: Mapping[str, Any], listed: Container[str] | None = None) -> Any:
    """One array of records, in which the tensors of a collection form a record too."""
    collections: dict[str, dict[str, Any]] = {}
    for name, array in arrays.items():
        collection, _, field = name.partition("_")
        if collection and field[:1].isalpha() and collection not in arrays:
            collections.setdefault(collection, {})[field] = array
    fields = {}
    for name, array in arrays.items():
        collection, _, field = name.partition("_")
        members = collections.get(collection, {})
        if field not in members or (len(members) == 1 and not _has_lists(array)):
            fields[name] = array
        elif collection not in fields:
            are_parallel = _are_parallel_lists(list(members.values()))
            is_list = are_parallel if listed is None else collection in listed
            if is_list and not are_parallel:
                raise InvalidError(
                    f"the lists in '{collection}_*' have equal lengths at first but not later, so "
                    "they are not one collection; leave out the odd one, or write an .npz file"
                )
            fields[collection] = ak.zip(members, depth_limit=2 if is_list else 1)
    return ak.zip(fields, depth_limit=1)


def _has_lists(array: Any) -> bool:
    return isinstance(array.type.content, ak.types.ListType) and array.ndim > 1


def _are_parallel_lists(arrays: list[Any]) -> bool:
    if not all(map(_has_lists, arrays)):
        return False
    first, *others = (np.asarray(ak.num(array, axis=1)) for array in arrays)
    return all(np.array_equal(first, lengths) for lengths in others)


def _allows_none(array: Any) -> bool:
    return "?" in str(array.type) or "option[" in str(array.type)


def flatten_table(columns: Mapping[str, Any]) -> tuple[list[Array], dict[str, Array]]:
    """A row for each member of the innermost lists; a value of the event goes to all of them."""
    # Awkward's broadcasting would spread a None to the other columns, and match regular axes from
    # the right.
    peeled = {name: _peel_column(each, f"column {name!r}") for name, each in columns.items()}
    deepest = max((levels for levels, _ in peeled.values()), key=len)
    flat = {}
    for name, (levels, leaves) in peeled.items():
        rows = len(deepest[len(levels)]) if len(levels) < len(deepest) else len(leaves)
        if len(leaves) != rows or not all(map(np.array_equal, levels, deepest)):
            raise InvalidError(f"the lists in {', '.join(columns)} differ in length")
        flat[name] = _to_table_column(leaves, f"column {name!r}")
        for lengths in deepest[len(levels) :]:
            flat[name] = flat[name].repeat(lengths)
    return deepest, flat


def _peel_column(column: Any, what: str) -> tuple[list[Array], Any]:
    refusal = InvalidError(f"{what} must be an array of numbers or strings, one for each entry")
    if isinstance(column, str | bytes):  # Awkward would read it as JSON
        raise refusal
    try:
        array = ak.Array(column)
    except (ValueError, TypeError) as error:
        raise refusal from error
    return peel(array, what)


def _to_table_column(leaves: Any, what: str) -> Array:
    """Awkward can mask numbers, but not words."""
    if not _allows_none(leaves):
        return to_numpy(leaves, what)
    missing, present = np.asarray(ak.is_none(leaves)), to_numpy(ak.drop_none(leaves), what)
    values = np.zeros(len(leaves), present.dtype)
    values[~missing] = present
    return np.ma.MaskedArray(values, missing)


def dims_of(array: Any) -> list[int]:
    """Of one entry, by the array's type: -1 for lists, even where they happen to be alike."""
    dims: list[int] = []
    inner = array.type.content
    while len(dims) < array.ndim - 1:
        if isinstance(inner, ak.types.ListType | ak.types.RegularType):
            dims.append(getattr(inner, "size", -1))
        inner = inner.content
    return dims


def without_options(array: Any, name: str) -> Any:
    """For formats that have no None: a float's becomes NaN, and any other is an error."""
    if not _allows_none(array):
        return array
    levels, leaves = peel(array, f"column {name!r}")
    if ak.any(ak.is_none(leaves)):
        dtype = to_numpy(leaves, f"column {name!r}").dtype
        if dtype.kind != "f":
            raise InvalidError(f"column {name!r} has missing values, which this format cannot hold")
        leaves = ak.fill_none(leaves, dtype.type("nan"))
    layout = ak.drop_none(leaves, axis=0).layout  # within Arrow's 32-bit lists, drop_none fails
    for length, lengths in zip(dims_of(array)[::-1], levels[::-1], strict=True):
        if length >= 0:
            layout = ak.contents.RegularArray(layout, length, len(lengths))
        else:
            layout = as_lists(layout, lengths)
    return ak.Array(layout)
