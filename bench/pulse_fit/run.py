"""Times ECAL's multifit and the hcal model on simulated events, at pile-up 50.

CONCH_CMS_MULTIFIT may name a library with CMS's solver; docs/pulse-fit.md describes it.
Contenders take turns, and the best turn of each counts.
"""

import ctypes
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CONCH_BUILD", ROOT / "build"))
HCAL = ROOT / "examples" / "models" / "hcal"
LEVELS = ["plain", "avx2", "avx512"]
EVENTS = 16
TURNS = 7
BARREL_CRYSTALS = 61200
PEDESTAL = 200.0

timing = ctypes.CDLL(str(BUILD / "bench" / "libpulse_fit_timing.so"))


def conch(*words: object, level: str = LEVELS[-1]) -> str:
    command = [str(BUILD / "conch"), *map(str, words)]
    return subprocess.check_output(command, text=True, env=os.environ | {"CONCH_CPU": level})


def call(function: Any, count: int, *arrays: Array) -> Any:
    return function(ctypes.c_size_t(count), *(array.ctypes for array in arrays))


def cpu_levels() -> list[str]:
    best = conch("devices").split()[1].rstrip(",")
    return LEVELS[: LEVELS.index(best) + 1]


def row(what: str, seconds: float, against: str, other: float, goal: float = 0) -> None:
    ratio = other / seconds
    verdict = f"{goal}x: {'met' if ratio >= goal else 'MISSED'}" if goal else ""
    figures = f"{seconds * 1e9:,.0f} ns | {against} {other * 1e9:,.0f} ns | {ratio:.1f}x"
    print(f"| {what} | {figures} | {verdict} |", flush=True)


@dataclass
class Digis:
    """One event's digis in the barrel or in the endcaps, but for those with a gain switch."""

    part: int
    samples: Array
    crystals: Array

    def __post_init__(self) -> None:
        self.signal = (self.samples & 4095) - PEDESTAL
        self.response = [np.empty(size) for size in (1, 10, 12, 144)]
        call(timing.ideal_response, self.part, *self.response)


def read_digis(path: Path) -> list[Digis]:
    with np.load(path) as file:
        ids, samples = file["EcalDigi_id"], file["EcalDigi_samples"]
        event = np.repeat(np.arange(EVENTS), np.diff(file["EcalDigi_id.offsets"]))
    crystals = np.empty(len(ids), np.int32)
    call(timing.find_crystals, len(ids), ids, crystals)
    group = np.where((samples >> 12 == 1).all(1), 2 * event + (crystals >= BARREL_CRYSTALS), -1)
    return [Digis(i % 2, samples[group == i], crystals[group == i]) for i in range(2 * EVENTS)]


def fit_with_conch(level: str, digis: Digis) -> Array:
    os.environ["CONCH_CPU"] = level
    amplitudes = np.empty(len(digis.samples), np.float32)
    if call(timing.multifit, len(amplitudes), digis.samples, digis.crystals, amplitudes):
        raise SystemExit("the multifit failed")
    return amplitudes


def fit_with_peer(peer: ctypes.CDLL, digis: Digis) -> Array:
    amplitudes = np.empty(len(digis.samples))
    call(peer.cms_multifit, len(amplitudes), digis.signal, *digis.response, amplitudes)
    return amplitudes


def time_fits(fits: dict[str, Callable[[Digis], Array]], work: list[Digis]) -> dict[str, float]:
    """Each contender's seconds for a fit. All must give plain C's amplitudes."""
    times = {name: np.empty((TURNS, len(work))) for name in fits}
    answers: dict[str, list[Array]] = {name: [] for name in fits}
    for turn in range(TURNS):
        for name, fit in fits.items():
            for place, digis in enumerate(work):
                start = time.thread_time()
                answers[name].append(fit(digis))
                times[name][turn, place] = time.thread_time() - start
    plain = np.concatenate(answers["plain"])
    for name in fits:
        # The peer works in double, which can tell apart the rare fits that use all ten pulses.
        allowed, exceptions = (0.02 + 0.0006 * plain, 1e-4) if name == "peer" else (0, 0)
        if np.mean(~(abs(np.concatenate(answers[name]) - plain) <= allowed)) > exceptions:
            raise SystemExit(f"the amplitudes of '{name}' differ from those of plain C")
    return {name: each.min(0).sum() * TURNS / len(plain) for name, each in times.items()}


def bench_multifit(events: Path, levels: list[str]) -> None:
    timing.fill_conditions()
    fits: dict[str, Callable[[Digis], Array]] = {
        level: partial(fit_with_conch, level) for level in levels
    }
    if library := os.environ.get("CONCH_CMS_MULTIFIT"):
        fits["peer"] = partial(fit_with_peer, ctypes.CDLL(library))
    times = time_fits(fits, read_digis(events))
    if library:
        best = levels[-1]
        row(f"Multifit, {best}", times[best], "CMS's solver", times["peer"], 5)
    else:
        print("| Multifit | | CMS's solver | skipped: CONCH_CMS_MULTIFIT is not set | 5x |")
    for level in levels[1:]:
        row(f"Multifit, {level}", times[level], "plain C", times["plain"], 4 * (level == "avx2"))


def way_flags(threads: int) -> list[str]:
    return ["--device=cpu", f"--threads={threads}"]


def bench_hcal(events: Path, levels: list[str]) -> None:
    """The whole model through the engine, one event at a time."""
    best = levels[-1]
    ways = [*((level, 1) for level in levels), (best, 2)]
    hits = events.with_name("hits.npz")
    answers = set()
    for level, threads in ways:
        conch("run", HCAL, events, "-o", hits, *way_flags(threads), level=level)
        with np.load(hits) as file:
            answers.add(file["HcalHit_energy"].tobytes())
            digis_per_event = len(file["HcalHit_energy"]) / EVENTS
    if len(answers) > 1:
        raise SystemExit("HCAL's energies depend on the level or the threads")

    def latency(level: str, threads: int) -> float:
        flags = [f"--input={events}", *way_flags(threads), "--seconds=0.4", "--json"]
        return float(json.loads(conch("bench", HCAL, *flags, level=level))["latency_us"]["p50"])

    turns = np.array([[latency(*way) for way in ways] for _ in range(TURNS)])
    times = dict(zip(ways, turns.min(0) * 1e-6 / digis_per_event, strict=True))
    for level in levels[1:]:
        row(f"hcal, {level}", times[level, 1], "plain C", times["plain", 1], 4 * (level == "avx2"))
    row(f"hcal, {best}, two threads", times[best, 2], "one thread", times[best, 1], 1.8)


def main() -> None:
    levels = cpu_levels()
    print("| Time for a digi | conch | Against | Result | Goal |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        events = Path(folder) / "events.npz"
        what = ["--pileup=50", "--seed=1", "--detectors=ecal,hcal", "--truth=none"]
        conch("simulate", f"--events={EVENTS}", *what, "-o", events)
        bench_multifit(events, levels)
        bench_hcal(events, levels)


if __name__ == "__main__":
    main()
