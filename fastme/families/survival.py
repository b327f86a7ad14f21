"""Proportional hazards, with right censoring and delayed entry."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fastme.data.levels import read_flag
from fastme.data.table import Table
from fastme.exceptions import InputError
from fastme.families.base import Family, Observed, Outcome, RoughFit, check_names
from fastme.families.counts import log_mean_exp
from fastme.families.links import LOG_HAZARD, TIMES
from fastme.families.predictive import Eta, Noise, exp
from fastme.parameters.priors import Prior
from fastme.parameters.transforms import Parameter, Parameters

MAX_INTERVALS = 20
EVENTS_PER_INTERVAL = 15
NEVER = -1e30  # stands for log(0), which would make NaN of 0 * log(0)

# The trapezoid rule in log E, for a mean over a unit exponential E.
EXPONENTIAL_NODES = np.exp(np.arange(-7.0, 4.5, 0.75))
EXPONENTIAL_WEIGHTS = 0.75 * EXPONENTIAL_NODES * np.exp(-EXPONENTIAL_NODES)


@dataclass(frozen=True)
class Survival(Family):
    """The formula's left side is the time, and coefficients are log hazard ratios."""

    event: str
    entry: str | None = None

    link, support = LOG_HAZARD, TIMES

    def __post_init__(self) -> None:
        check_names(self, event=0 if self.event is None else self.event, entry=self.entry)

    @property
    def exposure_columns(self) -> tuple[str, ...]:
        """Those who enter late are older, and have survived for longer: their x is different."""
        return (self.entry,) if self.entry else ()

    def read(self, observed: Observed) -> Outcome:
        time, table = observed.numbers(), observed.table
        event, label = read_flag(table, self.event, "an event")
        entry = _read_entry(table, self.entry, like=observed.name)
        observed.require(time > entry, f"a time must be after {self.entry or 0!r}")
        if not event.any():
            raise InputError(
                f"{self.event!r} is 0 on every row. Code it as 1 for an event, and 0 for censored."
            )
        unit = math.exp(np.log(time).mean())
        level = math.log(event.mean()) - log_mean_exp(
            np.log((time - entry) / unit) + observed.offset
        )
        words = (
            f"{observed.name} is a time: {int(event.sum()):,} events ({self.event} = {label}), "
            f"{int((1 - event).sum()):,} censored"
            f"{f', at risk from {self.entry}' * bool(self.entry)}. "
        )
        columns, constant, knots, baseline = self._lay_out(time / unit, event, entry / unit)
        return Outcome(
            observed.name,
            time.copy(),
            columns,
            (self.name,),
            words + baseline,
            constant - event * math.log(unit),
            level=level,
            knots=knots,
            time_unit=unit,
            context=entry.copy(),
            censoring=event - 1,
        )

    def read_context(self, table: Table, outcome: Outcome) -> np.ndarray:
        """The time at which each row is known to be free of the event; 0, without the column."""
        return _read_entry(table, self.entry if self.entry in table.names else None, outcome.name)

    def events(self, outcome: Outcome, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        time, events, entry = outcome.columns  # on the kernel's scale, but only their order counts
        return events, baseline_exposure(time, events, entry, eta)

    def survival(self, time: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        hazard = self._since_entry(time, eta, outcome)
        return eta.average(lambda at: exp(-hazard * exp(at)))

    def draw(self, eta: Eta, outcome: Outcome, noise: Noise) -> np.ndarray:
        further = -np.log1p(-noise.uniform(eta.mu.shape)) * exp(-eta.sample(noise))
        reached = self._cumulative(eta.context, eta.own, outcome) + further
        return self._time_at(reached, eta.own, outcome)

    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        hazard = self._since_entry(y, eta, outcome)
        return eta.average_tail(lambda at: -np.expm1(-hazard * exp(at)))

    def _since_entry(self, time: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        at_entry = self._cumulative(eta.context, eta.own, outcome)
        return np.maximum(self._cumulative(time, eta.own, outcome) - at_entry, 0)

    @abstractmethod
    def _cumulative(self, time: np.ndarray, own: np.ndarray, outcome: Outcome) -> np.ndarray:
        """The (row, draw) cumulative hazard where the inner eta is 0, at (row, 1) times."""

    @abstractmethod
    def _time_at(self, cumulative: np.ndarray, own: np.ndarray, outcome: Outcome) -> np.ndarray:
        """The inverse of `_cumulative`."""

    @abstractmethod
    def _lay_out(
        self, time: np.ndarray, event: np.ndarray, entry: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float, np.ndarray, str]:
        """The kernel's columns, the constant that it leaves out, its knots, and words."""


@dataclass(frozen=True)
class Weibull(Survival):
    """The cumulative hazard is t^shape * exp(linear predictor).

    Parameters
    ----------
    event : str
        A column with 1 where the time is that of an event, and 0 where it is censored; or with
        two labels, of which one plainly means yes ("dead" and "alive").
    entry : str
        A column with the time from which each row was at risk.

    Examples
    --------
    >>> family = Weibull(event="died")
    """

    name = "weibull"
    title = "Weibull proportional hazards"

    def add_parameters(
        self, parameters: Parameters, outcome: Outcome, fit: RoughFit
    ) -> list[Parameter]:
        # A Weibull's log t has sd 1.28 / shape: on an age scale, the shape is far above 1.
        return [parameters.positive("shape", 1.0, Prior("lognorm", shapes=(1.5,)))]

    def intercept_shift(self, own: Sequence[Any] | np.ndarray, outcome: Outcome) -> Any:
        return -math.log(outcome.time_unit) * own[0]

    def mean(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        from scipy.special import gammaln

        power = 1 / eta.own[0]
        mean = outcome.time_unit * exp(gammaln(1 + power) + power * (power * eta.s2 / 2 - eta.mu))
        if (late := eta.context[:, 0] > 0).any():
            mean[..., late, :] = self._mean_after_entry(eta.take(late, slice(None)), outcome)
        return mean

    def _mean_after_entry(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        at_entry = self._cumulative(eta.context, eta.own, outcome)

        def time_left(at: np.ndarray) -> np.ndarray:
            scale, total = exp(-at), np.zeros(at.shape)
            for node, weight in zip(EXPONENTIAL_NODES, EXPONENTIAL_WEIGHTS, strict=True):
                total += weight * self._time_at(at_entry + node * scale, eta.own, outcome)
            return total - EXPONENTIAL_WEIGHTS.sum() * eta.context

        return eta.context + eta.average(time_left, sharpness=0.3 / min(eta.own[0].min(), 1))

    def _cumulative(self, time: np.ndarray, own: np.ndarray, outcome: Outcome) -> np.ndarray:
        return (time / outcome.time_unit) ** own[0]

    def _time_at(self, cumulative: np.ndarray, own: np.ndarray, outcome: Outcome) -> np.ndarray:
        return outcome.time_unit * cumulative ** (1 / own[0])

    def _lay_out(
        self, time: np.ndarray, event: np.ndarray, entry: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float, np.ndarray, str]:
        log_entry = np.log(entry, out=np.full(len(entry), NEVER), where=entry > 0)
        words = "The cumulative hazard is t^shape * exp(linear predictor)."
        return np.stack([np.log(time), event, log_entry]), -event * np.log(time), np.empty(0), words


@dataclass(frozen=True)
class Cox(Survival):
    """A flexible baseline hazard: constant between quantiles of the event times.

    There is one interval for every 15 events, and at most 20. The baseline, reported for a row
    with average covariates, takes the place of the intercept. Events with a tied time count as
    spread over the gap before it.

    Parameters
    ----------
    event, entry : str
        As for `Weibull`.

    Examples
    --------
    >>> family = Cox(event="died", entry="age_at_entry")
    """

    name = "cox"
    title = "Cox proportional hazards"
    has_baseline = True

    def add_parameters(
        self, parameters: Parameters, outcome: Outcome, fit: RoughFit
    ) -> list[Parameter]:
        time, event, entry = outcome.columns
        steps = []
        for j, (start, end) in enumerate(pairwise(outcome.knots), 1):
            exposure = np.maximum(np.minimum(time, end) - np.maximum(entry, start), 0).sum()
            crude = event[(time > start) & (time <= end)].sum() / exposure
            default = Prior("lognorm", scale=crude, shapes=(2.5,))
            steps.append(
                parameters.positive(f"baseline[{j}]", crude, default, unit=1 / outcome.time_unit)
            )
        return steps

    def mean(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        """The integral of the survival curve, summed by parts over the intervals."""
        knots = outcome.knots[:-1] * outcome.time_unit
        hazards = [-self._since_entry(np.array([[knot]]), eta, outcome) for knot in knots]
        steps = np.diff(outcome.time_unit / eta.own, axis=0, prepend=0)

        def time_left(at: np.ndarray) -> np.ndarray:
            risk, total = exp(at), np.zeros(at.shape)
            for hazard, step in zip(hazards, steps, strict=True):
                total += step * np.exp(hazard * risk)
            return total / risk

        return eta.context + eta.average(time_left, sharpness=0.6)

    def _cumulative(self, time: np.ndarray, own: np.ndarray, outcome: Outcome) -> np.ndarray:
        knots = outcome.knots
        return (np.clip(time / outcome.time_unit, knots[:-1], knots[1:]) - knots[:-1]) @ own

    def _time_at(self, cumulative: np.ndarray, own: np.ndarray, outcome: Outcome) -> np.ndarray:
        starts = outcome.knots[:-1]
        reached = self._cumulative(starts[:, None] * outcome.time_unit, own, outcome)
        interval = np.zeros(cumulative.shape, np.uint8)
        for at_knot in reached[1:]:
            interval += cumulative > at_knot
        before, hazard = (np.take_along_axis(of, interval, axis=0) for of in (reached, own))
        return outcome.time_unit * (starts[interval] + (cumulative - before) / hazard)

    def _lay_out(
        self, time: np.ndarray, event: np.ndarray, entry: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float, np.ndarray, str]:
        times = time[event == 1]
        count = int(np.clip(len(times) // EVENTS_PER_INTERVAL, 1, MAX_INTERVALS))
        inner = np.unique(np.quantile(times, np.arange(1, count) / count, method="lower"))
        knots = np.array([0, *inner[inner < times.max()], np.inf])
        words = f"The baseline hazard is constant on each of {len(knots) - 1} intervals."
        return np.stack([_untied(time, event, entry), event, entry]), 0.0, knots, words


def _untied(time: np.ndarray, event: np.ndarray, entry: np.ndarray) -> np.ndarray:
    """Events that share a time were spread over the gap before it, as in Efron (1977).

    Each gets their mean time at risk. Keeping all at risk to the end would flatten the slopes.
    """
    ticks, tick_of_row = np.unique(time, return_inverse=True)
    others = np.maximum(np.bincount(tick_of_row, event)[tick_of_row] - 1, 0) * event
    gap = time - np.maximum(np.append(0, ticks)[tick_of_row], entry)
    return time - gap * others / (2 * (others + 1))


def _read_entry(table: Table, column: str | None, like: str | None) -> np.ndarray:
    entry = table.numbers(column, like) if column else np.zeros(len(table))
    if (wrong := ~(entry >= 0)).any():
        raise InputError(
            f"The entry time {column!r} is negative or missing at {table.where(wrong)}. Count "
            "time from an earlier origin, with 0 for a row at risk from the start."
        )
    return entry


def baseline_exposure(
    time: np.ndarray, event: np.ndarray, entry: np.ndarray, eta: np.ndarray
) -> np.ndarray:
    """Each row's cumulative baseline hazard while at risk, by Breslow's estimator."""
    moments, counts = np.unique(time[event == 1], return_counts=True)
    start, end = (np.searchsorted(moments, t, side="right") for t in (entry, time))
    risk, size = np.exp(eta), len(moments) + 1
    leaving = np.bincount(end, risk, size) - np.bincount(start, risk, size)
    at_risk = np.cumsum(leaving[::-1])[-2::-1]
    cumulative = np.concatenate([[0], np.cumsum(counts / at_risk)])
    return cumulative[end] - cumulative[start]
