"""What an idle connection costs the server. Each is answered before its rest, and again after."""

import contextlib
import resource
import socket
import ssl
import struct
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import load
import servers
from load import Rows
from servers import Server

CONNECTIONS = 10_000
SECURE_CONNECTIONS = 1_000  # handshakes take long
REST_SECONDS = 3  # after one, a gRPC session is packed away
GOAL = 10_000
DATA, HEADERS, SETTINGS = 0, 1, 4


def http_turn(row: Rows, turn: int) -> bytes:
    headers, body = load.http_request(row, binary=True)
    headers |= {"Host": "localhost", "Content-Length": str(len(body))}
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {load.INFER} HTTP/1.1\r\n{fields}\r\n".encode() + body


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def grpc_turn(row: Rows, turn: int) -> bytes:
    """With the headers of gRPC's own client, which asks the server to remember each."""
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": load.GRPC_INFER,
        ":authority": "localhost:8001",
        "content-type": "application/grpc",
        "te": "trailers",
        "grpc-accept-encoding": "identity, deflate, gzip",
        "user-agent": "grpc-python/1.86.1 grpc-c/57.0.0 (linux; chttp2)",
    }
    block = "".join(f"@{len(n):c}{n}{len(v):c}{v}" for n, v in headers.items()).encode()
    opening = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0) + frame(SETTINGS, 1, 0)
    stream = 2 * turn + 1
    call = frame(HEADERS, 4, stream, block)
    call += frame(DATA, 1, stream, load.framed(load.grpc_request(row)))
    return call if turn else opening + call


def ask(connection: socket.socket, request: bytes, answer: bytes) -> None:
    connection.sendall(request)
    reply = b""
    while answer not in reply:
        more = connection.recv(4096)
        if not more:
            raise RuntimeError(f"a connection ended after {reply!r}")
        reply += more


def bytes_each(
    server: Server,
    connect: Callable[[], socket.socket],
    count: int,
    requests: list[bytes],
    answer: bytes,
) -> float:
    with connect() as first:
        ask(first, requests[0], answer)
    before = server.resident_bytes()
    with contextlib.ExitStack() as stack:
        connections = []
        for _ in range(count):
            connections.append(stack.enter_context(connect()))
            ask(connections[-1], requests[0], answer)
        time.sleep(REST_SECONDS)
        size = server.resident_bytes() - before
        for connection in connections:
            ask(connection, requests[1], answer)
    return size / count


def certify(folder: Path) -> tuple[list[str], ssl.SSLContext]:
    """The flags of a server with a certificate of its own, and a client that trusts it."""
    certificate, key = folder / "server.crt", folder / "server.key"
    command = ["openssl", "req", "-x509", "-subj", "/CN=localhost", "-nodes", "-newkey", "ec"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-out", str(certificate)]
    subprocess.run([*command, "-keyout", key], check=True, capture_output=True)
    values = {"use-ssl": 1, "server-cert": certificate, "server-key": key}
    flags = [f"--{port}-{k}={v}" for port in ("http", "grpc") for k, v in values.items()]
    return flags, ssl.create_default_context(cafile=certificate)


def measure_one(folder: Path, model: Path, row: Rows, answer: bytes, grpc: bool, tls: bool) -> None:
    flags, context = certify(folder) if tls else ([], None)
    with servers.conch(folder, model, *flags) as server:

        def connect() -> socket.socket:
            plain = socket.create_connection(
                ("127.0.0.1", server.grpc if grpc else server.http), 30
            )
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return context.wrap_socket(plain, server_hostname="localhost") if context else plain

        count = SECURE_CONNECTIONS if tls else CONNECTIONS
        requests = [(grpc_turn if grpc else http_turn)(row, turn) for turn in range(2)]
        size = bytes_each(server, connect, count, requests, answer)
    what = f"{count:,} idle, {'gRPC' if grpc else 'HTTP'}{' with TLS' * tls}"
    load.print_row(what, f"{size / 1e3:.1f} kB", "", "", f"under {GOAL // 1000} kB", size < GOAL)


def measure(folder: Path, model: Path, row: Rows) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < CONNECTIONS + 1000:
        print(f"Idle connections are left out, since a process may have only {most} descriptors.")
        return
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with servers.conch(folder, model) as server:
        answer = struct.pack("<f", load.ask_http(server, row, binary=True))
    for tls in (False, True):
        for grpc in (False, True):
            measure_one(folder, model, row, answer, grpc, tls)
