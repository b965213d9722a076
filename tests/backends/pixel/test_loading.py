"""The pixel model's conditions and parameters, and what is said of wrong ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.events import refusal, run_events, write_event_model
from support.pixel_events import IDEAL_MODEL, as_inputs, encode, run_pixel

EVENT = encode([0, 1], 5, 5, 100)
CABLING, GAINS = "fed link roc module chip\n", "module col half gain_code ped_code\n"


@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        ("modules", "module px\n1856 1", "line 2, column 'module': 1856 is not in the detector"),
        ("modules", "module px\n7 1\n7 2", "line 3, column 'module': 7 is also on line 2"),
        ("modules", "module layer\n96 0", "line 2, column 'layer': module 96 is in layer 1"),
        ("modules", "module pz\n0 1e30", "line 2, column 'pz': '1e30' is not from -1000 to 1000"),
        ("modules", "module r11\n0 1", "line 2, column 'r11': r11 to r33 are not a rotation"),
        ("modules", "module err_x0 err_x1 err_x2\n0 1 0 1", "line 2, column 'err_x1': '0' is not"),
        (
            "cabling",
            CABLING + "1199 1 1 0 0",
            "line 2, column 'fed': '1199' is not from 1200 to 1338",
        ),
        ("cabling", CABLING + "1200 0 1 0 0", "line 2, column 'link': '0' is not from 1 to 48"),
        ("cabling", CABLING + "1200 1 9 0 0", "line 2, column 'roc': '9' is not from 1 to 8"),
        ("cabling", CABLING + "1200 1 1 0 16", "line 2, column 'chip': '16' is not from 0 to 15"),
        ("cabling", CABLING + "1200 1 1 0 0\n1200 1 1 0 1", "line 3, column 'roc': FED 1200, link"),
        ("cabling", CABLING + "1200 1 1 0 0\n1200 1 2 0 0", "line 3, column 'chip': chip 0 of"),
        ("cabling", CABLING, "it has no rows, but must give the whole cabling"),
        ("gains", GAINS + "0 416 0 1 1", "line 2, column 'col': '416' is not from 0 to 415"),
        ("gains", GAINS + "0 0 2 1 1", "line 2, column 'half': '2' is not from 0 to 1"),
        ("gains", GAINS + "0 0 0 256 1", "line 2, column 'gain_code': '256' is not from 0 to 255"),
        ("gains", GAINS + "0 0 0 1 1\n0 0 0 2 2", "line 3, column 'half': module 0, col 0, half 0"),
        ("beam_spot", "x y z\n0 0 0\n1 1 1", "line 3, column 'x': a beam spot has only one row"),
    ],
)
def test_a_wrong_table_is_refused_by_line_and_column(tmp_path, table, text, message):
    model = write_event_model(tmp_path, "pixel", {table: text})
    assert f"{table}.tsv: {message}" in refusal(model, as_inputs([EVENT]))


@pytest.mark.parametrize(
    "setting", ["gain_range=5,5", "min_digi_charge=0", "max_words=0", "preset=run4", "min_hits=2"]
)
def test_a_wrong_parameter_is_refused_by_name(setting):
    assert f"'{setting.split('=')[0]}'" in refusal(
        IDEAL_MODEL, as_inputs([EVENT]), "--set", setting
    )


def test_a_table_changes_only_what_it_gives(tmp_path):
    (ideal,) = run_pixel(IDEAL_MODEL, [EVENT])
    tables = {"modules": "module pz\n1 -16.5", "gains": GAINS + "0 5 0 40 16"}
    model = write_event_model(tmp_path, "pixel", tables)
    (found,) = run_pixel(model, [EVENT])
    assert_allclose(found["PixelHit_z"] - ideal["PixelHit_z"], [0, 0.25], atol=1e-5)
    assert found["PixelHit_charge"].tolist() == [5960, 12590]


def test_each_event_gets_the_beam_spot_of_its_run(tmp_path):
    model = write_event_model(tmp_path, "pixel", {"beam_spot.1": "z\n0", "beam_spot.5": "z\n1.5"})
    events = [as_inputs([EVENT])[0] | {"Event_run": run} for run in (1, 5, 9, 4)]
    z = np.array([event["PixelHit_z"][0] for event in run_events(model, events)])
    assert_allclose(z[0] - z, [0, 1.5, 1.5, 0], atol=1e-5)
