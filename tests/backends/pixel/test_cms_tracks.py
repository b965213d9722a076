"""CMS's sample event gives the tracks and vertices that Patatrack gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from support.pixel_events import cms_model, read_table, run_pixel
from support.tracking_reference import GOOD, rows_of

TABLES = {3: "event0.tracks.tsv", 4: "event0.tracks-quadruplets.tsv"}


@pytest.fixture(scope="module", params=[3, 4])
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def expected(shared_data):
    return shared_data / "pixel" / "expected"


@pytest.fixture(scope="module")
def event(tmp_path_factory, expected, mode):
    model = cms_model(tmp_path_factory.mktemp("cms"), expected.parent)
    return run_pixel(model, expected.parent / "event0.raw", min_hits=mode)[0]


@pytest.fixture(scope="module")
def theirs(event, expected, mode):
    """Their tuples, by conch's numbers for the hits."""
    hits = read_table(expected / "event0.hits.tsv")
    ours = KDTree(np.transpose([event[f"PixelHit_{axis}"] for axis in "xyz"]))
    numbers = ours.query(np.transpose([hits[axis] for axis in "xyz"]))[1].tolist()
    (_, *names), *rows = map(str.split, (expected / TABLES[mode]).read_text().splitlines())
    return {
        tuple(numbers[int(hit)] for hit in listed.split(",")): dict(
            zip(names, map(float, values), strict=True)
        )
        for listed, *values in rows
    }


def test_doublets_and_tuples(event, theirs, mode):
    assert len(event["Doublet_pair"]) == {3: 79172, 4: 40493}[mode]
    # Their fishbone depends on the order in which it meets the doublets.
    assert len(set(rows_of(event["Tuple_hits"])) ^ set(theirs)) <= 0.01 * len(theirs)


def test_good_tracks(event, theirs, mode):
    good = {hits[:4] for hits, track in theirs.items() if track["quality"] == GOOD}
    ours = [hits[:4] for hits in rows_of(event["Track_hits"])]
    assert len(good) == {3: 768, 4: 455}[mode]
    assert len(good & set(ours)) >= 0.99 * max(len(good), len(ours))


def test_the_fit(event, theirs):
    tracks = rows_of(event["Track_hits"])
    shared = [row for row, hits in enumerate(tracks) if theirs.get(hits, {}).get("chi2")]
    assert len(shared) >= 0.98 * len(tracks)
    ours = {name: event[f"Track_{name}"] for name in ("phi", "tip", "zip")}
    ours["q_over_pt"] = event["Track_charge"] / event["Track_pt"]
    ours["cot_theta"] = np.sinh(event["Track_eta"])
    for name, values in ours.items():
        assert_allclose(values[shared], [theirs[tracks[i]][name] for i in shared], 0, 1e-4, name)
    # Their variances of phi and tip come from inexact derivatives.
    variances = {"var_q_over_pt": 9, "var_cot": 12, "var_zip": 14}
    ours = {name: event["Track_covariance"][:, place] for name, place in variances.items()}
    for name, values in (ours | {"chi2": event["Track_chi2"]}).items():
        their_values = [theirs[tracks[i]][name] for i in shared]
        assert_allclose(values[shared], their_values, 5e-3, 2e-3 * (name == "chi2"), name)


def test_vertices(event, expected):
    theirs = read_table(expected / "event0.vertices.tsv")
    ranked = np.argsort(-theirs["sum_pt2"])
    assert len(event["Vertex_z"]) == len(ranked) == 23
    assert event["Vertex_ndof"].tolist() == theirs["ndof"][ranked].tolist()
    assert_allclose(event["Vertex_z"], theirs["z"][ranked], rtol=0, atol=1e-3)
    assert_allclose(event["Vertex_sumPt2"], theirs["sum_pt2"][ranked], rtol=1e-3)
    assert_allclose(event["Vertex_zErr"], theirs["weight"][ranked] ** -0.5, rtol=0.1)
