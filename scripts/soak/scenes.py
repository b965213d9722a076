"""What clients do to a server. Each scene checks every answer that it gets."""

import contextlib
import functools
import gzip
import json
import resource
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import grpc
import numpy as np
import xgboost
from rig import COPIERS, IRIS, PROMPTS, TOKENS, Rig
from support.paths import CONCH

from server import wire

Code = grpc.StatusCode


@dataclass
class Actor:
    """One thread's connections, which last for a round."""

    rig: Rig
    random: Random
    http: Any
    stub: Any
    answers: int = 0

    def values(self) -> list[int]:
        start = self.random.choice([0, self.random.randrange(1 << 30)])  # some hit the cache
        return list(range(start, start + self.random.choice([1, 3, 3, 40, 40, 6000])))

    def expect(self, got: object, *allowed: object) -> None:
        assert got in allowed, f"got {str(got)[:300]}, expected {str(allowed)[:300]}"
        self.answers += 1

    def post(self, path: str, body: object = None) -> Any:
        return self.http.ask(posting(path, body))

    def control(self, action: str, model: str, **parameters: object) -> None:
        reply = self.post(f"/v2/repository/models/{model}/{action}", {"parameters": parameters})
        self.expect((reply.status, reply.body), (200, b""))


def posting(path: str, body: object, compressed: bool = False) -> bytes:
    data = json.dumps(body or {}).encode()
    headers = {"Content-Encoding": "gzip"} if compressed else {}
    data = gzip.compress(data, 1) if compressed else data
    return bytes(wire.head("POST", path, headers | {"Content-Length": str(len(data))}) + data)


def over_http(model: str, values: list[int], compressed: bool = False, **parameters: Any) -> bytes:
    tensor = {"name": "IN", "datatype": "INT32", "shape": [1, len(values)], "data": values}
    body = {"inputs": [tensor], "parameters": parameters}
    return posting(f"/v2/models/{model}/infer", body, compressed)


def over_grpc(model: str, values: list[int], **parameters: Any) -> Any:
    request = wire.message(model, values, **parameters)
    request.inputs[0].shape.insert(0, 1)
    return request


def outcome_of(call: Any) -> object:
    return call.code() if call.exception() else wire.values_of(call.result())


def pipelined_http(actor: Actor) -> None:
    random = actor.random
    sent = [actor.values()[:40] for _ in range(5)] + [actor.values()]
    for values in sent:
        model, binary = random.choice(COPIERS), random.random() < 0.5
        actor.http.send(over_http(model, values, random.random() < 0.2, binary_data_output=binary))
    for values in sent:
        actor.expect(list(actor.http.reply().values), values)


def concurrent_grpc(actor: Actor) -> None:
    sent = [actor.values() for _ in range(8)]
    requests = [over_grpc(actor.random.choice(COPIERS), values) for values in sent]
    for values, call in zip(sent, list(map(actor.stub.ModelInfer.future, requests)), strict=True):
        actor.expect(outcome_of(call), values)


def ordered_stream(actor: Actor) -> None:
    sent = [actor.values() for _ in range(8)]
    requests = [over_grpc(actor.random.choice(COPIERS), values) for values in sent]
    for values, reply in zip(sent, actor.stub.ModelStreamInfer(iter(requests)), strict=True):
        actor.expect(reply.error_message or wire.values_of(reply.infer_response), values)


def cancelled_stream(actor: Actor) -> None:
    request = wire.message("stream", [5], count=1_000_000, delay_us=200)
    stream = actor.stub.ModelStreamInfer(iter([request]))
    for number in range(actor.random.randrange(5)):
        actor.expect(wire.values_of(next(stream).infer_response), [5 + number])
    stream.cancel()


def server_sent_events(actor: Actor) -> None:
    path = "/v2/models/stream/generate_stream"
    events = actor.post(path, {"IN": 7, "count": 4}).body.split(b"\n\n")[:-1]
    actor.expect([json.loads(event[6:])["OUT"] for event in events], [7, 8, 9, 10])
    leaver = actor.rig.http()
    leaver.send(posting(path, {"IN": 7, "count": 1_000_000, "delay_us": 200}))
    actor.expect(leaver.input.read(12), b"HTTP/1.1 200")
    leaver.reset()


