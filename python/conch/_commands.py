"""`conch simulate` and `conch compare` as functions."""

import json
import os
import subprocess
import tempfile
import warnings
from typing import Any

from ._comparable import as_files
from ._errors import InvalidError, need
from ._flags import PROGRAM, as_flags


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
    from . import _awkward, _npz_reading

    with tempfile.TemporaryDirectory(prefix="conch-") as folder:
        path = os.path.join(folder, "events.npz")
        _run([*words, f"--output={path}"])
        return _awkward.group(_npz_reading.read_whole(path))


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
