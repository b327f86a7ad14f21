"""`log_density`: the posterior that `fit` samples, for any other sampler or optimiser."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastme._core.density import Density
from fastme.arguments import real_array, whole_number
from fastme.errors.base import ErrorDesign
from fastme.exceptions import InputError, warn
from fastme.families import Family
from fastme.fitting import order_components
from fastme.guards import guarded
from fastme.likelihood.compiled import density_of, slots_at
from fastme.model.builder import build_model
from fastme.model.dataset import read_dataset
from fastme.model.model import Model
from fastme.sampling.mode import feasible


@guarded
def log_density(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    errors: Mapping[Any, ErrorDesign] | None = None,
    priors: Mapping[str, Any] | None = None,
    offset: str | None = None,
    exposure_components: int = 1,
    exposure_shape: str = "auto",
    robust: bool = True,
) -> LogDensity:
    """A model's log posterior, with the true covariates integrated out. Arguments are as in `fit`.

    Examples
    --------
    >>> import fastme, numpy as np
    >>> from scipy.optimize import minimize
    >>> x, error, noise = np.random.default_rng(0).normal(size=(3, 5000))
    >>> data = {"x": x + error, "y": 2 * x + noise}
    >>> density = fastme.log_density("y ~ x", data, errors={"x": fastme.Known(sd=1)})
    >>> best = minimize(density.loss, density.start, jac=True)
    >>> round(density.parameters(best.x)["x"])
    2
    """
    components = whole_number("exposure_components", exposure_components, 1)
    dataset = read_dataset(formula, data, family, errors, offset, robust, exposure_shape)
    model = build_model(dataset, priors, components)
    for message in model.warnings:
        warn(message)
    return LogDensity(model)


class LogDensity:
    """What `log_density` returns. Call it on a point, or on a stack of them along the last axis.

    A point is any `dimension` real numbers: the parameters, centred, scaled and freed of their
    bounds, with the Jacobian counted. Where the density is 0 or can't be computed, the value is
    -inf and the gradient 0. Threads may share the object, and it can be pickled.

    Attributes
    ----------
    dimension : int
    start : numpy.ndarray
        A point near the bulk of the posterior.
    names : list of str
        The keys of `parameters`, as in `Fit.draws`. They don't label the coordinates of a point.
    priors : dict
        Each parameter's prior, in words.
    """

    def __init__(self, model: Model) -> None:
        self.dimension, self.names, self.priors = len(model.start), model.names, model.priors
        self._layout, self._report, self._components = model.layout, model.report, model.components
        self._idle: list[Density] = []
        with self._density() as density:
            self.start = feasible(density, model.search_start())

    def __call__(self, point: ArrayLike) -> Any:
        """The log density, up to a constant."""
        rows, shape = self._rows(point)
        with self._density() as density:
            values = density.evaluate(rows.T)
        values[~np.isfinite(values)] = -np.inf
        return values.reshape(shape)[()]

    def value_and_gradient(self, point: ArrayLike) -> tuple[Any, np.ndarray]:
        """The log density and its gradient, in one pass over the data."""
        rows, shape = self._rows(point)
        with self._density() as density:
            values, gradients = density.differentiate(rows)
        if (lost := ~(np.isfinite(values) & np.isfinite(gradients).all(axis=1))).any():
            values[lost], gradients[lost] = -np.inf, 0
        return values.reshape(shape)[()], gradients.reshape(*shape, self.dimension)

    def gradient(self, point: ArrayLike) -> np.ndarray:
        """The gradient of the log density."""
        return self.value_and_gradient(point)[1]

    def loss(self, point: ArrayLike) -> tuple[Any, np.ndarray]:
        """Minus the log density and minus its gradient, for `minimize(..., jac=True)`."""
        value, gradient = self.value_and_gradient(point)
        return -value, -gradient

    def parameters(self, point: ArrayLike) -> dict[str, Any]:
        """From each of `names` to its value in the data's units, for each point of a stack."""
        rows, shape = self._rows(point)
        values = slots_at(self._report, rows.T, self.dimension, len(self.names))
        named = dict(zip(self.names, values, strict=True))
        order_components(self._components, named)
        return {name: row.reshape(shape)[()] for name, row in named.items()}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle": []}

    def __repr__(self) -> str:
        return f"<LogDensity in {self.dimension} dimensions, for {', '.join(self.names)}>"

    def _rows(self, point: ArrayLike) -> tuple[np.ndarray, tuple[int, ...]]:
        points = real_array("A point", point)
        if points.shape[-1:] != (self.dimension,):
            raise InputError(
                f"A point of this model has {self.dimension} coordinates, like `start`; the last "
                f"axis of shape {points.shape} should hold them."
            )
        return points.reshape(-1, self.dimension), points.shape[:-1]

    @contextmanager
    def _density(self) -> Iterator[Density]:
        """A density has scratch memory, so a call takes one that no other thread is using."""
        try:
            density = self._idle.pop()
        except IndexError:
            density = density_of(self._layout)
        yield density
        self._idle.append(density)
