"""The metrics port, as Prometheus's own parser reads it."""

from server.wire import (
    MODELS,
    Http2,
    ask,
    failures,
    frame,
    head,
    json_request,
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
