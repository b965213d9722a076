"""The public generator: replies, settings, options, streams and chats."""

import json
import subprocess
from collections import Counter

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import chisquare
from support.generator import CANCEL, STOP, ConchError, Generator
from support.llm_logits import logits_of
from support.llm_models import EOS, WORDS, tiny_model
from support.paths import BUILD
from tokenizers import Tokenizer

PROMPT = list(b"Once upon a time")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_model().write_folder(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def tokenizer(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


@pytest.fixture
def generator(folder):
    return Generator(folder, max_new_tokens=24, ignore_eos=True)


def logits_behind(folder, reply):
    return logits_of(folder, PROMPT + reply.ids[:-1])[len(PROMPT) - 1 :].astype(float)


def test_a_greedy_reply_with_its_text_and_scores(generator, folder, tokenizer):
    reply = generator(PROMPT, max_new_tokens=200)
    logits = logits_behind(folder, reply)
    assert reply.ids == logits.argmax(1).tolist()
    assert (len(reply.ids), reply.reason) == (200, "length")
    assert reply.text == tokenizer.decode(reply.ids)
    np.testing.assert_allclose(reply.scores, log_softmax(logits, 1).max(1), atol=1e-5)
    assert generator(PROMPT, return_log_probs="NO").scores is None


def chat_ids(tokenizer, *messages):
    turns = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in messages)
    return tokenizer.encode(f"{turns}<|im_start|>assistant\n").ids


def test_text_gets_the_template_unless_that_is_turned_off(generator, tokenizer):
    assert generator("the hé") == generator(chat_ids(tokenizer, ("user", "the hé")))
    raw = generator("the hé", apply_chat_template=False)
    assert raw == generator(tokenizer.encode("the hé").ids)


def test_penalties(generator, folder):
    penalties = {"repetition_penalty": 1.3, "presence_penalty": 0.4, "frequency_penalty": -0.7}
    reply = generator(PROMPT, max_new_tokens=100, **penalties)
    for place, logits in enumerate(logits_behind(folder, reply)):
        seen = list({*PROMPT, *reply.ids[:place]})
        logits[seen] *= np.where(logits[seen] > 0, 1 / 1.3, 1.3)
        for token, count in Counter(reply.ids[:place]).items():
            logits[token] -= 0.4 - 0.7 * count
        assert reply.ids[place] == logits.argmax()
    assert reply.ids != generator(PROMPT, max_new_tokens=100).ids


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.7, "top_k": 3},
        {"temperature": 1.5, "top_k": 30, "top_p": 0.6},
        {"top_p": 0.5},
        {"min_p": 0.2, "top_p": 0.9},
    ],
    ids=str,
)
def test_draws_follow_the_distribution(generator, folder, settings):
    logits = logits_of(folder, PROMPT)[-1].astype(float)
    order = np.argsort(-logits)[: settings.get("top_k")]
    shares = softmax(logits[order] / settings.get("temperature", 1))
    shares = shares[shares >= settings.get("min_p", 0) * shares[0]]
    shares = shares[np.cumsum(shares) - shares < settings.get("top_p", 1) * shares.sum()]
    drawn = Counter(
        generator(PROMPT, max_new_tokens=1, seed=seed, **settings).ids[0] for seed in range(2000)
    )
    kept = order[: len(shares)].tolist()
    assert set(drawn) == set(kept) and len(kept) > 2
    assert chisquare([drawn[token] for token in kept], 2000 * shares / shares.sum()).pvalue > 1e-3


def test_a_seed_repeats_a_sample(generator):
    first, again, other = (generator(PROMPT, do_sample=True, rng_seed=s) for s in (7, 7, 8))
    assert first == again != other
    assert generator(PROMPT, temperature=0) == generator(PROMPT)


def test_stop_tokens_and_lengths(folder):
    generator = Generator(folder)
    whole = generator(PROMPT, max_new_tokens=24, ignore_eos=True).ids
    token = whole[9]
    end = whole.index(token) + 1
    stopped = generator(PROMPT, stop_token_ids=[EOS, token], max_new_tokens=end)
    assert (stopped.ids, stopped.reason) == (whole[:end], "stop")
    assert stopped.text == generator(PROMPT, max_new_tokens=end - 1).text
    assert token not in generator(PROMPT, eos_token_id=token, min_new_tokens=20).ids[:20]
    assert generator(PROMPT, max_length=len(PROMPT) + 3).ids == whole[:3]


