"""pack.py BUILD KIT: packs all that the device suite needs into the folder KIT and KIT.tar.gz.

It builds what goes in. Run it through `make gpu-kit`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ["bench", "examples", "pyproject.toml", "scripts/gpu_kit/run.py", "tests"]
# These belong with the machine's own loader.
C_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread)\.so")


def output_of(*command: str | Path, **variables: str) -> str:
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, stdout=subprocess.PIPE, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stdout[-4000:]}\nfailed: {' '.join(map(str, command))}")
    return done.stdout


def find_c_tests(build: Path) -> list[str]:
    listing = output_of("ctest", "--test-dir", build, "-L", "device", "--show-only=json-v1")
    return [test["name"] for test in json.loads(listing)["tests"]]


def find_python_tests(build: Path) -> list[str]:
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", "device"]
    listing = output_of(*command, CONCH_BUILD=str(build), CONCH_TEST_DEVICES="cuda")
    return sorted(set(re.findall(r"^(tests/\S+\.py)::", listing, re.MULTILINE)))


def find_programs(build: Path, c_tests: list[str], bench_targets: list[str]) -> list[Path]:
    """Builds them too. Any program in tests/ that is no test may be a Python test's tool."""
    targets = output_of("ninja", "-C", build, "-t", "targets", "all")
    wanted = []
    for path in map(Path, re.findall(r"^(\S+): C_\w+_LINKER__", targets, re.MULTILINE)):
        is_tool = str(path.parent) == "tests" and not re.search(r"_test|emulated|\.a$", path.name)
        name = path.name.removeprefix("lib").removesuffix(".so")
        if is_tool or name in [*c_tests, *bench_targets, "conch", "conch.so.0"]:
            wanted.append(path)
    subprocess.run(["ninja", "-C", build, *wanted], check=True)
    return wanted


def copy_program(program: Path, target: Path, libraries: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "-o", target, program], check=True)
    for name, path in re.findall(r"(\S+) => (/\S+)", output_of("ldd", program)):
        if C_LIBRARY.match(name) or os.path.lexists(libraries / name):
            continue
        if name.startswith("libconch"):
            (libraries / name).symlink_to(f"../build/{name}")
        else:
            subprocess.run(["strip", "-o", libraries / name, path], check=True)


def copy_sources(kit: Path) -> None:
    unwanted = shutil.ignore_patterns("__pycache__", "*.[ch]", "*.cmake")
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, kit / name, ignore=unwanted)
        else:
            shutil.copy(ROOT / name, kit)
    (kit / "Makefile").write_text("test-gpu:\n\t@python3 run.py $(ONLY)\n")


def main() -> None:
    build, kit = (Path(argument).resolve() for argument in sys.argv[1:])
    subprocess.run(["ninja", "-C", build, "build.ninja"], check=True)
    benches = sorted(ROOT.glob("bench/*/gpu"))
    c_tests = find_c_tests(build)
    bench_targets = [target for path in benches for target in path.read_text().split()]
    programs = find_programs(build, c_tests, bench_targets)

    shutil.rmtree(kit, ignore_errors=True)
    (kit / "lib").mkdir(parents=True)
    for program in programs:
        copy_program(build / program, kit / "build" / program, kit / "lib")
    (kit / "build" / "libconch.so").symlink_to("libconch.so.0")
    copy_sources(kit)
    suite = {
        "c": c_tests,
        "python": find_python_tests(build),
        "bench": [path.parent.name for path in benches],
    }
    (kit / "suite.json").write_text(json.dumps(suite, indent=2))
    archive = Path(shutil.make_archive(str(kit), "gztar", kit.parent, kit.name))
    print(f"{archive}: {archive.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
