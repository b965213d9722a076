"""What `conch run` writes, and that it leaves a whole file or none."""

import csv
import io
import json
import os
import pty
import resource
import signal
import stat
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.paths import BUILD, CONCH_WITH_PROBE

FORMATS = ["csv", "tsv", "json", "jsonl", "npy", "npz"]
FILE_KINDS = ["nameless", "hidden name"]
MANY_ROWS = b"1.5,2.5\n" * 400_000


@pytest.fixture(params=FILE_KINDS)
def environment(request):
    """As on a local disk, and as on a file system without O_TMPFILE."""
    if request.param == "nameless":
        return None
    shim = str(BUILD / "tests" / "libno_tmpfile.so")
    return os.environ | {"LD_PRELOAD": shim, "ASAN_OPTIONS": "verify_asan_link_order=0"}


@pytest.fixture
def results(conch):
    """A folder with one older file, which must be all that is there afterwards."""
    folder = conch.folder / "results"
    folder.mkdir()
    (folder / "old").write_text("precious")
    return folder


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("kind, dtype", [("FP32", "f4"), ("FP64", "f8")])
def test_floats_are_shortest_and_read_back(conch, kind, dtype):
    array = np.frombuffer(np.random.default_rng(0).bytes(80_000), dtype).reshape(-1, 2).copy()
    array[np.isnan(array)] = np.nan
    array[:3] = [[np.inf, -np.inf], [np.nan, -0.0], [0.1, 1e-7]]
    words = ["run", conch.table(2, kind), conch.file(array)]
    text = conch.call(*words).decode()
    assert text.startswith("out_x[0],out_x[1]\nInfinity,-Infinity\nNaN,-0.0\n0.1,1e-07\n")
    frame = pd.read_csv(io.StringIO(text))
    assert_array_equal(frame.to_numpy(dtype), array)
    assert conch.call(*words, "--format=tsv").decode() == text.replace(",", "\t")
    records = json.loads(conch.call(*words, "--format=json"), parse_constant=pytest.fail)
    assert_array_equal(
        np.array([record["out_x"] for record in records], float).astype(dtype), array
    )
    assert list(map(json.loads, conch.call(*words, "--format=jsonl").splitlines())) == records


def test_text_stays_text_in_csv(conch):
    formulas = ["=1+1", "+x", "-2", "@SUM(A1)", " =1", "\tx"]
    harmless = ["a,b", 'say "hi"', "two\nlines", "", " padded ", "a;=1"]
    model = conch.table(1, "STRING")
    config = model / "config.pbtxt"
    config.write_text(config.read_text().replace("out_x", "=cmd,x"))
    text = conch.call("run", model, conch.file(np.array(formulas + harmless))).decode()
    cells = [cell for (cell,) in csv.reader(io.StringIO(text))]
    assert cells == ["'=cmd,x", *(f"'{formula}" for formula in formulas), *harmless]


def test_ragged_entries_in_csv_are_json_cells(conch):
    path = conch.file("[[1, 2], [], [3]]")
    model = conch.echo(("x", "INT32", [-1], "allow_ragged_batch: true"))
    assert conch.call("run", model, path) == b'out_x\n"[1,2]"\n[]\n[3]\n'
    for output in ("out.csv", "out.npy"):
        conch.call("run", conch.table(-1, "INT32"), path, "-o", output, status=2)
        assert "differ in shape; write them to an .npz or JSON file" in conch.stderr


@pytest.mark.parametrize("content", ["a,b\n", "[]", np.zeros((0, 2)), np.zeros(0)], ids=repr)
def test_no_rows_give_an_empty_output(conch, content):
    model = conch.table(2)
    assert conch.values(model, content).shape == (0, 2)
    assert conch.call("run", model, "input") == b"out_x[0],out_x[1]\n"
    assert json.loads(conch.call("run", model, "input", "--format=json")) == []


@pytest.mark.parametrize("name", FORMATS)
def test_a_full_disk_keeps_the_old_file(conch, results, environment, name):
    words = ["run", conch.table(2), conch.file(MANY_ROWS), "--format", name, "-o"]

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    for output in ("results/old", "results/new"):
        conch.call(*words, output, status=2, preexec_fn=limit, env=environment)
        assert output in conch.stderr and "File too large" in conch.stderr
    assert contents(results) == {"old": "precious"}
    conch.call(*words, "/dev/full", status=2)
    assert "/dev/full: cannot write: No space left on device" in conch.stderr


def test_a_late_error_keeps_the_old_file(conch, results, environment):
    path = conch.file(MANY_ROWS + b"oops\n")
    conch.call("run", conch.table(2), path, "-o", "results/old", status=2, env=environment)
    assert contents(results) == {"old": "precious"}


@pytest.mark.parametrize(
    "environment, name",
    [
        *((file, name) for file in FILE_KINDS for name in ("SIGINT", "SIGTERM", "SIGHUP")),
        ("nameless", "SIGKILL"),
    ],
    indirect=["environment"],
)
@pytest.mark.parametrize("command", ["run", "compare"])
def test_a_signal_keeps_the_old_file(conch, results, environment, name, command):
    words = ["run", conch.table(2), "-", "-o", "results/old"]
    if command == "compare":
        words = ["compare", "-", "other.csv", "--report", "results/old"]
    number = signal.Signals[name]

    def restore():
        for each in (signal.SIGINT, signal.SIGHUP):
            signal.signal(each, signal.SIG_DFL)

    with conch.start(*words, stdin=subprocess.PIPE, env=environment, preexec_fn=restore) as process:
        process.stdin.write(MANY_ROWS)
        process.stdin.flush()
        assert len(os.listdir(results)) == (2 if environment else 1)
        process.send_signal(number)
        assert process.wait() == -number
    assert contents(results) == {"old": "precious"}


