"""Refuse a model that the data can't identify or rule out, and warn where they strain it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from fastme.data.measurement import Latent
from fastme.errors.base import design_of
from fastme.exceptions import InputError, RuledOutError
from fastme.model.cluster_checks import check_clusters
from fastme.model.levels import refuse_matched_sets
from fastme.model.rough import Groundwork
from fastme.numerics.evidence import VERY_CLEAR, WITHIN_ERROR, deviate
from fastme.numerics.least_squares import independent, residual_root, triangular_factor


def check_dataset(ground: Groundwork) -> list[str]:
    """Raise, or return the warnings."""
    dataset, measurement, z = ground.dataset, ground.dataset.measurement, ground.recorded
    warnings = list(dataset.warnings)
    for x in measurement.classical:
        seen = ground.seen(x.name)
        warnings += _check_coverage(seen.measurement.latent(x.name), seen.z)
    for name in filter(None, [*measurement.names, measurement.noisy_outcome]):
        warnings += design_of(dataset.errors, name).check(name, ground.seen(name))
    check_clusters(ground)
    warnings += _check_joint_spread(ground)
    refuse_matched_sets(ground)

    is_exact = np.broadcast_to(measurement.covariance(measurement.noisy_outcome) == 0, dataset.rows)
    for x, size in zip(measurement.latents, ground.sizes, strict=True):
        is_known = x.counts > 0 if x.columns else True
        is_exact = is_exact & (size.dof == math.inf) & (size.variance == 0) & is_known
    fit = replace(ground.outcome.fit, covariates=[*z, *(e.filled for e in ground.exposures)])
    return [*warnings, *dataset.family.check(dataset.y, fit, is_exact, dataset.labels)]


def _check_coverage(latent: Latent, z: list[np.ndarray]) -> Iterator[str]:
    """The measured rows must show how the variable depends on z, to fill in the others."""
    is_missing = np.isnan(latent.readings).all(axis=0)
    if not is_missing.any():
        return
    rows = np.flatnonzero(~is_missing)
    if len(rows) <= len(z):
        columns = "its proxy and the" if latent.proxy else "the"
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


def _check_joint_spread(ground: Groundwork) -> Iterator[str]:
    """Every combination of the measurements and an exact outcome must vary by its error too."""
    measurement, outcome, z = ground.dataset.measurement, ground.dataset.y, ground.recorded
    sizes = zip(measurement.classical, ground.sizes, strict=False)
    stated = {
        x.name: s.variance
        for x, s in sizes
        if s.is_stated and x.once is None and not (s.variance.ndim or x.oddity)
    }
    latents = [measurement.latent(name) for name in stated]
    has_outcome = outcome.is_normal and not measurement.noisy_outcome
    if len(latents) + has_outcome < 2:
        return
    targets = [x.inner(x.readings[0]) for x in latents]
    if has_outcome:
        targets.append(outcome.columns[0])
    rows = np.flatnonzero(~np.any([np.isnan(target) for target in targets], axis=0))
    if (dof := len(rows) - len(z) - len(targets) + 1) < 1:
        return
    error = np.zeros((len(targets), len(targets)))
    for (j, a), (k, b) in product(enumerate(latents), repeat=2):
        entry = stated[a.name] if j == k else measurement.covariance(a.name, b.name)
        error[j, k] = entry.mean() / a.scale / b.scale
    if not error.any():
        return
    root = residual_root(targets, z, rows)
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
