"""Checks for the functions that take bare vectors, not a formula and a frame."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fastme.arguments import real_array
from fastme.data.table import Table
from fastme.exceptions import InputError, warn


def complete_rows(least: int, **named: ArrayLike) -> list[np.ndarray]:
    """Float copies of the vectors, matched by position, less the rows with a missing value."""
    table = Table({name: _column(name, values) for name, values in named.items()})
    vectors = {name: table.numbers(name) for name in named}
    missing = {name: np.isnan(vector) for name, vector in vectors.items()}
    complete = ~np.any(list(missing.values()), axis=0)
    if (used := int(complete.sum())) < least:
        raise InputError(
            f"At least {least} rows with no missing value are needed, and there are {used}."
        )
    if used < len(complete):
        culprits = " or ".join(name for name, gaps in missing.items() if gaps.any())
        warn(f"Left out {len(complete) - used:,} of {len(complete):,} rows that lack {culprits}.")
    return [vector[complete] for vector in vectors.values()]


def check_varies(name: str, vector: np.ndarray) -> None:
    """Refuse a vector whose spread is nil, or mere rounding."""
    if np.ptp(vector) <= 4 * np.spacing(np.abs(vector).max()):
        raise InputError(f"{name} is constant ({vector[0]:g}). It must vary from row to row.")


def _column(name: str, values: Any) -> Any:
    """A Series keeps its index, to be compared. A matrix of one column is a vector."""
    array = real_array(name, values)
    if array.shape[1:] == (1,):
        return array[:, 0]
    return pd.Series(array, values.index) if isinstance(values, pd.Series) else array
