"""The plots of a fit on one page."""

lazy from matplotlib.figure import Figure

from fastme.guards import guarded
from fastme.plots.canvas import leading_names, new_figure, plain
from fastme.plots.chains import ROW_HEIGHT, traces
from fastme.plots.covariate import exact_columns, variables_of
from fastme.plots.estimates import coefficients, column_sds, readable_names, slope_names
from fastme.plots.scatter import data
from fastme.results.fit import Fit
from fastme.results.regression import view_of

MOST_COEFFICIENTS = 12
MOST_TRACES = 3
UNLIKE_UNITS = 10  # a ratio of columns' sds at which one axis no longer suits their coefficients


@guarded
def overview(fit: Fit) -> Figure:
    """The data and curves, the coefficients, and the leading traces, as one figure.

    The terms of noisy covariates come first, and a spline's are left to the curve. A fit from
    elsewhere than `fastme.fit` has no data to draw, and gets its traces alone.

    Examples
    --------
    >>> import fastme
    >>> figure = fastme.plots.overview(fastme.simulate.replicates(seed=1).fit(seed=1))
    >>> figure.savefig("fit.png")
    """
    leading = leading_names(fit)
    if (view := view_of(fit)) is None or not variables_of(view.dataset):
        return traces(fit)[0, 0].figure
    dataset = view.dataset
    exact = exact_columns(dataset)
    slopes = sorted(slope_names(fit), key=lambda name: name in exact)
    readable = sorted(readable_names(fit), key=slopes.index)
    shown = readable[:MOST_COEFFICIENTS]
    traced = list(dict.fromkeys([slopes[0], *leading[len(view.model.coefficients) :], *leading]))
    traced = traced[:MOST_TRACES]

    heights = (4.6, 0.4 + ROW_HEIGHT * len(traced))
    figure = new_figure(12, sum(heights))
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=heights).flat
    if shown:
        left, right = top.subplots(1, 2, width_ratios=(3, 2))
        sds = column_sds(fit)
        spreads = [sds[name] for name in shown]
        coefficients(fit, shown, per_sd=max(spreads) > UNLIKE_UNITS * min(spreads), ax=right)
        if len(shown) < len(readable):
            right.set_xlabel(f"{right.get_xlabel()}\n({len(shown)} of {len(readable)} terms)")
    data(fit, ax=left if shown else top.subplots())
    traces(fit, traced, axes=bottom.subplots(len(traced), 2, width_ratios=(1, 2)))
    figure.suptitle(plain(f"{dataset.family.title}: {dataset.formula.text}", 110))
    return figure
