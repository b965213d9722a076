"""The client against NVIDIA's own server; and both servers given the same requests."""

import contextlib
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
from client.driver import (
    NEVER,
    PROTOCOLS,
    Client,
    ClientError,
    check_echo,
    regions_of,
    url,
)
from support.paths import CONCH_WITH_PROBE, ROOT, unavailable
from support.server import Server, frozen, probe_config, write_repository
from tritonclient.grpc import service_pb2, service_pb2_grpc

pytestmark = pytest.mark.full

FOLDER = ROOT / "build" / "triton"
HOME = FOLDER / "pytriton" / "tritonserver"
CONFIGS = {
    "echo": probe_config(max_batch_size=4),
    "fixed": probe_config(dims="2", data_type="TYPE_INT8"),
    "strings": probe_config(max_batch_size=4, data_type="TYPE_STRING"),
}
RESTRICTIONS = [
    f"--{flag}=statistics:key=secret"
    for flag in ("http-restricted-api", "grpc-restricted-protocol")
]
ECHO = """
import triton_python_backend_utils as triton

class TritonPythonModel:
    def execute(self, requests):
        inputs = [triton.get_input_tensor_by_name(each, "IN").as_numpy() for each in requests]
        return [self.answer(values) for values in inputs]

    def answer(self, values):
        if values.dtype == "int32" and (values == -13).any():
            return triton.InferenceResponse(error=triton.TritonError("unlucky"))
        return triton.InferenceResponse([triton.Tensor("OUT", values)])
"""


def install():
    stub = HOME / "backends" / "python" / "triton_python_backend_stub"
    if stub.exists():
        return
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:"]
    command += ["--upgrade", "--target", FOLDER, "-r", Path(__file__).with_name("triton.txt")]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        unavailable(f"Triton cannot be installed here: {done.stderr[-500:]}")
    stub.with_name("numpy").symlink_to(FOLDER / "numpy")  # it looks for packages only beside itself
    shutil.copy(HOME / "python_backend_stubs" / sysconfig.get_python_version() / stub.name, stub)


def fetch(address, verb, path, body=None, headers=()):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request(verb, path, body, dict(headers))
        reply = connection.getresponse()
        return reply.status, reply.read()


@pytest.fixture(scope="module")
def ports():
    """For Triton, which cannot choose its own. It may bind them, but no other test gets them."""
    with socket.socket() as first, socket.socket() as second:
        for holder in (first, second):
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
        yield first.getsockname()[1], second.getsockname()[1]


@pytest.fixture(scope="module")
def triton(tmp_path_factory, ports):
    install()
    folder = tmp_path_factory.mktemp("triton")
    models = {
        name: {"config.pbtxt": config.replace("probe", "python"), "1/model.py": ECHO}
        for name, config in CONFIGS.items()
    }
    command = [HOME / "bin" / "tritonserver", f"--backend-directory={HOME / 'backends'}"]
    command += [f"--model-repository={write_repository(folder / 'models', models)}"]
    command += ["--allow-metrics=false", "--exit-timeout-secs=2", *RESTRICTIONS]
    server = SimpleNamespace(traces=folder / "trace.json")
    command.append(f"--trace-config=triton,file={server.traces}")
    for protocol, port in zip(PROTOCOLS, ports, strict=True):
        command += [f"--{protocol}-address=127.0.0.1", f"--{protocol}-port={port}"]
        setattr(server, protocol, f"127.0.0.1:{port}")
    libraries = [sysconfig.get_config_var("LIBDIR"), FOLDER / "nvidia_pytriton.libs"]
    environment = {"PYTHONHOME": sys.base_prefix, "PATH": os.defpath}
    environment["LD_LIBRARY_PATH"] = ":".join(map(str, libraries))
    with open(folder / "log", "w") as log:
        server.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        while "Started HTTPService" not in (log := (folder / "log").read_text()):
            if server.process.poll() is not None:
                unavailable(f"Triton does not run here: {log[-2000:]}")
            time.sleep(0.1)
        yield server
    finally:
        server.process.terminate()
        server.process.wait()


