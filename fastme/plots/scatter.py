"""The data with their error bars, under the naive and the corrected curve."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from fastme.exceptions import InputError
from fastme.families.links import COUNTS, REAL, TIMES
from fastme.guards import guarded
from fastme.model.dataset import Dataset
from fastme.plots.canvas import CORRECTED, NAIVE, axes_or_new, label_logs_plainly, plain
from fastme.plots.covariate import Covariate
from fastme.plots.points import draw_groups, draw_rows, only_values
from fastme.plots.relation import Relation, relation_of
from fastme.results.fit import Fit
from fastme.results.regression import view_of
from fastme.results.summary import check_level

POINTS = 60  # besides those that the formula's own bends need
WIDE_RANGE = 30  # a ratio of values at which a variable with log=True gets a log axis


@guarded
def data(fit: Fit, variable: str | None = None, *, level: float = 0.95, ax: Any = None) -> Axes:
    """The outcome against a covariate, with the naive curve, and the corrected one with its band.

    The points stand at the measured values, so they follow the naive curve. The corrected curve
    is the outcome at a true value. All are adjusted to the means of the formula's other terms.
    A Gaussian outcome is drawn row by row, and any other as averages of rows with similar values.

    Parameters
    ----------
    fit : RegressionFit
    variable : str
        A noisy covariate, an exact numeric one, or an exact column named as its coefficient is. By
        default the first.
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
    covariate, ax = relation.covariate, axes_or_new(ax)
    measured = covariate.x[relation.rows]
    x, support, mean = (
        covariate.place(measured),
        dataset.family.support,
        dataset.family.link.inverse,
    )
    if support is TIMES:  # no level is identified: compare with the average row
        relation = relation.against(np.array([0.0 if covariate.levels else measured.mean()]))
    corrected, naive = relation.corrected, relation.naive

    if support is REAL:
        ends = draw_rows(ax, dataset, relation, x)
    else:
        ends = draw_groups(ax, dataset, relation, x, level)
    if covariate.is_log and ends[1] > WIDE_RANGE * ends[0]:
        ax.set_xscale("log")
    values = only_values(covariate, x, ends)

    def grid_on(bends: np.ndarray, span: Any) -> np.ndarray:
        if values is not None:
            return values
        low, high = np.clip(np.clip(ends, *span), bends[0], bends[-1])
        even = (np.geomspace if ax.get_xscale() == "log" else np.linspace)(low, high, POINTS)
        return np.union1d(even, bends[(low < bends) & (bends < high)])

    grid = grid_on(corrected.profile.grid, relation.span)
    curves = mean(corrected.at(grid))
    lower, middle, upper = np.quantile(curves, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=1)
    label = f"{'Corrected' if dataset.errors else 'Fitted'}, with {100 * level:g}% band"
    ax.fill_between(grid, lower, upper, color=CORRECTED, alpha=0.22, linewidth=0, zorder=3)
    ax.plot(grid, middle, color=CORRECTED, linewidth=2, zorder=4, label=label)
    if naive:
        grid = grid_on(covariate.place(naive.profile.grid), ends)
        curve = mean(naive.at(covariate.measured(grid)))[:, 0]
        ax.plot(grid, curve, "--", color=NAIVE, linewidth=2, zorder=4, label="Naive")
    if values is not None:
        ax.set_xticks(values, [plain(name, 25) for name in covariate.levels] or None)
        ax.margins(x=0.25 / (len(values) - 1))
    _label_x(ax, covariate)
    _label_y(ax, dataset, relation)
    ax.legend(loc="best", fontsize="small")
    return ax


def _label_x(ax: Axes, covariate: Covariate) -> None:
    """A proxy in other units gets its own axis, on top."""
    name, proxy = covariate.name, covariate.proxy
    if covariate.to_truth:
        top = ax.secondary_xaxis("top", functions=(covariate.measured, covariate.place))
        top.set_xlabel(plain(f"{proxy} (the points and the naive curve)"))
    elif proxy:
        name += f", or its proxy {proxy}"
    ax.set_xlabel(plain(name))
    if covariate.is_log and ax.get_xscale() == "log":
        label_logs_plainly(ax.xaxis, *ax.get_xlim())


def _label_y(ax: Axes, dataset: Dataset, relation: Relation) -> None:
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
