"""The config's text, wire and JSON forms against protobuf's, on Triton's own descriptor."""

import json
import random

import numpy as np
import pytest
from google.protobuf import json_format, text_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import DecodeError
from support.filter import Refusal, run_filter
from tritonclient.grpc.model_config_pb2 import ModelConfig

TEMPLATE = "asr_whisper.pbtxt"  # still holds its ${placeholders}
RANGES = {
    Field.TYPE_INT32: (-(2**31), 2**31 - 1),
    Field.TYPE_UINT32: (0, 2**32 - 1),
    Field.TYPE_INT64: (-(2**63), 2**63 - 1),
    Field.TYPE_UINT64: (0, 2**64 - 1),
}


def conch(mode, cases):
    return run_filter("model_config_tool", mode, cases)


def parse(text):
    return text_format.Parse(text, ModelConfig())


def assert_read_as_protobuf_reads(texts):
    for text, wire in zip(texts, conch("text-to-wire", texts), strict=True):
        assert not isinstance(wire, Refusal), (wire, text)
        assert ModelConfig.FromString(wire) == parse(text), text


def is_map(field):
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def normalise(value, field):
    """Numbers as numbers, which json_format quotes when they are 64-bit or not finite."""
    if isinstance(value, list):
        return [normalise(item, field) for item in value]
    if is_map(field):
        return {key: normalise(item, field.message_type.fields[1]) for key, item in value.items()}
    if field.message_type:
        return normalise_message(value, field.message_type)
    if field.type in (Field.TYPE_FLOAT, Field.TYPE_DOUBLE):
        return float(np.float32(value) if field.type == Field.TYPE_FLOAT else value)
    return int(value) if field.type in RANGES else value


def normalise_message(members, descriptor):
    return {
        name: normalise(item, descriptor.fields_by_name[name]) for name, item in members.items()
    }


def assert_json_is_protobufs(wires):
    for wire, ours in zip(wires, conch("wire-to-json", wires), strict=True):
        theirs = json_format.MessageToDict(
            ModelConfig.FromString(wire),
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
        )
        expected = normalise_message(theirs, ModelConfig.DESCRIPTOR)
        assert normalise_message(json.loads(ours), ModelConfig.DESCRIPTOR) == expected


