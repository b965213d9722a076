"""Paths, prescales, producers on demand, their failures, and what a run writes."""

import re

import numpy as np
import pytest
import xgboost
from support.menus import EXCEPTION, FAILED, PASSED, STATUS_PATH, save_events
from support.onnx_graphs import parse
from support.paths import CONCH_WITH_PROBE
from support.server import Server


def copier(source, target, extra=""):
    return f"""backend: "probe" max_batch_size: 8 {extra}
        input {{ name: "{source}" data_type: TYPE_FP32 dims: -1 allow_ragged_batch: true }}
        output {{ name: "{target}" data_type: TYPE_FP32 dims: -1 }}"""


def lookup(source, target):
    """Ten times a value from 0 to 3. Any other is an error."""
    graph = f"""(float[n, 1] {source}) => (float[n, 1] {target}) {{
        table = Constant<value = float[4] {{0, 10, 20, 30}}>()
        index = Cast<to = 7>({source})
        {target} = Gather(table, index)
    }}"""
    return {"1/model.onnx": parse(graph).SerializeToString()}


CHAIN = """producer clusters {}
    producer tracks {}
    producer jets {}
    filter busy = count(Hit) >= 2
    filter hard = any(Cluster where e > 5)
    filter tracked = sum(pt of Track) > 12
    filter jetty = any(Jet)
    path Tracked = busy, hard, tracked
    path Jets = hard, ignore tracked, jetty
    path Quiet = not busy, clusters
"""
COUNTING = copier("Hit_e", "Jet_pt") + 'output { name: "BATCH_SIZE" data_type: TYPE_INT32 dims: 1 }'
COPIERS = {
    "clusters": copier("Hit_e", "Cluster_e"),
    "tracks": copier("Cluster_e", "Track_pt"),
    "jets": copier("Hit_e", "Jet_pt"),
}


def random_hits(count, seed=1):
    rng = np.random.default_rng(seed)
    return [{"Hit_e": rng.uniform(0, 7, rng.integers(5)).astype(np.float32)} for _ in range(count)]


def test_paths_stop_at_their_deciding_module_and_producers_run_on_demand(bench):
    events = random_hits(300)
    decisions = bench.write(CHAIN, events, **COPIERS).run()
    busy, hard, tracked = np.array(
        [
            (len(e) >= 2, (e > 5).any(), e.sum(dtype=float) > 12)
            for e in (x["Hit_e"] for x in events)
        ]
    ).T
    assert decisions.paths == ["Tracked", "Jets", "Quiet", STATUS_PATH]
    assert decisions.passed("Tracked") == (busy & hard & tracked).tolist()
    assert decisions.deciders("Tracked") == (busy * (1 + hard)).tolist()
    assert decisions.passed("Jets") == hard.tolist()
    assert decisions.deciders("Jets") == (2 * hard).tolist()
    assert decisions.results[:, 2].tolist() == np.where(busy, FAILED, 4 + PASSED).tolist()
    runs = {label: module["runs"] for label, module in decisions.modules.items()}
    assert runs["clusters"] == 300 and runs["tracks"] == runs["jets"] == hard.sum() < 200
    accepted = (hard | ~busy).sum()
    assert f"Accepted {accepted} of 300 events" in decisions.log
    assert re.search(rf"^Jets +{hard.sum()} +0$", decisions.log, re.MULTILINE)
    assert re.search(
        rf"^tracks +{hard.sum()} +\d+\.\d\d +producer +cpu$", decisions.log, re.MULTILINE
    )


def test_counting_objects_needs_no_producer_that_only_adds_to_them(bench):
    menu = """producer calibrate {}
        producer scores { for each Jet; input x = [pt]; output y as Jet.score }
        producer rescale {}
        producer jets {}
        filter some = any(Jet)
        path P = some"""
    models = {
        "calibrate": copier("Jet_pt", "Jet_calibrated"),
        "scores": lookup("x", "y"),
        "rescale": copier("Jet_score", "Jet_rescaled"),
        "jets": COPIERS["jets"],
    }
    decisions = bench.write(menu, random_hits(9), **models).run()
    assert [decisions.modules[name]["runs"] for name in models] == [0, 0, 0, 9]


