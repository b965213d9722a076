"""NVIDIA's client gets from a server what `conch run` gives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.clients import infer, response_of
from support.pixel_events import IDEAL_MODEL, run_pixel, simulated_events
from support.server import Server


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    good = simulated_events(tmp_path_factory.mktemp("events"), 4, pileup=5)
    return [*good, good[0][:1001], bytes(4), b"\xff" * 99]


@pytest.fixture(scope="module")
def expected(events):
    return run_pixel(IDEAL_MODEL, events)


@pytest.fixture(scope="module")
def server():
    config = 'backend: "pixel" dynamic_batching { max_queue_delay_microseconds: 20000 }'
    with Server({"pixel": config}) as running:
        yield running


def ask(server, way, event, outputs=()):
    result = infer(
        server, way, "pixel", {"PixelRaw": np.frombuffer(event, np.uint8)[None]}, outputs
    )
    names = [output["name"] for output in response_of(way, result)["outputs"]]
    return {name: result.as_numpy(name)[0] for name in names}


@pytest.mark.parametrize("way", ["http", "grpc"])
def test_events_sent_together_get_their_own_results(server, events, expected, way):
    with ThreadPoolExecutor(len(events)) as pool:
        answers = list(pool.map(lambda event: ask(server, way, event), events))
    for answer, whole in zip(answers, expected, strict=True):
        assert {"PixelHit_x", "Track_hits", "Vertex_z", "PixelError_code"} <= answer.keys()
        assert "PixelDigi_row" not in answer
        for name, values in answer.items():
            assert_array_equal(values, whole[name], name, strict=True)


def test_requests_of_one_batch_may_want_different_stages(server, events, expected):
    names = ["PixelError_count", "PixelDigi_hit", "Doublet_hits", "Vertex_z", "Event_pixelFlags"]
    with ThreadPoolExecutor(len(names)) as pool:
        answers = list(pool.map(lambda name: ask(server, "grpc", events[1], [name]), names))
    for name, answer in zip(names, answers, strict=True):
        assert list(answer) == [name]
        assert_array_equal(answer[name], expected[1][name], name, strict=True)
