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
NARROWEST = 0.1  # a ratio of variances
CLEAR, SUSPECT = 3.0, 1.0  # standard errors: one coefficient must pass the first, to widen any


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
        how, done = ("more", "widened") if self.factors[most] > 1 else ("less", "narrowed")
        return (
            f"The rows vary {how} than the model says, so the intervals are {done}: that of "
            f"{coefficients[most]} most, to {self.factors[most]:.2f} times its width."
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
    may_narrow = least == 1 and model.dataset.y.by_mean == LOG.name
    excess = _excess(model, mode, directions, least)
    excess = np.abs(excess) if may_narrow else excess
    clear = math.sqrt(CLEAR**2 + 2 * math.log(max(count / 2, 1)))  # as rare, however many are tried
    suspects = (excess > SUSPECT) & (excess > clear).any()
    if least == 1 and not suspects.any():
        return None
    axes = np.linalg.qr(directions if least > 1 else directions[:, suspects])[0]
    ratios = np.full(axes.shape[1], least)
    if suspects.any():
        ratios, rotation = np.linalg.eigh(_sandwich(model, mode, axes))
        axes, ratios = axes @ rotation, np.maximum(ratios, NARROWEST if may_narrow else least)
    factors = np.sqrt(1 + (ratios - 1) @ (axes.T @ directions) ** 2)
    measure = np.linalg.solve(mode.factor.T, axes).T
    return Widening(measure, mode.factor @ axes * (np.sqrt(ratios) - 1), factors)


def _excess(model: Model, mode: Normal, directions: np.ndarray, least: float) -> np.ndarray:
    """How far each direction's variance ratio is above `least`, as a normal deviate.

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
    return np.nan_to_num(found, nan=0.0, posinf=0.0)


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
