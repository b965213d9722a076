"""Trains models/shower_id, which tells an electron's or a photon's cluster from those in jets.

The events are simulated. Run this with `build/venv/bin/python examples/train_shower_id.py`.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import xgboost
from numpy.typing import NDArray

EXAMPLES = Path(__file__).resolve().parent
CONCH = EXAMPLES.parent / "build" / "conch"
FEATURES = ["abs_eta", "r9", "sieie", "peak", "hadronic", "isolation"]
SETTINGS = {"objective": "binary:logistic", "max_depth": 3, "nthread": 1}
EVENTS, ROUNDS = 600, 20
# The menu's own producers make the clusters and towers, so training sees what the trigger will.
MENU = """menu format 1
    producer ecal { model ecal_simulated; set preset = trigger }
    producer hcal {}; producer ecal_clusters {}; producer calo_towers {}
    filter all = true; path All = all; keep EcalCluster, CaloTower
"""


def reconstruct(signal: str, seed: int, folder: Path) -> dict[str, NDArray[np.float32]]:
    events, result = folder / "events.npz", folder / "result.npz"
    flags = [f"--events={EVENTS}", f"--seed={seed}", f"--signal={signal}", "--detectors=ecal,hcal"]
    subprocess.run([CONCH, "simulate", *flags, "--truth=none", "-o", events], check=True)
    subprocess.run([CONCH, "run", folder / "menu.hlt", events, "-o", result], check=True)
    with np.load(result) as file:
        return dict(file)


def features_of(products: dict[str, NDArray[np.float32]]) -> NDArray[np.float64]:
    """Those of the menu's producer `shower_id`, for each candidate."""
    rows = []
    for event in range(EVENTS):

        def of(name: str, event: int = event) -> NDArray[np.float32]:
            first, end = products[f"{name}.offsets"][event : event + 2].astype(int)
            return products[name][first:end]

        fields = [of(f"EcalCluster_{name}") for name in ["et", "eta", "phi", *FEATURES[1:4]]]
        for et, eta, phi, *shapes in zip(*fields, strict=True):
            if et <= 15 or abs(eta) >= 2.5:
                continue
            dphi = (of("CaloTower_phi") - phi + np.pi) % (2 * np.pi) - np.pi
            dr = np.hypot(of("CaloTower_eta") - eta, dphi)
            hadronic = of("CaloTower_hadEt")[dr < 0.15].sum() / et
            isolation = of("CaloTower_et")[(dr > 0.2) & (dr < 0.4)].sum() / et
            rows.append([abs(eta), *shapes, hadronic, isolation])
    return np.array(rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for model in (EXAMPLES / "models").iterdir():
            (folder / model.name).symlink_to(model)
        (folder / "menu.hlt").write_text(MENU)
        showers = features_of(reconstruct("photon", 101, folder))
        jets = features_of(reconstruct("jet", 102, folder))
    rows = np.concatenate([showers, jets])
    labels = np.arange(len(rows)) < len(showers)
    held_out = np.arange(len(rows)) % 4 == 0
    training = xgboost.DMatrix(rows[~held_out], labels[~held_out], feature_names=FEATURES)
    booster = xgboost.train(SETTINGS, training, ROUNDS)
    booster.save_model(EXAMPLES / "models" / "shower_id" / "1" / "xgboost.json")
    passed = booster.inplace_predict(rows) > 0.9
    for kind, chosen in (("photons'", labels), ("jets'", ~labels)):
        print(f"{passed[chosen & held_out].mean():.1%} of held-out {kind} clusters score above 0.9")


if __name__ == "__main__":
    main()
