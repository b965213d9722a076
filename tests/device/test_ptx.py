"""Without a GPU: every kernel's PTX must round each operation by itself, and to nearest."""

import ctypes.util
import os
import re
import shutil
import subprocess

import pytest
from support.devices import mock_cuda
from support.paths import BUILD, ROOT

NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
KERNELS = sorted(path.name.split(".")[0] for path in (ROOT / "src").rglob("*.kernel.c"))

INSTRUCTION = re.compile(r"^[\s{]*(?:@!?%?\w+\s+)?([a-z]\w*(?:\.[\w:]+)+)\s", re.MULTILINE)
# Without `.rn` the assembler is free to fuse these.
ROUNDED = {"add", "sub", "mul", "div", "sqrt", "rcp"}
FORBIDDEN = {"fma", "mad", "atom", "red"}


def inexact_instructions(ptx):
    found = set()
    for instruction in INSTRUCTION.findall(ptx):
        name, *modifiers = instruction.split(".")
        if {"f32", "f64"}.isdisjoint(modifiers):
            continue
        unrounded = name in ROUNDED and "rn" not in modifiers
        if unrounded or name in FORBIDDEN or {"approx", "ftz"}.intersection(modifiers):
            found.add(instruction)
    return found


@pytest.mark.parametrize("name", KERNELS)
def test_every_kernel_rounds_exactly(name):
    ptx = (BUILD / "kernels" / f"{name}.ptx").read_text()
    if not ptx:
        pytest.skip("built without nvcc")
    assert ".entry" in ptx and not inexact_instructions(ptx)


def test_the_check_knows_each_kind_of_instruction():
    bad = ["mul.f32", "add.rz.f64", "div.full.f32", "fma.rn.f64", "ex2.approx.f32"]
    bad += ["setp.lt.ftz.f32", "atom.global.add.f32"]
    good = ["mul.rn.f32", "mad.lo.s32", "atom.shared.add.u32", "cvt.rzi.s32.f32", "neg.f64"]
    for guard in ("\t", "\t@!%p1 "):
        ptx = "".join(f"{guard}{instruction} \t%f1, %f2;\n" for instruction in bad + good)
        assert inexact_instructions(ptx) == set(bad)


@pytest.mark.full
@pytest.mark.skipif(not NVCC, reason="needs nvcc")
def test_the_check_fails_on_nvccs_own_defaults_and_short_cuts():
    command = [NVCC, "-ptx", "-w", "-ftz=true", "-prec-div=false", "-o", "/dev/stdout"]
    ptx = subprocess.check_output([*command, BUILD / "kernels" / "known_answer.cu"], text=True)
    assert {"fma.rn.f64", "div.full.ftz.f32", "mul.ftz.f32"} <= inexact_instructions(ptx)


@pytest.mark.full
@pytest.mark.skipif(not ctypes.util.find_library("nvrtc"), reason="needs NVRTC")
def test_the_real_nvrtc_takes_the_embedded_source(tmp_path):
    variables = mock_cuda("cuLinkAddData_v2:0:222") | {"CONCH_KERNEL_CACHE": str(tmp_path)}
    variables["LD_LIBRARY_PATH"] = variables["LD_LIBRARY_PATH"].replace("mock-nvrtc", "none")
    command = [BUILD / "tests" / "device_scenarios", "batches", "cuda"]
    subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)
    assert [b"\n\x7fELF" in path.read_bytes()[:128] for path in tmp_path.iterdir()] == [True] * 2
