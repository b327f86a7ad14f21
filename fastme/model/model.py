"""A model that is ready to sample: its layout, and the way back to the user's names and units."""

from dataclasses import dataclass

import numpy as np

from fastme.likelihood.layout import Layout
from fastme.likelihood.segments import Slots, Sorter
from fastme.model.basis import Basis
from fastme.model.dataset import Design
from fastme.model.strata import Strata
from fastme.parameters.tape import Program


@dataclass(frozen=True)
class Model:
    """`report` maps a point to the values of `names`, in the data's units."""

    design: Design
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

    def sorter(self, design: Design, z: list[np.ndarray] | None = None) -> Sorter:
        """The fitted rows, or new ones, on this model's inner scale."""
        z = self.basis.columns(design) if z is None else z
        return Sorter(design, z, self.strata.codes(design), self.slots, self.design.y.scale)
