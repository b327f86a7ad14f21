"""An outcome that is a function of a column with error bars, as np.log10(M) is of M."""

from dataclasses import replace

import numpy as np

from fastme.data.evaluation import evaluate
from fastme.data.formula import Formula
from fastme.data.measurement import Measurement
from fastme.data.table import Table
from fastme.errors.base import Bars
from fastme.errors.uneven import variance_of
from fastme.exceptions import InputError

ALONG = np.array([-1, -0.5, 0, 0.5, 1])[:, None]  # the points of a bar at which it is tried


def carried_through(
    formula: Formula, table: Table, measurement: Measurement, with_bars: Bars
) -> Measurement:
    """With the ends of each bar put through the function."""
    if (name := measurement.noisy_outcome) is None or formula.outcome_column:
        return measurement
    if any(name in pair and len(pair) > 1 and v.any() for pair, v in measurement.known.items()):
        raise InputError(
            f"The error of {name!r} is correlated with a covariate's, so it can't be carried "
            f"through {formula.outcome}. Compute that outcome, its error bar and the correlation "
            "as columns first."
        )
    bars = measurement.outcome_bars
    minus, plus = [np.sqrt(measurement.covariance(name))] * 2 if bars is None else bars
    values = table.numbers(name)
    points = values + ALONG * np.where(ALONG < 0, minus, plus) * with_bars[name]
    spec = evaluate(formula.left, {name: values}, len(table))[1]
    found = evaluate(spec, {name: points.ravel()}, points.size)[0].reshape(points.shape)
    if (wrong := ~np.isfinite(found.sum(axis=0))).any():
        raise InputError(
            f"At {table.where(wrong)}, the error bar of {name!r} reaches where {formula.outcome} "
            "has no value. Such a row is a limit: give the bar's other end as the value, and flag "
            "it in Gaussian(less_than=...)."
        )
    rises = np.diff(found, axis=0)
    if rises.min() < 0 < rises.max():
        raise InputError(
            f"{formula.outcome} both rises and falls with {name!r}, so its error bars can't be "
            "carried through it. Compute the outcome and its bars as columns first."
        )
    bars = np.array([found[2] - found.min(axis=0), found.max(axis=0) - found[2]])
    known = measurement.known | {frozenset([name]): variance_of(bars)}
    return replace(measurement, known=known, outcome_bars=bars)
