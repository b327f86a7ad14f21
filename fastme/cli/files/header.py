"""Find the row of a file that names the columns, and the wanted columns in it."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from fastme.exceptions import InputError, suggest

SEARCHED_ROWS = 200

_FLAG_WORD = r"(?:[ul]?lim(?:its?)?|flags?|sign|op(?:erator)?|qual(?:ifier)?|cens(?:ored)?|remark)"
_FLAG = re.compile(rf"{_FLAG_WORD}|(?:l|f|{_FLAG_WORD})[_. ](.+)|(.+?)[_. ]?{_FLAG_WORD}", re.I)


@dataclass(frozen=True)
class Header:
    """A candidate. `row` counts from 0, and `source` is its separator or its sheet."""

    cells: Sequence[str]
    row: int = 0
    source: str = ""

    @property
    def named(self) -> int:
        """The number of columns up to the last that has a name."""
        return max((j for j, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    def matches(self, wanted: Sequence[str]) -> int:
        """How many of the wanted names it holds."""
        keys = set(map(_key, self.cells))
        return sum(_key(name) in keys for name in wanted)

    def positions(self, wanted: Sequence[str]) -> dict[str, int]:
        """Where each wanted column is: under its exact name, or else the only one like it."""
        spelled = [cell.strip() for cell in self.cells]
        keys = [_key(cell) for cell in spelled]
        found: dict[str, int] = {}
        for name in wanted:
            places = [j for j, cell in enumerate(spelled) if cell == name] or [
                j for j, key in enumerate(keys) if key == _key(name) and spelled[j] not in wanted
            ]
            places = [j for j in places if j not in found.values()]
            if not places:
                hint = suggest(name, [cell[:60] for cell in spelled if cell])
                raise InputError(f"There is no column {name!r} in the file. {hint}")
            if len(places) > 1:
                both = " and ".join(f"{j + 1} ({spelled[j]!r})" for j in places[:2])
                raise InputError(f"Columns {both} both match {name!r}. Rename one of them.")
            found[name] = places[0]
        return found

    def to_read(self, wanted: Sequence[str]) -> dict[str, int]:
        """Those positions, and those of the columns whose names suggest that they mark limits."""
        found, spelled = self.positions(wanted), [cell.strip() for cell in self.cells]
        unused = {j: cell for j, cell in enumerate(spelled) if j not in found.values()}
        for j, cell in unused.items():
            stem = _stem(cell)
            if stem == "" or (flagged_by(cell, wanted) and stem not in unused.values()):
                found.setdefault(cell, j)
        return found


def flagged_by(flag: str, names: Sequence[str]) -> str | None:
    """The name that `flag` is the flag of, as l_x is in VizieR's catalogues and x_lim elsewhere."""
    if not (stem := _stem(flag)):
        return None
    return stem if stem in names else next((n for n in names if _key(n) == _key(stem)), None)


def _stem(flag: str) -> str | None:
    """What is left of a flag's name without the word for a flag; None if it has no such word."""
    return (match[1] or match[2] or "") if (match := _FLAG.fullmatch(flag)) else None


def best_header(candidates: Iterable[Header], wanted: Sequence[str], prose: str = "") -> Header:
    """The first with every wanted name, or else the likeliest, for `positions` to complain of.

    `prose` is the separator at which any sentence splits.
    """
    best, best_score = None, (0, 0)
    for header in candidates:
        score = (header.matches(wanted), sum(bool(cell.strip()) for cell in header.cells))
        if score[0] == len(wanted):
            return header
        if header.source == prose:
            score = (score[0], min(score[1], 2))
        if score > best_score:
            best, best_score = header, score
    if best is None:
        raise InputError("The file is empty. It needs a row of column names, then the data.")
    return best


def header_among_sheets(
    sheets: Mapping[str, Sequence[Header]], chosen: str | None, wanted: Sequence[str]
) -> Header:
    """In the sheet that the user has chosen, or else in the only one with the wanted columns."""
    if chosen is not None and chosen not in sheets:
        raise InputError(f"There is no sheet {chosen!r}. {suggest(chosen, sheets)}")
    candidates = [header for name in sheets if chosen in (None, name) for header in sheets[name]]
    header = best_header(candidates, wanted)
    for other in candidates:
        if other.source != header.source and other.matches(wanted) == len(wanted):
            raise InputError(
                f"Sheets {header.source!r} and {other.source!r} both have these columns. "
                "Choose one with --sheet."
            )
    return header


def file_names(stored: Iterable[object], wanted: Sequence[str]) -> dict[str, str]:
    """From each wanted name to the one that the file has for it. Likely flags come too."""
    names = [str(name) for name in stored]
    return {name: names[j] for name, j in Header(names).to_read(wanted).items()}


def numbered(frame: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    """The columns under their wanted names, with the rows numbered from 1."""
    rows = pd.RangeIndex(1, len(frame) + 1)
    return pd.DataFrame({n: frame[stored].array for n, stored in names.items()}, rows, copy=False)


def _key(name: str) -> str:
    """A name apart from its letter case, its spacing and the way its accents are stored."""
    return "_".join(unicodedata.normalize("NFC", name).casefold().split())
