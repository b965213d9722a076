"""Times conch on a GPU beside XGBoost's GPU predictor, nvForest and its own CPU kernels.

    python bench/forest_gpu/run.py [--device cuda|opencl] [MODEL...]

The forests are those of bench/forest. One call is in flight at a time, and wall time counts.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "forest"))

from models import MODELS, Model, Rows
from runners import PEERS, Array, Conch, Contender, Setting, Unsuited, find_gpu

BATCH_SIZES = [1, 1000, 10_000, 1_000_000]
GOAL = 2
TURNS = 5
TURN_SECONDS = 0.02
GPU, CPU, AUTOMATIC = "conch", "conch on the CPU", "conch's own choice"


def median_seconds(setting: Setting, seconds: float) -> float:
    setting.call()
    times: list[float] = []
    call, end = setting.call, time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def best_setting(contender: Contender, rows: Rows, resident: bool) -> Setting:
    """A short trial on fewer rows picks three settings, and a longer one on all of them decides."""
    trials = {each.name: median_seconds(each, 0.001) for each in contender(rows[:50_000], True)}
    finalists = sorted(trials, key=trials.__getitem__)[:3]
    settings = [each for each in contender(rows, resident) if each.name in finalists]
    return min(settings, key=lambda each: median_seconds(each, TURN_SECONDS))


def check(name: str, found: Array, expected: Array) -> None:
    if name not in PEERS:
        if found.tobytes() != expected.tobytes():
            sys.exit(f"{name}: the answers do not have the bits of the CPU's")
        return
    close = np.isclose(found.reshape(expected.shape), expected, rtol=0, atol=1e-5).all(axis=1)
    if close.mean() < 0.99:  # float32 thresholds send the odd row of LightGBM's the other way
        sys.exit(f"{name} and conch disagree on {1 - close.mean():.1%} of the rows")


def race(
    contenders: dict[str, Contender], rows: Rows, resident: bool, expected: Array
) -> dict[str, float]:
    settings = {
        name: best_setting(each, rows, resident) if name in PEERS else next(each(rows, resident))
        for name, each in contenders.items()
        if not (resident and name in (CPU, AUTOMATIC))
    }
    turns: dict[str, list[float]] = {name: [] for name in settings}
    for _ in range(TURNS):
        for name, setting in settings.items():
            turns[name].append(median_seconds(setting, TURN_SECONDS))
    for name, setting in settings.items():
        check(name, setting.fetch(setting.call()), expected)
    return {name: statistics.median(times) for name, times in turns.items()}


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def report(model: Model, size: int, resident: bool, times: dict[str, float], choice: str) -> None:
    def shown(name: str) -> str:
        return f"{times[name] * 1e6:,.1f}" if name in times else "-"

    ratios = [times[name] / times[GPU] for name in PEERS if name in times]
    ratio = f"{min(ratios):.1f}x{' MISSED' * (min(ratios) < GOAL)}" if ratios else "-"
    cells = [model.name, f"{size:,}", "device" if resident else "host"]
    cells += [*map(shown, [GPU, *PEERS]), ratio, shown(CPU)]
    print_row(*cells, "-" if resident else f"{shown(AUTOMATIC)} ({choice})")


def time_model(model: Model, kind: str, notes: set[str]) -> None:
    ours = {GPU: Conch(model, kind), CPU: Conch(model, "cpu"), AUTOMATIC: Conch(model, None)}
    contenders: dict[str, Contender] = {**ours}
    for name, load in PEERS.items():
        try:
            contenders[name] = load(model)
        except (ImportError, OSError, RuntimeError, Unsuited) as error:
            notes.add(f"{name} is left out where it has a dash: {error}")
    pool = model.rows(max(BATCH_SIZES), seed=1)
    for size in BATCH_SIZES:
        reference = next(ours[CPU](pool[:size], False))
        expected = reference.fetch(reference.call())
        for resident in [False, True]:
            times = race(contenders, pool[:size], resident, expected)
            if ours[GPU].ran_on() != kind:
                sys.exit(f"conch did not run on {kind}")
            report(model, size, resident, times, ours[AUTOMATIC].ran_on())
    for each in ours.values():
        each.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default the first GPU")
    parser.add_argument("models", nargs="*", default=list("ABCDE"))
    arguments = parser.parse_args()
    try:
        kind, name = find_gpu(arguments.device)
    except Unsuited as error:
        if arguments.device:
            sys.exit(str(error))
        print(f"Forests on a GPU are not timed: {error}")
        return
    print(f"Forests on {name} ({kind}): microseconds a call. The goal is {GOAL}x the best peer.\n")
    print_row("Model", "Batch", "Rows on", GPU, *PEERS, "Ratio", CPU, AUTOMATIC)
    print("|---|--:|---|" + "--:|" * (4 + len(PEERS)))
    notes: set[str] = set()
    for model in [MODELS[name] for name in arguments.models]:
        try:
            model.path()
        except ImportError as error:
            notes.add(f"Model {model.name} is left out, since it cannot be trained: {error}")
        else:
            time_model(model, kind, notes)
    print("", *sorted(notes), sep="\n")


if __name__ == "__main__":
    main()
