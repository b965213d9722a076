"""Times the pixel model from raw data to vertices, on CMS's sample event and on simulated ones.

CONCH_PATATRACK_SERIAL may name the `serial` program of pixeltrack-standalone; docs/tracking.md
describes it. Contenders take turns, and the best turn of each counts.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from support.events import check_conch, join_events, simulate, write_event_model
from support.paths import BUILD, ROOT
from support.pixel_events import SIMULATION, as_inputs, cms_model, run_pixel

DATA = Path(os.environ.get("CONCH_TEST_DATA", ROOT.parent / "shared" / "data")) / "pixel"
MODES = {3: "triplets", 4: "quadruplets"}
TURNS = 5
DEVICE_BATCH = 256
STAGES = {
    "pixel_digis": "Raw data to digis",
    "pixel_hits": "Clusters and hits",
    "track_doublets": "Doublets",
    "track_connections": "Connections and fishbone",
    "track_tuples": "Tuples",
    "track_fit": "Fit",
    "track_quality": "Quality and duplicates",
    "track_vertices": "Vertices",
}


@dataclass(frozen=True)
class Sample:
    name: str
    model: Path
    path: Path
    events: int

    def results(self, mode: int, outputs: str, *flags: str) -> Any:
        return run_pixel(self.model, self.path, *flags, outputs=outputs, min_hits=mode)

    def rate(self, mode: int, *flags: str, batch: int = 0, seconds: float = 0.5) -> float:
        how = [
            f"--batch={batch or self.events}",
            f"--seconds={seconds}",
            "--json",
            "--device=cpu",
            *flags,
        ]
        what = [self.model, f"--input={self.path}", f"--set=min_hits={mode}"]
        return float(json.loads(check_conch("bench", *what, *how))["entries_per_second"])


def with_large_batches(model: Path) -> Path:
    with (model / "config.pbtxt").open("a") as config:
        config.write(f"max_batch_size: {DEVICE_BATCH}\n")
    return model


def simulated(folder: Path, events: int, pileup: int) -> Sample:
    path = simulate(folder / f"{pileup}.npz", events, *SIMULATION, "--truth=none", pileup=pileup)
    model = with_large_batches(write_event_model(folder / str(pileup), "pixel", {}))
    return Sample(f"Simulated, pile-up {pileup}", model, path, events)


def cms_sample(folder: Path) -> Sample | None:
    """The sample event several times, once it has given Patatrack's counts."""
    if not DATA.is_dir():
        print(f"CMS's sample event is skipped, since {DATA} is absent.\n")
        return None
    raw = as_inputs([(DATA / "event0.raw").read_bytes()] * 8)
    sample = Sample(
        "CMS's event",
        with_large_batches(cms_model(folder / "cms", DATA)),
        join_events(folder / "cms.npz", raw),
        8,
    )
    for mode, tracks in {3: 768, 4: 455}.items():
        for event in sample.results(mode, "Track_pt,Vertex_z"):
            if (len(event["Track_pt"]), len(event["Vertex_z"])) != (tracks, 23):
                raise SystemExit("the sample event does not give Patatrack's tracks and vertices")
    return sample


def file_rate(sample: Sample, threads: int) -> float:
    """A request stays on one thread, so this has `conch run` share out a file's events."""
    how = [sample.model, sample.path, "-o", sample.path.with_name("tracks.npz"), "--device=cpu"]
    seconds = []
    for limit in ["--max-events=1"], []:  # the first takes as long as the load
        start = time.perf_counter()
        check_conch("run", *how, "--set=min_hits=3", f"--threads={threads}", *limit)
        seconds.append(time.perf_counter() - start)
    return (sample.events - 1) / (seconds[1] - seconds[0])


def serial_rate(program: str) -> float:
    how = ["--data", str(DATA / "standalone"), "--warmupEvents", "2", "--maxEvents", "20"]
    # Or it would spend a quarter of its time getting each event's memory back from the system.
    heap = {"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=1000000000"}
    printed = subprocess.check_output([program, *how], text=True, env=os.environ | heap)
    return float(re.findall(r"throughput (\S+) events/s", printed)[0])


def best_rates(*contenders: Callable[[], float], turns: int = TURNS) -> list[float]:
    rounds = [[contender() for contender in contenders] for _ in range(turns)]
    return [max(rates) for rates in zip(*rounds, strict=True)]


def row(what: str, rate: float, against: str, other: float, goal: float) -> None:
    figures = f"{rate:,.0f} | {against} {other:,.0f} | {rate / other:.1f}x"
    print(f"| {what} | {figures} | {goal}x: {'met' if rate >= goal * other else 'MISSED'} |")


