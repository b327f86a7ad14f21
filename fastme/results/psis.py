"""Pareto-smoothed importance sampling, for many rows at once.

Vehtari, Simpson, Gelman, Yao and Gabry (2024), algorithm 1. ArviZ's takes one row at a time.
"""

import numpy as np

from fastme.numerics.pareto import fit_pareto, tail_length

FEWEST_DRAWS = 25  # for a tail of five
PRIOR_K, PRIOR_DRAWS = 0.5, 10
ROUNDING = 1e-9  # weights that differ by less are equal
UNDERFLOW = 400  # a tail whose logs span more is too heavy to fit


def leave_one_out(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From (row, draw) values: each row's log density left out, and left in, and its Pareto k."""
    ordered = np.sort(log_likelihood)
    draws = ordered.shape[1]
    size = tail_length(draws)
    lowest, highest = ordered[:, 0], ordered[:, -1]
    weights = np.exp(lowest[:, None] - ordered)  # 1 / likelihood, with 1 as the largest
    tail, k = _smoothed(weights[:, size - 1 :: -1], weights[:, size])
    k[ordered[:, size] - lowest > UNDERFLOW] = np.inf

    # Outside the tail, weight times likelihood is the same for every draw.
    with np.errstate(divide="ignore"):
        log_changes = np.log(tail[:, ::-1]) + ordered[:, :size] - lowest[:, None]
    peak = np.maximum(log_changes.max(axis=1), 0)
    top = np.exp(log_changes - peak[:, None]).sum(axis=1) + (draws - size) * np.exp(-peak)
    left_out = lowest + peak + np.log(top / (tail.sum(axis=1) + weights[:, size:].sum(axis=1)))
    left_in = highest + np.log(np.exp(ordered - highest[:, None]).mean(axis=1))
    return left_out, left_in, k


def _smoothed(tail: np.ndarray, cutoff: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace ascending tails by quantiles of a generalised Pareto; k is 0 for a flat one."""
    excess = tail - cutoff[:, None]
    varies = excess[:, -1] > ROUNDING
    smoothed, k = tail.copy(), np.zeros(len(tail))
    shape, scale = fit_pareto(excess[varies])
    shape = (tail.shape[1] * shape + PRIOR_DRAWS * PRIOR_K) / (tail.shape[1] + PRIOR_DRAWS)
    log_beyond = np.log1p(-(np.arange(tail.shape[1]) + 0.5) / tail.shape[1])
    quantiles = np.expm1(np.minimum(-shape[:, None] * log_beyond, 600)) * (scale / shape)[:, None]
    smoothed[varies], k[varies] = np.minimum(cutoff[varies, None] + quantiles, 1), shape
    return smoothed, k
