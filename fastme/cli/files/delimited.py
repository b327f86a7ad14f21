"""Delimited text. pandas pads or trims a row in silence, so the cells are counted first."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from typing import BinaryIO

import pandas as pd

from fastme.cli.files.cells import MARKS, MISSING, decimal_marks
from fastme.cli.files.header import SEARCHED_ROWS
from fastme.cli.files.source import Cells, Source
from fastme.cli.files.spare_rows import COMMENT, is_summary, skip_commented, without_summaries
from fastme.cli.files.text_layout import ALIGNED, Layout, dialect, find_layouts, records
from fastme.cli.parser import FORMATS
from fastme.exceptions import InputError

Rows = tuple[bytes, Sequence[int]]  # the text of the rows that hold data, and their numbers


def read(file: BinaryIO, source: Source, wanted: Sequence[str]) -> Cells:
    text = decode(file, source)
    head = text.split("\n", 2 * SEARCHED_ROWS)[: 2 * SEARCHED_ROWS]
    try:
        layouts = find_layouts(head, wanted)
    except csv.Error as error:
        raise InputError(f"Can't read {source} as a table: {error}. Check its quotes.") from None
    except InputError as error:
        is_journals = any(line.startswith("Byte-by-byte Description") for line in head)
        raise InputError(f"{error}{' Try --format mrt.' * is_journals}") from None
    body = text[sum(len(line) + 1 for line in head[: layouts[0].start]) :].rstrip("\n") + "\n"
    del text
    misfits = []
    for layout in layouts:
        try:
            rows = _tidy_rows(body.encode(), layout) or _sifted_rows(body, layout)
        except InputError as error:
            misfits.append(error)
        else:
            return _parse(*rows, layout, source, wanted)
    raise misfits[0]


def decode(file: BinaryIO, source: Source) -> str:
    try:
        with source.reading(), io.TextIOWrapper(file, source.encoding or "utf-8-sig") as text:
            return text.read()
    except InputError:
        if source.format or str(source.path) == "-":
            raise
        raise InputError(
            f"{source} isn't {source.encoding or 'UTF-8'} text, nor named as a format that fastme "
            f"reads. Save it as CSV, or pass --format with one of {', '.join(FORMATS)}. If it is "
            "text, name its --encoding."
        ) from None


def _tidy_rows(body: bytes, layout: Layout) -> Rows | None:
    """All the lines, if each is plainly one full row. That is seen far quicker than by sifting."""
    separator = layout.header.source.encode()
    outline = body.translate(None, bytes(set(range(256)) - set(b'\n"#\0' + separator)))
    count = outline.count(b"\n")
    if layout.header.source == ALIGNED:
        widths = map(len, map(bytes.split, io.BytesIO(body)))
        is_tidy = not outline.strip(b" \t\n") and set(widths) == {layout.width}
    else:
        blank = separator * (layout.width - 1) + b"\n"
        is_tidy = outline.replace(b'""', b"") == blank * count
        is_tidy = is_tidy and not (body.startswith(blank) or b"\n" + blank in body)
    first = layout.header.row + 2
    return (body, range(first, first + count)) if is_tidy else None


def _sifted_rows(body: str, layout: Layout) -> Rows:
    """Less blank rows and comments. If every row starts with #, that is part of its name."""
    plain: dict[int, str] = {}
    marked: dict[int, tuple[str, list[str]]] = {}
    row = layout.header.row + 1
    try:
        for text, cells in records(body.split("\n"), layout.header.source):
            row += 1
            if "\0" in text:  # pandas would cut the cell there
                raise InputError(f"Row {row} holds a NUL character, so the file may be damaged.")
            if "#" in text and COMMENT.match(text):
                marked[row] = text, cells
            elif "".join(cells).strip():
                plain[row] = _checked(row, text, cells, layout)
    except csv.Error:
        raise InputError(f"Row {row + 1} opens a quote that is never closed.") from None
    names = {row: found for row, found in marked.items() if re.match(r"\s*#[^\s#]", found[0])}
    if plain:
        skip_commented([row for row, (_, cells) in names.items() if layout.fits(cells)], len(plain))
    else:
        names = names or {row: found for row, found in marked.items() if layout.fits(found[1])}
        plain = {row: _checked(row, *found, layout) for row, found in names.items()}
    return "\n".join([*plain.values(), ""]).encode(), list(plain)


def _checked(row: int, text: str, cells: list[str], layout: Layout) -> str:
    if not layout.fits(cells) or (len(cells) > layout.width and "\n" in text):
        raise layout.misfit(row, text, cells)
    return text


def _parse(
    body: bytes, numbers: Sequence[int], layout: Layout, source: Source, wanted: Sequence[str]
) -> Cells:
    if not numbers:
        return Cells(pd.DataFrame())
    separator, positions = layout.header.source, layout.header.to_read(wanted)
    # A summary's name may be in any column, so all are read if the last rows have such a word.
    words = re.findall(r"[a-z]+", body[-300 * layout.width :].decode(errors="ignore"), re.I)
    used = range(layout.width) if any(map(is_summary, words)) else positions.values()
    mark = _decimal_mark(body, separator, source, list(positions.values()))
    options = {"delimiter": r"\s+"} if separator == ALIGNED else dialect(separator)
    as_written = {str(j): object for name, j in positions.items() if name in source.identifiers}
    heading = separator[0].join(map(str, range(layout.width))).encode()
    with source.reading():
        grid = pd.read_csv(
            io.BytesIO(heading + b"\n" + body),
            index_col=False,
            usecols=sorted(used),
            dtype=as_written if mark else object,
            decimal=mark or ".",
            na_values=MISSING,
            keep_default_na=False,
            low_memory=False,
            skip_blank_lines=False,
            **options,
        )
    grid = without_summaries(grid.set_axis(numbers))
    frame = pd.DataFrame({name: grid[str(j)] for name, j in positions.items()}, copy=False)
    return Cells(frame, separator=separator, decimal=mark)


def _decimal_mark(body: bytes, separator: str, source: Source, columns: list[int]) -> str | None:
    """None if it is in doubt: 1.200 may then be in the thousands, and the cells must stay text."""
    if source.decimal:
        return MARKS[source.decimal]
    has_commas = b"," in body
    if separator == ",":  # a cell with a comma is then in quotes
        has_commas = b'"' in body and re.search(rb',\d[\d.eE+-]* *"', body) is not None
    if separator != ";" and not has_commas:
        return "."
    lines = (line.decode().rstrip("\n") for line in io.BytesIO(body))
    rows = [cells for _, cells in islice(records(lines, separator), SEARCHED_ROWS)]
    votes = decimal_marks(cells[j].strip() for cells in rows for j in columns if j < len(cells))
    return next(iter(votes)) if len(votes) == 1 else None
