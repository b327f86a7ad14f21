"""Proportional hazards, with right censoring and delayed entry."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from fastme.data.levels import read_flag
from fastme.data.table import Table
from fastme.exceptions import InputError
from fastme.families.base import Family, check_names
from fastme.families.counts import log_mean_exp
from fastme.families.links import LOG_HAZARD, TIMES
from fastme.families.outcome import Observed, Outcome
from fastme.families.predictive import Eta, Noise, exp
from fastme.families.risk_sets import RiskSets, Stratum
from fastme.families.strata import by_stratum, entry_of


@dataclass(frozen=True)
class Survival(Family):
    """The formula's left side is the time, and coefficients are log hazard ratios."""

    event: str
    entry: str | None = None

    link, support = LOG_HAZARD, TIMES

    def __post_init__(self) -> None:
        check_names(self, event=0 if self.event is None else self.event, entry=self.entry)

    @property
    def entry_column(self) -> str | None:
        return self.entry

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
            f"{f', at risk from {self.entry}' * bool(self.entry)}."
        )
        outcome = Outcome(
            observed.name,
            time.copy(),
            np.empty((0, len(time))),
            (),
            words,
            level=level,
            time_unit=unit,
            context=entry.copy(),
            censoring=event - 1,
        )
        return self.lay_out(outcome)

    @abstractmethod
    def lay_out(self, outcome: Outcome) -> Outcome:
        """Fill in the kernel and its columns, as far as the outcome alone fixes them."""

    def read_context(self, table: Table, outcome: Outcome) -> np.ndarray:
        """The time at which each row is known to be free of the event; 0, without the column."""
        return _read_entry(table, self.entry if self.entry in table.names else None, outcome.name)

    def events(self, outcome: Outcome, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        exposure = np.zeros(len(eta))
        for _, rows, sets in strata_with_events(outcome):
            exposure[rows] = sets.exposure(np.exp(eta[rows]))
        return history(outcome)[1], exposure

    def survival(self, time: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        hazard = self._since_entry(time, eta, outcome)
        return eta.average(lambda at: exp(-hazard * exp(at)))

    def draw(self, eta: Eta, outcome: Outcome, noise: Noise) -> np.ndarray:
        further = -np.log1p(-noise.uniform(eta.mu.shape)) * exp(-eta.sample(noise))
        return self._time_after(further, eta, outcome)

    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        hazard = self._since_entry(y, eta, outcome)
        return eta.average_tail(lambda at: -np.expm1(-hazard * exp(at)))

    @abstractmethod
    def _since_entry(self, time: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        """The (row, draw) hazard from entry to (row, 1) times, where the inner eta is 0."""

    @abstractmethod
    def _time_after(self, further: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        """The inverse of `_since_entry`."""


def history(outcome: Outcome) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's time, 1 for an event or 0, and its entry time, in the data's units."""
    assert outcome.censoring is not None and outcome.context is not None
    return outcome.values, outcome.censoring + 1, entry_of(outcome.context)


def strata_with_events(outcome: Outcome) -> list[Stratum]:
    """An outcome with no strata has one."""
    assert outcome.context is not None
    time, event, entry = history(outcome)
    return [
        Stratum(code, rows, RiskSets.of(time[rows], event[rows], entry[rows]))
        for code, rows in by_stratum(outcome.context)
        if event[rows].any()
    ]


def _read_entry(table: Table, column: str | None, like: str | None) -> np.ndarray:
    entry = table.numbers(column, like) if column else np.zeros(len(table))
    if (wrong := ~(entry >= 0)).any():
        raise InputError(
            f"The entry time {column!r} is negative or missing at {table.where(wrong)}. Count "
            "time from an earlier origin, with 0 for a row at risk from the start."
        )
    return entry
