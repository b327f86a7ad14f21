"""Checks for the functions that take bare vectors, not a formula and a frame."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from fastme.arguments import LARGEST, real_array
from fastme.exceptions import InputError, warn


def complete_rows(least: int, **named: ArrayLike) -> list[np.ndarray]:
    """Float copies of the vectors, matched by position, less the rows with a missing value."""
    vectors = {name: _vector(name, values) for name, values in named.items()}
    if len({len(vector) for vector in vectors.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(vector):,}" for name, vector in vectors.items())
        raise InputError(f"The lengths differ: {lengths} values. Give one value for each row.")
    _check_indexes(named)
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
    """Refuse a vector whose spread is nil, mere rounding, or too small to square."""
    spread = np.ptp(vector)
    if spread <= 4 * np.spacing(np.abs(vector).max()):
        raise InputError(f"{name} is constant ({vector[0]:g}). It must vary from row to row.")
    if spread < 1 / LARGEST:
        raise InputError(f"{name} varies by only {spread:.3g}. Give it in smaller units.")


def _check_indexes(named: dict[str, ArrayLike]) -> None:
    import pandas as pd

    indexes = [(name, v.index) for name, v in named.items() if isinstance(v, pd.Series)]
    for (before, first), (name, second) in pairwise(indexes):
        if not first.equals(second):
            raise InputError(
                f"{before} and {name} have different indexes, so their rows may not match. Put "
                "them in one DataFrame; or, if they are in order, use to_numpy()."
            )


def _vector(name: str, values: ArrayLike) -> np.ndarray:
    vector = real_array(name, values)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise InputError(f"{name} must hold one number for each row; its shape is {vector.shape}.")
    if (huge := np.flatnonzero(np.abs(vector) > LARGEST)).size:
        value = vector[huge[0]]
        remedy = "Remove that row" if np.isinf(value) else "Give it in larger units"
        raise InputError(f"{name} is {value:g} at position {huge[0]}. {remedy}.")
    return vector
