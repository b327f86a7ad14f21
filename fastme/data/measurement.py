"""Lower every entry of `errors=` to readings of latent variables, in the data's units."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fastme.data.containers import Column
from fastme.data.levels import are_numbers, as_indicator, is_ordered, plain_yes, two_levels
from fastme.data.table import Table, distinct
from fastme.errors.base import (
    Berkson,
    ErrorDesign,
    Errors,
    Known,
    Misclassified,
    Replicates,
    Validation,
    reading_columns,
)
from fastme.errors.known import Covariances, read_known, read_variance
from fastme.exceptions import InputError

NO_ERROR = np.zeros(())
ENOUGH_ROWS = 50_000  # to judge a spread by
FEWEST_MEASURED = 3


@dataclass(frozen=True)
class Latent:
    """A continuous covariate whose true value is unknown. Inside, it is (x - centre) / scale."""

    name: str
    design: ErrorDesign
    readings: np.ndarray  # (reading, row), with NaN for a gap; none for a Berkson variable
    stand_in: np.ndarray | None = None  # a validation proxy, or the value that was assigned
    centre: float = 0.0
    scale: float = 1.0

    @property
    def origin(self) -> np.ndarray | float:
        """The true value at which the inner one is 0."""
        return self.naive if isinstance(self.design, Berkson) else self.centre

    @property
    def naive(self) -> np.ndarray:
        """What an analysis that ignores the error would use."""
        return self.mean_reading if self.stand_in is None else self.stand_in

    @property
    def mean_reading(self) -> np.ndarray:
        if len(self.readings) == 1:
            return self.readings[0]
        present = ~np.isnan(self.readings)
        with np.errstate(invalid="ignore"):
            return np.where(present, self.readings, 0).sum(axis=0) / present.sum(axis=0)


@dataclass(frozen=True)
class Binary:
    """A misclassified covariate. Its columns hold 0, 1 or NaN, for `levels[0]`, `[1]` or a gap."""

    name: str
    design: Misclassified
    levels: list[Any]
    truth: np.ndarray
    record: np.ndarray


@dataclass(frozen=True)
class Measurement:
    """All that `errors=` says."""

    classical: list[Latent] = field(default_factory=list)  # each has an exposure model
    berkson: list[Latent] = field(default_factory=list)
    binary: Binary | None = None
    known: Covariances = field(default_factory=dict)
    noisy_outcome: str | None = None

    @property
    def latents(self) -> list[Latent]:
        return self.classical + self.berkson

    def covariance(self, *names: str | None) -> np.ndarray:
        """The known variance of one variable's error, or the covariance of two."""
        pair = frozenset(name for name in names if name is not None)
        return self.known.get(pair, NO_ERROR) if None not in names else NO_ERROR


def stand_in_columns(errors: Errors) -> list[str]:
    """The columns that a row can't do without, like an exact covariate."""
    return [
        design.proxy if isinstance(design, Validation) else names[0]
        for names, design in errors.items()
        if isinstance(design, Validation | Berkson)
    ]


def read_measurement(
    errors: Errors,
    table: Table,
    outcome: str | None,
    needs_error_bar: np.ndarray,
    like: Measurement | None = None,
) -> Measurement:
    """Read the columns that `errors` names. New rows take their scaling from `like`."""
    classical, berkson, binary = [], [], None
    known: Covariances = {}
    for names, design in errors.items():
        if isinstance(design, Misclassified):
            binary = _read_binary(names[0], design, table, like.binary if like else None)
        elif isinstance(design, Berkson):
            assigned = table.numbers(names[0]).copy()
            berkson.append(Latent(names[0], design, np.empty((0, len(table))), assigned))
            everywhere = np.ones(len(table), bool)
            known[frozenset(names)] = read_variance(names[0], "sd", design.sd, table, everywhere)
        else:
            latents = [_read_classical(name, design, table) for name in names if name != outcome]
            classical += latents
            if isinstance(design, Known):
                needed = {latent.name: ~np.isnan(latent.readings[0]) for latent in latents}
                known |= read_known(names, design, table, needed | {str(outcome): needs_error_bar})
    noisy_outcome = outcome if any(outcome in names for names in errors) else None
    found = Measurement(classical, berkson, binary, known, noisy_outcome)
    return _scaled(found, like)


def _scaled(found: Measurement, like: Measurement | None) -> Measurement:
    fitted = {latent.name: latent for latent in like.latents} if like else {}

    def scaled(latent: Latent) -> Latent:
        if before := fitted.get(latent.name):
            return replace(latent, centre=before.centre, scale=before.scale)
        return _with_scale(latent, found.covariance(latent.name))

    classical = [scaled(latent) for latent in found.classical]
    return replace(found, classical=classical, berkson=[scaled(x) for x in found.berkson])


