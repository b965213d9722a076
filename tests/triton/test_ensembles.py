"""Ensembles of ONNX graphs, forests and streams, as `tritonclient` sees them."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc as grpc
from support.clients import WAYS, grpc_stream, next_result, tensors
from support.onnx_graphs import ask, model, tensor
from support.paths import CONCH, ROOT
from support.server import PATIENCE, probe_config
from tritonclient.utils import InferenceServerException


def step(name, inputs, outputs):
    maps = [
        f'{kind}_map {{ key: "{key}" value: "{value}" }}'
        for kind, pairs in (("input", inputs), ("output", outputs))
        for key, value in pairs.items()
    ]
    return f'step {{ model_name: "{name}" model_version: -1 {" ".join(maps)} }}'


def ensemble(ports, *steps):
    scheduling = f"ensemble_scheduling {{ {' '.join(steps)} }}"
    return f'platform: "ensemble" max_batch_size: 4 {ports} {scheduling}'


def graph(inputs, body):
    return model(f"({inputs}) => (float[n, 4] y) {{ y = {body} }}", "max_batch_size: 4")


IRIS = ROOT / "examples" / "models" / "iris"
ROWS = tensor("input", "IN", "INT32", "-1") + tensor("output", "OUT", "INT32", "-1")
MODELS = {
    "iris": {name: IRIS / name for name in ("config.pbtxt", "1/xgboost.json")},
    "root": graph("float[n, 4] x", "Sqrt(x)"),
    "negate": graph("float[n, 4] x", "Neg(x)"),
    "subtract": graph("float[n, 4] a, float[n, 4] b", "Sub(a, b)"),
    "diamond": ensemble(
        tensor("input", "x", "FP32", "2, 2", "reshape { shape: 4 }")
        + tensor("output", "sum", "FP32", "4")
        + tensor("output", "kinds", "FP32", "3", 'label_filename: "kinds"'),
        step("iris", {"input__0": "sum"}, {"output__0": "kinds"}),
        step("subtract", {"a": "left", "b": "right"}, {"y": "sum"}),
        step("root", {"x": "x"}, {"y": "left"}),
        step("negate", {"x": "x"}, {"y": "right"}),
    ),
    "stream": probe_config(max_batch_size=4, mode="stream"),
    "narrow": probe_config(
        max_batch_size=4,
        extra="dynamic_batching { default_queue_policy { max_queue_size: 1 } }",
        delay_us=200,
    ),
    "late": probe_config(max_batch_size=4, mode="late"),
    "streaming": ensemble(
        ROWS, step("stream", {"IN": "IN"}, {"OUT": "a"}), step("late", {"IN": "a"}, {"OUT": "OUT"})
    ),
    "crowded": ensemble(
        ROWS,
        step("narrow", {"IN": "IN"}, {"OUT": "a"}),
        step("narrow", {"IN": "a"}, {"OUT": "OUT"}),
    ),
}
MODELS["diamond"] = {"config.pbtxt": MODELS["diamond"], "kinds": "a\nb\nc\n", "1/.keep": ""}
KINDS = tensor("input", "x", "FP32", "2, 2") + tensor("output", "best", "FP32", "3")
MODELS["unlabelled"] = ensemble(KINDS, step("diamond", {"x": "x"}, {"kinds": "best"}))
MODELS["nested"] = ensemble(KINDS, step("unlabelled", {"x": "x"}, {"best": "best"}))
X = np.float32([[4, 1, 0.25, 0], [4, 2.25, 4, 1]])
SUM = np.sqrt(X) + X


@pytest.mark.parametrize("way", WAYS)
def test_branches_join_and_feed_a_forest(server, way):
    results = ask(server, "diamond", {"x": X.reshape(2, 2, 2)}, way)
    np.testing.assert_array_equal(results["sum"], SUM)
    alone = ask(server, "iris", {"input__0": SUM})["output__0"]
    np.testing.assert_array_equal(results["kinds"], alone)


@pytest.mark.parametrize(("name", "output"), [("diamond", "kinds"), ("nested", "best")])
def test_an_output_is_classified_with_its_own_labels_or_its_steps(grpc_client, name, output):
    best = [grpc.InferRequestedOutput(output, class_count=1)]
    result = grpc_client.infer(name, tensors(grpc, {"x": X.reshape(2, 2, 2)}), outputs=best)
    assert [row[0][-4:] for row in result.as_numpy(output)] == [b":0:a", b":2:c"]


def test_metadata_says_what_it_is(http_client):
    assert http_client.get_model_metadata("diamond")["platform"] == "ensemble"
    for name, decoupled in ("diamond", False), ("streaming", True):
        assert (
            http_client.get_model_config(name)["model_transaction_policy"]["decoupled"] == decoupled
        )


def test_a_decoupled_step_makes_it_stream(server):
    with grpc_stream(server) as (client, outcomes):
        inputs = tensors(grpc, {"IN": np.int32([[10]])})
        client.async_stream_infer("streaming", inputs, parameters={"count": 500})
        assert [next_result(outcomes).as_numpy("OUT").item() for _ in range(500)] == [
            *range(10, 510)
        ]
    with pytest.raises(InferenceServerException, match="decoupled"):
        ask(server, "streaming", {"IN": np.int32([[1]])})


def test_full_queues_refuse_and_every_request_is_answered(server, grpc_client):
    def answer(value):
        rows = np.full((4, 1), value, np.int32)
        try:
            result = grpc_client.infer(
                "crowded", tensors(grpc, {"IN": rows}), client_timeout=PATIENCE
            )
        except InferenceServerException as error:
            assert "in ensemble 'crowded', Exceeds maximum queue size" in str(error)
            return False
        np.testing.assert_array_equal(result.as_numpy("OUT"), rows)
        return True

    with ThreadPoolExecutor(16) as pool:
        answered = sum(pool.map(answer, range(200)))
    counted = grpc_client.get_inference_statistics("crowded").model_stats[0].inference_stats
    assert (counted.success.count, counted.fail.count) == (answered, 200 - answered)
    assert answer(7)


def test_it_runs_in_process_too(server, tmp_path):
    np.savez(tmp_path / "in.npz", x=X.repeat(5, 0).reshape(10, 2, 2))
    command = [CONCH, "run", server.repository / "diamond", "in.npz", "-o", "out.npz"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=PATIENCE)
    with np.load(tmp_path / "out.npz") as results:
        np.testing.assert_array_equal(results["sum"], SUM.repeat(5, 0))
