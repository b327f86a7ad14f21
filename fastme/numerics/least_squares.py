"""Least squares by QR, in chunks of rows, so that memory doesn't grow with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

CHUNK = 8192


@dataclass(frozen=True)
class Scaled:
    """(values - centre) / scale, worked out only for the rows that are asked for."""

    values: np.ndarray
    centre: float
    scale: float

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return (self.values[rows] - self.centre) / self.scale


Indexable = np.ndarray | Scaled


def triangular_factor(columns: Sequence[Indexable], rows: np.ndarray | None = None) -> np.ndarray:
    """R, with R'R the cross-products of the given rows of the columns."""
    factor: np.ndarray = np.empty((0, len(columns)))
    for start in range(0, len(columns[0]) if rows is None else len(rows), CHUNK):
        part = slice(start, start + CHUNK) if rows is None else rows[start : start + CHUNK]
        block = np.stack([column[part] for column in columns])
        stacked = np.hstack([factor.T, block]) if start else block
        factor = triangle(stacked.T)
    return factor


def triangle(matrix: np.ndarray) -> np.ndarray:
    """The R of QR."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def independent(factor: np.ndarray, tolerances: np.ndarray) -> list[int]:
    """The columns that aren't, to a relative tolerance, a combination of those before them."""
    sizes = np.linalg.norm(factor, axis=0)
    if len(factor) == len(sizes) and (np.abs(np.diag(factor)) > tolerances * sizes).all():
        return list(range(len(sizes)))
    kept, basis = [], np.empty((len(factor), 0))
    for j, column in enumerate(factor.T):
        for _ in range(2):  # once leaves rounding error in the span
            column = column - basis @ (basis.T @ column)
        if (size := np.linalg.norm(column)) > tolerances[j] * sizes[j]:
            kept.append(j)
            basis = np.column_stack([basis, column / size])
    return kept


def regress(predictors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(predictors, targets, rcond=1e-14)[0]


def partial_norms(factor: np.ndarray) -> np.ndarray:
    """The size of each column's residual on all the others."""
    return 1 / np.linalg.norm(np.linalg.inv(triangle(factor)), axis=1)


def tolerance(means: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """A column far from 0 has lost digits, and so differs from its own copy by more."""
    return 1e-10 + 1e-14 * np.abs(means) / sds


def residual_root(
    targets: Sequence[np.ndarray], z: Sequence[np.ndarray], rows: np.ndarray | None = None
) -> np.ndarray:
    """A root of the cross-products of the targets' residuals on z."""
    factor = triangular_factor([*z, *targets], rows)
    predictors, values = factor[:, : len(z)], factor[:, len(z) :]
    return values - predictors @ regress(predictors, values)
