"""The conformance suite again: under Oclgrind's race detector, and on the mock CUDA driver."""

import os
import subprocess

import pytest
from support.devices import mock_cuda, oclgrind
from support.paths import BUILD

SUITE = ["queue", "dialect", "primitives"]


def run(part, variables):
    program = BUILD / "tests" / f"device_{part}_test"
    return subprocess.run([program], env=os.environ | variables, capture_output=True, text=True)


def assert_passes_quietly(done):
    remarks = [line for line in done.stderr.splitlines() if "[  PASSED  ]" not in line]
    assert done.returncode == 0 and not remarks, done.stderr[:4000]


@pytest.mark.parametrize("part", SUITE)
def test_on_the_mock_cuda_driver(part):
    assert_passes_quietly(run(part, mock_cuda() | {"CONCH_TEST_DEVICES": "cuda"}))


@pytest.mark.full
def test_on_pocl_as_users_run_it():
    """It then compiles each kernel for its size of group, which the other tests spare it."""
    assert_passes_quietly(run("primitives", {"POCL_WORK_GROUP_SPECIALIZATION": "1"}))


@pytest.mark.full
@pytest.mark.parametrize("part", SUITE)
def test_under_oclgrind(part):
    assert_passes_quietly(run(part, oclgrind()))


@pytest.mark.full
def test_oclgrind_sees_a_missing_barrier():
    edit = "*sum = item;\n  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"
    command = [BUILD / "tests" / "device_scenarios", "batches", "opencl"]
    variables = os.environ | oclgrind() | {"MOCK_OPENCL_EDIT": f"{edit}@*sum = item"}
    assert (
        "data race" in subprocess.run(command, env=variables, capture_output=True, text=True).stderr
    )