def bench_throughput(sample: Sample, program: str | None) -> None:
    print(f"| {sample.name} | Events/s | Against | Result | Goal |\n|---|---|---|---|---|")
    ways = [partial(sample.rate, mode, "--threads=1") for mode in MODES]
    ways += [partial(serial_rate, program)] if program else []
    one, quadruplets, *peer = best_rates(*ways)
    if peer:
        row("Triplets, one thread", one, "Patatrack's `serial`", peer[0], 4)
    else:
        reason = "skipped: it needs CONCH_PATATRACK_SERIAL and CMS's event"
        print(f"| Triplets, one thread | {one:,.0f} | Patatrack's `serial` | {reason} | 4x |")
    print(f"| Quadruplets, one thread | {quadruplets:,.0f} | | | |", flush=True)


def bench_threads(sample: Sample) -> None:
    one, two = best_rates(*(partial(file_rate, sample, threads) for threads in (1, 2)))
    row("Triplets of a simulated file, two threads", two, "one thread", one, 1.8)


def list_sizes(sample: Sample, mode: int) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for event in sample.results(mode, "Doublet_pair,Connection_hits,Event_pixelFlags"):
        if event["Event_pixelFlags"]:
            raise SystemExit(f"{sample.name}: an event went past a limit")
        sizes.update(doublets=len(event["Doublet_pair"]), connections=len(event["Connection_hits"]))
    return sizes


def bench_growth(usual: Sample, busy: Sample) -> None:
    print("\n| Pile-up 200 over 50 | Events/s | Time | Doublets | Connections | Both | Goal |")
    print("|---|---|---|---|---|---|---|")
    for mode, name in MODES.items():
        ways = (partial(sample.rate, mode, "--threads=1") for sample in (usual, busy))
        fast, slow = best_rates(*ways, turns=3)
        few, many, scale = (
            list_sizes(usual, mode),
            list_sizes(busy, mode),
            usual.events / busy.events,
        )
        growths = [scale * many[kind] / few[kind] for kind in few] + [
            scale * many.total() / few.total()
        ]
        figures = " | ".join(f"{growth:.1f}x" for growth in [fast / slow, *growths])
        verdict = "met" if fast / slow <= growths[-1] else "MISSED"
        print(f"| {name.title()} | {slow:.1f} and {fast:.0f} | {figures} | {verdict} |")


def stage_times(sample: Sample, mode: int) -> dict[str, float]:
    """Milliseconds for an event."""
    command = [BUILD / "bench" / "conch-by-stage", "bench", sample.model, f"--input={sample.path}"]
    how = [f"--set=min_hits={mode}", "--threads=1", f"--batch={sample.events}", "--json"]
    report, *lines = subprocess.check_output(
        [*map(str, command), *how, "--seconds=1", "--device=cpu"], text=True
    ).splitlines()
    seconds = {name: float(value) for name, value in map(str.split, lines)}
    per_event = 1e3 / json.loads(report)["entries_per_second"]
    return {stage: per_event * seconds[stage] / sum(seconds.values()) for stage in STAGES}


def bench_stages(columns: list[tuple[Sample, int]]) -> None:
    heads = " | ".join(f"{sample.name}, {MODES[mode]}" for sample, mode in columns)
    print(f"\n| ms for an event | {heads} |\n|---|{'---|' * len(columns)}")
    times = [stage_times(*column) for column in columns]
    for stage, name in STAGES.items():
        print(f"| {name} | {' | '.join(f'{each[stage]:.2f}' for each in times)} |")


def bench_device(device: str, samples: list[Sample]) -> None:
    print(f"| On {device} | Events/s | Against | Result | Goal |\n|---|---|---|---|---|")
    for sample in samples:
        for mode, on_t4 in {3: 724, 4: 1289}.items():
            flag, outputs = f"--device={device}", "Track_*,Vertex_*"
            ours, cpus = (
                [values.tobytes() for event in results for values in event.values()]
                for results in (sample.results(mode, outputs, flag), sample.results(mode, outputs))
            )
            if ours != cpus:
                raise SystemExit(f"{sample.name}: {device} and the CPU differ")
            rate = sample.rate(mode, flag, batch=DEVICE_BATCH, seconds=1)
            row(
                f"{sample.name}, {MODES[mode]}",
                rate,
                "Patatrack's published figure on a T4,",
                on_t4,
                1,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="time this device in place of the CPU")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cms, usual = cms_sample(folder), simulated(folder, 16, pileup=50)
        if device:
            bench_device(device, [cms, usual] if cms else [usual])
            return
        busy = simulated(folder, 4, pileup=200)
        bench_throughput(cms or usual, os.environ.get("CONCH_PATATRACK_SERIAL") if cms else None)
        (folder / "file").mkdir()
        bench_threads(simulated(folder / "file", 256, pileup=50))
        bench_growth(usual, busy)
        bench_stages([*([(cms, 3), (cms, 4)] if cms else []), (usual, 3), (busy, 3)])


if __name__ == "__main__":
    main()
