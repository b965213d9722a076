"""Loading models, and calling them with NumPy's arrays."""

import gc
import pickle
import re
import shutil
import subprocess
import threading
import time
import tracemalloc

import conch
import numpy as np
import onnxruntime
import pytest
import xgboost
from support.onnx_graphs import IDENTITY, SLOW, model, parse, tensor
from support.paths import CONCH, ROOT
from support.server import write_repository

ROWS = np.random.default_rng(0).uniform(0, 7, (200, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def iris(models):
    return conch.load(models / "iris")


def graph(folder, text, **options):
    (folder / "graph.onnx").write_bytes(parse(text).SerializeToString())
    return conch.load(folder / "graph.onnx", **options)


def identity(folder, type_):
    return graph(folder, f"({type_}[n] x) => ({type_}[n] y) {{ y = Identity(x) }}")


def test_a_forest_gives_its_trainers_answers_by_the_long_way_and_the_short(models):
    iris = conch.load(models / "iris")
    expected = xgboost.Booster(model_file=models / "iris/1/xgboost.json").inplace_predict(ROWS)
    first = iris(ROWS)
    np.testing.assert_allclose(first, expected, atol=1e-6)
    iris._call = None  # so that only the extension can answer
    for rows in ROWS, ROWS[:1], ROWS[:7].astype(np.float64):
        assert np.array_equal(iris(rows), first[: len(rows)])


def test_a_model_describes_itself(iris):
    assert iris.name == "iris" and iris.config["max_batch_size"] == 65536
    assert iris.inputs == [conch.Tensor("input__0", np.float32, (-1, 4), False)]
    assert iris.description["model"]["backend"] == "fil"
    assert iris.run(ROWS).origin == (None, 1, iris.description["model"]["hash"], "cpu")


def test_the_versions_agree():
    said = subprocess.run([CONCH, "--version"], capture_output=True, text=True).stdout
    assert said == f"conch {conch.__version__}\n"
    assert f'\nversion = "{conch.__version__}"' in (ROOT / "pyproject.toml").read_text()


def test_every_public_name_is_typed_and_can_be_had():
    typed = re.findall(r"import \w+ as (\w+)", (ROOT / "python/conch/__init__.py").read_text())
    assert sorted(typed) == conch.__all__
    assert all(getattr(conch, name).__name__ == name for name in typed)


def misaligned(rows):
    room = np.empty(rows.nbytes + 1, np.uint8)[1:].view(rows.dtype).reshape(rows.shape)
    room[:] = rows
    return room


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        misaligned,
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
        lambda rows: np.frombuffer(rows.tobytes(), np.float32).reshape(-1, 4),
        lambda rows: rows.astype(">f4"),
        lambda rows: rows.astype(np.longdouble),
        lambda rows: rows.tolist(),
        lambda rows: list(rows),
        lambda rows: {"input__0": rows},
        np.ma.MaskedArray,
        memoryview,
    ],
)
def test_any_layout_gives_the_same(iris, change):
    expected = iris(ROWS)
    assert np.array_equal(iris(change(ROWS)), expected)


def test_a_masked_value_is_a_missing_one(iris):
    assert np.array_equal(
        iris(np.ma.MaskedArray(ROWS, ROWS > 3)), iris(np.where(ROWS > 3, np.nan, ROWS))
    )


def test_a_list_of_rows_keeps_their_masks(iris):
    masked = np.ma.MaskedArray(ROWS, ROWS > 3)
    assert np.array_equal(iris(list(masked)), iris(masked))


def test_ragged_answers_stay_so_on_later_calls(tmp_path):
    text = """(float[n, 4] x) => (float[n, m] y) {
        kept = Cast<to = 9>(x)
        flat = Squeeze(kept)
        y = Compress<axis = 1>(x, flat) }"""
    config = tensor("input", "x", "FP32", "4"), tensor("output", "y", "FP32", "-1")
    models = conch.Repository(
        write_repository(tmp_path, {"m": model(text, "max_batch_size: 1", *config)})
    )
    rows = np.float32([[1, 0, 0, 0], [2, 0, 3, 0]])
    for _ in range(2):
        with models["m"] as non_zero:
            for _ in range(2):
                assert [list(entry) for entry in non_zero(rows)] == [[1], [2, 3]]


