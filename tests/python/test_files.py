"""ROOT and Parquet files, written and read back by uproot and pyarrow, one or many at a time."""

import decimal
import os
import shutil
import signal
import subprocess
import threading
import time

import awkward as ak
import conch
import distributed
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import uproot
import xgboost
from conch import _formats, _steps
from support.onnx_graphs import parse
from support.paths import CONCH

pytestmark = pytest.mark.filterwarnings("ignore:both sides ran on the same device")
RANDOM = np.random.default_rng(2)
FEATURES = ["Jet_pt", "Jet_eta", "met"]


def train(trees=9):
    table = pd.DataFrame(np.random.default_rng(3).normal(size=(300, 3)), columns=FEATURES)
    return xgboost.XGBRegressor(n_estimators=trees, n_jobs=1).fit(table, table.sum(axis=1))


@pytest.fixture(scope="module")
def live():
    return train()


def jets(events):
    counts = RANDOM.integers(0, 4, events)
    pt, eta = (ak.unflatten(RANDOM.normal(size=counts.sum()).astype("f4"), counts) for _ in "ab")
    met = RANDOM.normal(size=events)
    return ak.Array({"event": np.arange(events), "met": met, "Jet": ak.zip({"pt": pt, "eta": eta})})


def scores_of(live, events):
    columns = ak.broadcast_arrays(events.Jet.pt, events.Jet.eta, events.met)
    rows = np.stack([np.asarray(ak.flatten(each)) for each in columns], axis=1)
    return ak.unflatten(live.predict(rows), ak.num(events.Jet)).tolist()


def save(path, events, kind="tree"):
    if path.suffix == ".parquet":
        ak.to_parquet(events, path, row_group_size=1 << 16)
        return path
    if path.suffix == ".npz":
        arrays = {name: events[name] for name in events.fields if name != "Jet"}
        for field in events.Jet.fields:
            arrays[f"Jet_{field}"] = ak.flatten(events.Jet[field])
            arrays[f"Jet_{field}.offsets"] = np.append(0, np.cumsum(ak.num(events.Jet)))
        np.savez(path, **arrays)
        return path
    with uproot.recreate(path) as file:
        fields = {name: events[name] for name in events.fields}
        if kind == "ntuple":
            file.mkrntuple("Events", events)
        else:
            file.mktree("Events", {name: each.type.content for name, each in fields.items()})
            for start in range(0, len(events), 1 << 16):
                file["Events"].extend(
                    {k: each[start : start + (1 << 16)] for k, each in fields.items()}
                )
    return path


def read(path, name):
    if path.suffix == ".root":
        with uproot.open(path) as file:
            return file["Events"][name].array().tolist()
    table = ak.from_parquet(path)
    return table[name if name in table.fields else tuple(name.split("_", 1))].tolist()


@pytest.mark.parametrize("count", [0, 1, 3000])
@pytest.mark.parametrize("into", ["root", "parquet"])
@pytest.mark.parametrize("source", ["tree.root", "ntuple.root", "table.parquet", "arrays.npz"])
def test_each_jet_gets_its_score(tmp_path, monkeypatch, live, source, into, count):
    monkeypatch.setattr(_steps, "STEP_BYTES", 40_000)
    events, out = jets(3000)[:count], tmp_path / f"out.{into}"
    path = save(tmp_path / source, events, source.split(".")[0])
    assert conch.run_file(conch.load(live), path, out, keep=["event", "Jet_p*"]) == count
    assert read(out, "output__0") == (scores_of(live, events) if count else [])
    assert (
        read(out, "event") == list(range(count)) and read(out, "Jet_pt") == events.Jet.pt.tolist()
    )


@pytest.mark.parametrize(("name", "suffix"), [("pixel", "root"), ("hlt", "parquet")])
def test_events_give_what_the_program_gives(tmp_path, python, models, events_file, name, suffix):
    expected, source, out = tmp_path / "expected.npz", f"in.{suffix}", f"out.{suffix}"
    subprocess.run([CONCH, "run", models / name, events_file, "-o", expected], check=True)
    conch.run_file(conch.load(models / "hcal"), events_file, tmp_path / source, keep=["[EHP]*"])
    python("-m", "conch", "run", models / name, source, "-o", out)
    assert "dentical" in python("-m", "conch", "compare", expected, out).stdout


