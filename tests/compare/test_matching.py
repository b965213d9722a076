"""Events, ids, tracks and vertices find their counterparts, and the rest are counted."""

import collections
import itertools

import numpy as np
import pytest
from support.results import counts, named, ragged


def numbered(items):
    """Tells equal items apart by their turn."""
    seen = collections.Counter()
    for item in items:
        seen[item] += 1
        yield item, seen[item]


def disturb(random, items, how):
    kept = [item for item in items if how == "shuffle" or random.random() < 0.9]
    return kept if how == "drop" else [kept[i] for i in random.permutation(len(kept))]


@pytest.mark.parametrize("how", ["drop", "shuffle", "both"])
@pytest.mark.parametrize(("events", "most_values"), [(1, 2), (40, 3), (600, 600)])
def test_events_in_any_order_with_gaps_and_repeats(compare, how, events, most_values):
    random = np.random.default_rng(events)
    keys = [tuple(int(part) for part in random.integers([3, 3, events])) for _ in range(events)]
    sides = [dict.fromkeys(numbered(disturb(random, keys, how) or keys)) for _ in range(2)]
    values = {key: random.random(random.integers(most_values)) for key in numbered(keys)}
    for key in sides[0]:
        sides[0][key] = values[key]
    for key in sides[1]:
        sides[1][key] = values[key] + (random.random(len(values[key])) < 0.01)
    files = [
        ragged(
            [
                {"Event_run": np.uint64(run), "Event_lumi": lumi, "Event_number": number}
                | {"x": x, "label": "é" * (len(x) % 5)}
                for ((run, lumi, number), _), x in side.items()
            ]
        )
        for side in sides
    ]
    a, b = sides
    common = [key for key in a if key in b]
    found = compare(*files, "--first", 5000)
    assert counts(found["entries"]) == (len(common), len(a) - len(common), len(b) - len(common))
    missing = [":".join(map(str, key[0])) for key in a if key not in b]
    assert [each["event"] for each in found["entries"]["first_missing"]] == missing
    assert bool(found["entries"]["reordered"]) == (common != [key for key in b if key in a])
    x = named(found["tensors"], "x")
    assert x["compared"] == sum(len(a[key]) for key in common)
    assert {(e["entry_a"], e["entry_b"], *e["index"]) for e in x["first"]} == {
        (list(a).index(key), list(b).index(key), i)
        for key in common
        for i in np.flatnonzero(a[key] != b[key])
    }
    assert named(found["tensors"], "label")["verdict"] == "identical"


def test_the_order_of_events_counts_only_on_request(compare):
    a = {"Event_number": np.array([[7], [8], [2**64 - 1]], "u8"), "x": np.arange(3.0)}
    b = {name: values[::-1] for name, values in a.items()}
    assert "differs (not counted)" in compare.text(a, b, status=0)
    assert "events in another order" in compare.text(a, b, "--same-order", status=1)
    shown = compare.text(a, {name: values[:2] for name, values in a.items()}, status=1)
    assert f"event {2**64 - 1}" in shown
    assert "events (1 missing)" in shown


def test_without_events_entries_go_by_position(compare):
    found = compare(np.arange(100_000), np.arange(100_007))
    assert counts(found["entries"]) == (100_000, 0, 7)
    assert found["entries"]["first_extra"][0] == {"entry_b": 100_000}


@pytest.mark.parametrize("how", ["drop", "shuffle", "both"])
def test_members_go_by_id(compare, how):
    random = np.random.default_rng(3)
    events, expected, differing, reordered = ([], []), np.zeros(3, int), set(), 0
    for entry in range(60):
        ids = list(random.integers(2**32 - 150, 2**32, random.integers(100)))
        values = {key: random.random(2) for key in numbered(ids)}
        a, b = ({key: values[key] for key in numbered(disturb(random, ids, how))} for _ in range(2))
        common = [key for key in a if key in b]
        for key in common[::25]:
            b[key] = b[key] + [0, 1]
            differing.add((entry, key[0], list(a).index(key), 1))
        expected += len(common), len(a) - len(common), len(b) - len(common)
        reordered += common != [key for key in b if key in a]
        for side, members in zip(events, (a, b), strict=True):
            fields = np.reshape(list(members.values()), (-1, 2))
            side.append(
                {"Hit_id": np.array([key[0] for key in members], "u4"), "Hit_xy": fields}
                | {"Hit_name": fields[:, 0].astype("U6"), "Hit_count": 1}
            )
    found = compare(*map(ragged, events), "--first", 1000)
    (hits,) = found["collections"]
    assert (counts(hits), hits["reordered"]) == (tuple(expected), reordered)
    xy = named(found["tensors"], "Hit_xy")
    assert xy["compared"] == 2 * expected[0]
    assert {(e["entry_a"], e["id"], *e["index"]) for e in xy["first"]} == differing
    assert [t["verdict"] for t in found["tensors"][1:]] == ["identical"] * 3


