"""The formula's columns as functions of the latent variables.

Most are base + the sum of slope * latent: evaluating the formula at the latents' origin and one step
along each finds both. The others are a product of two latents, or a curve in one; see `curves`.
"""

import gc
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fastme.data import curves
from fastme.data.aliases import restore
from fastme.data.containers import Column
from fastme.data.curves import Curve
from fastme.data.evaluation import (
    check_finite,
    check_size,
    evaluate,
    evaluate_on_new,
    frame_columns,
)
from fastme.data.evaluator import Evaluator
from fastme.data.formula import Formula, check_width
from fastme.data.measurement import Discrete, Latent, Measurement
from fastme.data.row_wise import RowWise
from fastme.data.table import Table, distinct
from fastme.exceptions import InputError
from fastme.numerics.rows import some_rows

MANY_ROWS, SAMPLE_ROWS = 100_000, 5000

Pair = tuple[int, int]  # a column and a latent
Slopes = dict[Pair, np.ndarray]
Products = dict[tuple[int, int, int], float]  # a column and two latents, to what multiplies them


@dataclass(frozen=True)
class Columns:
    """Arrays are (version, row): with a discrete noisy covariate, one for each true level."""

    names: list[str]
    intercept: int | None
    base: np.ndarray  # (column, version, row)
    slopes: Slopes  # per unit of the inner latent, or of a curve's function; 0-d if the same always
    spec: Any = None  # formulaic's, with the state of its transforms
    levels: Mapping[str, pd.Index] = field(default_factory=dict)  # of each factor
    splitters: tuple[Pair, ...] = ()  # slopes that step between the levels of a factor
    split_by: Mapping[str, np.ndarray] = field(default_factory=dict)  # those factors' values
    row_wise: RowWise | None = None
    curve: Curve | None = None
    products: Products = field(default_factory=dict)
    sample: Mapping[str, Column] = field(default_factory=dict)  # every variable, on some rows

    def is_noisy(self, j: int) -> bool:
        return not is_same_in_all(self.base[j]) or any(column == j for column, _ in self.slopes)

    def is_curved(self, j: int) -> bool:
        return self.curve is not None and j in self.curve.columns

    def at(self, latents: list[np.ndarray], within: bool = False) -> np.ndarray:
        """The columns at the given inner values of the latents. For `within`, see `Curve.at`."""
        values = self.base.copy()
        for (j, k), slope in self.slopes.items():
            if not self.is_curved(j):
                values[j] += slope * latents[k]
        for (j, k, other), size in self.products.items():
            values[j] += size * latents[k] * latents[other]
        if curve := self.curve:
            for rows, functions in curve.at(latents[curve.latent], within):
                for j, function in zip(curve.columns, functions, strict=True):
                    partner = self.slopes[j, curve.latent]
                    with np.errstate(invalid="ignore"):
                        values[j, :, rows] = function * (
                            partner[:, rows] if partner.ndim else partner
                        )
        return values

    def functions_of_curve(self) -> tuple[list[int], np.ndarray]:
        """The columns of the curved latent, straight ones too; and each one's typical values."""
        assert self.curve
        curve, x, products = self.curve, self.curve.variable, {key[0] for key in self.products}
        found = dict(zip(curve.columns, curve.functions(curve.typical), strict=True))
        line = (np.log(curve.typical) if x.is_log else curve.typical) / x.scale
        own = [j for j, k in self.slopes if k == curve.latent and j not in products]
        return own, np.array([found.get(j, line) for j in own])


def is_same_in_all(versions: np.ndarray) -> bool:
    """Whether (version, row) values are the same at every true level."""
    return all(np.array_equal(versions[0], other) for other in versions[1:])


