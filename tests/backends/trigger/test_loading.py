"""What a menu may look like, how a wrong one is refused, and modifiers."""

import random
import re

import numpy as np
import pytest
from support.menus import STATUS_PATH, menu_model

COPY = """backend: "probe" max_batch_size: 8
    input { name: "Hit_e" data_type: TYPE_FP32 dims: -1 allow_ragged_batch: true }
    output { name: "Jet_pt" data_type: TYPE_FP32 dims: -1 }"""
TABLE = """backend: "probe" max_batch_size: 8
    input { name: "x" data_type: TYPE_FP32 dims: 2 }
    output { name: "y" data_type: TYPE_FP32 dims: 2 }"""
START = "producer jets { model copy }\nfilter some = any(Jet)\npath Some = some\n"  # lines 2 to 4


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("filter f = 1 +", 5, "expected a number, a name or '(' after '+'"),
        ("filter f = (1 < 2", 5, "expected ')' after '2'"),
        ("filter f = 1 < 2 3", 5, "expected the end of the statement, found '3'"),
        ("filter f = count(Jet) = 2", 5, "write '==' to compare"),
        ("filter f = 5GeV > 1", 5, "expected a number, found '5GeV'"),
        ("filter f = some && some", 5, "found '&'; write 'and'"),
        ("filter f = any(Jet where pt > 1 || pt < 0)", 5, "found '|'; write 'or'"),
        ("path P = !some", 5, "found '!'; write 'not'"),
        ("filter f = 2**3 > 1", 5, "a power is x^2"),
        ("filter f = some // why", 5, "a comment starts with '#'"),
        ("filter f = any(Jet where pt > 5 GeV)", 5, "numbers have no units"),
        ("value dr = 0.4", 5, "'dr' has a meaning of its own"),
        ("value " + "x" * 256 + " = 1", 5, "a name has at most 255 characters"),
        ("field Jet.x = 1; filter f = Jet.x > 1", 5, "say which, as in max(x of Jet)"),
        ("collection C = Jet where true; value v = C.pt", 5, "say which, as in max(pt of C)"),
        ("field Jet.x = 1; keep Jet.x", 5, "'Jet_x' is a field; only what producers make"),
        ("filter f = 1 ≥ 2", 5, "'≥' is not ASCII"),
        ("filter f 1 < 2", 5, "expected '=', found '1'"),
        ("filtre f = true", 5, "expected a statement, such as 'filter', found 'filtre'"),
        ("\n\nfilter f = true and\n    nonsense", 8, "there is no value 'nonsense'"),
        ("filter f = any(Jets)", 5, "there is no collection 'Jets'; is it 'Jet'?"),
        ("filter f = any(Jet where pT > 1)", 5, "there is no field 'pT' in Jet; is it 'pt'?"),
        ("filter f = Jet.pt > 1", 5, "say which, as in max(pt of Jet)"),
        ("filter f = median(1) > 1", 5, "there is no function 'median'"),
        ("filter f = sum(Jet) > 1", 5, "write it as in sum(pt of Track)"),
        ("filter f = count(Jet)", 5, "a filter takes a condition, but is given a number"),
        ("filter f = some + 1 > 0", 5, "'+' takes a number, but is given a condition"),
        ("filter f = 1 and some", 5, "'and' takes a condition, but is given a number"),
        ("filter f = any(Jet where pt)", 5, "'where' takes a condition"),
        ("filter f = Some", 5, "'Some' is a path, not a number or a condition"),
        ("filter f = any(Jet within 1)", 5, "'within' needs an object at the centre"),
        ("filter f = any(Jet where any(Jet within 1))", 5, "there is no field 'eta' in Jet"),
        ("filter f = any(Jet where pt[1] > 0)", 5, "needs an index from [0] to [0]"),
        ("value a = b\nvalue b = a", 6, "a cycle: this needs value 'a' of line 5"),
        ("field Jet.x = x + 1", 5, "a cycle"),
        ("collection C = C where true", 5, "a cycle"),
        ("collection Jet = Hit where true", 5, "there is a collection 'Jet' already"),
        ("field Jet.pt = 1", 5, "there is a tensor 'Jet_pt' already"),
        ("value Event_run = 1; value v = Event_run", 5, "both a tensor and the value of line 5"),
        ("field x = 1", 5, "a field is named as in Track.isolation"),
        ("value some = 1", 5, "'some' stands in line 3 already"),
        ("path P = same", 5, "there is no filter 'same'; is it 'some'?"),
        ("path P = some some", 5, "expected ',', found 'some'"),
        ("path P =", 5, "expected a name after '='"),
        ("path P = not jets", 5, "'jets' is a producer, not a filter"),
        (f"path {STATUS_PATH} = some", 5, "every menu gets 'Status_OnGPU' by itself"),
        ("prescale Sume = 2", 5, "there is no path 'Sume'"),
        ("prescale Some = -2", 5, "expected a whole number"),
        ("keep Muon", 5, "there is no product 'Muon'"),
        ("input A.b FLOAT", 5, "expected a type such as FP32"),
        ("input Hit.e INT32", 2, "input 'Hit_e' takes FP32 [-1], but 'Hit_e' is INT32 [-1]"),
        ("producer p { model absent }", 5, "there is no model 'absent'"),
        ("producer p { model ../copy }", 5, "'../copy' is not a model's name"),
        ("producer p { model hlt }", 5, "a cycle: model 'hlt' needs itself"),
        ("producer p { model copy; version 7 }", 5, "copy/7"),
        ("producer p { model copy }", 5, "producer 'jets' makes 'Jet_pt' too"),
        ("producer p {\n model copy\n offlaod }", 7, "found 'offlaod'"),
        ("producer p { model copy", 5, "the '{' of 'p' is not closed"),
        ("producer p { model copy; fallback }", 5, "need a 'server'"),
        ("producer p { model copy; prefix B; input Hit_e = BJet.pt }", 5, "a cycle"),
        ("producer p { model copy; prefix B; input e = Jet.pt }", 5, "has no input 'e'"),
        ("producer table { input x = [1, 2] }", 5, "name a result, as in 'output y as"),
        ("producer table { input x = [1]; output y as A.y }", 5, "given rows of 1 numbers"),
        ("producer table { for each Jet; input x = [pt, y[0]]; output y as Jet.y }", 5, "a cycle"),
        ("producer table { for each Jet; input x = [1, 2]; output y as Hit.y }", 5, "field of Jet"),
        ("filter f = " + "(" * 5000 + "true", 5, "nests at most 48 deep"),
        ("filter f = " + "-" * 5000 + "1 < 0", 5, "nests at most 48 deep"),
        ("filter f = 0" + " + 1" * 5000 + " < 0", 5, "chains over 256 operations"),
        ("".join(f"value v{i} = v{i + 1};" for i in range(999)), 5, "at most 64 deep"),
        (
            "collection C0 = Jet where true;"
            + "".join(f"collection C{i + 1} = C{i} where true;" for i in range(99)),
            5,
            "at most 64 deep",
        ),
        (
            "collection C0 = Jet where true;"
            + "".join(
                f"collection B{i} = Jet where count(C{i}){' + 1' * 200} > 0;"
                f"collection C{i + 1} = B{i} where true;"
                for i in range(2)
            ),
            5,
            "chains over 256 operations",
        ),
        ("filter f = " + "any(Jet where " * 4 + "true" + ")" * 4, 5, "nest at most 3 deep"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_wrong_menu_fails_to_load_with_its_line(bench, text, line, message):
    refusal = bench.write(START + text, copy=COPY, table=TABLE).refusal()
    assert f"menu.hlt: line {line}: " in refusal and message in refusal


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a menu starts with 'menu format 1'"),
        ("menu format 2", "the menu has format 2, and this conch reads format 1"),
        ("menu format 1", "the menu has no path"),
        ("menu format 1\n\0", "line 2: a control character"),
    ],
)
def test_a_file_that_is_no_menu_is_refused(bench, text, message):
    bench.write("")
    (bench.model / "1" / "menu.hlt").write_text(text)
    assert message in bench.refusal()


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode("cp1252"),
        lambda text: text.replace(" = ", "\u00a0=\t").encode("utf-16"),
    ],
)
def test_a_menu_reads_the_same_however_it_was_saved(bench, encode):
    bench.write(START + "# Größe\n", copy=COPY)
    clean, file = bench.show(), bench.model / "1" / "menu.hlt"
    file.write_bytes(encode(file.read_text()))
    assert bench.show() == clean
    file.write_bytes(encode(menu_model(START + "\nfilter f = x")["1/menu.hlt"]))
    assert "line 6: " in bench.refusal()


