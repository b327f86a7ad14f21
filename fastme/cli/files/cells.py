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

from fastme.cli.files.signs import SIGN, Limits, side_of, without_sign
from fastme.cli.files.source import Cells, Source
from fastme.data.containers import as_label, holds_lists
from fastme.data.limits import NEITHER
from fastme.data.spoilt import MOST_NUMBERED_LEVELS, are_spoilt, limit_advice
from fastme.exceptions import InputError

# Not pandas' list, whose "None" is a common category. "." is how Stata and SAS export a gap.
MISSING = ("", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")

_FAILED_FORMULA = re.compile(r"#([A-Z/0]+[!?])")
_DECIMAL = re.compile(rf"(?:{SIGN.pattern})?[+\-\u2212]?\d*([.,])\d+([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(rf"(?:{SIGN.pattern})?[+\-\u2212]?[1-9]\d{{0,2}}[.,]\d{{3}}")
_BAND = re.compile(r"\d[\d.,]* *(\+|(-|\u2013|to) *<? *\d[\d.,]*)")
MARKS = {"point": ".", "comma": ","}


def interpret(
    cells: Cells, source: Source, categorical: Collection[str]
) -> tuple[pd.DataFrame, dict[str, Limits]]:
    """Give each column its type, and find its limits. Errors name a row by its label."""
    distinct = {
        name: _Distinct.of(column, source.missing)
        for name, column in cells.frame.items()
        if _is_untyped(column, name in categorical)
    }
    votes = {name: decimal_marks(found.cells.to_numpy()) for name, found in distinct.items()}
    settled = MARKS[source.decimal] if source.decimal else cells.decimal
    typed, limits = {}, {}
    for name, column in cells.frame.items():
        if found := distinct.get(name):
            all_votes = votes[name] or sum(votes.values(), Counter())
            mark = settled or _decimal_mark(found.cells, all_votes, cells.separator)
            values = _typed(found, mark, name in categorical)
            if name in source.identifiers and _merges(found.cells, values):
                values = found.cells.astype(str).astype("category")
            column = found.spread(values, column.index)
            if values.dtype.kind in "iuf":
                is_kept = ~is_code(values, source.missing)
                limits[name] = found.limits(column.index, is_kept)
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
    return pd.DataFrame(typed, copy=False), {name: of for name, of in limits.items() if of}


def read_signs(
    column: pd.Series, missing: Sequence[str], is_named: bool, of: str | None
) -> Limits | None:
    """The limits that it marks in the column `of`. Unless it `is_named`, it may be no flag."""
    if not is_named and column.dtype.kind in "biuf":
        return None
    found = _Distinct.of(column, missing)
    is_sign = found.cells.map(lambda cell: without_sign(cell) == "").astype(bool)
    is_other = ~(is_sign | found.cells.isin(NEITHER))
    if is_other.any() and (is_named or (of and any(map(side_of, found.cells)))):
        row = is_other.idxmax()
        other = "for a flag of 0 and 1, use --less-than or --greater-than"
        other = other if is_named else "if the column is no such flag, rename it"
        raise InputError(
            f"{_cell(found.cells, row)}, where <, > or nothing should say whether {of!r} is a "
            f"limit. Correct it, or name it with --missing if it marks none; {other}."
        )
    return found.limits(column.index, is_sign)


def _is_untyped(column: pd.Series, is_declared: bool) -> bool:
    """R and Arrow make a factor of any text, even of a column of numbers with a few limits."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.kind not in "biuf"
    levels = column.cat.categories.to_series().map(as_label)
    if is_declared or len(levels) <= MOST_NUMBERED_LEVELS or not any(map(side_of, levels)):
        return False
    return any(_numbers(levels, mark).notna().mean() > 0.5 for mark in MARKS.values())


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
    def of(cls, column: pd.Series, missing: Sequence[str]) -> _Distinct:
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

    def limits(self, rows: pd.Index, is_kept: pd.Series) -> Limits | None:
        """Those that the signs of the kept cells mark, if any do."""
        sides = np.fromiter(map(side_of, self.cells.to_numpy()), np.int8) * is_kept.to_numpy()
        if not sides.any():
            return None
        first = _cell(self.cells, self.cells.index[sides != 0][0])
        return Limits(
            pd.Series(np.append(sides, np.int8(0))[self.places], rows), self.cells.name, first
        )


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
    unsigned = _numbers(cells.map(without_sign), mark)
    is_factor = is_categorical or _are_bands(cells, numbers.notna(), unsigned.notna())
    if unsigned.notna().all() and not is_factor:
        return unsigned
    return _categories(found, numbers.notna(), unsigned.notna(), mark, is_factor).astype("category")


def _merges(cells: pd.Series, values: pd.Series) -> bool:
    """As numbers, 1.1 is 1.10, and 19 digits beside a gap lose their last."""
    if values.dtype.kind not in "iuf" or values.empty:
        return False
    return bool(values.nunique() < cells.nunique() or values.abs().max() >= 2**53)


def _are_bands(cells: pd.Series, is_plain: pd.Series, is_number: pd.Series) -> bool:
    """As <40, 40-59 and >=60 are: no plain number, and at most one open end on each side."""
    if is_plain.any() or not 1 < len(cells) <= MOST_NUMBERED_LEVELS:
        return False
    ends = list(map(side_of, cells[is_number]))
    return 0 < len(ends) == len(set(ends)) and all(_BAND.fullmatch(c) for c in cells[~is_number])


def _numbers(column: pd.Series, mark: str) -> pd.Series:
    """NaN where a cell isn't a number. pandas parses them, so they equal `read_csv`'s."""
    cells = [c.replace("\u2212", "-") if isinstance(c, str) else c for c in column.to_numpy()]
    if mark == ",":
        cells = [c.replace(".", "?").replace(",", ".") if isinstance(c, str) else c for c in cells]
    return pd.to_numeric(pd.Series(cells, index=column.index, dtype=object), errors="coerce")


def _categories(
    found: _Distinct, is_plain: pd.Series, is_number: pd.Series, mark: str, is_declared: bool
) -> pd.Series:
    """A cell that `is_number` may have a limit's sign, and one that `is_plain` has none."""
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
    if are_spoilt(text, found.counts, is_plain.to_numpy(), is_guess=True):
        if (is_limit := ~is_number & text.map(lambda cell: bool(limit_advice([cell])))).any():
            raise InputError(
                f"{_cell(column, is_limit.idxmax())}, a limit without a plain number. Write the "
                f"limit's value after the sign, as in <0{mark}5: leaving such rows out would bias "
                f"the slopes. {declare}"
            )
        count = int(found.counts[~is_number].sum())
        others = f" (the first of {count:,} such cells)" * (count > 1)
        example = f"row {is_plain.idxmax()} holds" if is_plain.any() else f"-1234{mark}5"
        raise InputError(
            f"{_cell(column, is_number.idxmin())}{others}, which isn't a plain number such as "
            f"{example}. Correct it, or name it with --missing if it marks a gap. Write a "
            f"detection limit as <0{mark}5. {declare}"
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
