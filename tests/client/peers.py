"""Stand-ins for what may lie between a client and its model. All listen on loopback."""

import contextlib
import json
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import h2.config
import h2.connection
import h2.errors
import h2.events
from google.protobuf import json_format
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc

# The model that the scripted servers have: it copies IN to OUT.
TENSOR = {"data_type": "TYPE_INT32", "dims": [-1]}
CONFIG = {
    "name": "echo",
    "max_batch_size": 4,
    "input": [{"name": "IN", **TENSOR}],
    "output": [{"name": "OUT", **TENSOR}],
}


def http_reply(body, status=200, *fields):
    head = [f"HTTP/1.1 {status} Whatever", f"Content-Length: {len(body)}", *fields]
    return "\r\n".join([*head, "", ""]).encode() + body


def echo_json(request, values, **changes):
    """The reply to an HTTP request, with the values in `data`."""
    numbers = struct.unpack(f"{len(values) // 4}i", values)
    output = {"data": numbers, "name": "OUT", "datatype": "INT32"}
    output["shape"] = request["inputs"][0]["shape"]
    return json.dumps({"model_version": "1", "outputs": [output | changes]}).encode()


@contextlib.contextmanager
def scripted_http(answer, tls=None):
    """`answer(request, values)` gives the bytes to send for an inference, and whether to close."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            reply = CONFIG | {"from_a_later_release": [{}]} if "config" in self.path else {}
            self.wfile.write(http_reply(json.dumps(reply).encode()))

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            size = int(self.headers["Inference-Header-Content-Length"])
            seen.append((self.path, self.headers, json.loads(body[:size])))
            reply, self.close_connection = answer(seen[-1][2], body[size:])
            self.wfile.write(reply)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def echo_message(request):
    reply = service_pb2.ModelInferResponse(raw_output_contents=request.raw_input_contents)
    reply.outputs.add(name="OUT", datatype="INT32", shape=request.inputs[0].shape)
    return reply


@contextlib.contextmanager
def scripted_grpc(answer, config=CONFIG, unregister=None, credentials=None, **settings):
    """On gRPC's own library, as Triton is. `answer(request, context)` gives the reply."""
    seen = []

    class Service(service_pb2_grpc.GRPCInferenceServiceServicer):
        def ServerMetadata(self, request, context):
            extensions = ["system_shared_memory"] if unregister else []
            return service_pb2.ServerMetadataResponse(extensions=extensions)

        def SystemSharedMemoryRegister(self, request, context):
            return service_pb2.SystemSharedMemoryRegisterResponse()

        def SystemSharedMemoryUnregister(self, request, context):
            unregister(request.name, context)
            return service_pb2.SystemSharedMemoryUnregisterResponse()

        def ModelConfig(self, request, context):
            parsed = json_format.ParseDict(config, model_config_pb2.ModelConfig())
            return service_pb2.ModelConfigResponse(config=parsed)

        def ModelInfer(self, request, context):
            seen.append((request, dict(context.invocation_metadata()), context.time_remaining()))
            return answer(request, context)

    server = grpc.server(ThreadPoolExecutor(8), **settings)
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(Service(), server)
    if credentials:
        url = f"grpcs://127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
    else:
        url = f"grpc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield url, seen
    finally:
        server.stop(0).wait()


def _reply_to(path, message):
    if path.endswith(b"/ModelInfer"):
        return echo_message(service_pb2.ModelInferRequest.FromString(message))
    if path.endswith(b"/ModelConfig"):
        return json_format.ParseDict({"config": CONFIG}, service_pb2.ModelConfigResponse())
    return service_pb2.ServerMetadataResponse()


def _serve_or_refuse(listener, refuses):
    peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    peer.initiate_connection()
    paths, bodies = {}, {}
    with contextlib.suppress(OSError), listener.accept()[0] as connection:
        while data := connection.recv(1 << 16):
            for event in peer.receive_data(data):
                stream = getattr(event, "stream_id", None)
                if isinstance(event, h2.events.RequestReceived):
                    paths[stream], bodies[stream] = dict(event.headers)[b":path"], b""
                elif isinstance(event, h2.events.DataReceived):
                    bodies[stream] += event.data
                elif not isinstance(event, h2.events.StreamEnded):
                    continue
                elif paths[stream].endswith(b"/ModelInfer") and refuses():
                    peer.reset_stream(stream, h2.errors.ErrorCodes.REFUSED_STREAM)
                else:
                    reply = _reply_to(paths[stream], bodies[stream][5:]).SerializeToString()
                    peer.send_headers(stream, [(":status", "200")])
                    peer.send_data(stream, struct.pack(">BI", 0, len(reply)) + reply)
                    peer.send_headers(stream, [("grpc-status", "0")], end_stream=True)
            connection.sendall(peer.data_to_send())


@contextlib.contextmanager
def refusing_grpc(refuses):
    """Takes one connection, and refuses an inference's stream whenever `refuses()` is true."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=_serve_or_refuse, args=[listener, refuses], daemon=True).start()
        yield f"grpc://127.0.0.1:{listener.getsockname()[1]}"
