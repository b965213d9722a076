"""Log settings, trace settings and trace files, through both of tritonclient's protocols."""

import json
import re
import subprocess
import time
from collections import defaultdict

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from server.wire import eventually
from support.clients import grpc_stream, infer, next_result, tensors
from support.paths import CONCH, CONCH_WITH_PROBE
from support.server import FREE_PORTS, PATIENCE, Server, probe_config
from tritonclient.utils import InferenceServerException

MODELS = {
    "echo": probe_config(),
    "late": probe_config(mode="late", delay_us=5000),
    "outer": probe_config(mode="nested", target="echo"),
    "stream": probe_config(mode="stream"),
    "words": probe_config(data_type="TYPE_STRING"),
}
USUAL_LOG = {"log_file": "", "log_format": "default", "log_verbose_level": 0}
USUAL_LOG |= {"log_info": True, "log_warning": True, "log_error": True}
STAGES = ["REQUEST_START", "QUEUE_START", "COMPUTE_START", "COMPUTE_INPUT_END"]
STAGES += ["COMPUTE_OUTPUT_START", "COMPUTE_END", "REQUEST_END"]
EVERY_REQUEST = ["--trace-config=level=TIMESTAMPS", "--trace-config=rate=1"]
VALUES = {"IN": np.int32([1, -2, 3])}


class Operator:
    """Gives the settings in one form, whichever protocol brought them."""

    def __init__(self, server, way):
        self.server, self.way = server, way
        module = tritonclient.http if way == "http" else tritonclient.grpc
        self.client = module.InferenceServerClient(getattr(server, way))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()

    def log(self, **changes):
        reply = (
            self.client.update_log_settings(changes) if changes else self.client.get_log_settings()
        )
        if self.way == "http":
            return reply
        return {key: value.ListFields()[0][1] for key, value in reply.settings.items()}

    def trace(self, model=None, **changes):
        if changes:
            reply = self.client.update_trace_settings(model, changes)
        else:
            reply = self.client.get_trace_settings(model)
        if self.way == "http":
            return reply
        lists = {key: list(value.value) for key, value in reply.settings.items()}
        return {key: each if key == "trace_level" else each[0] for key, each in lists.items()}

    def infer(self, model, *ids):
        for id in ids:
            infer(self.server, self.way, model, VALUES, request_id=str(id))


@pytest.fixture(params=["http", "grpc"])
def way(request):
    return request.param


@pytest.fixture
def file(tmp_path):
    return tmp_path / "trace.json"


def serve(*flags):
    return Server(MODELS, "--threads=1", *flags, program=CONCH_WITH_PROBE)


def serve_tracing(file, *flags):
    return serve(f"--trace-config=triton,file={file}", *flags)


def read_traces(path):
    """Joins the records of each trace, as Triton's trace_summary.py does."""
    traces = defaultdict(lambda: {"times": {}, "tensors": []})
    for record in json.loads(path.read_text()):
        trace = traces[record["id"]]
        trace["times"] |= {each["name"]: each["ns"] for each in record.pop("timestamps", [])}
        if "tensor" in record:
            trace["tensors"].append((record.pop("activity"), record.pop("tensor")))
        trace |= record
    return [traces[id] for id in sorted(traces)]


def ids_in(path):
    return [trace["request_id"] for trace in read_traces(path)]


def test_log_settings_take_effect(way):
    with serve() as server, Operator(server, way) as operator:
        assert operator.log() == USUAL_LOG
        changes = {"log_verbose_level": 1, "log_format": "ISO8601"}
        assert operator.log(**changes) == operator.log() == USUAL_LOG | changes
        with pytest.raises(InferenceServerException):
            operator.infer("loud", 1)
        server.wait_for(r"\n\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ I \d+ \S+\] request failed: .*'loud'")
        assert operator.log(log_verbose_level=0, log_info=False)["log_info"] is False
        with pytest.raises(InferenceServerException):
            operator.infer("quiet", 1)
    assert "quiet" not in server.log and "Signal" not in server.log


def test_a_refused_change_changes_nothing(way):
    with serve() as server, Operator(server, way) as operator:
        for change, words in [
            ({"log_file": "other.log"}, "can not be updated"),
            ({"log_format": "xml"}, "default or ISO8601"),
            ({"log_colour": True}, "no log setting 'log_colour'"),
        ]:
            with pytest.raises(InferenceServerException, match=words):
                operator.log(log_warning=False, **change)
        assert operator.log() == USUAL_LOG
        usual = operator.trace()
        for model, change, words in [
            (None, {"trace_file": "other.json"}, "can not be updated"),
            (None, {"trace_level": ["TIMESTAMPS"]}, "--trace-config triton,file=PATH"),
            (None, {"trace_level": ["OFF", "TENSORS"]}, "must stand alone"),
            (None, {"trace_level": ["LOUD"]}, "'LOUD' is not"),
            (None, {"trace_rate": "-1"}, "trace_rate must be an integer"),
            (None, {"trace_mode": "opentelemetry"}, "the only trace_mode"),
            ("echo", {"trace_count": "many"}, "not 'many'"),
            ("echo", {"colour": "1"}, "no trace setting 'colour'"),
            ("ghost", {}, "unknown model"),
        ]:
            with pytest.raises(InferenceServerException, match=words):
                operator.trace(model, log_frequency="5", **change)
        assert operator.trace() == operator.trace("echo") == usual


