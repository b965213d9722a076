"""The cache of compiled kernels on disk."""

import os
import subprocess

import pytest
from support.devices import faulty_opencl, mock_cuda
from support.paths import BUILD

NO_COMPILER = "clCreateProgramWithSource:0:-3 cuLinkAddData_v2:0:1 nvrtcCompileProgram:0:6"


def works(device, folder, faults="", **variables):
    mocks = faulty_opencl(faults) if device == "opencl" else mock_cuda(faults)
    variables = os.environ | mocks | {"CONCH_KERNEL_CACHE": folder} | variables
    done = subprocess.run(
        [BUILD / "tests" / "device_scenarios", "batches", device],
        env={name: str(value) for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
    )
    assert done.returncode in (0, 1) and not done.stderr
    return set(done.stdout.splitlines()) == {"right"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("device", ["opencl", "cuda"])
def test_a_second_run_compiles_nothing(tmp_path, device):
    assert not works(device, tmp_path, NO_COMPILER)
    assert works(device, tmp_path)
    assert sorted(name.split("-")[0] for name in contents(tmp_path)) == [
        "conformance",
        "known_answer",
    ]
    assert works(device, tmp_path, NO_COMPILER)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:20],
        lambda data: data[:-1],
        lambda data: data + b"\0",
        lambda data: data[:-3] + bytes([data[-3] ^ 1]) + data[-2:],
        lambda data: data.replace(b"conch-kernels 1 ", b"conch-kernels 2 "),
    ],
)
def test_a_damaged_file_is_rebuilt(tmp_path, damage):
    assert works("cuda", tmp_path)
    intact = contents(tmp_path)
    for name, data in intact.items():
        (tmp_path / name).write_bytes(damage(data))
    assert not works("cuda", tmp_path, NO_COMPILER)
    assert works("cuda", tmp_path)
    assert contents(tmp_path) == intact


def test_another_programs_file_is_not_taken(tmp_path):
    assert works("cuda", tmp_path)
    first, second = tmp_path.iterdir()
    first.write_bytes(second.read_bytes())
    assert not works("cuda", tmp_path, NO_COMPILER)


def test_a_binary_that_the_driver_refuses_is_rebuilt(tmp_path):
    assert works("opencl", tmp_path)
    assert works("opencl", tmp_path, "clCreateProgramWithBinary:0:-42")


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path):
    assert works("cuda", tmp_path)
    for path in list(tmp_path.iterdir()):
        path.unlink()
        path.mkdir()
    assert works("cuda", tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
    assert works("cuda", f"{__file__}/below/a/file")
    assert works("cuda", "/long" * 1000)


def test_where_it_lies(tmp_path):
    assert works("cuda", "", HOME=tmp_path, XDG_CACHE_HOME=None)
    assert not list(tmp_path.iterdir())
    assert works("cuda", None, HOME=tmp_path, XDG_CACHE_HOME=None)
    assert works("cuda", None, HOME=tmp_path, XDG_CACHE_HOME=tmp_path / "xdg")
    assert contents(tmp_path / ".cache/conch/kernels") == contents(tmp_path / "xdg/conch/kernels")
    assert (tmp_path / "xdg/conch/kernels").stat().st_mode & 0o777 == 0o700
    assert works("cuda", None, HOME=None, XDG_CACHE_HOME=None)
