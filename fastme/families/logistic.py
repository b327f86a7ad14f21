"""Logistic regression, of a yes/no outcome or of successes out of trials."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.special import betainc
lazy from scipy.stats import betabinom

from fastme.data.levels import as_indicator, find_levels
from fastme.data.table import Table
from fastme.exceptions import InputError
from fastme.families import base
from fastme.families.base import Family, check_names, log_factorial, one_level
from fastme.families.excess import added_share, pearson_ratio
from fastme.families.links import LOGIT, SUCCESSES
from fastme.families.outcome import Observed, Outcome
from fastme.families.predictive import Eta, Noise, exp
from fastme.parameters.tape import Value
from fastme.parameters.transforms import Parameter

# The correlation of a row's trials stays within these, where a beta distribution can be computed.
LEAST_CORRELATION, MOST_CORRELATION = 1e-8, 0.999


@dataclass(frozen=True)
class Logistic(Family):
    """The log odds of the event are the linear predictor.

    Of a two-level outcome, the event is the label that plainly means yes ("case", "dead", True);
    failing that, the later level of an ordered categorical, the higher number or the later label.

    Parameters
    ----------
    trials : str
        A column with each row's number of trials; the outcome then counts successes.

    Examples
    --------
    >>> family = Logistic(trials="n_tested")
    """

    trials: str | None = None

    name = "logistic"
    title = "Logistic regression"
    link, support = LOGIT, SUCCESSES

    def __post_init__(self) -> None:
        check_names(self, trials=self.trials)

    def read(self, observed: Observed) -> Outcome:
        if self.trials:
            return self._read_counts(observed, self.trials)
        levels = find_levels([observed.values])
        if len(levels) == 1:
            raise one_level(observed.name, repr(levels[0]))
        if len(levels) > 2:
            raise InputError(
                f"A logistic outcome has two levels, but {observed.name!r} has "
                f"{', '.join(map(repr, levels[:5]))}{', ...' * (len(levels) > 5)}. Recode it; for "
                'successes out of trials, use Logistic(trials="column").'
            )
        y = as_indicator(observed.values, levels[1])
        words = (
            f"The event is {observed.name} = {levels[1]}, on {int(y.sum()):,} of {len(y):,} rows."
        )
        return Outcome(
            observed.name,
            y,
            2 * y[None] - 1,
            ("bernoulli",),
            words,
            level=_logit(y.mean()),
            context=np.broadcast_to(1.0, len(y)),
            is_yes_no=True,
        )

    def prepare(self, outcome: Outcome, setting: base.Setting) -> Outcome:
        """Only several trials in a row have a spread that could mislead."""
        if not setting.robust or _trials(outcome).max() <= 1:
            return outcome
        if setting.is_noisy and not setting.has_mean():
            return outcome
        by_mean = self.link.name if setting.is_noisy else None
        return replace(outcome, by_mean=by_mean, is_provisional=True)

    def settle(self, outcome: Outcome, first: base.FirstFit) -> Outcome:
        """Weigh each row by its binomial variance over its whole variance."""
        trials = _trials(outcome)
        chance, blur = (values[:, 0] for values in _chance_and_correlation(*first.predictor()))
        squares = (outcome.values - trials * chance) ** 2
        binomial = np.maximum(trials * chance * (1 - chance), 1e-12)
        others, dof = np.maximum(trials - 1, 0), int(np.count_nonzero(trials)) - first.coefficients
        variance, growth = binomial * (1 + others * blur), binomial * others * (1 - blur)
        excess = min(added_share(squares, variance, growth, dof), MOST_CORRELATION)
        if outcome.by_mean:
            return outcome.weighted(binomial / (variance + excess * growth), excess)
        ratio = pearson_ratio(squares[trials > 0], binomial[trials > 0], dof)  # keeps the estimate
        return outcome.weighted(np.full(len(trials), 1 / ratio), excess) if ratio > 1 else outcome

    def kernel_parameters(
        self, own: list[Parameter], outcome: Outcome, spread: base.Spread
    ) -> list[Value]:
        """Only predictions read it: the correlation of a row's trials, given the truth."""
        return [] if outcome.weights is None else [max(outcome.excess, LEAST_CORRELATION)]

    def given_truth(self, outcome: Outcome) -> Outcome:
        if outcome.weights is None:
            return outcome
        weights = 1 / (1 + np.maximum(_trials(outcome) - 1, 0) * outcome.excess)
        return replace(outcome.weighted(weights, outcome.excess), by_mean=None)

    def findings(self, outcome: Outcome, draws: Mapping[str, np.ndarray]) -> Iterator[str]:
        if outcome.by_mean:
            yield "The slopes are learnt from the mean share of successes, and not from its spread."
        if outcome.weights is not None:
            ratio = 1 + outcome.excess * (_trials(outcome).mean() - 1)
            if (ratio := ratio if outcome.by_mean else 1 / outcome.weights[0]) >= 1.05:
                beyond = ", beyond what the errors add" * bool(outcome.by_mean)
                times = base.times_in_words(ratio)
                yield f"Successes vary {times} as much as binomial ones{beyond}."

    def with_values(self, outcome: Outcome, y: np.ndarray) -> Outcome:
        return replace(outcome, values=y, columns=2 * y[None] - 1)

    def read_context(self, table: Table, outcome: Outcome) -> np.ndarray:
        """The number of trials; one, if the column is absent."""
        if self.trials is None or self.trials not in table.names:
            return np.ones(len(table))
        return _read_trials(table, self.trials)

    def mean(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        return eta.context * eta.average(_expit, sharpness=0.6)

    def draw(self, eta: Eta, outcome: Outcome, noise: Noise) -> np.ndarray:
        chance = _expit(eta.sample(noise))
        if outcome.is_yes_no:
            return noise.uniform(chance.shape) < chance
        if len(eta.own):
            chance = noise.sample(np.random.Generator.beta, *_beta_shapes(chance, eta.own[0]))
        return noise.sample(np.random.Generator.binomial, eta.context.astype(np.int64), chance)

    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        # With correlated trials, a row is taken for a smaller number of independent ones.
        share = 1 / (1 + np.maximum(eta.context - 1, 0) * outcome.excess)
        failures, successes = share * (eta.context - y - 1) + 1, share * y + 1
        within = eta.average_tail(lambda at: betainc(failures, successes, _expit(-at)))
        return np.where(y < eta.context, within, 1.0)

    def log_density(self, y: np.ndarray, eta: Eta, weights: np.ndarray) -> np.ndarray:
        """The beta-binomial with the right mean and variance."""
        chance, blur = _chance_and_correlation(eta, weights)
        return betabinom.logpmf(
            y, eta.context, *_beta_shapes(chance, blur + (1 - blur) * eta.own[0])
        )

    def _read_counts(self, observed: Observed, column: str) -> Outcome:
        y, trials = observed.numbers(), _read_trials(observed.table, column)
        rule = f"must be a whole number from 0 to {column!r}"
        observed.require((y >= 0) & (y <= trials) & (y % 1 == 0), rule)
        if y.sum() in (0, trials.sum()):
            raise one_level(observed.name, repr(column) if y.any() else 0)
        return Outcome(
            observed.name,
            y.copy(),
            np.stack([y, trials]),
            ("binomial",),
            f"{observed.name} counts successes out of {column}: "
            f"{y.sum():,.0f} of {trials.sum():,.0f}.",
            log_factorial(trials) - log_factorial(y) - log_factorial(trials - y),
            level=_logit(y.sum() / trials.sum()),
            context=trials.copy(),
        )


def _trials(outcome: Outcome) -> np.ndarray:
    assert outcome.context is not None
    return outcome.context


def _chance_and_correlation(eta: Eta, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a row's trials given its measurements: they share its unknown true values."""
    chance = (weights * eta.average(_expit, sharpness=0.6)).sum(axis=0).clip(1e-12, 1 - 1e-12)
    square = (weights * eta.average(lambda at: (_expit(at) - chance) ** 2)).sum(axis=0)
    return chance, np.minimum(square / (chance * (1 - chance)), MOST_CORRELATION)


def _beta_shapes(mean: np.ndarray, correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size, mean = 1 / correlation - 1, mean.clip(1e-12, 1 - 1e-12)
    return size * mean, size * (1 - mean)


def _read_trials(table: Table, column: str) -> np.ndarray:
    trials = table.numbers(column)
    if (wrong := (trials < 0) | (trials % 1 != 0)).any():
        raise InputError(
            f"The trials column {column!r} is {trials[wrong][0]:g} at {table.where(wrong)}. It "
            "must hold whole numbers, 0 or more."
        )
    return trials


def _logit(p: float) -> float:
    return math.log(p / (1 - p))


def _expit(eta: np.ndarray) -> np.ndarray:
    """SciPy's isn't vectorised."""
    return 1 / (1 + exp(-eta))
