"""Yes/no outcomes, counts and times say little one by one, so they are drawn as group averages."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, gammaincinv

from fastme.families.links import SUCCESSES
from fastme.model.dataset import Dataset
from fastme.plots.relation import Relation

FEWEST_GROUPS, MOST_GROUPS = 3, 15


@dataclass(frozen=True)
class Groups:
    """Each group's mean x, and its linear predictor (-inf with no events) with an interval."""

    x: np.ndarray  # for a group of limits, the one that holds for them all
    sides: np.ndarray  # as in `Covariate`
    etas: np.ndarray  # (3, group): the estimate, and the lower and upper ends


def average(dataset: Dataset, relation: Relation, x: np.ndarray, level: float) -> Groups:
    """Fit an intercept to each group of rows with similar x, with the adjustment as its offset.

    Each level has its own group, and limits are never grouped with measurements.
    """
    family, is_bounded = dataset.family, dataset.family.support is SUCCESSES
    covariate, adjustment = relation.covariate, relation.adjustment
    events, exposure = family.events(dataset.y.take(relation.rows), relation.eta)
    informative = min(events.sum(), (exposure - events).sum() if is_bounded else np.inf, len(x))
    fewest = max(len(covariate.levels), FEWEST_GROUPS)
    count = int(np.clip(np.sqrt(informative) / 2, fewest, MOST_GROUPS))
    solve = partial(_shares, family.link.inverse) if is_bounded else _log_linear
    tails, sides = np.array([1 - level, 1 + level]) / 2, covariate.sides[relation.rows]
    found = []
    for side, position in ((0, np.mean), (1, np.max), (-1, np.min)):
        if not len(rows := np.flatnonzero(sides == side)):
            continue
        codes = _codes(x[rows], max(round(count * len(rows) / len(x)), 1))
        for code in np.unique(codes[exposure[rows] > 0]):
            member = rows[codes == code]
            values = solve(events[member], exposure[member], adjustment[member], tails)
            found.append([position(x[member]), side, *values])
    table = np.reshape(found, (-1, 5)).T
    return Groups(table[0], table[1], table[2:])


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


def _shares(
    chance: Callable[[np.ndarray], np.ndarray],
    events: np.ndarray,
    trials: np.ndarray,
    offset: np.ndarray,
    tails: np.ndarray,
) -> np.ndarray:
    def intercept(share: float) -> float:
        """At which the group's expected share of events is `share`."""
        if share in (0, 1):
            return np.inf if share else -np.inf
        reach = 50 + np.abs(offset).max()
        return brentq(lambda at: trials @ (chance(at + offset) - share), -reach, reach, xtol=1e-6)

    successes, failures = events.sum(), (trials - events).sum()
    estimate = intercept(successes / trials.sum())
    p = chance(estimate + offset)
    excess = _overdispersion(events - trials * p, trials @ (p * (1 - p)))
    bounds = betaincinv(successes / excess + 0.5, failures / excess + 0.5, tails)
    return np.array([estimate, *map(intercept, bounds)])


def _overdispersion(residuals: np.ndarray, variance: float) -> float:
    return max(1.0, residuals @ residuals / variance) if variance else 1.0
