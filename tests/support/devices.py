"""The devices that tests run on. conftest.py makes fixtures of them."""

import os

from support.paths import BUILD

# What --device takes. `make test-gpu` sets this to cuda.
ACCELERATORS = [name for name in os.environ.get("CONCH_TEST_DEVICES", "opencl").split(",") if name]


def cache_kernels() -> None:
    """Keeps compiled kernels in the build folder, for every program that the tests start."""
    os.environ.setdefault("CONCH_KERNEL_CACHE", str(BUILD / "kernel-cache"))
    os.environ.setdefault("POCL_CACHE_DIR", str(BUILD / "pocl-cache"))
    # Or PoCL would compile each kernel again for each size of group.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
