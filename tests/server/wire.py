"""Clients that put exactly the bytes they are told on the wire, and what the tests share."""

import http.client
import io
import json
import os
import re
import socket
import struct
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import grpc
import h2.connection
import h2.events
import h2.settings
import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from support.paths import BUILD, CONCH_WITH_PROBE
from support.server import Server, probe_config
from tritonclient.grpc import service_pb2, service_pb2_grpc

MODELS = {
    "echo": probe_config(),
    "late": probe_config(mode="late", works_in_flight=64),
    "single": probe_config(mode="late", extra="instance_group { count: 1 }"),
    "stream": probe_config(mode="stream", works_in_flight=8),
}
SERVICE = "/inference.GRPCInferenceService/"
PATIENCE = 20
MIB = 1 << 20
# A sanitizer keeps freed memory, so there the process's size says nothing about the server's.
SANITIZED = bool(re.search(r"CONCH_SANITIZE:\w+=\w", (BUILD / "CMakeCache.txt").read_text()))


def probe_server(models, *flags, **options):
    return Server(models, *flags, program=CONCH_WITH_PROBE, **options)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def memory(server, kind="VmHWM"):
    """In bytes: the peak, or with VmRSS the present."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{kind}:\s+(\d+) kB", status)[1]) * 1024


def descriptors(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def connect(port, receive_buffer=None, tls=None):
    sock = socket.socket()
    sock.settimeout(PATIENCE)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if receive_buffer:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    sock.connect(("127.0.0.1", port))
    return tls.wrap_socket(sock, server_hostname="localhost") if tls else sock


def reset(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


# HTTP/1.1


def head(verb, path, headers=None):
    lines = [f"{verb} {path} HTTP/1.1"]
    lines += [
        f"{name}: {value}" for name, value in {"Host": "localhost", **(headers or {})}.items()
    ]
    return "\r\n".join([*lines, "", ""]).encode()


def post(model, body, headers=None):
    headers = {"Content-Length": len(body), **(headers or {})}
    return head("POST", f"/v2/models/{model}/infer", headers) + body


def json_body(values, **parameters):
    tensor = {"name": "IN", "datatype": "INT32", "shape": [len(values)], "data": list(values)}
    return json.dumps({"inputs": [tensor], "parameters": parameters}).encode()


def json_request(model, values, **parameters):
    return post(model, json_body(values, **parameters))


def binary_request(model, values, **parameters):
    raw = np.asarray(values, np.int32).tobytes()
    tensor = {"name": "IN", "datatype": "INT32", "shape": [len(values)]}
    tensor["parameters"] = {"binary_data_size": len(raw)}
    text = json.dumps(
        {"inputs": [tensor], "parameters": {"binary_data_output": True, **parameters}}
    )
    return post(model, text.encode() + raw, {"Inference-Header-Content-Length": len(text)})


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def document(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.document["error"]

    @property
    def values(self):
        assert self.status == 200, self.body
        if size := self.headers["Inference-Header-Content-Length"]:
            return np.frombuffer(self.body[int(size) :], np.int32)
        return json.loads(self.body)["outputs"][0]["data"]


class KeptOpen(io.BufferedReader):
    """Lets http.client parse one reply after another from the same buffer."""

    def close(self):
        pass

    def makefile(self, *_):
        return self


class Http:
    def __init__(self, server, port="http", receive_buffer=None, tls=None):
        self.sock = connect(server.ports[port], receive_buffer, tls)
        self.send = self.sock.sendall
        self.input = KeptOpen(self.sock.makefile("rb", buffering=0))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.input.raw.close()
        self.sock.close()

    def reset(self):
        self.input.raw.close()
        reset(self.sock)

    def reply(self, verb="GET"):
        response = http.client.HTTPResponse(self.input, method=verb)
        response.begin()
        return Reply(response.status, response.headers, response.read())

    def ask(self, request):
        self.send(request)
        return self.reply()

    def is_closed(self):
        try:
            return self.input.read(1) == b""
        except ConnectionResetError:
            return True


def ask(server, request, port="http"):
    with Http(server, port) as client:
        return client.ask(request)


def scrape(server):
    reply = ask(server, head("GET", "/metrics"), "metrics")
    assert reply.status == 200
    families = text_string_to_metric_families(reply.body.decode())
    return [sample for family in families for sample in family.samples]


def metric(server, name, **labels):
    """The sum of the samples that have these labels, of which there must be some."""
    values = [
        sample.value
        for sample in scrape(server)
        if sample.name in (name, name + "_total") and labels.items() <= sample.labels.items()
    ]
    assert values, f"there is no {name} with {labels}"
    return sum(values)


def failures(server, model, reason):
    return metric(server, "nv_inference_request_failure", model=model, reason=reason)


def wait_until_queued(server, model, count):
    eventually(lambda: metric(server, "nv_inference_pending_request_count", model=model) == count)


def wait_until_reached(gate):
    eventually(lambda: os.path.getsize(gate))


def wait_until_nothing_in_flight(server):
    eventually(lambda: metric(server, "conch_bytes_in_flight") == 0)


# gRPC


def channel(server):
    options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(server.grpc, [*options, ("grpc.enable_http_proxy", 0)])


def stub(open_channel):
    return service_pb2_grpc.GRPCInferenceServiceStub(open_channel)


def message(model, values, id="", **parameters):
    request = service_pb2.ModelInferRequest(model_name=model, id=id)
    request.inputs.add(name="IN", datatype="INT32", shape=[len(values)])
    request.raw_input_contents.append(np.asarray(values, np.int32).tobytes())
    for key, value in parameters.items():
        kind = {bool: "bool_param", int: "int64_param", str: "string_param"}[type(value)]
        setattr(request.parameters[key], kind, value)
    return request


def values_of(response):
    return np.frombuffer(response.raw_output_contents[0], np.int32).tolist()


def frame(payload, compressed=False):
    if not isinstance(payload, bytes):
        payload = payload.SerializeToString()
    return struct.pack(">?I", compressed, len(payload)) + payload


@dataclass
class Call:
    headers: dict = field(default_factory=dict)  # with the trailers
    data: bytearray = field(default_factory=bytearray)
    over: bool = False
    reset_code: int | None = None

    @property
    def status(self):
        return int(self.headers["grpc-status"])

    @property
    def frames(self):
        """(compressed, payload) of each whole message."""
        found, start = [], 0
        while start + 5 <= len(self.data):
            compressed, size = struct.unpack_from(">?I", self.data, start)
            start += 5 + size
            if start <= len(self.data):
                found.append((compressed, bytes(self.data[start - size : start])))
        return found

    @property
    def values(self):
        assert self.status == 0, self.headers
        ((_, payload),) = self.frames
        return values_of(service_pb2.ModelInferResponse.FromString(payload))

    @property
    def streamed(self):
        return [service_pb2.ModelStreamInferResponse.FromString(p) for _, p in self.frames]


class Http2:
    """With `reading` off, it gives no window back, as a reader that has stopped."""

    def __init__(self, server, tls=None):
        self.sock = connect(server.ports["grpc"], tls=tls)
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="utf-8"))
        self.calls = defaultdict(Call)
        self.reading = True
        self.withheld = []
        self.settled = self.told_to_go = False
        self.pings = 0
        self.farewell = None
        self.h2.initiate_connection()
        self.pump(lambda: self.settled)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sock.close()

    def flush(self):
        self.sock.sendall(self.h2.data_to_send())

    def open(self, method="ModelInfer", headers=None):
        fields = {":method": "POST", ":scheme": "http", ":authority": "test"}
        fields |= {":path": SERVICE + method, "content-type": "application/grpc", "te": "trailers"}
        id = self.h2.get_next_available_stream_id()
        self.h2.send_headers(id, list((fields | (headers or {})).items()))
        return id

    def send(self, id, data, end=False):
        data = memoryview(data)
        while data and not self.calls[id].over:
            size = min(self.h2.local_flow_control_window(id), self.h2.max_outbound_frame_size)
            if not size:
                self.pump(lambda: self.calls[id].over or self.h2.local_flow_control_window(id))
                continue
            self.h2.send_data(id, bytes(data[:size]))
            data = data[size:]
        if end and not self.calls[id].over:
            self.h2.end_stream(id)
        self.flush()

    def finish(self, id):
        self.pump(lambda: self.calls[id].over)
        return self.calls[id]

    def call(self, data, method="ModelInfer", headers=None):
        id = self.open(method, headers)
        self.send(id, data, end=True)
        return self.finish(id)

    def resume_reading(self):
        self.reading = True
        for size, id in self.withheld:
            self.h2.acknowledge_received_data(size, id)

    def pump(self, until):
        while not until():
            self.flush()
            data = self.sock.recv(MIB)
            assert data, "the server closed the connection"
            for event in self.h2.receive_data(data):
                self._note(event)

    def _note(self, event):
        match event:
            case h2.events.ResponseReceived() | h2.events.TrailersReceived():
                self.calls[event.stream_id].headers.update(event.headers)
            case h2.events.DataReceived():
                self.calls[event.stream_id].data += event.data
                if self.reading:
                    self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                else:
                    self.withheld.append((event.flow_controlled_length, event.stream_id))
            case h2.events.StreamEnded():
                self.calls[event.stream_id].over = True
            case h2.events.StreamReset():
                self.calls[event.stream_id].over = True
                self.calls[event.stream_id].reset_code = event.error_code
            case h2.events.RemoteSettingsChanged():
                self.settled = True
            case h2.events.ConnectionTerminated():
                self.told_to_go = True
                self.farewell = event.additional_data
            case h2.events.PingReceived():
                self.pings += 1
