"""Each family's log likelihood given eta, and its integral against a normal, the plain way."""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from fastme.families.counts import LEAST_DISPERSION, TOTAL
from fastme.families.links import IDENTITY, LOG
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
    side = dataset.y.columns[1]
    limits = [stats.norm.logcdf(y, *normal), stats.norm.logsf(y, *normal)]
    return np.select([side > 0, side < 0], limits, stats.norm.logpdf(y, *normal))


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


def by_mean(
    dataset: Dataset, values: Values, weights: np.ndarray, mu: np.ndarray, s2: np.ndarray
) -> np.ndarray:
    """The log likelihood at the outcome's mean over some normals; each array is (term, row, 1)."""
    family, none = dataset.family, np.zeros((dataset.rows, 1))
    if family.link is IDENTITY:
        return gaussian(dataset, values, (weights * mu).sum(axis=0), (weights * s2).sum(axis=0))
    if family.link is LOG:
        mean = (weights * np.exp(mu + s2 / 2)).sum(axis=0)
        return negative_binomial(dataset, values, np.log(mean), none)
    logs = [log_integral(special.log_expit, *term)[:, None] for term in zip(mu, s2, strict=True)]
    return logistic(dataset, values, special.logit((weights * np.exp(logs)).sum(axis=0)), none)
