"""Public forest files, rows for each, and the answers that someone else's code gives.

Answers are those of a model with no config: `[N]` or `[N,K]`, FP32 for XGBoost and FP64 for
LightGBM, on FP32 or FP64 rows.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from support.server import parameters_text

PHOTON_MODEL = "cms_Photon_NTL_99_Endcap_v2.bin"


@dataclass(frozen=True)
class ForestCase:
    file: Path
    rows: np.ndarray
    expected: np.ndarray
    parameters: dict[str, str] = field(default_factory=dict)

    def check(self, answer: np.ndarray) -> None:
        """Allows for the last bits of a link: the oracles use libm's exp."""
        assert (answer.dtype, answer.shape) == (self.expected.dtype, self.expected.shape)
        tolerance = 8 * np.finfo(self.expected.dtype).eps
        np.testing.assert_allclose(answer, self.expected, rtol=tolerance, atol=0)

    def install(self, repository: Path, name: str) -> None:
        """Adds the model to a repository, with a config only if it has parameters."""
        version = repository / name / "1"
        version.mkdir(parents=True)
        (version / self.file.name).symlink_to(self.file)
        if self.parameters:
            declared = f"input {{ data_type: TYPE_FP{self.rows.itemsize * 8} }}\n"
            (version.parent / "config.pbtxt").write_text(
                'backend: "fil"\n' + declared + parameters_text(self.parameters)
            )


def random_rows(low: list[float], high: list[float], count: int = 200) -> np.ndarray:
    rng = np.random.default_rng(len(low))
    rows = rng.uniform(low, high, (count, len(low))).astype(np.float32)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    return rows


def treelite_margins(file: Path, rows: np.ndarray, rounds: int | None = None) -> np.ndarray:
    """Treelite finds a legacy model's leaves; they are summed here in XGBoost's order."""
    import treelite

    model = treelite.frontend.load_xgboost_model_legacy_binary(file)
    header = model.get_header_accessor()
    margins = np.tile(header.get_field("base_scores").astype(np.float32), (len(rows), 1))
    leaves = treelite.gtil.predict_per_tree(model, rows)
    for tree, output in enumerate(header.get_field("class_id")[:rounds]):
        margins[:, output] += leaves[:, tree, 0]
    return margins


def legacy_logistic(file: Path, rows: np.ndarray, rounds: int | None = None) -> ForestCase:
    margins = treelite_margins(file, rows, rounds)[:, 0].astype(np.float64)
    expected = (1 / (1 + np.exp(-margins))).astype(np.float32)
    return ForestCase(file, rows, expected, {"max_rounds": str(rounds)} if rounds else {})


def legacy_classes(file: Path) -> ForestCase:
    rows = random_rows([-3] * 4, [3] * 4)
    return ForestCase(file, rows, treelite_margins(file, rows).argmax(1).astype(np.float32))


def photon(folder: Path, rounds: int | None) -> ForestCase:
    # Energy, R9, sigma-ieta-ieta, eta and phi widths, E2x2, eta, H/E and ECAL isolation.
    low, high = [5, 0.4, 0, 0, 0, 4, -3, 0, 0], [300, 1.2, 0.04, 0.03, 0.1, 250, 3, 0.1, 3]
    return legacy_logistic(folder / PHOTON_MODEL, random_rows(low, high), rounds)


def by_xgboost(file: Path, rows: np.ndarray) -> ForestCase:
    import xgboost

    with warnings.catch_warnings(action="ignore"):  # of the file's age
        return ForestCase(file, rows, xgboost.Booster(model_file=file).inplace_predict(rows))


def airline(folder: Path) -> ForestCase:
    import lightgbm

    file = folder / "lg_airline.txt"
    rows = random_rows([-2, -2, -2, -2, 0, 0], [20, 300, 300, 8, 1440, 600])
    return ForestCase(file, rows, lightgbm.Booster(model_file=file).predict(rows))


def agaricus(folder: Path) -> ForestCase:
    lines = (folder / "agaricus_test.libsvm").read_text().splitlines()
    rows = np.full((len(lines), 127), np.nan, np.float32)
    for row, line in zip(rows, lines, strict=True):
        for entry in line.split()[1:]:
            index, value = entry.split(":")
            row[int(index)] = float(value)
    expected = np.loadtxt(folder / "xgagaricus_true_predictions.txt", np.float32)
    return ForestCase(folder / "xgagaricus.model", rows, expected)


def published(folder: Path, model: str, rows: str, **parameters: str) -> ForestCase:
    expected = np.loadtxt(folder / f"{model}_true_predictions.txt")
    return ForestCase(folder / f"{model}.model", np.loadtxt(folder / rows), expected, parameters)


def made(name: str) -> Callable[[Path], ForestCase]:
    def load(folder: Path) -> ForestCase:
        rows = np.loadtxt(folder / "made" / "input.csv", np.float32, delimiter=",")
        kind = np.float32 if name.startswith("xgb") else np.float64
        expected = np.loadtxt(folder / "made" / f"{name}.expected.csv", kind, delimiter=",")
        return ForestCase(folder / "made" / name, rows, expected)

    return load


LOADERS: dict[str, Callable[[Path], ForestCase]] = {
    "cms_photon_99": lambda folder: photon(folder, 99),
    "cms_photon_149": lambda folder: photon(folder, None),
    "xgb_agaricus": agaricus,
    "xgb_0_90": lambda folder: legacy_logistic(
        folder / "xgboost-0.90.logit.bin", random_rows([-3] * 4, [3] * 4)
    ),
    "xgb_1_0_binary": lambda folder: legacy_classes(folder / "xgboost-1.0.0rc1.cls.bin"),
    "xgb_1_0_json": lambda folder: by_xgboost(
        folder / "xgboost-1.0.0rc1.cls.json", random_rows([-3] * 4, [3] * 4)
    ),
    "xgb_toy_categorical": lambda folder: by_xgboost(
        folder / "xgb_toy_categorical_model.json", random_rows([-1, -1], [6, 6])
    ),
    "xgb_dart": made("xgb_dart.json"),
    "xgb_softprob": made("xgb_softprob.ubj"),
    "xgb_vector_leaf": made("xgb_vector_leaf.json"),
    "xgb_poisson": made("xgb_poisson.ubj"),
    "lgb_zero_as_missing": made("lgb_zero_as_missing.txt"),
    "lgb_linear": made("lgb_linear.txt"),
    "lgb_airline": airline,
    "lgb_dart": lambda folder: published(folder, "lg_dart_breast_cancer", "breast_cancer_test.tsv"),
    "lgb_kddcup99": lambda folder: published(
        folder, "lg_kddcup99", "kddcup99_test.tsv", raw_score="true"
    ),
}
CASE_NAMES = list(LOADERS)


@cache
def forest_case(shared_data: Path, name: str) -> ForestCase:
    return LOADERS[name](shared_data / "forest")
