"""CMS's sample event gives the digis, clusters and hits that Patatrack gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from support.events import write_event_model
from support.pixel_events import IDEAL_MODEL, cms_model, encode, read_table, run_pixel, shuffled

NO_MODULE = 9999


@pytest.fixture(scope="module")
def data(shared_data):
    return shared_data / "pixel"


@pytest.fixture(scope="module")
def model(tmp_path_factory, data):
    return cms_model(tmp_path_factory.mktemp("cms"), data)


@pytest.fixture(scope="module")
def event(model, data):
    (result,) = run_pixel(model, data / "event0.raw")
    return result


@pytest.fixture(scope="module")
def their_digis(data):
    """Those in kept clusters, in conch's order, each with the row of its hit."""
    digis = read_table(data / "expected" / "event0.digis.tsv")
    order = np.lexsort((digis["row"], digis["col"], digis["module"]))
    order = order[digis["module"][order] != NO_MODULE]
    digis = {name: values[order].astype(int) for name, values in digis.items()}
    digis["hit"] = np.unique(digis["module"] * 1024 + digis["cluster"], return_inverse=True)[1]
    return digis


def test_digis_and_clusters_are_exact(event, their_digis):
    kept = event["PixelDigi_hit"] >= 0
    for name in ("module", "row", "col"):
        assert_array_equal(event[f"PixelDigi_{name}"][kept], their_digis[name])
    assert_array_equal(event["PixelDigi_charge"][kept], their_digis["electrons"])
    pairs = set(zip(event["PixelDigi_hit"][kept], their_digis["hit"], strict=True))
    assert len(pairs) == len(event["PixelHit_x"]) == their_digis["hit"].max() + 1 == 12285
    assert len(np.unique(event["PixelDigi_module"])) == 1789
    assert not len(event["PixelError_code"])
    assert event["Event_pixelRepeats"] == event["Event_pixelFlags"] == 0


def test_hits_agree(event, their_digis, data):
    their_rows = np.empty(len(event["PixelHit_x"]), int)
    their_rows[event["PixelDigi_hit"][event["PixelDigi_hit"] >= 0]] = their_digis["hit"]
    hits = read_table(data / "expected" / "event0.hits.tsv")
    ours = {name[9:]: values for name, values in event.items() if name.startswith("PixelHit_")}
    theirs = {name: values[their_rows] for name, values in hits.items()}
    exact = {"module": "module", "charge": "charge", "sizeX": "size_x", "sizeY": "size_y"}
    for our, their in (exact | {"varX": "var_x", "varY": "var_y"}).items():
        assert_array_equal(ours[our], theirs[their].astype(ours[our].dtype), our)
    for our, their in {"localX": "xl", "localY": "yl", "x": "x", "y": "y", "z": "z"}.items():
        assert_allclose(ours[our], theirs[their], rtol=0, atol=1e-5, err_msg=our)
    assert np.abs(ours["iphi"] - theirs["iphi"].astype(np.int16)).max() <= 1


def test_the_order_of_words_changes_nothing(model, event, data):
    random = np.random.default_rng(1)
    raw = (data / "event0.raw").read_bytes()
    assert_equal(run_pixel(model, [shuffled(raw, random) for _ in range(3)]), [event] * 3)


def test_the_benchmarks_file_is_read(model, event, data):
    assert_equal(run_pixel(model, data / "standalone" / "raw.bin"), [event])


def test_a_device_gives_the_same_bits(model, event, data, accelerator):
    assert_equal(run_pixel(model, data / "event0.raw", f"--device={accelerator}"), [event])


def test_the_built_in_barrel_is_within_20_microns_of_the_design(tmp_path, data):
    corners = [encode(np.arange(1184)[:, None], [1, 1, 158], [1, 414, 1], 200)]
    (ideal,) = run_pixel(IDEAL_MODEL, corners, outputs="PixelHit_*")
    model = write_event_model(tmp_path, "pixel", {"modules": data / "modules.tsv"})
    (design,) = run_pixel(model, corners, outputs="PixelHit_*")
    for axis in "xyz":
        assert_allclose(ideal[f"PixelHit_{axis}"], design[f"PixelHit_{axis}"], rtol=0, atol=20e-4)
