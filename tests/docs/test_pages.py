"""The manual's commands work, its links lead somewhere, and the README lists its pages."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pytest
import uproot
import xgboost
from support.certificates import make_identities
from support.documents import Reader, blocks_of
from support.llm_models import tiny_model
from support.llm_onnx import write_onnx_folder
from support.onnx_graphs import IDENTITY, parse
from support.paths import CONCH, LIBRARIES, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What a page's fragments of Python take for granted.
PRELUDES = {
    "model-control.md": """import tritonclient.http
client = tritonclient.http.InferenceServerClient("localhost:8000")
content = open("model.onnx", "rb").read()
""",
    "run.md": """import json, numpy as np, pandas, os
events = [np.zeros((2, 3)), np.zeros((1, 3))]
os.system("conch run examples/models/pixel events.npz -o out.npz")
os.system("conch run examples/models/pixel events.npz -o tracks.jsonl --outputs 'Track_*'")
""",
}


@pytest.fixture(scope="module")
def belongings(tmp_path_factory):
    """The files that the manual supposes its reader to have."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "examples", folder / "examples")
    rows = np.random.default_rng(0).random((200, 4))
    np.save(folder / "rows.npy", rows)
    np.savetxt(folder / "rows.csv", rows, delimiter=",")
    np.savez(folder / "inputs.npz", x=rows)
    shutil.copy(folder / "inputs.npz", folder / "jets.npz")
    trained = xgboost.XGBRegressor(n_estimators=3, n_jobs=1).fit(rows, rows[:, 0])
    trained.save_model(folder / "model.json")
    trained.get_booster().feature_names = ["Jet_pt", "Jet_eta", "Jet_mass", "rho"]
    trained.save_model(folder / "tagger.json")
    settings = {"verbose": -1, "num_threads": 1}
    lightgbm.train(settings, lightgbm.Dataset(rows, rows[:, 0]), 3).save_model(folder / "model.txt")
    (folder / "model.onnx").write_bytes(parse(IDENTITY).SerializeToString())
    for name in "tagger", "photon":
        (folder / "models" / name / "1").mkdir(parents=True)
        shutil.copy(folder / "model.json", folder / "models" / name / "1")
    shutil.copytree(folder / "examples/models/ecal", folder / "models/ecal")
    (folder / "data").mkdir()
    for name in "nano.root", "data/a.root":
        with uproot.recreate(folder / name) as file:
            columns = dict(zip(trained.get_booster().feature_names, rows.T, strict=True))
            file.mktree("Events", columns | {"run": np.ones(200, int), "event": np.arange(200)})
    tiny_model().write_folder(folder / "smollm2")
    write_onnx_folder(tiny_model(), folder / "smollm2-onnx")
    (folder / "models/dead_crystal/1").mkdir(parents=True)
    recovery = xgboost.XGBRegressor(n_estimators=1, n_jobs=1).fit(np.eye(27), np.arange(27))
    recovery.save_model(folder / "models/dead_crystal/1/xgboost.json")
    identity = make_identities(tmp_path_factory.mktemp("identities")).server
    shutil.copy(identity.certificate, folder / "server.crt")
    shutil.copy(identity.key, folder / "server.key")
    simulate = [CONCH, "simulate", "--events=3", "--pileup=2", "-o", folder / "events.npz"]
    subprocess.run(simulate, check=True)
    for name in "a", "b", "cpu", "gpu", "old", "new":
        run = [
            CONCH,
            "run",
            "examples/models/ecal",
            "events.npz",
            "--outputs=*",
            f"--output={name}.npz",
        ]
        subprocess.run(run, cwd=folder, check=True)
    (folder / "bin").mkdir()
    (folder / "bin/conch").write_text(  # as pip makes it
        f"#!{sys.executable}\nfrom conch.__main__ import main\n"
        "if __name__ == '__main__':\n    main()\n"
    )
    (folder / "bin/conch").chmod(0o755)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks_of(page.read_text())], ids=lambda page: page.name
)
def test_commands_work(page, belongings, tmp_path):
    folder = shutil.copytree(belongings, tmp_path / "reader")
    environment = os.environ | {
        "PATH": f"{folder / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(LIBRARIES / "python"),
        "ADMIN_KEY": "secret",
    }
    with Reader(folder, environment, PRELUDES.get(page.name, "")) as reader:
        reader.follow(page.read_text())


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    assert not [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()
    ]
