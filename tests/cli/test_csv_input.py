"""CSV as people save it gives the values that they meant, or an error that says what to do."""

import csv
import gzip
import io

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_array_equal

ROWS = [[1.5, -2, 3000.25], [0.125, np.nan, 4]]
PLAIN = "1.5,-2,3000.25\n0.125,,4\n"
HEADED = "a,b,c\n" + PLAIN
GERMAN = "a;b;c\n1,5;-2;3000,25\n0,125;;4\n"
FRAME = pd.DataFrame(ROWS)

FORMS = {
    "no header": PLAIN,
    "header": HEADED,
    "no last line end": HEADED.rstrip(),
    "CRLF": HEADED.replace("\n", "\r\n"),
    "CR": HEADED.replace("\n", "\r"),
    "CR CR LF": HEADED.replace("\n", "\r\r\n"),
    "Ctrl-Z": HEADED + "\x1a",
    "BOM": PLAIN.encode("utf-8-sig"),
    "UTF-16": HEADED.replace(",", "\t").encode("utf-16"),
    "UTF-16 BE without a mark": HEADED.encode("utf-16-be"),
    "gzip in two members": gzip.compress(HEADED[:9].encode()) + gzip.compress(HEADED[9:].encode()),
    "semicolons": HEADED.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes with borders": "| 1.5 | -2 | 3000.25 |\n| 0.125 | | 4 |\n",
    "aligned": "    a   b \t c\n  1.5  -2  3000.25 \n0.125  NA  4\n",
    "spaces after commas": HEADED.replace(",", ", "),
    "decimal commas": GERMAN,
    "decimal commas and spaces": "1,5 -2 3000,25\n0,125 NA 4\n",
    "decimal commas in quotes": '"1,5",-2,"3000,25"\n"0,125",,4\n',
    "German thousands": GERMAN.replace("3000", "3.000"),
    "French thousands": GERMAN.replace("3000", "3\u202f000").replace("-", "\u2212"),
    "English thousands": HEADED.replace("3000.25", '"3,000.25"'),
    "sep line": "sep=:\n" + HEADED.replace(",", ":"),
    "titles": "Results of run 7, final\nExported:,2024\n\n" + HEADED,
    "padded title": "Results,,\n,,\n" + HEADED,
    "title but no header": "Results\n" + PLAIN,
    "bracket in the header": "[GeV] a,b,c\n" + PLAIN,
    "line end in the header": '"a\n(GeV)","b ""x""",c\n' + PLAIN,
    "all quoted": FRAME.to_csv(index=False, header=list("abc"), quoting=csv.QUOTE_ALL),
    "blank lines": "\n\n" + HEADED.replace("\n", "\n  \n"),
    "pandas' index": FRAME.to_csv(header=list("abc")),
    "pandas' defaults": FRAME.to_csv(),
    "pandas' index twice": pd.read_csv(io.StringIO(FRAME.to_csv(header=list("abc")))).to_csv(),
    "separator at the end": PLAIN.replace("\n", ",\n"),
    "separator at the end of a header": HEADED.replace("\n", ",\n"),
    "savetxt": "# made by a script\n# a b c\n1.5e+00 -2.0e+00 3.00025e+03\n1.25e-01 nan 4.0e+00\n",
    "comment": "1.5,-2,3000.25\n# checked\n0.125,,4\n",
    "files joined": "a,b,c\n1.5,-2,3000.25\n\ufeffa,b,c\n0.125,,4\n",
    "spellings": "+1.5,-2.,3.00025D3\n.125,#N/A,4\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(conch, form):
    assert_array_equal(conch.values(conch.table(3), FORMS[form]), ROWS)


def test_missing_values_are_those_of_pandas(conch):
    spellings = sorted(pd._libs.parsers.STR_NA_VALUES)
    values = conch.values(conch.table(2), "".join(f"{word},1\n" for word in spellings))
    assert_array_equal(values, [[np.nan, 1]] * len(spellings))


@pytest.mark.parametrize(
    "width, content, problem, flags, expected",
    [
        (2, "1,234;5\n", "'1,234' may have a decimal mark", ["--decimal=,"], [[1.234, 5]]),
        (2, "1,234\t5\n", "'1,234' may have a decimal mark", ["--decimal=."], [[1234, 5]]),
        (2, "1.234;5\n", "'1.234' may have a decimal mark", ["--decimal=,"], [[1234, 5]]),
        (2, "1.234;0,5\n", "'1.234' may have a decimal mark", ["--decimal=,"], [[1234, 0.5]]),
        (1, "1,5\n2,5\n", "give --decimal ,", ["--decimal=,"], [[1.5], [2.5]]),
        (1, "x\n1,5\n", "give --decimal ,", ["--decimal=,"], [[1.5]]),
        (3, "0,1,2\n5,6,7\n", "may be a header or data", ["--header"], [[5, 6, 7]]),
        (2, "0,1\n.5,6\n", "may be a header or data", ["--header=false"], [[0, 1], [0.5, 6]]),
        (3, "id,2019,2020\n1,2,3\n", "line 1, column 1: 'id'", ["--header"], [[1, 2, 3]]),
        (2, "2024\n1,2\n", "line 1", ["--skip-lines=1"], [[1, 2]]),
        (2, "1~2\n", "line 1", ["--separator=~"], [[1, 2]]),
    ],
)
def test_ambiguity_stops_and_a_flag_settles_it(conch, width, content, problem, flags, expected):
    model = conch.table(width)
    assert problem in conch.refusal(model, content)
    assert_array_equal(conch.values(model, content, *flags), expected)


@pytest.mark.parametrize(
    "width, content, message",
    [
        (3, "1,x,3\n4,5,6\n", "line 1, column 2: 'x' is not a number"),
        (3, "x,y,3\n4,5,6\n", "line 1, column 1: 'x' is not a number"),
        (1, "1.2x\n3\n", "line 1, column 1: '1.2x' is not a number"),
        (1, "#DIV/0!\n3\n", "line 1, column 1: '#DIV/0!' is not a number"),
        (3, "1,2,3\na,b,c\n4,5,6\n", "line 2, column 1: 'a' is not a number"),
        (3, HEADED + "Total,1,2\n", "line 4, column 'a': 'Total' is not a number"),
        (3, HEADED + "1,2\n", "line 4 has 2 cells, but the table has 3: '1,2'"),
        (3, HEADED + "1,2,3,4\n", "line 4 has 4 cells"),
        (3, HEADED + '1,2,"3\n4,5,6\n', "line 4, column 'c': a quote is never closed"),
        (3, HEADED + '1,2,"3"4\n', "text follows a closing quote"),
        (3, HEADED + "1,2,12%\n", "'12%' is not a number"),
        (2, "1,5;2\n1.5;2\n", "line 2, column 1: '1.5' is not a number if the decimal mark is ','"),
        (4, HEADED, "there are 3 columns, but 'x' takes 4"),
        (3, ",a,b\n0,1,2\n", "there are 2 columns"),
        (1, "x\n1\n\n2\n", "line 3 is blank"),
        (2, "```\n1,2\n```\n", "Markdown fence"),
        (2, gzip.compress(b"1,2\n" * 100, mtime=0)[:-9], "cut short"),
        (2, "1,2\n3,\x1b[31m\n", r"'\x1b[31m' is not a number"),
    ],
)
def test_no_row_is_dropped_or_guessed(conch, width, content, message):
    assert message in conch.refusal(conch.table(width), content)


def test_what_is_skipped_or_doubtful_is_said(conch):
    values = conch.values(conch.table(2), "Title\n,a,b\n0,1,2\n# note\n,,\nTotal,1,2\n")
    assert_array_equal(values, [[1, 2], [np.nan, np.nan], [1, 2]])
    for warning in ("'Title'", "line 4 is a comment", "line 5 has only empty", "line 6 looks like"):
        assert warning in conch.stderr
    conch.values(conch.table(3), HEADED)
    assert conch.stderr == ""


def test_a_first_row_of_missing_values_is_data(conch):
    for row in ("NA,NA", ","):
        assert_array_equal(conch.values(conch.table(2), f"{row}\n1,2\n"), [[np.nan] * 2, [1, 2]])
    column = pd.DataFrame({"x": [np.nan, 1, np.nan]})
    assert_array_equal(conch.values(conch.table(1), column.to_csv(index=False) + "\n"), column)


def test_integers_are_exact(conch):
    values = conch.values(conch.table(3, "UINT64"), f"{2**64 - 1},3.0,TRUE\n")
    assert values.tolist() == [[2**64 - 1, 3, 1]]
    model = conch.table(2, "INT8")
    assert "'128' does not fit INT8" in conch.refusal(model, "1,128\n")
    assert "'1.5' does not fit INT8" in conch.refusal(model, "1,1.5\n")
    assert "missing, which INT8 cannot express" in conch.refusal(model, "1,\n")


def test_strings_need_to_be_told_of_a_header(conch):
    model = conch.table(2, "STRING")
    content = 'a,b\n"x, ""y""\nz",café\n'.encode("latin-1")
    assert "may be a header or data" in conch.refusal(model, content)
    assert conch.values(model, content, "--header").tolist() == [['x, "y"\nz', "café"]]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_first_error_of_a_long_file_has_its_line(conch, line_end):
    lines = ["1.25,2.5"] * 300_000
    lines[170_000] = lines[250_000] = "1.25,oops"
    assert "line 170001, column 2" in conch.refusal(
        conch.table(2), line_end.join(lines), "--threads=4"
    )


@pytest.mark.parametrize(
    "header, encoding",
    [
        ("note;hit count;label;pt;Größe", "utf-8"),
        ("note;hit count;label;pt;Größe", "latin-1"),
        ('Run 7;;;;\n;" Hit_Count ";PT;pt;Größe', "utf-16"),
    ],
)
def test_columns_go_by_name(conch, named_forest, header, encoding):
    model, predict = named_forest
    content = f'{header}\n"a;\nb";3;x;1,5;-2\n5" disk;-4;1.2.3;;0,5\n'.encode(encoding)
    assert_array_equal(conch.values(model, content), predict([[1.5, -2, 3], [np.nan, 0.5, -4]]))


def test_names_must_all_be_there_once(conch, named_forest):
    model, predict = named_forest
    assert "lacks 1 of the model's 3 features: 'Größe'" in conch.refusal(
        model, "pt,x,hit count\n1,2,3\n"
    )
    assert "two columns 'pt'" in conch.refusal(model, "pt,Größe,hit count,pt\n1,2,3,4\n")
    assert "--by-position" in conch.refusal(model, "a,b,c\n1,2,3\n")
    assert_array_equal(conch.values(model, "a,b,c\n1,2,3\n", "--by-position"), predict([[1, 2, 3]]))
    assert_array_equal(conch.values(model, "1,2,3\n"), predict([[1, 2, 3]]))


def train_on(conch, frame, trainer="xgboost"):
    """A model file, and what its trainer predicts for `frame`."""
    target = frame.values @ [1, 3, -7]
    model = conch.folder / "model.json"
    if trainer == "xgboost":
        booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(frame, target), 5)
    else:
        options = {"num_threads": 1, "verbose": -1}
        booster = lightgbm.train(options, lightgbm.Dataset(frame, target), 5)
    booster.save_model(model)
    return model, booster.predict(xgboost.DMatrix(frame) if trainer == "xgboost" else frame)


