"""Runs forests through `conch run`."""

import subprocess

import numpy as np
import pytest
from support.paths import CONCH


class Runner:
    def __init__(self, folder):
        self.folder = folder
        self.messages = ""  # of the last run

    def _run(self, model, rows, parameters):
        input_file = rows
        if isinstance(rows, np.ndarray):
            input_file = self.folder / "rows.npy"
            np.save(input_file, rows)
        command = [CONCH, "run", model, input_file, "-o", self.folder / "answer.npy"]
        for key, value in parameters.items():
            command += ["--set", f"{key}={value}"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        self.messages = result.stderr
        return result.returncode

    def __call__(self, model, rows, **parameters):
        """The answer for an array or a file of rows."""
        assert self._run(model, rows, parameters) == 0, self.messages
        return np.load(self.folder / "answer.npy")

    def refusal(self, model, **parameters):
        assert self._run(model, np.zeros((1, 1), np.float32), parameters) == 2, self.messages
        return self.messages


@pytest.fixture
def run(tmp_path):
    return Runner(tmp_path)
