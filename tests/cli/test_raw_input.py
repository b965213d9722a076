"""Files of raw pixel events are split into entries by their lengths."""

import gzip
import struct

import numpy as np
import pytest


def event_of(*fragments):
    parts = (struct.pack("<II", 1200 + i, len(data)) + data for i, data in enumerate(fragments))
    return struct.pack("<I", len(fragments)) + b"".join(parts)


RANDOM = np.random.default_rng(1)
EVENTS = [event_of(*map(RANDOM.bytes, RANDOM.integers(0, 30000, i % 7))) for i in range(40)]


@pytest.fixture
def split(conch):
    model = conch.echo(("PixelRaw", "UINT8", [-1], "allow_ragged_batch: true"))

    def run(content, name, status=0):
        conch.call("run", model, conch.file(content, name), "-o", "out.npz", status=status)
        if status:
            return None
        with np.load(conch.folder / "out.npz") as out:
            parts = np.split(out["out_PixelRaw"], out["out_PixelRaw.offsets"][1:])
        return [part.tobytes() for part in parts[:-1]]

    return run


@pytest.mark.parametrize(
    ("name", "pack"), [("a.raw", bytes), ("raw.bin", bytes), ("a.raw.gz", gzip.compress)]
)
def test_each_event_is_an_entry(split, name, pack):
    assert split(pack(b"".join(EVENTS)), name) == EVENTS


def test_an_empty_file_has_no_events(split):
    assert split(b"", "a.raw") == []


@pytest.mark.parametrize("kept", [1, 4, 9, 12, 100])
def test_a_last_event_that_is_cut_short_is_kept_with_a_warning(conch, split, kept):
    events = [EVENTS[1], EVENTS[2][:kept]]
    assert split(b"".join(events), "a.raw") == events
    assert "a.raw: the file ends within event 2" in conch.stderr


@pytest.mark.parametrize("damage", [b"\xff" * 40, struct.pack("<III", 1, 1200, 1 << 31)])
def test_lengths_that_hide_the_next_event_are_refused(conch, split, damage):
    split(EVENTS[1] + damage, "a.raw", status=2)
    assert "a.raw: the lengths of event 2 are damaged" in conch.stderr


def test_another_model_is_told_what_the_file_holds(conch):
    conch.call("run", conch.table(2), conch.file(EVENTS[1], "a.raw"), status=2)
    assert "no input 'PixelRaw'" in conch.stderr
