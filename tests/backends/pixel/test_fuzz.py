"""Runs the fuzz target, which `make test-full` builds with clang and ASan."""

import os
import subprocess

import pytest
from support.paths import BUILD, ROOT, unavailable
from support.pixel_events import encode, fragment, payloads, raw_event, simulated_events

FUZZER = BUILD / "fuzz" / "tests" / "pixel-fuzz"
RUNS = os.environ.get("CONCH_FUZZ_RUNS", "4000")


@pytest.mark.full
def test_no_event_breaks_the_chain(tmp_path):
    if not FUZZER.exists():
        unavailable(f"{FUZZER} is not built")
    (event,) = simulated_events(tmp_path, 1, pileup=0)
    tracks = raw_event((fed, fragment(fed, words)) for fed, words in payloads(event) if len(words))
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for i, seed in enumerate([tracks, encode(0, 5, [5, 6], 99), encode(1855, [79, 80], 51, 99)]):
        (corpus / str(i)).write_bytes(seed)
    flags = [f"-runs={RUNS}", "-seed=1", "-timeout=60", f"-artifact_prefix={tmp_path}/"]
    done = subprocess.run([FUZZER, *flags, corpus], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and f"Done {RUNS} runs" in done.stderr, done.stderr[-4000:]
