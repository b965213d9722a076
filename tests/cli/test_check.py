"""`conch check`."""

import re
import subprocess

import pytest
from support.onnx_graphs import IDENTITY, model
from support.paths import CONCH
from support.server import PATIENCE, write_repository


def check(*arguments):
    command = [CONCH, "check", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def verdicts(result):
    return dict(re.findall(r"^(\S+)  +(.*)$", result.stdout, re.MULTILINE))


@pytest.fixture
def repository(tmp_path):
    models = {
        "good": model(IDENTITY, 'runtime: "libtriton_onnxruntime.so"'),
        "torch": {"1/model.pt": b"weights"},
        "no_files": {"config.pbtxt": 'backend: "python"'},
        "typo": 'backend: "onnxruntime"\nmax_batch: 1',
        "chain": 'platform: "ensemble" input { name: "x" data_type: TYPE_FP32 dims: 1 } '
        'output { name: "y" data_type: TYPE_FP32 dims: 1 } '
        'ensemble_scheduling { step { model_name: "torch" model_version: -1 '
        'input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }',
    }
    return write_repository(tmp_path, models)


def test_each_model_gets_a_verdict_and_a_reason(repository):
    result = check(repository)
    found = verdicts(result)
    assert result.returncode == 1 and result.stdout.endswith("1 will run, 4 will not.\n")
    assert found["good"] == "runs: onnxruntime, version 1"
    assert found["torch"] == "will not run: conch has no 'pytorch' back end"
    assert found["no_files"] == "will not run: conch has no 'python' back end"
    assert "config.pbtxt: line 2, column 1: unknown field 'max_batch'" in found["typo"]
    assert "'torch'" in found["chain"] and "no 'pytorch' back end" in found["chain"]
    assert "instead: export it with torch.onnx.export" in result.stdout
    assert re.search(r"^good .*\n +warning: .*runtime", result.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("path", "status"),
    [("good", 0), ("good/1/model.onnx", 0), ("good/config.pbtxt", 0), ("torch", 1), ("absent", 2)],
)
def test_one_model_or_one_config(repository, path, status):
    assert check(repository / path).returncode == status


def test_a_versions_folder_is_a_model_as_it_is_to_run(repository):
    assert verdicts(check(repository / "good" / "1")) == {"1": "runs: onnxruntime, version 1"}


def test_a_modifier_that_no_model_takes_is_an_error(repository):
    result = check(repository / "good", "--modifier=gpu")
    assert result.returncode == 2 and "modifier 'gpu' changes nothing" in result.stderr


def test_a_name_cannot_forge_a_line(tmp_path):
    write_repository(tmp_path, {"a\nb  runs": 'backend: "python"'})
    assert "\nb  runs" not in check(tmp_path).stdout


def test_the_public_models_run_and_the_public_configs_are_judged(shared_data):
    result = check(shared_data / "triton" / "models", "--threads=1")
    assert result.returncode == 0 and "9 will run, 0 will not." in result.stdout, result.stdout
    found = verdicts(check(shared_data / "triton" / "configs"))
    assert len(found) == len(list((shared_data / "triton" / "configs").iterdir()))
    assert found["fil_small_cpu.pbtxt"].startswith("may run")
    assert "no 'tensorflow' back end" in found["cms_deepmet.pbtxt"]
    assert [name for name, text in found.items() if ", column " in text] == ["asr_whisper.pbtxt"]