def test_one_row_and_none(iris):
    assert np.array_equal(iris(ROWS[0]), iris(ROWS[:1]))
    assert iris(ROWS[:0]).shape == iris([]).shape == (0, 3)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:, :3], r"input 'input__0' has the shape \(200, 3\); the model takes \(-1, 4\)"),
        (ROWS[np.newaxis], "has the shape"),
        (ROWS.astype(complex), "input 'input__0' holds complex128"),
        (ROWS.astype(str), "must hold numbers"),
        (np.zeros((1, 4), "datetime64[s]"), "must hold numbers"),
        (np.full((1, 4), 2**53 + 1), "cannot hold 9007199254740993"),
        ([[1, 2, 3, 4], [1]], "input 'input__0' is not an array"),
        (object(), "must be an array, not object"),
    ],
)
def test_bad_rows_are_named(iris, rows, message):
    iris(ROWS)
    with pytest.raises(conch.InvalidError, match=message):
        iris(rows)


TYPES = {
    "bool": "?",
    "uint8": "u1",
    "int8": "i1",
    "uint16": "u2",
    "int32": "i4",
    "int64": "i8",
    "uint64": "u8",
    "float16": "f2",
    "float": "f4",
    "double": "f8",
}
EDGES = [0, 1, -1, 2, 255, 256, -129, 2**24 + 1, 2**53 + 1, 2**63, 2**63 - 1, -(2**63), 0.5, 0.1]


@pytest.mark.parametrize("type_", TYPES)
def test_a_conversion_is_made_just_when_it_is_exact(tmp_path, type_):
    def as_type(value, code):
        with np.errstate(all="ignore"):
            array = np.array([value]).astype(code)
        return array if array.item() == value else None

    copy = identity(tmp_path, type_)
    for value in [*EDGES, np.inf]:
        for given in (as_type(value, code) for code in TYPES.values()):
            if given is None:
                continue
            if as_type(value, TYPES[type_]) is None:
                with pytest.raises(ValueError, match="input 'x' is .* cannot hold"):
                    copy(given)
            else:
                assert copy(given).dtype == TYPES[type_] and copy(given).item() == value


def test_pythons_floats_are_rounded_and_strings_pass(tmp_path):
    assert identity(tmp_path, "float")([0.1]) == np.float32(0.1)
    assert identity(tmp_path, "string")(["é", b"\0\xff", ""]).tolist() == [
        "é".encode(),
        b"\0\xff",
        b"",
    ]
    assert identity(tmp_path, "bfloat16")(np.float32([1.5, -3])).tolist() == [1.5, -3]
    with pytest.raises(ValueError, match="bfloat16 cannot hold"):
        identity(tmp_path, "bfloat16")(np.float32([1.001]))


def test_a_graph_gets_its_tensors_whole_as_in_onnx_runtime(tmp_path):
    text = """(float[n, 4] a, float[n, 4] b) => (float[n, 4] soft, float[n, 4] sum) {
        soft = Softmax<axis = 0>(a)
        sum = Add(a, b) }"""
    both = graph(tmp_path, text)
    session = onnxruntime.InferenceSession(tmp_path / "graph.onnx")
    expected = session.run(None, {"a": ROWS, "b": ROWS})
    found = both(a=ROWS, b=ROWS)
    assert list(found) == ["soft", "sum"] and all(map(np.array_equal, found.values(), expected))
    for wrong, message in ({"a": ROWS}, "input 'b' is missing"), ({"c": ROWS}, "no input 'c'"):
        with pytest.raises(ValueError, match=message):
            both(**wrong)
    with pytest.raises(ValueError, match="name the inputs, which are a, b"):
        both(ROWS)


