"""Wire random effects, and the true values of subjects, to the axes of each cluster's effects."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from fastme.data.measurement import Latent
from fastme.likelihood.cluster_layout import NO_COLUMN, ClusterSlots
from fastme.model.random_effects import RandomEffects
from fastme.parameters.tape import Expr, Value, take_out

# Left within a subject, or a reading with next to no error would cancel its density to noise.
NUGGET = 1e-10

Place = Callable[[Iterable[Value]], int]  # puts values in adjacent slots, and gives the first
Entry = tuple[int, int, int, int]  # of `Membership.loadings`


def cluster_slots(
    effects: RandomEffects,
    levels: list[list[Value]],
    latents: list[Latent],
    covariances: Mapping[int, list[list[Value]]],
    place: Place,
) -> ClusterSlots:
    """`covariances` are the latents', by their slots. The outcome's axes come first."""
    shared, axes = [], len(effects.of_main)
    for effect in effects.of_main:
        for axis, loading in effect.loadings.items():
            predictor, column, _ = effect.place(axis)
            shared.append((predictor, column, place([loading]), axis))

    of_subject = [k for k, x in enumerate(latents) if x.once is not None]
    within, entries = {}, {}
    for first, matrix in covariances.items():
        own: list[Entry] = []
        for axis, k in enumerate(of_subject, axes):
            loadings, matrix = take_out(matrix, k)
            moved = (
                (j, loading) for j, loading in enumerate(loadings) if isinstance(loading, Expr)
            )
            own += [(1 + j, NO_COLUMN, place([loading]), axis) for j, loading in moved]
        for k in of_subject:
            matrix[k][k] = NUGGET
        within[first] = place(entry for row in matrix for entry in row) if own else first
        entries[first] = _table(shared + own, 4)
    axes += len(of_subject)

    factors = [grouping.name for grouping in effects.clusters.others]
    sampled, as_axes = [], []
    for axis, (effect, values) in enumerate(zip(effects.of_others, levels, strict=True), axes):
        predictor = effect.target.predictor
        sampled.append((predictor, factors.index(effect.grouping.name), place(values)))
        as_axes.append((predictor, NO_COLUMN, place(effect.loadings.values()), axis))
    tables = _table(sampled, 3), _table(as_axes, 4)
    return ClusterSlots(axes, effects.origins, effects.scales, within, entries, *tables)


def _table(rows: Iterable[tuple[int, ...]], width: int) -> np.ndarray:
    return np.array(rows, np.intc).reshape(-1, width)
