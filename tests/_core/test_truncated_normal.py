"""The truncated normal against its exact distribution function."""

import mpmath
import numpy as np
import pytest
from scipy import stats

from fastme._core.truncated_normal import fill

INF = np.inf
LEVEL = 1e-4  # for each of about 50 tests: under 1% in all


def draw(mean, sd, lower, upper, size, seed=1):
    out = np.empty(size)
    fill(np.random.default_rng(seed), mean, sd, lower, upper, out)
    return out


def exact_cdf(points, mean, sd, lower, upper):
    with mpmath.workdps(60):
        side = 1 if lower >= mean else -1  # so that tail areas are small numbers, not 1 - tiny

        def tail(value):
            return mpmath.ncdf(-side * (mpmath.mpf(value) - mean) / sd)

        start, mass = tail(lower), tail(upper) - tail(lower)
        return np.array([float((tail(point) - start) / mass) for point in points])


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize(
    ("mean", "sd", "lower", "upper"),
    [
        (0, 1, -INF, INF),
        (0, 1, -1, 2),
        (3, 0.1, 3, INF),
        (0, 1, -0.004, 0.006),
        (0, 1, 0.5, 0.53),
        (0, 1, 2, 3.5),
        (0, 1, 2.3, INF),
        (0, 1, 2.7, INF),
        (0, 1, 3, 3.3),
        (0, 1, 3, 3.5),
        (0, 1, 40, INF),
        (0, 1, 1e6, INF),
        (0, 1, 1e6, 1e6 + 2e-6),
        (-1e6, 1, 0, 1),
        (-1e6, 1, 0, 1e-12),
        (-1e12, 1, 0, 1e-12),
        (0, 1, -5e-13, 5e-13),
        (0, 1, 0.3, 0.3 + 1e-12),
        (5, 1e9, 0.3, 1),
    ],
)
def test_kolmogorov_smirnov(mean, sd, lower, upper, mirror):
    mean, (lower, upper) = mirror * mean, sorted([mirror * lower, mirror * upper])
    size = 200_000
    draws = np.sort(draw(mean, sd, lower, upper, size))
    assert lower <= draws[0] <= draws[-1] <= upper
    ranks = np.arange(size // 200, size, size // 100)
    distance = np.abs(exact_cdf(draws[ranks], mean, sd, lower, upper) - ranks / size).max()
    assert distance < stats.kstwobign.isf(LEVEL) / np.sqrt(size)


@pytest.mark.parametrize("lower", [-INF, 2.2])
def test_strips_and_tails_have_their_exact_mass(lower):
    """Finer than Kolmogorov-Smirnov where the table is coarsest."""
    edges = np.r_[lower, [edge for edge in np.arange(-4, 4.01, 0.02) if edge > lower + 0.01], INF]
    counts, _ = np.histogram(draw(0, 1, lower, INF, 4_000_000), edges)
    expected = np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(counts, expected / expected.sum() * counts.sum()).pvalue > LEVEL


def test_each_draw_has_its_own_parameters():
    rng = np.random.default_rng(2)
    mean, sd = rng.normal(size=(400, 1)), rng.uniform(0.2, 2, 100).astype(np.float32)
    lower = rng.normal(0, 2, (100, 400)).T
    upper = lower + rng.exponential(size=lower.shape)
    draws = draw(mean, sd, lower, upper, lower.shape)
    uniform = stats.truncnorm.cdf(draws, (lower - mean) / sd, (upper - mean) / sd, mean, sd)
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > LEVEL


def test_scalar_and_array_parameters_give_the_same_draws():
    assert np.array_equal(draw(1, 2, 0, 5, 70_000), draw(np.ones(70_000), 2, 0, 5, 70_000))


def test_every_mix_of_extremes_ends_in_bounds_or_in_nan():
    values = [-INF, -1.7e308, -1e200, -1, 0, 5e-324, 1e-200, 1, 1e200, 1.7e308, INF, np.nan]
    mean, sd, lower, upper = np.meshgrid(*[values] * 4)
    draws = draw(mean, sd, lower, upper, mean.shape)
    valid = np.isfinite(mean) & np.isfinite(sd) & (sd >= 0) & (lower <= upper)
    assert np.isnan(draws[~valid]).all()
    assert ((lower <= draws) & (draws <= upper))[valid].all()


def test_no_spread_gives_the_nearest_point():
    assert draw([0, 2, 9], 0, 1, 3, 3).tolist() == [1, 2, 3]
    assert draw(0, 1, 0, 1, 0).size == 0