def tamed(values: np.ndarray, error_variance: np.ndarray) -> np.ndarray:
    """`values`, with the least precise pulled in, so that they don't set the variable's spread."""
    if error_variance.ndim == 0:
        return values
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[:: len(rows) // ENOUGH_ROWS + 1].copy()
    w, error = values[rows], error_variance[rows]
    if not error.any():
        return values
    floor = 0.1 * np.quantile(error[error > 0], 0.1)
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


def _read_classical(name: str, design: ErrorDesign, table: Table) -> Latent:
    columns = reading_columns((name,), design)
    first = table.column(columns[0])
    if isinstance(first, pd.Categorical) and len(first.categories) == 2:
        raise _two_valued(name)
    readings = np.stack([table.numbers(column, like=columns[0]) for column in columns])
    proxy = table.numbers(design.proxy).copy() if isinstance(design, Validation) else None
    return Latent(name, design, readings, proxy)


def _with_scale(latent: Latent, error_variance: np.ndarray) -> Latent:
    name, design = latent.name, latent.design
    if isinstance(design, Berkson):
        return replace(latent, scale=float(latent.naive.std()) or 1.0)
    for column, readings in zip(reading_columns((name,), design), latent.readings, strict=True):
        if np.isnan(readings).all():
            raise InputError(_no_values(name, column, design))
    if (measured := np.count_nonzero(~np.isnan(latent.readings).all(axis=0))) < FEWEST_MEASURED:
        raise InputError(
            f"{name!r} is measured on only {measured} of the rows used. It needs at least "
            f"{FEWEST_MEASURED}, to show its spread."
        )
    values = distinct(latent.readings.reshape(-1), 2)
    if values is not None and len(values) == 1:
        raise InputError(
            f"Every measurement of {name!r} is {values[0]:g}. Drop it from the formula."
        )
    if values is not None:
        raise _two_valued(name)
    pooled = tamed(latent.readings.reshape(-1), error_variance)
    pooled = pooled[~np.isnan(pooled)]
    return replace(latent, centre=float(pooled.mean()), scale=float(pooled.std(ddof=1)))


def _two_valued(name: str) -> InputError:
    return InputError(
        f"{name!r} takes only two values, so it can't have a normal error. If it is a yes/no "
        "covariate that is sometimes wrong, use Misclassified. If it only has gaps, use "
        "Misclassified(sensitivity=1, specificity=1)."
    )


def _no_values(name: str, column: str, design: ErrorDesign) -> str:
    if isinstance(design, Validation):
        return (
            f"The validation sample has no truth: column {name!r} is missing on every row. Fill "
            "it in where it was measured, or use Known or Reliability on the proxy."
        )
    if isinstance(design, Replicates):
        return (
            f"Column {column!r} is missing on every row, so it is no replicate of {name!r}. Leave "
            "it out; if no row is measured twice, use Known or Reliability."
        )
    return f"Column {name!r} is missing on every row. Drop it from the formula."


def _read_binary(name: str, design: Misclassified, table: Table, like: Binary | None) -> Binary:
    columns = {column: table.column(column) for column in (design.proxy or name, name)}
    found = two_levels(columns.values())
    levels = like.levels if like else found
    if len(levels) != 2 or not set(found) <= set(levels):
        raise InputError(
            f"Misclassified needs the same two values in {' and '.join(map(repr, columns))}, but "
            f"found {found}. Recode them, with NaN for a gap."
        )
    record = as_indicator(columns[design.proxy or name], levels[1])
    if like is None:
        _check_positive_level(name, design, levels, columns[name])
        if np.isnan(record).all():
            raise InputError(f"The proxy {design.proxy!r} is missing on every row. Fill it in.")
    truth = as_indicator(columns[name], levels[1]) if design.proxy else np.full(len(table), np.nan)
    return Binary(name, design, levels, truth, record)


def _check_positive_level(
    name: str, design: Misclassified, levels: list[Any], column: Column
) -> None:
    """A wrong guess would swap the stated sensitivity and specificity."""
    if design.sensitivity == design.specificity:
        return
    if plain_yes(levels) is None and not (are_numbers(levels) or is_ordered(column)):
        raise InputError(
            f"It isn't clear whether {levels[0]!r} or {levels[1]!r} is the positive level of "
            f"{name!r}, to which the sensitivity refers. Code it as 1 for positive and 0 otherwise."
        )
