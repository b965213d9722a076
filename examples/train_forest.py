"""Trains the example model, models/iris, and writes a few of its rows to iris.csv.

The data is Edgar Anderson's measurements of 150 irises, published by R. A. Fisher in 1936, as
scikit-learn ships it. Run this with `build/venv/bin/python examples/train_forest.py`.
"""

from pathlib import Path

import numpy as np
import xgboost
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

EXAMPLES = Path(__file__).resolve().parent
FEATURES = ["sepal_length", "sepal_width", "petal_length", "petal_width"]  # in centimetres
SETTINGS = {"objective": "multi:softprob", "num_class": 3, "max_depth": 3, "nthread": 1}
ROUNDS = 10
SAMPLE_ROWS = 10


def main(folder: Path = EXAMPLES) -> None:
    rows, species = load_iris(return_X_y=True)
    training_rows, test_rows, training_species, test_species = train_test_split(
        rows, species, test_size=0.2, stratify=species, random_state=0
    )
    training = xgboost.DMatrix(training_rows, training_species, feature_names=FEATURES)
    booster = xgboost.train(SETTINGS, training, ROUNDS)

    version = folder / "models" / "iris" / "1"
    version.mkdir(parents=True, exist_ok=True)
    booster.save_model(version / "xgboost.json")
    sample = test_rows[:SAMPLE_ROWS]
    np.savetxt(folder / "iris.csv", sample, "%.1f", ",", header=",".join(FEATURES), comments="")

    correct = booster.inplace_predict(test_rows).argmax(axis=1) == test_species
    print(f"{correct.sum()} of {correct.size} held-out flowers are classified correctly")


if __name__ == "__main__":
    main()
