"""Effective sample size, efficiency and Monte Carlo error, as Onatunji et al. define them.

These follow Stata's conventions, for comparison with what it prints. They look at each chain
alone, so to judge convergence use `Fit.summary()`, whose measures also compare the chains.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from fastme.arguments import real_array
from fastme.exceptions import InputError

MAX_LAG = 500
NEGLIGIBLE = 0.01


def ess(draws: ArrayLike) -> float:
    """The effective sample size T / (1 + 2 sum of autocorrelations), added up over chains.

    The sum runs to lag min(500, T / 2), and stops before the first autocorrelation below 0.01 in
    size. A chain counts for at most T log10(T), as noise can bring a short one's sum to -1/2.

    Parameters
    ----------
    draws : array_like
        One parameter's draws, of shape (draws,) or (chains, draws).

    Returns
    -------
    float
        NaN if a chain never moves.

    Examples
    --------
    >>> import numpy as np
    >>> from fastme import diagnostics
    >>> each_twice = np.random.default_rng(1).standard_normal(100_000).repeat(2)
    >>> round(diagnostics.ess(each_twice), -4)
    100000.0
    """
    return sum(map(_chain_ess, _chains(draws)))


def efficiency(draws: ArrayLike) -> float:
    """`ess(draws)` over the number of draws.

    Examples
    --------
    >>> import numpy as np
    >>> from fastme import diagnostics
    >>> round(diagnostics.efficiency(np.random.default_rng(1).random(100_000).repeat(2)), 1)
    0.5
    """
    return ess(draws) / np.size(draws)


def mcse(draws: ArrayLike) -> float:
    """The Monte Carlo standard error of the mean: the draws' sd over the root of `ess(draws)`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastme import diagnostics
    >>> round(diagnostics.mcse(np.random.default_rng(1).standard_normal((4, 2500))), 2)
    0.01
    """
    chains = _chains(draws)
    return float(chains.std(ddof=1) / np.sqrt(ess(chains)))


def _chain_ess(chain: np.ndarray) -> float:
    length = len(chain)
    if (spread := np.ptp(chain)) == 0:
        return np.nan
    lags = min(MAX_LAG, length // 2)
    padded = fft.next_fast_len(length + lags, real=True)
    power = np.abs(fft.rfft((chain - chain.mean()) / spread, padded)) ** 2
    covariances = fft.irfft(power, padded)[: lags + 1]
    correlations = covariances[1:] / covariances[0]
    counted = np.logical_and.accumulate(np.abs(correlations) >= NEGLIGIBLE)
    return float(length / max(1 + 2 * correlations[counted].sum(), 1 / np.log10(length)))


def _chains(draws: ArrayLike) -> np.ndarray:
    wanted = "draws must be one parameter's (draws,) or (chains, draws) array, like fit.draws['x']"
    chains = np.atleast_2d(real_array(f"{wanted}. It", draws))
    if chains.ndim > 2 or len(chains) == 0 or chains.shape[1] < 4:
        raise InputError(f"{wanted}, with at least 4 draws a chain; its shape is {chains.shape}.")
    if not np.isfinite(chains).all():
        raise InputError("draws holds NaN or infinite values. Check the run that made them.")
    return chains
