"""Sequence models, as `tritonclient` sees them."""

import numpy as np
import onnxruntime
import pytest
import tritonclient.grpc as grpc
from support.clients import WAYS, grpc_stream, next_result, tensors
from support.onnx_graphs import ask, model, tensor
from support.server import Server
from tritonclient.utils import InferenceServerException

SUM = """(int32[n, 1] x, int32[n, 1] before, int32[n, 1] ready)
    => (int32[n, 1] y, int32[n, 1] after) {
    after = Add(x, before)
    y = Mul(after, ready)
}"""
PORTS = tensor("input", "x", "INT32", "1") + tensor("output", "y", "INT32", "1")


def summing(strategy, ports=PORTS, idle=600_000_000):
    return model(
        SUM,
        "max_batch_size: 4 instance_group { count: 2 }",
        ports,
        f"""sequence_batching {{ {strategy} max_sequence_idle_microseconds: {idle}
          control_input {{ name: "ready"
            control {{ kind: CONTROL_SEQUENCE_READY int32_false_true: [0, 1] }} }}
          state {{ input_name: "before" output_name: "after" data_type: TYPE_INT32 dims: 1 }} }}""",
    )


MODELS = {
    "direct": summing("direct {}"),
    "oldest": summing("oldest { max_candidate_sequences: 3 }"),
    "completed": summing("", ports=""),
    "forgetful": summing("", idle=1000),
}
FLAGS = ["--model-control-mode=explicit", "--load-model=*"]


def add(server, name, value, way="grpc", **sequence):
    return ask(server, name, {"x": np.int32([[value]])}, way, **sequence)["y"].item()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("sequence_id", [2**63 - 1, "größe"])
def test_state_passes_from_step_to_step(server, way, sequence_id):
    assert add(server, "direct", 1, way, sequence_id=sequence_id, sequence_start=True) == 1
    assert add(server, "direct", 2, way, sequence_id=sequence_id) == 3
    assert add(server, "direct", 4, way, sequence_id=sequence_id, sequence_end=True) == 7
    with pytest.raises(InferenceServerException, match="must specify the START flag"):
        add(server, "direct", 8, way, sequence_id=sequence_id)


@pytest.mark.parametrize("name", ["direct", "oldest", "completed"])
def test_more_sequences_than_slots_share_a_stream(server, name):
    values = np.random.default_rng(1).integers(-99, 99, (10, 20), np.int32)  # steps by sequences
    with grpc_stream(server) as (client, outcomes):
        for (at, sequence), value in np.ndenumerate(values):
            client.async_stream_infer(
                name,
                tensors(grpc, {"x": np.int32([[value]])}),
                sequence_id=sequence + 1,
                sequence_start=at == 0,
                sequence_end=at == len(values) - 1,
            )
        sums = [next_result(outcomes).as_numpy("y").item() for _ in values.flat]
    assert sums == values.cumsum(0).ravel().tolist()


@pytest.mark.parametrize("name", ["direct", "completed"])
def test_clients_do_not_see_controls_or_states(http_client, name):
    for described in http_client.get_model_metadata(name), http_client.get_model_config(name):
        ports = [
            value for key, value in described.items() if key.rstrip("s") in ("input", "output")
        ]
        assert [[port["name"] for port in each] for each in ports] == [["x"], ["y"]]


def test_abandoned_sequences_make_room(server):
    for sequence in range(1, 30):
        assert add(server, "forgetful", 5, sequence_id=sequence, sequence_start=True) == 5
    with pytest.raises(InferenceServerException, match="START flag"):
        add(server, "forgetful", 5, sequence_id=1)


def test_a_sequence_outlasts_a_reload_but_not_an_unload(server, grpc_client):
    add(server, "oldest", 1, sequence_id=1, sequence_start=True)
    (server.repository / "oldest" / "note").write_text("a change")
    grpc_client.load_model("oldest")
    assert add(server, "oldest", 2, sequence_id=1) == 3
    grpc_client.unload_model("oldest")
    server.wait_for(r"(?s)(successfully unloaded 'oldest'.*){2}")
    grpc_client.load_model("oldest")
    with pytest.raises(InferenceServerException, match="START flag"):
        add(server, "oldest", 2, sequence_id=1)


def test_tritons_own_example_gives_onnx_runtimes_results(shared_data):
    models = shared_data / "triton" / "models"
    session = onnxruntime.InferenceSession(models / "simple_sequence" / "1" / "model.onnx")
    with Server(models, "--threads=1") as server:
        for at, value in enumerate([11, 7, -3]):
            for sequence in 1, 2:
                given = {"INPUT": np.int32([[value * sequence]])}
                controls = {"START": np.int32([[at == 0]]), "READY": np.int32([[1]])}
                flags = {"sequence_start": at == 0, "sequence_end": at == 2}
                results = ask(server, "simple_sequence", given, sequence_id=sequence, **flags)
                np.testing.assert_array_equal(
                    results["OUTPUT"], session.run(None, given | controls)[0]
                )
