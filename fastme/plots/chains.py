"""Traces and densities. Their cost doesn't grow with the number of draws."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
lazy from matplotlib.axes import Axes

from fastme.exceptions import InputError
from fastme.guards import guarded
from fastme.plots.canvas import chosen_names, leading_names, new_figure, plain
from fastme.results.fit import Fit

DEFAULT_ROWS = 8
ROW_HEIGHT = 1.15  # inches
MOST_CHAINS = 10
TRACE_POINTS = 500  # for each chain
DENSITY_POINTS = 50_000
BINS = 256


@guarded
def traces(fit: Fit, names: str | Iterable[str] | None = None, *, axes: Any = None) -> np.ndarray:
    """Each chain's density and trace, a row for each parameter. Chains that mix well overlap.

    Parameters
    ----------
    fit : Fit
    names : str or list of str
        By default the first 8 of the coefficients, the family's parameters and the reliabilities.
    axes : array of Axes
        Where to draw: two for each name, the density's and then the trace's.

    Returns
    -------
    array of Axes, of shape (names, 2)

    Examples
    --------
    >>> import fastme
    >>> fit = fastme.simulate.replicates(seed=1).fit(seed=1)
    >>> fastme.plots.traces(fit, ["x", "sigma"]).shape
    (2, 2)
    """
    shown = chosen_names(fit, names, leading_names(fit)[:DEFAULT_ROWS])
    if axes is None:
        height = 0.5 + ROW_HEIGHT * len(shown)
        figure = new_figure(9, height)
        figure.set_layout_engine("none")  # fitting so many axes would double the time
        margins = {"left": 0.18, "right": 0.98, "bottom": 0.55 / height, "top": 1 - 0.2 / height}
        spacing = margins | {"wspace": 0.22, "hspace": 0.42}
        axes = figure.subplots(len(shown), 2, width_ratios=(1, 2), gridspec_kw=spacing)
    if np.size(axes) != 2 * len(shown):
        raise InputError(
            f"axes has {np.size(axes)} Axes, and {len(shown)} parameters need two each. Use "
            f"pyplot.subplots({len(shown)}, 2), or give fewer names."
        )
    grid = np.reshape(axes, (-1, 2))
    chains, draws = fit.draws[shown[0]].shape
    step = -(-draws // TRACE_POINTS)
    for name, (left, right) in zip(shown, grid, strict=True):
        values = fit.draws[name][:MOST_CHAINS]
        _densities(left, values[:, :: -(-draws // DENSITY_POINTS)])
        left.set_ylabel(plain(name, 16), rotation=0, ha="right", va="center")
        right.plot(np.arange(0, draws, step), values[:, ::step].T, linewidth=0.5, alpha=0.7)
        right.margins(x=0)
        right.locator_params(axis="y", nbins=3)
        right.locator_params(axis="x", nbins=5)
    for right in grid[:-1, 1]:
        right.set_xticks([])
    notes = [f"1 in {step:,} shown"] * (step > 1)
    notes += [f"{MOST_CHAINS} of {chains:,} chains"] * (chains > MOST_CHAINS)
    grid[-1, 1].set_xlabel("Draw" + f" ({'; '.join(notes)})" * bool(notes))
    return grid


def _densities(ax: Axes, values: np.ndarray) -> None:
    """A smoothed histogram for each chain, reflected at the ends, where a prior may cut it off."""
    ax.set_yticks([])
    ax.locator_params(axis="x", nbins=4)
    low, first, third, high = np.quantile(values, [0.001, 0.25, 0.75, 0.999], axis=1)
    start, end = low.min(), high.max()
    if end - start <= BINS * np.spacing(abs(end)):  # a fixed parameter
        ax.axvline(start)
        return
    edges = np.linspace(start, end, BINS + 1)
    bin_width = edges[1] - edges[0]
    for chain, spread in zip(values, third - first, strict=True):
        heights = np.histogram(chain, BINS, (start, end))[0] / (len(chain) * bin_width)
        bandwidth = spread * len(chain) ** -0.2  # Silverman's rule, widened for autocorrelation
        smooth = gaussian_filter1d(heights, max(bandwidth / bin_width, 1), mode="reflect")
        ax.plot(edges[:-1] + bin_width / 2, smooth, linewidth=1)
    ax.set_ylim(bottom=0)
