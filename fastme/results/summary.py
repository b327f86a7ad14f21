"""The summary table of a set of draws."""

from collections.abc import Callable, Mapping
from numbers import Real

import numpy as np
lazy import pandas as pd
lazy from arviz_stats.base import array_stats
lazy from scipy.special import ndtri

from fastme.exceptions import InputError

COLUMNS = ["mean", "sd", "lower", "upper", "mcse", "ess_bulk", "ess_tail", "r_hat"]
MOST_RANKED = 200_000  # draws
GRID = 200


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")


def interval(draws: np.ndarray, level: float) -> tuple[float, float]:
    """The equal-tailed interval of all the draws."""
    lower, upper = intervals(draws.reshape(-1), level)
    return float(lower), float(upper)


def intervals(draws: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """`np.quantile`'s along the last axis, but from a vectorised sort, which is quicker."""
    ordered = np.sort(draws)

    def quantile(probability: float) -> np.ndarray:
        below, fraction = divmod(probability * (ordered.shape[-1] - 1), 1)
        pair = ordered[..., int(below) : int(below) + 2]
        return pair[..., 0] + fraction * (pair[..., -1] - pair[..., 0])

    return quantile((1 - level) / 2), quantile((1 + level) / 2)


def summarise(draws: Mapping[str, np.ndarray], level: float, exp: bool) -> pd.DataFrame:
    """One parameter at a time, so that memory stays near the size of one's draws."""
    with np.errstate(over="ignore", invalid="ignore"):  # exp of an intercept far from the data
        rows = [_row(np.exp(values) if exp else values, level) for values in draws.values()]
    return pd.DataFrame(rows, index=list(draws), columns=COLUMNS)


def _row(draws: np.ndarray, level: float) -> list[float]:
    sd = (draws - draws.flat[0]).std(ddof=draws.size > 1)  # exactly 0 for a fixed parameter
    moments = [draws.mean(), sd, *interval(draws, level)]
    if draws.shape[1] < 8 or not 0 < sd < np.inf:  # a stuck chain would get full marks
        return [*moments, *[np.nan] * 4]
    thinned = draws[:, :: min(-(-draws.size // MOST_RANKED), draws.shape[1] // 8)]
    # R-hat needs two chains, so a lone one is compared with itself, half against half.
    compared = thinned if len(draws) > 1 else thinned[0, : thinned.size // 2 * 2].reshape(2, -1)
    r_hat = float(array_stats.rhat(compared))
    if draws.size > MOST_RANKED:
        return [*moments, *_long_run_errors(draws, thinned), r_hat]
    return [
        *moments,
        float(array_stats.mcse(draws, method="mean")),
        float(array_stats.ess(draws, method="bulk")),
        float(array_stats.ess(draws, method="tail", prob=(0.05, 0.95))),
        r_hat,
    ]


def _long_run_errors(draws: np.ndarray, thinned: np.ndarray) -> tuple[float, float, float]:
    """The same mcse, bulk and tail ESS, without ranking or transforming millions of draws.

    Ranks are read off a grid of quantiles. And a chain's mean is the mean of its blocks' means, so
    those few have the same Monte Carlo error.
    """
    probabilities = (np.arange(GRID) + 0.5) / GRID
    quantiles = np.quantile(thinned, probabilities)
    low, high = interval(thinned, 0.9)
    width = draws.shape[1] // thinned.shape[1]
    length = draws.shape[1] // width * width

    def error_and_size(transform: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float]:
        means = [transform(chain[:length]).reshape(-1, width).mean(axis=1) for chain in draws]
        error = float(array_stats.mcse(np.array(means), method="mean"))
        return error, transform(thinned).var() / error**2 if error else np.nan

    bulk = error_and_size(lambda x: np.interp(x, quantiles, ndtri(probabilities)))[1]
    tails = [error_and_size(lambda x: x <= low)[1], error_and_size(lambda x: x <= high)[1]]
    return error_and_size(np.asarray)[0], bulk, min(tails)
