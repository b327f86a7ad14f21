"""Error bars, in any of the forms that people have them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import LARGEST, yes_or_no
from fastme.data.measurement import Covariances, Latent, Measurement, logs_of
from fastme.data.table import Table
from fastme.errors import base, covariances, uneven
from fastme.errors.readings import check_limits, limits_in_words, read_latent
from fastme.errors.repeats import check_not_repeated
from fastme.errors.stated import CHECK_UNITS, POWERS, check_spread, complete, read_variance
from fastme.errors.subjects import check_subject
from fastme.exceptions import InputError
from fastme.families import Outcome
from fastme.numerics.evidence import VERY_CLEAR, deviate

SIZES = ("sd", "var", "cv", "minus", "plus")


@dataclass(frozen=True, eq=False, kw_only=True)
class Known(base.ErrorDesign):
    """The variable's column holds a measurement whose error is known.

    Give one of `sd`, `var`, `cov` and `cv`, or both `minus` and `plus`. An error of 0 means exact,
    so `Known(sd=0)` on a column with gaps models the missing values. The key may be the column of a
    Gaussian outcome.

    Parameters
    ----------
    sd, var : number, column name or array
        For all rows or for each. Under a tuple of variables, a tuple with one for each.
    corr : number or column name
        The correlation of the errors of a pair of variables.
    cov : array
        The covariance of the errors of q variables: (q, q), or (n, q, q) for each row.
    cv : number, column name or array
        The error's sd as a share of the true value, which must be positive.
    minus, plus : number, column name or array
        Lopsided bars: how far below and above the reading the true value may lie, as sds.
    log : bool
        `sd` or `var` is that of the natural log. The formula still sees the variable itself.
    less_than, greater_than : str
        A 0/1 column marking the rows whose reading fell below (or above) the value given. Such a
        row needs no error bar. With limits and no size at all, the other rows are exact.
    subject : str
        A column that says whose each row is, if a subject's rows share one true value. A reading
        that is repeated down them counts once.

    Examples
    --------
    >>> errors = {"x": Known(sd="x_err"), ("a", "b"): Known(sd=(0.3, 0.2), corr=0.5)}
    >>> errors = {"crp": Known(cv=0.2, less_than="undetected"), "m": Known(minus="lo", plus="hi")}
    """

    sd: Any = None
    var: Any = None
    cov: Any = None
    corr: Any = None
    cv: Any = None
    minus: Any = None
    plus: Any = None
    log: bool = False
    less_than: str | None = None
    greater_than: str | None = None
    subject: str | None = None

    is_joint = is_replaceable = True

    def __post_init__(self) -> None:
        check_subject(self.subject)
        count = sum(s is not None for s in (self.sd, self.var, self.cov, self.cv, self.minus))
        if (self.minus is None) != (self.plus is None):
            raise InputError("Known takes minus= and plus= together. For even bars, give sd=.")
        if count > 1 or not (count or self._has_limits):
            raise InputError(
                "Known takes exactly one of sd=, var=, cov=, cv=, and minus= with plus=."
            )
        if self.cov is not None and self.corr is not None:
            raise InputError("Known(cov=...) already holds the correlation: leave corr= out.")
        if yes_or_no("log", self.log) and not (self.cv is None and self.minus is None):
            raise InputError("With log=True, give the sd of the log as sd=, and not cv= or minus=.")

    @property
    def _sizes(self) -> Any:
        return next((size for size in (self.var, self.sd) if size is not None), 0.0)

    @property
    def _has_limits(self) -> bool:
        return not (self.less_than is None and self.greater_than is None)

    @property
    def _is_plain(self) -> bool:
        return self.cv is None and self.minus is None and not (self.log or self._has_limits)

    def says_exact(self) -> bool:
        is_zero = isinstance(self._sizes, int | float | np.number) and bool(self._sizes == 0)
        return is_zero and self._is_plain and self.cov is None

    def read(self, names: base.Names, table: Table, bars: base.Bars) -> Measurement:
        if not self._is_plain:
            if len(names) > 1 or not (self.corr is None and self.cov is None):
                raise InputError(
                    f"cv=, minus=, log= and limits describe one variable, whose error goes with no "
                    f"other's. Give each of {names} its own entry, with no corr= or cov=."
                )
            if names[0] in bars:
                return self._read_outcome(names[0], table, bars[names[0]])
            return self._read_covariate(names[0], table)
        latents = [Latent.read(table, name, [name]) for name in names if name not in bars]
        known = self._covariances(names, table, {x.name: x.counts > 0 for x in latents} | {**bars})
        return Measurement(latents, None, known, next((n for n in names if n in bars), None))

    def _read_covariate(self, name: str, table: Table) -> Measurement:
        x = read_latent(table, name, [name], self.log, self.less_than, self.greater_than)
        is_read = x.counts > 0
        needed = is_read if x.sides is None else is_read & (x.sides[0] == 0)
        if self.cv is not None:  # the variance serves only for scales and starting values
            x = replace(x, cv=uneven.read_cv(x, self.cv, table, needed))
            sizes = np.nan_to_num(np.abs(x.readings[0]))
            variance = (x.cv * np.maximum(sizes, 0.01 * sizes.mean())) ** 2
        elif self.minus is not None:
            bars = uneven.read_bars(name, self.minus, self.plus, table, needed) * needed
            x = x if np.array_equal(*bars) else replace(x, bars=bars)
            variance = uneven.variance_of(bars)
        else:
            variance = self._variance(name, table, needed)
        return Measurement([x], known={frozenset([name]): variance})

    def _read_outcome(self, name: str, table: Table, needed: np.ndarray) -> Measurement:
        if self._has_limits or self.cv is not None:
            raise InputError(
                f"{name!r} is the outcome. Give its limits in Gaussian(less_than=...), "
                "and an error that is a share of it as sd= with log=True."
            )
        if self.log:
            growth = np.exp(np.sqrt(self._variance(name, table, needed)))
            values = np.exp(logs_of(table.numbers(name)[None], [name], table)[0])
            bars = np.array([values - values / growth, values * growth - values])
        else:
            bars = uneven.read_bars(name, self.minus, self.plus, table, needed)
        return Measurement([], None, {frozenset([name]): uneven.variance_of(bars)}, name, bars)

    def _variance(self, name: str, table: Table, needed: np.ndarray) -> np.ndarray:
        if self.log and self.var is None:
            return read_variance(name, "sd of the log", self._sizes, table, needed)
        return self._covariances((name,), table, {name: needed})[frozenset([name])]

    def read_new(self, names: base.Names, table: Table, fitted: Measurement) -> Measurement:
        """A row whose outcome has no error bar is asking about the true outcome."""
        table.optional.update(filter(None, [self.less_than, self.greater_than]))
        if (outcome := fitted.noisy_outcome) is None or outcome not in names:
            return self.read(names, table, {})
        if self.log:
            return Measurement(noisy_outcome=outcome)
        sizes = (
            covariances.one_each(names, "sd", self._sizes)
            if self.cov is None
            else [None] * len(names)
        )
        for size in (sizes[names.index(outcome)], self.minus, self.plus):
            if isinstance(size, str) and size not in table.names:
                table.optional |= {name for name in (size, self.corr) if isinstance(name, str)}
        return self.read(names, table, {outcome: np.zeros(len(table), bool)})

    def check(self, name: str, seen: base.Observations) -> Iterator[str]:
        variance = seen.measurement.covariance(name)
        if name == seen.measurement.noisy_outcome:
            yield from _check_outcome(seen.outcome, variance)
            return
        x = seen.measurement.latent(name)
        yield from check_limits(x)
        if variance.any():
            yield from check_not_repeated(x, variance, seen.robust)
        if x.cv is None and not x.is_log:
            yield from uneven.check_not_shares(x, variance, seen.robust)
        if x.cv is None and x.sides is None:
            yield from check_spread(x, variance, seen.z, lambda _: CHECK_UNITS)

    def add_parameters(self, name: str, scope: base.Scope) -> base.ErrorLaw:
        return base.ErrorLaw()

    def describe(self, name: str, measurement: Measurement) -> str:
        variance = measurement.covariance(name)
        if name == measurement.noisy_outcome:
            bars = measurement.outcome_bars
            return f"{name} has a known error, {uneven.size_of(variance, bars, None)}."
        x = measurement.latent(name)
        if not variance.any():
            return f"{name} is exact where it was measured.{limits_in_words(x)}"
        rows = (x.counts > 0) & (True if x.sides is None else x.sides[0] == 0)
        parts = (
            None if v is None else v[..., rows] if v.ndim else v for v in (variance, x.bars, x.cv)
        )
        size = uneven.size_of(*parts) + " on the log scale" * x.is_log
        return f"{name} has a known error, {size}.{limits_in_words(x)}"

    def sweep(self, request: base.SweepRequest) -> base.Sweep | None:
        """With the correlations as they were."""
        request.require("sd", "reliability", "scale")
        names, k = request.names, request.names.index(request.variable)
        if not self._is_plain:
            return self._sweep_keeping_options(request)
        if len(names) == 1 and request.kind != "scale" and not self.subject:
            return None
        needed = {n: ~np.isnan(request.used.numbers(n)) for n in names} | {**request.bars}
        needed[request.variable] = needed[request.variable] & (request.kind == "scale")
        self._covariances(names, request.used, needed)  # to refuse gaps in the bars that stay
        found = self._covariances(names, request.table, dict.fromkeys(names, np.array(False)))
        sds = [np.sqrt(found[frozenset([name])]) for name in names]

        def at(size: float) -> Known:
            sd = size * sds[k] if request.kind == "scale" else request.sd_at(size)
            if self.cov is None:
                return Known(sd=(*sds[:k], sd, *sds[k + 1 :]), corr=self.corr, subject=self.subject)
            matrix = np.array([[found[frozenset([a, b])] for a in names] for b in names])
            matrix[k] = matrix[:, k] = matrix[k] * (sd / np.where(sds[k] > 0, sds[k], np.inf))
            matrix[k, k] = sd * sd
            return Known(cov=matrix.T, subject=self.subject)

        return base.Sweep(at)

    def _sweep_keeping_options(self, request: base.SweepRequest) -> base.Sweep:
        name, table = request.variable, request.table
        if request.kind == "scale":
            given = {kind: size for kind in SIZES if (size := getattr(self, kind)) is not None}
            of = {kind: [name] * POWERS.get(kind, 1) * (not self.log) for kind in given}
            found = {
                k: table.per_row(v, f"The error {k} of {name!r}", of[k]) for k, v in given.items()
            }

            def scaled(size: float) -> Known:
                sizes: dict[str, Any] = {
                    k: v * size ** (1 + (k == "var")) for k, v in found.items()
                }
                return replace(self, **sizes)

            return base.Sweep(scaled)
        why = f"The error of {name!r} has no one sd: sweep scale=, which multiplies it."
        request.require(*[request.kind] * (self.cv is None and self.minus is None), why=why)
        values = pd.Series(request.used.numbers(name))
        spread = np.log(values.where(values > 0)).std() if self.log else values.std()
        return base.Sweep(lambda size: replace(self, sd=request.sd_at(size, spread), var=None))

    def _covariances(self, names: base.Names, table: Table, needed: base.Bars) -> Covariances:
        """`needed` marks, for each variable, the rows that can't do without an error bar."""
        if self.cov is not None:
            found = covariances.from_matrix(names, self.cov, table)
        else:
            kind = "sd" if self.var is None else "var"
            found = {
                frozenset([name]): read_variance(name, kind, size, table, needed[name])
                for name, size in zip(
                    names, covariances.one_each(names, kind, self._sizes), strict=True
                )
            }
            if self.corr is None:
                return found
            found[frozenset(names)] = covariances.from_correlation(names, self.corr, table, found)
        for pair, values in found.items():
            rows = np.logical_and.reduce([needed[name] for name in pair])
            what = f"The error covariance of {' and '.join(map(repr, sorted(pair)))}"
            found[pair] = complete(values, rows, table, what, LARGEST**2)
        if self.cov is not None:
            covariances.check_semidefinite(names, found, table)
        return found


def _check_outcome(outcome: Outcome, variance: np.ndarray) -> Iterator[str]:
    """Error bars on the outcome that are too long bias nothing, so they only warn."""
    name, y = outcome.name, outcome.values
    variance = np.broadcast_to(variance, len(y))
    has_bar = variance > 0
    if (dof := int(has_bar.sum()) - 1) < 1 or not outcome.is_normal:
        return
    y, weight = y[has_bar], 1 / variance[has_bar]
    ratio = float(weight @ (y - np.average(y, weights=weight)) ** 2) / dof
    if deviate(ratio, dof) < -VERY_CLEAR:
        yield (
            f"The stated error variance of {name!r} is {1 / max(ratio, 1e-300):.3g} times the "
            f"whole variance of its measurements, so the intervals are too wide. {CHECK_UNITS}"
        )
