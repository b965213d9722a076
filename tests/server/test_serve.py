"""`conch serve` as a process: starting, logging and stopping."""

import contextlib
import json
import re
import signal
import socket
import subprocess
import time

import grpc
import pytest
from server.wire import (
    MODELS,
    PATIENCE,
    Http,
    Http2,
    ask,
    channel,
    frame,
    head,
    json_request,
    message,
    probe_server,
    stub,
    values_of,
    wait_until_queued,
    wait_until_reached,
)
from support.paths import CONCH_WITH_PROBE
from support.server import FREE_PORTS, probe_config, shut_gate, write_repository

READY = head("GET", "/v2/health/ready")


def one_tree(left_children):
    """An XGBoost model with three nodes."""
    tree = {
        "id": 0,
        "tree_param": {"num_nodes": "3", "num_feature": "1", "size_leaf_vector": "1"},
        "left_children": left_children,
        "right_children": [2, -1, -1],
        "split_indices": [0, 0, 0],
        "split_conditions": [0.5, 1.0, 2.0],
        "default_left": [0, 0, 0],
    }
    model = {"gbtree_model_param": {"num_trees": "1"}, "tree_info": [0], "trees": [tree]}
    learner = {
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {"base_score": "0", "num_class": "0", "num_feature": "1"},
        "objective": {"name": "reg:squarederror"},
    }
    return json.dumps({"learner": learner, "version": [2, 0, 0]})


GOOD = one_tree([1, -1, -1])
MIXED = {
    "good": {"1/xgboost.json": GOOD},
    "truncated": {"1/xgboost.json": GOOD[:-40]},
    "cyclic": {"1/xgboost.json": one_tree([0, -1, -1])},
    "unknown": {"1/xgboost.json": b"\x89PNG" * 100},
    "missing": 'backend: "fil" default_model_filename: "gone.json"',
}
BAD_FILES = dict.fromkeys(("truncated", "cyclic", "unknown"), "xgboost.json") | {
    "missing": "gone.json"
}


def serve(*flags, program=CONCH_WITH_PROBE):
    command = [program, *(["serve"] if program == CONCH_WITH_PROBE else []), *FREE_PORTS, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


@pytest.fixture
def repository(tmp_path):
    return f"--model-repository={write_repository(tmp_path / 'models', MODELS)}"


def test_the_log_has_the_lines_that_scripts_wait_for():
    with probe_server({"echo": probe_config()}, "--id=seven") as server:
        pid = server.process.pid
    lines = [
        "server id seven",
        "successfully loaded 'echo'",
        r"\n\| echo +\| 1 +\| READY +\|\n",
        rf"\nI\d{{4}} \d\d:\d\d:\d\d\.\d{{6}} {pid} \w+\.c:\d+\] Started GRPCInferenceService",
        r"Started HTTPService at 127\.0\.0\.1:",
        r"Started Metrics Service at 127\.0\.0\.1:",
        r"Signal \(15\) received",
    ]
    assert re.search(".*".join(lines), server.log, re.DOTALL), server.log


def test_a_bad_model_ends_start_up(tmp_path):
    result = serve(f"--model-repository={write_repository(tmp_path, MIXED)}")
    assert result.returncode == 1
    assert "Started" not in result.stderr
    assert "failed to load all models" in result.stderr
    for name, file in BAD_FILES.items():
        assert re.search(rf"\| {name} .*\| UNAVAILABLE: .*{file}", result.stderr), result.stderr


@pytest.mark.parametrize("strict", [True, False])
def test_without_exit_on_error_the_others_serve(strict):
    with probe_server(MIXED, "--exit-on-error=false", f"--strict-readiness={strict}") as server:
        assert ask(server, READY).status == (400 if strict else 200)
        request = message("good", [0])
        request.inputs[0].CopyFrom(type(request.inputs[0])(name="input__0", datatype="FP32"))
        request.inputs[0].shape.extend([1, 1])
        with channel(server) as open_channel:
            assert stub(open_channel).ModelInfer(request).raw_output_contents == [b"\0\0\x80\x3f"]
        for name, file in BAD_FILES.items():
            reply = ask(server, json_request(name, [1]))
            assert (reply.status, file in reply.error) == (503, True), reply.error


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model-repositry=x"], "model-repositry"),
        (["--backend-config=onnxruntime,library"], "KEY=VALUE"),
        (["--http-port=70000"], "http-port"),
        (["--model-repository=/no/such/folder"], "/no/such/folder"),
        (["--allow-http=false", "--allow-grpc=false"], "both"),
        (["--log-file=/no/such/folder/log"], "/no/such/folder/log"),
        (["--model-control-mode=watch"], "none, poll, explicit"),
        (["--model-repository=/no/such/folder", "--log-error=false"], "/no/such/folder"),
    ],
)
def test_mistakes_exit_with_1(repository, flags, words):
    result = serve(repository, *flags)
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr


