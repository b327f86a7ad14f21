"""The test for measurement error, against its formulas and their rejection rates."""

import numpy as np
import pytest

import fastme


def sample(n, share, rng):
    """Wilhelm's design: `share` of the rows' x have an error."""
    true = rng.random(n)
    y = true**2 + true / 2 + rng.normal(0, 0.5, n)
    return y, true + rng.binomial(1, share, n) * rng.normal(0, 0.5, n), rng.normal(true, 0.3)


def by_definition(y, x, z, statistic):
    """The statistic of each column of y, and the Nadaraya-Watson fit."""
    n, x = len(x), x / x.std(ddof=1)
    h = n ** (-1 / 3)
    kernel = 0.75 * np.maximum(1 - ((x[:, None] - x) / h) ** 2, 0)
    weight = kernel.sum(1, keepdims=True)
    below = (x <= x[:, None]) & (z <= z[:, None])
    process = below @ (weight * y - kernel @ y) / (n**2 * h)
    value = (process**2).sum(0) if statistic == "cvm" else np.sqrt(n) * np.abs(process).max(0)
    return value, kernel @ y / weight


@pytest.mark.parametrize("statistic", ["cvm", "ks"])
@pytest.mark.parametrize("decimals", [1, 12], ids=["ties", "no ties"])
def test_agrees_with_the_double_sum(statistic, decimals):
    rng, count = np.random.default_rng(1), 4999
    y, x, z = np.round(sample(120, 0.1, rng), decimals)
    (observed,), fitted = by_definition(y[:, None], x, z, statistic)
    root = np.sqrt(5)
    chance = (root + 1) / (2 * root)
    mammen = rng.choice([(1 - root) / 2, (1 + root) / 2], (120, count), p=[chance, 1 - chance])
    resampled, _ = by_definition(fitted + (y[:, None] - fitted) * mammen, x, z, statistic)
    pvalue = np.mean(resampled >= observed)

    result = fastme.error_test(y, x, z, statistic=statistic, bootstrap=count, seed=1)
    assert result.statistic == pytest.approx(observed, rel=1e-9)
    assert abs(result.pvalue - pvalue) < 4 * np.sqrt(2 * pvalue * (1 - pvalue) / count)


@pytest.mark.parametrize(
    ("share", "rate"), [(0, 0.066), (0.25, 0.358), (0.5, 0.842), (0.75, 0.982), (1, 0.998)]
)
def test_rejection_rates(share, rate):
    """The rates are those of an independent implementation, over 1000 samples."""
    rng, repeats = np.random.default_rng(2), 400
    pvalues = [
        fastme.error_test(*sample(200, share, rng), bootstrap=199, seed=rng).pvalue
        for _ in range(repeats)
    ]
    error = np.sqrt(rate * (1 - rate) * (1 / repeats + 1 / 1000))
    assert abs(np.mean(np.array(pvalues) <= 0.05) - rate) < 3.5 * error


def test_units_and_row_order_do_not_matter():
    y, x, z = sample(300, 0.1, np.random.default_rng(3))
    plain = fastme.error_test(y, x, z, seed=1)
    moved = fastme.error_test(1e-20 * y[::-1], 1e6 + 1e3 * x[::-1], np.exp(z[::-1]), seed=1)
    assert moved.pvalue == plain.pvalue
    assert moved.statistic * 1e40 == pytest.approx(plain.statistic)


def test_an_outcome_that_x_determines_is_no_evidence():
    rng = np.random.default_rng(4)
    x = rng.integers(3, size=200)
    assert fastme.error_test(0.1 * x, x, rng.normal(x), seed=1).pvalue == 1


def test_rows_without_a_second_measurement_are_left_out():
    y, x, z = sample(100, 0.5, np.random.default_rng(5))
    z[60:] = np.nan
    with pytest.warns(fastme.DataWarning, match="40 of 100 rows that lack second"):
        result = fastme.error_test(y, x, z, seed=1)
    assert result == fastme.error_test(y[:60], x[:60], z[:60], seed=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"statistic": "KS"}, "Did you mean 'ks'"),
        ({"bootstrap": 0}, "bootstrap must be"),
        ({"bootstrap": 10**12}, "the limit is"),
        ({"second": np.ones(50)}, "second is constant"),
        ({"second": np.arange(49)}, "'second' has 49"),
        ({"x": np.full(50, np.inf)}, "'x' holds inf"),
        ({"y": np.full(50, np.nan)}, "At least 10 rows"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input(change, message):
    data = dict(zip(("y", "x", "second"), sample(50, 0, np.random.default_rng(6)), strict=True))
    with pytest.raises(fastme.InputError, match=message):
        fastme.error_test(**data | change)
