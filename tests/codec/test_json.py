"""JSON's reader and writer against Python's json module."""

import json
import math
import random
import struct

from support.filter import Refusal, run_filter

CHARACTERS = 'ab /"\\\b\f\n\r\t\x00\x1f\x7fé€\u2028\uffff😀\U0010ffff'


def random_string(rng):
    return "".join(rng.choices(CHARACTERS, [30] + [1] * (len(CHARACTERS) - 1), k=rng.randrange(20)))


def random_value(rng, depth=0):
    match rng.randrange(0 if depth < 4 else 2, 7 if depth else 2):
        case 0:
            return [random_value(rng, depth + 1) for _ in range(rng.randrange(5))]
        case 1:
            return {
                random_string(rng): random_value(rng, depth + 1) for _ in range(rng.randrange(5))
            }
        case 2:
            return random_string(rng)
        case 3:
            return rng.choice([None, True, False, math.nan, math.inf, -math.inf, -0.0])
        case 4:
            return rng.randrange(-(10**22), 10**22) // 10 ** rng.randrange(23)
        case 5:
            return round(rng.gauss(0, 10 ** rng.randrange(-4, 18)), rng.randrange(12))
        case _:
            return struct.unpack("d", rng.randbytes(8))[0]


def random_document(rng):
    indent = rng.choice([None, None, 1, "\t", "\r"])
    return json.dumps(random_value(rng), indent=indent, ensure_ascii=rng.random() < 0.5).encode()


class Members(list):
    """An object, with any duplicate keys kept."""


def compact(value):
    if isinstance(value, Members):
        return "{" + ",".join(f"{compact(key)}:{compact(item)}" for key, item in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(compact, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def as_python_rewrites(document):
    """None if it is refused; encoding refuses the lone surrogates that loads lets through."""
    try:
        value = json.loads(document.decode(), parse_int=float, object_pairs_hook=Members)
        return compact(value).encode()
    except ValueError:
        return None


def check_against_python(documents):
    copies = run_filter("codec_tool", "copy-json", documents)
    skips = run_filter("codec_tool", "skip-json", documents)
    for document, copied, skipped in zip(documents, copies, skips, strict=True):
        expected = as_python_rewrites(document)
        if expected is None:
            assert isinstance(copied, Refusal) and isinstance(skipped, Refusal), document
        else:
            assert (copied, skipped) == (expected, document.strip()), document
    return sum(isinstance(copied, Refusal) for copied in copies)


def test_random_documents_are_rewritten_byte_for_byte_as_python_does():
    rng = random.Random(1)
    assert check_against_python([random_document(rng) for _ in range(3000)]) == 0


def test_damaged_documents_are_refused_exactly_when_python_refuses():
    rng = random.Random(2)
    documents = []
    for _ in range(3000):
        document = random_document(rng)
        for _ in range(10):
            at = rng.randrange(len(document))
            inserted = bytes(rng.choices(b'[]{},:"\\ue+-.019 \x00\x0c\x80\xed', k=rng.randrange(2)))
            documents.append(document[:at] + inserted + document[at + rng.randrange(2) :])
    assert 5000 < check_against_python(documents) < 25000
