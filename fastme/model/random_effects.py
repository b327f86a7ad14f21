"""The parameters of random effects: in the outcome, and in each noisy covariate's true values.

Without the second, rows would be pulled towards the mean of all clusters and not their own, and a
slope of 1 could come out at a half.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from fastme.data.clusters import INTERCEPT, Clusters, Grouping
from fastme.families.links import IDENTITY
from fastme.model.rough import Groundwork
from fastme.numerics.least_squares import regress, triangular_factor
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value, dot, sqrt, total
from fastme.parameters.transforms import Covariance, Parameter, Parameters

EFFECT_SD = Prior("t", scale=2.5, shapes=(3.0,))  # a half-normal would shrink a large sd
LIKELY_SD = 0.7  # of a log odds or a log rate


@dataclass(frozen=True)
class Target:
    """What effects are added to: eta, or a latent's mean."""

    predictor: int
    prefix: str  # of its coefficients' names
    unit: float
    residuals: np.ndarray | None  # on the inner scale, if it is normal
    information: float = 1.0  # if not: that of one row


@dataclass(frozen=True)
class EffectSd:
    """The sd of one factor's effects on one column, for one target."""

    target: Target
    column: int
    sd: Parameter
    error: float  # of one level's effect
    start: float


@dataclass(frozen=True)
class RandomEffects:
    clusters: Clusters
    origins: list[float]
    scales: list[float]
    sets: list[tuple[list[EffectSd], Covariance]] = field(
        default_factory=list
    )  # of the main factor
    of_others: list[tuple[int, EffectSd]] = field(default_factory=list)  # by place in `others`

    @property
    def spreads(self) -> list[tuple[Grouping, EffectSd]]:
        main = [(self.clusters.main, spread) for spreads, _ in self.sets for spread in spreads]
        return main + [(self.clusters.others[g], spread) for g, spread in self.of_others]

    def variance(self, predictor: int) -> Value:
        """That they add to it, over all rows."""
        main = self.clusters.main
        inner = [
            (c - o) / s for c, o, s in zip(main.columns, self.origins, self.scales, strict=True)
        ]
        parts = [
            s.sd.value * s.sd.value for _, s in self.of_others if s.target.predictor == predictor
        ]
        for spreads, covariance in self.sets:
            for a, row in zip(spreads, covariance.matrix(), strict=True):
                for b, entry in zip(spreads, row, strict=True):
                    if a.target.predictor == b.target.predictor == predictor:
                        parts.append(float(np.mean(inner[a.column] * inner[b.column])) * entry)
        return total(parts)


def add_random_effects(parameters: Parameters, ground: Groundwork) -> RandomEffects | None:
    """Their sds and correlations."""
    if not (clusters := ground.dataset.clusters):
        return None
    main, (outcome, *latents) = clusters.main, _targets(ground)
    of_subject = [x.once is not None for x in ground.dataset.measurement.classical]
    by_row = [target for target, is_own in zip(latents, of_subject, strict=True) if not is_own]
    found = RandomEffects(clusters, *_scaling(main, parameters, [outcome, *by_row]))
    for targets in ([outcome], by_row):
        for columns in main.sets if targets else ():
            spreads = [_add_sd(parameters, found, main, t, j) for t in targets for j in columns]
            labels = [spread.target.prefix + main.names[spread.column] for spread in spreads]
            names = {
                (j, k): f"corr({labels[k]}, {labels[j]} | {main.name})"
                for k, j in combinations(range(len(spreads)), 2)
            }
            found.sets.append((spreads, parameters.covariance([s.sd for s in spreads], names)))
            _report_at_zero(found, *found.sets[-1])
        for g, other in enumerate(clusters.others):
            is_nested = main.is_within(other)
            for target in latents if targets is by_row and is_nested else targets:
                found.of_others.append((g, _add_sd(parameters, found, other, target, 0)))
    return found


