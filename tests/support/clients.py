"""Every way in which NVIDIA's `tritonclient` can ask for an inference, behind one function."""

import asyncio
import queue
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tritonclient.grpc as grpc
import tritonclient.grpc.aio as grpc_aio
import tritonclient.http as http
import tritonclient.http.aio as http_aio
from tritonclient.utils import np_to_triton_dtype

from support.server import PATIENCE, Server

# What a callback is given: a result, or an error.
Outcomes = queue.Queue[tuple[Any, Exception | None]]


def tensors(module: Any, arrays: Mapping[str, np.ndarray], **how: bool) -> list[Any]:
    """`module` is tritonclient.http or tritonclient.grpc."""
    inputs = []
    for name, array in arrays.items():
        inputs.append(module.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array, **how)
    return inputs


def collect(outcomes: Outcomes) -> Callable[[Any, Exception | None], None]:
    return lambda result, error: outcomes.put((result, error))


def next_result(outcomes: Outcomes) -> Any:
    result, error = outcomes.get(timeout=PATIENCE)
    if error:
        raise error
    return result


@contextmanager
def grpc_stream(server: Server, **options: Any) -> Iterator[tuple[Any, Outcomes]]:
    """A client with an open stream. Leaving the block waits for the server to end the stream."""
    outcomes: Outcomes = queue.Queue()
    with grpc.InferenceServerClient(server.grpc) as client:
        client.start_stream(collect(outcomes), **options)
        yield client, outcomes


def by_http(server: Server, **request: Any) -> Any:
    with http.InferenceServerClient(server.http) as client:
        return client.infer(**request)


def by_http_async(server: Server, **request: Any) -> Any:
    with http.InferenceServerClient(server.http) as client:
        return client.async_infer(**request).get_result()


def by_grpc(server: Server, **request: Any) -> Any:
    with grpc.InferenceServerClient(server.grpc) as client:
        return client.infer(**request)


def by_grpc_async(server: Server, **request: Any) -> Any:
    outcomes: Outcomes = queue.Queue()
    with grpc.InferenceServerClient(server.grpc) as client:
        client.async_infer(callback=collect(outcomes), **request)
        return next_result(outcomes)


def by_grpc_stream(server: Server, **request: Any) -> Any:
    with grpc_stream(server) as (client, outcomes):
        client.async_stream_infer(**request)
        return next_result(outcomes)


async def by_http_asyncio(server: Server, **request: Any) -> Any:
    async with http_aio.InferenceServerClient(server.http) as client:
        return await client.infer(**request)


async def by_grpc_asyncio(server: Server, **request: Any) -> Any:
    async with grpc_aio.InferenceServerClient(server.grpc) as client:
        return await client.infer(**request)


async def by_grpc_asyncio_stream(server: Server, **request: Any) -> Any:
    async def requests() -> Any:
        yield request

    async with grpc_aio.InferenceServerClient(server.grpc) as client:
        [(result, error)] = [outcome async for outcome in client.stream_infer(requests())]
    if error:
        raise error
    return result


WAYS: dict[str, Callable[..., Any]] = {
    "http": by_http,
    "http-json": by_http,
    "http-async": by_http_async,
    "http-asyncio": by_http_asyncio,
    "grpc": by_grpc,
    "grpc-async": by_grpc_async,
    "grpc-stream": by_grpc_stream,
    "grpc-asyncio": by_grpc_asyncio,
    "grpc-asyncio-stream": by_grpc_asyncio_stream,
}


def infer(
    server: Server,
    way: str,
    model: str,
    arrays: Mapping[str, np.ndarray],
    outputs: Sequence[str] = (),
    **options: Any,
) -> Any:
    """Gives the client's InferResult. "http-json" gets JSON back only for the outputs it names."""
    module = http if way.startswith("http") else grpc
    how = {"binary_data": False} if way == "http-json" else {}
    result = WAYS[way](
        server,
        model_name=model,
        inputs=tensors(module, arrays, **how),
        outputs=[module.InferRequestedOutput(name, **how) for name in outputs] or None,
        **options,
    )
    return asyncio.run(result) if asyncio.iscoroutine(result) else result


def response_of(way: str, result: Any) -> dict[str, Any]:
    """A result's response without its values, in the same form for both protocols."""
    return dict(result.get_response(**({} if way.startswith("http") else {"as_json": True})))
