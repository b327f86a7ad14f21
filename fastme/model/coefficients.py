"""The coefficients of the formula, and their default priors."""

from functools import partial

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
    coefficients, outcome = {}, dataset.y
    for j, name in enumerate(dataset.columns.names):
        centre, unit = rough.prior_centre[j], rough.fit.spread / rough.partial[j]
        default = Prior("norm", centre, WIDTH * unit)
        if dataset.family.link.latent_variance and dataset.columns.is_noisy(j):
            default = Prior("t", centre, NOISY_LOG_ODDS_WIDTH * unit, (NOISY_LOG_ODDS_DOF,))
        add = partial(parameters.real, name, default, rough.start[j])
        if j != dataset.columns.intercept:
            coefficients[j] = add(unit=outcome.scale / rough.scales[j])
        elif not dataset.family.has_baseline:
            coefficients[j] = add(unit=outcome.scale, origin=outcome.centre, default_words=AT_MEANS)
    return coefficients
