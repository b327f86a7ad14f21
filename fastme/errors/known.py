"""Error bars, in any of the forms that people have them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import LARGEST, real_array
from fastme.data.measurement import Covariances, Latent, Measurement
from fastme.data.table import Table
from fastme.data.units import unit_of
from fastme.errors import base
from fastme.errors.stated import CHECK_UNITS, check_spread, complete, read_variance, size_in_words
from fastme.exceptions import InputError
from fastme.families import Outcome
from fastme.numerics.evidence import VERY_CLEAR, deviate


@dataclass(frozen=True, eq=False, kw_only=True)
class Known(base.ErrorDesign):
    """The variable's column holds a measurement whose error is known.

    Give one of `sd`, `var` and `cov`. An error of 0 means exact, so `Known(sd=0)` on a column
    with gaps models the missing values. The key may be a Gaussian outcome.

    Parameters
    ----------
    sd, var : number, column name or array
        For all rows or for each. Under a tuple of variables, a tuple with one for each.
    corr : number or column name
        The correlation of the errors of a pair of variables.
    cov : array
        The covariance of the errors of q variables: (q, q), or (n, q, q) for each row.

    Examples
    --------
    >>> errors = {"x": Known(sd="x_err"), ("a", "b"): Known(sd=(0.3, 0.2), corr=0.5)}
    """

    sd: Any = None
    var: Any = None
    cov: Any = None
    corr: Any = None

    is_joint = is_replaceable = True

    def __post_init__(self) -> None:
        if sum(size is not None for size in (self.sd, self.var, self.cov)) != 1:
            raise InputError("Known takes exactly one of sd=, var= and cov=.")
        if self.cov is not None and self.corr is not None:
            raise InputError("Known(cov=...) already holds the correlation: leave corr= out.")

    @property
    def _sizes(self) -> Any:
        return self.sd if self.var is None else self.var

    def says_exact(self) -> bool:
        return isinstance(self._sizes, int | float | np.number) and bool(self._sizes == 0)

    def read(self, names: base.Names, table: Table, bars: base.Bars) -> Measurement:
        latents = [Latent.read(table, name, [name]) for name in names if name not in bars]
        known = self._covariances(names, table, {x.name: x.counts > 0 for x in latents} | {**bars})
        return Measurement(latents, None, known, next((n for n in names if n in bars), None))

    def read_new(self, names: base.Names, table: Table, fitted: Measurement) -> Measurement:
        """A row whose outcome has no error bar is asking about the true outcome."""
        if (outcome := fitted.noisy_outcome) is None or outcome not in names:
            return self.read(names, table, {})
        sizes = _one_each(names, "sd", self._sizes) if self.cov is None else [None] * len(names)
        size = sizes[names.index(outcome)]
        if isinstance(size, str) and size not in table.names:
            table.optional |= {name for name in (size, self.corr) if isinstance(name, str)}
        return self.read(names, table, {outcome: np.zeros(len(table), bool)})

    def check(self, name: str, seen: base.Observations) -> Iterable[str]:
        variance = seen.measurement.covariance(name)
        if name == seen.measurement.noisy_outcome:
            return _check_outcome(seen.outcome, variance)
        return check_spread(seen.measurement.latent(name), variance, seen.z, lambda _: CHECK_UNITS)

    def add_parameters(self, name: str, scope: base.Scope) -> base.ErrorLaw:
        return base.ErrorLaw()

    def describe(self, name: str, measurement: Measurement) -> str:
        variance = measurement.covariance(name)
        if name != measurement.noisy_outcome and not variance.any():
            return f"{name} is exact where it was measured."
        if name != measurement.noisy_outcome and variance.ndim:
            variance = variance[measurement.latent(name).counts > 0]
        return f"{name} has a known error, {size_in_words(variance)}."

    def sweep(self, request: base.SweepRequest) -> base.Sweep | None:
        """With the correlations as they were."""
        request.require("sd", "reliability", "scale")
        names, k = request.names, request.names.index(request.variable)
        if len(names) == 1 and request.kind != "scale":
            return None
        needed = {n: ~np.isnan(request.used.numbers(n)) for n in names} | {**request.bars}
        needed[request.variable] = needed[request.variable] & (request.kind == "scale")
        self._covariances(names, request.used, needed)  # to refuse gaps in the bars that stay
        found = self._covariances(names, request.table, dict.fromkeys(names, np.array(False)))
        sds = [np.sqrt(found[frozenset([name])]) for name in names]

        def at(size: float) -> Known:
            sd = size * sds[k] if request.kind == "scale" else request.sd_at(size)
            if self.cov is None:
                return Known(sd=(*sds[:k], sd, *sds[k + 1 :]), corr=self.corr)
            matrix = np.array([[found[frozenset([a, b])] for a in names] for b in names])
            matrix[k] = matrix[:, k] = matrix[k] * (sd / np.where(sds[k] > 0, sds[k], np.inf))
            matrix[k, k] = sd * sd
            return Known(cov=matrix.T)

        return base.Sweep(at)

    def _covariances(self, names: base.Names, table: Table, needed: base.Bars) -> Covariances:
        """`needed` marks, for each variable, the rows that can't do without an error bar."""
        if self.cov is not None:
            found = _from_matrix(names, self.cov, table)
        else:
            kind = "sd" if self.var is None else "var"
            found = {
                frozenset([name]): read_variance(name, kind, size, table, needed[name])
                for name, size in zip(names, _one_each(names, kind, self._sizes), strict=True)
            }
            if self.corr is None:
                return found
            found[frozenset(names)] = _from_correlation(names, self.corr, table, found)
        for pair, values in found.items():
            rows = np.logical_and.reduce([needed[name] for name in pair])
            what = f"The error covariance of {' and '.join(map(repr, sorted(pair)))}"
            found[pair] = complete(values, rows, table, what, LARGEST**2)
        if self.cov is not None:
            _check_semidefinite(names, found, table)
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


