"""`make install`, the archive of `make dist`, and pip's three ways, each outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
import zipfile
from pathlib import Path

import pytest
from support.documents import Reader
from support.onnx_graphs import IDENTITY, parse
from support.paths import LIBRARIES, ROOT, unavailable

EXAMPLE, IRIS = ROOT / "examples/predict/flowers.c", ROOT / "examples/models/iris"
ANSWER = r"0\.951 0\.026 0\.024\n0\.0\d\d 0\.0\d\d 0\.9\d\d\n"


def run(*words, cwd=None, **variables):
    done = subprocess.run(
        list(map(str, words)), cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def made_by_dist(pattern):
    found = list((LIBRARIES / "dist").glob(pattern))
    return found[0] if found else unavailable("`make dist` has not been run")


@pytest.fixture(scope="module", params=["install", pytest.param("dist", marks=pytest.mark.full)])
def prefix(request, tmp_path_factory):
    """Moved from where it was put."""
    folder = tmp_path_factory.mktemp("prefix")
    if request.param == "install":
        run("cmake", "--install", LIBRARIES, "--strip", "--prefix", folder / "first")
    else:
        with tarfile.open(made_by_dist("conch-*.tar.gz")) as archive:
            archive.extractall(folder, filter="data")
    return next(folder.iterdir()).rename(folder / "moved")


def runs_a_graph(program, folder):
    (folder / "graph.onnx").write_bytes(parse(IDENTITY).SerializeToString())
    (folder / "graph.json").write_text("[[1.5, 2]]")
    return "1.5,2" in run(program, "run", "graph.onnx", "graph.json", cwd=folder)


def test_the_program_finds_its_onnx_runtime(prefix, tmp_path):
    assert runs_a_graph(prefix / "bin/conch", tmp_path)


def test_it_runs_from_a_read_only_folder_without_root_a_home_or_a_network(prefix):
    with tempfile.TemporaryDirectory(prefix="conch-test-") as name:
        folder = Path(name)
        shutil.copytree(prefix, folder / "conch", symlinks=True)
        shutil.copytree(IRIS, folder / "iris")
        (folder / "graph.onnx").write_bytes(parse(IDENTITY).SerializeToString())
        (folder / "graph.json").write_text("[[1.5, 2]]")
        (folder / "flower.json").write_text("[[5.1, 3.5, 1.4, 0.2]]")
        run("chmod", "-R", "a+rX,a-w", folder)
        confined = ["env", "-i", "conch/bin/conch", "run"]
        if os.geteuid() == 0:
            confined[:0] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        if not subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
            confined[:0] = ["unshare", "--net"]
        assert "1.5,2" in run(*confined, "graph.onnx", "graph.json", cwd=folder)
        assert "0.9505" in run(*confined, "iris", "flower.json", cwd=folder)


@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -std=c++11 -x c++"])
def test_a_program_builds_with_pkg_config(prefix, tmp_path, compiler):
    [description] = prefix.glob("lib*/**/conch.pc")
    flags = run("pkg-config", "--cflags", "--libs", description).split()
    headers = [f"-includeconch/{path.name}" for path in (prefix / "include/conch").iterdir()]
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-Wl,-rpath,{description.parents[1]}"]
    run(*compiler.split(), *strict, *headers, EXAMPLE, *flags, "-o", tmp_path / "flowers")
    assert re.fullmatch(ANSWER, run(tmp_path / "flowers", IRIS))


def test_a_program_builds_with_cmake(prefix, tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "flowers.cpp")
    (tmp_path / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.20)
project(flowers CXX)
find_package(conch 0.1 REQUIRED)
add_executable(flowers flowers.cpp)
target_link_libraries(flowers conch::conch)""")
    run("cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=tmp_path)
    run("cmake", "--build", tmp_path)
    assert re.fullmatch(ANSWER, run(tmp_path / "flowers", IRIS))


def test_the_library_exports_the_listed_symbols_which_the_headers_declare(prefix):
    [library] = prefix.glob("lib*/**/libconch.so.0")
    exported = run("nm", "-D", "--defined-only", "--format=posix", library)
    listed = Path(__file__).with_name("exported-symbols.txt").read_text().split()
    assert sorted(re.findall(r"^(\S+)", exported, re.MULTILINE)) == listed
    headers = "".join(path.read_text() for path in (prefix / "include/conch").iterdir())
    assert sorted(re.findall(r"^CONCH_API [^(]*?(\w+)\(", headers, re.MULTILINE)) == listed


def test_the_manual_page_and_the_completion_know_the_flags(prefix):
    page = (prefix / "share/man/man1/conch.1").read_text()
    assert ".SH SERVE" in page and r"\-\-max\-events" in page

    def complete(*words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))'
        script += '; _conch; echo "${COMPREPLY[*]}"'
        completion = prefix / "share/bash-completion/completions/conch"
        return run("bash", "-c", script, completion, prefix / "bin/conch", *words).split()

    assert complete("s") == ["serve", "simulate"]
    assert complete("run", "--max-e") == ["--max-events"]


