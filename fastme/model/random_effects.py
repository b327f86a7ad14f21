"""The parameters of random effects: in the outcome, and in each noisy covariate's true values.

Without the second, rows would be pulled towards the mean of all clusters and not their own, and a
slope of 1 could come out at a half.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from fastme.data.clusters import INTERCEPT, Clusters, Grouping
from fastme.likelihood.cluster_layout import NO_COLUMN
from fastme.model.effect_sizes import Target, find_targets, rough_sizes
from fastme.model.rough import Groundwork
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value, dot, log, sqrt, total
from fastme.parameters.transforms import UNIFORM, Parameters

EFFECT_SD = Prior("t", scale=2.5, shapes=(3.0,))  # a half-normal would shrink a large sd
CLEAR = 6.0  # standard errors, at which a loading keeps away from 0 whatever the prior
PINCHED = 0.6  # a ratio of variances

type Loadings = Mapping[tuple[int, int, int], float]  # by predictor, column and axis


@dataclass
class Effect:
    """One factor's, on one inner column, for one target."""

    grouping: Grouping
    target: Target
    column: int
    start: float  # of its sd
    error: float  # of one level's
    loadings: dict[int, Value] = field(default_factory=dict)  # on each axis: a row of a root

    @property
    def label(self) -> str:
        return self.target.prefix + self.grouping.names[self.column]

    @property
    def is_intercept(self) -> bool:
        return self.grouping.names[self.column] == INTERCEPT

    def place(self, axis: int) -> tuple[int, int, int]:
        return self.target.predictor, NO_COLUMN if self.is_intercept else self.column, axis

    def covariance(self, other: Effect) -> Value:
        return total(v * other.loadings[a] for a, v in self.loadings.items() if a in other.loadings)


@dataclass(frozen=True)
class RandomEffects:
    """Inside, each of the main factor's columns is (column - origin) / scale."""

    clusters: Clusters
    origins: list[float]
    scales: list[float]
    of_main: list[Effect] = field(default_factory=list)  # one for each axis, the outcome's first
    of_others: list[Effect] = field(default_factory=list)  # each has one loading: its sd

    def variance(self, predictor: int) -> Value:
        """That they add to it, over all rows."""
        scaling = zip(self.clusters.main.columns, self.origins, self.scales, strict=True)
        inner = [(column - origin) / scale for column, origin, scale in scaling]
        own = [e for e in self.of_main if e.target.predictor == predictor]
        parts = [e.covariance(e) for e in self.of_others if e.target.predictor == predictor]
        for a in own:
            parts += [
                float(np.mean(inner[a.column] * inner[b.column])) * a.covariance(b) for b in own
            ]
        return total(parts)


def add_random_effects(
    parameters: Parameters, ground: Groundwork, first: Loadings
) -> RandomEffects | None:
    """Their sds and correlations. `first` has the main factor's loadings in any first fit."""
    if not (clusters := ground.dataset.clusters):
        return None
    main, (outcome, *latents) = clusters.main, find_targets(ground)
    pairs = zip(latents, ground.dataset.measurement.classical, strict=True)
    by_row = [target for target, x in pairs if x.once is None]
    found = RandomEffects(clusters, *_scaling(main))
    if _is_pinched(found, first):
        origins = np.where(found.origins, _edges(main), 0).tolist()
        found, first = replace(found, origins=origins), {}

    def effect(grouping: Grouping, target: Target, j: int) -> Effect:
        scale = found.scales[j] if grouping is main else 1.0
        return Effect(grouping, target, j, *rough_sizes(target, grouping, j, scale, main))

    is_grouped = main.count < len(main.codes)  # or a latent's effect would be its own scatter
    for targets in ([outcome], by_row):
        for columns in main.sets if targets and (is_grouped or targets is not by_row) else ():
            effects = [effect(main, target, j) for target in targets for j in columns]
            _add_root(parameters, effects, len(found.of_main), first)
            _declare(parameters, effects, found)
            found.of_main.extend(effects)
        for other in clusters.others:
            # A subject's true value can follow only a factor that is the same on all of its rows.
            for target in latents if targets is by_row and main.is_within(other) else targets:
                found.of_others.append(effect(other, target, 0))
                _add_root(parameters, found.of_others[-1:], 0, {})
                _declare(parameters, found.of_others[-1:], found)
    return found


def _scaling(main: Grouping) -> tuple[list[float], list[float]]:
    """Around a column's mean, a cluster's rows fix its intercept and its slope separately."""
    origins = [0.0] * len(main.names)
    for first, *others in main.sets:
        for j in others if main.names[first] == INTERCEPT else ():
            origins[j] = float(main.columns[j].mean())
    pairs = zip(main.columns, origins, strict=True)
    return origins, [math.sqrt(np.mean((column - origin) ** 2)) for column, origin in pairs]


