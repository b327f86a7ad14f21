"""A model's compiled posterior: its density, and the map from points to named values."""

from dataclasses import replace

import numpy as np

from fastme._core import simd
from fastme._core.density import Density
from fastme.likelihood.cluster_layout import Integrated
from fastme.likelihood.layout import Description, Layout, Segment
from fastme.parameters.tape import Program


def density_of(layout: Layout) -> Density:
    return simd.kernel.RegressionDensity(layout)


def describe(
    layout: Layout, segment: Segment, points: np.ndarray, moments: bool = False
) -> Description:
    """A segment's rows, one by one, at each column of `points`."""
    return describe_each(layout, [segment], points, moments)[0]


def describe_each(
    layout: Layout, segments: list[Segment], points: np.ndarray, moments: bool = False
) -> list[Description]:
    density = simd.kernel.RegressionDensity(replace(layout, segments=segments))
    return [Description.of(fields) for fields in density.describe(points, moments)]


def integrate(layout: Layout, batch: Segment, points: np.ndarray) -> Integrated:
    """A batch's clusters, one by one, at each column of `points`."""
    density = simd.kernel.RegressionDensity(replace(layout, segments=[batch]))
    return Integrated.of(density.describe(points, False)[0], layout.quadrature.axes)


def apply_in_place(program: Program, values: np.ndarray, outputs: int) -> None:
    """Overwrite the points in the first rows of `values` with the program's first `outputs`."""
    slots = np.arange(outputs, dtype=np.intc) + program.dimension
    simd.kernel.Tape(program).apply(values.reshape(len(values), -1), slots)


def slots_at(program: Program, points: np.ndarray, first: int, count: int) -> np.ndarray:
    """`count` adjacent slots of the program, at each column of `points`."""
    values = np.zeros((max(count, len(points)), points.shape[1]))
    values[: len(points)] = points
    if values.size:
        simd.kernel.Tape(program).apply(values, np.arange(first, first + count, dtype=np.intc))
    return values[:count]
