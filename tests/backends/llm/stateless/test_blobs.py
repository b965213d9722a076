"""Blobs give the same replies as their model, and are never misread."""

import shutil

import onnx
import pytest
from support.generator import ConchError, Generator
from support.llm_logits import Refused, run_steps
from support.llm_models import tiny_model
from support.llm_onnx import decoder_graph

SIZES = {"MAX_PROMPT_LEN": 128, "MIN_RESPONSE_LEN": 64, "PREFILL_CHUNK_SIZE": 32}


def answer(folder, **options):
    return Generator(folder, **options)(list(range(100)), ignore_eos=True, max_new_tokens=999)


def export(folder, **options):
    return answer(folder, **SIZES | {"EXPORT_BLOB": "YES"} | options)


@pytest.mark.parametrize(
    "places, names",
    [
        ({"USE_BLOBS": "YES"}, {"prefill.blob", "generate.blob"}),
        ({"BLOB_PATH": "{}/both.blob"}, {"both.blob"}),
        (
            {"++PREFILL_CONFIG": "BLOB_PATH={}/p.blob", "++GENERATE_CONFIG": "BLOB_PATH={}/g.blob"},
            {"p.blob", "g.blob"},
        ),
    ],
)
def test_export_and_import_with_and_without_the_graph(own_folder, places, names):
    places = {key: value.format(own_folder) for key, value in places.items()}
    before = set(own_folder.iterdir())
    reply = export(own_folder, OPTIMIZE_V_TENSORS="YES", **places)
    assert {path.name for path in set(own_folder.iterdir()) - before} == names
    assert (reply.ids, len(reply.ids)) == (answer(own_folder, **SIZES).ids, 93)
    assert answer(own_folder, **places) == reply
    (own_folder / "model.onnx").unlink()
    assert answer(own_folder, PIPELINE="STATELESS", **places) == reply


def test_stage_blobs_choose_the_pipeline(own_folder):
    reply = export(own_folder)
    (own_folder / "model.onnx").unlink()
    assert answer(own_folder, USE_BLOBS="YES") == reply
    warnings = Generator(own_folder, USE_BLOBS="YES", PREFILL_CHUNK_SIZE=64).warnings()
    assert "a blob has its own chunks" in warnings


def refuses(folder, reason, **options):
    with pytest.raises(ConchError, match=reason):
        Generator(folder, **{"PIPELINE": "STATELESS", "USE_BLOBS": "YES"} | options)


def test_blobs_of_another_model(own_folder):
    export(own_folder)
    onnx.save(decoder_graph(tiny_model(seed=1)), own_folder / "model.onnx")
    refuses(own_folder, "generate.blob: was made for another model")
    (own_folder / "model.onnx").unlink()
    tiny_model("gpt2").write_folder(own_folder)
    refuses(own_folder, "generate.blob: was made for another model")


def test_blobs_that_are_no_pair(own_folder):
    export(own_folder, MIN_RESPONSE_LEN=0)
    other = (own_folder / "prefill.blob").read_bytes()
    export(own_folder)
    (own_folder / "prefill.blob").write_bytes(other)
    refuses(own_folder, "prefill.blob and .*generate.blob were made for different models or sizes")
    shutil.copy(own_folder / "generate.blob", own_folder / "prefill.blob")
    refuses(own_folder, "is a blob for STATELESS generate, not for STATELESS prefill")
    (own_folder / "prefill.blob").unlink()
    refuses(own_folder, "prefill.blob: No such file")


def test_a_blob_for_another_processor_or_a_provider(own_folder):
    export(own_folder)
    refuses(own_folder, "another CPU .*not an execution provider", EXECUTION_PROVIDER="CUDA")
    path = own_folder / "generate.blob"
    path.write_bytes(path.read_bytes().replace(b", ORT 1.", b", ORT 0.", 1))
    with pytest.raises(Refused, match=r"another CPU \(.*ORT 0\..*not plain, ORT 1\."):
        run_steps(own_folder, [[(0, 0, [1])]], "USE_BLOBS=YES", level="plain")


def test_damaged_blobs(own_folder):
    path = own_folder / "both.blob"
    export(own_folder, BLOB_PATH=path)
    whole = path.read_bytes()
    for at in [*range(0, 400, 7), len(whole) // 3, len(whole) // 2, len(whole) - 1]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        refuses(own_folder, "both.blob: ", BLOB_PATH=path)
        path.write_bytes(whole[:at])
        refuses(own_folder, "both.blob: is (too|cut) short", BLOB_PATH=path)


def test_a_failed_export_leaves_nothing(own_folder):
    before = set(own_folder.iterdir())
    refuses(own_folder, "'Abacus'", EXPORT_BLOB="YES", PREFILL_CONFIG="EXECUTION_PROVIDER=Abacus")
    refuses(own_folder, "memory_limit_bytes", EXPORT_BLOB="YES", memory_limit_bytes=100)
    refuses(own_folder, "none/a.blob: No such", EXPORT_BLOB=1, BLOB_PATH=own_folder / "none/a.blob")
    assert set(own_folder.iterdir()) == before


def test_options_that_do_not_go_with_blobs(llama_folder):
    refuses(llama_folder, "MAX_PROMPT_LEN cannot be given", MAX_PROMPT_LEN=64)
    refuses(llama_folder, "but not both", BLOB_PATH="a.blob", PREFILL_CONFIG="BLOB_PATH=b.blob")
    refuses({"model.onnx": (llama_folder / "model.onnx").read_bytes()}, "in memory")