def _edges(main: Grouping) -> list[float]:
    """The default prior is for an intercept where each column is 0, or as near as the data go.

    LKJ at a column's mean is far from what users expect, and at the year 0 it would be absurd.
    """
    return [float(np.clip(0, column.min(), column.max())) for column in main.columns]


def _is_pinched(found: RandomEffects, first: Loadings) -> bool:
    """Whether clusters fan out from that edge. Its prior then has a spike, seen from the mean."""
    steps = (np.array(_edges(found.clusters.main)) - found.origins) / found.scales
    at_mean, at_edge = np.zeros((2, len(steps)))
    for (predictor, column, axis), loading in first.items():
        if not predictor:
            at_mean[axis] += loading * (column == NO_COLUMN)
            at_edge[axis] += loading * (1 if column == NO_COLUMN else steps[column])
    return bool(at_edge @ at_edge < PINCHED * (at_mean @ at_mean))


def _add_root(parameters: Parameters, effects: list[Effect], axis: int, first: Loadings) -> None:
    """The Cholesky factor of their covariance, on the axes from that one on.

    The prior holds a row's other entries within about its last, which may be near 0. So each is
    standardised by that and by the data together.
    """
    count, diagonal = effects[0].grouping.count, []
    for j, effect in enumerate(effects):
        diagonal.append(own := parameters.between_clusters(effect.start, effect.error, count))
        parameters.log_jacobian += (len(effects) - j) * log(own)
        for k, other in enumerate(effects[:j]):
            found = first.get(effect.place(axis + k), 0.0)
            seen = diagonal[k] * diagonal[k] / (diagonal[k] * diagonal[k] + other.error**2)
            by_data = count * seen / (own * own + effect.error**2)
            is_clear = count * found**2 > CLEAR**2 * (effect.start**2 + effect.error**2)
            variance = 1 / (by_data + 3 / (own * own + found**2 * is_clear))
            centre = variance * by_data * found
            effect.loadings[axis + k] = centre + sqrt(variance) * parameters.coordinate(0.0)
            parameters.log_jacobian += log(variance) / 2
        effect.loadings[axis + j] = own


def _declare(parameters: Parameters, effects: list[Effect], found: RandomEffects) -> None:
    """An intercept is reported where each column is 0, and a user's prior is for that one."""
    factor, edges = effects[0].grouping.name, _edges(found.clusters.main)
    names = [f"sd({effect.label} | {factor})" for effect in effects]
    pairs = {
        (j, k): f"corr({effects[k].label}, {effects[j].label} | {factor})"
        for k, j in combinations(range(len(effects)), 2)
    }
    shown = at_prior = _covariance_at(effects, found, [0.0] * len(edges))
    is_beyond = effects[0].is_intercept and any(
        edges[e.column] for e in effects if not e.is_intercept
    )
    if is_beyond and not any(map(parameters.has_prior, [*names, *pairs.values()])):
        at_prior = _covariance_at(effects, found, edges)
    sds, shown_sds = ([sqrt(row[j]) for j, row in enumerate(of)] for of in (at_prior, shown))
    parameters.log_jacobian -= len(effects) * total(map(log, sds))
    declared, correlations = [], {}
    for effect, name, sd, shown_sd in zip(effects, names, sds, shown_sds, strict=True):
        unit = effect.target.unit / (1.0 if effect.is_intercept else found.scales[effect.column])
        declared.append(
            parameters.add(name, "scale", sd, EFFECT_SD, unit=unit, default_words="half-{}")
        )
        if at_prior is not shown and effect.is_intercept:
            declared[-1].correction = unit * (shown_sd - sd)
            declared[-1].default_words += " at the edge of the data that is nearest to 0"
    for (j, k), name in pairs.items():
        value = at_prior[j][k] / (sds[j] * sds[k])
        correlations[j, k] = parameters.add(
            name, "correlation", value, UNIFORM, default_words="LKJ(2)"
        )
        if at_prior is not shown:
            correlations[j, k].correction = shown[j][k] / (shown_sds[j] * shown_sds[k]) - value
    parameters.add_covariance(declared, correlations)


def _covariance_at(
    effects: list[Effect], found: RandomEffects, values: list[float]
) -> list[list[Value]]:
    """With each intercept where the columns have those values."""
    axes = sorted(effects[-1].loadings)
    root = [[effect.loadings.get(axis, 0.0) for axis in axes] for effect in effects]
    for a, b in combinations(range(len(effects)), 2):
        if effects[a].is_intercept and effects[a].target is effects[b].target:
            j = effects[b].column
            step = (values[j] - found.origins[j]) / found.scales[j]
            root[a] = [own + step * slope for own, slope in zip(root[a], root[b], strict=True)]
    return [[dot(a, b) for b in root] for a in root]
