"""Repeated readings, which show the size of their own error."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from fastme.data.measurement import Latent, Measurement
from fastme.data.table import Table
from fastme.errors import base
from fastme.errors.known import Known
from fastme.exceptions import InputError
from fastme.parameters.tape import log, sqrt
from fastme.parameters.transforms import HALF_NORMAL

ENOUGH_PAIRS = 50  # to judge whether two readings are of one thing


@dataclass(frozen=True, init=False)
class Replicates(base.ErrorDesign):
    """Repeated readings, any of them missing, from which the error variance is estimated.

    Where several variables have replicates, their r-th readings count as one visit, and the
    correlation of their errors is estimated.

    Parameters
    ----------
    *readings : str
        Two or more columns. The first sets the level of the true value.
    shift : bool
        Whether each later reading has its own mean shift.

    Examples
    --------
    >>> errors = {"sbp": Replicates("sbp1", "sbp2")}
    """

    readings: tuple[str, ...]
    shift: bool

    assumes = "A variable's readings have independent errors of one size."
    if_empty = (
        "Column {column!r} is missing on every row, so it is no replicate of {name!r}. Leave it "
        "out; if no row is measured twice, use Known or Reliability."
    )

    def __init__(self, *readings: str, shift: bool = True) -> None:
        if not all(isinstance(reading, str) for reading in readings):
            raise InputError('Replicates takes column names, one by one: Replicates("w1", "w2").')
        if len(set(readings)) < max(len(readings), 2):
            raise InputError(
                f"Replicates{readings} needs two or more different columns. For a single "
                "reading, use Known or Reliability."
            )
        object.__setattr__(self, "readings", readings)
        object.__setattr__(self, "shift", shift)

    def reading_columns(self, names: base.Names) -> base.Names:
        return self.readings

    def error_size(self, latent: Latent, measurement: Measurement) -> base.ErrorSize:
        mean, repeats = latent.mean_reading, np.maximum(latent.counts - 1, 0).sum()
        squares = sum(np.nansum((reading - mean) ** 2) for reading in latent.readings)
        return base.ErrorSize(np.array(squares / repeats), repeats, is_stated=False)

    def read(self, names: base.Names, table: Table, bars: base.Bars) -> Measurement:
        return Measurement([Latent.read(table, names[0], self.readings)])

    def read_new(self, names: base.Names, table: Table, fitted: Measurement) -> Measurement:
        if set(self.readings).isdisjoint(table.names):
            raise InputError(
                f"The new rows have none of the readings {self.readings} of {names[0]!r}. Add one, "
                'or use given="true" if the values are true ones.'
            )
        table.optional.update(self.readings)
        return self.read(names, table, {})

    def check(self, name: str, seen: base.Observations) -> Iterator[str]:
        latent = seen.measurement.latent(name)
        pairs = list(_pairs(latent))
        if not pairs:
            raise InputError(
                f"No row has two readings of {name!r}, so nothing shows the size of its "
                "error. Add rows that were measured twice, or use Known or Reliability."
            )
        copies = [pair for pair in pairs if pair.is_copy]
        if len(copies) == len(pairs):
            raise InputError(
                f"The readings of {name!r} are copies of each other, to a millionth of "
                "their spread, so they show no error. Check the columns, or treat it as exact."
            )
        for pair in copies:
            if pair.count >= ENOUGH_PAIRS:
                raise InputError(
                    f"The readings {pair.names[0]!r} and {pair.names[1]!r} are copies of each "
                    f"other, which would hide part of the error of {name!r}. Leave one out."
                )
        yield from _check_alike(name, pairs)
        for pair in pairs:
            if pair.count >= ENOUGH_PAIRS and (mismatch := _mismatch(latent, pair)):
                yield (
                    f"{pair.names[0]!r} and {pair.names[1]!r} don't look like two readings of "
                    f"{name!r}: {mismatch}"
                )
                return

    def add_parameters(self, name: str, scope: base.Scope) -> base.ErrorLaw:
        parameters, name = scope.parameters, f"error_sd({name})"
        if scope.within_room:
            start = min(max(scope.rough_error / scope.rough_variance, 1e-6), 0.8)
            value = sqrt(scope.within_room(partial(parameters.between, 0.0, start=start)))
            parameters.log_jacobian -= log(value)
            sd = parameters.add(name, "scale", value, HALF_NORMAL, unit=scope.unit)
        else:
            sd = parameters.positive(name, math.sqrt(scope.rough_error), unit=scope.unit)
        return base.ErrorLaw(sd=sd, is_shifted=self.shift)

    def describe(self, name: str, measurement: Measurement) -> str:
        repeated = base.rows_in_words(np.count_nonzero(measurement.latent(name).counts > 1))
        shifts = f" {self.readings[0]} sets the level; later readings may be shifted."
        return (
            f"{name} was read as {', '.join(self.readings)}; the size of the error comes from the "
            f"{repeated} with two or more readings.{shifts * self.shift}"
        )

    def sweep(self, request: base.SweepRequest) -> base.Sweep:
        """On the mean reading, with the shifts and the spread that the fit finds.

        Plain means would take regression to the mean for a shift, if high readings were repeated.
        """
        request.require("sd", "reliability")
        name, best = request.variable, request.best_fit()
        latent = Latent.read(request.table, name, self.readings)
        latent.readings[:] -= [[best.get(f"shift({column})", 0)] for column in self.readings]
        spread = best[f"error_sd({name})"] / np.sqrt(1 - best[f"reliability({name})"])
        roots = np.sqrt(np.maximum(latent.counts, 1))
        roots = roots if np.ptp(roots) else roots[0]
        return base.Sweep(
            lambda size: Known(sd=np.asarray(request.sd_at(size, spread) / roots)),
            {name: latent.mean_reading},
        )


@dataclass(frozen=True)
class _Pair:
    """Two readings on the rows that have both, on the inner scale."""

    names: tuple[str, str]
    count: int
    variances: tuple[float, float]
    spread: float  # the variance of their difference
    log_noise: float  # the sampling variance of its log
    is_copy: bool


def _pairs(latent: Latent) -> Iterator[_Pair]:
    named = zip(latent.columns, latent.readings, strict=True)
    for (a, first), (b, second) in combinations(named, 2):
        difference = (first - second) / latent.scale
        has_both = ~np.isnan(difference)
        if not has_both.any():
            continue
        difference = difference[has_both]
        squares = (difference - difference.mean()) ** 2
        count, spread = len(squares), float(squares.mean())
        is_constant = spread <= 1e-12  # any less, and the readings' covariance can't be inverted
        log_noise = math.inf if is_constant else max(squares.var() / spread**2, 2) / count
        variances = (
            first[has_both].var() / latent.scale**2,
            second[has_both].var() / latent.scale**2,
        )
        is_copy = is_constant and (count > 2 or not difference.any())
        yield _Pair((a, b), count, variances, spread, log_noise, is_copy)


def _check_alike(name: str, pairs: list[_Pair]) -> Iterator[str]:
    """With independent errors of one size, every difference has the same variance."""
    precise = sorted((pair for pair in pairs if pair.log_noise < 0.1), key=lambda p: p.spread)
    if len(precise) < 2:
        return
    low, high = precise[0], precise[-1]
    ratio = high.spread / low.spread
    if ratio > 1.3 and math.log(ratio) > 4 * math.sqrt(low.log_noise + high.log_noise):
        yield (
            f"The readings of {name!r} aren't alike: {' - '.join(high.names)} varies "
            f"{ratio:.1f} times as much as {' - '.join(low.names)}. If some come from the "
            "same visit they share part of their error, and the correction is too small: "
            "average each visit first, and give the averages as the replicates."
        )


def _mismatch(latent: Latent, pair: _Pair) -> str | None:
    """Why two columns can't be one true value plus errors of one size, and what to do."""
    low, high = sorted(pair.variances)
    if high > 3 * low:
        # Measuring again only after a high first reading narrows the first on those rows alone.
        narrow, wide = pair.names if low == pair.variances[0] else pair.names[::-1]
        overall = dict(zip(latent.columns, np.nanvar(latent.readings, axis=1), strict=True))
        if overall[wide] > 3 * overall[narrow]:
            return (
                f"{wide!r} is far more spread out than {narrow!r}. Check their units, and for a "
                "code such as 0 or -99 that means missing."
            )
    covariance = (low + high - pair.spread) / 2
    if covariance < math.sqrt(low * high / pair.count):
        return (
            "they hardly go together, so it may be all noise, and its slope then rests on the "
            "priors. Check that the rows of the two columns match."
        )
    return None