def test_entries_beyond_the_batch_size_and_of_any_length_keep_their_order(tmp_path):
    config = (
        "max_batch_size: 3",
        tensor("input", "x", "FP32", "-1"),
        tensor("output", "y", "FP32", "-1"),
    )
    copy = conch.Repository(write_repository(tmp_path, {"m": model(IDENTITY, *config)}))["m"]
    assert np.array_equal(copy(ROWS), ROWS)
    entries = [ROWS.ravel()[i : i + i // 5 % 4] for i in range(100)]
    found = copy(entries)
    assert isinstance(found, conch.Ragged) and len(found) == 100
    assert all(map(np.array_equal, found, entries))
    assert np.array_equal(copy(found).values, found.values)


def test_large_arrays_are_not_copied_and_outputs_outlive_the_model(models):
    iris, rows = conch.load(models / "iris"), np.tile(ROWS, (300, 1))
    expected = np.tile(iris(ROWS), (300, 1))
    tracemalloc.start()
    found = iris(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < found.nbytes / 10 and found.flags.writeable
    iris.close()
    del iris
    gc.collect()
    assert np.array_equal(found, expected)


def test_an_output_never_shares_the_inputs_memory(tmp_path):
    rows = np.arange(100_000, dtype=np.float32)
    assert not np.shares_memory(identity(tmp_path, "float")(rows), rows)


def test_a_closed_model_says_so_even_amid_calls(models):
    iris, errors = conch.load(models / "iris"), []
    expected = iris(ROWS)

    def call():
        try:
            while np.array_equal(iris(ROWS), expected):
                pass
        except conch.InvalidError as error:
            errors.append(str(error))

    threads = [threading.Thread(target=call) for _ in range(4)]
    for thread in threads:
        thread.start()
    time.sleep(0.1)
    iris.close()
    for thread in threads:
        thread.join()
    assert errors == ["the model is closed"] * 4
    with pytest.raises(ValueError, match="closed"):
        pickle.dumps(iris)


def test_other_threads_run_during_a_call(tmp_path):
    slow = graph(tmp_path, SLOW)
    thread = threading.Thread(target=lambda: slow(x=[1.0], turns=300_000))
    thread.start()
    naps = 0
    while thread.is_alive():
        time.sleep(0.001)
        naps += 1
    assert naps > 10


def test_loading_fails_with_ordinary_exceptions(tmp_path, models):
    with pytest.raises(FileNotFoundError, match="absent.json"):
        conch.load(tmp_path / "absent.json")
    (tmp_path / "model.json").write_text('{"learner": 3}')
    with pytest.raises(ValueError, match="model.json"):
        conch.load(tmp_path / "model.json")
    with pytest.raises(ValueError, match="threads: '0' is not"):
        conch.load(models / "iris", threads=0)
    with pytest.raises(TypeError, match="no option 'thread'"):
        conch.load(models / "iris", thread=1)
    with pytest.raises(TypeError, match="not int"):
        conch.load(3)
    with pytest.warns(UserWarning, match="colour"):
        conch.load(models / "iris", parameters={"colour": 1})
    with pytest.raises(KeyError, match="no model 'rose'"):
        conch.Repository(models)["rose"]


def test_explanations_and_parameters_are_options(models):
    file = models / "iris/1/xgboost.json"
    booster, matrix = xgboost.Booster(model_file=file), xgboost.DMatrix(ROWS)
    margins = conch.load(file, parameters={"raw_score": True})(ROWS)
    assert np.array_equal(margins, booster.inplace_predict(ROWS, predict_type="margin"))
    expected = booster.predict(matrix, pred_contribs=True, validate_features=False)
    found = conch.load(file, outputs="treeshap_output")(ROWS)
    np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=1e-5)


def test_a_pickle_holds_a_file_and_checks_a_folder(tmp_path, models):
    shutil.copytree(models / "iris", tmp_path / "iris")
    file, folder = conch.load(tmp_path / "iris/1/xgboost.json"), conch.load(tmp_path / "iris")
    of_file, of_folder = pickle.dumps(file), pickle.dumps(folder)
    assert np.array_equal(pickle.loads(of_folder)(ROWS), folder(ROWS))
    shutil.copy(models / "shower_id/1/xgboost.json", tmp_path / "iris/1/extra.json")
    with pytest.raises(ValueError, match="iris has changed"):
        pickle.loads(of_folder)
    shutil.rmtree(tmp_path / "iris")
    assert np.array_equal(pickle.loads(pickle.dumps(pickle.loads(of_file)))(ROWS), file(ROWS))