def test_arrows_own_lists_go_into_a_tree(tmp_path, live):
    events = jets(20)
    table = pyarrow.Table.from_pylist(events.tolist())
    table = table.append_column("w[0]", [[[1.0, None]] * 20])
    pyarrow.parquet.write_table(table, tmp_path / "in.parquet")
    keep = "Jet_*,w[0]"
    conch.run_file(conch.load(live), tmp_path / "in.parquet", tmp_path / "out.parquet", keep=keep)
    conch.run_file(conch.load(live), tmp_path / "in.parquet", tmp_path / "out.root", keep="Jet_*")
    assert ak.from_parquet(tmp_path / "out.parquet")["w[0]"].tolist() == [[1, None]] * 20
    with uproot.open(tmp_path / "out.root") as file:
        assert file["Events/Jet_pt"].array().tolist() == events.Jet.pt.tolist()
        assert file["Events/nJet"].array().tolist() == ak.num(events.Jet).tolist()


@pytest.mark.parametrize("suffix", [".root", ".parquet"])
def test_a_collections_layout_is_that_of_the_first_step(tmp_path, suffix):
    path, kind = str(tmp_path / f"out{suffix}"), _formats.for_writing(f"out{suffix}")
    unlike = {"Jet_pt": ak.Array([[1.0]]), "Jet_hits": ak.Array([[2, 3]])}
    alike = {"Jet_pt": ak.Array([[4.0]]), "Jet_hits": ak.Array([[5]])}
    kind.write(path, [unlike, alike, alike], dict, "Events")
    assert conch.compare(
        path, ak.Array({"Jet_pt": [[1.0], [4.0], [4.0]], "Jet_hits": [[2, 3], [5], [5]]})
    )
    with pytest.raises(conch.InvalidError, match=r"'Jet_\*' have equal lengths at first"):
        kind.write(path, [alike, unlike], dict, "Events")


def test_a_column_with_a_dot_in_its_name_is_read_in_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(_steps, "STEP_BYTES", 80)
    path = str(tmp_path / "in.parquet")
    pd.DataFrame({"Jet.PT": np.zeros(40)}).to_parquet(path)
    assert len(list(_formats.for_reading(path).read(path, list, None))) == 4


@pytest.mark.parametrize("columns", ["y,x", "y,y"])
def test_columns_may_repeat_or_have_the_inputs_name(tmp_path, columns):
    graph = "(float[n,m] x) => (float[n,m] out) { out = Neg(x) }"
    (tmp_path / "g.onnx").write_bytes(parse(graph).SerializeToString())
    table = pd.DataFrame(RANDOM.random((5, 2), np.float32), columns=["x", "y"])
    table.to_parquet(tmp_path / "in.parquet")
    model = conch.load(tmp_path / "g.onnx")
    conch.run_file(model, tmp_path / "in.parquet", tmp_path / "out.npz", columns=columns)
    assert np.array_equal(np.load(tmp_path / "out.npz")["out"], -table[columns.split(",")])


