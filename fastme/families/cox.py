"""Proportional hazards with a free baseline.

Time is replaced by a clock: the cumulative baseline hazard of a partial-likelihood fit. On that
clock the baseline is nearly flat, so a few steps describe it, whatever its shape in time.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fastme.families.base import FirstFit, RoughFit, Setting
from fastme.families.outcome import Outcome
from fastme.families.predictive import Eta, exp
from fastme.families.risk_sets import PartialFit, RiskSets
from fastme.families.survival import Survival, history
from fastme.parameters.priors import Prior
from fastme.parameters.transforms import Parameter, Parameters

MOST_STEPS, EVENTS_PER_STEP = 12, 3
COARSE = 0.02  # tied events that take this share of those at risk are known only to an interval
STEP_WIDTH = 2.5  # of a log hazard's prior, around the clock's own
CORNERS = 32  # of the straight pieces over which a restricted mean is summed


@dataclass(frozen=True)
class Clock:
    """Straight between `times`, which run from the first entry, through the ticks, to the end."""

    times: np.ndarray
    readings: np.ndarray
    rates: np.ndarray  # the mean speed over each step; the last goes on beyond the follow-up

    def at(self, time: np.ndarray) -> np.ndarray:
        beyond = np.maximum(time - self.times[-1], 0) * self.rates[-1]
        return np.interp(time, self.times, self.readings) + beyond

    def time_at(self, reading: np.ndarray) -> np.ndarray:
        beyond = np.maximum(reading - self.readings[-1], 0) / self.rates[-1]
        return np.interp(reading, self.readings, self.times) + beyond

    def corners(self, knots: np.ndarray) -> np.ndarray:
        """A few times, from 0 and with those of `knots`, between which it is nearly straight."""
        times, readings = self.times, self.readings
        kept = np.union1d(np.searchsorted(readings, knots), [0, len(times) - 1])
        size = readings + readings[-1] / 100  # early errors count more, for rows at high risk
        for _ in range(CORNERS - len(kept)):
            misses = np.abs(np.interp(times, times[kept], readings[kept]) - readings) / size
            kept = np.union1d(kept, misses.argmax())
        return np.union1d(times[kept], 0)


@dataclass(frozen=True)
class Cox(Survival):
    """A free baseline hazard, as in the partial likelihood. It takes the place of the intercept.

    Where many events share a time, each is taken to lie between the last such time and this one.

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

    def lay_out(self, outcome: Outcome) -> Outcome:
        """The rest waits for the covariates."""
        return replace(outcome, kernels=("cox", "cox_interval"))

    def prepare(self, outcome: Outcome, setting: Setting) -> Outcome:
        sets = RiskSets.of(*history(outcome))
        fit = sets.fit(setting.columns(), np.broadcast_to(setting.offset, len(sets.event)))
        outcome = replace(_on_clock(outcome, sets, fit.risk), understated=_understated(sets, fit))
        return replace(outcome, is_provisional=setting.is_noisy)

    def settle(self, outcome: Outcome, first: FirstFit) -> Outcome:
        """Rebuild the clock from each row's posterior mean of exp(eta).

        That mean is the rate at which the row's log likelihood falls as its exposure grows.
        """
        earlier = outcome.columns.copy()
        nudge = 1e-5 * np.maximum(earlier[0], outcome.clock.readings[1])
        earlier[2] -= nudge
        fall = first.log_joint(outcome) - first.log_joint(replace(outcome, columns=earlier))
        risk = fall / (nudge * first.own[np.searchsorted(outcome.knots, earlier[2]) - 1])
        risk = np.maximum(risk, 1e-9 * np.median(risk))
        settled = _on_clock(outcome.as_read, RiskSets.of(*history(outcome)), risk)
        return replace(settled, understated=outcome.understated)

    def add_parameters(
        self, parameters: Parameters, outcome: Outcome, fit: RoughFit
    ) -> list[Parameter]:
        rates = enumerate(outcome.clock.rates.tolist(), 1)
        prior = Prior("lognorm", shapes=(STEP_WIDTH * fit.level_stretch,))
        return [parameters.positive(f"baseline[{j}]", 1.0, prior, unit=rate) for j, rate in rates]

    def mean(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        """The area under the survival curve, to the end of the follow-up."""
        ends = [
            np.maximum(time, eta.context) for time in outcome.clock.corners(outcome.knots[1:-1])
        ]
        pieces = [
            (end - start, self._cumulative(end, eta.own, outcome) - at_start)
            for start, end in pairwise(ends)
            for at_start in [self._cumulative(start, eta.own, outcome)]
        ]

        def time_left(at: np.ndarray) -> np.ndarray:
            risk, alive, total = exp(at), np.ones(at.shape), np.zeros(at.shape)
            for length, hazard in pieces:
                rise = np.maximum(hazard * risk, 1e-12)
                dying = -alive * np.expm1(-rise)
                total += length * dying / rise
                alive -= dying
            return total

        return eta.context + eta.average(time_left, sharpness=0.6)

    def _cumulative(self, time: np.ndarray, own: np.ndarray, outcome: Outcome) -> np.ndarray:
        return _in_each_step(outcome.clock.at(time), outcome) @ own

    def _time_at(self, cumulative: np.ndarray, own: np.ndarray, outcome: Outcome) -> np.ndarray:
        starts = np.maximum(outcome.knots[:-1], 0)
        reached = _in_each_step(starts[:, None], outcome) @ own
        step = np.zeros(cumulative.shape, np.uint8)
        for at_knot in reached[1:]:
            step += cumulative > at_knot
        before, hazard = (np.take_along_axis(of, step, axis=0) for of in (reached, own))
        return outcome.clock.time_at(starts[step] + (cumulative - before) / hazard)


def _in_each_step(reading: np.ndarray, outcome: Outcome) -> np.ndarray:
    starts = np.maximum(outcome.knots[:-1], 0)
    return np.clip(reading, starts, outcome.knots[1:]) - starts


def _on_clock(outcome: Outcome, sets: RiskSets, risk: np.ndarray) -> Outcome:
    """The steps and the coarse ticks depend on the outcome alone, and not on `risk`."""
    (time, event, entry), (rises, missed) = history(outcome), sets.hazards(risk)
    readings, times = np.append(0, np.cumsum(rises)), np.append(entry.min(), sets.ticks)
    edges = _step_edges(sets.counts)
    rates = np.diff(readings[edges]) / np.diff(times[edges])

    is_coarse = (sets.counts > 1) & (sets.counts >= COARSE * sets.at_risk(np.ones(len(time))))
    tick = sets.end - 1
    in_interval = (event == 1) & is_coarse[tick]
    at_a_time = event * ~in_interval
    columns = [
        readings[sets.end] - at_a_time * missed[tick],
        np.where(in_interval, readings[tick], event),
        readings[sets.start],
    ]
    words = f" The baseline hazard is free, and is reported as its mean over {len(rates)} spans."
    if coarse := np.count_nonzero(in_interval):
        words += f" {coarse:,} tied events are taken to lie between their time and the one before."
    return replace(
        outcome,
        columns=np.stack(columns),
        kernel_of_row=in_interval.astype(int),
        log_normaliser=at_a_time * np.log(rises / np.diff(times))[tick],
        knots=np.array([-np.inf, *readings[edges[1:-1]], np.inf]),  # `settle` reaches below 0
        clock=Clock(np.append(times, time.max()), np.append(readings, readings[-1]), rates),
        words=outcome.words + words,
    )


def _understated(sets: RiskSets, fit: PartialFit) -> np.ndarray:
    """Each slope's standard error in the partial likelihood, over that with a few steps.

    A step takes the differences between its risk sets for information. Small sets differ most.
    """
    curvature = fit.curvature.copy()
    for first, last in pairwise(_step_edges(sets.counts)):
        means, counts = fit.means[:, first:last], sets.counts[first:last]
        apart = means - (means @ counts / counts.sum())[:, None]
        curvature += (apart * counts) @ apart.T
    return np.sqrt(np.diag(np.linalg.inv(fit.curvature)) / np.diag(np.linalg.inv(curvature)))


def _step_edges(counts: np.ndarray) -> np.ndarray:
    """The number of ticks before each step and after the last, for equal numbers of events."""
    events = np.cumsum(counts)
    steps = int(np.clip(events[-1] // EVENTS_PER_STEP, 1, MOST_STEPS))
    ends = np.searchsorted(events, np.arange(1, steps + 1) * events[-1] // steps) + 1
    return np.unique([0, *ends])