def completions(actor: Actor) -> None:
    prompts = actor.random.sample(PROMPTS, 3)
    question = {"model": "llm", "prompt": prompts, "temperature": 0, "ignore_eos": True}
    leaver = actor.rig.http()
    leaver.send(posting("/v1/completions", question | {"max_tokens": 1000, "stream": True}))
    actor.expect(leaver.input.read(12), b"HTTP/1.1 200")
    actor.random.choice([leaver.reset, leaver.close])()
    choices = actor.post("/v1/completions", question | {"max_tokens": TOKENS}).document["choices"]
    for prompt, choice in zip(prompts, choices, strict=True):
        actor.expect(choice["text"], actor.rig.stories[prompt])


@functools.cache
def flowers() -> list[tuple[list[float], Any]]:
    rows = np.random.default_rng(1).random((100, 4), np.float32) * 8
    booster = xgboost.Booster({"nthread": 1}, model_file=IRIS / "1" / "xgboost.json")
    return list(zip(rows.tolist(), booster.inplace_predict(rows), strict=True))


def forest(actor: Actor) -> None:
    row, scores = actor.random.choice(flowers())
    tensor = {"name": "input__0", "datatype": "FP32", "shape": [1, 4], "data": row}
    answer = actor.post("/v2/models/iris/infer", {"inputs": [tensor]}).values
    actor.expect(np.allclose(answer, scores, rtol=1e-5), True)


def run_sequence(actor: Actor, model: str, ends: bool) -> None:
    id, previous, steps = actor.random.randrange(1, 1 << 60), 0, actor.random.randrange(1, 5)
    for step in range(steps):
        value, last = actor.random.randrange(1000), ends and step == steps - 1
        marks = {"sequence_id": id, "sequence_start": step == 0, "sequence_end": last}
        reply = actor.stub.ModelInfer(over_grpc(model, [value], **marks))
        names = [output.name for output in reply.outputs]
        state = reply.raw_output_contents[names.index("PREVIOUS")]
        actor.expect((wire.values_of(reply), int.from_bytes(state, "little")), ([value], previous))
        previous = value


def sequence(actor: Actor) -> None:
    run_sequence(actor, "sequence", ends=actor.random.random() < 0.9)


CONTROL = threading.Lock()  # so that the outcome of a load or an unload is known


def unload_after_a_sequence(actor: Actor) -> None:
    with CONTROL:
        run_sequence(actor, "fleeting_sequence", ends=actor.random.random() < 0.7)
        actor.control("unload", "fleeting_sequence")
        actor.control("load", "fleeting_sequence")


def unload_under_load(actor: Actor) -> None:
    with CONTROL:
        request = over_grpc("fleeting", [1], delay_us=2000)
        calls = [actor.stub.ModelInfer.future(request) for _ in range(6)]
        actor.control("unload", "fleeting")
        for call in calls:
            actor.expect(outcome_of(call), [1], Code.NOT_FOUND, Code.UNAVAILABLE)
        actor.expect(actor.http.ask(over_http("fleeting", [2])).status, 404, 503)
        actor.control("load", "fleeting")
        actor.expect(actor.http.ask(over_http("fleeting", [2])).values, [2])


def reload(actor: Actor) -> None:
    """The other scenes use these models meanwhile, and no request of theirs may fail."""
    model = actor.random.choice(["reloaded", "onnx", "iris", "cached", "llm"])
    with CONTROL:
        config = json.loads(actor.http.ask(wire.head("GET", f"/v2/models/{model}/config")).body)
        config["metric_tags"] = {"turn": str(actor.random.randrange(1 << 30))}
        actor.control("load", model, config=json.dumps(config))
        broken = json.dumps(config | {"backend": "none", "platform": ""})
        path = f"/v2/repository/models/{model}/load"
        actor.expect(actor.post(path, {"parameters": {"config": broken}}).status >= 400, True)
        actor.control("load", model)


