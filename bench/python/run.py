"""The Python package: the cost of a call and of the import, and Dask's scaling, beside the goals.

python bench/python/run.py [calls] [import] [dask]
"""

import ctypes
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CONCH_BUILD", ROOT / "build"))
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = str(BUILD / "python")
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import conch  # noqa: E402

FEATURES, TURNS, FILES = 32, 31, 16


def report(what: str, result: str, goal: str, met: bool) -> None:
    print(f"{what:<58} {result:<10} goal {goal}: {'met' if met else 'MISSED'}", flush=True)


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure_calls(folder: Path) -> None:
    rows = np.random.default_rng(0).standard_normal((20_000, FEATURES), np.float32)
    settings = {"objective": "binary:logistic", "max_depth": 6, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(rows, np.sin(rows).sum(axis=1) > 0), 100)
    booster.save_model(path := folder / "model.json")
    model = conch.load(path, threads=1, device="cpu")
    in_c, handle = ctypes.CDLL(str(BUILD / "bench/libpython_timing.so")), ctypes.c_void_p()
    options = (ctypes.c_char_p * 3)(b"threads=1", b"device=cpu")
    assert not in_c.conch_predictor_open(bytes(path), options, ctypes.byref(handle))
    rows, answers = rows[:2000], np.zeros(2000, np.float32)
    singles = [row[np.newaxis] for row in rows]

    def from_c() -> None:
        sizes = ctypes.c_int64(len(rows)), ctypes.c_int64(FEATURES)
        assert not in_c.predict_each(handle, rows.ctypes, *sizes, answers.ctypes)

    def each(call: Callable[[Any], object], count: int) -> float:
        batches, start = singles[:count], time.perf_counter()
        for batch in batches:
            call(batch)
        return (time.perf_counter() - start) / count

    turns = [
        (seconds_of(from_c) / len(rows), each(model, len(rows)), each(booster.inplace_predict, 100))
        for _ in range(TURNS)
    ]
    assert np.array_equal(answers, np.concatenate([model(row) for row in singles]))
    assert np.allclose(answers, booster.inplace_predict(rows), atol=1e-6)
    c, ours, theirs = (statistics.median(times) * 1e6 for times in zip(*turns, strict=True))
    what = f"A row takes {ours:.2f} us from Python and {c:.2f} us from C"
    report(what, f"+{ours - c:.2f} us", "under 2 us", ours - c < 2)
    what = f"XGBoost {xgboost.__version__}'s inplace_predict takes {theirs:.0f} us"
    report(what, f"{theirs / ours:.0f}x", "10x", theirs / ours >= 10)


def measure_import(folder: Path) -> None:
    script = """import numpy, time
start = time.perf_counter()
import conch
conch.load
print(time.perf_counter() - start)"""
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # as pip leaves a package
    runs = [
        subprocess.check_output([sys.executable, "-c", script], env=variables) for _ in range(9)
    ]
    time_ms = statistics.median(map(float, runs)) * 1e3
    report(
        "import conch, with all that load needs", f"{time_ms:.1f} ms", "under 30 ms", time_ms < 30
    )


def measure_dask(folder: Path) -> None:
    """On clusters that are already up, as those for a large data set are."""
    distributed = importlib.import_module("distributed")
    conch.simulate(40, detectors="ecal", truth="none", output=folder / "0.npz")
    for i in range(1, FILES):
        (folder / f"{i}.npz").hardlink_to(folder / "0.npz")
    model = conch.load(ROOT / "examples/models/ecal_simulated")
    options: dict[str, Any] = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    times: dict[int, list[float]] = {1: [], 2: []}
    with (
        distributed.LocalCluster(n_workers=1, **options) as one,
        distributed.LocalCluster(n_workers=2, **options) as two,
    ):
        for turn in range(4):
            for count, cluster in (1, one), (2, two):
                start = time.perf_counter()
                conch.run_dataset(
                    model,
                    folder / "*.npz",
                    folder / f"{count}-{turn}",
                    cluster=cluster,
                    progress=False,
                )
                times[count].append(time.perf_counter() - start)
    assert np.array_equal(*(np.load(folder / f"{n}-1/3.npz")["EcalHit_energy"] for n in times))
    alone, paired = (statistics.median(each[1:]) for each in times.values())
    what = f"{FILES} files take one Dask worker {alone:.1f} s, and two {paired:.1f} s"
    report(what, f"{alone / paired:.2f}x", "1.7x", alone / paired >= 1.7)


if __name__ == "__main__":
    parts = {"calls": measure_calls, "import": measure_import, "dask": measure_dask}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory(prefix="conch-bench-") as scratch:
            parts[name](Path(scratch))
