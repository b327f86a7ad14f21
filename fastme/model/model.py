"""A model that is ready to sample: its layout, and the way back to the user's names and units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastme._core.density import Density
from fastme.likelihood.cluster_layout import Integrated
from fastme.likelihood.cluster_segments import ClusterSorter
from fastme.likelihood.compiled import density_of, describe, describe_each, integrate, slots_at
from fastme.likelihood.grid import Rule
from fastme.likelihood.layout import Description, Layout, rows_in_block
from fastme.likelihood.node_segments import NodeSorter
from fastme.likelihood.segments import Slots, Sorter
from fastme.model.basis import Basis
from fastme.model.cells import Cells
from fastme.model.dataset import Dataset
from fastme.model.strata import Strata
from fastme.parameters.tape import Program
from fastme.sampling.mode import Normal, highest_peak


@dataclass(frozen=True)
class Model:
    """`report` maps a point to the values of `names`, in the data's units."""

    dataset: Dataset
    layout: Layout
    slots: Slots
    basis: Basis
    strata: Strata
    cells: Cells
    effects: np.ndarray  # see `wiring.effects`
    regressors: list[str]  # of the true covariates
    column_means: np.ndarray  # of the formula's columns: where the inner intercept applies
    column_scales: np.ndarray
    start: np.ndarray
    names: list[str]
    report: Program
    priors: dict[str, str]
    coefficients: list[str]  # the names of the formula's coefficients
    family_parameters: list[str]
    random_effects: list[str]  # the sds and correlations of the outcome's
    spread_slopes: list[str]
    components: list[list[str]]  # of a mixture: matching names, led by the one to order them by
    warnings: list[str]
    allowances: list[str]  # what it allows for, in sentences
    rule: Rule | None = None  # of the fitted rows' nodes

    def sorter(
        self,
        dataset: Dataset,
        z: list[np.ndarray] | None = None,
        cells: np.ndarray | None = None,
        afresh: bool = False,
    ) -> Sorter:
        """The fitted rows, or new ones, on this model's inner scale.

        Any nodes are those of the fitted rows; or if `afresh`, a first guess.
        """
        z = self.basis.columns(dataset) if z is None else z
        cells = self.cells.codes(dataset, self.basis) if cells is None else cells
        rows = dataset.measurement, dataset.columns, dataset.outcome, z, self.strata.codes(dataset)
        if dataset.clusters:
            inner = cells, self.slots, self.dataset.y.scale
            return ClusterSorter(dataset.clusters, *rows, *inner)
        if dataset.summed is None:
            return Sorter(*rows, cells, self.slots, self.dataset.y.scale)
        rule = None if afresh else self.rule
        return NodeSorter(dataset.summed, rule, *rows, cells, self.slots, self.dataset.y.scale)

    def laid_out(self, sorter: Sorter) -> Model:
        """With the segments of a sorter of the fitted rows."""
        layout = replace(self.layout, segments=[*sorter.segments()], constant=sorter.log_constant())
        return replace(self, layout=layout, rule=sorter.rule)

    def described(
        self, points: np.ndarray, dataset: Dataset | None = None, wanted: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, Description]]:
        """The fitted rows, or those that `wanted` marks, in blocks; or with other outcomes.

        Any clusters are at the mean of their effects, given the fitted rows.
        """
        sorter = self.sorter(dataset or self.dataset)
        if isinstance(sorter, ClusterSorter):
            effects = np.concatenate([found.mean for _, found in self.integrated(points)], axis=1)
        for rows in sorter.blocks(points.shape[1], wanted):
            if isinstance(sorter, ClusterSorter):
                segment = sorter.given(rows, effects[:, sorter.owner[rows]])
            else:
                segment = sorter.row_by_row(rows)
            yield rows, describe(self.layout, segment, points)

    def integrated(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, Integrated]]:
        """The fitted clusters, in order, a few at a time."""
        sorter = self.sorter(self.dataset)
        assert isinstance(sorter, ClusterSorter)
        for clusters in sorter.chunks(points.shape[1]):
            yield clusters, integrate(self.layout, sorter.batch(clusters), points)

    def log_joints(self, points: np.ndarray) -> Iterator[np.ndarray]:
        """(row, point) blocks of each row's log likelihood, or cluster's, in no set order."""
        segments = [segment for segment in self.layout.segments if segment.family]
        if self.dataset.clusters:
            yield from (found.log_joint for _, found in self.integrated(points))
        elif any(segment.is_factor for segment in segments):
            yield from (terms.log_joint for _, terms in self.described(points))
        elif self.dataset.rows <= rows_in_block(points.shape[1], max(s.fan for s in segments)):
            yield np.vstack([t.log_joint for t in describe_each(self.layout, segments, points)])
        else:
            parts = (
                part for s in segments for part in s.parts(rows_in_block(points.shape[1], s.fan))
            )
            yield from (describe(self.layout, part, points).log_joint for part in parts)

    def given_truth(self) -> Model:
        """With the outcome as it depends on the true covariates, whatever the fit relied on."""
        if not self.dataset.y.by_mean:
            return self
        dataset = replace(self.dataset, outcome=self.dataset.family.given_truth(self.dataset.y))
        slots = replace(self.slots, own=self.slots.own_given_truth)
        return replace(self, dataset=dataset, slots=slots)

    def opened(self, point: np.ndarray) -> tuple[Model, np.ndarray]:
        """The model with its slots for coordinates, to ask what if; and those slots at `point`."""
        layout = self.layout
        size = layout.prevalence + (layout.levels - 1) * layout.columns  # the outputs' end
        program = Program(size, np.zeros(size), np.empty((0, 5), np.intc))
        slots = slots_at(layout.program, point[:, None], 0, size)
        return replace(self, layout=replace(layout, program=program)), slots

    @property
    def eta_slots(self) -> slice:
        """Those that `effects` describes."""
        return slice(self.slots.curves, self.slots.curves + len(self.effects))

    def density(self) -> Density:
        return density_of(self.layout)

    def search_start(self) -> np.ndarray:
        """Where the search for the mode begins.

        A precise outcome, such as a large count, all but reveals a discrete covariate, and each way
        of sorting the rows between its levels then has a peak of its own.
        """
        outcome = self.dataset.y
        if self.dataset.measurement.discrete and not (outcome.is_yes_no or outcome.by_mean):
            return highest_peak(self.density(), self.start, len(self.coefficients))
        return self.start

    def values_at(self, points: np.ndarray) -> np.ndarray:
        """A row for each of `names`, at each column of `points`."""
        return slots_at(self.report, points, self.report.dimension, len(self.names))

    def named(self, point: np.ndarray) -> dict[str, float]:
        return dict(zip(self.names, self.values_at(point[:, None])[:, 0].tolist(), strict=True))

    def linearised(self, normal: Normal) -> tuple[np.ndarray, np.ndarray]:
        """Those values at the centre, and their (name, axis) changes along the normal's axes."""
        steps = 0.01 * normal.factor
        points = normal.centre[:, None] + np.hstack([np.zeros((len(steps), 1)), steps, -steps])
        values = self.values_at(points)
        above, below = np.split(values[:, 1:], 2, axis=1)
        return values[:, 0], (above - below) / 0.02
