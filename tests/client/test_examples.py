"""The examples run, the headers stand alone in C and C++, and the library exports only them."""

import re
import shutil
import subprocess

import pytest
from client.driver import url
from support import onnx_cases
from support.paths import BUILD, ROOT, unavailable
from support.server import Server

MODELS = ROOT / "examples" / "models"
HEADERS = sorted((ROOT / "include" / "conch").glob("*.h"))


def output_of(*command):
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True, timeout=120
    ).stdout


def flowers(who):
    return "".join(f"flower {n} is of class {n}, says {who}\n" for n in range(3))


def test_rows_with_and_without_a_server():
    program = BUILD / "tests" / "client_example_rows"
    with Server(MODELS) as server:
        assert output_of(program, MODELS, server.grpc) == flowers(url(server, "grpc"))
    assert output_of(program, MODELS) == flowers("fallback")


def test_jets_get_the_same_scores_with_and_without_a_server(shared_data):
    program = BUILD / "tests" / "client_example_jets"
    with Server(
        {"particlenet_AK4": onnx_cases.stateless_models(shared_data)["particlenet_AK4"]}
    ) as server:
        remote = output_of(program, server.repository, url(server, "http"))
        local = output_of(program, server.repository)
    assert len(re.findall(r"b score 0\.\d+ from fallback", local)) == 6
    assert remote == local.replace("fallback", url(server, "http"))


@pytest.mark.parametrize(
    ("compiler", "language", "standard"), [("cc", "c", "c99"), ("c++", "c++", "c++11")]
)
def test_the_headers_and_examples_are_plain_c_and_cpp(tmp_path, compiler, language, standard):
    if not shutil.which(compiler):
        unavailable(f"there is no {compiler}")
    command = [compiler, f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    command += [f"-I{ROOT / 'include'}", f"-x{language}"]
    output_of(*command, "-fsyntax-only", *HEADERS, ROOT / "examples" / "client" / "jets.c")
    sanitizers = re.findall(r"CONCH_SANITIZE:STRING=(.+)", (BUILD / "CMakeCache.txt").read_text())
    command += [f"-fsanitize={names}" for names in sanitizers]
    link = [f"-L{BUILD}", "-lconch", f"-Wl,-rpath,{BUILD}", "-o", tmp_path / "rows"]
    output_of(*command, ROOT / "examples" / "client" / "rows.c", *link)
    assert output_of(tmp_path / "rows", MODELS) == flowers("fallback")


def test_the_library_exports_what_the_headers_declare():
    text = "".join(header.read_text() for header in HEADERS)
    declared = set(re.findall(r"^CONCH_API [^(]*?(\w+)\(", text, re.MULTILINE))
    symbols = output_of("nm", "--dynamic", "--defined-only", BUILD / "libconch.so")
    assert {line.split()[-1] for line in symbols.splitlines() if " T " in line} == declared
