"""Coordinates for an error variance that the data say little or nothing about.

The data then fix the regression of y on the measurement w, and the variance of w given z. The true
slope, the variance of x and the error variance slide along a thin curved ridge. So sample what is
fixed, with the error variance as a fraction of the most that it leaves room for, and convert.

A slope that may be 0 makes a funnel of that: as the reliability falls, the true slope's prior pins
the measured one ever closer to 0. There the conversion levels off, at a floor on the reliability.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastme.families import Family
from fastme.model.unknowns import Exposure
from fastme.parameters.tape import Value, dot, eliminate, log, maximum, sqrt, total
from fastme.parameters.transforms import Parameter


@dataclass(frozen=True)
class Regression:
    """The parameters that attenuation touches, and how the coefficients make up eta."""

    family: Family
    coefficients: dict[int, Parameter]
    intercept: int | None
    sigma: Parameter | None
    exposure: Exposure
    shares: list[float]  # of the strata
    on_z: np.ndarray  # (column, z): each scaled column's base
    mean_slopes: np.ndarray  # (column, latent)
    involves: np.ndarray  # (column, latent), boolean


def remove_error(
    model: Regression, k: int, draw_variance: Callable[[Value], Value], floor: float = 0.0
) -> Value:
    """Turn parameters that describe latent k's measurement into ones that describe its truth.

    `draw_variance` makes the error variance, given the most that it can be; it is returned.
    With a `floor`, the slope stops growing at about that reliability, and doesn't bound the error.
    """
    matrices = [covariance.matrix() for covariance in model.exposure.covariances[0]]
    pooled = [
        [dot(model.shares, entries) for entries in zip(*rows, strict=True)]
        for rows in zip(*matrices, strict=True)
    ]
    precision = eliminate(pooled)[0][k]
    tightest = precision[k]
    for matrix in matrices if len(matrices) > 1 else ():
        tightest = maximum(tightest, eliminate(matrix)[0][k][k])

    own = [j for j in model.coefficients if model.involves[j, k] and model.involves[j].sum() == 1]
    slope = total(model.mean_slopes[j, k] * model.coefficients[j].value for j in own)
    noise = model.sigma.value * model.sigma.value if model.sigma else model.family.latent_variance
    noise = None if floor else noise
    error = draw_variance(1 / (tightest if noise is None else tightest + slope * slope / noise))

    reliability = 1 - error * precision[k]  # given the other covariates
    growth = 1 / reliability
    if floor:
        growth = sqrt((1 + floor**2) / (reliability * reliability + floor**2))
        if sigma := model.sigma:  # it shares the scatter with the slope, in any proportion
            ratio = growth * slope / sigma.value
            share = 1 / sqrt(1 + error * reliability * ratio * ratio)
            sigma.move(sigma.value * share, log(share))
            growth *= share
    true_slope = growth * slope
    blur = error * reliability * true_slope * true_slope  # the variance that the error adds to eta
    changes = {j: (growth - 1) * model.coefficients[j].value for j in own}
    for other in range(len(pooled)):  # correlated latents had taken over some of the slope
        alone = model.involves[:, other] & (model.involves.sum(axis=1) == 1)
        j = int(np.argmax(alone * np.abs(model.mean_slopes[:, other])))
        if other != k and alone[j] and model.mean_slopes[j, other]:
            changes[j] = precision[other] * error * true_slope / model.mean_slopes[j, other]
    changes |= _compensation(model, changes, -blur / 2 if model.family.noise_raises_mean else 0.0)
    for j, change in changes.items():
        model.coefficients[j].move(
            model.coefficients[j].value + change, log(growth) if j in own else 0.0
        )

    if noise is not None:
        shrink = sqrt(1 - blur / noise)
        if model.sigma:
            model.sigma.move(model.sigma.value * shrink, -log(shrink))
        else:  # noise in a latent-variable model flattens every coefficient alike
            for j, p in model.coefficients.items():
                p.move(p.value / shrink, -log(shrink) * (3 if j in own[:1] else 1))
    for covariance in model.exposure.covariances[0]:
        sd = covariance.sds[k]
        shrink = sqrt(1 - error / (sd.value * sd.value))
        sd.move(sd.value * shrink, -log(shrink))
        for pair, correlation in covariance.correlations.items():
            if k in pair:
                correlation.move(correlation.value / shrink, -log(shrink))
    return error


def _compensation(model: Regression, changes: dict[int, Value], level: Value) -> dict[int, Value]:
    """The changes in the exact columns' coefficients that preserve the mean of eta given z."""
    latents = range(len(model.exposure.slopes))
    slopes = [
        total(model.mean_slopes[j, k] * change for j, change in changes.items()) for k in latents
    ]
    exposures = [model.exposure.coefficients(0, k) for k in latents]

    def drift(z: int) -> Value:
        direct = total(model.on_z[j, z] * change for j, change in changes.items())
        return direct + dot(slopes, [row[z] for row in exposures])

    found = {}
    for j in model.coefficients:
        z = np.flatnonzero(model.on_z[j, 1:]) + 1
        if j == model.intercept:
            found[j] = level - drift(0)
        elif not model.involves[j].any() and len(z) == 1:
            found[j] = -drift(z[0]) / model.on_z[j, z[0]]
    return found
