"""Coordinates in which the posterior of a factor with few levels is about normal.

Its sd is then uncertain, and the spread of much else depends on it: of the coefficients that its
levels share, and of their own effects if those are sampled. A first fit shows how. In that fit, the
sampled effects are N(0, 1), whatever their sd.
"""

from dataclasses import dataclass

import numpy as np

from fastme.data.clusters import INTERCEPT, Clusters, Grouping
from fastme.model.random_effects import EffectSd, RandomEffects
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
    values: dict[str, float]  # by name, in the data's units


def needs_anchor(clusters: Clusters | None) -> bool:
    if clusters is None:
        return False
    return bool(clusters.others or (clusters.main.names and clusters.main.count < MANY_CLUSTERS))


def stretch_coefficients(
    parameters: Parameters, effects: RandomEffects, ground: Groundwork, anchor: Anchor
) -> None:
    """Before they are declared."""
    of_exposure = dict(zip(ground.basis.names, ground.recorded[1:], strict=True))
    of_outcome = dict(zip(ground.measured_names, ground.measured_columns(), strict=True))
    variances: dict[str, list[list[Value]]] = {}  # of each coefficient: now, and at the start
    for grouping, spread in effects.spreads:
        names = [grouping.names[spread.column]]
        if names == [INTERCEPT]:
            columns = of_exposure if spread.target.predictor else of_outcome
            names += [name for name, column in columns.items() if _is_between(column, grouping)]
        for name in names:
            variances.setdefault(spread.target.prefix + name, []).append(
                [
                    (sd * sd + spread.error**2) / grouping.count
                    for sd in (spread.sd.value, spread.start)
                ]
            )
    parameters.centre = anchor.mode.centre
    for name, parts in variances.items():
        now, then = map(total, zip(*parts, strict=True))
        parameters.stretches[name] = sqrt(now / then)


def add_levels(
    parameters: Parameters, effects: RandomEffects, anchor: Anchor | None
) -> list[list[Value]]:
    """The effects of each of `of_others`, last of all."""
    if anchor is None:
        sizes = (effects.clusters.others[g].count for g, _ in effects.of_others)
        found: list[list[Value]] = [[parameters.coordinate(0.0) for _ in range(n)] for n in sizes]
        parameters.log_jacobian -= total(dot(values, values) for values in found) / 2
        return found
    centre, inverse = anchor.mode.centre, np.linalg.inv(anchor.mode.factor)
    curvature, plain, found = inverse.T @ inverse, list(parameters.plain), []
    moved = [parameters.plain[i] - centre[i] for i in plain]
    for g, spread in effects.of_others:
        sd, values = spread.sd.value, []
        now, then, counts = _within(effects, spread, effects.clusters.others[g], anchor)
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
    effects: RandomEffects, spread: EffectSd, other: Grouping, anchor: Anchor
) -> tuple[Value, float, list[int]]:
    """The variance of the clusters in a level, now and in the first fit; and their numbers."""
    main = effects.clusters.main
    for grouping, own in effects.spreads if main.is_within(other) else ():
        if grouping is main and own.target is spread.target and main.names[own.column] == INTERCEPT:
            then = (anchor.values[own.sd.name] / own.sd.unit) ** 2
            return own.sd.value * own.sd.value, then, np.bincount(other.codes[main.first]).tolist()
    return 0.0, 0.0, [1] * other.count


def _is_between(column: np.ndarray, grouping: Grouping) -> bool:
    return bool(grouping.means(column)[grouping.codes].var() > BETWEEN * column.var())
