"""The posterior of clustered rows. Given their clusters' effects, they are ordinary rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from fastme.data.clusters import INTERCEPT, Clusters
from fastme.families.predictive import Noise
from fastme.likelihood.cluster_layout import NO_COLUMN, ClusterSlots, Integrated, Quadrature
from fastme.likelihood.cluster_segments import ClusterSorter
from fastme.likelihood.compiled import describe, integrate, slots_at
from fastme.likelihood.layout import Description, Layout, Segment, rows_in_block
from fastme.model.cluster_rule import finer
from fastme.model.dataset import Dataset
from fastme.model.model import Model
from fastme.model.new_rows import NewRows, fitted_context
from fastme.results.blocks import Block, Part, Posterior

FOLDS = 10  # a cluster with more rows has a tenth of them left out at once
BLOCKS = 4  # of rows, whose clusters are integrated together

# Some rows; their (axis, row, draw) effects; and if those are only means, a root of their spread.
Effects = tuple[np.ndarray, np.ndarray, np.ndarray]


def posterior_of(model: Model, points: np.ndarray) -> Posterior:
    if model.dataset.clusters:
        return ClusterPosterior(finer(model), points)
    return Posterior(model, points)


@dataclass(frozen=True)
class ClusterPosterior(Posterior):
    @property
    def wiring(self) -> ClusterSlots:
        assert self.model.slots.clusters
        return self.model.slots.clusters

    @property
    def clusters(self) -> Clusters:
        assert self.model.dataset.clusters
        return self.model.dataset.clusters

    def sorter(self, dataset: Dataset) -> ClusterSorter:
        sorter = self.model.sorter(dataset)
        assert isinstance(sorter, ClusterSorter)
        return sorter

    def with_moments(self) -> Iterator[tuple[np.ndarray, Segment, Description]]:
        sorter, layout = self._fitted, self.model.layout
        for rows, effects, _ in self._drawn(sorter.owner[: sorter.rows], self._integrator(sorter)):
            for part in sorter.split(rows):
                segment = sorter.given(rows[part], effects[:, part])
                yield rows[part], segment, describe(layout, segment, self.points, True)

    def predicted(self, new: NewRows, noise: Noise | None = None) -> Iterator[Block]:
        """A known cluster's effects are drawn at each point. A new one's are averaged over."""
        assert new.dataset.clusters
        codes, layout = new.dataset.clusters.main.codes, self.model.layout
        if new.places is not None:
            effects = self._drawn(new.places[codes], self._integrator(self._fitted), noise)
        else:
            axes = self.wiring.axes + len(self.wiring.as_axes)
            layout = replace(layout, quadrature=Quadrature((1,) * axes, is_exact=True))
            source = None if new.are_true else self.sorter(new.dataset)
            integrator = self._integrator(source, layout)
            effects = self._drawn(codes, integrator, noise, is_averaged=noise is None)
        if new.are_true:
            return self._at_true_values(new, (self._added(new.dataset, *of) for of in effects))
        sorter = self.sorter(new.dataset)
        described = (found for of in effects for found in self._described(layout, sorter, *of))
        return self._blocks(new.dataset, new.context, sorter, described)

    def observed(self, wanted: np.ndarray | None = None) -> Iterator[Block]:
        """Each row's outcome given the rest of its cluster, whose nodes are placed without it."""
        layout, sorter, main = self.model.layout, self._fitted, self.clusters.main
        truth = replace(self, model=self.model.given_truth())  # so that no effect is averaged
        dataset, folds = truth.model.dataset, main.turns % FOLDS
        wanted = np.ones(dataset.rows, bool) if wanted is None else wanted
        unseen, context = [folds == fold for fold in range(FOLDS)], fitted_context(dataset)
        is_alone = (main.sizes[main.codes] <= FOLDS) & (dataset.y.weights is None)
        constants = np.broadcast_to(dataset.y.log_normaliser, dataset.rows)
        for clusters in sorter.chunks(self.size, wanted):
            rows, places = sorter.rows_of(clusters)
            rows, places = rows[wanted[rows]], places[wanted[rows]]
            whole = integrate(layout, sorter.batch(clusters), self.points).log_joint
            for fold in np.unique(folds[rows]):
                rest = integrate(layout, sorter.batch(clusters, unseen[fold]), self.points)
                for part in self._slices(np.flatnonzero(folds[rows] == fold)):
                    own = rest.take(places[part])
                    found = self._described(layout, truth._fitted, rows[part], own.mean, own.root)
                    for block in self._blocks(dataset, context, sorter, found):
                        # The ratio of two integrals doesn't take the effects for normal.
                        alone = block.rows[is_alone[block.rows]]
                        at = np.searchsorted(clusters, main.codes[alone])
                        logs = whole[at] - rest.log_joint[at] + constants[alone, None]
                        block.log_likelihood[is_alone[block.rows]] = logs
                        yield block

    def by_cluster(
        self, wanted: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some clusters, and their (cluster, draw) log p(outcomes | measurements)."""
        main, sorter = self.clusters.main, self._fitted
        constants = np.broadcast_to(self.model.dataset.y.log_normaliser, len(main.codes))
        constants = np.bincount(main.codes, constants)
        for clusters in sorter.chunks(self.size, None if wanted is None else wanted[main.codes]):
            found = integrate(self.model.layout, sorter.batch(clusters), self.points)
            yield clusters, found.log_joint - found.log_measured + constants[clusters, None]

    def on_columns(self, effects: np.ndarray) -> np.ndarray:
        """From (axis, cluster, draw) effects to the inner eta's, on the main factor's columns."""
        names = self.clusters.main.names
        found = np.zeros((len(names), *effects.shape[1:]))
        for predictor, column, slot, axis in next(iter(self.wiring.loadings.values())).tolist():
            if not predictor:
                place = names.index(INTERCEPT) if column == NO_COLUMN else column
                found[place] += self._slots[slot] * effects[axis]
        return found

    def of_other(self, factor: int) -> np.ndarray:
        """The inner eta's (level, draw) effects."""
        first = next(s for p, g, s in self.wiring.effects.tolist() if (p, g) == (0, factor))
        return self._slots[first : first + self.clusters.others[factor].count]

    @cached_property
    def _slots(self) -> np.ndarray:
        """As far as the last that belongs to the clusters."""
        return slots_at(self.model.layout.program, self.points, 0, self.model.slots.zero)

    @cached_property
    def _fitted(self) -> ClusterSorter:
        return self.sorter(self.model.dataset)

    def _slices(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.array_split(rows, -(-len(rows) // (BLOCKS * rows_in_block(self.size))))

    def _integrator(
        self, sorter: ClusterSorter | None, layout: Layout | None = None
    ) -> Callable[[tuple[int, ...]], Integrated]:
        """From some of a sorter's clusters to their effects. With none, to the effects' prior."""
        layout = layout or self.model.layout

        @lru_cache(1)  # a large cluster runs on through many slices
        def integrated(clusters: tuple[int, ...]) -> Integrated:
            if sorter is None:
                return Integrated.before_data(layout.quadrature.axes, len(clusters), self.size)
            return integrate(layout, sorter.batch(np.array(clusters)), self.points)

        return integrated

    def _drawn(
        self,
        codes: np.ndarray,
        integrator: Callable[[tuple[int, ...]], Integrated],
        noise: Noise | None = None,
        is_averaged: bool = False,
    ) -> Iterator[Effects]:
        """For rows in those clusters. Without `noise`, all share their standard normals."""
        normals, (levels, places) = None, np.unique(codes, return_inverse=True)
        for rows in self._slices(np.argsort(codes, kind="stable")):
            own, within = np.unique(places[rows], return_inverse=True)
            found = integrator(tuple(levels[own].tolist()))
            if is_averaged:
                yield rows, found.mean[:, within], found.root[:, :, within]
                continue
            if normals is None:
                shape = len(found.mean), len(levels), self.size
                normals = noise.normal(shape) if noise else _balanced(shape)
            yield rows, found.at(normals[:, own])[:, within], found.root[:0, :, within]

    def _described(
        self,
        layout: Layout,
        sorter: ClusterSorter,
        rows: np.ndarray,
        effects: np.ndarray,
        root: np.ndarray,
    ) -> Iterator[tuple[np.ndarray, Description]]:
        for part in sorter.split(rows):
            mean, variance = effects[:, part], 0.0
            if len(root):
                ends = [mean, *(mean + direction[:, part] for direction in root)]
                bare = (replace(sorter.given(rows[part], end), family=None) for end in ends)
                centre, *further = (
                    describe(layout, segment, self.points).mu[0] for segment in bare
                )
                variance = sum((mu - centre) ** 2 for mu in further)
            yield (
                rows[part],
                describe(layout, sorter.given(rows[part], mean, variance), self.points),
            )

    def _added(self, new: Dataset, rows: np.ndarray, effects: np.ndarray, root: np.ndarray) -> Part:
        """To the eta of rows at their true values."""
        assert new.clusters
        wiring, clusters = self.wiring, new.clusters
        scaling = zip(clusters.main.columns, wiring.origins, wiring.scales, strict=True)
        columns = np.reshape(
            [(c[rows] - origin) / scale for c, origin, scale in scaling], (-1, len(rows), 1)
        )
        others = [
            (slot, axis)
            for p, _, slot, axis in wiring.as_axes.tolist()
            if not p and clusters.are_new
        ]

        def moved(by: np.ndarray) -> np.ndarray:
            of_others = sum(self._slots[slot] * by[axis] for slot, axis in others)
            return (columns * self.on_columns(by)).sum(axis=0) + of_others

        shift = moved(effects)
        for g, other in enumerate(() if clusters.are_new else clusters.others):
            shift += self.of_other(g)[other.codes[rows]]
        return rows, shift, sum(moved(direction) ** 2 for direction in root)


def _balanced(shape: tuple[int, int, int]) -> np.ndarray:
    """(axis, cluster, draw) normals, with a mean of exactly 0 and an sd of 1 over the draws."""
    normals = np.random.default_rng(0).standard_normal((shape[0], 1, shape[2]))
    normals -= normals.mean(axis=2, keepdims=True)
    return np.broadcast_to(normals / np.maximum(normals.std(axis=2, keepdims=True), 1e-9), shape)