@pytest.mark.parametrize("element", ["float", "float16"])
@pytest.mark.parametrize("kind", [np.float64, np.int64])
def test_a_files_numbers_are_rounded_as_the_program_rounds_them(tmp_path, element, kind):
    graph = tmp_path / "g.onnx"
    text = f"({element}[n, 2] x) => ({element}[n, 2] y) {{ y = Identity(x) }}"
    graph.write_bytes(parse(text).SerializeToString())
    rows = (RANDOM.random((50, 2)) * (2**30 if element == "float" else 60000)).astype(kind)
    np.savez(tmp_path / "in.npz", x=rows)
    pd.DataFrame(rows, columns=[*"ab"]).to_parquet(tmp_path / "in.parquet")
    subprocess.run([CONCH, "run", graph, tmp_path / "in.npz", "-o", tmp_path / "c.npz"], check=True)
    for source in "in.npz", "in.parquet":
        conch.run_file(conch.load(graph), tmp_path / source, tmp_path / "out.npz")
        assert conch.compare(tmp_path / "c.npz", tmp_path / "out.npz").verdict == "identical"
    pd.DataFrame({"a": [np.inf], "b": [1e300]}).to_parquet(tmp_path / "in.parquet")
    with pytest.raises(ValueError, match=r"column 'b' has 1e\+300, too large for float"):
        conch.run_file(conch.load(graph), tmp_path / "in.parquet", tmp_path / "out.npz")


@pytest.mark.parametrize("suffix", ["root", "parquet", "npz"])
def test_a_result_says_what_made_it_as_the_programs_does(tmp_path, models, events_file, suffix):
    expected, out = str(tmp_path / "expected.npz"), str(tmp_path / f"out.{suffix}")
    subprocess.run([CONCH, "run", models / "hcal", events_file, "-o", expected], check=True)
    conch.run_file(conch.load(models / "hcal"), events_file, out)
    meta = _formats.for_reading(out).read_meta(out)
    assert meta == _formats.for_reading(expected).read_meta(expected) and meta["input"]


def test_words_come_out_as_the_program_gives_them(tmp_path):
    graph, source, expected = tmp_path / "g.onnx", tmp_path / "in.npz", tmp_path / "c.npz"
    graph.write_bytes(
        parse("(string[n, 2] x) => (string[n, 2] y) { y = Identity(x) }").SerializeToString()
    )
    np.savez(source, x=[["Zürich", ""], ["Bern", "Zug"]])
    subprocess.run([CONCH, "run", graph, source, "-o", expected], check=True)
    for name in "out.npz", "out.parquet":
        conch.run_file(conch.load(graph), source, tmp_path / name)
        assert conch.compare(expected, tmp_path / name).verdict == "identical"


@pytest.mark.parametrize(
    ("value", "suffix", "message"),
    [
        (pd.Timestamp("2020-01-01"), "root", "column 'odd' holds datetime64"),
        (np.float16(1), "root", "column 'odd' holds float16"),
        (["a", None], "npz", "'odd' has missing values, and is not of numbers"),
    ],
)
def test_a_column_that_the_output_cannot_hold_is_named(tmp_path, live, value, suffix, message):
    source = tmp_path / "in.parquet"
    pd.DataFrame(np.ones((2, 3)), columns=FEATURES).assign(odd=value).to_parquet(source)
    with pytest.raises(conch.InvalidError, match=message):
        conch.run_file(conch.load(live), source, tmp_path / f"out.{suffix}", keep="odd")


def test_flags_that_are_repeated_add_up(tmp_path, python, models, events_file):
    (tmp_path / "none").mkdir()
    flags = [f"--model-repository={folder}" for folder in (models, "none")]
    flags += ["--outputs=HcalHit_id", "--outputs=HcalHit_time", "--keep=*_run", "--keep=*_lumi"]
    python("-m", "conch", "run", "hcal", events_file, "-o", "out.root", *flags)
    with uproot.open(tmp_path / "out.root") as file:
        found = set(file["Events"].keys())
    assert found == {"nHcalHit", "HcalHit_id", "HcalHit_time", "Event_run", "Event_lumi"}
    absent = python("-m", "conch", "run", "absent", events_file, "-o", "out.root", *flags, status=2)
    assert "'absent'" in absent.stderr


def test_columns_may_have_other_names(tmp_path, live):
    table = pd.DataFrame(RANDOM.normal(size=(50, 4)), columns=[*"abcd"])
    table.loc[3, "b"] = None
    table.to_parquet(tmp_path / "in.parquet")
    conch.run_file(
        conch.load(live), tmp_path / "in.parquet", tmp_path / "out.parquet", columns=[*"dba"]
    )
    found = pd.read_parquet(tmp_path / "out.parquet").output__0
    assert np.array_equal(found, live.predict(table[[*"dba"]].to_numpy()))


