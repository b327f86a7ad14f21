"""The known covariance of several variables' errors, from a correlation or a matrix."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import real_array
from fastme.data.measurement import Covariances
from fastme.data.table import Table
from fastme.data.units import unit_of
from fastme.errors import base
from fastme.exceptions import InputError


def one_each(names: base.Names, kind: str, sizes: Any) -> Sequence[Any]:
    if len(names) == 1:
        return sizes if isinstance(sizes, tuple) and len(sizes) == 1 else [sizes]
    if isinstance(sizes, np.ndarray) and sizes.shape == (len(names),):
        return list(sizes)
    if not (isinstance(sizes, tuple | list) and len(sizes) == len(names)):
        raise InputError(f"For {names}, {kind}= must be a tuple with an entry for each.")
    return sizes


def from_correlation(names: base.Names, corr: Any, table: Table, found: Covariances) -> np.ndarray:
    if len(names) != 2:
        raise InputError(f"corr= is for a pair of variables, not {names}. For more, give cov=.")
    values = table.per_row(corr, f"corr of {names}")
    if (wrong := np.abs(values) > 1).any():
        where = f" at {table.where(wrong)}" if values.ndim else ""
        raise InputError(
            f"corr of {names} is outside -1 to 1{where}. If it is a covariance, divide it by "
            "both error sds."
        )
    sds = np.sqrt(found[frozenset(names[:1])]) * np.sqrt(found[frozenset(names[1:])])
    return np.where(sds > 0, values * sds, 0.0)


def from_matrix(names: base.Names, cov: Any, table: Table) -> Covariances:
    q, what = len(names), f"cov of {names}"
    if isinstance(cov, pd.DataFrame) and set(cov.columns) == set(cov.index) == set(names):
        cov = cov.loc[list(names), list(names)]
    matrix = real_array(what, cov)
    if matrix.ndim not in (2, 3) or matrix.shape[-2:] != (q, q):
        raise InputError(
            f"{what} has shape {matrix.shape}; it must be ({q}, {q}) or (rows, {q}, {q})."
        )
    if not _is_symmetric(matrix):
        raise InputError(f"{what} isn't symmetric. Fill in both of its triangles.")
    entries = (matrix + matrix.swapaxes(-1, -2)) / 2  # so a gap in either triangle shows
    entries = entries << unit if (unit := unit_of(cov)) is not None else entries
    pairs = {(names[j], names[k]): entries[..., j, k] for j in range(q) for k in range(j + 1)}
    return {frozenset(pair): table.per_row(entry, what, pair) for pair, entry in pairs.items()}


def _is_symmetric(matrix: np.ndarray) -> bool:
    """To within rounding, on the scale of a correlation."""
    sds = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
    with np.errstate(invalid="ignore"):
        mismatch = np.abs(matrix - matrix.swapaxes(-1, -2))
        return not (mismatch > 1e-6 * sds[..., None] * sds[..., None, :]).any()


def check_semidefinite(names: base.Names, found: Covariances, table: Table) -> None:
    variances = np.stack([found[frozenset([name])] for name in names], axis=-1)
    sds = np.sqrt(np.abs(variances)) + 1e-150
    correlation = np.eye(len(names)) * np.sign(variances)[..., None]
    for j, k in combinations(range(len(names)), 2):
        entry = found[frozenset([names[j], names[k]])] / sds[..., j] / sds[..., k]
        correlation[..., j, k] = correlation[..., k, j] = np.clip(entry, -2, 2)
    if (wrong := np.linalg.eigvalsh(correlation)[..., 0] < -1e-9).any():
        where = f" at {table.where(wrong)}" if wrong.ndim else ""
        raise InputError(
            f"cov of {names} isn't positive semi-definite{where}. Check that it holds variances, "
            "not sds, and that no correlation is beyond -1 or 1."
        )
