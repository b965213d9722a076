"""Names cannot lead out of the repository, but the operator's links can."""

import json
from urllib.parse import quote

import numpy as np
import pytest
from server.wire import Http2, ask, frame, head, json_request, message, post, probe_server
from support.server import probe_config, write_repository
from tritonclient.grpc import service_pb2

EXPLICIT = "--model-control-mode=explicit"


def load(server, name):
    return ask(server, head("POST", f"/v2/repository/models/{quote(name, safe='')}/load"))


def with_files(labels, sample):
    """A model that reads two files of these names as it loads."""
    warm_up = f"""model_warmup {{ name: "w" batch_size: 1 inputs {{ key: "IN"
        value {{ data_type: TYPE_INT32 dims: 2 input_data_file: "{sample}" }} }} }}"""
    output = 'name: "OUT"'
    return probe_config(extra=warm_up).replace(output, f'{output} label_filename: "{labels}"')


@pytest.fixture
def outside(tmp_path):
    """Sound files, beside the repository `models`."""
    (tmp_path / "labels").write_text("first\nsecond\n")
    (tmp_path / "sample").write_bytes(np.int32([1, 2]).tobytes())
    return write_repository(tmp_path, {"neighbour": probe_config()})


def test_a_models_name_is_never_a_path(outside):
    repository = write_repository(outside / "models", {"echo": probe_config()})
    with probe_server(repository, EXPLICIT) as server, Http2(server) as client:
        for name in "../neighbour", "echo/../../neighbour", str(outside / "neighbour"):
            assert load(server, name).status in (400, 404)
            request = service_pb2.RepositoryModelLoadRequest(model_name=name)
            assert client.call(frame(request), "RepositoryModelLoad").status == 3
            assert ask(server, json_request(quote(name, safe=""), [1])).status in (400, 404)
            assert client.call(frame(message(name, [1]))).status == 5
        assert load(server, "echo").status == 200
    assert server.log.count("successfully loaded") == 1


def test_labels_and_warm_up_files_leave_the_folder_only_by_a_link(outside):
    configs = {
        "linked": with_files("labels", "sample"),
        "relative_labels": with_files("../../labels", "sample"),
        "absolute_labels": with_files(outside / "labels", "sample"),
        "relative_sample": with_files("labels", "../../../sample"),
        "absolute_sample": with_files("labels", outside / "sample"),
    }
    links = {"labels": outside / "labels", "warmup/sample": outside / "sample", "1/.keep": ""}
    models = {name: {"config.pbtxt": config, **links} for name, config in configs.items()}
    with probe_server(write_repository(outside / "models", models), EXPLICIT) as server:
        for name in "relative_labels", "absolute_labels", "relative_sample":
            assert "not in the model's folder" in load(server, name).error
        assert "No such file" in load(server, "absolute_sample").error  # it is sought in warmup/
        assert load(server, "linked").status == 200
        body = {
            "inputs": [{"name": "IN", "datatype": "INT32", "shape": [2], "data": [3, 9]}],
            "outputs": [{"name": "OUT", "parameters": {"classification": 1}}],
        }
        assert ask(server, post("linked", json.dumps(body).encode())).values == ["9:1:second"]
