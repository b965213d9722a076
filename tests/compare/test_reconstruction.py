"""The reconstruction models' own outputs get the matching and the axes that are meant for them."""

import re

import numpy as np
import pytest
from support.paths import ROOT
from support.results import counts, named


def reconstruct(compare, detector, *settings):
    """A result for each setting, with all outputs, on the same simulated events."""
    compare.conch(
        "simulate",
        "--events",
        2,
        "--pileup",
        10,
        "--detectors",
        detector,
        "-o",
        "events.npz",
        check=True,
    )
    model = ROOT / "examples" / "models" / detector
    for number, flags in enumerate(settings):
        compare.conch(
            "run", model, "events.npz", "--outputs", "*", "-o", f"{number}.npz", *flags, check=True
        )
        yield compare.folder / f"{number}.npz"


def test_triplets_read_as_tracks_gained(compare):
    files = list(reconstruct(compare, "pixel", (), ("--set", "min_hits=3")))
    found = compare(*files)
    matched, lost, gained = counts(named(found["collections"], "Track"))
    assert [matched + lost, matched + gained] == [len(np.load(f)["Track_pt"]) for f in files]
    assert lost < matched / 20 < gained
    assert named(found["tensors"], "Track_pt")["differing"] < matched / 20
    assert named(found["collections"], "PixelHit")["verdict"] == "identical"
    # Every collection is matched, so none is compared by position.
    assert not [tensor["name"] for tensor in found["tensors"] if tensor["entries_of_other_shape"]]


@pytest.mark.parametrize(
    ("detector", "quantities"),
    [
        (
            "ecal",
            ["EcalFit_amplitude", "EcalFit_amplitudeError", "EcalFit_pedestal", "EcalHit_energy"],
        ),
        ("hcal", ["HcalHit_energy"]),
    ],
)
def test_calorimeters_are_shown_by_part(compare, detector, quantities):
    html = compare.report(*reconstruct(compare, detector, (), ()))
    for name in quantities:
        section = re.search(rf">{name}<small>.*?</details>", html, re.S)[0]
        assert re.findall("<h4>(.*?)</h4>", section)[:2] == ["Barrel", "Endcap"]
        assert re.search(">(ADC|GeV)</text>", section)
