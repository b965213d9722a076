"""What the client sends, and how it takes whatever comes back, against servers that conch lacks."""

import gzip
import threading
import time

import grpc
import numpy as np
import pytest
from client.driver import (
    DEADLINE_EXCEEDED,
    PROTOCOLS,
    UNAVAILABLE,
    Client,
    ClientError,
    check_echo,
    url,
    url_of,
)
from client.peers import (
    CONFIG,
    echo_json,
    echo_message,
    http_reply,
    refusing_grpc,
    scripted_grpc,
    scripted_http,
)
from client.tunnel import Tunnel
from support.paths import CONCH_WITH_PROBE
from support.server import PATIENCE, Server, probe_config

PARAMETERS = {"flag": True, "priority": 2, "scale": 0.5, "note": 'é"'}
OPTIONS = {"header": "X-Job 17", "version": 3, "timeout": 20}


@pytest.fixture(scope="module")
def server():
    models = {"echo": probe_config(max_batch_size=4)}
    with Server(models, "--http-max-input-size=8000000", program=CONCH_WITH_PROBE) as running:
        yield running


def test_a_grpc_request_says_what_was_asked():
    with (
        scripted_grpc(lambda request, _: echo_message(request)) as (address, seen),
        Client("echo", server=address, **OPTIONS) as client,
    ):
        check_echo(client, 2, 2, **PARAMETERS)
        assert client.origin() == (address, "", "", "")
        check_echo(client)
    ((request, metadata, time_left),) = seen
    assert (request.model_name, request.model_version, metadata["x-job"]) == ("echo", "3", "17")
    assert 10 < time_left < 21
    assert {k: v.ListFields()[0][1] for k, v in request.parameters.items()} == PARAMETERS
    assert [output.name for output in request.outputs] == ["OUT"]


def test_an_http_request_says_what_was_asked():
    with (
        scripted_http(lambda *given: (http_reply(echo_json(*given)), False)) as (address, seen),
        Client("echo?/", server=address, **OPTIONS) as client,
    ):
        check_echo(client, 2, 2, **PARAMETERS)
    ((path, headers, request),) = seen
    assert (path, headers["X-Job"]) == ("/v2/models/echo%3F%2F/versions/3/infer", "17")
    assert request["parameters"] == PARAMETERS


@pytest.mark.parametrize("compression", ["identity", "gzip", "deflate"])
def test_grpcs_own_server_takes_large_and_many_requests(compression):
    settings = {
        "compression": grpc.Compression.Gzip,
        "options": [("grpc.max_concurrent_streams", 3)],
    }
    with (
        scripted_grpc(lambda request, _: echo_message(request), **settings) as (address, _),
        Client("echo", server=address, compression=compression) as client,
    ):
        check_echo(client, 700_000, *range(20))
        # Above that server's limit of 4 MiB, so it answers before it has read all.
        with pytest.raises(ClientError, match="item 0: .*larger than max"):
            check_echo(client, 3_000_000)
        check_echo(client, 3)


