"""Whatever holds the user's data, or one column of it, as floats or a factor."""

import datetime
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd

from fastme.arguments import bare, is_astropy
from fastme.exceptions import InputError

type Column = np.ndarray | pd.Categorical  # floats have NaN for a gap
_TIMES = (datetime.date, datetime.time, datetime.timedelta, pd.Period)


def from_fits(part: Any) -> Any:
    """A FITS table, or its records, which keep units and null values apart from the columns."""
    from astropy.io.fits import BinTableHDU
    from astropy.table import Table as AstropyTable

    part = BinTableHDU(part) if isinstance(part, np.ndarray) else part
    table = AstropyTable.read(part, unit_parse_strict="silent")
    for name in table.colnames:
        if table[name].dtype == bool and (stored := np.asarray(part.data)[name]).dtype == np.int8:
            table[name] = np.ma.array(table[name], mask=stored == 0)  # neither T nor F
    return table


def column_names(data: Any) -> list[Any]:
    if isinstance(data, Mapping | pd.DataFrame):
        return list(data)
    if isinstance(frame := nw.from_native(data, eager_only=True, pass_through=True), nw.DataFrame):
        return frame.columns
    if fields := getattr(getattr(data, "dtype", None), "names", None):  # NumPy and Astropy
        return list(fields)
    raise InputError(
        f"data must be a pandas or polars DataFrame, or a dict of arrays, not "
        f"{type(data).__name__}. Read, collect or convert it first."
    )


def as_series(name: str, values: Any) -> pd.Series:
    if isinstance(values, pd.Series):
        return values
    if is_astropy(values) and not isinstance(values, np.ndarray):
        raise _not_plain(name, type(values).__name__)
    values = bare(values)
    if isinstance(series := nw.from_native(values, series_only=True, pass_through=True), nw.Series):
        if series.dtype == nw.Enum:
            levels = series.cat.get_categories().to_list()
            return pd.Series(pd.Categorical(series.to_list(), levels, ordered=True))
        # polars would need pyarrow to go straight to pandas.
        values = series.to_numpy() if series.implementation.is_polars() else series.to_pandas()
    if not isinstance(values, list | tuple) and np.ndim(values) != 1:
        raise InputError(
            f"Column {name!r} has shape {np.shape(values)}. Make it a one-dimensional array."
        )
    if isinstance(values, np.ndarray) and not values.dtype.isnative:  # as from a FITS file
        values = values.astype(values.dtype.newbyteorder("="))
    return pd.Series(values, copy=False)


def as_column(name: str, series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.copy()
    if series.dtype.kind in "mMc":
        raise _not_plain(name, series.dtype)
    if series.dtype.kind not in "biuf":
        return _from_objects(name, series)
    is_plain = isinstance(series.dtype, np.dtype)
    values = series.to_numpy(float) if is_plain else series.to_numpy(float, na_value=np.nan)
    gaps = np.isnan(values)  # R stores NA as a signalling NaN, with which all arithmetic warns
    return np.where(gaps, np.nan, values) if gaps.any() else values


def _from_objects(name: str, series: pd.Series) -> Column:
    """Numbers if every value is one; otherwise a factor, with blank text as a gap."""
    try:
        codes, found = pd.factorize(series)  # a gap has the code -1, so it picks a last entry
    except (TypeError, NotImplementedError) as error:
        raise holds_lists(name) from error
    values = found.tolist()
    if all(isinstance(value, Real | Decimal | np.bool_) for value in values):
        return np.array([*values, np.nan], dtype=float)[codes]
    if isinstance(values[0], _TIMES):
        raise _not_plain(name, type(values[0]).__name__)
    labels = [as_label(value) for value in values]
    levels = sorted(set(labels) - {""})
    places = {level: place for place, level in enumerate(levels)}
    recoded = np.array([*(places.get(label, -1) for label in labels), -1])
    return pd.Categorical.from_codes(recoded[codes], levels, validate=False)


def as_label(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def holds_lists(name: str) -> InputError:
    return InputError(f"Column {name!r} holds lists or the like. Give one value a row.")


def _not_plain(name: str, kind: object) -> InputError:
    return InputError(
        f"Column {name!r} holds {kind} values. Convert it to plain numbers, such as years since "
        "a fixed date, or to text for a factor."
    )