def test_the_order_of_ids_counts_only_on_request(compare):
    flat = {"Hit_id": np.array([5, -6, 7]), "Hit_energy": np.arange(3.0)}
    turned = {name: values[::-1] for name, values in flat.items()}
    for a, b in ((flat, turned), (ragged([flat]), ragged([turned]))):
        assert compare(a, b)["verdict"] == "tolerated"
        assert compare(a, b, "--same-order")["verdict"] == "different"
    assert "id -6" in compare.text(flat, {name: values[::2] for name, values in flat.items()})


def test_a_tensor_that_is_not_one_row_per_member_goes_by_position(compare):
    a = {"Hit_id": [1, 2], "Hit_sums": [1.0, 2.0, 3.0]}
    found = compare(ragged([a]), ragged([{"Hit_id": [2, 1], "Hit_sums": [1.0, 2.0, 4.0]}]))
    assert [each["index"] for each in named(found["tensors"], "Hit_sums")["first"]] == [[2]]


def pixel_event(random, hits=300, tracks=40, vertices=6):
    used = random.permutation(hits)[: 5 * tracks].reshape(tracks, 5)
    used[::2, 4] = -1
    return {
        **{f"PixelHit_{axis}": random.uniform(-20, 20, hits).astype("f4") for axis in "xyz"},
        "Track_pt": random.exponential(1, tracks).astype("f4"),
        "Track_hits": np.c_[used, np.full(tracks, -1)].astype("i4"),
        "Track_vertex": random.integers(-1, vertices, tracks).astype("i4"),
        "Vertex_z": random.permutation(vertices).astype("f4"),
        "Vertex_sumPt2": random.random(vertices).astype("f4"),
    }


def select(event, collection, rows, indices=None):
    """Keeps some rows of a collection, and renumbers the tensor that points at them."""
    chosen = {k: v[rows] if k.startswith(f"{collection}_") else v for k, v in event.items()}
    if indices:
        renumbered = np.full(1000, -1, "i4")
        renumbered[rows] = range(len(rows))
        chosen[indices] = renumbered[event[indices]]
    return chosen


def test_a_changed_cut_reads_as_tracks_gained_and_lost(compare):
    random = np.random.default_rng(4)
    events = [pixel_event(random) for _ in range(20)]
    pt = np.concatenate([event["Track_pt"] for event in events])
    a = ragged([select(e, "Track", e["Track_pt"] < 2) for e in events])
    b = ragged([select(e, "Track", e["Track_pt"] > 0.5) for e in events])
    found = compare(a, b)
    lost, gained = (pt <= 0.5).sum(), (pt >= 2).sum()
    assert counts(named(found["collections"], "Track")) == (len(pt) - lost - gained, lost, gained)
    assert {tensor["verdict"] for tensor in found["tensors"]} == {"identical"}
    assert f"Different: Track ({lost} lost, {gained} gained)." in compare.text(a, b)


def test_indices_follow_what_they_point_at(compare):
    a = pixel_event(np.random.default_rng(5))
    a["Track_vertex"][a["Track_vertex"] == 0] = 1
    b = select(a, "PixelHit", np.unique(a["Track_hits"])[1:], "Track_hits")
    b = select(b, "Vertex", range(1, 6), "Track_vertex")
    b["PixelHit_x"] = b["PixelHit_x"] + np.float32(1e-3)
    found = compare(ragged([a]), ragged([b]))
    assert {c["name"]: counts(c) for c in found["collections"]} == {
        "PixelHit": (180, 120, 0),
        "Vertex": (5, 1, 0),
        "Track": (40, 0, 0),
    }
    assert [t["name"] for t in found["tensors"] if t["differing"]] == ["PixelHit_x"]
    # The same number is now another vertex.
    b["Track_vertex"] = np.minimum(a["Track_vertex"], 4)
    vertex = named(compare(ragged([a]), ragged([b]))["tensors"], "Track_vertex")
    assert vertex["differing"] == np.isin(a["Track_vertex"], [1, 2, 3, 4]).sum()
    assert vertex["first"][0]["a"].endswith(" in B)")


