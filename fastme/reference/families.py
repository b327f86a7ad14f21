"""Each family's log likelihood given eta, and its integral against a normal, the plain way."""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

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
    y, normal = dataset.y.values, (mu[:, 0], np.sqrt(s2[:, 0] + sigma**2))
    if len(dataset.y.columns) == 1:
        return stats.norm.logpdf(y, *normal)
    side = dataset.y.columns[1]
    limits = [stats.norm.logcdf(y, *normal), stats.norm.logsf(y, *normal)]
    return np.select([side > 0, side < 0], limits, stats.norm.logpdf(y, *normal))


def logistic(dataset: Dataset, values: Values, mu: np.ndarray, s2: np.ndarray) -> np.ndarray:
    y = dataset.y.values[:, None]
    n = np.ones_like(y) if dataset.y.is_yes_no else dataset.y.columns[1][:, None]
    ways = -np.log(n + 1) - special.betaln(y + 1, n - y + 1)
    return log_integral(lambda eta: ways + y * eta - n * np.logaddexp(0, eta), mu, s2)


def poisson(dataset: Dataset, values: Values, mu: np.ndarray, s2: np.ndarray) -> np.ndarray:
    y = dataset.y.values[:, None]
    return log_integral(lambda eta: y * eta - np.exp(eta) - special.gammaln(y + 1), mu, s2)


def negative_binomial(
    dataset: Dataset, values: Values, mu: np.ndarray, s2: np.ndarray
) -> np.ndarray:
    y, size = dataset.y.values[:, None], 1 / values["dispersion"]
    ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)

    def log_f(eta: np.ndarray) -> np.ndarray:
        return ways + y * eta + size * np.log(size) - (y + size) * np.logaddexp(eta, np.log(size))

    return log_integral(log_f, mu, s2)


INTEGRALS: dict[str, Integral] = {
    function.__name__: function
    for function in (gaussian, logistic, poisson, negative_binomial, weibull, cox)
}
