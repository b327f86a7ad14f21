"""The parameters of each part of the model: outcome, exposure, replicate errors and record."""

import math
from dataclasses import dataclass, field
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np

from fastme.data.measurement import Binary, Latent
from fastme.errors.base import Replicates
from fastme.model.basis import Basis
from fastme.model.dataset import Design
from fastme.model.rough import RoughExposure, RoughOutcome
from fastme.model.strata import Strata
from fastme.parameters.priors import Prior, is_distribution, read_prior
from fastme.parameters.tape import Value, exp, total
from fastme.parameters.transforms import UNIFORM, Covariance, Parameter, Parameters

WIDTH = 2.5  # of a default normal prior, on the inner scale
# As a noisy log odds ratio grows, the likelihood levels off instead of falling. Under the usual
# normal prior, 95% intervals from 100 rows covered 92%.
NOISY_LOG_ODDS_WIDTH, NOISY_LOG_ODDS_DOF = 1.25, 7.0
# On the log odds of a misclassified covariate. A wider prior favours a prevalence near 0 or 1,
# where uncertain rates explain the records alone and the covariate's slope can be anything.
PREVALENCE_WIDTH = 1.25
AT_MEANS = "{} at the covariates' means"

# A mixture's components are kept from no width and no weight, where they would be unidentified.
COMPONENT_MEAN = Prior("norm", scale=1.5)
COMPONENT_SD = Prior("lognorm", scale=0.6, shapes=(0.7,))
COMPONENT_CONCENTRATION = 3.0


@dataclass(frozen=True)
class Exposure:
    """x given z: a mixture of normals with common slopes, and a covariance for each stratum."""

    intercepts: list[list[Parameter]]  # [component][latent]
    slopes: list[list[Parameter]]  # [latent][column of z, after the first]
    covariances: list[list[Covariance]]  # [component][stratum]
    log_weights: list[Value]

    def coefficients(self, component: int, latent: int) -> list[Value]:
        return [p.value for p in (self.intercepts[component][latent], *self.slopes[latent])]


@dataclass(frozen=True)
class Record:
    """A misclassified covariate: its log odds given z, and the rates at which it is recorded."""

    prevalence: list[Value] = field(default_factory=list)
    rates: list[tuple[Value, Value]] = field(default_factory=list)  # by outcome, if differential


def add_coefficients(
    table: Parameters, design: Design, rough: RoughOutcome
) -> dict[int, Parameter]:
    """From each of the formula's columns that has a coefficient to that parameter."""
    coefficients, outcome = {}, design.y
    for j, name in enumerate(design.columns.names):
        centre, unit = rough.prior_centre[j], rough.fit.spread / rough.partial[j]
        default = Prior("norm", centre, WIDTH * unit)
        if design.family.latent_variance and _is_noisy(design, j):
            default = Prior("t", centre, NOISY_LOG_ODDS_WIDTH * unit, (NOISY_LOG_ODDS_DOF,))
        if j != design.columns.intercept:
            coefficients[j] = table.real(
                name, default, rough.start[j], unit=outcome.scale / rough.scales[j]
            )
        elif not design.family.has_baseline:
            coefficients[j] = table.real(
                name,
                default,
                rough.start[j],
                unit=outcome.scale,
                origin=outcome.centre,
                default_words=AT_MEANS,
            )
    return coefficients


def add_exposure(
    table: Parameters,
    latents: list[Latent],
    basis: Basis,
    partial: np.ndarray,
    strata: Strata,
    roughs: list[RoughExposure],
    true_variances: list[float],
    components: int,
) -> Exposure:
    """`partial` has the sd of each column of z given the others."""
    is_mixture = components > 1
    intercepts: list[list[Parameter]] = [[] for _ in range(components)]
    covariances: list[list[Covariance]] = []
    slopes = []
    for latent, rough, variance in zip(latents, roughs, true_variances, strict=True):
        places = np.linspace(-0.8, 0.8, components) * math.sqrt(variance) * is_mixture
        for c, place in enumerate(places):
            intercepts[c].append(
                table.real(
                    f"{latent.name} ~ Intercept",
                    COMPONENT_MEAN if is_mixture else Prior("norm", scale=WIDTH),
                    rough.coefficients[0] + place,
                    unit=latent.scale,
                    origin=latent.centre,
                    default_words=AT_MEANS,
                    component=c if is_mixture else None,
                )
            )
        columns = range(1, basis.size)
        slopes.append(
            _add_slopes(
                table, latent.name, latent.scale, basis, partial, columns, rough.coefficients
            )
        )
        for of_component in intercepts:
            of_component[-1].correction = _uncentring(slopes[-1], basis, columns)
    for c in range(components):
        mark: dict[str, Any] = {"component": c} if is_mixture else {}
        default = mark | {"default": COMPONENT_SD} if is_mixture else {}
        covariances.append([])
        for given in strata.labels:
            sds = [
                table.positive(
                    f"sd({x.name}{given})",
                    math.sqrt(variance / components),
                    unit=x.scale,
                    **default,
                )
                for x, variance in zip(latents, true_variances, strict=True)
            ]
            covariances[c].append(
                table.covariance(sds, _pair_names("corr", latents, given), **mark)
            )
    log_weights = table.log_weights(components, COMPONENT_CONCENTRATION) if is_mixture else [0.0]
    return Exposure(intercepts, slopes, covariances, [*log_weights])


