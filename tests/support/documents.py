"""Runs the commands and the Python of a page of the manual, in order, as its reader would."""

import contextlib
import re
import signal
import subprocess
from pathlib import Path

from support.server import FREE_PORTS

# What cannot run in a test, and why.
NOT_RUN = {
    r"(sudo )?(make|pip|apt-get|ctest) |.*(/pytest|-m venv) ": "other tests do that",
    r"(hf|optimum-cli) ": "a tiny model stands in for the download",
    r"(sudo )?(ssh|podman|kubectl|systemctl|haproxy|cp deploy)": "it changes or needs a machine",
    r".*(cuda|openvino|--scheduler)": "it needs a GPU, an NPU or a cluster",
}
# For time's sake, and since there may be no GPU.
CHANGES = {"--events 1000": "--events 10", "--modifier gpu": "--modifier gpu --device opencl"}


def blocks_of(text):
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


class Reader(contextlib.AbstractContextManager):
    """`environment` has `conch` and `python` on its path. Servers get free ports on loopback."""

    def __init__(self, folder: Path, environment, prelude=""):
        self.folder, self.environment, self.prelude = folder, environment, prelude
        self.server, self.ports, self.output = None, {}, ""

    def __exit__(self, *_):
        if self.server:
            self.server.send_signal(signal.SIGTERM)
            self.server.communicate()
            assert self.server.returncode == 0

    def follow(self, text):
        script = ""  # neighbouring blocks of Python share their names
        for language, block in [*blocks_of(text), ("sh", "")]:
            if language == "python":
                script += block
                continue
            if script:
                self._run(["python", "-c", self._with_ports(self.prelude + script)])
            script = ""
            for command in filter(None, block.replace("\\\n", " ").splitlines()):
                self._type(command)

    def _type(self, command):
        if command.startswith("make run"):
            command = "conch serve --model-repository examples/models"
        if any(re.match(pattern, command) for pattern in NOT_RUN):
            return
        for written, typed in CHANGES.items():
            command = command.replace(written, typed)
        if command.startswith(("conch serve", "./tritonserver")):
            self._serve(command.partition("#")[0])
        else:
            self._run(["bash", "-ec", self._with_ports(command.replace("curl ", "curl -f "))])

    def _serve(self, command):
        self.__exit__()
        flags = " ".join([*FREE_PORTS, "--http-address=127.0.0.1", "--grpc-address=127.0.0.1"])
        self.server = subprocess.Popen(
            ["bash", "-c", f"exec {command} {flags} 2>&1"],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        log = ""
        while "Started Metrics" not in log:
            log += (line := self.server.stdout.readline())
            assert line, f"{command}\n{log}"
        for name, port in re.findall(r"Started (\w)[^:]*:(\d+)", log):
            self.ports[{"H": "8000", "G": "8001", "M": "8002"}[name]] = port

    def _with_ports(self, text):
        if "localhost:800" in text and not self.server:
            control = "--model-control-mode=explicit --load-model=iris"
            self._serve(f"conch serve --model-repository examples/models {control}")
        return re.sub(r"localhost:(800\d)", lambda found: f"127.0.0.1:{self.ports[found[1]]}", text)

    def _run(self, words):
        done = subprocess.run(
            words, cwd=self.folder, env=self.environment, input=b"Hello\n", capture_output=True
        )
        assert done.returncode == 0, f"{words[-1]}\n{done.stderr.decode()}"
        self.output += done.stdout.decode(errors="replace")
