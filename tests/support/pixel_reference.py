"""From raw words to hits with NumPy and SciPy, the plain way and in double precision."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from support.events import Arrays
from support.pixel_events import payloads


@dataclass
class Detector:
    modules: Arrays
    cabling: Arrays
    gain_codes: NDArray[Any]  # by module, column and half
    pedestal_codes: NDArray[Any]
    beam_spot: tuple[float, float, float]

    def __post_init__(self) -> None:
        table = self.cabling
        keys = zip(
            table["fed"].tolist(), table["link"].tolist(), table["roc"].tolist(), strict=True
        )
        self.rows = {key: row for row, key in enumerate(keys)}
        self.links = {key[:2] for key in self.rows}


def decode(detector: Detector, fed: int, word: int) -> int | tuple[int, int, int] | None:
    """An error's code, or module, column and row, or nothing."""
    link, roc = word >> 26, word >> 21 & 31
    if word == 0:
        return None
    if roc >= 25:
        return 40 if roc == 30 and word >> 8 & 15 == 1 else roc
    if (fed, link, roc) not in detector.rows:
        return 36 if (fed, link) in detector.links else 35
    entry = detector.rows[fed, link, roc]
    module, k, bad = (int(detector.cabling[name][entry]) for name in ("module", "chip", "bad"))
    if bad:
        return None
    dcol, pxid = word >> 16 & 31, word >> 8 & 255
    r, c = 80 - pxid // 2, 2 * dcol + pxid % 2
    if module < 96:
        r, c = word >> 8 & 127, word >> 15 & 63
    if not (0 <= r < 80 and c < 52):
        return 37
    if module >= 1184 or (module >= 96 and module % 8 < 4):
        return (module, 52 * (8 - k) - 1 - c, r) if k < 8 else (module, 52 * (k - 8) + c, 159 - r)
    return (module, 52 * k + c, 159 - r) if k < 8 else (module, 52 * (16 - k) - 1 - c, r)


def find_digis(detector: Detector, event: bytes) -> Arrays:
    errors: Counter[int] = Counter()
    largest: dict[tuple[int, int, int], int] = {}
    repeats = 0
    for fed, words in payloads(event):
        for word in words.tolist():
            found = decode(detector, fed, word)
            if isinstance(found, tuple):
                repeats += found in largest
                largest[found] = max(largest.get(found, 0), word & 255)
            elif found:
                errors[found] += 1
    table = np.array([(*pixel, adc) for pixel, adc in sorted(largest.items())], int).reshape(-1, 4)
    table = table[detector.pedestal_codes[table[:, 0], table[:, 1], table[:, 2] // 80] < 254]
    module, col, row, adc = table.T
    single = np.float32
    gain = detector.gain_codes[module, col, row // 80].astype(single) * single(10 / 253)
    pedestal = detector.pedestal_codes[module, col, row // 80].astype(single) * single(255 / 253)
    vcal = adc.astype(single) * gain - pedestal * gain
    charge = np.where(module < 96, vcal * single(50) - single(670), vcal * single(47) - single(60))
    return {
        "PixelError_code": np.array(sorted(errors), int),
        "PixelError_count": np.array([errors[code] for code in sorted(errors)], int),
        "Event_pixelRepeats": np.array([repeats]),
        "PixelDigi_module": module,
        "PixelDigi_row": row,
        "PixelDigi_col": col,
        "PixelDigi_charge": np.clip(charge.astype(int), 100, 65535),
    }


ROWS, COLUMNS = np.arange(161), np.arange(417)
# Each pixel's lower edge in pitches, whether it is big, and the pitch.
AXES = {
    "x": (ROWS + (ROWS > 79) + (ROWS > 80), np.isin(ROWS, [79, 80]), 0.01),
    "y": (
        COLUMNS + 2 * (COLUMNS // 52) + (COLUMNS % 52 > 0),
        np.isin(COLUMNS % 52, [0, 51]),
        0.015,
    ),
}


def measure(
    axis: str, module: dict[str, Any], pixels: NDArray[Any], charges: NDArray[Any]
) -> dict[str, float]:
    edges, big, pitch = AXES[axis]
    low, high = pixels.min(), pixels.max()
    first, last = int(charges[pixels == low].sum()), int(charges[pixels == high].sum())
    big_ends = int(big[low]) + int(big[high])
    drift = module[f"width_{axis}"]
    position = drift / 2 + pitch * (edges[low + 1] + edges[high] - edges[-1]) / 2
    cotangent = -(position - module[f"{axis}0"]) / module["z0"]
    width = abs((0.0285 if module["module"] < 1184 else 0.029) * cotangent - drift)
    if high != low + 1 or width > pitch:
        width = pitch * (2 + big_ends) / 2
    size = 8 * (edges[high] + 2 - edges[low + 1] + big_ends)
    size = min(1023, size - 8 * abs(first - last) // (first + last))
    error = module[f"err_{axis}{0 if high > low else 1 + big[low]}"]
    if low == 0 or high == len(edges) - 2:
        size, error = -size, {"x": 0.005, "y": 0.0085}[axis]
    return {
        f"local{axis.upper()}": position + width * (last - first) / (2 * (last + first)),
        f"size{axis.upper()}": size,
        f"var{axis.upper()}": error**2,
    }


def make_hit(
    detector: Detector, number: int, row: NDArray[Any], col: NDArray[Any], charge: NDArray[Any]
) -> dict[str, float]:
    module = {name: values[number] for name, values in detector.modules.items()}
    hit = {"module": number, "charge": min(charge.sum(), 2**32 - 1)}
    hit |= measure("x", module, row, charge) | measure("y", module, col, charge)
    for i, axis in enumerate("xyz"):
        along = hit["localX"] * module[f"r1{i + 1}"] + hit["localY"] * module[f"r2{i + 1}"]
        hit[axis] = module[f"p{axis}"] + along - detector.beam_spot[i]
    azimuth = np.arctan2(hit["y"], hit["x"])
    return hit | {"r": np.hypot(hit["x"], hit["y"]), "iphi": azimuth * 32768 / np.pi}


HIT_FIELDS = "module charge localX localY sizeX sizeY varX varY x y z r iphi"


def reconstruct(detector: Detector, event: bytes) -> Arrays:
    """The model's outputs up to the hits, for an event whose headers and trailers are sound."""
    found = find_digis(detector, event)
    module, row, col, charge = (found[f"PixelDigi_{n}"] for n in ("module", "row", "col", "charge"))
    hits: list[dict[str, float]] = []
    found["PixelDigi_hit"] = np.full(len(module), -1)
    for number in np.unique(module):
        own = np.flatnonzero(module == number)
        image = np.zeros((416, 160), bool)
        image[col[own], row[own]] = True
        labels, _ = ndimage.label(image, np.ones((3, 3)))
        for (places,) in ndimage.value_indices(labels[col[own], row[own]]).values():
            digis = own[places]
            if charge[digis].sum() > (2000 if number < 96 else 4000):
                found["PixelDigi_hit"][digis] = len(hits)
                hits.append(make_hit(detector, number, row[digis], col[digis], charge[digis]))
    return found | {f"PixelHit_{n}": np.array([hit[n] for hit in hits]) for n in HIT_FIELDS.split()}
