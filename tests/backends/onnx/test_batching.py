"""Requests that share a run of the graph."""

import queue

import numpy as np
import pytest
import tritonclient.grpc as grpc
from support.clients import collect, tensors
from support.onnx_cases import assert_same
from support.onnx_graphs import ask, model, tensor
from support.server import PATIENCE, Server
from tritonclient.utils import InferenceServerException


def batching(rows):
    """A batch starts only when it has `rows` rows."""
    return f"max_batch_size: {rows} dynamic_batching {{ max_queue_delay_microseconds: 50000000 }}"


def ragged(data_type="FP32", dims="-1"):
    return tensor("input", "x", data_type, dims, "allow_ragged_batch: true")


SCATTER = 'batch_output { target_name: "y" source_input: "x" }'
# For requests shaped [2,3] and [1,4], in that order.
KINDS = {
    "ELEMENT_COUNT": [6, 4],
    "ACCUMULATED_ELEMENT_COUNT": [6, 10],
    "ACCUMULATED_ELEMENT_COUNT_WITH_ZERO": [0, 6, 10],
    "MAX_ELEMENT_COUNT_AS_SHAPE": [6],
    "ITEM_SHAPE": [3, 3, 4],
    "ITEM_SHAPE_FLATTEN": [3, 3, 4],
}
INDEX_TYPES = {"INT32": "int32", "FP32": "float"}


def reporter(kind, data_type):
    """Answers three rows of ten elements in all, each with the whole batch input or its shape."""
    shape = "[k, l]" if kind == "ITEM_SHAPE" else "[k]"
    seen = "Shape" if kind == "MAX_ELEMENT_COUNT_AS_SHAPE" else "Identity"
    return model(
        f"""(float[n] x, {INDEX_TYPES[data_type]}{shape} extra) => (float[n] y, int64[r, m] seen) {{
            y = Neg(x)
            raw = {seen}(extra)
            whole = Cast<to = 7>(raw)
            length = Shape(x)
            divisors = Constant<value = int64[2] {{3, 10}}>()
            times = Div(length, divisors)
            row = Flatten<axis = 0>(whole)
            seen = Tile(row, times) }}""",
        batching(3),
        ragged(),
        tensor("output", "y", "FP32", "-1"),
        tensor("output", "seen", "INT64", "-1"),
        f'batch_input {{ kind: BATCH_{kind} target_name: "extra" data_type: TYPE_{data_type}',
        'source_input: "x" }',
        SCATTER,
    )


MODELS = {
    **{f"{kind}_{index}": reporter(kind, index) for kind in KINDS for index in INDEX_TYPES},
    "pairs": model(
        "(float[n] x) => (float[m] y) { y = Neg(x) }",
        *[batching(4), ragged(dims="-1, 2"), tensor("output", "y", "FP32", "-1, 2"), SCATTER],
    ),
    "words": model(
        "(string[n] x) => (string[n] y) { y = StringConcat(x, x) }",
        *[batching(4), ragged("STRING"), tensor("output", "y", "STRING", "-1"), SCATTER],
    ),
    "look_up": model(
        """(int64[n, m] x) => (float[n, m] y) <float[3] table = {10, 11, 12}> {
            y = Gather(table, x) }""",
        batching(4),
    ),
    "too_few": model(
        "(float[n, 1] x) => (float[m, 1] y) { y = Unique<axis = 0>(x) }",
        batching(2),
    ),
}


@pytest.fixture(scope="module")
def server():
    with Server(MODELS) as started:
        yield started


def send_together(server, name, arrays):
    """Sends them in order, and gives each one's result or error."""
    outcomes = queue.Queue()
    with grpc.InferenceServerClient(server.grpc) as client:
        client.start_stream(collect(outcomes))
        for x in arrays:
            client.async_stream_infer(name, tensors(grpc, {"x": x}))
        pairs = [outcomes.get(timeout=PATIENCE) for _ in arrays]
    return [error or result for result, error in pairs]


@pytest.mark.parametrize("data_type", INDEX_TYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_batch_input(server, kind, data_type):
    arrays = [np.arange(6, dtype=np.float32).reshape(2, 3), np.ones((1, 4), np.float32)]
    results = send_together(server, f"{kind}_{data_type}", arrays)
    for result, x in zip(results, arrays, strict=True):
        assert result.as_numpy("seen").tolist() == [KINDS[kind]] * len(x)
        np.testing.assert_array_equal(result.as_numpy("y"), -x, strict=True)


def test_any_lengths_are_scattered_back(server):
    random = np.random.default_rng(0)
    for _ in range(40):
        rows = [(1, 1, 1, 1), (2, 1, 1), (1, 3), (4,)][random.integers(4)]
        arrays = [random.random((count, random.integers(4), 2), np.float32) for count in rows]
        for result, x in zip(send_together(server, "pairs", arrays), arrays, strict=True):
            np.testing.assert_array_equal(result.as_numpy("y"), -x, strict=True)


def test_ragged_strings(server):
    rows = [[[b"a", b""], [b"bc", b"d"]], [[b"e", b"fgh", b"i"]], [[]]]
    arrays = [np.array(each, object) for each in rows]
    for result, x in zip(send_together(server, "words", arrays), arrays, strict=True):
        assert result.as_numpy("y").tolist() == (x + x).tolist()


def test_a_ragged_file_reaches_the_graph_flat(run):
    values = np.arange(14, dtype=np.float32).reshape(7, 2)
    offsets = np.array([0, 3, 3, 4, 6, 6, 6, 7, 7])
    results = run(MODELS["pairs"], {"x": values, "x.offsets": offsets})
    assert_same(results, {"y": -values, "y.offsets": offsets})


def test_one_bad_request_fails_alone(server):
    arrays = [np.array([indices]) for indices in ([0, 1], [2, 2], [1, 77], [1, 0])]
    outcomes = send_together(server, "look_up", arrays)
    assert "idx=77" in str(outcomes.pop(2))
    values = [result.as_numpy("y").tolist() for result in outcomes]
    assert values == [[[10, 11]], [[12, 12]], [[11, 10]]]


def test_an_output_with_too_few_rows_is_an_error(server, way):
    with pytest.raises(InferenceServerException, match=r"'y'.*\[1,1\] for a batch of 2"):
        ask(server, "too_few", {"x": np.ones((2, 1), np.float32)}, way)
