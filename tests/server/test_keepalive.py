"""How long connections live: idleness, age and pings."""

import queue
import time

import grpc
import pytest
import tritonclient.http
from server.wire import (
    MODELS,
    PATIENCE,
    Http,
    Http2,
    channel,
    descriptors,
    eventually,
    frame,
    json_request,
    message,
    probe_server,
    stub,
    values_of,
)

ECHO = message("echo", [1])


def reads_to_the_end(client):
    while client.sock.recv(1 << 16):
        continue
    return True


def test_idle_connections_are_closed_and_clients_come_back():
    with (
        probe_server(MODELS, "--idle-timeout-secs=1", "--grpc-keepalive-timeout=100") as server,
        tritonclient.http.InferenceServerClient(server.http) as triton,
        channel(server) as open_channel,
    ):
        assert triton.is_server_live() and values_of(stub(open_channel).ModelInfer(ECHO)) == [1]
        with Http(server) as silent, Http(server) as used, Http(server) as busy:
            assert used.ask(json_request("echo", [1])).values == [1]
            with Http2(server) as idle, Http2(server) as streaming:
                stream = streaming.open("ModelStreamInfer")
                streaming.flush()
                assert busy.ask(json_request("late", [2], delay_us=1_300_000)).values == [2]
                assert silent.is_closed() and used.is_closed()
                assert reads_to_the_end(idle)
                streaming.send(stream, frame(ECHO), end=True)
                assert streaming.finish(stream).status == 0 and not streaming.told_to_go
        assert triton.is_server_live() and values_of(stub(open_channel).ModelInfer(ECHO)) == [1]


def test_an_aged_connection_is_replaced_without_a_lost_call():
    with (
        probe_server(MODELS, "--grpc-max-connection-age=30") as server,
        grpc.insecure_channel(
            server.grpc, [("grpc.enable_retries", 0), ("grpc.enable_http_proxy", 0)]
        ) as open_channel,
    ):
        states = []
        open_channel.subscribe(states.append)
        usual = descriptors(server)
        requests = queue.Queue()
        stream = stub(open_channel).ModelStreamInfer(iter(requests.get, None))
        deadline = time.monotonic() + PATIENCE
        while states.count(grpc.ChannelConnectivity.READY) < 3:
            assert time.monotonic() < deadline
            late = message("late", [2], delay_us=5000)
            assert values_of(stub(open_channel).ModelInfer(late)) == [2]
        requests.put(ECHO)  # on the first connection still
        requests.put(None)
        assert [values_of(reply.infer_response) for reply in stream] == [[1]]
        eventually(lambda: descriptors(server) == usual)


def test_the_grace_ends_what_is_left():
    flags = ["--grpc-max-connection-age=100", "--grpc-max-connection-age-grace=50"]
    with probe_server(MODELS, *flags) as server, channel(server) as open_channel:
        requests = queue.Queue()
        with pytest.raises(grpc.RpcError) as caught:
            next(stub(open_channel).ModelStreamInfer(iter(requests.get, None), timeout=PATIENCE))
        requests.put(None)
        assert caught.value.code() == grpc.StatusCode.UNAVAILABLE


def test_a_client_is_pinged_during_a_call_and_dropped_if_it_is_silent():
    flags = ["--grpc-keepalive-time=20", "--grpc-keepalive-timeout=700"]
    with probe_server(MODELS, *flags) as server, Http2(server) as idle, Http2(server) as client:
        client.open("ModelStreamInfer")
        client.pump(lambda: client.pings >= 3)
        assert reads_to_the_end(client)
        assert idle.call(frame(ECHO)).values == [1] and idle.pings <= 1


@pytest.mark.parametrize("policed", [False, True])
def test_too_many_pings(policed):
    flags = ["--grpc-http2-max-ping-strikes=2"] * policed
    with probe_server(MODELS, *flags) as server, Http2(server) as client:
        for _ in range(3):  # a reply forgives
            for _ in range(3):
                client.h2.ping(b"12345678")
            assert client.call(frame(ECHO)).values == [1]
        for _ in range(4):
            client.h2.ping(b"12345678")
        if policed:
            client.pump(lambda: client.told_to_go)
            assert client.farewell == b"too_many_pings" and reads_to_the_end(client)
        else:
            assert client.call(frame(ECHO)).values == [1]
