"""Spellings that Triton's launch scripts use, and that its parser takes."""

import subprocess

import pytest
import tritonclient.http
from support.onnx_graphs import IDENTITY, model
from support.paths import CONCH_WITH_PROBE
from support.server import FREE_PORTS, PATIENCE, Server, probe_config, write_repository


@pytest.mark.parametrize(("word", "level"), [("true", 1), ("False", 0), ("3", 3)])
def test_verbosity_is_a_number_or_a_switch(word, level):
    flags = ["--log-verbose=2", "--log-verbose", word]
    with (
        Server({"m": probe_config()}, *flags, program=CONCH_WITH_PROBE) as server,
        tritonclient.http.InferenceServerClient(server.http) as client,
    ):
        assert client.get_log_settings()["log_verbose_level"] == level


@pytest.mark.parametrize(
    "flags", [["--strict-model=true"], ["--disable-auto-complete", "--strict-model-config=false"]]
)
def test_older_names_may_be_shortened_and_undo_nothing(tmp_path, flags):
    (tmp_path / "tritonserver").symlink_to(CONCH_WITH_PROBE)
    repository = write_repository(tmp_path / "models", {"bare": model(IDENTITY)})
    # It stops after the load, before it opens a port.
    command = [tmp_path / "tritonserver", f"--model-st={repository}", "--show-config", *FREE_PORTS]
    result = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1 and "config.pbtxt: No such file" in result.stderr
