"""The response cache, warm-up and `preserve_ordering`, as `tritonclient` sees them."""

import urllib.request

import numpy as np
import pytest
import tritonclient.grpc as grpc
from support.clients import grpc_stream, next_result, tensors
from support.onnx_graphs import IDENTITY, ask, model
from support.server import probe_config
from tritonclient.utils import InferenceServerException

CACHED = "response_cache { enable: true }"
LOOK_UP = """(int64[n] at) => (float[n] y) {
    table = Constant<value = float[2] {5, 6}>()
    y = Gather(table, at)
}"""


def warmed_with(index):
    sample = """model_warmup { name: "first" batch_size: 2 inputs { key: "at"
      value { data_type: TYPE_INT64 dims: 1 input_data_file: "at" } } }"""
    return model(LOOK_UP, "max_batch_size: 4", sample) | {"warmup/at": np.int64(index).tobytes()}


MODELS = {
    "cached": model(IDENTITY, "max_batch_size: 8", CACHED),
    "strings": probe_config(data_type="TYPE_STRING", extra=CACHED),
    "warm": warmed_with(1),
    "cold": warmed_with(2),
    "ordered": probe_config(
        mode="stream", extra="dynamic_batching { preserve_ordering: true }", works_in_flight=8
    ),
    "in_sequence": probe_config(
        mode="stream", extra="sequence_batching { max_sequence_idle_microseconds: 600000000 }"
    ),
}
FLAGS = ["--cache-config=local,size=1048576", "--exit-on-error=false"]


def counts(client, name):
    counted = client.get_inference_statistics(name).model_stats[0]
    stats = counted.inference_stats
    return stats.cache_hit.count, stats.cache_miss.count, counted.execution_count


def test_equal_requests_hit_over_either_protocol(server, grpc_client):
    # The last is large enough to be looked up on the pool.
    shapes = (2, 3), (3, 2), (8, 4096)
    for way in "http-json", "grpc", "http":
        for shape in shapes:
            x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
            np.testing.assert_array_equal(ask(server, "cached", {"x": x}, way)["y"], x)
    assert counts(grpc_client, "cached") == (6, 3, 3)
    with urllib.request.urlopen(f"http://{server.metrics}/metrics") as page:
        assert b'nv_cache_num_hits_per_model{model="cached",version="1"} 6\n' in page.read()


def test_strings_are_told_apart_by_where_they_end(server, grpc_client):
    for words in [b"ab", b"c"], [b"a", b"bc"], [b"ab", b"c"]:
        assert ask(server, "strings", {"IN": np.array(words, object)})["OUT"].tolist() == words
    assert counts(grpc_client, "strings") == (1, 2, 2)


def test_warm_up_runs_the_graph_before_it_is_ready(server, grpc_client):
    assert counts(grpc_client, "warm") == (0, 0, 0)
    assert ask(server, "warm", {"at": np.int64([[0]])})["y"].item() == 5
    with pytest.raises(InferenceServerException, match="model_warmup 'first'.*out of data bounds"):
        ask(server, "cold", {"at": np.int64([[0]])})


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("name", ["ordered", "in_sequence"])
def test_ordered_streams_do_not_interleave(server, name, compression):
    with grpc_stream(server, compression_algorithm=compression) as (client, outcomes):
        for first in range(0, 200, 20):
            inputs = tensors(grpc, {"IN": np.int32([first])})
            sequence = {"sequence_id": 1, "sequence_start": not first, "sequence_end": first == 180}
            client.async_stream_infer(name, inputs, parameters={"count": 20}, **sequence)
        assert [next_result(outcomes).as_numpy("OUT").item() for _ in range(200)] == [*range(200)]
