"""Regression for counts."""

import math
from dataclasses import dataclass

import numpy as np

from fastme.families.base import Family, Observed, Outcome, RoughFit, log_factorial, one_level
from fastme.families.predictive import Eta, Noise, exp
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value
from fastme.parameters.transforms import Parameter, Parameters

LARGEST_RATE = 1e18  # that NumPy can draw a count for


class Counts(Family):
    """The log of the mean count is the linear predictor."""

    ratio = "rate ratio"
    is_discrete = True
    noise_raises_mean = True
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
class Poisson(Counts):
    """Counts whose variance is their mean. Give the log of any exposure as `offset=`.

    Examples
    --------
    >>> family = Poisson()
    """

    name = "poisson"
    title = "Poisson regression"
    spread = "variance equal to the mean"

    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        from scipy.special import gammaincc

        return eta.average_tail(lambda at: gammaincc(y + 1, exp(at)))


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

    def add_parameters(self, table: Parameters, outcome: Outcome, fit: RoughFit) -> list[Parameter]:
        return [table.positive("dispersion", 0.5, Prior("expon", scale=2.5))]

    def kernel_parameters(self, own: list[Parameter], outcome: Outcome) -> list[Value]:
        return [1 / own[0].value]

    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        from scipy.special import betainc

        size = eta.own[0]
        return eta.average_tail(lambda at: betainc(size, y + 1, size / (size + exp(at))))

    def _frailty(self, eta: Eta, noise: Noise) -> np.ndarray:
        size = np.broadcast_to(eta.own[0], eta.mu.shape)
        return noise.sample(np.random.Generator.standard_gamma, size) / size


def log_mean_exp(values: np.ndarray) -> float:
    return float(values.max() + np.log(np.exp(values - values.max()).mean()))
