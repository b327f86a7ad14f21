"""Widen the draws where the rows' scores vary clearly more than the model says they should.

If the model is right, the scores' variance equals the likelihood's curvature. If not, the estimate
has the sandwich variance (White, 1982), and the draws are stretched to it (Müller, 2013).

They are never narrowed, but for counts known by their mean. The negative binomial is then ours and
not the user's, and extra zeros make it overstate the variance by far.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastme.families.links import LOG, REAL
from fastme.likelihood.compiled import density_of
from fastme.model.model import Model
from fastme.numerics.evidence import deviate
from fastme.sampling.mode import Normal

STEP = 0.25  # posterior sds, for differences
NARROWEST, OVERSTATED = 0.1, 0.7  # ratios of variances
LEAST_MEAN_COUNT = 2.0  # with few events, the scores often vary far less than they would on average
NOTICEABLE = 1.1  # a ratio of sds
CLEAR, SUSPECT = 3.0, 1.0  # standard errors: one coefficient must pass the first, to widen any

Stretch = tuple[np.ndarray, np.ndarray]  # a `measure` and a `push`, as columns on the mode's axes


@dataclass(frozen=True)
class Widening:
    """A point moves by `push` @ `measure` times its distance from the mean."""

    measure: np.ndarray  # (direction, coordinate)
    push: np.ndarray  # (coordinate, direction)
    factors: np.ndarray  # on each coefficient's sd

    @property
    def most(self) -> int:
        """The coefficient whose sd changes most."""
        return int(np.abs(np.log(self.factors)).argmax())

    def words(self, coefficients: list[str]) -> str:
        most = self.most
        how, done = ("less", "widened") if self.factors[most] > 1 else ("more", "narrowed")
        return (
            f"The data hold {how} information than the model says, so the intervals are {done}: "
            f"that of {coefficients[most]} most, to {self.factors[most]:.2f} times its width."
        )

    def apply(self, points: np.ndarray) -> None:
        """To a (coordinate, chain, draw) array, in place."""
        mean = self.measure @ points.mean(axis=(1, 2))
        for chain in range(points.shape[1]):
            distances = self.measure @ points[:, chain] - mean[:, None]
            for row, weights in zip(points[:, chain], self.push, strict=True):
                row += weights @ distances


def find_widening(model: Model, mode: Normal, least: float = 1.0) -> Widening | None:
    """`least` is a variance ratio that every coefficient is already known to need."""
    if not (count := len(model.coefficients)):
        return None
    changes = model.linearised(mode)[1][:count]
    directions = (changes / np.linalg.norm(changes, axis=1, keepdims=True)).T
    parts = [_by_scores(model, mode, directions, least), _by_family(model, directions)]
    if not (found := [part for part in parts if part]):
        return None
    measure, push = (np.hstack(arrays) for arrays in zip(*found, strict=True))
    factors = np.linalg.norm(directions + measure @ (push.T @ directions), axis=0)
    return Widening(np.linalg.solve(mode.factor.T, measure).T, mode.factor @ push, factors)


def _by_scores(model: Model, mode: Normal, directions: np.ndarray, least: float) -> Stretch | None:
    outcome, count = model.dataset.y, directions.shape[1]
    ratios, excess = _excess(model, mode, directions, least)
    may_narrow = outcome.by_mean == LOG.name and outcome.values.mean() >= LEAST_MEAN_COUNT
    excess = np.where(may_narrow & (ratios < OVERSTATED), -excess, excess)
    clear = math.sqrt(CLEAR**2 + 2 * math.log(max(count / 2, 1)))  # as rare, however many are tried
    suspects = (excess > SUSPECT) & (excess > clear).any()
    if not suspects.any():
        axes = np.linalg.qr(directions)[0] if least > 1 else None
        return None if axes is None else (axes, axes * (math.sqrt(least) - 1))
    axes = np.linalg.qr(directions if least > 1 else directions[:, suspects])[0]
    lowest = NARROWEST if (ratios[suspects] < 1).any() else least
    ratios, rotation = np.linalg.eigh(_sandwich(model, mode, axes))
    return axes @ rotation, axes @ rotation * (np.sqrt(np.maximum(ratios, lowest)) - 1)


def _by_family(model: Model, directions: np.ndarray) -> Stretch | None:
    factors = model.dataset.y.understated
    if factors is None or not factors.max() > NOTICEABLE:
        return None
    return directions, np.linalg.pinv(directions).T * (factors - 1)


def understatement(model: Model) -> list[str]:
    """A warning of what `_by_family` would allow for."""
    factors = model.dataset.y.understated
    if factors is None or not factors.max(initial=0) > NOTICEABLE:
        return []
    return [
        f"The strata are so small that the interval of {model.coefficients[factors.argmax()]} "
        f"should be {factors.max():.2f} times as wide. Leave out robust=False."
    ]


def _excess(
    model: Model, mode: Normal, directions: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each direction's variance ratio over `least`, and that as a normal deviate.

    Its noise is the model's own: a few wild rows would inflate an empirical one, and so hide in it.
    Only an outcome that isn't normal, and so has no fixed kurtosis, adds an empirical part.
    """
    sums = np.zeros((4, directions.shape[1]))
    for slopes, bends in _derivatives(model, mode, directions):
        squares = slopes * slopes
        for total, values in zip(
            sums, (squares, bends, bends * bends, squares * squares), strict=True
        ):
            total += np.ones(len(values)) @ values
    ratio = np.maximum((1 + sums[0] - sums[1]) / least, NARROWEST)
    is_normal = model.dataset.family.support is REAL
    variance = 2 * sums[2] + (0 if is_normal else sums[3] / ratio**2)
    found = [deviate(*pair) for pair in zip(ratio, 2 / (variance + 1e-12), strict=True)]
    return ratio, np.nan_to_num(found, nan=0.0, posinf=0.0)


def _sandwich(model: Model, mode: Normal, axes: np.ndarray) -> np.ndarray:
    """Along orthonormal axes of the posterior: the scores' variance, and the prior's curvature."""
    steps = (STEP * mode.factor @ axes).T
    prior = density_of(replace(model.layout, segments=()))
    below, above = np.split(prior.differentiate(mode.centre + np.vstack([-steps, steps]))[1], 2)
    found = (below - above) @ steps.T / (2 * STEP**2)
    for slopes, _ in _derivatives(model, mode, axes):
        found += slopes.T @ slopes
    return np.nan_to_num(found + found.T) / 2


def _derivatives(
    model: Model, mode: Normal, directions: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(row, direction) blocks of the log likelihood's slope, and of minus its second derivative."""
    steps, count = STEP * mode.factor @ directions, directions.shape[1]
    points = mode.centre[:, None] + np.hstack([steps, -steps, np.zeros((len(steps), 1))])
    for values in model.log_joints(points):
        above, below, middle = values[:, :count], values[:, count:-1], values[:, -1:]
        yield (above - below) / (2 * STEP), (2 * middle - above - below) / STEP**2
