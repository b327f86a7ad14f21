"""Whether the flag that marks limits points the wrong way.

Upper limits are mostly where the outcome is low. Ones that lie above the measurements may only be
shallow, so the covariates must also tell their rows from the measured ones.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fastme.data.table import distinct
from fastme.exceptions import InputError
from fastme.numerics.evidence import VERY_CLEAR, deviate
from fastme.numerics.least_squares import triangular_factor

MOST_PAIRS = 0.6  # of a limit and a measurement, in which the limit is on the wrong side
FEWEST_ROWS = 5


def check_limits(
    y: np.ndarray, sides: np.ndarray, flags: dict[int, str | None], covariates: Sequence[np.ndarray]
) -> Iterator[str]:
    """Raise, or yield the warnings. `flags` names the column of each side; 1 is below."""
    for side, flag in flags.items():
        limits, measured = side * y[sides == side], np.sort(side * y[sides == 0])
        if min(len(limits), len(measured)) < FEWEST_ROWS:
            continue
        share = np.searchsorted(measured, limits, "right").mean() / len(measured)
        noise = math.sqrt((1 / len(limits) + 1 / len(measured)) / 12)  # Mann and Whitney's
        if share < max(MOST_PAIRS, 0.5 + VERY_CLEAR * noise):
            continue
        kind, place, other = (
            ("upper", "above", "greater_than") if side > 0 else ("lower", "below", "less_than")
        )
        message = (
            f"The flag {flag!r} seems to point the wrong way: its {len(limits):,} {kind} limits "
            f"lie {place} {share:.0%} of the measured values, on average. It must be 1 for a limit "
            f"and 0 for a measurement; if the outcome is {place} these limits, use {other}."
        )
        has_one_limit, has_one_measurement = (
            distinct(v, 1) is not None for v in (limits, measured)
        )
        if has_one_measurement and not has_one_limit:
            raise InputError(f"{message} Every other row has one value, as limits would.")
        if _are_told_apart(sides == side, np.flatnonzero(sides != -side), covariates):
            if has_one_limit and share == 1:
                raise InputError(message)
            yield message


def _are_told_apart(
    is_limit: np.ndarray, rows: np.ndarray, covariates: Sequence[np.ndarray]
) -> bool:
    """By the score test of the flag's regression on the covariates, the first of which is 1."""
    flag, count = triangular_factor([*covariates, is_limit], rows)[1:, -1], len(covariates) - 1
    if not 0 < count < len(flag):
        return False
    explained = flag[:count] @ flag[:count] / (flag @ flag)
    return deviate(len(rows) * explained / count, count) > VERY_CLEAR