def test_a_closed_pipe_ends_quietly_even_while_input_is_awaited(conch):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with conch.start("run", conch.table(2), "-", "--threads=3", bufsize=0, **pipes) as process:
        process.stdin.write(MANY_ROWS[:600_000])
        assert process.stdout.readline() == b"out_x[0],out_x[1]\n"
        process.stdout.close()
        assert process.wait(30) == -signal.SIGPIPE
        assert process.stderr.read() == b""


def test_replacing_keeps_links_and_modes(conch, results, environment):
    words = ["run", conch.table(1), conch.file("1\n"), "-o"]
    (results / "old").chmod(0o640)
    for name in ("old", "absent"):
        link = conch.folder / f"to-{name}"
        link.symlink_to(f"results/{name}")
        conch.call(*words, link, env=environment)
        assert link.is_symlink()
    assert contents(results) == dict.fromkeys(["old", "absent"], "out_x\n1.0\n")
    assert stat.S_IMODE((results / "old").stat().st_mode) == 0o640


def test_devices_and_fifos_are_written_not_replaced(conch, results):
    words = ["run", conch.table(1), conch.file("1\n"), "-o"]
    conch.call(*words, "/dev/null")
    with (results / "old").open("a") as log:
        conch.call(*words, "/dev/stdout", stdout=log)
    assert contents(results) == {"old": "preciousout_x\n1.0\n"}
    fifo = conch.folder / "fifo.npz"
    os.mkfifo(fifo)
    with conch.start(*words, fifo):
        assert np.load(io.BytesIO(fifo.read_bytes()))["out_x"].tolist() == [[1]]
    assert fifo.is_fifo()


@pytest.mark.parametrize(
    "output, message",
    [
        ("input", "would overwrite the input"),
        ("models", "Is a directory"),
        ("absent/out.csv", "absent/out.csv: cannot write: No such file"),
        ("out.parquet", "or give --format"),
    ],
)
def test_bad_outputs(conch, output, message):
    conch.call("run", conch.table(1), conch.file("1\n"), "-o", output, status=2)
    assert message in conch.stderr


@pytest.mark.parametrize("victim", ["config.pbtxt", "1/gains.csv", "../../linked.csv"])
def test_no_file_of_the_model_is_overwritten(conch, victim):
    model, rows = conch.table(1), conch.file("1\n")
    (model / "1/gains.csv").write_text("precious")
    (model / "1/link.csv").symlink_to(conch.file("precious", "linked.csv"))
    before = (model / victim).read_text()
    for names in [[model], [model / "1"], [model.name, "--model-repository", model.parent]]:
        conch.call("run", *names, rows, "--format=csv", "-o", model / victim, status=2)
        assert "would overwrite" in conch.stderr
        report = ["--devices=cpu,cpu", "--report", model / victim]
        conch.call("compare", *names, rows, *report, status=2)
        assert "would overwrite" in conch.stderr
    assert (model / victim).read_text() == before
    conch.call("run", model, rows, "-o", model / "new.csv")


def test_the_bar_is_for_terminals_only(conch):
    model = conch.table(2, batch=40_000, parameters={"delay_us": 40_000})
    words = ["run", model, conch.file(MANY_ROWS), "-o", "out.npy", "--threads=1"]
    conch.call(*words)
    assert conch.stderr == ""
    screen, terminal = pty.openpty()
    with conch.start(*words, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError):  # how a terminal says that the other side has gone
            while True:
                shown += os.read(screen, 4096)
    os.close(screen)
    assert b"\r[===" in shown and b"% " in shown and b" left" in shown
    assert shown.endswith(b"\r\x1b[K") and b"\n" not in shown


def peak_memory(process):
    peak = 0
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                peak = int(line.split()[1]) << 10
        time.sleep(0.005)
    assert process.returncode == 0 and peak
    return peak


@pytest.mark.parametrize("form", ["csv", "json rows", "json object", "fortran", "ragged"])
def test_memory_is_bounded(conch, form):
    if b"__asan_init" in CONCH_WITH_PROBE.read_bytes():
        pytest.skip("ASan holds on to freed memory")
    rows, row = 1_000_000, b"0.123456789," * 9 + b"0.123456789"
    model = conch.echo(("x", "FP64", [-1], "allow_ragged_batch: true"))
    content = {
        "csv": lambda: (row + b"\n") * rows,
        "json rows": lambda: b"[" + b",".join([b"[" + row + b"]"] * rows) + b"]",
        "json object": lambda: b'{"x":[' + b",".join([b"[" + row + b"]"] * rows) + b"]}",
        "fortran": lambda: np.ones((rows, 10), order="F"),
        "ragged": lambda: {"x": np.ones(10 * rows), "x.offsets": np.arange(rows + 1) * 10},
    }[form]
    path = conch.file(content())
    with conch.start("run", model, path, "-o", "out.npz", "--threads=2") as process:
        assert peak_memory(process) < 45 << 20
    assert np.load(conch.folder / "out.npz")["out_x.offsets"][-1] == 10 * rows
    path.unlink()
    (conch.folder / "out.npz").unlink()
