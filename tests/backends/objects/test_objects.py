"""Clusters and towers against NumPy, and jets against FastJet."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.events import join_events, refusal, run_events, simulate, table_text, write_event_model
from support.invariance import CPU_WAYS, assert_same_bits, device_ways
from support.paths import ROOT

MODELS = ROOT / "examples" / "models"
BARREL, ENDCAP, HCAL = 0x32000000, 0x34000000, 0x41000000
WEIRD = 1 << 14
STEP = 1 / 1024
RING_EDGES = [0.087 * n for n in range(21)] + [1.83, 1.93, 2.043, 2.172, 2.322, 2.5, 2.65, 2.868, 3]


def wrap(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def barrel_id(row, column):
    """Rows count from the negative end."""
    ieta = row - 84 if row >= 85 else row - 85
    return BARREL + (ieta > 0) * 2**16 + abs(ieta) * 2**9 + column % 360 + 1


def endcap_id(side, x, y):
    return ENDCAP + side * 2**14 + x * 2**7 + y


# A stretch of the barrel across its middle and its seam, one at its edge, and one of an endcap.
# Their crystals get made-up places, through the model's table.
PATCHES = [
    np.array([[barrel_id(row, column) for column in range(-15, 15)] for row in range(70, 100)]),
    np.array([[barrel_id(row, column) for column in range(100, 130)] for row in range(30)]),
    np.array([[endcap_id(1, x, y) for y in range(20, 36)] for x in range(20, 36)]),
]
PLACES = {
    int(id): (np.float32(eta + 0.0171 * row), np.float32(wrap(phi + 0.0173 * column)))
    for patch, (eta, phi) in zip(PATCHES, [(-0.251, 2.9), (-1.47, 1.0), (1.7, -2.0)], strict=True)
    for (row, column), id in np.ndenumerate(patch)
}


def model_with_places(folder, backend):
    eta, phi = np.array(list(PLACES.values())).T
    table = table_text({"id": list(PLACES), "eta": eta, "phi": phi})
    return write_event_model(folder, backend, {"crystals": table})


def hcal_id(part, ieta, iphi, depth):
    return HCAL | part << 25 | depth << 20 | (ieta > 0) << 19 | abs(ieta) << 10 | iphi


def random_event(seed):
    """Ids repeat, and come in any order."""
    rng = np.random.default_rng(seed)
    ids = rng.choice(list(PLACES), 700)
    towers = [
        hcal_id(1, rng.choice([-15, -2, 1, 3]), rng.integers(1, 73), rng.integers(1, 5))
        for _ in range(200)
    ] + [hcal_id(2, 22, rng.integers(36) * 2 + 1, rng.integers(1, 7)) for _ in range(50)]
    return {
        "EcalHit_id": np.uint32(ids),
        "EcalHit_energy": np.float32(rng.lognormal(-1, 1.7, len(ids))),
        "EcalHit_flags": np.uint32(np.where(rng.random(len(ids)) < 0.05, WEIRD, 1)),
        "HcalHit_id": np.uint32(towers),
        "HcalHit_energy": np.float32(rng.lognormal(0, 1, len(towers))),
    }


def counted_hits(event, thresholds):
    for id, energy, flags in zip(
        *(event[f"EcalHit_{x}"].tolist() for x in ["id", "energy", "flags"]), strict=True
    ):
        if energy > np.float32(thresholds[id >= ENDCAP]) and not flags & WEIRD:
            yield id, energy


def expected_clusters(event):
    energies = dict.fromkeys(PLACES, 0.0)
    for id, energy in counted_hits(event, (0.08, 0.3)):
        energies[id] += np.floor(energy / STEP + 0.5) * STEP
    clusters = []
    for patch in PATCHES:
        image = np.pad(np.vectorize(energies.get)(patch), 4)
        etas, phis = (
            np.pad(np.vectorize(lambda id, k=k: float(PLACES[id][k]))(patch), 4) for k in (0, 1)
        )
        for row, column in np.argwhere(image / np.cosh(etas) >= 1):

            def around(values, reach, row=row, column=column):
                return values[row - reach : row + reach + 1, column - reach : column + reach + 1]

            if image[row, column] < around(image, 4).max():
                continue
            block = around(image, 2)
            weights = np.maximum(4.7 + np.log(np.maximum(block, 1e-30) / block.sum()), 0)
            eta = np.average(around(etas, 2), weights=weights)
            turn = np.average(wrap(around(phis, 2) - phis[row, column]), weights=weights)
            width = np.sqrt(np.average((around(etas, 2) - eta) ** 2, weights=weights))
            shares = around(image, 1).sum() / block.sum(), image[row, column] / block.sum()
            clusters.append(
                [
                    block.sum() / np.cosh(eta),
                    block.sum(),
                    eta,
                    wrap(phis[row, column] + turn),
                    width,
                    *shares,
                ]
            )
    return np.array(sorted(clusters, reverse=True))


def test_clusters_are_numpys(tmp_path):
    events = [random_event(seed) for seed in range(4)]
    results = run_events(model_with_places(tmp_path, "ecal_clusters"), events)
    for event, result in zip(events, results, strict=True):
        expected = expected_clusters(event)
        names = ["et", "energy", "eta", "phi", "sieie", "r9", "peak"]
        assert len(expected) > 15
        assert_allclose(
            np.array([result[f"EcalCluster_{x}"] for x in names]).T, expected, 1e-5, 2e-5
        )


@pytest.mark.parametrize(("eta", "phi", "column"), [(5.1, 0, "eta"), (0, -3.15, "phi")])
def test_a_crystal_out_of_bounds_is_refused(tmp_path, eta, phi, column):
    table = table_text({"id": [barrel_id(0, 0)], "eta": [eta], "phi": [phi]})
    model = write_event_model(tmp_path, "ecal_clusters", {"crystals": table})
    assert f"crystals.tsv: line 2, column '{column}'" in refusal(model, [random_event(0)])


def tower_centre(sign, ring, phi):
    width = 2 * np.pi / (36 if ring > 20 else 72)
    centre = (np.floor(phi % (2 * np.pi) / width) + 0.5) * width
    return sign * (RING_EDGES[ring - 1] + RING_EDGES[ring]) / 2, centre


def test_towers_are_numpys(tmp_path):
    events = [random_event(seed) for seed in range(3)]
    results = run_events(model_with_places(tmp_path, "calo_towers"), events, min_et=0)
    for event, result in zip(events, results, strict=True):
        sums = {}
        for id, energy in counted_hits(event, (0.2, 0.6)):
            eta, phi = map(float, PLACES[id])
            centre = tower_centre(np.sign(eta), np.searchsorted(RING_EDGES, abs(eta)), phi)
            sums.setdefault(centre, [0, 0])[0] += energy / np.cosh(eta)
        for id, energy in zip(event["HcalHit_id"].tolist(), event["HcalHit_energy"], strict=True):
            centre = tower_centre(
                1 if id >> 19 & 1 else -1, id >> 10 & 31, ((id & 127) - 0.5) * np.pi / 36
            )
            if energy > 0.5:
                sums.setdefault(centre, [0, 0])[1] += energy / np.cosh(centre[0])
        expected = [[eta, wrap(phi), *ets, sum(ets)] for (eta, phi), ets in sorted(sums.items())]
        found = np.array([result[f"CaloTower_{x}"] for x in ["eta", "phi", "emEt", "hadEt", "et"]])
        assert_allclose(found.T, expected, 1e-6, 8 * STEP)


def towers(et, eta, phi):
    return {
        "CaloTower_et": np.float32(et),
        "CaloTower_eta": np.float32(eta),
        "CaloTower_phi": np.float32(phi),
    }


@pytest.fixture(scope="module")
def hits(tmp_path_factory):
    """Simulated events' hits, and some that no detector would give."""
    folder = tmp_path_factory.mktemp("hits")
    digis = simulate(folder / "digis.npz", 6, "--detectors=ecal,hcal", "--signal=dijet")
    ecal = run_events(MODELS / "ecal", digis, outputs="EcalHit_id,EcalHit_energy,EcalHit_flags")
    hcal = run_events(MODELS / "hcal", digis, outputs="HcalHit_id,HcalHit_energy")
    events = [a | b for a, b in zip(ecal, hcal, strict=True)]
    rng = np.random.default_rng(1)
    noise = {
        name: rng.integers(0, 2**32, 3000, np.uint32).view(values.dtype)
        for name, values in events[0].items()
    }
    noise["EcalHit_id"] = noise["EcalHit_id"] & 0x0001FFFF | rng.choice(
        np.uint32([BARREL, ENDCAP]), 3000
    )
    noise["HcalHit_id"] = noise["HcalHit_id"] & 0x06F87C7F | HCAL
    noise["EcalHit_flags"] &= 0xFFF
    every = np.uint32([barrel_id(row, column) for row in range(170) for column in range(360)])
    lit = events[0] | {
        "EcalHit_id": every,
        "EcalHit_energy": np.full(len(every), 9, np.float32),
        "EcalHit_flags": every * 0,
    }
    return [*events, noise, lit, {name: values[:0] for name, values in noise.items()}]


