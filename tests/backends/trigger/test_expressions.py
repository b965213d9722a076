"""The menu's expressions against Python's own arithmetic, one object at a time."""

import math
import random

import numpy as np
import pytest
from support.menus import EXCEPTION, PASSED

FIELDS = ["pt", "eta", "phi"]
INPUTS = "".join(f"input {owner}.{field} FP32\n" for owner in ("Track", "Jet") for field in FIELDS)


def random_events(seed, count=12):
    rng = np.random.default_rng(seed)
    events = []
    for tracks, jets in [(0, 0), (1, 0), (0, 2), (600, 3), *rng.integers(0, [30, 5], (count, 2))]:
        event = {"Met_pt": np.float32(rng.exponential(3))}
        for owner, size in (("Track", tracks), ("Jet", jets)):
            event[f"{owner}_pt"] = rng.exponential(3, size).astype(np.float32)
            event[f"{owner}_eta"] = rng.uniform(-2.5, 2.5, size).astype(np.float32)
            event[f"{owner}_phi"] = rng.uniform(-math.pi, math.pi, size).astype(np.float32)
        events.append(event)
    return events


def objects(event, owner):
    columns = [event[f"{owner}_{field}"].tolist() for field in FIELDS]
    return [dict(zip(FIELDS, row, strict=True)) for row in zip(*columns, strict=True)]


def distance(a, b):
    return math.hypot(a["eta"] - b["eta"], math.remainder(a["phi"] - b["phi"], math.tau))


class Inventor:
    """Gives an expression's text with a function of (event, objects from the outermost)."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def number(self, scopes, depth):
        kind = self.random.choice(["constant", "field", "field", "binary", "unary", "all", "all"])
        if not depth or kind in ("constant", "field"):
            return self.leaf(scopes, kind == "constant")
        if kind == "all" and len(scopes) < 2:
            return self.aggregate(scopes, depth - 1)
        text, a = self.number(scopes, depth - 1)
        if kind == "unary":
            form, function = self.random.choice(
                [("|{}|", abs), ("-({})", lambda x: -x), ("({})^2", lambda x: x * x)]
            )
            return form.format(text), lambda e, o: function(a(e, o))
        other, b = self.number(scopes, depth - 1)
        sign, function = self.random.choice(
            [("+", float.__add__), ("-", float.__sub__), ("*", float.__mul__)]
        )
        return f"({text} {sign} {other})", lambda e, o: function(a(e, o), b(e, o))

    def leaf(self, scopes, constant):
        field = self.random.choice(FIELDS)
        if constant:
            value = round(self.random.uniform(-1, 4), 2)
            return f"({value})", lambda e, o: value
        if len(scopes) == 2 and self.random.random() < 0.4:
            return self.random.choice(
                [
                    (f"outer.{field}", lambda e, o: o[0][field]),
                    ("dr", lambda e, o: distance(*o)),
                    ("deta", lambda e, o: o[1]["eta"] - o[0]["eta"]),
                ]
            )
        if scopes:
            return field, lambda e, o: o[-1][field]
        return "Met.pt", lambda e, o: float(e["Met_pt"])

    def aggregate(self, scopes, depth):
        owner = "Jet" if scopes == ["Track"] else self.random.choice(["Track", "Jet"])
        inner = [*scopes, owner]
        radius = self.random.choice([None, 0.7, 2.0]) if scopes else None
        condition, holds = self.truth(inner, depth)
        source = owner + (f" within {radius}" if radius else "") + f" where {condition}"

        def chosen(e, o):
            near = [
                x
                for x in e[owner]
                if not radius or (x is not o[-1] and distance(x, o[-1]) < radius)
            ]
            return [[*o, x] for x in near if holds(e, [*o, x])]

        name = self.random.choice(["count", "sum", "max", "min", "first"])
        if name == "count":
            return f"count({source})", lambda e, o: float(len(chosen(e, o)))
        text, value = self.number(inner, depth)
        reduce = {
            "sum": lambda xs: float(np.cumsum([0.0, *xs])[-1]),
            "max": lambda xs: max([-math.inf, *(x for x in xs if x == x)]),
            "min": lambda xs: min([math.inf, *(x for x in xs if x == x)]),
            "first": lambda xs: [*xs, math.nan][0],
        }[name]
        return f"{name}({text} of {source})", lambda e, o: reduce(
            [value(e, x) for x in chosen(e, o)]
        )

    def truth(self, scopes, depth):
        kind = self.random.choice(
            ["<", ">", "<=", ">=", "!=", "and", "or", "not"][: 8 if depth else 4]
        )
        if kind == "not":
            text, a = self.truth(scopes, depth - 1)
            return f"not ({text})", lambda e, o: not a(e, o)
        if kind in ("and", "or"):
            (first, a), (second, b) = (self.truth(scopes, depth - 1) for _ in range(2))
            join = all if kind == "and" else any
            return f"({first}) {kind} ({second})", lambda e, o: join([a(e, o), b(e, o)])
        (first, a), (second, b) = self.number(scopes, depth), self.number(scopes, depth // 2)
        compare = {
            "<": float.__lt__,
            ">": float.__gt__,
            "<=": float.__le__,
            ">=": float.__ge__,
        }.get(kind, float.__ne__)
        return f"{first} {kind} {second}", lambda e, o: compare(a(e, o), b(e, o))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("seed", range(3))
def test_random_filters_decide_as_python_does(bench, seed):
    inventor, events = Inventor(seed), random_events(seed)
    filters = [inventor.truth([], 3) for _ in range(150)]
    lines = [f"filter f{i} = {text}\npath P{i} = f{i}" for i, (text, _) in enumerate(filters)]
    decisions = bench.write(
        INPUTS + "input Met.pt FP32 per event\n" + "\n".join(lines), events
    ).run()
    events = [
        event | {owner: objects(event, owner) for owner in ("Track", "Jet")} for event in events
    ]
    varying = 0
    for i, (text, holds) in enumerate(filters):
        expected = [holds(event, []) for event in events]
        assert decisions.passed(f"P{i}") == expected, text
        varying += len(set(expected)) == 2
    assert varying > 40


EVENT = {
    "Track_pt": np.float32([10, 2, 3, np.nan]),
    "Track_eta": np.float32([0, 0.1, 0, 1]),
    "Track_phi": np.float32([3.1, 3.1, -3.1, 0]),
    "Track_hits": np.int16([[1, -1], [3, 4], [5, 6], [7, 8]]),
    "Track_flags": np.uint32([5, 0, 1 << 31, 2]),
}
DEFINITIONS = """
    input Track.pt FP32; input Track.eta FP32; input Track.phi FP32
    input Track.hits INT16 [2]
    input Track_flags UINT32
    collection Hard = Soft where pt > cut   # defined before what it needs
    collection Soft = Track where pt > 2.5
    value cut = 2 * 2
    field Track.around = sum(pt of Track within 0.2)
    field Track.alone = around == 0
    filter has_hard = any(Hard)
