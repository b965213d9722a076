"""Where the programs under test are."""

import os
from pathlib import Path
from typing import NoReturn

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CONCH_BUILD", ROOT / "build")).resolve()
# Python cannot load a sanitized library, so a sanitized run takes those of the ordinary build.
LIBRARIES = BUILD.parent if BUILD.name in ("sanitized", "threads") else BUILD
CONCH = BUILD / "conch"
# The same program with the probe back end added.
CONCH_WITH_PROBE = BUILD / "tests" / "conch-with-probe"
# The same with its AVX-512 kernels on SIMDe. Only unsanitized builds for x86-64 have it.
CONCH_EMULATED = BUILD / "tests" / "conch-emulated"


def unavailable(reason: str) -> NoReturn:
    """Skips a test that lacks its data or a download; in CI, fails it."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
