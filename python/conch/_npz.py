""".npz files in conch's layout."""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ._npz_reading import read_steps
from ._npz_writing import Writer
from ._steps import Chooser, Step


class Npz:
    def read(self, path: str, choose: Chooser, tree: str | None) -> Iterator[Step]:
        return read_steps(path, choose)

    def read_meta(self, path: str) -> Any:
        with np.load(path) as file:
            return json.loads(str(file["_meta"])) if "_meta" in file else None

    def write(self, path: str, steps: Iterable[Step], meta: Callable[[], Any], tree: str) -> None:
        with Writer(path) as writer:
            for step in steps:
                writer.add(step)
            writer.save(meta())


def add_axes(arrays: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    return {
        name: array[:, np.newaxis] if name in names and array.ndim == 1 else array
        for name, array in arrays.items()
    }
