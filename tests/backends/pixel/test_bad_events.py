"""Whatever an event holds, it gets one result from the whole chain, and harms no other event."""

import resource
import struct
import subprocess

import numpy as np
import pytest
from backends.pixel.telescope import MODULES, telescope
from numpy.testing import assert_equal
from support.events import join_events
from support.paths import CONCH
from support.pixel_events import (
    IDEAL_MODEL,
    as_inputs,
    encode,
    fragment,
    payloads,
    raw_event,
    run_pixel,
    shuffled,
    simulated_events,
)

TOO_MANY_WORDS, TOO_MANY_HITS, TOO_MANY_DOUBLETS = 1, 2, 4
OUTPUTS = "Pixel*,Event_pixel*,Track_*,Vertex_*"
ROWS, COLUMNS = np.mgrid[:160, :416]


def word(link=1, roc=1, address=5 << 7 | 5):
    return link << 26 | roc << 21 | address << 8 | 100


HEADER, PAYLOAD, TRAILER = 0x5 << 60 | 1200 << 8, word() << 32 | word(roc=2), 0xA << 60 | 3 << 32
SOUND = struct.pack("<3Q", HEADER, PAYLOAD, TRAILER)


def lone(*words, fed=1200):
    """An event of one fragment, given as its 64-bit words."""
    return raw_event([(fed, struct.pack(f"<{len(words)}Q", *words))])


def with_words(*words, fed=1200):
    return raw_event([(fed, fragment(fed, words))])


# Each event, with its errors by code and its count of digis.
DAMAGE = {
    "no bytes": (b"", {}, 0),
    "no fragments": (raw_event([]), {}, 0),
    "empty fragments": (raw_event([(1200, b""), (1201, fragment(1201, []))]), {}, 0),
    "only padding": (with_words(0, 0, 0, 0), {}, 0),
    "sound": (raw_event([(1200, SOUND)]), {}, 2),
    "a FED twice": (raw_event([(1200, SOUND), (1200, fragment(1200, [word(2)]))]), {}, 3),
    "two headers": (lone(HEADER | 8, HEADER, PAYLOAD, TRAILER + (1 << 32)), {}, 2),
    "two trailers": (lone(HEADER, PAYLOAD, TRAILER + (1 << 32), TRAILER + (1 << 32) | 8), {}, 2),
    "only headers": (lone(*[HEADER | 8] * 3), {33: 1}, 0),
    "only trailers": (lone(*[TRAILER | 8] * 3), {32: 1}, 0),
    "no header mark": (lone(1200 << 8, PAYLOAD, TRAILER), {32: 1}, 2),
    "another FED's header": (lone(HEADER + 256, PAYLOAD, TRAILER), {32: 1}, 2),
    "no pixel FED": (raw_event([(fed, SOUND) for fed in (0, 1199, 1339, 2**32 - 1)]), {32: 4}, 0),
    "no trailer mark": (lone(HEADER, PAYLOAD, 3 << 32), {33: 1}, 2),
    "wrong length": (lone(HEADER, PAYLOAD, TRAILER + (1 << 32)), {34: 1}, 2),
    "failed CRC": (lone(HEADER, PAYLOAD, TRAILER | 4), {39: 1}, 0),
    "half a count": (b"\1\0", {34: 1}, 0),
    "one word": (lone(HEADER), {34: 1}, 0),
    "odd size": (raw_event([(1200, SOUND + b"x"), (1201, fragment(1201, [word()]))]), {34: 1}, 3),
    "cut in the header": (raw_event([(1200, SOUND)])[:17], {34: 1}, 0),
    "cut in the payload": (lone(HEADER, PAYLOAD, 0, 0, TRAILER)[:-12], {33: 1, 34: 1}, 2),
    "too few fragments": (b"\xff" * 4 + raw_event([(1200, SOUND)])[4:], {34: 1}, 2),
    "bytes left over": (raw_event([(1200, SOUND)]) + b"more", {34: 1}, 2),
    "unknown links": (with_words(word(), *(word(link) for link in (0, 45, 49, 63))), {35: 4}, 1),
    "FED without cables": (with_words(word(), fed=1338), {35: 1}, 0),
    "roc above 8": (with_words(*(word(roc=roc) for roc in range(25))), {36: 23}, 2),
    "address in layer 0": (with_words(word(address=80), word(address=52 << 7)), {37: 2}, 0),
    "address elsewhere": (
        with_words(*(word(address=a) for a in (0, 1, 2, 161, 162, 26 << 8 | 2)), fed=1300),
        {37: 4},
        2,
    ),
    "error words": (
        with_words(*(word(link=0, roc=roc) for roc in range(25, 32)), word(roc=30, address=1)),
        dict.fromkeys([*range(25, 32), 40], 1),
        0,
    ),
}


