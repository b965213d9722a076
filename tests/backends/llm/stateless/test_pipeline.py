"""The pinned, padded and chunked models give what the graph gives when it is run as it is."""

import subprocess

import numpy as np
import onnx
import pytest
from support.generator import ConchError, Generator
from support.llm_logits import in_pieces, logits_of, run_steps
from support.llm_models import TOKENS, tiny_model
from support.llm_onnx import decoder_graph, plain_logits, write_onnx_folder
from support.paths import BUILD

IDS = np.random.default_rng(0).integers(len(TOKENS), size=192).tolist()
SIZES = ["MAX_PROMPT_LEN=128", "MIN_RESPONSE_LEN=64"]
CHUNKED = [*SIZES, "PREFILL_CHUNK_SIZE=32"]
SMALL = {"MAX_PROMPT_LEN": 128, "MIN_RESPONSE_LEN": 64, "ignore_eos": True, "max_new_tokens": 999}
ENDS = [31, 63, 64, 96, 97, 100, 128, 129, 130]


def assert_close(found, expected, tolerance=2e-4):
    assert len(set(expected.argmax(1))) > 1
    np.testing.assert_allclose(found, expected, atol=tolerance * expected.std())


def assert_runs_like(folder, expected, *options, tolerance=2e-4):
    found = run_steps(folder, in_pieces(IDS, ENDS), *CHUNKED, *options)
    assert_close(found, expected[np.array(ENDS) - 1], tolerance)


@pytest.fixture(scope="module")
def expected(llama_folder):
    return plain_logits(llama_folder, IDS)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "qwen2"])
def test_both_pipelines_agree_up_to_the_last_position(architecture, tmp_path):
    model = tiny_model(architecture)
    folder = model.write_folder(tmp_path)
    onnx.save(decoder_graph(model), folder / "model.onnx")
    expected = plain_logits(folder, IDS)
    assert_close(logits_of(folder, IDS, *SIZES, "PIPELINE=STATEFUL"), expected)
    assert_close(logits_of(folder, IDS, *SIZES, "NPU_PIPELINE=STATELESS"), expected)
    assert_runs_like(folder, expected, "STATIC_PIPELINE=STATELESS")


@pytest.mark.parametrize(
    "options",
    [{}, {"PREFILL_HINT": "STATIC"}, *({"PREFILL_CHUNK_SIZE": size} for size in (1, 32, 64))],
    ids=str,
)
def test_prompts_on_either_side_of_every_boundary(llama_folder, options):
    generator = Generator(llama_folder, **SMALL, **options)
    for length in 1, 2, 3, 8, 9, 31, 32, 33, 63, 64, 65, 95, 96, 97, 127, 128:
        prompt = [length, *IDS[1:length]]  # so that none is in the cache
        reply = generator(prompt, max_new_tokens=3)
        logits = plain_logits(llama_folder, prompt + reply.ids[:-1])[length - 1 :]
        assert reply.ids == logits.argmax(1).tolist()
        scores = logits.max(1) - np.log(np.exp(logits).sum(1))
        np.testing.assert_allclose(reply.scores, scores, atol=1e-4)
    with pytest.raises(ConchError, match=r"129.*(128.*MAX_PROMPT_LEN|MAX_PROMPT_LEN.*128)"):
        generator(IDS[:129])


@pytest.mark.parametrize("reserved, prompt", [(64, 1), (64, 128), (0, 126), (0, 127), (0, 128)])
def test_a_full_cache_ends_the_reply(llama_folder, reserved, prompt):
    generator = Generator(llama_folder, **SMALL | {"MIN_RESPONSE_LEN": reserved})
    reply = generator(IDS[:prompt])
    assert (len(reply.ids), reply.reason) == (128 + reserved - prompt + 1, "length")
    logits = plain_logits(llama_folder, IDS[:prompt] + reply.ids[:-1])
    assert reply.ids == logits[prompt - 1 :].argmax(1).tolist()
    assert generator(IDS[:prompt]).ids == reply.ids


