"""Tells a file's format."""

import os

from ._errors import InvalidError
from ._npz import Npz
from ._parquet import Parquet
from ._root import Root
from ._steps import Format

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