def test_the_largest_and_the_deepest_menu_load(bench):
    filters = "".join(f"filter f{i} = true\n" for i in range(10000, 26000))
    paths = "".join(f"path P{i} = f25999" + ", f25998" * 2000 + "\n" for i in range(20))
    deep = "".join(f"value v{i} = {'(' * 47}v{i + 1}{')' * 47}\n" for i in range(63))
    bench.write(filters + paths + deep + "value v63 = 1", [{}])
    assert bench.run().deciders("P19") == [2000]


def test_a_bare_menu_finds_its_producers_even_one_of_its_own_name(bench):
    bench.write(START, EVENTS, copy=COPY)
    assert all(bench.run(model=bench.model / "1" / "menu.hlt").passed("Some"))
    file = (bench.model / "1" / "menu.hlt").rename(bench.models / "copy.hlt")
    assert all(bench.run(model=file).passed("Some"))


MENU = """producer jets {
        model copy
        set delay_us = 0
    }
    producer spare { model copy; prefix Spare }
    value cut = 5
    filter hard = any(Jet where
                      pt > cut)
    path Hard = hard
    path Rare = hard
    prescale Rare = 0

    modifier gpu { offload jets }
    modifier low { value cut = 1 }
    modifier high { value cut = 9 }
    modifier slow { set jets.delay_us = 10 }
    modifier open { prescale Rare = 1; path Soft = not hard }
    modifier lean { remove Rare }
    modifier same { value cut = 5; set jets.delay_us = 0 }
    modifier idle { offload spare; value unused = 1 }
    modifier empty {}
    modifier typo { offload jest }
    modifier tidy { remove unused_cut }
    value unused_cut = 7
"""
EVENTS = [{"Hit_e": np.float32([energy])} for energy in (0.5, 3, 7)]


