"""An event past one of the tracking's limits is flagged and has no tracks; others are unharmed."""

import numpy as np
import pytest
from backends.pixel.telescope import MODULES, RADII, telescope
from numpy.testing import assert_array_equal, assert_equal
from support.devices import ACCELERATORS
from support.pixel_events import IDEAL_MODEL, encode, run_pixel, simulated_events

DOUBLETS, CONNECTIONS, TUPLES, TRACKS = 4, 8, 16, 32
DEVICES = ["cpu", *(pytest.param(name, marks=pytest.mark.device) for name in ACCELERATORS)]
STAGES = ["Doublet_pair", "Connection_hits", "Tuple_hits", "Track_pt", "Vertex_z"]
OUTPUTS = ",".join(["Event_pixelFlags", "Track_*", *STAGES])


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return f"--device={request.param}"


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    """A busy event between two quiet ones, all small enough to go through the chain together."""
    folder = tmp_path_factory.mktemp("simulated")
    first, last = simulated_events(folder, 2, pileup=0)
    return [first, *simulated_events(folder, 1, pileup=8), last]


@pytest.fixture(scope="module")
def whole(raw):
    return run_pixel(IDEAL_MODEL, raw, outputs=OUTPUTS, min_hits=3)


def check_flagged(found, whole, flag, kept_stages):
    assert_equal(found[::2], whole[::2])
    assert found[1]["Event_pixelFlags"] == flag
    assert_equal(
        [found[1][n] for n in STAGES[:kept_stages]], [whole[1][n] for n in STAGES[:kept_stages]]
    )
    assert not any(len(found[1][name]) for name in STAGES[kept_stages:])


@pytest.mark.parametrize(
    ("limit", "stage", "flag"),
    [("max_doublets", 0, DOUBLETS), ("max_tuples", 2, TUPLES), ("max_tracks", 3, TRACKS)],
)
def test_a_limit_is_exact(raw, whole, device, limit, stage, flag):
    def run(most):
        return run_pixel(IDEAL_MODEL, raw, device, outputs=OUTPUTS, min_hits=3, **{limit: most})

    count = len(whole[1][STAGES[stage]])
    assert_equal(run(count), whole)
    check_flagged(run(count - 1), whole, flag, stage)


@pytest.mark.parametrize(
    ("limit", "stage", "flag"),
    [({"max_doublet_candidates": 5000}, 0, DOUBLETS), ({"max_connections": 400}, 1, CONNECTIONS)],
)
def test_a_limit_on_the_work(raw, whole, device, limit, stage, flag):
    found = run_pixel(IDEAL_MODEL, raw, device, outputs=OUTPUTS, min_hits=3, **limit)
    check_flagged(found, whole, flag, stage)


CONNECT_ALL = {
    "doublet_size_cuts": "false",
    "doublet_max_dphi": 4000,
    "doublet_min_pt": 0,
    "doublet_max_z0": 100,
    "connection_max_theta": 10,
    "connection_max_curvature": 10,
    "connection_max_dca": 100,
    "quadruplet_pairs": "0,3,6,9,11",
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return telescope(tmp_path_factory.mktemp("telescope"))


def bundle(*counts):
    """An event with so many hits in each of the telescope's modules."""
    hit = np.concatenate([np.arange(count) for count in counts])
    return encode(np.repeat(MODULES, counts), 72 + 2 * (hit % 10), 180 + 2 * (hit // 10), 200)


def run_bundles(model, device, *events, outputs=OUTPUTS, **settings):
    return run_pixel(model, events, device, outputs=outputs, **CONNECT_ALL | settings)


def test_every_chain_is_listed_in_order(model, device):
    counts = [3, 2, 4, 1, 3, 2]
    (found,) = run_bundles(model, device, bundle(*counts))
    chains = np.indices(counts).reshape(6, -1).T + np.cumsum(counts) - counts
    assert_array_equal(found["Tuple_hits"], chains)
    # Chains that share their four fitted hits tie, and the first of them wins.
    assert len(found["Track_pt"]) and (found["Track_hits"][:, 4:] == [10, 13]).all()


def test_more_chains_than_a_word_can_count(model, device):
    """64^6 is a multiple of 2^32."""
    sound, _, _ = found = run_bundles(model, device, *(bundle(*[n] * 6) for n in (2, 64, 2)))
    assert [event["Event_pixelFlags"] for event in found] == [0, TUPLES, 0]
    assert len(found[1]["Connection_hits"]) == 4 * 64**3 and len(sound["Tuple_hits"]) == 2**6
    assert_equal(found[2], sound)


@pytest.mark.parametrize(
    ("counts", "limit", "flag"),
    [
        ([1, 1, 1, 1, 1, 30], "max_doublets_per_hit", DOUBLETS),  # that leave a hit
        ([30, 1, 1, 1, 1, 1], "max_doublets_per_hit", DOUBLETS),  # that end in one
        ([1, 1, 1, 1, 5, 6], "max_connections_per_hit", CONNECTIONS),
    ],
)
def test_a_limit_for_each_hit(model, device, counts, limit, flag):
    events = [bundle(*counts), bundle(*[1] * 6)]
    for most, flags, tuples in [(30, 0, 30), (29, flag, 0)]:
        busy, plain = run_bundles(model, device, *events, **{limit: most})
        assert (busy["Event_pixelFlags"], len(busy["Tuple_hits"])) == (flags, tuples)
        assert plain["Track_hits"].tolist() == [[*range(6)]]


def test_of_two_equal_bones_the_later_dies(tmp_path, device):
    modules = np.r_[MODULES, 1]
    model = telescope(tmp_path, modules, np.r_[RADII, RADII[0]])
    (found,) = run_bundles(model, device, encode(modules, 80, 200, 200))
    assert found["Tuple_hits"].tolist() == [[0, *range(2, 7)]]


@pytest.mark.full
def test_events_too_busy_to_go_together_go_apart(model, device):
    events = [bundle(*[50] * 6)] * 16
    found = run_bundles(model, device, *events, bundle(*[1] * 6), outputs="Event_pixel*,Track_pt")
    assert [event["Event_pixelFlags"] for event in found] == [TUPLES] * 16 + [0]
    assert len(found[-1]["Track_pt"]) == 1
