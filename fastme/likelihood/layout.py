"""The linear-Gaussian description that the compiled density reads. It names no error design.

A "slot" is an index into the program's slots; an "offset" is the first of a run of them. With p
exact columns z (the first is all ones), q latents and e extras, see `_core/segments` for how
these combine. An extra is noise of known variance that enters eta through a slope.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastme.likelihood.cluster_layout import Membership, Quadrature
from fastme.numerics.least_squares import CHUNK, Indexable
from fastme.parameters.tape import Program

CELLS = 2**16  # rows times points in a block
PADDING = 8  # the widest vector
POSITION, PLACE, LOG_WIDTH, RELATIVE, STEP, FIRST_FUNCTION = range(6)  # see `Nodes.table`


@dataclass(frozen=True)
class Term:
    """One term in the sum that is a row's likelihood."""

    data: np.ndarray  # (column, padded row): z, readings, the family's columns, known variances
    anchor: np.ndarray  # the z at which to work out slopes that all rows share
    mean: int  # offset of the latents' (q, p) coefficients on z
    covariance: int  # offset of their (q, q) covariance
    log_weight: int  # slot
    level: int = -1  # of a discrete covariate, if any: the weight has a factor for its prevalence


@dataclass(frozen=True)
class Nodes:
    """The values over which a segment sums one latent. See `_core/nodes`.

    Each row has a run of the table's nodes. In the data, `first_column` has the first of them and
    the next column their number. Then comes a column for each group of curves but the first.
    """

    # (node, field): the latent's inner value; its place on the exposure's scale; the log of its
    # width; the factor on a mark's 1 / sd; the grid's step; and each curve's function.
    table: np.ndarray
    most: int  # nodes on one row
    latent: int
    is_exact: bool  # each row has one node, at its reading
    shape: int  # offset of a skewed exposure's, or 0
    products: int  # offset of what each of the q + e slopes gains per unit of the latent, or 0
    curves: int  # offset of their coefficients
    scales: np.ndarray  # (term, curve): its partner, where all the rows share it
    groups: np.ndarray  # of each curve; those of group 0 have no other partner
    first_column: int
    # (mark, field): the columns of its value, and of its variances under and over that; the slots
    # of a variance to add, and of a shift; and 0 for a bar, 1 for an upper limit or -1 for a lower.
    marks: np.ndarray


