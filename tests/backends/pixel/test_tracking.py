"""Each stage of the tracking against NumPy, with the usual cuts and with every cut changed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from support import tracking_reference as reference
from support.events import refusal
from support.pixel_events import IDEAL_MODEL, as_inputs, encode, run_pixel, simulated_events
from support.track_fit_reference import fit_track
from support.tracking_reference import DEFAULTS, GOOD, hits_of, rows_of

CHANGED = {
    "min_hits": 3,
    "triplet_pairs": [*range(8), *range(9, 18)],
    "triplet_start_pairs": [0, 1, 2, 3, 9, 13],
    "doublet_max_dphi": [*range(400, 780, 20)],
    "doublet_min_z": [z + 3 for z in DEFAULTS["doublet_min_z"]],
    "doublet_max_z": [z - 2 for z in DEFAULTS["doublet_max_z"]],
    "doublet_max_dr": [min(dr, 9) - 1 for dr in DEFAULTS["doublet_max_dr"]],
    "doublet_max_z0": 15,
    "doublet_min_pt": 0.7,
    "ideal_conditions": False,
    "doublet_max_size_change": [12, 15, 9],
    "doublet_min_size": [50, 45, 40],
    "doublet_max_size_error": 9,
    "doublet_size_per_slope": 14,
    "connection_min_pt": 0.6,
    "connection_max_theta": [0.003, 0.001],
    "connection_max_curvature": 0.012,
    "connection_max_dca": [0.4, 0.1],
    "fishbone_min_cos2": 0.9995,
    "track_max_chi2": 4,
    "track_chi2_polynomial": [0.2, 0.5, 0.1, -0.02],
    "track_chi2_max_pt": 2,
    "track_max_tip": [0.1, 0.02],
    "track_max_zip": [9, 6],
    "track_min_pt": [0.8, 1],
    "vertex_min_hits": 3,
    "vertex_min_pt": 0.9,
    "vertex_max_dz": 0.2,
    "vertex_max_chi2": 100,
    "vertex_max_error": 0.02,
    "vertex_min_density": 1,
    "vertex_outlier_chi2": [200, 6],
    "vertex_split_min_ndof": 2,
    "vertex_split_min_chi2": 1.5,
    "vertex_split_min_separation": 12,
}
# So many candidates pass that the CPU's guesses of the lists' sizes do not hold.
LOOSE = {
    "min_hits": 5,
    "quadruplet_pairs": [0, 1, 3, 4, 6, 11],
    "quadruplet_start_pairs": [0, 4],
    "doublet_max_z0": 60,
    "doublet_min_pt": 0.2,
    "doublet_size_cuts": False,
    "connection_max_theta": [0.2, 0.01],
    "connection_max_dca": [0.05, 0.1],
    "fishbone": False,
    "vertex_min_density": 0,
}
CHOICES = {"quadruplets": {}, "triplets": {"min_hits": 3}, "changed": CHANGED, "loose": LOOSE}


def as_settings(choice):
    return {n: ",".join(map(str, np.ravel(value).tolist())).lower() for n, value in choice.items()}


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return simulated_events(tmp_path_factory.mktemp("simulated"), 1, pileup=30)


@pytest.fixture(scope="module", params=CHOICES)
def choice(request):
    return CHOICES[request.param]


@pytest.fixture(scope="module")
def cuts(choice):
    return DEFAULTS | choice


@pytest.fixture(scope="module")
def event(raw, choice):
    return run_pixel(IDEAL_MODEL, raw, **as_settings(choice))[0]


@pytest.fixture(scope="module")
def module_axes():
    """Each module's local x and y, found from three of its pixels."""
    corners = encode(np.arange(1856)[:, None], [1, 1, 158], [1, 414, 1], 200)
    hits = hits_of(run_pixel(IDEAL_MODEL, [corners], outputs="PixelHit_*")[0])
    local = np.c_[hits["localX"], hits["localY"], np.ones(3 * 1856)].reshape(-1, 3, 3)
    return np.linalg.solve(local, np.c_[hits["x"], hits["y"], hits["z"]].reshape(-1, 3, 3))[:, :2]


def assert_nearly_same_rows(ours, theirs, share):
    """In order, and alike but for the few that rounding puts on the other side of a cut."""
    assert len(theirs) > 100
    assert_array_equal(ours, np.unique(ours, axis=0))
    assert len(set(rows_of(ours)) ^ set(rows_of(theirs))) <= share * len(theirs)


