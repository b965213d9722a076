"""Small ONNX models, written in ONNX's own text syntax, and ways to run them."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from support.clients import infer, response_of
from support.paths import CONCH
from support.server import PATIENCE, Server, parameters_text, write_repository

IDENTITY = "(float[n, m] x) => (float[n, m] y) { y = Identity(x) }"
# The sum of `x`, added `turns` times over: as slow as the caller likes, in no memory.
SLOW = """(float[1] x, int64 turns) => (float[1] y) {
    go = Constant<value = bool {1}>()
    y = Loop(turns, go, x) <
        body = turn (int64 i, bool more, float[1] sum) => (bool again, float[1] next) {
            again = Identity(more)
            next = Add(sum, x)
        }>
}"""


def parse(text: str) -> onnx.ModelProto:
    """`text` is a graph from its inputs on."""
    header = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> graph '
    return onnx.parser.parse_model(header + text)


def tensor(kind: str, name: str, data_type: str, dims: str, extra: str = "") -> str:
    return f'{kind} {{ name: "{name}" data_type: TYPE_{data_type} dims: [{dims}] {extra} }}\n'


def parameters(**values: object) -> str:
    return parameters_text(values)


def external_tensor(name: str, values: np.ndarray, location: str) -> onnx.TensorProto:
    """It has the type and shape of `values`, which are for the file `location` to hold."""
    proto = onnx.numpy_helper.from_array(values, name)
    onnx.external_data_helper.set_external_data(proto, location)
    proto.ClearField("raw_data")
    return proto


def model(graph: str | onnx.ModelProto, *config: str) -> dict[str, Any]:
    """A model's files, for `Server`; without a config unless parts of one are given."""
    proto = parse(graph) if isinstance(graph, str) else graph
    files: dict[str, Any] = {"1/model.onnx": proto.SerializeToString()}
    if config:
        files["config.pbtxt"] = "\n".join(['backend: "onnxruntime"', *config])
    return files


def ask(
    server: Server, name: str, inputs: Mapping[str, np.ndarray], way: str = "grpc", **options: Any
) -> dict[str, np.ndarray]:
    result = infer(server, way, name, inputs, **options)
    names = [output["name"] for output in response_of(way, result)["outputs"]]
    return {name: result.as_numpy(name) for name in names}


class Runner:
    """Runs models through `conch run`, in a scratch folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.program = CONCH
        self.environment = dict(os.environ)
        self.messages = ""  # of the last run
        self._written = 0

    def write(self, files: Mapping[str, Any]) -> Path:
        self._written += 1
        return write_repository(self.folder / str(self._written), {"m": files}) / "m"

    def status(
        self, files: Path | Mapping[str, Any], inputs: Mapping[str, Any], *flags: str
    ) -> int:
        path = files if isinstance(files, Path) else self.write(files)
        arrays = {name: a.astype(bytes) if a.dtype == object else a for name, a in inputs.items()}
        np.savez(self.folder / "in.npz", **arrays)
        result = subprocess.run(
            [self.program, "run", path, "in.npz", "-o", "out.npz", *flags],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            timeout=PATIENCE,
        )
        self.messages = result.stderr.decode(errors="replace")
        assert not result.stdout
        # ONNX Runtime must never write there itself.
        assert all(line.startswith("conch") for line in self.messages.splitlines()), self.messages
        return result.returncode

    def __call__(self, *arguments: Any) -> dict[str, np.ndarray]:
        assert self.status(*arguments) == 0, self.messages
        with np.load(self.folder / "out.npz") as file:
            arrays = dict(file)
        self.meta = str(arrays.pop("_meta"))
        return {
            name: np.char.encode(a).astype(object) if a.dtype.kind == "U" else a
            for name, a in arrays.items()
        }

    def refusal(self, files: Path | Mapping[str, Any], *flags: str) -> str:
        assert self.status(files, {"x": np.zeros((1, 2), np.float32)}, *flags) == 2, self.messages
        return self.messages
