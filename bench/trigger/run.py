"""Times the example trigger, and one of 500 paths, on simulated events at pile-up 50."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CONCH = Path(os.environ.get("CONCH_BUILD", ROOT / "build")) / "conch"
EVENTS, MANY_EVENTS, TURNS = 1000, 10_000, 2
ONE_THREAD = ["--device=cpu", "--threads=1"]
# Each path of the large menu has a filter of its own on the calorimeters, and then one on tracks.
SEEDS = [
    "any(EcalCluster where et > {cut} and |eta| < 2.5)",
    "sum(pt of Jet where pt > 30 and |eta| < 2.5) > 4 * {cut}",
    "count(CaloTower where et > {cut} / 4) >= 2",
    "Met.pt > {cut}",
    "any(Shower where et > {cut})",
]
FINISHERS = [
    "count(Track where pt > {cut} / 10 and |eta| < 2.4) >= 2",
    "any(Track where pt > {cut} / 2 and isolation < 2)",
    "sum(pt of Track where |zip - first(z of Vertex)| < 0.1) > {cut}",
]


@dataclass
class Run:
    seconds: float
    megabytes: float
    results: np.ndarray
    modules: list[dict[str, Any]]

    @property
    def producing(self) -> float:
        return float(sum(each["seconds"] for each in self.modules if each["type"] == "producer"))


def run(model: Path, events: Path, *flags: str) -> Run:
    output = events.with_name("result.npz")
    words = [str(word) for word in (CONCH, "run", model, events, "-o", output, *flags)]
    log = output.with_suffix(".log")
    quietly = [(os.POSIX_SPAWN_OPEN, 2, str(log), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(CONCH, words, os.environ, file_actions=quietly), 0)
    seconds = time.perf_counter() - start
    if status:
        raise SystemExit(log.read_text())
    with np.load(output) as file:
        modules = json.loads(str(file["_meta"]))["trigger"]["modules"]
        return Run(seconds, usage.ru_maxrss / 1024, file["TriggerResults"], modules)


def best_run(model: Path, events: Path, *flags: str) -> Run:
    """Without the time that a run of one event takes, which is the load."""
    load = min(run(model, events, *flags, "--max-events=1").seconds for _ in range(TURNS))
    best = min((run(model, events, *flags) for _ in range(TURNS)), key=lambda each: each.seconds)
    best.seconds -= load
    return best


def simulate(path: Path, events: int, *flags: str) -> Path:
    subprocess.run(
        [CONCH, "simulate", f"--events={events}", "--truth=none", "-o", path, *flags], check=True
    )
    return path


def write_large_menu(models: Path) -> Path:
    menu = shutil.copytree(models / "hlt", models / "large") / "1" / "menu.hlt"
    lines = []
    for i in range(490):
        cut = 10 + i / 5
        lines.append(f"filter seed{i} = {SEEDS[i % len(SEEDS)].format(cut=cut)}")
        lines.append(f"filter finish{i} = {FINISHERS[i % len(FINISHERS)].format(cut=cut)}")
        lines.append(f"path Path{i} = seed{i}, finish{i}")
    menu.write_text(menu.read_text() + "\n".join(lines))
    return models / "large"


def row(what: str, figure: str, goal: str = "", met: bool = True) -> None:
    print(
        f"| {what} | {figure} | {goal and f'{goal}: ' + ('met' if met else 'MISSED')} |", flush=True
    )


def ms(seconds: float) -> str:
    return f"{seconds / EVENTS * 1e3:.2f} ms"


def check(first: Run, second: Run) -> None:
    if not np.array_equal(first.results[:, :10], second.results[:, :10]):
        raise SystemExit("the decisions differ")


def write_idle_menu(models: Path) -> Path:
    """It takes the same inputs, and runs nothing."""
    menu = shutil.copytree(models / "hlt", models / "idle") / "1" / "menu.hlt"
    lines = [
        line for line in menu.read_text().splitlines() if not line.startswith(("path", "prescale"))
    ]
    menu.write_text("\n".join([*lines, "filter none = false; path Idle = none"]))
    return models / "idle"


def bench_cpu(models: Path, events: Path, one: Run) -> None:
    files = best_run(write_idle_menu(models), events, *ONE_THREAD).seconds
    row("Of that, reading and writing files", ms(files))
    own = one.seconds - one.producing - files
    share = own / one.producing
    row(
        "Of that, the menu's own cost",
        f"{ms(own)}, {share:.1%} of the producers'",
        "under 3%",
        share < 0.03,
    )
    large = best_run(write_large_menu(models), events, *ONE_THREAD)
    check(one, large)
    own = large.seconds - large.producing - files
    row("The menu's own cost with 500 paths", ms(own), "under 1 ms", own < EVENTS * 1e-3)
    two = best_run(models / "hlt", events, "--device=cpu", "--threads=2")
    check(one, two)
    gain = one.seconds / two.seconds
    row("An event, two threads", f"{ms(two.seconds)}, {gain:.2f}x", "1.8x", gain >= 1.8)
    many = simulate(events.with_name("many.npz"), MANY_EVENTS)
    peak = run(models / "hlt", many, "--device=cpu", "--threads=2").megabytes
    row(
        f"Peak memory on two threads, {EVENTS:,} and {MANY_EVENTS:,} events",
        f"{two.megabytes:.0f} and {peak:.0f} MB",
        "the same",
        peak < 1.15 * two.megabytes,
    )


def bench_device(models: Path, events: Path, one: Run, device: str) -> None:
    for threads in (1, 4):
        flags = [f"--device={device}", f"--threads={threads}", "--modifier=gpu,gpu_objects"]
        offloaded = best_run(models / "hlt", events, *flags)
        check(one, offloaded)
        row(
            f"An event on {device}, threads: {threads}",
            f"{ms(offloaded.seconds)}, {one.seconds / offloaded.seconds:.1f}x",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print("| What | Result | Goal |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        models = shutil.copytree(ROOT / "examples" / "models", Path(name) / "models")
        events = simulate(Path(name) / "events.npz", EVENTS)
        one = best_run(models / "hlt", events, *ONE_THREAD)
        row("An event through the example, one thread", ms(one.seconds))
        if device == "cpu":
            bench_cpu(models, events, one)
        else:
            bench_device(models, events, one, device)


if __name__ == "__main__":
    main()
