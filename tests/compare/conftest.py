import pytest
from support.results import Comparer


@pytest.fixture
def compare(tmp_path):
    return Comparer(tmp_path)