def add_shifts(table: Parameters, latent: Latent) -> list[Value]:
    """The mean shift of each of a latent's readings."""
    design = latent.design
    if not (isinstance(design, Replicates) and design.shift):
        return [0.0] * len(latent.readings)
    shifts = [
        table.real(f"shift({name})", Prior("norm"), unit=latent.scale)
        for name in design.readings[1:]
    ]
    return [0.0, *(shift.value for shift in shifts)]


def add_error_correlations(
    table: Parameters, latents: list[Latent], sds: list[Parameter]
) -> Covariance:
    return table.covariance(sds, _pair_names("error_corr", latents, ""))


def add_record(
    table: Parameters, binary: Binary, basis: Basis, z: list[np.ndarray], partial: np.ndarray
) -> Record:
    columns = [j for j in range(1, basis.size) if np.array_equal(*z[j])]  # those free of the binary
    share = np.clip(
        np.nanmean(np.where(np.isnan(binary.truth), binary.record, binary.truth)), 0.001, 0.999
    )
    level = math.log(share / (1 - share))
    intercept = table.real(
        f"{binary.name} ~ Intercept",
        Prior("norm", level, PREVALENCE_WIDTH),
        level,
        default_words=AT_MEANS,
    )
    narrowed = partial * WIDTH / PREVALENCE_WIDTH
    slopes = _add_slopes(table, binary.name, 1.0, basis, narrowed, columns, np.zeros(basis.size))
    intercept.correction = _uncentring(slopes, basis, columns)
    values = {0: intercept.value} | {
        j: slope.value for j, slope in zip(columns, slopes, strict=True)
    }

    def rate(kind: str, given: str) -> Value:
        stated, name = getattr(binary.design, kind), f"{kind}({binary.name}{given})"
        if isinstance(stated, Real):
            return float(stated)
        default = read_prior(name, "proportion", stated) if is_distribution(stated) else UNIFORM
        return table.proportion(name, default, start=0.8).value

    groups = [" | controls", " | cases"] if binary.design.differential else [""]
    rates = [(rate("sensitivity", given), rate("specificity", given)) for given in groups]
    return Record([values.get(j, 0.0) for j in range(basis.size)], rates)


def true_variance(exposure: Exposure, k: int, strata: Strata, z_factor: np.ndarray) -> Value:
    """The variance of latent k over all rows. `z_factor` is a root of the covariance of z."""
    weights = [exp(log_weight) for log_weight in exposure.log_weights]
    means = [intercepts[k].value for intercepts in exposure.intercepts]
    mean = total(weight * m for weight, m in zip(weights, means, strict=True))
    slopes = [slope.value for slope in exposure.slopes[k]]
    parts = [
        total(r * slope for r, slope in zip(row, slopes, strict=True)) for row in z_factor.tolist()
    ]
    variance = total(part * part for part in parts)
    for weight, m, covariances in zip(weights, means, exposure.covariances, strict=True):
        sds = [covariance.sds[k].value for covariance in covariances]
        within = total(share * sd * sd for share, sd in zip(strata.shares, sds, strict=True))
        variance += weight * (within + (m - mean) * (m - mean)) if len(weights) > 1 else within
    return variance


def _is_noisy(design: Design, j: int) -> bool:
    versions = design.columns.base[j]  # one for each true level of a misclassified covariate
    has_slope = any(column == j for column, _ in design.columns.slopes)
    return has_slope or (len(versions) > 1 and not np.array_equal(*versions))


def _add_slopes(
    table: Parameters,
    name: str,
    unit: float,
    basis: Basis,
    partial: np.ndarray,
    columns: Any,
    start: np.ndarray,
) -> list[Parameter]:
    return [
        table.real(
            f"{name} ~ {basis.names[j - 1]}",
            Prior("norm", scale=WIDTH / partial[j]),
            start[j],
            unit=unit / basis.sds[j - 1],
        )
        for j in columns
    ]


def _uncentring(slopes: list[Parameter], basis: Basis, columns: Any) -> Value:
    return total(
        -basis.means[j - 1] * slope.reported for j, slope in zip(columns, slopes, strict=True)
    )


def _pair_names(word: str, latents: list[Latent], given: str) -> dict[tuple[int, int], str]:
    pairs = combinations(range(len(latents)), 2)
    return {(j, k): f"{word}({latents[k].name}, {latents[j].name}{given})" for k, j in pairs}
