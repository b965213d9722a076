"""Serving model C, one row a request: conch beside nginx, nghttpd and MLServer, and the goals.

Each server has one core and the load generator another. Runs are short and take turns, so that a
noisy neighbour hits all alike, and medians are reported.
"""

import contextlib
import functools
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import idle
import load
import numpy as np
import overload
import reloading
import servers
import xgboost
from load import Rows, Run, print_row
from servers import Server

ROUNDS = 7
STARTS = 9
MLSERVER_BATCHES = (0, 32, 64)  # its best is reported

Loads = dict[str, Callable[[], Run]]


def trained(name: str) -> Path:
    trainer = [sys.executable, str(servers.HERE.parent / "forest" / "models.py"), name]
    return Path(subprocess.check_output(trainer, text=True).strip())


class Bench:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.stack = stack
        self.model = trained("C")
        booster = xgboost.Booster({"nthread": 1}, model_file=self.model)
        shape = (512, booster.num_features())
        self.rows: Rows = np.random.default_rng(1).standard_normal(shape, dtype=np.float32)
        self.expected = booster.inplace_predict(self.rows)

    def folder(self) -> Path:
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="conch-bench-")))

    def check(self, ask: Callable[[Rows], float]) -> None:
        answers = [ask(row) for row in self.rows[:64]]
        np.testing.assert_allclose(answers, self.expected[:64], rtol=1e-6)

    def http(self, server: Server, binary: bool) -> Callable[[], Run]:
        self.check(lambda row: load.ask_http(server, row, binary))
        return load.wrk(server, self.rows, binary, self.folder())

    def grpc(self, server: Server, requests: int) -> Callable[[], Run]:
        self.check(lambda row: load.ask_grpc(server, row)[0])
        return load.h2load_grpc(server, self.rows[0], self.folder(), requests)

    def nginx_loads(self) -> Loads:
        nginx = self.stack.enter_context(servers.nginx(self.folder()))
        return {"nginx": load.wrk(nginx, self.rows, True, self.folder())}

    def nghttpd_loads(self, reply: bytes) -> Loads:
        nghttpd = self.stack.enter_context(servers.nghttpd(self.folder(), reply))
        url = f"http://127.0.0.1:{nghttpd.http}/small"
        return {"nghttpd": load.h2load(nghttpd, [url], len(reply), 150_000)}

    def mlserver_loads(self) -> Loads:
        loads = {}
        for batch in MLSERVER_BATCHES:
            server = self.stack.enter_context(servers.mlserver(self.folder(), self.model, batch))
            loads[f"MLServer JSON, batches of {batch}"] = self.http(server, binary=False)
            loads[f"MLServer gRPC, batches of {batch}"] = self.grpc(server, 1024)
        return loads

    def measure_serving(self) -> dict[str, list[Run]]:
        conch = self.stack.enter_context(servers.conch(self.folder(), self.model))
        loads = {
            "conch binary": self.http(conch, binary=True),
            "conch JSON": self.http(conch, binary=False),
            "conch gRPC": self.grpc(conch, 150_000),
        }
        reply = load.ask_grpc(conch, self.rows[0])[1]
        peers = (self.nginx_loads, lambda: self.nghttpd_loads(reply), self.mlserver_loads)
        for peer in peers:
            try:
                loads |= peer()
            except OSError as error:
                print(f"A peer is left out: {error}")
        runs: dict[str, list[Run]] = {name: [] for name in loads}
        for _ in range(ROUNDS):
            for name, run in loads.items():
                runs[name].append(run())
        self.check(lambda row: load.ask_http(conch, row, binary=True))
        return runs

    def measure_footprint(self) -> tuple[float, float, float]:
        """Milliseconds to ready, idle megabytes and stripped megabytes."""
        folder, starts, sizes = self.folder(), [], []
        for _ in range(STARTS):
            with servers.conch(folder, self.model) as conch:
                starts.append(1e3 * conch.start_seconds)
                self.check(functools.partial(load.ask_http, conch, binary=True))
                sizes.append(conch.resident_bytes() / 1e6)
        subprocess.run(["strip", "-o", folder / "stripped", servers.CONCH], check=True)
        stripped = (folder / "stripped").stat().st_size / 1e6
        return statistics.median(starts), statistics.median(sizes), stripped

    def measure_pressure(self) -> None:
        idle.measure(self.folder(), self.model, self.rows[0])
        for model in (trained("A"), self.model):
            overload.measure(self.folder(), model, self.rows[:256])


def print_serving(runs: dict[str, list[Run]]) -> None:
    cpu = {name: statistics.median(run.cpu_us for run in each) for name, each in runs.items()}
    rate = {name: statistics.median(run.rate for run in each) for name, each in runs.items()}
    print(f"{'':<34}{'requests/s':>12}{'CPU µs':>10}{'least':>9}{'most':>9}")
    for name, each in runs.items():
        costs = [run.cpu_us for run in each]
        print(
            f"{name:<34}{rate[name]:>12,.0f}{cpu[name]:>10.1f}{min(costs):>9.1f}{max(costs):>9.1f}"
        )
    print(f"\n{'':<28}{'conch':>10}{'peer':>20}{'ratio':>9}  goal")
    for form, peer in (("binary", "nginx"), ("gRPC", "nghttpd")):
        if peer in runs:
            ours, theirs = cpu[f"conch {form}"], cpu[peer]
            cells = f"{ours:.1f} µs", f"{peer} {theirs:.1f} µs", f"{ours / theirs:.2f}x"
            print_row(f"CPU per request, {form}", *cells, "at most 1.5x", ours <= 1.5 * theirs)
    for form in ("JSON", "gRPC"):
        if rates := [rate[name] for name in runs if name.startswith(f"MLServer {form}")]:
            ours, theirs = rate[f"conch {form}"], max(rates)
            cells = f"{ours:,.0f}", f"MLServer {theirs:,.0f}", f"{ours / theirs:.0f}x"
            print_row(f"Requests per second, {form}", *cells, "at least 30x", ours >= 30 * theirs)


def main() -> None:
    if servers.SERVER_CORE == servers.CLIENT_CORE:
        print("There is only one core, so each server shares it with the load generator.")
    with contextlib.ExitStack() as stack:
        bench = Bench(stack)
        footprint = bench.measure_footprint()
        print_serving(bench.measure_serving())
        reloading.measure(bench.model, bench.rows)
        bench.measure_pressure()
    goals = (("Start to ready", 50, "ms"), ("Idle memory", 15, "MB"), ("Stripped size", 2, "MB"))
    for value, (what, goal, unit) in zip(footprint, goals, strict=True):
        print_row(what, f"{value:.3g} {unit}", "", "", f"at most {goal} {unit}", value <= goal)


if __name__ == "__main__":
    main()
