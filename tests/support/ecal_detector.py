"""The ECAL as the tests know it: ids, neighbours, conditions and pulses, in plain NumPy.

Nothing here is taken from conch. The figures are CMS's test conditions.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import toeplitz

from support.events import Arrays, table_text, write_event_model
from support.paths import ROOT

Floats = NDArray[np.float64]

IDEAL_MODEL = ROOT / "examples" / "models" / "ecal"
BARREL, ENDCAP = 0, 1
X12, X6, X1 = 1 << 12, 2 << 12, 3 << 12

RMS = np.array([[1.10, 0.90, 0.62], [2.50, 2.00, 1.40]])
ALPHA, BETA = (1.138, 1.890), (1.652, 1.400)


def numbers(text: str) -> Floats:
    return np.array(text.split(), float)


TEMPLATE = numbers("""
    .0113979 .758151 1 .887744 .673548 .474332 .319561 .215144 .147464 .101087 .0693181 .0475044
    .116442 .756246 1 .897182 .686831 .491506 .344111 .245731 .174115 .123361 .0874288 .0619570
""").reshape(2, 12)
CORRELATION = numbers("""
    1 .71073 .55721 .46089 .40449 .35931 .33924 .32439 .31581 .30481
    1 .70946 .58021 .49846 .45006 .41366 .39699 .38478 .37847 .37055
    1 .73354 .64442 .58851 .55425 .53082 .51916 .51097 .50732 .50409
    1 .71373 .44825 .30152 .21609 .14786 .11772 .10165 .09465 .08098
    1 .71217 .47464 .34056 .26282 .20287 .17734 .16256 .15618 .14443
    1 .72698 .62048 .55691 .51848 .49147 .47813 .47007 .46621 .46265
