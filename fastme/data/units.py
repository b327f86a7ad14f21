"""Astropy's columns and quantities: conversions between their units."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastme.arguments import is_astropy
from fastme.exceptions import InputError, warn


def unit_of(values: Any) -> Any:
    """None for plain numbers, and for a unit that says nothing."""
    unit = getattr(values, "unit", None) if is_astropy(values) else None
    return unit if unit is not None and str(unit) else None


def convert(values: np.ndarray, unit: Any, target: Any, what: str) -> np.ndarray:
    """`values` in the `target` unit. If either has none, they are taken to agree."""
    if unit is None or target is None or unit == target or not _are_known([unit, target], what):
        return values
    if not unit.is_equivalent(target):
        raise InputError(
            f"{what} is in {unit}, which can't be converted to {target}. Check that it is the "
            "right column, or convert it yourself and remove its unit."
        )
    return np.asarray(unit.to(target, values))


def convert_spread(values: np.ndarray, unit: Any, of: Sequence[Any], what: str) -> np.ndarray:
    """An sd, in the unit of the one variable in `of`; or a covariance, in the product of two."""
    if any(other is None for other in (unit, *of)) or list(of) in ([], [unit]):
        return values
    if not _are_known([unit, *of], what):
        return values
    first, *others = (_of_differences(other) for other in of)
    return convert(values, _of_differences(unit), math.prod(others, start=first), what)


def _of_differences(unit: Any) -> Any:
    """Two values in dex(cm / s2) differ by so many dex, and two in mag(AB) by so many mag."""
    return getattr(unit, "function_unit", unit)


def _are_known(units: list[Any], what: str) -> bool:
    from astropy.units import UnrecognizedUnit

    for unit in units:
        if isinstance(unit, UnrecognizedUnit):
            warn(
                f"{what} is in {units[0]}, and is taken to be in {units[1]} as it stands, since "
                f"Astropy doesn't know the unit {unit}. If they differ, convert it first."
            )
            return False
    return True
