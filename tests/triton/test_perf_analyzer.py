"""NVIDIA's perf_analyzer, which is built on their C++ client, completes against both ports."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.certificates import make_identities
from support.paths import CONCH_WITH_PROBE, ROOT, unavailable
from support.server import Server, probe_config

pytestmark = pytest.mark.full

FOLDER = ROOT / "build" / "perf-analyzer"
PROGRAM = FOLDER / "bin" / "perf_analyzer"
ENVIRONMENT = os.environ | {"LD_LIBRARY_PATH": str(FOLDER / "nvidia" / "cuda_runtime" / "lib")}
IRIS = ROOT / "examples" / "models" / "iris"
SEQUENCES = """sequence_batching { max_sequence_idle_microseconds: 60000000
  state { input_name: "STATE" output_name: "OUT" data_type: TYPE_INT32 dims: 3 } }"""
CHAIN = """platform: "ensemble" max_batch_size: 8
input { name: "x" data_type: TYPE_FP32 dims: 4 }
output { name: "y" data_type: TYPE_FP32 dims: 3 }
ensemble_scheduling { step { model_name: "forest" model_version: -1
  input_map { key: "input__0" value: "x" } output_map { key: "output__0" value: "y" } } }"""
FLAGS = ["--cache-config=local,size=1048576"]
MODELS = {
    "forest": {name: IRIS / name for name in ("config.pbtxt", "1/xgboost.json")},
    "strings": probe_config(data_type="TYPE_STRING", dims="3", max_batch_size=8),
    "sequence": probe_config(dims="3", max_batch_size=8, extra=SEQUENCES),
    "chain": CHAIN,
    "cached": probe_config(dims="3", max_batch_size=8, extra="response_cache { enable: true }"),
    "decoupled": probe_config(dims="3", max_batch_size=8, mode="stream"),
}


def run(*command):
    command = (ROOT / "scripts" / "with-packages.sh", *command)
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=240)


def require(*command):
    done = run(*command)
    if done.returncode:
        unavailable(f"perf_analyzer cannot be set up here: {done.stderr[-500:]}")


@pytest.fixture(scope="module", autouse=True)
def installed():
    if not PROGRAM.exists():
        pins = Path(__file__).with_name("perf-analyzer.txt")
        options = ["--no-deps", "--only-binary=:all:", "--platform=manylinux1_x86_64", "--upgrade"]
        require(sys.executable, "-m", "pip", "install", *options, "--target", FOLDER, "-r", pins)
    if "libb64" in run(PROGRAM, "--version").stderr:
        require(ROOT / "scripts" / "install-packages.sh", "libb64-0d")
    require(PROGRAM, "--version")


def measure(folder, model, protocol, url, *options):
    report = folder / "report.csv"
    done = run(
        *[PROGRAM, "-m", model, "-i", protocol, "-u", url, "-f", report],
        *["--concurrency-range=2", "--measurement-interval=300", "--stability-percentage=999"],
        *options,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    [row] = csv.DictReader(report.read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0


@pytest.mark.parametrize(
    ("protocol", "model", "options"),
    [
        ("http", "forest", ""),
        ("http", "forest", "--async -b 4"),
        ("http", "forest", "--input-tensor-format json --output-tensor-format json"),
        ("http", "strings", "--string-length 20"),
        ("http", "forest", "--shared-memory system"),
        ("grpc", "forest", ""),
        ("grpc", "forest", "--shared-memory system --async -b 4"),
        ("grpc", "forest", "--async -b 4 --grpc-compression-algorithm gzip"),
        ("grpc", "forest", "--async --streaming"),
        ("grpc", "decoupled", "--async --streaming"),
        ("http", "sequence", "--sync --sequence-length 5"),
        ("grpc", "sequence", "--async --streaming"),
        ("http", "chain", ""),
        ("grpc", "cached", ""),
    ],
)
def test_completes(server, grpc_client, tmp_path, protocol, model, options):
    def counts():
        stats = grpc_client.get_inference_statistics(model).model_stats[0].inference_stats
        return stats.success.count, stats.fail.count

    successes, failures = counts()
    measure(tmp_path, model, protocol, getattr(server, protocol), *options.split())
    assert counts()[0] > successes and counts()[1] == failures


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_mutual_tls(tmp_path, protocol):
    ids = make_identities(tmp_path)
    files = ids.root.certificate, ids.client.certificate, ids.client.key
    if protocol == "grpc":
        scheme, options = "", ["--ssl-grpc-use-ssl"]
        names = "root-certifications", "certificate-chain", "private-key"
        options += [f"--ssl-grpc-{n}-file={f}" for n, f in zip(names, files, strict=True)]
    else:
        scheme, names = "https://", ("ca-certificates", "client-certificate", "private-key")
        options = [f"--ssl-https-{n}-file={f}" for n, f in zip(names, files, strict=True)]
    with Server(MODELS, *ids.server.flags(ids.root), program=CONCH_WITH_PROBE) as secure:
        measure(tmp_path, "forest", protocol, scheme + getattr(secure, protocol), *options)
