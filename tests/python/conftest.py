"""Puts the package of the build folder on the path, for child processes too."""

import os
import subprocess
import sys

import pytest
from support.paths import LIBRARIES, ROOT

sys.path.insert(0, str(LIBRARIES / "python"))
MODELS = ROOT / "examples" / "models"


@pytest.fixture(scope="module", autouse=True)
def children_find_the_package():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(LIBRARIES / "python"), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def models():
    return MODELS


@pytest.fixture(scope="session")
def events_file(tmp_path_factory):
    import conch

    path = tmp_path_factory.mktemp("events") / "events.npz"
    conch.simulate(6, pileup=3, output=path)
    return path


@pytest.fixture
def python(tmp_path):
    """Runs Python in a process of its own, which has no threads of pytest's."""

    def run(*words, status=0, **variables):
        done = subprocess.run(
            [sys.executable, *map(str, words)],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        return done

    return run