def expand(
    formula: Formula,
    table: Table,
    measurement: Measurement,
    error_variance: Callable[[Latent], np.ndarray],
) -> Columns:
    """Evaluate the right side of the formula on the rows to be fitted.

    `error_variance` is asked only of a curved latent, to place its knots.
    """
    latents, discrete, rows = measurement.latents, measurement.discrete, len(table)
    exact = frame_columns(formula, table, _exact_names(formula, measurement))
    check_size(formula, exact)
    _refuse_noisy_factors(formula, latents)

    measured = {x.name: x.unlogged(_without_gaps(x)) for x in latents}
    recorded = _at_level(formula, discrete, np.nan_to_num(discrete.record)) if discrete else {}
    first, spec = evaluate(formula.right, exact | measured | recorded, rows)
    names = _column_names(spec)
    terms = {j: term for term, indices in spec.term_indices.items() for j in indices}
    uses = {j: formula.variables_in([term]) for j, term in terms.items()}
    pairs = [(j, k) for j in terms for k, x in enumerate(latents) if x.name in uses[j]]
    for j in sorted(terms.keys() - {j for j, _ in pairs}):
        check_finite(f"The term {names[j]!r}", first[j], table)

    evaluator = Evaluator(spec, _versions(formula, exact, discrete, rows), rows)
    computed = [(j, k) for j, k in pairs if names[j] != latents[k].name or latents[k].is_log]
    curve, partners = None, {}
    if computed and (bent := curves.bent_pairs(evaluator, latents, measured, computed, first)):
        k, curved = curves.curved_terms(bent, pairs, latents, terms, names)
        x, has_partner = latents[k], {t: len(formula.variables_in([t])) > 1 for t in curved}
        del first  # its knots were those of the readings
        for values in curves.likely_values(x, error_variance(x)):
            first, spec = evaluate(
                formula.right, exact | measured | recorded | {x.name: values}, rows
            )
            if np.isfinite(first.sum()):
                break
        for j in (j for j, _ in bent if not np.isfinite(first[j]).all()):
            raise InputError(
                f"The term {names[j]!r} has no value at many of the true values that {x.name!r} "
                "is likely to have. Change the term, or shift the variable."
            )
        measured[x.name], evaluator = values, replace(evaluator, spec=spec)
        curve, partners = curves.separate(evaluator, has_partner, k, x, values, first)
        curves.check_separated(curve, partners, values, first, discrete, names)
    variables = exact | measured | recorded
    row_wise = RowWise.of(formula, spec, variables, first)

    straight = [(j, k) for j, k in pairs if j not in partners]
    products: Products = {}
    if discrete or any(j not in partners for j, _ in computed):
        base, slopes = _find_slopes(evaluator, latents, straight)
        products = _find_products(evaluator, latents, straight, base, slopes)
        found = Columns(names, None, base, slopes, products=products)
        _check_straight(found, latents, measured, first, discrete)
    else:  # every other latent stands alone, so no more evaluations are needed
        base, slopes = first[:, None], {(j, k): np.array(latents[k].scale) for j, k in straight}
        for j, k in straight:
            base[j] = latents[k].origin
    if curve:
        base[curve.columns] = 0
        slopes |= {(j, curve.latent): partner for j, partner in partners.items()}
    slopes = {pair: _collapsed(slopes[pair]) for pair in slopes}

    if rows > MANY_ROWS:
        gc.collect(1)  # formulaic leaves copies of columns in reference cycles
    intercept = next((j for j, term in terms.items() if term.degree == 0), None)
    levels = {n: c.categories for n, c in exact.items() if isinstance(c, pd.Categorical)}
    some = some_rows(rows, SAMPLE_ROWS)
    columns = replace(
        Columns(names, intercept, base, slopes, spec, levels),
        row_wise=row_wise,
        curve=curve,
        products=products,
        sample={name: variables[name][some] for name in formula.covariates},
    )
    return _with_splitters(columns, uses, evaluator.versions, len(measurement.classical))


