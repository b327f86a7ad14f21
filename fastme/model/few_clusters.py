"""Coordinates in which the posterior of a factor with few levels is about normal.

Its sd is then uncertain, and the spread of much else depends on it: of the coefficients that its
levels share, and of their own effects if those are sampled. A first fit shows how. In that fit, the
sampled effects are N(0, 1), whatever their sd.
"""

from dataclasses import dataclass

import numpy as np

from fastme.data.clusters import Clusters, Grouping
from fastme.likelihood.compiled import slots_at
from fastme.model.model import Model
from fastme.model.random_effects import Effect, Loadings, RandomEffects
from fastme.model.rough import Groundwork
from fastme.parameters.tape import Value, dot, log, sqrt, total
from fastme.parameters.transforms import Parameters
from fastme.sampling.mode import Normal

MANY_CLUSTERS = 100
BETWEEN = 0.9  # the share of a column's variance that makes it a property of the clusters


@dataclass(frozen=True)
class Anchor:
    """The first fit."""

    mode: Normal
    loadings: Loadings

    @classmethod
    def of(cls, first: Model, mode: Normal) -> Anchor:
        assert first.slots.clusters
        slots = slots_at(first.layout.program, mode.centre[:, None], 0, first.slots.zero)[:, 0]
        entries = next(iter(first.slots.clusters.loadings.values())).tolist()
        return cls(mode, {(p, column, axis): float(slots[s]) for p, column, s, axis in entries})


def needs_anchor(clusters: Clusters | None) -> bool:
    if clusters is None:
        return False
    sizes = [len(columns) for columns in clusters.main.sets]
    is_few = bool(sizes) and clusters.main.count < MANY_CLUSTERS
    return is_few or bool(clusters.others) or max(sizes, default=0) > 1


def stretch_coefficients(
    parameters: Parameters, effects: RandomEffects, ground: Groundwork, anchor: Anchor
) -> None:
    """Before they are declared."""
    of_exposure = dict(zip(ground.basis.names, ground.recorded[1:], strict=True))
    of_outcome = dict(zip(ground.measured_names, ground.measured_columns(), strict=True))
    variances: dict[str, list[list[Value]]] = {}  # of each coefficient: now, and at the start
    for effect in (*effects.of_main, *effects.of_others):
        grouping, names = effect.grouping, [effect.grouping.names[effect.column]]
        if effect.is_intercept:
            columns = of_exposure if effect.target.predictor else of_outcome
            names += [name for name, column in columns.items() if _is_between(column, grouping)]
        both = [
            (v + effect.error**2) / grouping.count
            for v in (effect.covariance(effect), effect.start**2)
        ]
        for name in names:
            variances.setdefault(effect.target.prefix + name, []).append(both)
    parameters.centre = anchor.mode.centre
    for name, parts in variances.items():
        now, then = map(total, zip(*parts, strict=True))
        parameters.stretches[name] = sqrt(now / then)


def add_levels(
    parameters: Parameters, effects: RandomEffects, anchor: Anchor | None
) -> list[list[Value]]:
    """The effects of each of `of_others`, last of all."""
    if anchor is None:
        sizes = (effect.grouping.count for effect in effects.of_others)
        found: list[list[Value]] = [[parameters.coordinate(0.0) for _ in range(n)] for n in sizes]
        parameters.log_jacobian -= total(dot(values, values) for values in found) / 2
        return found
    centre, inverse = anchor.mode.centre, np.linalg.inv(anchor.mode.factor)
    curvature, plain, found = inverse.T @ inverse, list(parameters.plain), []
    moved = [parameters.plain[i] - centre[i] for i in plain]
    for effect in effects.of_others:
        sd, values = effect.loadings[0], []
        now, then, counts = _within(effects, effect, anchor)
        for count in counts:
            i, u = len(parameters.start), parameters.coordinate(0.0)
            information = max(curvature[i, i] - 1, 1e-6)
            pull = (1 + information) * centre[i] - dot(curvature[i, plain].tolist(), moved)
            error = max(1 / information - then / count, 0.05 / information) + now / count
            whole = 1 / sqrt(error + sd * sd)
            share = whole * sqrt(error)
            standard = whole * whole * sd * pull / information + share * u
            values.append(sd * standard)
            parameters.log_jacobian += log(share) - standard * standard / 2
        found.append(values)
    return found


def _within(
    effects: RandomEffects, effect: Effect, anchor: Anchor
) -> tuple[Value, float, list[int]]:
    """The variance of the clusters in a level, now and in the first fit; and their numbers."""
    main, other = effects.clusters.main, effect.grouping
    for own in effects.of_main if main.is_within(other) else ():
        if own.target is effect.target and own.is_intercept:
            then = sum(anchor.loadings[own.place(axis)] ** 2 for axis in own.loadings)
            return own.covariance(own), then, np.bincount(other.codes[main.first]).tolist()
    return 0.0, 0.0, [1] * other.count


def _is_between(column: np.ndarray, grouping: Grouping) -> bool:
    return bool(grouping.means(column)[grouping.codes].var() > BETWEEN * column.var())
