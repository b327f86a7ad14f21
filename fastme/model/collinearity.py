"""Refuse a column of the formula that the others already make up."""

import numpy as np

from fastme.exceptions import InputError
from fastme.model.dataset import Dataset
from fastme.numerics.least_squares import independent, partial_norms, regress, triangle


def is_single_precision(values: np.ndarray) -> bool:
    """Whether they were rounded to float32, as in most Stata and FITS files."""
    some = values[:: len(values) // 256 + 1]
    with np.errstate(over="ignore"):
        is_rounded = np.array_equal(some.astype(np.float32), some)
    return is_rounded and bool((some % 1).any() or np.abs(some).max() > 2**24)


def refuse_rounded_sums(
    dataset: Dataset,
    predictors: np.ndarray,
    indices: list[int],
    singles: list[int],
    sizes: np.ndarray,
) -> None:
    """A float32 column that was computed from others differs from them by its rounding.

    Only the data's own columns count: a power of one is computed afresh, in full precision.
    """
    own = [j for j in indices if dataset.columns.names[j] in dataset.formula.covariates]
    if len(own) < 2 or set(own).isdisjoint(singles):
        return
    places = dict(zip(indices, predictors.T, strict=True))
    partial = partial_norms(np.column_stack([places[j] for j in own]))
    for j, unexplained in zip(own, partial, strict=True):
        if j in singles and unexplained < (rounding := 2.0**-23 * sizes[j]):
            order = [*(i for i in own if i != j), j]
            columns = triangle(np.column_stack([places[i] for i in order]))
            refuse_combinations(dataset, columns, order, rounding * (np.array(order) == j))


def refuse_combinations(
    dataset: Dataset, predictors: np.ndarray, indices: list[int], tolerances: np.ndarray
) -> None:
    kept = independent(predictors[: len(indices)], tolerances) if indices else []
    if len(kept) < len(indices):
        j = next(j for j in range(len(indices)) if j not in kept)
        weights = regress(predictors[:, :j], predictors[:, j])
        names = [dataset.columns.names[i] for i in indices]
        partners = ", ".join(repr(names[i]) for i in np.flatnonzero(np.abs(weights) > 1e-5)[:8])
        remedy = "Drop one of them."
        if dataset.family.has_baseline and dataset.columns.intercept is None:
            remedy += ' The baseline hazard acts as an intercept, so a factor needs no "0 +".'
        raise InputError(
            f"The column {names[j]!r} is an exact combination of {partners}, so their "
            f"coefficients can't be told apart. {remedy}"
        )