@pytest.fixture(scope="module")
def conch(tmp_path_factory):
    traces = tmp_path_factory.mktemp("conch") / "trace.json"
    flags = [*RESTRICTIONS, f"--trace-config=triton,file={traces}"]
    with Server(CONFIGS, *flags, program=CONCH_WITH_PROBE) as running:
        running.traces = traces
        yield running


@pytest.mark.parametrize("compression", ["identity", "gzip", "deflate"])
@pytest.mark.parametrize("threshold", [0, NEVER])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_client_works_with_triton(triton, protocol, threshold, compression):
    options = {"server": url(triton, protocol), "threshold": threshold, "compression": compression}
    with Client("echo", version=1, timeout=60, header="x-job 1", **options) as client:
        for lengths in [(3,) * 9, (0,), (0, 0), (3, 2, 0), (1_000_000,), (1_000_000,), range(150)]:
            check_echo(client, *lengths, priority=1, note="text")
        check_echo(client, 2, 4, 3, form="start")
        assert client.origin() == (url(triton, protocol), "1", "", "")
        assert bool(client.regions) == (threshold == 0) and client.warnings == ""
        assert client.regions <= regions_of(triton.process.pid)
        regions = client.regions

        rows = np.ones((4, 2), np.int32)
        rows[2, 1] = -13
        with pytest.raises(ClientError, match="^item 2: .*unlucky"):
            client.infer({"IN": rows})
        assert list(client.get("OUT", 3)) == [1, 1]
    assert not regions & regions_of(triton.process.pid)
    assert fetch(triton.http, "GET", "/v2/systemsharedmemory/status") == (200, b"[]")

    with Client("strings", **options) as client:
        words = np.array([[b"a", b""], [b"\xff", b"shell"]], object)
        np.testing.assert_array_equal(client.infer({"IN": words})["OUT"], words)
    with Client("fixed", **options) as client:
        rows = np.arange(6, dtype=np.int8).reshape(3, 2)
        np.testing.assert_array_equal(client.infer({"IN": rows})["OUT"], rows)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_regions_of_a_call_that_timed_out_are_unregistered_later(triton, protocol):
    options = {"server": url(triton, protocol), "threshold": 0, "timeout": 2, "attempts": 1}
    with Client("echo", **options) as client:
        check_echo(client, 2)
        with frozen(triton.process), pytest.raises(ClientError, match="deadline"):
            check_echo(client, 2)
        check_echo(client, 2)
    patience = time.monotonic() + 10  # Triton keeps a region until its requests have ended
    while fetch(triton.http, "GET", "/v2/systemsharedmemory/status")[1] != b"[]":
        assert time.monotonic() < patience


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_tritons_models_are_discovered(triton, protocol):
    with Client(None, server=url(triton, protocol)) as client:
        found = client.ask("discover").decode().splitlines()
    assert sorted(found) == [f"{url(triton, protocol)} {name} 1" for name in CONFIGS]
    with pytest.raises(ClientError, match="unknown model"):
        Client("absent", server=url(triton, protocol)).__enter__()


def tensor(**changes):
    return {"name": "IN", "datatype": "INT32", "shape": [1, 2], "data": [1, 2]} | changes


def span(**changes):
    return {"shared_memory_region": "absent", "shared_memory_byte_size": 8} | changes


