"""The data on the plot: row by row with their bars, or as averages. Limits are triangles."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from fastme.families.links import SUCCESSES
from fastme.model.dataset import Dataset
from fastme.plots.canvas import DATA, plain
from fastme.plots.covariate import Covariate
from fastme.plots.groups import average
from fastme.plots.relation import Relation

MOST_POINTS = 2000
MOST_BARS = 300  # beyond it, bars would hide each other
SAMPLE_BARS = 40
X_LIMITS = ((1, "<", "{} is below this value"), (-1, ">", "{} is above this value"))
Y_LIMITS = ((1, "v", "Below this value"), (-1, "^", "Above this value"))


def only_values(covariate: Covariate, x: np.ndarray, ends: np.ndarray) -> np.ndarray | None:
    """The values of a covariate that has levels or two values, and nothing between them."""
    if covariate.levels:
        return np.arange(len(covariate.levels), dtype=float)
    return ends if np.isin(x, ends).all() else None


def draw_rows(ax: Axes, dataset: Dataset, relation: Relation, x: np.ndarray) -> np.ndarray:
    """Returns the range of x that was drawn."""
    rows, covariate, measurement = relation.rows, relation.covariate, dataset.measurement
    outcome = dataset.y.take(rows)
    y = outcome.values - relation.adjustment
    x_sides = covariate.sides[rows]
    y_sides = np.zeros(len(y)) if outcome.censoring is None else outcome.censoring
    if (y_bars := measurement.outcome_bars) is None:
        y_bars = np.sqrt(measurement.covariance(measurement.noisy_outcome))
    y_bars = np.broadcast_to(y_bars, (2, dataset.rows))[:, rows] * (y_sides == 0)
    x_bars = covariate.bars[:, rows]

    # Drawn at random, since rows may come sorted or in a repeating pattern.
    rng = np.random.default_rng(0)
    shown = rng.choice(len(y), min(len(y), MOST_POINTS), replace=False)
    ends = np.array([x[shown].min(), x[shown].max()])
    if (values := only_values(covariate, x, ends)) is not None:
        x = x + rng.uniform(-0.06, 0.06, len(x)) * (values[1] - values[0])
    is_crowded = len(shown) > MOST_BARS
    barred = shown[:SAMPLE_BARS] if is_crowded else shown
    label = "Data" + _share_drawn(len(shown), dataset, relation)
    if x_bars.any() or y_bars.any():
        label += f", with 1 sd bars{f' on {SAMPLE_BARS}' * is_crowded}"
        points = np.array([x[barred], y[barred]])
        _draw_bars(ax, points, x_bars[:, barred], y_bars[:, barred], 0.7 if is_crowded else 0.35)
    kinds = [((x_sides == 0) & (y_sides == 0), "o", label)]
    for sides, limits in ((y_sides, Y_LIMITS), (x_sides, X_LIMITS)):
        kinds += [
            (sides == side, marker, words.format(covariate.name)) for side, marker, words in limits
        ]
    style: dict[str, Any] = {"color": DATA, "alpha": 0.3 if is_crowded else 0.8, "zorder": 2}
    for is_kind, marker, words in kinds:
        if len(some := shown[is_kind[shown]]):
            is_limit = marker != "o"
            size = (2.5 if is_crowded else 4) + 1.5 * is_limit
            look: dict[str, Any] = {"mfc": "white", "mew": 0.8} if is_limit else {"mew": 0}
            ax.plot(x[some], y[some], marker, ms=size, label=plain(words, 80), **style, **look)
    return ends


def draw_groups(
    ax: Axes, dataset: Dataset, relation: Relation, x: np.ndarray, level: float
) -> np.ndarray:
    """Returns the range of x that the curves should span."""
    covariate = relation.covariate
    sides = covariate.sides[relation.rows]
    groups = average(dataset, relation, x, level)
    estimate, lower, upper = dataset.family.link.inverse(groups.etas)
    is_log = dataset.family.support is not SUCCESSES
    is_empty = np.isneginf(groups.etas[0]) & is_log  # 0 has no place on a log axis
    low, high = np.minimum(lower, estimate)[~is_empty], np.maximum(upper, estimate)[~is_empty]
    ax.vlines(groups.x[~is_empty], low, high, color=DATA, linewidth=1, zorder=5)
    label = f"Data{_share_drawn(len(x), dataset, relation)} in {len(groups.x)} groups"
    label += f", with {100 * level:g}% intervals"
    some = ~is_empty & (groups.sides == 0)
    ax.plot(groups.x[some], estimate[some], "o", color=DATA, ms=4.5, zorder=5, label=label)
    hollow: dict[str, Any] = {"color": DATA, "mfc": "white", "zorder": 5}
    if is_empty.any():
        label = "No events: below this value"
        ax.plot(groups.x[is_empty], upper[is_empty], "v", label=label, **hollow)
    height = np.where(is_empty, upper, estimate)
    for side, marker, words in X_LIMITS:
        if (some := groups.sides == side).any():
            label = plain(words.format(covariate.name))
            ax.plot(groups.x[some], height[some], marker, ms=7, label=label, **hollow)
    if is_log:
        ax.set_yscale("log")
    minus, plus = np.median(covariate.bars[:, relation.rows[sides == 0]], axis=1)
    if minus or plus:
        where = ax.get_xaxis_transform()  # the height is in fractions of the axes
        span = np.median(x[sides == 0]) + np.array([-minus, 0, plus])
        label = "A typical row's error, 1 sd each way"
        ax.margins(y=0.1)
        ax.plot(span, [0.04] * 3, "|-", transform=where, color="0.55", label=label)
    ends = np.quantile(x, [0.01, 0.99], method="nearest")
    return np.array([groups.x.min(initial=ends[0]), groups.x.max(initial=ends[1])])


def _share_drawn(count: int, dataset: Dataset, relation: Relation) -> str:
    total = dataset.rows if relation.covariate.is_sampled else len(relation.rows)
    return f" ({count:,} of {total:,} rows)" * (count < total)


def _draw_bars(
    ax: Axes, points: np.ndarray, x_bars: np.ndarray, y_bars: np.ndarray, alpha: float
) -> None:
    """`points` is (axis, row). The longest bars run off the plot, lest they squash the points."""
    from matplotlib.collections import LineCollection

    reach = np.array([x_bars, y_bars]).swapaxes(0, 1)  # (end, axis, row)
    signs = np.array([-1, 1])[:, None, None]
    along = [points + signs * reach * axis[:, None] for axis in np.eye(2)]
    segments = np.concatenate(along, axis=2).transpose(2, 0, 1)
    bars = LineCollection(segments, colors=DATA, linewidths=0.7, alpha=alpha)  # type: ignore[arg-type]
    ax.add_collection(bars, autolim=False)
    kept = np.minimum(reach, 0.25 * np.ptp(points, axis=1, keepdims=True))
    ax.update_datalim(np.hstack(points + signs * kept).T)
