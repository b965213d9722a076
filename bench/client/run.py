"""The client: ragged batching, the fallback, shared memory and calls per second, beside the goals.

What is compared takes turns in short runs, so that a noisy neighbour hits all alike. Every run's
answer is checked.
"""

import contextlib
import os
import queue
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import runners
from runners import ALWAYS, NEVER, RAGGED, RECTANGULAR, Event, Floats, Runner

JETS = "particlenet_AK4"
DATA = Path(os.environ.get("CONCH_TEST_DATA", runners.ROOT.parent / "shared" / "data"))
JET_MODEL = DATA / "triton" / "models" / JETS
JET_FILE = JET_MODEL / "1" / "model.onnx"
EVENTS, JETS_PER_EVENT, STARTS = 300, 8, 9
FLOWER = np.array([6.7, 3.0, 5.2, 2.3], np.float32)
MILLI, MICRO = 1e3, 1e6


def report(what: str, figures: str, result: str, goal: str = "", met: bool = True) -> None:
    verdict = f"goal {goal}: {'met' if met else 'MISSED'}" if goal else ""
    print(f"{what:<44} {figures:<32} {result:<9} {verdict}", flush=True)


def report_gain(what: str, slow: float, fast: float, unit: float, goal: float = 0) -> None:
    name = "ms" if unit == MILLI else "us"
    figures = f"{fast * unit:.2f} against {slow * unit:.2f} {name}"
    report(what, figures, f"{slow / fast:.2f}x", f"{goal:g}x" if goal else "", slow / fast >= goal)


def make_event(random: np.random.Generator) -> Event:
    jets = []
    for _ in range(JETS_PER_EVENT):
        particles = int(np.clip(round(random.gamma(3, 22 / 3)), 8, 50))
        jet = {}
        for group, features, count in [
            ("pf", 20, particles),
            ("sv", 11, int(random.integers(1, 6))),
        ]:
            jet[f"{group}_points"] = random.standard_normal((2, count), np.float32)
            jet[f"{group}_features"] = random.standard_normal((features, count), np.float32)
            jet[f"{group}_mask"] = np.ones((1, count), np.float32)
        jets.append(jet)
    return Event(jets, "softmax", 8)


def race(
    runs: Sequence[Runner], event: Event, expected: Floats, calls: int, rounds: int
) -> list[float]:
    """The median seconds per call of each, after one round to warm up."""
    times: list[list[float]] = [[] for _ in runs]
    for turn in range(rounds + 1):
        for index in np.roll(range(len(runs)), turn):
            event.answer.fill(np.nan)
            times[index].append(runs[index](event, calls) / calls)
            np.testing.assert_allclose(event.answer, expected, rtol=0, atol=1e-5)
    return [statistics.median(each[1:]) for each in times]


def bench_jets(url: str) -> None:
    with contextlib.ExitStack() as stack:
        runs = [runners.bare(JET_FILE)]
        for mode in (RAGGED, runners.AUTOMATIC, RECTANGULAR):
            runs.append(stack.enter_context(runners.client(JETS, fallback=JET_MODEL, mode=mode)))
        for mode in (runners.AUTOMATIC, RECTANGULAR):
            runs.append(stack.enter_context(runners.client(JETS, url, mode=mode)))
        # As in a job, each sees an event once.
        random, times = np.random.default_rng(1), np.zeros((EVENTS, len(runs)))
        for number in range(EVENTS):
            event, answers = make_event(random), []
            for index in random.permutation(len(runs)):
                event.answer.fill(np.nan)
                times[number, index] = runs[index](event, 1)
                answers.append(event.answer.copy())
            assert np.ptp(answers, axis=0).max() < 1e-5
    bare, alone, ragged, padded, served, served_padded = times.mean(axis=0)
    report_gain("Ragged against padded, in process", padded, ragged, MILLI, 1.45)
    report_gain("  the same over gRPC", served_padded, served, MILLI, 1.45)
    figures = f"{alone * MILLI:.2f} against {bare * MILLI:.2f} ms"
    excess = float(np.median(times[:, 1] / times[:, 0])) - 1
    report("In process against bare ONNX Runtime", figures, f"{excess:+.1%}", "3%", excess <= 0.03)


def write_identity(folder: Path) -> None:
    import onnx

    ports = [
        onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["b", "n"]) for n in "xy"
    ]
    node = onnx.helper.make_node("Identity", ["x"], ["y"])
    graph = onnx.helper.make_graph([node], "identity", ports[:1], ports[1:])
    opsets = [onnx.helper.make_opsetid("", 17)]
    folder.mkdir(parents=True)
    onnx.save(
        onnx.helper.make_model(graph, ir_version=8, opset_imports=opsets), folder / "model.onnx"
    )


