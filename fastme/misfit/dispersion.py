"""Whether counts spread more than a Poisson fit allows, its measurement errors included.

A likelihood ratio against the negative binomial, with the true values integrated out of both. A
Pearson statistic would be simpler, but noise in eta gives it so long a tail that one ordinary row
can sound the alarm; and it misses the spread that a fit hides by inflating a noisy slope.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastme._core.density import Density
from fastme.likelihood.compiled import density_of
from fastme.likelihood.layout import Layout
from fastme.model.model import Model
from fastme.sampling.mode import find_mode

CONVINCING = 4.8  # a gain in log density that Poisson counts reach in one fit of 1,000
PROMISING = 0.75  # with large counts, the quick estimate of that gain can be a quarter of it
SLIGHT = 0.1  # a variance raised by this share widens intervals by 5%
STEP, MOST_STEPS = 2.0, 60
CANDIDATES = 7


def overdispersion(model: Model, points: np.ndarray) -> list[str]:
    """A warning, if one is due. `points` is (coordinate, chain, draw)."""
    if model.dataset.robust or (wider := model.dataset.family.overdispersed) is None:
        return []
    y, layout = model.dataset.y.values, model.layout
    typical = y @ (y - 1) / y.sum()  # the mean count, weighted as the information is
    if not typical:
        return []
    points = points.reshape(len(points), -1)
    point = _typical_point(density_of(layout), points)

    def estimated(density: Density) -> float:
        """What one Newton step would reach, with the draws' covariance for the curvature."""
        values, gradients = density.differentiate(point[None])
        return float(values[0] + 0.5 * np.var(gradients[0] @ points))

    def refitted(density: Density) -> float:
        nonlocal point
        point = find_mode(density, point, tolerance=0.1).centre
        return float(density.evaluate(point[:, None])[0])

    steps = _climb(layout, wider.name, estimated, SLIGHT / typical)
    start = next((dispersion for dispersion, gain in steps if gain > PROMISING), None)
    if start is None:
        return []
    dispersion, gain = [(0.0, 0.0), *_climb(layout, wider.name, refitted, start)][-1]
    if gain < CONVINCING:
        return []
    errors = " and the measurement error" * bool(model.dataset.errors)
    return [
        f"{model.dataset.y.name!r} is overdispersed: it varies more than Poisson noise{errors} can "
        f"explain (a dispersion near {dispersion:.2g} raises the log likelihood by {gain:,.0f}). "
        f"These intervals are too narrow{', and noisy slopes may be too steep' * bool(errors)}. "
        f"Leave out robust=False, or use family=fastme.{wider.__name__}()."
    ]


def _typical_point(density: Density, points: np.ndarray) -> np.ndarray:
    """The draws' mean, or a draw if that is better, as when a mixture's components trade places."""
    spread = np.linspace(0, points.shape[1] - 1, CANDIDATES).astype(int)
    candidates = np.column_stack([points.mean(axis=1), points[:, spread]])
    return candidates[:, np.nanargmax(density.evaluate(candidates))].copy()


def _climb(
    layout: Layout, kernel: str, height: Callable[[Density], float], least: float
) -> Iterator[tuple[float, float]]:
    """Rising dispersions with their gains over none, for as long as the gain rises too."""
    base, best = height(density_of(layout)), 0.0
    for dispersion in least * STEP ** np.arange(MOST_STEPS):
        gain = height(density_of(_with_dispersion(layout, kernel, dispersion))) - base
        if not gain > best:
            return
        best = gain
        yield dispersion, gain


def _with_dispersion(layout: Layout, kernel: str, dispersion: float) -> Layout:
    """The same model with an overdispersed kernel, which reads one more constant."""
    constants = layout.program.constants
    return replace(
        layout,
        program=replace(layout.program, constants=np.append(constants, 1 / dispersion)),
        own_count=1,
        segments=[segment.with_family(kernel, len(constants)) for segment in layout.segments],
    )
