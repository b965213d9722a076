"""Configs and model files, right and wrong."""

import os

import numpy as np
import pytest
import tritonclient.grpc as grpc
from support.onnx_cases import assert_same
from support.onnx_graphs import ask, model, parameters, parse, tensor
from support.server import Server

NEGATE = "(float[n, 2] x) => (float[n, 2] y) { y = Neg(x) }"
FIXED = NEGATE.replace("n,", "1,")
BATCHED = "max_batch_size: 8"
X, Y = tensor("input", "x", "FP32", "2"), tensor("output", "y", "FP32", "2")
ROWS = {"x": np.array([[1, 2]], np.float32)}
ZIP_MAP = """(float[n, 2] x) => (float[n, 2] y, seq(map(int64, float)) scores) {
    y = Neg(x)
    scores = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1]>(x) }"""


def accelerator(name):
    return f"optimization {{ execution_accelerators {{ {name} }} }}"


MISTAKES = [
    (
        NEGATE,
        [BATCHED, X.replace('"x"', '"X"'), Y],
        "input 'X': the graph has none of that name, only 'x'",
    ),
    (NEGATE, [BATCHED, X, Y.replace('"y"', '"z"')], "output 'z': the graph has none"),
    (
        NEGATE,
        [BATCHED, X.replace("FP32", "FP64"), Y],
        "is FP64 in the config, but FP32 in the graph",
    ),
    (
        NEGATE,
        [BATCHED, X, Y.replace("[2]", "[3]")],
        "output 'y': the config makes its shape [-1,3]",
    ),
    (NEGATE, [BATCHED, X.replace("[2]", "[-1]"), Y], "dimension), but the graph's is [-1,2]"),
    (NEGATE, [X, Y], "input 'x': the config makes its shape [2], but the graph's is [-1,2]"),
    (NEGATE, [BATCHED, X.replace("[2]", f"[{'1, ' * 40}2]"), Y], "input 'x'"),
    (NEGATE, [BATCHED, 'input { name: "x" }', Y], "input 'x'"),
    (FIXED, [BATCHED, X, Y], "(max_batch_size adds the first dimension), but the graph's is [1,2]"),
    (FIXED, [BATCHED], "'x' has the shape [1,2], whose first dimension does not vary"),
    (
        NEGATE,
        [BATCHED, X.replace("]", "] allow_ragged_batch: true"), Y],
        "makes its shape [-1], but",
    ),
    (
        NEGATE,
        [BATCHED, X, Y, 'batch_input { target_name: "n" data_type: TYPE_FP32 source_input: "x" }'],
        "batch_input 'n': the graph has none of that name",
    ),
    (
        "(float[n, 2] x, float[n, 2] w) => (float[n, 2] y) { y = Mul(x, w) }",
        [BATCHED, X, Y],
        "the graph needs the input 'w', which the config lacks",
    ),
    ("(float[] x) => (float[] y) { y = Neg(x) }", [], "no shape for 'x', so a config.pbtxt must"),
    (ZIP_MAP, [BATCHED, X, Y.replace('"y"', '"scores"')], "it is a sequence or a map"),
    (
        "(seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }",
        [],
        "needs the input 'x', but it is a sequence or a map",
    ),
    ("(float[2] x) => (float[2] y) { y = Unheard(x) }", [], "Unheard"),
    (NEGATE, ['platform: "tensorrt_plan"'], "platform is 'tensorrt_plan'"),
    (NEGATE, ["model_transaction_policy { decoupled: true }"], "cannot be decoupled"),
    (NEGATE, ['default_model_filename: "other.onnx"'], "other.onnx: No such file"),
    (NEGATE, [parameters(intra_op_thread_count=-1)], "'intra_op_thread_count' is '-1', and must"),
    (NEGATE, [parameters(inter_op_thread_count=10**6)], "an integer from 0 to 1024"),
    (NEGATE, [parameters(execution_mode=2)], "'execution_mode' is '2', and must be 0 or 1"),
    (NEGATE, [parameters(memory_limit_bytes="1GB")], "a positive number of bytes"),
    (NEGATE, [accelerator('cpu_execution_accelerator { name: "x" }')], "'x' is unknown"),
    (
        NEGATE,
        [accelerator('cpu_execution_accelerator { name: "openvino" }')],
        "execution provider 'OpenVINO' (--onnxruntime picks the build)",
    ),
    (NEGATE, ['model_operations { op_library_filename: "libnone.so" }'], "libnone.so"),
    (NEGATE, ["instance_group { kind: KIND_GPU }"], "KIND_GPU"),
]


