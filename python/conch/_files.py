"""A file through a model into another, a step at a time."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from . import __version__
from ._errors import Error, InvalidError, need
from ._flags import names_in
from ._library import StrPath
from ._paths import blaming, partial_path
from ._predictor import Origin, Predictor

if TYPE_CHECKING:
    from ._steps import Step


def run_file(
    model: Predictor,
    source: StrPath,
    destination: StrPath,
    *,
    tree: str | None = None,
    columns: str | Iterable[str] | None = None,
    keep: str | Iterable[str] | None = None,
) -> int:
    """Runs a ROOT, Parquet or .npz file into another of these, and gives the number of entries.

    model: a `Model` or a `Client`.
    tree: the one to read, and the name of the one written; by default the only one, or "Events".
    columns: those that feed a table's features, in the model's order, if not those of their names.
    keep: the source's columns to copy, such as "run" or "Jet_*".
    """
    paths = os.fspath(source), os.fspath(destination)
    return FileRun(model, tree, names_in(columns), names_in(keep)).run(*paths)


class FileRun:
    def __init__(
        self, model: Predictor, tree: str | None, columns: list[str], keep: list[str]
    ) -> None:
        need("awkward", "awkward")
        from ._feeding import Feed

        self._model, self._tree, self._feed = model, tree, Feed(model._signature, columns, keep)
        self._origins: set[Origin] = set()
        self._entries = 0
        self._source_meta: object = None
        table = model._signature.table
        if columns and not (table and table.shape[1] in (-1, len(columns))):
            raise InvalidError(f"the model does not take a table of {len(columns)} columns")

    def run(self, source: str, destination: str, stamp: object = None) -> int:
        from . import _formats, _npz

        writer = _formats.for_writing(destination)
        with contextlib.suppress(OSError):
            if os.path.samefile(source, destination):
                raise InvalidError(f"{destination}: the output would overwrite the input")
        partial = partial_path(destination, uuid.uuid4().hex)
        self._failure: Error | None = None
        try:
            with blaming(destination):
                steps = self._answers(source)
                if isinstance(writer, _npz.Npz):
                    steps = map(self._feed.restore_axes, steps)
                writer.write(partial, steps, lambda: self._meta(stamp), self._tree or "Events")
                with open(partial, "rb") as written:
                    os.fsync(written.fileno())
                os.replace(partial, destination)
        except Error:
            if self._failure:
                raise self._failure from self._failure.__cause__
            raise
        finally:
            with contextlib.suppress(OSError):
                os.unlink(partial)
        return self._entries

    def _read(self, source: str) -> Iterable["Step"]:
        from . import _formats, _npz, _npz_reading, _parquet

        reader = _formats.for_reading(source)
        with contextlib.suppress(ValueError):  # another program's `_meta` need not be JSON
            self._source_meta = reader.read_meta(source)
        if isinstance(reader, _parquet.Parquet):
            self._feed.index = reader.read_index(source)
        if isinstance(reader, _npz.Npz):
            self._feed.note_axes(source)
            if not self._model._signature.batched:  # then its rows may depend on each other
                return [_npz_reading.read_whole(source, self._feed.choose)]
        return reader.read(source, self._feed.choose, self._tree)

    def _answers(self, source: str) -> Iterator["Step"]:
        try:
            with blaming(source):
                for step in self._read(source):
                    yield self._answer(step)
        except Error as error:
            self._failure = error  # the source's, though it passes through the writer
            raise

    def _answer(self, step: "Step") -> "Step":
        outputs, origin = self._model.run(self._feed.inputs_of(step))
        entries = len(next(iter(step.values())))
        for name, array in outputs.items():
            if len(array) != entries:
                raise InvalidError(f"output '{name}' has {len(array)} entries for {entries}")
        self._entries += entries
        if entries:
            self._origins.add(origin)
        kept = self._feed.kept_of(step)
        return {name: each for name, each in kept.items() if name not in outputs} | outputs

    def _meta(self, stamp: object) -> dict[str, Any]:
        """As `conch run` writes it."""
        origin = next(iter(self._origins), Origin(None, None, None, None))
        devices = sorted({each.device for each in self._origins if each.device})
        options = getattr(self._model, "_options", [])
        meta = {
            "format_version": 1,
            "conch_version": __version__,
            "model": self._model.name,
            "version": origin.version,
            "hash": origin.hash,
            "device": ",".join(devices) or None,
            "settings": dict(each[4:].split("=", 1) for each in options if each.startswith("set=")),
        }
        if self._model.config.get("backend") == "trigger":
            menu = self._model._signature.json_parameter("menu_description")
            trigger = {
                "modifiers": menu["modifiers"],
                "events": self._entries,
                "paths": menu["paths"],
            }
            # The trigger's own device says nothing of where its producers ran.
            meta |= {"device": None, "menu_hash": menu["hash"], "trigger": trigger}
        if isinstance(self._source_meta, dict):
            meta["input"] = self._source_meta
        return meta if stamp is None else meta | {"dataset": stamp}