# A model, or a path after /v2/models/, and the request for it.
REQUESTS = {
    "plain": ("echo", {"inputs": [tensor()]}),
    "with an id": ("echo", {"id": "x", "inputs": [tensor()]}),
    "named output": ("echo", {"inputs": [tensor()], "outputs": [{"name": "OUT"}]}),
    "empty item": ("echo", {"inputs": [tensor(shape=[1, 0], data=[])]}),
    "two empty items": ("echo", {"inputs": [tensor(shape=[2, 0], data=[])]}),
    "batch of 0": ("echo", {"inputs": [tensor(shape=[0, 2], data=[])]}),
    "batch too large": ("echo", {"inputs": [tensor(shape=[5, 1], data=[1] * 5)]}),
    "no batch dimension": ("echo", {"inputs": [tensor(shape=[2])]}),
    "negative dimension": ("echo", {"inputs": [tensor(shape=[1, -1])]}),
    "too few values": ("echo", {"inputs": [tensor(data=[1])]}),
    "too many values": ("echo", {"inputs": [tensor(data=[1, 2, 3])]}),
    "wrong type": ("echo", {"inputs": [tensor(datatype="UINT32")]}),
    "unknown type": ("echo", {"inputs": [tensor(datatype="INT33")]}),
    "unknown input": ("echo", {"inputs": [tensor(name="X")]}),
    "input twice": ("echo", {"inputs": [tensor(), tensor()]}),
    "no input": ("echo", {"inputs": []}),
    "unknown output": ("echo", {"inputs": [tensor()], "outputs": [{"name": "X"}]}),
    "output twice": ("echo", {"inputs": [tensor()], "outputs": [{"name": "OUT"}] * 2}),
    "unknown model": ("absent", {"inputs": [tensor()]}),
    "unknown version": ("echo/versions/2", {"inputs": [tensor()]}),
    "version 0": ("echo/versions/0", {"inputs": [tensor()]}),
    "version in words": ("echo/versions/one", {"inputs": [tensor()]}),
    "reserved parameter": ("echo", {"inputs": [tensor()], "parameters": {"triton_x": 1}}),
    "negative priority": ("echo", {"inputs": [tensor()], "parameters": {"priority": -1}}),
    "sequence id": ("echo", {"inputs": [tensor()], "parameters": {"sequence_id": 1}}),
    "classes": (
        "echo",
        {"inputs": [tensor()], "outputs": [{"name": "OUT", "parameters": {"classification": 2}}]},
    ),
    "unknown input region": ("echo", {"inputs": [tensor(data=None, parameters=span())]}),
    "unknown output region": (
        "echo",
        {"inputs": [tensor()], "outputs": [{"name": "OUT", "parameters": span()}]},
    ),
    "wrong fixed shape": ("fixed", {"inputs": [tensor(datatype="INT8", shape=[1], data=[1])]}),
    "value out of range": (
        "fixed",
        {"inputs": [tensor(datatype="INT8", shape=[2], data=[1, 300])]},
    ),
    "strings": ("strings", {"inputs": [tensor(datatype="BYTES", data=["a", ""])]}),
}
# Triton's status and then conch's, where they differ. docs/client.md lists these.
DIFFERENCES = {
    ("grpc", "value out of range"): (0, 3),
    ("http", "value out of range"): (200, 400),
    ("http", "negative dimension"): (500, 400),
    ("http", "too few values"): (500, 400),
    ("http", "too many values"): (500, 400),
    ("http", "negative priority"): (500, 400),
}


def ask_http(server, model, request):
    inputs = [{k: v for k, v in each.items() if v is not None} for each in request["inputs"]]
    body = json.dumps(request | {"inputs": inputs})
    status, reply = fetch(server.http, "POST", f"/v2/models/{model}/infer", body)
    return status, json.loads(reply) if status == 200 else reply


def ask_grpc(server, model, request):
    def parameters(given):
        kinds = {int: "int64_param", str: "string_param"}
        return {k: {kinds[type(v)]: v} for k, v in given.get("parameters", {}).items()}

    name, _, version = model.partition("/versions/")
    message = service_pb2.ModelInferRequest(
        model_name=name, model_version=version, id=request.get("id"), parameters=parameters(request)
    )
    for each in request["inputs"]:
        added = message.inputs.add(
            parameters=parameters(each), **{k: each[k] for k in ("name", "datatype", "shape")}
        )
        if each["datatype"] == "BYTES":
            added.contents.bytes_contents.extend(word.encode() for word in each["data"])
        elif each["data"] is not None:
            added.contents.int_contents.extend(each["data"])
    for each in request.get("outputs", []):
        message.outputs.add(name=each["name"], parameters=parameters(each))
    with grpc.insecure_channel(server.grpc) as channel:
        try:
            return 0, service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(message)
        except grpc.RpcError as error:
            return error.code().value[0], error.details()


