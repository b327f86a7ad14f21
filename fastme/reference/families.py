"""Each family's log likelihood given eta, and its integral against a normal, the plain way."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special, stats

from fastme.families.counts import LEAST_DISPERSION, TOTAL
from fastme.families.links import IDENTITY, LOG, MOMENTS
from fastme.model.dataset import Dataset
from fastme.reference.designs import Values
from fastme.reference.quadrature import log_integral
from fastme.reference.survival import cox, weibull

# From the dataset, the parameters, and (row, 1) arrays mu and s2, to each row's log I.
Integral = Callable[[Dataset, Values, np.ndarray, np.ndarray], np.ndarray]


def gaussian(dataset: Dataset, values: Values, mu: np.ndarray, s2: np.ndarray) -> np.ndarray:
    sigma = getattr(dataset.family, "sigma", None)
    if sigma is None:
        sigma = values["sigma_" if "sigma" in dataset.columns.names else "sigma"]
    variance = s2[:, 0] + (sigma**2 + values["blur"]) * values["factor"]
    y, normal = dataset.y.values, (mu[:, 0], np.sqrt(variance))
    if len(dataset.y.columns) == 1:
        return stats.norm.logpdf(y, *normal)
    side, measured = dataset.y.columns[1], stats.norm.logpdf(y, *normal)
    if len(dataset.y.columns) > 2:
        under, over, added = dataset.y.columns[2:] * dataset.y.scale**2
        measured = _lopsided(mu[:, 0] - y, np.maximum(variance - added, 1e-14), under, over)
    limits = [stats.norm.logcdf(y, *normal), stats.norm.logsf(y, *normal)]
    return np.select([side > 0, side < 0], limits, measured)


def _lopsided(
    gap: np.ndarray, variance: np.ndarray, under: np.ndarray, over: np.ndarray
) -> np.ndarray:
    """The truth is N(gap, variance) from the reading. Each half of the bar gives a skew normal."""
    halves = [
        np.log(bar) / 2
        + stats.skewnorm.logpdf(gap, sign * np.sqrt(bar / variance), 0, np.sqrt(bar + variance))
        for sign, bar in ((-1, under), (1, over))
    ]
    return np.logaddexp(*halves) - np.log(np.sqrt(under) + np.sqrt(over))


def logistic(dataset: Dataset, values: Values, mu: np.ndarray, s2: np.ndarray) -> np.ndarray:
    y = dataset.y.values[:, None]
    n = np.ones_like(y) if dataset.y.is_yes_no else dataset.y.as_read.columns[1][:, None]
    ways = -np.log(n + 1) - special.betaln(y + 1, n - y + 1)
    return log_integral(lambda eta: ways + y * eta - n * np.logaddexp(0, eta), mu, s2)


def poisson(dataset: Dataset, values: Values, mu: np.ndarray, s2: np.ndarray) -> np.ndarray:
    y = dataset.y.values[:, None]
    return log_integral(lambda eta: y * eta - np.exp(eta) - special.gammaln(y + 1), mu, s2)


def negative_binomial(
    dataset: Dataset, values: Values, mu: np.ndarray, s2: np.ndarray
) -> np.ndarray:
    if dataset.y.by_mean:
        dispersion = values[TOTAL] * values["factor"][:, None] + LEAST_DISPERSION
    else:
        dispersion = values["dispersion"]
    y, size = dataset.y.values[:, None], 1 / dispersion
    ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)

    def log_f(eta: np.ndarray) -> np.ndarray:
        return ways + y * eta + size * np.log(size) - (y + size) * np.logaddexp(eta, np.log(size))

    return log_integral(log_f, mu, s2)


INTEGRALS: dict[str, Integral] = {
    function.__name__: function
    for function in (gaussian, logistic, poisson, negative_binomial, weibull, cox)
}


def log_outcomes(
    dataset: Dataset, values: Values, row: np.ndarray, mu: np.ndarray, s2: np.ndarray
) -> np.ndarray:
    """The log likelihood of each listed row, if its eta is N(mu, s2). A row may come many times."""
    outcome = replace(dataset.y.take(row), original=dataset.y.as_read.take(row))
    listed = replace(dataset, outcome=outcome, labels=dataset.labels[row])
    values = {**values, "factor": values["factor"][row]}
    power = 1.0 if outcome.weights is None else outcome.weights
    if outcome.by_mean:
        return power * by_mean(listed, values, np.ones((1, len(row))), mu[None], s2[None])
    integral = INTEGRALS.get(outcome.kernels[0], INTEGRALS[dataset.family.name])
    return power * integral(listed, values, mu[:, None], s2[:, None])


def by_mean(
    dataset: Dataset, values: Values, weights: np.ndarray, mu: np.ndarray, s2: np.ndarray
) -> np.ndarray:
    """The log likelihood at the outcome's mean over some normals; each array is (term, row)."""
    family, none = dataset.family, np.zeros((dataset.rows, 1))

    def mean(of: np.ndarray) -> np.ndarray:
        return (weights * np.where(weights > 0, of, 0)).sum(axis=0)[:, None]

    if family.link is IDENTITY:
        between = (mu - mean(mu)[:, 0]) ** 2 if dataset.y.by_mean == MOMENTS else 0
        return gaussian(dataset, values, mean(mu), mean(s2 + between))
    if family.link is LOG:
        return negative_binomial(dataset, values, np.log(mean(np.exp(mu + s2 / 2))), none)
    chances, matters = np.zeros(mu.shape), weights > 1e-16
    chances[matters] = np.exp(log_integral(special.log_expit, mu[matters, None], s2[matters, None]))
    return logistic(dataset, values, special.logit(mean(chances)), none)
