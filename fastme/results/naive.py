"""The estimate of an analyst who ignores the errors: the same model's mode and curvature."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastme.exceptions import InputError
from fastme.likelihood.compiled import density_of, slots_at
from fastme.model.builder import build_model
from fastme.model.dataset import without_errors
from fastme.model.model import Model
from fastme.sampling.mode import find_mode


def naive_estimates(model: Model, priors: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    """The estimate and sd of each outcome parameter; none if that model can't be fitted."""
    shared = {
        name: priors[name]
        for name in (*model.coefficients, *model.family_parameters)
        if name in priors
    }
    try:
        plain = build_model(without_errors(model.design), shared)
    except InputError:  # a proxy that is also a covariate, say, or too few measured rows
        return {}
    mode = find_mode(density_of(plain.layout), plain.start, tolerance=1e-4)
    steps = 0.01 * mode.factor
    points = mode.centre[:, None] + np.hstack([np.zeros((len(steps), 1)), steps, -steps])
    values = slots_at(plain.report, points, plain.report.dimension, len(plain.names))
    above, below = np.split(values[:, 1:], 2, axis=1)
    sds = np.linalg.norm(above - below, axis=1) / 0.02
    return dict(
        zip(plain.names, zip(values[:, 0].tolist(), sds.tolist(), strict=True), strict=True)
    )
