"""What is counted and measured in a tensor, against NumPy's and Python's own arithmetic."""

import numpy as np
import pytest
from support.results import named, ragged

FLOATS = ["f2", "f4", "f8"]
INTEGERS = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8"]


def bits(array):
    return array.view(f"u{array.itemsize}")


def random_bits(random, count, kind):
    return np.frombuffer(random.bytes(count * np.dtype(kind).itemsize), kind).copy()


def steps(a, b):
    """Python integers, so that nothing overflows."""
    places = [bits(abs(x)).astype(object) * np.where(np.signbit(x), -1, 1) for x in (a, b)]
    return abs(places[0] - places[1])


def test_one_flipped_bit_in_a_million_values_is_found_and_shown(compare):
    random = np.random.default_rng(0)
    a = random.normal(size=(250_000, 4)).astype("f4")
    assert "Identical: no difference in 1,000,000 values." in compare.text(a, a, status=0)
    places = [(0, 0), (249_999, 3), (16_384, 0), (random.integers(250_000), 2)]
    for (row, column), bit in zip(places, [0, 31, 23, 0], strict=True):
        b = a.copy()
        bits(b)[row, column] ^= 1 << bit
        shown = compare.text({"x": a}, {"x": b}, status=1)
        assert "Different: 1 of 1,000,000 values differs." in shown
        (line,) = (line for line in shown.splitlines() if f"entry {row}, at [{column}]" in line)
        assert [np.float32(word) for word in line.split()[-4:-2]] == [
            a[row, column],
            b[row, column],
        ]
        assert line.split()[-2:] == [f"0x{bits(x)[row, column]:08x}" for x in (a, b)]


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize("spread", [3, 1000, None])
def test_floats_of_any_bits(compare, kind, spread):
    random = np.random.default_rng(spread or 0)
    a = random_bits(random, 3000, kind)
    b = random_bits(random, 3000, kind)
    if spread:
        b = (bits(a) + random.integers(spread, size=3000).astype(bits(a).dtype)).view(kind)
    b = np.where(random.random(3000) < 0.3, b, a)
    differ = bits(a) != bits(b)
    measured = differ & np.isfinite(a) & np.isfinite(b)
    x, y = a[measured].astype(np.longdouble), b[measured].astype(np.longdouble)
    found = compare.tensor(a, b, "--first", 20)
    assert (found["compared"], found["differing"]) == (3000, differ.sum())
    assert found["not_finite"] == (differ & ~measured).sum()
    assert found["max_absolute"] == pytest.approx(
        float(min(abs(x - y).max(), np.finfo("f8").max)), rel=1e-15, abs=0
    )
    relative = abs(x - y) / np.maximum(abs(x), abs(y))
    assert found["max_relative"] == pytest.approx(float(relative.max()), rel=1e-15, abs=0)
    assert found["max_ulp"] == steps(a[measured], b[measured]).max()
    assert [each["entry_a"] for each in found["first"]] == list(np.flatnonzero(differ)[:20])


@pytest.mark.parametrize("kind", FLOATS)
def test_an_ulp_is_a_step_of_nextafter_even_through_zero(compare, kind):
    a = np.array([1, -1, 0, 1000, -np.finfo(kind).smallest_subnormal], kind)
    b = a
    for _ in range(3):
        b = np.nextafter(b, np.array(np.inf, kind))
    assert compare.tensor(a, b, "--ulp", 2)["beyond_tolerance"] == 5
    assert compare.tensor(a, b, "--ulp", 3)["verdict"] == "tolerated"


@pytest.mark.parametrize("first", INTEGERS)
def test_integers_of_any_two_types(compare, first):
    random = np.random.default_rng(INTEGERS.index(first))
    for second in (first, random.choice(INTEGERS), "u8"):
        a, b = random_bits(random, 500, first), random_bits(random, 500, second)
        b[::2] = a[::2].astype(second)
        gaps = abs(a.astype(object) - b.astype(object))
        found = compare.tensor(a, b)
        assert found["differing"] == np.count_nonzero(gaps)
        assert found["max_absolute"] == float(gaps.max())
        assert found["max_ulp"] == min(gaps.max(), 2**64 - 1)


def test_large_integers_are_not_rounded(compare):
    a = np.array([2**63 + 1], "u8")
    assert compare.tensor(a, a + 1)["first"][0]["b"] == str(2**63 + 2)
    assert compare.tensor(a, a.astype("f8"))["differing"] == 1


