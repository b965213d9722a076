"""A served language model, and ways to ask it."""

import json

import numpy as np
import tokenizers
import tritonclient.grpc
from server.wire import ask, head
from support.clients import tensors
from support.llm_models import tiny_model, tokenizer_json
from support.paths import CONCH_WITH_PROBE
from support.server import Server, parameters_text, probe_config

TOKENIZER = tokenizers.Tokenizer.from_str(json.dumps(tokenizer_json()))
PROMPT = "The shell of the conch"
# Filling this many positions takes minutes, so a test sees such a request only unfinished.
ENDLESS = 1 << 17


def llm(folder, extra="", **options):
    """The model in `folder`, as a repository's entry."""
    return {"config.pbtxt": f'backend: "llm"\n{extra}\n{parameters_text(options)}', "1": folder}


def serve(models, *flags):
    return Server(
        models | {"echo": probe_config()}, "--threads=2", *flags, program=CONCH_WITH_PROBE
    )


def write_model(factory, **overrides):
    return tiny_model(**overrides).write_folder(factory.mktemp("llm"))


def post_json(path, document):
    body = document if isinstance(document, bytes) else json.dumps(document).encode()
    return head("POST", path, {"Content-Length": len(body)}) + body


def greedy(count, prompt=PROMPT, **more):
    """A body for `generate`, whose reply has exactly `count` tokens."""
    settings = {"max_tokens": count, "ignore_eos": True, "exclude_input_in_output": True}
    return {"text_input": prompt, **settings, **more}


def generate(server, model, document):
    reply = ask(server, post_json(f"/v2/models/{model}/generate", document))
    assert (reply.status, reply.headers["Content-Type"]) == (200, "application/json"), reply.body
    return json.loads(reply.body)


def events_of(reply):
    """The data of each server-sent event, as text."""
    assert reply.status == 200 and reply.headers["Content-Type"].startswith("text/event-stream")
    *events, rest = reply.body.decode().split("\n\n")
    assert rest == "" and all(event.startswith("data: ") for event in events)
    return [event.removeprefix("data: ") for event in events]


def grpc_inputs(count, prompt=PROMPT, stream=True, **settings):
    """As the clients of Triton's vLLM back end write them."""
    settings = {"max_tokens": count, "ignore_eos": True, **settings}
    arrays = {
        "text_input": np.array([prompt.encode()], object),
        "sampling_parameters": np.array([json.dumps(settings).encode()], object),
        "stream": np.array([stream]),
        "exclude_input_in_output": np.array([True]),
    }
    return tensors(tritonclient.grpc, arrays)
