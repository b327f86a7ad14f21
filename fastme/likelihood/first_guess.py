"""Where a row's nodes would be, were everything normal and the outcome to say nothing."""

import math

import numpy as np

from fastme.data.measurement import Measurement
from fastme.likelihood.grid import MOST_NODES, Rule, level_for
from fastme.likelihood.summed import EXACT, Shown, Summed

STEP, REACH = 0.6, 5.5  # in sds of the true value given its readings
NOISY = 10  # an error's variance over the truth's, beyond which a reading moves no window


def guess_rule(
    summed: Summed, measurement: Measurement, z: list[np.ndarray], rows: np.ndarray, shown: Shown
) -> Rule:
    """A generous one, for rows of one group."""
    x = measurement.latents[summed.latent]
    known = np.broadcast_to(measurement.covariance(x.name), len(x.counts))[rows] / x.scale**2
    error, pull = np.maximum(known + summed.error, EXACT), np.zeros(len(rows))
    if x.columns:
        mean = sum(c * column[0, rows] for c, column in zip(summed.coefficients, z, strict=True))
        readings = {r: x.inner(x.readings[r, rows]) for r in shown.sides}
        plain = [w for r, w in readings.items() if not shown.sides[r]]
        precision = 1 / summed.variance + len(plain) / error
        centre, sd = (mean / summed.variance + sum(plain) / error) / precision, precision**-0.5
        # A long tail lets the truth lie nearer to its readings, or beyond a limit.
        if plain:
            pull = np.where(error < NOISY * summed.variance, sum(plain) / len(plain) - centre, 0)
        elif shown.limit is not None:
            side = shown.sides[shown.limit]
            pull = -side * np.maximum(side * (centre - readings[shown.limit]), 0)
    else:
        centre, sd = x.naive[rows] / x.scale, np.sqrt(error)

    ends = np.minimum(pull, 0) - REACH * sd, np.maximum(pull, 0) + REACH * sd, 2 * sd
    low, high, upper = (summed.place(x.centre + x.scale * (centre + end)) for end in ends)
    if summed.has_floor:  # readings at the floor or below it leave the exposure to decide
        high, upper = np.maximum(high, -2), np.maximum(upper, -2)
        low = np.maximum(low, np.minimum(upper - 3, -REACH))
    step = STEP * sd * x.scale / summed.rate(summed.value(upper))
    if x.columns:
        step = np.minimum(step, STEP * math.sqrt(summed.variance))
    if summed.is_skewed and shown.limit is not None:  # or the shape would pile up on one node
        step /= 2
    return Rule(level_for(np.maximum(step, 4 * (high - low) / MOST_NODES)), low, high)
