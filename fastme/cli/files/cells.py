"""Decide whether each column of a file holds numbers, truth values or categories.

One typo must not turn a column of numbers into categories, so a mixture is an error.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from fastme.cli.files.source import Cells, Source
from fastme.data.containers import as_label, holds_lists
from fastme.data.spoilt import are_spoilt, limit_advice
from fastme.exceptions import InputError

# Not pandas' list, whose "None" is a common category. "." is how Stata and SAS export a gap.
MISSING = ("", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")

_FAILED_FORMULA = re.compile(r"#([A-Z/0]+[!?])")
_DECIMAL = re.compile(r"[+\-\u2212]?\d*([.,])\d+([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+\-\u2212]?[1-9]\d{0,2}[.,]\d{3}")
MARKS = {"point": ".", "comma": ","}


def interpret(cells: Cells, source: Source, categorical: Collection[str]) -> pd.DataFrame:
    """Give each column its type. Errors name a row by its label in the index."""
    distinct = {
        name: _Distinct.of(column, source.missing)
        for name, column in cells.frame.items()
        if column.dtype.kind not in "biuf" and not isinstance(column.dtype, pd.CategoricalDtype)
    }
    votes = {name: decimal_marks(found.cells.to_numpy()) for name, found in distinct.items()}
    settled = MARKS[source.decimal] if source.decimal else cells.decimal
    typed = {}
    for name, column in cells.frame.items():
        if found := distinct.get(name):
            all_votes = votes[name] or sum(votes.values(), Counter())
            mark = settled or _decimal_mark(found.cells, all_votes, cells.separator)
            column = found.spread(_typed(found, mark, name in categorical), column.index)
        if isinstance(column.dtype, pd.CategoricalDtype):  # which keeps the file's order of levels
            levels = column.cat.categories.to_series()
            gaps = levels[levels.isin(MISSING) | is_code(levels, source.missing)]
            column = column.cat.remove_categories(gaps) if len(gaps) else column
        elif column.dtype.kind in "iuf":
            column = column.mask(is_code(column, source.missing)) if source.missing else column
            if (infinite := np.isinf(column)).any():
                cell = _cell(column, infinite.idxmax())
                raise InputError(f"{cell}. Correct the cell, or empty it.")
        typed[name] = column
    return pd.DataFrame(typed, copy=False)


def is_code(column: pd.Series, missing: Sequence[str]) -> pd.Series:
    """Where a column holds one of the user's marks of a gap. -999 also stands for -999.0."""
    if column.dtype.kind not in "iuf":
        return column.astype(str).str.strip().isin(missing)
    codes = pd.to_numeric(pd.Series(missing, dtype=object), errors="coerce").dropna()
    return column.isin(codes.astype(column.dtype) if column.dtype == np.float32 else codes)


def among_kept(places: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """From places among distinct values to places among those kept. -1 is a gap in both."""
    return np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)[places]


def decimal_marks(cells: Iterable[object]) -> Counter[str]:
    """How often each mark occurs where it can't be separating thousands, in the first cells."""
    marked = (c for c in cells if isinstance(c, str) and ("." in c or "," in c))
    clear = (_DECIMAL.fullmatch(c) for c in marked if not _MAYBE_THOUSANDS.fullmatch(c))
    return Counter(match[1] for match in islice(clear, 1000) if match)


@dataclass(frozen=True)
class _Distinct:
    """A column's distinct cells, gaps aside, each under the first row that holds it."""

    cells: pd.Series  # numbers or text, so that no date or TRUE passes for a number
    counts: np.ndarray
    places: np.ndarray  # of each row's cell among them; -1 for a gap

    @classmethod
    def of(cls, column: pd.Series, missing: Sequence[str]) -> "_Distinct":
        try:
            codes, found = pd.factorize(column)
        except TypeError:
            raise holds_lists(str(column.name)) from None
        first = np.empty(len(found) + 1, int)
        first[codes[::-1]] = np.arange(len(codes))[::-1]
        values = [c if type(c) in (int, float) else as_label(c) for c in found.tolist()]
        cells = pd.Series(values, column.index[first[:-1]], object, column.name)
        is_kept = ~cells.isin([*MISSING, *missing]).to_numpy()
        places = among_kept(codes, is_kept)
        return cls(cells[is_kept], np.bincount(places + 1)[1:], places)

    def spread(self, values: pd.Series, rows: pd.Index) -> pd.Series:
        """From a value for each distinct cell to one for each row."""
        has_gaps = bool((self.places < 0).any())
        array = (
            values.astype("boolean").array if has_gaps and values.dtype == bool else values.values
        )
        return pd.Series(take(array, self.places, allow_fill=True), rows, name=self.cells.name)


def _decimal_mark(column: pd.Series, votes: Counter[str], separator: str | None) -> str:
    if votes:
        return votes.most_common(1)[0][0]
    usual, other = ",." if separator == ";" else ".,"
    for row, cell in column.items():
        if isinstance(cell, str) and other in cell and _MAYBE_THOUSANDS.fullmatch(cell):
            word = "point" if other == "." else "comma"
            raise InputError(
                f"{_cell(column, row)}, which may be a decimal or a number in the thousands. "
                f"Pass --decimal {word}, or save the file without thousands separators."
            )
    return usual


def _typed(found: _Distinct, mark: str, is_categorical: bool) -> pd.Series:
    cells = found.cells
    if cells.empty:
        return cells.astype(float)
    if all(str(cell).lower() in ("true", "false") for cell in cells.to_numpy()):
        return cells.map(lambda cell: str(cell).lower() == "true")
    numbers = _numbers(cells, mark)
    if numbers.notna().all():
        return numbers
    return _categories(found, numbers.notna(), mark, is_categorical).astype("category")


def _numbers(column: pd.Series, mark: str) -> pd.Series:
    """NaN where a cell isn't a number. pandas parses them, so they equal `read_csv`'s."""
    cells = [c.replace("\u2212", "-") if isinstance(c, str) else c for c in column.to_numpy()]
    if mark == ",":
        cells = [c.replace(".", "?").replace(",", ".") if isinstance(c, str) else c for c in cells]
    return pd.to_numeric(pd.Series(cells, index=column.index, dtype=object), errors="coerce")


def _categories(found: _Distinct, is_number: pd.Series, mark: str, is_declared: bool) -> pd.Series:
    column = found.cells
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
    if are_spoilt(text, found.counts, is_number.to_numpy(), is_guess=True):
        if advice := limit_advice(levels):
            row = text.map(lambda level: bool(limit_advice([level]))).idxmax()
            raise InputError(f"{_cell(column, row)}. {advice} {declare}")
        count = int(found.counts[~is_number].sum())
        others = f" (the first of {count:,} such cells)" * (count > 1)
        example = f"row {is_number.idxmax()} holds" if is_number.any() else f"-1234{mark}5"
        raise InputError(
            f"{_cell(column, is_number.idxmin())}{others}, which isn't a plain number such as "
            f"{example}. Correct it, or name it with --missing if it marks a gap (a detection "
            f"limit is none). {declare}"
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