def test_tracks_need_three_shared_hits_and_take_the_best(compare):
    a = [[1, 2, 3, 4, -1], [5, 6, 7, 8, 9], [10, 11, 12, -1, -1], [20, 21, 22, 23, -1]]
    b = [
        [0, 2, 3, 4, -1],
        [5, 6, 7, -1, -1],
        [5, 6, 7, 8, -1],
        [10, 11, 13, -1, -1],
        [20, 21, 9, 8, -1],
    ]
    found = compare(ragged([{"Track_hits": a}]), ragged([{"Track_hits": b}]))
    (tracks,) = found["collections"]
    assert [each["index"] for each in tracks["first_missing"]] == [[2], [3]]
    assert [each["index"] for each in tracks["first_extra"]] == [[1], [3], [4]]
    assert [each["index"] for each in found["tensors"][0]["first"]] == [[0, 0], [1, 4]]


def test_vertices_pair_off_nearest_first(compare):
    random = np.random.default_rng(6)
    sides = [[random.uniform(-1, 1, random.integers(30)) for _ in range(50)] for _ in range(2)]
    pairs = set()
    for entry, (a, b) in enumerate(zip(*sides, strict=True)):
        taken = set()
        for x, y in sorted(itertools.product(a, b), key=lambda pair: abs(pair[0] - pair[1])):
            if abs(x - y) <= 0.07 and not taken & {x, y}:
                taken |= {x, y}
                pairs.add((entry, x, y))
    files = [ragged([{"Vertex_z": z} for z in side]) for side in sides]
    found = compare(*files, "--first", 2000)
    assert {
        (e["entry_a"], float(e["a"]), float(e["b"])) for e in found["tensors"][0]["first"]
    } == pairs
    left = [len(file["Vertex_z"]) - len(pairs) for file in files]
    assert counts(found["collections"][0]) == (len(pairs), *left)


@pytest.mark.parametrize(
    ("collection", "indices"),
    [("Track", None), ("Vertex", "Track_vertex"), ("PixelHit", "Track_hits")],
)
def test_the_order_of_tracks_vertices_and_hits_counts_when_exact(compare, collection, indices):
    a = pixel_event(np.random.default_rng(7))
    rows = next(len(values) for name, values in a.items() if name.startswith(collection))
    files = ragged([a]), ragged([select(a, collection, [1, 0, *range(2, rows)], indices)])
    assert f"Different: {collection} in another order." in compare.text(*files, status=1)
    assert compare(*files, "--ulp", 0)["verdict"] == "tolerated"


def test_no_flipped_bit_escapes_the_matching(compare):
    random = np.random.default_rng(8)
    a = ragged([pixel_event(random, 30, 5, 3) for _ in range(2)])
    assert compare(a, a)["verdict"] == "identical"
    for name in (name for name in a if not name.endswith(".offsets")):
        for bit in (0, 1, *random.integers(2, 30, 3), 30, 31):
            flipped = a[name].copy()
            flipped.reshape(-1).view("u4")[random.integers(flipped.size)] ^= np.uint32(1 << bit)
            assert not compare(a, {**a, name: flipped})["equal"], (name, bit)


def test_crowds_of_alike_members_take_bounded_work(compare):
    count = 20_000
    a = {
        "Vertex_z": np.r_[np.nan, np.inf, np.zeros(count)],
        "Track_hits": np.tile([1, 2, 3, 4], (count, 1)),
    }
    b = {"Vertex_z": np.r_[np.inf, np.nan, np.full(count, 1e-3)], "Track_hits": a["Track_hits"] % 4}
    for matches in compare(ragged([a]), ragged([b]))["collections"]:
        assert matches["matched"] >= 64
        assert matches["missing"] == matches["extra"]
