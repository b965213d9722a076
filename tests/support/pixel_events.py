"""Makes raw pixel events and models, and runs one through the other."""

import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from support.events import Arrays, run_events, simulate, split_events, write_event_model
from support.paths import ROOT

IDEAL_MODEL = ROOT / "examples" / "models" / "pixel"
SIMULATION = ["--detectors=pixel", "--signal=pions"]
LAYER_STARTS = [0, 96, 320, 672, 1184, 1296, 1408, 1520, 1632, 1744, 1856]


def read_table(path: Path) -> Arrays:
    with path.open() as file:
        names = file.readline().split()
        return dict(zip(names, np.loadtxt(file, ndmin=2).T, strict=True))


def cms_model(folder: Path, data: Path) -> Path:
    """The model for CMS's sample event, which is event0.raw in `data`."""
    tables: dict[str, str | Path] = {
        "modules": data / "modules.tsv",
        "cabling": data / "cabling.tsv",
        "gains": data / "event0.gains.tsv",
        "beam_spot": "x y z\n0 0 0.00005\n",
    }
    return write_event_model(folder, "pixel", tables)


def as_inputs(events: Sequence[bytes]) -> list[Arrays]:
    return [{"PixelRaw": np.frombuffer(event, np.uint8)} for event in events]


def run_pixel(
    model: Path, events: Path | Sequence[bytes], *flags: str, outputs: str = "*", **settings: object
) -> list[Arrays]:
    source = events if isinstance(events, Path) else as_inputs(events)
    return run_events(model, source, *flags, outputs=outputs, **settings)


def simulated_events(folder: Path, events: int, pileup: int) -> list[bytes]:
    path = simulate(folder / "events.npz", events, *SIMULATION, "--truth=none", pileup=pileup)
    return [event["PixelRaw"].tobytes() for event in split_events(path)]


def fragment(fed: int, words: ArrayLike) -> bytes:
    """A header, the words with any padding that they need, and a trailer."""
    payload = np.asarray(words, "<u4").tobytes()
    payload += bytes(len(payload) % 8)
    trailer = 0xA << 60 | (len(payload) // 8 + 2) << 32
    return struct.pack("<Q", 0x5 << 60 | fed << 8) + payload + struct.pack("<Q", trailer)


def raw_event(fragments: Iterable[tuple[int, bytes]]) -> bytes:
    parts = [struct.pack("<II", fed, len(data)) + data for fed, data in fragments]
    return struct.pack("<I", len(parts)) + b"".join(parts)


def payloads(event: bytes) -> list[tuple[int, NDArray[np.uint32]]]:
    """The FED and the words of each fragment of a sound event."""
    found, at = [], 4
    while at < len(event):
        fed, size = struct.unpack_from("<II", event, at)
        found.append((fed, np.frombuffer(event[at + 16 : at + size], "<u4").copy()))
        at += 8 + size
    return found


def shuffled(event: bytes, random: np.random.Generator) -> bytes:
    """With the fragments, and the words of each, in another order."""
    parts = [(fed, fragment(fed, random.permutation(words))) for fed, words in payloads(event)]
    return raw_event(parts[i] for i in random.permutation(len(parts)))


def ideal_cabling() -> Arrays:
    """The built-in cabling, as its table would be."""
    module, chip = np.divmod(np.arange(1856 * 16), 16)
    roc = chip % np.select([module < 96, module < 320], [2, 4], 8)
    fed, link = np.divmod(np.cumsum(roc == 0) - 1, 44)
    return {"fed": 1200 + fed, "link": link + 1, "roc": roc + 1, "module": module, "chip": chip}


def encode(
    module: ArrayLike, row: ArrayLike, col: ArrayLike, adc: ArrayLike, cabling: Arrays | None = None
) -> bytes:
    """An event with a word for each pixel given."""
    cabling = cabling or ideal_cabling()
    module, row, col, adc = (a.ravel() for a in np.broadcast_arrays(module, row, col, adc))
    upper, (block, within) = row >= 80, np.divmod(col, 52)
    starts_below = (module >= 1184) | ((module >= 96) & (module % 8 < 4))
    chip = np.where(upper, block, 7 - block) + 8 * (upper == starts_below)
    r, c = np.where(upper, 159 - row, row), np.where(upper, within, 51 - within)
    address = np.where(module < 96, c << 7 | r, c // 2 << 8 | 2 * (80 - r) + c % 2)
    entry = np.argsort(cabling["module"] * 16 + cabling["chip"])[module * 16 + chip]
    fed, link, roc = (cabling[name][entry].astype(int) for name in ("fed", "link", "roc"))
    words = link << 26 | roc << 21 | address << 8 | adc
    return raw_event(
        (int(each), fragment(int(each), words[fed == each])) for each in np.unique(fed)
    )
