"""Simulated events: their statistics, and their truth against what the models reconstruct."""

import numpy as np
import pytest
from scipy import linalg, stats
from support.events import run_events, simulate, split_events, write_event_model
from support.paths import ROOT

MODELS = ROOT / "examples/models"
CALORIMETERS = "--detectors=ecal,hcal"
TOWER_RECOVERED, DEAD, WEIRD = 1 << 9, 1 << 10, 3 << 14


def joined(events, name):
    return np.concatenate([event[name] for event in events])


def in_barrel(ids):
    return ids < 0x34000000


def ecal_direction(ids):
    ids = ids.astype(int)
    barrel_eta = ((ids >> 9 & 127) - 0.5) * 0.0174 * np.where(ids >> 16 & 1, 1, -1)
    x, y = ((ids >> 7 & 127) - 50.5) * 2.99, ((ids & 127) - 50.5) * 2.99
    endcap_eta = np.arcsinh(321 / np.hypot(x, y)) * np.where(ids >> 14 & 1, 1, -1)
    barrel = barrel_eta, np.radians((ids & 511) - 10.5)
    return np.where(in_barrel(ids), barrel, (endcap_eta, np.arctan2(y, x)))


def hcal_direction(ids):
    ids = ids.astype(int)
    edges = np.array([*0.087 * np.arange(21), 1.83, 1.93, 2.043, 2.172, 2.322, 2.5, 2.65, 2.868, 3])
    ring = ids >> 10 & 31
    eta = (edges[ring - 1] + edges[ring]) / 2 * np.where(ids >> 19 & 1, 1, -1)
    return eta, np.radians(5 * ((ids & 127) - np.where(ring > 20, 0, 0.5)))


def separation(direction, eta, phi):
    return np.hypot(direction[0] - eta, (direction[1] - phi + np.pi) % (2 * np.pi) - np.pi)


def near_signal(events, results, collection, radius):
    """For each event, the energy in a cone around its first signal, over that signal's."""
    direction = ecal_direction if collection == "EcalHit" else hcal_direction
    shares = []
    for event, hits in zip(events, results, strict=True):
        pt, eta, phi = (event[f"Signal_{name}"][0] for name in ("pt", "eta", "phi"))
        near = separation(direction(hits[f"{collection}_id"]), eta, phi) < radius
        shares.append(hits[f"{collection}_energy"][near].sum() / (pt * np.cosh(eta)))
    return np.array(shares)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    path = simulate(tmp_path_factory.mktemp("usual") / "e.npz", 120, CALORIMETERS)
    return path, split_events(path)


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    path = tmp_path_factory.mktemp("quiet") / "e.npz"
    return split_events(simulate(path, 40, CALORIMETERS, "--signal=none", pileup=0))


