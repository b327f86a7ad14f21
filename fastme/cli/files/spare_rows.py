"""Rows of a hand-kept table that are no observations: commented out, or summing up the others."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fastme.exceptions import InputError, warn

# Not #N/A and #DIV/0!, which are a spreadsheet's values.
COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
# A word of the second kind may be a name, as SD is of a state.
_SUMMARY = re.compile(
    r"\W*(?:(?P<plain>(?:grand |overall )?(?:totals?|sum|means?|averages?|avg|median)"
    r"|std?\.? ?dev|standard (?:deviation|error)|variance|minimum|maximum)"
    r"|s\.?[de]|sem|std|n|count|min|max|range|all|overall)\W*(?:\(.*\))?",
    re.IGNORECASE,
)
MOST_SUMMARIES = 12
FEWEST_SUMMED = 4


def skip_commented(rows: Sequence[int], others: int) -> None:
    """Say that these rows, which look like data but for a #, are left out; or refuse to guess."""
    if len(rows) > others:
        raise InputError(
            f"Most rows start with #, as row {rows[0]} does, but {others:,} do not. Delete those "
            "that are commented out, or take the # off those that are data."
        )
    if rows:
        more = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
        warn(f"Skipped row {rows[0]}{more}, commented out with #.")


def is_summary(cell: object) -> bool:
    return isinstance(cell, str) and bool(_SUMMARY.fullmatch(cell))


def without_summaries(grid: pd.DataFrame) -> pd.DataFrame:
    """Less any last rows that a column calls "Total", "Mean" and the like, as it calls no other."""
    for _, column in grid.items():
        tail = column.iloc[: -MOST_SUMMARIES - 1 : -1]
        count = int(np.logical_and.accumulate([is_summary(cell) for cell in tail]).sum())
        if not count:
            continue
        names = column.iloc[-count:]
        is_plain = [bool(_SUMMARY.sub(r"\g<plain>", name)) for name in names]
        if not any(is_plain) or names.duplicated().any() or column.iloc[:-count].isin(names).any():
            continue
        if not is_plain[0]:
            raise InputError(
                f"Row {names.index[0]} is called {names.iloc[0]!r}, and may be data or a summary "
                "like the rows below it. Delete the rows that are summaries."
            )
        listed = ", ".join(f"row {row} ({name.strip()!r})" for row, name in names.items())
        warn(f"Skipped {listed}, as a summary of the rows above.")
        return grid.iloc[:-count]
    return grid


def refuse_unlabelled_summary(table: pd.DataFrame) -> None:
    """Whatever it is called, a last row of sums or means gives itself away by its numbers."""
    columns = [c for _, c in table.items() if c.dtype.kind in "iuf" and pd.notna(c.iloc[-1])]
    if len(columns) < 2 or len(table) <= FEWEST_SUMMED:
        return
    for word in ("sum", "mean"):
        if all(_ends_with(word, column.astype(float)) for column in columns):
            raise InputError(
                f"Row {table.index[-1]} holds the {word} of the rows above it, in every column of "
                "numbers. Delete it; if it is an observation, move it up."
            )


def _ends_with(summary: str, column: pd.Series) -> bool:
    above = column.iloc[:-1]
    return bool(abs(column.iloc[-1] - above.agg(summary)) < 1e-3 * above.std())
