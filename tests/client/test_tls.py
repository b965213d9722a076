"""The client over TLS and with keys: against conch, and against grpcio's and Python's servers."""

import ssl
import subprocess

import grpc
import numpy as np
import pytest
from client.driver import NEVER, PROTOCOLS, UNAVAILABLE, Client, ClientError, check_echo
from client.peers import echo_json, echo_message, http_reply, scripted_grpc, scripted_http
from support.certificates import make_identities
from support.paths import CONCH, CONCH_WITH_PROBE, ROOT
from support.server import Server, probe_config

IRIS = ROOT / "examples" / "models" / "iris"
MODELS = {
    "echo": probe_config(max_batch_size=4),
    "iris": {name: IRIS / name for name in ("config.pbtxt", "1/xgboost.json")},
}


def serve(*flags):
    return Server(MODELS, *flags, program=CONCH_WITH_PROBE)


def secure_url(server, protocol, host="localhost"):
    return f"{protocol}s://{host}:{server.ports[protocol]}"


def files(root, own=None):
    return f"{root.certificate} {own.certificate} {own.key}" if own else root.certificate


@pytest.fixture(scope="module")
def ids(tmp_path_factory):
    return make_identities(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def mutual(ids):
    with serve(*ids.server.flags(clients=ids.root)) as running:
        yield running


def refusal(url, **options):
    with pytest.raises(ClientError) as caught, Client("echo", server=url, attempts=1, **options):
        pass
    return caught.value


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_small_large_and_many_requests(mutual, ids, protocol, host):
    url = secure_url(mutual, protocol, host)
    with Client("echo", server=url, tls=files(ids.root, ids.client), threshold=NEVER) as client:
        check_echo(client, 1)
        check_echo(client, 2_000_000, 4095, 4096, 0)
        check_echo(client, *range(20), form="start")
        assert (client.origin().server, client.warnings) == (url, "")
        assert f"{url} echo 1" in client.ask("discover").decode()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_either_end_refuses_a_stranger(mutual, ids, protocol):
    url = secure_url(mutual, protocol)
    for options, words in [
        ({"tls": files(ids.other_root, ids.client)}, "server's certificate is refused"),
        ({"tls": files(ids.root, ids.stranger)}, "unknown ca"),
        ({"tls": files(ids.root)}, "certificate required"),
    ]:
        error = refusal(url, **options)
        assert (error.code, words in str(error)) == (UNAVAILABLE, True), error


def test_other_servers(ids):
    pair = ids.server.key.read_bytes(), ids.server.certificate.read_bytes()
    credentials = grpc.ssl_server_credentials([pair], ids.root.certificate.read_bytes(), True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(ids.server.certificate, ids.server.key)
    for peer in (
        scripted_grpc(lambda request, _: echo_message(request), credentials=credentials),
        scripted_http(lambda *given: (http_reply(echo_json(*given)), False), context),
    ):
        with (
            peer as (url, _),
            Client("echo", server=url, tls=files(ids.root, ids.client)) as client,
        ):
            check_echo(client, 100_000, 1)
            check_echo(client, 2)
            assert client.warnings == ""


def test_the_certificate_must_name_the_host(ids):
    elsewhere = ids.root.issue("elsewhere", "DNS:elsewhere.test,IP:127.0.0.2")
    with serve(*elsewhere.flags()) as server:
        for protocol, host in [("grpc", "localhost"), ("http", "127.0.0.1")]:
            assert "mismatch" in str(
                refusal(secure_url(server, protocol, host), tls=files(ids.root))
            )


def test_the_systems_authorities_are_the_default(ids, monkeypatch):
    with serve(*ids.server.flags()) as server:
        monkeypatch.setenv("SSL_CERT_FILE", str(ids.other_root.certificate))
        assert "certificate is refused" in str(refusal(secure_url(server, "grpc")))
        monkeypatch.setenv("SSL_CERT_FILE", str(ids.root.certificate))
        with Client("echo", server=secure_url(server, "grpc")) as client:
            check_echo(client, 3)


def test_tls_is_never_left_out_in_silence(ids, tmp_path):
    with serve() as plain:
        for protocol in PROTOCOLS:
            assert refusal(secure_url(plain, protocol), tls=files(ids.root)).code == UNAVAILABLE
        assert "no server's URL starts with" in str(refusal(plain.grpc, tls=files(ids.root)))
        assert "No such file" in str(refusal(secure_url(plain, "grpc"), tls=tmp_path / "none"))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_command_line_with_a_certificate_and_a_key(ids, tmp_path, protocol):
    rules = [
        f"--{f}=inference:key=a=b" for f in ("http-restricted-api", "grpc-restricted-protocol")
    ]
    header = "triton-grpc-protocol-key" if protocol == "grpc" else "key"
    np.save(tmp_path / "in.npy", np.random.default_rng(1).random((100, 4), np.float32) * 8)

    def run(*words):
        command = [CONCH, "run", *words[:1], tmp_path / "in.npy", *words[1:]]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    with serve(*ids.server.flags(clients=ids.root), *rules) as server:
        words = ["iris", "--server", secure_url(server, protocol)]
        words += ["--root-cert", ids.root.certificate, "--client-cert", ids.client.certificate]
        words += ["--client-key", ids.client.key]
        assert "is restricted, expecting header" in run(*words).stderr
        assert run(*words, f"--server-header={header}=a=b").stdout == run(IRIS).stdout != ""


def test_an_aged_connection_costs_no_attempt():
    with (
        serve("--grpc-max-connection-age=20") as server,
        Client("echo", server=server.grpc, attempts=1) as client,
    ):
        for _ in range(50):
            check_echo(client, 3, 10_000, delay_us=2000)
        assert client.warnings == ""
