"""Error bars that aren't one sd either way: lopsided ones, and shares of the true value."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastme.data.measurement import Latent
from fastme.data.table import Table
from fastme.errors.stated import read_variance, size_in_words
from fastme.exceptions import InputError
from fastme.numerics.rows import some_rows

LARGEST_CV = 0.5  # beyond it, a normal error would make over 2% of readings negative
ENOUGH_ROWS, FEWEST_ROWS = 10_000, 10
STEADY = 0.2  # the spread of log(bar / reading) over that of log(reading), or over 0.5
HARMLESS = 0.01  # the errors' share of the readings' variance


def read_bars(name: str, minus: Any, plus: Any, table: Table, needed: np.ndarray) -> np.ndarray:
    """(side, row). Many catalogues write the lower bar with its sign."""
    lower = table.per_row(minus, f"The error minus of {name!r}", of=[name])
    sign = -1 if not (np.broadcast_to(lower, len(table))[needed] > 0).any() else 1
    sizes = (("minus", minus, sign), ("plus", plus, 1))
    variances = [read_variance(name, kind, size, table, needed, s) for kind, size, s in sizes]
    return np.sqrt([np.broadcast_to(variance, len(table)) for variance in variances])


def variance_of(bars: np.ndarray) -> np.ndarray:
    """Of the split normal."""
    minus, plus = bars
    return minus * plus + (1 - 2 / np.pi) * (plus - minus) ** 2


def size_of(variance: Any, bars: np.ndarray | None, cv: np.ndarray | None) -> str:
    """In words."""
    if cv is not None:
        return f"{size_in_words(cv**2)} as a share of its true value"
    if bars is None or np.allclose(bars[0], bars[1], atol=0):
        return size_in_words(variance)
    below, above = (size_in_words(bar**2) for bar in bars)
    return f"lopsided: below the reading, {below}; above it, {above}"


def read_cv(x: Latent, cv: Any, table: Table, needed: np.ndarray) -> np.ndarray:
    shares = np.sqrt(read_variance(x.name, "cv", cv, table, needed))
    if (shares * needed).max() > LARGEST_CV:
        raise InputError(
            f"The cv of {x.name!r} reaches {(shares * needed).max():g}, and the limit is "
            f"{LARGEST_CV}. Write 20% as 0.2. For an error that really is so large, give its sd on "
            "the log scale, with log=True."
        )
    return shares


def check_not_shares(x: Latent, variance: np.ndarray, robust: bool) -> Iterator[str]:
    """Bars worked out from their own readings are short where a reading came out low.

    Such rows then get too much weight, and the slope is biased.
    """
    if not variance.ndim:
        return
    rows = some_rows(len(variance), ENOUGH_ROWS)
    w, variance = np.abs(x.readings[0, rows]), variance[rows]
    is_used = (w > 0) & (variance > 0)
    if is_used.sum() < FEWEST_ROWS or variance[is_used].mean() < HARMLESS * x.scale**2:
        return
    logs = np.log(w[is_used])
    shares = np.log(variance[is_used]) / 2 - logs
    if shares.std() < STEADY * min(logs.std(), 0.5):
        message = (
            f"The error bars of {x.name!r} are a fixed share of their own readings, which biases "
            "the slope: a reading that came out low looks precise. If the error is that share of "
            f"the true value, write Known(cv={np.exp(np.median(shares)):.2g}), or --cv."
        )
        if robust:
            raise InputError(f"{message} With robust=False they are taken as they are.")
        yield message