@pytest.mark.parametrize("seed", range(20))
def test_streams_add_up_and_stop_strings_cut_at_the_byte(generator, seed):
    settings = {"temperature": 3, "seed": seed, "max_new_tokens": 80}
    whole = generator(PROMPT, **settings).text
    stop = whole[30 + seed % 3 : 33]
    stops = json.dumps([whole[5:8] + "never", stop])
    for keeps in False, True:
        pieces = []
        generator.stream_to(pieces.append)
        reply = generator(PROMPT, stop=stops, include_stop_str_in_output=keeps, **settings)
        assert reply.text == whole[: whole.index(stop) + keeps * len(stop)]
        assert "".join(piece.decode() for piece in pieces) == reply.text
        assert reply.reason == "stop"


@pytest.mark.parametrize(("answer", "reason"), [(STOP, "stop"), (CANCEL, "cancel")])
def test_a_stream_can_end_the_reply(generator, answer, reason):
    whole, pieces = generator(PROMPT), []
    generator.stream_to(lambda piece: pieces.append(piece) or (len(pieces) == 5) * answer)
    reply = generator(PROMPT)
    assert (reply.ids, reply.reason) == (whole.ids[:5], reason)
    assert reply.text == b"".join(pieces).decode()


@pytest.mark.parametrize("length", [1, 2, 31, 32, 33, 63, 64, 65, 127, 128])
def test_a_full_cache_ends_the_reply_whatever_the_chunks(folder, length):
    prompt = (PROMPT * 8)[:length]
    sizes = {"MAX_PROMPT_LEN": 100, "MIN_RESPONSE_LEN": 1, "ignore_eos": True, "max_tokens": 999}
    reply = Generator(folder, NPUW_LLM_PREFILL_CHUNK_SIZE=32, **sizes)(prompt)
    assert (len(reply.ids), reply.reason) == (128 + 64 - length + 1, "length")
    assert reply == Generator(folder, PREFILL_HINT="STATIC", THREADS=3, **sizes)(prompt)


def test_defaults_shrink_to_fit_a_model_and_explicit_values_do_not(tmp_path):
    folder = tiny_model("gpt2", n_positions=256).write_folder(tmp_path)
    generator = Generator(folder, ignore_eos=True, max_tokens=999)
    assert len(generator([1]).ids) == 256
    with pytest.raises(ConchError, match="129 tokens, but MAX_PROMPT_LEN is 128"):
        generator([1] * 129)
    with pytest.raises(ConchError, match="MAX_PROMPT_LEN is 257.*the model has 256"):
        Generator(folder, MAX_PROMPT_LEN=257)


