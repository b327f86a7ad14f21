"""`sensitivity`: the same regression under each of several assumed sizes of one error."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import number
from fastme.errors.base import ErrorDesign
from fastme.exceptions import ConvergenceWarning, InputError, RuledOutError, suggest, warn
from fastme.families import Family, read_family
from fastme.fitting import fit, fit_dataset
from fastme.guards import guarded
from fastme.model.dataset import Dataset, read_dataset
from fastme.results.regression import RegressionFit
from fastme.results.summary import check_level, interval
from fastme.sampling.settings import Seed, Settings, generators
from fastme.sampling.threads import Progress
from fastme.studies.assumed import assume
from fastme.studies.listening import listen

MAX_SIZES = 1000
SHORT_RUN: dict[str, Any] = {"chains": 2, "draws": 1000}
SAMPLING = ("draws", "chains", "warmup", "thin", "cores", "sampler", "progress")
COLUMNS = ["term", "mean", "sd", "lower", "upper", "ruled_out", "warning"]


@guarded
def sensitivity(
    formula: str,
    data: Any,
    variable: str,
    *,
    reliability: Iterable[float] | None = None,
    sd: Iterable[float] | None = None,
    scale: Iterable[float] | None = None,
    sensitivity: Iterable[float] | None = None,
    specificity: Iterable[float] | None = None,
    errors: Mapping[Any, ErrorDesign] | None = None,
    family: str | Family = "gaussian",
    priors: Mapping[str, Any] | None = None,
    offset: str | None = None,
    exposure_components: int = 1,
    exposure_shape: str = "auto",
    robust: bool = True,
    terms: str | Iterable[str] | None = None,
    level: float = 0.95,
    seed: Seed = None,
    **options: Any,
) -> pd.DataFrame:
    """Refit under each assumed size of one variable's error. Give one list of sizes.

    Parameters
    ----------
    formula, data, family, priors, offset, exposure_components, exposure_shape, robust
        As for `fastme.fit`.
    variable : str
        The variable whose error is in doubt.
    reliability, sd : list of float
        Reliabilities, or error sds, of one reading.
    scale : list of float
        Factors on the sd that `errors` gives the variable as `Known` or `Berkson`.
    sensitivity, specificity : list of float
        Rates to put in the variable's `Misclassified` entry.
    errors : dict
        As for `fastme.fit`. If the variable has an entry, its kind and any correlation are kept,
        and its size is replaced. `Replicates` are averaged.
    terms : str or list of str
        The coefficients to report. By default those that involve the variable.
    level : float
        The intervals' probability.
    seed : int or Generator
        Every size gets the same random numbers, which keeps the curve smooth.
    **options
        `fastme.fit`'s for the sampler. Unless `draws` or `chains` is given, a size gets 2
        chains of 1,000 draws, and a full run only if those fail the convergence check.

    Returns
    -------
    DataFrame
        A row for each size and term. The size's column is named as its argument is, but
        "error_sd" for `sd`. Then come term, mean, sd, lower and upper; ruled_out, which marks the
        sizes that the data leave no room for, and whose numbers are NaN; and warning, with the
        reason, or with whatever the fit warned of. `fastme.plots.sensitivity` draws it.

    Examples
    --------
    >>> import fastme
    >>> data = fastme.simulate.error_bars(2000, seed=1).data
    >>> table = fastme.sensitivity("y ~ x + z", data, "x", reliability=[0.1, 0.6, 1], seed=1)
    >>> table["ruled_out"].tolist(), table["mean"].round(1).tolist()
    ([True, False, False], [nan, 0.8, 0.5])
    """
    check_level(level)
    kind, sizes = _read_sizes(
        reliability=reliability,
        sd=sd,
        scale=scale,
        sensitivity=sensitivity,
        specificity=specificity,
    )
    if unknown := [name for name in options if name not in SAMPLING]:
        hint = suggest(unknown[0], [*inspect.signature(fit).parameters, "terms", "level"])
        raise InputError(f"sensitivity has no option {unknown[0]!r}. {hint}")
    if not isinstance(seed, Integral):
        seed = int(generators(seed, 1)[0].integers(2**63))
    full = replace(Settings(**options), seed=seed, progress=False)
    runs = [full] if SHORT_RUN.keys() & options.keys() else [replace(full, **SHORT_RUN), full]
    family = read_family(family)
    data, errors_at = assume(formula, data, family, errors, offset, robust, variable, kind)
    entries = [errors_at(size) for size in sizes]  # so that a bad one is refused at once
    first = read_dataset(formula, data, family, entries[0], offset, robust, exposure_shape)
    names = _read_terms(terms, first, variable)

    def fit_at(entry: Mapping[Any, ErrorDesign]) -> RegressionFit:
        with listen():  # what it warns of is in its info
            dataset = read_dataset(
                formula, data, family, entry, offset, robust, exposure_shape, first
            )
            for settings in runs:
                result = fit_dataset(dataset, priors, exposure_components, settings, perf_counter())
                if result.info["draws_trusted"]:
                    break
        return result

    rows, infos = [], {}
    progress = Progress(options.get("progress"))
    try:
        for done, (size, entry) in enumerate(zip(sizes, entries, strict=True)):
            progress.show("Sizes", done, len(sizes))
            try:
                result = fit_at(entry)
            except RuledOutError as reason:
                rows += [[size, name, *[np.nan] * 4, True, str(reason)] for name in names]
                continue
            infos[size] = result.info
            for name in names:
                draws = result.draws[name]
                numbers = [draws.mean(), draws.std(ddof=draws.size > 1), *interval(draws, level)]
                rows.append([size, name, *numbers, False, " ".join(result.info["warnings"])])
    finally:
        progress.clear()
    _pass_on(infos, kind)
    table = pd.DataFrame(rows, columns=["error_sd" if kind == "sd" else kind, *COLUMNS])
    table.attrs.update(variable=variable, level=level)
    return table


def _read_sizes(**given: Any) -> tuple[str, list[float]]:
    kinds = [kind for kind, values in given.items() if values is not None]
    if len(kinds) != 1:
        raise InputError(
            "Give one list of sizes to sweep, such as reliability=[0.5, 0.7, 0.9] or sd=[0, 1, 2]"
            + (f", and not {' and '.join(kinds)} together." if kinds else ".")
        )
    kind, values = kinds[0], given[kinds[0]]
    sizes = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if not 0 < len(sizes) <= MAX_SIZES:
        raise InputError(f"{kind} has {len(sizes):,} sizes. Give from 1 to {MAX_SIZES:,}.")
    if kind in ("sd", "scale"):
        return kind, [number(f"Each {kind}", s, "of at least 0", lambda v: v >= 0) for s in sizes]
    wanted, most = "above 0 and at most 1", 1 + 1e-9  # arange may overshoot by a rounding error
    return kind, [
        min(number(f"Each {kind}", s, wanted, lambda v: 0 < v <= most), 1.0) for s in sizes
    ]


def _read_terms(terms: Any, dataset: Dataset, variable: str) -> list[str]:
    columns = dataset.columns
    choices = [
        name
        for j, name in enumerate(columns.names)
        if j != columns.intercept or not dataset.family.has_baseline
    ]
    if terms is None:  # an outcome's error is in no term, and bears on them all
        involved = [
            columns.names[j]
            for term, indices in columns.spec.term_indices.items()
            if variable in dataset.formula.variables_in([term])
            for j in indices
        ]
        return involved or [name for name in choices if name != "Intercept"] or choices
    names = list(terms) if np.iterable(terms) and not isinstance(terms, str) else [terms]
    for name in names or [None]:
        if name not in choices:
            raise InputError(f"The formula has no coefficient {name!r}. {suggest(name, choices)}")
    return names


def _pass_on(infos: dict[float, dict[str, Any]], kind: str) -> None:
    """Warn once of what holds at every size, and once of all the draws that can't be trusted."""
    heard = [info["warnings"] for info in infos.values() if info["draws_trusted"]]
    for message in heard[0] if heard else ():
        if all(message in messages for messages in heard):
            warn(message)
    if doubtful := [f"{size:.3g}" for size, info in infos.items() if not info["draws_trusted"]]:
        warn(
            f"The draws may not represent the posterior at {kind} = {', '.join(doubtful)}. The "
            "table's warning column says why; raise draws, or leave those sizes out.",
            ConvergenceWarning,
        )
