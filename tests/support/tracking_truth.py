"""Holds tracks and vertices against the particles and collisions of simulated events."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support.events import simulate, split_events
from support.pixel_events import IDEAL_MODEL, LAYER_STARTS, SIMULATION, run_pixel
from support.track_fit_reference import FIELD, shift

OUTPUTS = "PixelDigi_*,Track_*,Vertex_z"
PARAMETERS = ["phi", "tip", "q_over_pt", "cot_theta", "zip"]


def pixel_numbers(event, collection):
    module, row, col = (event[f"{collection}_{n}"].astype(int) for n in ("module", "row", "col"))
    return (module * 416 + col) * 160 + row


def match_tracks(truth, result):
    """Each track's particle, which made more than 75% of its hits, or -1 for a fake."""
    digis = np.searchsorted(pixel_numbers(result, "PixelDigi"), pixel_numbers(truth, "SimPixel"))
    count = len(truth["Particle_pt"])
    hit, particle = result["PixelDigi_hit"][digis].astype(int), truth["SimPixel_particle"]
    hit, particle = np.divmod(
        np.unique((hit * count + particle)[(hit >= 0) & (particle >= 0)]), count
    )
    matched = np.full(len(result["Track_pt"]), -1)
    firsts, ends = (np.searchsorted(hit, result["Track_hits"], side) for side in ("left", "right"))
    for track, length in enumerate((result["Track_hits"] >= 0).sum(1).tolist()):
        runs = zip(firsts[track].tolist(), ends[track].tolist(), strict=True)
        makers = [maker for first, end in runs for maker in particle[first:end].tolist()]
        best = max(makers, key=makers.count, default=-1)
        matched[track] = best if makers.count(best) > 0.75 * length else -1
    return matched


def describe_particles(truth, matched):
    x, y, z = (truth[f"Collision_{axis}"][truth["Particle_collision"]] for axis in "xyz")
    pt, eta, phi = (truth[f"Particle_{name}"].astype(float) for name in ("pt", "eta", "phi"))
    q_over_pt = truth["Particle_charge"] / pt
    phi_at_beam, tip = shift(phi, 0, q_over_pt * FIELD, x + 1j * y)
    zip_ = z - np.sinh(eta) * (x * np.cos(phi) + y * np.sin(phi))
    crossed = np.zeros((len(pt), len(LAYER_STARTS)), bool)
    layer = np.searchsorted(LAYER_STARTS, truth["SimHit_module"], "right")
    crossed[truth["SimHit_particle"], layer] = True
    return {
        "pt": pt,
        "eta": eta,
        "in_reach": (truth["Particle_charge"] != 0) & (abs(eta) < 2.5) & (abs(z) < 11),
        "layers": crossed.sum(1),
        "times_found": np.bincount(matched[matched >= 0], minlength=len(pt)),
        "helix": np.c_[phi_at_beam, tip, q_over_pt, np.sinh(eta), zip_],
    }


def describe_tracks(result, particles, matched):
    """What concerns the particle is meaningless for a fake."""
    track = {name[6:]: values for name, values in result.items() if name.startswith("Track_")}
    q_over_pt = track["charge"] / track["pt"]
    helix = np.c_[track["phi"], track["tip"], q_over_pt, np.sinh(track["eta"]), track["zip"]]
    residual = helix - particles["helix"][matched]
    residual[:, 0] = (residual[:, 0] + np.pi) % (2 * np.pi) - np.pi
    return {
        "pt": track["pt"],
        "eta": track["eta"],
        "hits": (track["hits"] >= 0).sum(1),
        "fake": matched < 0,
        "true_pt": particles["pt"][matched],
        "true_eta": particles["eta"][matched],
        "pt_error": track["pt"] / particles["pt"][matched] - 1,
        "tip_error": residual[:, 1],
        "zip_error": residual[:, 4],
        "pull": residual / np.sqrt(track["covariance"][:, [0, 5, 9, 12, 14]]),
    }


def describe_vertices(truth, result):
    distances = abs(result["Vertex_z"][:, None] - truth["Collision_z"])
    primary = np.arange(len(distances)) == 0
    return {"primary": primary, "to_nearest": distances.min(1), "to_signal": distances[:, 0]}


@dataclass
class Scores:
    """Columns with a row for each particle, track and vertex of many events."""

    particles: dict
    tracks: dict
    vertices: dict


def score_event(truth, result):
    matched = match_tracks(truth, result)
    particles = describe_particles(truth, matched)
    return particles, describe_tracks(result, particles, matched), describe_vertices(truth, result)


def score_simulated(events, pileup, modes=(3, 4)):
    """The scores for each value of min_hits."""
    scores = {}
    with tempfile.TemporaryDirectory() as folder:
        path = simulate(Path(folder) / "events.npz", events, *SIMULATION, pileup=pileup)
        truths = split_events(path)
        for mode in modes:
            results = run_pixel(IDEAL_MODEL, path, outputs=OUTPUTS, min_hits=mode)
            kinds = zip(*map(score_event, truths, results), strict=True)
            joined = ({n: np.concatenate([e[n] for e in kind]) for n in kind[0]} for kind in kinds)
            scores[mode] = Scores(*joined)
    return scores


def width(errors):
    """What 68% of the errors are within."""
    return np.quantile(abs(errors), 0.68)