def test_a_repository_is_required():
    result = serve()
    assert (result.returncode, "--model-repository" in result.stderr) == (1, True)


@pytest.mark.parametrize("port", ["http", "grpc", "metrics"])
def test_a_port_that_is_taken(repository, port):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = serve(repository, f"--{port}-port={taken.getsockname()[1]}")
    assert result.returncode == 1
    assert "Address already in use" in result.stderr
    assert "Started" not in result.stderr


def test_as_tritonserver_it_wants_every_address(repository, tmp_path):
    (tmp_path / "tritonserver").symlink_to(CONCH_WITH_PROBE)
    # The port is taken, so the error names the address and nothing ever listens beyond loopback.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = serve(repository, f"--grpc-port={port}", program=tmp_path / "tritonserver")
    assert f"0.0.0.0:{port}: Address already in use" in result.stderr


def test_ports_can_be_closed_and_shared():
    flags = ["--allow-grpc=false", "--allow-metrics=false", "--reuse-http-port=true"]
    with probe_server(MODELS, *flags) as first:
        with probe_server(MODELS, *flags, f"--http-port={first.ports['http']}") as second:
            assert second.ports == first.ports
        assert ask(first, READY).status == 200
    assert first.log.count("Started") == 1


def test_the_grpc_port_can_be_shared():
    flag = "--reuse-grpc-port=true"
    with (
        probe_server(MODELS, flag) as first,
        probe_server(MODELS, flag, f"--grpc-port={first.ports['grpc']}") as second,
    ):
        assert second.ports["grpc"] == first.ports["grpc"]


def test_the_log_can_go_to_a_file_in_another_format(repository, tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    flags = [f"--log-file={log}", "--log-format=ISO8601", "--log-info=false"]
    result = serve(repository, "--model-repository=/no/such/folder", *flags)
    line = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ E \d+ \w+\.c:\d+\] .*/no/such/folder.*\n"
    assert re.fullmatch("earlier\n" + line, log.read_text())
    assert "/no/such/folder" in result.stderr


def test_users_text_cannot_forge_a_log_line():
    forged = "x\nI0101 00:00:00.000000 1 a.c:1] forged"
    models = {"echo": probe_config(), forged: probe_config()}
    with probe_server(models, "--log-verbose=1", "--exit-on-error=false") as server:
        with Http2(server) as client:
            assert client.call(frame(message(forged + "!", [1]))).status == 5
        server.wait_for("forged!")
    assert "\nI0101" not in server.log


