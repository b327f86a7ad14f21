"""Regression for counts."""

import math
from dataclasses import dataclass

import numpy as np

from fastme.families.base import Family, Observed, Outcome, RoughFit, log_factorial, one_level
from fastme.families.links import COUNTS, LOG
from fastme.families.predictive import Eta, Noise, exp
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value
from fastme.parameters.transforms import Parameter, Parameters

LARGEST_RATE = 1e18  # that NumPy can draw a count for


class Counts(Family):
    """The log of the mean count is the linear predictor."""

    link, support = LOG, COUNTS
    spread: str

    def read(self, observed: Observed) -> Outcome:
        y = observed.numbers()
        observed.require((y >= 0) & (y % 1 == 0), "a count is a whole number, 0 or more")
        if not y.any():
            raise one_level(observed.name, 0)
        level = math.log(y.mean()) - log_mean_exp(observed.offset)
        words = f"{observed.name} is a count, with mean exp(linear predictor) and {self.spread}."
        return Outcome(
            observed.name,
            y.copy(),
            y[None].copy(),
            (self.name,),
            words,
            -log_factorial(y),
            level=level,
        )

    def rough_target(
        self, outcome: Outcome, offset: np.ndarray | float, error_variance: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """From slopes of 0, a few large counts lead to a false mode, where error explains them."""
        logs = np.log(outcome.values + 0.5) - (offset - np.mean(offset))
        drop = min(logs.mean() - outcome.level, 0.0)
        return logs - logs.mean() + drop, drop

    def mean(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        return exp(eta.mu + 0.5 * eta.s2)

    def draw(self, eta: Eta, outcome: Outcome, noise: Noise) -> np.ndarray:
        rate = exp(eta.sample(noise)) * self._frailty(eta, noise)
        counts = noise.sample(np.random.Generator.poisson, np.minimum(rate, LARGEST_RATE))
        return np.where(rate < LARGEST_RATE, counts, rate)

    def _frailty(self, eta: Eta, noise: Noise) -> np.ndarray | float:
        """A random factor in each rate, with mean 1."""
        return 1.0


@dataclass(frozen=True)
class NegativeBinomial(Counts):
    """Counts with variance mean + dispersion * mean^2.

    Examples
    --------
    >>> family = NegativeBinomial()
    """

    name = "negative_binomial"
    title = "Negative binomial regression"
    spread = "variance mean + dispersion * mean^2"

    def add_parameters(
        self, parameters: Parameters, outcome: Outcome, fit: RoughFit
    ) -> list[Parameter]:
        return [parameters.positive("dispersion", 0.5, Prior("expon", scale=2.5))]

    def kernel_parameters(self, own: list[Parameter], outcome: Outcome) -> list[Value]:
        return [1 / own[0].value]

    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        from scipy.special import betainc

        size = eta.own[0]
        return eta.average_tail(lambda at: betainc(size, y + 1, size / (size + exp(at))))

    def _frailty(self, eta: Eta, noise: Noise) -> np.ndarray:
        size = np.broadcast_to(eta.own[0], eta.mu.shape)
        return noise.sample(np.random.Generator.standard_gamma, size) / size


@dataclass(frozen=True)
class Poisson(Counts):
    """Counts whose variance is their mean. Give the log of any exposure as `offset=`.

    Examples
    --------
    >>> family = Poisson()
    """

    name = "poisson"
    title = "Poisson regression"
    spread = "variance equal to the mean"
    overdispersed = NegativeBinomial

    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        from scipy.special import gammaincc

        return eta.average_tail(lambda at: gammaincc(y + 1, exp(at)))


def log_mean_exp(values: np.ndarray) -> float:
    return float(values.max() + np.log(np.exp(values - values.max()).mean()))
