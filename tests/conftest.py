"""Fixtures that every Python test may use."""

import os
from pathlib import Path

import pytest
from support.devices import ACCELERATORS, set_up_drivers
from support.paths import ROOT, unavailable

set_up_drivers()
# The references solve tiny systems, for which threads only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test data, which lies beside the checkout."""
    folder = Path(os.environ.get("CONCH_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        unavailable(f"the public test data is not at {folder}")
    return folder


@pytest.fixture(
    scope="session", params=[pytest.param(name, marks=pytest.mark.device) for name in ACCELERATORS]
)
def accelerator(request):
    """Each name for --device but the CPU's. A test that uses it is part of `make test-gpu`."""
    return request.param
