"""Restricted APIs, and web pages."""

import json
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tritonclient.grpc
import tritonclient.http
from server.wire import MODELS, Http2, ask, frame, head, probe_server
from support.paths import CONCH, unavailable
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

MODEL = "/v2/models/echo"
# Each API's routes and methods, as Triton groups them.
APIS = {
    "health": (
        ["GET /v2/health/live", "GET /v2/health/ready", f"GET {MODEL}/ready"],
        ["ServerLive", "ServerReady", "ModelReady"],
    ),
    "metadata": (["GET /v2", f"GET {MODEL}"], ["ServerMetadata", "ModelMetadata"]),
    "inference": (
        [f"POST {MODEL}/{end}" for end in ("infer", "generate", "generate_stream")]
        + ["POST /v1/completions", "POST /v1/chat/completions"],
        ["ModelInfer", "ModelStreamInfer"],
    ),
    "shared-memory": (
        [
            f"{verb} /v2/{kind}sharedmemory/region/r/{end}"
            for kind in ("system", "cuda")
            for verb, end in [("GET", "status"), ("POST", "register"), ("POST", "unregister")]
        ],
        [
            f"{kind}SharedMemory{end}"
            for kind in ("System", "Cuda")
            for end in ("Status", "Register", "Unregister")
        ],
    ),
    "model-config": ([f"GET {MODEL}/config"], ["ModelConfig"]),
    "model-repository": (
        [f"POST /v2/repository/{end}" for end in ("index", "models/x/load", "models/x/unload")]
        + ["GET /v1/models", "GET /v1/models/echo"],
        ["RepositoryIndex", "RepositoryModelLoad", "RepositoryModelUnload"],
    ),
    "statistics": (["GET /v2/models/stats", f"GET {MODEL}/stats"], ["ModelStatistics"]),
    "trace": (["GET /v2/trace/setting", f"POST {MODEL}/trace/setting"], ["TraceSetting"]),
    "logging": (["GET /v2/logging", "POST /v2/logging"], ["LogSettings"]),
}
FLAGS = ("http-restricted-api", "grpc-restricted-protocol")


def secret(api):
    return f"s3cret:{api}=="


def status_of(server, route, headers=None):
    return ask(server, head(*route.split(), headers)).status


@pytest.fixture(scope="module")
def locked():
    rules = [f"--{flag}={api}:Key={secret(api)}" for flag in FLAGS for api in APIS]
    with probe_server(MODELS, *rules, "--log-verbose=1") as running:
        yield running
    assert "s3cret" not in running.log


def test_every_grpc_method_is_listed():
    methods = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods_by_name
    assert set(methods) == {method for _, listed in APIS.values() for method in listed}


@pytest.mark.parametrize("api", APIS)
def test_only_its_own_key_opens_an_api(locked, api):
    right = secret(api)
    wrong = [secret(other) for other in APIS if other != api]
    wrong += [right[:-1], right * 2, right.upper(), ""]
    routes, methods = APIS[api]
    for route in routes:
        refusal = 401 if "/v1/" in route else 403
        assert status_of(locked, route) == refusal
        assert {status_of(locked, route, {"key": value}) for value in wrong} == {refusal}
        assert status_of(locked, route, {"Authorization": f"Bearer {wrong[0]}"}) == refusal
        assert status_of(locked, route, {"KEY": right}) != refusal
        assert status_of(locked, route, {"Authorization": f"Bearer {right}"}) != refusal
    with Http2(locked) as client:

        def is_refused(method, headers):
            call = client.call(frame(b""), method, headers)
            return call.status == 14 and "restricted" in call.headers["grpc-message"]

        for method in methods:
            assert is_refused(method, {}) and is_refused(method, {"key": right})
            assert all(is_refused(method, {"triton-grpc-protocol-key": value}) for value in wrong)
            assert not is_refused(method, {"triton-grpc-protocol-key": right})


