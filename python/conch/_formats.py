"""ROOT, Parquet and .npz files as steps of Awkward Arrays, by their tensors' names."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import awkward as ak

from . import _awkward, _npz
from ._errors import InvalidError, need

Step = dict[str, Any]
Chooser = Callable[[list[str]], list[str]]  # picks from the names that a file has

STEP_BYTES = 16 << 20
META = "conch_meta"


class Format(Protocol):
    def read(self, path: str, choose: Chooser, tree: str | None) -> Iterator[Step]:
        """Gives at least one step, even if that is empty."""

    def read_meta(self, path: str) -> Any: ...

    def write(self, path: str, steps: Iterable[Step], meta: Callable[[], Any], tree: str) -> None:
        """`meta` is known only after the last step."""


class Root:
    def read(self, path: str, choose: Chooser, tree: str | None) -> Iterator[Step]:
        with self._open(path) as file:
            trees = file.keys(cycle=False, filter_classname=["TTree", "TNtuple*", "ROOT::RNTuple"])
            if tree is None and len(trees) != 1 and "Events" not in trees:
                raise InvalidError(f"its trees are {trees}; name the one to read")
            name = tree or (trees[0] if len(trees) == 1 else "Events")
            if name not in trees:
                raise InvalidError(f"it has no tree {name!r}, only {trees}")
            events = file[name]
            if file.classname_of(name) == "ROOT::RNTuple":
                yield from self._read_ntuple(events, choose)
                return
            names = choose(events.keys(full_paths=False))
            wanted = {"filter_branch": lambda branch: branch.name in names}
            size = events.num_entries_for(STEP_BYTES // 4, **wanted) if events.num_entries else 1
            for start in range(0, events.num_entries or 1, size):
                step = events.arrays(entry_start=start, entry_stop=start + size, how=dict, **wanted)
                yield {name: step[name] for name in names}

    def _read_ntuple(self, events: Any, choose: Chooser) -> Iterator[Step]:
        names, fields = _choose_fields(events.arrays(entry_stop=0), choose)
        for cluster in events.ntuple.cluster_summaries or [None]:
            start = cluster.num_first_entry if cluster else 0
            stop = start + cluster.num_entries if cluster else 0
            step = _awkward.fields_of(events.arrays(fields, entry_start=start, entry_stop=stop))
            yield {name: step[name] for name in names}

    def read_meta(self, path: str) -> Any:
        with self._open(path) as file:
            return json.loads(str(file[META])) if META in file else None

    def write(self, path: str, steps: Iterable[Step], meta: Callable[[], Any], tree: str) -> None:
        with open(path, "w+b") as stream, need("uproot", "root").recreate(stream) as file:
            events = None
            for step in steps:
                grouped = _awkward.group(
                    {name: _awkward.without_options(each, name) for name, each in step.items()}
                )
                # A tree keeps one counter for a collection, and knows no other records.
                branches: Step = {}
                for field in grouped.fields:
                    array = grouped[field]
                    is_record = array.fields and array.ndim == 1
                    branches |= (
                        _awkward.fields_of(array, f"{field}_") if is_record else {field: array}
                    )
                if events is None:
                    events = file.mktree(
                        tree, {key: each.type.content for key, each in branches.items()}
                    )
                if len(grouped):
                    events.extend(branches)
            file[META] = json.dumps(meta())

    def _open(self, path: str) -> Any:
        # As a mapping, a path may have a colon in it.
        return need("uproot", "root").open({path: None}, array_cache=None)


class Parquet:
    def read(self, path: str, choose: Chooser, tree: str | None) -> Iterator[Step]:
        parquet = need("pyarrow.parquet", "parquet")
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            empty = self._convert(file.schema_arrow.empty_table())
            names, fields = _choose_fields(empty, choose)
            groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
            chunks = (group.column(i) for group in groups for i in range(group.num_columns))
            values = sum(
                each.num_values for each in chunks if each.path_in_schema.split(".")[0] in fields
            )
            size = max(1, file.metadata.num_rows * STEP_BYTES // max(8 * values, 1))
            batches = map(self._convert, file.iter_batches(size, columns=fields, use_threads=False))
            for batch in batches if file.metadata.num_rows else [empty]:
                step = _awkward.fields_of(batch)
                yield {name: step[name] for name in names}

    def _convert(self, table: Any) -> Any:
        """A categorical column gives its values."""
        schema = table.schema
        for i, field in enumerate(table.schema):
            if hasattr(field.type, "index_type"):
                schema = schema.set(i, field.with_type(field.type.value_type))
        return ak.from_arrow(table.cast(schema) if schema != table.schema else table)

    def read_meta(self, path: str) -> Any:
        stored = need("pyarrow.parquet", "parquet").read_metadata(path).metadata or {}
        return json.loads(stored.get(META.encode(), "null"))

    def write(self, path: str, steps: Iterable[Step], meta: Callable[[], Any], tree: str) -> None:
        parquet = need("pyarrow.parquet", "parquet")
        tables = (ak.to_arrow_table(_awkward.group(step), extensionarray=False) for step in steps)
        first = next(tables)
        with parquet.ParquetWriter(path, first.schema) as writer:
            writer.write_table(first)
            del first
            for table in tables:
                writer.write_table(table)
            writer.add_key_value_metadata({META: json.dumps(meta())})


class Npz:
    """Held whole in memory; `conch run` streams these."""

    def read(self, path: str, choose: Chooser, tree: str | None) -> Iterator[Step]:
        yield _npz.read(path, choose)

    def read_meta(self, path: str) -> Any:
        return _npz.read_meta(path)

    def write(self, path: str, steps: Iterable[Step], meta: Callable[[], Any], tree: str) -> None:
        _npz.write(path, join(steps), meta())


_BY_SUFFIX: dict[str, Format] = {
    ".root": Root(),
    ".parquet": Parquet(),
    ".pq": Parquet(),
    ".npz": Npz(),
}
_BY_START = {b"root": ".root", b"PAR1": ".parquet", b"PK\3\4": ".npz"}


def for_writing(path: str) -> Format:
    if found := _BY_SUFFIX.get(os.path.splitext(path)[1].lower()):
        return found
    raise InvalidError(f"{path}: the name must end in .root, .parquet or .npz")


def for_reading(path: str) -> Format:
    if "://" in path:
        return for_writing(path)
    with open(path, "rb") as file:
        start = file.read(4)
    if start not in _BY_START:
        raise InvalidError("it is empty" if not start else "it is not a ROOT, Parquet or .npz file")
    return _BY_SUFFIX[_BY_START[start]]


def join(steps: Iterable[Step]) -> Step:
    first, *others = steps
    if not others:
        return first
    return {name: ak.concatenate([step[name] for step in (first, *others)]) for name in first}


def _choose_fields(empty: Any, choose: Chooser) -> tuple[list[str], list[str]]:
    """The tensors' names, and the outermost fields that hold them."""
    holders = {name: field for field in empty.fields for name in _awkward.fields_of(empty[[field]])}
    names = choose(list(holders))
    return names, list(dict.fromkeys(holders[name] for name in names))
