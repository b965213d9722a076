"""Tokenizers against the `tokenizers` package and llama.cpp's recorded cases."""

import functools
import json
import random
import unicodedata

import gguf
import numpy as np
import pytest
from support.filter import Refusal, run_filter
from support.llm_models import DISTILGPT2, SMOLLM2, hub_model
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PIECES = [
    *[
        "the",
        "of",
        "and",
        "in",
        "hello",
        "world",
        "token",
        "é",
        "é",
        "ü",
        "naïve",
        "世界",
        "中文",
        "мир",
        "한국어",
        "하",
    ],
    *[
        "'s",
        "'T",
        "'re",
        "'LL",
        "'ſ",
        "'",
        ".",
        ",,",
        "!",
        "...",
        "-",
        "1",
        "23",
        "4567",
        "²",
        "½",
        "٣",
        "😀",
        "👩\u200d🔬",
        "▁",
        "̣́",
        "ﬁ",
        "Å",
    ],
    *["<s>", "</s>", "<|end|>", "<|end", "<tool>", "<left>", "<right>", "<0x41>", "café"],
    *[" "] * 12,
    *["  ", "    ", "\n", "\n\n", "\r\n", "\t", "\0", "\x1c", "\x85", "\xa0", "\u180e", "\u3000"],
]


def random_character(rng):
    """One that is old enough for both sides' Unicode tables to agree on."""
    while True:
        character = chr(rng.randrange(rng.choice([0x80, 0x800, 0x10000, 0x21000])))
        if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs"):
            return character


def random_texts(seed, count):
    rng = random.Random(seed)

    def piece():
        return rng.choice(PIECES) if rng.random() < 0.9 else random_character(rng)

    return ["".join(piece() for _ in range(rng.randrange(30))) for _ in range(count)]


def byte_level(*steps, use_regex=True, add_prefix_space=False):
    last = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=use_regex)
    return {"pre_tokenizer": pre_tokenizers.Sequence([*steps, last])}


def split(pattern, behavior="isolated", invert=False):
    return byte_level(pre_tokenizers.Split(Regex(pattern), behavior, invert), use_regex=False)


def sentencepiece(**stages):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    return stages | {"decoder": decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])}


FAMILIES = {
    "gpt2": byte_level(),
    "prefix-space": byte_level(add_prefix_space=True),
    "smollm": byte_level(pre_tokenizers.Digits(individual_digits=True)),
    "llama3": split(LLAMA3_PATTERN),
    "qwen": split(LLAMA3_PATTERN.replace("{1,3}", "")) | {"normalizer": normalizers.NFC()},
    "nfkd": byte_level(pre_tokenizers.Digits()) | {"normalizer": normalizers.NFKD()},
    "removed": split(r"\s", "removed"),
    "with-previous": split(r"[ e]", "merged_with_previous"),
    "with-next": split(r"[ e]", "merged_with_next"),
    "contiguous": split(r"\p{L}", "contiguous"),
    "inverted": split(r"\p{L}+", "removed", invert=True),
    "llama2": sentencepiece(
        normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    ),
    "mistral": sentencepiece(pre_tokenizer=pre_tokenizers.Metaspace("▁", "first", split=False)),
    "metaspace": sentencepiece(pre_tokenizer=pre_tokenizers.Metaspace("▁", "always", split=True)),
}


