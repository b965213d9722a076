import numpy as np
import pytest
from support.ecal_detector import Geometry


@pytest.fixture(scope="session")
def ecal_data(shared_data):
    return shared_data / "calo" / "ecal"


@pytest.fixture(scope="session")
def geometry(ecal_data):
    return Geometry(ecal_data)


@pytest.fixture(scope="session")
def real_status(ecal_data):
    """CMS's status word of each crystal in run 172409."""
    return dict(np.loadtxt(ecal_data / "channel_status_172409.dat", int).tolist())


@pytest.fixture(scope="session")
def covariances(ecal_data):
    return [np.loadtxt(ecal_data / f"pulse_covariance_{part}.txt") for part in ("EB", "EE")]
