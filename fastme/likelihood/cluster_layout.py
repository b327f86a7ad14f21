"""What the compiled density reads of clustered rows. See `_core/clusters`.

A cluster has one effect on each axis, and those are N(0, I) before any data. A predictor is 0 for
eta, or 1 + k for the mean of latent k.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

NO_COLUMN = -1


@dataclass(frozen=True)
class Membership:
    """How a segment's rows depend on effects. Each cluster's rows are adjacent."""

    cluster: np.ndarray  # of each padded row: its place in the batch
    ends: np.ndarray  # and the first row that is in a later one
    # (entry, field): a predictor gains a column of the data, times a slot, times an axis's effect.
    loadings: np.ndarray
    # (entry, field): a predictor gains a slot of a run, which a column of the data picks.
    effects: np.ndarray
    # (axis, row, point): effects to describe the rows at. A last axis is a variance to add to s2.
    given: np.ndarray = field(default_factory=lambda: np.empty(0))
    is_one_each: bool = False  # row i is cluster i's


@dataclass(frozen=True)
class ClusterSlots:
    """Where the program leaves them. Here a column is the main factor's, or another factor."""

    axes: int
    origins: list[float]  # of the main factor's columns: inside, each is (column - origin) / scale
    scales: list[float]
    # From each of `Slots.covariances`: to the part of it that is within clusters, and the loadings.
    within: dict[int, int]
    loadings: dict[int, np.ndarray]
    effects: np.ndarray
    as_axes: np.ndarray  # loadings on further axes, to stand for `effects` at levels that are new


@dataclass(frozen=True)
class Quadrature:
    """A product of Gauss-Hermite rules; or if it `is_exact`, a normal outcome's closed form."""

    counts: tuple[int, ...] = ()  # of nodes on each axis; one serves an axis that moves no eta
    is_exact: bool = False

    @property
    def axes(self) -> int:
        return len(self.counts)

    @cached_property
    def simplex(self) -> np.ndarray:
        """(corner, axis): the fewest points with mean 0 and covariance I."""
        corner, axis = np.indices((self.axes + 1, self.axes)) + 1.0
        contrasts = (corner <= axis) - axis * (corner == axis + 1)
        return contrasts * np.sqrt((self.axes + 1) / (axis * (axis + 1)))

    @cached_property
    def nodes(self) -> np.ndarray:
        """(node, axis), as far as the last axis that has several."""
        if self.is_exact or not self.counts:
            return self.simplex
        spanned = 1 + max((a for a, count in enumerate(self.counts) if count > 1), default=0)
        grids = np.meshgrid(*(_hermite(n)[0] for n in self.counts[:spanned]), indexing="ij")
        return np.ascontiguousarray(np.reshape(grids, (spanned, -1)).T)

    @cached_property
    def log_weights(self) -> np.ndarray:
        """For an integrand that has the normal's kernel in it."""
        logs = reduce(np.add.outer, (_hermite(count)[1] for count in self.counts), np.zeros(1))
        return logs.reshape(-1)

    def with_count(self, axis: int, count: int) -> Quadrature:
        return Quadrature((*self.counts[:axis], count, *self.counts[axis + 1 :]))


@lru_cache(maxsize=64)
def _hermite(count: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = hermegauss(count)
    return nodes, np.log(weights / math.sqrt(2 * math.pi)) + nodes**2 / 2


class Integrated(NamedTuple):
    """What `describe` gives for a batch of clusters. Each array ends with (cluster, point)."""

    log_measured: np.ndarray  # the log density of its readings
    log_joint: np.ndarray  # and of its outcomes too, less their constants
    skewness: np.ndarray  # of its effects, along the first of `root`
    mean: np.ndarray  # (axis, ...)
    root: np.ndarray  # (direction, axis, ...): of their covariance

    @classmethod
    def of(cls, fields: np.ndarray, axes: int) -> Integrated:
        mean, *further = fields[3 : 3 + axes * (axes + 1), 0].reshape(-1, axes, *fields.shape[2:])
        return cls(fields[0, 0], fields[1, 0], fields[2, 0], mean, further - mean)

    @classmethod
    def before_data(cls, axes: int, clusters: int, points: int) -> Integrated:
        zeros = np.zeros((axes, clusters, points))
        return cls(zeros[0], zeros[0], zeros[0], zeros, np.eye(axes)[..., None, None] + zeros)

    def take(self, clusters: np.ndarray) -> Integrated:
        return Integrated(*(values.take(clusters, axis=-2) for values in self))

    def at(self, normals: np.ndarray) -> np.ndarray:
        """Effects with these moments, from standard normals like `mean` (Cornish and Fisher)."""
        bend = self.skewness / 6
        first = (normals[0] + bend * (normals[0] ** 2 - 1)) / np.sqrt(1 + 2 * bend**2)
        return self.mean + sum(
            z * way for z, way in zip([first, *normals[1:]], self.root, strict=True)
        )
