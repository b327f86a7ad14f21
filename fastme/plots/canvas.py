"""What the plots share: figures, colours, and the user's names as plain text."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

lazy from matplotlib.axes import Axes
lazy from matplotlib.axis import Axis
lazy from matplotlib.figure import Figure

from fastme.exceptions import InputError, suggest
from fastme.results.fit import Fit
from fastme.results.regression import view_of

CORRECTED, NAIVE, DATA, FAINT = "#0072B2", "#D55E00", "#404040", "#B0B0B0"  # safe for colour-blind
MOST_NAMES = 100


def new_figure(width: float, height: float) -> Figure:
    """A figure that `pyplot.show` knows of."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("fastme's plots need matplotlib: pip install matplotlib") from error
    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes_or_new(ax: Any, height: float = 4.2) -> Axes:
    if ax is None:
        return new_figure(6.4, height).add_subplot()
    if not hasattr(ax, "errorbar"):
        raise InputError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    return ax


def plain(text: object, width: int = 60) -> str:
    """Wrapped, and with no $ left for matplotlib to read as mathematics."""
    return textwrap.fill(str(text), width, max_lines=3, placeholder="...").replace("$", r"\$")


def label_logs_plainly(axis: Axis, low: float, high: float) -> None:
    """Tick a log axis at 0.5, 1, 2, 5 and so on, and not in powers of ten."""
    from matplotlib import ticker

    steps = (1, 2, 5) if high < 1000 * low else (1,)
    axis.set_major_locator(
        ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
        if high < 6 * low
        else ticker.LogLocator(subs=steps)
    )
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def check_fit(fit: object) -> None:
    if not isinstance(fit, Fit):
        raise InputError(f"This plot takes a Fit, from fastme.fit, not a {type(fit).__name__}.")


def leading_names(fit: Fit) -> list[str]:
    """The parameters that a reader looks at first."""
    check_fit(fit)
    if (view := view_of(fit)) is None:
        return list(fit.draws)
    model = view.model
    own = [] if model.dataset.family.has_baseline else model.family_parameters
    reliabilities = [name for name in fit.draws if name.startswith("reliability(")]
    return [*model.coefficients, *own, *reliabilities] or list(fit.draws)


def chosen_names(fit: Fit, names: str | Iterable[str] | None, default: Sequence[str]) -> list[str]:
    if names is None:
        return list(default)
    chosen = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not 0 < len(chosen) <= MOST_NAMES:
        raise InputError(f"names has {len(chosen)} entries. Give from 1 to {MOST_NAMES}.")
    for name in chosen:
        if not isinstance(name, str) or name not in fit.draws:
            raise InputError(f"The fit has no parameter {name!r}. {suggest(name, fit.draws)}")
    return chosen
