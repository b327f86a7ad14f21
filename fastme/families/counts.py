"""Regression for counts."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.special import betainc, gammaincc
lazy from scipy.stats import nbinom

from fastme.families import base
from fastme.families.base import Spread
from fastme.families.excess import added_share, pearson_ratio
from fastme.families.links import COUNTS, LOG
from fastme.families.outcome import Observed, Outcome
from fastme.families.predictive import Eta, Noise, exp
from fastme.parameters import tape
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value
from fastme.parameters.transforms import Parameter, Parameters

LARGEST_RATE = 1e18  # that NumPy can draw a count for
DISPERSION = Prior("expon", scale=2.5)
LEAST_DISPERSION = 1e-8  # the kernel's log gammas would cancel to noise below it
DISPERSED = "negative_binomial"  # the kernel
TOTAL = "total_dispersion"


class Counts(base.Family):
    """The log of the mean count is the linear predictor.

    By its mean alone, a count of either family is negative binomial given the measurements. Its
    total dispersion is then that of the counts and of the unknown true values together.
    """

    link, support = LOG, COUNTS
    spread: str

    def read(self, observed: Observed) -> Outcome:
        y = observed.numbers()
        observed.require((y >= 0) & (y % 1 == 0), "a count is a whole number, 0 or more")
        if not y.any():
            raise base.one_level(observed.name, 0)
        level = math.log(y.mean()) - log_mean_exp(observed.offset)
        words = f"{observed.name} is a count, with mean exp(linear predictor) and {self.spread}."
        return Outcome(
            observed.name,
            y.copy(),
            np.stack([y, np.ones(len(y))]),
            (self.name,),
            words,
            -base.log_factorial(y),
            level=level,
            is_quicker_sorted=self.name == DISPERSED,
        )

    def prepare(self, outcome: Outcome, setting: base.Setting) -> Outcome:
        """Counts of 0 or 1 have no spread to free: it would absorb a falling hazard."""
        if not (setting.robust and setting.is_noisy and outcome.values.max() > 1):
            return outcome
        outcome = replace(outcome, kernels=(DISPERSED,), is_quicker_sorted=True)
        if not setting.has_mean():
            return outcome
        return replace(outcome, by_mean=self.link.name, is_provisional=True)

    def settle(self, outcome: Outcome, first: base.FirstFit) -> Outcome:
        return replace(outcome, blur=first.blur(True))

    def has_free_spread(self, outcome: Outcome) -> bool:
        return outcome.by_mean is not None

    def add_parameters(
        self, parameters: Parameters, outcome: Outcome, fit: base.RoughFit
    ) -> list[Parameter]:
        if outcome.kernels != (DISPERSED,):
            return []
        if outcome.by_mean is None:
            return [parameters.positive("dispersion", 0.5, DISPERSION)]
        y = outcome.values
        resolution = math.sqrt(2 / (y @ (y - 1)))  # the standard error of a dispersion of 0
        start = max(fit.residual_sd**2 - 1 / y.mean(), 0.0)
        name = "dispersion" if parameters.has_prior(parameters.unique("dispersion")) else TOTAL
        return [parameters.vanishing(name, start, resolution, DISPERSION)]

    def kernel_parameters(
        self, own: list[Parameter], outcome: Outcome, spread: Spread
    ) -> list[Value]:
        """The negative binomial's size, unless the counts are Poisson."""
        if outcome.by_mean:
            return [1 / (_total(own[0], spread) * spread.factor + LEAST_DISPERSION)]
        return [1 / own[0].value] if own else [1 / outcome.excess] if outcome.excess else []

    def parameters_given_truth(
        self, own: list[Parameter], outcome: Outcome, spread: Spread
    ) -> list[Value]:
        if not outcome.by_mean:
            return self.kernel_parameters(own, outcome, spread)
        return [1 / (_less_blur(_total(own[0], spread) * spread.factor, spread) + LEAST_DISPERSION)]

    def derived(
        self, own: list[Parameter], outcome: Outcome, spread: Spread
    ) -> Iterator[tuple[str, Value]]:
        if outcome.by_mean and not own[0].name.startswith(TOTAL):
            yield TOTAL, _total(own[0], spread)
        elif outcome.by_mean:
            yield "dispersion", _less_blur(own[0].value, spread)

    def findings(self, outcome: Outcome, draws: Mapping[str, np.ndarray]) -> Iterator[str]:
        if outcome.weights is not None:
            yield _times_poisson(1 / outcome.weights[0]) + "."
        elif outcome.by_mean:
            yield "The slopes are learnt from the counts' mean, and not from their spread."
            name = max(name for name in draws if name.rstrip("_") == "dispersion")  # not a term's
            low, typical = np.quantile(draws[name], [0.005, 0.5]) * outcome.values.mean()
            if low > 0:
                yield _times_poisson(1 + typical) + ", beyond what the errors add."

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
        rate = exp(eta.sample(noise))
        if len(eta.own):
            size = np.broadcast_to(eta.own[0], eta.mu.shape)
            rate = rate * (noise.sample(np.random.Generator.standard_gamma, size) / size)
        counts = noise.sample(np.random.Generator.poisson, np.minimum(rate, LARGEST_RATE))
        return np.where(rate < LARGEST_RATE, counts, rate)

    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        if not len(eta.own):
            return eta.average_tail(lambda at: gammaincc(y + 1, exp(at)))
        size = eta.own[0]
        return eta.average_tail(lambda at: betainc(size, y + 1, size / (size + exp(at))))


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

    def prepare(self, outcome: Outcome, setting: base.Setting) -> Outcome:
        if setting.robust and not setting.is_noisy and outcome.values.max() > 1:
            return replace(outcome, is_provisional=True)
        return super().prepare(outcome, setting)

    def settle(self, outcome: Outcome, first: base.FirstFit) -> Outcome:
        """With exact covariates the estimate is sound, so an excess only flattens the density."""
        if outcome.by_mean:
            return super().settle(outcome, first)
        mean = np.maximum(self.mean(first.predictor()[0], outcome)[0, :, 0], 1e-12)
        squares, dof = (outcome.values - mean) ** 2, len(mean) - first.coefficients
        if (ratio := pearson_ratio(squares, mean, dof)) == 1:
            return outcome
        excess = max(added_share(squares, mean, mean**2, dof), LEAST_DISPERSION)
        return outcome.weighted(np.full(len(mean), 1 / ratio), excess)

    def log_density(self, y: np.ndarray, eta: Eta, weights: np.ndarray) -> np.ndarray:
        size = eta.own[0]
        return nbinom.logpmf(y, size, size / (size + exp(eta.mu[0])))


def _total(own: Parameter, spread: Spread) -> Value:
    if own.name.startswith(TOTAL):
        return own.value
    return (1 + own.value) * tape.exp(spread.blur) - 1


def _less_blur(total: Value, spread: Spread) -> Value:
    return tape.maximum((1 + total) * tape.exp(-spread.blur) - 1, 0.0)


def _times_poisson(ratio: float) -> str:
    return f"Counts vary {base.times_in_words(ratio)} as much as Poisson counts"


def log_mean_exp(values: np.ndarray) -> float:
    return float(values.max() + np.log(np.exp(values - values.max()).mean()))
