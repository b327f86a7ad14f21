"""The survival families' log likelihoods given eta, integrated against a normal."""

import numpy as np

from fastme.model.dataset import Dataset
from fastme.reference.designs import Values
from fastme.reference.quadrature import log_integral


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