@pytest.mark.parametrize("index", [None, "id"])
def test_a_frames_index_is_no_feature(tmp_path, index):
    table = pd.DataFrame(RANDOM.normal(size=(50, 3)), RANDOM.permutation(50), [*"abc"])
    live = xgboost.XGBRegressor(n_estimators=3, n_jobs=1).fit(table.to_numpy(), table.c)
    model, source, out = conch.load(live), tmp_path / "in.parquet", tmp_path / "out.npz"
    table.rename_axis(index).to_parquet(source)
    conch.run_file(model, source, out, keep=index)
    assert np.array_equal(np.load(out)["output__0"], live.predict(table.to_numpy()))
    table[["a", "b"]].rename_axis(index).to_parquet(source)
    with pytest.raises(conch.InvalidError, match="there are 2"):
        conch.run_file(model, source, out)


def test_a_column_of_decimals_matters_only_if_it_is_wanted(tmp_path, live):
    table = pd.DataFrame(np.ones((2, 3)), columns=FEATURES).assign(price=decimal.Decimal("1.5"))
    table.to_parquet(tmp_path / "in.parquet")
    arguments = conch.load(live), tmp_path / "in.parquet", tmp_path / "out.npz"
    assert conch.run_file(*arguments) == 2
    with pytest.raises(conch.InvalidError, match="column 'price' has the type decimal"):
        conch.run_file(*arguments, keep="*")


@pytest.mark.parametrize("suffix", ["root", "parquet"])
def test_a_name_may_have_a_colon(tmp_path, monkeypatch, live, suffix):
    monkeypatch.chdir(tmp_path)
    os.mkdir("at-12:30")
    os.rename(save(tmp_path / f"in.{suffix}", jets(3)), f"at-12:30.{suffix}")
    assert conch.run_file(conch.load(live), f"at-12:30.{suffix}", f"at-12:30/out.{suffix}") == 3


@pytest.mark.full
@pytest.mark.parametrize("suffix", ["root", "parquet", "npz"])
def test_memory_does_not_grow_with_the_file(tmp_path, python, live, suffix):
    live.save_model(tmp_path / "model.json")
    script = f"""import conch, conch._steps, re
conch._steps.STEP_BYTES = 4 << 20
conch.run_file(conch.load("model.json"), "in.{suffix}", "out.{suffix}")
assert conch.compare("in.{suffix}", "in.{suffix}")
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])"""
    peaks = []
    for events in jets(400_000), jets(2_400_000):
        save(tmp_path / f"in.{suffix}", events)
        peaks.append(int(python("-c", script).stdout) * 1024)
    assert peaks[1] - peaks[0] < events.nbytes / 3