@dataclass(frozen=True)
class Segment:
    """Rows that have the same m readings, and the same terms."""

    rows: int
    terms: Sequence[Term]
    family: str | None  # the compiled family; None leaves the outcome out
    own: int  # offset of that family's parameters
    latent: np.ndarray  # for each reading, which latent it measures
    shift: np.ndarray  # for each reading, the slot of its mean shift
    error: np.ndarray  # m * m slots: the part of the error covariance that is a parameter
    # The part that is known: m * m among readings, m with the outcome, e variances of extras.
    known_column: np.ndarray  # for each, a column of the data
    known_value: np.ndarray  # or its value, if the errors are shared
    shared_errors: bool = True
    shared_slopes: bool = True
    exact: bool = False  # s2 is 0
    crossed: bool = True  # False promises that no reading's error is correlated with the outcome's
    link: str | None = None  # with one, the family sees only the mean given the measurements
    kind: str = "rowwise"  # as registered in `_core/segments`
    is_factor: bool = False  # the rows are a factor of the real ones' cross-products
    mass: float = 1.0  # real rows per row
    nodes: Nodes | None = None
    membership: Membership | None = None
    members: Sequence[Segment] = ()  # of a batch of clusters, which are its `rows`

    @classmethod
    def batch(cls, clusters: int, members: Sequence[Segment], mass: float = 1.0) -> Segment:
        return replace(members[0], rows=clusters, kind="clusters", mass=mass, members=members)

    @property
    def most_readings(self) -> int:
        return max(len(segment.latent) for segment in self.members or [self])

    def with_family(self, family: str, own: int) -> Segment:
        """In place of any that it has."""
        members = [member.with_family(family, own) for member in self.members]
        return replace(self, family=self.family and family, own=own, members=members)

    @property
    def fan(self) -> int:
        """The terms of its `Description`: each of its own, at each node."""
        return len(self.terms) * (self.nodes.most if self.nodes else 1)

    def node_places(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (node, row) places, with the last repeated as padding; each row's step and count."""
        assert self.nodes
        start, table = self.nodes.first_column, self.nodes.table
        first, counts = self.terms[0].data[start : start + 2, : self.rows].astype(int)
        nodes = first + np.minimum(np.arange(self.nodes.most)[:, None], counts - 1)
        return table[nodes, PLACE], table[first, STEP], counts

    def parts(self, most: int) -> Iterator[Segment]:
        """Copies of its rows, that many at a time."""
        for start in range(0, self.rows, most):
            rows = np.arange(start, min(start + most, self.rows))
            terms = [replace(t, data=padded(list(t.data), rows)) for t in self.terms]
            yield replace(self, rows=len(rows), terms=terms)


@dataclass(frozen=True)
class Layout:
    """A whole model."""

    program: Program
    log_prior: int  # slot
    columns: int  # p
    latents: int  # q
    extras: int  # e
    coefficients: int  # offset of eta's p coefficients on z
    slopes: int  # offset of (q + e, p): each slope is itself linear in z
    prevalence: int  # offset of (levels - 1, p): each later level's log odds against the first
    own_count: int  # of the family's parameters
    family_constants: np.ndarray
    segments: Sequence[Segment] = ()
    constant: float = 0.0
    levels: int = 1  # of a discrete covariate
    quadrature: Quadrature = Quadrature()  # noqa: RUF009 (it is frozen)

    @property
    def is_clustered(self) -> bool:
        return bool(self.quadrature.axes)


class Description(NamedTuple):
    """What the density's `describe` gives. Each array is (term, row, point), on the inner scale."""

    log_weight: np.ndarray  # of the term and the readings together
    log_likelihood: np.ndarray  # log I, less the outcome's constant
    mu: np.ndarray
    s2: np.ndarray
    means: np.ndarray  # one array for each latent, then each extra, given y too if there is one
    variances: np.ndarray

    @classmethod
    def of(cls, fields: np.ndarray) -> Description:
        return cls(fields[0], fields[1], fields[2], fields[3], fields[4::2], fields[5::2])

    @property
    def weights(self) -> np.ndarray:
        """Of the terms, given the measurements."""
        return normalised(self.log_weight)[0]

    @property
    def log_joint(self) -> np.ndarray:
        """(row, point): of the measurements and the outcome."""
        return normalised(self.log_weight + self.log_likelihood)[1]


def normalised(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights that sum to 1 over the first axis, and the log of what they summed to."""
    if len(log_weights) == 1:
        return np.broadcast_to(1.0, log_weights.shape), log_weights[0]
    peak = log_weights.max(axis=0)
    weights = np.exp(log_weights - peak)
    total = weights.sum(axis=0)
    return weights / total, peak + np.log(total)


def rows_in_block(points: int, fan: int = 1) -> int:
    """As many as keep their description in the cache."""
    return max(CELLS // (points * -(-fan // 4)), 8)


def aligned(columns: int, rows: int) -> np.ndarray:
    """An empty (column, row) array. A vector that straddled cache lines would load slowly."""
    memory = np.empty(columns * rows + PADDING)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + columns * rows].reshape(columns, rows)


def padded(
    columns: Sequence[Indexable], rows: np.ndarray, added: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """The given rows of each column, with the last repeated to fill a whole vector.

    The `added` columns have those rows alone.
    """
    data = aligned(len(columns) + len(added), len(rows) + -len(rows) % PADDING)
    for target, values in zip(data[len(columns) :], added, strict=True):
        target[: len(rows)] = values
    for start in range(0, len(rows), CHUNK):
        part = rows[start : start + CHUNK]
        for target, column in zip(data, columns, strict=False):
            target[start : start + len(part)] = column[part]
    data[:, len(rows) :] = data[:, len(rows) - 1, None]
    return data
