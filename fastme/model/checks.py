"""Refuse a model that the data can't identify or rule out, and warn where they strain it."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from fastme.data.measurement import Latent
from fastme.data.table import name_rows
from fastme.errors.base import Known, Reliability, Replicates, Validation
from fastme.errors.misclassified import check_record
from fastme.errors.replicates import check_replicates
from fastme.exceptions import InputError, RuledOutError
from fastme.families import Gaussian
from fastme.families.limit_checks import check_limits
from fastme.model.dataset import Design
from fastme.model.rough import RoughOutcome
from fastme.numerics.evidence import CLEAR, VERY_CLEAR, WITHIN_ERROR, deviate
from fastme.numerics.least_squares import independent, regress, triangular_factor

CHECK_UNITS = "Check its units, and that it isn't a variance given as an sd or the other way round."


def check_design(design: Design, z: list[np.ndarray], readings: list[np.ndarray]) -> list[str]:
    """Raise, or return the warnings. `z` has the exact columns as recorded.

    `readings` has each latent's mean reading, with its gaps filled in.
    """
    warnings = list(design.warnings)
    if isinstance(family := design.family, Gaussian) and design.y.censoring is not None:
        flags = {1: family.less_than, -1: family.greater_than}
        named = {side: flag for side, flag in flags.items() if flag}
        warnings += check_limits(design.y.values, design.y.censoring, named, [*z, *readings])
    for latent in design.measurement.classical:
        warnings += _check_coverage(latent, z)
        if isinstance(latent.design, Replicates):
            warnings += check_replicates(latent, latent.design)
        elif isinstance(latent.design, Known | Reliability):
            warnings += _check_spread(design, latent, z)
    warnings += _check_joint_spread(design, z)
    warnings += _check_outcome_spread(design)
    warnings += _check_berkson_spread(design)
    if binary := design.measurement.binary:
        warnings += check_record(design, binary)
    return warnings


def check_residual(design: Design, rough: RoughOutcome) -> None:
    """Without any scatter on a row, its likelihood is infinite or zero."""
    family, measurement = design.family, design.measurement
    if not isinstance(family, Gaussian) or family.sigma:
        return
    is_exact = np.broadcast_to(measurement.covariance(measurement.noisy_outcome) == 0, design.rows)
    for x in measurement.latents:
        is_exact = is_exact & _is_exact(design, x)
    if family.sigma == 0 and is_exact.any():
        raise InputError(
            "With sigma=0 every row needs an error on some axis, and there is none at "
            f"{name_rows(design.labels, is_exact)}. Give the error bars, or let sigma be fitted."
        )
    if is_exact.all() and rough.fit.residual_sd < 1e-12:
        raise InputError(
            f"The outcome {design.y.name!r} is an exact linear function of the covariates, so "
            "there is no scatter to model. Check that none of them was computed from it."
        )


def stated_variance(design: Design, latent: Latent) -> np.ndarray:
    """The least error variance that the user allows, in the data's units."""
    if isinstance(latent.design, Reliability):
        return np.array((1 - latent.design.highest) * latent.scale**2)
    return design.measurement.covariance(latent.name)


def _is_exact(design: Design, latent: Latent) -> np.ndarray:
    """The rows on which the true value is known."""
    how = latent.design
    if isinstance(how, Replicates) or (isinstance(how, Reliability) and how.between):
        return np.array(False)
    has_no_error = stated_variance(design, latent) == 0
    return has_no_error & ~np.isnan(latent.readings[0]) if len(latent.readings) else has_no_error


