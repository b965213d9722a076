"""Runs `conch serve` for a test, on free loopback ports.

    with Server({"echo": probe_config()}, program=CONCH_WITH_PROBE) as server:
        client = tritonclient.http.InferenceServerClient(server.http)

Leaving the block sends SIGTERM and requires exit status 0, so a sanitizer's report fails the test.
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from support.paths import CONCH

# A model is the text of its config, or its files by relative path: text, bytes or a file to link.
Model = str | Mapping[str, str | bytes | Path]

FREE_PORTS = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]
SERVICES = {"grpc": "GRPCInferenceService", "http": "HTTPService", "metrics": "Metrics Service"}
PATIENCE = 60


def parameters_text(parameters: Mapping[str, object]) -> str:
    """As lines of a config."""
    return "".join(
        f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'
        for key, value in parameters.items()
    )


def probe_config(
    *,
    data_type: str = "TYPE_INT32",
    dims: str = "-1",
    max_batch_size: int = 0,
    extra: str = "",
    **parameters: object,
) -> str:
    """A config for the probe back end that copies IN to OUT."""
    lines = [
        'backend: "probe"',
        f"max_batch_size: {max_batch_size}",
        f'input {{ name: "IN" data_type: {data_type} dims: [{dims}] }}',
        f'output {{ name: "OUT" data_type: {data_type} dims: [{dims}] }}',
        extra,
    ]
    if parameters.get("mode") == "stream":
        lines.append("model_transaction_policy { decoupled: true }")
    return "\n".join(lines) + "\n" + parameters_text(parameters)


@contextmanager
def shut_gate() -> Iterator[str]:
    """A value for the probe's parameter `gate`: work that has it cannot end within the block."""
    with tempfile.NamedTemporaryFile(prefix="conch-test-") as file:
        yield file.name


@contextmanager
def frozen(process: subprocess.Popen) -> Iterator[None]:
    """Stops a child for the block."""
    process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)  # until then, its threads may still answer
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def write_repository(folder: Path, models: Mapping[str, Model]) -> Path:
    """Writes the models under `folder`. One given as a config alone gets an empty version 1."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in models.items():
        if isinstance(model, str):
            (folder / name / "1").mkdir(parents=True)
            model = {"config.pbtxt": model}
        for relative, content in model.items():
            path = folder / name / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                path.symlink_to(content.resolve())
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


class Server:
    """`models` is a repository's folder, or the models to write into a temporary one.

    Once started, `http`, `grpc` and `metrics` are "127.0.0.1:PORT", and `ports` has the numbers.
    """

    def __init__(
        self,
        models: Path | Mapping[str, Model],
        *flags: str,
        program: Path = CONCH,
        wrapper: Sequence[str] = (),
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="conch-test-"))
        self.repository = (
            models if isinstance(models, Path) else write_repository(self._folder, models)
        )
        self._command = [*wrapper, str(program), "serve", f"--model-repository={self.repository}"]
        self._command += [*FREE_PORTS, *flags]
        self._services = [name for name in SERVICES if f"--allow-{name}=false" not in flags]
        self._lines: list[str] = []
        self._log_ended = False
        self._log_changed = threading.Condition()
        self.ports: dict[str, int] = {}

    def __enter__(self) -> Self:
        self.process = subprocess.Popen(
            self._command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        try:
            for name in self._services:
                self.ports[name] = int(self.wait_for(rf"Started {SERVICES[name]} at \S+:(\d+)")[1])
        except BaseException:
            self._clean_up()
            raise
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            status = self.stop()
        finally:
            self._clean_up()
            if failure:
                print(self.log)
        assert failure or status == 0, f"the server exited with {status}:\n{self.log}"

    @property
    def http(self) -> str:
        return f"127.0.0.1:{self.ports['http']}"

    @property
    def grpc(self) -> str:
        return f"127.0.0.1:{self.ports['grpc']}"

    @property
    def metrics(self) -> str:
        return f"127.0.0.1:{self.ports['metrics']}"

    @property
    def log(self) -> str:
        return "".join(self._lines)

    def wait_for(self, pattern: str) -> re.Match[str]:
        """Waits until the log matches a regular expression."""
        with self._log_changed:
            self._log_changed.wait_for(
                lambda: self._log_ended or re.search(pattern, self.log), PATIENCE
            )
        match = re.search(pattern, self.log)
        assert match, f"the server never logged {pattern!r}:\n{self.log}"
        return match

    def stop(self) -> int:
        """Sends SIGTERM, unless the server has gone, and returns its exit status."""
        self.process.send_signal(signal.SIGTERM)
        status = self.process.wait(PATIENCE)
        self._reader.join()
        return status

    def _read_log(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                with self._log_changed:
                    self._lines.append(line.decode(errors="replace"))
                    self._log_changed.notify_all()
        with self._log_changed:
            self._log_ended = True
            self._log_changed.notify_all()

    def _clean_up(self) -> None:
        self.process.kill()
        self.process.wait()
        self._reader.join()
        shutil.rmtree(self._folder)
