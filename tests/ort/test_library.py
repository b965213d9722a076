"""Finding ONNX Runtime, and what conch asks of it, seen through a library that notes each call."""

import ctypes.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.llm_models import tiny_model
from support.llm_onnx import write_onnx_folder
from support.onnx_cases import assert_same, onnxruntime
from support.onnx_graphs import (
    IDENTITY,
    SLOW,
    Runner,
    ask,
    external_tensor,
    model,
    parameters,
    parse,
    tensor,
)
from support.paths import BUILD, CONCH, CONCH_WITH_PROBE, ROOT
from support.server import Server, probe_config
from tritonclient.utils import InferenceServerException

REAL = BUILD / "onnxruntime/libonnxruntime.so.1"
SPY = BUILD / "tests/libort_spy.so"
SLOTS = {
    name: int(place)
    for place, name in re.findall(r"X\((\d+), [^,]+, (\w+)", (ROOT / "src/ort/api.h").read_text())
}
ROWS = {"x": np.ones((1, 2), np.float32)}
ACCELERATORS = """optimization { execution_accelerators {
    gpu_execution_accelerator { name: "tensorrt"
        parameters { key: "precision_mode" value: "FP16" }
        parameters { key: "max_workspace_size_bytes" value: "1024" }
        parameters { key: "int8_calibration_table_name" value: "table" }
        parameters { key: "trt_engine_cache_enable" value: "1" } }
    gpu_execution_accelerator { name: "cuda"
        parameters { key: "gpu_mem_limit" value: "77" } } } }"""


class Spied(Runner):
    def __init__(self, folder):
        super().__init__(folder)
        self.log = folder / "calls.txt"
        self.variables = {"CONCH_ONNXRUNTIME": SPY, "SPY_LIBRARY": REAL, "SPY_LOG": self.log}
        self.environment |= {name: str(value) for name, value in self.variables.items()}

    def serve(self, models, *flags, **variables):
        settings = [f"{name}={value}" for name, value in (self.variables | variables).items()]
        return Server(models, *flags, wrapper=["env", *settings])

    @property
    def calls(self):
        return self.log.read_text().splitlines() if self.log.exists() else []


@pytest.fixture
def run(tmp_path):
    return Spied(tmp_path)


@pytest.fixture
def alone(run):
    """The program in a folder of its own, with no library named."""
    del run.environment["CONCH_ONNXRUNTIME"]
    run.program = Path(shutil.copy(CONCH, run.folder))
    return run


def with_linked_weights(folder):
    """It multiplies by 6."""
    proto = parse("(float[1, 2] x) => (float[1, 2] y) { y = Mul(x, k) }")
    weights = np.float32([6, 6])
    weights.tofile(folder / "weights")
    proto.graph.initializer.append(external_tensor("k", weights, "w"))
    return model(proto) | {"1/w": folder / "weights"}


def test_every_declared_slot_is_called(run):
    run.environment["SPY_GPU"] = "1"
    words = np.array([[b"a", b"bc"]], object)
    assert_same(run(model(IDENTITY.replace("float", "string")), {"x": words}), {"y": words})
    graph = """(float[1] x, float w, optional(float[1]) spare) => (float[m] y) <float w = {3}> {
        product = Mul(x, w)
        y = Unique(product) }"""
    files = model(graph, ACCELERATORS, parameters(enable_mem_arena=0, enable_mem_pattern=0))
    assert run(files, {"x": np.array([2], np.float32)})["y"] == 6
    assert run(with_linked_weights(run.folder), ROWS)["y"].ravel().tolist() == [6, 6]
    run.refusal(model(IDENTITY, 'model_operations { op_library_filename: "libnone.so" }'))
    assert "Failed to load library libnone.so" in run.messages
    openvino = (
        'optimization { execution_accelerators { cpu_execution_accelerator { name: "openvino" } } }'
    )
    assert "OpenVINO" in run.refusal(model(IDENTITY, openvino)).partition("onnx runtime error")[2]
    with run.serve({"slow": model(SLOW)}) as server, pytest.raises(InferenceServerException):
        endless = {"x": np.ones(1, np.float32), "turns": np.array([1 << 60])}
        ask(server, "slow", endless, client_timeout=1)
    decoder = write_onnx_folder(tiny_model(), run.folder / "decoder")
    flags = ["--prompt=a", "--max-new-tokens=1", "--set=MAX_PROMPT_LEN=64", "--set=EXPORT_BLOB=YES"]
    generate = [CONCH, "generate", decoder, *flags]
    subprocess.run(generate, env=run.environment, stdout=subprocess.DEVNULL, check=True)

    assert {call.split()[0] for call in run.calls} - {"loaded"} == set(SLOTS)
    complaints = [call.split(" said ") for call in run.calls if " said " in call]
    assert len({name for name, _ in complaints}) == 7
    for name, complaint in complaints:
        assert ("tensorrt" if "TensorRT" in name else "cuda") in complaint.lower()