@pytest.mark.parametrize("chunk", [32, 128])
def test_slots_that_are_cut_and_continued_at_random(llama_folder, expected, chunk):
    random, held, steps, rows = np.random.default_rng(chunk), [0] * 3, [], []
    for _ in range(60):
        steps.append([])
        for index, slot in enumerate(random.permutation(3)[: random.integers(1, 4)]):
            start = held[slot] if random.random() < 0.8 else random.integers(held[slot] + 1)
            count = 1 if index else min(random.choice([2, 3, 9, 31, chunk]), 128 - start)
            held[slot] = start + max(count, 1)
            steps[-1].append((slot, start, IDS[start : held[slot]]))
            rows.append(held[slot] - 1)
    options = [*SIZES, f"PREFILL_CHUNK_SIZE={chunk}", "SLOTS=3"]
    assert_close(run_steps(llama_folder, steps, *options, threads=2), expected[rows])


def test_a_nan_does_not_outlast_its_prompt(tmp_path, expected):
    model, spoiled = tiny_model(), min(set(range(1, 200)) - set(IDS))
    model.tensors["model.embed_tokens.weight"][spoiled] = np.nan
    steps = [*in_pieces([spoiled] * 65, [32, 64, 65]), *in_pieces(IDS, [5, 20, 21])]
    found = run_steps(write_onnx_folder(model, tmp_path), steps, *CHUNKED)
    assert np.isnan(found[:3]).all()
    assert_close(found[3:], expected[[4, 19, 20]])


def test_chat_equals_the_stateful_pipelines_and_reuses_the_cache(llama_folder, tmp_path):
    options = SMALL | {"MAX_PROMPT_LEN": 256, "max_new_tokens": 4}
    folders = llama_folder, tiny_model().write_folder(tmp_path)
    stateless, stateful = (Generator(folder, **options) for folder in folders)
    for generator in stateless, stateful:
        generator.start_chat("Be brief.")
    for turn in "Hello there", "a", "And what then of the other one?":
        assert stateless(turn).ids == stateful(turn).ids
    assert stateless.take_metrics()["reused_tokens"] > 80


