"""Overload: what is refused, and what still works meanwhile."""

import contextlib
import gzip
import json
import os
import resource
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import grpc
import numpy as np
import pytest
from h2.settings import SettingCodes
from server.wire import (
    MIB,
    MODELS,
    SANITIZED,
    Http,
    Http2,
    ask,
    binary_request,
    channel,
    descriptors,
    eventually,
    frame,
    head,
    json_body,
    json_request,
    memory,
    message,
    metric,
    post,
    probe_server,
    stub,
    wait_until_nothing_in_flight,
)
from support.server import probe_config, shut_gate

LIVE = head("GET", "/v2/health/live")
ECHO = frame(message("echo", [1]))


def assert_healthy(server):
    assert ask(server, LIVE).status == 200
    with Http2(server) as client:
        assert client.call(frame(b""), "ServerLive").frames == [(False, b"\x08\x01")]


def test_calls_left_half_open_do_not_crowd_out_health_checks():
    with probe_server(MODELS) as server, contextlib.ExitStack() as stack:
        for _ in range(18):
            client = stack.enter_context(Http2(server))
            for _ in range(1000):
                client.open("ServerMetadata")
            last = client.call(frame(b""), "ServerLive")
        assert last.status == 14
        assert_healthy(server)


def test_a_flood_is_refused_in_bounded_memory_and_health_checks_answer():
    values = np.zeros(MIB // 4)
    over_http = binary_request("single", values, delay_us=20_000)
    over_grpc = message("single", values, delay_us=20_000)
    with (
        probe_server(MODELS, "--threads=2", f"--max-bytes-in-flight={8 * MIB}") as server,
        channel(server) as open_channel,
        ThreadPoolExecutor(50) as threads,
    ):
        idle = memory(server)
        calls = [stub(open_channel).ModelInfer.future(over_grpc) for _ in range(150)]
        replies = [threads.submit(ask, server, over_http) for _ in range(150)]
        while not all(pending.done() for pending in calls + replies):
            assert_healthy(server)
            assert metric(server, "conch_bytes_in_flight") < 16 * MIB
        outcomes = Counter(call.code() for call in calls)
        outcomes += Counter(reply.result().status for reply in replies)
        served = outcomes.pop(200, 0) + outcomes.pop(grpc.StatusCode.OK, 0)
        assert served and set(outcomes) == {503, grpc.StatusCode.UNAVAILABLE}
        assert metric(server, "conch_overload_refusals") == outcomes.total()
        assert SANITIZED or memory(server) - idle < 40 * MIB
        wait_until_nothing_in_flight(server)
        assert ask(server, over_http).status == 200


def test_health_checks_answer_when_not_even_a_small_request_fits():
    with probe_server(MODELS, f"--max-bytes-in-flight={MIB}") as server, Http(server) as hog:
        hog.send(head("POST", "/v2/models/echo/infer", {"Content-Length": MIB}) + bytes(MIB - 1))
        eventually(lambda: metric(server, "conch_bytes_in_flight") >= MIB)
        reply = ask(server, json_request("echo", [1]))
        assert (reply.status, "overloaded" in reply.error) == (503, True)
        with Http2(server) as client:
            assert client.call(ECHO).status == 14
        assert_healthy(server)
        hog.close()


def test_a_full_queue_refuses():
    policy = "dynamic_batching { default_queue_policy { max_queue_size: 2 } }"
    config = probe_config(mode="late", max_batch_size=1, extra=policy)
    with probe_server({"m": config}, "--threads=1") as server, Http2(server) as client:
        ids = [client.open() for _ in range(10)]
        with shut_gate() as gate:
            request = message("m", [1], gate=gate)
            request.inputs[0].shape.insert(0, 1)
            for id in ids:
                client.send(id, frame(request), end=True)
            client.pump(lambda: sum(client.calls[id].over for id in ids) >= 7)
        statuses = Counter(client.finish(id).status for id in ids)
        assert set(statuses) == {0, 14} and statuses[14] >= 7


def test_a_declared_length_allocates_nothing():
    with probe_server(MODELS, "--threads=1") as server, contextlib.ExitStack() as stack:
        assert_healthy(server)
        before = memory(server, "VmSize")
        calls = stack.enter_context(Http2(server))
        for _ in range(100):
            start = head("POST", "/v2/models/echo/infer", {"Content-Length": 64 * MIB})
            stack.enter_context(Http(server)).send(start + b"{")
            calls.send(calls.open(), b"\x00\x20\x00\x00\x00\x0a")
        eventually(lambda: metric(server, "conch_bytes_in_flight") >= 200 * 4096)
        assert metric(server, "conch_bytes_in_flight") < 2 * MIB
        assert SANITIZED or memory(server, "VmSize") - before < 16 * MIB


def test_compression_bombs_stop_at_the_limit():
    bomb = gzip.compress(bytes(16 * MIB)) * 64  # a gibibyte
    flags = ["--threads=2", f"--max-bytes-in-flight={16 * MIB}", f"--http-max-input-size={4 * MIB}"]
    with probe_server(MODELS, *flags) as server, Http2(server) as client:
        idle = memory(server)
        reply = ask(server, post("echo", bomb, {"Content-Encoding": "gzip"}))
        assert (reply.status, str(4 * MIB) in reply.error) == (400, True)
        for method in ("ModelInfer", "ModelReady"):
            call = client.call(frame(bomb, compressed=True), method, {"grpc-encoding": "gzip"})
            assert (call.status, str(16 * MIB) in call.headers["grpc-message"]) == (8, True)
        assert SANITIZED or memory(server) - idle < 80 * MIB
        wait_until_nothing_in_flight(server)


@pytest.mark.parametrize(("flags", "most"), [([], 1024), (["--grpc-max-streams=3"], 3)])
def test_streams_are_bounded(flags, most):
    with probe_server(MODELS, *flags) as server, Http2(server) as client:
        assert client.h2.remote_settings[SettingCodes.MAX_CONCURRENT_STREAMS] == most


def test_a_client_that_ignores_the_bound_on_streams_is_stopped():
    with probe_server(MODELS, "--grpc-max-streams=3") as server, Http2(server) as client:
        client.h2.remote_settings[SettingCodes.MAX_CONCURRENT_STREAMS] = 4
        client.h2.remote_settings.acknowledge()
        *_, last = (client.open() for _ in range(4))
        client.pump(lambda: client.told_to_go or client.calls[last].reset_code is not None)
        assert_healthy(server)
        wait_until_nothing_in_flight(server)


def test_a_body_that_is_too_large_is_refused_before_it_is_sent():
    with probe_server(MODELS, "--http-max-input-size=5000") as server:
        assert ask(server, post("echo", json_body([1]).ljust(5000))).values == [1]
        reply = ask(server, head("POST", "/v2/models/echo/infer", {"Content-Length": 5001}))
        assert (reply.status, "5000" in reply.error) == (400, True)


def test_sizes_and_nesting_can_be_set():
    flags = ["--max-header-size=2000", "--grpc-max-input-size=5000", "--max-json-depth=5"]
    with probe_server(MODELS, *flags) as server, Http2(server) as client:
        for size, http_status, grpc_status in [(1500, 200, 0), (2000, 431, 8)]:
            padding = {"padding": "x" * size}
            assert ask(server, head("GET", "/v2", padding)).status == http_status
            assert client.call(ECHO, headers=padding).status == grpc_status
        assert client.call(frame(message("echo", range(1200)))).status == 0
        large = message("echo", [0] * 1250).SerializeToString()
        assert client.call(frame(large)).status == 8
        packed = frame(gzip.compress(large), compressed=True)
        assert client.call(packed, headers={"grpc-encoding": "gzip"}).status == 8

        def nested(data):
            tensor = {"name": "IN", "datatype": "INT32", "shape": [1], "data": data}
            body = json.dumps({"id": '\\"[[[[[[', "inputs": [tensor]}).encode()
            return ask(server, post("echo", gzip.compress(body), {"Content-Encoding": "gzip"}))

        assert nested([[7]]).values == [7]
        assert "more than 5 levels" in nested([[[7]]]).error
        brackets = np.frombuffer(b"[" * 40, np.int32)
        assert list(ask(server, binary_request("echo", brackets)).values) == list(brackets)


def test_a_flood_of_reset_streams_frees_what_it_held():
    slow = frame(message("single", range(1000), delay_us=20_000))
    with probe_server(MODELS, "--threads=1") as server, Http2(server) as client:
        for number in range(1500):
            id = client.open("ModelStreamInfer" if number % 2 else "ModelInfer")
            whole = number % 3 > 0
            client.h2.send_data(id, slow if whole else slow[:3000], end_stream=whole)
            client.h2.reset_stream(id)
            client.flush()
        assert client.call(ECHO).values == [1]
        wait_until_nothing_in_flight(server)
        assert metric(server, "nv_inference_request_failure", model="single") > 500


def test_a_connection_that_hoards_replies_is_refused_and_then_loses_them():
    flags = [f"--max-unread-bytes={MIB}", "--stall-timeout-secs=1"]
    large = frame(message("echo", np.zeros(MIB // 8)))
    with probe_server(MODELS, *flags) as server, Http2(server) as hog, Http2(server) as modest:
        hog.reading = modest.reading = False
        patient = modest.open("ModelStreamInfer")
        modest.send(patient, large, end=True)
        id = hog.open("ModelStreamInfer")
        hog.send(id, large * 3)
        eventually(lambda: "unread" in hog.call(frame(b"")).headers["grpc-message"])
        hog.send(id, large * 5)  # only now, since a reply counts once it is made
        assert ask(server, json_request("echo", [1])).values == [1]
        assert hog.finish(id).reset_code is not None
        assert metric(server, "nv_inference_request_success", model="echo") <= 1 + 3 + 1
        modest.resume_reading()
        assert (modest.finish(patient).status, len(modest.calls[patient].frames)) == (0, 1)
        wait_until_nothing_in_flight(server)


def test_shared_memory_that_must_be_copied_counts():
    region = SharedMemory(f"conch-test-{uuid.uuid4()}", create=True, size=2 * MIB + 4)

    def send(offset):
        span = {"shared_memory_region": "r", "shared_memory_byte_size": 2 * MIB}
        tensor = {"name": "IN", "datatype": "INT32", "shape": [MIB // 2]}
        tensor["parameters"] = span | {"shared_memory_offset": offset}
        body = {"inputs": [tensor], "outputs": [{"name": "OUT", "parameters": span}]}
        return ask(server, post("echo", json.dumps(body).encode()))

    with contextlib.ExitStack() as stack:
        stack.callback(region.unlink)
        stack.callback(region.close)
        server = stack.enter_context(probe_server(MODELS, f"--max-bytes-in-flight={MIB}"))
        body = json.dumps({"key": region.name, "byte_size": region.size}).encode()
        path = "/v2/systemsharedmemory/region/r/register"
        assert ask(server, head("POST", path, {"Content-Length": len(body)}) + body).status == 200
        assert send(4).status == 200
        assert "not aligned" in send(1).error


def test_connections_beyond_the_limit_get_health_checks_and_a_reason():
    with probe_server(MODELS, "--max-connections=2") as server:
        with Http(server) as first, Http(server) as second:
            assert [first.ask(LIVE).status, second.ask(LIVE).status] == [200, 200]
            assert_healthy(server)
            reply = ask(server, json_request("echo", [1]))
            assert (reply.status, "too many connections" in reply.error) == (503, True)
            with Http2(server) as guest, Http(server) as silent:
                assert guest.call(ECHO).status == 14
                guest.pump(lambda: guest.told_to_go)
                assert silent.is_closed()
            assert first.ask(json_request("echo", [1])).values == [1]
        eventually(lambda: ask(server, json_request("echo", [1])).status == 200)


def test_running_out_of_descriptors_is_survived():
    def is_served(client):
        with contextlib.suppress(ConnectionError):
            return client.ask(LIVE).status == 200
        return False

    with probe_server(MODELS, "--threads=1") as server:
        usual = descriptors(server)
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (usual + 10, limits[1]))
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(Http(server)) for _ in range(40)]
            assert [is_served(client) for client in clients] == [True] * 10 + [False] * 30
        eventually(lambda: descriptors(server) == usual)
        assert ask(server, json_request("echo", [1])).values == [1]


@pytest.mark.skipif(SANITIZED, reason="measures the process's memory")
def test_idle_connections_hold_little_memory():
    with probe_server(MODELS) as server, contextlib.ExitStack() as stack:
        request = binary_request("echo", range(10_000))
        assert ask(server, request).status == 200
        before = memory(server, "VmRSS")
        for _ in range(800):
            assert stack.enter_context(Http(server)).ask(request).status == 200
        assert (memory(server, "VmRSS") - before) / 800 < 2500


def test_idle_grpc_connections_give_their_memory_back_and_still_work():
    with probe_server(MODELS, "--threads=1") as server, contextlib.ExitStack() as stack:
        assert stack.enter_context(Http2(server)).call(ECHO).values == [1]
        before = memory(server, "VmRSS")
        clients = [stack.enter_context(Http2(server)) for _ in range(200)]
        assert all(client.call(ECHO).values == [1] for client in clients)
        if SANITIZED:
            time.sleep(2.5)
        else:
            eventually(lambda: (memory(server, "VmRSS") - before) / 200 < 10_000)
        assert all(client.call(ECHO).values == [1] for client in clients[::2])


def test_connections_are_spread_over_the_threads():
    with probe_server(MODELS, "--threads=3") as server, contextlib.ExitStack() as stack:
        process = Path(f"/proc/{server.process.pid}")

        def watched():
            loops = [fd for fd in (process / "fd").iterdir() if "eventpoll" in os.readlink(fd)]
            return np.array(
                [(process / "fdinfo" / fd.name).read_text().count("tfd") for fd in loops]
            )

        warm = [stack.enter_context(Http(server)).ask(LIVE).status for _ in range(3)]
        before = watched()
        warm += [stack.enter_context(Http(server)).ask(LIVE).status for _ in range(30)]
        assert set(warm) == {200}
        assert list(watched() - before) == [10, 10, 10]
