"""Writes trigger menus and events for them, runs them, and reads the results."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from support.events import Arrays, call_conch, split_events
from support.paths import CONCH_WITH_PROBE
from support.results import ragged
from support.server import Model, write_repository

NOT_RUN, PASSED, FAILED, EXCEPTION = range(4)
STATUS_PATH = "Status_OnGPU"


def menu_model(text: str) -> dict[str, str]:
    """The text starts in line 2."""
    return {"config.pbtxt": 'backend: "trigger"', "1/menu.hlt": "menu format 1\n" + text}


def save_events(path: Path, events: Sequence[Mapping[str, Any]]) -> Path:
    """A scalar is a tensor with one value for each event. Events are numbered from 1."""
    count = len(events)
    arrays: dict[str, Any] = {
        "Event_run": np.ones(count, np.uint64),
        "Event_lumi": np.ones(count, np.uint64),
        "Event_number": np.arange(1, count + 1, dtype=np.uint64),
    }
    np.savez(path, **arrays | ragged(events))
    return path


class Decisions:
    """A trigger's result file."""

    def __init__(self, path: Path, log: str = "") -> None:
        self.path, self.log = path, log
        with np.load(path) as file:
            self.meta = json.loads(str(file["_meta"]))
            self.results = file["TriggerResults"]
        self.paths = [each["name"] for each in self.meta["trigger"]["paths"]]
        self.modules = {each["label"]: each for each in self.meta["trigger"]["modules"]}

    @property
    def events(self) -> list[Arrays]:
        return split_events(self.path)

    def states(self, path: str) -> list[int]:
        return (self.results[:, self.paths.index(path)] % 4).tolist()

    def deciders(self, path: str) -> list[int]:
        return (self.results[:, self.paths.index(path)] // 4).tolist()

    def passed(self, path: str) -> list[bool]:
        return [state == PASSED for state in self.states(path)]


class Bench:
    """A repository in `folder` whose model `hlt` is a menu."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.models = folder, folder / "models"
        self.model, self.input = self.models / "hlt", folder / "events.npz"
        self._runs = 0

    def write(
        self, menu: str, events: Sequence[Mapping[str, Any]] = (), **models: Model
    ) -> "Bench":
        write_repository(self.models, {"hlt": menu_model(menu), **models})
        if events:
            save_events(self.input, events)
        return self

    def call(self, *words: object, **variables: str) -> subprocess.CompletedProcess[str]:
        return call_conch(*words, program=CONCH_WITH_PROBE, **variables)

    def run(self, *flags: str, model: object = None, **variables: str) -> Decisions:
        self._runs += 1
        output = self.folder / f"result{self._runs}.npz"
        done = self.call("run", model or self.model, self.input, "-o", output, *flags, **variables)
        assert done.returncode == 0, done.stderr
        return Decisions(output, done.stderr)

    def show(self, *flags: str) -> str:
        done = self.call("run", self.model, "--show-config", *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, *flags: str, **variables: str) -> str:
        """The message of a load that must fail, or with events of a run."""
        output = self.folder / "refused.npz"
        rest = [self.input, "-o", output] if self.input.exists() else ["--show-config"]
        done = self.call("run", self.model, *rest, *flags, **variables)
        assert done.returncode == 2 and not output.exists(), done.stdout + done.stderr
        return done.stderr
