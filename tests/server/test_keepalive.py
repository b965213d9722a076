"""How long connections live: idleness, age and pings."""

import queue
import time

import grpc
import h2.connection
import pytest
import tritonclient.http
from hyperframe.frame import DataFrame, Frame, GoAwayFrame, PingFrame
from server.wire import (
    MODELS,
    PATIENCE,
    SERVICE,
    Http,
    Http2,
    channel,
    connect,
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
        # With retries off, grpcio itself fails a call that it was about to send at the warning.
        channel(server) as open_channel,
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


def test_a_call_that_crosses_the_warning_is_answered():
    """Frame by frame, since h2 would begin no call after a GOAWAY, and grpcio would repeat it."""

    def next_frame(kind):
        while True:
            found, size = Frame.parse_frame_header(memoryview(incoming.read(9)))
            found.parse_body(memoryview(incoming.read(size)))
            if isinstance(found, kind):
                return found
            assert not isinstance(found, GoAwayFrame), "it was dismissed too early"

    with (
        probe_server(MODELS, "--grpc-max-connection-age=30") as server,
        connect(server.ports["grpc"]) as sock,
        sock.makefile("rb") as incoming,
    ):
        writer = h2.connection.H2Connection()
        writer.initiate_connection()
        sock.sendall(writer.data_to_send())
        assert next_frame(GoAwayFrame).last_stream_id == 2**31 - 1
        ping = next_frame(PingFrame)
        time.sleep(0.1)  # as on a slow network
        fields = {":method": "POST", ":scheme": "http", ":authority": "test"}
        fields |= {":path": SERVICE + "ModelInfer", "content-type": "application/grpc"}
        writer.send_headers(1, list(fields.items()))
        writer.send_data(1, frame(ECHO), end_stream=True)
        sock.sendall(writer.data_to_send())
        assert next_frame(DataFrame).data.endswith(ECHO.raw_input_contents[0])
        ping.flags.add("ACK")
        sock.sendall(ping.serialize())
        assert next_frame(GoAwayFrame).last_stream_id == 1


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
        # Answered within the read that brings it, so this call is never pinged itself.
        assert idle.call(frame(b""), "ServerLive").status == 0 and idle.pings == 0
        assert idle.call(frame(ECHO)).values == [1]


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
