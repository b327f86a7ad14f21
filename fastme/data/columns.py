"""The formula's columns as affine functions of the latent variables.

Each column is base + the sum of slope * latent. Evaluating the formula at the latents' origin and
one step along each finds both; two more evaluations expose a term that isn't affine.
"""

import gc
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fastme.data.aliases import restore
from fastme.data.containers import Column
from fastme.data.evaluation import (
    check_finite,
    check_size,
    evaluate,
    evaluate_on_new,
    frame_columns,
)
from fastme.data.formula import Formula, check_width
from fastme.data.measurement import Discrete, Latent, Measurement
from fastme.data.row_wise import RowWise
from fastme.data.table import Table, distinct
from fastme.exceptions import InputError

MANY_ROWS = 100_000

Pair = tuple[int, int]  # a column and a latent
Slopes = dict[Pair, np.ndarray]


@dataclass(frozen=True)
class Columns:
    """Arrays are (version, row): with a discrete noisy covariate, one for each true level."""

    names: list[str]
    intercept: int | None
    base: np.ndarray  # (column, version, row)
    slopes: Slopes  # per unit of the inner latent; 0-d if the same everywhere
    spec: Any = None  # formulaic's, with the state of its transforms
    levels: Mapping[str, pd.Index] = field(default_factory=dict)  # of each factor
    splitters: tuple[Pair, ...] = ()  # slopes that step between the levels of a factor
    split_by: Mapping[str, np.ndarray] = field(default_factory=dict)  # those factors' values
    row_wise: RowWise | None = None

    def is_noisy(self, j: int) -> bool:
        return not is_same_in_all(self.base[j]) or any(column == j for column, _ in self.slopes)

    def at(self, latents: list[np.ndarray]) -> np.ndarray:
        """The columns at the given inner values of the latents."""
        values = self.base.copy()
        for (j, k), slope in self.slopes.items():
            values[j] += slope * latents[k]
        return values


@dataclass(frozen=True)
class _Evaluator:
    """The fitted formula on given rows, as a function of the latents' true values."""

    spec: Any
    versions: list[dict[str, Column]]  # each has every variable but the latents
    rows: int
    method: Callable[..., tuple[np.ndarray, Any]] = evaluate

    def __call__(self, latents: Mapping[str, np.ndarray]) -> np.ndarray:
        frames = [{**version, **latents} for version in self.versions]
        return np.stack([self.method(self.spec, f, self.rows)[0] for f in frames], axis=1)


def is_same_in_all(versions: np.ndarray) -> bool:
    """Whether (version, row) values are the same at every true level."""
    return all(np.array_equal(versions[0], other) for other in versions[1:])


def expand(formula: Formula, table: Table, measurement: Measurement) -> Columns:
    """Evaluate the right side of the formula on the rows to be fitted."""
    latents, discrete, rows = measurement.latents, measurement.discrete, len(table)
    exact = frame_columns(formula, table, _exact_names(formula, measurement))
    check_size(formula, exact)
    _refuse_noisy_factors(formula, latents)

    measured = {x.name: _without_gaps(x) for x in latents}
    recorded = _at_level(formula, discrete, np.nan_to_num(discrete.record)) if discrete else {}
    first, spec = evaluate(formula.right, exact | measured | recorded, rows)
    names = _column_names(spec)
    terms = {j: term for term, indices in spec.term_indices.items() for j in indices}
    uses = {j: formula.variables_in([term]) for j, term in terms.items()}
    pairs = [(j, k) for j in terms for k, x in enumerate(latents) if x.name in uses[j]]
    for j in sorted(terms.keys() - {j for j, _ in pairs}):
        check_finite(f"The term {names[j]!r}", first[j], table)
    row_wise = RowWise.of(formula, spec, exact | measured | recorded, first)

    versions = _versions(formula, exact, discrete, rows)
    if discrete or any(names[j] != latents[k].name for j, k in pairs):
        evaluator = _Evaluator(spec, versions, rows)
        base, slopes = _find_slopes(evaluator, latents, pairs)
        _check_affine(Columns(names, None, base, slopes), evaluator, latents, measured)
        slopes = {pair: _collapsed(slope) for pair, slope in slopes.items()}
    else:  # every latent stands alone, so no more evaluations are needed
        base, slopes = first[:, None], {(j, k): np.array(latents[k].scale) for j, k in pairs}
        for j, k in pairs:
            base[j] = latents[k].origin

    if rows > MANY_ROWS:
        gc.collect(1)  # formulaic leaves copies of columns in reference cycles
    intercept = next((j for j, term in terms.items() if term.degree == 0), None)
    levels = {n: c.categories for n, c in exact.items() if isinstance(c, pd.Categorical)}
    columns = Columns(names, intercept, base, slopes, spec, levels, row_wise=row_wise)
    return _with_splitters(columns, uses, versions, len(measurement.classical))