def test_collisions_and_their_particles(usual):
    events = usual[1]
    collisions = np.array([len(event["Collision_z"]) for event in events])
    assert stats.ttest_1samp(collisions, 51).pvalue > 1e-3 and 35 < collisions.var() < 70
    assert stats.kstest(joined(events, "Collision_z"), "norm", (0, 4)).pvalue > 1e-3
    assert stats.binomtest(sum(len(e["Signal_pt"]) > 0 for e in events), 120).pvalue > 1e-3
    assert set(abs(joined(events, "Signal_pdgId"))) == {11, 21, 22}

    pions = [(abs(e["Particle_pdgId"]) == 211) & (e["Particle_collision"] > 0) for e in events]
    counts = np.concatenate(
        [
            np.bincount(e["Particle_collision"][own])[1:]
            for e, own in zip(events, pions, strict=True)
        ]
    )
    assert (counts.mean(), counts.std()) == pytest.approx(np.sqrt([64**2, 64 * 63]), rel=0.06)
    pt, eta, phi, charge = (
        joined(events, f"Particle_{name}")[np.concatenate(pions)]
        for name in ("pt", "eta", "phi", "charge")
    )
    gamma = stats.gamma(2, scale=0.28)
    assert stats.kstest(gamma.sf(pt[pt > 0.1]) / gamma.sf(0.1), "uniform").pvalue > 1e-3
    assert stats.kstest(eta, "uniform", (-3, 6)).pvalue > 1e-3
    assert stats.kstest(phi, "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-3
    assert abs(charge.mean()) < 0.01 and set(charge) == {-1, 1}


def test_occupancy(usual):
    barrel = in_barrel(joined(usual[1], "EcalDigi_id"))
    counts = np.array([barrel.sum(), (~barrel).sum(), len(joined(usual[1], "HcalDigi_id"))])
    assert counts / len(usual[1]) == pytest.approx([4000, 2000, 8000], rel=0.06)


@pytest.mark.parametrize(
    "barrel, rms, correlation",
    [
        (True, 1.1, [1, 0.711, 0.557, 0.461, 0.404, 0.359, 0.339, 0.324, 0.316, 0.305]),
        (False, 2.5, [1, 0.714, 0.448, 0.302, 0.216, 0.148, 0.118, 0.102, 0.095, 0.081]),
    ],
)
def test_ecal_noise(quiet, barrel, rms, correlation):
    empty = joined(quiet, "EcalDigi_trueEnergy") == 0
    samples = joined(quiet, "EcalDigi_samples")[
        empty & (in_barrel(joined(quiet, "EcalDigi_id")) == barrel)
    ]
    assert samples.mean() == pytest.approx(4096 + 200, abs=0.05)
    expected = rms**2 * linalg.toeplitz(correlation) + np.eye(10) / 12
    assert abs(np.cov(samples.T) - expected).max() < 0.04 * rms**2


def test_hcal_noise(quiet):
    codes = joined(quiet, "HcalDigi_adc")[joined(quiet, "HcalDigi_trueEnergy") == 0]
    charges = codes / 0.05376
    assert charges.mean() == pytest.approx(80, abs=0.1)
    expected = 400 * linalg.toeplitz([1, 0.26, *[0] * 6]) + np.eye(8) / 0.05376**2 / 12
    assert abs(np.cov(charges.T) - expected).max() < 6


def test_out_of_time_pile_up_has_its_rate(usual):
    events = usual[1]
    empty = (joined(events, "EcalDigi_trueEnergy") == 0) & in_barrel(joined(events, "EcalDigi_id"))
    first = joined(events, "EcalDigi_samples")[empty, 0] - 4296.0
    # It sees the pulses that peak in samples 0, 1 and 2; each is there 3 times in 10, with mean 10.
    assert first.mean() == pytest.approx(3 * (1 + 0.758 + 0.011), rel=0.03)


def test_hits_have_their_true_energy_and_spikes_are_flagged(usual):
    path, events = usual
    found, spike_flags = [], []
    for event, hits in zip(events, run_events(MODELS / "ecal", path), strict=True):
        _, digis, rows = np.intersect1d(
            event["EcalDigi_id"], hits["EcalHit_id"], return_indices=True
        )
        spikes = np.isin(hits["EcalHit_id"][rows], event["EcalSpike_id"])
        pairs = np.stack([event["EcalDigi_trueEnergy"][digis], hits["EcalHit_energy"][rows]])
        found.append(pairs[:, ~spikes & (pairs[0] > 15)])
        spike_flags.extend(hits["EcalHit_flags"][rows][spikes & (pairs[1] > 10)])
    true, energy = np.concatenate(found, axis=1)
    assert np.percentile(energy / true, [5, 95]) == pytest.approx(1, abs=0.03)
    assert len(spike_flags) >= 3 and all(flags & WEIRD for flags in spike_flags)

    results = run_events(MODELS / "hcal", events[:30])
    true = joined(events[:30], "HcalDigi_trueEnergy")
    ratio = joined(results, "HcalHit_energy")[true > 15] / true[true > 15]
    assert ratio.mean() == pytest.approx(0.99, abs=0.015) and ratio.std() < 0.05


def test_gains_switch_and_saturate(tmp_path):
    flags = ["--detectors=ecal", "--signal=photon", "--pt=1500"]
    events = split_events(simulate(tmp_path / "e.npz", 30, *flags, pileup=0))
    peak = joined(events, "EcalDigi_samples")[:, 5].astype(int)
    step = np.where(in_barrel(joined(events, "EcalDigi_id")), 0.035, 0.06)
    counts = joined(events, "EcalDigi_trueEnergy") / step
    for gain_id, scale, least in [(2, 2, 3895), (3, 12, 2 * 3895)]:
        own = peak >> 12 == gain_id
        assert own.any() and counts[own].min() > least - 20
        assert ((peak[own] & 4095) - 200) * scale == pytest.approx(counts[own], abs=8 * scale)
    assert (peak >> 12 == 0).any() and counts[peak >> 12 == 0].min() > 12 * 3890


@pytest.mark.parametrize("phase2", [False, True])
def test_electrons_give_a_cluster_with_little_behind_it(tmp_path, phase2):
    flags = [CALORIMETERS, "--signal=electron", "--pt=50", *["--phase2"] * phase2]
    path = simulate(tmp_path / "e.npz", 40, *flags)
    events = split_events(path)
    hits = run_events(MODELS / "ecal", path, preset="phase2" if phase2 else "trigger")
    seen = abs(joined(events, "Signal_eta")) < (1.4 if phase2 else 2.5)
    shares = near_signal(events, hits, "EcalHit", 0.12)[seen]
    assert np.mean(abs(shares - 1) < 0.1) > 0.85
    if phase2:
        assert joined(events, "EcalDigi_samples").shape[1] == 16
        assert in_barrel(joined(events, "EcalDigi_id")).all()
    else:
        behind = near_signal(events, run_events(MODELS / "hcal", path), "HcalHit", 0.12)
        assert np.mean(behind < 0.15) > 0.9


def test_electrons_leave_a_track(tmp_path):
    flags = ["--detectors=pixel", "--signal=electron", "--pt=50", "--truth=signal"]
    path = simulate(tmp_path / "e.npz", 40, *flags, pileup=0)
    results = run_events(MODELS / "pixel", path, outputs="Track_*", min_hits=3)
    found = [
        tracks["Track_pt"][
            separation(
                (tracks["Track_eta"], tracks["Track_phi"]), event["Signal_eta"], event["Signal_phi"]
            )
            < 0.01
        ].max(initial=0)
        for event, tracks in zip(split_events(path), results, strict=True)
    ]
    assert np.mean(np.array(found) > 15) >= 0.9


def test_charged_particles_bend_the_right_way(tmp_path):
    flags = ["--detectors=ecal", "--signal=electron", "--pt=5", "--dead-channels=0"]
    turns = []
    for event in split_events(simulate(tmp_path / "e.npz", 30, *flags, pileup=0)):
        ids = event["EcalDigi_id"]
        hottest = ids[[(event["EcalDigi_trueEnergy"] * in_barrel(ids)).argmax()]]
        if abs(event["Signal_eta"]) < 1.3:
            turn = ecal_direction(hottest)[1] - event["Signal_phi"]
            turns.append(np.sin(turn[0]) * event["Particle_charge"][0])
    assert len(turns) > 8
    assert turns == pytest.approx([-129 * 0.011426 / (2 * 5)] * len(turns), abs=0.012)


def test_jets_deposit_in_both_calorimeters(tmp_path):
    path = simulate(tmp_path / "e.npz", 40, CALORIMETERS, "--signal=jet", "--pt=100", pileup=0)
    events = split_events(path)
    ecal = near_signal(events, run_events(MODELS / "ecal", path), "EcalHit", 0.4)
    hcal = near_signal(events, run_events(MODELS / "hcal", path), "HcalHit", 0.4)
    assert 0.25 < ecal.mean() < 0.55 and 0.35 < hcal.mean() < 0.7
    assert (ecal + hcal).mean() == pytest.approx(0.87, abs=0.05) and (ecal + hcal).std() < 0.15


def test_pile_up_alone_has_no_hard_deposit(usual):
    def hardest(event, name, direction):
        return (event[f"{name}_trueEnergy"] / np.cosh(direction(event[f"{name}_id"])[0])).max()

    events = [event for event in usual[1] if not len(event["Signal_pt"])]
    assert max(hardest(event, "EcalDigi", ecal_direction) for event in events) < 5
    assert max(hardest(event, "HcalDigi", hcal_direction) for event in events) < 10


def test_dead_channels_are_removed_and_their_towers_recovered(tmp_path):
    table = tmp_path / "status.tsv"
    flags = ["--detectors=ecal", "--signal=dielectron", "--pt=50", "--dead-channels=30"]
    path = simulate(tmp_path / "e.npz", 40, *flags, f"--channel-status={table}", pileup=0)
    ids, codes = np.loadtxt(table, np.uint32, skiprows=2).T
    assert set(codes) == {11, 12, 13, 14} and len(ids) / 75848 == pytest.approx(0.3, abs=0.04)
    events = split_events(path)
    assert set(codes[np.isin(ids, joined(events, "EcalDigi_id"))]) == {11}

    model = write_event_model(tmp_path, "ecal", {"channel_status": table})
    removed = run_events(model, path, preset="trigger")
    listed = np.isin(joined(removed, "EcalHit_id"), ids)
    assert listed.sum() > 1000 and (joined(removed, "EcalHit_flags")[listed] == DEAD).all()

    shares = {True: [], False: []}
    for event, hits in zip(events, run_events(model, path), strict=True):
        for barrel, found in shares.items():
            own = np.isin(event["EcalLost_id"], ids[(codes == 13) & (in_barrel(ids) == barrel)])
            recovered = (hits["EcalHit_flags"] & TOWER_RECOVERED > 0) & (
                in_barrel(hits["EcalHit_id"]) == barrel
            )
            if (lost := event["EcalLost_energy"][own].sum()) > 30:
                found.append(hits["EcalHit_energy"][recovered].sum() / lost)
    for found in shares.values():
        assert len(found) >= 3 and np.median(found) == pytest.approx(1, abs=0.07)
