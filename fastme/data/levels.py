"""The levels of a discrete variable, and which of two means yes."""

import re
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fastme.data.containers import Column
from fastme.data.table import Table
from fastme.exceptions import InputError

MOST_LISTED = 6  # enough to show in a message that there are more than two

# The alphabet would put "control" after "case", and "no" after "Yes".
_YES = re.compile(
    r"y|yes\b.*|true|.*\+|pos|.*positive\b.*|present|cases?|event|dead|death|died|deceased|"
    r"diseased?|sick|ill|abnormal|malignant|affected|infected|exposed|treated|vaccinated|smoker|"
    r"ever|high|ja|oui|s[ií]|sim"
)
_NO = re.compile(
    r"n|(no|not|non|never|without)\b.*|false|.*-|neg|.*negative\b.*|absent|none|controls?|ctrl|"
    r"placebo|censored|alive|living|surviv(ed|or)|healthy|well|normal|benign|low|nein|nee|nej|não"
)
_NEGATION = re.compile(r"no|not|non|never|un|without")
_PAIRS = ({"0", "1"}, {"f", "t"})  # plain only together: F is also female, and 1 comes before 2
_CODE = re.compile(r"^[(\[]?\d+[)\].:= ]+(?=[^\W\d])")  # as in Stata's "1. Yes"


def find_levels(columns: Iterable[Column], most: int = MOST_LISTED) -> list[Any]:
    """A variable's levels, up to `most` from each column. Of two, the event, or "yes", is last.

    A plain label decides; then the order of an ordered categorical; then the higher number.
    """
    found: dict[Any, None] = {}
    has_order = False
    for column in columns:
        found.update(dict.fromkeys(own_levels(column, most)))
        has_order |= is_ordered(column)
    levels = list(found)
    if (yes := plain_yes(levels, has_order)) is not None:
        return sorted(levels, key=lambda level: level == yes)
    return sorted(levels) if are_numbers(levels) and not has_order else levels


def plain_yes(levels: Sequence[Any], has_order: bool = False) -> Any:
    """The one of two levels that plainly means yes, or None if neither does.

    A mere prefix, as in "unemployed", isn't plain enough to overrule an order.
    """
    if len(levels) != 2:
        return None
    first, second = labels = [_words(level) for level in levels]
    if set(labels) in _PAIRS:
        return levels[second > first]
    lean = _leaning(second) - _leaning(first)
    if not (lean or has_order):
        lean = _negates(first, second) - _negates(second, first)
    return levels[lean > 0] if lean else None


def read_flag(
    table: Table, name: str, role: str, needed: np.ndarray | bool = True
) -> tuple[np.ndarray, Any]:
    """1 where a column says yes and 0 where it says no, and its yes. Nothing else is guessed."""
    column = table.column(name)
    levels, remedy = find_levels([column]), f"Code it as 1 for {role} and 0 otherwise."
    if are_numbers(levels):
        flags, yes = table.numbers(name), 1
    elif (yes := plain_yes(levels)) is not None:
        flags = as_indicator(column, yes)
    else:
        listed = ", ".join(map(repr, levels))
        raise InputError(f"Can't tell which of {listed} in {name!r} marks {role}. {remedy}")
    if (wrong := (flags != 0) & (flags != 1) & needed).any():
        raise InputError(
            f"Column {name!r} is {flags[wrong][0]:g} at {table.where(wrong)}. {remedy}"
        )
    return flags, yes


def as_indicator(column: Column, level: Any) -> np.ndarray:
    """1 at `level`, 0 at any other, and NaN where the column is missing."""
    return np.where(pd.isna(column), np.nan, np.asarray(column == level))


def are_numbers(levels: Iterable[Any]) -> bool:
    return all(isinstance(level, Real) for level in levels)


def is_ordered(column: Column) -> bool:
    return isinstance(column, pd.Categorical) and column.ordered


def own_levels(column: Column, most: int) -> list[Any]:
    """Up to `most` of them, in the column's own order."""
    if isinstance(column, pd.Categorical):
        return column.categories[:most].tolist()
    found = pd.unique(column)
    values = np.sort(found[~np.isnan(found)][:most]).tolist()
    return [int(value) if value.is_integer() else value for value in values]


def _words(level: object) -> str:
    """In lower case, with single spaces between them."""
    label = f"{level:g}" if isinstance(level, Real) else _CODE.sub("", str(level).strip().lower())
    return re.sub(r"(?<=\w)[-_ .]+(?=\w)", " ", label)


def _negates(label: str, other: str) -> bool:
    label, other = label.replace(" ", ""), other.replace(" ", "")
    return label.endswith(other) and bool(_NEGATION.fullmatch(label.removesuffix(other)))


def _leaning(label: str) -> int:
    if (negated := re.fullmatch(r"(?:not|non|un) ?(...+)", label)) and _leaning(negated[1]):
        return -_leaning(negated[1])  # the opposite of "healthy" means yes
    return bool(_YES.fullmatch(label)) - bool(_NO.fullmatch(label))
