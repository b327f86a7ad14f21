"""Everything that a fit concludes from how far the data are from its model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastme.misfit.dispersion import overdispersion
from fastme.misfit.rivals import disagreements
from fastme.misfit.sandwich import Widening, find_widening, understatement
from fastme.misfit.scatter import scatter_of
from fastme.model.model import Model
from fastme.sampling.mode import Normal


@dataclass(frozen=True)
class Misfit:
    widening: Widening | None
    mswd: float | None
    findings: list[str]
    warnings: list[str]


def assess(
    model: Model, mode: Normal, points: np.ndarray, priors: Mapping[str, Any] | None
) -> Misfit:
    """The default allows for a misfit, and the model as stated warns of it."""
    scatter, widening = scatter_of(model, mode.centre), None
    findings = [scatter.words()] if scatter and scatter.is_excessive else []
    warnings = [*overdispersion(model, points), *disagreements(model, mode, priors)]
    if model.dataset.robust:
        widening = find_widening(model, mode, scatter.inflation if scatter else 1.0)
        findings += [widening.words(model.coefficients)] if widening else []
    elif findings:
        warnings.append(f"{findings.pop()} These intervals are too narrow: let sigma be fitted.")
    if not model.dataset.robust and model.dataset.y.strata:
        warnings += understatement(model)
    return Misfit(widening, scatter.mswd if scatter else None, findings, warnings)
