"""Language models for tests: tiny random ones, written without torch, and those of the hub."""

import json
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy

from support.paths import unavailable

ARCHITECTURES = ["gpt2", "llama", "qwen2", "qwen3"]
DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
MERGES = ["Ġ t", "h e", "i n", "e r", "Ġt he", "Ġ a", "o n", "e s", "a t", "o r", "e n", "l l"]


def byte_spellings():
    """The characters that byte-level BPE has for the bytes 0 to 255."""
    visible = {*range(33, 127), *range(161, 173), *range(174, 256)}
    others = iter(range(256, 512))
    return [chr(byte if byte in visible else next(others)) for byte in range(256)]


# A byte's id is its value.
WORDS = byte_spellings() + [merge.replace(" ", "") for merge in MERGES]
TOKENS = [*WORDS, "<|pad|>", "<|im_start|>", "<|im_end|>"]
PAD, EOS = TOKENS.index("<|pad|>"), TOKENS.index("<|im_end|>")


@dataclass
class TinyModel:
    """A config and tensors, as transformers names and shapes them."""

    config: dict
    tensors: dict
    chat_template: str | None = CHAT_TEMPLATE

    def write_folder(self, folder, dtype=np.float32, shards=1):
        """A Hugging Face folder, with a tokenizer and a chat template. Returns it."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        documents = {
            "config.json": self.config,
            "generation_config.json": {"eos_token_id": EOS},
            "tokenizer.json": tokenizer_json(),
            "tokenizer_config.json": {
                "tokenizer_class": "PreTrainedTokenizerFast",
                "eos_token": TOKENS[EOS],
                "pad_token": TOKENS[PAD],
                **({"chat_template": self.chat_template} if self.chat_template else {}),
            },
        }
        weight_map = {}
        for shard in range(shards):
            name = f"model-{shard + 1:05}-of-{shards:05}" if shards > 1 else "model"
            part = {
                key: self.tensors[key].astype(dtype) for key in list(self.tensors)[shard::shards]
            }
            safetensors.numpy.save_file(part, folder / f"{name}.safetensors", {"format": "pt"})
            weight_map |= dict.fromkeys(part, f"{name}.safetensors")
        if shards > 1:
            documents["model.safetensors.index.json"] = {"metadata": {}, "weight_map": weight_map}
        for name, document in documents.items():
            (folder / name).write_text(json.dumps(document, indent=1))
        return folder

    def write_gguf(self, path, weights="F32", keys=None, tensors=None):
        """A GGUF file, as llama.cpp's converter makes it. Returns its path.

        `weights` is the type of the matrices, or a function from a tensor's name to that. `keys`
        adds or replaces keys, "{arch}" and all, and `tensors` adds F32 ones.
        """
        path, architecture = Path(path), self.config["model_type"]
        path.parent.mkdir(parents=True, exist_ok=True)
        writer = gguf.GGUFWriter(path, architecture)
        for key, value in (self.gguf_keys() | (keys or {})).items():
            kind = gguf.GGUFValueType.get_type(value)
            if kind == gguf.GGUFValueType.INT32:
                kind = gguf.GGUFValueType.UINT32
            if value != "":
                writer.add_key_value(key.format(arch=architecture), value, kind)
        for name, values in (dict(self.gguf_tensors()) | (tensors or {})).items():
            wanted = weights(name) if callable(weights) else weights
            is_matrix = values.ndim == 2 and not name.startswith("position_embd")
            kind = gguf.GGMLQuantizationType[wanted if is_matrix else "F32"]
            writer.add_tensor(name, gguf.quantize(np.ascontiguousarray(values), kind), None, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    def gguf_keys(self):
        if self.config["model_type"] == "gpt2":
            sizes = {
                "context_length": "n_positions",
                "embedding_length": "n_embd",
                "feed_forward_length": "n_inner",
                "block_count": "n_layer",
                "attention.head_count": "n_head",
                "attention.layer_norm_epsilon": "layer_norm_epsilon",
            }
        else:
            sizes = {
                "context_length": "max_position_embeddings",
                "embedding_length": "hidden_size",
                "feed_forward_length": "intermediate_size",
                "block_count": "num_hidden_layers",
                "attention.head_count": "num_attention_heads",
                "attention.head_count_kv": "num_key_value_heads",
                "attention.key_length": "head_dim",
                "attention.value_length": "head_dim",
                "attention.layer_norm_rms_epsilon": "rms_norm_eps",
                "rope.freq_base": "rope_theta",
            }
        spare = self.config["vocab_size"] - len(TOKENS)
        return {f"{{arch}}.{key}": self.config[name] for key, name in sizes.items()} | {
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": "gpt-2",
            "tokenizer.ggml.tokens": TOKENS + [f"[PAD{i}]" for i in range(spare)],
            "tokenizer.ggml.token_type": [1] * len(WORDS) + [3] * 3 + [5] * spare,
            "tokenizer.ggml.merges": MERGES,
            "tokenizer.ggml.eos_token_id": EOS,
            "tokenizer.ggml.padding_token_id": PAD,
            "tokenizer.ggml.add_bos_token": False,
            "tokenizer.chat_template": self.chat_template or "",
        }

    def gguf_tensors(self):
        architecture = self.config["model_type"]
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], 64)
        for name, values in self.tensors.items():
            if ".c_" in name:
                values = values.T
            if architecture == "llama" and (".q_proj" in name or ".k_proj" in name):
                halves = values.reshape(-1, 2, self.config["head_dim"] // 2, *values.shape[1:])
                values = halves.swapaxes(1, 2).reshape(values.shape)
            yield names.get_name(name, try_suffixes=(".weight", ".bias")), values


def tokenizer_json():
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": index, "content": TOKENS[index], "special": True, **flags}
            for index in range(len(WORDS), len(TOKENS))
        ],
        "normalizer": None,
        "pre_tokenizer": byte_level | {"use_regex": True},
        "post_processor": None,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {word: index for index, word in enumerate(WORDS)},
            "merges": MERGES,
        },
    }


def gpt2_modules(config):
    """Each module's name, the shape of its weight, and the length of its bias or 0."""
    hidden, inner = config["n_embd"], config["n_inner"]
    yield "transformer.wte", (config["vocab_size"], hidden), 0
    yield "transformer.wpe", (config["n_positions"], hidden), 0
    yield "transformer.ln_f", (hidden,), hidden
    for layer in range(config["n_layer"]):
        for name, shape in {
            "ln_1": (hidden,),
            "attn.c_attn": (hidden, 3 * hidden),
            "attn.c_proj": (hidden, hidden),
            "ln_2": (hidden,),
            "mlp.c_fc": (hidden, inner),
            "mlp.c_proj": (inner, hidden),
        }.items():
            yield f"transformer.h.{layer}.{name}", shape, shape[-1]