def bench_identity(protocol: str, url: str) -> None:
    values = np.random.default_rng(2).standard_normal(1_000_000, np.float32)
    event = Event([{"x": values}], "y", len(values))
    with (
        runners.client("identity", url) as shared,
        runners.client("identity", url, threshold=NEVER) as sent,
    ):
        fast, slow = race([shared, sent], event, values[None], 20, 15)
    report_gain(f"4 MB, shared memory against socket, {protocol}", slow, fast, MILLI, 3)


def tritonclient_runner(url: str) -> Runner:
    import tritonclient.grpc

    peer = tritonclient.grpc.InferenceServerClient(url.removeprefix("grpc://"))
    row = tritonclient.grpc.InferInput("input__0", [1, len(FLOWER)], "FP32")

    results: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def ask(count: int) -> list[Any]:
        row.set_data_from_numpy(FLOWER[None])
        if count == 1:
            return [peer.infer("iris", [row])]
        for _ in range(count):
            peer.async_infer("iris", [row], lambda result, error: results.put(result))
        return [results.get() for _ in range(count)]

    def run(event: Event, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            answers = [result.as_numpy("output__0") for result in ask(len(event.answer))]
        seconds = time.perf_counter() - start
        event.answer[:] = np.concatenate(answers)
        return seconds

    return run


def bench_one_row(url: str, repository: Path) -> None:
    event = Event([{"input__0": FLOWER}], "output__0", 3)
    with runners.client("iris", fallback=repository) as local:
        local(event, 1)
    expected = event.answer.copy()
    with contextlib.ExitStack() as stack:
        runs = [
            stack.enter_context(runners.client("iris", url, threshold=t))
            for t in (None, ALWAYS, NEVER)
        ]
        default, forced, sent = race(runs, event, expected, 500, 100)
    # By default so small a row goes by the socket, so the two differ only by noise.
    figures = f"{default * MICRO:.2f} against {sent * MICRO:.2f} us"
    what = "One row, shared memory on against off"
    report(what, figures, f"{sent / default:.2f}x", "no slower (to 3%)", default <= 1.03 * sent)
    report_gain("  the same, forced into shared memory", sent, forced, MICRO)
    for together in (1, 16):
        event = Event([{"input__0": FLOWER}] * together, "output__0", 3)
        with runners.client("iris", url, mode=RAGGED) as client:
            rivals, answers = [client, tritonclient_runner(url)], expected.repeat(together, 0)
            ours, theirs = race(rivals, event, answers, 1024 // together, 15)
        figures = f"{together / ours:,.0f} against {together / theirs:,.0f}"
        what = f"Calls/s against tritonclient, {together} in flight"
        report(what, figures, f"{theirs / ours:.2f}x", "10x", theirs >= 10 * ours)


def answer_from_cold(who: str) -> None:
    """In a fresh process: prints the seconds to the first answer, and that answer."""
    event = make_event(np.random.default_rng(3))
    with socket.socket() as unanswered, contextlib.ExitStack() as stack:
        unanswered.bind(("127.0.0.1", 0))
        url = f"grpc://127.0.0.1:{unanswered.getsockname()[1]}"
        start = time.perf_counter()
        if who == "bare":
            runners.bare(JET_FILE)(event, 1)
        else:
            stack.enter_context(runners.client(JETS, url, JET_MODEL))(event, 1)
        print(time.perf_counter() - start, *event.answer.flat)


def bench_cold_start() -> None:
    runs = [
        subprocess.check_output([sys.executable, __file__, who]).split()
        for _ in range(STARTS)
        for who in ("client", "bare")
    ]
    table = np.array(runs, float)
    assert np.ptp(table[:, 1:], axis=0).max() < 1e-5
    ours, bare = np.median(table[:, 0].reshape(-1, 2), axis=0) * MILLI
    figures = f"{ours:.1f} against {bare:.1f} ms"
    what = "No server, to the fallback's first answer"
    report(what, figures, f"{ours - bare:+.1f} ms", "+20 ms", ours - bare <= 20)


def main() -> None:
    print(f"The client, on {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory(prefix="conch-bench-") as folder:
        repository = Path(folder)
        (repository / "iris").symlink_to(runners.ROOT / "examples" / "models" / "iris")
        write_identity(repository / "identity" / "1")
        if JET_FILE.exists():
            (repository / JETS).symlink_to(JET_MODEL)
        else:
            print(f"ParticleNet is left out: there is no {JET_FILE}; set CONCH_TEST_DATA")
        with runners.server(repository) as urls:
            if JET_FILE.exists():
                bench_jets(urls["grpc"])
            for protocol, url in urls.items():
                bench_identity(protocol, url)
            bench_one_row(urls["grpc"], repository)
    if JET_FILE.exists():
        bench_cold_start()


if __name__ == "__main__":
    if sys.argv[1:]:
        answer_from_cold(sys.argv[1])
    else:
        main()
