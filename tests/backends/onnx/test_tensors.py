"""Types and shapes on their way into a graph and out of it."""

import json
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
import tritonclient.grpc as grpc
from support.onnx_cases import assert_same, open_session, run_session
from support.onnx_graphs import IDENTITY, ask, model, parse, tensor
from support.paths import CONCH
from support.server import Server

TYPES = {
    "bool": np.bool_,
    **{
        name: np.dtype(name).type
        for bits in (8, 16, 32, 64)
        for name in (f"int{bits}", f"uint{bits}")
    },
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "float": np.float32,
    "double": np.float64,
}
UNBATCHED = "parameters { key: 'default-max-batch-size' value { string_value: '0' } }"
ZERO = "zero = Constant<value = float {0}>()"
POSITIVE = f"""{{ {ZERO}
    keep = Greater(x, zero)
    y = Compress(x, keep) }}"""
# Graphs whose outputs' shapes are unknown beforehand, or other than they declare.
SURPRISING = {
    "unknown": f"(float[n] x) => (float[m] y) {POSITIVE}",
    "false_symbol": f"(float[n] x) => (float[n] y) {POSITIVE}",
    "false_number": f"(float[n] x) => (float[3] y) {POSITIVE}",
    "longer": "(float[n] x) => (float[n] y) { y = Concat<axis = 0>(x, x) }",
    "one_of_two": f"(float[n] x) => (float[n] y, float[n] z) {POSITIVE[:-1]} z = Neg(x) }}",
    "passed_through": "(float[n] x) => (float[n] x, float[n] y) { y = Neg(x) }",
    "constant": "(float[n] x) => (float[2] y) <float[2] y = {4, 5}> {}",
    "view": """(float[n] x) => (float[a, b] y) {
        shape = Constant<value = int64[2] {1, -1}>()
        y = Reshape(x, shape) }""",
    "branch": f"""(float[n] x) => (float[n] y) {{ {ZERO}
        sum = ReduceSum<keepdims = 0>(x)
        up = Greater(sum, zero)
        y = If(up) <
            then_branch = a () => (float[p] same) {{ same = Identity(x) }},
            else_branch = b () => (float[q] twice) {{ twice = Concat<axis = 0>(x, x) }}> }}""",
}
MODELS = {
    **{name: model(IDENTITY.replace("float", name)) for name in [*TYPES, "string"]},
    **{name: model(graph, UNBATCHED) for name, graph in SURPRISING.items()},
    "vector": model("(float[n] x) => (float[n] y) { y = Neg(x) }", UNBATCHED),
    "scalars": model("""(int64 x) => (int64[n] y, int64 z) {
        zero = Constant<value = int64 {0}>()
        one = Constant<value = int64 {1}>()
        y = Range(zero, x, one)
        z = Neg(x) }"""),
    "row_sums": model("""(float[n, 3] x, float[n] w) => (float[n] y) {
        axis = Constant<value = int64[1] {1}>()
        sums = ReduceSum<keepdims = 0>(x, axis)
        y = Mul(sums, w) }"""),
    "reshaped": model(
        "(float[n, 2, m] x) => (float[n, m, 2] y) { y = Transpose<perm = [0, 2, 1]>(x) }",
        "max_batch_size: 4",
        tensor("input", "x", "FP32", "2, 1, -1", "reshape { shape: [2, -1] }"),
        tensor("output", "y", "FP32", "1, -1, 2", "reshape { shape: [-1, 2] }"),
    ),
    "fixed_batch": model(
        "(float[1, 2, 3] x) => (float[1, 3, 2] y) { y = Transpose<perm = [0, 2, 1]>(x) }",
        tensor("input", "x", "FP32", "6", "reshape { shape: [1, 2, 3] }"),
        tensor("output", "y", "FP32", "6", "reshape { shape: [1, 3, 2] }"),
    ),
    "optional": model("""(float[2] x, optional(float[2]) bias) => (float[2] y) {
        given = OptionalHasElement(bias)
        y = If(given) <
            then_branch = a () => (float[2] sum) { b = OptionalGetElement(bias) sum = Add(x, b) },
            else_branch = b () => (float[2] same) { same = Identity(x) }> }"""),
    "shapeless": model(
        "(float[] x) => (float[] y) { y = Neg(x) }",
        tensor("input", "x", "FP32", "1"),
        tensor("output", "y", "FP32", "1"),
    ),
}


@pytest.fixture(scope="module")
def server():
    with Server(MODELS) as started:
        yield started


def random_array(name, shape):
    """Every bit pattern is as likely, so floats include NaNs and denormals."""
    dtype = np.dtype(TYPES[name])
    most = 2 if name == "bool" else 256
    raw = np.random.default_rng(0).integers(
        most, size=np.prod(shape) * dtype.itemsize, dtype=np.uint8
    )
    return raw.view(dtype).reshape(shape)


