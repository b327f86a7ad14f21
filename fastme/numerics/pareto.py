"""The generalised Pareto fit of Zhang and Stephens (2009), which judges importance weights."""

import math

import numpy as np


def tail_length(draws: int) -> int:
    return math.ceil(min(draws / 5, 3 * math.sqrt(draws)))


def fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape k and the scale of each row of ascending excesses over a threshold."""
    size = excess.shape[1]
    count = 30 + int(math.sqrt(size))
    quartile = excess[:, int(size / 4 + 0.5) - 1]
    # A Metropolis chain repeats its draws, so the tail may start with a run of zeros.
    least = np.where(excess > 0, excess, np.inf).min(axis=1)
    quartile = np.maximum(np.maximum(quartile, least), 1e-200)
    spacing = 1 - np.sqrt(count / (np.arange(count) + 0.5))
    grid = 1 / excess[:, -1:] + spacing / (3 * quartile[:, None])
    grid[grid == 0] = 1e-9  # where the profile has a removable singularity
    products = -grid[..., None] * excess[:, None]
    shapes = np.log1p(products, out=products).mean(axis=2)
    profile = size * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = (grid * weights).sum(axis=1) / weights.sum(axis=1)
    shape = np.log1p(-theta[:, None] * excess).mean(axis=1)
    return shape, -shape / theta
