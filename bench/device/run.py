"""The device layer: lanes against scalar code, the cost of a launch, and copies beside compute."""

import argparse
import os
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

BUILD = Path(os.environ.get("CONCH_BUILD", Path(__file__).resolve().parents[2] / "build"))
NANO, MICRO = 1e9, 1e6


def measure(what: str, device: str) -> dict[str, float]:
    """The median seconds of each contender."""
    command = [str(BUILD / "bench" / "device_timing"), what, device]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    runs = defaultdict(list)
    for name, seconds in map(str.split, output.splitlines()):
        runs[name].append(float(seconds))
    return {name: statistics.median(times) for name, times in runs.items()}


def row(what: str, ours: str, other: str, result: str, goal: str = "", met: bool = True) -> None:
    verdict = f"{goal}: {'met' if met else 'MISSED'}" if goal else ""
    print(f"| {what} | {ours} | {other} | {result} | {verdict} |", flush=True)


def bench_lanes() -> None:
    times = measure("solve", "cpu")
    plain = times.pop("plain")
    for level, seconds in times.items():
        figures = f"{seconds * NANO:.1f} ns", f"plain C {plain * NANO:.1f} ns"
        goal, gain = "6x" if level == "avx2" else "", plain / seconds
        row(f"10x10 Cholesky solve, {level}", *figures, f"{gain:.1f}x", goal, gain >= 6)


def bench_cpu_launch() -> None:
    times = measure("launch", "cpu")
    added = (times["fence"] - times["bare"]) * MICRO
    figures = f"{times['fence'] * NANO:.0f} ns", f"a call {times['bare'] * NANO:.0f} ns"
    row("A queue with one launch, cpu", *figures, f"+{added:.2f} µs", "under 1 µs", added < 1)


def bench_launch(device: str) -> None:
    times = measure("launch", device)
    for name in ("wait", "fence"):
        added = times[name] / times["bare"] - 1
        figures = f"{times[name] * MICRO:.1f} µs", f"bare driver {times['bare'] * MICRO:.1f} µs"
        goal = "under 20%" if name == "wait" else ""
        row(f"A launch and its {name}, {device}", *figures, f"{added:+.0%}", goal, added < 0.2)


def bench_overlap(device: str) -> None:
    times = {name: seconds * MICRO for name, seconds in measure("overlap", device).items()}
    serial, overlapped, compute = times["serial"], times["overlapped"], times["compute"]
    row(
        f"A batch of 4 MiB each way, four in flight, {device}",
        f"{overlapped:.0f} µs",
        f"one in flight {serial:.0f} µs; its kernel alone {compute:.0f} µs",
        f"{serial / overlapped:.1f}x",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["opencl", "cuda"], default="opencl")
    device = parser.parse_args().device
    print("| Measure | conch | Against | Result | Goal |\n|---|---|---|---|---|")
    bench_lanes()
    bench_cpu_launch()
    bench_launch(device)
    if device == "cuda":
        bench_overlap(device)


if __name__ == "__main__":
    main()
