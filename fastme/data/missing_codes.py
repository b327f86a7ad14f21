"""Numbers such as -99 that stand for a gap, which a fit would take for measurements."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from fastme.data.table import Table
from fastme.exceptions import InputError

# Nines, as in -9, 99.9 and 9998, are seldom anything else.
_NINES = re.compile(r"-9|-?9+(\.9+|9|9[78])")
MOST_CODES = 4  # in one column
FEWEST_OTHERS = 8
FAR = 3  # times the range of the other values


def check_missing_codes(table: Table, names: Iterable[str], formula: str) -> Iterator[str]:
    """Raise, or yield the warnings. A formula vouches for a number that it names, or an I(x)."""
    named = {float(number) for number in re.findall(r"(?<![\w.])\d+\.?\d*", formula)}
    for name in names:
        others = table.column(name)
        if not isinstance(others, np.ndarray) or f"I({name})" in formula:
            continue
        for _ in range(MOST_CODES):
            if (code := _extreme_code(others)) is None:
                break
            others = others[(others != code) & ~np.isnan(others)]
            if abs(code) not in named and (message := _verdict(table, name, others, code)):
                yield message
                break


def _extreme_code(values: np.ndarray) -> float | None:
    """The least or the greatest value, if it is nines, or else if a few rows share it."""
    ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    nines = [end for end in ends if _is_nines(end)]
    shared = [end for end in ends if 1 < np.count_nonzero(values == end) < len(values) / 5]
    return next(map(float, nines or sorted(shared, key=abs, reverse=True)), None)


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.7g}"))  # to the digits of a float32


def _verdict(table: Table, name: str, others: np.ndarray, code: float) -> str | None:
    if len(others) < FEWEST_OTHERS or (low := others.min()) == (high := others.max()):
        return None
    ranges_away, rows = max(low - code, code - high) / (high - low), table.column(name) == code
    could_be_chance = abs(code) < 100 and rows.sum() == 1 and (code > 0 or ranges_away <= 1)
    if could_be_chance and code < 0 <= low:  # unless the lower tail ends far too soon to reach it
        could_be_chance = low - code <= FAR * (np.quantile(others, 0.1) - low)
    is_code = _is_nines(code) and not could_be_chance and (ranges_away > 1 or code < 0 <= low)
    if not (is_code or ranges_away > FAR):
        return None
    message = (
        f"Column {name!r} is {code:.7g} at {table.where(rows)}, far from its other values, which "
        f"run from {low:.4g} to {high:.4g}. If that is a code for a gap, replace it with NaN; in "
        f"the command, pass --missing={code:.7g}."
    )
    if is_code:
        raise InputError(f"{message} If it is real, write I({name}), or change the column's unit.")
    return message