""").reshape(2, 3, 10)


def barrel_id(ieta: int, iphi: int) -> int:
    return 0x32000000 + ((ieta > 0) << 16) + (abs(ieta) << 9) + iphi


def endcap_id(ix: int, iy: int, z: int) -> int:
    return 0x34000000 + ((z > 0) << 14) + (ix << 7) + iy


def tower_id(z: int, ring: int, iphi: int) -> int:
    return 0x38000000 + ((z > 0) << 15) + ((ring <= 17) << 14) + (ring << 7) + iphi


def part_of(crystal: int) -> int:
    return BARREL if crystal < 0x34000000 else ENDCAP


def cell_of(crystal: int) -> tuple[int, int, int]:
    """(ieta, iphi, z) or (ix, iy, z)."""
    if part_of(crystal) == ENDCAP:
        return crystal >> 7 & 127, crystal & 127, 1 if crystal >> 14 & 1 else -1
    z = 1 if crystal >> 16 & 1 else -1
    return z * (crystal >> 9 & 127), crystal & 511, z


def unit_of(crystal: int) -> int:
    x, y, z = cell_of(crystal)
    if part_of(crystal) == ENDCAP:
        return 0x8000 + endcap_id((x - 1) // 5 + 1, (y - 1) // 5 + 1, z)
    iphi = (y - 1) // 5 - 1
    return tower_id(z, (abs(x) - 1) // 5 + 1, iphi + 72 * (iphi <= 0))


def barrel_ids() -> list[int]:
    return [barrel_id(x, y) for x in range(-85, 86) if x for y in range(1, 361)]


def groups(keys: Iterable[tuple[int, int]]) -> dict[int, list[int]]:
    members = defaultdict(list)
    for crystal, key in keys:
        members[key].append(crystal)
    return members


class Geometry:
    """CMS's own, from its position table and its map of the endcap's electronics."""

    def __init__(self, data: Path) -> None:
        positions = np.loadtxt(data / "detid_geom.dat")
        self.ids: list[int] = positions[:, 0].astype(int).tolist()
        self.index = {crystal: i for i, crystal in enumerate(self.ids)}
        self.eta = positions[:, 1]
        self.unit = {crystal: unit_of(crystal) for crystal in self.ids}
        self.tower = dict(self.unit)
        numbered: dict[tuple[int, int], dict[tuple[int, int], int]] = defaultdict(dict)
        for ix, iy, z, *_, card, tower, _, _ in np.loadtxt(data / "EEMap.txt", int).tolist():
            ring = (22 if card <= 18 or card >= 91 else 18) + (tower - 1) // 4
            in_ring = numbered[z, ring]
            iphi = in_ring.setdefault((card, tower), len(in_ring) + 1)
            self.tower[endcap_id(ix, iy, z)] = tower_id(z, ring, iphi)
        self.in_unit, self.in_tower = groups(self.unit.items()), groups(self.tower.items())

    def step(self, crystal: int, dx: int, dy: int) -> int | None:
        x, y, z = cell_of(crystal)
        if part_of(crystal) == ENDCAP:
            found = endcap_id(x + dx, y + dy, z)
        else:
            found = barrel_id(x + dx or dx, (y + dy - 1) % 360 + 1)
        return found if found in self.index else None

    def block(self, crystal: int) -> list[int | None]:
        return [self.step(crystal, dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1)]

    def near_crack(self, crystal: int) -> bool:
        if part_of(crystal) == ENDCAP:
            return None in self.block(crystal)
        ieta, iphi, _ = cell_of(crystal)
        return abs(ieta) in (1, 25, 45, 65, 85) or iphi % 20 in (0, 1)

    def cosh_eta(self, crystal: int) -> float:
        return float(np.cosh(self.eta[self.index[crystal]]))


@dataclass
class Channel:
    """What the fit and the timing need to know of a crystal."""

    part: int
    mean: Floats
    rms: Floats
    gain: Floats
    template: Floats
    covariance: Floats
    correlation: Floats
    used: NDArray[np.bool_]


def ideal_channel(part: int, covariance: Floats) -> Channel:
    gain, used = np.array([1.0, 2, 12]), np.ones(10, bool)
    return Channel(
        part,
        np.full(3, 200.0),
        RMS[part],
        gain,
        TEMPLATE[part],
        covariance,
        CORRELATION[part],
        used,
    )


def pulse_matrix(template: Floats) -> Floats:
    """Samples by bunch crossings."""
    lag = np.arange(10)[:, None] - np.arange(10) + 2
    return np.where(lag >= 0, template[np.maximum(lag, 0)], 0)


def analytic_shape(part: int, time: Floats) -> Floats:
    u = time / (ALPHA[part] * BETA[part])
    begun = 1 + u > 1e-6
    return np.where(begun, np.exp(ALPHA[part] * (np.log(np.where(begun, 1 + u, 1)) - u)), 0)


def digitise(
    signal: Floats, channel: Channel, random: np.random.Generator | None = None
) -> NDArray[np.uint16]:
    """From counts at x12 without a pedestal, with ten along the last axis."""
    noise = np.zeros(signal.shape)
    if random:
        noise = (
            random.normal(size=signal.shape)
            @ np.linalg.cholesky(toeplitz(channel.correlation[0])).T
        )
    samples = np.full(signal.shape, 4095.0)
    for k in (2, 1, 0):
        counts = np.round(signal / channel.gain[k] + channel.rms[k] * noise + channel.mean[k])
        samples = np.where(counts <= 4095, np.maximum(counts, 0) + ((k + 1) << 12), samples)
    return samples.astype(np.uint16)


def digis_of(
    energies: dict[int, float], delays: dict[int, float] | None = None, **inputs: ArrayLike
) -> Arrays:
    """An event of the ideal detector without noise. Delays count samples."""
    samples = []
    for crystal, energy in energies.items():
        part = part_of(crystal)
        shape = pulse_matrix(TEMPLATE[part])[:, 5]
        if delays and crystal in delays:
            shape = analytic_shape(part, np.arange(10) - 5.0 - delays[crystal])
        channel = ideal_channel(part, np.zeros((12, 12)))
        samples.append(digitise(energy / (0.035, 0.060)[part] * shape, channel))
    return event_of(list(energies), samples, **inputs)


def event_of(ids: ArrayLike, samples: ArrayLike, width: int = 10, **inputs: ArrayLike) -> Arrays:
    types: dict[str, Any] = {"EcalReadout_flag": np.uint8, "EcalTP_word": np.uint16}
    event: Arrays = {
        "EcalDigi_id": np.asarray(ids, np.uint32),
        "EcalDigi_samples": np.asarray(samples, np.uint16).reshape(-1, width),
    }
    for name, values in inputs.items():
        usual = np.uint64 if name.startswith("Event_") else np.uint32
        event[name] = np.asarray(values, types.get(name, usual))
    return event


def write_model(folder: Path, tables: dict[str, dict[str, Any]]) -> Path:
    return write_event_model(folder, "ecal", {name: table_text(t) for name, t in tables.items()})