ONE_ROW = """backend: "probe" max_batch_size: 1
    input { name: "x" data_type: TYPE_FP32 dims: 1 }
    output { name: "y" data_type: TYPE_FP32 dims: 1 }"""
EACH_HIT = """input Hit.e FP32
    producer rows { for each Hit; input x = [e]; output y as Hit.copy }
    filter same = sum(copy of Hit) == sum(e of Hit)
    path P = same"""


def test_a_producer_runs_for_the_events_that_have_objects_whatever_their_batch(bench):
    events = random_hits(50)
    decisions = bench.write(EACH_HIT, events, rows=ONE_ROW).run()
    assert decisions.modules["rows"]["runs"] == sum(len(e["Hit_e"]) > 0 for e in events) < 50


def test_a_producers_queue_takes_all_that_a_batch_asks(bench):
    policy = "dynamic_batching { default_queue_policy { max_queue_size: 2 } }"
    bench.write(EACH_HIT, [{"Hit_e": np.ones(70000, np.float32)}], rows=ONE_ROW + policy)
    assert bench.run("--threads=1").passed("P") == [True]
    with Server(bench.models, program=CONCH_WITH_PROBE) as server:
        assert bench.run(f"--server=grpc://{server.grpc}", model="hlt").passed("P") == [True]


def test_a_producer_gets_the_events_of_a_batch_together(bench):
    menu = "producer jets {}\nfilter odd = bit(Event.number, 0)\nfilter four = BATCH_SIZE == 4\n"
    decisions = bench.write(menu + "path P = odd, four", random_hits(24), jets=COUNTING).run()
    assert decisions.passed("P") == [False] * 16 + [True, False] * 4


def test_independent_producers_overlap(bench):
    pairs = "dynamic_batching { preferred_batch_size: 2 max_queue_delay_microseconds: 20000000 }"
    with Server({"pairs": COUNTING + pairs}, program=CONCH_WITH_PROBE) as server:
        menu = "".join(
            f"producer {name} {{ model pairs; server {server.grpc}; prefix {name} }}\n"
            for name in "AB"
        )
        menu += "filter a = ABATCH_SIZE == 2; filter b = BBATCH_SIZE == 2; path P = a; path Q = b"
        decisions = bench.write(menu, random_hits(1)).run("--threads=1")
    assert decisions.passed("P") == decisions.passed("Q") == [True]


