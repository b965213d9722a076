import pytest
from support.llm_models import tiny_model
from support.llm_onnx import write_onnx_folder


@pytest.fixture(scope="session")
def llama_folder(tmp_path_factory):
    """A tiny Llama as ONNX, which no test may change."""
    return write_onnx_folder(tiny_model(), tmp_path_factory.mktemp("llama"))


@pytest.fixture
def own_folder(tmp_path):
    """The same, to change."""
    return write_onnx_folder(tiny_model(), tmp_path / "model")