class Author:
    """Writes random configs from the real descriptor, in every style that the format allows."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.used = set()

    def gap(self):
        return self.rng.choice([" ", " ", "\n", "\t", "\r\n  ", ' # "{ é\n'])

    def piece(self):
        plain = ["a", "b", " ", "#", "é", "😀", "}"]
        escaped = [
            r"\n",
            r"\t",
            r"\a",
            r"\\",
            r"\'",
            r"\"",
            r"\101",
            r"\000",
            r"\x7e",
            r"\303\251",
            r"\u20ac",
            r"\U0001f600",
        ]
        quote = self.rng.choice("\"'")
        return quote + "".join(self.rng.choices(plain + escaped, k=self.rng.randrange(4))) + quote

    def scalar(self, field):
        rng = self.rng
        if field.type == Field.TYPE_STRING:
            return self.gap().join(self.piece() for _ in range(rng.choice([1, 1, 1, 2])))
        if field.type == Field.TYPE_BOOL:
            return rng.choice(["true", "True", "t", "1", "false", "False", "f", "0"])
        if field.enum_type:
            value = rng.choice(field.enum_type.values)
            spelling = rng.choice([value.name, value.name, str(value.number)])
            self.used.add((field.enum_type.full_name, spelling))
            return spelling
        if field.type in RANGES:
            least, most = RANGES[field.type]
            value = rng.choice([least, most, 0, 1, rng.randint(least, most) >> rng.randrange(64)])
            return "-" * (value < 0) + rng.choice(["{}", "0x{:x}", "0X{:X}", "0{:o}"]).format(
                abs(value)
            )
        value = rng.gauss(0, 1) * 10.0 ** rng.randrange(-40, 30)
        return rng.choice([repr(value), f"{value:E}f", "1", "2.", ".5F", "-inf", "Infinity"])

    def item(self, field):
        if not field.message_type:
            return self.scalar(field)
        opening, closing = self.rng.choice(["{}", "{}", "<>"])
        return opening + self.gap() + self.message(field.message_type) + closing

    def field(self, field):
        self.used.add(field.full_name)
        colon = self.rng.choice([":", " : ", " "] if field.message_type else [":", " : "])
        if field.is_repeated and self.rng.random() < 0.5:
            items = [self.item(field) for _ in range(self.rng.randrange(3))]
            value = "[" + ("," + self.gap()).join(items) + "]"
        else:
            value = self.item(field)
        return field.name + colon + value + self.rng.choice(["", "", ",", ";"]) + self.gap()

    def message(self, descriptor):
        chosen = {oneof: self.rng.choice(oneof.fields) for oneof in descriptor.oneofs}
        fields = []
        for field in descriptor.fields:
            if chosen.get(field.containing_oneof, field) == field and self.rng.random() < 0.7:
                fields += [field] * (self.rng.randint(1, 2) if field.is_repeated else 1)
        self.rng.shuffle(fields)
        return "".join(map(self.field, fields))

    def configs(self, count):
        return [self.message(ModelConfig.DESCRIPTOR).encode() for _ in range(count)]


def everything_in(descriptor):
    for field in descriptor.fields:
        yield field.full_name
        if field.enum_type:
            yield from ((field.enum_type.full_name, value.name) for value in field.enum_type.values)
        if field.message_type:
            yield from everything_in(field.message_type)


@pytest.fixture(scope="module")
def real_configs(shared_data):
    paths = sorted((shared_data / "triton").rglob("*.pbtxt"))
    texts = [path.read_bytes() for path in paths if path.name != TEMPLATE]
    assert len(texts) >= 37
    return texts


def test_real_configs_parse_to_what_protobuf_gives(real_configs):
    assert_read_as_protobuf_reads(real_configs)
    assert_json_is_protobufs(conch("text-to-wire", real_configs))


def test_real_configs_are_valid_once_named(real_configs):
    configs = [parse(text) for text in real_configs]
    for config in configs:
        config.name = config.name or "model"
        config.backend = config.backend or "any"
    texts = [text_format.MessageToBytes(config) for config in configs]
    # One is a printer's test fixture, which sets every field and which Triton refuses too.
    assert [answer for answer in conch("validate", texts) if answer] == [
        "dynamic_batching: preferred_batch_size must be from 1 to max_batch_size (16), not 32"
    ]


def test_an_unfilled_template_is_refused_at_protobufs_line(shared_data):
    text = (shared_data / "triton" / "configs" / TEMPLATE).read_bytes()
    with pytest.raises(text_format.ParseError) as raised:
        parse(text)
    (refusal,) = conch("text-to-wire", [text])
    assert refusal.startswith(f"line {raised.value.GetLine()}, column {raised.value.GetColumn()}: ")


def test_random_configs_with_every_field_and_enum_value_agree():
    author = Author(1)
    texts = author.configs(300)
    assert author.used >= set(everything_in(ModelConfig.DESCRIPTOR))
    assert_read_as_protobuf_reads(texts)
    assert_json_is_protobufs([parse(text).SerializeToString() for text in texts])


def test_joined_wire_messages_merge_as_in_protobuf():
    wires = [parse(text).SerializeToString() for text in Author(2).configs(100)]
    assert_json_is_protobufs([a + b for a, b in zip(wires[::2], wires[1::2], strict=True)])


def test_cut_wire_messages_are_refused_exactly_when_protobuf_refuses():
    wire = parse(Author(3).configs(1)[0]).SerializeToString()
    cuts = [wire[:size] for size in range(len(wire))]
    for cut, answer in zip(cuts, conch("wire-to-json", cuts), strict=True):
        if isinstance(answer, Refusal):
            with pytest.raises(DecodeError):
                ModelConfig.FromString(cut)
        else:
            assert_json_is_protobufs([cut])


def test_json_has_numbers_bare_and_defaults_present():
    text = b"input { dims: -1 } dynamic_batching { priority_levels: 18446744073709551615 }"
    (answer,) = conch("wire-to-json", conch("text-to-wire", [text]))
    config = json.loads(answer)
    assert config["input"][0]["dims"] == [-1]
    assert config["dynamic_batching"]["priority_levels"] == 2**64 - 1
    assert (config["max_batch_size"], config["parameters"]) == (0, {})
    assert "version_policy" not in config


def test_a_zero_may_be_given_again_as_in_protobuf():
    assert_read_as_protobuf_reads([b"max_batch_size: 0 max_batch_size: 8", b"name: '' name: 'm'"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_config_reads_the_same_however_it_was_saved(encoding, line_end):
    text = '# Modèle\nname: "café"\nmax_batch_size: 8  # rows\ninput { dims: 3 }\n'
    (wire,) = conch("text-to-wire", [text.replace("\n", line_end).encode(encoding)])
    assert ModelConfig.FromString(wire) == parse(text)
