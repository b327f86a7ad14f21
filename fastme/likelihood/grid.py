"""The nodes at which a covariate is summed. Rows share them wherever they can.

A grid is a lattice of cells. Each holds its midpoint, which on a smooth integrand is the trapezoid
rule; or, if the integrand has kinks or jumps, Gauss-Legendre's points, with the cells cut there.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

PANEL_POINTS = 6
MOST_NODES = 512  # on a row


@dataclass(frozen=True)
class Rule:
    """For each row: a window on the exposure's inner scale, and how finely to cover it."""

    level: np.ndarray  # the step is 2 ** (-level / 2)
    low: np.ndarray
    high: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> Rule:
        return Rule(self.level[rows], self.low[rows], self.high[rows])

    def __setitem__(self, rows: np.ndarray, rule: Rule) -> None:
        self.level[rows], self.low[rows], self.high[rows] = rule.level, rule.low, rule.high

    def __or__(self, other: Rule) -> Rule:
        """One that does the work of both."""
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Rule(np.maximum(self.level, other.level), low, high)

    @classmethod
    def blank(cls, rows: int) -> Rule:
        return cls(np.zeros(rows, np.int8), np.zeros(rows, np.float32), np.zeros(rows, np.float32))

    @property
    def step(self) -> np.ndarray:
        return 2.0 ** (-self.level / 2)

    @property
    def counts(self) -> np.ndarray:
        """About how many nodes each row has."""
        return (self.high - self.low) / self.step + 1


def level_for(step: np.ndarray) -> np.ndarray:
    return np.ceil(-2 * np.log2(step)).clip(-4, 100).astype(np.int8)


@dataclass(frozen=True)
class Grid:
    places: np.ndarray  # of the nodes
    widths: np.ndarray
    steps: np.ndarray
    first: np.ndarray  # each row's first node
    counts: np.ndarray


def lay_grid(
    rule: Rule, is_odd: np.ndarray, breaks: np.ndarray, edges: np.ndarray | None, side: int = 0
) -> Grid:
    """Cells end at `breaks`, and at each row's entry in `edges`.

    With a `side` of 1 a row's nodes all lie below its edge, and with -1 above. With no edges, odd
    rows are moved by half a cell, so that their errors at a spline's knots cancel the others'.
    """
    points = PANEL_POINTS if len(breaks) or edges is not None else 1
    step, low, high = rule.step, rule.low.astype(float), rule.high.astype(float)
    origins = is_odd * points * step / 2 if edges is None else edges
    if side > 0:
        high = np.minimum(high, origins)
    elif side < 0:
        low = np.maximum(low, origins)
    short = np.maximum(2 * step - (high - low), 0)  # every window must hold a node
    low, high = low - short * (1 + side) / 2, high + short * (1 - side) / 2

    # Complex numbers sort by two keys. A lattice is a level and an origin.
    keys, lattice = np.unique(rule.level + 1j * origins, return_inverse=True)
    starts, ends = (
        rounding((end - origins) / (points * step)).astype(np.int64)
        for rounding, end in ((np.floor, low), (np.ceil, high))
    )
    owner, cells = _union(lattice, starts, ends)
    steps = 2.0 ** (-keys.real[owner] / 2)
    left, right = (keys.imag[owner] + points * steps * (cells + i) for i in (0, 1))
    for at in breaks:
        copies = 1 + ((left < at) & (at < right))
        owner, steps, left, right = (a.repeat(copies) for a in (owner, steps, left, right))
        later = np.cumsum(copies)[copies > 1] - 1
        left[later] = right[later - 1] = at

    shares, weights = _legendre(points)
    places = (left[:, None] + (right - left)[:, None] * shares).ravel()
    ordered = owner.repeat(points) + 1j * places
    first, after = (np.searchsorted(ordered, lattice + 1j * end) for end in (low, high))
    widths = np.outer(right - left, weights).ravel()
    return Grid(places, widths, steps.repeat(points), first, after - first)


def _union(
    lattice: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lattice and the number of each cell that some row wants, in order."""
    least, span = starts.min(), ends.max() - starts.min() + 1
    starts, ends = (lattice * span + (at - least) for at in (starts, ends))
    order = np.argsort(starts)
    reached = np.maximum.accumulate(ends[order])
    starts = np.maximum(starts[order], np.append(0, reached[:-1]))
    counts = reached - starts
    cells = (starts - np.cumsum(counts) + counts).repeat(counts) + np.arange(counts.sum())
    return cells // span, cells % span + least


@cache
def _legendre(points: int) -> tuple[np.ndarray, np.ndarray]:
    """On 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return (nodes + 1) / 2, weights / 2
