"""Runs forests through `conch run`."""

import json
import subprocess

import numpy as np
import pytest
from support.paths import CONCH


class Runner:
    def __init__(self, folder):
        self.folder = folder
        self.messages = ""  # of the last run

    def _run(self, model, rows, parameters, flags=(), answer="answer.npy"):
        input_file = rows
        if isinstance(rows, np.ndarray):
            input_file = self.folder / "rows.npy"
            np.save(input_file, rows)
        command = [CONCH, "run", model, input_file, "-o", self.folder / answer, *flags]
        for key, value in parameters.items():
            command += ["--set", f"{key}={value}"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        self.messages = result.stderr
        return result.returncode

    def __call__(self, model, rows, **parameters):
        """The answer for an array or a file of rows."""
        assert self._run(model, rows, parameters) == 0, self.messages
        return np.load(self.folder / "answer.npy")

    def outputs(self, model, rows, *flags):
        """By name. Afterwards `meta` says what made them."""
        assert self._run(model, rows, {}, flags, "answer.npz") == 0, self.messages
        with np.load(self.folder / "answer.npz") as file:
            self.meta = json.loads(str(file["_meta"]))
            return {name: file[name] for name in file if name != "_meta"}

    def check_device(self, device, model, rows):
        """Few rows and many, since a device has a method for each."""
        for part in (rows[:9], rows):
            expected = self.outputs(model, part, "--device=cpu")
            found = self.outputs(model, part, f"--device={device}")
            assert self.meta["device"] == device
            assert [x.tobytes() for x in found.values()] == [x.tobytes() for x in expected.values()]

    def refusal(self, model, *flags, **parameters):
        rows = np.zeros((1, 1), np.float32)
        assert self._run(model, rows, parameters, flags) == 2, self.messages
        return self.messages


@pytest.fixture
def run(tmp_path):
    return Runner(tmp_path)