def expand_new(formula: Formula, table: Table, measurement: Measurement, like: Columns) -> Columns:
    """Evaluate the fitted formula on new rows."""
    assert like.row_wise is not None
    like.row_wise.check()
    evaluator, curve = evaluator_on(formula, table, measurement, like), like.curve
    varying = [(j, k) for (j, k), s in like.slopes.items() if s.ndim and not like.is_curved(j)]
    base, slopes = _find_slopes(evaluator, measurement.latents, varying)
    if curve:
        base[curve.columns] = 0
        curve = replace(curve, variable=measurement.latents[curve.latent])
        slopes |= {(j, curve.latent): partner for j, partner in curve.partners(evaluator).items()}
    for name, values in zip(like.names, base[:, 0], strict=True):
        check_finite(f"The term {name!r}", values, table)
    return replace(like, base=base, slopes=like.slopes | slopes, split_by={}, curve=curve)


def evaluator_on(
    formula: Formula, table: Table, measurement: Measurement, like: Columns
) -> Evaluator:
    """The fitted formula on any rows."""
    exact = {
        name: _with_levels(table, name, like.levels[name])
        if name in like.levels
        else table.numbers(name)
        for name in _exact_names(formula, measurement)
    }
    versions = _versions(formula, exact, measurement.discrete, len(table))
    return Evaluator(like.spec, versions, len(table), evaluate_on_new)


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
    evaluator: Evaluator, latents: list[Latent], pairs: list[Pair]
) -> tuple[np.ndarray, Slopes]:
    base = _stepped(evaluator, latents)
    slopes: Slopes = {}
    for k in sorted({k for _, k in pairs}):
        moved, size = _stepped(evaluator, latents, k), _step(latents[k])
        with np.errstate(invalid="ignore"):
            slopes |= {(j, k): (moved[j] - base[j]) / size for j, i in pairs if i == k}
    return base, slopes


def _step(x: Latent) -> float:
    """On the inner scale. A short one would lose digits far from 0."""
    return 1 + np.abs(x.origin).max() / x.scale


def _stepped(evaluator: Evaluator, latents: list[Latent], *moved: int) -> np.ndarray:
    """The columns with the latents at their origin, or for those `moved` a step beyond it."""
    steps = (np.full(evaluator.rows, _step(x) * (k in moved)) for k, x in enumerate(latents))
    return evaluator({x.name: x.true_value(step) for x, step in zip(latents, steps, strict=True)})


def _find_products(
    evaluator: Evaluator, latents: list[Latent], pairs: list[Pair], base: np.ndarray, slopes: Slopes
) -> Products:
    found = {}
    for j, k, other in [
        (j, k, other) for j, k in pairs for i, other in pairs if i == j and k < other
    ]:
        first, second = _step(latents[k]), _step(latents[other])
        both = _stepped(evaluator, latents, k, other)[j]
        additive = base[j] + first * slopes[j, k] + second * slopes[j, other]
        if not curves.agree(additive, both):
            found[j, k, other] = float((both - additive).mean() / first / second)
    return found


def _check_straight(
    columns: Columns,
    latents: list[Latent],
    measured: Mapping[str, np.ndarray],
    first: np.ndarray,
    discrete: Discrete | None,
) -> None:
    """They must give `first`, which is what the formula itself gave at the measured values."""
    inner = [x.inner(np.log(measured[x.name]) if x.is_log else measured[x.name]) for x in latents]
    with np.errstate(invalid="ignore"):
        expected = curves.on_record(columns.at(inner), discrete)
        for j in sorted({j for j, _ in columns.slopes}):
            if not curves.agree(expected[j], first[j]):
                involved = [latents[k].name for i, k in columns.slopes if i == j]
                raise curves.not_separable(columns.names[j], involved)


def _refuse_noisy_factors(formula: Formula, latents: list[Latent]) -> None:
    """Before they are evaluated, which would make a level of every value."""
    for expression, factor in formula.factors.items():
        noisy = [x.name for x in latents if x.name in factor.variables]
        if noisy and expression.startswith("C(") and not expression.startswith("C(groups("):
            raise InputError(
                f"The term {restore(expression)!r} makes a factor of the noisy {noisy[0]!r}. Write "
                f"groups({noisy[0]}, 4) for equal groups, or I({noisy[0]} > 140) for each cut."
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