def corrupted(event, random):
    data = np.frombuffer(event, np.uint8).copy()
    places = random.integers(len(data), size=random.choice([1, 10, 1000]))
    data[places] = random.integers(256, size=len(places))
    return data.tobytes()[: random.choice([len(data), random.integers(len(data))])]


@pytest.fixture(scope="module")
def good_event(tmp_path_factory):
    return simulated_events(tmp_path_factory.mktemp("good"), 1, pileup=3)[0]


@pytest.fixture(scope="module")
def cases(good_event):
    random = np.random.default_rng(1)
    noise = [(fed, fragment(fed, random.integers(2**32, size=200))) for fed in range(1200, 1339)]
    made = {name: event for name, (event, _, _) in DAMAGE.items()}
    made |= {
        "good": good_event,
        "scattered words": shuffled(good_event, random),
        "every word twice": raw_event(
            (fed, fragment(fed, np.tile(words, 2))) for fed, words in payloads(good_event)
        ),
        "layer 0 only": encode(np.arange(96)[:, None], [10, 90], [20, 300], 100),
        "a whole module": encode(200, ROWS, COLUMNS, 100),
        "every other pixel": encode(3, ROWS[::2, ::2], COLUMNS[::2, ::2], 100),
        "one pixel again and again": encode(3, 7, 7, random.integers(20, 101, 5000)),
        "random words": raw_event(noise),
    }
    made |= {f"random bytes {size}": random.bytes(size) for size in (3, 4, 11, 12, 100, 10001)}
    made |= {f"corrupted {i}": corrupted(good_event, random) for i in range(20)}
    return made | {"good again": good_event}


def run_cases(cases, *flags, **settings):
    found = run_pixel(IDEAL_MODEL, list(cases.values()), *flags, outputs=OUTPUTS, **settings)
    return dict(zip(cases, found, strict=True))


@pytest.fixture(scope="module", params=[3, 4])
def min_hits(request):
    return request.param


@pytest.fixture(scope="module")
def results(cases, min_hits):
    return run_cases(cases, min_hits=min_hits)


def test_errors_are_counted_under_their_codes(results):
    for name, (_, errors, digis) in DAMAGE.items():
        found = results[name]
        counted = dict(zip(found["PixelError_code"], found["PixelError_count"], strict=True))
        assert (counted, len(found["PixelDigi_row"])) == (errors, digis), name


def test_a_good_event_among_bad_ones_is_unharmed(good_event, results, min_hits):
    (alone,) = run_pixel(IDEAL_MODEL, [good_event], outputs=OUTPUTS, min_hits=min_hits)
    assert len(alone["Track_pt"]) > 30 and len(alone["Vertex_z"])
    for name in ("good", "good again", "scattered words"):
        assert_equal(results[name], alone, name)
    repeats = {"Event_pixelRepeats": [len(alone["PixelDigi_row"])]}
    assert_equal(results["every word twice"], alone | repeats)


def test_crowded_modules_lose_nothing(results):
    sizes = {
        "layer 0 only": (192, 192),
        "a whole module": (66560, 1),
        "every other pixel": (16640, 16640),
        "one pixel again and again": (1, 1),
    }
    for name, expected in sizes.items():
        found = results[name]
        assert (len(found["PixelDigi_row"]), len(found["PixelHit_x"])) == expected, name
        assert found["PixelHit_charge"].sum() == found["PixelDigi_charge"].sum()
        assert not found["Event_pixelFlags"] and not len(found["Track_pt"])
    assert results["a whole module"]["PixelHit_sizeY"] == -1023
    assert results["one pixel again and again"]["Event_pixelRepeats"] == 4999
    assert results["one pixel again and again"]["PixelDigi_charge"] == 12590


