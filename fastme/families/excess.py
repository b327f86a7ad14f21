"""How much more an outcome varies than its family says, from a first fit's residuals."""

import math

import numpy as np

CLEAR = 3.0  # standard errors
MOST_STEPS = 100


def pearson_ratio(squares: np.ndarray, variance: np.ndarray, dof: int) -> float:
    """The residuals' mean square over the family's variance, if clearly above 1; or else 1."""
    statistic = float(np.sum(squares / variance))
    noise = math.sqrt(np.sum(2 + 1 / np.maximum(variance, 0.1)))  # small counts have long tails
    return statistic / dof if dof > 0 and statistic - dof > CLEAR * noise else 1.0


def added_share(squares: np.ndarray, variance: np.ndarray, growth: np.ndarray, dof: int) -> float:
    """The a, at least 0, at which a variance of `variance` + a `growth` matches the residuals."""
    share = 0.0
    for _ in range(MOST_STEPS * (dof > 0)):  # Newton's method, which on a convex curve only rises
        total = variance + share * growth
        terms = squares / total
        if (gap := terms.sum() - dof) < 1e-6 * dof or not (slope := terms @ (growth / total)):
            break
        share += gap / slope
    return float(share)
