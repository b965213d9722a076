"""Parquet files, through pyarrow."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import awkward as ak
import numpy as np

from . import _awkward, _steps
from ._errors import InvalidError, need
from ._steps import META, Chooser, Step, choose_fields

_REFUSALS = (ValueError, TypeError, NotImplementedError)


def _for_arrow(path: str) -> str:
    """Arrow takes a relative path with a colon in it for a URL."""
    return path if "://" in path else os.path.join(os.curdir, path)


class Parquet:
    def read(self, path: str, choose: Chooser, tree: str | None) -> Iterator[Step]:
        parquet = need("pyarrow.parquet", "parquet")
        with parquet.ParquetFile(_for_arrow(path), buffer_size=1 << 20, pre_buffer=False) as file:
            nothing = file.schema_arrow.empty_table()
            unreadable = self._find_unreadable(nothing)
            empty = self._convert(nothing.drop_columns(unreadable))
            for name in unreadable:
                empty[name] = np.empty(0)
            names, fields = choose_fields(empty, choose)
            if refused := [field for field in fields if field in unreadable]:
                kind = nothing.schema.field(refused[0]).type
                raise InvalidError(f"column {refused[0]!r} has the type {kind}, which conch lacks")
            groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
            chunks = (group.column(i) for group in groups for i in range(group.num_columns))
            starts = tuple(f"{field}." for field in fields)  # a name may have dots of its own
            values = sum(
                each.num_values for each in chunks if f"{each.path_in_schema}.".startswith(starts)
            )
            size = max(1, file.metadata.num_rows * _steps.STEP_BYTES // max(8 * values, 1))
            batches = map(self._convert, file.iter_batches(size, columns=fields, use_threads=False))
            for batch in batches if file.metadata.num_rows else [empty]:
                step = _awkward.fields_of(batch)
                yield {name: step[name] for name in names}

    def _find_unreadable(self, nothing: Any) -> list[str]:
        """Such as decimals. They matter only if they are asked for."""
        with contextlib.suppress(*_REFUSALS):
            self._convert(nothing)
            return []
        found = []
        for i, name in enumerate(nothing.column_names):
            try:
                self._convert(nothing.select([i]))
            except _REFUSALS:
                found.append(name)
        return found

    def _convert(self, table: Any) -> Any:
        """A categorical column gives its values."""
        schema = table.schema
        for i, field in enumerate(table.schema):
            if hasattr(field.type, "index_type"):
                schema = schema.set(i, field.with_type(field.type.value_type))
        return ak.from_arrow(table.cast(schema) if schema != table.schema else table)

    def read_index(self, path: str) -> list[str]:
        """The columns that were a pandas frame's index."""
        stored = (
            need("pyarrow.parquet", "parquet").read_schema(_for_arrow(path)).pandas_metadata or {}
        )
        return [each for each in stored.get("index_columns", []) if isinstance(each, str)]

    def read_meta(self, path: str) -> Any:
        stored = need("pyarrow.parquet", "parquet").read_metadata(_for_arrow(path)).metadata or {}
        return json.loads(stored.get(META.encode(), "null"))

    def write(self, path: str, steps: Iterable[Step], meta: Callable[[], Any], tree: str) -> None:
        parquet = need("pyarrow.parquet", "parquet")
        tables = (
            ak.to_arrow_table(each, extensionarray=False) for each in _awkward.group_steps(steps)
        )
        first = next(tables)
        with parquet.ParquetWriter(_for_arrow(path), first.schema) as writer:
            writer.write_table(first)
            del first
            for table in tables:
                writer.write_table(table)
            writer.add_key_value_metadata({META: json.dumps(meta())})
