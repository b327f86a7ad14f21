"""The mean and sd of a normal sample that is partly limits, to scale the default priors by."""

import math

import numpy as np
lazy from scipy.special import log_ndtr

from fastme.numerics.newton import maximise
from fastme.numerics.rows import some_rows

ENOUGH_ROWS = 20_000


def censored_moments(y: np.ndarray, sides: np.ndarray) -> tuple[float, float]:
    """By maximum likelihood, in (mean / sd, 1 / sd), where it is concave (Olsen, 1978).

    `y` is standardised, and `sides` is 1 for an upper limit and -1 for a lower. Two more
    measurements, at -1 and 1, keep the answer finite.
    """
    rows = some_rows(len(y), ENOUGH_ROWS)
    y, sides = np.append(y[rows], [-1, 1]), np.append(sides[rows], [0, 0])
    columns = np.stack([-np.ones(len(y)), y])
    measured, limits = columns[:, sides == 0], (columns * sides)[:, sides != 0]
    count, cross = measured.shape[1], measured @ measured.T

    def objective(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        z = point @ limits
        logs = log_ndtr(z)
        hazard = np.exp(-z * z / 2 - logs) / math.sqrt(2 * math.pi)
        value = logs.sum() - point @ cross @ point / 2 + count * np.log(point[1])
        gradient = limits @ hazard - cross @ point + [0, count / point[1]]
        curvature = (limits * (hazard * (z + hazard))) @ limits.T + cross
        return value, gradient, curvature + np.diag([0, count / point[1] ** 2])

    ratio, precision = maximise(objective, np.array([0.0, 1.0]))[0]
    return float(ratio / precision), float(1 / precision)
