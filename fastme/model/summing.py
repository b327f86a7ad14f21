"""Which covariate, if any, must be summed over nodes; and whether its exposure is skewed."""

import math
from dataclasses import replace

import numpy as np

from fastme.exceptions import InputError
from fastme.families.links import IDENTITY
from fastme.likelihood.summed import Summed
from fastme.model.rough import Groundwork
from fastme.numerics.rows import some_rows

ENOUGH_ROWS = 20_000
CLEAR_SKEW = 4.0  # standard errors
LEAST_SKEW = 0.5  # of the true values; less bends a slope by under a twentieth
LEAST_ERROR = 0.03  # its share of the readings' variance; with less, the exposure hardly matters
WILD = 4.0  # sds, at which a reading stops counting for more
REACH = 12.0  # sds
VANISHING = 0.005  # an error's variance over the truth's, below which it makes no difference


def choose_summed(ground: Groundwork, components: int) -> Summed | None:
    dataset, measurement = ground.dataset, ground.dataset.measurement
    if dataset.clusters:
        return None
    shape, classical = dataset.exposure_shape, range(len(measurement.classical))
    if shape == "skewed" and (components > 1 or not classical):
        raise InputError(
            'exposure_shape="skewed" describes the true values of a noisy continuous covariate, in '
            "place of exposure_components. Leave one of them out, or name that covariate in errors."
        )
    may_choose = shape == "auto" and dataset.robust and components == 1
    k = _required(ground)
    if k is None and shape == "skewed":
        k = max(classical, key=lambda k: _skewness(ground, k)[0])
    elif k is None and may_choose and dataset.family.link is not IDENTITY:
        bent = [k for k in classical if harmful_skewness(ground, k)]
        k = max(bent, key=lambda k: _skewness(ground, k)[0], default=None)
    if k is None:
        return None
    x, columns = measurement.latents[k], dataset.columns
    if shape == "skewed" and k not in classical:
        raise InputError(
            f"The curve in {x.name!r} is the one thing that can be summed over, and an assigned "
            'value has no exposure to skew. Leave out exposure_shape="skewed".'
        )
    is_bent = bool(columns.curve or columns.products or x.cv is not None)
    is_skewed = shape == "skewed"
    if may_choose and k in classical:  # lopsided bars alone lean on the shape no more than others
        is_skewed = is_bent or x.sides is not None or harmful_skewness(ground, k) > 0
    summed = replace(_scale(ground, k), is_skewed=is_skewed, is_everywhere=is_bent or is_skewed)
    return _with_guesses(ground, summed) if k in classical else summed


def _required(ground: Groundwork) -> int | None:
    """The latent that isn't linear, or whose measurements aren't normal. There can be one."""
    columns, latents = ground.dataset.columns, ground.dataset.measurement.latents
    reasons = {k: x.oddity for k, x in enumerate(latents) if x.oddity}
    if curve := columns.curve:
        reasons[curve.latent] = f"the curved term {columns.names[curve.columns[0]]!r}"
    if len(reasons) > 1:
        listed = ", and ".join(f"{latents[k].name!r} has {why}" for k, why in reasons.items())
        raise InputError(
            f"Only one noisy covariate can be summed over, but {listed}. Keep one of those: give "
            "the others plain error bars, on the scale on which they enter the formula linearly."
        )
    choices = set(reasons or range(len(latents)))
    for j, *pair in columns.products:
        choices &= {k for k in pair if latents[k].columns}
        if not choices:
            raise InputError(
                f"The product {columns.names[j]!r} can't be summed over. Every product of noisy "
                "covariates must share one that was read with error, and any curve, limit or "
                "lopsided bar must be on that one. Drop a term."
            )
    return min(choices) if reasons or columns.products else None


