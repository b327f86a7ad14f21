"""Where a Cox baseline steps, and what is lost by its having fewer steps than ticks."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fastme.families.risk_sets import PartialFit, RiskSets, Stratum

MOST_STEPS, EVENTS_PER_STEP = 12, 3  # in a stratum
SHARED_STEPS = 48  # among the strata, though each has at least one
SHARED_IF_NOISY = 240  # the most that they may have, to lessen the `pull`
SLIGHT_PULL, CLEAR_PULL = 0.35, 0.6
PRIOR_SHARE = 0.01  # of the information on the slopes, that the strata's priors may add

Edges = list[np.ndarray]  # for each stratum, the ticks before each step and after the last


def choose_edges(strata: Sequence[Stratum], is_noisy: bool) -> Edges:
    """They depend on the outcome alone."""
    events = np.array([stratum.sets.counts.sum() for stratum in strata])
    shares = SHARED_STEPS * events // events.sum()
    counts = np.clip(np.minimum(events // EVENTS_PER_STEP, shares), 1, MOST_STEPS)
    edges = [_even(stratum.sets, count) for stratum, count in zip(strata, counts, strict=True)]
    if not is_noisy or len(strata) == 1:
        return edges
    for least in range(2, MOST_STEPS + 1):
        finer = [_late(s.sets, max(n, least)) for s, n in zip(strata, counts, strict=True)]
        if pull(strata, edges) <= SLIGHT_PULL or sum(len(e) - 1 for e in finer) > SHARED_IF_NOISY:
            break
        edges = finer
    return edges


def pull(strata: Sequence[Stratum], edges: Edges) -> float:
    """How far a noisy slope falls short, in sds, at a reliability of 2/3 and a hazard ratio of 2.

    A clock is made from the rows' own times, so on it they vary less than chance would have them,
    which tells against the variance that an error adds. This is that shortfall, less the part that
    the free steps give back: all of it, with one for each tick. It adds up over the strata.
    """
    shortfall = events = 0.0
    for (_, _, sets), cuts in zip(strata, edges, strict=True):
        rises = sets.hazards(ones := np.ones(len(sets.end)))[0]
        readings = np.append(0, np.cumsum(rises))
        shortfall += sets.at_risk(ones) @ (rises**2 / sets.counts)
        for first, last in pairwise(cuts):
            end, start = (readings[np.clip(at, first, last)] for at in (sets.end, sets.start))
            shortfall -= np.sum((end - start) ** 2) / sets.counts[first:last].sum()
        events += sets.counts.sum()
    return shortfall / math.sqrt(events)


def understated(strata: Sequence[Stratum], edges: Edges, fit: PartialFit) -> np.ndarray:
    """Each slope's standard error in the partial likelihood, over that with a few steps.

    A step takes the differences between its risk sets for information. Small sets differ most.
    """
    curvature = fit.curvature.copy()
    for means, counts in _by_step(strata, edges, fit):
        apart = means - (means @ counts / counts.sum())[:, None]
        curvature += (apart * counts) @ apart.T
    return np.sqrt(np.diag(np.linalg.inv(fit.curvature)) / np.diag(np.linalg.inv(curvature)))


def narrowest_prior(strata: Sequence[Stratum], edges: Edges, fit: PartialFit) -> float:
    """The sd of a log hazard's prior, below which it would pass for information on the slopes.

    A baseline is for the average row of all strata. So where a stratum's covariates are far from
    those, to know its baseline is to know the slopes.
    """
    if len(strata) == 1:
        return 0.0
    means = np.array([m @ counts / counts.sum() for m, counts in _by_step(strata, edges, fit)])
    ratios = np.linalg.eigvals(np.linalg.solve(fit.curvature, means.T @ means)).real
    return math.sqrt(ratios.max(initial=0) / PRIOR_SHARE)


def _by_step(
    strata: Sequence[Stratum], edges: Edges, fit: PartialFit
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The (column, tick) means of each step, and the events at those ticks."""
    return [
        (means[:, first:last], stratum.sets.counts[first:last])
        for stratum, means, cuts in zip(strata, fit.means, edges, strict=True)
        for first, last in pairwise(cuts)
    ]


def _even(sets: RiskSets, steps: int) -> np.ndarray:
    """With equal numbers of events."""
    events = np.cumsum(sets.counts)
    return _reaching(events, np.arange(1, steps + 1) * events[-1] // steps)


def _late(sets: RiskSets, steps: int) -> np.ndarray:
    """With fewer events to a step where few are at risk, as most of the `pull` comes from there."""
    weights = np.cumsum(sets.counts / np.sqrt(sets.at_risk(np.ones(len(sets.end)))))
    return _reaching(weights, np.arange(1, steps + 1) / steps * weights[-1])


def _reaching(totals: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.unique([0, *np.searchsorted(totals, targets) + 1])
