"""`conch run --server` and `conch bench --server`."""

import json
import subprocess

import numpy as np
import pytest
from client.driver import PROTOCOLS, closed_port, url, url_of
from client.peers import echo_message, scripted_grpc
from support import onnx_cases as cases
from support.paths import CONCH, ROOT
from support.server import Server

MODELS = ROOT / "examples" / "models"


def conch(*words, status=0):
    done = subprocess.run([CONCH, *map(str, words)], capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def iris():
    with Server(MODELS) as running:
        yield running


@pytest.fixture
def flowers(tmp_path):
    np.save(tmp_path / "in.npy", np.random.default_rng(1).random((100_000, 4), np.float32) * 8)
    return tmp_path / "in.npy"


def result_of(folder, *words):
    conch("run", *words, "-o", folder / "out.npz")
    return (folder / "out.npz").read_bytes()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_server_gives_the_file_that_a_local_run_does(iris, flowers, tmp_path, protocol):
    local = result_of(tmp_path, MODELS / "iris", flowers)
    assert (
        result_of(tmp_path, "iris", flowers, "--server", url(iris, protocol), "--threads=3")
        == local
    )
    meta = json.loads(str(np.load(tmp_path / "out.npz")["_meta"]))
    assert (len(meta["hash"]), meta["device"]) == (32, "cpu")


def test_a_repository_is_the_fallback(flowers, tmp_path):
    with closed_port() as holder:
        words = ["iris", flowers, "--server", url_of(holder, "grpc")]
        assert "Connection refused" in conch("run", *words, status=2).stderr
        answered = result_of(tmp_path, *words, "--model-repository", MODELS)
    assert answered == result_of(tmp_path, MODELS / "iris", flowers)


def test_ragged_files_keep_their_order(shared_data, tmp_path):
    random = np.random.default_rng(2)
    jets = [cases.make_jets("particlenet_AK4", random, pf=pf, sv=2) for pf in (9, 12, 9, 10, 12)]
    arrays = {name: np.concatenate([jet[name].ravel() for jet in jets]) for name in jets[0]}
    arrays |= {f"{name}.shapes": [jet[name].shape[1:] for jet in jets] for name in jets[0]}
    np.savez(tmp_path / "jets.npz", **arrays)
    values, offsets = np.arange(9, dtype=np.float32), [0, 2, 5, 7, 7, 9]
    np.savez(tmp_path / "rows.npz", **{"INPUT0": values, "INPUT0.offsets": offsets})
    models = cases.stateless_models(shared_data)
    config = models["ragged_io"]["config.pbtxt"]
    models["ragged_io"]["config.pbtxt"] = config.read_text().replace("1000000", "1000")
    with Server({name: models[name] for name in ("particlenet_AK4", "ragged_io")}) as server:
        result_of(tmp_path, "particlenet_AK4", tmp_path / "jets.npz", "--server", server.grpc)
        expected = cases.reference(server.repository / "particlenet_AK4", cases.pad_jets(jets))
        cases.assert_same({"softmax": np.load(tmp_path / "out.npz")["softmax"]}, expected, 1e-5)
        result_of(tmp_path, "ragged_io", tmp_path / "rows.npz", "--server", server.grpc)
    rows = np.load(tmp_path / "out.npz")
    assert (list(rows["OUTPUT0"]), list(rows["OUTPUT0.offsets"])) == (list(values), offsets)


def test_another_server_leaves_the_origin_open_and_must_keep_its_version(tmp_path):
    np.save(tmp_path / "in.npy", np.ones((8, 2), np.int32))
    versions = iter("1112")

    def answer(request, _):
        reply = echo_message(request)
        reply.model_version = next(versions)
        return reply

    with scripted_grpc(answer) as (address, _):
        words = ["echo", tmp_path / "in.npy", "--server", address]
        result_of(tmp_path, *words)
        meta = json.loads(str(np.load(tmp_path / "out.npz")["_meta"]))
        assert (meta["version"], meta["hash"], meta["device"]) == (1, None, None)
        assert "not the one that gave the earlier" in conch("run", *words, status=2).stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["iris", "--device=cpu"], "cannot reach a server"),
        (["iris", "--set=raw_score=true"], "cannot reach a server"),
        (["iris", "--server=ftp://x"], "http:// or https://"),
        (["iris", "--model-repository=a", "--model-repository=b"], "takes one"),
        (["absent"], "unknown model"),
    ],
)
def test_mistakes_are_refused(iris, words, complaint):
    assert complaint in conch("bench", *words, "--server", iris.grpc, status=2).stderr


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_bench_measures_a_server(iris, protocol):
    words = ["iris", "--server", url(iris, protocol), "--batch=5", "--seconds=0.1", "--json"]
    report = json.loads(conch("bench", *words).stdout)
    assert (report["model"], report["version"], report["device"]) == ("iris", 1, "cpu")
    assert report["requests"] > 0 and report["batch"] == 5


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_columns_go_by_name_through_a_server_too(iris, tmp_path, protocol):
    sample = ROOT / "examples" / "iris.csv"
    turned = [",".join(line.split(",")[::-1]) for line in sample.read_text().splitlines()]
    (tmp_path / "turned.csv").write_text("\n".join(turned))
    remote = conch("run", "iris", tmp_path / "turned.csv", "--server", url(iris, protocol))
    assert remote.stdout == conch("run", MODELS / "iris", sample).stdout
