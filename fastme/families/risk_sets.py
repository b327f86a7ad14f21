"""Who is at risk at each time with an event, and Efron's (1977) partial likelihood over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastme.families.strata import Rows
from fastme.numerics.newton import maximise

FURTHEST = 200.0  # of a linear predictor
RIDGE = 1 / 2.5**2  # keeps the slopes of standardised columns finite when events are few


@dataclass(frozen=True)
class PartialFit:
    """At the top of the partial likelihood."""

    risk: np.ndarray  # exp(eta)
    curvature: np.ndarray
    means: list[np.ndarray]  # each stratum's `RiskSets.means`


@dataclass(frozen=True)
class RiskSets:
    """A tick is a time with an event. A row is at risk at ticks `start` up to, not with, `end`."""

    ticks: np.ndarray
    counts: np.ndarray  # of events at each
    start: np.ndarray
    end: np.ndarray
    event: np.ndarray  # 1 where the row's last tick is its own event

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray, entry: np.ndarray) -> RiskSets:
        ticks, counts = np.unique(time[event == 1], return_counts=True)
        start, end = (np.searchsorted(ticks, t, side="right") for t in (entry, time))
        return cls(ticks, counts, start, end, event)

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        """The sum of `values` over the rows at risk at each tick."""
        size = len(self.ticks) + 1
        leaving = np.bincount(self.end, values, size) - np.bincount(self.start, values, size)
        return np.cumsum(leaving[::-1])[-2::-1]

    def hazards(self, risk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The baseline's rise at each tick, and the part of it that the tick's own events miss."""
        tick, gone = self._turns
        rises = 1 / self._risk_at_each_event(risk)
        return np.bincount(tick, rises), np.bincount(tick, rises * gone)

    def exposure(self, risk: np.ndarray) -> np.ndarray:
        """Each row's cumulative baseline hazard while at risk."""
        rises, missed = self.hazards(risk)
        reached = np.append(0, np.cumsum(rises))
        return reached[self.end] - reached[self.start] - self.event * missed[self.end - 1]

    def partial(self, columns: np.ndarray, eta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log partial likelihood, its gradient in the slopes, and minus its Hessian."""
        risk = np.exp(eta)
        means, expected = self._means_at_each_event(columns, risk), risk * self.exposure(risk)
        curvature = (columns * expected) @ columns.T - means @ means.T
        value = self.event @ eta - np.log(self._risk_at_each_event(risk)).sum()
        return value, columns @ (self.event - expected), curvature

    def means(self, columns: np.ndarray, risk: np.ndarray) -> np.ndarray:
        """(column, tick): over those at risk, weighted by their risk."""
        firsts = np.cumsum(self.counts) - self.counts
        sums = np.add.reduceat(self._means_at_each_event(columns, risk), firsts, axis=1)
        return sums / self.counts

    def _means_at_each_event(self, columns: np.ndarray, risk: np.ndarray) -> np.ndarray:
        sums = np.reshape([self._at_each_event(risk * x) for x in columns], (-1, self.counts.sum()))
        return sums / self._risk_at_each_event(risk)

    @cached_property
    def _turns(self) -> tuple[np.ndarray, np.ndarray]:
        """Tied events happen in turn: each one's tick, and the share of them that went before."""
        tick = np.repeat(np.arange(len(self.ticks)), self.counts)
        before = np.arange(len(tick)) - (np.cumsum(self.counts) - self.counts)[tick]
        return tick, before / self.counts[tick]

    def _at_each_event(self, values: np.ndarray) -> np.ndarray:
        tick, gone = self._turns
        return self.at_risk(values)[tick] - gone * self._failing(values)[tick]

    def _risk_at_each_event(self, risk: np.ndarray) -> np.ndarray:
        """Taking away a late entry's huge risk may leave only rounding error."""
        tick, gone = self._turns
        return np.maximum(self._at_each_event(risk), (1 - gone) * self._failing(risk)[tick])

    def _failing(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.end, values * self.event, len(self.ticks) + 1)[1:]


class Stratum(NamedTuple):
    """Rows that share a baseline hazard."""

    code: int
    rows: Rows
    sets: RiskSets


def fit_partial(strata: Sequence[Stratum], columns: np.ndarray, offset: np.ndarray) -> PartialFit:
    """`columns` is (column, row), centred."""
    parts = [(rows, sets, columns[:, rows]) for _, rows, sets in strata]

    def predictor(slopes: np.ndarray) -> np.ndarray:
        return np.clip(slopes @ columns + offset, -FURTHEST, FURTHEST)

    def objective(slopes: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        eta = predictor(slopes)
        terms = (sets.partial(x, eta[rows]) for rows, sets, x in parts)
        values, gradients, curvatures = zip(*terms, strict=True)
        return sum(values), np.sum(gradients, axis=0), np.sum(curvatures, axis=0)

    slopes, curvature = maximise(objective, np.zeros(len(columns)), RIDGE)
    risk = np.exp(predictor(slopes))
    return PartialFit(risk, curvature, [sets.means(x, risk[rows]) for rows, sets, x in parts])
