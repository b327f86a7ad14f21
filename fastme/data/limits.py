"""The columns that say which values are only limits."""

import numpy as np
import pandas as pd

from fastme.data.levels import read_flag
from fastme.data.table import Table
from fastme.exceptions import InputError

BELOW, ABOVE = ("<", "<=", "≤"), (">", ">=", "≥")
NEITHER = ("=", "-", "~", ":")


def read_sides(
    table: Table, less_than: str | None, greater_than: str | None, needed: np.ndarray | bool = True
) -> np.ndarray:
    """1 where a value is below the one given, -1 where above, and otherwise 0.

    Each flag is a yes/no column, or one of < and >. It may have gaps where it isn't `needed`.
    """
    below, above = (
        _is_flagged(table, column, signs, needed) if column else np.zeros(len(table), bool)
        for column, signs in ((less_than, BELOW), (greater_than, ABOVE))
    )
    if (both := below & above).any():
        raise InputError(
            f"{less_than!r} and {greater_than!r} are both 1 at {table.where(both)}. A value can be "
            "a limit from one side only."
        )
    for column, other, signs, argument in (
        (less_than, greater_than, ABOVE, "greater_than"),
        (greater_than, less_than, BELOW, "less_than"),
    ):
        if column and column != other and (missed := _has(table, column, signs) & needed).any():
            raise InputError(
                f"{column!r} has a {signs[0]} at {table.where(missed)}, which would be taken for a "
                f"measurement. Name it in {argument}= too."
            )
    return below.astype(np.int8) - above


def _is_flagged(
    table: Table, name: str, signs: tuple[str, ...], needed: np.ndarray | bool
) -> np.ndarray:
    column = table.column(name)
    if name not in table.names:  # new rows need no flags
        return np.zeros(len(table), bool)
    if isinstance(column, pd.Categorical) and column.categories.isin(BELOW + ABOVE + NEITHER).all():
        return _has(table, name, signs) & needed
    return (read_flag(table, name, "a limit", needed)[0] == 1) & needed


def _has(table: Table, name: str, signs: tuple[str, ...]) -> np.ndarray:
    column = table.column(name)
    return column.isin(signs) if isinstance(column, pd.Categorical) else np.zeros(len(table), bool)
