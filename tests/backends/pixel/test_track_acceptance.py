"""On simulated events the tracking is as good as Patatrack was on events of the same model."""

import os

import numpy as np
import pytest
from support.tracking_truth import PARAMETERS, score_simulated, width

EVENTS = int(os.environ.get("CONCH_TEST_EVENTS", 24))
BOTH_MODES = pytest.mark.parametrize("mode", [3, 4])


@pytest.fixture(scope="module")
def scores():
    return score_simulated(EVENTS, pileup=50)


@pytest.mark.parametrize(("mode", "of_all", "of_long"), [(3, 0.95, 0.985), (4, 0.81, 0.97)])
def test_efficiency(scores, mode, of_all, of_long):
    particles = scores[mode].particles
    counted = particles["in_reach"] & (particles["pt"] > 0.9)
    assert counted.sum() > 300 * EVENTS
    assert (particles["times_found"][counted] > 0).mean() >= of_all
    assert (particles["times_found"][counted & (particles["layers"] >= 4)] > 0).mean() >= of_long
    assert (particles["times_found"][counted] > 1).mean() <= 0.005


@BOTH_MODES
def test_fakes(scores, mode):
    tracks = scores[mode].tracks
    counted = tracks["pt"] > 0.9
    assert tracks["fake"][counted & (tracks["hits"] > 3)].mean() <= 0.015
    if mode == 3:
        assert tracks["fake"][counted & (tracks["hits"] == 3)].mean() <= 0.65
    else:
        assert tracks["hits"].min() == 4


@BOTH_MODES
def test_vertices(scores, mode):
    vertices = scores[mode].vertices
    assert (vertices["to_nearest"] > 0.05).mean() <= 0.05
    assert (vertices["to_signal"][vertices["primary"]] <= 50e-4).sum() >= 0.95 * EVENTS


@BOTH_MODES
@pytest.mark.parametrize(
    ("eta", "pt", "patatracks"),
    [
        ((0, 1), (0.9, 2), {"pt": 0.024, "tip": 54e-4, "zip": 64e-4}),
        ((0, 1), (2, 10), {"pt": 0.025, "tip": 33e-4, "zip": 37e-4}),
        ((1, 2.5), (0.9, 2), {"pt": 0.042, "tip": 82e-4, "zip": 222e-4}),
        ((1, 2.5), (2, 10), {"pt": 0.053, "tip": 43e-4, "zip": 102e-4}),
    ],
)
def test_resolutions(scores, mode, eta, pt, patatracks):
    tracks = scores[mode].tracks
    chosen = ~tracks["fake"] & (tracks["hits"] > 3) & (np.digitize(tracks["true_pt"], pt) == 1)
    chosen &= np.digitize(abs(tracks["true_eta"]), eta) == 1
    for name, theirs in patatracks.items():
        assert theirs / 2 < width(tracks[f"{name}_error"][chosen]) <= 1.25 * theirs, name


@pytest.mark.parametrize("longer", [False, True])
def test_covariances_describe_the_errors(scores, longer):
    tracks = scores[3].tracks
    chosen = ~tracks["fake"] & (tracks["true_pt"] > 0.9) & ((tracks["hits"] > 3) == longer)
    for name, pulls in zip(PARAMETERS, tracks["pull"][chosen].T, strict=True):
        assert 0.65 < width(pulls) < 1.35 and abs(np.median(pulls)) < 0.15, name
