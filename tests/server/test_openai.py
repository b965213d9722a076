"""OpenAI's routes, through OpenAI's own package, which here checks each reply against its types."""

import json
import time
from collections import defaultdict

import jinja2
import openai
import pytest
from server.generation import (
    PROMPT,
    TOKENIZER,
    events_of,
    generate,
    greedy,
    llm,
    post_json,
    serve,
    write_model,
)
from server.wire import ask, head, wait_until_nothing_in_flight
from support.llm_models import CHAT_TEMPLATE, tiny_model

# The package calls plain completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

KEY = "open-sesame"
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Héllo\nthere"}]
RENDERED = jinja2.Template(CHAT_TEMPLATE).render(messages=MESSAGES, add_generation_prompt=True)
EXACT = {"model": "tiny", "temperature": 0, "max_tokens": 30, "extra_body": {"ignore_eos": True}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, mute = write_model(tmp_path_factory), tiny_model()
    mute.chat_template = None
    endless = tiny_model()
    endless.chat_template = "{% for _ in range(99999) %}" * 2 + "{% endfor %}" * 2
    models = {
        "tiny": llm(folder, MAX_PROMPT_LEN=128),
        "plain": llm(folder, "model_transaction_policy { decoupled: false }"),
        "brief": llm(folder, temperature=0, max_tokens=3, ignore_eos="true"),
        "endless": llm(endless.write_folder(tmp_path_factory.mktemp("endless"))),
        "no template": llm(mute.write_folder(tmp_path_factory.mktemp("mute"))),
    }
    with serve(models, f"--http-restricted-api=model-repository:key={KEY}") as running:
        yield running
        wait_until_nothing_in_flight(running)


def connect(server, key=KEY, strict=False):
    return openai.OpenAI(
        base_url=f"http://{server.http}/v1",
        api_key=key,
        max_retries=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=strict,
    )


@pytest.fixture(scope="module")
def client(server):
    with connect(server, strict=True) as opened:
        yield opened


@pytest.fixture(scope="module")
def lenient(server):
    """For streamed completions, whose type has no room for the null reason that OpenAI sends."""
    with connect(server) as opened:
        yield opened


def text_for(server, prompt, count=30, **settings):
    return generate(server, "tiny", greedy(count, prompt, **settings))["text_output"]


def counts(usage):
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
    return usage.prompt_tokens, usage.completion_tokens


def test_models(server, client):
    names = sorted(model.id for model in client.models.list())
    assert names == ["brief", "endless", "no template", "plain", "tiny"]
    model = client.models.retrieve("no template")
    assert model.id == "no template" and 0 <= time.time() - model.created < 600
    for name in ("echo", "ghost"):
        with pytest.raises(openai.NotFoundError) as caught:
            client.models.retrieve(name)
        assert caught.value.code == "model_not_found"
    with (
        connect(server, "wrong") as stranger,
        pytest.raises(openai.AuthenticationError) as caught,
    ):
        stranger.models.list()
    assert caught.value.code == "invalid_api_key"
    assert caught.value.response.headers["WWW-Authenticate"] == "Bearer"


def test_a_completion(server, client):
    reply = client.completions.create(prompt=PROMPT, **EXACT)
    [choice] = reply.choices
    assert (choice.text, choice.finish_reason) == (text_for(server, PROMPT), "length")
    assert counts(reply.usage) == (len(TOKENIZER.encode(PROMPT)), 30) and reply.model == "tiny"
    echoed = client.completions.create(prompt=PROMPT, echo=True, **EXACT)
    assert echoed.choices[0].text == PROMPT + choice.text and echoed.id != reply.id
    usual = client.completions.create(prompt=PROMPT, **EXACT | {"max_tokens": None})
    assert usual.usage.completion_tokens == 16


def test_every_form_of_prompt(server, client):
    texts = [PROMPT, "b", "Ünï"]
    ids = [TOKENIZER.encode(text).ids for text in texts]
    expected = [text_for(server, text) for text in texts]
    assert client.completions.create(prompt=ids[0], **EXACT).choices[0].text == expected[0]
    for prompts in (texts, ids):
        reply = client.completions.create(prompt=prompts, n=2, **EXACT)
        assert [(c.index, c.text) for c in reply.choices] == [
            (i, expected[i // 2]) for i in range(6)
        ]
        assert counts(reply.usage) == (sum(map(len, ids)), 6 * 30)


def test_a_chat_goes_through_the_models_template(server, client):
    parts = [{"type": "text", "text": "Héllo"}, {"type": "text", "text": "there"}]
    for messages in (MESSAGES, [MESSAGES[0], {"role": "user", "content": parts, "name": None}]):
        reply = client.chat.completions.create(messages=messages, max_completion_tokens=25, **EXACT)
        message = reply.choices[0].message
        assert (message.role, message.content) == ("assistant", text_for(server, RENDERED, 25))
        assert counts(reply.usage) == (len(TOKENIZER.encode(RENDERED)), 25)
    further = [*MESSAGES, message.model_dump() | {"content": "Hi"}, MESSAGES[1]]
    assert client.chat.completions.create(messages=further, **EXACT).usage.completion_tokens == 30


@pytest.mark.parametrize("model", ["tiny", "plain"])
def test_a_streamed_chat(client, model):
    question = EXACT | {"model": model, "messages": MESSAGES, "n": 6, "temperature": 1, "seed": 3}
    whole = client.chat.completions.create(**question)
    *chunks, last = client.chat.completions.create(
        stream=True, stream_options={"include_usage": True}, **question
    )
    assert (last.choices, last.usage) == ([], whole.usage)
    assert {(chunk.id, chunk.usage) for chunk in chunks} == {(last.id, None)}
    for choice in whole.choices:
        first, *middle, end = [c.choices[0] for c in chunks if c.choices[0].index == choice.index]
        assert (first.delta.role, end.finish_reason) == ("assistant", "length")
        assert "".join(each.delta.content for each in middle) == choice.message.content
        assert len(middle) > 5 or model == "plain"


def test_a_streamed_completion(server, lenient):
    texts = defaultdict(str)
    for chunk in lenient.completions.create(prompt=["a", "b"], stream=True, echo=True, **EXACT):
        texts[chunk.choices[0].index] += chunk.choices[0].text
    assert texts == {0: "a" + text_for(server, "a"), 1: "b" + text_for(server, "b")}
    document = {"model": "tiny", "prompt": "a", "stream": True}
    *_, last, done = events_of(ask(server, post_json("/v1/completions", document)))
    assert done == "[DONE]" and json.loads(last)["choices"][0]["finish_reason"]


def test_a_seed_repeats_and_choices_differ(server, client):
    def texts(**settings):
        question = EXACT | {"temperature": None, "prompt": PROMPT, "n": 3} | settings
        return [choice.text for choice in client.completions.create(**question).choices]

    assert texts(seed=7) == [text_for(server, PROMPT, temperature=1, seed=7 + i) for i in range(3)]
    assert len({*texts(seed=7), *texts(seed=-1), *texts(), *texts()}) == 12
    assert texts(top_p=1e-6) == [text_for(server, PROMPT)] * 3
    for penalty in ("presence_penalty", "frequency_penalty"):
        expected = text_for(server, PROMPT, **{penalty: -2})
        assert texts(temperature=0, **{penalty: -2})[0] == expected != text_for(server, PROMPT)


def test_the_configs_settings_come_before_openais_defaults(server, client):
    reply = client.completions.create(model="brief", prompt=PROMPT)
    assert reply.choices[0].text == text_for(server, PROMPT, 3)


def test_what_trying_again_cannot_mend_is_a_400(client):
    with pytest.raises(openai.BadRequestError, match="may never end"):
        client.chat.completions.create(model="endless", messages=MESSAGES)
    with pytest.raises(openai.BadRequestError, match="MAX_PROMPT_LEN allows 2097152") as refusal:
        client.chat.completions.create(
            model="tiny", messages=[{"role": "u", "content": "a" * 2**21}]
        )
    assert refusal.value.code == "context_length_exceeded"


def test_stopping(server, client, lenient):
    text = text_for(server, PROMPT, 100)
    stop = next(text[i : i + 3] for i in range(10, 90) if "\ufffd" not in text[i : i + 3])
    question = EXACT | {"prompt": PROMPT, "max_tokens": 100}
    for given in (stop, ["never", stop]):
        [choice] = client.completions.create(stop=given, **question).choices
        assert (choice.text, choice.finish_reason) == (text[: text.index(stop)], "stop")
        chunks = list(lenient.completions.create(stop=given, stream=True, **question))
        assert "".join(chunk.choices[0].text for chunk in chunks) == choice.text
        assert chunks[-1].choices[0].finish_reason == "stop"
    first = generate(server, "tiny", greedy(1, return_log_probs=True))["output_ids"]
    reply = client.completions.create(**question | {"extra_body": {"stop_token_ids": [first]}})
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == ("", "stop")


def test_what_clients_send_by_default_is_accepted(client):
    usual = {"logprobs": False, "tools": [], "tool_choice": "none", "user": "u", "stop": None}
    usual |= {"response_format": {"type": "text"}, "logit_bias": {}, "frequency_penalty": 0}
    assert client.chat.completions.create(messages=MESSAGES, **usual, **EXACT).choices


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("change", "status", "param", "code", "words"),
    [
        ({"model": "ghost"}, 404, "model", "model_not_found", "ghost"),
        ({"model": "echo"}, 404, "model", "model_not_found", "not a language model"),
        ({"model": "no template"}, 400, None, None, "no chat template"),
        (
            {"messages": [{"role": "user", "content": "x" * 200}], "n": 9},
            *(400, None, "context_length_exceeded", "MAX_PROMPT_LEN is 128"),
        ),
        ({"messages": []}, 400, None, None, "the list is empty"),
        ({"messages": [{"role": "user"}]}, 400, None, None, "messages[0]: it has no content"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            *(400, None, None, "'image_url' is not supported"),
        ),
        ({"messages": "Hello"}, 400, "messages", None, "expected a list"),
        ({"n": 129}, 400, "n", None, "from 1 to 128"),
        ({"max_tokens": 0}, 400, "max_tokens", None, "from 1 to"),
        ({"temperature": -1}, 400, None, None, "temperature"),
        ({"stop": [1]}, 400, None, None, "stop"),
        ({"logprobs": True}, 400, "logprobs", "unsupported_parameter", "does not support"),
        ({"tools": [{"type": "function"}]}, 400, "tools", "unsupported_parameter", "leave it out"),
        ({"extra_body": {"colour": 1}}, 400, "colour", None, "no such argument"),
    ],
    ids=range(15),
)
def test_errors(client, stream, change, status, param, code, words):
    with pytest.raises(openai.APIStatusError) as caught:
        client.chat.completions.create(**EXACT | {"messages": MESSAGES, "stream": stream} | change)
    error = caught.value
    assert (error.status_code, error.param, error.code) == (status, param, code)
    assert error.type == "invalid_request_error" and words in error.body["message"]


def test_one_long_prompt_among_several_fails_the_call(client, lenient):
    prompts = ["a"] * 5 + ["x" * 129]
    with pytest.raises(openai.BadRequestError, match="MAX_PROMPT_LEN"):
        client.completions.create(prompt=prompts, **EXACT)
    with pytest.raises(openai.APIError, match="MAX_PROMPT_LEN"):
        list(lenient.completions.create(prompt=prompts, stream=True, **EXACT))


def test_other_mistakes_have_openais_form_too(server):
    for request, status in [
        (post_json("/v1/completions", b"{"), 400),
        (post_json("/v1/completions", b""), 400),
        (post_json("/v1/completions", {"model": "tiny", "prompt": []}), 400),
        (post_json("/v1/completions", {"model": "tiny", "prompt": ["a"] * 65, "n": 2}), 400),
        (post_json("/v1/embeddings", {}), 404),
        (head("GET", "/v1/chat/completions"), 405),
    ]:
        reply = ask(server, request)
        assert (reply.status, set(reply.error)) == (status, {"message", "type", "param", "code"})
