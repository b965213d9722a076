"""Inputs for the public ONNX models, and ONNX Runtime's own answers to them.

folder = repository(shared_data) / "particlenet_AK4"
inputs = make_inputs("particlenet_AK4", batch=3)
assert_same(results, reference(folder, inputs))
"""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library is loaded

import onnxruntime

Arrays = dict[str, np.ndarray]

# Per group of each ParticleNet: its features, and the least and most entries that CMS gives it.
PARTICLE_GROUPS = {
    "particlenet_AK4": {"pf": (20, 8, 50), "sv": (11, 1, 5)},
    "particleNetFromMiniAODAK4PuppiForward": {
        "pf": (40, 16, 35),
        "sv": (10, 1, 5),
        "lt": (19, 1, 5),
    },
}
STATELESS = [
    "add_with_initializer",
    "higgsInteractionNet",
    "no_config",
    *PARTICLE_GROUPS,
    "ragged_io",
    "simple",
    "simple_string",
]
# The only one without a batch dimension.
UNBATCHED = "add_with_initializer"


def repository(shared_data: Path) -> Path:
    return shared_data / "triton" / "models"


def stateless_models(shared_data: Path) -> dict[str, dict[str, Path]]:
    """For `Server`: the repository without the model that keeps state."""
    models = {}
    for name in STATELESS:
        folder = repository(shared_data) / name
        files = [path for path in folder.rglob("*") if path.is_file()]
        models[name] = {str(path.relative_to(folder)): path for path in files}
    return models


def make_jets(model: str, random: np.random.Generator, batch: int = 1, **counts: int) -> Arrays:
    """Jets of one shape. `counts` gives a group's entries, such as pf=20; others are drawn."""
    jets = {}
    for group, (features, least, most) in PARTICLE_GROUPS[model].items():
        count = counts.get(group, int(random.integers(least, most + 1)))
        jets[f"{group}_points"] = random.standard_normal((batch, 2, count), np.float32)
        jets[f"{group}_features"] = random.standard_normal((batch, features, count), np.float32)
        jets[f"{group}_mask"] = np.ones((batch, 1, count), np.float32)
    return jets


def pad_jets(jets: Sequence[Arrays]) -> Arrays:
    """One batch, with each group padded with zeros to its longest, as CMS does."""
    padded = {}
    for name in jets[0]:
        longest = max(jet[name].shape[-1] for jet in jets)
        padded[name] = np.concatenate(
            [
                np.pad(jet[name], [(0, 0), (0, 0), (0, longest - jet[name].shape[-1])])
                for jet in jets
            ]
        )
    return padded


def make_inputs(model: str, batch: int = 2, seed: int = 0) -> Arrays:
    """Rectangular inputs. Every batched model takes a `batch` of up to 4."""
    random = np.random.default_rng(seed)
    if model in PARTICLE_GROUPS:
        return make_jets(model, random, batch)
    floats = {
        "add_with_initializer": {"INPUT": (5, 5), "INITIALIZER": (5, 5)},
        "higgsInteractionNet": {"input_cpf": (batch, 30, 60), "input_sv": (batch, 14, 5)},
        "ragged_io": {"INPUT0": (batch, 7)},
    }
    if model in floats:
        shapes = floats[model]
        return {name: random.standard_normal(shapes[name], np.float32) for name in shapes}
    inputs = {
        name: random.integers(-50, 50, (batch, 16), np.int32) for name in ("INPUT0", "INPUT1")
    }
    if model == "simple_string":
        return {name: array.astype(bytes).astype(object) for name, array in inputs.items()}
    return inputs


@functools.cache
def open_session(file: Path, basic: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if basic:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def run_session(session: Any, inputs: Mapping[str, np.ndarray]) -> Arrays:
    """Strings are bytes on both sides, as they are for tritonclient."""
    decode = np.vectorize(bytes.decode, otypes=[object])
    encode = np.vectorize(str.encode, otypes=[object])
    feed = {name: decode(a) if a.dtype == object else a for name, a in inputs.items()}
    results = zip(session.get_outputs(), session.run(None, feed), strict=True)
    return {port.name: encode(a) if a.dtype == object else a for port, a in results}


def reference(folder: Path, inputs: Mapping[str, np.ndarray]) -> Arrays:
    """What ONNX Runtime answers for a public model, optimised as its config asks."""
    basic = folder.name in (*PARTICLE_GROUPS, "higgsInteractionNet")
    session = open_session(folder / "1" / "model.onnx", basic)
    if folder.name != "ragged_io":
        return run_session(session, inputs)
    rows = inputs["INPUT0"]
    return {
        "OUTPUT0": run_session(session, {"INPUT0": rows.ravel()})["OUTPUT0"].reshape(rows.shape)
    }


def assert_same(
    actual: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray], tolerance: float = 0
) -> None:
    """Results are exact for the same batch; batched or padded otherwise, they agree within 1e-5."""
    assert sorted(actual) == sorted(expected)
    for name, array in expected.items():
        if tolerance and array.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], array, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], array, name, strict=True)