def test_slots_are_where_the_makers_header_has_them(tmp_path):
    folders = [os.environ.get("CONCH_ONNXRUNTIME_INCLUDE"), "/usr/include/onnxruntime"]
    headers = [each for f in folders if f for each in Path(f).rglob("onnxruntime_c_api.h")]
    if not headers:
        pytest.skip("no ONNX Runtime header is installed")
    lines = ["#include <stddef.h>", f'#include "{headers[0]}"']
    for name, place in SLOTS.items():
        lines += [
            f"#if ORT_API_VERSION >= {24 if place > 265 else 16}",
            f'_Static_assert(offsetof(OrtApi, {name}) == {place} * sizeof(void *), "{name}");',
            "#endif",
        ]
    (tmp_path / "slots.c").write_text("\n".join(lines) + "\n")
    subprocess.run(["cc", "-fsyntax-only", tmp_path / "slots.c"], check=True)


def test_telemetry_is_off_before_the_library_loads(run):
    run.environment["ORT_DISABLE_TELEMETRY"] = "0"
    run(model(IDENTITY), ROWS)
    assert run.calls[0] == "loaded with ORT_DISABLE_TELEMETRY=1"


def test_settings_reach_the_session(run):
    settings = {"intra_op_thread_count": 3, "inter_op_thread_count": 2, "execution_mode": 1}
    settings |= {"session.disable_prepacking": 1, "enable_mem_pattern": 0}
    run(model(IDENTITY, parameters(**settings)), ROWS, "--set=intra_op_thread_count=5")
    assert {
        "SetIntraOpNumThreads 5",
        "SetInterOpNumThreads 2",
        "DisableMemPattern",
        "SetSessionExecutionMode 1",
        "AddSessionConfigEntry session.disable_prepacking=1",
    } <= set(run.calls)


@pytest.mark.parametrize(("level", "number"), [(-1, 1), (0, 99), (1, 2), (2, 0)])
def test_optimisation_levels_are_tritons(run, level, number):
    run(model(IDENTITY, f"optimization {{ graph {{ level: {level} }} }}"), ROWS)
    assert f"SetSessionGraphOptimizationLevel {number}" in run.calls


@pytest.mark.parametrize(("instances", "spins"), [(1, 1), (2, 0)])
def test_threads_spin_only_within_a_run_and_on_spare_cores(run, instances, spins):
    config = [f"instance_group {{ count: {instances} }}", parameters(intra_op_thread_count=4)]
    with run.serve({"m": model(IDENTITY, *config)}, "--threads=4") as server:
        ask(server, "m", ROWS)
    assert f"AddSessionConfigEntry session.intra_op.allow_spinning={spins}" in run.calls
    assert "AddSessionConfigEntry session.force_spinning_stop=1" in run.calls
    assert run.calls.count("CreateSession") == 1


def test_a_wrong_forecast_costs_one_more_run_once(run):
    graph = "(float[1, n] x) => (float[1, n] y) { y = Unique<axis = 1>(x) }"
    with run.serve({"m": model(graph)}) as server:
        for _ in range(3):
            assert ask(server, "m", ROWS)["y"].tolist() == [[1]]
    assert run.calls.count("Run") == 4


@pytest.mark.parametrize(
    ("kind", "flags", "device"),
    [
        ("KIND_AUTO", [], "cuda"),
        ("KIND_GPU", [], "cuda"),
        ("KIND_CPU", [], "cpu"),
        ("KIND_GPU", ["--device=cpu"], "cpu"),
        ("KIND_CPU", ["--device=cuda"], "cuda"),
    ],
)
def test_a_gpu_build_is_asked_for_cuda(run, kind, flags, device):
    run.environment["SPY_GPU"] = "1"
    run(model(IDENTITY, f"instance_group {{ kind: {kind} }}"), ROWS, *flags)
    assert f'"{device}"' in run.meta
    assert ("UpdateCUDAProviderOptions device_id=0" in run.calls) == (device == "cuda")


