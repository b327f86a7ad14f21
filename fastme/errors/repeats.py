"""Copies of one reading, which would pass for independent ones, with errors that average out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fastme.data.measurement import Latent
from fastme.data.table import combine
from fastme.exceptions import InputError

ENOUGH_ROWS = 20_000
FEWEST_RUNS, FEWEST_REPEATS = 5, 20
FEW_VALUES, MANY_VALUES = 10, 25
IN_RUNS = 0.25  # the share of adjacent rows that are the same, beyond chance
SMOOTH = 0.55  # the steps between runs, over those between any two
COPIED = 0.9  # the share of the distinct readings that come again
FINE = 0.5  # readings to each value that could have been recorded, over one sd


def check_not_repeated(x: Latent, variance: np.ndarray, robust: bool) -> Iterator[str]:
    """The default refuses them, unless the readings are so coarse that they may merely tie."""
    is_plain = (x.counts > 0) & (True if x.sides is None else ~x.sides.any(axis=0))
    rows = np.flatnonzero(is_plain)[:ENOUGH_ROWS]
    readings = x.inner(x.readings[:, rows]).round(9)
    codes = combine([*readings, np.broadcast_to(variance, len(is_plain))[rows]])
    counts = np.bincount(codes)
    if len(counts) < FEWEST_RUNS or len(counts) > 0.8 * len(rows):
        return
    is_same, is_copied = np.diff(codes) == 0, _is_copied(readings, counts)
    if not (is_copied or _is_in_runs(np.nanmean(readings, axis=0), is_same, counts)):
        return
    message = (
        f"The readings of {x.name!r} repeat from row to row, as one measurement of each subject "
        "would. Taken for independent ones, they give a wrong slope and intervals that are too "
        f"narrow. {remedy_for_copies(x)}"
    )
    is_alone = ~(np.append(is_same, False) | np.append(False, is_same))
    if robust and (is_copied or (len(counts) > FEW_VALUES and is_alone.mean() < 0.15)):
        raise InputError(f"{message} With robust=False they are taken as they are.")
    yield message


def remedy_for_copies(x: Latent, subject: str = "id") -> str:
    if x.proxy:
        return "Validation takes no subject=, so make one row of each subject."
    return (
        f'Name the column that says whose each row is: subject="{subject}" in its entry of errors, '
        "or --subject X=COLUMN."
    )


def _is_in_runs(values: np.ndarray, is_same: np.ndarray, counts: np.ndarray) -> bool:
    """Sorted rows, and a slow drift, have their ties in runs too. But those follow each other."""
    shares = counts / len(values)
    if is_same.sum() < FEWEST_REPEATS or is_same.mean() < shares @ shares + IN_RUNS:
        return False
    ranks = pd.Series(values[np.append(True, ~is_same)]).rank(pct=True).to_numpy()
    steps = np.diff(ranks)
    is_level = abs(np.mean(steps > 0) - 0.5) < min(0.1 + 1 / np.sqrt(len(steps)), 0.3)
    return bool(is_level and np.abs(steps).mean() > SMOOTH / 3)


def _is_copied(readings: np.ndarray, counts: np.ndarray) -> bool:
    """In any order: they come again as no ties would, given their digits, or in even multiples."""
    if len(counts) < MANY_VALUES or np.mean(counts > 1) < COPIED:
        return False
    values = np.unique(readings[~np.isnan(readings)])
    is_fine = counts.sum() * np.diff(values).min(initial=np.inf) < FINE * values.std()
    is_even = counts.min() > 1 and np.mean(counts % counts.min() == 0) >= COPIED
    return bool(is_fine or (is_even and np.ptp(counts)))