def _residuals(targets: list[np.ndarray], z: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """A root of the cross-products of the targets' residuals on z."""
    factor = triangular_factor([*z, *targets], rows)
    predictors, values = factor[:, : len(z)], factor[:, len(z) :]
    return values - predictors @ regress(predictors, values)


def _check_coverage(latent: Latent, z: list[np.ndarray]) -> Iterator[str]:
    """The measured rows must show how the variable depends on z, to fill in the others."""
    is_missing = np.isnan(latent.readings).all(axis=0)
    if not is_missing.any():
        return
    rows = np.flatnonzero(~is_missing)
    if len(rows) <= len(z):
        columns = "its proxy and the" if isinstance(latent.design, Validation) else "the"
        raise InputError(
            f"{latent.name!r} is measured on only {len(rows)} rows, too few to relate it to "
            f"{columns} exact covariates. Measure at least {len(z) + 1}, or use fewer covariates."
        )
    if len(independent(triangular_factor(z, rows), np.full(len(z), 1e-9))) < len(z):
        yield (
            f"{latent.name!r} is measured on no row of some level of the exact covariates. Its "
            "mean there, and so that level's coefficients, rest on the priors. Merge that level "
            "with another, or drop its rows."
        )


def _check_spread(design: Design, latent: Latent, z: list[np.ndarray]) -> Iterator[str]:
    """The measurements must vary, given z, by more than their error alone would make them."""
    w, variance = latent.readings[0] - latent.centre, stated_variance(design, latent)
    rows = np.flatnonzero(~np.isnan(w) & (variance > 0))
    if (dof := len(rows) - len(z)) < 1:
        return
    weight = 1 / np.sqrt(np.where(variance > 0, variance, 1))
    columns = [column * weight for column in z] if variance.ndim else z
    ratio = float(np.sum(_residuals([w * weight], columns, rows) ** 2)) / dof
    given = " given the exact covariates" if len(z) > 1 else ""
    comparison = (
        f"The stated error variance of {latent.name!r} is {1 / max(ratio, 1e-300):.3g} times the "
        f"whole variance of its measurements{given}"
    )
    remedy = CHECK_UNITS
    if isinstance(latent.design, Reliability):
        explained = max(1 - ratio * (1 - latent.design.highest), 0)
        remedy = (
            f"Check the reliability, which must be above the {explained:.2f} that they explain."
        )
        remedy = remedy if given else "Check the reliability."
    if deviate(ratio, dof) < -CLEAR:
        raise RuledOutError(f"{comparison}, which the data rule out. {remedy}")
    has_exact_rows = len(rows) < np.count_nonzero(~np.isnan(w))
    if deviate(ratio, dof) < WITHIN_ERROR and not has_exact_rows:
        yield f"{comparison}: it may be all noise, and its slope then rests on the priors. {remedy}"


def _check_outcome_spread(design: Design) -> Iterator[str]:
    """Error bars on the outcome that are too long bias nothing, so they only warn."""
    name, outcome = design.measurement.noisy_outcome, design.y
    if name is None or outcome.kernel_of_row is not None:
        return
    variance = np.broadcast_to(design.measurement.covariance(name), design.rows)
    has_bar = variance > 0
    if (dof := int(has_bar.sum()) - 1) < 1:
        return
    y, weight = outcome.values[has_bar], 1 / variance[has_bar]
    ratio = float(weight @ (y - np.average(y, weights=weight)) ** 2) / dof
    if deviate(ratio, dof) < -VERY_CLEAR:
        yield (
            f"The stated error variance of {name!r} is {1 / max(ratio, 1e-300):.3g} times the "
            f"whole variance of its measurements, so the intervals are too wide. {CHECK_UNITS}"
        )


def _check_joint_spread(design: Design, z: list[np.ndarray]) -> Iterator[str]:
    """Every combination of the measurements and an exact outcome must vary by its error too."""
    measurement, outcome = design.measurement, design.y
    latents = [
        x
        for x in measurement.classical
        if isinstance(x.design, Known | Reliability) and not stated_variance(design, x).ndim
    ]
    has_outcome = outcome.kernels == ("gaussian",) and not measurement.noisy_outcome
    if len(latents) + has_outcome < 2:
        return
    targets = [(x.readings[0] - x.centre) / x.scale for x in latents]
    if has_outcome:
        targets.append(outcome.columns[0])
    rows = np.flatnonzero(~np.any([np.isnan(target) for target in targets], axis=0))
    if (dof := len(rows) - len(z) - len(targets) + 1) < 1:
        return
    error = np.zeros((len(targets), len(targets)))
    for j, a in enumerate(latents):
        for k, b in enumerate(latents):
            entry = stated_variance(design, a) if j == k else measurement.covariance(a.name, b.name)
            error[j, k] = entry.mean() / a.scale / b.scale
    if not error.any():
        return
    root = _residuals(targets, z, rows)
    observed = root.T @ root / dof + 1e-14 * np.eye(len(error))
    excess = np.linalg.eigvals(np.linalg.solve(observed, error)).real.max()
    evidence = -deviate(1 / excess, dof) - math.log(len(latents))
    names = " and ".join(repr(x.name) for x in latents)
    partner = f"the outcome {outcome.name!r}" if has_outcome else "each other"
    if evidence > VERY_CLEAR:
        raise RuledOutError(
            f"The data rule out the stated error of {names}: the measurements follow {partner} too "
            f"closely. The error variance can be at most {1 / excess:.2g} times what was stated, "
            "so check it, or the reliability."
        )
    if evidence > WITHIN_ERROR / 2:
        yield (
            f"The stated error of {names} is {excess:.3g} times what the measurements leave room "
            f"for, given how closely they follow {partner}. That is within sampling error, but "
            "it presses the fit against its bound: check the error, or the reliability."
        )


def _check_berkson_spread(design: Design) -> Iterator[str]:
    """Least squares is unbiased here, so its slope times the error must fit in its residual."""
    measurement, columns, outcome = design.measurement, design.columns, design.y
    if outcome.kernels != ("gaussian",) or measurement.classical or measurement.binary:
        return
    if not measurement.berkson or (dof := design.rows - len(columns.names)) < 1:
        return
    y = outcome.values - (0 if design.offset is None else design.offset)
    factor = triangular_factor([*columns.base[:, 0], y])
    inverse = regress(factor[:, :-1], np.eye(len(factor)))
    beta = inverse @ factor[:, -1]
    sd = float(np.linalg.norm(factor[:, -1] - factor[:, :-1] @ beta)) / math.sqrt(dof)
    added = np.zeros((len(beta), len(beta)))  # the errors add a variance of beta' added beta
    for ((i, k), a), ((j, other), b) in product(columns.slopes.items(), repeat=2):
        if k == other:
            x = measurement.berkson[k]
            added[i, j] += np.mean(a * b * measurement.covariance(x.name)) / x.scale**2
    if (implied := math.sqrt(max(beta @ added @ beta, 0))) <= sd:
        return
    error = sd * math.hypot(np.linalg.norm(beta @ added @ inverse) / implied, (2 * dof) ** -0.5)
    names = " and ".join(repr(x.name) for x in measurement.berkson)
    comparison = (
        f"The Berkson error of {names} would scatter {outcome.name!r} by an sd of {implied:.3g}, "
        f"but its whole residual sd is {sd:.3g}"
    )
    if implied - sd > VERY_CLEAR * error:
        raise RuledOutError(f"{comparison}, so the data rule it out. {CHECK_UNITS}")
    if implied - sd > WITHIN_ERROR / 2 * error:
        yield f"{comparison}, which presses the slope towards 0. {CHECK_UNITS}"
