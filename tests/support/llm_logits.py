"""A pipeline's logits, through tests/backends/llm/logits_tool.c."""

import os
import subprocess

import numpy as np

from support.paths import BUILD

TOOL = BUILD / "tests" / "llm_logits_tool"


class Refused(Exception):
    pass


def run_steps(model, steps, *options, threads=1, level=None, tool=TOOL):
    """A row of logits for each feed. A step is a list of feeds: (slot, position, tokens)."""
    numbers = []
    for step in steps:
        numbers.append(len(step))
        for slot, position, tokens in step:
            numbers += [slot, position, len(tokens), *tokens]
    done = subprocess.run(
        [tool, str(threads), model, *options],
        input=np.array(numbers, np.int32).tobytes(),
        capture_output=True,
        env=os.environ | ({"CONCH_CPU": level} if level else {}),
        check=False,
    )
    if done.returncode == 2:
        raise Refused(done.stderr.decode())
    assert done.returncode == 0, done.stderr.decode()
    return np.frombuffer(done.stdout, np.float32).reshape(sum(map(len, steps)), -1)


def in_pieces(ids, ends, slot=0):
    """Steps that feed `ids` up to each of `ends` in turn."""
    return [[(slot, start, ids[start:end])] for start, end in zip([0, *ends], ends, strict=False)]


def logits_of(model, ids, *options, **where):
    """A row for each of `ids`, fed one at a time."""
    return run_steps(model, in_pieces(ids, range(1, len(ids) + 1)), *options, **where)
