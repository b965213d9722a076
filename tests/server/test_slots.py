"""How requests share a language model's slots."""

import contextlib

import pytest
from server.generation import (
    ENDLESS,
    generate,
    greedy,
    grpc_inputs,
    llm,
    post_json,
    serve,
    write_model,
)
from server.wire import (
    Http,
    Http2,
    eventually,
    failures,
    frame,
    message,
    wait_until_nothing_in_flight,
    wait_until_queued,
)
from support.clients import grpc_stream, next_result

SIZES = {"MAX_PROMPT_LEN": ENDLESS // 2, "MIN_RESPONSE_LEN": ENDLESS // 2}
OPENAI = {"model": "one", "max_tokens": ENDLESS, "ignore_eos": True}
CHAT = OPENAI | {"messages": [{"role": "user", "content": "Go on"}]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory, max_position_embeddings=ENDLESS)


@pytest.fixture(scope="module")
def server(folder):
    with serve(
        {"one": llm(folder, SLOTS=1, **SIZES), "two": llm(folder, SLOTS=2, **SIZES)}
    ) as running:
        yield running


@pytest.fixture(scope="module")
def alone(server):
    return generate(server, "one", greedy(50))["text_output"]


@contextlib.contextmanager
def cancelling(server, model, count=1):
    """Requires that so many requests are given up within the block."""
    expected = failures(server, model, "CANCELED") + count
    yield
    wait_until_nothing_in_flight(server)
    eventually(lambda: failures(server, model, "CANCELED") == expected)


def streamed(model, count, stream=True):
    request = message(model, [1, 2, 3], max_tokens=count, ignore_eos=True, stream=stream)
    request.inputs[0].name = "input_ids"
    return frame(request)


def take_the_slot(server, client, request, choices=1):
    """Sends it behind one that is then cancelled, since only the queue shows that it has come."""
    with Http2(server) as first:
        first.send(first.open("ModelStreamInfer"), streamed("one", ENDLESS, stream=False))
        first.call(frame(b""), "ServerLive")  # answered once that is submitted
        wait_until_queued(server, "one", 0)
        client.send(request)
        wait_until_queued(server, "one", choices)
    wait_until_queued(server, "one", choices - 1)


@pytest.mark.parametrize(
    ("path", "document"),
    [
        ("/v2/models/one/generate", greedy(ENDLESS)),
        ("/v2/models/one/generate_stream", greedy(ENDLESS, stream=True)),
        ("/v2/models/one/generate_stream", greedy(1, "x" * (ENDLESS // 2), stream=True)),
        ("/v1/completions", OPENAI | {"prompt": "a"}),
        ("/v1/chat/completions", CHAT | {"stream": True}),
        ("/v1/chat/completions", CHAT | {"stream": True, "n": 3}),
    ],
    ids=["generate", "stream", "prefill", "completion", "chat", "choices"],
)
def test_an_http_client_that_leaves_frees_its_slot(server, alone, path, document):
    choices = document.get("n", 1)
    with cancelling(server, "one", 1 + choices), Http(server) as leaver, Http(server) as waiter:
        take_the_slot(server, leaver, post_json(path, document), choices)
        waiter.send(post_json("/v2/models/one/generate", greedy(50)))
        wait_until_queued(server, "one", choices)
        leaver.close()
        assert waiter.reply().document["text_output"] == alone


@pytest.mark.parametrize("how", ["reset", "close", "deadline"])
def test_a_grpc_client_that_leaves_frees_its_slot(server, alone, how):
    with cancelling(server, "one"), Http2(server) as client:
        id = client.open("ModelStreamInfer", {"grpc-timeout": "200m"} if how == "deadline" else {})
        client.send(id, streamed("one", ENDLESS))
        client.pump(lambda: client.calls[id].frames or client.calls[id].over)
        if how == "reset":
            client.h2.reset_stream(id)
            client.flush()
        elif how == "close":
            client.sock.close()
        assert generate(server, "one", greedy(50))["text_output"] == alone


@pytest.mark.parametrize(
    "long", [(ENDLESS, "a"), (1, "x" * (ENDLESS // 2))], ids=["reply", "prefill"]
)
def test_a_long_request_starves_nobody(server, alone, long):
    with cancelling(server, "two"), grpc_stream(server) as (client, outcomes):
        client.async_stream_infer("two", grpc_inputs(*long, stream=False), request_id="long")
        for _ in range(3):
            client.async_stream_infer("two", grpc_inputs(50, stream=False))
        texts = [next_result(outcomes).as_numpy("text_output")[0].decode() for _ in range(3)]
        client.stop_stream(cancel_requests=True)
    assert texts == [alone] * 3


def test_a_stalled_reader_gives_up_its_slot_and_loses_nothing(server, alone):
    count = 3000  # whose responses are more than the window and the backlog hold
    with Http2(server) as stalled:
        stalled.reading = False
        id = stalled.open("ModelStreamInfer")
        stalled.send(id, streamed("one", count), end=True)
        stalled.pump(lambda: stalled.calls[id].frames)
        assert generate(server, "one", greedy(50))["text_output"] == alone
        stalled.resume_reading()
        replies = stalled.finish(id).streamed
    pieces = [reply.infer_response.raw_output_contents[0][4:] for reply in replies]
    whole = generate(
        server, "one", {"input_ids": [1, 2, 3], "max_tokens": count, "ignore_eos": True}
    )
    assert b"".join(pieces).decode() == whole["text_output"]
    assert len(pieces[-1]) > 100, "the reader was never left behind"


def test_a_shutdown_cuts_an_endless_reply_short(folder):
    with (
        serve({"one": llm(folder, SLOTS=1, **SIZES)}, "--exit-timeout-secs=0") as running,
        Http(running) as client,
    ):
        take_the_slot(running, client, post_json("/v2/models/one/generate", greedy(ENDLESS)))
        assert running.stop() == 0 and "did not stop" not in running.log
