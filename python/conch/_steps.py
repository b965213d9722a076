"""A file is read and written in steps: Awkward Arrays by their tensors' names."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from . import _awkward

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


def choose_fields(empty: Any, choose: Chooser) -> tuple[list[str], list[str]]:
    """The tensors' names, and the outermost fields that hold them."""
    holders = {name: field for field in empty.fields for name in _awkward.fields_of(empty[[field]])}
    names = choose(list(holders))
    return names, list(dict.fromkeys(holders[name] for name in names))
