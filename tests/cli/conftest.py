"""Runs `conch` in a scratch folder, on models that give back what they get."""

import subprocess

import numpy as np
import pytest
import xgboost
from support.paths import CONCH_WITH_PROBE


class Workbench:
    def __init__(self, folder):
        self.folder = folder
        self.models = 0

    def echo(self, *tensors, batch=4096, extra="", parameters=None):
        """Each tensor is (name, type, dims[, more config]), and comes back as out_NAME."""
        text = f'backend: "probe" max_batch_size: {batch} {extra}\n'
        for name, kind, dims, *more in tensors:
            body = f"data_type: TYPE_{kind} dims: {list(dims)}"
            text += f'input {{ name: "{name}" {body} {" ".join(more)} }}\n'
            text += f'output {{ name: "out_{name}" {body} }}\n'
        for key, value in (parameters or {}).items():
            text += f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'
        self.models += 1
        model = self.folder / "models" / f"echo{self.models}"
        (model / "1").mkdir(parents=True)
        (model / "config.pbtxt").write_text(text)
        return model

    def table(self, width, kind="FP64", **options):
        return self.echo(("x", kind, [width]), **options)

    def file(self, content, name="input"):
        path = self.folder / name
        if isinstance(content, np.ndarray | dict):
            with path.open("wb") as file:
                np.savez(file, **content) if isinstance(content, dict) else np.save(file, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def start(self, *words, **options):
        return subprocess.Popen([CONCH_WITH_PROBE, *map(str, words)], cwd=self.folder, **options)

    def call(self, *words, status=0, stdin=None, **options):
        options.setdefault("stdout", subprocess.PIPE)
        with self.start(
            *words, stdin=subprocess.PIPE, stderr=subprocess.PIPE, **options
        ) as process:
            self.stdout, stderr = process.communicate(stdin)
        self.stderr = stderr.decode(errors="replace")
        assert process.returncode == status, self.stderr
        return self.stdout

    def run(self, model, content, *flags):
        """All of the arrays of the output but `_meta`."""
        self.call("run", model, self.file(content), "-o", "output.npz", *flags)
        with np.load(self.folder / "output.npz") as arrays:
            return {name: arrays[name] for name in arrays.files if name != "_meta"}

    def values(self, model, content, *flags):
        (array,) = self.run(model, content, *flags).values()
        return array

    def refusal(self, model, content, *flags):
        self.call("run", model, self.file(content), "-o", "refused.npz", *flags, status=2)
        assert not (self.folder / "refused.npz").exists()
        return self.stderr


@pytest.fixture
def conch(tmp_path):
    return Workbench(tmp_path)


@pytest.fixture(scope="session")
def named_forest(tmp_path_factory):
    """A model file with three named features, and what its trainer predicts for rows."""
    names = ["pt", "Größe", "hit count"]
    rows = np.random.default_rng(1).uniform(-5, 5, (2000, 3))
    data = xgboost.DMatrix(rows, rows @ [1, 3, -7], feature_names=names)
    booster = xgboost.train({"nthread": 1}, data, 30)
    path = tmp_path_factory.mktemp("forest") / "named.json"
    booster.save_model(path)
    return path, lambda rows: booster.predict(xgboost.DMatrix(np.array(rows), feature_names=names))
