"""What every error design is lowered to: variables with unknown true values, and their data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastme.data.levels import as_indicator, find_levels
from fastme.data.table import Table, distinct
from fastme.exceptions import InputError

ENOUGH_ROWS = 50_000  # to judge a spread by
FEWEST_MEASURED = 3

# From a pair of variables, in either order, to the covariance of their errors: an array with a
# value for each row, or a 0-d one for all.
type Covariances = dict[frozenset[str], np.ndarray]


@dataclass(frozen=True)
class Latent:
    """A continuous covariate whose true value is unknown. Inside, it is (x - origin) / scale."""

    name: str
    columns: Sequence[str]
    readings: np.ndarray  # (column, row), with NaN for a gap
    stand_in: np.ndarray | None = None  # an exact column that the truth is regressed on
    proxy: str | None = None  # that column's name, unless it is the variable's own
    is_proxy: bool = False  # not in the formula: another's proxy, whose level follows the outcome
    centre: float = 0.0
    scale: float = 1.0
    is_log: bool = False  # all else here is of the variable's log
    sides: np.ndarray | None = None  # of the readings: 1 if only below the value given, -1 if above
    bars: np.ndarray | None = None  # (minus and plus, row), if they are lopsided
    cv: np.ndarray | None = None  # the error's sd over the true value
    # If it has one true value for each subject: a row of each. The others repeat its readings.
    once: np.ndarray | None = None

    @classmethod
    def read(cls, table: Table, name: str, columns: Sequence[str], **fields: Any) -> Latent:
        first = table.column(columns[0])
        if isinstance(first, pd.Categorical) and len(first.categories) == 2:
            raise _two_valued(name)
        readings = np.stack([table.numbers(column, like=columns[0]) for column in columns])
        return cls(name, columns, readings, **fields)

    @property
    def origin(self) -> np.ndarray | float:
        """With no columns to read it from, the truth scatters around its stand-in."""
        return self.centre if self.columns else self.naive

    @property
    def naive(self) -> np.ndarray:
        """What an analysis that ignores the error would use."""
        return self.mean_reading if self.stand_in is None else self.stand_in

    @property
    def is_normal_apart_from_limits(self) -> bool:
        return self.bars is None and self.cv is None

    @property
    def oddity(self) -> str:
        """Why its measurements aren't the truth plus a normal error, if they aren't."""
        kinds = {"limits": self.sides, "lopsided bars": self.bars, "a cv": self.cv}
        return " and ".join(kind for kind, values in kinds.items() if values is not None)

    @cached_property
    def counts(self) -> np.ndarray:
        """Of each row's readings."""
        return (~np.isnan(self.readings)).sum(axis=0, dtype=np.int32)

    @property
    def mean_reading(self) -> np.ndarray:
        if len(self.readings) == 1:
            return self.readings[0]
        with np.errstate(invalid="ignore"):
            return np.nansum(self.readings, axis=0) / self.counts

    def inner(self, values: np.ndarray) -> np.ndarray:
        return (values - self.origin) / self.scale

    def logged(self, values: Any) -> Any:
        """From the variable that the formula sees to the scale of the readings here."""
        return np.log(values) if self.is_log else values

    def unlogged(self, values: Any) -> Any:
        """From the scale of the readings here to the variable that the formula sees."""
        return np.exp(values) if self.is_log else values

    def true_value(self, inner: np.ndarray) -> np.ndarray:
        return self.unlogged(self.origin + self.scale * inner)

    def at_true_values(self, table: Table) -> Latent:
        values = np.zeros(len(table)) if self.is_proxy else table.numbers(self.name)
        values = logs_of(values[None], [self.name], table)[0] if self.is_log else values
        return replace(self, readings=values[None], stand_in=values, sides=None, bars=None, cv=None)

    def scaled(self, error_variance: np.ndarray) -> Latent:
        if not self.columns:
            return replace(self, scale=float(self.naive.std()) or 1.0)
        if (measured := np.count_nonzero(self.counts)) < FEWEST_MEASURED:
            raise InputError(
                f"{self.name!r} is measured on only {measured} of the rows used. It needs at "
                f"least {FEWEST_MEASURED}, to show its spread."
            )
        if (values := distinct(self.readings.reshape(-1), 2)) is not None:
            same = f"Every measurement of {self.name!r} is {values[0]:g}. Drop it from the formula."
            raise InputError(same) if len(values) == 1 else _two_valued(self.name)
        pooled = shrink_imprecise(self.readings.reshape(-1), error_variance)
        pooled = pooled[~np.isnan(pooled)]
        return replace(self, centre=float(pooled.mean()), scale=float(pooled.std(ddof=1)))


@dataclass(frozen=True)
class Discrete:
    """A covariate whose true level is unknown. The formula's columns have a version for each."""

    name: str
    levels: list[Any]
    truth: np.ndarray  # a place in `levels`, or NaN for a gap
    record: np.ndarray
    by_outcome: bool = False  # whether the record's chances depend on a yes/no outcome
    is_factor: bool = False  # even if its levels are numbers
    rates: np.ndarray | None = None  # (truth, record): the chances, if they were given as a matrix

    @property
    def labels(self) -> dict[int, str]:
        """How names refer to each level after the first: of two, by the variable alone."""
        if len(self.levels) == 2:
            return {1: self.name}
        return {k: f"{self.name}[{level}]" for k, level in enumerate(self.levels) if k}

    def best(self, trust_records: bool = False) -> np.ndarray:
        """Each row's truth, or else its record; or the other way round."""
        first, second = (self.truth, self.record)[:: -1 if trust_records else 1]
        return np.where(np.isnan(first), second, first)


