"""The STATELESS pipeline's greedy tokens against transformers'."""

import pytest
from support.generator import Generator
from support.llm_models import DISTILGPT2, SMOLLM2, hub_model
from support.llm_onnx import convert_folder
from support.llm_oracle import reference_choices

pytestmark = pytest.mark.full

SIZES = {"MAX_PROMPT_LEN": 128, "MIN_RESPONSE_LEN": 64, "PREFILL_CHUNK_SIZE": 32}


@pytest.mark.parametrize("name", [DISTILGPT2, SMOLLM2])
def test_greedy_tokens(name, tmp_path):
    import transformers

    source, text = hub_model(name), "The Large Hadron Collider, near Genève, is " * 3
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    generator = Generator(convert_folder(source, tmp_path), **SIZES)
    (tmp_path / "model.onnx").unlink()  # it is large
    reply = generator(text.strip(), max_new_tokens=32)
    prompt = text.strip()
    if tokenizer.chat_template:
        turn = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)
    ids = tokenizer.encode(prompt)
    assert len(ids) > 32 and len(reply.ids) > 16
    assert reply.ids == reference_choices(source, ids, reply.ids)
