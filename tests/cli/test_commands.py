"""The command line itself, finding models, `conch bench` and `conch devices`."""

import json
import os
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.paths import CONCH


def test_help(conch):
    overview = conch.call("--help").decode()
    commands = [line.split()[0] for line in overview.splitlines() if line.startswith("  ")]
    assert {"serve", "run", "bench", "devices"} < set(commands)
    for command in commands:
        text = conch.call(command, "--help").decode()
        assert text.startswith("Usage: ") and conch.call("help", command).decode() == text
        assert max(map(len, text.splitlines())) <= 100
    conch.call(status=2)
    assert conch.stderr == overview
    with open("/dev/full", "w") as full:
        conch.call("--help", stdout=full, status=2)


def test_under_tritons_name_it_serves(conch):
    (conch.folder / "tritonserver").symlink_to(CONCH)
    result = subprocess.run(
        [conch.folder / "tritonserver", "--help"], capture_output=True, check=True
    )
    assert b"--http-port" in result.stdout


@pytest.mark.parametrize(
    "words, message",
    [
        ("rnu", "unknown command 'rnu'; did you mean run?"),
        ("run m", "INPUT is missing"),
        ("run m i o", "unexpected argument 'o'"),
        ("run m i --treads 2", "did you mean --threads?"),
        ("run m i --threads 0", "--threads: '0' is not a whole number from 1 to 4096"),
        ("run m i --set novalue", "--set: 'novalue' is not KEY=VALUE"),
        ("run m i --device tpu", "unknown device 'tpu'"),
        ("run m i", "m: no such file or folder; a model's name needs --model-repository"),
        ("run absent.json i", "absent.json"),
        ("run absent i --model-repository models", "absent"),
        ("run models/echo1 absent.csv", "absent.csv: cannot open: No such file"),
        ("run models/echo1 models", "models: is a folder"),
        ("run models/echo1 input --device cuda", "cuda"),
        ("run models/echo1 input --set fail=request", "probe"),
        ("bench models/echo1 --batch 4097", "at most 4096"),
        ("bench models/echo1 --seconds 0", "--seconds"),
    ],
)
def test_mistakes_get_one_line_and_status_2(conch, words, message):
    conch.table(1)
    conch.file("1\n")
    assert conch.call(*words.split(), status=2) == b""
    assert message in conch.stderr
    assert conch.stderr.startswith("conch: ") and conch.stderr.count("\n") == 1


def test_onnxruntime_is_looked_for_where_the_flag_says(conch):
    model = conch.file(b"\x08\x07", "model.onnx")
    words = [CONCH, "run", model, conch.file("1\n"), "--onnxruntime", conch.folder / "elsewhere.so"]
    result = subprocess.run(words, capture_output=True)
    assert result.returncode == 2 and b"elsewhere.so" in result.stderr


def test_a_name_in_a_repository_loads_only_that_model(conch):
    model = conch.table(1)
    conch.table(1, parameters={"fail": "load"})
    assert conch.values(model.name, "7\n", "--model-repository", model.parent).tolist() == [[7]]


@pytest.mark.parametrize("mode", ["echo", "late", "device"])
def test_order_holds_whatever_the_threads_and_batches(conch, mode):
    array = np.arange(200_000.0).reshape(-1, 1)
    queue = "dynamic_batching { default_queue_policy { max_queue_size: 3 } }"
    model = conch.table(1, batch=50, extra=queue, parameters={"mode": mode})
    assert_array_equal(conch.values(model, array, "--threads=8"), array)


def test_the_last_short_batch_does_not_wait_for_more(conch):
    an_hour = "dynamic_batching { max_queue_delay_microseconds: 3600000000 }"
    array = np.arange(6.0).reshape(-1, 1)
    assert_array_equal(conch.values(conch.table(1, batch=4, extra=an_hour), array), array)


def test_the_engines_warnings_reach_standard_error(conch):
    conch.values(conch.table(1, extra="response_cache { enable: true }"), "1\n")
    assert conch.stderr.startswith("conch: warning: ") and "response_cache" in conch.stderr


def test_bench_sees_a_known_delay(conch):
    model = conch.table(3, parameters={"delay_us": 2000})
    report = json.loads(conch.call("bench", model, "--batch=8", "--seconds=0.1", "--json"))
    latencies = list(report["latency_us"].values())
    assert latencies == sorted(latencies) and latencies[0] >= 2000
    assert latencies[-1] <= report["seconds"] * 1e6
    assert report["entries_per_second"] == pytest.approx(8 * report["requests"] / report["seconds"])
    assert report["requests_per_second"] <= 500
    assert (report["model"], report["device"], report["batch"]) == (model.name, "cpu", 8)


def test_bench_repeats_a_short_file(conch):
    model = conch.echo(("x", "FP32", [-1], "allow_ragged_batch: true"))
    conch.call("bench", model, status=2)
    assert "give --input FILE" in conch.stderr
    path = conch.file("[[1], [2, 3], []]")
    text = conch.call("bench", model, "--input", path, "--batch=100", "--seconds=0.01")
    assert b"of batch 100" in text and b"p99" in text


def test_devices(conch):
    def one_core():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    text = conch.call("devices", env=os.environ | {"CONCH_CPU": "plain"}, preexec_fn=one_core)
    assert text.startswith(b"cpu     plain, 1 core")
    assert [line.split()[0] for line in text.splitlines()] == [b"cpu", b"opencl", b"cuda"]
    conch.call("devices", env=os.environ | {"CONCH_CPU": "fast"}, status=2)
    assert "CONCH_CPU" in conch.stderr
