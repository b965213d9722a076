"""Python's values as the words that the library and the program take."""

import os
from collections.abc import Iterable, Mapping

TYPE_CHECKING = False  # importing typing would double the program's start
if TYPE_CHECKING:
    from typing import Any

PROGRAM = os.path.join(os.path.dirname(__file__), "conch")
TABLE_SUFFIXES = (".root", ".parquet", ".pq")  # of the files that only Python can read


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def several(value: object) -> "list[Any]":
    """None, one or many as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def names_in(value: object) -> list[str]:
    """A list of names, or one string with commas between them."""
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else several(value)


def as_flags(options: Mapping[str, object]) -> list[str]:
    """`max_events=3` is --max-events=3. A list repeats the flag, and a mapping gives KEY=VALUE."""
    flags = []
    for key, value in options.items():
        if isinstance(value, Mapping):
            value = [f"{name}={as_text(each)}" for name, each in value.items()]
        flags += [f"--{key.replace('_', '-')}={as_text(each)}" for each in several(value)]
    return flags