def test_prescales_depend_on_the_event_alone(bench):
    menu = "filter all = true\n" + "".join(
        f"path {name} = all\nprescale {name} = {factor}\n"
        for name, factor in [("A", 7), ("B", 7), ("Never", 0), ("Always", 1)]
    )
    numbers = np.arange(1, 7001, dtype=np.uint64) * np.uint64(7)
    decisions = bench.write(menu, [{"Event_number": n} for n in numbers]).run()
    a, b = np.array(decisions.passed("A")), np.array(decisions.passed("B"))
    assert 900 < a.sum() < 1100 and 900 < b.sum() < 1100 and 100 < (a & b).sum() < 190
    assert not any(decisions.passed("Never")) and all(decisions.passed("Always"))
    assert decisions.deciders("A") == a.astype(int).tolist()

    def mix(z):
        z = (z + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    seed = 0xAF63FC4C860222EC  # FNV-1a of "A"
    assert a.tolist() == [mix(mix(seed ^ 1) ^ int(n)) % 7 == 0 for n in numbers]
    order = np.random.default_rng(1).permutation(len(numbers))[:999]
    save_events(bench.input, [{"Event_number": n} for n in numbers[order]])
    assert bench.run("--threads=1").passed("A") == a[order].tolist()
    np.savez(bench.input, Event_number=numbers)
    assert "the menu needs input 'Event_run'" in bench.refusal()


def test_a_producer_that_fails_for_one_event_harms_only_its_paths_in_that_event(bench):
    menu = """producer rows { for each Hit; input x = [e]; output y as Hit.tenfold }
        producer whole {}
        producer after { input Hit_e = Hit.tenfold }
        filter any_hit = any(Hit)
        filter rowwise = any(Jet where pt == 20)
        filter eventwise = Key.tenfold == 20
        path Rows = any_hit, ignore rowwise, any_hit
        path Whole = not eventwise
        path Neither = any_hit
        input Hit.e FP32
        keep Jet"""
    models = {
        "rows": lookup("x", "y"),
        "whole": lookup("Key_value", "Key_tenfold") | {"config.pbtxt": "max_batch_size: 16"},
        "after": copier("Hit_e", "Jet_pt"),
    }
    events = [{"Hit_e": np.float32([1, 2]), "Key_value": np.float32(1)} for _ in range(40)]
    events[3]["Hit_e"][1] = events[20]["Key_value"] = 9
    decisions = bench.write(menu, events, **models).run()
    assert decisions.states("Rows") == [EXCEPTION if i == 3 else PASSED for i in range(40)]
    assert decisions.deciders("Rows")[3] == 1
    assert decisions.states("Whole") == [EXCEPTION if i == 20 else PASSED for i in range(40)]
    assert all(decisions.passed("Neither")) and decisions.modules["after"]["runs"] == 39
    assert [event["Jet_pt"].tolist() for event in decisions.events][2:5] == [[10, 20], [], [10, 20]]
    assert "producer 'rows' failed for event 1:1:4" in decisions.log
    assert "producer 'whole' failed for event 1:1:21" in decisions.log
    assert re.search(r"^Rows +39 +1$", decisions.log, re.MULTILINE)


def test_expressions_build_a_forests_columns(bench):
    rng = np.random.default_rng(1)
    rows = rng.uniform(0, 7, (500, 3))
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(rows, rows @ [1, -2, 3]), 10)
    forest = {
        "1/xgboost.json": bytes(booster.save_raw("json")),
        "config.pbtxt": 'backend: "fil" max_batch_size: 7',
    }
    menu = """input Hit.e FP32
        collection Hard = Hit where e > 3
        producer per_hit {
            model forest
            for each Hard
            input input__0 = [e, e / sum(e of Hit),
                              count(Hit where e < outer.e), ]
            output output__0 as Hit.score
        }
        producer per_event {
            model forest
            input input__0 = [count(Hit), max(score of Hard), any(Hard)]
            output output__0 as Bdt.score
        }
        filter good = Bdt.score > 0
        path P = good
        keep Hit.score, Bdt.score"""
    events = random_hits(60)
    decisions = bench.write(menu, events, forest=forest).run()
    for given, made, passed in zip(events, decisions.events, decisions.passed("P"), strict=True):
        e = given["Hit_e"].astype(float)
        table = np.float32([e, e / e.sum(), [(e < each).sum() for each in e]]).T
        scores = np.where(e > 3, booster.inplace_predict(table) if len(e) else 0, np.nan)
        np.testing.assert_allclose(made["Hit_score"], scores, rtol=1e-5, atol=1e-5)
        best = max(made["Hit_score"][e > 3], default=-1e30)
        (score,) = booster.inplace_predict(np.float32([[len(e), best, (e > 3).any()]]))
        assert made["Bdt_score"][0] == pytest.approx(score, abs=1e-5) and passed == (score > 0)


