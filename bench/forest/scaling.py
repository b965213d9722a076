"""How loading and predicting grow, on model A and on a file with its trees many times over."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from calls import BUILD
from models import MODELS

TURNS = 3
MOST_GROWTH = 12
XGBOOST_LOAD = """
import sys, time, xgboost
start = time.perf_counter()
xgboost.Booster({"nthread": 1}, model_file=sys.argv[1])
print(time.perf_counter() - start)
"""


def repeated(times: int, folder: Path) -> Path:
    document = json.loads(MODELS["A"].path().read_text())
    model = document["learner"]["gradient_booster"]["model"]
    trees = model["trees"] = [tree | {"id": i} for i, tree in enumerate(model["trees"] * times)]
    model |= {"tree_info": [0] * len(trees), "iteration_indptr": [*range(len(trees) + 1)]}
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    path = folder / f"{times}.json"
    path.write_text(json.dumps(document, separators=(",", ":")))
    return path


def conch_load(path: Path) -> tuple[float, int]:
    """Seconds, with the start of the process, and its peak memory in bytes."""
    start = time.perf_counter()
    command = [BUILD / "conch", "inspect", path, "--threads=1", "--device=cpu"]
    # A shell stands between, since a child's peak would start at this large process's size.
    measured = ["sh", "-c", '/usr/bin/time -f %M "$@" >/dev/null', "sh", *map(str, command)]
    done = subprocess.run(measured, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, 1024 * int(done.stderr.split()[-1])


def xgboost_load(path: Path) -> float:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return float(
        subprocess.check_output([sys.executable, "-c", XGBOOST_LOAD, path], env=environment)
    )


def seconds_per_batch(path: Path, rows: int) -> float:
    how = [f"--batch={rows}", "--threads=1", "--device=cpu", "--seconds=0.5", "--json"]
    report = subprocess.check_output([BUILD / "conch", "bench", path, *how])
    return rows / float(json.loads(report)["entries_per_second"])


def row(what: str, figure: str, goal: str, met: bool) -> None:
    print(f"  {what:<40}{figure:<36}{goal}: {'met' if met else 'MISSED'}", flush=True)


def growth(what: str, small: tuple[Path, int], large: tuple[Path, int]) -> None:
    turns = [[seconds_per_batch(*case) for case in (small, large)] for _ in range(TURNS)]
    few, many = map(min, zip(*turns, strict=True))
    row(what, f"{many / few:.1f}x the time", f"at most {MOST_GROWTH}x", many <= MOST_GROWTH * few)


def measure() -> None:
    print("\nLoading and growth")
    with tempfile.TemporaryDirectory() as name:
        one, ten, large = (repeated(times, Path(name)) for times in (1, 10, 11))
        size = large.stat().st_size
        turns = [(*conch_load(large), xgboost_load(large)) for _ in range(TURNS)]
        ours, peak, theirs = map(min, zip(*turns, strict=True))
        figure = f"{ours:.2f} s; XGBoost {theirs:.2f} s"
        row(f"Loading {size / 1e6:.0f} MB of JSON", figure, "faster", ours < theirs)
        row("Its peak memory", f"{peak / size:.2f}x the file", "under 2x", peak < 2 * size)
        growth("Ten times the trees, 10,000 rows", (one, 10_000), (ten, 10_000))
        growth("Ten times the trees, 1 row", (one, 1), (ten, 1))
        growth("Ten times the rows", (one, 10_000), (one, 100_000))
