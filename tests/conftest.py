"""Fixtures that every Python test may use."""

import os
from pathlib import Path

import pytest
from support.paths import ROOT, unavailable


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test data, which lies beside the checkout."""
    folder = Path(os.environ.get("CONCH_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        unavailable(f"the public test data is not at {folder}")
    return folder
