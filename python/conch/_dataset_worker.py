"""The part of a data set's run that is on Dask's workers."""

import os
import pickle
import threading
import uuid
import warnings
from typing import Any

from distributed import WorkerPlugin, get_worker

from . import _formats
from ._files import FileRun
from ._model import Model
from ._paths import blaming


class ModelHolder(WorkerPlugin):
    """Dask gives a plug-in to every worker, also to one that joins later or replaces a dead one."""

    def __init__(self, model: Model) -> None:
        self.name = f"conch-{uuid.uuid4().hex}"
        self._kind, self._state = type(model), pickle.dumps(model.__getstate__())
        self._model: Model | None = None

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()

    def model(self) -> Model:
        with self._lock:
            if self._model is None:
                state = pickle.loads(self._state)
                state["options"].insert(0, "threads=1")  # Dask has a task for each core
                model = self._kind.__new__(self._kind)
                with warnings.catch_warnings(action="ignore"):  # the caller has had them
                    model.__setstate__(state)
                self._model = model
                get_worker().log_event("conch", {"loaded": model.name})
            return self._model


def _is_finished(destination: str, stamp: object) -> bool:
    try:
        meta = _formats.for_reading(destination).read_meta(destination)
        return bool(meta["dataset"] == stamp)
    except Exception:  # it is absent, damaged or not ours
        return False


def run_one(
    holder: str,
    source: str,
    destination: str,
    options: tuple[str | None, list[str], list[str]],
    recipe: str,
) -> bool:
    """False if there was nothing to do."""
    stamp: dict[str, object] = {"recipe": recipe, "source": source}
    if "://" not in source:
        with blaming(source):
            status = os.stat(source)
        stamp |= {"size": status.st_size, "modified_ns": status.st_mtime_ns}
    if _is_finished(destination, stamp):
        return False
    with blaming(destination):
        os.makedirs(os.path.dirname(destination), exist_ok=True)
    plugin: Any = get_worker().plugins[holder]
    FileRun(plugin.model(), *options).run(source, destination, stamp)
    return True