@pytest.mark.parametrize("radius", [0.05, 0.4, 1.0, 2.0])
def test_jets_are_fastjets(hits, radius):
    fastjet = pytest.importorskip("fastjet")
    rng = np.random.default_rng(2)
    events = [
        towers(rng.lognormal(0, 1.5, n), rng.uniform(-6, 6, n), rng.uniform(-np.pi, np.pi, n))
        for n in (1, 2, 40, 900)
    ]
    for event in run_events(MODELS / "calo_towers", hits[:6]):
        # On their grid towers tie, and then FastJet's own answer hangs on the last bit.
        et, eta, phi = (event[f"CaloTower_{name}"] for name in ["et", "eta", "phi"])
        events.append(towers(et, *(x + rng.normal(0, 1e-3, len(x)) for x in (eta, phi))))
    for event, result in zip(
        events, run_events(MODELS / "jets", events, radius=radius, min_pt=0.1), strict=True
    ):
        et, eta, phi = (values.astype(float) for values in event.values())
        momenta = np.array(
            [et * np.cos(phi), et * np.sin(phi), et * np.sinh(eta), et * np.cosh(eta)]
        )
        definition = fastjet.JetDefinition(fastjet.antikt_algorithm, float(np.float32(radius)))
        sequence = fastjet.ClusterSequence(
            [fastjet.PseudoJet(*p) for p in momenta.T.tolist()], definition
        )
        expected = np.array(
            [
                [j.pt(), j.eta(), j.phi_std(), max(j.m(), 0), len(j.constituents())]
                for j in sequence.inclusive_jets(0.1)
            ]
        )
        found = np.array(
            [result[f"Jet_{x}"] for x in ["pt", "eta", "phi", "mass", "towers"]], float
        ).T
        assert (np.diff(found[:, 0]) <= 0).all()
        in_order = [
            rows[np.lexsort(np.float32(rows[:, 2:0:-1]).round(4).T)] for rows in (found, expected)
        ]
        assert_allclose(*in_order, 1e-6, 1e-4)
        x, y = -momenta[:2].sum(1)
        met = [result[f"Met_{name}"][0] for name in ["pt", "phi", "sumEt"]]
        assert_allclose(met, [np.hypot(x, y), np.arctan2(y, x), et.sum()], 1e-6)