def test_modifiers_combine_and_are_recorded(bench):
    plain = bench.write(MENU, EVENTS, copy=COPY).run()
    assert plain.passed("Hard") == [False, False, True] and not any(plain.passed("Rare"))
    changed = bench.run("--modifier=low,open", "--modifier", "slow")
    assert changed.paths == ["Hard", "Rare", "Soft", STATUS_PATH]
    assert changed.passed("Rare") == [False, True, True] and changed.passed("Soft")[0]
    assert changed.meta["trigger"]["modifiers"] == ["low", "open", "slow"]
    assert changed.meta["menu_hash"] != plain.meta["menu_hash"]
    assert bench.run("--set=modifiers=lean").paths == ["Hard", STATUS_PATH]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("GPU", "there is no modifier 'GPU'; the menu has gpu, low, high"),
        ("same", "modifier 'same' changes nothing"),
        ("idle", "modifier 'idle' changes nothing that runs"),
        ("tidy", "modifier 'tidy' changes nothing that runs"),
        ("empty", "modifier 'empty' changes nothing"),
        ("low,low", "modifier 'low' changes nothing"),
        ("high,low", "modifiers 'low' and 'high' disagree about 'cut'"),
        ("typo", "line 23: there is no producer 'jest'"),
    ],
)
def test_a_modifier_that_does_not_apply_is_an_error(bench, names, message):
    assert message in bench.write(MENU, copy=COPY).refusal("--modifier", names)