def expand_new(formula: Formula, table: Table, measurement: Measurement, like: Columns) -> Columns:
    """Evaluate the fitted formula on new rows."""
    assert like.row_wise is not None
    like.row_wise.check()
    exact = {
        name: _with_levels(table, name, like.levels[name])
        if name in like.levels
        else table.numbers(name)
        for name in _exact_names(formula, measurement)
    }
    versions = _versions(formula, exact, measurement.discrete, len(table))
    evaluator = _Evaluator(like.spec, versions, len(table), evaluate_on_new)
    varying = [pair for pair, slope in like.slopes.items() if slope.ndim]
    base, slopes = _find_slopes(evaluator, measurement.latents, varying)
    for name, values in zip(like.names, base[:, 0], strict=True):
        check_finite(f"The term {name!r}", values, table)
    return replace(like, base=base, slopes=like.slopes | slopes, split_by={})


def _exact_names(formula: Formula, measurement: Measurement) -> list[str]:
    return [name for name in formula.covariates if name not in measurement.names]


def _column_names(spec: Any) -> list[str]:
    names = [restore(name) for name in spec.column_names]
    check_width(len(names))
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Two coefficients would be named {repeated!r}. Rename that column.")
    return names


def _with_levels(table: Table, name: str, levels: pd.Index) -> pd.Categorical:
    values = np.asarray(table.column(name))
    codes = levels.get_indexer(values)
    if (unseen := codes < 0).any():
        raise InputError(
            f"{name!r} has the level {values[unseen].tolist()[0]!r} at {table.where(unseen)}, "
            f"which the fit has not seen. Use one of {levels[:12].tolist()}."
        )
    return pd.Categorical.from_codes(codes, levels)


def _without_gaps(latent: Latent) -> np.ndarray:
    """The measurements, filled in so that center(x) and scale(x) find their own mean and sd."""
    values = latent.mean_reading if len(latent.readings) else latent.naive
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    measured, count = values[~gaps], int(gaps.sum())
    steps = np.resize([-1.0, 1.0], count)
    steps[-1] *= count % 2 == 0
    filled = values.copy()
    filled[gaps] = measured.mean() + steps * measured.std(ddof=1)
    return filled


def _at_level(formula: Formula, discrete: Discrete, places: np.ndarray) -> dict[str, Column]:
    codes, is_factor = places.astype(int), discrete.is_factor or isinstance(discrete.levels[0], str)
    if is_factor or discrete.name in formula.declared_factors:
        return {discrete.name: pd.Categorical.from_codes(codes, discrete.levels)}
    return {discrete.name: np.array(discrete.levels, dtype=float)[codes]}


def _versions(
    formula: Formula, exact: dict[str, Column], discrete: Discrete | None, rows: int
) -> list[dict[str, Column]]:
    if discrete is None:
        return [exact]
    levels = range(len(discrete.levels))
    return [exact | _at_level(formula, discrete, np.full(rows, level)) for level in levels]


