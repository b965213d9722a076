"""A forest leaves dimensions of 1 out of its answer. Items still have the config's shape."""

import subprocess

import numpy as np
import pytest
from client.driver import Client, url
from support.paths import CONCH, ROOT
from support.server import Server

IRIS = ROOT / "examples" / "models" / "iris"
FLOWERS = np.array([[5.1, 3.5, 1.4, 0.2], [6.7, 3, 5.2, 2.3], [5.7, 2.8, 4.1, 1.3]], np.float32)
SPECIES = np.array([0, 2, 1], np.float32)


def labeller(max_batch_size, input_dims, output_dims):
    config = f"""backend: "fil" max_batch_size: {max_batch_size}
        input {{ name: "input__0" data_type: TYPE_FP32 dims: {input_dims} }}
        output {{ name: "output__0" data_type: TYPE_FP32 dims: {output_dims} }}
        parameters {{ key: "is_classifier" value {{ string_value: "true" }} }}"""
    return {"config.pbtxt": config, "1/xgboost.json": IRIS / "1" / "xgboost.json"}


@pytest.fixture(scope="module")
def server():
    models = {
        "column": labeller(2, [4], [1]),
        "cube": labeller(2, [4], [1, 1]),
        "table": labeller(0, [-1, 4], [-1, 1]),
    }
    with Server(models) as running:
        yield running


@pytest.mark.parametrize("way", ["fallback", "grpc", "http", "grpc shared", "http shared"])
def test_a_forest_with_one_value_a_row_is_answered(server, way):
    options = {"fallback": server.repository}
    if way != "fallback":
        options = {"server": url(server, way[:4]), "threshold": 0 if "shared" in way else 1 << 20}
    for model, shape in [("column", (3, 1)), ("cube", (3, 1, 1)), ("table", (3, 1))]:
        with Client(model, **options) as client:
            inputs = {"input__0": FLOWERS}
            outputs = client.infer([inputs])[0] if model == "table" else client.infer(inputs)
            np.testing.assert_array_equal(outputs["output__0"], SPECIES.reshape(shape), strict=True)
            assert client.warnings == ""


def test_its_file_is_the_same_from_a_server(server, tmp_path):
    np.save(tmp_path / "in.npy", FLOWERS)
    places = {"here": [server.repository / "column"], "there": ["column", "--server", server.grpc]}
    for name, words in places.items():
        command = [CONCH, "run", *words, tmp_path / "in.npy", "-o", tmp_path / f"{name}.npz"]
        subprocess.run(command, check=True, timeout=120)
    assert (tmp_path / "here.npz").read_bytes() == (tmp_path / "there.npz").read_bytes()