@pytest.mark.parametrize("compression", ["gzip", "deflate"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_compression_shrinks_what_travels(server, protocol, compression):
    with Tunnel(server.ports[protocol]) as tunnel:
        address = url_of(tunnel.listener, protocol)
        with Client("echo", server=address, compression=compression, threshold=-1) as client:
            check_echo(client, 100_000, 0)
        assert tunnel.carried < 0.5 * 800_000


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_replies_may_come_a_byte_at_a_time(server, protocol):
    with (
        Tunnel(server.ports[protocol], piece=1) as tunnel,
        Client("echo", server=url_of(tunnel.listener, protocol)) as client,
    ):
        check_echo(client, 5, 0, 300)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_more_requests_than_connections_or_streams_keep_their_order(server, protocol):
    with Client("echo", server=url(server, protocol)) as client:
        check_echo(client, *range(1200))


def test_a_request_above_the_servers_limit_is_refused_in_its_words(server):
    with Client("echo", server=url(server, "http"), threshold=-1) as client:
        with pytest.raises(ClientError, match="item 1: .*above the limit"):
            check_echo(client, 3, 5_000_000)
        check_echo(client, 3)


@pytest.mark.parametrize(
    ("protocol", "port", "hint"), [("grpc", "http", "write http://"), ("http", "grpc", "gRPC port")]
)
def test_the_wrong_port_gets_a_hint(server, protocol, port, hint):
    address = f"{protocol}://{getattr(server, port)}"
    with pytest.raises(ClientError, match=hint), Client("echo", server=address, attempts=1):
        pass


def chunked(body):
    pieces = [body[i : i + 7] for i in range(0, len(body), 7)] + [b""]
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
    return b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks


@pytest.mark.parametrize(
    ("frame", "closes"),
    [
        (chunked, False),
        (lambda body: b"HTTP/1.0 200 OK\r\n\r\n" + body, True),
        (lambda body: b"HTTP/1.1 100 Continue\r\n\r\n" + http_reply(body), False),
        (lambda body: http_reply(body, 200, "Connection: close"), True),
        (lambda body: http_reply(gzip.compress(body), 200, "content-encoding: GZIP"), False),
    ],
)
def test_replies_as_proxies_frame_them_are_read(frame, closes):
    with (
        scripted_http(lambda *given: (frame(echo_json(*given)), closes)) as (address, _),
        Client("echo", server=address, attempts=1) as client,
    ):
        for _ in range(3):
            check_echo(client, 3, 2000)


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (lambda r, v: http_reply(echo_json(r, v))[:-3], "closed the connection"),
        (lambda r, v: b"SSH-2.0\r\n", "not HTTP"),
        (lambda r, v: b"HTTP/1.1 200 OK\r\nContent-Length: -4\r\n\r\n", "Content-Length"),
        (lambda r, v: b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n", "limit"),
        (lambda r, v: b"HTTP/1.1 200 OK\r\n" + b"a: b\r\n" * 20000, "limit"),
        (lambda r, v: chunked(b"{}")[:-5] + b"zz\r\n", "malformed"),
        (lambda r, v: http_reply(b"<html>", 502), "HTTP status 502"),
        (lambda r, v: http_reply(b"<html>"), "not valid"),
        (lambda r, v: http_reply(b"{}"), "'OUT' is missing"),
        (lambda r, v: http_reply(b"{}", 200, "Inference-Header-Content-Length: 3"), "shorter"),
        (lambda r, v: http_reply(echo_json(r, v, shape=[2, 1])), r"\[2,1\] is not 1 of INT32"),
        (lambda r, v: http_reply(echo_json(r, v, shape=[1, 1 << 40])), "not valid"),
        (lambda r, v: http_reply(echo_json(r, v, datatype="UINT32")), "UINT32"),
    ],
)
def test_a_bad_http_reply_is_an_error(reply, complaint):
    with (
        scripted_http(lambda *given: (reply(*given), True)) as (address, _),
        Client("echo", server=address, attempts=1) as client,
    ):
        with pytest.raises(ClientError, match=f"^item 0: {address}: .*{complaint}") as caught:
            check_echo(client, 2)
        assert caught.value.code == UNAVAILABLE


def test_a_grpc_reply_with_too_few_values_is_an_error():
    def answer(request, _):
        request.raw_input_contents[0] = request.raw_input_contents[0][:-4]
        return echo_message(request)

    with (
        scripted_grpc(answer) as (address, _),
        Client("echo", server=address) as client,
        pytest.raises(ClientError, match="output 'OUT': expected 8 bytes"),
    ):
        check_echo(client, 2)


def test_a_changed_hash_is_a_warning_and_a_long_one_is_kept_in_part():
    hashes = iter(["a" * 64, "a" * 64, "b" * 32, "b" * 32])

    def answer(request, _):
        reply = echo_message(request)
        reply.parameters["conch_hash"].string_param = next(hashes)
        return reply

    with scripted_grpc(answer) as (address, _), Client("echo", server=address) as client:
        for _ in range(4):
            check_echo(client, 2)
        warning = f"model 'echo' has the hash {'b' * 32}, and before had {'a' * 32}"
        assert client.warnings == f"{address}: {warning}\n"


def test_a_config_that_cannot_be_served_is_an_error():
    config = CONFIG | {"input": [{"name": "IN", "dims": [-7]}]}
    with scripted_grpc(None, config) as (address, _), pytest.raises(ClientError, match="'IN'"):
        Client("echo", server=address).__enter__()


def test_a_passing_failure_is_retried_with_growing_pauses():
    times = []

    def answer(request, context):
        times.append(time.monotonic())
        if len(times) < 5:
            context.abort(grpc.StatusCode.UNAVAILABLE, "queue\nfull 100%")
        return echo_message(request)

    with (
        scripted_grpc(answer) as (address, _),
        Client("echo", server=address, attempts=5) as client,
    ):
        check_echo(client, 2)
        assert (
            client.warnings.count("full 100%; trying again\n") == client.warnings.count("\n") == 4
        )
    for tried in range(4):
        assert times[tried + 1] - times[tried] > 0.005 * 2**tried


def test_only_the_unanswered_requests_are_sent_again():
    refused = []

    def answer(request, context):
        if request.inputs[0].shape[1] == 2 and not refused:
            refused.append(True)
            context.abort(grpc.StatusCode.UNAVAILABLE, "")
        return echo_message(request)

    with scripted_grpc(answer) as (address, seen), Client("echo", server=address) as client:
        check_echo(client, 1, 2, 3)
    assert sorted(request.inputs[0].shape[1] for request, *_ in seen) == [1, 2, 2, 3]


def test_refused_streams_cost_no_attempt_while_others_are_answered():
    script = iter([False, True, True, False, True, False])  # three rounds, and then only refusals
    with (
        refusing_grpc(lambda: next(script, True)) as address,
        Client("echo", server=address, attempts=1) as client,
    ):
        check_echo(client, 1, 2, 3)
        with pytest.raises(ClientError, match="REFUSED_STREAM"):
            check_echo(client, 1, 2)


def test_a_request_too_large_for_a_grpc_server_is_halved():
    limit = [("grpc.max_receive_message_length", 6000)]
    with (
        scripted_grpc(lambda request, _: echo_message(request), options=limit) as (address, seen),
        Client("echo", server=address) as client,
    ):
        check_echo(client, 1000, 1000, 1000)
        assert len(seen) == 3 and client.warnings == ""


def test_an_item_that_keeps_failing_does_not_stop_the_search_for_a_bad_one():
    def answer(request, context):
        if request.inputs[0].shape[1] == 9:
            context.abort(grpc.StatusCode.UNAVAILABLE, "busy")
        if b"\xff" in request.raw_input_contents[0]:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "negative")
        return echo_message(request)

    items = [{"IN": np.array(values, np.int32)} for values in ([1], [2], [-3], [4], [5] * 9)]
    with (
        scripted_grpc(answer) as (address, _),
        Client("echo", server=address, attempts=2) as client,
    ):
        with pytest.raises(ClientError, match="^item 2: .*negative"):
            client.infer(items)
        assert [client.get("OUT", item)[0] for item in (0, 1, 3)] == [1, 2, 4]
        with pytest.raises(ClientError, match="^item 4: .*busy"):
            client.get("OUT", 4)


