"""Rank fits of the same outcomes by how well they predict."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastme.exceptions import InputError
from fastme.families.links import TIMES
from fastme.families.strata import stratum_of
from fastme.families.survival import history
from fastme.guards import guarded
from fastme.model.dataset import Dataset
from fastme.results.loo import HIGH_K, error_of_sum
from fastme.results.regression import RegressionFit, view_of


@guarded
def compare(*fits: Any, **named: RegressionFit) -> pd.DataFrame:
    """Compare models by leave-one-out cross-validation, best first.

    Parameters
    ----------
    *fits, **named : RegressionFit
        Two or more fits to the same rows, or one dict or list of them. A fit without a name goes
        by its formula.

    Returns
    -------
    DataFrame
        elpd, se and p_loo, as in `RegressionFit.loo`; elpd_diff, from the best, and its se_diff;
        and high_k, the number of rows whose Pareto k is above 0.7.

    Examples
    --------
    >>> import fastme, numpy as np
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = {"x": x, "y": x + noise}
    >>> flat, line = (fastme.fit(f, data, seed=1) for f in ("y ~ 1", "y ~ x"))
    >>> list(fastme.compare(flat, line).index)
    ['y ~ x', 'y ~ 1']
    """
    models = _named(fits, named)
    (first_name, first), *others = models.items()
    orders = [np.arange(_dataset(first).rows)] + [
        _matching_rows(_dataset(first), _dataset(fit), f"{first_name!r} and {name!r}")
        for name, fit in others
    ]
    results = [fit.loo() for fit in models.values()]
    pointwise = np.array(
        [r.pointwise["elpd"].to_numpy()[order] for r, order in zip(results, orders, strict=True)]
    )
    differences = pointwise - pointwise[pointwise.sum(axis=1).argmax()]
    table = pd.DataFrame(
        {
            "elpd": [result.elpd for result in results],
            "se": [result.se for result in results],
            "p_loo": [result.p_loo for result in results],
            "elpd_diff": differences.sum(axis=1),
            "se_diff": [error_of_sum(difference) for difference in differences],
            "high_k": [int((result.pointwise["pareto_k"] > HIGH_K).sum()) for result in results],
        },
        list(models),
    )
    return table.sort_values("elpd", ascending=False, kind="stable")


def _dataset(fit: object) -> Dataset:
    if (view := view_of(fit)) is None:
        raise InputError(f"compare takes what fastme.fit returns, not a {type(fit).__name__}.")
    return view.dataset


def _named(fits: Any, named: Mapping[str, RegressionFit]) -> dict[Any, RegressionFit]:
    if len(fits) == 1 and isinstance(fits[0], Mapping):
        fits, named = (), {**fits[0], **named}
    elif len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = fits[0]
    formulas = [_dataset(fit).formula.text for fit in fits]
    if len(fits) + len(named) < 2:
        raise InputError("compare needs two or more fits. For one, use fit.loo().")
    taken = [*formulas, *named]
    names = [f if taken.count(f) == 1 else f"{f} ({i})" for i, f in enumerate(formulas, 1)]
    return {**dict(zip(names, fits, strict=True)), **named}


def _matching_rows(first: Dataset, second: Dataset, pair: str) -> np.ndarray:
    """Where each of the first's rows is in the second, which must have the same outcomes."""
    if first.rows != second.rows:
        raise InputError(
            f"{pair} were fitted to {first.rows:,} and {second.rows:,} rows. Drop the rows that "
            "either leaves out, and fit both again."
        )
    if first.family.support.is_discrete != second.family.support.is_discrete:
        raise InputError(
            f"{pair} are {first.family.name} and {second.family.name} fits. One gives an outcome a "
            "probability and the other a density, so their scores can't be compared. Check each "
            "with posterior_predictive() instead."
        )
    if first.family.has_baseline != second.family.has_baseline:
        raise InputError(
            f"{pair} are {first.family.name} and {second.family.name} fits. A Cox baseline is made "
            "from the very times that it would be scored on, so it always seems to win. A Weibull "
            "fit warns if Cox disagrees with it; check each with survival() too."
        )
    order = np.arange(first.rows)
    if second.labels.is_unique and first.labels.is_unique:
        places = second.labels.get_indexer(first.labels)
        candidates = [places, order] if (places >= 0).all() else [order]
    else:
        candidates = [order]
    for candidate in candidates:
        if np.array_equal(_outcomes(first), _outcomes(second)[:, candidate]):
            _check_strata(first, second, candidate, pair)
            return candidate
    raise InputError(
        f"{pair} have different outcomes, so their densities can't be compared. Fit both to the "
        "same rows, with the same transform, censoring and entry times of the outcome."
    )


def _check_strata(first: Dataset, second: Dataset, order: np.ndarray, pair: str) -> None:
    if first.y.context is None or second.y.context is None:
        return
    ours, theirs = stratum_of(first.y.context), stratum_of(second.y.context)[order]
    if not np.array_equal(pd.factorize(ours)[0], pd.factorize(theirs)[0]):
        raise InputError(
            f"{pair} have different strata. A Cox baseline is made from the very times that it "
            "would be scored on, so finer strata always seem to win. Give both the same strata."
        )


def _outcomes(dataset: Dataset) -> np.ndarray:
    y, none = dataset.y, np.zeros(dataset.rows)
    entry = history(y)[2] if dataset.family.support is TIMES else None
    return np.stack([none if part is None else part for part in (y.values, y.censoring, entry)])
