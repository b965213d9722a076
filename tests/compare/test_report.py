"""The HTML page: what it draws, and what a browser makes of it."""

import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from support.paths import unavailable
from support.results import meta, ragged

TAGS = """html head meta title style body header small h1 h4 p b i a span details summary div table
    tbody tr th td figure figcaption svg path text"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.texts.append(data)


def in_chromium(path):
    """The page as Chromium has it once it is loaded. No name resolves, so nothing leaves."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        unavailable("Chromium is not installed")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"]
    flags += ["--enable-logging=stderr", f"--user-data-dir={path.parent / 'profile'}"]
    done = subprocess.run(
        [program, *flags, path.as_uri()], capture_output=True, check=True, text=True
    )
    assert ":CONSOLE" not in done.stderr  # as for a malformed path, or a fetch that was refused
    return Page(done.stdout)


def section(html, name):
    return re.search(rf"<summary class=\w+>{name}<small>.*?</details>", html, re.S)[0]


def figures(html):
    return re.findall(r"<figure>.*?</figure>", html, re.S)


def caption(figure):
    return " ".join(Page(figure.split("<figcaption>")[1]).texts)


def ticks(figure):
    return [float(label) for label in re.findall(r"<text x=\d+ y=\d+>([^<]*)", figure)]


def assert_draws(figure, style, counts, most):
    path = re.search(rf"<path class={style} d='([^']*)'", figure)[1]
    heights = [-int(height) for height in re.findall(r"V(-?\d+)h1", path)]
    expected = 1000 * np.log10(np.maximum(3 * counts, 1)) / np.log10(6 * max(most, 5))
    np.testing.assert_allclose(heights, expected, atol=0.51)


def cells(figure, style):
    paths = "".join(re.findall(rf"<path class='{style} cells s\d' d='([^']*)'", figure))
    runs = re.findall(r"M(\d+) -?(\d+)h(\d+)", paths)
    return {(int(x) + i, int(y)) for x, y, run in runs for i in range(int(run))}


def test_a_browser_shows_the_flipped_bit_and_keeps_names_as_text(compare, tmp_path):
    markup = "</title></svg><script>document.write(1)</script><img src=x>'\"&amp;"
    a = np.random.default_rng(0).normal(size=(1000, 1000)).astype("f4")
    b = a.copy()
    b.view("u4")[617, 33] ^= 1
    menu = {"paths": [{"name": markup, "modules": [{"label": markup, "type": markup}]}]}
    menu["modules"] = [{"label": markup, "type": markup, "devices": [markup]}]
    sides = [
        {
            markup: x,
            "TriggerResults": np.full((1000, 1), state, "u2"),
            "label": np.full(1000, markup[state:]),
        }
        | {f"{markup}_id": np.ones((1000, 1), int), "line\nend\x1b\u202e": np.ones(1000)}
        | meta(device=markup, hash="1", trigger=menu, **{markup: markup})
        for x, state in ((a, 1), (b, 2))
    ]
    compare.report(sides[0], tmp_path / compare.save("<b>.npz", sides[1]))
    page = in_chromium(tmp_path / "report.html")
    assert page.tags <= set(TAGS.split())
    targets = {f"#{value}" for name, value in page.attributes if name == "id"}
    assert {value for name, value in page.attributes if name in ("href", "src")} == targets
    assert page.texts.count(markup) >= 10
    assert r"line\x0aend\x1b\xe2\x80\xae" in page.texts
    assert {"Different", "entry 617, at [33]", f"0x{b.view('u4')[617, 33]:08x}"} <= set(page.texts)
    assert {"equal: 999,999", "differing: 1"} <= set(page.texts)


def ecal_hits(random, count):
    barrel = 0x32000000 | random.integers(1, 86, count) << 9 | random.integers(1, 361, count)
    endcap = 0x34000000 | random.integers(20, 38, count) << 7 | random.integers(20, 80, count)
    return np.unique(np.r_[barrel, endcap]).astype("u4")


def test_ecal_quantities_have_the_monitorings_axes_for_barrel_and_endcap(compare):
    random = np.random.default_rng(1)
    ids = ecal_hits(random, 3000)
    a = random.exponential(1, len(ids)) - 0.01
    b = a + random.normal(0, 0.4, len(ids)) * (random.random(len(ids)) < 0.2)
    html = compare.report(*(ragged([{"EcalHit_id": ids, "EcalHit_energy": x}]) for x in (a, b)))
    energy = section(html, "EcalHit_energy")
    assert re.findall("<h4>(.*?)</h4>", energy) == ["Barrel", "Endcap"]
    for part in (1, 2):
        x, y = a[ids >> 25 & 7 == part], b[ids >> 25 & 7 == part]
        overlay, difference, scatter = figures(energy)[3 * part - 3 : 3 * part]
        first, second = (np.histogram(values, 100, (0, 5))[0] for values in (x, y))
        assert ticks(overlay) == [0, 1, 2, 3, 4, 5]
        assert_draws(overlay, "a", first, max(*first, *second))
        assert_draws(overlay, "b", second, max(*first, *second))
        assert f"A: {len(x):,} ({(x < 0).sum()} below, {(x >= 5).sum()} above)" in caption(overlay)
        gaps = np.histogram((y - x)[x != y], 100, (-1, 1))[0]
        assert_draws(difference, "off", gaps, gaps[50] + (x == y).sum())
        changed = np.histogram2d(x[x != y], y[x != y], 100, [(0, 5), (0, 5)])[0]
        assert cells(scatter, "off") == set(map(tuple, np.argwhere(changed)))
    assert ticks(figures(section(html, "EcalHit"))[1]) == [-400, -200, 0, 200, 400]


