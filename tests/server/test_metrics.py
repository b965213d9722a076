"""The metrics port, as Prometheus's own parser reads it."""

import math
import os

import pytest
from server.wire import (
    MODELS,
    Http2,
    ask,
    failures,
    frame,
    head,
    json_request,
    memory,
    message,
    metric,
    post,
    probe_server,
    scrape,
)
from support.server import probe_config


def test_counts_and_durations_follow_the_requests():
    with probe_server(MODELS) as server:
        for _ in range(3):
            assert ask(server, json_request("late", [1], delay_us=10_000)).status == 200
        assert ask(server, json_request("late", [1], fail="request")).status == 500
        assert ask(server, post("late", b"{")).status == 400

        def late(name):
            return metric(server, name, model="late", version="1")

        counts = [
            late(f"nv_inference_{name}") for name in ("request_success", "count", "exec_count")
        ]
        assert counts == [3, 3, 3]
        reasons = ("REJECTED", "CANCELED", "BACKEND", "OTHER")
        assert [failures(server, "late", reason) for reason in reasons] == [0, 0, 1, 1]
        stages = ("queue", "compute_input", "compute_infer", "compute_output")
        in_stages = sum(late(f"nv_inference_{stage}_duration_us") for stage in stages)
        assert 30_000 <= in_stages <= late("nv_inference_request_duration_us") < 30_000_000
        assert late("nv_inference_pending_request_count") == 0
        assert 0 < late("nv_model_load_duration_secs") < 30
        assert metric(server, "nv_inference_request_success", model="echo") == 0


def test_latencies_as_histograms_and_summaries():
    buckets = """model_metrics { metric_control {
        metric_identifier { family: "nv_inference_first_response_histogram_ms" }
        histogram_options { buckets: [0.5, 49, 600000] } } }"""
    models = MODELS | {"own": probe_config(mode="late", extra=buckets)}
    settings = ["histogram_latencies=true", "summary_latencies=1", "counter_latencies=false"]
    settings.append("summary_quantiles=0:0.01,0.5:0.05,1:0.001,0.5:0.1")
    with probe_server(models, *(f"--metrics-config={each}" for each in settings)) as server:
        for delay in (1000, 50_000, 50_000):
            assert ask(server, json_request("own", [1], delay_us=delay)).status == 200
        with Http2(server) as client:
            assert len(client.call(frame(message("stream", [1])), "ModelStreamInfer").frames) == 3
        samples = scrape(server)

    def series(name, model, label=None):
        found = [
            s for s in samples if s.name == f"nv_inference_{name}" and s.labels["model"] == model
        ]
        return {each.labels[label]: each.value for each in found} if label else found[0].value

    first = "first_response_histogram_ms"
    own = series(f"{first}_bucket", "own", "le")
    assert own.pop("49") <= 1 and own == {"0.5": 0, "600000": 3, "+Inf": 3}
    assert series(f"{first}_sum", "own") >= 101 and series(f"{first}_count", "stream") == 1
    assert list(series(f"{first}_bucket", "stream", "le")) == ["100", "500", "2000", "5000", "+Inf"]
    quantiles = series("request_summary_us", "own", "quantile")
    assert list(quantiles) == ["0", "0.5", "1"] and quantiles["0.5"] > 49_000
    assert sum(quantiles.values()) == pytest.approx(series("request_summary_us_sum", "own"), 0.016)
    assert series("request_summary_us_count", "own") == 3
    assert math.isnan(series("queue_summary_us", "echo", "quantile")["0.5"])
    assert not any("duration_us" in sample.name for sample in samples)


def test_the_machine_and_the_process(server):
    assert metric(server, "nv_cpu_memory_total_bytes") == pytest.approx(
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), 0.01
    )
    resident = metric(server, "process_resident_memory_bytes")
    assert resident == pytest.approx(memory(server, "VmRSS"), 0.2)
    assert (
        0 < metric(server, "nv_cpu_memory_used_bytes") < metric(server, "nv_cpu_memory_total_bytes")
    )
    assert 0 < metric(server, "nv_cpu_utilization") <= 1
    assert 0 < metric(server, "process_cpu_seconds") < metric(server, "process_cpu_seconds")
    assert not any("summary" in s.name or "histogram" in s.name for s in scrape(server))
    with probe_server(MODELS, "--allow-cpu-metrics=false") as without:
        assert not any(s.name.startswith(("nv_cpu", "process")) for s in scrape(without))


def test_unknown_models_never_become_labels(server):
    def series():
        return [(sample.name, sample.labels) for sample in scrape(server)]

    before = series()
    with Http2(server) as client:
        for i in range(20):
            assert ask(server, json_request(f"ghost{i}", [1])).status == 404
            assert ask(server, json_request(f"echo/versions/{i + 2}", [1])).status == 404
            assert client.call(frame(message(f"ghost{i}", [1]))).status == 5
    assert series() == before


def test_names_and_tags_stay_text():
    name = 'a"} 1\\é'
    tags = r"""
        metric_tags { key: "team" value: "x\"y\\z\nfake_metric 1" }
        metric_tags { key: "cost-centre" value: "7" }
        metric_tags { key: "cost.centre" value: "7" }
    """
    with probe_server({name: probe_config(extra=tags)}) as server:
        (sample,) = [each for each in scrape(server) if each.name == "nv_inference_count_total"]
    assert sample.labels == {
        "model": name,
        "version": "1",
        "_team": 'x"y\\z\nfake_metric 1',
        "_cost_centre": "7",
    }


def test_the_ports_keep_to_their_own_paths(server):
    assert ask(server, head("GET", "/v2/health/live"), "metrics").status == 404
    assert ask(server, json_request("echo", [1]), "metrics").status == 404
    assert ask(server, head("POST", "/metrics"), "metrics").status == 405
    assert ask(server, head("GET", "/metrics")).status == 404