@dataclass(frozen=True)
class Measurement:
    """All that `errors=` says, in the data's units. The `classical` latents come first."""

    latents: list[Latent] = field(default_factory=list)
    discrete: Discrete | None = None
    known: Covariances = field(default_factory=dict)
    noisy_outcome: str | None = None
    outcome_bars: np.ndarray | None = None  # (minus and plus, row); `known` has their variance

    def __or__(self, other: Measurement) -> Measurement:
        if self.discrete and other.discrete:
            raise InputError("Only one covariate can be Misclassified. Treat the others as exact.")
        return Measurement(
            sorted(self.latents + other.latents, key=lambda x: not x.columns),
            self.discrete or other.discrete,
            self.known | other.known,
            self.noisy_outcome or other.noisy_outcome,
            other.outcome_bars if self.outcome_bars is None else self.outcome_bars,
        )

    @property
    def classical(self) -> list[Latent]:
        """Those that were read with error. Each has a model of its true values."""
        return [x for x in self.latents if x.columns]

    @property
    def assigned(self) -> list[Latent]:
        return [x for x in self.latents if not x.columns]

    @property
    def names(self) -> list[str]:
        """Of the noisy covariates."""
        covariates = (x for x in self.latents if not x.is_proxy)
        return [x.name for x in (*covariates, self.discrete) if x]

    @property
    def depends_on_outcome(self) -> bool:
        has_proxy = any(x.is_proxy for x in self.latents)
        return has_proxy or (self.discrete is not None and self.discrete.by_outcome)

    def latent(self, name: str) -> Latent:
        return next(x for x in self.latents if x.name == name)

    def counted_once(self, name: str) -> Measurement:
        """With a row for each subject, if the variable has one true value for each."""
        rows = next((x.once for x in self.latents if x.name == name), None)
        if rows is None:
            return self
        latents = [
            replace(x, readings=x.readings[:, rows], once=None)
            for x in self.latents
            if x.once is not None
        ]
        return Measurement(
            latents, known={p: v[rows] if v.ndim else v for p, v in self.known.items()}
        )

    def covariance(self, *names: str | None) -> np.ndarray:
        """The known variance of one variable's error, or the covariance of two."""
        return self.known.get(frozenset(names), np.zeros(()))  # type: ignore[arg-type]

    def as_recorded(self, values: np.ndarray, trust_records: bool = False) -> np.ndarray:
        """Of (version, row) values, each row's version by its truth, or else by its record."""
        if self.discrete is None:
            return values[..., 0, :]
        best, found = self.discrete.best(trust_records), values[..., 0, :]
        for level in range(1, len(self.discrete.levels)):
            found = np.where(best == level, values[..., level, :], found)
        return found

    def at_true_values(self, table: Table) -> Measurement:
        """The same variables on new rows, each with its true value as its one reading."""
        if discrete := self.discrete:
            truth = read_levels(table, discrete.name, discrete.levels)
            discrete = replace(discrete, truth=truth, record=truth)
        return Measurement([x.at_true_values(table) for x in self.latents], discrete)


def logs_of(values: np.ndarray, columns: Sequence[str], table: Table) -> np.ndarray:
    """Of (column, row) values."""
    for column, row in zip(columns, values, strict=True):
        if (wrong := row <= 0).any():
            raise InputError(
                f"Column {column!r} is {row[wrong][0]:g} at {table.where(wrong)}, and log=True "
                "needs it to be above 0. If nothing was detected there, give the detection limit, "
                "and flag it in less_than=."
            )
    return np.log(values)


def read_levels(table: Table, name: str, levels: list[Any]) -> np.ndarray:
    """Each row's place in `levels`, or NaN for a gap."""
    column = table.column(name)
    for level in set(find_levels([column], len(levels) + 1)).difference(levels):
        raise InputError(
            f"{name!r} has the level {level!r} at {table.where(column == level)}, which the fit "
            f"has not seen. Use one of {levels}."
        )
    return np.sum([k * as_indicator(column, level) for k, level in enumerate(levels) if k], axis=0)


def shrink_imprecise(values: np.ndarray, error_variance: np.ndarray) -> np.ndarray:
    """`values`, with the least precise pulled in, so that they don't set the variable's spread."""
    if error_variance.ndim == 0:
        return values
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[:: len(rows) // ENOUGH_ROWS + 1].copy()
    w, error = values[rows], error_variance[rows]
    if not error.any():
        return values
    positive = np.sort(error[error > 0])
    floor = 0.1 * np.interp(0.1 * (len(positive) - 1), np.arange(len(positive)), positive)
    variance = max(w.var(), floor)
    for _ in range(30):  # towards the maximum-likelihood variance of the true values
        weight = variance / (variance + error)
        centre = weight @ w / weight.sum()
        last, weight = variance, weight**2
        variance = max(weight @ ((w - centre) ** 2 - error) / weight.sum(), floor, last / 30)
        if variance > 0.8 * last:
            break
    shrink = np.sqrt(np.minimum(1, 3 * variance / (variance + error_variance)))
    shrink *= values - centre
    return centre + shrink


def _two_valued(name: str) -> InputError:
    return InputError(
        f"{name!r} takes only two values, so it can't have a normal error. If it is a yes/no "
        "covariate that is sometimes wrong, use Misclassified. If it only has gaps, use "
        "Misclassified(sensitivity=1, specificity=1)."
    )