@pytest.mark.parametrize("seed", range(6))
def test_tolerances(compare, seed):
    random = np.random.default_rng(seed)
    a = (random.normal(size=4000) * 10.0 ** random.integers(-4, 4, 4000)).astype("f4")
    b = (a * (1 + random.normal(size=4000) * 10.0 ** random.integers(-8, 0, 4000))).astype("f4")
    atol, rtol, ulp = 1e-4 * (seed & 1), 1e-5 * (seed & 2), 30 * (seed & 4)
    x, y = a.astype("f8"), b.astype("f8")
    close = (abs(x - y) <= atol + rtol * np.maximum(abs(x), abs(y))) | (steps(a, b) <= ulp)
    found = compare.tensor(a, b, "--atol", atol, "--rtol", rtol, "--ulp", ulp)
    assert (found["differing"], found["beyond_tolerance"]) == ((a != b).sum(), (~close).sum())
    assert found["first"][0]["entry_a"] == np.argmin(close)


def test_tolerances_for_some_tensors(compare):
    a = {
        "Jet_pt": np.ones(3),
        "Jet_eta": np.ones(3),
        "score": np.ones(3),
        "flags": np.ones(3, "i4"),
    }
    b = {name: values + 1 for name, values in a.items()}

    def failing(*flags):
        return {t["name"] for t in compare(a, b, *flags)["tensors"] if t["verdict"] == "different"}

    assert failing("--atol", "1") == {"flags"}
    assert failing("--atol", "Jet_*,flags=1") == {"score"}
    assert failing("--atol", "score=0.5", "--atol", "1") == {"score", "flags"}
    assert failing("--rtol", "*=0.5", "--rtol", "Jet_pt=0.49") == {"Jet_pt"}
    assert failing("--ignore", "Jet_*", "--ignore", "score") == {"flags"}
    assert "within the tolerances: 12 of 12" in compare.text(a, b, "--atol", "*=1", status=0)
    assert "neither file has a tensor 'Jet'" in compare.refusal(a, b, "--atol", "Jet=1")


OTHER_NAN = np.array([0xFFC00001], "u4").view("f4")[0]


@pytest.mark.parametrize(
    ("a", "b", "exact", "tolerant"),
    [
        (np.nan, np.nan, "identical", "identical"),
        (np.inf, np.inf, "identical", "identical"),
        (np.nan, OTHER_NAN, "different", "tolerated"),
        (0.0, -0.0, "different", "tolerated"),
        (np.nan, 1, "different", "different"),
        (np.inf, -np.inf, "different", "different"),
        (np.inf, np.finfo("f4").max, "different", "different"),
    ],
)
def test_special_values(compare, a, b, exact, tolerant):
    a, b = np.array([a], "f4"), np.array([b], "f4")
    assert compare(a, b)["verdict"] == exact
    assert compare(a, b, "--atol", "1e300", "--ulp", "5")["verdict"] == tolerant


def test_types_that_differ_count_unless_there_is_a_tolerance(compare):
    wide = np.array([0.5, np.nan, 0.1])
    found = compare.tensor(wide[:2], wide[:2].astype("f4"))
    assert (found["verdict"], found["differing"]) == ("different", 0)
    found = compare.tensor(wide, wide.astype("f4"), "--ulp", 0)
    assert (found["verdict"], found["differing"], found["max_ulp"]) == ("tolerated", 1, 0)
    assert found["max_absolute"] == float(np.float32(0.1)) - 0.1
    found = compare.tensor(wide, wide.astype("U8"), "--atol", 1)
    assert (found["verdict"], found["compared"]) == ("different", 0)


def test_strings_and_booleans(compare):
    a = {"label": np.array([["cat", ""], ["dög", "x"]]), "kept": np.array([True, False])}
    assert compare(a, {**a, "label": a["label"].astype("U9")})["verdict"] == "identical"
    b = {"label": np.array([["ca", "t"], ["dög", "x"]]), "kept": np.array([True, True])}
    label, kept = compare(a, b)["tensors"]
    assert [(e["index"], e["a"], e["b"]) for e in label["first"]] == [
        ([0], "cat", "ca"),
        ([1], "", "t"),
    ]
    assert [(e["entry_a"], e["a"], e["b"]) for e in kept["first"]] == [(1, "false", "true")]


@pytest.mark.parametrize(
    ("a", "b", "compared"),
    [
        ((5, 2, 3), (5, 3, 2), 0),
        ((5, 6), (5, 2, 3), 0),
        ((5,), (5, 1), 5),
        ((5, 4, 2), (5, 3, 2), 30),
    ],
)
def test_shapes_that_differ(compare, a, b, compared):
    found = compare.tensor(np.ones(a), np.ones(b), "--atol", 1)
    assert (found["verdict"], found["entries_of_other_shape"]) == ("different", 5)
    assert (found["compared"], found["differing"]) == (compared, 0)


