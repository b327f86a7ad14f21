"""Columns of numbers that a few cells have turned into text, and so would pass for factors."""

import re
from collections.abc import Iterable

import numpy as np

MOST_NUMBERED_LEVELS = 10  # a factor with more levels like numbers is taken for spoilt numbers
_DRESSED = re.compile(r"[-+<>$£€ ]*\d[\d., ]*%?$")  # 1,5 and <0.1 and 12%
_STARTS_AS_NUMBER = re.compile(r"\W*\d")  # those, and also dates and 5 kg
_LIMIT = re.compile(r"[<>≤≥]=? *([-+.]?\d.*|[LU]?LO[DQ]|M?DL)|B[DQ]L|BLO?[DQ]|[LU]?LO[DQ]", re.I)


def are_spoilt(
    levels: Iterable[object], counts: np.ndarray, is_number: np.ndarray, is_guess: bool
) -> bool:
    """Where it `is_guess` that the column is text, as in a file, less is needed to doubt it."""
    pattern = _STARTS_AS_NUMBER if is_guess else _DRESSED
    is_like = is_number | np.array([bool(pattern.match(str(level))) for level in levels])
    if is_guess:
        return bool(is_number.any() or counts @ is_like >= counts.sum() / 2)
    has_stray = counts @ is_number > counts.sum() / 2 and not is_number.all()
    return bool(has_stray or is_like.sum() > max(MOST_NUMBERED_LEVELS, len(counts) / 2))


def limit_advice(cells: Iterable[object]) -> str:
    """What to do if any of the cells is a limit, such as <100; otherwise nothing."""
    limit = next((cell for cell in cells if _LIMIT.fullmatch(str(cell))), None)
    return (limit is not None) * (
        f"A limit such as {limit!r} is neither a number nor a gap: using it as either biases the "
        "slopes. Put the limit's value in the cell and 1 in a new column, and name that in "
        "less_than= or greater_than=: of Known or Replicates for a covariate, or of Gaussian for "
        "the outcome."
    )
