"""HTTP/1.1 connections, byte by byte."""

import gzip
import json
import random
import select
import socket
import threading
import time
import zlib

import numpy as np
import pytest
from server.wire import (
    MIB,
    MODELS,
    Http,
    ask,
    binary_request,
    eventually,
    failures,
    head,
    json_body,
    json_request,
    metric,
    post,
    probe_server,
    wait_until_nothing_in_flight,
    wait_until_queued,
    wait_until_reached,
)
from support.server import shut_gate

CODECS = {"gzip": gzip, "deflate": zlib}


def chunked(model, body, sizes):
    request = head("POST", f"/v2/models/{model}/infer", {"Transfer-Encoding": "chunked"})
    while body:
        size = min(next(sizes), len(body))
        request += b"%x\r\n%s\r\n" % (size, body[:size])
        body = body[size:]
    return request + b"0\r\n\r\n"


def test_pipelined_replies_keep_their_order(server):
    requests = [
        json_request("late", [0], delay_us=50_000),
        json_request("echo", [1]),
        json_request("missing", [2]),
        head("GET", "/v2/health/live"),
        json_request("echo", range(5000)),
        json_request("late", [5], delay_us=1),
    ]
    with Http(server) as client:
        client.send(b"".join(requests))
        replies = [client.reply() for _ in requests]
    assert [reply.status for reply in replies] == [200, 200, 404, 200, 200, 200]
    assert [replies[i].values for i in (0, 1, 4, 5)] == [[0], [1], [*range(5000)], [5]]


@pytest.mark.parametrize("seed", range(4))
def test_requests_may_be_split_anywhere(server, seed):
    chance = random.Random(seed)
    sizes = iter(lambda: chance.choice([1, 2, 7, 100, 3000]), 0)
    forms = [json_request, binary_request, lambda m, v: chunked(m, json_body(v), sizes)]
    sent = [[i] * chance.choice([1, 3, 2500]) for i in range(12)]
    stream = b"".join(chance.choice(forms)(chance.choice(["echo", "late"]), v) for v in sent)
    with Http(server) as client:
        while stream:
            size = next(sizes)
            client.send(stream[:size])
            stream = stream[size:]
            time.sleep(0.0001)
        assert [list(client.reply().values) for _ in sent] == sent


def test_large_tensors_pass_unchanged(server):
    values = np.random.default_rng(1).integers(-(2**31), 2**31, 3 * MIB, dtype=np.int32)
    with Http(server) as client:
        assert np.array_equal(client.ask(binary_request("echo", values)).values, values)
        as_text = values[:100_000].tolist()
        assert client.ask(json_request("late", as_text)).values == as_text
    wait_until_nothing_in_flight(server)


def test_a_client_that_reads_late_is_held_back_and_loses_nothing(server):
    count, request = 3000, binary_request("echo", range(2000))
    before = metric(server, "nv_inference_request_success", model="echo")
    with Http(server, receive_buffer=4096) as client:
        writer = threading.Thread(target=client.send, args=[request * count])
        writer.start()
        time.sleep(0.3)
        assert metric(server, "nv_inference_request_success", model="echo") - before < count / 2
        assert metric(server, "conch_bytes_in_flight") < 2 * MIB
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
        for _ in range(count):
            assert client.reply().values[-1] == 1999
        writer.join()


def test_a_client_that_never_reads_counts_and_is_dropped(server, impatient):
    request = binary_request("echo", np.zeros(4 * MIB))
    with Http(server, receive_buffer=4096) as kept, Http(impatient, receive_buffer=4096) as dropped:
        for client in (kept, dropped):
            client.send(request)
            assert client.input.read(12) == b"HTTP/1.1 200"
        assert metric(server, "conch_bytes_in_flight") > 16 * MIB
        wait_until_nothing_in_flight(impatient)
    wait_until_nothing_in_flight(server)


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("count", [3, 300_000])
def test_compression_both_ways(server, name, count):
    headers = {"Content-Encoding": name, "Accept-Encoding": name}
    reply = ask(server, post("echo", CODECS[name].compress(json_body([7] * count)), headers))
    assert reply.headers["Content-Encoding"] == name
    assert json.loads(CODECS[name].decompress(reply.body))["outputs"][0]["data"] == [7] * count


@pytest.mark.parametrize(
    ("request_bytes", "status", "words"),
    [
        (head("GET", "/nothing"), 404, "nothing"),
        (head("GET", "/v2/models/echo/infer"), 405, "POST"),
        (json_request("missing", [1]), 404, "missing"),
        (json_request("stream", [1]), 501, "decoupled"),
        (json_request("echo", [1], fail="request"), 500, "probe"),
        (post("echo", b'{"inputs": ['), 400, ""),
        (post("echo", b""), 400, ""),
        (post("echo", b"abc", {"Content-Encoding": "br"}), 501, "br"),
        (post("echo", b"not gzip", {"Content-Encoding": "gzip"}), 400, "gzip"),
    ],
    ids=range(9),
)
def test_a_bad_request_does_not_cost_the_connection(server, request_bytes, status, words):
    with Http(server) as client:
        reply = client.ask(request_bytes)
        assert (reply.status, words in reply.error) == (status, True), reply.error
        assert client.ask(json_request("echo", [4])).values == [4]


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"\x16\x03\x01 not HTTP at all\r\n\r\n", 400),
        (head("GET", "/v2", {"X": "x" * 100_000}), 431),
        (head("POST", "/v2/models/echo/infer", {"Transfer-Encoding": "chunked"}) + b"zz\r\n", 400),
        (head("POST", "/v2/models/echo/infer", {"Content-Length": 65 * MIB}) + bytes(MIB), 400),
        (head("POST", "/nothing", {"Content-Length": 8 * MIB}) + bytes(8 * MIB), 404),
    ],
    ids=range(5),
)
def test_what_cannot_be_read_on_is_answered_and_closed(server, request_bytes, status):
    with Http(server) as client:
        reply = client.ask(request_bytes)
        assert (reply.status, reply.headers["Connection"]) == (status, "close")
        assert reply.error
        assert client.is_closed()