def test_odd_towers_are_left_out_and_too_many_refused():
    odd = towers(
        [30, np.nan, -5, np.inf, 30, 30, 0], [0, 0, 0, 0, 99, 0, 0], [1, 1, 1, 1, 1, np.nan, 1]
    )
    heap = towers(np.ones(4000), np.zeros(4000), np.zeros(4000))
    one, all_of_heap, none = run_events(MODELS / "jets", [odd, heap, towers([], [], [])])
    assert one["Jet_pt"] == one["Met_sumEt"] == 30 and all_of_heap["Jet_towers"] == [4000]
    assert not len(none["Jet_pt"]) and none["Met_pt"] == 0
    assert "more than 16384 towers" in refusal(MODELS / "jets", [towers(*np.ones((3, 16385)))])


@pytest.mark.parametrize("model", ["ecal_clusters", "calo_towers"])
class TestAnyHits:
    def test_give_finite_objects_whatever_their_order(self, hits, model):
        results = run_events(MODELS / model, hits)
        assert all(np.isfinite(values).all() for result in results for values in result.values())
        reversed_hits = [{name: values[::-1] for name, values in event.items()} for event in hits]
        np.testing.assert_equal(run_events(MODELS / model, reversed_hits), results)

    def test_give_the_same_bits_on_the_cpu(self, hits, model, tmp_path):
        assert_same_bits(MODELS / model, join_events(tmp_path / "hits.npz", hits), CPU_WAYS)

    def test_give_the_same_bits_on_a_device(self, hits, model, accelerator, tmp_path):
        assert_same_bits(
            MODELS / model, join_events(tmp_path / "hits.npz", hits), device_ways(accelerator)
        )
