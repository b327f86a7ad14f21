"""Proportional hazards with a free baseline.

Time is replaced by a clock: the cumulative baseline hazard of a partial-likelihood fit. On that
clock the baseline is nearly flat, so a few steps describe it, whatever its shape in time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from fastme.data.table import Table
from fastme.exceptions import InputError
from fastme.families.axis import NUDGE, on_clocks
from fastme.families.base import FirstFit, RoughFit, Setting, Spread, check_names
from fastme.families.clock import Clock
from fastme.families.outcome import Observed, Outcome
from fastme.families.predictive import Eta, exp
from fastme.families.risk_sets import Stratum, fit_partial
from fastme.families.steps import CLEAR_PULL, choose_edges, narrowest_prior, pull, understated
from fastme.families.strata import Rows, Stratification, by_stratum, entry_of
from fastme.families.survival import Survival, history, strata_with_events
from fastme.numerics.least_squares import independent, triangular_factor
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value
from fastme.parameters.transforms import Parameter, Parameters

STEP_WIDTH = 2.5  # of a log hazard's prior, around the clock's own
LEAST_VARIATION = 1e-6  # the share of a column's sd that must lie within strata


@dataclass(frozen=True)
class Cox(Survival):
    """A free baseline hazard, as in the partial likelihood. It takes the place of the intercept.

    Where many events share a time, each is taken to lie between the last such time and this one.

    Parameters
    ----------
    event, entry : str
        As for `Weibull`.
    strata : str or list of str
        A column, each of whose levels has its own baseline hazard; or several, for one at each
        combination of their levels. There may be up to 100 strata.

    Examples
    --------
    >>> family = Cox(event="died", entry="age_at_entry")
    >>> by_site = Cox(event="died", strata="site")
    """

    strata: str | Sequence[str] | None = None

    name = "cox"
    title = "Cox proportional hazards"
    has_baseline = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.strata, list | tuple):
            for name in self.strata:
                check_names(self, strata=0 if name is None else name)
            object.__setattr__(self, "strata", tuple(dict.fromkeys(self.strata)))
        else:
            check_names(self, strata=self.strata)
        if self.event in self.strata_columns:
            raise InputError(
                f"{self.event!r} is both the event and a stratum, which would compare those who "
                "had it only with each other. Stratify by something known at the start."
            )

    @property
    def strata_columns(self) -> tuple[str, ...]:
        return (self.strata,) if isinstance(self.strata, str) else tuple(self.strata or ())

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*super().columns, *self.strata_columns]))

    @property
    def exposure_columns(self) -> tuple[str, ...]:
        """Strata that differ in their hazard may well differ in x."""
        return (*super().exposure_columns, *self.strata_columns)

    def read_related(self, table: Table, outcome: Outcome) -> dict[str, np.ndarray]:
        related = {name: table.numbers(name).copy() for name in super().exposure_columns}
        return related | (outcome.strata.indicators(table) if outcome.strata else {})

    def read(self, observed: Observed) -> Outcome:
        outcome, table = super().read(observed), observed.table
        if not self.strata_columns:
            return outcome
        strata = Stratification.of(table, self.strata_columns)
        return replace(outcome, strata=strata, context=strata.context(table, history(outcome)[2]))

    def read_context(self, table: Table, outcome: Outcome) -> np.ndarray:
        entry = super().read_context(table, outcome)
        return outcome.strata.context(table, entry) if outcome.strata else entry

    def lay_out(self, outcome: Outcome) -> Outcome:
        """The rest waits for the covariates."""
        return replace(outcome, kernels=("cox", "cox_interval"))

    def check(
        self, outcome: Outcome, fit: RoughFit, is_exact: np.ndarray, labels: pd.Index
    ) -> Iterator[str]:
        if is_exact.all() or not outcome.strata or len(strata := strata_with_events(outcome)) == 1:
            return
        if (sds := pull(strata, choose_edges(strata, is_noisy=True))) > CLEAR_PULL:
            yield (
                f"With {len(strata)} strata of this size, the slopes are corrected too little for "
                f"the errors: by about {sds:.1f} sd at a reliability of 2/3 and a hazard ratio of "
                "2 for an sd, and by more if either is more extreme. Merge some strata, or use a "
                f"random effect instead, as (1 | {self.strata_columns[0]})."
            )

    def prepare(self, outcome: Outcome, setting: Setting) -> Outcome:
        strata, columns = strata_with_events(outcome), setting.columns()
        if outcome.strata:
            within = self._spread_within(strata, columns, setting.names)
            outcome, columns = replace(outcome, within=within), columns / within[:, None]
        fit = fit_partial(strata, columns, np.broadcast_to(setting.offset, len(outcome.values)))
        edges = choose_edges(strata, setting.is_noisy)
        outcome = replace(
            outcome,
            understated=understated(strata, edges, fit),
            narrowest_prior=narrowest_prior(strata, edges, fit),
            is_provisional=setting.is_noisy,
        )
        return on_clocks(outcome, strata, edges, fit.risk)

    def _spread_within(
        self, strata: Sequence[Stratum], columns: np.ndarray, names: Sequence[str]
    ) -> np.ndarray:
        """Each column's share of its sd that lies within strata, where alone rows are compared."""
        if not len(columns):
            return np.empty(0)
        parts = [columns[:, rows][:, sets.end > sets.start] for _, rows, sets in strata]
        within = np.hstack([part - part.mean(axis=1, keepdims=True) for part in parts])
        shares = within.std(axis=1) / columns.std(axis=1)
        tolerances = LEAST_VARIATION / np.maximum(shares, LEAST_VARIATION / 2)
        kept = independent(triangular_factor(list(within)), tolerances)
        for j in sorted(set(range(len(columns))).difference(kept)):
            given = ", given those before it," if shares[j] > LEAST_VARIATION else ""
            raise InputError(
                f"The column {names[j]!r}{given} is constant within each "
                f"stratum of {' and '.join(map(repr, self.strata_columns))} that has events, so "
                "the baseline hazards absorb its effect. Drop it from the formula, or leave out "
                "strata= to estimate it."
            )
        return shares

    def settle(self, outcome: Outcome, first: FirstFit) -> Outcome:
        """Rebuild the clocks from each row's posterior mean of exp(eta).

        That mean is the rate at which the row's log likelihood falls as its exposure grows.
        """
        strata, earlier = strata_with_events(outcome), outcome.columns.copy()
        nudge = np.full(len(outcome.values), NUDGE)
        for code, rows, _ in strata:
            clock = outcome.clocks[code]
            first_rise = clock.stretch * clock.readings[1]
            nudge[rows] *= np.maximum(earlier[0, rows] - clock.origin, first_rise)
        earlier[2] -= nudge
        fall = first.log_joint(outcome) - first.log_joint(replace(outcome, columns=earlier))
        risk = fall / (nudge * first.own[np.searchsorted(outcome.knots, earlier[2]) - 1])
        risk = np.maximum(risk, 1e-9 * np.median(risk))
        settled = on_clocks(outcome.as_read, strata, choose_edges(strata, is_noisy=True), risk)
        kept = ("understated", "narrowest_prior", "within")
        return replace(settled, **{field: getattr(outcome, field) for field in kept})

    def add_parameters(
        self, parameters: Parameters, outcome: Outcome, fit: RoughFit
    ) -> list[Parameter]:
        width = max(STEP_WIDTH * fit.level_stretch, outcome.narrowest_prior)
        prior = Prior("lognorm", shapes=(width,))
        return [
            parameters.positive(name, 1.0, prior, unit=rate)
            for clock in outcome.clocks.values()
            for name, rate in zip(clock.names, clock.rates.tolist(), strict=True)
        ]

    def kernel_parameters(
        self, own: list[Parameter], outcome: Outcome, spread: Spread
    ) -> list[Value]:
        stretches = [clock.stretch for clock in outcome.clocks.values() for _ in clock.rates]
        return [p.value if s == 1 else p.value / s for p, s in zip(own, stretches, strict=True)]

    def mean(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        """The area under the survival curve, to the end of the follow-up of all strata."""
        end = float(outcome.values.max())
        mean = np.maximum(entry_of(eta.context), np.full(eta.mu.shape, end))
        for rows, clock, part in _by_clock(eta, outcome):
            mean[..., rows, :] = _restricted_mean(part, clock, end)
        return mean

    def _since_entry(self, time: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        hazard = np.zeros(eta.mu.shape[-2:])
        for rows, clock, part in _by_clock(eta, outcome):
            until = time if len(time) == 1 else time[rows]
            at_entry = clock.cumulative(part.context, part.own)
            hazard[rows] = np.maximum(clock.cumulative(until, part.own) - at_entry, 0)
        return hazard

    def _time_after(self, further: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        time = np.full(further.shape, np.inf)
        for rows, clock, part in _by_clock(eta, outcome):
            reached = clock.cumulative(part.context, part.own) + further[rows]
            time[rows] = clock.time_at(reached, part.own)
        return time


def _by_clock(eta: Eta, outcome: Outcome) -> Iterator[tuple[Rows, Clock, Eta]]:
    """Each stratum's rows, with its own hazards and plain entry times; none if it had no events."""
    for code, rows in by_stratum(eta.context):
        if clock := outcome.clocks.get(code):
            part = eta.take(rows, slice(None))
            own, entry = clock.hazards(eta.own), entry_of(part.context)
            yield rows, clock, replace(part, own=own, context=entry)


def _restricted_mean(eta: Eta, clock: Clock, last: float) -> np.ndarray:
    ends = [np.maximum(time, eta.context) for time in clock.corners(last)]
    pieces = [
        (end - start, clock.cumulative(end, eta.own) - clock.cumulative(start, eta.own))
        for start, end in pairwise(ends)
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
