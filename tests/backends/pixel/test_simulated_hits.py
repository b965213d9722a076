"""The simulator's pixels agree with its truth, and with the particles that made them."""

import numpy as np
import pytest
from support.events import simulate, split_events
from support.pixel_events import IDEAL_MODEL, LAYER_STARTS, SIMULATION, run_pixel

FIELD = 0.0114256972711507  # GeV per cm of radius


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    path = simulate(tmp_path_factory.mktemp("pixel") / "events.npz", 6, *SIMULATION, pileup=10)
    found = run_pixel(IDEAL_MODEL, path, outputs="Pixel*,Event_pixelRepeats")
    return [truth | result for truth, result in zip(split_events(path), found, strict=True)]


def pixel_keys(event, collection):
    module, row, col = (event[f"{collection}_{n}"].astype(int) for n in ("module", "row", "col"))
    return (module * 416 + col) * 160 + row


def test_the_truth_names_the_pixels_of_the_raw_data(events):
    for event in events:
        digis = pixel_keys(event, "PixelDigi")
        assert np.array_equal(np.unique(pixel_keys(event, "SimPixel")), digis)
        assert not len(event["PixelError_code"]) and not event["Event_pixelRepeats"]
        assert event["Particle_charge"][event["SimPixel_particle"]].all()


def first_crossings(event):
    """For each particle above 1 GeV that starts in layer 0: its row, SimHit and hit."""
    digis = np.searchsorted(pixel_keys(event, "PixelDigi"), pixel_keys(event, "SimPixel"))
    hits = event["PixelDigi_hit"][digis]
    for particle, crossing in zip(*np.unique(event["SimHit_particle"], True), strict=True):
        module = event["SimHit_module"][crossing]
        own = (event["SimPixel_particle"] == particle) & (event["SimPixel_module"] == module)
        if event["Particle_pt"][particle] > 1 and module < 96 and len(set(hits[own]) - {-1}) == 1:
            yield particle, crossing, hits[own].max()


def spread(residuals):
    return np.quantile(np.abs(residuals), 0.68)


def test_hits_lie_on_their_particles_helices(events):
    residuals = []
    for event in events:
        particle, crossing, hit = np.array(list(first_crossings(event))).T
        pt, eta, phi, charge, collision = (
            event[f"Particle_{name}"][particle]
            for name in ("pt", "eta", "phi", "charge", "collision")
        )
        x, y, z = (event[f"PixelHit_{a}"][hit] - event[f"Collision_{a}"][collision] for a in "xyz")
        chord, radius = np.hypot(x, y), pt / FIELD
        half_turn = np.arcsin(chord / (2 * radius))
        across = chord * np.sin(np.arctan2(y, x) - (phi - charge * half_turn))
        along = (z - 2 * radius * half_turn * np.sinh(eta)) / np.cosh(eta)
        local = (
            event[f"PixelHit_local{a}"][hit] - event[f"SimHit_local{a}"][crossing] for a in "XY"
        )
        residuals.append([across, along, *local])
    residuals = np.concatenate(residuals, axis=1) * 1e4  # microns
    assert residuals.shape[1] > 300
    assert np.abs(np.median(residuals, axis=1)).max() < 5
    assert all(spread(each) < most for each, most in zip(residuals, (15, 30, 15, 45), strict=True))


def test_a_crossing_frees_90_electrons_a_micron(events):
    """In the outer barrels, at right angles. The thresholds and the full adc lose a little."""
    charges = [
        e["PixelHit_charge"][
            (e["PixelHit_module"] >= LAYER_STARTS[2])
            & (e["PixelHit_module"] < LAYER_STARTS[4])
            & (np.abs(e["PixelHit_sizeY"]) == 8)
            & (np.abs(e["PixelHit_sizeX"]) <= 16)
        ]
        for e in events
    ]
    assert np.median(np.concatenate(charges)) == pytest.approx(90 * 285, rel=0.1)


def test_central_particles_cross_all_four_barrels(events):
    crossed = []
    for event in events:
        layers = np.searchsorted(LAYER_STARTS, event["SimHit_module"], "right") - 1
        chosen = (event["Particle_pt"] > 0.9) & (np.abs(event["Particle_eta"]) < 0.8)
        for particle in np.flatnonzero(chosen & (event["Particle_charge"] != 0)):
            crossed.append(set(layers[event["SimHit_particle"] == particle]) == {0, 1, 2, 3})
    # The gaps between a ladder's modules are 3% of its length.
    assert 0.8 < np.mean(crossed) < 0.95
