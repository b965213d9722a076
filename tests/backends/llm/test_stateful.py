"""The STATEFUL pipeline gives the same bits however it is run, and from whichever file."""

import gguf
import ml_dtypes
import numpy as np
import pytest
from support.llm_logits import TOOL, in_pieces, logits_of, run_steps
from support.llm_models import ARCHITECTURES, TOKENS, tiny_model

IDS = np.random.default_rng(0).integers(len(TOKENS), size=300).tolist()
SHORT = IDS[:20]
# Sizes that are no whole number of vectors or tiles, and a window shorter than a page of the cache.
ODD = {
    "gpt2": {"n_embd": 60, "n_head": 3, "n_inner": 70},
    "llama": {"hidden_size": 50, "intermediate_size": 75, "head_dim": 10, "mlp_bias": True},
    "qwen2": {"use_sliding_window": True, "sliding_window": 37, "max_window_layers": 1},
    "qwen3": {"num_attention_heads": 7, "num_key_value_heads": 1},
}
CASES = [(name, "") for name in ARCHITECTURES] + [("qwen2", "q8_0"), ("qwen3", "q4_0")]


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request, tmp_path_factory):
    """A model's folder, its options, and its logits with everything at its plainest."""
    architecture, weights = request.param
    folder = tiny_model(architecture, **ODD[architecture]).write_folder(
        tmp_path_factory.mktemp("m")
    )
    options = [f"WEIGHTS={weights}"] if weights else []
    expected = logits_of(folder, IDS, *options, level="plain")
    assert np.isfinite(expected).all() and len(set(expected.argmax(1))) > 20
    return folder, options, expected


def same_bits(found, expected):
    np.testing.assert_array_equal(found.view(np.uint32), expected.view(np.uint32))


@pytest.mark.parametrize("level", ["plain", "avx2", "avx512"])
@pytest.mark.parametrize("threads", [1, 3])
def test_pieces_threads_and_levels_change_nothing(case, level, threads):
    folder, options, expected = case
    for ends in [128, 256, 300], [1, 16, 33, 34, 127, 129, 130, 133, 255, 257, 262, 300]:
        found = run_steps(folder, in_pieces(IDS, ends), *options, threads=threads, level=level)
        same_bits(found, expected[np.array(ends) - 1])


def test_emulated_avx512_changes_nothing(case):
    tool = TOOL.with_name("llm_logits_emulated_tool")
    if not tool.exists():
        pytest.skip("only unsanitized builds for x86-64 have emulated kernels")
    folder, options, expected = case
    ends = [1, 20, 130, 131, 134]
    found = run_steps(folder, in_pieces(IDS, ends), *options, tool=tool)
    same_bits(found, expected[np.array(ends) - 1])


def test_other_slots_change_nothing(case):
    folder, options, expected = case
    random, held, steps, rows = np.random.default_rng(1), [0] * 5, [], []
    for _ in range(40):
        steps.append([])
        for slot in random.permutation(5)[: random.integers(1, 6)]:
            start = held[slot] if random.random() < 0.9 else random.integers(held[slot] + 1)
            held[slot] = min(start + random.choice([1, 1, 2, 25]), len(IDS) - 1)
            if held[slot] == start:
                held[slot], start = 1, 0
            steps[-1].append((slot, start, IDS[start : held[slot]]))
            rows.append(held[slot] - 1)
    same_bits(run_steps(folder, steps, "SLOTS=5", *options, threads=2), expected[rows])


def test_what_a_slot_held_before_changes_nothing(case):
    folder, options, expected = case
    steps = [[(0, 0, IDS[:5] + IDS[:100])], [(0, 5, IDS[5:30])], [(0, 30, IDS[30:31])]]
    same_bits(run_steps(folder, steps, *options)[1:], expected[[29, 30]])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_shards_and_gguf_hold_the_same_model(architecture, tmp_path):
    model = tiny_model(architecture)
    expected = logits_of(model.write_folder(tmp_path / "whole"), SHORT)
    same_bits(logits_of(model.write_folder(tmp_path / "shards", shards=3), SHORT), expected)
    same_bits(logits_of(model.write_gguf(tmp_path / "model.gguf"), SHORT), expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_keep_their_precision(dtype, tmp_path):
    model = tiny_model()
    model.tensors = {name: values.astype(dtype) for name, values in model.tensors.items()}
    same_bits(
        logits_of(model.write_folder(tmp_path / "narrow", dtype), SHORT),
        logits_of(model.write_folder(tmp_path / "wide"), SHORT),
    )


@pytest.mark.parametrize("weights", ["Q8_0", "Q4_0"])
def test_quantising_at_load_equals_a_quantised_file(weights, tmp_path):
    model = tiny_model()
    path = model.write_gguf(tmp_path / "m.gguf", lambda name: weights if "blk" in name else "Q8_0")
    same_bits(
        logits_of(model.write_folder(tmp_path / "m"), SHORT, f"WEIGHTS={weights.lower()}"),
        logits_of(path, SHORT),
    )


def test_a_file_that_mixes_types_is_close_to_its_values_as_floats(tmp_path):
    model = tiny_model("qwen2")
    kinds = {"q": "Q4_1", "k": "Q5_0", "v": "Q8_0", "gate": "Q5_1", "up": "F16", "down": "Q4_0"}
    mixed = model.write_gguf(
        tmp_path / "mixed.gguf", lambda name: kinds.get(name.split("_")[-1][:-7], "BF16")
    )
    floats = {
        tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type)
        for tensor in gguf.GGUFReader(mixed).tensors
    }
    assert len({tensor.tensor_type for tensor in gguf.GGUFReader(mixed).tensors}) == 8
    expected = logits_of(model.write_gguf(tmp_path / "floats.gguf", tensors=floats), SHORT)
    error = logits_of(mixed, SHORT) - expected
    assert 0 < error.std() < 0.03 * expected.std()