@functools.cache
def trained(family):
    """The JSON of a small tokenizer of that family."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.decoder = decoders.ByteLevel()
    for stage, value in FAMILIES[family].items():
        setattr(tokenizer, stage, value)
    falls_back = "decoder" in FAMILIES[family]
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        show_progress=False,
        limit_alphabet=60 if falls_back else 256,
        initial_alphabet=[] if falls_back else pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<unk>", *(f"<0x{byte:02X}>" for byte in range(256) if falls_back)],
    )
    tokenizer.train_from_iterator(random_texts(0, 200), trainer)
    document = json.loads(tokenizer.to_str())
    document["added_tokens"] = []
    document["model"] |= {"ignore_merges": family == "llama3", "byte_fallback": falls_back}
    tokenizer = Tokenizer.from_str(json.dumps(document))
    tokenizer.add_special_tokens(["<s>", "</s>", "<|end|>", "<|end"])
    tokenizer.add_tokens([AddedToken("<tool>", normalized=True)])
    tokenizer.add_special_tokens(
        [AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True)]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
    )
    return tokenizer.to_str()


def write_folder(folder, **files):
    """`tokenizer_json="..."` writes tokenizer.json."""
    for name, content in ({"config_json": "{}"} | files).items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / ".".join(name.rsplit("_", 1))).write_bytes(text.encode())
    return folder


def load(path):
    return run_filter("text_tool", "tokenize", [b"load " + bytes(path)])[0]


def ask(path, verb, cases):
    framed = [b"load " + bytes(path), *(verb + b" " + case for case in cases)]
    loaded, *answers = run_filter("text_tool", "tokenize", framed)
    assert not isinstance(loaded, Refusal), loaded
    return answers


def encode(path, texts, verb=b"encode"):
    answers = ask(path, verb, [text.encode() for text in texts])
    return [np.frombuffer(answer, np.int32).tolist() for answer in answers]


def decode(path, lists):
    answers = ask(path, b"decode", [np.array(ids, np.int32).tobytes() for ids in lists])
    return [answer.decode() for answer in answers]


def assert_agrees(folder, texts):
    peer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ours = encode(folder, texts, b"encode-with-special")
    for text, ids, decoded in zip(texts, ours, decode(folder, ours), strict=True):
        assert ids == peer.encode(text).ids, ascii(text[:200])
        assert decoded == peer.decode(ids), ascii(text[:200])


def assert_recorded_cases(path, stem):
    texts = stem.with_suffix(".inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = stem.with_suffix(".out").read_text().splitlines()
    expected = [[int(id) for id in line.split()] for line in lines]
    assert len(texts) == 46
    assert encode(path, texts) == expected
    assert decode(path, expected) == texts


@pytest.mark.parametrize("start, line_end", [("", "\n"), ("\ufeff", "\r\n")])
def test_gpt2_cases(shared_data, tmp_path, start, line_end):
    data = shared_data / "llm" / "tokenizer"
    merges = (data / "gpt-2.merges.txt").read_text().replace("\n", line_end)
    vocabulary = (data / "gpt-2.vocab.json").read_text()
    write_folder(tmp_path, vocab_json=start + vocabulary, merges_txt=start + merges)
    assert_recorded_cases(tmp_path, data / "gpt-2")


def test_sentencepiece_cases(shared_data):
    data = shared_data / "llm" / "tokenizer"
    assert_recorded_cases(data / "llama-spm.gguf", data / "llama-spm")
    assert encode(data / "llama-spm.gguf", ["Hello"], b"encode-with-special") == [[1, 15043]]


@pytest.mark.parametrize("family", FAMILIES)
def test_random_text(tmp_path, family):
    assert_agrees(write_folder(tmp_path, tokenizer_json=trained(family)), random_texts(1, 500))


@pytest.mark.parametrize(
    "family, pre",
    [("gpt2", "gpt-2"), ("smollm", "smollm"), ("llama3", "llama-bpe"), ("qwen", "qwen2")],
)
def test_gguf_names_each_way_to_split(tmp_path, family, pre):
    document = json.loads(trained(family)) | {"added_tokens": [], "post_processor": None}
    vocabulary = document["model"]["vocab"]
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_merges([" ".join(pair) for pair in document["model"]["merges"]])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    peer, texts = Tokenizer.from_str(json.dumps(document)), random_texts(3, 500)
    assert encode(tmp_path / "model.gguf", texts) == [peer.encode(text).ids for text in texts]


@pytest.mark.full
@pytest.mark.parametrize("name", [DISTILGPT2, SMOLLM2])
def test_random_text_with_real_tokenizers(name):
    assert_agrees(hub_model(name), random_texts(2, 5000))


@pytest.mark.parametrize("family, piece", [("gpt2", "the"), ("qwen", " "), ("llama2", "é")])
def test_a_word_of_a_megabyte(tmp_path, family, piece):
    folder = write_folder(tmp_path, tokenizer_json=trained(family))
    word = piece * (2**20 // len(piece.encode()))
    assert decode(folder, encode(folder, [word])) == [word]
    assert_agrees(folder, [word[:20000] + "x"])


def test_text_that_is_refused(tmp_path):
    folder = write_folder(tmp_path, tokenizer_json=trained("gpt2"))
    texts = [b"ab\xff", b"\xc3", b"a\xed\xa0\x80", b"\xc0\x80", bytes(2**24 + 1)]
    assert ask(folder, b"encode", texts) == [
        "the text is not UTF-8: the byte at offset 2 is 0xff",
        "the text is not UTF-8: the byte at offset 0 is 0xc3",
        "the text is not UTF-8: the byte at offset 1 is 0xed",
        "the text is not UTF-8: the byte at offset 0 is 0xc0",
        "the text has 16777217 bytes, and the limit is 16777216",
    ]


def test_ids_that_the_tokenizer_lacks_are_empty(tmp_path):
    assert decode(write_folder(tmp_path, tokenizer_json=trained("gpt2")), [[-1, 99999]]) == [""]


def test_roles_and_template_come_from_the_config(tmp_path):
    peer = Tokenizer.from_str(trained("gpt2"))
    config = {
        "bos_token": {"content": "<s>"},
        "eos_token": "<|end|>",
        "pad_token": None,
        "chat_template": [{"name": "tool", "template": "a"}, {"name": "default", "template": "b"}],
    }
    write_folder(tmp_path, tokenizer_json=trained("gpt2"), tokenizer_config_json=config)
    ids = f"{peer.get_vocab_size()} {peer.token_to_id('<s>')} {peer.token_to_id('<|end|>')} -1"
    assert load(tmp_path).decode() == f"{ids} b"
    assert load(write_folder(tmp_path, chat_template_jinja="c")).decode() == f"{ids} c"


def split_at(pattern):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}


@pytest.mark.parametrize(
    "stage, change, reason",
    [
        ("model", {"type": "Unigram"}, "model: Unigram is not supported"),
        ("model", {"dropout": 0.1}, "model: dropout is not supported"),
        ("model", {"merges": ["a zzzz"]}, "needs a token that the vocabulary lacks"),
        ("model", {"vocab": {"a": 0, "b": 0}}, "both have the id 0"),
        ("model", {"vocab": {"a": 2**40}}, "outside the vocabulary"),
        ("normalizer", {"type": "Precompiled"}, "normalizer: Precompiled is not supported"),
        ("pre_tokenizer", {"type": "Whitespace"}, "pre_tokenizer: Whitespace is not supported"),
        ("pre_tokenizer", split_at(r"\w+"), r"'\w' is not supported in a pattern"),
        ("pre_tokenizer", split_at("a*"), "matches empty text"),
        ("pre_tokenizer", split_at("(a"), "missing closing parenthesis"),
        ("post_processor", {"type": "RobertaProcessing"}, "RobertaProcessing is not supported"),
        ("decoder", {"type": "WordPiece"}, "decoder: WordPiece"),
    ],
)
def test_files_that_are_refused(tmp_path, stage, change, reason):
    document = json.loads(trained("gpt2"))
    document[stage] = (document[stage] or {}) | change
    answer = load(write_folder(tmp_path, tokenizer_json=document))
    assert isinstance(answer, Refusal)
    assert "tokenizer.json: " in answer
    assert reason in answer