def test_the_same_values_cut_into_other_entries(compare):
    a = ragged([{"x": [1.0, 1.0]}, {"x": []}, {"x": [1.0]}])
    b = ragged([{"x": [1.0]}, {"x": []}, {"x": [1.0, 1.0]}])
    found = compare.tensor(a, b)
    assert [(e["entry_a"], e["a"], e["b"]) for e in found["first"]] == [
        (0, "shape [2]", "shape [1]"),
        (2, "shape [1]", "shape [2]"),
    ]


def test_the_layout_in_the_file_does_not_count(compare, tmp_path):
    table = np.random.default_rng(0).normal(size=(30_000, 2, 3))
    np.savez_compressed(tmp_path / "packed.npz", x=np.asfortranarray(table.astype(">f8")))
    by_shapes = {"x": table.ravel(), "x.shapes": np.tile([2, 3], (30_000, 1))}
    for other in (tmp_path / "packed.npz", by_shapes, ragged([{"x": row} for row in table]), table):
        found = compare.tensor({"x": table}, other)
        assert (found["name"], found["verdict"], found["compared"]) == (
            "x",
            "identical",
            table.size,
        )


@pytest.mark.parametrize("entries", [0, 2])
def test_tensors_on_one_side_only(compare, entries):
    values = np.ones(entries)
    found = compare({"x": values, "y": values, "_note": np.arange(7)}, {"z": values, "x": values})
    assert [(t["name"], t["verdict"]) for t in found["tensors"]] == [
        ("y", "different"),
        ("z", "different"),
        ("x", "identical"),
    ]
    assert named(found["tensors"], "y")["type_b"] is None
    assert compare({"x": values, "y": values}, {"x": values}, "--ignore", "y")["equal"]


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_empty_files_are_equal_with_a_warning(compare, shape):
    assert compare(np.ones(shape), np.ones(shape))["equal"]
    assert "warning: no values were compared" in compare.stderr
    assert not compare(np.ones(shape), np.ones((3, 3)))["equal"]


@pytest.mark.parametrize(("narrow", "wide"), [("f2", "f4"), ("f2", "f8"), ("f4", "f8")])
def test_a_value_beyond_the_coarser_type_is_not_one_ulp_from_its_largest(compare, narrow, wide):
    a, b = (np.array([np.finfo(kind).max], kind) for kind in (narrow, wide))
    for sides in ((a, b), (b, a)):
        found = compare.tensor(*sides, "--ulp", 1)
        assert found["verdict"] == "different"
        assert found["max_ulp"] == steps(a.astype("f8"), b.astype("f8"))[0]


def test_json_keeps_the_axes_of_an_entry(compare):
    table = '[{"x": [[1, 2, 3], [4, 5, 6]]}]'
    values = np.arange(1.0, 7)
    for other in ('[{"x": [[1, 2], [3, 4], [5, 6]]}]', {"x": values.reshape(1, 3, 2)}):
        found = compare.tensor(table, other)
        assert (found["verdict"], found["entries_of_other_shape"]) == ("different", 1)
    for shape in ((1, 6), (1, 2, 3), (1, 2, 1, 3)):
        assert compare(table, {"x": values.reshape(shape)})["equal"]


@pytest.mark.parametrize("name", ["_y", "y.offsets", "y.shapes", "x.offsets.shapes"])
def test_an_array_that_is_left_out_is_named(compare, name):
    whole = {"x": np.ones(3), "x.offsets": [0, 1, 3], "_meta": "{}"}
    (warning,) = compare(whole, {**whole, name: np.ones(2)})["warnings"]
    assert warning.startswith(f"b: '{name}' is not compared")


@pytest.mark.parametrize("form", ["n,x\n{},1\n", '[{{"n": {}, "x": 1}}]'])
def test_integers_that_text_would_round_are_a_warning(compare, form):
    odd = 2**53 + 1
    for other in (form.format(odd - 1), {"n": np.array([odd - 1]), "x": np.ones(1)}):
        assert "a: 'n' has numbers beyond 2^53" in compare(form.format(odd), other)["warnings"][0]
    assert not compare(form.format(odd - 2), form.format(odd - 3))["warnings"]
    assert not compare(form.format(odd), {"n": np.array([odd], "f8"), "x": np.ones(1)})["warnings"]


def test_floats_are_values_even_if_named_as_trigger_results(compare):
    a, b = ({"TriggerResults": np.array([[zero, 2]])} for zero in (0.0, -0.0))
    assert compare.tensor(a, b)["differing"] == 1