LAYOUTS = {
    "transposed here": ({}, ["OPTIMIZE_V_TENSORS=YES"]),
    "exported transposed": ({"value_axes": (0, 1, 3, 2)}, []),
    "both": ({"value_axes": (0, 1, 3, 2)}, ["OPTIMIZE_V_TENSORS=YES", "NPUW_LLM_SEQ_LEN_DIM=2"]),
    "first qwen": (dict.fromkeys(["key_axes", "value_axes"], (0, 2, 1, 3)), []),
    "chatglm": (
        dict.fromkeys(["key_axes", "value_axes"], (2, 0, 1, 3)),
        ["BATCH_DIM=1", "SEQ_LEN_DIM=0", "OPTIMIZE_V_TENSORS=YES"],
    ),
    "int32": ({"token_type": "int32"}, []),
    "pad": ({}, ["pad_token_id=7"]),
    "hint": ({}, ["GENERATE_HINT=BEST_PERF"]),
    "unoptimised": ({}, ["OPTIMIZATION_LEVEL=NONE", "EXECUTION_PROVIDER=CPU"]),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_and_options_change_nothing(name, tmp_path, expected):
    export, options = LAYOUTS[name]
    assert_runs_like(write_onnx_folder(tiny_model(), tmp_path, **export), expected, *options)


def test_chatglm_has_its_axes_by_default(tmp_path, expected):
    model = tiny_model()
    graph = decoder_graph(model, **LAYOUTS["chatglm"][0])
    model.config["model_type"] = "chatglm"
    assert_runs_like(write_onnx_folder(model, tmp_path, graph), expected)


def test_a_cache_of_halves(tmp_path, expected):
    folder = write_onnx_folder(tiny_model(), tmp_path, cache_type="float16")
    assert_runs_like(folder, expected, "OPTIMIZE_V_TENSORS=YES", tolerance=0.05)


@pytest.mark.parametrize(
    "tail",
    [
        "two = Constant<value = float {2}>() a = Div(head, two) b = Tanh(a) logits = Mul(two, b)",
        "one = Constant<value = int64 {1}>() logits = CumSum(head, one)",
        "one = Constant<value = int64 {1}>() sums = CumSum(head, one) logits = Add(head, sums)",
    ],
    ids=["row by row", "across rows", "both"],
)
def test_whatever_follows_the_last_product_is_kept(tail, tmp_path):
    edits = {"logits = Identity": f"{tail} head = Identity"}
    folder = write_onnx_folder(tiny_model(), tmp_path, edits=edits)
    found = run_steps(folder, [[(0, 0, IDS[:64])]], "MAX_PROMPT_LEN=64")
    np.testing.assert_allclose(found[0], plain_logits(folder, IDS[:64])[-1], atol=1e-3)


def test_prefill_computes_one_row_of_logits(tmp_path):
    folder = write_onnx_folder(tiny_model(vocab_size=16384), tmp_path)
    limit = "PREFILL_CONFIG=memory_limit_bytes=4000000"  # 128 rows would be 8 MB
    found = run_steps(folder, [[(0, 0, IDS[:100])]], *SIZES, limit)
    np.testing.assert_allclose(found[0], plain_logits(folder, IDS[:100])[-1], atol=1e-3)


def test_lengths_shrink_to_fit_positions_and_windows(tmp_path):
    for name, model in {
        "positions": tiny_model("gpt2", n_positions=200),
        "window": tiny_model(sliding_window=200),
    }.items():
        folder = write_onnx_folder(model, tmp_path / name)
        assert len(Generator(folder)(IDS[:100], ignore_eos=True, max_new_tokens=999).ids) == 101
        with pytest.raises(ConchError, match="MAX_PROMPT_LEN is 256.*has 200"):
            Generator(folder, MAX_PROMPT_LEN=256)


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_is_read_once_from_disk_or_memory(tmp_path, llama_folder, one_file):
    reply = Generator(llama_folder, **SMALL)(IDS[:40])
    folder = write_onnx_folder(tiny_model(), tmp_path)
    graph = onnx.load(folder / "model.onnx")
    (folder / "model.onnx").unlink()
    (folder / "onnx").mkdir()
    onnx.save(
        graph,
        folder / "onnx/model.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=one_file,
        location="model.onnx_data",
        size_threshold=0,
    )
    files = [path for path in folder.rglob("*") if path.is_file()]
    buffers = {str(path.relative_to(folder)): path.read_bytes() for path in files}
    sources = folder, folder / "onnx/model.onnx", buffers
    generators = [Generator(source, **SMALL) for source in sources]
    buffers.clear()
    for path in files:
        path.write_bytes(b"")
    assert [generator(IDS[:40]) for generator in generators] == [reply] * 3


def test_initializers_that_are_inputs_or_unused(tmp_path, expected):
    graph = decoder_graph(tiny_model())
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(5000), "unused"))
    for each in graph.graph.initializer:
        port = onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims)
        graph.graph.input.append(port)
    graph.ir_version = 3
    assert_runs_like(write_onnx_folder(tiny_model(), tmp_path, graph), expected)


def test_each_allocation_may_fail_and_warm_steps_make_none(tmp_path):
    folder = write_onnx_folder(tiny_model(num_hidden_layers=1), tmp_path / "model")
    for name in "tokenizer.json", "tokenizer_config.json":
        (folder / name).unlink()
    for options in [*SIZES, "EXPORT_BLOB=YES"], ["USE_BLOBS=YES"]:
        tool = [BUILD / "tests/stateless_memory_tool", folder, *options]
        failures, warm_allocations = map(int, subprocess.check_output(tool).split())
        assert (failures > 20, warm_allocations) == (True, 0)
    assert len(list(folder.glob("*.blob*"))) == 2


def test_a_template_that_runs_out_of_memory_fails_the_load(tmp_path):
    folder = write_onnx_folder(tiny_model(num_hidden_layers=1), tmp_path)
    (folder / "chat_template.jinja").write_text("{{ a }}" * 5000)  # its tree takes several blocks
    subprocess.check_output([BUILD / "tests/stateless_memory_tool", folder, *SIZES])
