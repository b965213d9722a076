"""`conch run` on .npy and .npz files, with NumPy at both ends."""

import gzip
import io
import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

TYPES = {
    "BOOL": "?",
    **{f"UINT{8 * size}": f"u{size}" for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": f"i{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"f{size}" for size in (2, 4, 8)},
}
RAGGED = "allow_ragged_batch: true"


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def archived(save, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize("kind", TYPES)
def test_every_type_order_and_version_gives_numpys_own_bytes(conch, kind):
    dtype = np.dtype(TYPES[kind])
    bits = np.random.default_rng(0).integers(0, 2 if kind == "BOOL" else 256, 3000 * dtype.itemsize)
    array = bits.astype("u1").view(dtype).reshape(100, 2, 3, 5)
    model = conch.echo(("x", kind, [2, 3, 5]), batch=7)
    swapped = array.byteswap().view(dtype.newbyteorder())
    for stored, version in [
        (array, (1, 0)),
        (swapped, (2, 0)),
        (np.asfortranarray(swapped), (3, 0)),
    ]:
        conch.call("run", model, conch.file(saved(stored, version)), "-o", "out.npy")
        assert (conch.folder / "out.npy").read_bytes() == saved(array)


@pytest.mark.parametrize("dtype", [*TYPES.values(), "longdouble"])
def test_any_number_converts_as_numpy_does(conch, dtype):
    array = (np.arange(12).reshape(4, 3) * 7.3).astype(dtype)
    assert_array_equal(conch.values(conch.table(3, "FP32"), array), array.astype("f4"), strict=True)


@pytest.mark.parametrize(
    "kind, value, shown",
    [
        ("UINT8", 256, "256"),
        ("UINT64", -1, "-1"),
        ("INT8", -129, "-129"),
        ("INT64", np.uint64(2**63), str(2**63)),
        ("INT32", 1.5, "1.5"),
        ("INT32", np.nan, "NaN"),
        ("BOOL", 2, "2"),
        ("FP32", 1e300, "1e+300"),
        ("FP16", 70000, "70000"),
    ],
)
def test_what_does_not_fit_is_refused(conch, kind, value, shown):
    array = np.ones((3, 2), np.asarray(value).dtype)
    array[2, 1] = value
    assert f"at index 2, {shown} does not fit {kind}" in conch.refusal(conch.table(2, kind), array)


def test_bf16_goes_through_fp32(conch):
    result = conch.values(conch.table(2, "BF16"), np.array([[1.5, 257.0]]))
    assert_array_equal(result, np.array([[1.5, 256.0]], "f4"), strict=True)


def test_strings(conch):
    model = conch.table(2, "STRING")
    text = np.array([["", "é€😀"], ["a\0b", "plain"]])
    for stored in (text, text.astype(">U9"), np.asfortranarray(text), np.char.encode(text)):
        assert_array_equal(conch.values(model, stored), text, strict=True)
    binary = np.array([[b"\xff\xfe", b"x"]])
    assert_array_equal(conch.values(model, binary), binary, strict=True)


def test_one_axis_is_one_row_or_one_feature(conch):
    vector = np.arange(4.0)
    assert conch.values(conch.table(4), vector).tolist() == [[0, 1, 2, 3]]
    assert conch.values(conch.table(1), vector).tolist() == [[0], [1], [2], [3]]
    assert "shape [4]" in conch.refusal(conch.table(2), vector)


def test_flat_rows_fold_but_axes_are_never_swapped(conch):
    model = conch.echo(("x", "FP64", [2, 3]))
    array = np.arange(24.0).reshape(4, 2, 3)
    assert_array_equal(conch.values(model, array.reshape(4, 6)), array)
    assert "shape [3,2], but 'x' takes [2,3]" in conch.refusal(model, array.reshape(4, 3, 2))


@pytest.mark.parametrize(
    "content, message",
    [
        (saved(np.array([[1, None]])), "pickled Python objects"),
        (saved(np.zeros((1, 2), complex)), "the dtype '<c16'"),
        (saved(np.zeros(2, [("a", "f4")])), "structured array"),
        (saved(np.array([["1", "2"]])), "holds strings, but FP64 is needed"),
        (saved(np.zeros((5, 2)))[:-1], "cut short"),
        (saved(np.zeros((5, 2))) * 2, "more data follows"),
        (saved(np.zeros((5, 2), order="F")) * 2, "more data follows"),
        (archived(np.savez, a=[[1, 2]], b=[[1, 2]]), "has no array 'x', only 'a', 'b'"),
        (archived(np.savez, x=[[1, 2]])[:-30], "no zip directory"),
        (archived(np.savez, x=np.array([[7, 7]], "u1")).replace(b"\n\7\7", b"\n\7\6"), "CRC"),
        (b"PAR1\x15\0", "is a Parquet file"),
        (b"root\0\0\0\1", "is a ROOT file"),
        (b"rust\0\0\0\1", "is binary"),
        (b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(conch, content, message):
    error = conch.refusal(conch.table(2), content)
    assert message in error and "input: " in error


@pytest.mark.parametrize("order", "CF")
def test_many_batches_from_files_pipes_and_gzip(conch, order):
    array = np.random.default_rng(0).integers(0, 9, (70_001, 3)).astype("f8", order=order)
    model = conch.table(3)
    forms = [saved(array), archived(np.savez, x=array), archived(np.savez_compressed, any=array)]
    for content in [*forms, gzip.compress(forms[0], 1)]:
        assert_array_equal(conch.values(model, content), array)
        piped = conch.call("run", model, "-", "--format=npy", stdin=content)
        assert_array_equal(np.load(io.BytesIO(piped)), array)


def test_zip64_directories(conch, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    array = np.arange(6.0).reshape(3, 2)
    content = archived(np.savez_compressed, other=array * 2, x=array)
    assert b"PK\6\6" in content
    assert_array_equal(conch.values(conch.table(2), content), array)


def events(count):
    random = np.random.default_rng(2)
    lengths = random.integers(0, 40, count)
    offsets = np.concatenate([[0], lengths.cumsum()])
    return {
        "adc": random.integers(0, 4096, (offsets[-1], 10)).astype("u2"),
        "adc.offsets": offsets,
        "cloud": random.random(3 * offsets[-1]).astype("f4"),
        "cloud.shapes": np.stack([np.full(count, 3), lengths], 1),
        "tag": random.choice(["", "e", "muon"], offsets[-1]),
        "tag.offsets": offsets,
        "run": np.arange(count, dtype="u8").reshape(-1, 1),
    }


def event_model(conch, ragged, batch):
    return conch.echo(
        ("adc", "UINT16", [-1, 10], ragged),
        ("cloud", "FP32", [3, -1], ragged),
        ("tag", "STRING", [-1], ragged),
        ("run", "UINT64", [1]),
        batch=batch,
    )


@pytest.mark.parametrize("ragged, batch", [(RAGGED, 4096), (RAGGED, 7), ("", 64), ("", 0)])
def test_ragged_tensors_come_back(conch, ragged, batch):
    arrays = events(2000)
    unused = {"other": np.zeros(3), "_meta": np.array({"pickled": 1})}
    result = conch.run(event_model(conch, ragged, batch), arrays | unused)
    assert list(result) == [f"out_{name}" for name in arrays]
    for name, array in arrays.items():
        assert_array_equal(result[f"out_{name}"], array, strict=True)
    assert zipfile.ZipFile(conch.folder / "output.npz").testzip() is None


@pytest.mark.parametrize("count", [0, 1])
def test_a_ragged_models_files_keep_their_layout(conch, count):
    result = conch.run(event_model(conch, RAGGED, 8), events(count))
    assert result["out_adc.offsets"].shape == (count + 1,)
    assert result["out_cloud.shapes"].shape == (count, 2)


@pytest.mark.parametrize(
    "index, message",
    [
        ({"x.offsets": [1, 4]}, "start at 1, not 0"),
        ({"x.offsets": [0, 3, 2, 4]}, "entry 1: its offsets go from 3 to 2"),
        ({"x.offsets": [0, 5]}, "must rise to 4"),
        ({"x.offsets": [0, 3]}, "last 1 rows belong to no entry"),
        ({"x.offsets": [0, 1.5, 4]}, "1.5 does not fit INT64"),
        ({"x.shapes": [[5]]}, "does not fit the 4 values left"),
        ({"x.shapes": [[-1]]}, "does not fit the 4 values left"),
        ({"x.shapes": [[2, 2]]}, "but 'x' takes [-1]"),
        ({"x.shapes": [[4]], "x.offsets": [0, 4]}, "both offsets and shapes"),
    ],
)
def test_bad_indices(conch, index, message):
    model = conch.echo(("x", "FP64", [-1], RAGGED))
    assert message in conch.refusal(model, {"x": np.arange(4.0), **index})


def test_tensors_must_agree_and_be_named(conch):
    model = conch.echo(("a", "FP64", [1]), ("b", "FP64", [1]))
    assert "'b' has 3 entries, but 'a' has 2" in conch.refusal(model, {"a": [1, 2], "b": [1, 2, 3]})
    assert "the model has 2 inputs" in conch.refusal(model, np.zeros(2))
    conch.call("run", model, conch.file({"a": [1], "b": [2]}), "-o", "two.npy", status=2)
    assert "write an .npz file" in conch.stderr


def test_a_model_without_batches_whose_first_axis_is_free_gets_the_whole_file(conch):
    array = np.arange(300_000.0).reshape(-1, 3)
    assert_array_equal(conch.values(conch.echo(("x", "FP64", [-1, 3]), batch=0), array), array)


def test_meta_says_what_ran_and_equal_runs_give_equal_bytes(conch, named_forest):
    rows = conch.file(np.random.default_rng(3).normal(size=(100_000, 3)))
    words = ["run", named_forest[0], rows, "--set", "raw_score=true", "--format", "npz"]
    outputs = {conch.call(*words, "--threads", threads) for threads in (1, 2, 5)}
    assert len(outputs) == 1
    meta = json.loads(str(np.load(io.BytesIO(outputs.pop()))["_meta"]))
    assert len(bytes.fromhex(meta.pop("hash"))) >= 8
    assert meta == {
        "format_version": 1,
        "conch_version": conch.call("--version").split()[1].decode(),
        "model": "named",
        "version": 1,
        "device": "cpu",
        "settings": {"raw_score": "true"},
    }
