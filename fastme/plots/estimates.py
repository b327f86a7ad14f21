"""Coefficients with their intervals: naive beside corrected, and across assumed error sizes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
lazy from matplotlib.axes import Axes

from fastme.exceptions import InputError, suggest
from fastme.guards import guarded
from fastme.plots.canvas import (
    CORRECTED,
    FAINT,
    NAIVE,
    axes_or_new,
    check_fit,
    chosen_names,
    label_logs_plainly,
    plain,
)
from fastme.plots.relation import measured_columns
from fastme.results.curve_panels import SPLINE, spline_columns
from fastme.results.fit import Fit
from fastme.results.regression import view_of
from fastme.results.report import figures
from fastme.results.summary import check_level, interval

DEFAULT_ROWS = 30
MOST_DRAWS = 100_000  # of each chain: more would move nothing by a pixel
SPLINE_NOTE = "(a spline's terms mean nothing alone)"
SIZE_LABELS = {
    "reliability": "Assumed reliability",
    "error_sd": "Assumed error sd",
    "scale": "Factor on the stated error sd",
    "sensitivity": "Assumed sensitivity",
    "specificity": "Assumed specificity",
}


@guarded
def coefficients(
    fit: Fit,
    names: str | Iterable[str] | None = None,
    *,
    level: float = 0.95,
    exp: bool = False,
    per_sd: bool = False,
    ax: Any = None,
) -> Axes:
    """Each coefficient's mean and interval, with the naive estimate beside it.

    Parameters
    ----------
    fit : Fit
    names : str or list of str
        By default the first 30 coefficients, without the intercept or those of a spline.
    level : float
        The intervals' probability.
    exp : bool
        Show odds, rate or hazard ratios, on a log axis. The point is exp of the mean.
    per_sd : bool
        Multiply each coefficient by the sd of its measured column, so that units don't matter.
    ax : Axes

    Examples
    --------
    >>> import fastme
    >>> fit = fastme.simulate.replicates(family="logistic", seed=1).fit(seed=1)
    >>> fastme.plots.coefficients(fit, exp=True).get_xlabel()
    'Odds ratio, with 95% interval'
    """
    check_level(level)
    if not (shown := chosen_names(fit, names, readable_names(fit)[:DEFAULT_ROWS])):
        raise InputError(
            "Every coefficient is part of a spline, and means nothing alone. Draw the curve with "
            "fastme.plots.data(fit), or ask for coefficients in names."
        )
    units = column_sds(fit) if per_sd else dict.fromkeys(shown, 1.0)
    if unscaled := [name for name in shown if name not in units]:
        raise InputError(
            f"per_sd=True is for the slopes of fastme.fit, and {unscaled[0]!r} isn't one. Leave "
            "it out of names."
        )
    view = view_of(fit)
    naive, z = view.contrast if view else {}, ndtri((1 + level) / 2)
    corrected, uncorrected, words = [], [], []
    for name in shown:
        draws = fit.draws[name]
        draws = draws[:, :: -(-draws.shape[1] // MOST_DRAWS)] * units[name]
        row = np.array([draws.mean(), *interval(draws, level)])
        estimate, sd = naive.get(name, (np.nan, np.nan))
        corrected.append(np.exp(row) if exp else row)
        beside = (estimate + np.array([0, -z, z]) * sd) * units[name]
        uncorrected.append(np.exp(beside) if exp else beside)
        spread = draws.std() * (corrected[-1][0] if exp else 1)
        words.append("{} ({} to {})".format(*figures(corrected[-1].tolist(), 10 * spread)))

    ax = axes_or_new(ax, 1.4 + 0.42 * len(shown))
    row_inches = ax.bbox.height / ax.figure.dpi / len(shown)
    rows, gap = np.arange(len(shown)), min(0.16, 0.1 / row_inches) * bool(naive)
    ax.axvline(float(exp), color=FAINT, linewidth=0.8)
    _intervals(ax, rows - gap, corrected, color=CORRECTED, label="Corrected")
    if naive:
        _intervals(ax, rows + gap, uncorrected, color=NAIVE, label="Naive", mfc="white")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    ax.set_yticks(rows, [plain(name, 28) for name in shown])
    ax.set_ylim(len(shown) - 0.5, -0.5)
    for position, text in zip(rows - gap, words, strict=True):
        where = ax.get_yaxis_transform()
        ax.text(1.02, position, text, transform=where, va="center", size="small", color=CORRECTED)
    if exp:
        ax.set_xscale("log")
        label_logs_plainly(ax.xaxis, *ax.get_xlim())
    ratio = view.dataset.family.link.ratio if view else None
    what = (ratio or "exp(coefficient)") if exp else f"log {ratio}" if ratio else "coefficient"
    label = f"{what.capitalize()}{' per sd' * per_sd}, with {100 * level:g}% interval"
    splines = spline_columns(view.dataset) if view else {}
    if splines.keys() & shown:
        label += f"\n{SPLINE_NOTE}"
    elif splines:
        variables = " and ".join(dict.fromkeys(splines.values()))
        label += "\n" + plain(f"(without the spline terms of {variables})", 45)
    ax.set_xlabel(label)
    return ax


def slope_names(fit: Fit) -> list[str]:
    """The coefficients but for the intercept, or whatever the fit has in their place."""
    check_fit(fit)
    names = view.model.coefficients if (view := view_of(fit)) else fit.draws
    return [name for name in names if name != "Intercept"] or list(fit.draws)


def readable_names(fit: Fit) -> list[str]:
    """The slopes that mean something alone."""
    slopes = slope_names(fit)
    splines = spline_columns(view.dataset) if (view := view_of(fit)) else {}
    return [name for name in slopes if name not in splines]


def column_sds(fit: Fit) -> dict[str, float]:
    """The sd of each of the formula's columns that varies."""
    if (view := view_of(fit)) is None:
        return {}
    columns = view.model.dataset.columns
    sds = measured_columns(view.model).std(axis=1).tolist()
    return {name: sds[j] for j, name in enumerate(columns.names) if j != columns.intercept}