@contextlib.contextmanager
def server_with_unread_log(repository):
    command = [CONCH_WITH_PROBE, "serve", repository, *FREE_PORTS, "--log-verbose=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            started = next(line for line in process.stderr if "Started HTTPService" in line)
            process.ports = {"http": int(started.rsplit(":", 1)[1])}
            with Http(process) as client:
                for _ in range(100):  # some 3 MB of log
                    client.send(head("GET", "/v2/models/" + "m" * 200 + "/ready") * 100)
                    assert {client.reply().status for _ in range(100)} == {400}
            yield process
        finally:
            process.kill()


def test_a_blocked_log_reader_stops_neither_serving_nor_exit(repository):
    with server_with_unread_log(repository) as process:
        assert ask(process, json_request("echo", [1])).values == [1]
        process.terminate()
        assert process.wait(PATIENCE) == 0


def test_the_log_says_how_many_lines_it_dropped(repository):
    with server_with_unread_log(repository) as process:
        kept = 0
        for line in process.stderr:
            if dropped := re.search(r"dropped (\d+) log lines", line):
                break
            kept += "HTTP request" in line
        assert kept + int(dropped[1]) == 10_000


def test_a_log_reader_that_has_gone_does_no_harm(repository):
    with server_with_unread_log(repository) as process:
        process.stderr.close()
        assert ask(process, json_request("echo", [1])).values == [1]
        process.terminate()
        assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains(number):
    with (
        probe_server(MODELS) as server,
        channel(server) as open_channel,
        Http(server) as idle,
        Http(server) as busy,
        Http(server) as half_sent,
    ):
        assert idle.ask(READY).status == 200
        request = json_request("echo", [5])
        with shut_gate() as gate:
            busy.send(json_request("single", [1], gate=gate))
            wait_until_reached(gate)
            half_sent.send(READY + request[:-5])
            assert half_sent.reply().status == 200  # so the server has read both
            unary = stub(open_channel).ModelInfer.future(message("single", [2], delay_us=300_000))
            wait_until_queued(server, "single", 1)
            streamed = stub(open_channel).ModelStreamInfer(iter([message("single", [3])]))
            wait_until_queued(server, "single", 2)
            server.process.send_signal(number)

            assert idle.is_closed()
            assert ask(server, READY).status == 400
            assert ask(server, head("GET", "/v2/health/live")).status == 200
            refused = ask(server, json_request("echo", [1]))
            assert (refused.status, "shutting down" in refused.error) == (503, True)
            assert half_sent.ask(request[-5:]).values == [5]

        reply = busy.reply()
        assert (reply.values, reply.headers["Connection"]) == ([1], "close")
        assert values_of(unary.result()) == [2]
        assert [values_of(each.infer_response) for each in streamed] == [[3]]
        busy.close()
        half_sent.close()
        assert server.process.wait(PATIENCE) == 0
    assert "Exit timeout" not in server.log


def test_idle_streams_do_not_hold_up_the_exit():
    def one_request_then_silence():
        yield message("echo", [1])
        server.process.wait(PATIENCE)

    with probe_server(MODELS) as server, channel(server) as open_channel:
        responses = stub(open_channel).ModelStreamInfer(one_request_then_silence())
        assert values_of(next(responses).infer_response) == [1]
        assert server.stop() == 0
        with pytest.raises(grpc.RpcError, match="shutting down"):
            next(responses)
    assert "Exit timeout" not in server.log


def start_endless_request(client):
    with shut_gate() as gate:
        client.send(json_request("late", [1], gate=gate, delay_us=600_000_000))
        wait_until_reached(gate)


def test_the_exit_timeout_cancels_what_is_left():
    with probe_server(MODELS, "--exit-timeout-secs=0") as server, Http2(server) as client:
        client.reading = False
        id = client.open("ModelStreamInfer")
        client.send(id, frame(message("stream", [0], count=10**9)))
        client.pump(lambda: client.calls[id].data)
        assert server.stop() == 0
    assert "Exit timeout expired" in server.log
    assert "Exiting now" not in server.log


def test_a_model_that_never_returns_cannot_prevent_the_exit():
    with probe_server(MODELS, "--exit-timeout-secs=0") as server, Http(server) as client:
        start_endless_request(client)
        assert server.stop() == 0
        assert client.is_closed()
    assert "did not stop" in server.log


def test_a_second_signal_exits_at_once():
    with (
        pytest.raises(AssertionError, match="exited with 1"),
        probe_server(MODELS) as server,
        Http(server) as client,
    ):
        start_endless_request(client)
        server.process.terminate()
        server.wait_for(r"Signal \(15\) received")
        server.process.terminate()  # as a supervisor might: within a second, the two count as one
        time.sleep(1.2)
        assert server.process.poll() is None
    assert "second signal" in server.log
