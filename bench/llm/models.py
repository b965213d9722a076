"""The GGUF files that both sides read. They are made once, and kept in the build folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (with it, safetensors reads BF16)
import numpy as np
import safetensors.numpy
from gguf import GGMLQuantizationType as Type
from peers import quantize
from support.llm_models import SMOLLM2, TinyModel, hub_model, llama_modules
from support.paths import BUILD

FOLDER: Path = BUILD / "bench" / "llm-models"
# Llama 3.2 1B's.
BILLION: dict[str, Any] = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": 8192,
    "rope_theta": 5e5,
}
# Where a block's scales lie, and a value for them that keeps the activations ordinary.
SCALES = {
    Type.Q8_0: {0: 2e-4},
    Type.Q4_0: {0: 3e-3},
    Type.Q4_K: {0: 1e-4, 2: 7.5e-4},
    Type.Q6_K: {208: 1e-5},
}


def write_smollm2(path: Path) -> None:
    folder = hub_model(SMOLLM2)
    config = json.loads((folder / "config.json").read_text())
    config |= {"head_dim": 64, "rope_theta": float(config["rope_theta"])}
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    words, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(words, key=words.get)
    keys = {
        "pre": "smollm",
        "tokens": tokens,
        "token_type": [3 if token in special else 1 for token in tokens],
        "merges": [pair if isinstance(pair, str) else " ".join(pair) for pair in merges],
        "eos_token_id": config["eos_token_id"],
        "padding_token_id": config["pad_token_id"],
    }
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    model = TinyModel(config, {name: each.astype(np.float32) for name, each in tensors.items()})
    model.write_gguf(path, "F16", {f"tokenizer.ggml.{key}": each for key, each in keys.items()})


def random_rows(kind: Type, rows: int, columns: int, seed: int) -> Any:
    values, size = gguf.GGML_QUANT_SIZES[kind]
    random = np.random.default_rng(seed)
    blocks = random.integers(256, size=(rows * columns // values, size), dtype=np.uint8)
    for at, scale in SCALES[kind].items():
        blocks[:, at : at + 2] = np.array([scale], np.float16).view(np.uint8)
    if kind == Type.Q4_0:  # its codes are lopsided, so real files have scales of both signs
        blocks[:, 1] |= random.integers(2, size=len(blocks), dtype=np.uint8) << 7
    return blocks.reshape(rows, -1)


def billion_tensors(weights: str) -> Iterator[tuple[str, Any, Type]]:
    """The types are mixed as llama.cpp's quantiser mixes them."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 16)
    for seed, (module, shape, _) in enumerate(llama_modules(BILLION)):
        name = f"{names.get_name(module)}.weight"
        if len(shape) == 1:
            yield name, np.ones(shape, np.float32), Type.F32
            continue
        kind = Type[weights.removesuffix("_M")]
        if name == "token_embd.weight":
            kind = Type.Q8_0 if kind == Type.Q8_0 else Type.Q6_K
        elif kind == Type.Q4_K and ("attn_v" in name or "ffn_down" in name):
            kind = Type.Q6_K if int(name.split(".")[1]) % 2 else kind
        yield name, random_rows(kind, shape[0], shape[1], seed), kind


def write_billion(path: Path, weights: str) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in TinyModel(BILLION, {}).gguf_keys().items():
        if key.startswith("{arch}"):
            add = writer.add_float32 if isinstance(value, float) else writer.add_uint32
            add(key.format(arch="llama"), value)
    writer.add_vocab_size(BILLION["vocab_size"])
    writer.add_tokenizer_model("none")
    for name, values, kind in billion_tensors(weights):
        writer.add_tensor(name, values, None, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def model_file(model: str, weights: str) -> Path:
    """`model` is 135M or 1B."""
    path = FOLDER / f"{model}-{weights}.gguf"
    if path.exists():
        return path
    FOLDER.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    if model == "1B":
        write_billion(partial, weights)
    elif weights == "F16":
        write_smollm2(partial)
    else:
        quantize(model_file(model, "F16"), partial, weights)
    return partial.rename(path)
