"""Where a curve's functions are finite, and where they kink or jump. Both are found by looking."""

from collections.abc import Callable

import numpy as np

from fastme.data.measurement import Latent
from fastme.exceptions import InputError

POINTS, REACH = 4097, 8.0  # of the search, and its sds beyond the typical values
ZOOMS, ZOOM_POINTS = 6, 129
SPIKE = 8  # times the second differences nearby
POLE = 1e6  # times a function's typical range
MOST_BREAKS = 64

Functions = Callable[[np.ndarray], np.ndarray]


def find_domain(
    functions: Functions, x: Latent, typical: np.ndarray, terms: list[str]
) -> tuple[float, tuple[float, ...]]:
    """The value above which the functions are finite, and their breaks above it."""
    middle, logged = float(np.median(typical)), x.logged(typical)
    spread, ends = float(logged.std()), logged[[0, -1]]
    grid = x.unlogged(np.linspace(ends[0] - REACH * spread, ends[1] + REACH * spread, POINTS))
    far = grid[0] - spread * np.geomspace(1e6, 1, 20 * (not x.is_log))
    points = np.concatenate([far, grid])
    found = functions(points)
    is_finite, floor = np.isfinite(found).all(axis=0), -np.inf
    if len(lost := np.flatnonzero(~is_finite & (points < middle))):
        floor = _edge(functions, points[lost[-1]], points[lost[-1] + 1])

    sizes = np.ptp(functions(typical), axis=1, keepdims=True) + 1e-300
    with np.errstate(invalid="ignore"):
        breaks = _breaks(lambda at: functions(at) / sizes, grid, found[:, len(far) :] / sizes)
    if len(breaks) > MOST_BREAKS:
        raise InputError(
            f"{' + '.join(terms)} has over {MOST_BREAKS} kinks or jumps in {x.name!r}, the "
            f"limit. Use fewer, as in groups({x.name}, 5), or a smooth ns({x.name}, df=4)."
        )
    is_pole = ~(np.abs(functions(breaks) / sizes).max(axis=0) < POLE) if len(breaks) else False
    poles = np.concatenate([breaks[is_pole].ravel(), points[~is_finite]])
    if len(above := poles[poles > middle]):
        raise InputError(
            f"{' + '.join(terms)} isn't finite at {x.name} = {above.min():.4g}, which a true value "
            "could reach. Only a lower bound, as in np.log(x), can be allowed for: change the "
            "term, or the sign of the variable."
        )
    floor = max([floor, *poles])
    floor = float(np.round(floor, 8 - int(np.log10(middle - floor)))) + 0.0 if len(poles) else floor
    return floor, tuple(breaks[breaks > floor + 1e-3 * spread].tolist())


def _edge(functions: Functions, lost: float, found: float) -> float:
    """The highest value at which some function isn't finite, to rounding."""
    for _ in range(ZOOMS + 1):
        points = np.linspace(lost, found, ZOOM_POINTS)
        last = np.flatnonzero(~np.isfinite(functions(points)).all(axis=0))[-1]
        lost, found = points[last], points[last + 1]
    return lost


def _breaks(functions: Functions, grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A break makes a spike in the second differences. Zoom in on each."""
    bends = np.abs(np.diff(values, 2))
    beside = np.maximum(np.roll(bends, 3, axis=1), np.roll(bends, -3, axis=1))
    is_spike = (bends > SPIKE * beside + 1e-7) & (bends >= np.roll(bends, 1, axis=1))
    is_spike &= bends > np.roll(bends, -1, axis=1)
    function, place = np.nonzero(is_spike[:, 3:-3])
    place, first = np.unique(place + 4, return_index=True)
    if not 0 < len(place) <= 4 * MOST_BREAKS:
        return grid[place]
    each, low, high = np.arange(len(place)), grid[place - 2], grid[place + 2]
    for _ in range(ZOOMS):
        points = np.linspace(low, high, ZOOM_POINTS, axis=1)
        found = functions(points.ravel()).reshape(-1, *points.shape)[function[first], each]
        best = np.abs(np.diff(found, 2)).argmax(axis=1) + 1
        low, high = points[each, best - 1], points[each, best + 1]
    return low[np.diff(low, prepend=-np.inf) > 1e-6 * np.diff(grid)[place]]
