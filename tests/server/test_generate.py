"""Triton's ways to generate: `generate`, `generate_stream` and gRPC streams."""

import json
import subprocess
from collections import defaultdict

import numpy as np
import pytest
import tritonclient.grpc
from server.generation import (
    PROMPT,
    TOKENIZER,
    events_of,
    generate,
    greedy,
    grpc_inputs,
    llm,
    post_json,
    serve,
    write_model,
)
from server.wire import Http, ask, wait_until_nothing_in_flight
from support.clients import grpc_stream, infer, next_result
from support.llm_models import tiny_model
from support.paths import CONCH
from support.server import probe_config
from tritonclient.utils import InferenceServerException


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory)


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    gguf = tiny_model().write_gguf(tmp_path_factory.mktemp("gguf") / "tiny.gguf")
    models = {
        "tiny": llm(folder, MAX_PROMPT_LEN=128),
        "plain": llm(folder, "model_transaction_policy { decoupled: false }"),
        "bare-folder": {"1": folder},
        "bare-file": {"1/tiny.gguf": gguf},
        "counter": probe_config(mode="stream"),
        "pairs": probe_config(dims="-1, 2", max_batch_size=4),
    }
    with serve(models) as running:
        yield running
        wait_until_nothing_in_flight(running)


def stream(server, model, document):
    reply = ask(server, post_json(f"/v2/models/{model}/generate_stream", document))
    return [json.loads(event) for event in events_of(reply)]


def test_the_reply_is_that_of_the_command_line_and_of_its_tokens(server, folder):
    reply = generate(server, "tiny", greedy(40, id="a\nb", return_log_probs=True))
    ids, log_probs = reply.pop("output_ids"), reply.pop("output_log_probs")
    assert len(ids) == len(log_probs) == 40 and len(set(ids)) > 10 and max(log_probs) < 0
    assert reply == {
        "id": "a\nb",
        "model_name": "tiny",
        "model_version": "1",
        "text_output": TOKENIZER.decode(ids),
        "finish_reason": "length",
        "num_input_tokens": len(TOKENIZER.encode(PROMPT)),
        "num_output_tokens": 40,
    }
    command = [CONCH, "generate", folder, "-p", PROMPT, "--raw", "--max-new-tokens=40"]
    done = subprocess.run([*command, "--set=ignore_eos=true"], capture_output=True, check=True)
    assert done.stdout.decode().removesuffix("\n") == reply["text_output"]


def test_every_spelling_of_a_request_gives_the_same_text(server):
    text = generate(server, "tiny", greedy(20))["text_output"]
    settings = {"max_tokens": 20, "ignore_eos": True, "temperature": 0}
    ids = TOKENIZER.encode(PROMPT).ids
    for model in ("tiny", "tiny/versions/1", "plain", "bare-folder", "bare-file"):
        for document, start in [
            ({"text_input": PROMPT, "parameters": {"stream": False, **settings}}, PROMPT),
            ({"text_input": [PROMPT], "sampling_parameters": settings}, PROMPT),
            ({"text_input": PROMPT, "sampling_parameters": json.dumps(settings)}, PROMPT),
            ({"input_ids": ids, "bad_words": "", "stop_words": "", "seed": None, **settings}, ""),
        ]:
            assert generate(server, model, document)["text_output"] == start + text


def test_a_stream_is_the_same_text_in_pieces(server):
    whole = generate(server, "tiny", greedy(100, return_log_probs=True))
    events = stream(server, "tiny", greedy(100, stream=True, return_log_probs=True))
    assert len(events) == 100 and "".join(e["text_output"] for e in events) == whole["text_output"]
    for name in ("output_ids", "output_log_probs"):
        assert [event[name] for event in events] == whole[name]
    assert [event.get("finish_reason") for event in events] == [None] * 99 + ["length"]
    assert stream(server, "tiny", greedy(100, return_log_probs=True)) == [whole]


def test_streams_share_a_connection_and_reach_http_1_0(server):
    request = post_json("/v2/models/tiny/generate_stream", greedy(30, stream=True))
    with Http(server) as client:
        client.send(request * 2 + request.replace(b"HTTP/1.1", b"HTTP/1.0"))
        first, second, old = (client.reply() for _ in range(3))
        assert events_of(first) == events_of(second) == events_of(old) != []
        assert "Transfer-Encoding" not in old.headers and client.is_closed()