def llama_modules(config):
    hidden, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    mix_bias, mlp_bias = config.get("attention_bias", False), config.get("mlp_bias", False)
    qkv_bias = mix_bias or config["model_type"] == "qwen2"
    modules = {
        "input_layernorm": ((hidden,), False),
        "self_attn.q_proj": ((queries, hidden), qkv_bias),
        "self_attn.k_proj": ((keys, hidden), qkv_bias),
        "self_attn.v_proj": ((keys, hidden), qkv_bias),
        "self_attn.o_proj": ((hidden, queries), mix_bias),
        "post_attention_layernorm": ((hidden,), False),
        "mlp.gate_proj": ((inner, hidden), mlp_bias),
        "mlp.up_proj": ((inner, hidden), mlp_bias),
        "mlp.down_proj": ((hidden, inner), mlp_bias),
    }
    if config["model_type"] == "qwen3":
        modules |= dict.fromkeys(["self_attn.q_norm", "self_attn.k_norm"], ((head,), False))
    yield "model.embed_tokens", (config["vocab_size"], hidden), 0
    yield "model.norm", (hidden,), 0
    for layer in range(config["num_hidden_layers"]):
        for name, (shape, biased) in modules.items():
            yield f"model.layers.{layer}.{name}", shape, shape[0] * biased


def tiny_model(architecture="llama", seed=0, **overrides):
    """Two layers of 64 values and 2,048 positions, with `overrides` laid over the config.

    Its replies are random bytes that depend on all of the prompt, and they end by chance: ask for
    `ignore_eos` where the length matters.
    """
    config = {"model_type": architecture, "vocab_size": len(TOKENS), "eos_token_id": EOS}
    config |= {"bos_token_id": None, "tie_word_embeddings": architecture in ("gpt2", "qwen3")}
    if architecture == "gpt2":
        config |= {"n_embd": 64, "n_inner": 128, "n_layer": 2, "n_head": 4, "n_positions": 2048}
        config |= {"layer_norm_epsilon": 1e-5}
    else:
        config |= {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
        config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5}
        config |= {"head_dim": 32 if architecture == "qwen3" else 16}
        config |= {"max_position_embeddings": 2048, "rope_theta": 10000.0}
    config |= overrides
    modules = list((gpt2_modules if architecture == "gpt2" else llama_modules)(config))
    if not config["tie_word_embeddings"]:
        modules.append(("lm_head", modules[0][1], 0))
    random, tensors = np.random.default_rng(seed), {}
    for name, shape, bias in modules:
        values = random.standard_normal(shape, np.float32)
        tensors[f"{name}.weight"] = 1 + values / 4 if len(shape) == 1 else values * 0.2
        if bias:
            tensors[f"{name}.bias"] = random.standard_normal(bias, np.float32) / 4
    return TinyModel(config, tensors)


def hub_model(name, *patterns):
    """The folder of a hub model's settings, tokenizer and safetensors, and of `patterns`."""
    import huggingface_hub

    wanted = ["model.safetensors", "*config.json", "tokenizer.json", "special_tokens_map.json"]
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=[*wanted, *patterns]))
    except Exception as error:  # the client's errors have no common base
        unavailable(f"cannot download {name}: {error}")