def _targets(ground: Groundwork) -> list[Target]:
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


def _residuals(values: np.ndarray, columns: Sequence[np.ndarray]) -> np.ndarray:
    factor = triangular_factor([*columns, values])
    return values - sum(
        b * c for b, c in zip(regress(factor[:, :-1], factor[:, -1]), columns, strict=True)
    )


def _scaling(
    main: Grouping, parameters: Parameters, targets: list[Target]
) -> tuple[list[float], list[float]]:
    """A slope's origin is the user's 0, unless that is beyond the data, as the year 0 is.

    A prior on the correlation at the column's mean would be far from the one that users expect.
    """
    origins = [0.0] * len(main.names)
    for columns in main.sets:
        names = [target.prefix + main.names[j] for target in targets for j in columns]
        given = [f"sd({a} | {main.name})" for a in names]
        given += [f"corr({a}, {b} | {main.name})" for a, b in combinations(names, 2)]
        if main.names[columns[0]] == INTERCEPT and not any(map(parameters.has_prior, given)):
            for j in columns[1:]:
                origins[j] = float(np.clip(0, main.columns[j].min(), main.columns[j].max()))
    pairs = zip(main.columns, origins, strict=True)
    return origins, [math.sqrt(np.mean((column - origin) ** 2)) for column, origin in pairs]


def _add_sd(
    parameters: Parameters, effects: RandomEffects, grouping: Grouping, target: Target, j: int
) -> EffectSd:
    main, size = effects.clusters.main, len(grouping.codes) / grouping.count
    within, start = 1 / target.information, LIKELY_SD
    if target.residuals is not None:
        means = grouping.means(target.residuals)
        squares = np.sum((target.residuals - means[grouping.codes]) ** 2)
        within = squares / (len(grouping.codes) - grouping.count) if size > 1 else means.var() / 2
        within = max(within, 1e-12)
        start = math.sqrt(max(means.var() - within / size, within / size / 2))
    variance, scale = within / size, 1.0
    if grouping is not main and main.is_within(grouping):
        variance += (
            (within if target.residuals is not None else start**2) * grouping.count / main.count / 2
        )
    if grouping.names[j] != INTERCEPT:
        column, scale = main.columns[j], effects.scales[j]
        variance /= np.mean((column - main.means(column)[main.codes]) ** 2) / scale**2
        start /= 2
    name = f"sd({target.prefix}{grouping.names[j]} | {grouping.name})"
    error = math.sqrt(variance)
    sd = parameters.between_clusters(
        name,
        start,
        error,
        grouping.count,
        EFFECT_SD,
        unit=target.unit / scale,
        default_words="half-{}",
    )
    return EffectSd(target, j, sd, error, start)


def _report_at_zero(
    effects: RandomEffects, spreads: list[EffectSd], covariance: Covariance
) -> None:
    """An intercept's sd, and its correlations, are those where every column is 0."""
    if not any(effects.origins[spread.column] for spread in spreads):
        return
    moves, first = np.eye(len(spreads)), spreads[0].column
    for a, b in combinations(range(len(spreads)), 2):
        if spreads[a].column == first and spreads[a].target is spreads[b].target:
            moves[a, b] = -effects.origins[spreads[b].column] / effects.scales[spreads[b].column]
    halves = [[dot(move, row) for row in covariance.matrix()] for move in moves.tolist()]
    moved = [[dot(move, half) for move in moves.tolist()] for half in halves]
    sds = [sqrt(row[a]) for a, row in enumerate(moved)]
    for spread, sd in zip(spreads, sds, strict=True):
        if spread.column == first:
            spread.sd.correction = spread.sd.unit * (sd - spread.sd.value)
            spread.sd.default_words += " at the data's nearest to 0"
    for (a, b), correlation in covariance.correlations.items():
        correlation.correction = moved[a][b] / (sds[a] * sds[b]) - correlation.value