def test_products_are_made_for_every_event_that_is_written(bench):
    events = random_hits(100)
    menu = CHAIN.replace("path Quiet = not busy, clusters", "")
    everything = bench.write(menu, events, **COPIERS).run("--outputs=Track_*,Hit_e")
    assert everything.modules["tracks"]["runs"] == 100
    for given, made in zip(events, everything.events, strict=True):
        assert made["Track_pt"].tolist() == made["Hit_e"].tolist() == given["Hit_e"].tolist()
    accepted = [e for e, p in zip(everything.events, everything.passed("Jets"), strict=True) if p]
    kept = bench.run("--outputs=Track_*,Hit_e", "--accepted-only")
    np.testing.assert_equal(kept.events, accepted)
    assert kept.modules["tracks"]["runs"] == len(accepted) < kept.meta["trigger"]["events"] == 100
    bench.input = kept.path
    assert (bench.run().results == kept.results).all()
    save_events(bench.folder / "none.npz", [{"Hit_e": np.float32([1])}])
    bench.input = bench.folder / "none.npz"
    assert bench.run("--outputs=*", "--accepted-only").results.shape == (0, 3)


def test_asking_for_one_product_runs_no_other_producer(bench):
    menu = """producer jets {}
        producer flags { output BATCH_SIZE as Event.flags }
        filter all = true
        path P = all"""
    flags = COUNTING.replace("Jet_pt", "Track_pt")
    decisions = bench.write(menu, random_hits(5), jets=COPIERS["jets"], flags=flags).run(
        "--outputs=Jet_*"
    )
    assert decisions.modules["jets"]["runs"] == 5 and decisions.modules["flags"]["runs"] == 0


def test_a_run_takes_some_of_the_events(bench):
    whole = bench.write(CHAIN, random_hits(200), **COPIERS).run()
    assert (bench.run("--max-events=77").results == whole.results[:77]).all()
    assert len(bench.run("--max-events=999").results) == 200
    some = bench.run("--event=1:1:150,1:1:3", "--event", "1:1:4")
    assert [event["Event_number"][0] for event in some.events] == [3, 4, 150]
    assert (some.results == whole.results[[2, 3, 149]]).all()
    assert "there is no event 1:2:3 in the input" in bench.refusal("--event=1:2:3")
    assert "that --max-events lets" in bench.refusal("--event=1:1:9", "--max-events=8")
    assert "no output 'Jet'; end it in _*" in bench.refusal("--outputs=Jet")
    assert "'1:3' is not RUN:LUMI:NUMBER" in bench.refusal("--event=1:3")
    lines = bench.call("run", bench.model, bench.input, "--max-events=2").stdout.splitlines()
    assert lines[0].endswith(f",Tracked,Jets,Quiet,{STATUS_PATH}") and len(lines) == 3


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_a_served_menu_gives_the_same_results_and_tally(bench, protocol):
    local = bench.write(CHAIN + "keep Track", random_hits(80), **COPIERS).run("--accepted-only")
    with Server(bench.models, program=CONCH_WITH_PROBE) as server:
        address = f"--server={protocol}://{getattr(server, protocol)}"
        served = bench.run(address, "--accepted-only", model="hlt")
        assert bench.call("run", "hlt", address, "--show-config").stdout == bench.show()
    np.testing.assert_equal(served.events, local.events)
    for side in (served, local):
        for module in side.modules.values():
            del module["seconds"]
    assert served.meta == local.meta


def test_a_remote_producer_says_where_it_ran(bench):
    events = random_hits(50)
    local = bench.write(CHAIN, events, **COPIERS).run("--outputs=*")
    with Server(bench.models, program=CONCH_WITH_PROBE) as server:
        remote = CHAIN.replace("tracks {}", f"tracks {{ server grpc://{server.grpc} }}")
        decisions = bench.write(remote).run("--outputs=*")
        assert "'mode' cannot be set on a server" in bench.refusal("--set=tracks.mode=late")
    np.testing.assert_equal(decisions.events, local.events)
    assert decisions.modules["tracks"]["devices"] == ["remote-cpu"]
    assert decisions.meta["device"] == "cpu,remote-cpu"
    assert "menu.hlt: line 3: model 'tracks'" in bench.refusal()