@pytest.mark.parametrize("name", TYPES)
def test_every_type_is_served(server, name, way):
    x = random_array(name, (3, 101))
    y = ask(server, name, {"x": x}, way)["y"]
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())


@pytest.mark.parametrize("name", [name for name in TYPES if name != "bfloat16"])
def test_every_type_of_numpy_runs_in_process(run, name):
    x = random_array(name, (9, 5))
    y = run(model(f"({name}[n, 5] x) => ({name}[n, 5] y) {{ y = Identity(x) }}"), {"x": x})["y"]
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())


def test_strings_are_any_bytes(server, way):
    x = np.array([[b"", b"a\0b", "π".encode()], [b"\xff\xfe", b"x" * 70_000, b""]], object)
    assert_same(ask(server, "string", {"x": x}, way), {"y": x})
    empty = np.array([[b"", b""]], object)
    assert_same(ask(server, "string", {"x": empty}, way), {"y": empty})


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [("vector", (0,), np.float32), ("float", (2, 0), np.float32), ("string", (2, 0), object)],
)
def test_empty_tensors(server, name, shape, dtype, way):
    assert ask(server, name, {"x": np.zeros(shape, dtype)}, way)["y"].shape == shape


@pytest.mark.parametrize("name", SURPRISING)
def test_outputs_have_the_shape_that_the_graph_really_gives(server, name):
    session = open_session(server.repository / name / "1/model.onnx")
    # The first fits every declaration, so a wrong forecast comes after a right one.
    for values in [[1, 2, 3], [1, -9, 3, 0, 2], [-1, -2], [], [4, 5, 6], [7]]:
        inputs = {"x": np.array(values, np.float32)}
        if name == "view" and not values:
            continue
        assert_same(ask(server, name, inputs), run_session(session, inputs))


def test_scalars_travel_as_one_element(server, way):
    results = ask(server, "scalars", {"x": np.array([3])}, way)
    assert_same(results, {"y": np.arange(3), "z": np.array([-3])})


def test_a_tensor_with_only_a_batch_dimension_gets_an_empty_reshape(server, way):
    with grpc.InferenceServerClient(server.grpc) as client:
        config = client.get_model_config("row_sums").config
    for declared in config.input[1], config.output[0]:
        assert declared.dims == [1] and declared.HasField("reshape") and not declared.reshape.shape
    x, w = np.arange(6, dtype=np.float32).reshape(2, 3), np.array([[2], [3]], np.float32)
    results = ask(server, "row_sums", {"x": x, "w": w}, way)
    assert_same(results, {"y": np.array([[6], [36]], np.float32)})


def test_reshape(server, way):
    x = np.arange(30, dtype=np.float32).reshape(3, 2, 1, 5)
    assert_same(ask(server, "reshaped", {"x": x}, way), {"y": x.transpose(0, 2, 3, 1)})
    x = np.arange(6, dtype=np.float32)
    assert_same(ask(server, "fixed_batch", {"x": x}, way), {"y": x.reshape(2, 3).T.ravel()})


def test_an_input_of_optional_type(server, way):
    x = np.array([1, 2], np.float32)
    assert_same(ask(server, "optional", {"x": x}, way), {"y": x})
    assert_same(ask(server, "optional", {"x": x, "bias": 10 * x}, way), {"y": 11 * x})


def test_a_config_may_give_the_shapes_that_a_graph_lacks(server):
    x = np.array([5], np.float32)
    assert_same(ask(server, "shapeless", {"x": x}), {"y": -x})


def hash_of(model):
    return json.loads(subprocess.check_output([CONCH, "inspect", "--json", model]))["model"]["hash"]


@pytest.mark.parametrize("place", ["1/model.onnx", "1/model.onnx/model.onnx", "1/Other.ONNX"])
def test_external_data(run, place):
    weights = np.random.default_rng(0).standard_normal((64, 32), np.float32)
    proto = parse("(float[n, 64] x) => (float[n, 32] y) { y = MatMul(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    folder = run.write({place: b""})
    file = folder / place
    onnx.save(proto, file, "protobuf", save_as_external_data=True, location="weights.bin")
    x = np.eye(64, dtype=np.float32)
    for path in folder, file:
        assert_same(run(path, {"x": x}), {"y": weights})
    data = file.with_name("weights.bin")
    before = [hash_of(folder), hash_of(file)]
    data.write_bytes((2 * weights).tobytes())
    assert hash_of(folder) not in before and hash_of(file) not in before
    data.write_bytes(data.read_bytes()[:100])
    assert f"{file}: onnx runtime error" in run.refusal(folder)
    data.unlink()
    assert "weights.bin" in run.refusal(folder)