def test_samples_and_out_of_time_slots_have_a_panel_each(compare):
    ids = np.array([0x32000201, 5], "u4")
    event = {"EcalDigi_id": ids[:1], "EcalDigi_samples": np.full((1, 10), 0x1000 + 200, "u2")}
    event |= {"EcalFit_id": ids, "EcalFit_outOfTime": np.tile(100.0 * np.arange(10), (2, 1))}
    html = compare.report(ragged([event]), ragged([event]))
    samples, slots = section(html, "EcalDigi_samples"), section(html, "EcalFit_outOfTime")
    assert re.findall("<h4>(.*?)</h4>", samples) == [f"Barrel, sample {i}" for i in range(10)]
    assert cells(figures(samples)[2], "same") == {(4, 4)}  # the gain's bits are not counts
    assert re.findall("<h4>(.*?)</h4>", slots) == [
        f"{part}, slot {slot}" for part in ("Barrel", "Ids of no channel") for slot in (4, 6)
    ]
    assert cells(figures(slots)[2], "same") == {(80, 80)}
    assert "A: 1 (1 above)" in caption(figures(slots)[3])


def test_hcal_energies_have_ratios_and_a_map_for_each_depth(compare):
    def channel(part, depth, ieta, iphi):
        return (
            4 << 28 | part << 25 | 1 << 24 | depth << 20 | (ieta > 0) << 19 | abs(ieta) << 10 | iphi
        )

    ids = [channel(1, 1, -3, 7), channel(1, 1, 4, 72), channel(1, 1, 5, 1), channel(1, 1, 6, 1)]
    ids = np.array([*ids, channel(2, 3, 25, 9)], "u4")
    a, b = [2.0, 0.0, 0.0, 0.02, 4.0], [3.0, 1.0, 0.0, 0.03, 4.0]
    html = compare.report(*(ragged([{"HcalHit_id": ids, "HcalHit_energy": x}]) for x in (a, b)))
    _, ratio, _, _, endcap_ratio, _, first, third = figures(section(html, "HcalHit_energy"))
    assert "(B − A) / A" in ratio
    assert_draws(ratio, "off", np.histogram([0.5, -1, 0.5], 49, (-1.225, 1.225))[0], 2)
    assert caption(endcap_ratio) == "equal: 1 differing: 0"
    assert (cells(first, "off"), cells(first, "a")) == ({(29 - 3, 6)}, {(29 + 4, 71)})
    assert "depth 3" in caption(third)
    assert cells(third, "same") == {(29 + 25, 8)}


def test_differences_come_first_and_lost_members_are_drawn(compare):
    a = {"same": [1.0], "Jet_id": [1, 2, 3], "Jet_pt": [1.0, 2.0, np.nan], "moved": [1.0]}
    b = {"same": [1.0], "Jet_id": [1], "Jet_pt": [1.0], "moved": [2.0]}
    html = compare.report(ragged([a]), ragged([b]))
    assert re.findall(r"<summary class=\w+>(\w+)", html) == ["Jet", "moved", "Jet_pt", "same"]
    assert caption(figures(section(html, "Jet_pt"))[0]) == "A: 3 (1 not finite) B: 1"


@pytest.mark.parametrize(
    "values",
    [
        [0.0],
        [np.nan, np.inf],
        [-1.7e308, 1.7e308],
        [5e-324, 1e-323],
        [1.0, 1.0 + 2**-52],
        np.array([2**64 - 1, 2**64 - 2], "u8"),
        [True, False],
    ],
)
def test_extreme_values_give_sane_charts(compare, values):
    a = np.array(values)
    for figure in figures(section(compare.report(a, a[::-1]), "values")):
        assert not re.search("nan|inf", figure.replace("not finite", ""), re.I)
        assert 1 <= len(ticks(figure)) == len(set(ticks(figure)))


def test_an_outlier_does_not_squeeze_the_rest(compare):
    a = np.r_[np.random.default_rng(2).normal(size=50_000), -9999]
    overlay = figures(compare.report(a, a))[0]
    assert ticks(overlay)[0] >= -10
    assert "A: 50,001 (1 below)" in caption(overlay)


def test_plots_are_limited_to_those_that_matter_most(compare):
    a = {f"x{i}": np.ones(1) for i in range(300)}
    html = compare.report(a, {**a, "x299": np.zeros(1)})
    assert re.findall(r"<summary class=\w+>(\w+)", html) == ["x299", *list(a)[:249]]
    assert "250 quantities at most" in html
