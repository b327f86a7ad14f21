"""Quick least squares on the measured values: for scales, starting values and identification."""

from dataclasses import dataclass

import numpy as np

from fastme.data.measurement import Latent, tamed
from fastme.exceptions import InputError
from fastme.families.base import RoughFit
from fastme.model.dataset import Design
from fastme.numerics.least_squares import (
    independent,
    partial_norms,
    regress,
    tolerance,
    triangle,
    triangular_factor,
)


@dataclass(frozen=True)
class RoughExposure:
    """A latent's mean reading regressed on z, on the inner scale."""

    coefficients: np.ndarray
    variance: float
    filled: np.ndarray  # the mean reading, with plausible values in the gaps


@dataclass(frozen=True)
class RoughOutcome:
    """Coefficients act on (column - mean) / scale; the means are 0 without an intercept."""

    is_centred: bool
    means: np.ndarray
    scales: np.ndarray
    partial: np.ndarray  # each scaled column's sd, given the others
    prior_centre: np.ndarray
    start: np.ndarray
    fit: RoughFit


def as_recorded(design: Design, values: np.ndarray) -> np.ndarray:
    """Of (version, row) values, the version that each row's own record points to."""
    binary = design.measurement.binary
    if binary is None:
        return values[..., 0, :]
    best = np.where(np.isnan(binary.truth), binary.record, binary.truth)
    return np.where(best == 1, values[..., 1, :], values[..., 0, :])


def rough_exposure(design: Design, latent: Latent, z: list[np.ndarray]) -> RoughExposure:
    variance = design.measurement.covariance(latent.name)
    w = (tamed(latent.mean_reading, variance) - latent.centre) / latent.scale
    gaps = np.isnan(w)
    factor = triangular_factor([*z, w], np.flatnonzero(~gaps) if gaps.any() else None)
    # A slight ridge, since the measured rows may be too few to fix every coefficient.
    ridged = np.vstack([factor, 1e-3 * np.eye(len(z), len(z) + 1)])
    coefficients = regress(ridged[:, :-1], ridged[:, -1])
    fitted = np.zeros(len(w))
    for coefficient, column in zip(coefficients, z, strict=True):
        fitted += coefficient * column
    residuals = (w - fitted)[~gaps]
    w[gaps] = fitted[gaps] + np.resize(residuals, gaps.sum())
    spread = residuals.var() if len(residuals) > 2 * len(z) else 1.0
    return RoughExposure(coefficients, max(float(spread), 1e-12), w)


def slope_evidence(design: Design, exposure: RoughExposure, z: list[np.ndarray]) -> float:
    """Roughly how many standard errors the outcome's slope on a measurement is from 0, given z."""
    factor = triangular_factor([*z, exposure.filled, design.y.values])
    predictors, targets = factor[:, :-2], factor[:, -2:]
    w, y = (targets - predictors @ regress(predictors, targets)).T
    return float(abs(w @ y) * np.sqrt(design.rows / max((w @ w) * (y @ y), 1e-300)))


