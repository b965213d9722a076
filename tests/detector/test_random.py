"""The simulation's distributions, against SciPy's."""

import subprocess

import numpy as np
import pytest
from scipy import stats
from support.paths import BUILD


def draw(name, count, parameter=0):
    tool = BUILD / "tests" / "detector_random_tool"
    return np.frombuffer(subprocess.check_output([tool, name, str(count), str(parameter)]))


@pytest.mark.parametrize(
    "name, law",
    [
        ("uniform", stats.uniform),
        ("first-of-event", stats.uniform),
        ("first-of-seed", stats.uniform),
        ("normal", stats.norm),
        ("exponential", stats.expon),
    ],
)
def test_continuous_distributions_with_their_tails(name, law):
    values = draw(name, 1_000_000)
    tails = np.array([0, 2e-5, 1e-4, 1e-3])
    shares = np.concatenate([tails, np.linspace(0.01, 0.99, 300), 1 - tails[::-1]])
    counts = np.histogram(values, law.ppf(shares))[0]
    assert stats.chisquare(counts, np.diff(shares) * len(values)).pvalue > 1e-3
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.004


@pytest.mark.parametrize("mean", [0, 0.05, 1, 4.9, 5, 12, 50, 1e5])
def test_poisson(mean):
    values = np.sort(draw("poisson", 1_000_000, mean))
    counts = np.arange(values[-1] + 1)
    found = np.searchsorted(values, counts, "right") / len(values)
    assert abs(found - stats.poisson.cdf(counts, mean)).max() < 0.002
    assert values.mean() == pytest.approx(mean, abs=0.004 * mean**0.5)
    assert values.var() == pytest.approx(mean, rel=0.02)


def test_a_subset_has_independent_members():
    counts = np.bincount(draw("subset", 1_000_000, 0.3).astype(int), minlength=512)
    members = np.array([subset.bit_count() for subset in range(512)])
    assert stats.chisquare(counts, 1e6 * 0.3**members * 0.7 ** (9 - members)).pvalue > 1e-3
