"""Yes/no outcomes, counts and times say little one by one, so they are drawn as group averages."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, expit, gammaincinv, logit

from fastme.families import Logistic, Survival
from fastme.model.dataset import Design

MOST_GROUPS = 15


@dataclass(frozen=True)
class Groups:
    """Each group's mean x, and its linear predictor (-inf with no events) with an interval."""

    x: np.ndarray
    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def average(
    design: Design,
    rows: np.ndarray,
    x: np.ndarray,
    adjustment: np.ndarray,
    eta: np.ndarray,
    level: float,
) -> Groups:
    """Fit an intercept to each group of rows with similar x, with `adjustment` as its offset.

    Only survival needs `eta`, the rows' whole linear predictor, to estimate the baseline hazard.
    """
    outcome, is_logistic = design.y.take(rows), isinstance(design.family, Logistic)
    events, exposure = outcome.values, np.ones(len(x))
    if isinstance(design.family, Survival):
        time, events, entry = outcome.columns  # on the kernel's scale, but only their order counts
        exposure = _baseline_exposure(time, events, entry, eta)
    elif is_logistic and not outcome.is_binary:
        exposure = outcome.columns[1]
    informative = min(events.sum(), (exposure - events).sum() if is_logistic else np.inf, len(x))
    codes = _codes(x, int(np.clip(np.sqrt(informative) / 2, 3, MOST_GROUPS)))
    solve = _logistic if is_logistic else _log_linear
    tails = np.array([1 - level, 1 + level]) / 2
    found = []
    for code in np.unique(codes[exposure > 0]):
        member = codes == code
        values = solve(events[member], exposure[member], adjustment[member], tails)
        found.append([x[member].mean(), *values])
    return Groups(*np.reshape(found, (-1, 4)).T)


def _codes(x: np.ndarray, count: int) -> np.ndarray:
    """Groups of about equal size; or one for each value, if those are few."""
    values = np.unique(x)
    cuts = values if len(values) <= count else np.quantile(x, np.arange(1, count) / count)
    return np.searchsorted(cuts, x)


def _log_linear(
    events: np.ndarray, exposure: np.ndarray, offset: np.ndarray, tails: np.ndarray
) -> np.ndarray:
    weights = exposure * np.exp(offset)
    total, expected = events.sum(), events.sum() * weights / weights.sum()
    excess = _overdispersion(events - expected, total)
    bounds = excess * gammaincinv(total / excess + 0.5, tails)  # Jeffreys' interval
    with np.errstate(divide="ignore"):
        return np.log(np.array([total, *bounds]) / weights.sum())


def _logistic(
    events: np.ndarray, trials: np.ndarray, offset: np.ndarray, tails: np.ndarray
) -> np.ndarray:
    def intercept(share: float) -> float:
        """At which the group's expected share of events is `share`, by damped Newton steps."""
        value = logit(share)
        for _ in range(50 * bool(np.isfinite(value))):
            p = expit(value + offset)
            step = (share * trials.sum() - trials @ p) / (trials @ (p * (1 - p)) + 1e-300)
            value += np.clip(step, -1, 1)
            if abs(step) < 1e-4:
                break
        return value

    successes, failures = events.sum(), (trials - events).sum()
    estimate = intercept(successes / trials.sum())
    p = expit(estimate + offset)
    excess = _overdispersion(events - trials * p, trials @ (p * (1 - p)))
    bounds = betaincinv(successes / excess + 0.5, failures / excess + 0.5, tails)
    return np.array([estimate, *map(intercept, bounds)])


def _overdispersion(residuals: np.ndarray, variance: float) -> float:
    return max(1.0, residuals @ residuals / variance) if variance else 1.0


def _baseline_exposure(
    time: np.ndarray, event: np.ndarray, entry: np.ndarray, eta: np.ndarray
) -> np.ndarray:
    """Each row's cumulative baseline hazard while at risk, by Breslow's estimator."""
    moments, counts = np.unique(time[event == 1], return_counts=True)
    start, end = (np.searchsorted(moments, t, side="right") for t in (entry, time))
    risk, size = np.exp(eta), len(moments) + 1
    leaving = np.bincount(end, risk, size) - np.bincount(start, risk, size)
    at_risk = np.cumsum(leaving[::-1])[-2::-1]
    cumulative = np.concatenate([[0], np.cumsum(counts / at_risk)])
    return cumulative[end] - cumulative[start]
