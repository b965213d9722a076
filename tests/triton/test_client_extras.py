"""The methods of `tritonclient` that make no call of their own: plug-ins and bare bodies."""

import asyncio
import inspect

import numpy as np
import pytest
import tritonclient.grpc as grpc
import tritonclient.grpc.aio as grpc_aio
import tritonclient.http as http
import tritonclient.http.aio as http_aio
from support.server import probe_config
from tritonclient.utils import InferenceServerException

from server import wire

MODELS = {"echo": probe_config()}
FLAGS = ["--http-restricted-api=metadata:key=open", "--grpc-restricted-protocol=metadata:key=open"]


async def outcome(result):
    return await result if inspect.isawaitable(result) else result


@pytest.mark.parametrize("module", [http, http_aio, grpc, grpc_aio], ids=lambda m: m.__name__)
def test_a_plugin_supplies_the_key(server, module):
    over_grpc = module in (grpc, grpc_aio)

    def add_key(request):
        request.headers["triton-grpc-protocol-key" if over_grpc else "key"] = "open"

    async def use():
        client = module.InferenceServerClient(server.grpc if over_grpc else server.http)
        client.register_plugin(add_key)
        assert client.plugin() is add_key
        assert "triton" in str(await outcome(client.get_server_metadata()))
        client.unregister_plugin()
        with pytest.raises(InferenceServerException, match="key"):
            await outcome(client.get_server_metadata())
        await outcome(client.close())

    asyncio.run(use())


@pytest.mark.parametrize("module", [http, http_aio], ids=lambda m: m.__name__)
def test_bodies_travel_by_other_means(server, module):
    length, kind = "Inference-Header-Content-Length", module.InferenceServerClient
    tensor = module.InferInput("IN", [3], "INT32")
    tensor.set_data_from_numpy(np.int32([4, 5, 6]))
    body, json_size = kind.generate_request_body([tensor])
    reply = wire.ask(server, wire.post("echo", body, {length: str(json_size)}))
    result = kind.parse_response_body(reply.body, header_length=int(reply.headers[length.lower()]))
    assert result.as_numpy("OUT").tolist() == [4, 5, 6]