@pytest.mark.parametrize("case", REQUESTS)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_both_servers_answer_alike(triton, conch, protocol, case):
    ask = ask_grpc if protocol == "grpc" else ask_http
    theirs, ours = (ask(server, *REQUESTS[case]) for server in (triton, conch))
    statuses = (theirs[0], ours[0])
    assert statuses == DIFFERENCES.get((protocol, case), (theirs[0],) * 2), (theirs, ours)
    if set(statuses) <= {0, 200}:
        assert ours[1] == theirs[1]


def generation(model, route="generate"):
    return f"/v2/models/{model}/{route}"


# A path, a body or None to GET, and Triton's status and then conch's where they differ.
CALLS = [
    (generation("echo"), {"IN": 1, "id": "x", "other": 0.5}, None),
    (generation("echo"), {"parameters": {"IN": [1, 2]}}, None),
    (generation("echo"), {"IN": []}, None),
    (generation("echo"), {}, None),
    (generation("echo"), None, None),
    (generation("echo"), {"IN": 1, "other": [1]}, None),
    (generation("echo"), {"IN": 1, "other": None}, (400, 200)),
    (generation("echo"), {"IN": "a"}, (500, 400)),
    (generation("fixed"), {"IN": [1]}, None),
    (generation("strings"), {"IN": ["é\n", ""]}, None),
    (generation("absent"), {}, None),
    (generation("echo", "generate_stream"), {"IN": [1, 2]}, None),
    (generation("echo", "generate_stream"), {}, None),
    ("/v2/models/stats", None, None),
    ("/v2/logging", {"log_warning": True}, None),
    ("/v2/logging", {"log_file": "x"}, None),
    ("/v2/logging", {"log_format": "x"}, (503, 400)),
    ("/v2/logging", {"x": 1}, (200, 400)),
    ("/v2/trace/setting", None, None),
    ("/v2/trace/setting", {"trace_file": "x"}, None),
    ("/v2/trace/setting", {"trace_rate": "x"}, None),
    ("/v2/trace/setting", {"x": "1"}, (200, 400)),
    ("/v2/models/absent/trace/setting", None, (400, 404)),
]


def call(server, path, document):
    verb, body = ("GET", None) if document is None else ("POST", json.dumps(document))
    status, reply = fetch(server.http, verb, path, body)
    return status, json.loads(reply.removeprefix(b"data: ").replace(bytes(server.traces), b""))


@pytest.mark.parametrize(("path", "document", "difference"), CALLS)
def test_generation_and_settings_are_alike(triton, conch, path, document, difference):
    theirs, ours = (call(server, path, document) for server in (triton, conch))
    assert (theirs[0], ours[0]) == (difference or (theirs[0],) * 2), (theirs, ours)
    if theirs[0] == ours[0] in (200, 403):
        assert ours == theirs


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_traces_have_the_same_records(triton, conch, protocol):
    def records(server):
        earlier = set(server.traces.parent.glob("trace.json.?"))
        settings = {"trace_level": ["TIMESTAMPS", "TENSORS"], "trace_rate": "1", "trace_count": "1"}
        assert call(server, "/v2/models/echo/trace/setting", settings)[0] == 200
        (ask_grpc if protocol == "grpc" else ask_http)(server, *REQUESTS["with an id"])
        found, deadline = [], time.monotonic() + 30
        while not found:
            assert time.monotonic() < deadline
            time.sleep(0.01)
            for path in set(server.traces.parent.glob("trace.json.?")) - earlier:
                with contextlib.suppress(ValueError):  # Triton's is seen half-written
                    found = json.loads(path.read_text())
        return sorted(re.sub(r'"(id|ns)": \d+', "", json.dumps(each)) for each in found)

    assert records(conch) == records(triton)
