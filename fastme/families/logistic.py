"""Logistic regression, of a yes/no outcome or of successes out of trials."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastme.data.levels import as_indicator, two_levels
from fastme.data.table import Table
from fastme.exceptions import InputError
from fastme.families.base import Family, Observed, Outcome, check_names, log_factorial, one_level
from fastme.families.links import LOGIT, SUCCESSES
from fastme.families.predictive import Eta, Noise, exp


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
        levels = two_levels([observed.values])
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
        return noise.sample(np.random.Generator.binomial, eta.context.astype(np.int64), chance)

    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        from scipy.special import betainc

        within = eta.average_tail(lambda at: betainc(eta.context - y, y + 1, _expit(-at)))
        return np.where(y < eta.context, within, 1.0)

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