@pytest.mark.full
def test_what_is_distributed_needs_only_glibc_2_28(tmp_path):
    zipfile.ZipFile(made_by_dist("*manylinux_2_28*.whl")).extractall(tmp_path)
    with tarfile.open(made_by_dist("conch-*.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    programs = [path for path in files if path.read_bytes()[:4] == b"\x7fELF"]
    assert len(programs) > 20
    for program in programs:
        headers = run("objdump", "-p", program)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers)), default=0) <= 28, program
        assert str(ROOT) not in headers.replace(str(program), "")
        outside = set(re.findall(r"NEEDED +(\S+)", headers)) - {path.name for path in files}
        system = r"lib(c|m|dl|rt|pthread|z)\.so|ld-linux"
        if "onnxruntime" in program.name:
            system += r"|libstdc\+\+|libgcc_s"
        assert all(re.match(system, name) for name in outside), (program, outside)


@pytest.mark.full
def test_onnx_runtime_is_an_extra_of_the_wheel():
    with zipfile.ZipFile(made_by_dist("*.whl")) as wheel:
        [facts] = (wheel.read(name) for name in wheel.namelist() if name.endswith("/METADATA"))
        assert not [name for name in wheel.namelist() if "onnxruntime" in name]
    assert re.search(rb"Requires-Dist: onnxruntime.*extra == .onnx.", facts)


@pytest.mark.full
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("way", ["wheel", "source", "git"])
def test_an_installation_by_pip_runs_the_readme(tmp_path, way):
    home = tmp_path / "venv"
    venv.create(home)
    packages, ours = next(home.glob("lib/*/site-packages")), Path(sysconfig.get_path("purelib"))
    (packages / "others.pth").write_text(str(ours))  # NumPy and XGBoost, without a download
    (packages / "onnxruntime").symlink_to(ours / "onnxruntime")
    pattern = {"wheel": "*.whl", "source": "conch_inference-*.tar.gz"}.get(way)
    source = made_by_dist(pattern) if pattern else f"git+file://{ROOT}"
    # The wheel was built from the source archive with all optimizations, which take minutes.
    quickly = ["-Ccmake.define.CONCH_PTX=OFF", "-Ccmake.build-type=None"]
    run(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", *quickly, source)

    (empty := tmp_path / "empty").mkdir()
    readme = (ROOT / "README.md").read_text().partition("## From a checkout")[0]
    with Reader(empty, os.environ | {"PATH": f"{home / 'bin'}:{os.environ['PATH']}"}) as reader:
        reader.follow(readme)
    assert '"model_name":"mine"' in reader.output
    assert runs_a_graph(home / "bin/conch", empty)
    script = "import conch; print(conch.load('graph.onnx')([[3.0]]), conch.__file__)"
    assert run(home / "bin/python", "-c", script, cwd=empty).startswith(f"[[3.]] {packages}")
    assert (packages / "conch/py.typed").exists()
