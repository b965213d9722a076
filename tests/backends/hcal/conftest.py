import pytest
from backends.hcal.reference import read_shapes


@pytest.fixture(scope="session")
def shapes(shared_data):
    return read_shapes(shared_data / "calo" / "hcal")
