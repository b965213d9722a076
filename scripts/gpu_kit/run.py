"""Runs a kit's tests and then its benchmarks on CUDA, within ten minutes.

run.py [WORD...] runs only the parts whose names hold one of the words. It needs Python 3.11 with
NumPy, SciPy and pytest, and installs nothing: tests that need other packages are left out.
"""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KIT = Path(__file__).resolve().parent
DEADLINE = time.monotonic() + 570

Part = tuple[str, list[str]]


def supply_libraries(folder: Path) -> None:
    """Offers only those that the machine lacks, since Python's own modules would find them too."""
    for library in (KIT / "lib").iterdir():
        try:
            ctypes.CDLL(library.name)
        except OSError:
            (folder / library.name).symlink_to(library)
    others = os.environ.get("LD_LIBRARY_PATH")
    os.environ["LD_LIBRARY_PATH"] = f"{folder}:{others}" if others else str(folder)


def missing_package(output: str) -> str | None:
    """The one that kept pytest from importing a file, unless the kit itself should have it."""
    found = re.search(r"ERROR collecting .*?No module named '(\w+)", output, re.DOTALL)
    return found[1] if found and not (KIT / "tests" / found[1]).exists() else None


def run(part: Part) -> bool | None:
    """Whether it passed, or None if it is left out.

    Prints all that a benchmark or a failure says, and a passed test's summary.
    """
    name, command = part
    start = time.monotonic()
    with subprocess.Popen(
        command,
        cwd=KIT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=max(DEADLINE - start, 0))[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output = process.communicate()[0] + "\nout of time\n"
    if package := missing_package(output):
        print(f"       {name} is left out: it needs {package}\n", end="", flush=True)
        return None
    passed = process.returncode == 0
    lines = output.splitlines()
    if passed and not name.startswith("bench/"):
        lines = [line for line in lines[:-1] if line.startswith("SKIPPED")] + lines[-1:]
    heading = f"{'ok    ' if passed else 'FAILED'} {name} ({time.monotonic() - start:.0f} s)"
    print("\n       ".join([heading, *lines]) + "\n", end="", flush=True)
    return passed


def choose(parts: list[Part]) -> list[Part]:
    return [part for part in parts if any(word in part[0] for word in sys.argv[1:] or [""])]


def run_suite() -> list[bool]:
    suite = json.loads((KIT / "suite.json").read_text())
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "device"]
    tests = [(name, [*pytest, name]) for name in suite["python"]]
    tests += [(name, [f"build/tests/{name}"]) for name in suite["c"]]
    scripts = [f"bench/{name}/run.py" for name in suite["bench"]]
    benches = [(script, [sys.executable, script, "--device", "cuda"]) for script in scripts]
    with ThreadPoolExecutor(min(max(len(os.sched_getaffinity(0)) // 2, 1), 8)) as pool:
        outcomes = list(pool.map(run, choose(tests)))
    outcomes += map(run, choose(benches))
    return [passed for passed in outcomes if passed is not None]


def main() -> None:
    os.environ.pop("CI", None)  # the public test data does not travel
    os.environ.setdefault("CONCH_RACE_REQUESTS", "100000")
    os.environ.update(
        CONCH_BUILD=str(KIT / "build"),
        CONCH_KERNEL_CACHE=str(KIT / "build" / "kernel-cache"),
        CONCH_TEST_DEVICES="cuda",
    )
    with tempfile.TemporaryDirectory() as folder:
        supply_libraries(Path(folder))
        devices = subprocess.check_output([KIT / "build" / "conch", "devices"], text=True)
        print(devices, flush=True)
        if "\ncuda    0: " not in devices:
            sys.exit(f"No CUDA GPU here. Carry {KIT.name}.tar.gz to one, and run `make` in it.")
        outcomes = run_suite()
    print(f"\n{sum(outcomes)} of {len(outcomes)} parts passed")
    sys.exit(0 if outcomes and all(outcomes) else 1)


if __name__ == "__main__":
    main()
