"""Turn a caller's numbers and arrays into plain ones, or say what is wrong with them."""

import sys
from collections.abc import Callable
from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastme.exceptions import InputError

LARGEST = 1e100  # squares and products of anything larger overflow


def number(
    name: str, value: object, wanted: str = "", holds: Callable[[float], bool] = isfinite
) -> float:
    """`value` as a finite float that satisfies `holds`, which `wanted` puts into words."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if is_real and isfinite(result := float(value)) and holds(result):  # type: ignore[arg-type]
        return result
    raise InputError(f"{name} must be {f'a finite number {wanted}'.strip()}, not {value!r}.")


def whole_number(name: str, value: object, least: int) -> int:
    """`value` as an int. A float such as 1e6 counts if it is whole."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) < 2**62:
        return int(value)
    raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def yes_or_no(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise InputError(f"{name} must be True or False, not {value!r}.")


def is_rate(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) <= 1


def real_array(name: str, values: Any) -> np.ndarray:
    """`values` as aligned float64, copied only if need be. Any kind of gap becomes NaN."""
    try:
        array = np.asarray(values := bare(values))
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype == object and "pandas" in sys.modules:  # whose NA is no number
            array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
        array = array.astype(np.float64, copy=not array.flags.aligned)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold real numbers: {error}.") from None
    if type(values) is not np.ndarray and isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, array)
    return array


def require(name: str, values: np.ndarray, holds: np.ndarray, rule: str) -> None:
    """Refuse `values` unless `holds` everywhere, naming the first entry at which it doesn't."""
    if not holds.all():
        index = np.unravel_index(holds.argmin(), holds.shape)
        value = np.broadcast_to(values, holds.shape)[index]
        place = f"[{', '.join(map(str, index))}]" if index else ""
        shown = "missing (NaN)" if np.isnan(value) else repr(float(value))
        raise InputError(f"{name}{place} is {shown}. It must be {rule}.")


def is_astropy(values: object) -> bool:
    return type(values).__module__.startswith("astropy.")


def bare(values: Any) -> Any:
    """Without its unit, and with a mask that NumPy knows. Anything but Astropy's is unchanged."""
    if not is_astropy(values):
        return values
    plain = np.asarray(getattr(values, "unmasked", values))
    return np.ma.array(plain, mask=values.mask) if hasattr(values, "mask") else plain
