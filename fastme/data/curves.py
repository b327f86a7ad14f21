"""The columns that are curved in a noisy covariate: each a function of it, times a partner."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastme.data.evaluator import Evaluator
from fastme.data.measurement import Latent

ROWS_AT_ONCE = 2**15
DIGITS = 12  # that survive the inner scale; rounding to them keeps 140 on its side of x > 140


@dataclass(frozen=True)
class Functions:
    """Of the true value: each curved column on a row where its partner is far from 0."""

    name: str
    rows: Evaluator  # those rows, with the curved terms alone
    places: list[tuple[int, int]]  # for each column, its version and row there
    partners: np.ndarray  # its partner there

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(column, value)."""
        count, rows = len(values), self.rows.rows
        found = self.rows.take(np.arange(rows).repeat(count))({self.name: np.tile(values, rows)})
        found = found.reshape(len(found), -1, rows, count)
        return np.array([found[j, v, r] / self.partners[j] for j, (v, r) in enumerate(self.places)])


@dataclass(frozen=True)
class Curve:
    """Column `columns[j]` is `functions(x)[j]` times its entry in `Columns.slopes`."""

    latent: int
    variable: Latent
    columns: list[int]
    functions: Functions
    probes: list[tuple[float, float] | None]  # a value, and the function there; None if no partner
    typical: np.ndarray  # sorted values, spread as the true ones are
    floor: float = -np.inf  # the functions are finite only above it
    breaks: tuple[float, ...] = ()  # where one has a kink or a jump

    def at(self, inner: np.ndarray, within: bool = False) -> Iterator[tuple[slice, np.ndarray]]:
        """Some rows at a time, and their (column, row) functions.

        `within` raises a value that is too near the floor, or below it.
        """
        x = self.variable
        values = x.true_value(np.broadcast_to(inner, x.readings.shape[1]))
        least = self.typical[0] if within and self.floor > -np.inf else -np.inf
        for start in range(0, len(values), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            found = self.functions(rounded(np.maximum(values[rows], least), x))
            yield rows, np.where(np.isnan(values[rows]), np.nan, found)

    def typical_in_order(self, readings: np.ndarray) -> np.ndarray:
        """Inner values that are spread as the typical ones, and ranked as the readings are."""
        x, found = self.variable, np.empty(len(readings))
        places = np.arange(len(readings)) * len(self.typical) // len(readings)
        found[np.argsort(readings, kind="stable")] = self.typical[places]
        return x.inner(x.logged(found))

    def partners(self, rows: Evaluator) -> dict[int, np.ndarray]:
        """Each column's, on other rows; 0-d if it has none."""
        rows = replace(rows, spec=self.functions.rows.spec)
        name, values = self.variable.name, {probe[0] for probe in self.probes if probe}
        found = {value: rows({name: np.full(rows.rows, value)}) for value in values}
        return {
            column: found[probe[0]][j] / probe[1] if probe else np.ones(())
            for j, (column, probe) in enumerate(zip(self.columns, self.probes, strict=True))
        }


def rounded(values: np.ndarray, x: Latent) -> np.ndarray:
    least = 1e-290 if x.is_log else np.abs(x.origin).max() + x.scale
    unit = 10.0 ** (DIGITS - np.ceil(np.log10(np.fmax(np.abs(values), least))))
    return np.rint(values * unit) / unit
