"""The STATEFUL pipeline against transformers."""

import numpy as np
import pytest
from support.generator import Generator
from support.llm_logits import logits_of
from support.llm_models import DISTILGPT2, SMOLLM2, TOKENS, hub_model, tiny_model
from support.llm_oracle import reference_choices, reference_logits

pytestmark = pytest.mark.full

IDS = np.random.default_rng(0).integers(len(TOKENS), size=200).tolist()
ORIGINAL = {"factor": 4.0, "original_max_position_embeddings": 512}
LLAMA3 = ORIGINAL | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = ORIGINAL | {"rope_type": "yarn"}
VARIANTS = {
    "gpt2": ("gpt2", {}),
    "llama": ("llama", {}),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
    "linear": ("llama", {"rope_scaling": {"type": "linear", "factor": 4.0}}),
    "llama3": ("llama", {"rope_scaling": LLAMA3}),
    "qwen2": ("qwen2", {}),
    "window": ("qwen2", {"use_sliding_window": True, "sliding_window": 37, "max_window_layers": 1}),
    "qwen3": ("qwen3", {}),
    "yarn": ("qwen3", {"rope_parameters": YARN | {"rope_theta": 1e6}}),
}


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-4 * expected.std())


@pytest.mark.parametrize("variant", VARIANTS)
def test_tiny_models(variant, tmp_path):
    architecture, config = VARIANTS[variant]
    folder = tiny_model(architecture, **config).write_folder(tmp_path)
    assert_close(logits_of(folder, IDS), reference_logits(folder, IDS))


def test_rope_scaling_as_gguf_states_it(tmp_path):
    turns = 512 * 1e4 ** (-np.arange(8) / 8) / (2 * np.pi)
    kept = np.clip((turns - 1) / 3, 0, 1)
    divisors = {"rope_freqs.weight": (1 / (kept + (1 - kept) / 4)).astype(np.float32)}
    yarn = {"type": "yarn", "factor": 4.0, "original_context_length": 512}
    yarn_keys = {f"{{arch}}.rope.scaling.{key}": value for key, value in yarn.items()}
    for scaling, keys, tensors in (LLAMA3, None, divisors), (YARN, yarn_keys, None):
        model = tiny_model(rope_scaling=scaling)
        folder = model.write_folder(tmp_path / scaling["rope_type"])
        path = model.write_gguf(tmp_path / "model.gguf", keys=keys, tensors=tensors)
        assert_close(logits_of(path, IDS), reference_logits(folder, IDS))


def test_distilgpt2_continues_a_text():
    import transformers

    folder, text = hub_model(DISTILGPT2), "The Large Hadron Collider, near Genève, is"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    reply = Generator(folder)(text, max_new_tokens=48)
    assert reply.ids == reference_choices(folder, tokenizer.encode(text), reply.ids)
    assert (reply.text, len(reply.ids)) == (tokenizer.decode(reply.ids), 48)


def test_smollm2_chats():
    import transformers

    folder, messages = hub_model(SMOLLM2), []
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    generator = Generator(folder, max_new_tokens=40)
    generator.start_chat()
    for turn in "What is the capital of France?", "Write a story about it, with an emoji 🗼.":
        messages.append({"role": "user", "content": turn})
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        reply = generator(turn)
        assert reply.ids == reference_choices(folder, tokenizer.encode(text), reply.ids)
        assert reply.text == tokenizer.decode(reply.ids, skip_special_tokens=True)
        messages.append({"role": "assistant", "content": reply.text})
    assert "Paris" in messages[1]["content"]
