"""Choose how many nodes each cluster's integral has, and check them against the draws.

As in `node_rule`, the sd of the error over the posterior bounds the shift of any mean.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from fastme.exceptions import InputError
from fastme.likelihood.cluster_layout import Quadrature
from fastme.model.model import Model
from fastme.model.node_rule import spaced
from fastme.sampling.mode import feasible, find_mode

LADDER = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 29, 35, 42, 50, 60, 72, 86, 100, 120, 150)
AIMED_SHIFT, HOPELESS_SHIFT = 0.005, 0.1  # in posterior sds
MOST_NODES = 500
TUNING_DRAWS, CHECKING_DRAWS, SPREAD = 16, 32, 1.2
FIRST_COUNTS = (8, 4)  # on the first axes that need any; the others start with 2
WARNING = (
    "The integral over each {name}'s effects is too coarse, even at its finest: it may shift a "
    "mean by {shift:.2g} of its sd. The effects are very large for so few rows each. Drop a random "
    "slope, or give their sds narrower priors."
)


def guessed(model: Model) -> Model:
    """With a few nodes on each axis that moves eta."""
    assert model.slots.clusters
    rule = Quadrature((1,) * model.slots.clusters.axes, model.dataset.y.is_normal)
    if rule.is_exact:
        return _with(model, rule)
    density = _with(model, rule.with_count(0, 2)).density()
    jolt = 0.2 * np.random.default_rng(0).standard_normal(len(model.start))
    point, counts = feasible(density, model.start + jolt)[:, None], iter(FIRST_COUNTS)
    rule = rule.with_count(0, 2)
    level, found = density.evaluate(point)[0], [next(counts)]
    for axis in range(1, rule.axes):
        gap = _with(model, rule.with_count(axis, 2)).density().evaluate(point)[0] - level
        found.append(1 if abs(gap) < 1e-12 * model.dataset.rows else next(counts, 2))
    return _with(model, _checked(Quadrature(tuple(found)), model))


def with_nodes(model: Model) -> Model:
    """In place of the guess."""
    if model.layout.quadrature.is_exact:
        return model
    mode = find_mode(model.density(), model.start, tolerance=0.1)
    normals = np.random.default_rng(0).standard_normal((len(mode.centre), 2 * TUNING_DRAWS))
    points = mode.centre[:, None] + SPREAD * mode.factor @ normals
    likely = np.argsort(-np.nan_to_num(model.density().evaluate(points), nan=-np.inf))
    return _tuned(replace(model, start=mode.centre), points[:, likely[:TUNING_DRAWS]], AIMED_SHIFT)


def shift_by_nodes(model: Model, draws: np.ndarray) -> float:
    """The most that more nodes would move a mean of these draws, in its own sds."""
    if model.layout.quadrature.is_exact:
        return 0.0
    points = spaced(draws[: len(model.start)], CHECKING_DRAWS)
    own, other = (_by_rule(of).density().evaluate(points) for of in (model, finer(model)))
    return float(np.std(own - other))


def finer(model: Model) -> Model:
    """For one cluster's results, in which an error counts even if it is the same at every draw."""
    if (rule := model.layout.quadrature).is_exact:
        return model
    return _with(model, Quadrature(tuple(_further(count, 2) for count in rule.counts)))


def refined(model: Model, draws: np.ndarray, strictness: float) -> Model:
    points = spaced(draws[: len(model.start)], CHECKING_DRAWS)
    return _tuned(model, points, AIMED_SHIFT / math.sqrt(strictness))


def warning(model: Model, shift: float) -> str:
    assert model.dataset.clusters
    return WARNING.format(name=model.dataset.clusters.main.name, shift=shift)


def _tuned(model: Model, points: np.ndarray, aim: float) -> Model:
    """Add nodes to the axis that is furthest off, until none is, or there is no room."""

    # A quicker kind leaves it the single points, where even a constant error would be a mismatch.
    is_mixed = any(batch.kind != "clusters" for batch in model.layout.segments)
    plain = _by_rule(model)

    @cache
    def values(rule: Quadrature) -> np.ndarray:
        return _with(plain, rule).density().evaluate(points)

    def error(rule: Quadrature, axis: int) -> float:
        """Errors alternate in sign along the ladder, so two steps are needed to see one."""
        count = rule.counts[axis]
        further = (values(rule.with_count(axis, _further(count, steps))) for steps in (1, 2))
        gaps = np.array([found - values(rule) for found in further])
        return float(np.nan_to_num(gaps.std(axis=1) + is_mixed * np.abs(gaps.mean(axis=1))).max())

    rule = Quadrature(tuple(min(count, 2) for count in model.layout.quadrature.counts))
    spanned = [axis for axis, count in enumerate(rule.counts) if count > 1]
    while math.hypot(*(errors := [error(rule, axis) for axis in spanned])) > aim:
        axis = spanned[int(np.argmax(errors))]
        finer = rule.with_count(axis, _further(rule.counts[axis], 1 + (max(errors) > 10 * aim)))
        if finer == rule or len(finer.nodes) > MOST_NODES:
            return _with(model, _checked(finer, model) if max(errors) > HOPELESS_SHIFT else rule)
        rule = finer
    return _with(model, rule)


def _further(count: int, steps: int) -> int:
    return 1 if count == 1 else LADDER[min(LADDER.index(count) + steps, len(LADDER) - 1)]


def _checked(rule: Quadrature, model: Model) -> Quadrature:
    assert model.dataset.clusters
    if math.prod(rule.counts) > MOST_NODES:
        raise InputError(
            f"The integral over each {model.dataset.clusters.main.name}'s effects needs over "
            f"{MOST_NODES} nodes, which is the limit. Drop a random slope. Each noisy covariate "
            "whose errors differ between rows, or that has gaps, adds to the count too."
        )
    return rule


def _by_rule(model: Model) -> Model:
    """With no batch of a quicker kind, which has nodes of its own."""
    general = [replace(batch, kind="clusters") for batch in model.layout.segments]
    return replace(model, layout=replace(model.layout, segments=general))


def _with(model: Model, rule: Quadrature) -> Model:
    return replace(model, layout=replace(model.layout, quadrature=rule))