def test_tritonclient_and_groups():
    rules = [f"--{flag}=metadata,statistics:admin-key=open" for flag in FLAGS]
    with probe_server(MODELS, *rules) as server:
        for module, address, header in [
            (tritonclient.http, server.http, "admin-key"),
            (tritonclient.grpc, server.grpc, "triton-grpc-protocol-admin-key"),
        ]:
            with module.InferenceServerClient(address) as client:
                assert client.is_server_ready() and client.get_model_config("echo")
                for call in (client.get_server_metadata, client.get_inference_statistics):
                    assert call(headers={header: "open"})
                    with pytest.raises(InferenceServerException, match=f"header '{header}'"):
                        call()


def test_openais_client_passes_its_key(locked):
    import openai

    def client(key):
        transport = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(
            base_url=f"http://{locked.http}/v1", api_key=key, http_client=transport
        )

    question = {"model": "none", "messages": [{"role": "user", "content": "Hello"}]}
    with client("wrong") as stranger, pytest.raises(openai.AuthenticationError):
        stranger.chat.completions.create(**question)
    with client(secret("inference")) as member, pytest.raises(openai.NotFoundError):
        member.chat.completions.create(**question)


@pytest.mark.parametrize(
    "rule",
    ["s3cret", "health:s3cret", "health:k=", ":k=s3cret", "s3cret:k=v", "trace,trace:k=s3cret"],
)
def test_a_bad_rule_is_refused_without_being_shown(tmp_path, rule):
    command = [CONCH, "serve", "--model-repository", tmp_path, "--http-port=0", "--allow-grpc=0"]
    command += ["--allow-metrics=0", "--http-restricted-api", rule]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "--http-restricted-api" in done.stderr
    assert "s3cret" not in done.stderr + done.stdout


def test_pages_and_foreign_names_cannot_reach_the_control_routes(server, locked):
    control = ["shared-memory", "model-repository", "trace", "logging"]
    routes = [route for api in control for route in APIS[api][0] if "/v2" in route]
    pages = [
        {"Origin": "https://example.test"},
        {"Origin": "null"},
        {"Origin": "http://localhost:3000", "X-Forwarded-For": "127.0.0.1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.test:8000"},
        {"Host": "localhost.rebound.test"},
        {"Host": "127.0.0.1.rebound.test"},
    ]
    friends = [
        {"Host": server.http},
        {"Host": "[::1]:8000"},
        {"Host": "LOCALHOST:1"},
        {"Sec-Fetch-Site": "none"},
        {"Sec-Fetch-Mode": "cors"},
        {"Host": "models.example.test", "X-Forwarded-For": "192.0.2.1"},
    ]
    for route in routes:
        assert {status_of(server, route, headers) for headers in pages} == {403}
        assert 403 not in {status_of(server, route, headers) for headers in friends}
    for headers in pages:
        assert status_of(server, "GET /v2/health/ready", headers) == 200
        assert status_of(locked, "GET /v2/logging", headers | {"key": secret("logging")}) == 200


@pytest.mark.full
def test_a_real_browser(tmp_path):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        unavailable("Chromium is not installed")

    def visit(url):
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        flags += ["--no-proxy-server", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
        flags += ["--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        command = [program, *flags, "--virtual-time-budget=5000", url]
        return subprocess.run(command, capture_output=True, check=True, text=True).stdout

    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        probe_server(MODELS, "--log-verbose=1") as server,
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as site,
    ):
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        options = {"method": "POST", "mode": "no-cors", "body": '{"log_warning":false}'}
        script = f"fetch('http://{server.http}/v2/logging', {json.dumps(options)})"
        (tmp_path / "index.html").write_text(f"<script>{script}</script>")
        visit(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
        server.wait_for("a web page may use the logging API only")
        assert json.loads(ask(server, head("GET", "/v2/logging")).body)["log_warning"]
        assert "does not answer" in visit(f"http://rebound.test:{server.ports['http']}/v2/logging")