def _find_slopes(
    evaluator: _Evaluator, latents: list[Latent], pairs: list[Pair]
) -> tuple[np.ndarray, Slopes]:
    origin = {x.name: np.zeros(evaluator.rows) + x.origin for x in latents}
    base = evaluator(origin)
    slopes: Slopes = {}
    for k in sorted({k for _, k in pairs}):
        x = latents[k]
        step = x.scale + np.abs(x.origin).max()  # a short one would lose digits far from 0
        moved = evaluator(origin | {x.name: origin[x.name] + step})
        with np.errstate(invalid="ignore"):
            slopes |= {(j, k): (moved[j] - base[j]) * (x.scale / step) for j, i in pairs if i == k}
    return base, slopes


def _check_affine(
    columns: Columns, evaluator: _Evaluator, latents: list[Latent], measured: dict[str, np.ndarray]
) -> None:
    """Try the measured values, and values scattered well beyond them."""
    if not latents:
        return
    rows = np.arange(evaluator.rows)
    scattered = {
        x.name: x.origin + 5 * x.scale * np.sin((k + 2.4) * rows + 1) for k, x in enumerate(latents)
    }
    for point in (measured, scattered):
        actual = evaluator(point)
        with np.errstate(invalid="ignore"):
            expected = columns.at([x.inner(point[x.name]) for x in latents])
            for j in sorted({j for j, _ in columns.slopes}):
                if not _agree(expected[j], actual[j]):
                    involved = [latents[k].name for i, k in columns.slopes if i == j]
                    raise _not_affine(columns.names[j], involved)


def _agree(expected: np.ndarray, actual: np.ndarray) -> bool:
    rounding = 1e-7 * np.ptp(actual) + 1e-13 * np.abs(actual).max()
    return bool(np.isfinite(rounding) and np.abs(expected - actual).max() <= rounding)


def _refuse_noisy_factors(formula: Formula, latents: list[Latent]) -> None:
    """Before they are evaluated, which would make a level of every value."""
    for expression, factor in formula.factors.items():
        noisy = [x.name for x in latents if x.name in factor.variables]
        if noisy and expression.startswith(("C(", "bs(", "cr(", "cs(", "cc(")):
            raise _not_affine(restore(expression), noisy)


def _not_affine(term: str, noisy: list[str]) -> InputError:
    return InputError(
        f"The term {term!r} isn't linear in the true {' and '.join(map(repr, noisy))}, and "
        "computing it from the measured values would bias the fit. Drop the term; or, if the error "
        "is additive on that scale, transform the measurements first and declare the error on the "
        f"new column. center({noisy[0]}), fixed shifts, changes of unit and interactions with "
        "exact covariates are fine."
    )


def _collapsed(slope: np.ndarray) -> np.ndarray:
    is_constant = np.ptp(slope) <= 1e-12 * np.abs(slope).max()
    return np.array(slope.flat[0]) if is_constant else slope


def _with_splitters(
    columns: Columns, uses: dict[int, list[str]], versions: list[dict[str, Column]], classical: int
) -> Columns:
    """Mark the slopes of the first `classical` latents that step between levels."""
    partners = {j: [name for name in names if name in versions[0]] for j, names in uses.items()}
    splitters = tuple(
        (j, k)
        for (j, k), slope in columns.slopes.items()
        if slope.ndim and k < classical
        if _is_stepped(slope, [versions[0][name] for name in partners[j]])
    )
    splitting = {name for j, _ in splitters for name in partners[j]}
    split_by = {
        name: np.stack([np.asarray(version[name]) for version in versions])
        for name in versions[0]
        if name in splitting
    }
    return replace(columns, splitters=splitters, split_by=split_by)


def _is_stepped(slope: np.ndarray, partners: list[Column]) -> bool:
    """Whether a slope comes from an interaction with factors or two-valued columns alone."""
    if all(isinstance(c, pd.Categorical) or distinct(c, 2) is not None for c in partners):
        return True
    return distinct(slope.reshape(-1), 2) is not None
