"""Unary gRPC calls, through grpcio and frame by frame."""

import gzip
import random
import time
import zlib
from collections import Counter

import grpc
import numpy as np
import pytest
from h2.errors import ErrorCodes
from server.wire import (
    MIB,
    Http,
    Http2,
    channel,
    connect,
    eventually,
    failures,
    frame,
    head,
    message,
    metric,
    reset,
    stub,
    values_of,
    wait_until_nothing_in_flight,
    wait_until_queued,
    wait_until_reached,
)
from support.server import shut_gate
from tritonclient.grpc import service_pb2

ECHO = frame(message("echo", [1, 2, 3]))
CODECS = {"gzip": gzip, "deflate": zlib}


def test_many_calls_share_a_connection(server):
    with channel(server) as open_channel:
        infer = stub(open_channel).ModelInfer
        calls = [
            infer.future(message(("echo", "late")[i % 2], [i] * (1 + i % 5 * 2000)))
            for i in range(1500)
        ]
        for i, call in enumerate(calls):
            assert values_of(call.result()) == [i] * (1 + i % 5 * 2000)


def test_a_message_may_be_larger_than_the_window(server):
    request = message("echo", np.random.default_rng(2).integers(0, 2**31, 5 * MIB))
    with channel(server) as open_channel:
        response = stub(open_channel).ModelInfer(request)
    assert response.raw_output_contents[0] == request.raw_input_contents[0]
    wait_until_nothing_in_flight(server)


def test_a_message_may_be_split_anywhere(server):
    with Http2(server) as client:
        id = client.open()
        for byte in ECHO:
            client.send(id, bytes([byte]))
        client.send(id, b"", end=True)
        assert client.finish(id).values == [1, 2, 3]


def test_the_standard_health_service(server):
    with channel(server) as open_channel:
        assert open_channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"


@pytest.mark.parametrize("name", CODECS)
def test_replies_are_compressed_as_the_call_is(server, name):
    request = message("echo", [9] * 50_000)
    packed = CODECS[name].compress(request.SerializeToString())
    with Http2(server) as client:
        call = client.call(frame(packed, compressed=True), headers={"grpc-encoding": name})
    ((compressed, payload),) = call.frames
    assert (call.headers["grpc-encoding"], compressed) == (name, True)
    response = service_pb2.ModelInferResponse.FromString(CODECS[name].decompress(payload))
    assert values_of(response) == [9] * 50_000


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_grpcio_compresses_every_kind_of_call(server, compression):
    with channel(server) as open_channel:
        service, request = stub(open_channel), message("echo", [5] * 1000)
        assert values_of(service.ModelInfer(request, compression=compression)) == [5] * 1000
        (streamed,) = service.ModelStreamInfer(iter([request]), compression=compression)
        assert values_of(streamed.infer_response) == [5] * 1000
        question = service_pb2.ModelReadyRequest(name="a" * 1000)
        assert not service.ModelReady(question, compression=compression).ready


@pytest.mark.parametrize(
    ("data", "headers", "status", "words"),
    [
        (ECHO, {":path": "/other.Service/Call"}, 12, "other.Service"),
        (ECHO, {"grpc-encoding": "snappy"}, 12, "snappy"),
        (ECHO, {"grpc-timeout": "soon"}, None, "grpc-timeout"),
        (ECHO, {"content-type": "application/json"}, 3, "only gRPC"),
        (ECHO, {":method": "PUT"}, 3, "only gRPC"),
        (b"", {}, 3, "none"),
        (ECHO * 2, {}, 3, "another"),
        (ECHO[:-1], {}, 13, "middle"),
        (ECHO[:3], {}, 13, "middle"),
        (frame(b"\x01", compressed=True), {}, 13, "grpc-encoding"),
        (frame(b"junk", compressed=True), {"grpc-encoding": "gzip"}, 3, "gzip"),
        (b"\x00\x7f\xff\xff\xff", {}, 8, "limit"),
        (frame(b"\xff\xff\xff"), {}, 3, ""),
        (frame(message("miss\ning", [1])), {}, 5, "miss%0Aing"),
        (frame(message("stream", [1])), {}, 12, "decoupled"),
    ],
    ids=range(15),
)
def test_a_bad_call_does_not_cost_the_connection(server, data, headers, status, words):
    with Http2(server) as client:
        call = client.call(data, headers=headers)
        assert call.status == status if status else call.status != 0
        assert words in call.headers["grpc-message"]
        assert client.call(ECHO).values == [1, 2, 3]


def test_http_1_on_the_grpc_port_is_closed(server):
    with Http(server, "grpc") as client:
        client.send(head("GET", "/v2/health/live"))
        assert b"HTTP" not in client.input.read()


def test_the_server_enforces_a_deadline_itself(server):
    with Http2(server) as client, shut_gate() as gate:
        start = time.monotonic()
        slow = frame(message("late", [1], gate=gate))
        assert client.call(slow, headers={"grpc-timeout": "50m"}).status == 4
        assert time.monotonic() - start >= 0.05
    wait_until_nothing_in_flight(server)


