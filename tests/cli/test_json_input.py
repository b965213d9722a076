"""The shapes that JSON input may take."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

FRAME = pd.DataFrame([[1.5, -2, 3], [0.125, np.nan, 4]], columns=["pt", "Größe", "hit count"])
SHUFFLED = FRAME.iloc[:, ::-1].assign(note=['a "]} \\', None])
ROWS = json.loads(FRAME.to_json(orient="values"))


def request(data, shape, name="input__0", datatype="FP32"):
    tensor = {"data": data, "name": name, "shape": shape, "datatype": datatype}
    return json.dumps({"id": "7", "inputs": [tensor], "outputs": [{"name": "output__0"}]})


FORMS = {
    "rows": json.dumps(ROWS),
    "rows with bare NaN": json.dumps(FRAME.values.tolist(), indent=2),
    "rows as lines": "".join(f"{json.dumps(row)}\r\n\r\n" for row in ROWS),
    "numbers in strings": json.dumps(FRAME.values.astype(str).tolist()),
    "records": SHUFFLED.to_json(orient="records"),
    "records in UTF-16": SHUFFLED.to_json(orient="records", force_ascii=False).encode("utf-16"),
    "records as lines": SHUFFLED.to_json(orient="records", lines=True),
    "records of a tensor": json.dumps([{"input__0": row} for row in ROWS]),
    "pandas' table": SHUFFLED.to_json(orient="table"),
    "columns": json.dumps(SHUFFLED.to_dict("list")),
    "named tensor": json.dumps({"other": [1], "input__0": ROWS}),
    "named tensor in gzip": gzip.compress(json.dumps({"input__0": ROWS}).encode("utf-8-sig")),
    "instances": json.dumps({"signature_name": "default", "instances": ROWS}),
    "flat request": request(ROWS[0] + ROWS[1], [2, 3]),
    "nested request": request(ROWS, [2, 3]),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(conch, named_forest, form):
    model, predict = named_forest
    assert_array_equal(conch.values(model, FORMS[form]), predict(FRAME.values))


@pytest.mark.parametrize(
    "content",
    ["[1, 2, 3]", '{"x": [1, 2, 3]}', '{"a": 1, "b": 2, "c": 3}', request([1, 2, 3], [3], "x")],
)
def test_a_single_row(conch, content):
    assert conch.values(conch.table(3), content).tolist() == [[1, 2, 3]]


def test_without_feature_names_the_first_record_gives_the_order(conch):
    content = '[{"b": 1, "a": 2}, {"a": 4, "b": 3}]'
    assert conch.values(conch.table(2), content).tolist() == [[1, 2], [3, 4]]


def test_long_files_of_each_kind_through_a_pipe(conch):
    array = np.random.default_rng(0).normal(size=(30_000, 2))
    rows = array.tolist()
    model = conch.table(2)
    for content in (
        json.dumps(rows),
        "\n".join(map(json.dumps, rows)),
        json.dumps({"a": array[:, 0].tolist(), "b": array[:, 1].tolist()}),
        request(array.ravel().tolist(), array.shape, "x", "FP64"),
    ):
        conch.call("run", model, "-", "-o", "out.npy", stdin=content.encode())
        assert_array_equal(np.load(conch.folder / "out.npy"), array)


def test_several_ragged_tensors_go_round(conch):
    ragged = "allow_ragged_batch: true"
    model = conch.echo(
        ("hits", "INT64", [-1, 2], ragged), ("tag", "STRING", [1]), ("ok", "BOOL", [1])
    )
    tensors = {
        "hits": [[[1, 2], [3, 2**63 - 1]], [], [[5, 6]]],
        "tag": [['"\n'], ["é"], [""]],
        "ok": [[True], [False], [True]],
    }
    records = [{name: values[i] for name, values in tensors.items()} for i in range(3)]
    expected = [{f"out_{name}": value for name, value in record.items()} for record in records]
    for content in (tensors, records):
        path = conch.file(json.dumps(content))
        assert json.loads(conch.call("run", model, path, "--format=json")) == expected


@pytest.mark.parametrize(
    "content, message",
    [
        ("[[1, 2],\n [3]]", "entry 1: line 2: an entry has shape [1], but 'x' takes [2]"),
        ("[[1, 2],\n [3,\n 4x]]", "line 3: expected"),
        ("[[1, 2], [3, 4]", "but the file ends"),
        ("[[1, 2], [3, 4", "the file ends within"),
        ("[[1, 2],]", "expected a value, found ']'"),
        ("[[1, [2]]]", "expected a number"),
        ('[[1, "1,234"]]', "'1,234' is not a number"),
        ("[[1, null]]", "missing, which INT32 cannot express"),
        ("[[1, 4294967296]]", "does not fit INT32"),
        ('[{"a": 1, "b": 2}, {"a": 1}]', "the record has no 'b'"),
        ('[{"a": 1, "b": 2}, {"a": 1, "a": 2}]', "'a' comes twice"),
        ('{"x": [[1, 2]], "x": [[3, 4]]}', "'x' comes twice"),
        ('{"a": [1, 2], "b": [1]}', "differ in length"),
        (FRAME.to_json(), 'orient="records"'),
        (FRAME.to_json(orient="split"), 'orient="records"'),
        (request([1, 2, 3], [2, 2], "x"), "does not match its shape"),
        (request([1, 2, 3, 4], [1, 2], "x"), "does not match its shape"),
        (request([[1, 2]], [2, 2], "x"), "does not match its shape"),
        (request([], [2**62, 2**62], "x"), "is not possible"),
        (request([1, 2], [1, 2], "y"), "has no input 'x'; its first is 'y'"),
        ("// rows\n[[1, 2]]", "may not have comments"),
        pytest.param("[" * 100_000 + "]" * 100_000, "expected a number", id="deep"),
    ],
)
def test_errors(conch, content, message):
    assert message in conch.refusal(conch.table(2, "INT32"), content)


@pytest.mark.parametrize("other", [[], [[9, 9, 9], [8, 8, 8]], [{"pt": 9}]])
def test_a_lone_record_is_not_mistaken_for_the_table_that_it_holds(conch, named_forest, other):
    model, predict = named_forest
    record = json.dumps({"hit count": 3, "other": other, "pt": 1, "Größe": -2})
    assert_array_equal(conch.values(model, record), predict([[1, -2, 3]]))