@pytest.mark.parametrize(
    ("code", "parameters"),
    [
        (grpc.StatusCode.UNAVAILABLE, {"sequence_id": 7}),
        (grpc.StatusCode.INTERNAL, {"sequence_id": "seven"}),
        (grpc.StatusCode.PERMISSION_DENIED, {}),
    ],
)
def test_sequence_steps_and_refusals_are_sent_once(code, parameters):
    with (
        scripted_grpc(lambda _, context: context.abort(code, "no")) as (address, seen),
        scripted_grpc(lambda request, _: echo_message(request)) as (spare, unseen),
        Client("echo", server=[address, spare]) as client,
        pytest.raises(ClientError, match=": no$"),
    ):
        check_echo(client, 2, 2, **parameters)
    assert (len(seen), unseen) == (1, [])


def test_a_region_that_is_still_in_use_is_unregistered_again():
    asked = []

    def unregister(name, context):
        asked.append(name)
        if len(asked) < 3:
            context.abort(grpc.StatusCode.INTERNAL, "it is currently in use")

    with (
        scripted_grpc(None, unregister=unregister) as (address, _),
        Client("echo", server=address, threshold=0) as client,
    ):
        client.fill({"IN": np.ones((1, 2), np.int32)})
    assert asked == [asked[0]] * 3


def test_a_late_answer_is_not_taken_for_the_next_calls():
    given_up = threading.Event()

    def answer(request, values):
        if len(values) == 4:
            given_up.wait(PATIENCE)
        return http_reply(echo_json(request, values)), False

    with (
        scripted_http(answer) as (address, _),
        Client("echo", server=address, timeout=1.5, attempts=1) as client,
    ):
        with pytest.raises(ClientError, match="^item 1: .*deadline") as caught:
            check_echo(client, 2, 1)
        given_up.set()
        assert caught.value.code == DEADLINE_EXCEEDED
        assert len(client.get("OUT", 0)) == 2
        check_echo(client, 2, 3)
