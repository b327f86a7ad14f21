"""The parameters of the noisy covariates' true values."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from fastme.data.columns import is_same_in_all
from fastme.data.measurement import Discrete, Latent
from fastme.model.coefficients import AT_MEANS, WIDTH
from fastme.model.rough import Groundwork
from fastme.model.strata import Strata
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value, dot, exp, total
from fastme.parameters.transforms import HALF_NORMAL, Covariance, Parameter, Parameters

# On the log odds of a misclassified covariate. A wider prior favours a prevalence near 0 or 1,
# where uncertain rates explain the records alone and the covariate's slope can be anything.
PREVALENCE_WIDTH = 1.25
RARE = 0.001  # the least share on which that prior is centred

# A mixture's components are kept from no width and no weight, where they would be unidentified.
COMPONENT_MEAN = Prior("norm", scale=1.5)
COMPONENT_SD = Prior("lognorm", scale=0.6, shapes=(0.7,))
COMPONENT_CONCENTRATION = 3.0


@dataclass(frozen=True)
class Exposure:
    """x given z: a mixture of normals with common slopes, and a covariance for each stratum."""

    intercepts: list[list[Parameter]]  # [latent][component]
    slopes: list[list[Value]]  # [latent][column of z, after the first]
    covariances: list[list[Covariance]]  # [component][stratum]
    log_weights: list[Value]

    def coefficients(self, component: int, latent: int) -> list[Value]:
        return [self.intercepts[latent][component].value, *self.slopes[latent]]


def add_exposure(
    parameters: Parameters, ground: Groundwork, true_variances: list[float], components: int
) -> Exposure:
    latents, is_mixture = ground.dataset.measurement.classical, components > 1
    marks = list(range(components)) if is_mixture else [None]
    intercepts, slopes, covariances = [], [], []
    if (summed := ground.dataset.summed) and summed.latent < len(latents):
        latents[summed.latent] = replace(
            latents[summed.latent], centre=summed.centre, scale=summed.scale
        )
    for x, rough, variance in zip(latents, ground.exposures, true_variances, strict=True):
        places = np.linspace(-0.8, 0.8, components) * math.sqrt(variance) * is_mixture
        default = COMPONENT_MEAN if is_mixture else Prior("norm", scale=WIDTH)
        add = partial(
            parameters.real, f"{x.name} ~ Intercept", default, unit=x.scale, origin=x.centre
        )
        starts = zip(marks, rough.coefficients[0] + places, strict=True)
        intercepts.append([add(start, default_words=AT_MEANS, component=c) for c, start in starts])
        on_z = dict(enumerate(rough.coefficients[1:]))
        if x.once is not None:
            on_z = {j: start for j, start in on_z.items() if j + 1 in ground.steady}
        slopes.append(_add_slopes(parameters, ground, intercepts[-1], WIDTH, on_z))
    for c in marks:
        add = partial(parameters.positive, default=COMPONENT_SD if is_mixture else HALF_NORMAL)
        of_strata = []
        for given in ground.strata.labels:
            sds = [
                add(f"sd({x.name}{given})", math.sqrt(v / components), unit=x.scale, component=c)
                for x, v in zip(latents, true_variances, strict=True)
            ]
            names = pair_names("corr", latents, given)
            of_strata.append(parameters.covariance(sds, names, component=c))
        covariances.append(of_strata)
    weights = parameters.log_weights(components, COMPONENT_CONCENTRATION) if is_mixture else [0.0]
    return Exposure(intercepts, slopes, covariances, [*weights])


def add_prevalence(
    parameters: Parameters, ground: Groundwork, variable: Discrete
) -> list[list[Value]]:
    """For each level after the first, the coefficients on z of its log odds against the first."""
    best = variable.best()
    best = best[~np.isnan(best)]
    shares = {
        label: np.clip(np.mean(best == k), RARE, 1 - RARE) for k, label in variable.labels.items()
    }
    first = max(1 - sum(shares.values()), RARE)
    on_z = {j: 0.0 for j, versions in enumerate(ground.z[1:]) if is_same_in_all(versions)}
    found = []
    for label, share in shares.items():
        centre = math.log(share / first)
        default = Prior("norm", centre, PREVALENCE_WIDTH)
        intercept = parameters.real(f"{label} ~ Intercept", default, centre, default_words=AT_MEANS)
        slopes = _add_slopes(parameters, ground, [intercept], PREVALENCE_WIDTH, on_z)
        found.append([intercept.value, *slopes])
    return found


def true_variance(exposure: Exposure, k: int, strata: Strata, z_factor: np.ndarray) -> Value:
    """The variance of latent k over all rows. `z_factor` is a root of the covariance of z."""
    weights = [exp(log_weight) for log_weight in exposure.log_weights]
    means = [intercept.value for intercept in exposure.intercepts[k]]
    mean = total(weight * m for weight, m in zip(weights, means, strict=True))
    parts = [dot(row, exposure.slopes[k]) for row in z_factor.tolist()]
    variance = total(part * part for part in parts)
    for weight, m, covariances in zip(weights, means, exposure.covariances, strict=True):
        sds = [covariance.sds[k].value for covariance in covariances]
        within = total(share * sd * sd for share, sd in zip(strata.shares, sds, strict=True))
        variance += weight * (within + (m - mean) * (m - mean)) if len(weights) > 1 else within
    return variance


def _add_slopes(
    parameters: Parameters,
    ground: Groundwork,
    intercepts: list[Parameter],
    width: float,
    starts: dict[int, float],
) -> list[Value]:
    """On the keyed columns of z, counted after the ones. The intercepts are then uncentred."""
    basis, slopes = ground.basis, {}
    name, units = intercepts[0].name.removesuffix("Intercept"), intercepts[0].unit / basis.sds
    for j, start in starts.items():
        if j != ground.unrelated:
            prior = Prior("norm", scale=width / basis.partial[j])
            slopes[j] = parameters.real(name + basis.names[j], prior, start, unit=units[j])
    correction = dot(-basis.means[list(slopes)], [slope.reported for slope in slopes.values()])
    for intercept in intercepts:
        intercept.correction = correction
    return [slopes[j].value if j in slopes else 0.0 for j in range(len(basis.keys))]


def pair_names(word: str, latents: list[Latent], given: str) -> dict[tuple[int, int], str]:
    pairs = combinations(range(len(latents)), 2)
    return {(j, k): f"{word}({latents[k].name}, {latents[j].name}{given})" for k, j in pairs}
