"""Put a Cox model's rows on their clocks, and cut those into the steps that the kernel reads."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fastme.exceptions import InputError
from fastme.families.clock import Clock
from fastme.families.outcome import Outcome
from fastme.families.risk_sets import PartialFit, Stratum
from fastme.families.survival import history

MOST_STEPS, EVENTS_PER_STEP = 12, 3
SHARED_STEPS = 48  # among the strata, though each has at least one
COARSE = 0.02  # tied events that take this share of those at risk are known only to an interval
NUDGE = 1e-5  # the share of a row's reading by which `Cox.settle` moves its entry back
FINEST = 1e-7  # a tick's rise over its clock's origin: any less would be lost in rounding
LONGEST = 1e100  # of the axis, so that the hazards on it don't underflow
PRIOR_SHARE = 0.01  # of the information on the slopes, that the strata's priors may add


def on_clocks(outcome: Outcome, strata: Sequence[Stratum], risk: np.ndarray) -> Outcome:
    """The steps and the coarse ticks depend on the outcome alone, and not on `risk`.

    A row whose stratum has no event stays at 0, where it is never at risk.
    """
    time, event, entry = history(outcome)
    columns, log_normaliser = np.zeros((3, len(time))), np.zeros(len(time))
    in_interval = np.zeros(len(time), bool)
    clocks: dict[int, Clock] = {}
    knots: list[float] = []
    reached = 0.0
    for (code, rows, sets), edges in zip(strata, _step_edges(strata), strict=True):
        rises, missed = sets.hazards(risk[rows])
        readings, times = np.append(0, np.cumsum(rises)), np.append(entry[rows].min(), sets.ticks)
        # So that a nudge stays off the clock before.
        room = 2 * NUDGE * readings[-1] if clocks and outcome.is_provisional else 0.0
        stretch = max(1.0, float(FINEST * reached / rises.min()))
        clocks[code] = clock = Clock(
            np.append(times, time[rows].max()),
            np.append(readings, readings[-1]),
            np.diff(readings[edges]) / np.diff(times[edges]),
            readings[edges[:-1]],
            outcome.strata.labels[code] if outcome.strata else "",
            len(knots),
            reached + stretch * room,
            stretch,
        )
        knots += [reached, *clock.on_axis(clock.starts[1:])]
        reached = float(clock.on_axis(readings[-1]))
        if len(strata) > 1 and not reached < LONGEST:
            raise InputError(
                "The hazards within the strata differ by too many powers of ten to compute with. "
                "Take the log of any covariate with a long tail, or merge some strata."
            )

        at_risk, tick = sets.at_risk(np.ones(len(sets.end))), sets.end - 1
        is_coarse = (sets.counts > 1) & (sets.counts >= COARSE * at_risk)
        in_interval[rows] = between = (sets.event == 1) & is_coarse[tick]
        at_a_time = sets.event * ~between
        columns[0, rows] = clock.on_axis(readings[sets.end] - at_a_time * missed[tick])
        columns[1, rows] = np.where(between, clock.on_axis(readings[tick]), event[rows])
        columns[2, rows] = clock.on_axis(readings[sets.start])
        log_normaliser[rows] = at_a_time * np.log(stretch * rises / np.diff(times))[tick]
    return replace(
        outcome,
        columns=columns,
        kernel_of_row=in_interval.astype(int),
        log_normaliser=log_normaliser,
        knots=np.array([-np.inf, *knots[1:], np.inf]),  # a nudge reaches below 0
        clocks=clocks,
        words=outcome.words + _words(outcome, len(strata), len(knots), int(in_interval.sum())),
    )


def understated(strata: Sequence[Stratum], fit: PartialFit) -> np.ndarray:
    """Each slope's standard error in the partial likelihood, over that with a few steps.

    A step takes the differences between its risk sets for information. Small sets differ most.
    """
    curvature = fit.curvature.copy()
    for means, counts in _risk_sets_by_step(strata, fit):
        apart = means - (means @ counts / counts.sum())[:, None]
        curvature += (apart * counts) @ apart.T
    return np.sqrt(np.diag(np.linalg.inv(fit.curvature)) / np.diag(np.linalg.inv(curvature)))


def narrowest_prior(strata: Sequence[Stratum], fit: PartialFit) -> float:
    """The sd of a log hazard's prior, below which it would pass for information on the slopes.

    A baseline is for the average row of all strata. So where a stratum's covariates are far from
    those, to know its baseline is to know the slopes.
    """
    means = np.array([m @ counts / counts.sum() for m, counts in _risk_sets_by_step(strata, fit)])
    ratios = np.linalg.eigvals(np.linalg.solve(fit.curvature, means.T @ means)).real
    return float(np.sqrt(ratios.max(initial=0) / PRIOR_SHARE))


def _risk_sets_by_step(
    strata: Sequence[Stratum], fit: PartialFit
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The (column, tick) means of each step, and the events at those ticks."""
    return [
        (means[:, first:last], stratum.sets.counts[first:last])
        for stratum, means, edges in zip(strata, fit.means, _step_edges(strata), strict=True)
        for first, last in pairwise(edges)
    ]


def _step_edges(strata: Sequence[Stratum]) -> list[np.ndarray]:
    """In each stratum, the ticks before each step and after the last, for equal events."""
    found, total = [], sum(stratum.sets.counts.sum() for stratum in strata)
    for stratum in strata:
        events = np.cumsum(stratum.sets.counts)
        share = SHARED_STEPS * events[-1] // total
        steps = max(min(events[-1] // EVENTS_PER_STEP, share, MOST_STEPS), 1)
        ends = np.searchsorted(events, np.arange(1, steps + 1) * events[-1] // steps) + 1
        found.append(np.unique([0, *ends]))
    return found


def _words(outcome: Outcome, clocks: int, steps: int, coarse: int) -> str:
    words = f" The baseline hazard is free, and is reported as its mean over {steps} spans."
    if strata := outcome.strata:
        words = (
            f" Each stratum of {' and '.join(strata.columns)} has a free baseline hazard: "
            f"{len(strata.labels)} in all, reported as their means over {steps} spans."
        )
        if empty := len(strata.labels) - clocks:
            words += f" It is 0 in the {empty} with no events."
    if coarse:
        words += f" {coarse:,} tied events are taken to lie between their time and the one before."
    return words
