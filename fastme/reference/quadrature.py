"""An integral against a normal, the plain way."""

from collections.abc import Callable

import numpy as np
from scipy import special


def log_integral(
    log_f: Callable[[np.ndarray], np.ndarray], mu: np.ndarray, s2: np.ndarray
) -> np.ndarray:
    """log of the integral of f(eta) N(eta; mu, s2), by a fine grid that zooms in on the mass."""
    if not s2.any():
        return log_f(mu)[:, 0]
    low, high = np.full_like(mu, -200.0), np.full_like(mu, 200.0)
    for size in (41, 41, 41, 301):
        step = (high - low) / (size - 1)
        t = low + step * np.arange(size)
        with np.errstate(over="ignore", invalid="ignore"):
            logs = np.nan_to_num(
                log_f(mu + np.sqrt(s2) * t) - t**2 / 2, nan=-np.inf, neginf=-np.inf
            )
        matters = logs >= logs.max(axis=1, keepdims=True) - 32
        low = np.where(matters, t, np.inf).min(axis=1, keepdims=True) - step
        high = np.where(matters, t, -np.inf).max(axis=1, keepdims=True) + step
    return special.logsumexp(logs, axis=1) + np.log(step[:, 0] / np.sqrt(2 * np.pi))