def test_a_modifier_may_change_only_an_input(bench):
    menu = """input Hit.e FP32; input Hit.time FP32
        filter early = any(Hit where e < 1); path Early = early
        modifier wide { input Hit.e FP64 }
        modifier idle { input Hit.time FP64 }"""
    assert "input Hit.e FP64  # by modifier wide\n" in bench.write(menu).show("--modifier=wide")
    assert "modifier 'idle' changes nothing that runs" in bench.refusal("--modifier=idle")


def test_a_modifier_needs_a_menu(bench):
    bench.write(MENU, copy=COPY)
    for words in (
        ["run", bench.models / "copy", "--show-config"],
        ["bench", bench.models / "copy"],
    ):
        done = bench.call(*words, "--modifier=gpu")
        assert done.returncode == 2 and "modifier 'gpu' changes nothing" in done.stderr
    (bench.models / "hlt").rename(bench.folder / "away")
    done = bench.call(
        "serve", "--model-repository", bench.models, "--modifier=gpu", "--show-config"
    )
    assert done.returncode == 1 and "modifier 'gpu' changes nothing" in done.stdout + done.stderr


def test_the_menu_that_is_shown_is_the_one_that_runs(bench):
    flags = ["--modifier=low,open,gpu", "--device=cpu", "--set=jets.delay_us=3"]
    shown = bench.write(MENU, EVENTS, copy=COPY).show(*flags)
    assert "value cut = 1  # by modifier low\n" in shown and "modifier high" not in shown
    assert (
        'jets {  # runs on cpu\n    model copy\n    set delay_us = "3"\n    offload  # by' in shown
    )
    modified = bench.run(*flags)
    (bench.model / "1" / "menu.hlt").write_text(shown)
    again = bench.run("--device=cpu")
    assert (again.results == modified.results).all()
    assert again.meta["menu_hash"] == modified.meta["menu_hash"]


def test_an_offload_that_goes_nowhere_is_never_silent(bench):
    no_gpu = {"CUDA_VISIBLE_DEVICES": "", "OCL_ICD_VENDORS": str(bench.folder)}
    stranded = bench.write(MENU, EVENTS, copy=COPY).run("--modifier=gpu", **no_gpu)
    assert "no GPU is usable, so these run on the CPU: jets" in stranded.log
    assert not any(stranded.passed(STATUS_PATH)) and stranded.meta["device"] == "cpu"
    assert "is --modifier gpu missing?" in bench.run("--device=opencl").log
    assert "no cuda device" in bench.refusal("--modifier=gpu", "--device=cuda", **no_gpu)
    for flags in (["--modifier=gpu"], ["--modifier=gpu", "--device=cpu"], ["--devices=cpu,opencl"]):
        done = bench.call("compare", *flags, bench.model, bench.input, **no_gpu)
        assert done.returncode == 2 and "no producer ran on a device" in done.stderr
    done = bench.call("compare", bench.run().path, stranded.path)
    assert done.returncode == 0 and "may prove nothing" in done.stderr
    done = bench.call("compare", "--modifier=low", bench.model, bench.input)
    assert done.returncode == 1 and "may prove nothing" not in done.stderr
    assert re.search(r"Hard +3 +1 +2 +\+1 +- +-", done.stdout), done.stdout


def test_no_mangled_menu_crashes(bench):
    bench.write(MENU, EVENTS, copy=COPY)
    file, rng = bench.model / "1" / "menu.hlt", random.Random(1)
    tokens = re.findall(r"\w+|\s+|.", file.read_text())
    for _ in range(150):
        mangled = list(tokens)
        for _ in range(rng.randint(1, 3)):
            mangled[rng.randrange(6, len(tokens))] = rng.choice([*tokens, "", "[", "|", '"', "of"])
        file.write_text("".join(mangled))
        done = bench.call(
            "run", bench.model, bench.input, "--modifier=open,slow,gpu", "--device=cpu"
        )
        assert done.returncode == 0 or (done.returncode == 2 and "menu.hlt: " in done.stderr), done
