"""The named parameters, with each spread that differs between rows made an array."""

import re

import numpy as np

from fastme.model.model import Model
from fastme.reference.designs import Values


def by_row(model: Model, values: Values) -> Values:
    """Adds "factor", on the outcome's variance, and "blur", the part of it that the errors add."""
    found, dataset = dict(values), model.dataset
    for x in dataset.measurement.classical:
        for kind in ("sd", "error_sd"):
            root = np.sqrt(_factor(model, values, f"{kind}({x.name})"))
            alike = re.compile(rf"{kind}\({re.escape(x.name)}( \| .*)?\)( \[\d+\])?")
            found |= {name: root * sd for name, sd in values.items() if alike.fullmatch(name)}
    own = model.family_parameters[0] if model.family_parameters else ""
    found["factor"], found["blur"] = _factor(model, values, own), 0.0
    if (blur := dataset.y.blur) and own:
        scales = dict(zip(dataset.columns.names, model.column_scales, strict=True))
        slopes = np.array([values[name] * scales[name] for name in model.coefficients])
        found["blur"] = slopes @ blur.matrix @ slopes
    elif blur:
        found["blur"] = blur.fitted * dataset.y.scale**2
    return found


def _factor(model: Model, values: Values, name: str) -> np.ndarray:
    """On a variance. It is log-linear in each cell's mean features, and its mean is 1."""
    cells = model.cells
    slopes = [values.get(f"{name} ~ {f.name}", 0.0) * f.unit for f in cells.features]
    factor = np.exp(2 * np.dot(slopes, cells.values))[cells.codes(model.dataset, model.basis)]
    return factor / factor.mean()