def tiny_deadlines(actor: Actor) -> None:
    request = over_grpc(actor.random.choice(["slow", "pipeline"]), [3])
    seconds = [actor.random.random() * 0.004 for _ in range(6)]
    for call in [actor.stub.ModelInfer.future(request, timeout=each) for each in seconds]:
        actor.expect(outcome_of(call), [3], Code.DEADLINE_EXCEEDED)


def reset_streams(actor: Actor) -> None:
    data = wire.frame(over_grpc("slow", list(range(100))))
    with actor.rig.http2() as client:
        check = client.open()
        for _ in range(10):
            id = client.open(actor.random.choice(["ModelInfer", "ModelStreamInfer"]))
            whole = actor.random.random() < 0.7
            client.h2.send_data(id, data if whole else data[:50], end_stream=whole)
            client.h2.reset_stream(id)
        client.h2.send_data(check, wire.frame(over_grpc("echo", [4])), end_stream=True)
        actor.expect(client.finish(check).values, [4])


def vanishing_client(actor: Actor) -> None:
    request = over_http(actor.random.choice(["slow", "pipeline"]), actor.values())
    client = actor.rig.http()
    client.send(
        request[: actor.random.choice([len(request), actor.random.randrange(len(request))])]
    )
    actor.random.choice([client.reset, client.close])()


def killed_client(actor: Actor) -> None:
    """conch's own, with tensors large enough for shared memory."""
    flags = actor.rig.client_flags(actor.random.choice(["http", "grpc"]))
    command = [CONCH, "bench", "iris", "--batch=2000", "--threads=1", *flags]
    with (
        CONTROL,  # that client would rightly refuse a model that changed under it
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as client,
    ):
        time.sleep(0.01 + actor.random.random() * 0.05)
        client.kill()
        assert client.wait() in (0, -9), client.communicate()[1]


def bad_requests(actor: Actor) -> None:
    actor.expect(actor.http.ask(wire.post("echo", b'{"inputs": [[[')).status, 400)
    actor.expect(actor.http.ask(over_http("none", [1])).status, 404)
    failing = actor.stub.ModelInfer.future(over_grpc("pipeline", [1], fail="request"))
    actor.expect(failing.exception() is not None, True)
    with wire.Http(actor.rig.server) as babbler, contextlib.suppress(ConnectionError):
        babbler.send(b"\0" + actor.random.randbytes(200) + b"\r\n\r\n")
        babbler.input.read(100)


def exhausted_descriptors(actor: Actor) -> None:
    """Alone, since newcomers are turned away. A connection that is open goes on working."""
    server = actor.rig.server
    actor.expect(actor.http.ask(over_http("echo", [1])).values, [1])
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    most = wire.descriptors(server) + 5
    with contextlib.ExitStack() as stack:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (most, limits[1]))
        stack.callback(resource.prlimit, server.process.pid, resource.RLIMIT_NOFILE, limits)
        crowd = [stack.enter_context(wire.connect(server.ports["http"])) for _ in range(60)]
        actor.expect(crowd[-1].recv(1), b"")
        config = json.loads(actor.http.ask(wire.head("GET", "/v2/models/iris/config")).body)
        body = {"parameters": {"config": json.dumps(config | {"metric_tags": {"no": "files"}})}}
        actor.expect(actor.post("/v2/repository/models/iris/load", body).status, 200, 400, 500, 503)
        forest(actor)
    actor.control("load", "iris")


# How often each is played.
SCENES: dict[Callable[[Actor], None], float] = {
    pipelined_http: 6,
    concurrent_grpc: 6,
    ordered_stream: 3,
    cancelled_stream: 2,
    server_sent_events: 2,
    completions: 2,
    forest: 4,
    sequence: 4,
    unload_after_a_sequence: 1,
    unload_under_load: 1,
    reload: 1,
    tiny_deadlines: 2,
    reset_streams: 1,
    vanishing_client: 2,
    killed_client: 0.2,
    bad_requests: 1,
}