def _scale(ground: Groundwork, k: int) -> Summed:
    x, curve = ground.dataset.measurement.latents[k], ground.dataset.columns.curve
    floor = max(curve.floor if curve else -np.inf, -np.inf if x.cv is None else 0.0)
    if x.is_log:
        floor = math.log(floor) if floor > 0 else -np.inf
    values = (x.mean_reading if x.columns else x.naive)[some_rows(x.readings.shape[1], ENOUGH_ROWS)]
    summed = Summed(k, x.centre if x.columns else float(values.mean()), x.scale)
    if floor > -np.inf:
        if not len(above := values[values > floor] - floor) > 2:
            raise InputError(
                f"{x.name!r} must be above {x.unlogged(floor):g}, for its term or its cv, but "
                "hardly a reading is. Check the column, and the formula."
            )
        logs = np.log(np.maximum(above, np.quantile(above, 0.02)))
        summed = Summed(k, float(logs.mean()), float(logs.std()) or 1.0, floor)
    every = x.readings if x.columns else x.naive
    low, high = np.nan_to_num(
        summed.place(np.array([np.nanmin(every), np.nanmax(every)])), neginf=0
    )
    reach = min(-REACH, low - 4), max(REACH, high + 4)
    return replace(summed, reach=reach if x.columns else (-1e3, 1e3))


def _with_guesses(ground: Groundwork, summed: Summed) -> Summed:
    measurement, rough = ground.dataset.measurement, ground.exposures[summed.latent]
    x, size = measurement.latents[summed.latent], ground.sizes[summed.latent]
    error = 0.0 if measurement.covariance(x.name).any() else float(size.variance) / x.scale**2
    variance = max(rough.variance - _error_of_mean(ground, summed.latent), rough.variance / 4)
    if not size.dof or x.stand_in is not None:  # only the least error is known
        summed = replace(summed, least_error=max(error, VANISHING * variance))
        error = (error + rough.variance) / 3
    return replace(summed, coefficients=tuple(rough.coefficients), variance=variance, error=error)


def _error_of_mean(ground: Groundwork, k: int) -> float:
    """The variance of a typical row's mean reading around its truth, on the inner scale."""
    x, variance = ground.dataset.measurement.latents[k], ground.sizes[k].variance
    rows = some_rows(len(x.counts), ENOUGH_ROWS)
    each = np.broadcast_to(variance, len(x.counts))[rows] / np.maximum(x.counts[rows], 1)
    return float(np.minimum(each / x.scale**2, 1)[x.counts[rows] > 0].mean())


def rough_reliability(ground: Groundwork, k: int) -> float:
    return max(1 - _error_of_mean(ground, k) / ground.exposures[k].variance, 0.25)


def _skewness(ground: Groundwork, k: int, among: np.ndarray | None = None) -> tuple[float, float]:
    """The size of the readings' skewness given z: in standard errors, and as that of the truth."""
    x, rough = ground.dataset.measurement.latents[k], ground.exposures[k]
    rows = some_rows(len(x.counts), ENOUGH_ROWS) if among is None else among
    rows = rows[x.counts[rows] > 0]
    if not len(rows):
        return 0.0, 0.0
    fitted = sum(c * z[rows] for c, z in zip(rough.coefficients, ground.recorded, strict=True))
    residuals, variance = rough.filled[rows] - fitted, rough.variance
    if (clusters := ground.dataset.clusters) and among is None:  # a few effects would look skewed
        main = clusters.main.take(rows)
        residuals -= main.means(residuals)[main.codes]
        variance = max(float(residuals.var()), 1e-12)
    residuals = np.clip(residuals / math.sqrt(variance), -WILD, WILD)
    residuals -= residuals.mean()
    cubes = residuals * (residuals * residuals - 3 * residuals.var())
    skewness, noise = abs(cubes.mean()), math.sqrt(max(cubes.var(), 6) / len(rows))
    if skewness < CLEAR_SKEW * noise:
        return skewness / noise, skewness
    return skewness / noise, skewness / rough_reliability(ground, k) ** 1.5


def harmful_skewness(ground: Groundwork, k: int, among: np.ndarray | None = None) -> float:
    """The size of the true values' skewness, or 0 if a normal shape wouldn't bend the answer.

    A proxy carries the skew itself. And an error of unknown size would be learnt from it.
    """
    x = ground.dataset.measurement.latents[k]
    if x.stand_in is not None or x.is_proxy or not ground.sizes[k].dof:
        return 0.0
    evidence, size = _skewness(ground, k, among)
    if evidence < CLEAR_SKEW or size < LEAST_SKEW:
        return 0.0
    is_noisy = _error_of_mean(ground, k) > LEAST_ERROR * ground.exposures[k].variance
    return size if is_noisy or x.counts.min() == 0 else 0.0
