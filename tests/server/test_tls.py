"""TLS and mutual TLS on both ports, against tritonclient and Python's ssl."""

import contextlib
import shutil
import socket
import ssl
import subprocess

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from server.wire import (
    MIB,
    MODELS,
    Http,
    Http2,
    binary_request,
    connect,
    descriptors,
    eventually,
    frame,
    head,
    json_request,
    message,
    probe_server,
    wait_until_nothing_in_flight,
)
from support.certificates import Identity, make_identities
from support.clients import tensors
from support.paths import CONCH
from support.server import FREE_PORTS
from tritonclient.utils import InferenceServerException

LIVE = head("GET", "/v2/health/live")


@pytest.fixture(scope="module")
def ids(tmp_path_factory):
    return make_identities(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def secure(ids):
    with probe_server(MODELS, *ids.server.flags(), "--log-verbose=1") as running:
        yield running


@pytest.fixture(scope="module")
def mutual(ids):
    with probe_server(MODELS, *ids.server.flags(clients=ids.root)) as running:
        yield running


def echo_by_tritonclient(server, protocol, root, own=None, size=3):
    if protocol == "grpc":
        module = tritonclient.grpc
        options = {"root_certificates": root.certificate}
        if own:
            options |= {"private_key": own.key, "certificate_chain": own.certificate}
    else:
        module = tritonclient.http
        options = {"ssl_options": {"ca_certs": str(root.certificate)}}
        options["ssl_context_factory"] = lambda **_: gevent_context(root, own)
    values = np.arange(size, dtype=np.int32)
    with module.InferenceServerClient(getattr(server, protocol), ssl=True, **options) as client:
        result = client.infer("echo", tensors(module, {"IN": values}))
    np.testing.assert_array_equal(result.as_numpy("OUT"), values)


def gevent_context(root, own):
    from gevent.ssl import PROTOCOL_TLS_CLIENT, SSLContext

    context = SSLContext(PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(root.certificate)
    if own:
        context.load_cert_chain(own.certificate, own.key)
    return context


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_tritonclient(secure, mutual, ids, protocol):
    echo_by_tritonclient(secure, protocol, ids.root, size=2 * MIB)
    echo_by_tritonclient(mutual, protocol, ids.root, ids.client)
    for own in (None, ids.stranger):
        with pytest.raises((InferenceServerException, ssl.SSLError)):
            echo_by_tritonclient(mutual, protocol, ids.root, own)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_both_versions_and_their_refusals(mutual, ids, version):
    def context(own, protocol):
        made = ids.root.trusted(own, protocol)
        made.maximum_version = version
        return made

    with Http(mutual, tls=context(ids.client, "http/1.1")) as client:
        assert client.ask(json_request("echo", [7])).values == [7]
        assert client.sock.version() == version.name.replace("_", ".")
    with Http2(mutual, tls=context(ids.client, "h2")) as client:
        assert client.call(frame(message("echo", [7]))).values == [7]
        assert client.sock.selected_alpn_protocol() == "h2"
    for own, protocol, alert in [
        (None, "", "certificate required|handshake failure"),
        (ids.stranger, "", "unknown ca"),
        (ids.client, "h2", "no application protocol|reason.1120"),
    ]:
        with (
            pytest.raises(ssl.SSLError, match=alert),
            Http(mutual, tls=context(own, protocol)) as c,
        ):
            c.ask(LIVE)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_old_versions_and_plain_text_are_refused(secure, ids):
    old = ids.root.trusted()
    old.set_ciphers("DEFAULT:@SECLEVEL=0")
    old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="alert protocol version"):
        Http(secure, tls=old)
    with Http(secure) as plain:
        plain.send(LIVE)
        assert plain.is_closed()
    secure.wait_for("closing a connection: TLS failed: http request")


def test_a_slow_reader_gets_pipelined_replies_and_a_clean_end(secure, ids):
    values = np.arange(MIB, dtype=np.int32)
    with Http(secure, receive_buffer=4096, tls=ids.root.trusted()) as client:
        client.sock.suppress_ragged_eofs = False
        client.send(binary_request("echo", values) + json_request("late", [5]))
        client.send(head("GET", "/v2", {"Connection": "close"}))
        np.testing.assert_array_equal(client.reply().values, values)
        assert client.reply().values == [5]
        assert client.reply().status == 200 and client.is_closed()
    wait_until_nothing_in_flight(secure)


def test_a_stalled_handshake_or_record_is_dropped_and_an_idle_client_is_not(ids):
    with (
        probe_server(MODELS, *ids.server.flags(), "--stall-timeout-secs=1") as server,
        contextlib.ExitStack() as stack,
    ):
        idle = stack.enter_context(Http(server, tls=ids.root.trusted()))
        assert idle.ask(LIVE).status == 200
        usual = descriptors(server)
        stalled = [stack.enter_context(connect(server.ports[p])) for p in ("http", "grpc", "grpc")]
        stalled[1].sendall(b"\x16\x03\x01\x02\x00\x01")
        with connect(server.ports["http"], tls=ids.root.trusted()) as shaken:
            stalled.append(stack.enter_context(socket.socket(fileno=shaken.detach())))
        stalled[-1].settimeout(20)
        stalled[-1].sendall(b"\x17\x03\x03\x10\x00half")
        for sock in stalled:
            while sock.recv(100):
                continue
            sock.close()
        eventually(lambda: descriptors(server) == usual)
        assert idle.ask(LIVE).status == 200


def test_replaced_files_are_used_and_broken_ones_are_not(ids, tmp_path):
    live = Identity(tmp_path / "live.crt", tmp_path / "live.key")
    shutil.copy(ids.server.certificate, live.certificate)
    shutil.copy(ids.server.key, live.key)

    def is_vouched_for(root):
        with contextlib.suppress(ssl.SSLError), Http(server, tls=root.trusted()) as client:
            return client.ask(LIVE).status == 200

    with probe_server(MODELS, *live.flags()) as server:
        shutil.copy(ids.stranger.certificate, live.certificate)
        with Http(server, tls=ids.root.trusted()) as early:
            server.wait_for("TLS stays as it was: cannot use .*live.key")
            shutil.copy(ids.stranger.key, live.key)
            eventually(lambda: is_vouched_for(ids.other_root))
            assert not is_vouched_for(ids.root)
            assert early.ask(LIVE).status == 200
        assert server.log.count("TLS stays") == 1


def test_files_with_a_byte_order_mark_and_crlf(ids, tmp_path):
    def resaved(identity):
        for path in (identity.certificate, identity.key):
            (tmp_path / path.name).write_text(path.read_text(), "utf-8-sig", newline="\r\n")
        return Identity(tmp_path / identity.certificate.name, tmp_path / identity.key.name)

    with probe_server(MODELS, *resaved(ids.server).flags(resaved(ids.root))) as server:
        echo_by_tritonclient(server, "http", ids.root, ids.client)


def test_mistakes_stop_the_start(ids, tmp_path):
    locked = tmp_path / "locked.key"
    lock = ["openssl", "pkey", "-aes128", "-passout", "pass:1234", "-in", ids.server.key]
    subprocess.run([*lock, "-out", locked], check=True)
    good = ids.server.flags()
    for flags, words in [
        (["--grpc-use-ssl=1"], "needs --grpc-server-cert"),
        ([*good, "--http-use-ssl-mutual=1"], "needs --http-root-cert"),
        ([*good, f"--grpc-server-cert={tmp_path}/none"], "none as a PEM certificate: No such file"),
        ([*good, f"--http-server-key={ids.client.key}"], "client.key as the certificate's key"),
        ([*good, f"--http-server-key={locked}"], "without a passphrase"),
        ([*ids.server.flags(ids.root), f"--grpc-root-cert={locked}"], "root certificates"),
    ]:
        command = [CONCH, "serve", f"--model-repository={tmp_path}", *FREE_PORTS]
        done = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=60)
        assert (done.returncode, words in done.stderr) == (1, True), done.stderr
    with probe_server(MODELS, f"--grpc-server-cert={ids.server.certificate}") as server:
        server.wait_for("no TLS, for that needs --grpc-use-ssl")
