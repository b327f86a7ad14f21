"""Evaluate one side of a formula with formulaic, on a frame that we make for it."""

import math
import threading
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.transforms import C

from fastme.data import splines
from fastme.data.aliases import alias, restore
from fastme.data.containers import Column
from fastme.data.formula import Formula, check_width
from fastme.data.spoilt import MOST_NUMBERED_LEVELS, are_spoilt
from fastme.data.table import Table, are_numerals
from fastme.exceptions import InputError

_FILTERS = threading.Lock()  # all threads share one list of warning filters


def frame_columns(formula: Formula, table: Table, names: Iterable[str]) -> dict[str, Column]:
    """The table's columns, ready for formulaic."""
    declared = formula.declared_factors
    bare = {factor.variables[0] for factor in formula.factors.values() if factor.is_column}
    columns = {name: table.column(name) for name in names}
    for name, column in columns.items():
        if name in declared and isinstance(column, np.ndarray):
            columns[name] = _as_factor(column)
        elif name in bare and isinstance(column, pd.Categorical):
            _refuse_spoilt_numbers(name, column, table)
    return columns


def with_levels(table: Table, name: str, levels: pd.Index) -> pd.Categorical:
    values = np.asarray(table.column(name))
    codes = levels.get_indexer(values)
    if (unseen := codes < 0).any():
        raise InputError(
            f"{name!r} has the level {values[unseen].tolist()[0]!r} at {table.where(unseen)}, "
            f"which the fit has not seen. Use one of {levels[:12].tolist()}."
        )
    return pd.Categorical.from_codes(codes, levels)


def check_size(formula: Formula, columns: Mapping[str, Column]) -> None:
    """Refuse a vast expansion, or a factor with one level, before it is built."""
    levels = {n: len(c.categories) for n, c in columns.items() if isinstance(c, pd.Categorical)}
    for name, count in levels.items():
        if count == 1:
            raise InputError(
                f"{name!r} has only one level on the rows used. Drop it from the formula."
            )

    def least_width(term: Any) -> int:
        whole = [f for f in formula.factors_in([term]) if f.is_column or f.is_declared]
        return math.prod(levels.get(factor.variables[0], 2) - 1 for factor in whole)

    widths = {restore(str(term)): least_width(term) for term in formula.right}
    widest = max(widths, key=widths.__getitem__)
    check_width(sum(widths.values()), f"Drop terms, or merge levels; {widest!r} is the widest.")


def evaluate(spec: Any, columns: Mapping[str, Column], rows: int) -> tuple[np.ndarray, Any]:
    """The (column, row) values of one side of a formula or of a fitted spec, and the spec."""
    aliased = {alias(name): column for name, column in columns.items()}
    frame = pd.DataFrame(aliased, index=pd.RangeIndex(rows), copy=False)
    is_fitted = isinstance(spec, formulaic.ModelSpec)
    options = {} if is_fitted else {"output": "numpy", "na_action": "ignore"}
    try:
        with np.errstate(all="ignore"):
            matrix = spec.get_model_matrix(frame, context=_CONTEXT, **options)
        return np.array(np.asarray(matrix, dtype=float).T, order="C"), matrix.model_spec
    except (FormulaicError, TypeError, ValueError) as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        raise InputError(
            f"Can't evaluate the formula. {restore(str(error).splitlines()[0]).rstrip('.')}. Each "
            "term must give a number for every row, or be wrapped in C(...) if it gives labels. "
            "NumPy's functions are there as np."
        ) from error


def evaluate_on_new(spec: Any, columns: Mapping[str, Column], rows: int) -> tuple[np.ndarray, Any]:
    """Formulaic only warns of an unseen level, and then takes it for the reference level."""
    with _FILTERS, warnings.catch_warnings():
        warnings.simplefilter("error", DataMismatchWarning)
        try:
            return evaluate(spec, columns, rows)
        except DataMismatchWarning as warning:
            found = str(warning).partition(". They")[0]
            raise InputError(f"{found}. Use only levels that the fit has seen.") from None


def check_finite(what: str, values: np.ndarray, table: Table) -> None:
    if (wrong := ~np.isfinite(values)).any():
        raise InputError(
            f"{what} is {values[wrong][0]} at {table.where(wrong)}. Change the transform, or drop "
            "those rows."
        )


def _checked_factor(data: Any, *args: Any, levels: Any = None, **options: Any) -> Any:
    """Formulaic's C, which would count a gap or an unlisted level as the reference level."""
    found = pd.Series(data).unique()
    check_width(len(found) - 1, "One of its C(...) terms has that many levels: merge them.")
    if pd.isna(found).any():
        raise InputError(
            "A C(...) term of the formula is missing on some rows. Give them a level, or drop them."
        )
    if levels is not None and (unlisted := set(found.tolist()).difference(levels)):
        raise InputError(
            f"C(..., levels={levels}) leaves out {unlisted.pop()!r}. List every level, or drop "
            "those rows."
        )
    return C(data, *args, levels=levels, **options)


_CONTEXT = {
    "C": _checked_factor,
    "exp10": lambda x: 10.0**x,  # formulaic's own is x**10
    "sqrt": np.sqrt,
    "ns": splines.ns,
    "bs": splines.bs,
    "groups": splines.groups,
}


def _as_factor(values: np.ndarray) -> pd.Categorical:
    """With whole numbers as ints, so that a level is named 2 and not 2.0."""
    is_whole = np.array_equal(values, np.round(values)) and np.abs(values).max() < 2**53
    return pd.Categorical(values.astype(np.int64) if is_whole else values)


def _refuse_spoilt_numbers(name: str, column: pd.Categorical, table: Table) -> None:
    """One stray cell turns numbers into text, which formulaic would take for a factor."""
    levels = column.categories
    if levels.dtype.kind in "iuf" and column.ordered and len(levels) > MOST_NUMBERED_LEVELS:
        raise InputError(
            f"{name!r} is an ordered categorical of {len(levels):,} numbers, as pandas.read_stata "
            "makes of a number with a label on a missing code. Convert it with astype(float); if "
            f"it is meant as a factor, write C({name})."
        )
    if levels.dtype.kind in "biuf" or not any(map(str.isdigit, "".join(map(str, levels)))):
        return
    if are_spoilt(levels, np.bincount(column.codes), are_numerals(levels), is_guess=False):
        try:
            table.numbers(name)
        except InputError as error:
            raise InputError(f"{error} If it is meant as a factor, write C({name}).") from None