"""


@pytest.mark.parametrize(
    "condition",
    [
        "1 + 2 * 3 == 7 and (1 + 2) * 3 == 9 and 8 / 4 / 2 == 1 and 2 - 3 - 4 == -5",
        "-2^2 == -4 and 2^3^2 == 512 and (-2)^3 == -8 and 4^-0.5 == 0.5 and 1.5e1 == 15",
        "not 1 > 2 and (true or false and false) and 1 < 2 <= 2 and not 1 < 2 < 2",
        "|1 - |2 - 5|| == 2 and sqrt(16) == 4 and floor(-1.5) == -2 and max(1, 2) == min(2, 3)",
        "|exp(log(3)) - 3| < 1e-15 and |cosh(1)^2 - sinh(1)^2 - 1| < 1e-15 and log10(1000) == 3",
        "|sin(pi / 6) - cos(pi / 3)| < 1e-15 and |wrap(7) - (7 - 2 * pi)| < 1e-15",
        "count(Track) == 4 and count(Soft) == 2 and count(Hard) == 1 and has_hard",
        "max(pt of Track) == 10 and min(pt of Track) == 2 and not sum(pt of Track) > 0",
        "max(pt of Hard where pt > 20) < -1e308 and first(pt of Soft where pt < 5) == 3",
        "first(around of Hard) == 5 and count(Track where alone) == 1",
        "count(Track where hits[1] == -1) == 1 and sum(hits[0] of Track) == 16",
        "count(Track where bit(flags, 31)) == 1 and count(Track where bit(flags, 0)) == 1",
        "count(Track where pt == max(pt of Track)) == 1",
        "any(Hard where any(Track where pt < Hard.pt and 0.08 < |dphi| < 0.09))",
        "any(Hard where count(Track within 0.2 where dr > 0.09) == 1)",
        "Event.number == 1 and Event.run == 1",
    ],
)
def test_what_the_manual_says_holds(bench, condition):
    menu = DEFINITIONS + f"filter f = {condition}\npath Yes = f\npath No = not f"
    decisions = bench.write(menu, [EVENT]).run()
    assert decisions.passed("Yes") == [True] and decisions.passed("No") == [False]


def test_tensors_of_one_collection_that_differ_in_length_are_an_exception(bench):
    copy = """backend: "probe" max_batch_size: 8
        input { name: "Jet_pt" data_type: TYPE_FP32 dims: -1 allow_ragged_batch: true }
        output { name: "Track_extra" data_type: TYPE_FP32 dims: -1 }"""
    menu = """input Track.pt FP32
        producer copy {}
        value total = sum(extra + pt of Track where pt > 0)
        filter a = total > 0; filter b = total > 1; filter c = any(Track)
        path A = a; path B = b; path C = c"""
    events = [{"Track_pt": np.float32([1, 2]), "Jet_pt": np.ones(n, np.float32)} for n in (2, 1, 3)]
    decisions = bench.write(menu, events, copy=copy).run()
    assert decisions.states("A") == decisions.states("B") == [PASSED, EXCEPTION, EXCEPTION]
    assert decisions.states("C") == [PASSED] * 3
