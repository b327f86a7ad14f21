"""Wire random effects, and the true values of subjects, to the axes of each cluster's effects."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from fastme.data.clusters import INTERCEPT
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
    shared, axes, names = [], 0, effects.clusters.main.names
    for spreads, covariance in effects.sets:
        matrix = covariance.correlation_matrix("value")
        for a in range(len(spreads)):
            loadings, matrix = take_out(matrix, a)
            for spread, loading in zip(spreads[a:], loadings[a:], strict=True):
                column = NO_COLUMN if names[spread.column] == INTERCEPT else spread.column
                slot = place([spread.sd.value * loading])
                shared.append((spread.target.predictor, column, slot, axes + a))
        axes += len(spreads)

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

    others = list(zip(effects.of_others, levels, strict=True))
    return ClusterSlots(
        axes,
        effects.origins,
        effects.scales,
        within,
        entries,
        _table([(s.target.predictor, g, place(values)) for (g, s), values in others], 3),
        _table(
            [
                (s.target.predictor, NO_COLUMN, place([s.sd.value]), axis)
                for axis, (_, s) in enumerate(effects.of_others, axes)
            ],
            4,
        ),
    )


def _table(rows: Iterable[tuple[int, ...]], width: int) -> np.ndarray:
    return np.array(rows, np.intc).reshape(-1, width)
