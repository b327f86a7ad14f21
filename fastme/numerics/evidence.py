"""How far the data must be from an assumption before we warn, or refuse."""

import math

# Standard normal deviates.
WITHIN_ERROR, CLEAR, VERY_CLEAR = 2.0, 2.33, 3.1


def deviate(ratio: float, dof: float) -> float:
    """A chi-square over its degrees of freedom as a standard normal (Wilson and Hilferty, 1931)."""
    return (max(ratio, 0) ** (1 / 3) - 1 + 2 / (9 * dof)) / math.sqrt(2 / (9 * dof))