@pytest.mark.parametrize(("graph", "config", "message"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_is_named(run, graph, config, message):
    assert message in run.refusal(model(graph, *config))


@pytest.mark.parametrize(
    "config",
    [
        "optimization { graph { level: 2 } }",
        parameters(intra_op_thread_count=3, enable_mem_arena=0, enable_mem_pattern=0),
        parameters(execution_mode=1, inter_op_thread_count=2),
        parameters(**{"session.disable_prepacking": 1}),
        "instance_group { count: 3 kind: KIND_CPU }",
    ],
)
def test_settings_leave_the_answer_alone(run, config):
    assert_same(run(model(NEGATE, config), ROWS), {"y": -ROWS["x"]})
    assert not run.messages


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        (
            model(NEGATE, parameters(intra_op_threads=1)),
            "parameter 'intra_op_threads' has no effect",
        ),
        (
            model(NEGATE, "optimization { cuda { graphs: true } }"),
            "optimization.cuda has no effect",
        ),
        (
            model(NEGATE, accelerator('gpu_execution_accelerator { name: "tensorrt" }')),
            "settings for a GPU have no effect on the CPU",
        ),
        (model(ZIP_MAP), "output 'scores' is left out"),
        (
            model(NEGATE.replace("{", "<float[1] spare = {1}> {")),
            "ONNX Runtime: Removing initializer",
        ),
    ],
    ids=range(5),
)
def test_what_has_no_effect_is_a_warning(run, files, warning):
    assert_same(run(files, ROWS), {"y": -ROWS["x"]})
    assert warning in run.messages


def test_a_bare_file_is_not_cut_into_batches_in_silence(run):
    x = np.arange(10, dtype=np.float32)
    running_sum = "{ axis = Constant<value = int64 {0}>() y = CumSum(x, axis) }"
    path = run.write(model("(float[steps] x) => (float[steps] y) " + running_sum)) / "1/model.onnx"
    run(path, {"x": x})
    assert "run 4 at a time; set the parameter default-max-batch-size to 0" in run.messages
    whole = run(path, {"x": x}, "--set", "default-max-batch-size=0")
    assert np.array_equal(whole["y"], x.cumsum())
    assert not run.messages
    rows = model("(float[batch_size] x) => (float[batch_size] y) { y = Neg(x) }")
    run(run.write(rows) / "1/model.onnx", {"x": x})
    assert not run.messages


def test_completion_keeps_what_a_config_says():
    full_x = tensor("input", "x", "FP32", "-1, 2")
    # The config, then the max_batch_size, the input's and output's dims, and whether it batches.
    cases = {
        "bare": (model(NEGATE), 4, [2], True),
        "fixed": (model(FIXED), 0, [1, 2], False),
        "size": (model(NEGATE, BATCHED), 8, [2], False),
        "input": (model(NEGATE, X), 4, [2], True),
        "unbatched_input": (model(NEGATE, full_x), 0, [-1, 2], False),
        "both": (model(NEGATE, full_x, tensor("output", "y", "FP32", "-1, 2")), 0, [-1, 2], False),
        "one": (model(FIXED, "max_batch_size: 1", X, Y), 1, [2], False),
    }
    models = {name: case[0] for name, case in cases.items()}
    with Server(models) as server, grpc.InferenceServerClient(server.grpc) as client:
        for name, (_, size, dims, batches) in cases.items():
            config = client.get_model_config(name).config
            assert config.max_batch_size == size, name
            assert config.input[0].dims == dims == config.output[0].dims, name
            assert config.HasField("dynamic_batching") == batches, name
            assert_same(ask(server, name, ROWS), {"y": -ROWS["x"]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"<!DOCTYPE html><html></html>", "parsing failed"),
        (b'{"learner": {}}', "parsing failed"),
        (b"PK\x03\x04" + bytes(5000), "parsing failed"),
    ],
    ids=["empty", "pointer", "html", "json", "zip"],
)
def test_a_wrong_file_is_named(run, content, message):
    folder = run.write({"1/model.onnx": content})
    for path in folder, folder / "1/model.onnx":
        refusal = run.refusal(path)
        assert message in refusal and "1/model.onnx: " in refusal


def test_a_pipe_is_not_waited_for(run):
    folder = run.write({"config.pbtxt": 'backend: "onnxruntime"', "1/notes.txt": ""})
    os.mkfifo(folder / "1/model.onnx")
    assert "model.onnx: is not a regular file" in run.refusal(folder)


def test_damaged_files_leave_other_models_serving():
    good = parse(ZIP_MAP.replace("y = Neg(x)", "k = Constant<value = float {-1}>() y = Mul(x, k)"))
    whole = good.SerializeToString()
    random = np.random.default_rng(0)
    models = {f"cut{size}": {"1/model.onnx": whole[:size]} for size in range(len(whole))}
    for index in range(300):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] ^= 1 << random.integers(8)
        models[f"flipped{index}"] = {"1/model.onnx": bytes(damaged)}
    with (
        Server({"good": model(good), **models}, "--exit-on-error=false") as server,
        grpc.InferenceServerClient(server.grpc) as client,
    ):
        states = {each.name: each for each in client.get_model_repository_index().models}
        for size in range(len(whole)):
            name = f"cut{size}"
            if states[name].state == "READY":  # cut between fields, after all that the graph needs
                assert_same(ask(server, name, ROWS), {"y": -ROWS["x"]})
            else:
                assert "model.onnx: " in states[name].reason
        assert_same(ask(server, "good", ROWS), {"y": -ROWS["x"]})
