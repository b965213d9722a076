"""The devices that tests run on. conftest.py makes fixtures of them."""

import os
import shutil
from pathlib import Path

from support.paths import BUILD, unavailable

# What --device takes. `make test-gpu` sets this to cuda.
ACCELERATORS = [name for name in os.environ.get("CONCH_TEST_DEVICES", "opencl").split(",") if name]


def set_up_drivers() -> None:
    """For every program that the tests start. Compiled kernels are kept in the build folder."""
    os.environ.setdefault("CONCH_KERNEL_CACHE", str(BUILD / "kernel-cache"))
    os.environ.setdefault("POCL_CACHE_DIR", str(BUILD / "pocl-cache"))
    # Or PoCL would compile each kernel again for each size of group.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    leaks = Path(__file__).with_name("driver-leaks.txt")
    os.environ.setdefault("LSAN_OPTIONS", f"suppressions={leaks}:print_suppressions=0")


def _with_mocks(names: list[str], faults: str, while_exists: Path | None) -> dict[str, str]:
    folders = [str(BUILD / "tests" / f"mock-{name}") for name in names]
    folders += filter(None, [os.environ.get("LD_LIBRARY_PATH")])
    variables = {"LD_LIBRARY_PATH": ":".join(folders), "MOCK_FAULTS": faults}
    return variables | ({"MOCK_FAULTS_WHILE": str(while_exists)} if while_exists else {})


def faulty_opencl(faults: str = "", while_exists: Path | None = None) -> dict[str, str]:
    """Variables under which a program's real OpenCL device fails.

    `faults` lists FUNCTION:SUCCESSES:ERROR, with spaces between: after that many calls, all give
    the error. "clEnqueueNDRangeKernel:5:-5" refuses launches from the sixth, and
    "clWaitForEvents:0:-2" loses the device under work in flight. Opening a device takes one launch
    and one wait. With `while_exists`, calls count and fail only while that file does.
    """
    return _with_mocks(["opencl"], faults, while_exists)


def mock_cuda(faults: str = "", while_exists: Path | None = None) -> dict[str, str]:
    """Variables under which a program finds two CUDA GPUs, which run any kernel on the CPU.

    `faults` is as for faulty_opencl. After error 700 or 719 every call fails, as on a real GPU.
    """
    return _with_mocks(["cuda", "nvrtc"], faults, while_exists) | {"CONCH_KERNEL_CACHE": ""}


def oclgrind() -> dict[str, str]:
    """Variables under which the OpenCL device is Oclgrind, which writes to standard error about
    each race and each access out of bounds."""
    program = shutil.which("oclgrind")
    if not program:
        unavailable("Oclgrind is not installed")
    return faulty_opencl() | {
        "OCL_ICD_VENDORS": str(
            next(Path(program).resolve().parents[1].glob("lib*/oclgrind/*-icd.so"))
        ),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_NUM_THREADS": "1",
        "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",  # it lacks some of the optimiser's intrinsics
        # It divides with the host's exact instructions, but does not say so.
        "MOCK_OPENCL_ANSWER": "0x101b 0x87",
        "CONCH_KERNEL_CACHE": "",
        "CONCH_TEST_DEVICES": "opencl",
    }
