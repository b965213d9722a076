"""Runs each fuzz target, which `make test-full` builds with clang and ASan.

CONCH_FUZZ_SECONDS runs each for so long from a new seed, in place of a short run from a fixed one.
"""

import os
import subprocess

import pytest
from fuzz.seeds import SEEDS
from support.paths import BUILD, ROOT, unavailable

FUZZER = BUILD / "fuzz" / "tests" / "conch-fuzz"
SECONDS = os.environ.get("CONCH_FUZZ_SECONDS")
LENGTH = (
    [f"-max_total_time={SECONDS}"] if SECONDS else ["-seed=1", "-runs=4000", "-max_total_time=10"]
)


@pytest.mark.full
@pytest.mark.timeout(300 + int(SECONDS or 0))
@pytest.mark.parametrize("target", SEEDS)
def test_no_input_breaks_it(target, tmp_path):
    if not FUZZER.exists():
        unavailable(f"{FUZZER} is not built")
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for i, seed in enumerate(SEEDS[target](tmp_path)):
        (corpus / str(i)).write_bytes(seed.encode() if isinstance(seed, str) else seed)
    done = subprocess.run(
        [FUZZER, *LENGTH, "-timeout=60", f"-artifact_prefix={tmp_path}/", corpus],
        cwd=ROOT,
        env=os.environ | {"CONCH_FUZZ_TARGET": target},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0 and "\nDone " in done.stderr, done.stderr[-4000:]
    print(done.stderr.splitlines()[-2])