def _intervals(ax: Axes, positions: np.ndarray, rows: list[np.ndarray], **style: Any) -> None:
    centre, lower, upper = np.transpose(rows)
    ax.hlines(positions, lower, upper, color=style["color"])
    ax.plot(centre, positions, "o", markersize=5, **style)


def sensitivity(table: pd.DataFrame, term: str | None = None, *, ax: Any = None) -> Axes:
    """A coefficient and its interval against the assumed size of the error.

    Sizes that the data rule out are shaded, and those whose fit warned have hollow points.

    Parameters
    ----------
    table : DataFrame
        From `fastme.sensitivity`.
    term : str
        By default the table's first.
    ax : Axes

    Examples
    --------
    >>> import fastme
    >>> data = fastme.simulate.error_bars(seed=1).data
    >>> table = fastme.sensitivity("y ~ x + z", data, "x", reliability=[0.6, 0.8, 1], seed=1)
    >>> fastme.plots.sensitivity(table).get_xlabel()
    'Assumed reliability of x'
    """
    columns = set(table.columns) if isinstance(table, pd.DataFrame) and len(table) else set()
    kind = next((name for name in SIZE_LABELS if name in columns), None)
    if kind is None or not columns >= {"term", "mean", "lower", "upper", "ruled_out", "warning"}:
        raise InputError("This plot takes the frame that fastme.sensitivity returns.")
    terms = table["term"].unique().tolist()
    if (term := terms[0] if term is None else term) not in terms:
        raise InputError(f"The table has no term {term!r}. {suggest(term, terms)}")
    rows = table[table["term"] == term].sort_values(kind)
    size, mean, lower, upper = rows[[kind, "mean", "lower", "upper"]].to_numpy(float).T
    is_out = rows["ruled_out"].to_numpy(bool)
    has_warned = (rows["warning"].fillna("") != "").to_numpy(bool) & ~is_out

    ax = axes_or_new(ax)
    level = table.attrs.get("level")
    band = f"{100 * level:g}% interval" if level else "Interval"
    ax.fill_between(size, lower, upper, color=CORRECTED, alpha=0.18, linewidth=0, label=band)
    ax.vlines(size, lower, upper, color=CORRECTED, alpha=0.3, linewidth=1)
    ax.plot(size, mean, "o-", color=CORRECTED, markersize=4, label="Posterior mean")
    if has_warned.any():
        style: dict[str, Any] = {"color": NAIVE, "mfc": "white", "label": "The fit warned"}
        ax.plot(size[has_warned], mean[has_warned], "o", **style)
    if is_out.any():
        edges = np.concatenate([size[:1], (size[1:] + size[:-1]) / 2, size[-1:]])
        spans = list(zip(edges[:-1][is_out], np.diff(edges)[is_out], strict=True))
        where = ax.get_xaxis_transform()  # the height is in fractions of the axes
        ax.broken_barh(spans, (0, 1), transform=where, color="0.92", zorder=0)
        label = "Ruled out by the data"
        ax.vlines(size[is_out], 0, 1, "0.5", "dotted", transform=where, label=label)
    if is_out.all():
        ax.set_yticks([])
    else:
        ax.axhline(0, color=FAINT, linewidth=0.8, zorder=1)
    variable = table.attrs.get("variable")
    ax.set_xlabel(plain(SIZE_LABELS[kind] + f" of {variable}" * bool(variable)))
    is_spline = any(map(SPLINE.match, str(term).split(":")))
    ax.set_ylabel(plain(f"Coefficient of {term}", 40) + f"\n{SPLINE_NOTE}" * is_spline)
    ax.legend(fontsize="small")
    return ax
