"""What the designs that state the size of an error share: reading it, checking it, saying it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastme.arguments import LARGEST
from fastme.data.measurement import Latent
from fastme.data.table import Table
from fastme.exceptions import InputError, RuledOutError
from fastme.numerics.evidence import CLEAR, WITHIN_ERROR, deviate
from fastme.numerics.least_squares import residual_root

CHECK_UNITS = "Check its units, and that it isn't a variance given as an sd or the other way round."
POWERS = {"var": 2, "cv": 0, "sd of the log": 0}  # of the variable's unit, in each kind of size


def read_variance(
    name: str, kind: str, size: Any, table: Table, needed: np.ndarray, sign: int = 1
) -> np.ndarray:
    """`kind` is the argument that gave `size`. Any but "var" is like an sd."""
    what = f"The error {kind} of {name!r}"
    if isinstance(size, str):
        what += f" (column {size!r})"
    values = sign * table.per_row(size, what, of=[name] * POWERS.get(kind, 1))
    values = complete(values, needed, table, what, LARGEST)
    if (wrong := (values < 0) & needed).any():
        where = f" at {table.where(wrong)}" if values.ndim else ""
        raise InputError(f"{what} is negative{where}. Give its size, or 0 for an exact value.")
    values = np.maximum(values, 0)  # catalogues write -99 beside a gap or a limit
    return np.asarray(values if kind == "var" else values**2)


def complete(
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


def check_spread(
    latent: Latent, variance: np.ndarray, z: list[np.ndarray], remedy: Callable[[float], str]
) -> Iterator[str]:
    """The measurements must vary, given z, by more than their error alone would make them.

    `remedy` is given how many times more they do.
    """
    w = latent.readings[0] - latent.centre
    rows = np.flatnonzero(~np.isnan(w) & (variance > 0))
    if (dof := len(rows) - len(z)) < 1:
        return
    weight = 1 / np.sqrt(np.where(variance > 0, variance, 1))
    columns = [column * weight for column in z] if variance.ndim else z
    ratio = float(np.sum(residual_root([w * weight], columns, rows) ** 2)) / dof
    given = " given the exact covariates" if len(z) > 1 else ""
    comparison = (
        f"The stated error variance of {latent.name!r} is {1 / max(ratio, 1e-300):.3g} times the "
        f"whole variance of its measurements{given}"
    )
    if deviate(ratio, dof) < -CLEAR:
        raise RuledOutError(f"{comparison}, which the data rule out. {remedy(ratio)}")
    has_exact_rows = len(rows) < np.count_nonzero(~np.isnan(w))
    if deviate(ratio, dof) < WITHIN_ERROR and not has_exact_rows:
        doubt = "it may be all noise, and its slope then rests on the priors"
        yield f"{comparison}: {doubt}. {remedy(ratio)}"


def size_in_words(variance: np.ndarray) -> str:
    low, high = np.sqrt([variance.min(), variance.max()])
    return f"sd {low:.3g}" if low == high else f"sd {low:.3g} to {high:.3g} by row"
