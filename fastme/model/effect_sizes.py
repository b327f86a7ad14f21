"""Rough sizes of random effects, for starting values and for the scales of their coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastme.data.clusters import INTERCEPT, Grouping
from fastme.families.links import IDENTITY
from fastme.model.rough import Groundwork
from fastme.numerics.least_squares import regress, triangular_factor

LIKELY_SD = 0.7  # of a log odds or a log rate


@dataclass(frozen=True)
class Target:
    """What effects are added to: eta, or a latent's mean."""

    predictor: int
    prefix: str  # of its coefficients' names
    unit: float
    residuals: np.ndarray | None  # on the inner scale, if it is normal
    information: float = 1.0  # if not: that of one row


def find_targets(ground: Groundwork) -> list[Target]:
    dataset, outcome, filled = (
        ground.dataset,
        ground.dataset.y,
        [e.filled for e in ground.exposures],
    )
    if dataset.family.link is IDENTITY:
        residuals = _residuals(outcome.columns[0], [*ground.recorded, *filled])
        found = [Target(0, "", outcome.scale, residuals)]
    else:
        events, trials = dataset.family.events(outcome, np.zeros(dataset.rows))
        failures = 1 - events.sum() / trials.sum() if dataset.family.link.latent_variance else 1
        found = [Target(0, "", 1.0, None, float(events.mean() * failures))]
    for k, x in enumerate(dataset.measurement.classical):
        found.append(Target(1 + k, f"{x.name} ~ ", x.scale, _residuals(filled[k], ground.recorded)))
    return found


def rough_sizes(
    target: Target, grouping: Grouping, j: int, scale: float, main: Grouping
) -> tuple[float, float]:
    """The sd of the effects on column j over its `scale`, and the standard error of one."""
    rows = len(grouping.codes)
    within, size, sd = 1 / target.information, rows / grouping.count, LIKELY_SD
    if target.residuals is not None:
        means = grouping.means(target.residuals)
        squares = np.sum((target.residuals - means[grouping.codes]) ** 2)
        within = max(squares / (rows - grouping.count) if size > 1 else means.var() / 2, 1e-12)
        sd = math.sqrt(max(means.var() - within / size, within / size / 2))
    variance = within / size
    if grouping is not main and main.is_within(grouping):
        shared = sd**2 if target.residuals is None else within
        variance += shared / 2 * grouping.count / main.count
    if grouping.names[j] != INTERCEPT:
        column = grouping.columns[j] / scale
        variance /= np.mean((column - grouping.means(column)[grouping.codes]) ** 2)
        sd /= 2
    return sd, math.sqrt(variance)


def _residuals(values: np.ndarray, columns: Sequence[np.ndarray]) -> np.ndarray:
    factor = triangular_factor([*columns, values])
    slopes = regress(factor[:, :-1], factor[:, -1])
    return values - sum(b * column for b, column in zip(slopes, columns, strict=True))