def test_each_gpu_gets_one_session_with_the_configs_providers(run):
    run.environment["SPY_GPU"] = "1"
    group = "instance_group { kind: KIND_GPU count: 2 gpus: [3, 1] }"
    old_style = parameters(cudnn_conv_algo_search=1, gpu_mem_limit=5)
    run(model(IDENTITY, group, ACCELERATORS, old_style), ROWS)
    expected = [
        "trt_fp16_enable=1 trt_max_workspace_size=1024 trt_int8_calibration_table_name=table "
        f"trt_engine_cache_enable=1 device_id={gpu} "
        f"cudnn_conv_algo_search=HEURISTIC gpu_mem_limit=77 device_id={gpu}"
        for gpu in (3, 1)
    ]
    options = [call.split()[1] for call in run.calls if call.startswith("Update") and "=" in call]
    assert sorted(options) == sorted(" ".join(expected).split())
    appended = [call.split("_")[1] for call in run.calls if call.endswith("_V2")]
    assert appended == ["TensorRT", "CUDA"] * 2
    assert run.calls.count("CreateSession") == 2


def test_the_order_of_the_search(alone):
    def spied(*flags):
        alone.log.unlink(missing_ok=True)
        alone(model(IDENTITY), ROWS, *flags)
        return bool(alone.calls)

    def install_spy(folder):
        folder.mkdir()
        (folder / "libonnxruntime.so.1").symlink_to(SPY)
        return str(folder)

    system = install_spy(alone.folder / "system")
    alone.environment["LD_LIBRARY_PATH"] = f"{system}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    assert spied()
    (alone.folder / "onnxruntime").symlink_to(REAL.parent)
    assert not spied()
    alone.environment["CONCH_ONNXRUNTIME"] = system
    assert spied()
    assert not spied(f"--onnxruntime={REAL}")


def test_an_installed_wheel_is_named_by_its_folder(alone):
    alone.environment["CONCH_ONNXRUNTIME"] = str(Path(onnxruntime.__file__).parent)
    assert alone(model(IDENTITY), ROWS)["y"].tolist() == [[1, 1]]


def test_a_library_that_was_named_is_never_passed_over(run):
    (run.folder / "empty").mkdir()
    (run.folder / "notes.txt").write_text("not a library")
    for path, reason in [
        ("missing.so", "No such file"),
        ("empty", "holds no libonnxruntime.so"),
        ("notes.txt", "too short"),
        (REAL.with_name("libonnxruntime_providers_shared.so"), "it is some other library"),
    ]:
        run.environment["CONCH_ONNXRUNTIME"] = str(path)
        refusal = run.refusal(model(IDENTITY))
        assert "cannot open ONNX Runtime" in refusal and str(path) in refusal and reason in refusal


def test_older_releases(run):
    run.environment["SPY_VERSION"] = "1.15.1"
    assert "it is release 1.15.1, and conch needs 1.16 or later" in run.refusal(model(IDENTITY))
    run.environment["SPY_VERSION"] = "1.16.0"
    declared = [tensor("input", "x", "FP32", "1"), tensor("output", "y", "FP32", "1")]
    files = model("(float x) => (float y) { y = Neg(x) }", *declared)
    assert run(files, {"x": np.ones(1, np.float32)})["y"] == -1


def test_without_the_library_only_onnx_models_fail(tmp_path):
    if ctypes.util.find_library("onnxruntime"):
        pytest.skip("the system has ONNX Runtime")
    models = {"graph": model(IDENTITY), "echo": probe_config()}
    program = Path(shutil.copy(CONCH_WITH_PROBE, tmp_path))
    wrapper = ["env", "--unset=CONCH_ONNXRUNTIME"]
    with Server(models, "--exit-on-error=false", program=program, wrapper=wrapper) as server:
        values = np.arange(3, dtype=np.int32)
        assert_same(ask(server, "echo", {"IN": values}), {"OUT": values})
        server.wait_for("ONNX models need ONNX Runtime: .*pip install onnxruntime")


def test_the_fetch_script_fails_cleanly_and_keeps_what_is_current(tmp_path):
    script = ROOT / "scripts/fetch-onnxruntime.sh"
    offline = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "", "PYTHON": sys.executable}
    failed = subprocess.run([script, tmp_path], env=offline, capture_output=True, text=True)
    assert failed.returncode == 1 and "could not download onnxruntime" in failed.stderr
    assert not list(tmp_path.iterdir())
    assert subprocess.check_output([script, REAL.parent], env=offline) == b""
    assert REAL.resolve().name == f"libonnxruntime.so.{onnxruntime.__version__}"
