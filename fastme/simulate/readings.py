"""The errors that several generators give to x."""

from collections.abc import Callable

import numpy as np

from fastme.arguments import number, whole_number
from fastme.exceptions import InputError
from fastme.simulate.cohort import Columns
from fastme.simulate.simulation import MAX_ROWS

Reader = Callable[[np.ndarray, np.random.Generator], Columns]  # given the true values


def error_sd(reliability: float) -> float:
    ratio = number("reliability", reliability, "above 0 and at most 1", lambda r: 0 < r <= 1)
    return float(np.sqrt(1 / ratio - 1))


def uneven_bars(size: float, n: int, rng: np.random.Generator) -> np.ndarray:
    """Error bars that vary threefold, and whose root mean square is `size`."""
    return size * rng.uniform(0.5, 1.5, n) / np.sqrt(13 / 12)  # the uniform's mean square


def replicator(rows: int, reliability: float, readings: int, repeated: float) -> Reader:
    """What reads x repeatedly. The sizes are checked before any sample is drawn."""
    readings = whole_number("readings", readings, 2)
    if (total := rows * readings) > 10 * MAX_ROWS:
        raise InputError(f"Rows times readings is {total:,}; the limit is {10 * MAX_ROWS:,}.")
    repeated = number("repeated", repeated, "above 0 and at most 1", lambda value: 0 < value <= 1)
    sd = error_sd(reliability)

    def read(x: np.ndarray, rng: np.random.Generator) -> Columns:
        values = rng.normal(x, sd, (readings, n := len(x)))
        values[1:, rng.permutation(n)[max(round(repeated * n), 1) :]] = np.nan
        return {f"w{visit}": reading for visit, reading in enumerate(values, 1)}

    return read


def bar_reader(reliability: float) -> Reader:
    """What reads x once, with an error bar."""
    size = error_sd(reliability)

    def read(x: np.ndarray, rng: np.random.Generator) -> Columns:
        sd = uneven_bars(size, len(x), rng)
        return {"x": rng.normal(x, sd), "x_err": sd}

    return read