def test_doublets(event, cuts):
    ours = np.c_[event["Doublet_pair"], event["Doublet_hits"]]
    assert_nearly_same_rows(ours, reference.find_doublets(hits_of(event), cuts), 5e-5)


def test_connections(event, cuts):
    theirs = reference.find_connections(hits_of(event), cuts, event["Doublet_hits"])
    assert_nearly_same_rows(event["Connection_hits"], theirs, 2e-3)


def test_tuples(event, cuts):
    theirs = reference.find_tuples(hits_of(event), cuts, event["Connection_hits"])
    assert rows_of(event["Tuple_hits"]) == theirs and len(theirs) > 20


def test_the_fit(event, module_axes):
    hits = hits_of(event)
    places, axes = np.c_[hits["x"], hits["y"], hits["z"]], module_axes[hits["module"]]
    errors = np.einsum("ha,hai,haj->hij", np.c_[hits["varX"], hits["varY"]], axes, axes)
    parameters = event["Tuple_parameters"][event["Tuple_quality"] == GOOD]
    tracks = rows_of(event["Track_hits"])
    for track in range(0, len(tracks), len(tracks) // 100 + 1):
        own = [*tracks[track]]
        helix, covariance, chi2 = fit_track(places[own], errors[own])
        sigma, upper = np.sqrt(np.diag(covariance)), np.triu_indices(5)
        assert abs((parameters[track] - helix) / sigma).max() < 2e-3
        wrong = event["Track_covariance"][track] - covariance[upper]
        assert abs(wrong / np.outer(sigma, sigma)[upper]).max() < 1e-4
        assert_allclose(event["Track_chi2"][track], chi2, rtol=1e-4, atol=1e-6)


def test_quality_and_duplicates(event, cuts):
    tuples, parameters = rows_of(event["Tuple_hits"]), event["Tuple_parameters"]
    theirs = reference.find_qualities(cuts, tuples, parameters, event["Tuple_chi2"])
    assert_array_equal(event["Tuple_quality"], theirs)
    assert_array_equal(~parameters.any(1), reference.early_duplicates(tuples))

    good = theirs == GOOD
    phi, tip, q_over_pt, cot_theta, zip_ = parameters[good].T
    same = {"hits": event["Tuple_hits"][good], "chi2": event["Tuple_chi2"][good], "phi": phi}
    same |= {"tip": tip, "zip": zip_, "pt": 1 / abs(q_over_pt), "charge": np.sign(q_over_pt)}
    assert_equal({name: event[f"Track_{name}"] for name in same}, same)
    assert_allclose(event["Track_eta"], np.arcsinh(cot_theta), rtol=1e-6)


def test_vertices(event, cuts):
    theirs = reference.find_vertices(cuts, event)
    assert len(theirs) > 5
    for name in ("z", "zErr", "chi2", "ndof", "sumPt2"):
        assert_allclose(event[f"Vertex_{name}"], [v[name] for v in theirs], 1e-6, 1e-12, name)
    owners = np.full(len(event["Track_pt"]), -1)
    for number, vertex in enumerate(theirs):
        owners[vertex["members"]] = number
    assert_array_equal(event["Track_vertex"], owners)


def test_a_device_gives_the_same_bits(raw, event, choice, accelerator):
    found = run_pixel(IDEAL_MODEL, raw, f"--device={accelerator}", **as_settings(choice))
    assert_equal(found, [event])


def test_each_product_can_be_asked_for_alone(tmp_path):
    raw = simulated_events(tmp_path, 2, pileup=2)
    wholes = run_pixel(IDEAL_MODEL, raw, min_hits=3)
    names = [n for n in wholes[0] if not n.startswith(("Pixel", "Event"))]
    assert len(names) == 22
    for name in names:
        alone = run_pixel(IDEAL_MODEL, raw, outputs=name, min_hits=3)
        assert_equal(alone, [{name: whole[name]} for whole in wholes])


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"min_hits": 2}, "from 3 to 6"),
        ({"triplet_pairs": "0-19"}, "has pair 19"),
        ({"doublet_max_dphi": 20000}, "16000"),
        ({"doublet_max_dr": "1,2,3"}, "19"),
        ({"doublet_min_z": 25}, "above 'doublet_max_z' for pair 0"),
        ({"vertex_max_dz": "nan"}, "nan"),
    ],
)
def test_a_bad_cut_is_refused_by_name(setting, words):
    message = refusal(IDEAL_MODEL, as_inputs([b""]), **setting)
    assert words in message and f"'{next(iter(setting))}'" in message
