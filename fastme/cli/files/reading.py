"""Read the wanted columns of a data file. Rows keep the numbers that a spreadsheet would show."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fastme.cli.cells import EXCEL_ERROR, MISSING, Spelling, interpret
from fastme.cli.header import SEARCHED_ROWS, Header, best_header
from fastme.exceptions import InputError, suggest

SEPARATORS = (",", ";", "\t", "|", " ")
FORMATS = "fastme reads delimited text, .xlsx, .dta and .parquet"


@dataclass(frozen=True)
class Source:
    """A file, and what the user has said about how it is written."""

    path: Path
    sheet: str | None = None
    encoding: str = "utf-8-sig"
    decimal: str | None = None
    missing: Sequence[str] = ()


def read_table(
    source: Source, wanted: Sequence[str], categorical: Collection[str] = ()
) -> pd.DataFrame:
    """The `wanted` columns, under those names. Only `categorical` ones may mix text and numbers."""
    suffix, separator = source.path.suffix.lower(), None
    is_workbook = suffix in (".xlsx", ".xlsm")
    if source.sheet is not None and not is_workbook:
        raise InputError("--sheet applies only to an .xlsx workbook.")
    with _explained(source.path):
        if is_workbook:
            cells = _read_workbook(source, wanted)
        elif suffix == ".dta":
            cells = _read_stata(source.path, wanted)
        elif suffix in (".parquet", ".pq"):
            cells = _read_parquet(source.path, wanted)
        elif suffix in (".xls", ".ods", ".sav", ".sas7bdat", ".rds", ".fits", ".gz", ".zip"):
            raise InputError(f"{FORMATS}. Save {source.path} as one of those.")
        else:
            cells, separator = _read_text(source, wanted)
    if cells.empty:
        raise InputError(f"{source.path} has column names, but no rows of data.")
    return interpret(cells, Spelling(source.decimal, separator, source.missing), categorical)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ImportError:
        raise InputError(f"To read {path}, run: pip install openpyxl pyarrow") from None
    except Exception as error:  # on a damaged file, each reader raises whatever it meets first
        reason = getattr(error, "strerror", None) or f"it is damaged or misnamed ({error})"
        raise InputError(f"Can't read {path}: {reason}.") from None


def _read_text(source: Source, wanted: Sequence[str]) -> tuple[pd.DataFrame, str]:
    try:
        with source.path.open(encoding=source.encoding) as file:
            lines = file.readlines()
    except LookupError:
        raise InputError(f"There is no encoding {source.encoding!r}. Try cp1252.") from None
    except UnicodeError:
        raise InputError(
            f"{source.path} isn't {source.encoding.removesuffix('-sig')} text. Save it as CSV "
            "UTF-8, or name its encoding: Excel's are --encoding cp1252 and --encoding utf-16."
        ) from None

    def records(start: int, stop: int | None) -> list[str]:
        return [lines[start].removeprefix("#"), *lines[start + 1 : stop]]  # as numpy.savetxt writes

    def dialect(separator: str) -> dict[str, Any]:
        return {"delimiter": separator, "skipinitialspace": True}

    candidates = (
        Header(next(csv.reader(records(row, row + 10), **dialect(sep))), row, sep)
        for sep in SEPARATORS
        for row in range(min(len(lines), SEARCHED_ROWS))
    )
    header = best_header(candidates, wanted)
    positions = header.positions(wanted)
    table = records(header.row, None)
    if header.source == " ":  # or a space at the end would count as an empty cell
        table = [line.strip() + "\n" for line in table]
    text = "".join(table)
    if "\0" in text:  # pandas would silently cut the cell there
        row = header.row + next(i for i, line in enumerate(table, 1) if "\0" in line)
        raise InputError(f"Row {row} holds a NUL character, so the file may be damaged. Remove it.")
    filled = _filled_rows(csv.reader(table, **dialect(header.source)), header)
    cells = pd.read_csv(
        io.BytesIO(text.encode()),
        header=0,
        names=range(len(header.cells)),
        index_col=False,
        usecols=list(positions.values()),
        dtype=object if _may_have_decimal_commas(text, header.source, source.decimal) else None,
        na_values=MISSING,
        keep_default_na=False,
        low_memory=False,
        skip_blank_lines=False,
        **dialect(header.source),
    )
    cells = cells.loc[filled, list(positions.values())]
    return _labelled(cells, wanted, header.row + 2), header.source


def _may_have_decimal_commas(text: str, separator: str, decimal: str | None) -> bool:
    """If so, 1.200 may be in the thousands, and pandas must leave the cells for `interpret`."""
    if decimal:
        return decimal == "comma"
    if separator == ",":  # a cell with a comma is then in quotes
        return '"' in text and re.search(r',\d[\d.eE+-]* *"', text) is not None
    return separator == ";" or "," in text


def _filled_rows(rows: Iterator[list[str]], header: Header) -> list[int]:
    """The rows after the header that aren't blank, counted from 0.

    pandas pads a short row and, when asked for some columns, trims a long one. Either would
    put a value under the wrong name, so the cells are counted here.
    """
    width = len(next(rows))
    named = max(j for j, cell in enumerate(header.cells, 1) if cell.strip())
    filled: list[int] = []
    lengths, i = {width, named}, 0
    try:
        for i, row in enumerate(rows, 1):
            if not any(map(str.strip, row)):
                continue
            if not filled and len(row) > named:  # a separator may end every row but the header
                lengths.add(len(row))
            if len(row) not in lengths or (len(row) > width and "".join(row[width:]).strip()):
                raise InputError(
                    f"Row {header.row + i + 1} has {len(row)} cell{'s' * (len(row) > 1)}, but the "
                    f"header has {named}: {header.source.join(row)[:60]!r}. Give each column one "
                    "cell, in quotes if it holds the separator, or delete the row."
                )
            filled.append(i - 1)
    except csv.Error:
        raise InputError(f"Row {header.row + i + 2} opens a quote that is never closed.") from None
    return filled


def _read_workbook(source: Source, wanted: Sequence[str]) -> pd.DataFrame:
    with pd.ExcelFile(source.path, engine="openpyxl") as book:
        names = book.sheet_names
        if source.sheet is not None and source.sheet not in names:
            raise InputError(f"There is no sheet {source.sheet!r}. {suggest(source.sheet, names)}")

        def read(sheet: str, rows: int | None = None) -> pd.DataFrame:
            # Without the filter an empty cell is "", and NaN is left only for #DIV/0! and its kin.
            grid = pd.read_excel(
                book, sheet, header=None, dtype=object, na_filter=False, nrows=rows
            )
            return grid.where(grid.notna(), EXCEL_ERROR)

        candidates = [
            Header([str(cell) for cell in cells], row, sheet)
            for sheet in (names if source.sheet is None else [source.sheet])
            for row, cells in enumerate(read(sheet, SEARCHED_ROWS).to_numpy())
        ]
        header = best_header(candidates, wanted)
        positions = header.positions(wanted)
        for other in candidates:
            if other.source != header.source and other.matches(wanted) == len(wanted):
                raise InputError(
                    f"Sheets {header.source!r} and {other.source!r} both have these columns. "
                    "Choose one with --sheet."
                )
        grid = read(header.source).iloc[header.row + 1 :]
    filled = [any(str(cell).strip() for cell in cells) for cells in grid.to_numpy()]
    return _labelled(grid.loc[filled, list(positions.values())], wanted)


def _read_stata(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    with pd.read_stata(path, iterator=True) as reader:
        columns = _file_names(list(reader.variable_labels()), wanted)
        return _labelled(reader.read(columns=columns), wanted)


def _read_parquet(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    from pyarrow.parquet import read_schema

    with path.open("rb") as file:
        columns = _file_names(read_schema(file).names, wanted)
        frame = pd.read_parquet(file, columns=columns)
    is_in_index = not set(columns) <= set(frame)
    return _labelled(frame.reset_index(drop=not is_in_index)[columns], wanted)


def _file_names(names: list[str], wanted: Sequence[str]) -> list[str]:
    return [names[j] for j in Header(names).positions(wanted).values()]


def _labelled(cells: pd.DataFrame, wanted: Sequence[str], first_row: int = 1) -> pd.DataFrame:
    return cells.set_axis(list(wanted), axis=1).set_axis(cells.index + first_row)
