"""Models' files that are damaged, inconsistent or beyond conch, and compiled blobs."""

import json
import struct

import numpy as np
import pytest
from support.generator import Generator
from support.llm_logits import Refused, logits_of
from support.llm_models import EOS, tiny_model

IDS = [5, 200, 17]


def refusal(model, *options):
    with pytest.raises(Refused) as caught:
        logits_of(model, IDS, *options)
    return str(caught.value)


@pytest.fixture
def folder(tmp_path):
    return tiny_model().write_folder(tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "mamba"}, "the architecture 'mamba' is not supported"),
        ({"hidden_size": 32}, "has the shape [271, 64], but the model's sizes need [271, 32]"),
        ({"num_hidden_layers": 3}, "'model.layers.2.input_layernorm.weight' is missing"),
        ({"num_hidden_layers": 1}, "has no place in a model of this architecture and size"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers is 1000000000, and must be from 1 to"),
        ({"num_key_value_heads": 3}, "its 4 heads are not a multiple of its 3 KV heads"),
        ({"hidden_size": "wide"}, "hidden_size"),
        ({"hidden_act": "relu"}, "hidden_act relu is not supported"),
        ({"rope_scaling": {"rope_type": "longrope"}}, "rope_type longrope is not supported"),
        ({"quantization_config": {"bits": 4}}, "quantization_config is not supported"),
    ],
)
def test_a_config_that_does_not_fit(folder, change, message):
    (folder / "config.json").write_text(json.dumps(tiny_model().config | change))
    assert message in refusal(folder)


def test_a_tensor_of_another_type_is_named(tmp_path):
    assert "the type F64 is not supported" in refusal(tiny_model().write_folder(tmp_path, float))
    path = tiny_model(hidden_size=256).write_gguf(
        tmp_path / "m.gguf", lambda name: "TQ2_0" if "attn_q" in name else "F32"
    )
    assert "TQ2_0 is not supported" in refusal(path)


def test_tensors_that_overlap(folder):
    path = folder / "model.safetensors"
    data = path.read_bytes()
    (size,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + size])
    header["lm_head.weight"] = header["model.embed_tokens.weight"]
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data[8 + size :])
    assert "model.safetensors" in refusal(folder)


def test_a_missing_shard_is_named(tmp_path):
    folder = tiny_model().write_folder(tmp_path, shards=2)
    (folder / "model-00002-of-00002.safetensors").unlink()
    assert "model-00002-of-00002.safetensors" in refusal(folder)


def test_a_pointer_of_git_lfs_is_recognised(folder):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 269060552\n"
    (folder / "model.safetensors").write_text(pointer)
    assert "LFS" in refusal(folder)


def test_settings_as_windows_saves_them(folder):
    expected = logits_of(folder, IDS)
    for path, encoding in zip(folder.glob("*.json"), ["utf-8-sig", "utf-16"] * 2, strict=True):
        path.write_text(path.read_text(), encoding, newline="\r\n")
    np.testing.assert_array_equal(logits_of(folder, IDS), expected)


@pytest.mark.parametrize("none", [-1, [-1]])
def test_a_negative_end_of_text_leaves_the_tokenizers(folder, none):
    model = tiny_model()
    favourite = int(logits_of(folder, IDS)[-1].argmax())
    model.tensors["lm_head.weight"][EOS] = 2 * model.tensors["lm_head.weight"][favourite]
    model.write_folder(folder)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": none}))
    reply = Generator(folder)(IDS, max_new_tokens=5)
    assert (reply.ids, reply.reason) == ([EOS], "stop")


@pytest.fixture(params=["model.safetensors", "model.gguf", "stateful.blob"])
def victim(request, folder):
    """A file to damage, and the arguments that load it."""
    path = folder / request.param
    if path.suffix == ".gguf":
        return path, [tiny_model().write_gguf(path, "Q8_0")]
    if path.suffix == ".blob":
        logits_of(folder, IDS, "EXPORT_BLOB=YES")
        return path, [folder, "USE_BLOBS=YES"]
    return path, [folder]


def test_a_file_cut_short_is_named(victim):
    path, arguments = victim
    data = path.read_bytes()
    for size in 0, 3, 8, 23, 100, 1000, 5000, len(data) // 2, len(data) - 100:
        path.write_bytes(data[:size])
        assert path.name in refusal(*arguments)


def test_a_damaged_header_is_refused_or_harmless(victim):
    path, (model, *options) = victim
    data, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(40):
        damaged = bytearray(data)
        damaged[int(8000 * random.random() ** 3)] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        try:
            logits_of(model, IDS, *options)
        except Refused:
            refused += 1
    assert refused == 40 if path.suffix == ".blob" else refused > 10


def test_a_blob_stands_in_for_the_weights_at_any_level(folder, tmp_path):
    blob = f"BLOB_PATH={tmp_path}/q4.blob"
    expected = logits_of(folder, IDS, "WEIGHTS=q4_0", "EXPORT_BLOB=YES", blob)
    np.testing.assert_array_equal(logits_of(folder, IDS, blob), expected)
    assert "was made with another WEIGHTS" in refusal(folder, blob, "WEIGHTS=q8_0")
    (folder / "model.safetensors").unlink()
    np.testing.assert_array_equal(logits_of(folder, IDS, blob, level="plain"), expected)


@pytest.mark.parametrize("other", [{"seed": 1}, {"rope_theta": 500.0}])
def test_a_blob_of_another_model_is_refused(folder, other):
    logits_of(folder, IDS, "EXPORT_BLOB=YES")
    tiny_model(**other).write_folder(folder)
    assert "another model" in refusal(folder, "USE_BLOBS=YES")
