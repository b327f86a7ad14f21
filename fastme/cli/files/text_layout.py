"""How a text table is laid out, judged from its first lines: its header, separator and columns."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from fastme.cli.files.header import SEARCHED_ROWS, Header, best_header
from fastme.cli.files.spare_rows import COMMENT
from fastme.exceptions import InputError

ALIGNED = " \t"  # as a separator: any run of spaces and tabs
SEPARATORS = (",", ";", "\t", "|", ALIGNED)
_PROSE = frozenset({"vs", "vs.", "versus", "against", "and", "of", "by", "on", "for", "with", "in"})
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    """`header.source` is the separator. The data begin at line `start`, counted from 0."""

    header: Header
    start: int
    spare: int = 0  # 1 if a separator may end the rows, though not the header

    @property
    def width(self) -> int:
        return len(self.header.cells)

    def fits(self, cells: list[str]) -> bool:
        """A short or a long row would put a value under the wrong name."""
        if self.header.source == ALIGNED and "#" in cells[1 : self.width]:  # a remark comes early
            return False
        if len(cells) == self.width:
            return True
        if len(cells) < self.width:
            return len(cells) == self.header.named
        beyond = cells[self.width :]
        is_remark = self.header.source == ALIGNED and bool(COMMENT.match(beyond[0]))
        return is_remark or (len(beyond) <= self.spare and not beyond[0].strip())

    def misfit(self, row: int, text: str, cells: list[str], remedy: str = "") -> InputError:
        return InputError(
            f"Row {row} has {len(cells)} cell{'s' * (len(cells) > 1)}, but the header has "
            f"{self.header.named}: {text[:60]!r}. "
            + (
                remedy
                or "Give each column one cell, in quotes if it holds the separator, or delete "
                "the row."
            )
        )


def dialect(separator: str) -> dict[str, Any]:
    return {"delimiter": separator[0], "skipinitialspace": separator != " "}


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[str, list[str]]]:
    """Each row's text and cells. A row that starts with # is one line, whatever its quotes."""
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for line in lines:
            taken.append(line.replace("\t", " ").strip() if separator == ALIGNED else line)
            yield "" if "#" in line and len(taken) == 1 and COMMENT.match(line) else taken[-1]

    for cells in csv.reader(feed(), **dialect(separator)):
        text = "\n".join(taken)
        taken.clear()
        yield text, cells or next(csv.reader([text], **dialect(separator)))


def find_layouts(lines: list[str], wanted: Sequence[str]) -> list[Layout]:
    """The ways to read the table, to be tried in turn. They all have one line for the header."""
    rows = range(min(len(lines), SEARCHED_ROWS))
    seen: list[Layout] = []
    for separator in SEPARATORS:
        seen += (at_rows := [_at(lines, row, separator) for row in rows])
        named = [c for c in at_rows if c.header.matches(wanted) == len(wanted)]
        if fitting := [c for c in named if _heads_its_rows(c, lines)]:
            layout = _choose(fitting, named, lines, wanted)
            break
    else:
        best = best_header((c.header for c in seen), wanted, prose=ALIGNED)
        layout = _at(lines, best.row, best.source)
    layout.header.positions(wanted)
    layouts = [_with_row_names(layout, lines)]
    aligned = _at(lines, layout.header.row, ALIGNED)
    names = [cell.strip() for cell in layout.header.cells]
    if layout.header.source == "\t" and aligned.header.cells == list(filter(None, names)):
        has_doubled_tabs = "" in names[1 : layout.header.named]
        layouts.insert(0 if has_doubled_tabs else 1, aligned)
    return layouts


def _at(lines: list[str], row: int, separator: str) -> Layout:
    first = lines[row].lstrip().lstrip("#") if COMMENT.match(lines[row]) else lines[row]
    text, cells = next(records([first, *lines[row + 1 : row + 10]], separator))
    return Layout(Header(cells, row, separator), row + 1 + text.count("\n"))


def _first_rows(layout: Layout, lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    found = records(lines[layout.start :], layout.header.source)
    return ((text, cells) for text, cells in found if "".join(cells) and not COMMENT.match(text))


def _heads_its_rows(layout: Layout, lines: list[str]) -> bool:
    first = (cells for _, cells in islice(_first_rows(layout, lines), 1))
    return all(layout.fits(cells) or len(cells) == layout.width + 1 for cells in first)


def _choose(
    fitting: list[Layout], named: list[Layout], lines: list[str], wanted: Sequence[str]
) -> Layout:
    """A title may hold the columns' names too. Lower down, only a repeated header does."""
    worded = [c for c in fitting if _PROSE.isdisjoint(map(str.lower, c.header.cells))]
    rivals = worded or fitting
    first = next(c for c in named if c.header.cells == rivals[0].header.cells)
    below = range(first.header.row, len(lines))
    bare = next((i for i in below if lines[i].strip() and not COMMENT.match(lines[i])), len(lines))
    for rival in reversed([c for c in rivals if c.header.row <= bare]):
        if rival.header.row == bare:
            return rival
        if rival.header.positions(wanted) != first.header.positions(wanted):
            raise InputError(
                f"Rows {first.header.row + 1} and {rival.header.row + 1} could each be the header. "
                "Take the # off the one that is, or delete the other."
            )
    return first


def _with_row_names(layout: Layout, lines: list[str]) -> Layout:
    """R's write.table gives its row names no heading, and with na="" leaves a gap as nothing."""
    header, heading = layout.header, lines[layout.header.row]
    is_quoted = heading == header.source[0].join(f'"{cell}"' for cell in header.cells)
    spaced = replace(layout, header=replace(header, source=header.source[0]))
    found = list(islice(_first_rows(spaced, lines), SEARCHED_ROWS))
    widths = {len(cells) for _, cells in found}
    is_spaced = header.source != ALIGNED or (is_quoted and len(widths) == 1)
    if is_spaced and widths == {layout.width}:
        return spaced
    if widths != {layout.width + 1} or heading.rstrip(" ") != heading:
        return replace(layout, spare=1)

    names = [cells[0] for _, cells in found]
    are_names = len(set(names)) == len(names) and not any(map(_FRACTION.fullmatch, names))
    are_numbered = are_names and all(map(str.isdigit, names))
    ends_empty = not any(cells[-1] for _, cells in found)
    is_from_r = is_quoted and are_names and all(text.startswith('"') for text, _ in found)
    if is_from_r and (are_numbered or not ends_empty):
        return replace(spaced, header=replace(spaced.header, cells=["", *header.cells]))
    if ends_empty and not (is_from_r or (are_numbered and sorted(names, key=int) == names)):
        return replace(layout, spare=1)
    if header.source == ALIGNED and not (ends_empty or are_names):
        return layout
    raise layout.misfit(
        layout.start + 1,
        *found[0],
        "So have the next. If the first cell is the row's name, start the header with a name for "
        "it; if the last cell is the spare one, end the header with one.",
    )
