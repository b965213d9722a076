"""Soaks two servers of its own on loopback, one plain and one with mutual TLS. Run `make soak`.

Each round, a few clients play random scenes at once. Then the servers run out of descriptors, are
left alone, and must hold nothing. The first wrong answer ends the run.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from rig import Rig, started
from scenes import SCENES, Actor, exhausted_descriptors
from support.certificates import make_identities
from support.llm_models import tiny_model

from server import wire

ROUND_SECONDS = 4
ACTORS_PER_RIG = 3
MOST_GROWTH = 3e6  # bytes, from the middle third of the rounds to the last


class Soak:
    def __init__(self, rigs: list[Rig], seed: int, cores: float) -> None:
        self.rigs, self.random, self.cores = rigs, Random(seed), cores
        self.sizes: list[list[int]] = [[] for _ in rigs]
        self.played: Counter[str] = Counter()
        self.answers = 0
        self.start, self.cpu_at_start = time.monotonic(), self.cpu_seconds()

    def cpu_seconds(self) -> float:
        return sum(os.times()[:4]) + sum(rig.cpu_seconds() for rig in self.rigs)

    def cores_used(self) -> float:
        return (self.cpu_seconds() - self.cpu_at_start) / (time.monotonic() - self.start)

    @contextlib.contextmanager
    def actor(self, rig: Rig) -> Iterator[Actor]:
        with rig.http() as http, rig.channel() as channel:
            actor = Actor(rig, Random(self.random.random()), http, wire.stub(channel))
            yield actor
        self.answers += actor.answers

    def play(self, actor: Actor, end: float) -> Counter[str]:
        played: Counter[str] = Counter()
        while time.monotonic() < end:
            if self.cores_used() > self.cores:
                time.sleep(0.2 - time.monotonic() % 0.2)  # all wake together, so that they meet
                continue
            [scene] = actor.random.choices(list(SCENES), list(SCENES.values()))
            scene(actor)
            played[scene.__name__] += 1
        return played

    def run_round(self) -> None:
        end = time.monotonic() + ROUND_SECONDS
        with contextlib.ExitStack() as stack:
            actors = [stack.enter_context(self.actor(rig)) for rig in self.rigs * ACTORS_PER_RIG]
            with ThreadPoolExecutor(len(actors)) as threads:
                for played in threads.map(self.play, actors, [end] * len(actors)):
                    self.played += played
        for rig, sizes in zip(self.rigs, self.sizes, strict=True):
            rig.settle()
            with self.actor(rig) as actor:
                exhausted_descriptors(actor)
            rig.settle()
            sizes.append(wire.memory(rig.server, "RssAnon"))

    def progress(self) -> str:
        sizes = " and ".join(f"{each[-1] / 1e6:.1f}" for each in self.sizes)
        seconds = time.monotonic() - self.start
        return f"{seconds:5.0f} s: {self.answers:,} answers checked, {sizes} MB of heap"

    def growth(self) -> float:
        third = max(len(self.sizes[0]) // 3, 1)
        return max(
            statistics.median(each[-third:]) - statistics.median(each[-2 * third :][:third])
            for each in self.sizes
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--cores", type=float, default=0.3, help="for clients and servers together")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="conch-soak-") as folder,
        started(llm := tiny_model().write_folder(Path(folder) / "llm"), None) as plain,
        started(llm, make_identities(Path(folder))) as secure,
    ):
        soak = Soak([plain, secure], options.seed, options.cores)
        while time.monotonic() - soak.start < options.seconds or not soak.answers:
            soak.run_round()
            print(soak.progress(), flush=True)
        print(", ".join(f"{name} {count:,}" for name, count in sorted(soak.played.items())))
        print(f"It took {soak.cores_used():.2f} cores. Descriptors stayed at {plain.descriptors}.")
    print(f"Memory grew by {soak.growth() / 1e6:.2f} MB from the middle third to the last.")
    if soak.growth() > MOST_GROWTH and not wire.SANITIZED:
        sys.exit(f"That is more than {MOST_GROWTH / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
