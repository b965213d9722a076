"""Feeds many cases to one run of a tool built on tests/codec/filter.h."""

import struct
import subprocess

from support.paths import BUILD


class Refusal(str):
    """The tool's error for one case."""


def run_filter(tool: str, mode: str, cases: list[bytes]) -> list[bytes | Refusal]:
    """The output or the refusal for each case."""
    framed = b"".join(struct.pack("<I", len(case)) + case for case in cases)
    command = [str(BUILD / "tests" / tool), mode]
    output = subprocess.run(command, input=framed, stdout=subprocess.PIPE, check=True).stdout
    answers: list[bytes | Refusal] = []
    at = 0
    while at < len(output):
        (size,) = struct.unpack_from("<I", output, at)
        body = output[at + 5 : at + 4 + size]
        answers.append(body if output[at + 4] == ord("+") else Refusal(body.decode()))
        at += 4 + size
    assert len(answers) == len(cases)
    return answers
