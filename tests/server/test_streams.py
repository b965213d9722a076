"""ModelStreamInfer: order, decoupled models, errors and slow readers."""

import itertools
import time
from collections import defaultdict

import grpc
import pytest
from h2.errors import ErrorCodes
from server.wire import (
    MIB,
    PATIENCE,
    Http2,
    channel,
    eventually,
    failures,
    frame,
    message,
    metric,
    stub,
    values_of,
    wait_until_nothing_in_flight,
)
from support.server import shut_gate


def stream(server, requests, **options):
    with channel(server) as open_channel:
        yield from stub(open_channel).ModelStreamInfer(iter(requests), **options)


def test_ordinary_models_answer_in_the_order_asked(server):
    def request(i):
        size = 10_000 if i % 7 == 0 else 1  # these are decoded on another thread
        return message(("late", "echo")[i % 2], [i] * size, delay_us=(i % 2 == 0) * (3000 - i))

    responses = stream(server, map(request, range(2500)))
    assert [values_of(response.infer_response)[0] for response in responses] == [*range(2500)]


def test_more_requests_than_a_stream_may_hold_wait_their_turn(server):
    requests = [frame(message("echo", [i])) for i in range(3000)]
    with Http2(server) as client:
        slow = frame(message("late", [-1], delay_us=100_000))
        call = client.call(slow + b"".join(requests), "ModelStreamInfer")
    assert call.status == 0
    assert [values_of(each.infer_response)[0] for each in call.streamed] == [*range(-1, 3000)]


def test_decoupled_responses_keep_their_own_order_and_pass_slow_models(server):
    with shut_gate() as gate:
        requests = [message("late", [0], id="slow", gate=gate)]
        requests += [message("stream", [100 * i], id=str(i), count=20 * i) for i in range(4)]
        responses = stream(server, requests, timeout=PATIENCE)
        early = list(itertools.islice(responses, 20 + 40 + 60))
    by_id = defaultdict(list)
    for response in [*early, *responses]:
        by_id[response.infer_response.id] += values_of(response.infer_response)
    assert [*by_id][-1] == "slow"
    assert by_id == {"slow": [0]} | {str(i): [*range(100 * i, 120 * i)] for i in range(1, 4)}


def test_the_end_of_a_decoupled_request_is_marked_when_asked(server):
    request = message("stream", [1], count=2, triton_enable_empty_final_response=True)
    responses = [response.infer_response for response in stream(server, [request])]
    assert [len(response.outputs) for response in responses] == [1, 1, 0]
    finals = [response.parameters["triton_final_response"].bool_param for response in responses]
    assert finals == [False, False, True]


def test_a_stream_with_no_requests_ends_well(server):
    assert list(stream(server, [])) == []


FAILING = [
    message("late", [1], id="a", delay_us=20_000),
    message("missing", [2], id="b"),
    message("echo", [3], id="c", fail="request"),
    message("echo", [4], id="d"),
]


def test_errors_are_messages_and_the_stream_goes_on(server):
    seen = [(each.infer_response.id, bool(each.error_message)) for each in stream(server, FAILING)]
    assert seen == [("a", False), ("b", True), ("c", True), ("d", False)]


def test_triton_grpc_error_ends_the_stream_with_the_status(server):
    responses = stream(server, FAILING, metadata=[("triton_grpc_error", "true")])
    assert next(responses).infer_response.id == "a"
    with pytest.raises(grpc.RpcError, match="missing") as failure:
        next(responses)
    assert failure.value.code() == grpc.StatusCode.NOT_FOUND


def test_a_broken_frame_ends_the_stream_after_the_answers_owed(server):
    with Http2(server) as client:
        good = frame(message("late", [1], delay_us=20_000))
        call = client.call(good + b"\x07\0\0\0\0" + good, "ModelStreamInfer")
    assert call.status != 0
    assert [values_of(each.infer_response) for each in call.streamed] == [[1]]


def test_a_slow_reader_pauses_the_model(impatient):
    count, size = 1500, 4096  # 24 MiB in all
    done = metric(impatient, "nv_inference_request_success", model="stream")
    with Http2(impatient) as client:
        client.reading = False
        id = client.open("ModelStreamInfer")
        client.send(id, frame(message("stream", [0] * size, count=count)), end=True)
        eventually(lambda: metric(impatient, "conch_bytes_in_flight") > MIB // 2)
        time.sleep(1.2)  # longer than the stall timeout, which spares streams
        assert metric(impatient, "conch_bytes_in_flight") < 2 * MIB
        assert metric(impatient, "nv_inference_request_success", model="stream") == done
        assert len(list(stream(impatient, [message("stream", [1])]))) == 3
        client.resume_reading()
        call = client.finish(id)
    assert call.status == 0
    assert [values_of(each.infer_response)[-1] for each in call.streamed] == [*range(count)]


@pytest.mark.parametrize("ending", ["reset", "deadline", "disconnect"])
def test_a_paused_model_is_cancelled_with_its_stream(server, ending):
    cancelled = failures(server, "stream", "CANCELED")
    with Http2(server) as client:
        client.reading = False
        headers = {"grpc-timeout": "500m"} if ending == "deadline" else {}
        id = client.open("ModelStreamInfer", headers)
        client.send(id, frame(message("stream", [0] * 100, count=10**9)))
        client.pump(lambda: client.calls[id].data or client.calls[id].over)
        if ending == "reset":
            client.h2.reset_stream(id, ErrorCodes.CANCEL)
            client.flush()
        elif ending == "disconnect":
            client.sock.close()
        eventually(lambda: failures(server, "stream", "CANCELED") == cancelled + 1)
        wait_until_nothing_in_flight(server)
