"""One-row requests: checking their answers, and sending them as fast as wrk or h2load can."""

import json
import re
import struct
import subprocess
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tritonclient.grpc
from numpy.typing import NDArray
from servers import LOCAL, MODEL, Server

Rows = NDArray[np.float32]
INFER = f"/v2/models/{MODEL}/infer"
GRPC_INFER = "/inference.GRPCInferenceService/ModelInfer"


@dataclass(frozen=True)
class Run:
    requests: int
    seconds: float
    cpu_seconds: float

    @property
    def rate(self) -> float:
        return self.requests / self.seconds

    @property
    def cpu_us(self) -> float:
        return 1e6 * self.cpu_seconds / self.requests


def http_request(row: Rows, binary: bool) -> tuple[dict[str, str], bytes]:
    tensor = {"name": "input__0", "shape": [1, row.size], "datatype": "FP32"}
    if not binary:
        body = json.dumps({"inputs": [{**tensor, "data": row.tolist()}]}).encode()
        return {"Content-Type": "application/json"}, body
    inputs = [{**tensor, "parameters": {"binary_data_size": row.nbytes}}]
    request = {"inputs": inputs, "parameters": {"binary_data_output": True}}
    text = json.dumps(request, separators=(",", ":")).encode()
    return {"Inference-Header-Content-Length": str(len(text))}, text + row.tobytes()


def grpc_request(rows: Rows) -> bytes:
    """Of one row, or of several."""
    request = tritonclient.grpc.service_pb2.ModelInferRequest(model_name=MODEL)
    request.inputs.add(name="input__0", datatype="FP32", shape=np.atleast_2d(rows).shape)
    request.raw_input_contents.append(rows.tobytes())
    return bytes(request.SerializeToString())


def framed(message: bytes) -> bytes:
    return struct.pack(">BI", 0, len(message)) + message


def write_grpc_request(folder: Path, rows: Rows) -> Path:
    path = folder / "request"
    path.write_bytes(framed(grpc_request(rows)))
    return path


def ask_http(server: Server, row: Rows, binary: bool) -> float:
    headers, body = http_request(row, binary)
    request = urllib.request.Request(f"http://127.0.0.1:{server.http}{INFER}", body, headers)
    with LOCAL.open(request) as reply:
        answer = reply.read()
    if binary:
        return float(np.frombuffer(answer[-4:], np.float32)[0])
    return float(json.loads(answer)["outputs"][0]["data"][-1])


def ask_grpc(server: Server, row: Rows) -> tuple[float, bytes]:
    """The answer, and the whole reply."""
    options = [("grpc.enable_http_proxy", 0)]
    with tritonclient.grpc.grpc.insecure_channel(f"127.0.0.1:{server.grpc}", options) as channel:
        reply = channel.unary_unary(GRPC_INFER)(grpc_request(row))
    raw = tritonclient.grpc.service_pb2.ModelInferResponse.FromString(reply).raw_output_contents
    return float(np.frombuffer(raw[0], np.float32)[-1]), framed(reply)


def count_in(output: str, pattern: str) -> float:
    found = re.search(pattern, output)
    if not found:
        raise RuntimeError(f"no {pattern!r} in:\n{output}")
    return float(found[1])


def timed(server: Server, command: list[str]) -> tuple[str, float]:
    """The command's output, and the CPU time that the server took meanwhile."""
    before = server.cpu_seconds()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    after = settled = server.cpu_seconds()
    # Requests that were left unanswered must not take the core from the next server.
    while True:
        time.sleep(0.02)
        previous, settled = settled, server.cpu_seconds()
        if settled - previous < 0.001:
            return output, after - before


def wrk(server: Server, rows: Rows, binary: bool, folder: Path) -> Callable[[], Run]:
    """64 connections. The rows take turns, so the server cannot learn their branches."""
    lines = []
    for row in rows:
        headers, body = http_request(row, binary)
        table = ", ".join(f'["{name}"] = "{value}"' for name, value in headers.items())
        escaped = "".join(f"\\{byte}" for byte in body)
        lines.append(f'wrk.format("POST", "{INFER}", {{{table}}}, "{escaped}"),')
    script = folder / f"requests-{server.http}-{binary}.lua"
    script.write_text(
        "local requests, turn = nil, 0\n"
        "function init() requests = {\n" + "\n".join(lines) + "\n} end\n"
        "function request() turn = turn % #requests + 1; return requests[turn] end\n"
    )

    def run() -> Run:
        command = ["wrk", "-t1", "-c64", "-d1s", "-s", str(script)]
        output, cpu = timed(server, [*command, f"http://127.0.0.1:{server.http}"])
        if "Non-2xx" in output or "Socket errors" in output:
            raise RuntimeError(f"requests failed:\n{output}")
        requests = count_in(output, r"(\d+) requests in")
        return Run(int(requests), requests / count_in(output, r"Requests/sec:\s+([\d.]+)"), cpu)

    return run


def h2load_target(server: Server, body: Path) -> list[str]:
    headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
    return [f"http://127.0.0.1:{server.grpc}{GRPC_INFER}", "-d", str(body), *headers]


def h2load(server: Server, target: list[str], reply_size: int, requests: int) -> Callable[[], Run]:
    """8 connections of 32 streams. A failed gRPC call has no message, so the bytes tell of it."""
    command = ["h2load", "-t1", "-c8", "-m32", f"-n{requests}", *target]

    def run() -> Run:
        output, cpu = timed(server, command)
        if count_in(output, r"\((\d+)\) data") != requests * reply_size:
            raise RuntimeError(f"requests failed:\n{output}")
        return Run(requests, requests / count_in(output, r"([\d.]+) req/s"), cpu)

    return run


def h2load_grpc(server: Server, row: Rows, folder: Path, requests: int) -> Callable[[], Run]:
    target = h2load_target(server, write_grpc_request(folder, row))
    return h2load(server, target, len(ask_grpc(server, row)[1]), requests)


def print_row(what: str, ours: str, peer: str, result: str, goal: str, met: bool) -> None:
    print(f"{what:<28}{ours:>10}{peer:>20}{result:>9}  {goal:<14}{'met' if met else 'MISSED'}")
