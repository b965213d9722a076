"""A server with one probe model of each kind, shared by the tests of a module."""

import pytest
from server.wire import MODELS, probe_server


@pytest.fixture(scope="module")
def server():
    with probe_server(MODELS, "--threads=2", "--stall-timeout-secs=1") as running:
        yield running
