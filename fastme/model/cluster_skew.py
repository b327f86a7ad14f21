"""A skewed exposure, which independent rows are given, and clusters can't be.

Under a log link, taking it as normal multiplies the slope by about 1 + g b (1 - r^2) / 2, for a
skewness g, a slope b per sd and a reliability r. That is first order, and about twice what is seen.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastme.exceptions import InputError
from fastme.families.links import IDENTITY
from fastme.model.rough import Groundwork
from fastme.model.summing import harmful_skewness, rough_reliability

MOST_BIAS = 0.15  # by that formula


def check_skew(ground: Groundwork) -> Iterator[str]:
    """Refuse it where the bias is large, or could be more than that of ignoring the error."""
    dataset = ground.dataset
    if not dataset.clusters or dataset.family.link is IDENTITY or dataset.exposure_shape != "auto":
        return
    for k, x in enumerate(dataset.measurement.classical):
        skewness = harmful_skewness(ground, k) if x.once is None else 0.0  # within clusters
        if not (skewness := skewness or harmful_skewness(ground, k, dataset.clusters.main.first)):
            continue
        reliability = rough_reliability(ground, k)
        slope = _least_slope(ground, k) / math.sqrt(reliability)
        is_large = skewness * slope * (1 - reliability**2) / 2 > min(MOST_BIAS, 1 - reliability)
        effect = "would bias its slope" if is_large else "may bias its slope a little"
        message = (
            f"The true {x.name!r} is clearly skewed, but with clusters it can only be taken as "
            f"normal, which {effect}. Fit it on a scale on which it is about normal, as "
            f'np.log({x.name}) with log=True; or accept that with exposure_shape="normal".'
        )
        if is_large:
            raise InputError(message)
        yield message


def _least_slope(ground: Groundwork, k: int) -> float:
    """How far, in sds, the events' readings are from the others', less one standard error."""
    dataset, rough = ground.dataset, ground.exposures[k]
    fitted = sum(c * z for c, z in zip(rough.coefficients, ground.recorded, strict=True))
    residuals = (rough.filled - fitted) / math.sqrt(rough.variance)
    events, trials = dataset.family.events(dataset.y, np.zeros(dataset.rows))
    excess, count = events - trials * events.sum() / trials.sum(), events.sum()
    if dataset.family.link.latent_variance:
        count = min(count, trials.sum() - count)
    return max(abs(excess @ residuals) - math.sqrt(count), 0.0) / max(count, 1)
