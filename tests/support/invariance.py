"""Checks with `conch compare` that the way in which a model runs changes no bit of its results."""

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support.events import call_conch, check_conch, simulate
from support.paths import CONCH, CONCH_EMULATED

EVENTS_PER_FILE = 500  # keeps a long check within a little disk


@dataclass(frozen=True)
class Way:
    level: str = ""  # empty for the best; a processor without this level runs its own best
    threads: int = 1
    batch: int = 0  # 0 for the model's
    device: str = "cpu"
    program: Path = CONCH


CPU_WAYS = [Way(level="plain"), Way(level="avx2"), Way(threads=3), Way(batch=1), Way(batch=3)]
if CONCH_EMULATED.exists():
    CPU_WAYS.append(Way(level="avx512", program=CONCH_EMULATED))


def device_ways(device: str) -> list[Way]:
    return [Way(device=device, threads=2), Way(device=device, batch=3)]


def _with_batch_size(model: Path, batch: int, folder: Path) -> Path:
    """The same model and its neighbours, as links. Its config must not set max_batch_size."""
    copy = folder / model.name
    copy.mkdir(parents=True)
    for path in model.resolve().parent.iterdir():
        if path.is_dir() and path.name != model.name:
            (folder / path.name).symlink_to(path)
    for path in model.resolve().iterdir():
        if path.name != "config.pbtxt":
            (copy / path.name).symlink_to(path)
    config = (model / "config.pbtxt").read_text()
    (copy / "config.pbtxt").write_text(f"{config}\nmax_batch_size: {batch}\n")
    return copy


def _run(model: Path, events: Path, way: Way, flags: Sequence[str], folder: Path) -> Path:
    if way.batch:
        model = _with_batch_size(model, way.batch, folder / "models")
    result = folder / "result.npz"
    how = [f"--device={way.device}", f"--threads={way.threads}", "--outputs=*", *flags]
    level = {"CONCH_CPU": way.level} if way.level else {}
    check_conch("run", model, events, "-o", result, *how, program=way.program, **level)
    with np.load(result) as file:
        assert json.loads(str(file["_meta"]))["device"].startswith(way.device)
    return result


def assert_same_bits(model: Path, events: Path, ways: Sequence[Way], *flags: str) -> None:
    """Holds every output of each way against that of one thread on the CPU."""
    with tempfile.TemporaryDirectory() as usual_folder:
        usual = _run(model, events, Way(), flags, Path(usual_folder))
        for way in ways:
            with tempfile.TemporaryDirectory() as folder:
                result = _run(model, events, way, flags, Path(folder))
                done = call_conch("compare", "--same-order", usual, result)
                assert done.returncode == 0, f"{way}: {done.stdout}{done.stderr}"


def assert_same_bits_on_simulated(
    model: Path, ways: Sequence[Way], events: int, simulation: Sequence[str], *flags: str
) -> None:
    """The variable CONCH_TEST_EVENTS, if set, replaces `events`."""
    events = int(os.environ.get("CONCH_TEST_EVENTS", events))
    with tempfile.TemporaryDirectory() as folder:
        for first in range(0, events, EVENTS_PER_FILE):
            count = min(EVENTS_PER_FILE, events - first)
            options = ["--truth=none", f"--first-event={first + 1}", *simulation]
            path = simulate(Path(folder) / "events.npz", count, *options)
            assert_same_bits(model, path, ways, *flags)