@pytest.mark.parametrize("names", [[2019, 2020, 2021], [400.5, 401.0, 401.5], [1, 2, 3], [0, 1, 2]])
def test_a_header_of_numbers_that_name_the_features_is_never_a_row(conch, names):
    frame = pd.DataFrame(np.random.default_rng(6).normal(size=(100, 3)), columns=names)
    frame.iloc[0] = names[0]
    model, expected = train_on(conch, frame)
    turned = frame.iloc[:, ::-1]
    assert "may be a header or data" in conch.refusal(model, turned.to_csv(index=False))
    assert_array_equal(conch.values(model, turned.to_csv(index=False), "--header"), expected)
    assert_array_equal(conch.values(model, turned.to_csv()), expected)
    one_name_thrice = frame.to_csv(index=False, header=False, float_format="%.17g")
    assert_array_equal(conch.values(model, one_name_thrice), expected)


@pytest.mark.parametrize(
    "trainer, header",
    [
        ("xgboost", "age, weight , height "),
        ("lightgbm", "age, weight , height "),
        ("xgboost", 'a," a",a '),
        ("xgboost", "Unnamed: 0,a,b"),
        ("xgboost", "# of rooms,a,b\u00a0"),
    ],
)
def test_a_model_reads_the_file_that_it_was_trained_on(conch, trainer, header):
    rows = np.random.default_rng(7).integers(0, 50, (100, 3))
    content = header + "\n" + "".join(f"{a}, {b}, {c}\n" for a, b, c in rows)
    model, expected = train_on(conch, pd.read_csv(io.StringIO(content)), trainer)
    assert_array_equal(conch.values(model, content), expected)


