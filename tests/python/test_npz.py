"""The package's .npz files, read and written in steps, against NumPy and the program."""

import io
import os
import subprocess
import zipfile

import awkward as ak
import conch
import numpy as np
import pytest
import uproot
from conch import _npz, _steps
from conch._formats import for_writing
from conch._npz_reading import read_whole
from support.onnx_graphs import parse
from support.paths import CONCH


@pytest.fixture(scope="module")
def iris(models):
    return conch.load(models / "iris")


def tensors(seed, entries):
    """One of each layout. Only the last entries have the longest word and a third shape."""
    random = np.random.default_rng(seed)
    counts = random.integers(0, 4, entries) * (np.arange(entries) > entries // 3)
    shapes = np.stack([np.full(entries, 2), np.where(np.arange(entries) < entries - 1, 3, 5)], 1)
    offsets = np.concatenate([[0], counts.cumsum()])
    return {
        "input__0": random.random((entries, 4), np.float32),
        "run": random.integers(0, 2**64, entries, np.uint64),
        "word": np.array(["é" * (1 + 5 * i // entries) for i in range(entries)], str),
        "hit": random.random(offsets[-1]) < 0.5,
        "hit.offsets": offsets,
        "samples": random.integers(0, 99, (offsets[-1], 3), np.uint16),
        "samples.offsets": offsets,
        "points": random.random(shapes.prod(axis=1).sum()),
        "points.shapes": shapes,
    }


@pytest.mark.parametrize("step_bytes", [1, 300, 1 << 20])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_tensors_come_through_unchanged_whatever_the_step(
    tmp_path, monkeypatch, iris, save, step_bytes
):
    monkeypatch.setattr(_steps, "STEP_BYTES", step_bytes)
    source, out, expected = (tmp_path / f"{name}.npz" for name in ("in", "out", "expected"))
    for seed, entries in enumerate([2, 7, 23]):
        arrays = tensors(seed, entries)
        save(source, **arrays)
        assert conch.run_file(iris, source, out, keep="*") == entries
        subprocess.run([CONCH, "run", iris._source, source, "-o", expected], check=True)
        arrays["output__0"] = np.load(expected)["output__0"]
        with np.load(out) as found:
            assert set(found) == {"_meta", *arrays}
            for name, array in arrays.items():
                assert found[name].dtype == array.dtype and np.array_equal(found[name], array), name
    assert sorted(os.listdir(tmp_path)) == ["expected.npz", "in.npz", "out.npz"]


def test_a_model_without_batches_gets_the_file_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(_steps, "STEP_BYTES", 1)
    graph = "(float[n] nodes, int64[m] edges) => (float[n] shares) { shares = Softmax(nodes) }"
    (tmp_path / "g.onnx").write_bytes(parse(graph).SerializeToString())
    np.savez(tmp_path / "in.npz", nodes=np.ones(4, np.float32), edges=np.arange(9))
    conch.run_file(conch.load(tmp_path / "g.onnx"), tmp_path / "in.npz", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["shares"].tolist() == [0.25] * 4


def test_a_file_without_entries_keeps_its_types(tmp_path, iris):
    np.savez(tmp_path / "in.npz", **tensors(0, 0))
    assert conch.run_file(iris, tmp_path / "in.npz", tmp_path / "out.npz", keep="samples,run") == 0
    with np.load(tmp_path / "out.npz") as found:
        assert (found["samples"].shape, found["samples"].dtype) == ((0, 3), np.uint16)
        assert found["samples.offsets"].tolist() == [0] and found["run"].dtype == np.uint64


@pytest.mark.parametrize(
    "resave",
    [np.asfortranarray, lambda array: array.astype(array.dtype.newbyteorder(">"))],
    ids=["fortran", "big-endian"],
)
def test_an_arrays_order_does_not_matter(tmp_path, monkeypatch, resave):
    monkeypatch.setattr(_steps, "STEP_BYTES", 300)
    arrays = tensors(4, 19)
    np.savez(tmp_path / "plain.npz", **arrays)
    np.savez(tmp_path / "other.npz", **{name: resave(each) for name, each in arrays.items()})
    steps = list(_npz.Npz().read(tmp_path / "other.npz", list, None))
    assert len(steps) > 3
    for name, whole in read_whole(tmp_path / "plain.npz").items():
        assert [entry for step in steps for entry in step[name].tolist()] == whole.tolist()


def test_steps_that_differ_are_joined_or_refused(tmp_path):
    def joined(*steps):
        _npz.Npz().write(tmp_path / "x.npz", [{"x": ak.Array(x)} for x in steps], dict, "")
        return read_whole(tmp_path / "x.npz")["x"]

    assert joined(np.ones((1, 2)), np.ones((1, 3))).tolist() == [[1, 1], [1, 1, 1]]
    assert str(joined([[]], [[7]], [[]]).type) == "3 * var * int64"
    assert np.array_equal(joined([1], [None, 2]), [1, np.nan, 2], equal_nan=True)
    with pytest.raises(ValueError, match="cannot hold 9007199254740993"):
        joined([2**53 + 1], [None, 2])
    with pytest.raises(ValueError, match="'x' differ in their number of axes"):
        joined([1], [[1]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"run": np.arange(6)}, "5 entries, and 'run' has 6"),
        ({"run": np.array([{}] * 5)}, "'run' holds pickled objects"),
        ({"hit.offsets": [1, 1, 1, 1, 1, 1]}, "'hit.offsets' must start at 0"),
        ({"hit.offsets": [0, 0, 1, 0, 1, 1]}, "'hit.offsets' must not fall"),
        ({"hit.offsets": [0, 0, 0, 0, 0, 0]}, "'hit.offsets' must add up"),
        ({"hit.offsets": [0, 2**62, -(2**63), 0, 0, 0]}, "'hit.offsets' must"),
        ({"hit.offsets": np.zeros(6)}, "holds float64, and must hold integers"),
        ({"hit.offsets": np.zeros(0, int)}, "'hit.offsets' must be a list"),
        ({"points.shapes": np.full((5, 2), -1)}, "'points.shapes' must not be negative"),
        ({"points.shapes": np.full((5, 2), 2**32)}, "'points.shapes' must add up to the 34"),
        ({"points.shapes": np.arange(5)}, "'points.shapes' must be a table"),
        ({"points": np.zeros((17, 2))}, "'points.shapes' must go with a flat array"),
    ],
)
@pytest.mark.parametrize("step_bytes", [1, 1 << 20])
def test_a_bad_array_is_named(tmp_path, monkeypatch, iris, step_bytes, changes, message):
    monkeypatch.setattr(_steps, "STEP_BYTES", step_bytes)
    np.savez(tmp_path / "in.npz", **tensors(0, 5) | changes)
    with pytest.raises(conch.InvalidError, match=f"^{tmp_path}/in.npz: .*{message}"):
        conch.run_file(iris, tmp_path / "in.npz", tmp_path / "out.npz", keep="*")
    assert os.listdir(tmp_path) == ["in.npz"]


def test_damage_to_the_values_is_found(tmp_path, monkeypatch, iris):
    monkeypatch.setattr(_steps, "STEP_BYTES", 4000)
    source, member = tmp_path / "in.npz", io.BytesIO()
    np.save(member, np.ones((1000, 4), np.float32))
    with zipfile.ZipFile(source, "w") as file:
        file.writestr("input__0.npy", member.getvalue()[:-16])
    with pytest.raises(conch.InvalidError, match=r"15984 bytes, which is not \(1000, 4\)"):
        conch.run_file(iris, source, tmp_path / "out.npz")
    np.savez(source, input__0=np.ones((1000, 4), np.float32))
    source.write_bytes(source.read_bytes().replace(b"\0\0\x80?", b"\0\0\x81?", 1))
    with pytest.raises(conch.InvalidError, match="CRC"):
        conch.run_file(iris, source, tmp_path / "out.npz")
    assert os.listdir(tmp_path) == ["in.npz"]


def test_a_branch_is_a_counter_only_if_it_counts_in_every_step(tmp_path, monkeypatch):
    monkeypatch.setattr(_steps, "STEP_BYTES", 4000)
    pt = ak.unflatten(np.arange(3000.0), np.tile([0, 1, 2], 1000))
    for last, fields in (2, {"Jet_pt"}), (9, {"Jet_pt", "nJet"}):
        counts = np.append(np.asarray(ak.num(pt))[:-1], last)
        with uproot.recreate(tmp_path / "in.root") as file:
            file.mktree("Events", {"Jet_pt": pt.type.content, "nJet": counts.dtype})
            file["Events"].extend({"Jet_pt": pt, "nJet": counts})
        both = {"Jet_pt": pt, "nJet": counts}
        assert conch.compare(tmp_path / "in.root", {name: both[name] for name in fields})


def test_an_axis_of_one_stays(tmp_path):
    graph = "(float[n,m] x) => (float[n,m] y) { y = Neg(x) }"
    (tmp_path / "g.onnx").write_bytes(parse(graph).SerializeToString())
    x = np.float32([[1], [2], [3]])
    np.savez(tmp_path / "in.npz", x=x)
    model = conch.load(tmp_path / "g.onnx")
    conch.run_file(model, tmp_path / "in.npz", tmp_path / "out.npz", keep="x")
    with np.load(tmp_path / "out.npz") as found:
        assert np.array_equal(found["x"], x) and np.array_equal(found["y"], -x)


@pytest.mark.parametrize("other", ["out.parquet", "out.npz"])
def test_a_counter_that_the_other_side_has_is_compared(tmp_path, other):
    columns = {"Jet_pt": ak.Array([[1.0], [], [2.0, 3.0]]), "nJet": ak.Array([1, 0, 2])}
    with uproot.recreate(tmp_path / "in.root") as file:
        file.mktree("Events", {name: each.type.content for name, each in columns.items()})
        file["Events"].extend(columns)
    for_writing(other).write(str(tmp_path / other), [columns], lambda: None, "")
    assert conch.compare(tmp_path / "in.root", tmp_path / other)
    assert conch.compare(columns, tmp_path / "in.root")
    assert not conch.compare(tmp_path / "in.root", columns | {"nJet": columns["nJet"] + 1})
