"""gRPC streams, to ordinary and to decoupled models."""

import numpy as np
import pytest
import tritonclient.grpc as grpc
from support.clients import grpc_stream, next_result, tensors
from support.server import probe_config
from tritonclient.utils import InferenceServerException

MODELS = {
    "echo": probe_config(),
    "slow": probe_config(mode="late", delay_us=20_000),
    "decoupled": probe_config(mode="stream"),
}


def send(client, model, value, size=1, **options):
    inputs = tensors(grpc, {"IN": np.full(size, value, np.int32)})
    client.async_stream_infer(model, inputs, request_id=str(value), **options)


def summary(result):
    """The id, the first value and whether the response is final."""
    response, values = result.get_response(), result.as_numpy("OUT")
    assert "triton_final_response" in response.parameters
    final = response.parameters["triton_final_response"].bool_param
    return response.id, None if values is None else int(values[0]), final


def drain(outcomes):
    return [summary(next_result(outcomes)) for _ in range(outcomes.qsize())]


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_responses_keep_order_and_outlive_the_half_close(server, compression):
    with grpc_stream(server, compression_algorithm=compression) as (client, outcomes):
        for value in range(30):
            send(client, "echo" if value % 10 else "slow", value, size=1000)
    assert drain(outcomes) == [(str(value), value, True) for value in range(30)]


@pytest.mark.parametrize("count", [0, 1, 3])
@pytest.mark.parametrize("empty_final", [False, True])
def test_a_decoupled_model_answers_any_number_of_times(server, count, empty_final):
    options = {"parameters": {"count": count}, "enable_empty_final_response": empty_final}
    with grpc_stream(server) as (client, outcomes):
        send(client, "decoupled", 10, **options)
    expected = [("10", 10 + number, False) for number in range(count)]
    assert drain(outcomes) == expected + [("10", None, True)] * empty_final


def test_decoupled_responses_are_matched_by_id(server):
    with grpc_stream(server) as (client, outcomes):
        for value in (100, 200, 300):
            send(client, "decoupled", value, size=10_000, parameters={"count": 50})
    responses = drain(outcomes)
    for value in (100, 200, 300):
        assert [got for id, got, _ in responses if id == str(value)] == [*range(value, value + 50)]


def test_a_stream_outlives_a_failed_request(server):
    with grpc_stream(server) as (client, outcomes):
        send(client, "echo", 1, parameters={"fail": "request"})
        send(client, "echo", 2)
    with pytest.raises(InferenceServerException, match="fail"):
        next_result(outcomes)
    assert drain(outcomes) == [("2", 2, True)]


def test_triton_grpc_error_ends_the_stream_with_the_status(server):
    with grpc_stream(server, headers={"triton_grpc_error": "true"}) as (client, outcomes):
        send(client, "echo", 1, parameters={"fail": "request"})
    with pytest.raises(InferenceServerException) as raised:
        next_result(outcomes)
    assert raised.value.status() == "StatusCode.INTERNAL"


def test_cancelling_a_stream_frees_the_model(server):
    with grpc_stream(server) as (client, outcomes):
        send(client, "decoupled", 0, size=10_000, parameters={"count": 2**30})
        assert summary(next_result(outcomes)) == ("0", 0, False)
        client.stop_stream(cancel_requests=True)
    with grpc_stream(server) as (client, outcomes):
        send(client, "decoupled", 7, parameters={"count": 1})
        assert summary(next_result(outcomes)) == ("7", 7, False)
