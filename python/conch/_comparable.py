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
    from . import _npz

    with_axis: set[str] = set()
    for path in filter(None, ready):
        if path.endswith(".npz") and os.path.isfile(path):
            with blaming(path):
                with_axis |= _npz.with_an_axis_of_one(path)
    files = []
    for i, (result, path) in enumerate(zip(results, paths, strict=True)):
        files.append(
            ready[i] or os.path.join(folder, str(i), f"{os.path.basename(path or 'result')}.npz")
        )
        if not ready[i]:
            os.mkdir(os.path.dirname(files[i]))
            arrays, meta = _read(path) if path else (_as_arrays(result), None)
            _npz.write(files[i], _npz.add_axes(arrays, with_axis), meta)
    return files


def _read(path: str) -> tuple[dict[str, Any], object]:
    import awkward

    from . import _formats, _root, _steps

    with blaming(path):
        reader = _formats.for_reading(path)
        arrays, meta = _steps.join(reader.read(path, list, None)), reader.read_meta(path)
    if isinstance(reader, _root.Root):
        for name in [name for name, array in arrays.items() if array.ndim > 1]:
            for counter in f"n{name}", f"n{name.partition('_')[0]}":  # as nJet is for Jet_pt
                if counter in arrays and awkward.all(arrays[counter] == awkward.num(arrays[name])):
                    del arrays[counter]
    return arrays, meta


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
