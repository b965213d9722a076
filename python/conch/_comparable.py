"""Results in memory, and ROOT and Parquet files, as the .npz files that `conch compare` reads."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._errors import need
from ._flags import TABLE_SUFFIXES
from ._paths import blaming


def as_files(results: Sequence[Any], folder: str) -> list[str]:
    """Puts what the program cannot read into .npz files in `folder`."""
    paths = [os.fspath(each) if isinstance(each, str | os.PathLike) else None for each in results]
    ready = [None if not path or path.lower().endswith(TABLE_SUFFIXES) else path for path in paths]
    if all(ready):
        return list(filter(None, ready))
    need("awkward", "awkward")
    from ._npz_reading import with_an_axis_of_one

    with_axis: set[str] = set()
    for path in filter(None, ready):
        if path.endswith(".npz") and os.path.isfile(path):
            with blaming(path):
                with_axis |= with_an_axis_of_one(path)
    files = []
    for i, (result, path) in enumerate(zip(results, paths, strict=True)):
        files.append(
            ready[i] or os.path.join(folder, str(i), f"{os.path.basename(path or 'result')}.npz")
        )
        if ready[i]:
            continue
        os.mkdir(os.path.dirname(files[i]))
        if path:
            _convert_file(path, files[i], with_axis)
        else:
            _save_result(result, files[i], with_axis)
    return files


def _convert_file(source: str, destination: str, with_axis: set[str]) -> None:
    from . import _formats, _npz, _root
    from ._npz_writing import Writer

    with Writer(destination) as writer:
        with blaming(source):
            reader = _formats.for_reading(source)
            counters = []
            for step in reader.read(source, list, None):
                counters.append(_find_counters(step) if isinstance(reader, _root.Root) else set())
                writer.add(_npz.add_axes(step, with_axis))
            meta = reader.read_meta(source)
        writer.save(meta, without=set.intersection(*counters))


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


def _save_result(result: Any, destination: str, with_axis: set[str]) -> None:
    from ._npz import add_axes
    from ._npz_writing import Writer

    with Writer(destination) as writer:
        writer.add(add_axes(_as_arrays(result), with_axis))
        writer.save(None)


def _as_arrays(result: Any) -> dict[str, Any]:
    import awkward

    from . import _awkward, _tables
    from ._ragged import Ragged

    def convert(column: Any) -> Any:
        if isinstance(column, awkward.Array):
            return column
        if not isinstance(column, Ragged):
            column = _tables.unmask(np.asanyarray(column), True, "a result")
        return _awkward.from_output(column)

    if isinstance(result, awkward.Array):
        named: Any = (_awkward.fields_of(result) or {"output": result}).items()
    else:
        named = (
            result.items()
            if hasattr(result, "keys") and np.ndim(result) != 1
            else [("output", result)]
        )
    return {str(name): convert(column) for name, column in named}
