"""The coefficients of the formula, and their default priors."""

from functools import partial

import numpy as np

from fastme.families.links import IDENTITY
from fastme.model.levels import pool_levels
from fastme.model.rough import Groundwork
from fastme.parameters.priors import Prior
from fastme.parameters.transforms import Parameter, Parameters

WIDTH = 2.5  # of a default normal prior, on the inner scale
# As a noisy log odds ratio grows, the likelihood levels off instead of falling, so under the usual
# normal prior a small sample's intervals would cover too seldom.
NOISY_LOG_ODDS_WIDTH, NOISY_LOG_ODDS_DOF = 1.25, 7.0
AT_MEANS = "{} at the covariates' means"


def add_coefficients(parameters: Parameters, ground: Groundwork) -> dict[int, Parameter]:
    """From each of the formula's columns that has a coefficient to that parameter."""
    dataset, rough = ground.dataset, ground.outcome
    coefficients, outcome, stretches = {}, dataset.y, _stretches(ground)
    for j, name in enumerate(dataset.columns.names):
        centre, unit = rough.prior_centre[j], stretches[j] * rough.fit.spread / rough.partial[j]
        default = slope_prior(ground, dataset.columns.is_noisy(j), centre, unit)
        add = partial(parameters.real, name, default, rough.start[j])
        if j != dataset.columns.intercept:
            coefficients[j] = add(unit=outcome.scale / rough.scales[j])
        elif not dataset.family.has_baseline:
            coefficients[j] = add(unit=outcome.scale, origin=outcome.centre, default_words=AT_MEANS)
    pool_levels(parameters, ground, coefficients)
    return coefficients


def slope_prior(ground: Groundwork, is_noisy: bool, centre: float, unit: float) -> Prior:
    if is_noisy and ground.dataset.family.link.latent_variance:
        return Prior("t", centre, NOISY_LOG_ODDS_WIDTH * unit, (NOISY_LOG_ODDS_DOF,))
    return Prior("norm", centre, WIDTH * unit)


def _stretches(ground: Groundwork) -> np.ndarray:
    """On each prior: an ordinary effect across a long-tailed column's bulk is huge per sd."""
    if ground.dataset.family.link is IDENTITY:  # the outcome's own sd bounds every slope
        return np.ones(len(ground.outcome.means))
    stretches = ground.outcome.bulk[1].copy()
    intercept = ground.dataset.columns.intercept
    if (within := ground.dataset.y.within) is not None:
        stretches[np.arange(len(stretches)) != intercept] /= within
    if intercept is not None:
        stretches[intercept] = ground.outcome.level_stretch
    return stretches
