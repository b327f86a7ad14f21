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
    r"|s\.?[de]|sem|std|n|count|min|max|range|all|overall|cv)\W*(?:\(.*\)|n ?= ?\d+)?",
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
    """Less the rows at the foot whose first cell says "Total" or the like, and any notes below."""
    foot = {row: cells.dropna() for row, cells in grid.iloc[-MOST_SUMMARIES:].iterrows()}
    names = {row: cells.iloc[0] for row, cells in foot.items() if len(cells)}
    named = [row for row, name in names.items() if is_summary(name)]
    for row in named:
        is_a_level = (grid[foot[row].index[0]] == names[row]).sum() > 1
        if is_a_level or not _SUMMARY.sub(r"\g<plain>", names[row]):
            continue
        above = [other for other in names if other < row][-1:]
        doubtful = [other for other in above if other in named]
        doubtful += [r for r in names if r > row and r not in named and len(foot[r]) > 1]
        if doubtful:
            raise InputError(
                f"Row {row} is called {names[row]!r}, and row {doubtful[0]} beside it may be data "
                "or another summary. Delete the rows that are summaries."
            )
        listed = ", ".join(f"row {r} ({str(names[r]).strip()[:40]!r})" for r in names if r >= row)
        warn(f"Skipped {listed}, as a summary of the rows above.")
        return grid.loc[: row - 1]
    return grid


def refuse_unlabelled_summary(table: pd.DataFrame) -> None:
    """Whatever it is called, a row of sums or means at either end gives itself away."""
    columns = [np.asarray(c, float) for _, c in table.items() if c.dtype.kind in "iuf"]
    size = len(table)
    foot = range(max(size - MOST_SUMMARIES, FEWEST_SUMMED), size)
    for row in (*foot, 0) if foot else ():
        filled = [values for values in columns if not np.isnan(values[row])]
        if len(filled) > 1 and all(_sums_up(v[row], v[:row] if row else v[1:]) for v in filled):
            raise InputError(
                f"Row {table.index[row]} holds the sums or the means of other rows, in every "
                "column of numbers. Delete it; if it is an observation, move it."
            )


def _sums_up(value: float, others: np.ndarray) -> bool:
    """Sums are often rounded. A mean is an ordinary value, and so must match closely."""
    if np.isnan(total := others.sum()):
        total = (others := others[~np.isnan(others)]).sum()
    if len(others) < 2:
        return False
    if abs(value - total) < 0.01 * abs(total):
        return bool(abs(total) > np.abs(others).max())
    return bool(abs(value - total / len(others)) < 1e-3 * others[:1000].std())
