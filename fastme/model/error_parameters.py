"""The parameters of the errors, as each design declares them, and how firmly the data fix them."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from fastme.data.measurement import Latent
from fastme.errors.base import ErrorLaw, Scope, design_of
from fastme.families.links import IDENTITY
from fastme.model.attenuation import Regression, remove_error, remove_from_spread
from fastme.model.rough import Groundwork
from fastme.model.unknowns import add_prevalence, pair_names
from fastme.numerics.least_squares import residual_root
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Expr, Value, maximum, total
from fastme.parameters.transforms import Parameter, Parameters

CLEAR_SLOPE = 3.5  # standard errors from 0
FLOOR = 1.5  # over the root of the rows


@dataclass(frozen=True)
class RoughError:
    """A classical latent's variances, on the inner scale. See `attenuation` for `is_weak`."""

    error: float
    variance: float  # of the truth; or of the readings, if weak
    is_weak: bool
    floor: float


@dataclass(frozen=True)
class ErrorParameters:
    latent: list[int]  # that each reading measures
    covariance: list[list[Value]]  # of the readings' errors, beyond what is known
    shifts: list[list[Value]]  # [outcome, if it counts][reading]
    repeated: dict[int, Parameter]  # the error sd of each latent that learns it from repeats
    prevalence: list[list[Value]]  # of a discrete covariate: [level after the first][column of z]
    record: ErrorLaw


def rough_errors(ground: Groundwork, components: int) -> list[RoughError]:
    """Few repeats are weak: the ridge bends by about 1 / repeats, and is 1 / sqrt(rows) wide."""
    rows, found, is_clustered = ground.dataset.rows, [], ground.dataset.clusters is not None
    few = min(4 * math.sqrt(rows), rows / 3) * all(size.dof for size in ground.sizes)
    for k, x in enumerate(ground.dataset.measurement.classical):
        size, variance = ground.sizes[k], ground.exposures[k].variance
        error = float(np.median(size.variance)) / x.scale**2
        is_weak = components == 1 and (size.dof == 0 or (size.dof < few and not is_clustered))
        if not is_weak:
            variance = max(variance - error / max(x.counts.sum() / rows, 1), variance / 4)
        floor = _floor(ground, k) if is_weak and (size.dof or is_clustered) else 0.0
        found.append(RoughError(error, variance, is_weak, floor))
    return found


def add_errors(
    regression: Regression, parameters: Parameters, roughs: list[RoughError]
) -> ErrorParameters:
    ground, dataset, exposure = regression.ground, regression.ground.dataset, regression.exposure
    latents, laws = dataset.measurement.classical, []
    for k, (x, rough) in enumerate(zip(latents, roughs, strict=True)):
        room = partial(remove_error, regression, k, floor=rough.floor) if rough.is_weak else None
        spread = (
            partial(remove_from_spread, exposure, k) if len(exposure.log_weights) == 1 else None
        )
        scope = Scope(
            parameters, ground.seen(x.name), x.scale, rough.error, rough.variance, room, spread
        )
        laws.append(design_of(dataset.errors, x.name).add_parameters(x.name, scope))

    together = [[law.variance * (j == k) for j in range(len(laws))] for k, law in enumerate(laws)]
    summed = dataset.summed
    if summed and summed.least_error and isinstance(laws[k := summed.latent].variance, Expr):
        together[k][k] = maximum(together[k][k], summed.least_error)
    sds = {k: law.sd for k, law in enumerate(laws) if law.sd}
    # A limit's chance is worked out given the truth alone, so its error must go with no other's.
    joint = {k: sd for k, sd in sds.items() if latents[k].sides is None}
    if any(latents[k].once is None for k in joint):  # nor are a subject's taken with a row's
        joint = {k: sd for k, sd in joint.items() if latents[k].once is None}
    for k in sds.keys() - joint.keys():
        together[k][k] = sds[k].value * sds[k].value
    names = pair_names("error_corr", [latents[k] for k in joint], "")
    of_repeated = parameters.covariance(list(joint.values()), names).matrix()
    for (a, j), (b, k) in product(enumerate(joint), repeat=2):
        together[j][k] = of_repeated[a][b]
    readings: list[tuple[int, Mapping[Hashable, Value]]] = [
        (k, law.sources[r] if law.sources else {r: 1.0})
        for k, (x, law) in enumerate(zip(latents, laws, strict=True))
        for r in range(len(x.columns))
    ]
    covariance = [
        [together[j][k] * total(a[key] * b[key] for key in a if key in b) for j, a in readings]
        for k, b in readings
    ]
    latent, shifts = [k for k, _ in readings], _add_shifts(parameters, latents, laws)
    continuous = partial(ErrorParameters, latent, covariance, shifts, sds)
    if (variable := dataset.measurement.discrete) is None:
        return continuous([], ErrorLaw())
    prevalence = add_prevalence(parameters, ground, variable)
    scope = Scope(parameters, ground.seen(variable.name))
    design = design_of(dataset.errors, variable.name)
    return continuous(prevalence, design.add_parameters(variable.name, scope))


def _add_shifts(
    parameters: Parameters, latents: list[Latent], laws: list[ErrorLaw]
) -> list[list[Value]]:
    controls: list[Value] = []
    cases: list[Value] = []
    for x, law in zip(latents, laws, strict=True):
        for r, column in enumerate(x.columns):
            shift: Value = 0.0
            if r and law.is_shifted:
                shift = parameters.real(f"shift({column})", Prior("norm"), unit=x.scale).value
            controls.append(shift)
            cases.append(shift + law.shift_of_cases)
    return [controls, cases] if any(x.is_proxy for x in latents) else [controls]


def _floor(ground: Groundwork, k: int) -> float:
    """The reliability below which the priors, and not the data, would fix the measured slope."""
    dataset, link = ground.dataset, ground.dataset.family.link
    w, y = residual_root([ground.exposures[k].filled, dataset.y.values], ground.recorded).T
    evidence = abs(w @ y) * np.sqrt(dataset.rows / max((w @ w) * (y @ y), 1e-300))
    has_noise = (link is IDENTITY or link.latent_variance is not None) and not dataset.clusters
    return 0.0 if has_noise and evidence > CLEAR_SLOPE else FLOOR / math.sqrt(dataset.rows)
