"""Geweke's (2004) joint-distribution test of the Gibbs sampler.

Alternately drawing data given the parameters and making one sweep must leave the parameters with
their prior. The model's own prior is improper, so the prior here is the posterior from a few pilot
rows, known in closed form; each sweep then sees the pilot rows and the fresh ones.
"""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from fastme._core.density import Monitor
from fastme._core.samplers.gibbs import run_gibbs

LOW, HIGH = 0.3, 1.0
PILOT_X = np.array([-1.5, -0.8, -0.2, 0.4, 0.9, 1.3])
PILOT_Y = np.array([-0.4, -1.6, 0.9, -0.7, 1.5, 0.2])
FRESH_X = np.array([-1.0, 0.5, 1.2])
CHAINS, SWEEPS = 2000, 15
LEVEL = 0.001 / 4


def least_squares(x, y):
    slope = y @ x / (x @ x)
    return slope, ((y - np.multiply.outer(slope, x)) ** 2).sum(-1)


def smallest_pvalue(extra_degrees=0, rss_factor=1):
    """Each chain starts from the prior, so their ends are independent draws of it."""
    rng, monitor = np.random.default_rng(1), Monitor()
    slope, rss = least_squares(PILOT_X, PILOT_Y)
    precision = stats.gamma((len(PILOT_X) - 1) / 2, scale=2 / rss)
    reliability = stats.loguniform(LOW, HIGH)
    root_sxx = np.linalg.norm(PILOT_X)

    sigma = precision.rvs(CHAINS, random_state=rng) ** -0.5
    k = reliability.rvs(CHAINS, random_state=rng)
    state = np.array([rng.normal(slope, sigma / root_sxx) / k, k, sigma])
    beta, k, sigma = state  # views, which each sweep updates
    x = np.r_[PILOT_X, FRESH_X]
    line = SimpleNamespace(sxx=x @ x, degrees=len(x) + extra_degrees)
    for _ in range(SWEEPS):
        fresh = rng.normal(np.outer(beta * k, FRESH_X), sigma[:, None])
        slopes, sums = least_squares(x, np.c_[np.tile(PILOT_Y, (CHAINS, 1)), fresh])
        for i in range(CHAINS):
            line.slope, line.rss = slopes[i], sums[i] * rss_factor
            run_gibbs(line, LOW, HIGH, k[i], sigma[i], 0, 1, rng, monitor, state[:, i : i + 1])

    z = (beta * k - slope) * root_sxx / sigma
    return min(
        stats.kstest(sigma**-2, precision.cdf).pvalue,
        stats.kstest(k, reliability.cdf).pvalue,
        stats.kstest(z, "norm").pvalue,
        stats.spearmanr(k, z).pvalue,
    )


def test_the_gibbs_sweep_keeps_the_joint_distribution():
    assert smallest_pvalue() > LEVEL


@pytest.mark.parametrize("mistake", [{"extra_degrees": -2}, {"rss_factor": 1.2}])
def test_a_wrong_sweep_fails(mistake):
    """A dropped Jacobian from log sigma^2 to sigma^2, and a variance that is off by a fifth."""
    assert smallest_pvalue(**mistake) < LEVEL
