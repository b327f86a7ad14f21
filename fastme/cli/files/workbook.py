"""Excel's workbooks. A failed formula arrives as its text, such as #DIV/0!."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from fastme.cli.files.header import SEARCHED_ROWS, Header, header_among_sheets
from fastme.cli.files.source import Cells, Source
from fastme.cli.files.spare_rows import COMMENT, skip_commented, without_summaries


def read(file: BinaryIO, source: Source, wanted: Sequence[str]) -> Cells:
    openpyxl = source.library("openpyxl")
    with _reading(source):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)

    def rows_of(sheet: Any, most: int | None = None) -> list[Sequence[Any]]:
        with _reading(source):
            sheet.reset_dimensions()  # some programs state them wrongly
            return list(islice(sheet.values, most))

    sheets = {
        sheet.title: [
            Header(["" if cell is None else str(cell) for cell in cells], row, sheet.title)
            for row, cells in enumerate(rows_of(sheet, SEARCHED_ROWS))
        ]
        for sheet in book.worksheets
    }
    header = header_among_sheets(sheets, source.sheet, wanted)
    positions = header.to_read(wanted)
    rows = _observations(rows_of(book[header.source]), header)
    grid = without_summaries(pd.DataFrame(list(rows.values()), list(rows), dtype=object))
    grid = grid.reindex(columns=positions.values())
    return Cells(pd.DataFrame({name: _typed(grid[j]) for name, j in positions.items()}))


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    """Bad XML is a SyntaxError. openpyxl warns of the styles and extensions that it ignores."""
    damage = zipfile.BadZipFile, KeyError, SyntaxError, NotImplementedError, RuntimeError
    with source.reading(*damage), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


def _observations(rows: list[Sequence[Any]], header: Header) -> dict[int, Sequence[Any]]:
    """By number, less the blank rows and those commented out."""
    filled = {
        row: cells
        for row, cells in enumerate(rows[header.row + 1 :], header.row + 2)
        if any(cell is not None and str(cell).strip() for cell in cells)
    }
    edge = next(j for j, name in enumerate(header.cells, 1) if name.strip())
    starts = {
        row: "".join(str(cell or "") for cell in cells[:edge]) for row, cells in filled.items()
    }
    plain = {row: filled[row] for row, start in starts.items() if not COMMENT.match(start)}
    if plain:
        skip_commented([row for row in filled if row not in plain], len(plain))
    return plain or filled


def _typed(column: pd.Series) -> pd.Series:
    """Numbers if all are. TRUE becomes text, since it would pass for 1."""
    cells = [np.nan if c is None else c if type(c) in (int, float) else str(c) for c in column]
    return pd.Series(cells, column.index, dtype=None if cells else float)
