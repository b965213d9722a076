"""Devices that are absent, unfit or failing, and what a driver does to the process around it."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from support.devices import ACCELERATORS, faulty_opencl, mock_cuda
from support.paths import BUILD, CONCH

SCENARIOS = BUILD / "tests" / "device_scenarios"
NO_CUDA = {"CUDA_VISIBLE_DEVICES": ""}
UNCACHED = {"CONCH_KERNEL_CACHE": ""}


def run(*command, variables=None, **options):
    return subprocess.run(
        command, env=os.environ | (variables or {}), capture_output=True, timeout=120, **options
    )


def play(scenario, device, variables=None, *arguments, status=0, **options):
    done = run(SCENARIOS, scenario, device, *arguments, variables=variables, **options)
    assert (done.returncode, done.stderr) == (status, b""), done.stdout
    return done.stdout.decode().splitlines()


def refusal(device, variables):
    return "\n".join(play("batches", device, variables, status=1))


def mocked(device, faults):
    return faulty_opencl(faults) if device == "opencl" else mock_cuda(faults)


def shadow(folder, name, target):
    """Variables under which the library of that name is another file."""
    (folder / name).symlink_to(target)
    return {"LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"}


@pytest.mark.parametrize(
    "device, library, advice",
    [("opencl", "libOpenCL.so.1", "ocl-icd-libopencl1"), ("cuda", "libcuda.so.1", "NVIDIA's")],
)
def test_no_driver(tmp_path, device, library, advice):
    message = refusal(device, shadow(tmp_path, library, __file__))
    assert message.startswith(f"no {device} device: no ") and advice in message


def test_a_driver_that_is_too_old(tmp_path):
    variables = shadow(tmp_path, "libcuda.so.1", BUILD / "tests/mock-opencl/libOpenCL.so.1")
    assert "libcuda.so.1 lacks cuInit" in refusal("cuda", variables)


def test_no_device(tmp_path):
    assert "has a device" in refusal("opencl", {"OCL_ICD_VENDORS": str(tmp_path)})
    assert refusal("cuda", mock_cuda("cuInit:0:100")) == (
        "no cuda device: the CUDA driver finds no GPU"
    )
    assert "the driver will not start" in refusal("cuda", mock_cuda("cuInit:0:803"))


@pytest.mark.parametrize(
    "answer, lack",
    [
        ("0x1032 0", "doubles"),
        ("0x101b 0x86", "denormals"),
        ("0x101b 0x07", "correctly rounded division"),
        ("0x1023 16384", "32 KiB of local memory"),
    ],
)
def test_an_unfit_device(answer, lack):
    message = refusal("opencl", faulty_opencl() | {"MOCK_OPENCL_ANSWER": answer})
    assert message.startswith("cannot use opencl device 0 (") and f"it lacks {lack}" in message


@pytest.mark.parametrize(
    "edit, complaint",
    [
        ("c * d - 2.0f@fma(c, d, -2.0f)", "known-answer kernel on a product and a sum of floats"),
        pytest.param("c / d@c * (1 / d)", "on a quotient of floats", marks=pytest.mark.full),
        pytest.param("1e-309@0", "on a denormal double", marks=pytest.mark.full),
        ("c / d@c / nonsense", "the build failed (clBuildProgram gave -11): error: "),
    ],
)
def test_a_compiler_that_misbehaves(edit, complaint):
    variables = faulty_opencl() | UNCACHED | {"MOCK_OPENCL_EDIT": edit}
    done = run(SCENARIOS, "batches", "opencl", variables=variables)
    assert done.returncode == 1 and complaint in done.stdout.decode()


def test_cuda_falls_back_on_nvrtc_and_tells_both_failures():
    assert set(play("batches", "cuda", mock_cuda("cuLinkAddData_v2:0:222"))) == {"right"}
    message = refusal("cuda", mock_cuda("cuLinkAddData_v2:0:222 nvrtcCompileProgram:0:6"))
    assert "cannot build the kernels 'known_answer' for cuda: from PTX: " in message
    assert "from source: the build failed (NVRTC_ERROR_COMPILATION): line 1: error" in message


@pytest.mark.parametrize(
    "device, faults, complaint",
    [
        ("opencl", "clEnqueueNDRangeKernel:6:-5", "kernel 'test_add': the launch failed: the dev"),
        ("opencl", "clEnqueueWriteBuffer:6:-4", "out of device memory"),
        ("opencl", "clCreateBuffer:3:-4", "memory: out of device memory"),
        ("opencl", "clEnqueueReadBuffer:6:-6", "out of host memory"),
        ("opencl", "clFlush:5:-36", "the device is lost (clFlush gave -36)"),
        ("opencl", "clWaitForEvents:6:-2", "opencl device 0 failed: the device is lost"),
        ("cuda", "cuLaunchKernel:6:701", "kernel 'test_add': the launch failed"),
        ("cuda", "cuLaunchKernel:6:719", "the device is lost until conch restarts"),
        ("cuda", "cuMemAlloc_v2:2:2", "68 bytes of cuda memory: out of device memory"),
        ("cuda", "cuModuleGetFunction:1:500", "kernel 'test_add': "),
        ("cuda", "cuEventRecord:5:999", "cuda device 0 failed"),
        ("cuda", "cuEventQuery:9:700", "lost until conch restarts: an illegal memory access"),
    ],
)
def test_work_in_flight_fails_by_name_and_the_cpu_goes_on(device, faults, complaint):
    *outcomes, on_cpu = play("batches", device, mocked(device, faults))
    failures = [outcome for outcome in outcomes if outcome != "right"]
    assert len(outcomes) == 20 and on_cpu == "right"
    assert failures and all(complaint in failure for failure in failures), failures


@pytest.mark.parametrize(
    "device, faults", [("opencl", "clCreateCommandQueue:2:-5"), ("cuda", "cuStreamCreate:1:2")]
)
def test_one_stream_is_enough(device, faults):
    assert set(play("batches", device, mocked(device, faults))) == {"right"}


@pytest.mark.device
@pytest.mark.skipif("cuda" not in ACCELERATORS, reason="needs a real CUDA GPU")
def test_a_real_gpu_is_lost():
    *outcomes, on_cpu = play("write_to_nowhere", "cuda")
    assert all("the device is lost" in outcome for outcome in outcomes) and on_cpu == "right"


def test_idle_memory_is_capped_and_makes_way():
    # The cap is a quarter of 1024 MiB. 60 MiB reuse a block, 300 are never kept, and 896 fit only
    # once the idle blocks have gone.
    assert play("pool", "cuda", mock_cuda()) == ["768", "256", "256 256", "576 256", "896 0"]


def test_a_gpu_is_cuda_first_and_never_pocl():
    assert play("choose_gpu", "cpu", mock_cuda()) == ["chose cuda 0"]
    assert "cannot use cuda device 0 (Mock GPU A)" in "".join(
        play(
            "choose_gpu", "cpu", mock_cuda("cuDevicePrimaryCtxRetain:0:46") | no_opencl(), status=1
        )
    )
    pocl = NO_CUDA | {"OCL_ICD_VENDORS": "libpocl.so.2"}
    assert "no opencl device is a GPU" in play("choose_gpu", "cpu", pocl, status=1)[-1]
    as_gpu = pocl | faulty_opencl() | {"MOCK_OPENCL_ANSWER": "0x1000 4"}
    assert play("choose_gpu", "cpu", as_gpu)[-1] == "chose opencl 0"


def no_opencl():
    return {"OCL_ICD_VENDORS": str(Path(__file__).parent)}


def test_looking_for_a_gpu_where_there_is_none_loads_no_driver():
    nodes = [Path("/dev", name) for name in ("dri", "kfd", "nvidiactl", "dxg")]
    if any(node.exists() for node in nodes) or "OCL_ICD_VENDORS" in os.environ:
        pytest.skip("there may be a GPU")
    (message,) = play("choose_gpu", "cpu", status=1)
    assert message.startswith("no usable GPU: no cuda device")


def test_conch_devices_lists_each_with_its_verdict():
    done = run(CONCH, "devices", variables=mock_cuda("cuDevicePrimaryCtxRetain:1:46"), text=True)
    cpu, *opencl, first, second = done.stdout.splitlines()
    assert done.returncode == 0 and cpu.startswith("cpu ")
    assert opencl[-1].endswith("(not a GPU: used only with --device opencl)")
    assert first == "cuda    0: Mock GPU A, 1.0 GiB, CUDA 12.4, sm_80"
    assert second.startswith("cuda    cannot use cuda device 1 (Mock GPU B): ")


def test_exit_with_work_in_flight_is_clean(accelerator):
    assert play("exit_in_flight", accelerator) == []


def test_a_forked_child_is_refused_rather_than_left_waiting(accelerator):
    child, parent = play("use_after_fork", accelerator)
    assert "forked after a device was opened" in child and parent == "right"


def test_a_driver_leaves_signals_as_they_were(accelerator):
    expected = ["absorbed", "right", "absorbed"]
    assert play("signals", accelerator, UNCACHED, status=-signal.SIGBUS) == expected
    assert play("blocked_signal", accelerator) == ["right", "taken"]


def test_the_fault_guard_and_llvms_handler_do_not_loop():
    lines = play("signals", "opencl", None, "late", status=-signal.SIGBUS)
    assert lines == ["absorbed", "right", "absorbed"]


REAL_CUDA = [pytest.param({}, id="real", marks=pytest.mark.device)] * ("cuda" in ACCELERATORS)


@pytest.mark.parametrize("variables", [pytest.param(mock_cuda(), id="mock"), *REAL_CUDA])
def test_cuda_memory_is_shared_between_processes(variables):
    def take(handle, size, status):
        return play("import_region", "cuda", variables, str(size), input=handle, status=status)

    with subprocess.Popen(
        [SCENARIOS, "export_region", "cuda"],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as owner:
        handle = owner.stdout.read(64)
        assert take(handle, 3 << 20, 0) == ["request", "answers"]
        assert "bytes are more than the" in take(handle, (4 << 20) + 1, 1)[0]
        assert "cannot open the CUDA IPC handle" in take(bytes(64), 8, 1)[0]
        assert owner.communicate(timeout=60)[0] == b"answers\n"
    assert owner.returncode == 0
    assert "cannot open the CUDA IPC handle" in take(handle, 8, 1)[0]
