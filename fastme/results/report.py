"""A printout's content, and its two renderings: text and HTML."""

import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

WIDTH = 100


@dataclass(frozen=True)
class Panel:
    """Each row starts with its name; `columns` heads the cells that follow."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Report:
    """`facts` are (label, sentence) pairs, shown above the tables; `notes` go below."""

    title: str
    facts: Sequence[tuple[str, str]] = ()
    tables: Sequence[Panel] = ()
    notes: Sequence[str] = ()

    def text(self) -> str:
        indent = max((len(label) for label, _ in self.facts), default=0) + 2
        facts = [_wrap(sentence, label.ljust(indent)) for label, sentence in self.facts]
        parts = ["\n".join([self.title, *facts]), *map(_text_table, self.tables)]
        return "\n\n".join([*parts, *map(_wrap, self.notes)])

    def html(self) -> str:
        facts = "".join(
            f'<tr><th style="{_LEFT}">{escape(label)}</th>'
            f'<td style="{_LEFT}">{escape(sentence)}</td></tr>'
            for label, sentence in self.facts
        )
        tables = "".join(map(_html_table, self.tables))
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        title = f"<p><strong>{escape(self.title)}</strong></p>"
        # The classes keep notebooks from reading a $ in a column's name as mathematics.
        classes = "tex2jax_ignore mathjax_ignore"
        return f'<div class="{classes}">{title}<table>{facts}</table>{tables}{notes}</div>'


class Printable(ABC):
    """Shows its `_report` as text, or in a notebook as HTML."""

    @abstractmethod
    def _report(self) -> Report: ...

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


def figures(values: Sequence[float], spread: float) -> list[str]:
    """Format `values` alike, to the third significant digit of `spread`."""
    if not (math.isfinite(spread) and spread > 0):
        return [f"{value:.4g}" for value in values]
    place = math.floor(math.log10(spread)) - 2
    if -8 <= place <= 5:
        return [f"{value:.{max(-place, 0)}f}" for value in values]
    return [
        f"{v:.{min(int(math.log10(abs(v) / spread + 1)), 13) + 2}e}" if math.isfinite(v) else str(v)
        for v in values
    ]


_LEFT = "text-align:left;vertical-align:top"


def _wrap(sentence: str, lead: str = "") -> str:
    hanging = " " * len(lead)
    return textwrap.fill(
        sentence, WIDTH, initial_indent=lead, subsequent_indent=hanging, break_on_hyphens=False
    )


def _text_table(table: Panel) -> str:
    rows = [[table.title, *table.columns], *([f"  {name}", *cells] for name, *cells in table.rows)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)]).rstrip()
        for name, *cells in rows
    )


def _html_table(table: Panel) -> str:
    def row(name: str, cells: Sequence[str], tag: str) -> str:
        rest = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
        return f'<tr><th style="{_LEFT}">{escape(name)}</th>{rest}</tr>'

    body = "".join(row(name, cells, "td") for name, *cells in table.rows)
    return f"<table><thead>{row(table.title, table.columns, 'th')}</thead>{body}</table>"
