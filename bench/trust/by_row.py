"""Tables whose cells can be run a few at a time, each keeping its row until it is run again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from timing import marked, table, with_tables

from trust.running import in_turn

Row = tuple[list[str], list[str]]  # what follows a cell's name, and the targets that it missed


@dataclass(frozen=True)
class Part:
    """`run` takes a cell's name and the number of fits. The names make the first column."""

    header: Sequence[str]
    cells: Sequence[str]
    run: Callable[..., Row]

    def chosen(self, words: Sequence[str]) -> list[str]:
        return [cell for cell in self.cells if any(word in cell for word in words)]

    def rows(self, cells: list[str], fits: int, jobs: int) -> Iterator[tuple[str, Row]]:
        return zip(cells, in_turn(partial(self.run, fits=fits), cells, jobs), strict=True)

    def with_row(self, page: str, marker: str, row: list[str]) -> str:
        """Put a row into the page's table, in the order of the cells."""
        lines = marked(page, marker)[1].strip().splitlines()[2:]
        old = [[text.strip() for text in line.strip("|").split("|")] for line in lines]
        rows = {texts[0]: texts for texts in (*old, row) if len(texts) == len(self.header)}
        kept = [rows[cell] for cell in self.cells if cell in rows]
        return with_tables(page, {marker: table(self.header, kept)})
