"""Runs that want too much memory or time."""

import os
import queue
import time
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as grpc
from support.clients import collect, tensors
from support.onnx_graphs import IDENTITY, SLOW, ask, model, parameters
from support.server import PATIENCE, Server
from tritonclient.utils import InferenceServerException

ONE_INSTANCE = "instance_group { count: 1 }"
LIMIT = 10 << 20
# Each makes n-by-n tensors of a vector: as an output, on the way, and three at once.
OUTER = "turned = Transpose(x) y = MatMul(turned, x)"
HUNGRY = {
    "output": f"(float[1, n] x) => (float[n, n] y) {{ {OUTER} }}",
    "inside": f"(float[1, n] x) => (float[1, 1] z) {{ {OUTER} z = ReduceMax(y) }}",
    "together": f"""(float[1, n] x) => (float[1, 1] z) {{ {OUTER}
        a = Sin(y) b = Cos(y) all = Sum(y, a, b) z = ReduceMax(all) }}""",
}
SETTINGS = {
    "": "",
    "threads": parameters(intra_op_thread_count=2),
    "parallel": parameters(execution_mode=1, inter_op_thread_count=2),
    "unplanned": parameters(enable_mem_pattern=0),
    "fresh": parameters(enable_mem_arena=0),
}


@pytest.fixture(scope="module")
def server():
    models = {
        name + setting: model(graph, parameters(memory_limit_bytes=LIMIT), config)
        for name, graph in HUNGRY.items()
        for setting, config in SETTINGS.items()
    }
    with Server({"slow": model(SLOW, ONE_INSTANCE), **models}) as started:
        yield started


def vector(length):
    return {"x": np.ones((1, length), np.float32)}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", HUNGRY)
def test_the_memory_limit_is_for_each_run(server, name, setting):
    for _ in range(3):
        for length in 2000, 1_000_000:
            with pytest.raises(InferenceServerException, match=f"limit_bytes is {LIMIT}") as error:
                ask(server, name + setting, vector(length))
            # On ONNX Runtime's own threads, the limit cannot be told from a shortage.
            codes = ["INVALID_ARGUMENT", *["RESOURCE_EXHAUSTED"] * ("parallel" in setting)]
            assert error.value.status().removeprefix("StatusCode.") in codes
        [result] = ask(server, name + setting, vector(700)).values()
        assert np.allclose(result, 1 + np.sin(1) + np.cos(1) if name == "together" else 1)


def test_the_limit_counts_tensors_that_are_held_together(server):
    assert ask(server, "inside", vector(1200))["z"] == 1
    with pytest.raises(InferenceServerException, match="a tensor of 5760000 bytes does not fit"):
        ask(server, "together", vector(1200))


def turns(count):
    return {"x": np.ones(1, np.float32), "turns": np.array([count])}


def seconds_of_cpu(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def start_endless_run(server, client):
    outcomes = queue.Queue()
    idle = seconds_of_cpu(server)
    call = client.async_infer("slow", tensors(grpc, turns(1 << 60)), collect(outcomes))
    while seconds_of_cpu(server) < idle + 0.05:
        assert outcomes.empty(), outcomes.get()
        time.sleep(0.01)
    return call, outcomes


def assert_instance_is_free(server):
    assert ask(server, "slow", turns(3), client_timeout=PATIENCE)["y"] == 4


def test_a_run_ends_at_its_deadline(server):
    with pytest.raises(InferenceServerException, match="DEADLINE_EXCEEDED"):
        ask(server, "slow", turns(1 << 60), client_timeout=0.3)
    assert_instance_is_free(server)


def test_a_run_ends_when_it_is_cancelled(server):
    with grpc.InferenceServerClient(server.grpc) as client:
        call, _ = start_endless_run(server, client)
        call.cancel()
        assert_instance_is_free(server)


def test_a_run_ends_at_shutdown():
    with (
        Server({"slow": model(SLOW)}, "--exit-timeout-secs=0") as server,
        grpc.InferenceServerClient(server.grpc) as client,
    ):
        _, outcomes = start_endless_run(server, client)
        assert server.stop() == 0
        assert "UNAVAILABLE" in outcomes.get(timeout=PATIENCE)[1].status()


def helper_threads(server):
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    return [task for task in tasks if (task / "comm").read_text() == "conch-onnx\n"]


def test_helper_threads_take_the_cores_that_instances_leave():
    for config, helpers in [("", 0), (ONE_INSTANCE, 3), ("instance_group { count: 2 }", 1)]:
        with Server({"m": model(IDENTITY, config)}, "--threads=4") as server:
            assert len(helper_threads(server)) == helpers
    large = {**model(IDENTITY), "1/weights.bin": bytes(8 << 20)}
    with Server({"m": large}, "--threads=4") as server:
        assert len(helper_threads(server)) == 3
