"""A sample of the rows, for what needn't look at them all."""

import math

import numpy as np

GOLDEN = (math.sqrt(5) - 1) / 2


def some_rows(rows: int, most: int) -> np.ndarray:
    """Evenly spread, but with no stride that could fall in step with a pattern in the data."""
    if rows <= most:
        return np.arange(rows)
    return np.unique((np.arange(most) * GOLDEN % 1 * rows).astype(np.intp))
