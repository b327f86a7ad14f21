"""Numbers such as -99 that stand for a gap, which a fit would take for measurements."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from fastme.data.table import Table
from fastme.exceptions import InputError

# Nines, as in -9, 99.9 and 9998, are seldom anything else. The others may well be real.
_NINES = re.compile(r"-9|-?9+(\.9+|9|9[78])")
_POSSIBLE = re.compile(r"0|-1|-?[789]|-?(77+|88+)")
MOST_CODES = 4  # in one column
FEWEST_OTHERS = 8
FAR = 3  # times the range of the other values


def check_missing_codes(table: Table, names: Iterable[str]) -> Iterator[str]:
    """Raise, or yield the warnings."""
    for name in names:
        values = table.column(name)
        if not isinstance(values, np.ndarray):
            continue
        others, codes = values, list[float]()
        while len(codes) < MOST_CODES and (code := _extreme_code(others)) is not None:
            others, codes = others[others != code], [*codes, code]
            if message := _verdict(table, name, others, codes):
                yield message
                break


def _extreme_code(values: np.ndarray) -> float | None:
    """The least or the greatest value, if it looks like a code; nines first."""
    ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    for pattern in (_NINES, _POSSIBLE):
        for end in ends:
            if pattern.fullmatch(f"{end:.7g}"):  # the digits of a float32
                return float(end)
    return None


def _verdict(table: Table, name: str, others: np.ndarray, codes: list[float]) -> str | None:
    """On the last of `codes`, which is the nearest to the other values."""
    code, others = codes[-1], others[~np.isnan(others)]
    if len(others) < FEWEST_OTHERS or (low := others.min()) == (high := others.max()):
        return None
    if (ranges_away := max(low - code, code - high) / (high - low)) <= 1:
        return None
    rows = table.column(name) == code
    message = (
        f"Column {name!r} is {code:.7g} at {table.where(rows)}, far from its other values, which "
        f"run from {low:.4g} to {high:.4g}. If that is a code for a gap, replace it with NaN; in "
        f"the command, pass --missing={code:.7g}."
    )
    is_nines = bool(_NINES.fullmatch(f"{code:.7g}"))
    could_be_chance = 0 < code < 100 and rows.sum() == 1
    if is_nines and not could_be_chance:
        raise InputError(f"{message} If it is a real value, give the column in other units.")
    return message if ranges_away > FAR and rows.sum() < len(others) / 4 else None