def test_a_models_trace_settings_lie_over_the_servers(way, file):
    with serve_tracing(file, "--trace-config=rate=7") as server, Operator(server, way) as operator:
        usual = {"trace_level": ["OFF"], "trace_rate": "7", "trace_count": "-1"}
        usual |= {"log_frequency": "0", "trace_file": str(file), "trace_mode": "triton"}
        assert operator.trace() == operator.trace("echo") == usual
        operator.infer("echo", "off")
        own = {"trace_level": ["TIMESTAMPS", "TENSORS"]}
        assert operator.trace("echo", **own) == usual | own
        assert operator.trace(trace_rate="2") == usual | {"trace_rate": "2"}
        assert operator.trace("echo") == usual | own | {"trace_rate": "2"}
        operator.infer("echo", 1, 2, 3, 4, 5)
        operator.infer("late", 6, 7)
        operator.trace("echo", trace_level=None)
        operator.infer("echo", 8, 9)
        assert operator.trace(trace_rate=None) == operator.trace("echo") == usual
    assert ids_in(file) == ["2", "4"]


def test_a_trace_has_every_stage_in_order(way, file):
    id = 'a"\\\n'
    with serve_tracing(file, *EVERY_REQUEST) as server, Operator(server, way) as operator:
        before = time.monotonic_ns()
        operator.infer("late", id)
    [trace] = read_traces(file)
    assert (trace["model_name"], trace["model_version"], trace["request_id"]) == ("late", 1, id)
    received, sent = ("HTTP_RECV", "HTTP_SEND") if way == "http" else ("GRPC_WAITREAD", "GRPC_SEND")
    names = [f"{received}_START", f"{received}_END", *STAGES, f"{sent}_START", f"{sent}_END"]
    times = trace["times"]
    assert set(times) == {*names, "INFER_RESPONSE_COMPLETE"} and not trace["tensors"]
    in_order = [before, *(times[name] for name in names), time.monotonic_ns()]
    assert in_order == sorted(in_order)
    assert times["COMPUTE_END"] - times["COMPUTE_START"] >= 5_000_000


def test_tensors_children_streams_and_failures(file):
    with serve_tracing(file, *EVERY_REQUEST, "--trace-config=level=TENSORS") as server:
        infer(server, "http", "outer", VALUES)
        with grpc_stream(server) as (client, outcomes):
            client.async_stream_infer("stream", tensors(tritonclient.grpc, VALUES))
            for _ in range(3):
                next_result(outcomes)
        infer(server, "grpc", "words", {"IN": np.array([b'a"b', b"c"], object)})
        infer(server, "grpc", "words", {"IN": np.array([b"\xff"], object)})
        infer(server, "grpc", "echo", {"IN": np.zeros(1 << 19, np.int32)})
        with pytest.raises(InferenceServerException):
            infer(server, "http", "echo", VALUES, parameters={"fail": "request"})
    outer, inner, streamed, words, binary, large, failed = read_traces(file)
    assert (inner["model_name"], inner["parent_id"]) == ("echo", outer["id"])
    assert set(inner["times"]) == set(STAGES) and "parent_id" not in outer
    shown = {"data": "1,-2,3", "shape": "3", "dtype": "INT32"}
    assert outer["tensors"] == [
        ("TENSOR_QUEUE_INPUT", {"name": "IN", **shown}),
        ("TENSOR_BACKEND_OUTPUT", {"name": "OUT", **shown}),
    ]

    def data(trace):
        return [tensor["data"] for _, tensor in trace["tensors"]]

    assert data(streamed) == ["1,-2,3", "1,-2,3", "2,-1,4", "3,0,5"]
    assert data(words) == ['"a\\"b","c"'] * 2 and data(binary) == data(large) == ["", ""]
    assert data(failed) == ["1,-2,3"] and "REQUEST_END" in failed["times"]


def test_a_count_ends_the_tracing_and_a_frequency_numbers_the_files(file):
    flags = ["--trace-level=TIMESTAMPS", "--trace-rate=1", "--trace-count=5"]
    with (
        serve(f"--trace-file={file}", *flags, "--trace-log-frequency=2") as server,
        Operator(server, "http") as operator,
    ):
        operator.infer("echo", *range(8))
        assert operator.trace()["trace_count"] == "0"
        eventually(file.with_suffix(".json.2").exists)
    files = sorted(file.parent.iterdir())
    assert [path.name for path in files] == [f"trace.json.{i}" for i in range(3)]
    assert [ids_in(path) for path in files] == [["0", "1"], ["2", "3"], ["4"]]


def test_a_file_that_cannot_be_written_costs_only_the_traces(tmp_path):
    with serve_tracing(tmp_path / "none" / "trace.json", *EVERY_REQUEST) as server:
        for _ in range(3):
            assert list(infer(server, "http", "echo", VALUES).as_numpy("OUT")) == [1, -2, 3]
    assert len(re.findall("traces are being lost: cannot write .*none/trace.json", server.log)) == 1


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--trace-config=level", "[MODE,]KEY=VALUE"),
        ("--trace-config=triton,colour=1", "'colour' is not"),
        ("--trace-config=rate=often", "not 'often'"),
        ("--metrics-config=colour=true", "'colour' is not"),
        ("--metrics-config=summary_latencies=maybe", "true or false"),
        ("--metrics-config=summary_quantiles=0.5", "QUANTILE:ERROR"),
    ],
)
def test_a_bad_flag_stops_the_start(tmp_path, flag, words):
    command = [CONCH, "serve", f"--model-repository={tmp_path}", *FREE_PORTS, flag]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr
