"""The example model behind the server, called by NVIDIA's client."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.ecal_detector import IDEAL_MODEL, digis_of
from support.events import run_events, simulate, split_events
from support.server import Server

clients = pytest.importorskip("support.clients")


@pytest.fixture(scope="module")
def server():
    config = (IDEAL_MODEL / "config.pbtxt").read_text()
    waiting = "dynamic_batching { preferred_batch_size: 4 max_queue_delay_microseconds: 20000000 }"
    with Server({"ecal": config, "batched": config + waiting}) as running:
        yield running


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    path = tmp_path_factory.mktemp("events") / "events.npz"
    simulate(path, 3, "--detectors=ecal", "--truth=none", pileup=10)
    simulated = split_events(path)
    return [
        *simulated,
        {name: values if "Event" in name else values[:0] for name, values in simulated[0].items()},
    ]


def inputs_of(module, event):
    return clients.tensors(module, {name: values[np.newaxis] for name, values in event.items()})


def assert_same_answer(answer, expected):
    for name, values in expected.items():
        assert_array_equal(answer.as_numpy(name), values[np.newaxis], strict=True)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_client_gets_what_a_run_gives(server, events, protocol):
    module, call = getattr(clients, protocol), getattr(clients, f"by_{protocol}")
    expected = run_events(IDEAL_MODEL, events, outputs="EcalHit_*,EcalCount_*,EcalFit_amplitude")
    for event, own in zip(events, expected, strict=True):
        assert_same_answer(call(server, model_name="ecal", inputs=inputs_of(module, event)), own)


def test_events_of_different_sizes_are_batched(server, events):
    expected = run_events(IDEAL_MODEL, events, outputs="EcalHit_*")
    with clients.http.InferenceServerClient(server.http, concurrency=4) as client:
        calls = [client.async_infer("batched", inputs_of(clients.http, event)) for event in events]
        for call, own in zip(calls, expected, strict=True):
            assert_same_answer(call.get_result(), own)
        [statistics] = client.get_inference_statistics("batched")["model_stats"]
    assert (statistics["inference_count"], statistics["execution_count"]) == (4, 1)


def test_a_request_without_readout_flags_keeps_its_meaning_among_others(server, events):
    crystal = int(events[0]["EcalDigi_id"][0])
    bare = digis_of({crystal: 1.0}, EcalError_id=[crystal])
    flagged = digis_of(
        {crystal: 1.0}, EcalError_id=[crystal], EcalReadout_id=[], EcalReadout_flag=[]
    )
    with clients.http.InferenceServerClient(server.http, concurrency=8) as client:
        calls = [
            client.async_infer("batched", inputs_of(clients.http, event))
            for event in [bare, flagged] * 4
        ]
        is_dead = [call.get_result().as_numpy("EcalHit_energy")[0, 0] == 0 for call in calls]
    assert is_dead == [True, False] * 4
