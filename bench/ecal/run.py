"""Times the ecal model on simulated events, at pile-up 50 and with their dead channels.

Contenders take turns, and the best turn of each counts.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from support.memory import peak_kilobytes

ROOT = Path(__file__).resolve().parents[2]
CONCH = Path(os.environ.get("CONCH_BUILD", ROOT / "build")) / "conch"
FEW, MANY = 128, 768
TURNS = 7
ONE_THREAD = ["--device=cpu", "--threads=1"]


def conch(*words: object) -> str:
    return subprocess.check_output([CONCH, *map(str, words)], text=True)


def row(
    what: str, figure: str, against: str, result: str, goal: str = "", met: bool = True
) -> None:
    verdict = goal and f"{goal}: {'met' if met else 'MISSED'}"
    print(f"| {what} | {figure} | {against} | {result} | {verdict} |", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms"


class Workload:
    def __init__(self, folder: Path) -> None:
        self.model = Path(shutil.copytree(ROOT / "examples" / "models" / "ecal", folder / "ecal"))
        self.files = {count: folder / f"{count}.npz" for count in (FEW, MANY)}
        self.result = folder / "result.npz"
        what = ["--pileup=50", "--seed=1", "--detectors=ecal", "--truth=none"]
        what.append(f"--channel-status={self.model / '1' / 'channel_status.tsv'}")
        for count, path in self.files.items():
            conch("simulate", f"--events={count}", *what, "-o", path)

    def check(self, *flags: str) -> None:
        """The hits must be those of one thread on the CPU, and near the simulated occupancy."""
        usual = self.result.with_name("usual.npz")
        conch("run", self.model, self.files[FEW], "-o", usual, *ONE_THREAD)
        conch("run", self.model, self.files[FEW], "-o", self.result, *flags)
        with np.load(usual) as expected, np.load(self.result) as found:
            names = [name for name in expected.files if name.startswith("Ecal")]
            if any(expected[name].tobytes() != found[name].tobytes() for name in names):
                raise SystemExit(f"the results differ with {' '.join(flags)}")
            if not 5000 < len(found["EcalHit_id"]) / FEW < 7000:
                raise SystemExit("the events do not have about 6,000 hits")

    def latency(self, *flags: str, batch: int = 1) -> float:
        """The median seconds for an event, through the engine."""
        how = [f"--input={self.files[FEW]}", f"--batch={batch}", "--seconds=0.6", "--json"]
        report = json.loads(conch("bench", self.model, *how, *flags))
        return float(report["latency_us"]["p50"]) * 1e-6 / batch

    def run_words(self, count: int, threads: int) -> list[object]:
        how = ["--device=cpu", f"--threads={threads}"]
        return ["run", self.model, self.files[count], "-o", self.result, *how]

    def seconds(self, count: int, threads: int) -> float:
        """Of a whole `conch run`."""
        self.result.unlink(missing_ok=True)
        start = time.perf_counter()
        conch(*self.run_words(count, threads))
        return time.perf_counter() - start


def bench_stages(work: Workload) -> None:
    outputs = {
        "fit": ["--outputs=EcalFit_amplitude"],
        "all": [],
        "energies": ["--outputs=EcalHit_id,EcalHit_energy"],
    }
    turns = [
        [work.latency(*ONE_THREAD, *flags) for flags in outputs.values()] for _ in range(TURNS)
    ]
    times = dict(zip(outputs, np.min(turns, 0).tolist(), strict=True))
    fit = f"multifit {ms(times['fit'])}"
    rest = {name: times[name] - times["fit"] for name in ("all", "energies")}
    share = {name: seconds / times["fit"] for name, seconds in rest.items()}
    row("An event, one thread", ms(times["all"]), "", "")
    row(
        "The rest of the chain",
        ms(rest["all"]),
        fit,
        f"{share['all']:.2f}",
        "at most 0.5",
        share["all"] <= 0.5,
    )
    row("The rest, for energies alone", ms(rest["energies"]), fit, f"{share['energies']:.2f}")


def bench_files(work: Workload) -> None:
    ways = [(count, threads) for count in (FEW, MANY) for threads in (1, 2)]
    turns = np.array([[work.seconds(*way) for way in ways] for _ in range(3)])
    seconds = turns.min(0).reshape(2, 2)
    one, two = (seconds[1] - seconds[0]) / (MANY - FEW)  # without the model's load
    gain = one / two
    row(
        "An event of a file, two threads",
        ms(two),
        f"one thread {ms(one)}",
        f"{gain:.2f}x",
        "1.8x",
        gain >= 1.8,
    )
    few, many = (peak_kilobytes(CONCH, *work.run_words(count, 1)) / 1024 for count in (FEW, MANY))
    row(
        f"Peak memory, {MANY} events",
        f"{many:.0f} MB",
        f"{FEW} events {few:.0f} MB",
        f"{many / few:.2f}",
        "flat",
        many < 1.2 * few,
    )


def bench_device(work: Workload, device: str) -> None:
    cpu = work.latency(*ONE_THREAD)
    for batch in 1, 64:
        seconds = work.latency(f"--device={device}", batch=batch)
        row(
            f"An event, {device}, {batch} in a request",
            ms(seconds),
            f"one thread {ms(cpu)}",
            f"{cpu / seconds:.1f}x",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print("| What | conch | Against | Result | Goal |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        work = Workload(Path(folder))
        work.check(f"--device={device}", "--threads=2")
        if device == "cpu":
            bench_stages(work)
            bench_files(work)
        else:
            bench_device(work, device)


if __name__ == "__main__":
    main()
