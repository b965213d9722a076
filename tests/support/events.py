"""Files of events and conditions tables, and runs of the models that read them."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from support.paths import CONCH
from support.server import write_repository

Arrays = dict[str, NDArray[Any]]


def table_text(columns: Mapping[str, ArrayLike]) -> str:
    """A column with two axes becomes NAME0, NAME1 and so on."""
    flat = {}
    for name, given in columns.items():
        values = np.asarray(given)
        if values.ndim == 1:
            flat[name] = values.tolist()
        else:
            flat |= {f"{name}{k}": column for k, column in enumerate(values.T.tolist())}
    rows = zip(*flat.values(), strict=True)
    return "".join("\t".join(map(str, row)) + "\n" for row in [flat, *rows])


def write_event_model(folder: Path, backend: str, tables: Mapping[str, str | bytes | Path]) -> Path:
    """A model in `folder`, named after its back end. Its tables are texts, or files to link."""
    files = {f"1/{name}.tsv": content for name, content in tables.items()}
    write_repository(folder, {backend: {"config.pbtxt": f'backend: "{backend}"\n', **files}})
    (folder / backend / "1").mkdir(exist_ok=True)
    return folder / backend


def split_events(path: Path) -> list[Arrays]:
    """Each event's share of every tensor of an .npz file."""
    with np.load(path) as file:
        arrays = {name: file[name] for name in file.files if not name.startswith("_")}
    shares = {
        name: np.split(values, arrays[f"{name}.offsets"][1:])[:-1]
        if f"{name}.offsets" in arrays
        else list(values)
        for name, values in arrays.items()
        if not name.endswith(".offsets")
    }
    return [dict(zip(shares, event, strict=True)) for event in zip(*shares.values(), strict=True)]


def join_events(path: Path, events: Sequence[Arrays]) -> Path:
    """The reverse of split_events."""
    arrays: dict[str, Any] = {}
    for name in events[0]:
        shares = [event[name] for event in events]
        if name.startswith("Event_"):
            arrays[name] = np.array(shares, np.uint64).reshape(-1, 1)
        else:
            arrays[name] = np.concatenate(shares)
            arrays[f"{name}.offsets"] = np.cumsum([0, *map(len, shares)])
    np.savez(path, **arrays)
    return path


def call_conch(
    *words: object, program: Path = CONCH, **variables: str
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [program, *map(str, words)], capture_output=True, text=True, env=os.environ | variables
    )


def check_conch(*words: object, program: Path = CONCH, **variables: str) -> str:
    """The output of a command that must succeed without a warning."""
    done = call_conch(*words, program=program, **variables)
    assert done.returncode == 0 and not done.stderr, done.stdout + done.stderr
    return done.stdout


def simulate(path: Path, events: int, *flags: str, seed: int = 1, pileup: int = 50) -> Path:
    check_conch(
        "simulate", "--events", events, "--pileup", pileup, "--seed", seed, "-o", path, *flags
    )
    return path


def _run_words(
    model: Path, events: Path | Sequence[Arrays], folder: Path, settings: Mapping[str, object]
) -> list[object]:
    source = events if isinstance(events, Path) else join_events(folder / "events.npz", events)
    overrides = [f"--set={name}={value}" for name, value in settings.items()]
    # Or a machine with a GPU would take that. A later --device overrides this one.
    return ["run", model, source, "-o", folder / "result.npz", "--device=cpu", *overrides]


def run_events(
    model: Path,
    events: Path | Sequence[Arrays],
    *flags: str,
    outputs: str = "*",
    **settings: object,
) -> list[Arrays]:
    with tempfile.TemporaryDirectory() as folder:
        check_conch(
            *_run_words(model, events, Path(folder), settings), f"--outputs={outputs}", *flags
        )
        return split_events(Path(folder) / "result.npz")


def refusal(model: Path, events: Path | Sequence[Arrays], *flags: str, **settings: object) -> str:
    """The message of a run that must fail."""
    with tempfile.TemporaryDirectory() as folder:
        done = call_conch(*_run_words(model, events, Path(folder), settings), *flags)
        assert done.returncode == 2 and not (Path(folder) / "result.npz").exists(), done.stderr
        return done.stderr
