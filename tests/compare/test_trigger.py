"""TriggerResults, path by path."""

import re

import numpy as np
from support.results import meta, named

NOT_RUN, PASS, FAIL, EXCEPTION = range(4)
MODULES = {"pre": "prescale", "ecal": "producer", "cluster": "filter", "isolated": "filter"}


def results(paths, steps=MODULES, **trigger):
    """`paths` has each path's packed values, by its name."""
    listed = [{"label": label, "type": kind} for label, kind in steps.items()]
    table = np.array(list(paths.values()), "u2").T
    return {
        "Event_number": np.arange(len(table), dtype="u8") + 1,
        "TriggerResults": table,
        **meta(trigger={"paths": [{"name": name, "modules": listed} for name in paths], **trigger}),
    }


def test_counts_and_deciding_modules(compare):
    random = np.random.default_rng(0)
    outcomes = [NOT_RUN, FAIL, 4 + EXCEPTION, 8 + FAIL, 8 + EXCEPTION, 12 + FAIL, 12 + PASS]
    a = {f"HLT_{i}": random.choice(outcomes, 400) for i in range(5)}
    b = {
        name: np.where(random.random(400) < 0.3, random.choice(outcomes, 400), a[name])
        for name in reversed(a)
    }
    trigger = compare(results(a), results(b))["trigger"]
    assert trigger["events_changed"] == np.any([a[name] != b[name] for name in a], axis=0).sum()
    for name in a:
        old, new, path = a[name], b[name], named(trigger["paths"], name)
        plain = (old != FAIL) & (new != FAIL)
        was, now = old % 4 == PASS, new % 4 == PASS
        assert (path["accepted_a"], path["accepted_b"]) == (was.sum(), now.sum())
        assert path["gained"] == (plain & ~was & now).sum()
        assert path["lost"] == (plain & was & ~now).sum()
        assert path["other"] == (plain & (was == now) & (old != new)).sum()
        assert path["prescaled"] == (~plain & (old != new)).sum()
        assert [int(e["event"]) - 1 for e in path["events"]] == list(np.flatnonzero(old != new))
        for event in path["events"]:
            word = new[event["entry_b"]]
            state = (
                "prescaled" if word == FAIL else ["not run", "pass", "fail", "exception"][word % 4]
            )
            label = list(MODULES)[word // 4] if word else None
            assert event["b"] == {
                "state": state,
                "index": word // 4,
                "label": label,
                "type": MODULES.get(label),
            }


def test_the_table_reads_as_hltdiff(compare):
    a = results({"HLT_Electron": [13, 13, 10, 10, 10], "HLT_Jet": [13] * 5})
    b = results({"HLT_Electron": [13, 14, 13, 13, 14], "HLT_Jet": [13] * 5})
    shown = compare.text(a, b, "--first", 1, status=1)
    rows = [line.split() for line in shown.splitlines()]
    assert ["HLT_Electron", "5", "2", "3", "+2", "-1", "~1"] in rows
    assert ["HLT_Jet", "5", "5", "5", "-", "-", "-"] in rows
    assert re.search(
        r"event 2 +lost +pass at isolated \(filter, module 3\) +fail at isolated", shown
    )
    assert "and 3 more" in shown
    assert "the trigger decided otherwise in 4 of 5 events" in shown


def test_status_on_gpu_is_shown_and_not_counted(compare):
    status = {"onGPU": "filter"}
    a = results({"HLT_Jet": [1, 2], "Status_OnGPU": [2, 2]}, status)
    b = results({"HLT_Jet": [1, 2], "Status_OnGPU": [1, 1]}, status, modifiers=["gpu"])
    shown = compare.text(a, b, status=0)
    assert re.search(r"Status_OnGPU +2 +0 +2 +\+2 +- +- +not counted", shown)
    assert re.search(r"modifiers +- +gpu", shown)
    assert compare(results({"HLT_Jet": [1, 2]}, status), b)["verdict"] == "identical"
    assert compare.stderr == ""


def test_menus_that_differ(compare):
    a = results({"HLT_Old": [13], "HLT_Jet": [10]})
    b = results({"HLT_Jet": [14], "HLT_New": [17]}, {"copy": "producer", **MODULES})
    paths = compare(a, b)["trigger"]["paths"]
    assert "only their common paths are compared" in compare.stderr
    assert [(p["name"], p["verdict"], p["accepted_a"], p["accepted_b"]) for p in paths] == [
        ("HLT_Old", "different", 1, None),
        ("HLT_Jet", "identical", 0, 0),
        ("HLT_New", "different", None, 1),
    ]


def test_results_that_the_menu_does_not_describe(compare):
    bare = {"TriggerResults": np.array([[13, 10]], "u2")}
    one = results({"HLT_A": [13], "HLT_B": [65535]})
    event = named(compare(bare, one)["trigger"]["paths"], "HLT_B")["events"][0]
    assert event["b"] == {"state": "exception", "index": 16383, "label": None, "type": None}
    wrong = {**one, "TriggerResults": np.array([[13, 13, 13]], "u2")}
    assert named(compare(bare, wrong)["trigger"]["paths"], "path 1")["gained"] == 1
    assert "does not name the paths" in compare.stderr
    uneven = {"TriggerResults": np.ones(3, "u2"), "TriggerResults.offsets": [0, 1, 3]}
    assert "a: the events of TriggerResults differ" in compare.refusal(uneven, uneven)


def test_the_report_has_every_changed_event_and_each_modules_time(compare):
    def timed(device, seconds):
        return [
            {
                "label": "ecal",
                "type": "producer",
                "runs": 1200,
                "seconds": seconds,
                "devices": [device],
            }
        ]

    a = results({"HLT_Jet": [13] * 30}, modules=timed("cpu", 0.5))
    b = results({"HLT_Jet": [10] * 30}, modules=timed("cuda", 0.125))
    page = compare.report(a, b)
    words = " ".join(re.sub("<[^>]*>", " ", page).split())
    assert words.count("fail at cluster (filter, module 2)") == 30
    assert "ecal producer cpu 1,200 500 cuda 1,200 125" in words
    assert re.findall(r"--bar:(\d+)%", page) == ["100", "25"]
