"""Evaluate the right side of a formula into `Columns`, on the fitted rows or on new ones."""

import gc
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastme.data import separation, straight
from fastme.data.aliases import restore
from fastme.data.columns import Columns, Products
from fastme.data.containers import Column
from fastme.data.curves import Curve
from fastme.data.evaluation import (
    check_finite,
    check_size,
    evaluate,
    evaluate_on_new,
    frame_columns,
    with_levels,
)
from fastme.data.evaluator import Evaluator
from fastme.data.formula import Formula, check_width
from fastme.data.measurement import Discrete, Latent, Measurement
from fastme.data.row_wise import RowWise
from fastme.data.table import Table, distinct
from fastme.exceptions import InputError
from fastme.numerics.rows import some_rows

MANY_ROWS, SAMPLE_ROWS = 100_000, 5000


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
    curve: Curve | None = None
    partners: dict[int, np.ndarray] = {}
    if computed and (bent := separation.bent_pairs(evaluator, latents, measured, computed, first)):
        k, curved = separation.curved_terms(bent, pairs, latents, terms, names)
        x, has_partner = latents[k], {t: len(formula.variables_in([t])) > 1 for t in curved}
        del first  # its knots were those of the readings
        others = exact | measured | recorded
        measured[x.name], first, spec = _at_likely_values(formula, others, x, error_variance(x))
        evaluator = replace(evaluator, spec=spec)
        curve, partners = separation.separate(evaluator, has_partner, k, x, measured[x.name], first)
        separation.check_separated(curve, partners, measured[x.name], first, discrete, names)
    variables = exact | measured | recorded
    row_wise = RowWise.of(formula, spec, variables, first)

    affine = [(j, k) for j, k in pairs if j not in partners]
    products: Products = {}
    if discrete or any(j not in partners for j, _ in computed):
        base, slopes = straight.find_slopes(evaluator, latents, affine)
        products = straight.find_products(evaluator, latents, affine, base, slopes)
        found = Columns(names, None, base, slopes, products=products)
        straight.check(found, latents, measured, first, discrete)
    else:  # every other latent stands alone, so no more evaluations are needed
        base, slopes = first[:, None], {(j, k): np.array(latents[k].scale) for j, k in affine}
        for j, k in affine:
            base[j] = latents[k].origin
    if curve:
        del first
        base = _without(base, curve.columns)
        slopes |= {(j, curve.latent): partner for j, partner in partners.items()}
    slopes = {pair: _collapsed(slopes[pair]) for pair in slopes}

    _free_copies(rows)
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
    base, slopes = straight.find_slopes(evaluator, measurement.latents, varying)
    if curve:
        base = _without(base, curve.columns)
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
        name: with_levels(table, name, like.levels[name])
        if name in like.levels
        else table.numbers(name)
        for name in _exact_names(formula, measurement)
    }
    versions = _versions(formula, exact, measurement.discrete, len(table))
    return Evaluator(like.spec, versions, len(table), evaluate_on_new)


def _at_likely_values(
    formula: Formula, others: dict[str, Column], x: Latent, error_variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Any]:
    """Those values of x, the columns there, and the spec that has its knots from them."""
    for values in separation.likely_values(x, error_variance):
        _free_copies(len(values))
        found, spec = evaluate(formula.right, others | {x.name: values}, len(values))
        if np.isfinite(sums := found.sum(axis=1)).all():
            return values, found, spec
    raise InputError(
        f"The term {_column_names(spec)[np.isfinite(sums).argmin()]!r} has no value at many of the "
        f"true values that {x.name!r} is likely to have. Change the term, or shift the variable."
    )


def _without(base: np.ndarray, columns: list[int]) -> np.ndarray:
    """With those at 0. Memory that is never written takes no room."""
    found = np.zeros(base.shape)
    for j in set(range(len(base))).difference(columns):
        found[j] = base[j]
    return found


def _free_copies(rows: int) -> None:
    if rows > MANY_ROWS:
        gc.collect(1)  # formulaic leaves copies of columns in reference cycles


def _exact_names(formula: Formula, measurement: Measurement) -> list[str]:
    return [name for name in formula.covariates if name not in measurement.names]


def _column_names(spec: Any) -> list[str]:
    names = [restore(name) for name in spec.column_names]
    check_width(len(names))
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Two coefficients would be named {repeated!r}. Rename that column.")
    return names


def _without_gaps(latent: Latent) -> np.ndarray:
    """The measurements, filled in so that center(x) and scale(x) find their own mean and sd."""
    values = latent.mean_reading if len(latent.readings) else latent.naive
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    measured, count = values[~gaps], int(gaps.sum())
    steps = np.arange(count) - (count - 1) / 2
    steps /= steps.std() or 1.0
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