@pytest.mark.parametrize("route", ["generate", "generate_stream"])
@pytest.mark.parametrize(
    ("document", "words"),
    [
        (greedy(1, "x" * 129), "has 129 tokens, but MAX_PROMPT_LEN is 128"),
        (greedy(1, "x" * (1 << 20)), "but MAX_PROMPT_LEN is 128"),
        (greedy(1, ""), "the prompt is empty"),
        (greedy(1, input_ids=[1]), "exactly one of"),
        ({}, "input"),
        ({"input_ids": [1, 999]}, "token 1 of the prompt is 999"),
        (greedy(0), "max_tokens"),
        (greedy(1, temprature=1), "temperature"),
        (greedy(1, top_p=2), "top_p"),
        (greedy(1, ["a", "b"]), "2 values do not fill"),
        (greedy(1, sampling_parameters="{"), "sampling_parameters"),
        (b'{"text_input": "\xff"}', "UTF-8"),
        (b'{"text_input": "a", "text_input": "b"}', "text_input"),
        (b'{"text_input": "a"', "line 1"),
    ],
    ids=range(14),
)
def test_a_bad_request_gets_400(server, route, document, words):
    reply = ask(server, post_json(f"/v2/models/tiny/{route}", document))
    assert (reply.status, words in reply.error) == (400, True), reply.body


def test_the_longest_prompt_fits_and_a_full_cache_ends_normally(server):
    reply = generate(server, "tiny", greedy(1000, "x" * 128))
    assert (reply["finish_reason"], reply["num_output_tokens"]) == ("length", 129)


def test_other_models_generate_too(server):
    assert generate(server, "echo", {"IN": 7})["OUT"] == 7
    assert generate(server, "pairs", {"parameters": {"IN": [1, 2, 3, 4]}})["OUT"] == [1, 2, 3, 4]
    assert [event["OUT"] for event in stream(server, "counter", {"IN": 5})] == [5, 6, 7]
    assert stream(server, "counter", {"IN": 5, "count": 0}) == []
    assert generate(server, "counter", {"IN": 5, "count": 1})["OUT"] == 5
    for model, document, status, words in [
        ("counter", {"IN": 5}, 400, "use generate_stream"),
        ("counter", {"IN": 5, "count": 0}, 500, "got none"),
        ("pairs", {"IN": [1, 2, 3]}, 400, "3 values do not fill the shape [-1,-1,2]"),
        ("echo", {"IN": 1, "other": [1]}, 400, "'other' is not an input"),
        ("plain", greedy(5, stream=True), 400, "cannot stream"),
        ("ghost", {}, 404, "ghost"),
    ]:
        reply = ask(server, post_json(f"/v2/models/{model}/generate", document))
        assert (reply.status, words in reply.error) == (status, True), reply.body


def test_an_error_after_the_first_response_is_an_event(server):
    *answers, last = stream(server, "counter", {"IN": 5, "fail": "request"})
    assert answers and "asked to fail" in last["error"]


def test_tritonclient_streams_many_at_once_as_it_would_alone(server):
    def settings(i):
        return {"temperature": i % 2, "seed": i}

    prompts = [f"{i} {PROMPT * (i % 5)}" for i in range(10)]
    alone = {
        str(i): generate(server, "tiny", greedy(50 + i, prompt, **settings(i)))["text_output"]
        for i, prompt in enumerate(prompts)
    }
    pieces, unfinished = defaultdict(list), set(alone)
    with grpc_stream(server) as (client, outcomes):
        client.async_stream_infer("tiny", grpc_inputs(1, "x" * 129))
        with pytest.raises(InferenceServerException, match="MAX_PROMPT_LEN"):
            next_result(outcomes)
        for i, prompt in enumerate(prompts):
            inputs = grpc_inputs(50 + i, prompt, **settings(i))
            client.async_stream_infer("tiny", inputs, request_id=str(i))
        while unfinished:
            result = next_result(outcomes)
            response = result.get_response()
            pieces[response.id].append(result.as_numpy("text_output")[0].decode())
            if response.parameters["triton_final_response"].bool_param:
                assert result.as_numpy("num_output_tokens") == [50 + int(response.id)]
                unfinished.remove(response.id)
    assert {id: "".join(each) for id, each in pieces.items()} == alone
    assert len(set(alone.values())) == 10 and all(len(each) > 10 for each in pieces.values())


def test_a_stream_may_name_its_outputs(server):
    wanted = [tritonclient.grpc.InferRequestedOutput("text_output")]
    with grpc_stream(server) as (client, outcomes):
        client.async_stream_infer("tiny", grpc_inputs(9, stream=False), outputs=wanted)
        result = next_result(outcomes)
    assert [output.name for output in result.get_response().outputs] == ["text_output"]
    text = generate(server, "tiny", greedy(9))["text_output"]
    assert result.as_numpy("text_output")[0].decode() == text


@pytest.mark.parametrize("way", ["http", "grpc"])
def test_a_model_that_is_not_decoupled_takes_plain_inference(server, way):
    arrays = {"text_input": np.array([PROMPT.encode()], object)}
    settings = {"max_tokens": 9, "ignore_eos": True}
    result = infer(server, way, "plain", arrays, parameters=settings)
    text = generate(server, "tiny", greedy(9))["text_output"]
    assert result.as_numpy("text_output")[0].decode() == PROMPT + text
