"""Fit the independence sampler's proposal on pilot draws, and judge whether it can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastme.numerics.pareto import fit_pareto, tail_length
from fastme.sampling.mode import Normal

TRUSTED_EFFICIENCY = 0.5  # below it, a run can be off and yet have a good R-hat and ESS
TRUSTED_PARETO_K = 0.7
HARMLESS_WEIGHT = 6  # Pareto k ignores scale, so it can be high when no weight is far from 1
GOOD_ENOUGH = 0.88
MAX_REFITS = 3
HEAVIEST = 15  # times the mean weight, in a refit, so that one stray point can't bend it


@dataclass(frozen=True)
class Proposal:
    """A Student-t, mixed with a wider and heavier one that keeps the weights bounded.

    If there is a `tail`, a unit vector in whitened coordinates, the wider one is stretched along it
    and leans towards it.
    """

    centre: np.ndarray
    factor: np.ndarray
    dof: float
    wide_dof: float = 4.0
    wide_scale: float = 1.3
    wide_share: float = 0.04
    tail: np.ndarray | None = None
    tail_stretch: float = 2.0
    tail_lean: float = 2.0


@dataclass(frozen=True)
class Pilot:
    """Draws from a proposal, as columns, with the log of the target's density over its own."""

    proposal: Proposal
    points: np.ndarray
    log_weights: np.ndarray
    seconds_per_point: float = 0.0

    @property
    def weights(self) -> np.ndarray:
        """Normalised to sum to 1."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.sum()

    @property
    def efficiency(self) -> float:
        """The importance sample's effective size, over its size."""
        if not np.isfinite(self.log_weights.max()):
            return 0.0
        return float(1 / (self.weights @ self.weights) / len(self.log_weights))

    @property
    def is_trusted(self) -> bool:
        if self.efficiency <= TRUSTED_EFFICIENCY:
            return False
        weights = self.weights * len(self.log_weights)
        return bool(weights.max() < HARMLESS_WEIGHT or pareto_k(weights) < TRUSTED_PARETO_K)


def tune(normal: Normal, draw: Callable[[Proposal, int], Pilot], thorough: bool) -> Pilot:
    """Refit until it stops helping. The pilot returned is fresh: it didn't shape its proposal.

    `draw` takes a proposal, and how many times the usual size its pilot should be.
    """
    pilot = draw(Proposal(normal.centre, normal.factor, dof=3.0 * len(normal.centre) + 20), 1)
    is_easy = pilot.efficiency > GOOD_ENOUGH and pilot.is_trusted
    for _ in range(thorough if is_easy else MAX_REFITS):
        if pilot.efficiency < 0.005:
            break
        last, pilot = pilot, draw(_refit(pilot, with_tail=not is_easy), 1 if is_easy else 2)
        if last.is_trusted and not pilot.is_trusted:
            if is_easy:
                return last
            continue  # it found a tail that the last one missed, so the last can't be trusted
        if last.proposal.tail is not None and pilot.efficiency < last.efficiency + 0.05:
            break
    return pilot


def _refit(pilot: Pilot, with_tail: bool) -> Proposal:
    """Move to the weighted moments, as far as the pilot's size warrants."""
    old, weights = pilot.proposal, np.minimum(pilot.weights, HEAVIEST * pilot.weights.mean())
    weights /= weights.sum()
    d, size = len(old.centre), 1 / (weights @ weights)
    white = np.linalg.inv(old.factor) @ (pilot.points - old.centre[:, None])
    mean = white @ weights
    white -= mean[:, None]
    covariance = (white * weights) @ white.T
    mean *= max(0.0, 1 - d / size / (mean @ mean))  # James and Stein's shrinkage

    # Shrink towards a multiple of the old shape, by the share of the difference that is noise.
    level = np.trace(covariance) / d
    excess = covariance / level - np.eye(d)
    signal = max(0.0, 1 - d * (d + 1) / size / max(np.sum(excess**2), 1e-300))
    root = np.linalg.cholesky(np.eye(d) + min(signal, 0.99) * excess) * np.sqrt(level)

    # The tails: a t's squared radius has relative variance 2 (d + dof - 2) / (d (dof - 4)).
    white = np.linalg.inv(root) @ white
    radii = np.sum(white**2, axis=0)
    surplus = (weights @ radii**2 / (weights @ radii) ** 2 - 1) * d / 2 - 1
    dof = float(np.clip(4 + (d + 2) / max(surplus, 1e-9), 5, 10 * d + 40))
    factor = old.factor @ root * np.sqrt((dof - 1.5) / dof)
    new = Proposal(old.centre + old.factor @ mean, factor, dof)
    if not with_tail:
        return new

    # The longest tail is the direction of greatest skew: find it by the power method.
    tail = white @ (weights * radii)
    for _ in range(5):
        tail = white @ (weights * (tail @ white) ** 2)
        tail /= np.linalg.norm(tail)
    return replace(new, tail=tail, wide_share=0.1)


def pareto_k(weights: np.ndarray) -> float:
    """The shape of the weights' upper tail."""
    largest = np.sort(weights)[-tail_length(len(weights)) - 1 :]
    return float(fit_pareto(largest[None, 1:] - largest[0])[0][0])
