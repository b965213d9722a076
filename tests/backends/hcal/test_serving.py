"""Triton's own client gets what `conch run` gives."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from backends.hcal.digis import IDEAL_MODEL, PULSE, PULSE_ENERGY, event
from numpy.testing import assert_array_equal
from support.events import run_events, simulate, split_events
from support.server import Server

clients = pytest.importorskip("support.clients")


@pytest.fixture(scope="module")
def server():
    config = (IDEAL_MODEL / "config.pbtxt").read_text()
    waiting = "dynamic_batching { preferred_batch_size: 3 max_queue_delay_microseconds: 20000000 }"
    with Server({"hcal": config, "batched": config + waiting}) as running:
        yield running


def ask(server, way, digis, model="hcal"):
    return clients.infer(server, way, model, {name: digis[name][None] for name in digis})


@pytest.mark.parametrize("way", ["http", "grpc"])
def test_events_of_different_sizes(server, tmp_path, way):
    events = split_events(simulate(tmp_path / "events.npz", 6, "--detectors=hcal", "--truth=none"))
    events.append({name: values[: int("Event" in name)] for name, values in events[0].items()})
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda digis: ask(server, way, digis), events))
    for answer, expected in zip(answers, run_events(IDEAL_MODEL, events), strict=True):
        for name, values in expected.items():
            assert_array_equal(answer.as_numpy(name), values[None], strict=True)


def test_a_bad_request_harms_no_other_of_its_batch(server):
    """The batch waits for all three, which have 9, 8 and 10 slices."""
    with ThreadPoolExecutor(3) as threads:
        bad, *good = (
            threads.submit(ask, server, "grpc", event([[0] * extra + [*PULSE]]), "batched")
            for extra in (1, 0, 2)
        )
    with pytest.raises(Exception, match="must have 8 or 10"):
        bad.result()
    for call in good:
        energy = call.result().as_numpy("HcalHit_energy")
        assert energy.item() == pytest.approx(PULSE_ENERGY, abs=1e-4)
