"""Results in memory, and ROOT and Parquet files, as the .npz files that `conch compare` reads."""

import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import InvalidError, need
from ._flags import TABLE_SUFFIXES
from ._paths import blaming

if TYPE_CHECKING:
    from ._npz_writing import Writer


def as_files(results: Sequence[Any], folder: str) -> list[str]:
    """Puts what the program cannot read into .npz files in `folder`."""
    paths = [os.fspath(each) if isinstance(each, str | os.PathLike) else None for each in results]
    ready = [None if not path or path.lower().endswith(TABLE_SUFFIXES) else path for path in paths]
    if all(ready):
        return list(filter(None, ready))
    need("awkward", "awkward")
    from ._npz import add_axes
    from ._npz_reading import list_tensors, with_an_axis_of_one
    from ._npz_writing import Writer

    with_axis: set[str] = set()
    tensors: set[str] = set()  # of any side; a counter that is among them is compared too
    for path in filter(None, ready):
        if path.endswith(".npz") and os.path.isfile(path):
            with blaming(path):
                with_axis |= with_an_axis_of_one(path)
                tensors.update(list_tensors(path))
    files, waiting = [], []
    with contextlib.ExitStack() as stack:
        for i, (result, path) in enumerate(zip(results, paths, strict=True)):
            name = f"{os.path.basename(path or 'result')}.npz"
            files.append(ready[i] or os.path.join(folder, str(i), name))
            if ready[i]:
                continue
            os.mkdir(os.path.dirname(files[i]))
            writer = stack.enter_context(Writer(files[i]))
            if path:
                meta, counters = _add_file(writer, path, with_axis)
            else:
                meta, counters = None, set()
                writer.add(add_axes(_as_arrays(result, f"result {i + 1}"), with_axis))
            tensors |= writer.names - counters
            waiting.append((writer, meta, counters))
        for writer, meta, counters in waiting:
            writer.save(meta, without=counters - tensors)
    return files


def _add_file(writer: "Writer", source: str, with_axis: set[str]) -> tuple[object, set[str]]:
    """Gives its metadata and its counters."""
    from . import _formats, _npz, _root

    with blaming(source):
        reader = _formats.for_reading(source)
        counters = []
        for step in reader.read(source, list, None):
            counters.append(_find_counters(step) if isinstance(reader, _root.Root) else set())
            writer.add(_npz.add_axes(step, with_axis))
        return reader.read_meta(source), set.intersection(*counters)


def _find_counters(step: dict[str, Any]) -> set[str]:
    """Branches that only count another's values, as nJet does for Jet_pt."""
    import awkward

    return {
        counter
        for name, array in step.items()
        if array.ndim > 1
        for counter in (f"n{name}", f"n{name.partition('_')[0]}")
        if counter in step and awkward.all(step[counter] == awkward.num(array))
    }


def _as_arrays(result: Any, side: str) -> dict[str, Any]:
    import awkward

    from . import _awkward, _tables
    from ._predictor import Result
    from ._ragged import Ragged

    def convert(column: Any, what: str) -> Any:
        if isinstance(column, awkward.Array):
            return column
        try:
            if not isinstance(column, Ragged):
                column = _tables.unmask(np.asanyarray(column), True, what)
            return _awkward.from_output(column)
        except (ValueError, TypeError) as error:
            raise InvalidError(f"{what} is not an array of numbers or strings: {error}") from error

    if isinstance(result, Result):
        result = result.outputs
    if isinstance(result, awkward.Array):
        named: Any = (_awkward.fields_of(result) or {"output": result}).items()
    else:
        named = (
            result.items()
            if hasattr(result, "keys") and np.ndim(result) != 1
            else [("output", result)]
        )
    arrays = {}
    for name, column in named:
        if str(name) in arrays:
            raise InvalidError(f"{side} has two columns {name!r}")
        arrays[str(name)] = convert(column, f"{str(name)!r} of {side}")
    return arrays
