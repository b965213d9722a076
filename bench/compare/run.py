"""`conch compare` beside `cmp`, in CPU time, on files in the page cache.

`cmp` stops at the first difference, so it always gets two equal files. Every verdict is checked.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CONCH = Path(os.environ.get("CONCH_BUILD", ROOT / "build")) / "conch"
BYTES, TURNS, GOAL = 200_000_000, 5, 0.5
Arrays = dict[str, np.ndarray[Any, Any]]
random = np.random.default_rng(1)


def scores() -> Arrays:
    return {"x": random.random((BYTES // 12, 3), np.float32)}


def numbered(count: int) -> Arrays:
    number = np.arange(count, dtype=np.uint64)[:, None]
    return {"Event_run": number * 0 + 1, "Event_lumi": number // 100, "Event_number": number}


def numbered_scores() -> Arrays:
    return numbered(BYTES // 36) | {"x": random.random((BYTES // 36, 3), np.float32)}


def events(members: int) -> Arrays:
    """Each has about that many members, with an id and four floats."""
    lengths = random.poisson(members, BYTES // (20 * members + 64))
    offsets = np.r_[0, np.cumsum(lengths)]
    arrays = {"Hit_id": np.arange(offsets[-1], dtype=np.uint32)}
    arrays |= {f"Hit_{field}": random.random(offsets[-1], np.float32) for field in "xyzt"}
    return numbered(len(lengths)) | arrays | {f"{name}.offsets": offsets for name in arrays}


def all_moved(arrays: Arrays) -> tuple[Arrays, int]:
    return {"x": np.nextafter(arrays["x"], np.float32(2))}, arrays["x"].size


def last_bit_flipped(arrays: Arrays) -> tuple[Arrays, int]:
    name = "x" if "x" in arrays else "Hit_t"
    flipped = arrays[name].copy()
    flipped.reshape(-1).view(np.uint32)[-1] ^= 1
    return arrays | {name: flipped}, 1


def cpu_seconds(*words: str | Path) -> tuple[float, subprocess.CompletedProcess[bytes]]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(words, stdout=subprocess.PIPE)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done


def save(path: Path, arrays: Any) -> None:
    if path.suffix == ".npy":
        np.save(path, arrays["x"])
    else:
        np.savez(path, **arrays)


def race(
    what: str,
    folder: Path,
    suffix: str,
    arrays: Arrays,
    change: Callable[[Arrays], tuple[Arrays, int]],
) -> None:
    a, copy, b = (folder / f"{name}.{suffix}" for name in ("a", "copy", "b"))
    changed, differing = change(arrays)
    save(a, arrays)
    save(b, changed)
    shutil.copy(a, copy)
    ours, theirs = [], []
    for _ in range(TURNS):
        seconds, done = cpu_seconds("cmp", a, copy)
        done.check_returncode()
        theirs.append(seconds)
        seconds, done = cpu_seconds(CONCH, "compare", "--json", a, b)
        found = sum(tensor["differing"] for tensor in json.loads(done.stdout)["tensors"])
        if found != differing:
            sys.exit(f"{what}: conch found {found} differences, not {differing}")
        ours.append(seconds)
    speeds = [a.stat().st_size / min(times) / 1e6 for times in (ours, theirs)]
    ratio = speeds[0] / speeds[1]
    goal = f"{GOAL}x{', MISSED' * (ratio < GOAL)}" if differing == 1 else "none"
    print(f"| {what} | {speeds[0]:,.0f} | {speeds[1]:,.0f} | {ratio:.2f}x | {goal} |", flush=True)


def main() -> None:
    print("| Files | conch, MB/s | `cmp`, MB/s | Ratio | Goal |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        race("`.npy`, rows of 3 FP32", folder, "npy", scores(), last_bit_flipped)
        race(
            "`.npz`, the same with event numbers",
            folder,
            "npz",
            numbered_scores(),
            last_bit_flipped,
        )
        race("`.npz`, events of 5,000 hits", folder, "npz", events(5000), last_bit_flipped)
        race("`.npz`, events of 20 hits", folder, "npz", events(20), last_bit_flipped)
        race("`.npy`, every value differs", folder, "npy", scores(), all_moved)


if __name__ == "__main__":
    main()
