"""The data with their error bars, under the naive and the corrected curve."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastme.exceptions import InputError
from fastme.families.links import COUNTS, REAL, SUCCESSES, TIMES
from fastme.guards import guarded
from fastme.model.dataset import Dataset
from fastme.plots.canvas import CORRECTED, DATA, NAIVE, axes_or_new, label_logs_plainly, plain
from fastme.plots.groups import average
from fastme.plots.relation import Covariate, Relation, relation_of
from fastme.results.fit import Fit
from fastme.results.regression import view_of
from fastme.results.summary import check_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 2000
MOST_BARS = 300  # beyond it, bars would hide each other
SAMPLE_BARS = 40

Transform = Callable[[np.ndarray], np.ndarray]


@guarded
def data(fit: Fit, variable: str | None = None, *, level: float = 0.95, ax: Any = None) -> "Axes":
    """The outcome against a covariate, with the naive curve, and the corrected one with its band.

    The points stand at the measured values, so they follow the naive curve. The corrected curve
    is the outcome at a true value. All are adjusted to the means of the formula's other terms.
    A Gaussian outcome is drawn row by row, and any other as averages of rows with similar values.

    Parameters
    ----------
    fit : RegressionFit
    variable : str
        A noisy covariate, or an exact column named as its coefficient is. By default the first.
    level : float
        The probability of the band, and of the averages' intervals. Error bars are one sd.
    ax : Axes

    Examples
    --------
    >>> import fastme
    >>> fit = fastme.simulate.error_bars(60, outcome_error=0.5, seed=1).fit(seed=1)
    >>> fastme.plots.data(fit).get_ylabel()
    'y, adjusted'
    """
    if (view := view_of(fit)) is None:
        raise InputError(f"This plot takes the result of fastme.fit, not a {type(fit).__name__}.")
    check_level(level)
    dataset, relation = view.dataset, relation_of(view, variable)
    covariate, corrected, naive = relation.covariate, relation.corrected, relation.naive
    ax = axes_or_new(ax)
    x = covariate.x[relation.rows]
    place, measured = _share_axis(ax, covariate, x)
    support, mean = dataset.family.support, dataset.family.link.inverse
    if support is TIMES:  # no level is identified: compare with the average row
        centre = np.array([0.0 if covariate.levels else x.mean()])
        corrected = corrected.against(place(centre))
        naive = naive and naive.against(centre)

    if support is REAL:
        ends = _draw_rows(ax, dataset, relation, place(x))
    else:
        eta = (naive or corrected).mean().at(x)[:, 0] + relation.adjustment
        ends = _draw_groups(ax, dataset, relation, eta, level, place)
    steps = _steps(covariate, x, ends)
    grid = np.linspace(ends[0], ends[1], 60) if steps is None else steps
    curves = mean(corrected.at(grid))
    lower, middle, upper = np.quantile(curves, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=1)
    label = f"{'Corrected' if dataset.errors else 'Fitted'}, with {100 * level:g}% band"
    ax.fill_between(grid, lower, upper, color=CORRECTED, alpha=0.22, linewidth=0, zorder=3)
    ax.plot(grid, middle, color=CORRECTED, linewidth=2, zorder=4, label=label)
    if naive:
        curve = mean(naive.at(measured(grid)))[:, 0]
        ax.plot(grid, curve, "--", color=NAIVE, linewidth=2, zorder=4, label="Naive")
    if steps is not None:
        ax.set_xticks(grid, [plain(name, 25) for name in covariate.levels] or None)
        ax.margins(x=0.25 / (len(steps) - 1))
    _label(ax, dataset, relation)
    ax.legend(loc="best", fontsize="small")
    return ax


def _steps(covariate: Covariate, x: np.ndarray, ends: np.ndarray) -> np.ndarray | None:
    """The values of a covariate that has levels or two values, and nothing between them."""
    if covariate.levels:
        return np.arange(len(covariate.levels), dtype=float)
    return ends if np.isin(x, ends).all() else None


def _share_axis(ax: "Axes", covariate: Covariate, x: np.ndarray) -> tuple[Transform, Transform]:
    """From measured values to the axis, and back. A proxy in other units gets its own, on top."""
    truth = covariate.true_x
    ratio, apart = truth.std() / x.std(), abs(truth.mean() - x.mean()) / x.std()
    if covariate.proxy is None or (0.5 < ratio < 2 and apart < 1):
        ax.set_xlabel(
            plain(covariate.name + f", or its proxy {covariate.proxy}" * bool(covariate.proxy))
        )
        return np.asarray, np.asarray
    shift = truth.mean() - ratio * x.mean()
    place, measured = (lambda w: shift + ratio * w), (lambda at: (at - shift) / ratio)
    top = ax.secondary_xaxis("top", functions=(measured, place))
    top.set_xlabel(plain(f"{covariate.proxy} (the points and the naive curve)"))
    ax.set_xlabel(plain(covariate.name))
    return place, measured


def _draw_rows(ax: "Axes", dataset: Dataset, relation: Relation, x: np.ndarray) -> np.ndarray:
    """Returns the range of x that was drawn."""
    outcome, covariate = dataset.y.take(relation.rows), relation.covariate
    y = outcome.values - relation.adjustment
    sides = np.zeros(len(y)) if outcome.censoring is None else outcome.censoring
    y_sd = np.sqrt(dataset.measurement.covariance(dataset.measurement.noisy_outcome))
    x_sd, y_sd = (
        np.broadcast_to(sd, dataset.rows)[relation.rows] for sd in (covariate.error_sd, y_sd)
    )

    # Drawn at random, since rows may come sorted or in a repeating pattern.
    rng = np.random.default_rng(0)
    shown = rng.choice(len(y), min(len(y), MOST_POINTS), replace=False)
    ends = np.array([x[shown].min(), x[shown].max()])
    if (steps := _steps(covariate, x, ends)) is not None:
        x = x + rng.uniform(-0.06, 0.06, len(x)) * (steps[1] - steps[0])
    is_crowded = len(shown) > MOST_BARS
    barred = shown[:SAMPLE_BARS] if is_crowded else shown
    label = "Data" + f" ({len(shown):,} of {len(y):,} rows)" * (len(shown) < len(y))
    if x_sd.any() or y_sd.any():
        label += f", with 1 sd bars{f' on {SAMPLE_BARS}' * is_crowded}"
        x_bar, y_bar = x_sd[barred], y_sd[barred] * (sides[barred] == 0)
        across = np.array([[x[barred] - x_bar, y[barred]], [x[barred] + x_bar, y[barred]]])
        upright = np.array([[x[barred], y[barred] - y_bar], [x[barred], y[barred] + y_bar]])
        _draw_bars(ax, np.concatenate([across, upright], axis=2), 0.7 if is_crowded else 0.35)
    style: dict[str, Any] = {"color": DATA, "alpha": 0.3 if is_crowded else 0.8, "zorder": 2}
    kinds = ((0, "o", label), (1, "v", "Below this value"), (-1, "^", "Above this value"))
    for side, marker, words in kinds:
        if len(rows := shown[sides[shown] == side]):
            size = (2.5 if is_crowded else 4) + 1.5 * abs(side)
            look: dict[str, Any] = {"mfc": "white", "mew": 0.8} if side else {"mew": 0}
            ax.plot(x[rows], y[rows], marker, markersize=size, label=words, **style, **look)
    return ends


def _draw_bars(ax: "Axes", ends: np.ndarray, alpha: float) -> None:
    """`ends` is (end, axis, bar). The longest run off the plot, lest they squash the points."""
    from matplotlib.collections import LineCollection

    bars = LineCollection(ends.transpose(2, 0, 1), colors=DATA, linewidths=0.7, alpha=alpha)  # type: ignore[arg-type]
    ax.add_collection(bars, autolim=False)
    centres = ends.mean(axis=0)
    reach = np.minimum(ends[1] - centres, 0.25 * np.ptp(centres, axis=1, keepdims=True))
    ax.update_datalim(np.hstack([centres - reach, centres + reach]).T)


def _draw_groups(
    ax: "Axes",
    dataset: Dataset,
    relation: Relation,
    eta: np.ndarray,
    level: float,
    place: Transform,
) -> np.ndarray:
    """Returns the range of x that the curves should span."""
    covariate = relation.covariate
    x = place(covariate.x[relation.rows])
    groups = average(
        dataset, relation.rows, x, relation.adjustment, eta, level, len(covariate.levels)
    )
    estimate, lower, upper = dataset.family.link.inverse(groups.etas)
    is_log = dataset.family.support is not SUCCESSES
    is_empty = np.isneginf(groups.etas[0]) & is_log  # 0 has no place on a log axis
    at, height = groups.x[~is_empty], estimate[~is_empty]
    low, high = np.minimum(lower, estimate)[~is_empty], np.maximum(upper, estimate)[~is_empty]
    ax.vlines(at, low, high, color=DATA, linewidth=1, zorder=5)
    label = f"Data in {len(groups.x)} groups, with {100 * level:g}% intervals"
    ax.plot(at, height, "o", color=DATA, markersize=4.5, zorder=5, label=label)
    if is_empty.any():
        label = "No events: below this value"
        ax.plot(groups.x[is_empty], upper[is_empty], "v", color=DATA, mfc="white", label=label)
    if is_log:
        ax.set_yscale("log")
    if sd := float(np.median(np.broadcast_to(covariate.error_sd, dataset.rows)[relation.rows])):
        where = ax.get_xaxis_transform()  # the height is in fractions of the axes
        span, label = x.mean() + np.array([-sd, sd]), "A typical row's error, 1 sd each way"
        ax.margins(y=0.1)
        ax.plot(span, [0.04, 0.04], "|-", transform=where, color="0.55", label=label)
    ends = np.quantile(x, [0.01, 0.99], method="nearest")
    return np.array([groups.x.min(initial=ends[0]), groups.x.max(initial=ends[1])])


def _label(ax: "Axes", dataset: Dataset, relation: Relation) -> None:
    support, levels = dataset.family.support, relation.covariate.levels
    words, has_offset = support.mean_of.format(dataset.y.name), dataset.offset is not None
    if support is TIMES:
        words += f" against {levels[0] if levels else 'the mean'}"
    if support is COUNTS and has_offset:
        words += f" per unit of exp({dataset.offset_name})"
    is_adjusted = relation.is_adjusted or (has_offset and support is not COUNTS)
    ax.set_ylabel(plain(words + ", adjusted" * is_adjusted, 45))
    if ax.get_yscale() == "log":
        label_logs_plainly(ax.yaxis, *ax.get_ylim())
