"""UTF-8, text encodings and compression against Python's, and the table of powers of ten."""

import gzip
import itertools
import random
import subprocess
import sys
import zlib

import pytest
from support.filter import Refusal, run_filter
from support.paths import ROOT

TEXT = "name: café, 5 €\r\n😀 \U0010ffff\n"


def valid_prefix(data):
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return data[: error.start]
    return data


def test_utf8_is_valid_exactly_when_python_says():
    edges = bytes.fromhex("00 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 ed ef f0 f4 f5 f8 ff")
    cases = [
        b"ascii text"[: index % 11] + bytes(four)
        for index, four in enumerate(itertools.product(edges, edges, edges[::2], edges[::3]))
    ]
    assert run_filter("codec_tool", "valid-utf8", cases) == [valid_prefix(case) for case in cases]


@pytest.mark.parametrize("mode", ["decode", "decode-bytewise"])
def test_every_encoding_gives_the_same_text(mode):
    unmarked = ["utf-8", "utf-16-le", "utf-16-be"]
    files = [TEXT.encode(name) for name in unmarked]
    files += [f"\ufeff{TEXT}".encode(name) for name in [*unmarked, "utf-32-le", "utf-32-be"]]
    assert run_filter("codec_tool", mode, files) == [TEXT.encode()] * len(files)

    ansi = bytes(range(1, 256)).decode("cp1252", "ignore")
    files = [ansi.encode("cp1252"), b"", b"\xff\xfe"]
    assert run_filter("codec_tool", mode, files) == [ansi.encode(), b"", b""]


@pytest.mark.parametrize("mode", ["decode", "decode-bytewise"])
def test_damaged_wide_text_is_refused(mode):
    files = [b"\xff\xfea\0b", b"\xff\xfe\0\xd8", b"\xff\xfe\0\xd8a\0", b"\xff\xfe\0\0\0\0\x11\0"]
    assert run_filter("codec_tool", mode, files) == [
        "the UTF-16 text ends in the middle of a character",
        "the UTF-16 text ends in the middle of a character",
        "the UTF-16 text holds 0xd800, which is no character",
        "the UTF-32 text holds 0x110000, which is no character",
    ]


@pytest.mark.parametrize(("name", "peer"), [(b"gzip ", gzip), (b"Deflate ", zlib)])
def test_compression_works_with_pythons(name, peer):
    bodies = [b"", b"a", TEXT.encode() * 50_000, random.Random(1).randbytes(300_000)]
    packed = run_filter("codec_tool", "compress", [name + body for body in bodies])
    assert [peer.decompress(body) for body in packed] == bodies
    assert len(packed[2]) < len(bodies[2]) / 20
    cases = [name + peer.compress(body) for body in bodies]
    assert run_filter("codec_tool", "decompress", cases) == bodies


def test_only_gzip_members_may_follow_each_other():
    member, stream = gzip.compress(b"ab"), zlib.compress(b"ab")
    cases = [b"gzip " + member * 2, b"gzip " + member + b"xyz", b"deflate " + stream * 2]
    joined, *refused = run_filter("codec_tool", "decompress", [*cases, b"gzip " + stream])
    assert joined == b"abab"
    assert all(isinstance(answer, Refusal) for answer in refused)


def test_the_powers_of_ten_are_what_their_script_prints():
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/make_powers_of_ten.py"])
    assert printed.split() == (ROOT / "src/codec/powers_of_ten.c").read_bytes().split()
