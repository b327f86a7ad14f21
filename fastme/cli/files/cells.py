"""Decide whether each column of a file holds numbers, truth values or categories.

One typo must not turn a column of numbers into categories, so a mixture is an error.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from fastme.exceptions import InputError

# Not pandas' list, whose "None" is a common category. "." is how Stata and SAS export a gap.
MISSING = ("", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
EXCEL_ERROR = "#ERROR!"

_FAILED_FORMULA = re.compile(r"#([A-Z/0]+[!?])")
_STARTS_AS_NUMBER = re.compile(r"\W*\d")  # 12%, $5, <0.1, 1,234.5 and dates
_DECIMAL = re.compile(r"[+\-\u2212]?\d*([.,])\d+([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+\-\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class Spelling:
    """`decimal` ("point" or "comma") and `missing` are the user's; `separator` is the file's."""

    decimal: str | None
    separator: str | None
    missing: Sequence[str]


def interpret(
    cells: pd.DataFrame, spelling: Spelling, categorical: Collection[str]
) -> pd.DataFrame:
    """Give each column its type. Errors name a row by its label in the index."""
    columns = {name: _without_gaps(column, spelling.missing) for name, column in cells.items()}
    votes = {name: _decimal_marks(column) for name, column in columns.items()}
    typed = {}
    for name, column in columns.items():
        mark = _decimal_mark(column, votes[name] or sum(votes.values(), Counter()), spelling)
        if _is_factor(cells[name]):  # with the file's own order of levels
            values = cells[name].loc[column.index].cat.remove_unused_categories()
        else:
            values = _typed(column, mark, name in categorical)
        if values.dtype.kind in "iuf":
            codes = pd.to_numeric(pd.Series(spelling.missing, dtype=object), errors="coerce")
            values = values[~values.isin(codes)]  # -999 also stands for -999.0
        elif values.dtype == bool and len(values) < len(cells):
            values = values.astype("boolean")
        typed[name] = values.reindex(cells.index)
    return pd.DataFrame(typed)


def _is_factor(column: pd.Series) -> bool:
    """Stata's numbers with a label on a few codes, such as "refused", arrive as categories too."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return is_categorical and not column.cat.categories.inferred_type.startswith("mixed")


def _without_gaps(column: pd.Series, missing: Sequence[str]) -> pd.Series:
    """Each cell as a number or as text, so that no date or TRUE passes for a number."""
    column = column.dropna()
    if column.dtype.kind in "biuf":
        return column
    cells = [cell if type(cell) in (int, float) else str(cell).strip() for cell in column.tolist()]
    column = pd.Series(cells, index=column.index, name=column.name, dtype=object)
    return column[~column.isin([*MISSING, *missing])]


def _decimal_marks(column: pd.Series) -> Counter[str]:
    """How often each mark occurs where it can't be separating thousands, in the first cells."""
    if column.dtype != object:
        return Counter()
    marked = (c for c in column.to_numpy() if isinstance(c, str) and ("." in c or "," in c))
    clear = (_DECIMAL.fullmatch(c) for c in marked if not _MAYBE_THOUSANDS.fullmatch(c))
    return Counter(match[1] for match in islice(clear, 1000) if match)


def _decimal_mark(column: pd.Series, votes: Counter[str], spelling: Spelling) -> str:
    if spelling.decimal:
        return _MARKS[spelling.decimal]
    if votes:
        return votes.most_common(1)[0][0]
    usual, other = ",." if spelling.separator == ";" else ".,"
    for row, cell in column.items() if column.dtype == object else ():
        if isinstance(cell, str) and other in cell and _MAYBE_THOUSANDS.fullmatch(cell):
            word = "point" if other == "." else "comma"
            raise InputError(
                f"{_cell(column, row)}, which may be a decimal or a number in the thousands. "
                f"Pass --decimal {word}, or save the file without thousands separators."
            )
    return usual


def _typed(column: pd.Series, mark: str, is_categorical: bool) -> pd.Series:
    if column.empty:
        return column.astype(float)
    if column.dtype == object:
        if all(str(cell).lower() in ("true", "false") for cell in column.to_numpy()):
            return column.map(lambda cell: str(cell).lower() == "true")
        numbers = _numbers(column, mark)
        if numbers.isna().any():
            return _categories(column, numbers.notna(), mark, is_categorical)
    else:
        numbers = column
    if (infinite := np.isinf(numbers)).any():
        raise InputError(f"{_cell(column, infinite.idxmax())}. Correct the cell, or empty it.")
    return numbers


def _numbers(column: pd.Series, mark: str) -> pd.Series:
    """NaN where a cell isn't a number. pandas parses them, so they equal `read_csv`'s."""
    cells = [c.replace("\u2212", "-") if isinstance(c, str) else c for c in column.to_numpy()]
    if mark == ",":
        cells = [c.replace(".", "?").replace(",", ".") if isinstance(c, str) else c for c in cells]
    return pd.to_numeric(pd.Series(cells, index=column.index, dtype=object), errors="coerce")


def _categories(column: pd.Series, is_number: pd.Series, mark: str, is_declared: bool) -> pd.Series:
    text = column.map(lambda cell: unicodedata.normalize("NFC", str(cell)))
    levels = text.unique()
    if failed := [level for level in levels if _FAILED_FORMULA.fullmatch(level)]:
        raise InputError(
            f"{_cell(column, (text == failed[0]).idxmax())}, a spreadsheet formula that failed. "
            f"Correct the cell, or pass --missing='{failed[0]}'."
        )
    if is_declared:
        return text
    name = column.name if column.name.isidentifier() else f"`{column.name}`"
    declare = f"If the column holds categories, write C({name}) in the formula."
    numeric = is_number | text.isin([level for level in levels if _STARTS_AS_NUMBER.match(level)])
    if numeric.mean() >= 0.5:
        count = int((~is_number).sum())
        others = f" (the first of {count:,} such cells)" * (count > 1)
        raise InputError(
            f"{_cell(column, is_number.idxmin())}{others}, which isn't a plain number such as "
            f"-1234{mark}5. Correct it, or name it with --missing if it marks a gap. {declare}"
        )
    if is_number.any():
        raise InputError(
            f"{_cell(column, is_number.idxmin())}, but row {is_number.idxmax()} holds the number "
            f"{text[is_number.idxmax()]}. Correct one, or name it with --missing if it marks a "
            f"gap. {declare}"
        )
    spellings: dict[str, str] = {}
    for level in levels:
        key = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
        if (first := spellings.setdefault(key, level)) != level:
            raise InputError(
                f"{_cell(column, (text == level).idxmax())}, and row {(text == first).idxmax()} "
                f"holds {first!r}. Spell them alike or, if they differ, write C({name})."
            )
    return text


def _cell(column: pd.Series, row: object) -> str:
    return f"Row {row} of column {column.name!r} holds {str(column[row])[:60]!r}"
