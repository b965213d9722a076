"""Times conch beside its peers on the forests of models.py, one thread each, in one process.

    python bench/forest/run.py [--no-compilers] [MODEL... | shap | scaling]

Contenders take turns, each at its best setting and on ever new rows, and the median turn counts.
"""

import argparse
import statistics
import sys
from dataclasses import dataclass, field

import explaining
import numpy as np
import scaling
from calls import Array, Contender, Setting, Unsuited
from compilers import COMPILERS
from contenders import OTHER_PEERS, TRAINERS, conch, conch_levels, prefer_newer_xgboost
from models import MODELS, Model, Rows

BATCH_SIZES = [1, 64, 10_000]
# Times the best peer's speed, by batch size.
GOALS: dict[str, list[float]] = {
    "A": [5, 6, 5],
    "B": [5, 6, 12],
    "C": [3, 5, 2.5],
    "G": [1.2, 1.2, 1.2],
    "shap": [5, 5, 5],
}
USUAL_GOALS: list[float] = [2, 2, 2]
OURS = {f"conch, {level}": level for level in conch_levels()}
POOL_ROWS = 100_000
TURNS = 9
TURN_SECONDS = 0.03
MOST_SECONDS = 1.5  # a contender that has used this much on one batch size takes no more turns
TRIAL_ROWS = 1024


@dataclass
class RowPool:
    """Far more rows than a branch predictor or the nearer caches could remember."""

    rows: Rows
    start: int = 0

    def take(self, size: int, count: int) -> list[Rows]:
        batches = []
        for _ in range(count):
            if self.start + size > len(self.rows):
                self.start = 0
            batches.append(self.rows[self.start : self.start + size])
            self.start += size
        return batches


@dataclass
class Entry:
    setting: Setting
    calls: int = 1  # in a turn
    turns: list[float] = field(default_factory=list)

    def rows_per_second(self, size: int) -> float:
        return size * self.calls / statistics.median(self.turns)


def seconds_per_call(setting: Setting, pool: RowPool, size: int) -> float:
    calls = 1
    while (seconds := setting.seconds(pool.take(size, calls))) < TURN_SECONDS / 3:
        calls *= 2
    return seconds / calls


def best_setting(contender: Contender, pool: RowPool, size: int) -> Setting:
    trial_size = min(size, TRIAL_ROWS)
    trials = list(contender(trial_size))
    if len(trials) == 1:
        return next(contender(size))
    times = [[seconds_per_call(trial, pool, trial_size) for trial in trials] for _ in range(3)]
    return list(contender(size))[int(np.min(times, axis=0).argmin())]


def share_wrong(found: Array, expected: Array) -> float:
    """Of the rows. Two classes may come as one column or two."""
    rows = found.reshape(len(expected), -1)[:, -expected.shape[1] :]
    return float(1 - np.isclose(rows, expected, rtol=0, atol=1e-5).all(axis=1).mean())


def check(model: Model, entries: dict[str, Entry], pool: RowPool, size: int) -> None:
    """Holds everyone to the trainer's answers, and drops a peer that gives others."""
    batches = pool.take(size, max(1, TRIAL_ROWS // size))
    answers = {
        name: np.concatenate([entry.setting.predict(batch).flatten() for batch in batches])
        for name, entry in entries.items()
    }
    expected = answers[TRAINERS[model.trainer][0]].reshape(size * len(batches), -1)
    for name, found in answers.items():
        wrong = share_wrong(found, expected)
        if name in OURS and wrong:
            sys.exit(f"conch's answers differ from the trainer's on {wrong:.1%} of the rows")
        # Rounding LightGBM's thresholds to float32 sends the odd row the other way.
        if wrong > 0.01:
            print(f"  {name} is left out at batch {size}: {wrong:.0%} of its answers are wrong")
            del entries[name]


def race(model: Model, contenders: dict[str, Contender], size: int) -> dict[str, Entry]:
    pool = RowPool(model.rows(POOL_ROWS, seed=size))
    entries = {name: Entry(best_setting(each, pool, size)) for name, each in contenders.items()}
    check(model, entries, pool, size)
    for entry in entries.values():
        entry.calls = max(1, round(TURN_SECONDS / seconds_per_call(entry.setting, pool, size)))
    for _ in range(TURNS):
        for entry in entries.values():
            if sum(entry.turns) > MOST_SECONDS:
                continue
            # The others have pushed its model out of the caches.
            entry.setting.seconds(pool.take(size, entry.calls // 4))
            entry.turns.append(entry.setting.seconds(pool.take(size, entry.calls)))
    return entries


def load_contenders(model: Model, compilers: bool) -> dict[str, Contender]:
    trainer, load_trainer = TRAINERS[model.trainer]
    contenders = {name: conch(model, level) for name, level in OURS.items()}
    contenders[trainer] = load_trainer(model)
    for name, load in (OTHER_PEERS | (COMPILERS if compilers else {})).items():
        try:
            contenders[name] = load(model)
        except (ImportError, OSError, Unsuited) as error:
            if str(error):
                print(f"  {name} is left out: {error}")
    return contenders


def print_row(title: str, cells: list[str]) -> None:
    print(f"  {title:<26}" + "".join(f"{cell:>16}" for cell in cells), flush=True)


def report(goals: list[float], races: list[dict[str, Entry]]) -> None:
    speeds = [
        {name: entry.rows_per_second(size) for name, entry in entries.items()}
        for size, entries in zip(BATCH_SIZES, races, strict=True)
    ]
    print_row("thousand rows/s at batch", [f"{size:,}" for size in BATCH_SIZES])
    for name, entry in {name: entry for each in races for name, entry in each.items()}.items():
        title = name + (" (from Python)" if entry.setting.through_python else "")
        print_row(title, [f"{each[name] / 1e3:,.1f}" if name in each else "-" for each in speeds])
    best_peers = [max(each[name] for name in each if name not in OURS) for each in speeds]
    print_row("goal, times the best peer", [f"{goal}x" for goal in goals])
    for name in OURS:
        ratios = [each[name] / best for each, best in zip(speeds, best_peers, strict=True)]
        pairs = zip(ratios, goals, strict=True)
        print_row(name, [f"{'MISSED ' * (ratio < goal)}{ratio:.1f}x" for ratio, goal in pairs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*MODELS, "shap", "scaling"])
    parser.add_argument("--no-compilers", action="store_true", help="they take minutes, once")
    arguments = parser.parse_args()
    prefer_newer_xgboost()
    print("Forests, one thread each")
    for name in arguments.cases:
        if name == "scaling":
            scaling.measure()
            continue
        model = MODELS["C" if name == "shap" else name]
        print(f"\n{name}: {model.description}", flush=True)
        if name == "shap":
            contenders = {each: explaining.conch(model, level) for each, level in OURS.items()}
            contenders["XGBoost"] = explaining.xgboost(model)
        else:
            contenders = load_contenders(model, not arguments.no_compilers)
        races = [race(model, contenders, size) for size in BATCH_SIZES]
        report(GOALS.get(name, USUAL_GOALS), races)


if __name__ == "__main__":
    main()
