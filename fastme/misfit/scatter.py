"""The MSWD: the squared residuals over their stated variances, per degree of freedom."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import ndtri, stdtrit

from fastme.model.model import Model
from fastme.numerics.evidence import WITHIN_ERROR, deviate
from fastme.numerics.least_squares import regress

FLAT = 1e7  # on the true covariates' variance, so that only its own readings place a row
STEPS, NUDGE = 4, 1e-6


@dataclass(frozen=True)
class Scatter:
    mswd: float
    dof: int

    @property
    def is_excessive(self) -> bool:
        return deviate(self.mswd, self.dof) > WITHIN_ERROR

    @property
    def inflation(self) -> float:
        """Of the coefficients' variance. An estimated scale makes their intervals Student's."""
        if not self.is_excessive:
            return 1.0
        return self.mswd * float(stdtrit(self.dof, 0.975) / ndtri(0.975)) ** 2

    def words(self) -> str:
        return (
            f"The scatter is {self.mswd**0.5:.2g} times what the error bars and the fixed sigma "
            f"allow (MSWD {self.mswd:.3g}, on {self.dof:,} degrees of freedom)."
        )


def scatter_of(model: Model, mode: np.ndarray) -> Scatter | None:
    """York's (2004) least sum of squares, by Gauss-Newton from the mode.

    None if sigma is free, or the model is no straight line with normal errors.
    """
    dataset, count = model.dataset, len(model.coefficients)
    if dataset.summed or dataset.clusters or not dataset.family.fixed_scatter():
        return None
    counts = (
        np.ones(dataset.rows, bool) if dataset.y.censoring is None else dataset.y.censoring == 0
    )
    for x in dataset.measurement.classical:
        counts = counts & (x.counts > 0)
    if (dof := int(counts.sum()) - count) < 1:
        return None
    opened, slots = model.opened(mode)
    for first in {first for of in model.slots.covariances for cells in of for first in cells}:
        slots[first : first + model.layout.latents**2] *= FLAT
    least = np.inf
    for _ in range(STEPS):
        probes, cross = np.tile(slots, count + 1), np.zeros((count + 1, count + 1))
        probes[model.eta_slots, 1:] += NUDGE * model.effects
        for rows, terms in opened.described(probes):
            mean, variance = ((terms.weights * of).sum(axis=0) for of in (terms.mu, terms.s2))
            variance += slots[model.slots.own[0]]
            found = ((dataset.y.columns[0, rows, None] - mean) / np.sqrt(variance))[counts[rows]]
            found[:, 1:] = (found[:, :1] - found[:, 1:]) / NUDGE
            cross += found.T @ found
        if not cross[0, 0] < least * (1 - 1e-5):
            break
        least = cross[0, 0]
        slots[model.eta_slots, 0] += model.effects @ regress(cross[1:, 1:], cross[1:, 0])
    return Scatter(float(least) / dof, dof) if np.isfinite(least) else None
