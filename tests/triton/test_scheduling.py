"""Priorities, timeouts, deadlines and cancellation, as a client asks for them."""

import queue
from contextlib import contextmanager

import numpy as np
import pytest
import tritonclient.grpc as grpc
from server.wire import wait_until_queued, wait_until_reached
from support.clients import collect, infer, next_result, tensors
from support.server import PATIENCE, probe_config, shut_gate
from tritonclient.utils import InferenceServerException

ONE_AT_A_TIME = """
instance_group { count: 1 }
dynamic_batching { priority_levels: 3 default_priority_level: 2 %s }
"""
MODELS = {
    name: probe_config(
        max_batch_size=1, mode="late", works_in_flight=1, extra=ONE_AT_A_TIME % policy
    )
    for name, policy in {
        "priorities": "",
        "timeouts": "",
        "cancels": "",
        "short": "default_queue_policy { max_queue_size: 1 }",
    }.items()
}
ROW = {"IN": np.zeros((1, 1), np.int32)}


def start(client, model, outcomes, **options):
    return client.async_infer(model, tensors(grpc, ROW), collect(outcomes), **options)


@contextmanager
def occupied(client, model):
    """Keeps the model's one instance busy for the block, and gives the outcomes of that request."""
    outcomes = queue.Queue()
    with shut_gate() as gate:
        start(client, model, outcomes, request_id="busy", parameters={"gate": gate})
        wait_until_reached(gate)
        yield outcomes


def executions(client, model):
    return client.get_inference_statistics(model).model_stats[0].execution_count


def test_higher_priorities_go_first(server, grpc_client):
    with occupied(grpc_client, "priorities") as outcomes:
        for queued, priority in enumerate([3, 0, 2, 99, 1], 1):
            options = {"request_id": str(priority), "parameters": {"delay_us": 20_000}}
            start(grpc_client, "priorities", outcomes, priority=priority, **options)
            wait_until_queued(server, "priorities", queued)
    order = [next_result(outcomes).get_response().id for _ in range(6)]
    assert order == ["busy", "1", "0", "2", "99", "3"]


def test_timeouts_and_deadlines_end_queued_requests(server, grpc_client):
    ways = [("http", "503"), ("grpc", "StatusCode.UNAVAILABLE"), ("grpc-stream", None)]
    with occupied(grpc_client, "timeouts") as busy:
        for way, status in ways:
            with pytest.raises(InferenceServerException, match="Request timeout expired") as raised:
                infer(server, way, "timeouts", ROW, timeout=1000)
            assert raised.value.status() == status
        for seconds in (1e-6, 0.05):
            with pytest.raises(InferenceServerException) as raised:
                grpc_client.infer("timeouts", tensors(grpc, ROW), client_timeout=seconds)
            assert raised.value.status() == "StatusCode.DEADLINE_EXCEEDED"
        grpc_client.is_server_live()  # on the same connection, so those have arrived by then
        wait_until_queued(server, "timeouts", 0)
    next_result(busy)
    grpc_client.infer("timeouts", tensors(grpc, ROW), timeout=10**7, client_timeout=PATIENCE)
    assert executions(grpc_client, "timeouts") == 2


def test_a_cancelled_request_never_runs(server, grpc_client):
    outcomes = queue.Queue()
    with occupied(grpc_client, "cancels") as busy:
        call = start(grpc_client, "cancels", outcomes)
        wait_until_queued(server, "cancels", 1)
        call.cancel()
        with pytest.raises(InferenceServerException, match="CANCELLED"):
            next_result(outcomes)
        wait_until_queued(server, "cancels", 0)
    next_result(busy)
    grpc_client.infer("cancels", tensors(grpc, ROW))
    assert executions(grpc_client, "cancels") == 2


def test_a_full_queue_refuses_at_once(server, grpc_client):
    with occupied(grpc_client, "short") as outcomes:
        start(grpc_client, "short", outcomes, request_id="queued")
        wait_until_queued(server, "short", 1)
        for way, status in [("http", "503"), ("grpc", "StatusCode.UNAVAILABLE")]:
            with pytest.raises(InferenceServerException, match="Exceeds maximum queue") as raised:
                infer(server, way, "short", ROW)
            assert raised.value.status() == status
    assert {next_result(outcomes).get_response().id for _ in range(2)} == {"busy", "queued"}
