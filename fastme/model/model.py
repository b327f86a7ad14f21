"""A model that is ready to sample: its layout, and the way back to the user's names and units."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastme._core.density import Density
from fastme.likelihood.compiled import density_of, describe, slots_at
from fastme.likelihood.layout import Description, Layout, Segment
from fastme.likelihood.segments import Slots, Sorter
from fastme.model.basis import Basis
from fastme.model.dataset import Dataset
from fastme.model.strata import Strata
from fastme.parameters.tape import Program
from fastme.sampling.mode import highest_peak

CELLS = 2**16  # rows times points in a block that stays in the cache


@dataclass(frozen=True)
class Model:
    """`report` maps a point to the values of `names`, in the data's units."""

    dataset: Dataset
    layout: Layout
    slots: Slots
    basis: Basis
    strata: Strata
    column_means: np.ndarray  # of the formula's columns: where the inner intercept applies
    start: np.ndarray
    names: list[str]
    report: Program
    priors: dict[str, str]
    coefficients: list[str]  # the names of the formula's coefficients
    family_parameters: list[str]
    components: list[list[str]]  # of a mixture: matching names, led by the one to order them by
    warnings: list[str]
    allowances: list[str]  # what it allows for, in sentences

    def sorter(self, dataset: Dataset, z: list[np.ndarray] | None = None) -> Sorter:
        """The fitted rows, or new ones, on this model's inner scale."""
        z = self.basis.columns(dataset) if z is None else z
        rows = dataset.measurement, dataset.columns, dataset.outcome, z, self.strata.codes(dataset)
        return Sorter(*rows, self.slots, self.dataset.y.scale)

    def described(
        self, points: np.ndarray, dataset: Dataset | None = None, moments: bool = False
    ) -> Iterator[tuple[np.ndarray, Segment, Description]]:
        """The fitted rows, or those of `dataset`, a block at a time."""
        sorter, step = self.sorter(dataset or self.dataset), max(CELLS // points.shape[1], 8)
        for group in sorter.groups():
            for start in range(0, len(group), step):
                segment = sorter.row_by_row(rows := group[start : start + step])
                yield rows, segment, describe(self.layout, segment, points, moments)

    def density(self) -> Density:
        return density_of(self.layout)

    def search_start(self) -> np.ndarray:
        """Where the search for the mode begins.

        A precise outcome, such as a large count, all but reveals a discrete covariate, and each way
        of sorting the rows between its levels then has a peak of its own.
        """
        if self.dataset.measurement.discrete and not self.dataset.y.is_yes_no:
            return highest_peak(self.density(), self.start, len(self.coefficients))
        return self.start

    def values_at(self, points: np.ndarray) -> np.ndarray:
        """A row for each of `names`, at each column of `points`."""
        return slots_at(self.report, points, self.report.dimension, len(self.names))
