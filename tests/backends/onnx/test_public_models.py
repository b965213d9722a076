"""Triton's and CMS's own models give what ONNX Runtime's Python package gives."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc as grpc
from google.protobuf import text_format
from support import onnx_cases as cases
from support.onnx_graphs import ask
from support.server import Server
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup
from tritonclient.utils import InferenceServerException

AK4 = "particlenet_AK4"


@pytest.fixture(scope="module")
def server(shared_data):
    with Server(cases.stateless_models(shared_data)) as started:
        yield started


@pytest.fixture
def models(shared_data):
    return cases.repository(shared_data)


def test_the_list_has_every_model_without_state(models):
    assert {path.name for path in models.iterdir()} == {*cases.STATELESS, "simple_sequence"}


@pytest.mark.parametrize("name", cases.STATELESS)
def test_served_results_are_onnx_runtimes(server, models, name, way):
    inputs = cases.make_inputs(name, batch=4)
    cases.assert_same(ask(server, name, inputs, way), cases.reference(models / name, inputs))


@pytest.mark.parametrize("name", cases.STATELESS)
def test_results_in_process_are_onnx_runtimes(run, models, name):
    inputs = cases.make_inputs(name, batch=4)
    expected = cases.reference(models / name, inputs)
    results = run(models / name, inputs)
    if name == cases.UNBATCHED:  # a file counts entries, here one
        results = {"OUTPUT": results["OUTPUT"][0]}
    if name == "ragged_io":
        assert results.pop("OUTPUT0.offsets").tolist() == [0, 7, 14, 21, 28]
        results["OUTPUT0"] = results["OUTPUT0"].reshape(4, 7)
    cases.assert_same(results, expected)


def test_a_bare_file_runs_more_rows_than_a_batch_holds(run, models):
    inputs = cases.make_inputs("simple", batch=37)
    results = run(models / "simple/1/model.onnx", inputs)
    cases.assert_same(results, cases.reference(models / "simple", inputs))


def test_an_initializer_keeps_its_value_unless_it_is_sent(server, models, way):
    name = "add_with_initializer"
    inputs = cases.make_inputs(name)
    overridden = ask(server, name, inputs, way)
    del inputs["INITIALIZER"]
    results = ask(server, name, inputs, way)
    cases.assert_same(results, cases.reference(models / name, inputs))
    assert not np.array_equal(results["OUTPUT"], overridden["OUTPUT"])


def test_a_subset_of_outputs(server, way):
    inputs = cases.make_inputs("simple")
    results = ask(server, "simple", inputs, way, outputs=["OUTPUT1"])
    cases.assert_same(results, {"OUTPUT1": inputs["INPUT0"] - inputs["INPUT1"]})


def test_a_missing_config_is_completed_as_triton_does(server, shared_data):
    text = (shared_data / "triton/expected/no_config.completed.pbtxt").read_text()
    expected = text_format.Parse(text, ModelConfig())
    with grpc.InferenceServerClient(server.grpc) as client:
        config = client.get_model_config("no_config").config
    # Triton's was made on a machine with a GPU.
    expected.ClearField("optimization")
    expected.instance_group[0].ClearField("gpus")
    expected.instance_group[0].kind = ModelInstanceGroup.KIND_CPU
    expected.instance_group[0].count = config.instance_group[0].count
    assert config == expected


@pytest.mark.parametrize("name", cases.PARTICLE_GROUPS)
def test_jets_agree_however_they_are_padded_and_batched(server, models, name):
    random = np.random.default_rng(1)
    jets = [cases.make_jets(name, random) for _ in range(8)]
    [(output, padded)] = cases.reference(models / name, cases.pad_jets(jets)).items()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda jet: ask(server, name, jet)[output], jets))
    np.testing.assert_allclose(np.concatenate(results), padded, rtol=0, atol=1e-5)


@pytest.mark.parametrize("counts", [{"pf": 3, "sv": 1}, {"pf": 20, "sv": 0}, {"pf": 0, "sv": 0}])
def test_a_jet_that_the_graph_cannot_take_fails_with_its_reason(server, counts, way):
    jet = cases.make_jets(AK4, np.random.default_rng(2), **counts)
    with pytest.raises(InferenceServerException, match="onnx runtime error .* node"):
        ask(server, AK4, jet, way)


def test_a_huge_jet_meets_the_default_memory_limit(server, models, way):
    random = np.random.default_rng(3)
    particles = 100_000
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    while 4 * particles**2 <= machine / 4:
        particles *= 2
    with pytest.raises(InferenceServerException, match="needs more memory.*memory_limit_bytes"):
        ask(server, AK4, cases.make_jets(AK4, random, pf=particles), way)
    jet = cases.make_jets(AK4, random)
    cases.assert_same(ask(server, AK4, jet, way), cases.reference(models / AK4, jet))


def test_ragged_io_takes_three_lengths_and_an_empty_one_in_one_batch(server, way):
    def batches():
        with grpc.InferenceServerClient(server.grpc) as client:
            return client.get_inference_statistics("ragged_io").model_stats[0].execution_count

    rows = [np.arange(length, dtype=np.float32)[None] + length for length in (2, 4, 1, 0)]
    before = batches()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda row: ask(server, "ragged_io", {"INPUT0": row}, way), rows))
    for result, row in zip(results, rows, strict=True):
        cases.assert_same(result, {"OUTPUT0": row})
    assert batches() == before + 1