@pytest.mark.parametrize("suffix", ["root", "parquet", "npz"])
def test_a_bad_file_is_named_and_leaves_no_output(tmp_path, live, suffix):
    model, out = conch.load(live), tmp_path / "out" / f"out.{suffix}"
    out.parent.mkdir()
    path = save(tmp_path / f"in.{suffix}", jets(5000))
    good = path.read_bytes()
    with pytest.raises(ValueError, match="would overwrite"):
        conch.run_file(model, path, path)
    with pytest.raises(ValueError, match="no column 'rho' to keep"):
        conch.run_file(model, path, out, keep="rho")
    with pytest.raises(FileNotFoundError, match=f"^{tmp_path}/absent/"):
        conch.run_file(model, path, tmp_path / "absent" / out.name)
    for content in b"", b"<html>", good[: len(good) // 2], good[:4] + bytes(len(good)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"^{path}: "):
            conch.run_file(model, path, out)
    with pytest.raises(ValueError, match=f"^{path}: there is no column 'met'"):
        conch.run_file(model, save(path, jets(3)[["Jet"]]), out)
    assert not os.listdir(out.parent)


def test_the_program_alone_says_what_reads_these(tmp_path, models):
    for name in "in.root", "in.parquet":
        command = [CONCH, "run", models / "iris", save(tmp_path / name, jets(3))]
        assert "Python package" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as local, distributed.Client(local) as client:
        yield client


def test_a_rerun_skips_only_what_is_finished_and_unchanged(tmp_path, cluster, live, capsys):
    sources = [save(tmp_path / f"{i}.parquet", jets(100)) for i in range(6)]
    good, out = sources[2].read_bytes(), tmp_path / "out"
    sources[2].write_bytes(good[:-9])

    def run(model=live, **options):
        report = conch.run_dataset(
            conch.load(model), tmp_path / "*.parquet", out, cluster=cluster, **options
        )
        return sorted(os.path.basename(path)[0] for path in report.written)

    loads = len(cluster.get_events("conch"))
    with pytest.raises(
        conch.DatasetError, match=f"1 of 6 files failed:\n{sources[2]}: "
    ) as failure:
        run(progress=True)
    assert len(failure.value.report.written) == len(os.listdir(out)) == 5
    assert "6 of 6 files, 0 skipped, 1 failed" in capsys.readouterr().err
    assert 1 <= len(cluster.get_events("conch")) - loads <= 2
    sources[2].write_bytes(good)
    assert run() == ["2"]
    save(sources[0], jets(7))
    (out / "4.parquet").write_bytes(b"PAR1")
    assert run() == ["0", "4"]
    assert run() == []
    assert len(run(keep="event")) == len(run(train(10), keep="event")) == 6
    assert read(out / "5.parquet", "output__0") == scores_of(train(10), ak.from_parquet(sources[5]))


def test_a_change_to_a_triggers_producer_is_a_change(tmp_path, cluster, models, events_file):
    shutil.copytree(models, tmp_path / "models")

    def written():
        hlt = conch.load(tmp_path / "models/hlt")
        return len(conch.run_dataset(hlt, events_file, tmp_path / "out", cluster=cluster).written)

    assert [written(), written()] == [1, 0]
    with open(tmp_path / "models/hcal/config.pbtxt", "a") as config:
        config.write("max_batch_size: 8\n")
    assert written() == 1


def test_a_killed_worker_makes_no_difference(tmp_path, cluster, models):
    for run in range(24):
        (tmp_path / f"run{run}").mkdir()
        conch.simulate(
            8, pileup=5, detectors="hcal", seed=run, output=tmp_path / f"run{run}/in.npz"
        )
    out, victim = tmp_path / "out", next(iter(cluster.run(os.getpid).values()))
    finished_at_the_kill = []

    def kill_midway():
        while len(list(out.glob("*/in.root"))) < 3:
            time.sleep(0.002)
        os.kill(victim, signal.SIGKILL)
        finished_at_the_kill.append(len(list(out.glob("*/in.root"))))

    threading.Thread(target=kill_midway, daemon=True).start()
    hcal = conch.load(models / "hcal")
    report = conch.run_dataset(hcal, tmp_path / "run*/in.npz", out, cluster=cluster, format="root")
    assert finished_at_the_kill[0] < 24 and victim not in cluster.run(os.getpid).values()
    assert len(report.written | report.skipped) == len([*out.glob("*/*")]) == 24
    for source, result in (report.written | report.skipped).items():
        subprocess.run(
            [CONCH, "run", models / "hcal", source, "-o", tmp_path / "one.npz"], check=True
        )
        assert conch.compare(tmp_path / "one.npz", result).verdict == "identical"


def test_the_command_starts_its_own_workers(tmp_path, python, live):
    live.save_model(tmp_path / "model.json")
    events = jets(40)
    save(tmp_path / "a.root", events)
    words = "-m", "conch", "dataset", "model.json", "*.root", "-o", "out", "--format=parquet"
    assert python(*words).stdout == "1 files written, 0 finished already\n"
    assert read(tmp_path / "out/a.parquet", "output__0") == scores_of(live, events)
    assert "over a source" in python(*words[:6], ".", status=2).stderr
