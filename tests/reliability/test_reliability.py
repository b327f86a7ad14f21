"""The reliability-ratio models, against their exact posteriors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastme
from fastme._core.papers.equal_variances import EqualVariances
from fastme.reference.gibbs import reliability_gibbs
from fastme.reliability.line import least_squares

CORN = fastme.datasets.corn()
X, Y = CORN["nitrogen"], CORN["yield"]
RANGE = (0.3, 1)
# Mean, 2.5% and 97.5% points from the closed form, by quadrature; keyed by `intercept`.
RELIABILITY = (0.58141, 0.30917, 0.97035)
EXACT = {
    False: {"beta": (2.56821, 1.33316, 4.37297), "sigma": (20.6006, 13.2820, 33.3598)},
    True: {"beta": (0.66676, 0.05689, 1.58645), "sigma": (8.2846, 5.2077, 13.8219)},
}


def assert_mean(draws, expected):
    """Within four Monte Carlo errors, from the means of 40 batches."""
    batches = np.reshape(draws, (40, -1)).mean(1)
    assert abs(batches.mean() - expected) < 4 * batches.std(ddof=1) / np.sqrt(40)


def assert_exact(draws, intercept):
    for name, (mean, lower, upper) in (EXACT[intercept] | {"reliability": RELIABILITY}).items():
        assert_mean(draws[name], mean)
        assert_mean(draws[name] < lower, 0.025)
        assert_mean(draws[name] > upper, 0.025)


def printout(*data, **options):
    return " ".join(str(fastme.reliability_regression(*data, seed=1, **options)).split())


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("sampler", ["auto", "gibbs"])
def test_exact_corn_posterior(sampler, intercept):
    fit = fastme.reliability_regression(
        X, Y, reliability=RANGE, intercept=intercept, sampler=sampler, draws=100_000, thin=2, seed=1
    )
    assert list(fit.draws) == ["Intercept", "beta", "reliability", "sigma"][not intercept :]
    assert_exact(fit.draws, intercept)


@pytest.mark.parametrize("intercept", [False, True])
def test_reference_gibbs_has_the_exact_corn_posterior(intercept):
    assert_exact(reliability_gibbs(X, Y, intercept=intercept, draws=60_000, seed=1), intercept)


@pytest.mark.parametrize("sampler", ["auto", "gibbs"])
def test_known_reliability_rescales_the_least_squares_posterior(sampler):
    line = stats.linregress(X, Y)
    fit = fastme.reliability_regression(X, Y, reliability=0.8, sampler=sampler, thin=10, seed=1)
    assert (fit.draws["reliability"] == 0.8).all()
    exact = stats.t(9, line.slope / 0.8, line.stderr / 0.8)
    assert stats.kstest(fit.draws["beta"].ravel(), exact.cdf).pvalue > 0.001


def test_the_intercept_is_that_of_the_true_line():
    line = stats.linregress(X, Y)
    plain = fastme.reliability_regression(X, Y, reliability=1, seed=1).draws["Intercept"]
    exact = stats.t(9, line.intercept, line.intercept_stderr)
    assert stats.kstest(plain.ravel(), exact.cdf).pvalue > 0.001
    # Fuller's moment estimates, for an error variance of 57.
    fit = fastme.reliability_regression(X, Y, reliability=1 - 57 / X.var(), draws=50_000, seed=1)
    assert_mean(fit.draws["beta"], 0.42316)
    assert_mean(fit.draws["Intercept"], 67.564)


def grid_means(x, y, error_var, bounds, intercept):
    """Equation 6's posterior means, by the midpoint rule on (beta, K)."""
    if intercept:
        x, y = x - x.mean(), y - y.mean()
    beta = np.linspace(-40, 40, 4001)[:, None]
    k = bounds[0] + np.ptp(bounds) * (np.arange(200) + 0.5) / 200
    variance = error_var * (k * beta**2 + 1)
    squares = y @ y - 2 * beta * k * (x @ y) + (beta * k) ** 2 * (x @ x)
    log_density = -(len(x) - intercept) / 2 * np.log(variance) - squares / (2 * variance)
    weight = np.exp(log_density - log_density.max())
    values = {"beta": beta, "sigma": np.sqrt(variance)} | ({"reliability": k} if np.ptp(k) else {})
    return {name: (weight * value).sum() / weight.sum() for name, value in values.items()}


def two_modes():
    """Much scatter and next to no slope: beta is large, and of either sign."""
    x, y = np.random.default_rng(1).normal(0, [[0.2], [3]], (2, 200))
    return x, y - (np.polyfit(x, y, 1)[0] - 0.1) * x


@pytest.mark.parametrize(
    ("data", "error_var", "bounds", "intercept"),
    [
        ((X, Y), 57, RANGE, False),
        ((X, Y), 57, RANGE, True),
        ((X, -Y), 57, (0.8, 0.8), True),
        (two_modes(), 1, RANGE, True),
    ],
)
def test_equal_variances_posterior(data, error_var, bounds, intercept):
    fit = fastme.reliability_regression(
        *data, reliability=bounds, error_var=error_var, intercept=intercept, draws=10_000, seed=1
    )
    for name, mean in grid_means(*data, error_var, bounds, intercept).items():
        assert_mean(fit.draws[name], mean)


def test_equal_variances_gradient():
    density = EqualVariances(least_squares(X, Y, True), 57, *RANGE)
    points = np.random.default_rng(1).normal(-1, 1.5, (20, 2))
    for axis, step in enumerate(1e-6 * np.eye(2)):
        above, below = (density.evaluate((points + sign * step).T.copy()) for sign in (1, -1))
        gradient = density.differentiate(points)[1][:, axis]
        assert gradient == pytest.approx((above - below) / 2e-6, rel=1e-6, abs=1e-6)


