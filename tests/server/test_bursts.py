"""The dynamic batcher's promises, when far more requests arrive at once than a batch holds."""

from collections import Counter

import numpy as np
from server.wire import Http2, failures, frame, message, metric, probe_server
from support.server import probe_config
from tritonclient.grpc import service_pb2


def batcher(settings, max_batch_size, delay_us):
    extra = f"""output {{ name: "BATCH_SIZE" data_type: TYPE_INT32 dims: 1 }}
        instance_group {{ count: 1 }} dynamic_batching {{ {settings} }}"""
    config = probe_config(
        mode="late", max_batch_size=max_batch_size, delay_us=delay_us, extra=extra
    )
    return probe_server({"m": config})


def burst(server, count):
    """The calls, of which each sent one row that holds its number."""
    with Http2(server) as client:
        ids = [client.open() for _ in range(count)]
        for number, id in enumerate(ids):
            request = message("m", [number])
            request.inputs[0].shape.insert(0, 1)
            client.h2.send_data(id, frame(request), end_stream=True)
        return [client.finish(id) for id in ids]


def batch_size(call):
    response = service_pb2.ModelInferResponse.FromString(call.frames[0][1])
    return np.frombuffer(response.raw_output_contents[1], np.int32).item()


def test_every_batch_has_the_preferred_size():
    settings = "preferred_batch_size: 4 max_queue_delay_microseconds: 600000000"
    with batcher(settings, max_batch_size=7, delay_us=1000) as server:
        calls = burst(server, 200)
    assert [call.values for call in calls] == [[number] for number in range(200)]
    assert Counter(map(batch_size, calls)) == {4: 200}


def test_a_timeout_sheds_what_would_wait_too_long():
    settings = "default_queue_policy { default_timeout_microseconds: 100000 }"
    with batcher(settings, max_batch_size=1, delay_us=20_000) as server:  # 8 s for all
        calls = burst(server, 400)
        served = {number: call.values for number, call in enumerate(calls) if call.status == 0}
        assert served and served == {number: [number] for number in served}
        refusals = Counter((c.status, c.headers["grpc-message"]) for c in calls if c.status)
        assert refusals == {(14, "Request timeout expired"): 400 - len(served)}
        assert failures(server, "m", "REJECTED") == 400 - len(served)
        assert metric(server, "nv_inference_exec_count", model="m") == len(served)
        assert metric(server, "nv_inference_queue_duration_us", model="m") / len(served) < 500_000
