"""Repeated readings, which show the size of their own error."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastme.arguments import yes_or_no
from fastme.data.measurement import Latent, Measurement
from fastme.data.table import Table
from fastme.errors import base
from fastme.errors.known import Known
from fastme.errors.readings import Flags, check_limits, limits_in_words, one_for_each, read_latent
from fastme.errors.repeats import check_not_repeated
from fastme.errors.replicate_checks import Visits, check_readings
from fastme.errors.subjects import VISIT, check_subject
from fastme.exceptions import InputError
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value, exp, log, sqrt
from fastme.parameters.transforms import HALF_NORMAL, Parameter

LOG_RATIO = Prior("t", scale=0.15, shapes=(3.0,))  # of a later reading's error sd to the first's
MANY_PAIRS = 200  # which fix that ratio to about its prior's scale


@dataclass(frozen=True, init=False)
class Replicates(base.ErrorDesign):
    """Repeated readings, any of them missing, from which the error variance is estimated.

    Where several variables have replicates, their r-th readings count as taken together, and the
    correlation of their errors is estimated.

    Parameters
    ----------
    *readings : str, or tuple of str
        Two or more columns. The first sets the level of the true value. A tuple is one visit,
        whose readings share part of their error.
    shift : bool
        Whether each later reading has its own mean shift.
    log : bool
        The errors are normal on the log scale. The formula still sees the variable itself.
    less_than, greater_than : tuple of str
        For each reading, a 0/1 column marking the rows on which it fell below (or above) the value
        given; or None, if it has no such limits.
    subject : str
        A column that says whose each row is, if a subject's rows share one true value. Readings
        that are repeated down them count once. Or each row has a new one, and one column will do.

    Examples
    --------
    >>> errors = {"sbp": Replicates("sbp1", "sbp2")}
    """

    visits: Visits
    readings: tuple[str, ...]
    shift: bool
    log: bool
    less_than: Flags
    greater_than: Flags
    subject: str | None
    sources: tuple[str, ...]  # the table's columns, each of which may hold several `readings`

    if_empty = (
        "Column {column!r} is missing on every row, so it is no replicate of {name!r}. Leave it "
        "out; if no row is measured twice, use Known or Reliability."
    )

    def __init__(
        self,
        *readings: str | tuple[str, ...],
        shift: bool = True,
        log: bool = False,
        less_than: Sequence[str | None] | None = None,
        greater_than: Sequence[str | None] | None = None,
        subject: str | None = None,
    ) -> None:
        check_subject(subject)
        visits = tuple(tuple(v) if isinstance(v, tuple | list) else (v,) for v in readings)
        columns = tuple(column for visit in visits for column in visit)
        is_one_list = len(visits) == 1 < len(columns)
        if is_one_list or not (all(visits) and all(isinstance(c, str) for c in columns)):
            raise InputError(
                'Replicates takes column names, one by one: Replicates("w1", "w2"). Or it takes '
                'two or more visits: Replicates(("a1", "a2"), ("b1", "b2")).'
            )
        if len(set(columns)) < max(len(columns), 1 if subject else 2):
            raise InputError(
                f"Replicates{readings} needs two or more different columns. For a single "
                'reading, use Known or Reliability; in long format, add subject="id".'
            )
        fields: dict[str, object] = {
            "visits": visits,
            "readings": columns,
            "sources": columns,
            "subject": subject,
            "shift": shift,
            "log": yes_or_no("log", log),
        }
        fields["less_than"] = one_for_each("less_than", less_than, len(columns))
        fields["greater_than"] = one_for_each("greater_than", greater_than, len(columns))
        for field, value in fields.items():
            object.__setattr__(self, field, value)
        if self._flags and self.has_visits:
            raise InputError(
                "Limits can't be allowed for in readings that share a visit's error. Keep one "
                "reading from each visit."
            )

    @property
    def _flags(self) -> base.Names:
        return tuple(filter(None, self.less_than + self.greater_than))

    @property
    def has_visits(self) -> bool:
        return len(self.visits) < len(self.readings)

    @property
    def columns(self) -> base.Names:
        return self.sources + self._flags + ((self.subject,) if self.subject else ())

    def reading_columns(self, names: base.Names) -> base.Names:
        return self.sources

    def as_read(self, measurement: Measurement, names: base.Names) -> Replicates:
        """Readings in long format become columns, and those on one row are one visit's."""
        if (columns := tuple(measurement.latent(names[0]).columns)) == self.readings:
            return self
        visit_of: dict[str, Hashable] = {c: visit for visit in self.visits for c in visit}
        visits: dict[Hashable, tuple[str, ...]] = {}
        for column in columns:
            key = visit_of.get(column, column.rpartition(VISIT)[2])
            visits[key] = (*visits.get(key, ()), column)
        wide = copy(self)
        object.__setattr__(wide, "visits", tuple(visits.values()))
        object.__setattr__(wide, "readings", columns)
        return wide

    def assumes(self, robust: bool) -> str:
        whose = "Different visits" if self.has_visits else "A variable's readings"
        return f"{whose} have independent errors{' of one size' * (not robust)}."

    def error_size(self, latent: Latent, measurement: Measurement) -> base.ErrorSize:
        mean, repeats = latent.mean_reading, np.maximum(latent.counts - 1, 0).sum()
        squares = sum(np.nansum((reading - mean) ** 2) for reading in latent.readings)
        dof = repeats
        if self.has_visits:  # only a second visit shows the error that a visit's readings share
            firsts = [self.readings.index(visit[0]) for visit in self.visits]
            attended = np.logical_or.reduceat(~np.isnan(latent.readings), firsts)
            dof = np.maximum(attended.sum(axis=0) - 1, 0).sum()
        return base.ErrorSize(np.array(squares / repeats), dof, is_stated=False)

    def read(self, names: base.Names, table: Table, bars: base.Bars) -> Measurement:
        options = self.log, self.less_than, self.greater_than
        return Measurement([read_latent(table, names[0], self.sources, *options)])

    def read_new(self, names: base.Names, table: Table, fitted: Measurement) -> Measurement:
        if set(self.sources).isdisjoint(table.names):
            raise InputError(
                f"The new rows have none of the readings {self.sources} of {names[0]!r}. Add one, "
                'or use given="true" if the values are true ones.'
            )
        table.optional.update(self.sources + self._flags)
        return self.read(names, table, {})

    def check(self, name: str, seen: base.Observations) -> Iterator[str]:
        x = seen.measurement.latent(name)
        yield from check_limits(x)
        yield from check_not_repeated(x, np.zeros(()), seen.robust)
        if x.sides is not None:  # two readings at one limit say little of their errors
            x = replace(x, readings=np.where(x.sides, np.nan, x.readings))
        yield from check_readings(x, self.visits, seen.robust)

    def add_parameters(self, name: str, scope: base.Scope) -> base.ErrorLaw:
        first = _add_first_sd(f"error_sd({name})", scope)
        is_read = ~np.isnan(scope.seen.measurement.latent(name).readings)
        ratios: list[Value] = [1.0] * len(self.readings)
        for r, column in enumerate(self.readings[1:] if scope.seen.robust else (), 1):
            words = f"{first.name} times the exp of {{}}"
            own = scope.parameters.departure(
                f"error_sd({name} | {column})",
                "scale",
                LOG_RATIO,
                bool(np.count_nonzero(is_read[0] & is_read[r]) > MANY_PAIRS),
                unit=scope.unit,
                default_words=words,
            )
            ratios[r] = exp(own.value)
            own.move(first.value * ratios[r], log(first.value) + own.value)
        shared: Value = 0.0
        if self.has_visits:
            shared = scope.parameters.proportion(f"visit_corr({name})").value
        visit_of = [v for v, visit in enumerate(self.visits) for _ in visit]
        sources: list[dict[Hashable, Value]] = [
            {r: ratio * sqrt(1 - shared), ("visit", v): ratio * sqrt(shared)}
            for r, (v, ratio) in enumerate(zip(visit_of, ratios, strict=True))
        ]
        return base.ErrorLaw(sd=first, sources=sources, is_shifted=self.shift)

    def findings(self, name: str, draws: Mapping[str, np.ndarray]) -> Iterator[str]:
        later = {
            c: draws[key] for c in self.readings if (key := f"error_sd({name} | {c})") in draws
        }
        if later:
            yield f"The readings of {name} may differ in the size of their errors."
        for column, sd in later.items():
            if base.is_clear(np.log(ratio := sd / draws[f"error_sd({name})"])):
                times = f"{np.median(ratio):.2g} times"
                yield f"The error sd of {column} is {times} that of {self.readings[0]}."

    def describe(self, name: str, measurement: Measurement) -> str:
        count = np.count_nonzero(measurement.latent(name).counts > 1)
        repeated = base.rows_in_words(count, "subject" if self.subject else "row")
        shifts = f" {self.readings[0]} sets the level; later readings may be shifted."
        listed = ", ".join(v[0] if len(v) == 1 else f"({', '.join(v)})" for v in self.visits)
        if self.readings != self.sources:
            listed = f"{', '.join(self.sources)}, on up to {len(self.visits)} rows of a subject"
        return (
            f"{name} was read as {listed}{' by visit' * self.has_visits}; the size of the error "
            f"comes from the {repeated} with two or more readings.{shifts * self.shift}"
            f"{' The errors are on the log scale.' * self.log}"
            f"{limits_in_words(measurement.latent(name))}"
        )

    def sweep(self, request: base.SweepRequest) -> base.Sweep:
        """On the mean reading, with the shifts and the spread that the fit finds.

        Plain means would take regression to the mean for a shift, if high readings were repeated.
        """
        request.require("sd", "reliability")
        name = request.variable
        found = request.fitted() if self.subject else self.read((name,), request.table, {})
        wide = self.as_read(found, (name,))
        if (latent := found.latent(name)).sides is not None:
            raise InputError(
                f"Readings of {name!r} that are limits can't be averaged, as a sweep needs. Sweep "
                "one of them, as Known(sd=..., less_than=...)."
            )
        best = request.best_fit()
        latent.readings[:] -= [[best.get(f"shift({column})", 0)] for column in wide.readings]
        spread = best[f"error_sd({name})"] / np.sqrt(1 - best[f"reliability({name})"])
        roots = wide._gain(name, latent, best)
        means = latent.unlogged(latent.mean_reading)
        if self.subject and (kept := request.used.kept) is not None:
            whole = np.full((2, len(request.table)), np.nan)
            whole[:, kept] = means, roots
            means, roots = whole
        roots = roots if np.ptp(roots) else roots[0]
        return base.Sweep(
            lambda size: Known(
                sd=np.asarray(request.sd_at(size, spread) / roots),
                log=self.log,
                subject=self.subject,
            ),
            {name: means},
        )

    def _gain(self, name: str, latent: Latent, best: Mapping[str, float]) -> np.ndarray:
        """The first reading's error sd over that of each row's mean reading."""
        first, shared = best[f"error_sd({name})"], best.get(f"visit_corr({name})", 0.0)
        ratios = [[best.get(f"error_sd({name} | {c})", first) / first] for c in self.readings]
        sds = ~np.isnan(latent.readings) * np.array(ratios)
        of_visits = np.add.reduceat(sds, [self.readings.index(v[0]) for v in self.visits])
        variance = (1 - shared) * (sds**2).sum(axis=0) + shared * (of_visits**2).sum(axis=0)
        return np.maximum(latent.counts, 1) / np.sqrt(np.where(latent.counts, variance, 1))


def _add_first_sd(name: str, scope: base.Scope) -> Parameter:
    parameters = scope.parameters
    if not scope.within_room:
        return parameters.positive(name, math.sqrt(scope.rough_error), unit=scope.unit)
    start = min(max(scope.rough_error / scope.rough_variance, 1e-6), 0.8)
    value = sqrt(scope.within_room(partial(parameters.between, 0.0, start=start)))
    parameters.log_jacobian -= log(value)
    return parameters.add(name, "scale", value, HALF_NORMAL, unit=scope.unit)
