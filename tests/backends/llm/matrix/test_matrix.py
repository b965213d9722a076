"""Every type of weights against the `gguf` package. matrix_test.c ties the SIMD levels to this."""

import subprocess

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from support.paths import BUILD

FLOATS = [Type.F32, Type.F16, Type.BF16]
CODES = [Type[name] for name in ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]]
ROWS, COLUMNS = 21, 768


def by_name(kind):
    return kind.name


def tool(*words, data=b""):
    command = [BUILD / "tests" / "llm_matrix_tool", *(str(int(word)) for word in words)]
    return subprocess.run(command, input=data, capture_output=True, check=False)


def run(source, kind, rows, activations=None, transposed=False):
    """The source's values, the packed rows read back, and the products."""
    tokens = np.empty((0, COLUMNS)) if activations is None else activations
    data = rows.tobytes() + tokens.astype(np.float32).tobytes()
    done = tool(source, kind, ROWS, COLUMNS, len(tokens), transposed, data=data)
    assert done.returncode == 0, done.stderr
    values, read, products = np.split(
        np.frombuffer(done.stdout, np.float32), np.array([1, 2]) * ROWS * COLUMNS
    )
    return values.reshape(ROWS, -1), read.reshape(ROWS, -1), products.reshape(-1, ROWS)


def random_rows(kind):
    """A file's rows. Blocks are random bytes, less those whose values are huge or not finite."""
    random = np.random.default_rng(int(kind))
    if kind in FLOATS:
        return gguf.quantize(random.normal(size=(ROWS, COLUMNS)).astype(np.float32), kind)
    values, size = gguf.GGML_QUANT_SIZES[kind]
    needed = ROWS * COLUMNS // values
    blocks = random.integers(256, size=(20 * needed, size), dtype=np.uint8)
    with np.errstate(invalid="ignore"):
        tame = abs(gguf.dequantize(blocks, kind)).max(1) < 100
    return blocks[tame][:needed].reshape(ROWS, -1)


@pytest.mark.parametrize("kind", FLOATS + CODES, ids=by_name)
def test_values_and_products(kind):
    rows = random_rows(kind)
    weights = gguf.dequantize(rows, kind)
    random = np.random.default_rng(1)
    # These lose nothing when they are rounded to 8 bits.
    whole = random.integers(-63, 64, (3, COLUMNS))
    whole[:, ::32], whole[:, 1::32] = 127, -127
    activations = np.vstack([whole / 8, random.normal(size=(3, COLUMNS))]).astype(np.float32)
    values, read, products = run(kind, kind, rows, activations)
    np.testing.assert_array_equal(values, weights)
    np.testing.assert_array_equal(read, weights)

    error = abs(products - activations.astype(float) @ weights.T)
    size = (
        np.outer(np.linalg.norm(activations, axis=1), np.linalg.norm(weights, axis=1))
        / COLUMNS**0.5
    )
    assert (error / size)[:3].max() < 1e-5
    assert (error / size)[3:].max() < (1e-5 if kind in FLOATS else 0.03)


@pytest.mark.parametrize("kind", [Type.F32, Type.Q8_0, Type.Q4_0], ids=by_name)
@pytest.mark.parametrize("source", [*FLOATS, Type.Q5_1, Type.Q6_K], ids=by_name)
def test_converting_at_load_gives_what_a_converted_file_holds(source, kind):
    rows = random_rows(source)
    rows[0] = 0
    expected = gguf.dequantize(gguf.quantize(gguf.dequantize(rows, source), kind), kind)
    np.testing.assert_array_equal(run(source, kind, rows)[1], expected)


@pytest.mark.parametrize("kind", [Type.F16, Type.Q8_0], ids=by_name)
def test_transposed_source(kind):
    rows = random_rows(Type.F16)
    read = run(Type.F16, kind, np.ascontiguousarray(rows.T), transposed=True)[1]
    np.testing.assert_array_equal(read, run(Type.F16, kind, rows)[1])


@pytest.mark.parametrize("kind", [Type.Q8_0, Type.Q4_0], ids=by_name)
def test_quantising_does_not_hide_a_broken_weight(kind):
    rows = random_rows(Type.F32)
    rows[0, 5], rows[1, 40], rows[2, :32] = np.nan, np.inf, 1e-42
    products = run(Type.F32, kind, rows, np.ones((1, COLUMNS)))[2]
    assert np.isfinite(products[0]).tolist() == [False] * 2 + [True] * (ROWS - 2)


def test_other_types_are_refused_by_name():
    for kind in set(Type) - {*FLOATS, *CODES}:
        assert f"type {kind.name} is not supported" in tool(kind, 0, 1, 1, 1, 0).stderr.decode()
    assert b"type 1000 is unknown" in tool(1000, 0, 1, 1, 1, 0).stderr
