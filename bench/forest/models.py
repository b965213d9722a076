"""The forests that the benchmarks time, trained from seeds and cached under build/bench/models.

`python bench/forest/models.py C` trains a model if need be, and prints its path.
"""

import pickle
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

CACHE = Path(__file__).resolve().parents[2] / "build" / "bench" / "models"
SUFFIXES = {"xgboost": "json", "lightgbm": "txt", "scikit-learn": "tl", "catboost": "json"}
CATEGORIES = 40

Rows = NDArray[np.float32]


@dataclass(frozen=True)
class Model:
    name: str
    trainer: str
    features: int
    rounds: int
    parameters: dict[str, object] = field(default_factory=dict)
    missing: float = 0.0  # the share of values that are NaN
    categorical: int = 0  # how many of the first features are
    classes: int = 2
    training_rows: int = 40_000

    @property
    def outputs(self) -> int:
        return 1 if self.classes == 2 and self.trainer != "scikit-learn" else self.classes

    @property
    def description(self) -> str:
        shapes = {"lightgbm": "{num_leaves} leaves", "scikit-learn": "full depth"}
        shape = shapes.get(self.trainer, "depth {max_depth}")
        trees = self.rounds * (self.outputs if self.trainer == "xgboost" else 1)
        facts = [
            self.trainer,
            f"{trees} trees of {shape.format(**self.parameters)}",
            f"{self.features} features",
            f"{self.categorical} of them categorical" if self.categorical else "",
            f"{self.missing:.0%} of values missing" if self.missing else "",
            f"{self.classes} classes" if self.classes > 2 else "",
        ]
        return ", ".join(fact for fact in facts if fact)

    def rows(self, count: int, seed: int) -> Rows:
        """Rows from the distribution that the model is trained on. Seed 0 is the training set."""
        random = np.random.default_rng([seed, self.features])
        rows = random.standard_normal((count, self.features), dtype=np.float32)
        rows[:, : self.categorical] = random.integers(CATEGORIES, size=(count, self.categorical))
        rows[random.random(rows.shape) < self.missing] = np.nan
        return rows

    def labels(self, rows: Rows) -> NDArray[np.intp]:
        """The choice of a noisy random network, which no small tree can learn."""
        random = np.random.default_rng(self.features)
        values = np.nan_to_num(rows)
        effects = random.standard_normal(CATEGORIES)
        values[:, : self.categorical] = effects[values[:, : self.categorical].astype(int)]
        weights = random.standard_normal((self.features, 64)) * 2 / self.features**0.5
        scores = np.sin(values @ weights) @ random.standard_normal((64, self.classes))
        noisy = scores / scores.std() + 0.5 * random.standard_normal(scores.shape)
        return np.asarray(noisy.argmax(axis=1))

    def path(self) -> Path:
        """The model's file, trained on first use."""
        path = CACHE / f"{self.name}.{SUFFIXES[self.trainer]}"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            partial = path.with_stem(f"{self.name}-partial")
            self._train(partial)
            partial.rename(path)
        return path

    def own_path(self) -> Path:
        """Of a model whose trainer does not read the file that conch does."""
        return self.path().with_suffix(".own")

    def _train(self, path: Path) -> None:
        rows = self.rows(self.training_rows, seed=0)
        labels = self.labels(rows)
        parameters = {"learning_rate": 0.05, "nthread": 1, "seed": 1, **self.parameters}
        if self.trainer == "xgboost":
            import xgboost

            xgboost.train(parameters, xgboost.DMatrix(rows, labels), self.rounds).save_model(path)
        elif self.trainer == "scikit-learn":
            import treelite
            from sklearn.ensemble import RandomForestClassifier

            forest = RandomForestClassifier(self.rounds, random_state=1).fit(rows, labels)
            (CACHE / f"{self.name}.own").write_bytes(pickle.dumps(forest))
            treelite.sklearn.import_model(forest).serialize(path)
        elif self.trainer == "catboost":
            from catboost import CatBoostClassifier

            quietly = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
            booster = CatBoostClassifier(self.rounds, **self.parameters, **quietly)
            booster.fit(rows, labels).save_model(str(CACHE / f"{self.name}.own"))
            booster.save_model(str(path), format="json")
        else:
            import lightgbm

            data = lightgbm.Dataset(rows, labels, categorical_feature=[*range(self.categorical)])
            lightgbm.train({"verbose": -1, **parameters}, data, self.rounds).save_model(path)


_LOGISTIC = {"objective": "binary:logistic"}
_SOFTMAX = {"objective": "multi:softprob", "num_class": 10}
MODELS = {
    model.name: model
    for model in [
        Model("A", "xgboost", 32, 500, {**_LOGISTIC, "max_depth": 8}),
        Model("B", "lightgbm", 50, 500, {"objective": "binary", "num_leaves": 255}, missing=0.1),
        Model("C", "xgboost", 32, 100, {**_LOGISTIC, "max_depth": 6}),
        Model("D", "xgboost", 32, 50, {**_SOFTMAX, "max_depth": 6}, classes=10),
        Model("E", "lightgbm", 24, 300, {"objective": "binary", "num_leaves": 63}, categorical=8),
        Model("F", "scikit-learn", 20, 100, training_rows=100_000),
        Model("G", "catboost", 32, 1000, {"max_depth": 6}),
        Model("H", "xgboost", 500, 100, {**_LOGISTIC, "max_depth": 6}, training_rows=4000),
        Model("I", "xgboost", 8, 200, {**_LOGISTIC, "max_depth": 8, "max_bin": 8192}),
        Model("J", "xgboost", 32, 5, {**_SOFTMAX, "num_class": 100, "max_depth": 6}, classes=100),
    ]
}

if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        print(MODELS[name].path())
