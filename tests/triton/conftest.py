import pytest
import tritonclient.grpc as grpc
import tritonclient.http as http
from support.paths import CONCH_WITH_PROBE
from support.server import Server


@pytest.fixture(scope="module")
def server(request):
    """Serves the test module's MODELS, with its FLAGS."""
    flags = getattr(request.module, "FLAGS", [])
    with Server(request.module.MODELS, *flags, program=CONCH_WITH_PROBE) as running:
        yield running


@pytest.fixture
def http_client(server):
    with http.InferenceServerClient(server.http) as client:
        yield client


@pytest.fixture
def grpc_client(server):
    with grpc.InferenceServerClient(server.grpc) as client:
        yield client
