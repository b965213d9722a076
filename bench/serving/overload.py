"""A model with a queue limit is offered twice what it can take: how many does it still answer?

The peak is that of clients which wait for their answers, and keep the queue just short of full.
The overload comes at a fixed rate, whatever the server does. The two take turns.
"""

import statistics
from pathlib import Path

import load
import numpy as np
import servers
import tritonclient.grpc
import xgboost
from load import Rows
from servers import MODEL, Server

ROUNDS = 7
SECONDS = 1
CONNECTIONS = 8
QUEUE = 128
GOAL = 0.9
CONFIG = """
    backend: "fil"
    max_batch_size: {rows}
    input {{ name: "input__0" data_type: TYPE_FP32 dims: [{features}] }}
    output {{ name: "output__0" data_type: TYPE_FP32 dims: [1] }}
    dynamic_batching {{ default_queue_policy {{ max_queue_size: {queue} }} }}
"""


def offer(server: Server, body: Path, reply_size: int, *pace: str) -> tuple[float, float]:
    """Calls that ended each second, and those of them that had an answer."""
    command = ["h2load", "-t1", f"-c{CONNECTIONS}", f"-D{SECONDS}", *pace]
    output, _ = load.timed(server, command + load.h2load_target(server, body))
    answers = load.count_in(output, r"\((\d+)\) data") / reply_size
    return load.count_in(output, r"(\d+) done") / SECONDS, answers / SECONDS


def check(server: Server, model: Path, rows: Rows) -> int:
    """Gives the size of a reply."""
    reply = load.ask_grpc(server, rows)[1]
    raw = tritonclient.grpc.service_pb2.ModelInferResponse.FromString(reply[5:]).raw_output_contents
    expected = xgboost.Booster({"nthread": 1}, model_file=model).inplace_predict(rows)
    np.testing.assert_allclose(np.frombuffer(raw[0], np.float32), expected, rtol=1e-6)
    return len(reply)


def measure(folder: Path, model: Path, rows: Rows) -> None:
    config = folder / "models" / MODEL / "config.pbtxt"
    config.parent.mkdir(parents=True)
    config.write_text(CONFIG.format(rows=len(rows), features=rows.shape[1], queue=QUEUE))
    body = load.write_grpc_request(folder, rows)
    peaks, offers, answers = [], [], []
    with servers.conch(folder, model) as server:
        size = check(server, model, rows)
        for _ in range(ROUNDS):
            peaks.append(offer(server, body, size, f"-m{QUEUE // CONNECTIONS - 1}")[1])
            rate = 2 * peaks[-1] / CONNECTIONS
            offered, answered = offer(server, body, size, "-m1000", f"--rps={rate}")
            offers.append(offered / peaks[-1])
            answers.append(answered / peaks[-1])
        check(server, model, rows)
    peak, load_ratio, share = map(statistics.median, (peaks, offers, answers))
    cells = f"{share * peak:,.0f}/s", f"peak {peak:,.0f}/s", f"{share:.0%}", f"above {GOAL:.0%}"
    met = share > GOAL and load_ratio > 1.9
    load.print_row(f"{load_ratio:.1f}x the load, model {model.stem}", *cells, met)
