import pytest
from support.onnx_graphs import Runner


@pytest.fixture
def run(tmp_path):
    return Runner(tmp_path)


@pytest.fixture(params=["http", "grpc"])
def way(request):
    return request.param
