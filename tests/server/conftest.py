"""A server with one probe model of each kind, shared by the tests of a module."""

import pytest


@pytest.fixture(scope="module")
def server():
    # Here, since it needs tritonclient, which the device tests of this folder must do without.
    from server.wire import MODELS, probe_server

    with probe_server(MODELS, "--threads=2") as running:
        yield running


@pytest.fixture(scope="module")
def impatient():
    """Only for tests of stalls, since it also drops a client that the machine has held up."""
    from server.wire import MODELS, probe_server

    with probe_server(MODELS, "--threads=2", "--stall-timeout-secs=1") as running:
        yield running