def test_head_has_no_body(server):
    with Http(server) as client:
        client.send(head("HEAD", "/v2") + head("GET", "/v2"))
        assert int(client.reply("HEAD").headers["Content-Length"]) == len(client.reply().body) > 0


def test_connections_close_when_asked(server):
    with Http(server) as client:
        reply = client.ask(b"GET /v2 HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
        assert reply.headers["Connection"] == "keep-alive"
        assert client.ask(b"GET /v2 HTTP/1.0\r\n\r\n").status == 200
        assert client.is_closed()
    with Http(server) as client:
        assert client.ask(head("GET", "/v2", {"Connection": "close"}) * 2).status == 200
        assert client.is_closed()


def test_a_client_that_asks_first_is_told_to_continue(server):
    body = json_body([1, 2])
    with Http(server) as client:
        client.send(post("echo", body, {"Expect": "100-continue"}).removesuffix(body))
        assert client.input.read(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        assert client.ask(body).values == [1, 2]


def test_a_client_that_has_finished_sending_gets_its_answers(server):
    with Http(server) as client:
        client.send(json_request("late", [1], delay_us=50_000) + json_request("late", [2]))
        client.sock.shutdown(socket.SHUT_WR)
        assert [client.reply().values, client.reply().values] == [[1], [2]]
        assert client.is_closed()


def test_half_sent_requests_time_out_but_idle_connections_stay(impatient):
    request = json_request("echo", range(3000))
    with Http(impatient) as idle, Http(impatient) as in_head, Http(impatient) as in_body:
        assert idle.ask(request).status == 200
        in_head.send(request[:20])
        in_body.send(request[:-20])
        for stalled in (in_head, in_body):
            assert stalled.reply().status == 408
            assert stalled.is_closed()
        assert idle.ask(request).status == 200
    wait_until_nothing_in_flight(impatient)


def test_an_empty_line_after_a_body_is_not_half_a_request(impatient):
    request = json_request("echo", [1]) + b"\r\n"
    with Http(impatient) as idle, Http(impatient) as stalled:
        assert idle.ask(request).status == 200
        time.sleep(0.05)
        assert stalled.ask(request[:20]).status == 408
        assert idle.ask(request).status == 200


def test_a_trickle_is_a_stall_but_a_slow_upload_is_not():
    request = binary_request("echo", range(30_000))
    with (
        probe_server(MODELS, "--stall-timeout-secs=2") as server,
        Http(server) as trickle,
        Http(server) as slow,
    ):
        for step in range(40):
            slow.send(request[step * 3000 : (step + 1) * 3000])
            if select.select([trickle.sock], [], [], 0.1)[0]:
                break
            trickle.send(request[step : step + 1])
        else:
            pytest.fail("the trickle went on for twice the timeout")
        assert trickle.reply().status == 408
        assert len(slow.ask(request[(step + 1) * 3000 :]).values) == 30_000


@pytest.mark.parametrize("vanish", [Http.close, Http.reset])
def test_a_client_that_vanishes_cancels_its_request(server, vanish):
    cancelled = failures(server, "single", "CANCELED")
    with Http(server) as first:
        with shut_gate() as gate:
            first.send(json_request("single", [1], gate=gate))
            wait_until_reached(gate)
            second = Http(server)
            second.send(json_request("single", [2]))
            wait_until_queued(server, "single", 1)
            vanish(second)
            eventually(lambda: failures(server, "single", "CANCELED") > cancelled)
        assert first.reply().values == [1]
    assert failures(server, "single", "CANCELED") == cancelled + 1


def test_clients_may_vanish_at_any_moment(server):
    chance = random.Random(5)
    requests = [
        json_request("late", [1], delay_us=2000),
        json_request("echo", range(20_000)),
        binary_request("echo", range(500_000)),
        post("echo", gzip.compress(json_body([1] * 50_000)), {"Content-Encoding": "gzip"}),
    ]
    for _ in range(150):
        request, client = chance.choice(requests), Http(server)
        client.send(request[: chance.choice([len(request), chance.randrange(len(request))])])
        time.sleep(chance.choice([0, 0.001]))
        chance.choice([client.close, client.reset])()
    wait_until_nothing_in_flight(server)
    eventually(lambda: metric(server, "conch_connections") == 1)
    assert ask(server, json_request("echo", [3])).values == [3]