def rough_outcome(design: Design, exposures: list[RoughExposure]) -> RoughOutcome:
    """Scale the formula's columns, and refuse any that add nothing."""
    columns, outcome, n = design.columns, design.y, design.rows
    latents = [exposure.filled for exposure in exposures] + [np.zeros(())] * len(
        design.measurement.berkson
    )
    x = as_recorded(design, columns.at(latents))
    is_centred = columns.intercept is not None or design.family.has_baseline
    others = [j for j in range(len(x)) if j != columns.intercept]
    if n < len(others) + is_centred:
        raise InputError(
            f"There are {len(others) + is_centred} coefficients and only {n} usable "
            f"row{'s' * (n > 1)}. Drop terms, or add rows."
        )
    singles = [j for j in others if _is_single_precision(x[j])]
    means = x.mean(axis=1) * is_centred
    x -= means[:, None]
    scales = np.sqrt(np.einsum("ij,ij->i", x, x) / n)
    for j in others:
        if not scales[j] > 1e-13 * abs(means[j]):
            raise InputError(
                f"The column {columns.names[j]!r} is constant on the rows used, so it has no "
                "coefficient to find. Drop it from the formula."
            )
    if columns.intercept is not None:
        scales[columns.intercept] = 1.0
    x /= scales[:, None]

    offset = 0.0 if design.offset is None else design.offset
    mean_offset = np.mean(offset)
    target, drop = np.broadcast_to(0.0, n), 0.0
    if design.family.is_linear:
        y = tamed(outcome.values - offset, design.measurement.covariance(outcome.name))
        target = (y + mean_offset - outcome.centre) / outcome.scale
    elif design.family.noise_raises_mean:
        # From slopes of 0, a few large counts lead to a false mode, where the error explains them.
        logs = np.log(outcome.values + 0.5) - (offset - mean_offset)
        drop = min(logs.mean() - outcome.level, 0.0)
        target = logs - logs.mean() + drop
    factor = triangular_factor([*(x[j] for j in others), np.broadcast_to(1.0, n), target])
    factor /= np.sqrt(n)
    predictors, ones, target = factor[:, :-2], factor[:, -2], factor[:, -1]
    _refuse_combinations(design, predictors, others, tolerance(means, scales)[others])
    _refuse_rounded_sums(design, predictors, others, singles, np.hypot(means, scales) / scales)

    partial, prior_centre, start = np.ones(len(x)), np.zeros(len(x)), np.zeros(len(x))
    spread = 1.0
    if others:
        partial[others] = partial_norms(predictors)
    if not is_centred:  # the columns themselves must reach the outcome's level
        level = (outcome.level + (outcome.centre - mean_offset) / outcome.scale) * ones
        prior_centre = regress(predictors, level)
        spread = max(1.0, float(np.linalg.norm(level - predictors @ prior_centre)))
        target = target + level
    start[others] = regress(predictors, target)
    residual_sd = float(np.linalg.norm(target - predictors @ start[others]))
    if columns.intercept is not None:
        prior_centre[columns.intercept] = outcome.level
        start[columns.intercept] = outcome.level + drop
    if n <= len(x):
        residual_sd = 1.0
    return RoughOutcome(
        is_centred,
        means,
        scales,
        partial,
        prior_centre,
        start,
        RoughFit(max(residual_sd, 1e-14), spread),
    )


def _is_single_precision(values: np.ndarray) -> bool:
    """Whether they were rounded to float32, as in most Stata and FITS files."""
    some = values[:: len(values) // 256 + 1]
    with np.errstate(over="ignore"):
        is_rounded = np.array_equal(some.astype(np.float32), some)
    return is_rounded and bool((some % 1).any() or np.abs(some).max() > 2**24)


def _refuse_rounded_sums(
    design: Design,
    predictors: np.ndarray,
    indices: list[int],
    singles: list[int],
    sizes: np.ndarray,
) -> None:
    """A float32 column that was computed from others differs from them by its rounding.

    Only the data's own columns count: a power of one is computed afresh, in full precision.
    """
    own = [j for j in indices if design.columns.names[j] in design.formula.covariates]
    if len(own) < 2 or set(own).isdisjoint(singles):
        return
    places = dict(zip(indices, predictors.T, strict=True))
    partial = partial_norms(np.column_stack([places[j] for j in own]))
    for j, unexplained in zip(own, partial, strict=True):
        if j in singles and unexplained < (rounding := 2.0**-23 * sizes[j]):
            order = [*(i for i in own if i != j), j]
            columns = triangle(np.column_stack([places[i] for i in order]))
            _refuse_combinations(design, columns, order, rounding * (np.array(order) == j))


def _refuse_combinations(
    design: Design, predictors: np.ndarray, indices: list[int], tolerances: np.ndarray
) -> None:
    kept = independent(predictors[: len(indices)], tolerances) if indices else []
    if len(kept) < len(indices):
        j = next(j for j in range(len(indices)) if j not in kept)
        weights = regress(predictors[:, :j], predictors[:, j])
        names = [design.columns.names[i] for i in indices]
        partners = ", ".join(repr(names[i]) for i in np.flatnonzero(np.abs(weights) > 1e-5)[:8])
        remedy = "Drop one of them."
        if design.family.has_baseline and design.columns.intercept is None:
            remedy += ' The baseline hazard acts as an intercept, so a factor needs no "0 +".'
        raise InputError(
            f"The column {names[j]!r} is an exact combination of {partners}, so their "
            f"coefficients can't be told apart. {remedy}"
        )