def test_every_random_word_is_accounted_for(results):
    found = results["random words"]
    counted = found["PixelError_count"].sum() + found["Event_pixelRepeats"]
    assert counted + len(found["PixelDigi_row"]) == 139 * 200


def test_a_device_gives_the_same_bits(cases, results, min_hits, accelerator):
    assert_equal(run_cases(cases, f"--device={accelerator}", min_hits=min_hits), results)


def check_limits(good_event, *flags):
    (whole,) = run_pixel(IDEAL_MODEL, [good_event], outputs=OUTPUTS)
    words = sum(len(words) for _, words in payloads(good_event))
    fragments = [(fed, fragment(fed, words)) for fed, words in payloads(good_event)]
    larger = raw_event([*fragments, (1200, SOUND)])
    cases = {"before": good_event, "larger": larger, "after": good_event}
    hits = len(whole["PixelHit_x"])
    for limit, flag, kept in [
        ({"max_words": words}, TOO_MANY_WORDS, 0),
        ({"max_hits": hits}, TOO_MANY_HITS, hits + 2),
    ]:
        found = run_cases(cases, *flags, **limit)
        assert_equal([found["before"], found["after"]], [whole, whole])
        assert found["larger"]["Event_pixelFlags"] == flag
        assert len(found["larger"]["PixelHit_x"]) == kept
        assert not len(found["larger"]["Track_pt"])


def test_an_event_past_a_limit_is_flagged(good_event):
    check_limits(good_event)


def test_an_event_past_a_limit_is_flagged_on_a_device(good_event, accelerator):
    check_limits(good_event, f"--device={accelerator}")


def test_a_cluster_charge_saturates():
    event = encode(200, ROWS, COLUMNS, 255)
    (found,) = run_pixel(IDEAL_MODEL, [event], outputs="PixelHit_*", electrons_per_vcal=1000)
    assert found["PixelHit_charge"].tolist() == [2**32 - 1]


@pytest.mark.parametrize("curvature", [0.004, 0])
def test_the_longest_chain_is_one_tuple(tmp_path, min_hits, curvature):
    """A straight track has no circle to fit."""
    model = telescope(tmp_path, curvature=curvature)
    event = encode(MODULES[:, None], [79, 80, 79, 80], [207, 207, 208, 208], 100)
    (found,) = run_pixel(model, [event], min_hits=min_hits, doublet_size_cuts="false")
    assert [*range(6)] in found["Tuple_hits"].tolist()
    if curvature:
        assert found["Track_hits"].tolist() == [[*range(6)]]
    assert all(np.isfinite(values).all() for name, values in found.items() if "Track" in name)


def grid(modules, step):
    rows, columns = ROWS[::step, ::step].ravel(), COLUMNS[::step, ::step].ravel()
    return encode(np.array(modules)[:, None], rows, columns, 100)


def confine():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


TOWER = [4, 108, 340, 692]  # a module of each barrel, one behind the other
WORST = {
    "more words than the limit": (lambda: grid(range(16), 1), TOO_MANY_WORDS),
    "whole modules": (lambda: grid(range(15), 1), 0),
    "one pixel": (lambda: encode(3, 7, 7, np.arange(999_000) % 256), 0),
    "more hits than the limit": (lambda: grid(range(0, 1856, 32), 2), TOO_MANY_HITS),
    "hits everywhere": (lambda: grid(range(1856), 32), None),
    "a dense tower": (lambda: grid(TOWER, 2), TOO_MANY_DOUBLETS),
    **{f"a tower of step {s}": (lambda s=s: grid(TOWER, s), None) for s in (5, 6, 7, 8)},
}


@pytest.mark.full
@pytest.mark.parametrize("name", WORST)
def test_the_worst_events_fit_in_a_gigabyte(name, tmp_path):
    """Where the flags are None, the tracking's limits may or may not be met."""
    make, flags = WORST[name]
    events, output = join_events(tmp_path / "in.npz", as_inputs([make()])), tmp_path / "output.npz"
    command = [CONCH, "run", IDEAL_MODEL, events, "-o", output, "--set=min_hits=3", "--threads=1"]
    subprocess.run(command, preexec_fn=confine, check=True)
    with np.load(output) as result:
        ((found,),) = result["Event_pixelFlags"]
        assert flags in (None, found)
        assert not (found and len(result["Track_pt"]))
