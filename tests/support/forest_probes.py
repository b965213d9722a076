"""Data to train small forests on, and rows that probe their every edge."""

import numpy as np

FEATURES = 5
CATEGORICAL = 4  # the last feature holds codes below 70
ZERO_BAND = float(np.float32(1e-35))
ODD_VALUES = [
    *[np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, -5e-324, 1e-45, -1e-45, 1e-36, -1e-36],
    *[ZERO_BAND, -ZERO_BAND, 3.4e38, -3.4e38, 1e300, -1e300],
    *[-1, -0.5, -1e-50, 0.5, 2.9, 3 - 1e-12, 31, 32, 64, 70, 255, 256, 1000],
    *[2.0**24, 2.0**24 + 2, 2.0**31, 2.0**32, 2.0**32 + 1, -(2.0**32) + 1],
]


def training_data(seed, count=400):
    """Rows with zeros and missing values that matter, and a target near [-3, 3]."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, FEATURES))
    rows[:, 3] = rng.integers(-2, 3, count)
    rows[:, CATEGORICAL] = rng.choice([0, 1, 2, 3, 5, 31, 32, 33, 64, 69], count)
    rows[rng.random(count) < 0.2, 1] = 0
    effect = rng.normal(size=70)[rows[:, CATEGORICAL].astype(int)]
    target = rows[:, 0] + (rows[:, 1] == 0) - rows[:, 2] * rows[:, 3] / 2 + effect
    for feature in (0, 1, CATEGORICAL):
        missing = rng.random(count) < 0.1
        rows[missing, feature] = np.nan
        target[missing] += rng.choice([-1, 1])
    return rows, target / 2


def labels(kind, target):
    classes = np.digitize(target, np.quantile(target, [1 / 3, 2 / 3]))
    return {
        "real": target,
        "positive": np.exp(target),
        "share": 1 / (1 + np.exp(-target)),
        "binary": target > np.quantile(target, 0.6),
        "classes": classes,
        "targets": np.column_stack([target, target**2, -target]),
        "tags": np.column_stack([target > 0, classes == 1]),
    }[kind]


def probing_rows(splits, dtype, seed):
    """Ordinary rows, with cells put on and beside each (feature, threshold), or set to oddities."""
    rng = np.random.default_rng(seed)
    rows, _ = training_data(seed, 1500)
    with np.errstate(over="ignore"):
        for feature in range(FEATURES):
            edges = np.array([t for f, t in splits if f == feature] + ODD_VALUES, np.float64)
            single = edges.astype(np.float32)
            below, above = np.nextafter(single, -np.inf), np.nextafter(single, np.inf)
            # Halfway between two float32 values, rounding decides the side.
            edges = np.concatenate([edges, below, above, (below.astype(np.float64) + single) / 2])
            edges = np.concatenate(
                [edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)]
            )
            chosen = rng.random(len(rows))
            rows[:, feature] = np.select(
                [chosen < 0.4, chosen < 0.55],
                [rng.choice(edges, len(rows)), rng.choice(ODD_VALUES, len(rows))],
                rows[:, feature],
            )
        return rows.astype(dtype)


def assert_same_bits(answer, expected):
    assert (answer.dtype, answer.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(answer, expected)
    assert answer.tobytes() == np.where(np.isnan(expected), np.nan, expected).tobytes()


def assert_same_but_for_exp(answer, expected, scale=0):
    """The trainers' links use libm, whose last bit may differ from conch's."""
    assert (answer.dtype, answer.shape) == (expected.dtype, expected.shape)
    limits = np.finfo(expected.dtype)
    tolerance = 4 * limits.eps
    np.testing.assert_allclose(answer, expected, tolerance, atol=limits.tiny + scale * tolerance)
