"""A file through a model into another, a step at a time."""

import contextlib
import fnmatch
import os
import uuid
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from . import __version__, _tables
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
        self._model, self._tree, self._columns, self._keep = model, tree, columns, keep
        self._origins: set[Origin] = set()
        self._entries = 0
        self._with_axis: set[str] = set()  # an .npz file's, whose steps lack their axis of one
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
                    steps = map(self._restore_axes, steps)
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

    def _restore_axes(self, step: "Step") -> "Step":
        from ._npz import add_axes

        outputs = self._model.outputs
        single = self._with_axis - {each.name for each in outputs}
        if not self._model._signature.is_forest:
            single |= {each.name for each in outputs if each.shape[1:] == (1,)}
        return add_axes(step, single)

    def _read(self, source: str) -> Iterable["Step"]:
        from . import _formats, _npz, _npz_reading

        reader = _formats.for_reading(source)
        if isinstance(reader, _npz.Npz):
            self._with_axis = _npz_reading.with_an_axis_of_one(source, self._choose)
            if not self._model._signature.batched:
                return [_npz_reading.read_whole(source, self._choose)]  # as `conch run` gives it
        return reader.read(source, self._choose, self._tree)

    def _answers(self, source: str) -> Iterator["Step"]:
        try:
            with blaming(source):
                for step in self._read(source):
                    yield self._answer(step)
        except Error as error:
            self._failure = error  # the source's, though it passes through the writer
            raise

    def _choose(self, present: list[str]) -> list[str]:
        signature = self._model._signature
        self._kept = []
        for pattern in self._keep:
            if not (found := [pattern] if pattern in present else fnmatch.filter(present, pattern)):
                raise InvalidError(f"there is no column {pattern!r} to keep")
            self._kept += found
        if missing := [name for name in self._columns if name not in present]:
            raise InvalidError(f"there is no column {missing[0]!r}")
        if self._columns:
            assert signature.table
            names = signature.feature_names or self._columns
            if len({signature.table.name, *names}) <= len(names) and not signature.feature_names:
                # One stands twice, or would be taken for the whole table.
                names = [f"{name} ({place})" for place, name in enumerate(names, 1)]
            self._fed = dict(zip(names, self._columns, strict=True))
        elif signature.table and signature.table.name not in present:
            is_whole_table = len(present) == 1 and signature.table.shape[1] != 1
            self._fed = (
                {signature.table.name: present[0]}
                if is_whole_table
                else {name: name for name in _tables.choose(signature, present)}
            )
        else:
            self._fed = {name: name for name in signature.inputs if name in present}
            required = [each.name for each in self._model.inputs if not each.optional]
            if missing := [name for name in required if name not in present]:
                raise InvalidError(f"there is no column {missing[0]!r}")
        return list(dict.fromkeys([*self._fed.values(), *self._kept]))

    def _answer(self, step: "Step") -> "Step":
        from ._npz import add_axes

        tables = {each.name for each in self._model.inputs if len(each.shape) == 2}
        single = {key for key, name in self._fed.items() if name in self._with_axis} & tables
        fed = add_axes({key: step[name] for key, name in self._fed.items()}, single)
        outputs, origin = self._model.run(fed)
        entries = len(next(iter(step.values())))
        for name, array in outputs.items():
            if len(array) != entries:
                raise InvalidError(f"output '{name}' has {len(array)} entries for {entries}")
        self._entries += entries
        if entries:
            self._origins.add(origin)
        return {name: step[name] for name in self._kept if name not in outputs} | outputs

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
        return meta if stamp is None else meta | {"dataset": stamp}
