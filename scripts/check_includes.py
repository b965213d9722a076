"""Checks that a folder of src/ includes only the folders below it, and no back end another."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Lowest first.
LAYERS = [
    "conch",  # the public headers
    "base",
    "codec",
    "tensor",
    "files",
    "device",
    "model",
    "detector",
    "ort",
    "text",
    "backends",
    "engine",
    "protocol",
    "net",
    "server",
    "client",
    "compare",
    "api",
    "cli",
]
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^">]+)')


def objection(includer: tuple[str, ...], included: tuple[str, ...], quoted: bool) -> str | None:
    """Why a file may not include another, given the parts of both paths."""
    if included[0] not in LAYERS or ".." in included:
        return "is not a path from src/ into a layer" if quoted else None
    if not quoted and included[0] == "net":  # the system has a net/ too
        return None
    if LAYERS.index(included[0]) > LAYERS.index(includer[0]):
        return f"is in a layer above {includer[0]}"
    if included[0] == includer[0] == "backends" and included[1] != includer[1]:
        return "belongs to another back end"
    return None


def violations(root: Path) -> Iterator[str]:
    for top in (root / "include", root / "src"):
        for path in sorted(top.rglob("*.[ch]")):
            shown, includer = path.relative_to(root), path.relative_to(top).parts
            if includer[0] not in LAYERS:
                yield f"{shown}: {includer[0]} is not among the layers of {Path(__file__).name}"
                continue
            for number, line in enumerate(path.read_text().splitlines(), 1):
                match = INCLUDE.match(line)
                if match and (why := objection(includer, Path(match[2]).parts, match[1] == '"')):
                    yield f"{shown}:{number}: {match[2]} {why}"


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
    sys.exit("\n".join(found) or None)
