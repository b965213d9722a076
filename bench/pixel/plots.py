"""Plots the tracking's efficiency, fake rate and resolutions on simulated events, and one event."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import NullFormatter
from numpy.typing import NDArray
from PIL import Image

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from support.events import simulate, split_events
from support.paths import ROOT
from support.pixel_events import IDEAL_MODEL, SIMULATION, run_pixel
from support.track_fit_reference import FIELD
from support.tracking_truth import score_simulated, width

Array = NDArray[Any]
Columns = dict[str, Array]
Estimate = tuple[float, float]  # a value and its error

PILEUPS = [10, 25, 50, 100, 150, 200]
PT_EDGES = np.array([0.3, 0.4, 0.5, 0.65, 0.9, 1.3, 2, 3, 5, 10, 20, 50])
ETA_EDGES = np.linspace(-2.5, 2.5, 21)
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#b0b0b0"


def percentage(values: Array) -> Estimate:
    return 100 * values.mean(), 100 * values.std() / np.sqrt(len(values))


def resolution(unit: float) -> Callable[[Array], Estimate]:
    return lambda errors: (unit * width(errors), unit * width(errors) / np.sqrt(len(errors)))


@dataclass
class Curve:
    """One quantity of some of the particles or tracks, as columns `pt`, `eta` and `value`."""

    label: str
    colour: str
    columns: Callable[[Any], Columns]  # from one pile-up's scores
    estimate: Callable[[Array], Estimate]


def found(mode: int, layers: int = 0) -> Callable[[Any], Columns]:
    def columns(scores: Any) -> Columns:
        rows = scores[mode].particles
        chosen = rows["in_reach"] & (rows["layers"] >= layers)
        return choose(chosen, rows["pt"], rows["eta"], rows["times_found"] > 0)

    return columns


def fake(longer: bool) -> Callable[[Any], Columns]:
    def columns(scores: Any) -> Columns:
        rows = scores[4 if longer else 3].tracks
        chosen = ((rows["hits"] > 3) == longer) & (abs(rows["eta"]) < 2.5)
        return choose(chosen, rows["pt"], rows["eta"], rows["fake"])

    return columns


def error(name: str, longer: bool) -> Callable[[Any], Columns]:
    def columns(scores: Any) -> Columns:
        rows = scores[4 if longer else 3].tracks
        chosen = ((rows["hits"] > 3) == longer) & (abs(rows["true_eta"]) < 2.5) & ~rows["fake"]
        return choose(chosen, rows["true_pt"], rows["true_eta"], rows[f"{name}_error"])

    return columns


def choose(chosen: Array, pt: Array, eta: Array, value: Array) -> Columns:
    return {"pt": pt[chosen], "eta": eta[chosen], "value": value[chosen]}


def draw_points(axes: Any, curve: Curve, places: Iterable[float], groups: Iterable[Array]) -> None:
    points = [(x, *curve.estimate(g)) for x, g in zip(places, groups, strict=True) if len(g) >= 20]
    axes.errorbar(*np.transpose(points), fmt="o-", ms=3, lw=1, c=curve.colour, label=curve.label)


def draw_row(row: Any, title: str, curves: list[Curve], by_pileup: dict[int, Any]) -> None:
    for curve in curves:
        usual = curve.columns(by_pileup[50])
        bins = np.digitize(usual["pt"], PT_EDGES)
        centres = np.sqrt(PT_EDGES[1:] * PT_EDGES[:-1])
        draw_points(
            row[0], curve, centres, (usual["value"][bins == b] for b in range(1, len(PT_EDGES)))
        )
        bins = np.digitize(usual["eta"], ETA_EDGES) * (usual["pt"] > 0.9)
        centres = (ETA_EDGES[1:] + ETA_EDGES[:-1]) / 2
        draw_points(
            row[1], curve, centres, (usual["value"][bins == b] for b in range(1, len(ETA_EDGES)))
        )
        every = map(curve.columns, by_pileup.values())
        draw_points(row[2], curve, by_pileup, (each["value"][each["pt"] > 0.9] for each in every))
    row[0].set(ylabel=title, xscale="log")
    row[0].set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
    row[0].xaxis.set_minor_formatter(NullFormatter())
    row[0].set_ylim(bottom=0)
    row[2].legend(frameon=False)


def save(figure: Any, path: Path) -> None:
    """With few colours, which keeps the file small."""
    figure.savefig(path, dpi=100)
    Image.open(path).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


def plot_rows(path: Path, rows: dict[str, list[Curve]], by_pileup: dict[int, Any]) -> None:
    size = (10, 0.5 + 2.4 * len(rows))
    figure, grid = plt.subplots(len(rows), 3, figsize=size, sharex="col", sharey="row")
    for row, (title, curves) in zip(grid, rows.items(), strict=True):
        draw_row(row, title, curves, by_pileup)
    titles = ["Pile-up 50, |η| < 2.5", "Pile-up 50, pT > 0.9 GeV", "pT > 0.9 GeV, |η| < 2.5"]
    for column, title, label in zip(grid.T, titles, ["pT (GeV)", "η", "Pile-up"], strict=True):
        column[0].set_title(title)
        column[-1].set_xlabel(label)
    save(figure, path)


def plot_performance(folder: Path, events: int) -> None:
    counts = {pileup: events if pileup <= 50 else events * 10 // pileup for pileup in PILEUPS}
    by_pileup = {pileup: score_simulated(max(n, 1), pileup) for pileup, n in counts.items()}
    kinds = [("4 or more hits", BLUE, True), ("3 hits", ORANGE, False)]
    rates = {
        "Efficiency (%)": [
            Curve("Triplet mode", ORANGE, found(3), percentage),
            Curve("Quadruplet mode", BLUE, found(4), percentage),
            Curve("The same, 4 layers crossed", GREEN, found(4, layers=4), percentage),
        ],
        **{f"Fakes (%)\n{n}": [Curve(n, c, fake(longer), percentage)] for n, c, longer in kinds},
    }
    plot_rows(folder / "tracking-efficiency.png", rates, by_pileup)
    units = {
        "pt": ("pT error (%)", 100),
        "tip": ("tip error (µm)", 1e4),
        "zip": ("zip error (µm)", 1e4),
    }
    errors = {
        title: [Curve(n, c, error(name, longer), resolution(unit)) for n, c, longer in kinds]
        for name, (title, unit) in units.items()
    }
    plot_rows(folder / "tracking-resolution.png", errors, by_pileup)


def helices(event: Columns) -> tuple[Array, Array, Array]:
    """Points along each fitted track, from the beam to its last hit."""
    k = (event["Track_charge"] * FIELD / event["Track_pt"])[:, None]
    last = event["PixelHit_r"][event["Track_hits"].max(1)][:, None]
    path = 2 * np.arcsin(last * k / 2) / k * np.linspace(0, 1, 12)
    ahead = np.exp(1j * event["Track_phi"])[:, None]
    place = ahead * (-1j * event["Track_tip"][:, None] + 1j * (np.exp(-1j * k * path) - 1) / k)
    z = event["Track_zip"][:, None] + np.sinh(event["Track_eta"])[:, None] * path
    return place.real, place.imag, z


def draw_tracks(axes: Any, event: Columns, across: Array, up: Array) -> None:
    lines, primary = np.stack([across, up], -1), event["Track_vertex"] == 0
    axes.add_collection(LineCollection([*lines[~primary]], colors=BLUE, lw=0.3, alpha=0.5))
    axes.add_collection(LineCollection([*lines[primary]], colors=ORANGE, lw=0.7))


def plot_event(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = simulate(Path(scratch) / "event.npz", 1, *SIMULATION)
        (truth,), (event,) = split_events(path), run_pixel(IDEAL_MODEL, path)
    figure, views = plt.subplot_mosaic(
        "ab;cc", figsize=(10, 6.2), width_ratios=[2, 3], height_ratios=[2, 1]
    )
    x, y, z = helices(event)
    views["a"].plot(event["PixelHit_x"], event["PixelHit_y"], ",", c=GREY, zorder=0)
    draw_tracks(views["a"], event, x, y)
    views["a"].set(xlabel="x (cm)", ylabel="y (cm)", aspect=1)
    side = np.copysign(event["PixelHit_r"], event["PixelHit_y"])
    views["b"].plot(event["PixelHit_z"], side, ",", c=GREY, zorder=0)
    draw_tracks(views["b"], event, z, np.copysign(np.hypot(x, y), y[:, -1:]))
    views["b"].set(xlabel="z (cm)", ylabel="r (cm), with the sign of y")

    beam, heights, vertices = views["c"], event["Vertex_sumPt2"], event["Vertex_z"]
    beam.vlines(truth["Collision_z"], 0.1, 2 * heights.max(), GREY, lw=0.7, label="Collisions")
    beam.plot(vertices[1:], heights[1:], "o", ms=4, c=BLUE, label="Vertices")
    beam.plot(vertices[0], heights[0], "o", c=ORANGE, label="Primary vertex")
    beam.set(xlabel="z (cm)", ylabel="ΣpT² (GeV²)", yscale="log")
    beam.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    for view in views.values():
        view.grid(False)
    counts = f"{len(side):,} hits, {len(x):,} tracks and {len(vertices)} vertices"
    figure.suptitle(f"A simulated event of {len(truth['Collision_z'])} collisions: {counts}")
    save(figure, folder / "tracking-event.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100, help="at pile-up 50; fewer above it")
    parser.add_argument("--folder", type=Path, default=ROOT / "docs" / "images")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    style: Any = {"font.size": 9, "axes.grid": True, "grid.color": "#e8e8e8", "axes.titlesize": 9}
    plt.rcParams.update(style | {"figure.constrained_layout.use": True})
    plot_event(arguments.folder)
    plot_performance(arguments.folder, arguments.events)


if __name__ == "__main__":
    main()
