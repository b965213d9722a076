"""What each stage asks of ONNX Runtime, seen through tests/ort/spy_tool.c."""

import pytest
from support.llm_logits import Refused, in_pieces, run_steps
from support.paths import BUILD


@pytest.fixture
def spy(own_folder, monkeypatch):
    """Runs steps, and gives the calls for the generate model, for prefill, and after the load."""
    log = own_folder.parent / "calls.txt"
    monkeypatch.setenv("CONCH_ONNXRUNTIME", str(BUILD / "tests/libort_spy.so"))
    monkeypatch.setenv("SPY_LIBRARY", str(BUILD / "onnxruntime/libonnxruntime.so.1"))
    monkeypatch.setenv("SPY_LOG", str(log))
    monkeypatch.setenv("SPY_GPU", "1")

    def run(*options, ends=(5,)):
        log.unlink(missing_ok=True)
        logits = run_steps(own_folder, in_pieces([1] * 200, ends), *options, threads=3)
        _, generate, rest = log.read_text().split("CreateSessionOptions\n")
        prefill, run, later = rest.partition("\nRun\n")
        return generate.splitlines(), prefill.splitlines(), (run + later).split(), logits.tolist()

    return run


@pytest.mark.parametrize(
    "options, levels",
    [
        ([], (1, 2)),
        (["GENERATE_HINT=BEST_PERF"], (2, 2)),
        (["PREFILL_CONFIG={}"], (1, 99)),
        (["++GENERATE_CONFIG=THREADS=1"], (1, 2)),
        (["GENERATE_CONFIG=OPTIMIZATION_LEVEL=none"], (0, 2)),
    ],
)
def test_hints_choose_defaults_and_configs_replace_them(spy, options, levels):
    for calls, level in zip(spy("MAX_PROMPT_LEN=64", *options), levels, strict=False):
        assert f"SetSessionGraphOptimizationLevel {level}" in calls


def test_each_stage_has_its_own_threads_entries_and_providers(spy):
    generate, prefill, *_ = spy(
        "MAX_PROMPT_LEN=64",
        "GENERATE_CONFIG=THREADS=2,session.disable_prepacking=1",
        'PREFILL_CONFIG={"EXECUTION_PROVIDER": "tensorrt+cuda", "CUDA.device_id": 3}',
    )
    entry = "AddSessionConfigEntry session.disable_prepacking=1"
    assert {"SetIntraOpNumThreads 2", entry} <= set(generate)
    assert {"SetIntraOpNumThreads 3", "UpdateCUDAProviderOptions device_id=3"} <= set(prefill)
    assert entry not in prefill and not any("Provider" in call for call in generate)
    assert [call.split("_")[1] for call in prefill if call.endswith("_V2")] == ["TensorRT", "CUDA"]


def test_names_may_be_in_any_case_and_the_later_wins(spy):
    generate, *_ = spy(
        "MAX_PROMPT_LEN=64",
        "threads=2",
        "Optimization_Level=NONE",
        "MEMORY_LIMIT_BYTES=1000000000",
        "EXECUTION_PROVIDER=TensorRT",
        "execution_provider=CUDA",
    )
    assert {"SetIntraOpNumThreads 2", "SetSessionGraphOptimizationLevel 0"} <= set(generate)
    assert [call.split("_")[1] for call in generate if call.endswith("_V2")] == ["CUDA"]


@pytest.mark.parametrize(
    "exported", ["EXECUTION_PROVIDER=CPU", "GENERATE_CONFIG=EXECUTION_PROVIDER=CUDA"]
)
def test_one_blob_says_which_of_its_stages_are_for_a_provider(spy, own_folder, exported):
    place = f"BLOB_PATH={own_folder}/both.blob"
    spy(place, "EXPORT_BLOB=YES", "MAX_PROMPT_LEN=64", exported)
    with pytest.raises(Refused, match=r"both.blob: was made for another CPU .* for generate"):
        spy(place, "PREFILL_CONFIG=EXECUTION_PROVIDER=CUDA")


@pytest.mark.parametrize("in_one", [False, True])
def test_blobs_for_a_provider_are_left_for_it_to_optimise(spy, own_folder, in_one):
    place = f"BLOB_PATH={own_folder}/both.blob" if in_one else "USE_BLOBS=YES"
    options = [place, "PREFILL_CONFIG=EXECUTION_PROVIDER=CUDA"]
    *stages, _, logits = spy("EXPORT_BLOB=YES", "MAX_PROMPT_LEN=64", *options)
    saves = [any(call.startswith("SetOptimizedModel") for call in calls) for calls in stages]
    assert saves == [True, False]
    generate, prefill, _, again = spy(*options)
    assert "SetSessionGraphOptimizationLevel 0" in generate
    assert "SetSessionGraphOptimizationLevel 99" in prefill
    assert again == logits


def test_steps_only_run_what_was_bound_at_the_load(spy):
    ends = [64, 68, 73, 74]  # a chunk, few enough for the generate model, one more, and a token
    later = spy("MAX_PROMPT_LEN=128", "PREFILL_CHUNK_SIZE=64", ends=ends)[2]
    assert [call for call in later if not call.startswith("Release")] == ["Run"] * (1 + 4 + 1 + 1)


@pytest.mark.parametrize(
    "option, runs",
    [("PREFILL_HINT=DYNAMIC", 4), ("PREFILL_HINT=STATIC", 1), ("EXECUTION_PROVIDER=CUDA", 1)],
)
def test_a_short_prompt_avoids_padding_only_on_the_cpu(spy, option, runs):
    assert spy("MAX_PROMPT_LEN=64", option, ends=[4])[2].count("Run") == runs
