"""The survival families' log likelihoods given eta, integrated against a normal."""

import numpy as np

from fastme.families.survival import history
from fastme.model.dataset import Dataset
from fastme.reference.designs import Values
from fastme.reference.quadrature import log_integral


def weibull(dataset: Dataset, values: Values, mu: np.ndarray, s2: np.ndarray) -> np.ndarray:
    (time, event, entry), shape = history(dataset.y), values["shape"]
    return _hazards(event, shape * time ** (shape - 1), time**shape - entry**shape, mu, s2)


def cox(dataset: Dataset, values: Values, mu: np.ndarray, s2: np.ndarray) -> np.ndarray:
    """The baseline applies at eta = 0, so give an "Intercept" that makes that the average row."""
    outcome, event = dataset.y, history(dataset.y)[1]
    (end, start, entry), knots = outcome.columns, outcome.knots  # on the clocks' axis
    steps = [
        values[name] / (rate * clock.stretch)
        for clock in outcome.clocks.values()
        for name, rate in zip(clock.names, clock.rates, strict=True)
    ]

    def since_entry(t: np.ndarray) -> np.ndarray:
        later, earlier = (np.clip(at[:, None], knots[:-1], knots[1:]) for at in (t, entry))
        return np.maximum(later - earlier, 0) @ steps

    hazard = np.take(steps, np.searchsorted(knots, end) - 1) * np.exp(outcome.log_normaliser)
    before, during = since_entry(start)[:, None], (since_entry(end) - since_entry(start))[:, None]
    is_interval = np.asarray(outcome.kernel_of_row == 1)
    during = np.where(is_interval[:, None], during, 1)

    def in_interval(eta: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(-np.expm1(-during * np.exp(eta))) - before * np.exp(eta)

    at_a_time = _hazards(event, hazard, since_entry(end), mu, s2)
    return np.where(is_interval, log_integral(in_interval, mu, s2), at_a_time)


def _hazards(
    event: np.ndarray, hazard: np.ndarray, cumulative: np.ndarray, mu: np.ndarray, s2: np.ndarray
) -> np.ndarray:
    event, hazard, cumulative = event[:, None], hazard[:, None], cumulative[:, None]
    return log_integral(
        lambda eta: event * (np.log(hazard) + eta) - cumulative * np.exp(eta), mu, s2
    )
