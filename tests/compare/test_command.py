"""Files of each format, what made them, running on two devices, and what is refused."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
from support.paths import CONCH, ROOT
from support.results import counts, meta, named

IRIS = ROOT / "examples" / "models" / "iris", ROOT / "examples" / "iris.csv"
ONE = np.ones(3)


@pytest.mark.parametrize("extension", ["npy", "csv", "tsv", "json", "jsonl"])
def test_every_format_of_a_run_equals_its_npz(compare, tmp_path, extension):
    files = tmp_path / "out.npz", tmp_path / f"out.{extension}"
    for path in files:
        compare.conch("run", *IRIS, "-o", path, check=True)
    for a, b in (files, files[::-1]):
        found = compare.tensor(a, b)
        assert (found["name"], found["verdict"], found["compared"]) == (
            "output__0",
            "identical",
            30,
        )
    scores = np.load(files[0])["output__0"]
    scores.view("u4")[7, 2] += 1
    found = compare.tensor(files[1], {"output__0": scores})
    assert (found["differing"], found["max_ulp"], found["first"][0]["index"]) == (1, 1, [2])


def test_the_columns_of_csv_go_by_name(compare):
    a = "Event_number,pt,xy[0],xy[1]\n1,1.5,2,3\n2,2.5,4,5\n"
    b = "xy[1];pt;xy[0];Event_number\r\n5,5;2,5;4;2\r\n3;1,5;2;1\r\n"
    (tensor,) = (tensor for tensor in compare(a, b)["tensors"] if tensor["differing"])
    assert (tensor["name"], tensor["first"][0]["event"], tensor["first"][0]["b"]) == (
        "xy",
        "2",
        "5.5",
    )
    assert not compare("x,y\n1.5,2\n", "x,z\n1.5,2\n")["equal"]
    assert compare("x,y\n1.5,2\n", "x,z\n1.5,2\n", "--by-position")["equal"]
    assert compare("x,y\n0.1,2\n", np.array([[0.1, 2]], "f4"))["equal"]
    assert compare.tensor("x\n1e300\n", {"x": np.array([np.inf], "f4")})["differing"] == 1
    assert "'x' comes twice" in compare.refusal("x,X,x\n1,2,3\n", ONE)
    assert "need .npz or JSON" in compare.refusal('n,x\n1,"[1.5]"\n2,"[2.5]"\n', "n,x\n1,2\n")


def test_json_records_hold_ragged_tensors_and_strings(compare):
    records = [
        {"Track_hits": [], "Track_pt": [], "label": "a"},
        {"Track_hits": [[1, 2, 3], [4, 5, 6]], "Track_pt": [0.1, None], "label": "b"},
        {"Track_hits": [], "Track_pt": [], "label": "c"},
    ]
    arrays = {
        "Track_hits": np.arange(1, 10, dtype="i4").reshape(3, 3),
        "label": np.array(["a", "b", "c"]),
    }
    arrays["Track_pt"] = np.array([0.1, np.nan, 3], "f4")
    arrays["Track_hits.offsets"] = arrays["Track_pt.offsets"] = [0, 0, 2, 3]
    for text in (json.dumps(records), "\n".join(map(json.dumps, records))):
        found = compare(text, arrays)
        assert counts(named(found["collections"], "Track")) == (2, 0, 1)
        assert {tensor["verdict"] for tensor in found["tensors"]} == {"identical"}
    assert "'y' is in this record, but not in the first" in compare.refusal(
        '[{"x":1},{"x":1,"y":2}]', ONE
    )


def test_what_made_each_side_is_shown_and_not_counted(compare):
    def made(**members):
        return {"x": ONE, **meta(**{"model": "ecal", "hash": "7b", "device": "cpu", **members})}

    shown = compare.text(made(), made(device="cuda", settings={"preset": "trigger"}), status=0)
    assert re.search(r"device +cpu +cuda\nsettings +- +preset=trigger\n", shown)
    assert compare.stderr == ""
    (warning,) = compare(made(), made())["warnings"]
    assert "the same device (cpu) with the same files" in warning
    assert compare.stderr == f"conch: warning: {warning}\n"
    for other in (made(hash="8c"), made(settings={"cut": "1"}), {"x": ONE}):
        assert compare(made(), other)["warnings"] == []
    assert compare(made(hash=None), made(hash=None))["warnings"] == []
    assert compare(made(), made(version=2))["b"]["meta"]["version"] == 2


@pytest.mark.parametrize("text", ["by hand", "[1]", '{"trigger": {"paths": 3}}', '{"a":' * 999])
def test_a_foreign_meta_is_a_warning(compare, text):
    assert compare({"x": ONE, "_meta": text}, {"x": ONE})["a"]["meta"] is None
    assert "a: '_meta' is not understood" in compare.stderr
    assert compare.status == 0


def test_names_cannot_steer_the_terminal(compare):
    name = "x\x1b[2J\nIdentical\x9b"
    shown = compare.text({name: ONE, **meta(model=name)}, {name: ONE + 1})
    assert shown.count(r"x\x1b[2J\x0aIdentical\xc2\x9b") == 5
    assert compare.tensor({name: ONE}, {name: ONE})["name"] == name


def test_a_file_against_itself_warns(compare, tmp_path):
    compare.text(ONE, tmp_path / "a", status=0)
    assert "one and the same file" in compare.stderr


def test_a_side_may_be_a_pipe_even_with_a_report(compare, tmp_path):
    piped = (tmp_path / compare.save("b", {"x": ONE + 1})).read_bytes()
    shown = compare.conch(
        "compare", compare.save("a", {"x": ONE}), "-", "--report", "r.html", input=piped
    )
    assert compare.status == 1
    assert "standard input" in shown
    assert "differing: 3" in (tmp_path / "r.html").read_text()


def test_one_step_runs_on_both_devices(compare, accelerator, tmp_path):
    flags = "--devices", f"cpu,{accelerator}", "--set", "raw_score=true", "--json"
    scratch = {**os.environ, "TMPDIR": str(tmp_path)}
    found = json.loads(
        compare.conch("compare", *flags, IRIS[0], "-", input=IRIS[1].read_bytes(), env=scratch)
    )
    assert (compare.status, found["verdict"], found["warnings"]) == (0, "identical", [])
    assert found["tensors"][0]["compared"] == 30
    for side, device in (("a", "cpu"), ("b", accelerator)):
        assert found[side]["meta"]["device"] == device
        assert found[side]["meta"]["settings"] == {"raw_score": "true"}
    assert not list(tmp_path.iterdir())


def test_one_step_on_one_device_warns(compare):
    assert "Identical" in compare.conch("compare", "--devices", "cpu,cpu", *IRIS, check=True)
    assert "may prove nothing" in compare.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--atol -1", "--atol: '-1' is not a finite number"),
        ("--rtol x=nan", "--rtol: 'nan' is not a finite number"),
        ("--ulp =1", "name is empty"),
        ("--device cpu", "need --devices"),
        ("--set a=b", "need --devices"),
        ("--devices cpu", "is not two devices"),
        ("--devices cpu,cpu,cpu", "is not two devices"),
        ("--devices cpu,tpu", "tpu"),
        ("--devices cpu,cpu --device cpu", "does not go with --device"),
        ("--report b", "would overwrite an input"),
        ("--report -", "needs a file"),
        ("--report absent/report.html", "absent/report.html: cannot write"),
    ],
)
def test_bad_flags(compare, flags, message):
    assert message in compare.refusal(ONE, ONE, *flags.split())


def test_bad_files_leave_an_old_report_alone(compare, tmp_path):
    whole = (tmp_path / compare.save("whole", {"x": np.arange(100_000)})).read_bytes()
    (tmp_path / "report.html").write_text("old")
    damaged = whole[:700_000] + b"\xff" + whole[700_001:]
    for content, message in ((b"", "is empty"), (whole[:-50], "cut short"), (damaged, "CRC")):
        (tmp_path / "bad").write_bytes(content)
        refusal = compare.refusal(ONE, tmp_path / "bad", "--report", "report.html")
        assert re.match(f"conch: .*bad: .*{message}", refusal)
    assert (tmp_path / "report.html").read_text() == "old"
    assert "absent: cannot open" in compare.refusal(ONE, tmp_path / "absent")
    assert "entries without values" in compare.refusal(np.empty((10**17, 0)), ONE)
    assert "is a folder" in compare.refusal(tmp_path, ONE)
    assert "'y' has 2 entries" in compare.refusal({"x": ONE, "y": ONE[:2]}, ONE)


def test_a_full_disk_is_an_error_and_not_a_verdict(compare, tmp_path):
    words = [CONCH, "compare", compare.save("a", ONE), compare.save("b", ONE + 1)]
    with open("/dev/full", "w") as full:
        done = subprocess.run(words, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2
    assert b"standard output: cannot write" in done.stderr


def test_files_may_exceed_memory_even_in_opposite_orders(compare):
    if b"__asan_init" in CONCH.read_bytes():
        pytest.skip("the sanitizer needs more memory than the limit")
    a = {"Event_number": np.arange(2000), "x": np.arange(2000)[:, None] + np.zeros(4000)}
    files = (
        compare.save("a", a),
        compare.save("b", {name: values[::-1] for name, values in a.items()}),
    )
    limited = ["sh", "-c", 'ulimit -d 12000 && exec "$@"', "sh", CONCH, "compare", "--json", *files]
    done = subprocess.run(limited, cwd=compare.folder, capture_output=True, check=True)
    assert named(json.loads(done.stdout)["tensors"], "x")["compared"] == 8_000_000
