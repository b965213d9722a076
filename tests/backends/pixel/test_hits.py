"""Random patterns in a random detector give what NumPy and SciPy give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.spatial.transform import Rotation
from support.events import table_text, write_event_model
from support.pixel_events import (
    IDEAL_MODEL,
    encode,
    fragment,
    payloads,
    raw_event,
    run_pixel,
    shuffled,
)
from support.pixel_reference import Detector, reconstruct

LOCAL_OUTPUTS = "Pixel*,Event_pixelRepeats"
# Both ends of layer 0, of the barrel and of the disks, and both halves of a ladder.
MODULES = np.array([0, 5, 95, 96, 99, 100, 700, 1183, 1184, 1185, 1855])


def random_modules(random):
    axes = Rotation.random(1856, random).as_matrix()
    centres = random.uniform(-20, 20, (1856, 3))
    table = {f"p{axis}": centres[:, i] for i, axis in enumerate("xyz")}
    table |= {f"r{i + 1}{j + 1}": axes[:, i, j] for i in range(3) for j in range(3)}
    table |= {f"width_{axis}": random.uniform(-0.01, 0.01, 1856) for axis in "xy"}
    table |= {f"err_{a}{i}": random.uniform(1e-4, 1e-2, 1856) for a in "xy" for i in range(3)}
    table |= {f"{axis}0": -(axes[:, i] * centres).sum(1) for i, axis in enumerate("xyz")}
    return {"module": np.arange(1856)} | table


def random_cabling(random):
    links = random.permutation(139 * 48)[:5000]
    places = random.permutation((links[:, None] * 8 + np.arange(8)).ravel())[: 1856 * 16]
    module, chip = np.divmod(np.arange(1856 * 16), 16)
    table = {"fed": 1200 + places // 384, "link": places // 8 % 48 + 1, "roc": places % 8 + 1}
    return table | {"module": module, "chip": chip, "bad": 1 * (random.random(len(chip)) < 0.02)}


@pytest.fixture(scope="module")
def detector():
    random = np.random.default_rng(1)
    gains, pedestals = np.full((1856, 416, 2), 80), np.full((1856, 416, 2), 16)
    gains[MODULES] = random.integers(0, 254, gains[MODULES].shape)
    pedestals[MODULES] = random.choice([*range(100), 253, 254, 255], gains[MODULES].shape)
    beam_spot = (0.1, -0.04, 0.7)
    return Detector(random_modules(random), random_cabling(random), gains, pedestals, beam_spot)


@pytest.fixture(scope="module")
def model(detector, tmp_path_factory):
    place = tuple(a.ravel() for a in np.meshgrid(MODULES, range(416), range(2)))
    gains = dict(zip(("module", "col", "half"), place, strict=True))
    gains |= {"gain_code": detector.gain_codes[place], "ped_code": detector.pedestal_codes[place]}
    # The origin is left for conch to work out.
    modules = {name: v for name, v in detector.modules.items() if name not in ("x0", "y0", "z0")}
    tables = {
        "modules": table_text(modules),
        "cabling": table_text(detector.cabling),
        "gains": table_text(gains),
        "beam_spot": "x y z\n{} {} {}\n".format(*detector.beam_spot),
    }
    return write_event_model(tmp_path_factory.mktemp("random"), "pixel", tables)


def patch(random, module, count, density):
    """Pixels, some of them twice, in a window that often meets an edge or big pixels."""
    side = int(np.sqrt(count / density)) + 1
    row = random.choice([0, 80, 159, 30]) + random.integers(side, size=count) - side // 2
    col = random.choice([0, 52, 415, 230]) + random.integers(side, size=count) - side // 2
    return np.stack(
        [np.full(count, module), row % 160, col % 416, random.integers(256, size=count)]
    )


def spiral():
    """One cluster whose arms join only after many columns."""
    row, col = np.mgrid[:160, :416]
    turns = np.hypot(row - 80, col - 200) / 5 - np.arctan2(row - 80, col - 200) / (2 * np.pi)
    return np.nonzero((turns % 1 < 0.3) & (turns < 12))


def with_random_words(event, random):
    noisy = [(f, np.append(w, random.integers(2**32, size=200))) for f, w in payloads(event)]
    return raw_event((fed, fragment(fed, words)) for fed, words in noisy)


@pytest.fixture(scope="module")
def events(detector):
    random = np.random.default_rng(2)
    made = []
    # The counts lie around the vectors' lengths, and where one sort gives way to another.
    for counts in [(1, 2, 7, 8, 9), (15, 16, 17, 33), (63, 64, 65, 200), (511, 513, 1024, 1025)]:
        for density in (0.05, 0.5, 2):
            patches = [patch(random, m, random.choice(counts), density) for m in MODULES]
            made.append(encode(*np.concatenate(patches, axis=1), detector.cabling))
    made.append(encode(300, *spiral(), 90, detector.cabling))
    made.append(with_random_words(made[4], random))
    return [shuffled(event, random) for event in made]


@pytest.fixture(scope="module")
def results(model, events):
    return run_pixel(model, events, outputs=LOCAL_OUTPUTS)


def test_results_are_the_references(detector, events, results):
    for event, found in zip(events, results, strict=True):
        expected = reconstruct(detector, event)
        assert found.keys() == expected.keys()
        # CMS's polynomial is within 3 units of the azimuth.
        turn = (found["PixelHit_iphi"] - expected.pop("PixelHit_iphi") + 32768) % 65536 - 32768
        assert np.abs(turn).max() < 3
        for name, values in expected.items():
            if name.startswith("PixelHit_var"):
                assert_allclose(found[name], values, rtol=1e-6, err_msg=name)
            elif found[name].dtype == np.float32:
                assert_allclose(found[name], values, rtol=0, atol=1e-5, err_msg=name)
            else:
                assert_array_equal(found[name], values, name)
    assert set(results[-1]["PixelError_code"]) == {*range(25, 32), 35, 36, 37, 40}


@pytest.mark.parametrize("level", ["plain", "avx2"])
def test_each_level_gives_the_same_bits(model, events, results, level, monkeypatch):
    monkeypatch.setenv("CONCH_CPU", level)
    assert_equal(run_pixel(model, events, outputs=LOCAL_OUTPUTS), results)


def test_a_device_gives_the_same_bits(model, events, results, accelerator):
    found = run_pixel(model, events, f"--device={accelerator}", outputs=LOCAL_OUTPUTS)
    assert_equal(found, results)


@pytest.mark.parametrize(
    "output", ["PixelError_count", "PixelDigi_row", "PixelDigi_hit", "PixelHit_charge"]
)
def test_an_output_can_be_asked_for_alone(model, events, results, output):
    assert_equal(run_pixel(model, events, outputs=output), [{output: r[output]} for r in results])


@pytest.mark.parametrize(
    ("settings", "charges", "hits"),
    [
        ({}, [100, 12590, 100, 12404], 2),
        ({"preset": "run3", "min_digi_charge": 1}, [1, 265, 1, 265], 0),
        ({"gain_range": "1, 254", "pedestal_range": "-16, 237"}, [39830, 65535, 38010, 65535], 4),
        ({"electrons_per_vcal": "2, 3", "electron_offset": 500}, [461, 1030, 441, 1295], 0),
        ({"cluster_threshold": "12589, 12404"}, [100, 12590, 100, 12404], 1),
    ],
)
def test_the_calibration_follows_its_parameters(settings, charges, hits):
    event = encode([0, 0, 96, 96], 5, [5, 9, 5, 9], [10, 100, 10, 100])
    (found,) = run_pixel(IDEAL_MODEL, [event], **settings)
    assert found["PixelDigi_charge"].tolist() == charges
    assert len(found["PixelHit_x"]) == hits
