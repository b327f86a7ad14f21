"""Coordinates for an error variance that the data say little or nothing about.

The data then fix the regression of y on the measurement w, and the variance of w given z. The true
slope, the variance of x and the error variance slide along a thin curved ridge. So sample what is
fixed, with the error variance as a fraction of the most that it leaves room for, and convert.

A slope that may be 0 makes a funnel of that: as the reliability falls, the true slope's prior pins
the measured one ever closer to 0. There the conversion levels off, at a floor on the reliability.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fastme.families.links import IDENTITY
from fastme.model.rough import Groundwork
from fastme.model.unknowns import Exposure
from fastme.parameters.tape import Value, dot, eliminate, log, maximum, sqrt, total
from fastme.parameters.transforms import Parameter


@dataclass(frozen=True)
class Regression:
    """The outcome's parameters and the true covariates', which attenuation touches."""

    ground: Groundwork
    coefficients: dict[int, Parameter]  # by the formula's column
    own: list[Parameter]  # the family's
    exposure: Exposure

    @property
    def slopes(self) -> np.ndarray:
        """(column, classical latent, z); the first of z gives the mean slope."""
        return self.ground.straight_slopes[:, : len(self.exposure.slopes)]


def remove_error(
    model: Regression, k: int, draw_variance: Callable[[Value], Value], floor: float = 0.0
) -> Value:
    """Turn parameters that describe latent k's measurement into ones that describe its truth.

    `draw_variance` makes the error variance, given the most that it can be; it is returned.
    With a `floor`, the slope stops growing at about that reliability, and doesn't bound the error.
    """
    link, involves = model.ground.dataset.family.link, np.asarray(model.slopes.any(axis=2))
    has_sigma = link is IDENTITY and model.own and not model.ground.dataset.clusters
    sigma = model.own[0] if has_sigma else None
    matrices = [covariance.matrix() for covariance in model.exposure.covariances[0]]
    pooled = [
        [dot(model.ground.strata.shares, entries) for entries in zip(*rows, strict=True)]
        for rows in zip(*matrices, strict=True)
    ]
    precision, tightest = eliminate(pooled)[0][k], _tightest(model.exposure, k)

    own = [j for j in model.coefficients if involves[j, k] and involves[j].sum() == 1]
    slope = total(model.slopes[j, k, 0] * model.coefficients[j].value for j in own)
    noise = sigma.value * sigma.value if sigma else link.latent_variance
    noise = None if floor else noise
    error = draw_variance(1 / (tightest if noise is None else tightest + slope * slope / noise))

    reliability = 1 - error * precision[k]  # given the other covariates
    growth = 1 / reliability
    if floor:
        growth = sqrt((1 + floor**2) / (reliability * reliability + floor**2))
        if sigma:  # it shares the scatter with the slope, in any proportion
            ratio = growth * slope / sigma.value
            share = 1 / sqrt(1 + error * reliability * ratio * ratio)
            sigma.move(sigma.value * share, log(share))
            growth *= share
    true_slope = growth * slope
    blur = error * reliability * true_slope * true_slope  # the variance that the error adds to eta
    changes = {j: (growth - 1) * model.coefficients[j].value for j in own}
    for other in range(len(pooled)):  # correlated latents had taken over some of the slope
        alone = involves[:, other] & (involves.sum(axis=1) == 1)
        j = int(np.argmax(alone * np.abs(model.slopes[:, other, 0])))
        if other != k and alone[j] and model.slopes[j, other, 0]:
            changes[j] = precision[other] * error * true_slope / model.slopes[j, other, 0]
    changes |= _compensation(model, changes, -blur / 2 if link.noise_raises_mean else 0.0)
    for j, change in changes.items():
        model.coefficients[j].move(
            model.coefficients[j].value + change, log(growth) if j in own else 0.0
        )

    if noise is not None:
        shrink = sqrt(1 - blur / noise)
        if sigma:
            sigma.move(sigma.value * shrink, -log(shrink))
        else:  # noise in a latent-variable model flattens every coefficient alike
            for j, p in model.coefficients.items():
                p.move(p.value / shrink, -log(shrink) * (3 if j in own[:1] else 1))
    _narrow(model.exposure, k, error)
    return error


def remove_from_spread(
    exposure: Exposure, k: int, draw_variance: Callable[[Value], Value]
) -> Value:
    """The same where a proxy fixes the slope, and the data fix only the sum of two variances."""
    error = draw_variance(1 / _tightest(exposure, k))
    _narrow(exposure, k, error)
    return error


def _tightest(exposure: Exposure, k: int) -> Value:
    """The greatest precision of latent k given the others, in any stratum."""
    return reduce(maximum, (eliminate(c.matrix())[0][k][k] for c in exposure.covariances[0]))


def _narrow(exposure: Exposure, k: int, error: Value) -> None:
    for covariance in exposure.covariances[0]:
        sd = covariance.sds[k]
        shrink = sqrt(1 - error / (sd.value * sd.value))
        sd.move(sd.value * shrink, -log(shrink))
        for pair, correlation in covariance.correlations.items():
            if k in pair:
                correlation.move(correlation.value / shrink, -log(shrink))


def _compensation(model: Regression, changes: dict[int, Value], level: Value) -> dict[int, Value]:
    """The changes in the exact columns' coefficients that preserve the mean of eta given z."""
    latents = range(len(model.exposure.slopes))
    slopes = [
        total(model.slopes[j, k, 0] * change for j, change in changes.items()) for k in latents
    ]
    exposures = [model.exposure.coefficients(0, k) for k in latents]

    def drift(z: int) -> Value:
        direct = total(model.ground.bases[j, z] * change for j, change in changes.items())
        return direct + dot(slopes, [row[z] for row in exposures])

    found = {}
    for j in model.coefficients:
        z = np.flatnonzero(model.ground.bases[j, 1:]) + 1
        if j == model.ground.dataset.columns.intercept:
            found[j] = level - drift(0)
        elif not model.slopes[j].any() and len(z) == 1:
            found[j] = -drift(z[0]) / model.ground.bases[j, z[0]]
    return found