def test_with_error_var_the_data_inform_the_reliability():
    data = fastme.simulate.reliability_ratio(20_000, reliability=0.8, seed=1).data
    fit = fastme.reliability_regression(data.x, data.y, reliability=RANGE, error_var=1, seed=1)
    draws = fit.draws["reliability"]
    assert abs(draws.mean() - 0.8) < 4 * draws.std() < 0.1
    assert "say nothing" not in str(fit)
    with pytest.warns(fastme.DataWarning, match="error_var"):
        fastme.reliability_regression(data.x, data.y, reliability=RANGE, error_var=3, seed=1)


@pytest.mark.parametrize("options", [{}, {"sampler": "gibbs", "thin": 20}, {"error_var": 57}])
def test_draws_depend_on_the_seed_and_not_on_the_cores(options):
    one, two, other = (
        fastme.reliability_regression(X, Y, reliability=RANGE, cores=cores, seed=seed, **options)
        for cores, seed in [(1, 2**127), (2, 2**127), (2, 5)]
    )
    np.testing.assert_equal(one.draws, two.draws)
    assert not np.array_equal(one.draws["beta"], other.draws["beta"])


def test_a_crawling_gibbs_chain_warns():
    data = fastme.simulate.reliability_ratio(100_000, seed=1).data
    with pytest.warns(fastme.ConvergenceWarning, match='sampler="auto"'):
        fit = fastme.reliability_regression(
            data.x, data.y, reliability=RANGE, sampler="gibbs", seed=1
        )
    assert "Warning" in str(fit)


def test_the_printout_says_what_the_data_cannot():
    text = printout(X, Y, reliability=RANGE)
    assert "The data say nothing about the reliability" in text
    assert "Part of the range given is below what the data allow" in text
    assert f"{np.corrcoef(X, Y)[0, 1] ** 2:.3f}" in text
    assert "fastme.Reliability" in text
    assert "All of the range" in printout(X, Y, reliability=(0.1, 0.2))
    assert "below what" not in printout(X, Y, reliability=(0.5, 1))
    assert "say nothing" not in printout(X, Y, reliability=0.8)
    assert "use intercept=True" in printout(X, Y, reliability=1, intercept=False)
    assert "use intercept=True" not in printout(X - 70, Y - 97, reliability=1, intercept=False)


def test_maximum_likelihood_on_the_corn():
    ml = fastme.reliability_ml(X, Y, error_var=57, intercept=False)
    table = ml.summary()
    assert table["estimate"].tolist() == pytest.approx([3.5943, 0.3687, 18.1245], abs=5e-5)
    assert table["se"].tolist() == pytest.approx([1.866, 0.195, 3.864], abs=5e-4)
    assert table.loc["beta", "upper"] == pytest.approx(3.5943 + 1.96 * 1.866, abs=2e-3)
    assert ml.admissible
    assert "inadmissible" not in str(ml)


@pytest.mark.parametrize("error_var", [57, 300])
def test_a_reliability_outside_its_range_is_inadmissible(error_var):
    ml = fastme.reliability_ml(X, Y, error_var=error_var, intercept=error_var == 57)
    assert not 0 < ml.estimates["reliability"] <= 1
    assert not ml.admissible
    assert "inadmissible" in str(ml)


@pytest.mark.parametrize(
    "x",
    [
        X.astype("Int64"),
        X.astype("float32[pyarrow]"),
        X.to_frame(),
        X.tolist(),
        np.broadcast_to(X, 11),
    ],
)
def test_any_kind_of_vector(x):
    assert fastme.reliability_ml(x, Y, error_var=9) == fastme.reliability_ml(X, Y, error_var=9)


@pytest.mark.parametrize(
    "x",
    [
        np.ma.masked_equal(X.to_numpy(), 97),
        X.astype("Int64").mask(X == 97),
        [None if value == 97 else value for value in X],
    ],
)
def test_missing_values_are_left_out_with_a_warning(x):
    before = pd.Series(x).copy()
    with pytest.warns(fastme.DataWarning, match="1 of 11 rows that lack x"):
        ml = fastme.reliability_ml(x, Y, error_var=9)
    assert ml == fastme.reliability_ml(X.drop(2), Y.drop(2), error_var=9)
    assert pd.Series(x).equals(before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reliability": 70}, "at most 1"),
        ({"reliability": (0, 1)}, "above 0"),
        ({"reliability": np.nan}, "finite"),
        ({"reliability": (0.9, 0.5)}, "low, high"),
        ({"reliability": None}, "a number or"),
        ({"error_var": 0}, "error_var must be"),
        ({"error_var": 57, "sampler": "gibbs"}, "leave out error_var"),
        ({"sampler": "gibs"}, "Did you mean 'gibbs'"),
        ({"draws": 10**13}, "thin"),
        ({"intercept": "no"}, "True or False"),
        ({"x": X[:10]}, "'y' has 11 values and 'x' has 10"),
        ({"x": [], "y": []}, "there are 0"),
        ({"x": np.full(11, 0.1)}, "x is constant"),
        ({"x": X * 1e-200}, "Change its units"),
        ({"x": CORN}, "shape"),
        ({"x": ["low"] * 11}, "real numbers"),
        ({"y": Y.replace(115, np.inf)}, "'y' holds inf at row"),
        ({"y": 0.1 * X + 3}, "exact linear function"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(fastme.InputError, match=message):
        fastme.reliability_regression(**{"x": X, "y": Y, "reliability": RANGE} | change)


def test_series_in_different_orders_are_not_paired_by_position():
    corn = fastme.datasets.corn()
    with pytest.raises(fastme.InputError, match="'y' has a different index"):
        fastme.reliability_regression(corn["nitrogen"], corn["yield"].sort_values(), reliability=1)