def test_quoted_line_ends_survive_the_cut_into_batches(conch, named_forest):
    model, predict = named_forest
    random = np.random.default_rng(4)
    frame = pd.DataFrame(random.normal(size=(40_000, 3)), columns=["pt", "Größe", "hit count"])
    notes = random.choice(["1,2,3,4\n5,6,7,8\n", '"', "\r\n", "plain", ""], len(frame))
    content = frame.assign(note=notes).to_csv(index=False)
    assert_array_equal(conch.values(model, content), predict(frame.values))


def near(thresholds):
    """Decimal text on, and just either side of, each threshold and its FP32 rounding boundaries."""
    single = np.float32(thresholds)
    halfway = [(np.nextafter(single, np.float32(end)) + np.float64(single)) / 2 for end in (-9, 9)]
    edges = np.concatenate([thresholds, *halfway])
    values = np.concatenate([edges, np.nextafter(edges, -9), np.nextafter(edges, 9)])
    return "mean radius\n" + "".join(f"{value:.17g}\n" for value in values)


@pytest.mark.parametrize("trainer", ["xgboost", "lightgbm"])
def test_text_and_doubles_give_what_the_trainer_gives(conch, trainer):
    data = pd.DataFrame({"mean radius": np.random.default_rng(5).normal(size=3000)})
    target = np.sin(9 * data["mean radius"])
    model = conch.folder / "model.json"
    if trainer == "xgboost":
        booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(data, target), 5)
        thresholds, predict = booster.trees_to_dataframe()["Split"], booster.inplace_predict
    else:
        booster = lightgbm.train(
            {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(data, target), 5
        )
        thresholds, predict = booster.trees_to_dataframe()["threshold"], booster.predict
    booster.save_model(model)
    text = near(thresholds.dropna().to_numpy(float))
    frame = pd.read_csv(io.StringIO(text))
    for content in (text, frame.values, str(frame.values.tolist())):
        result = conch.values(model, content)
        assert_array_equal(result, predict(frame).astype(result.dtype))
