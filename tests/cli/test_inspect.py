"""conch inspect"""

import json
import subprocess

import pytest
from support.llm_models import tiny_model
from support.onnx_graphs import SLOW, parse
from support.paths import CONCH, ROOT

MODELS = ROOT / "examples" / "models"


def inspect(*words):
    """The JSON, after checking that the text says the same."""
    command = [CONCH, "inspect", "--device=cpu", *words]
    text = subprocess.check_output(command, text=True)
    found = json.loads(subprocess.check_output([*command, "--json"]))
    for part in ("model", "details", "parameters"):
        for name, value in found[part].items():
            assert f"  {name:<30}  {value}\n" in text
    for tensor in found["inputs"] + found["outputs"]:
        assert f"  {tensor['name']:<30}  {tensor['datatype']}" in text
    return found


@pytest.mark.parametrize("folder", sorted(MODELS.iterdir()), ids=lambda folder: folder.name)
def test_every_example_has_its_size_tensors_and_method(folder):
    found = inspect(folder)
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert found["model"]["bytes"] == sum(file.stat().st_size for file in files)
    assert found["inputs"] and found["outputs"] and found["details"]["method"]


def test_a_forest():
    found = inspect("iris", f"--model-repository={MODELS}", "--set=max_rounds=2")
    assert (found["details"]["format"], found["details"]["trees"]) == ("XGBoost JSON", "6")
    assert found["details"]["method"].startswith("rank walk for 1 row")
    assert found["inputs"] == [{"name": "input__0", "datatype": "FP32", "shape": [-1, 4]}]
    assert (found["features"][0], found["parameters"]["max_rounds"]) == ("sepal_length", "2")


def test_parameters_are_those_in_effect():
    assert inspect(MODELS / "pixel")["parameters"]["min_hits"] == "4"
    assert inspect(MODELS / "pixel", "--set=min_hits=3")["parameters"]["min_hits"] == "3"
    assert (
        inspect(MODELS / "ecal_simulated")["details"]["conditions from files"] == "channel_status"
    )


def test_a_graph_and_a_language_model(tmp_path):
    (tmp_path / "graph.onnx").write_bytes(parse(SLOW).SerializeToString())
    assert inspect(tmp_path / "graph.onnx")["details"]["method"].startswith("ONNX Runtime 1.")
    details = inspect(tiny_model().write_gguf(tmp_path / "m.gguf"))["details"]
    assert (details["method"], details["architecture"]) == ("STATEFUL, on conch's decoder", "llama")


def test_a_models_text_cannot_drive_the_terminal():
    done = subprocess.run(
        [CONCH, "inspect", MODELS / "iris", "--set=a=\x1b[2J"], capture_output=True
    )
    assert b"\\x1b[2J" in done.stdout and b"\x1b" not in done.stdout
