"""`conch simulate` and `conch compare` as functions."""

import json
import os
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._errors import InvalidError, need
from ._flags import PROGRAM, TABLE_SUFFIXES, as_flags


def _run(words: list[str], statuses: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run([PROGRAM, *words], capture_output=True, errors="replace")
    lines = [line.removeprefix("conch: ") for line in done.stderr.splitlines()]
    if done.returncode not in statuses:
        raise InvalidError("\n".join(lines) or f"conch ended with the status {done.returncode}")
    for line in lines:
        if line.startswith("warning: "):
            warnings.warn(line.removeprefix("warning: "), stacklevel=3)
    return done.stdout


def simulate(events: int = 100, **flags: object) -> Any:
    """Gives simulated events as an Awkward Array, or with `output=` writes them to that .npz file.

    Keywords are the flags of `conch simulate`, such as `pileup=50` and `seed=1`.
    """
    if isinstance(flags.get("detectors"), list | tuple):
        flags["detectors"] = ",".join(flags["detectors"])  # type: ignore[arg-type]
    words = ["simulate", *as_flags({"events": events} | flags)]
    if flags.get("output"):
        _run(words)
        return None
    need("awkward", "awkward")
    from . import _awkward, _npz

    with tempfile.TemporaryDirectory(prefix="conch-") as folder:
        path = os.path.join(folder, "events.npz")
        _run([*words, f"--output={path}"])
        return _awkward.group(_npz.read(path))


class Comparison:
    """True if the two are equal. `findings` is what `conch compare --json` prints."""

    def __init__(self, findings: dict[str, Any]) -> None:
        self.findings = findings
        self.equal: bool = findings["equal"]
        self.verdict: str = findings["verdict"]

    def __bool__(self) -> bool:
        return self.equal

    def __repr__(self) -> str:
        parts = (*self.findings["tensors"], *self.findings["collections"])
        names = [each["name"] for each in parts if each["verdict"] == "different"]
        return f"<conch.Comparison: {self.verdict}{' in ' * bool(names)}{', '.join(names)}>"


def compare(a: object, b: object, **flags: object) -> Comparison:
    """Compares two results: files, or what models gave.

    Keywords are the flags of `conch compare`, such as `rtol=1e-6` and `report="page.html"`. With
    `devices` or `modifier`, the two are a model's path and its input.
    """
    with tempfile.TemporaryDirectory(prefix="conch-") as folder:
        sides = as_files([a, b], folder)
        return Comparison(
            json.loads(_run(["compare", "--json", *as_flags(flags), "--", *sides], (0, 1)))
        )


def as_files(results: Sequence[Any], folder: str) -> list[str]:
    """Puts what the program cannot read into .npz files in `folder`."""
    paths = [os.fspath(each) if isinstance(each, str | os.PathLike) else None for each in results]
    ready = [None if not path or path.lower().endswith(TABLE_SUFFIXES) else path for path in paths]
    if all(ready):
        return list(filter(None, ready))
    need("awkward", "awkward")
    from . import _npz
    from ._files import blaming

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

    from . import _formats
    from ._files import blaming

    with blaming(path):
        reader = _formats.for_reading(path)
        arrays, meta = _formats.join(reader.read(path, list, None)), reader.read_meta(path)
    if isinstance(reader, _formats.Root):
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
