"""The formula's functions that place knots or cuts. They keep those for later evaluations."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import basis_spline
from formulaic.utils.stateful_transforms import stateful_transform

from fastme.exceptions import InputError
from fastme.numerics.least_squares import CHUNK

MOST_PIECES = 30
END_KNOTS = 0.05, 0.95  # quantiles
NUDGE = 1e-6  # of a spline's range, to find its slope at an end


@stateful_transform
def ns(
    x: Any, df: int | None = None, knots: Sequence[float] | None = None, _state: Any = None
) -> Any:
    """A natural cubic spline. Column k is 1 at knot k and 0 at the others; knot 0 has none."""
    x = np.asarray(x, dtype=float)
    if "knots" not in _state:
        _state["knots"] = _knots(x, df, knots)
    at = np.array(_state["knots"])
    unit = (at - at[0]) / np.ptp(at)
    weights = np.linalg.inv(_truncated_powers(unit, unit))[1:]
    found = np.empty((len(weights), len(x)))
    for start in range(0, len(x), CHUNK):
        part = slice(start, start + CHUNK)
        found[:, part] = weights @ _truncated_powers((x[part] - at[0]) / np.ptp(at), unit)
    return dict(enumerate(found, 1))


@stateful_transform
def bs(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
    """Formulaic's B-spline, but straight beyond its bounds, where true values may lie."""
    x = np.asarray(x, dtype=float)
    if "extrapolation" in options or "knots" not in _state:
        return basis_spline(x, *args, _state=_state, **{"extrapolation": "extend"} | options)
    low, high = _state["lower_bound"], _state["upper_bound"]
    within, step = np.clip(x, low, high), NUDGE * (high - low)
    found = basis_spline(within, *args, _state=_state, **options)
    ends = basis_spline([low, low + step, high - step, high], *args, _state=_state, **options)
    for key, (a, b, c, d) in ends.items():
        found[key] += (x - within) * np.where(x < low, b - a, d - c) / step
    return found


@stateful_transform
def groups(x: Any, count: int = 4, _state: Any = None) -> pd.Categorical:
    """A factor of equal-sized groups, numbered from 1. A value at a cut is in the lower one."""
    x = np.asarray(x, dtype=float)
    if "cuts" not in _state:
        _check_count("groups", "a number of groups", count, 2)
        shares = np.arange(1, count + 1) / count
        _state["cuts"] = _distinct(f"groups(..., {count})", x, shares)[:-1]
    return pd.Categorical.from_codes(np.searchsorted(_state["cuts"], x), range(1, count + 1))


def _knots(x: np.ndarray, df: int | None, knots: Sequence[float] | None) -> list[float]:
    if (df is None) == (knots is None):
        raise InputError("ns takes either df=, as in ns(x, df=4), or knots= with both end knots.")
    if df is not None:
        _check_count("ns", "df", df, 2)
        return _distinct(f"ns(..., df={df})", x, np.linspace(*END_KNOTS, df + 1))
    given = np.unique(np.asarray(knots, dtype=float))
    if not (3 <= len(given) <= MOST_PIECES + 1 and np.isfinite(given).all()):
        raise InputError(
            f"ns takes from 3 to {MOST_PIECES + 1} different knots, both end knots among them, "
            f"not {knots!r}."
        )
    return given.tolist()


def _check_count(function: str, what: str, count: object, least: int) -> None:
    if not (isinstance(count, Integral) and least <= int(count) <= MOST_PIECES):
        raise InputError(f"{function} takes {what} from {least} to {MOST_PIECES}, not {count!r}.")


def _distinct(call: str, x: np.ndarray, shares: np.ndarray) -> list[float]:
    found = np.quantile(x[np.isfinite(x)], shares) if np.isfinite(x).any() else shares
    if not (np.diff(found) > 0).all():
        raise InputError(
            f"So many values are tied that two quantiles of {call} coincide. Ask for fewer; or "
            "choose the places yourself, as in ns(x, knots=[1, 2, 5]) or I(x > 2)."
        )
    return found.tolist()


def _truncated_powers(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(function, x): a basis of the natural splines on knots that run from 0 to 1."""
    within, last = np.minimum(x, 1), knots[-2]

    def bend(knot: float) -> np.ndarray:
        beyond = np.maximum(within - knot, 0)
        return beyond * beyond * (beyond + 3 * (x - within)) / (1 - knot)

    straightener = bend(last)
    return np.array([np.ones(len(x)), x, *(bend(knot) - straightener for knot in knots[:-2])])
