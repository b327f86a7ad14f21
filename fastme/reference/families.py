"""Each family's log likelihood given eta, and its integral against a normal, the plain way."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import special, stats

from fastme.model.dataset import Dataset

Values = Mapping[str, float]
# From the dataset, the parameters, and (row, 1) arrays mu and s2, to each row's log I.
Integral = Callable[[Dataset, Values, np.ndarray, np.ndarray], np.ndarray]


def log_integral(
    log_f: Callable[[np.ndarray], np.ndarray], mu: np.ndarray, s2: np.ndarray
) -> np.ndarray:
    """log of the integral of f(eta) N(eta; mu, s2), by a fine grid that zooms in on the mass."""
    if not s2.any():
        return log_f(mu)[:, 0]
    low, high = np.full_like(mu, -200.0), np.full_like(mu, 200.0)
    for size in (41, 41, 41, 301):
        step = (high - low) / (size - 1)
        t = low + step * np.arange(size)
        with np.errstate(over="ignore", invalid="ignore"):
            logs = np.nan_to_num(
                log_f(mu + np.sqrt(s2) * t) - t**2 / 2, nan=-np.inf, neginf=-np.inf
            )
        matters = logs >= logs.max(axis=1, keepdims=True) - 32
        low = np.where(matters, t, np.inf).min(axis=1, keepdims=True) - step
        high = np.where(matters, t, -np.inf).max(axis=1, keepdims=True) + step
    return special.logsumexp(logs, axis=1) + np.log(step[:, 0] / np.sqrt(2 * np.pi))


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


def weibull(dataset: Dataset, values: Values, mu: np.ndarray, s2: np.ndarray) -> np.ndarray:
    time, event, shape = dataset.y.values, dataset.y.columns[1], values["shape"]
    entry = np.exp(dataset.y.columns[2]) * dataset.y.time_unit
    return _hazards(event, shape * time ** (shape - 1), time**shape - entry**shape, mu, s2)


def cox(dataset: Dataset, values: Values, mu: np.ndarray, s2: np.ndarray) -> np.ndarray:
    """The baseline applies at eta = 0, so give an "Intercept" that makes that the average row."""
    (time, event, entry), knots, unit = dataset.y.columns, dataset.y.knots, dataset.y.time_unit
    baseline = np.array([values[f"baseline[{j}]"] for j in range(1, len(knots))])

    def cumulative(t: np.ndarray) -> np.ndarray:
        return (np.clip(t[:, None], knots[:-1], knots[1:]) - knots[:-1]) @ baseline * unit

    hazard = baseline[np.searchsorted(knots, time) - 1]
    return _hazards(event, hazard, cumulative(time) - cumulative(entry), mu, s2)


def _hazards(
    event: np.ndarray, hazard: np.ndarray, cumulative: np.ndarray, mu: np.ndarray, s2: np.ndarray
) -> np.ndarray:
    event, hazard, cumulative = event[:, None], hazard[:, None], cumulative[:, None]
    return log_integral(
        lambda eta: event * (np.log(hazard) + eta) - cumulative * np.exp(eta), mu, s2
    )


INTEGRALS: dict[str, Integral] = {
    function.__name__: function
    for function in (gaussian, logistic, poisson, negative_binomial, weibull, cox)
}
