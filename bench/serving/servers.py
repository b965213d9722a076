"""The servers under test: each is one process, on one core, listening on loopback."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CONCH = Path(os.environ.get("CONCH_BUILD", HERE.parents[1] / "build")) / "conch"
CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE, CLIENT_CORE = CORES[-1], CORES[0]
MODEL = "forest"
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Server:
    pid: int
    http: int = 0
    grpc: int = 0
    start_seconds: float = 0.0  # from the fork to the first sign of being ready

    def cpu_seconds(self) -> float:
        """Of all its threads, in the kernel too."""
        return time.clock_gettime(~self.pid << 3 | 2)  # as clock_getcpuclockid gives

    def resident_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * sum(map(int, re.findall(r"VmRSS:\s+(\d+)", status)))


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def is_ready(port: int, path: str | None) -> bool:
    try:
        if path:
            LOCAL.open(f"http://127.0.0.1:{port}{path}").close()
        else:
            socket.create_connection(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def running(
    command: list[str | Path], folder: Path, ports: list[int], ready_path: str | None
) -> Iterator[Server]:
    log = folder / "log"
    with log.open("w") as output:
        os.sched_setaffinity(0, {SERVER_CORE})
        start = time.perf_counter()
        try:
            process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        finally:
            os.sched_setaffinity(0, {CLIENT_CORE})
    try:
        while not is_ready(ports[0], ready_path):
            if process.poll() is not None or time.perf_counter() - start > 120:
                raise OSError(f"{command[0]} did not start: {log.read_text()[-500:]}")
            time.sleep(0.0005)
        yield Server(process.pid, ports[0], ports[1], time.perf_counter() - start)
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


Started = contextlib.AbstractContextManager[Server]


def conch(folder: Path, model: Path, *flags: str) -> Started:
    file = folder / "models" / MODEL / "1" / "xgboost.json"
    if not file.exists():
        file.parent.mkdir(parents=True)
        file.symlink_to(model)
    ports = free_ports(3)
    command: list[str | Path] = [CONCH.resolve(), "serve", "--model-repository=models", *flags]
    for name, port in zip(("http", "grpc", "metrics"), ports, strict=True):
        command.append(f"--{name}-port={port}")
    secure = "--http-use-ssl=1" in flags
    return running(command, folder, ports, None if secure else "/v2/health/ready")


def nginx(folder: Path) -> Started:
    ports = free_ports(3)
    scratch = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{}}
        http {{
          access_log off; keepalive_requests 1000000000;
          {" ".join(f"{name}_temp_path scratch;" for name in scratch)}
          server {{ listen 127.0.0.1:{ports[0]}; location / {{ return 200 "ok"; }} }}
        }}
    """)
    return running(["nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"], folder, ports, "/")


def nghttpd(folder: Path, content: bytes) -> Started:
    ports = free_ports(3)
    (folder / "small").write_bytes(content)
    command: list[str | Path] = ["nghttpd", "--no-tls", "--address=127.0.0.1", str(ports[0])]
    return running(command, folder, ports, None)


def mlserver(folder: Path, model: Path, batch: int) -> Started:
    """With everything optional off, and the model in the server's process, as suits one core."""
    ports = free_ports(3)
    settings = {"host": "127.0.0.1", "http_port": ports[0], "grpc_port": ports[1]}
    settings |= {"debug": False, "parallel_workers": 0, "gzip_enabled": False}
    (folder / "settings.json").write_text(json.dumps(settings | {"metrics_endpoint": None}))
    (folder / "runtime.py").symlink_to(HERE / "mlserver_runtime.py")
    description = {"name": MODEL, "implementation": "runtime.Forest"}
    batching = {"max_batch_size": batch, "max_batch_time": 0.02 if batch else 0}
    (folder / "model-settings.json").write_text(
        json.dumps({**description, **batching, "parameters": {"uri": str(model)}})
    )
    program = Path(sys.executable).with_name("mlserver")
    return running([program, "start", folder], folder, ports, f"/v2/models/{MODEL}/ready")