def test_deadlines_of_a_microsecond_under_load(server):
    statuses = Counter()
    with Http2(server) as client:
        for _ in range(10):
            ids = {}
            for i in range(200):
                timeout = ("1u", "1u", "300u", "1M")[i % 4]
                id = client.open(headers={"grpc-timeout": timeout})
                client.send(id, frame(message(("echo", "late", "single")[i % 3], [i])), end=True)
                ids[id] = i, timeout
            for id, (i, timeout) in ids.items():
                call = client.finish(id)
                statuses[timeout, call.status] += 1
                assert call.status == 4 or call.values == [i]
    assert statuses["1M", 0] == 500
    assert statuses["1u", 4] > 500
    wait_until_nothing_in_flight(server)


def test_grpcio_with_tiny_deadlines_keeps_its_connection(server):
    with channel(server) as open_channel:
        infer = stub(open_channel).ModelInfer
        with shut_gate() as gate:
            patient = infer.future(message("late", [8], gate=gate))
            wait_until_reached(gate)
            slow = message("single", [1], gate=gate)
            calls = [infer.future(slow, timeout=(1e-6, 0.02)[i % 2]) for i in range(1000)]
            assert {call.code() for call in calls} == {grpc.StatusCode.DEADLINE_EXCEEDED}
        assert values_of(patient.result()) == [8]
    wait_until_nothing_in_flight(server)


@pytest.mark.parametrize("whole_connection", [False, True])
def test_a_reset_cancels_what_is_queued(server, whole_connection):
    cancelled = failures(server, "single", "CANCELED")
    with Http2(server) as client:
        ids = [client.open() for _ in range(4)]
        with shut_gate() as gate:
            for id in ids:
                client.send(id, frame(message("single", [id], gate=gate)), end=True)
                wait_until_reached(gate)
            wait_until_queued(server, "single", 3)
            if whole_connection:
                reset(client.sock)
            else:
                for id in ids[1:]:
                    client.h2.reset_stream(id, ErrorCodes.CANCEL)
                client.flush()
            eventually(lambda: failures(server, "single", "CANCELED") >= cancelled + 3)
        assert whole_connection or client.finish(ids[0]).values == [ids[0]]
    wait_until_nothing_in_flight(server)


def test_thousands_of_resets_leave_nothing_behind(server):
    chance = random.Random(3)
    messages = [ECHO, ECHO[:9], frame(message("late", [1])), frame(message("echo", range(6000)))]
    with Http2(server) as client:
        for _ in range(2500):
            id = client.open(chance.choice(["ModelInfer", "ModelStreamInfer"]))
            client.h2.send_data(id, chance.choice(messages), end_stream=chance.random() < 0.7)
            client.h2.reset_stream(id, ErrorCodes.CANCEL)
            client.flush()
        assert client.call(ECHO).values == [1, 2, 3]
        wait_until_nothing_in_flight(server)


def test_stalled_calls_time_out_but_an_idle_stream_stays(impatient):
    with Http2(impatient) as client:
        idle = client.open("ModelStreamInfer")
        stalled = [client.open(), client.open(), client.open(), client.open("ModelStreamInfer")]
        for id, data in zip(stalled, [b"", ECHO[:2], ECHO, ECHO[:-1]], strict=True):
            client.send(id, data)
        for id in stalled:
            call = client.finish(id)
            assert (call.status, "did not arrive" in call.headers["grpc-message"]) == (4, True)
        client.send(idle, ECHO, end=True)
        assert values_of(client.finish(idle).streamed[0].infer_response) == [1, 2, 3]


def test_a_connection_that_stops_within_a_frame_is_closed(impatient):
    opening = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"
    unended_headers = b"\0\0\1\1\0\0\0\0\1\x83"
    halves = [opening[:10], opening[:-1], opening + b"\0\0\x08\6\0\0\0\0\0ping"]
    halves += [opening + unended_headers[:-1], opening + unended_headers]
    with Http2(impatient) as idle:
        sockets = [connect(impatient.ports["grpc"]) for _ in halves]
        for each, half in zip(sockets, halves, strict=True):
            each.sendall(half)
        for each in sockets:
            with each:
                while each.recv(4096):
                    pass
        assert idle.call(ECHO).status == 0


def test_a_reply_that_is_never_taken_is_dropped(impatient):
    with Http2(impatient) as client:
        client.reading = False
        assert client.call(frame(message("echo", range(MIB)))).reset_code == ErrorCodes.CANCEL
        assert metric(impatient, "conch_bytes_in_flight") == 0


def test_a_deadline_that_meets_its_reply_ends_with_a_status(server):
    """After a reset, gRPC's clients say CANCELLED unless their own clock has got there too."""
    request = frame(message("late", [1], delay_us=1000))
    with Http2(server) as client:
        for _ in range(10):
            ids = [client.open(headers={"grpc-timeout": f"{500 + 50 * i}u"}) for i in range(50)]
            for id in ids:
                client.h2.send_data(id, request, end_stream=True)
            assert {client.finish(id).headers.get("grpc-status") for id in ids} <= {"0", "4"}
