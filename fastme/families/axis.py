"""Put a Cox model's rows on their clocks, and those end to end on the kernel's one axis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastme.exceptions import InputError
from fastme.families.clock import Clock
from fastme.families.outcome import Outcome
from fastme.families.risk_sets import Stratum
from fastme.families.steps import Edges
from fastme.families.survival import history

COARSE = 0.02  # tied events that take this share of those at risk are known only to an interval
NUDGE = 1e-5  # the share of a row's reading by which `Cox.settle` moves its entry back
FINEST = 1e-7  # a tick's rise over its clock's origin: any less would be lost in rounding
LONGEST = 1e100  # of the axis, so that the hazards on it don't underflow


def on_clocks(
    outcome: Outcome, strata: Sequence[Stratum], steps: Edges, risk: np.ndarray
) -> Outcome:
    """The coarse ticks depend on the outcome alone, and not on `risk`.

    A row whose stratum has no event stays at 0, where it is never at risk.
    """
    time, event, entry = history(outcome)
    columns, log_normaliser = np.zeros((3, len(time))), np.zeros(len(time))
    in_interval = np.zeros(len(time), bool)
    clocks: dict[int, Clock] = {}
    knots: list[float] = []
    reached = 0.0
    for (code, rows, sets), edges in zip(strata, steps, strict=True):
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
