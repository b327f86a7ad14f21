"""A model as it is built, before any sampling, and what its program gives at a point."""

import numpy as np

from fastme.likelihood.compiled import slots_at
from fastme.model.builder import build_model
from fastme.model.dataset import read_dataset


def build(
    formula,
    data,
    family="gaussian",
    errors=None,
    offset=None,
    exposure_components=1,
    priors=None,
    robust=True,
    exposure_shape="auto",
):
    dataset = read_dataset(formula, data, family, errors, offset, robust, exposure_shape)
    return build_model(dataset, priors, exposure_components)


def named(model, points):
    values = model.values_at(points)
    return [dict(zip(model.names, column, strict=True)) for column in values.T]


def log_prior(model, points):
    return slots_at(model.layout.program, points, model.layout.log_prior, 1)[0]


def log_jacobian(model, names, point):
    def values(points):
        return np.array([[row[name] for row in named(model, points)] for name in names])

    return np.linalg.slogdet(
        [slope_along(values, point, axis, 1e-5) for axis in np.eye(len(point))]
    )[1]


def slope_along(function, point, direction, step=2e-3):
    """A sixth-order central difference."""
    offsets = np.array([-3, -2, -1, 1, 2, 3])
    values = function(point[:, None] + step * direction[:, None] * offsets)
    return values @ np.array([-1, 9, -45, 45, -9, 1]) / (60 * step)