def _one_each(names: base.Names, kind: str, sizes: Any) -> Sequence[Any]:
    if len(names) == 1:
        return sizes if isinstance(sizes, tuple) and len(sizes) == 1 else [sizes]
    if isinstance(sizes, np.ndarray) and sizes.shape == (len(names),):
        return list(sizes)
    if not (isinstance(sizes, tuple | list) and len(sizes) == len(names)):
        raise InputError(f"For {names}, {kind}= must be a tuple with an entry for each.")
    return sizes


def _from_correlation(names: base.Names, corr: Any, table: Table, found: Covariances) -> np.ndarray:
    if len(names) != 2:
        raise InputError(f"corr= is for a pair of variables, not {names}. For more, give cov=.")
    values = table.per_row(corr, f"corr of {names}")
    if (wrong := np.abs(values) > 1).any():
        where = f" at {table.where(wrong)}" if values.ndim else ""
        raise InputError(
            f"corr of {names} is outside -1 to 1{where}. If it is a covariance, divide it by "
            "both error sds."
        )
    sds = np.sqrt(found[frozenset(names[:1])]) * np.sqrt(found[frozenset(names[1:])])
    return np.where(sds > 0, values * sds, 0.0)


def _from_matrix(names: base.Names, cov: Any, table: Table) -> Covariances:
    q, what = len(names), f"cov of {names}"
    if isinstance(cov, pd.DataFrame) and set(cov.columns) == set(cov.index) == set(names):
        cov = cov.loc[list(names), list(names)]
    matrix = real_array(what, cov)
    if matrix.ndim not in (2, 3) or matrix.shape[-2:] != (q, q):
        raise InputError(
            f"{what} has shape {matrix.shape}; it must be ({q}, {q}) or (rows, {q}, {q})."
        )
    if not _is_symmetric(matrix):
        raise InputError(f"{what} isn't symmetric. Fill in both of its triangles.")
    entries = (matrix + matrix.swapaxes(-1, -2)) / 2  # so a gap in either triangle shows
    entries = entries << unit if (unit := unit_of(cov)) is not None else entries
    pairs = {(names[j], names[k]): entries[..., j, k] for j in range(q) for k in range(j + 1)}
    return {frozenset(pair): table.per_row(entry, what, pair) for pair, entry in pairs.items()}


def _is_symmetric(matrix: np.ndarray) -> bool:
    """To within rounding, on the scale of a correlation."""
    sds = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
    with np.errstate(invalid="ignore"):
        mismatch = np.abs(matrix - matrix.swapaxes(-1, -2))
        return not (mismatch > 1e-6 * sds[..., None] * sds[..., None, :]).any()


def _check_semidefinite(names: base.Names, found: Covariances, table: Table) -> None:
    variances = np.stack([found[frozenset([name])] for name in names], axis=-1)
    sds = np.sqrt(np.abs(variances)) + 1e-150
    correlation = np.eye(len(names)) * np.sign(variances)[..., None]
    for j, k in combinations(range(len(names)), 2):
        entry = found[frozenset([names[j], names[k]])] / sds[..., j] / sds[..., k]
        correlation[..., j, k] = correlation[..., k, j] = np.clip(entry, -2, 2)
    if (wrong := np.linalg.eigvalsh(correlation)[..., 0] < -1e-9).any():
        where = f" at {table.where(wrong)}" if wrong.ndim else ""
        raise InputError(
            f"cov of {names} isn't positive semi-definite{where}. Check that it holds variances, "
            "not sds, and that no correlation is beyond -1 or 1."
        )