@pytest.mark.parametrize(
    ("prompt", "settings", "message"),
    [
        ("", {}, "the prompt is empty"),
        ([], {}, "the prompt is empty"),
        ([1] * 1025, {}, "the prompt has 1025 tokens, but MAX_PROMPT_LEN is 1024"),
        ("x" * 2**20, {}, r"at least \d+ tokens, but MAX_PROMPT_LEN is 1024"),
        (b"ab\xff", {}, "not valid UTF-8 at byte 2"),
        ([1, 271], {}, "token 1 of the prompt is 271, but the model's ids are from 0 to 270"),
        ([-1], {}, "token 0 of the prompt is -1"),
        (PROMPT, {"max_new_tokens": 0}, "max_new_tokens: '0'"),
        (PROMPT, {"min_new_tokens": 25}, "min_new_tokens is 25, but max_new_tokens is 24"),
        (PROMPT, {"top_p": "nan"}, "top_p: 'nan' is not a number above 0 and at most 1"),
        (PROMPT, {"num_beams": 4}, "num_beams: '4' is not supported"),
        (PROMPT, {"temprature": 1}, "temprature.*temperature"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_call_is_refused_and_the_next_works(generator, prompt, settings, message):
    expected = generator(PROMPT)
    with pytest.raises(ConchError, match=message):
        generator(prompt, **settings)
    assert generator(PROMPT) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"NPU_PIPELINE": "BOTH"}, "NPU_PIPELINE: 'BOTH'.*STATEFUL.*STATELESS"),
        ({"STATIC_PIPELINE": "STATELESS"}, "(?i)onnx"),
        ({"MAX_PROMPT_LEN": -1}, "MAX_PROMPT_LEN: '-1'"),
        ({"MIN_RESPONSE_LEN": 1.5}, "MIN_RESPONSE_LEN: '1.5'"),
        ({"MAX_PROMT_LEN": 64}, "MAX_PROMT_LEN.*MAX_PROMPT_LEN"),
        ({"PREFILL_CHUNK_SIZE": 48}, "must be a power of two"),
        ({"GENERATE_HINT": "BEST_PERF", "GENERATE_CONFIG": "{}"}, "give one of them"),
        ({"PREFILL_CONFIG": "THREADS=0"}, "THREADS is '0'"),
        ({"USE_BLOBS": "perhaps"}, "USE_BLOBS: 'perhaps'"),
        ({"USE_BLOBS": "YES"}, "stateful.blob"),
        ({"USE_BLOBS": "YES", "MAX_PROMPT_LEN": 64}, "the blob has its own"),
        ({"EXPORT_BLOB": "YES", "BLOB_PATH": "x.bin"}, r"must end in \.blob"),
        ({"pad_token_id": 271}, "pad_token_id is 271, but the model has 271 tokens"),
        ({"WEIGHTS": "q3"}, "WEIGHTS: 'q3'"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(folder, options, message):
    with pytest.raises(ConchError, match=message):
        Generator(folder, **options)


def test_a_model_in_memory(generator, folder):
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert Generator(files, GENERATE_HINT="BEST_PERF")("Hi", max_tokens=24) == generator("Hi")
    with pytest.raises(ConchError, match="blobs cannot be used with a model .* in memory"):
        Generator(files, USE_BLOBS="YES")


def test_files_may_change_once_they_are_loaded(tmp_path):
    path = tiny_model().write_gguf(tmp_path / "model.gguf", "Q8_0")
    expected, generator = Generator(path)("Hi", max_tokens=9), Generator(path)
    path.write_bytes(b"")
    assert generator("Hi", max_tokens=9) == expected


def test_nan_logits_fail_one_reply_only(tmp_path):
    model = tiny_model()
    model.tensors["model.embed_tokens.weight"][len(WORDS) - 1, 3] = np.nan
    generator = Generator(model.write_folder(tmp_path), max_tokens=3)
    expected = generator(PROMPT)
    with pytest.raises(ConchError, match="NaN"):
        generator([*PROMPT, len(WORDS) - 1, *PROMPT])
    assert generator(PROMPT) == expected


def test_a_default_temperature_of_0_holds_until_a_call_gives_another(generator, tmp_path):
    cold = Generator(tiny_model().write_folder(tmp_path), temperature=0)

    def ids(asked, **settings):
        return asked(PROMPT, max_tokens=20, ignore_eos=True, seed=1, **settings).ids

    assert ids(cold, top_k=50) == ids(generator) != ids(generator, top_k=50)
    assert ids(cold, do_sample=True) == ids(generator, do_sample=True)
    assert ids(cold, temperature=2) == ids(generator, temperature=2)


def test_the_models_own_defaults_apply_and_the_unsupported_are_warned_of(generator, tmp_path):
    folder = tiny_model().write_folder(tmp_path)
    defaults = {"do_sample": True, "temperature": 2.0, "max_new_tokens": 7, "num_beams": 3}
    (folder / "generation_config.json").write_text(json.dumps(defaults))
    sampling = Generator(folder)
    assert sampling(PROMPT) == generator(PROMPT, temperature=2, max_tokens=7)
    assert "num_beams is not supported" in sampling.warnings()
    assert generator.warnings() == ""


def test_a_chat_reuses_the_cache_and_forgets_refused_and_cancelled_turns(folder, tokenizer):
    chat, alone = (Generator(folder, max_tokens=8, ignore_eos=True) for _ in range(2))
    history, last_prompt = [("system", "Be brief.")], []
    chat.start_chat("Be brief.")
    for turn in "One", "Two", "Three":
        history.append(("user", turn))
        prompt = chat_ids(tokenizer, *history)
        chat.take_metrics()
        reply, metrics = chat(turn), chat.take_metrics()
        assert reply == alone(prompt)
        assert (metrics["prompt_tokens"], metrics["reply_tokens"]) == (len(prompt), 8)
        assert metrics["reused_tokens"] >= len(last_prompt)
        assert metrics["generate_ms"] > metrics["first_token_ms"] > metrics["template_ms"] > 0
        assert metrics["tokens_per_second"] == pytest.approx(1000 / metrics["token_ms"])
        history.append(("assistant", reply.text))
        last_prompt = prompt
        with pytest.raises(ConchError, match="MAX_PROMPT_LEN"):
            chat("x" * 2000)
        chat.stream_to(lambda piece: CANCEL)
        assert chat("Never mind").reason == "cancel"
        chat.stream_to(None)
    chat.finish_chat()
    assert chat("One") == alone("One")


@pytest.mark.parametrize(
    ("template", "message"),
    [(None, "has no chat template"), ("{% include 'other' %}", "the chat template.*include")],
)
def test_without_a_usable_template_a_model_only_continues_text(tmp_path, template, message):
    model = tiny_model()
    model.chat_template = template
    generator = Generator(model.write_folder(tmp_path), max_tokens=3)
    with pytest.raises(ConchError, match=message):
        generator.start_chat()
    assert generator("abc", apply_chat_template=False) == generator(list(b"abc"))


def test_the_example(generator, folder):
    command = [BUILD / "tests" / "generate_example_ask", folder, "Why?", "max_new_tokens=24"]
    assert subprocess.check_output(command).decode() == f"{generator('Why?').text}\n[24 tokens]\n"
