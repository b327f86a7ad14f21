"""Turn error bars, in any of the forms that `Known` takes, into checked covariances."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import LARGEST, real_array
from fastme.data.table import Table
from fastme.data.units import unit_of
from fastme.errors.base import Known
from fastme.exceptions import InputError

# From a pair of variables, in either order, to the covariance of their errors: an array with a
# value for each row, or a 0-d one for all.
Covariances = dict[frozenset[str], np.ndarray]


def read_known(
    names: tuple[str, ...], design: Known, table: Table, needed: dict[str, np.ndarray]
) -> Covariances:
    """`needed` marks, for each variable, the rows that can't do without an error bar."""
    if design.cov is not None:
        found = _from_matrix(names, design.cov, table)
    else:
        kind, sizes = ("sd", design.sd) if design.var is None else ("var", design.var)
        found = {
            frozenset([name]): read_variance(name, kind, size, table, needed[name])
            for name, size in zip(names, _one_each(names, kind, sizes), strict=True)
        }
        if design.corr is None:
            return found
        found[frozenset(names)] = _from_correlation(names, design.corr, table, found)
    for pair, values in found.items():
        rows = np.logical_and.reduce([needed[name] for name in pair])
        what = f"The error covariance of {' and '.join(map(repr, sorted(pair)))}"
        found[pair] = _complete(values, rows, table, what, LARGEST**2)
    if design.cov is not None:
        _check_semidefinite(names, found, table)
    return found


def read_variance(name: str, kind: str, size: Any, table: Table, needed: np.ndarray) -> np.ndarray:
    """`size` is an "sd" or a "var"."""
    what = f"The error {kind} of {name!r}"
    if isinstance(size, str):
        what += f" (column {size!r})"
    values = table.per_row(size, what, of=[name] * (1 if kind == "sd" else 2))
    values = _complete(values, needed, table, what, LARGEST)
    if (wrong := (values < 0) & needed).any():
        where = f" at {table.where(wrong)}" if values.ndim else ""
        raise InputError(f"{what} is negative{where}. Give its size, or 0 for an exact value.")
    values = np.maximum(values, 0)  # catalogues write -99 beside a gap or a limit
    return np.asarray(values**2 if kind == "sd" else values)


def _one_each(names: tuple[str, ...], kind: str, sizes: Any) -> Sequence[Any]:
    if len(names) == 1:
        return sizes if isinstance(sizes, tuple) and len(sizes) == 1 else [sizes]
    if isinstance(sizes, np.ndarray) and sizes.shape == (len(names),):
        return list(sizes)
    if not (isinstance(sizes, tuple | list) and len(sizes) == len(names)):
        raise InputError(f"For {names}, {kind}= must be a tuple with an entry for each.")
    return sizes


def _complete(
    values: np.ndarray, needed: np.ndarray, table: Table, what: str, largest: float
) -> np.ndarray:
    """Refuse gaps on the rows that need a value, and put 0 in the others."""
    gaps = ~(np.abs(values) <= largest)
    if (wrong := gaps & needed).any():
        where = f" at {table.where(wrong)}, where there is a measurement" if values.ndim else ""
        raise InputError(
            f"{what} is missing or infinite{where}. Fill it in (0 means exact), or drop those rows."
        )
    return np.where(gaps, 0.0, values)


def _from_correlation(
    names: tuple[str, ...], corr: Any, table: Table, found: Covariances
) -> np.ndarray:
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


def _from_matrix(names: tuple[str, ...], cov: Any, table: Table) -> Covariances:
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
    return {
        frozenset([names[j], names[k]]): table.per_row(
            entries[..., j, k], what, (names[j], names[k])
        )
        for j in range(q)
        for k in range(j + 1)
    }


def _is_symmetric(matrix: np.ndarray) -> bool:
    """To within rounding, on the scale of a correlation."""
    sds = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
    with np.errstate(invalid="ignore"):
        mismatch = np.abs(matrix - matrix.swapaxes(-1, -2))
        return not (mismatch > 1e-6 * sds[..., None] * sds[..., None, :]).any()


def _check_semidefinite(names: tuple[str, ...], found: Covariances, table: Table) -> None:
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
