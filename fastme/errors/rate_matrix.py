"""A matrix of the chances of each record (columns) given each true level (rows)."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from fastme.data.containers import Column
from fastme.data.levels import are_numbers, is_ordered, own_levels
from fastme.data.measurement import Discrete
from fastme.data.table import name_rows
from fastme.exceptions import InputError, RuledOutError
from fastme.numerics.evidence import VERY_CLEAR, deviate

MOST_LEVELS = 12
ROUNDING = 0.005  # by which a row may miss a sum of 1
SINGULAR = 1e-3  # a least singular value that rounding could have made of 0
LABEL_IT = (
    "Label it, as a DataFrame or a dict of dicts such as rates={truth: {record: chance, ...}, ...}"
)

type Matrix = pd.DataFrame | np.ndarray  # with labels, or without


def read_matrix(given: Any) -> Matrix:
    """A checked copy. If it has labels, its columns are in the order of its rows."""
    labels, rows = None, given
    if isinstance(given, pd.DataFrame | Mapping):
        labels, rows = _unlabelled(given)
    try:
        matrix = np.array(rows, dtype=float)
    except TypeError, ValueError:
        matrix = np.empty(0)
    if matrix.ndim != 2 or not 2 <= len(matrix) == matrix.shape[1]:
        raise InputError(
            "rates must be a square matrix of numbers, with a row for each true level and a column "
            "for each record: a DataFrame, a dict of dicts or a nested list."
        )
    if len(matrix) > MOST_LEVELS:
        raise too_many_levels("rates")
    if not ((matrix >= 0) & (matrix <= 1)).all():
        raise InputError(
            "Each entry of rates must be from 0 to 1. Fill in any gaps, and divide counts or "
            "percentages by their row's total."
        )
    sums = matrix.sum(axis=1)
    if (is_off := np.abs(sums - 1) > ROUNDING).any():
        row = int(is_off.argmax())
        which = f"that of {labels[row]!r}" if labels else f"row {row + 1}"
        remedy = "A row holds the chances of each record for one true level: correct it."
        if (np.abs(matrix.sum(axis=0) - 1) <= ROUNDING).all():
            remedy = (
                "Its columns do, so transpose it if they are the true levels. If they are the "
                "records, these are predictive values: divide counts by each true level's total."
            )
        raise InputError(
            f"Each row of rates must sum to 1, but {which} sums to {sums[row]:g}. {remedy}"
        )
    matrix /= sums[:, None]
    if np.linalg.svd(matrix, compute_uv=False)[-1] < SINGULAR:
        raise InputError(
            "rates is singular: different mixes of true levels give the same records, so their "
            "effects can't be told apart. Check it, or merge the levels that are recorded alike."
        )
    return pd.DataFrame(matrix, labels, labels) if labels else matrix


def too_many_levels(what: str) -> InputError:
    return InputError(
        f"{what} has more than {MOST_LEVELS} levels, which is the limit for Misclassified. Merge "
        "some; or, if it is a quantity with an additive error, use Known or Validation."
    )


def in_order(matrix: Matrix, name: str, levels: list[Any], columns: Sequence[Column]) -> np.ndarray:
    """With its rows and columns in the order of `levels`, which are those of `columns`."""
    if isinstance(matrix, pd.DataFrame):
        labels = matrix.index.tolist()
    elif len(matrix) != len(levels):
        raise InputError(
            f"rates has {len(matrix)} rows, but {name!r} has the levels {levels}. Give a row and a "
            "column for each, with NaN in the data for a gap."
        )
    else:
        labels = _plain_order(name, levels, columns)
    keys = [_key(label) for label in labels]
    if sorted(keys) != sorted(map(_key, levels)):
        raise InputError(
            f"rates is labelled {labels}, but {name!r} has the levels {levels}. Use the same in "
            "both, with NaN for a gap; merge a level that no row has with another."
        )
    places = [keys.index(_key(level)) for level in levels]
    return np.asarray(matrix)[np.ix_(places, places)]


def refuse_ruled_out(variable: Discrete, rows: pd.Index) -> None:
    """Whatever the prevalences, the records' shares must be a mix of the matrix's rows."""
    rates, name, levels = variable.rates, variable.name, variable.levels
    assert rates is not None
    for truth, record in zip(*np.nonzero(rates == 0), strict=True):
        if (is_wrong := (variable.truth == truth) & (variable.record == record)).any():
            raise RuledOutError(
                f"rates says that a true {name} of {levels[truth]} is never recorded as "
                f"{levels[record]}, which is ruled out by {name_rows(rows, is_wrong)}. Correct it, "
                "or leave rates out to have them learnt."
            )
    records = variable.record[~np.isnan(variable.record)].astype(int)
    shares, dof = np.bincount(records, minlength=len(rates)) / len(records), len(rates) - 1
    if (np.linalg.solve(rates.T, shares) >= 0).all():
        return
    prevalence = np.full(len(rates), 1 / len(rates))
    for _ in range(5000):  # EM, with a bound on how far the evidence has yet to fall
        nearest = np.maximum(prevalence @ rates, 1e-300)
        growth = rates @ (shares / nearest)
        evidence = 2 * len(records) * xlogy(shares, shares / nearest).sum()
        if evidence <= dof or deviate(evidence / dof, dof) < VERY_CLEAR:
            return
        if (slack := 2 * len(records) * math.log(growth.max())) < 0.01:
            break
        prevalence *= growth
    if deviate(max(evidence - slack, dof) / dof, dof) >= VERY_CLEAR:
        k = int(np.argmax((shares - nearest) ** 2 / nearest))
        raise RuledOutError(
            f"The records of {name!r} rule out its rates: {shares[k]:.1%} are {levels[k]}, and the "
            f"mix of true levels that fits best gives {nearest[k]:.1%}. Check the rates, and that "
            "their rows are the true levels, in the right order."
        )


def _unlabelled(given: pd.DataFrame | Mapping[Any, Any]) -> tuple[list[Any], Any]:
    """The true levels, and a row for each. A dict may leave out a chance of 0."""
    if isinstance(given, pd.DataFrame):
        pairs = [(truth, list(row.items())) for truth, row in given.iterrows()]
    elif all(isinstance(row, Mapping | pd.Series) for row in given.values()):
        pairs = [(truth, list(row.items())) for truth, row in given.items()]
    else:
        return [], None
    labels = [truth for truth, _ in pairs]
    keys, rows = [_key(label) for label in labels], []
    for _, entries in pairs:
        row = {_key(record): chance for record, chance in entries}
        if len(row) < len(entries) or len(set(keys)) < len(keys) or not row.keys() <= set(keys):
            raise InputError(
                f"rates has the true levels {labels} but the records {[r for r, _ in entries]}. "
                "Label both with the same levels, each once."
            )
        rows.append([row.get(key, 0.0) for key in keys])
    return labels, rows


def _plain_order(name: str, levels: list[Any], columns: Sequence[Column]) -> list[Any]:
    """That of the rows of a matrix without labels. A wrong guess would shuffle the rates."""
    orders = [own_levels(column, MOST_LEVELS) for column in columns if is_ordered(column)]
    if not orders and are_numbers(levels):
        return sorted(levels)
    whole = max(orders, key=len, default=[])
    if len(whole) == len(levels) and all(o == [k for k in whole if k in o] for o in orders):
        return whole
    raise InputError(
        f"The levels of {name!r}, {levels}, have no plain order, so it isn't clear which row of "
        f"rates is which. {LABEL_IT}; or make the column an ordered categorical."
    )


def _key(label: Any) -> str:
    """A file's header makes text of the numbers that its first column keeps."""
    if isinstance(label, Real | np.bool_):
        return f"{float(label):.15g}"
    try:
        return _key(float(label))
    except TypeError, ValueError:
        return str(label).strip()
