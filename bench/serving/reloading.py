"""A model is reloaded without pause while wrk and h2load send all they can: no request may fail."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import load
import numpy as np
import servers
from load import Rows, Run
from servers import LOCAL, MODEL, Server


def reload(server: Server) -> float:
    """The seconds that it took. With a config override, even unchanged files are loaded anew."""
    body = json.dumps({"parameters": {"config": "{}"}}).encode()
    start = time.perf_counter()
    LOCAL.open(f"http://127.0.0.1:{server.http}/v2/repository/models/{MODEL}/load", body).close()
    return time.perf_counter() - start


def report(name: str, server: Server, run: Callable[[], Run], row: Rows) -> None:
    expected = load.ask_http(server, row, binary=True)
    reloads = []
    with ThreadPoolExecutor(1) as pool:
        traffic = pool.submit(run)
        # The load generator's wrapper waits for the server to fall quiet, so this ends first.
        end = time.perf_counter() + 1
        while time.perf_counter() < end:
            reloads.append(reload(server))
            np.testing.assert_equal(load.ask_http(server, row, binary=True), expected)
        try:
            outcome = f"0 of {traffic.result().requests:,} failed  met"
        except RuntimeError as error:
            outcome = f"MISSED: {error}"
    median = 1e3 * float(np.median(reloads))
    print(f"{len(reloads)} reloads of {median:.0f} ms under {name} load: {outcome}")


def measure(model: Path, rows: Rows) -> None:
    with tempfile.TemporaryDirectory(prefix="conch-bench-") as name:
        folder = Path(name)
        flags = ["--model-control-mode=explicit", f"--load-model={MODEL}"]
        with servers.conch(folder, model, *flags) as server:
            report("HTTP", server, load.wrk(server, rows, True, folder), rows[0])
            report("gRPC", server, load.h2load_grpc(server, rows[0], folder, 150_000), rows[0])


if __name__ == "__main__":
    measure(Path(sys.argv[1]), np.random.default_rng(1).standard_normal((512, 32), np.float32))
