"""The user's data, whatever holds it, as plain columns. The caller's copy is never changed."""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fastme.data.units import bare, convert, convert_spread, is_astropy, unit_of
from fastme.exceptions import InputError, suggest

# Floats with NaN for a gap, or a factor.
Column: TypeAlias = "np.ndarray | pd.Categorical"

LARGEST = 1e100  # squares and products of anything larger overflow
_TIMES = (datetime.date, datetime.time, datetime.timedelta, pd.Period)
UNITS = "fastme.units"  # in the attrs of a frame that the command has read
_LIMIT = re.compile(r"[<>≤≥]=? *([-+.]?\d.*|[LU]?LO[DQ]|M?DL)|B[DQ]L|BLO?[DQ]|[LU]?LO[DQ]", re.I)


class Table:
    """Some or all rows of a data frame, a dict of arrays or a structured array."""

    def __init__(self, data: Any, units: Mapping[str, Any] | None = None) -> None:
        """A column that has a unit is converted to its entry in `units`, if it has one."""
        data = from_fits(data) if type(data).__name__ == "FITS_rec" else data
        self.units = dict(units or {})  # of the columns read so far; None if one has none
        self.names = _column_names(data)
        if not self.names:
            raise InputError("The data have no columns. Check how they were read.")
        self.kept: np.ndarray | None = None  # positions in the data; None for all
        self.booleans: set[str] = set()  # the columns read so far that held False and True
        self._data = data
        self._index = data.index if isinstance(data, pd.DataFrame) else None
        self._whole: dict[str, Column] = {}  # as read, before any rows are left out

    def __len__(self) -> int:
        return self._whole_size if self.kept is None else len(self.kept)

    @property
    def labels(self) -> pd.Index:
        """The rows' labels in the frame's index, or else their positions."""
        if self._index is not None:
            return self._index if self.kept is None else self._index[self.kept]
        return pd.RangeIndex(len(self)) if self.kept is None else pd.Index(self.kept)

    def where(self, mask: np.ndarray) -> str:
        """Name the rows that `mask` marks, for a message."""
        return name_rows(self.labels, mask)

    def select(self, mask: np.ndarray) -> "Table":
        """The rows that `mask` marks, of a table that has all of its rows."""
        table = copy(self)
        table.kept = np.flatnonzero(mask)
        return table

    def column(self, name: str) -> Column:
        """The values may be the caller's own: copy them to change or keep them."""
        if name not in self._whole:
            self._whole[name] = self._read(name)
        column = self._whole[name] if self.kept is None else self._whole[name][self.kept]
        if isinstance(column, pd.Categorical):
            return _without_unused(column)
        self._check_size(name, column)
        return column

    def unit(self, name: str) -> Any:
        if name not in self.units and name in self.names:
            self.column(name)
        return self.units.get(name)

    def numbers(self, name: str, like: str | None = None) -> np.ndarray:
        """In the unit of the column `like`, if both have units."""
        column = self.column(name)
        if isinstance(column, np.ndarray):
            target = self.unit(like) if like else None
            return convert(column, self.unit(name), target, f"Column {name!r}")
        if column.categories.dtype.kind in "biuf":
            return np.asarray(column.astype(float))
        is_text = ~are_numerals(column.categories)[column.codes] & column.notna()
        found = f"{column[is_text][0]!r} at {self.where(is_text)}" if is_text.any() else "text"
        remedy = limit_advice(column.categories) or (
            "Correct it, or convert the column with pandas.to_numeric. If these are a file's value "
            "labels, the command's --codes reads the numbers under them."
        )
        raise InputError(f"Column {name!r} must hold numbers, but has {found}. {remedy}")

    def per_row(self, source: Any, what: str, of: Sequence[str] = ()) -> np.ndarray:
        """A column's name or an array as a value for each row; a number as a 0-d array.

        It comes in the unit of an sd of one variable in `of`, or of a covariance of two.
        """
        if isinstance(source, str):
            values, unit = self.numbers(source), self.unit(source)
        else:
            values, unit = self._from_array(source, what), unit_of(source)
        return convert_spread(values, unit, [self.unit(name) for name in of], what)

    def _from_array(self, source: Any, what: str) -> np.ndarray:
        try:
            values: np.ndarray = np.ma.asarray(bare(source), dtype=float).filled(np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} must be a column's name, a number or an array.") from error
        if values.ndim == 0:
            return values
        if values.shape != (self._whole_size,):
            raise InputError(
                f"{what} has shape {values.shape}, but the data have {self._whole_size:,} rows. "
                "Give one number, or one for each row."
            )
        self._check_index(what, source)
        return values if self.kept is None else values[self.kept]

    def gaps(self, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Where each column that has any is missing."""
        masks = {name: np.asarray(pd.isna(self.column(name))) for name in names}
        return {name: mask for name, mask in masks.items() if mask.any()}

    @property
    def _whole_size(self) -> int:
        if self._whole:
            return len(next(iter(self._whole.values())))
        return len(self._data[self.names[0]])

    def _read(self, name: str) -> Column:
        if name not in self.names:
            is_index = self._index is not None and name in self._index.names
            hint = "It is the index: use reset_index()." if is_index else suggest(name, self.names)
            raise InputError(f"The data have no column {name!r}. {hint}")
        if self.names.count(name) > 1:
            raise InputError(f"The data have two columns named {name!r}. Rename or drop one.")
        given = self._data[name]
        series = as_series(name, given)
        if self._whole and len(series) != self._whole_size:
            raise InputError(
                f"Column {name!r} has {len(series):,} values and {next(iter(self._whole))!r} has "
                f"{self._whole_size:,}. Give columns of equal length."
            )
        if isinstance(self._data, Mapping):
            self._check_index(f"Column {name!r}", given)
        if series.dtype.kind == "b":
            self.booleans.add(name)
        column = _as_column(name, series)
        is_frame = isinstance(self._data, pd.DataFrame)
        unit = self._data.attrs.get(UNITS, {}).get(name) if is_frame else unit_of(given)
        target = self.units.setdefault(name, unit)
        if isinstance(column, np.ndarray):
            return convert(_quiet(column), unit, target, f"Column {name!r}")
        return column

    def _check_index(self, what: str, values: object) -> None:
        """Rows are matched by position, where a pandas user would expect it to be by label."""
        if not isinstance(values, pd.Series):
            return
        if self._index is None:
            self._index = values.index
        elif not values.index.equals(self._index):
            raise InputError(
                f"{what} has a different index from the rest of the data, so its rows may not "
                "match. Put them in one DataFrame; or, if they are in order, use to_numpy()."
            )

    def _check_size(self, name: str, values: np.ndarray) -> None:
        largest = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
        if largest > LARGEST:
            is_vast = np.abs(values) > LARGEST
            raise InputError(
                f"Column {name!r} holds {values[is_vast][0]} at {self.where(is_vast)}. Replace "
                "infinite or vast values with NaN if they mean missing, or drop those rows."
            )
        if 0 < largest < 1 / LARGEST:
            raise InputError(f"Column {name!r} is all below {1 / LARGEST:g}. Change its units.")


def name_rows(labels: pd.Index, mask: np.ndarray) -> str:
    """The first row that `mask` marks, and a count of the others."""
    first, others = int(np.argmax(mask)), int(mask.sum()) - 1
    row = f"row {labels[first : first + 1].tolist()[0]}"
    return f"{row} and {others:,} more" if others else row


def limit_advice(cells: Iterable[object]) -> str:
    """What to do if any of the cells is a limit, such as <100; otherwise nothing."""
    limit = next((cell for cell in cells if _LIMIT.fullmatch(str(cell))), None)
    return (limit is not None) * (
        f"A limit such as {limit!r} is neither a number nor a gap: using it as either biases the "
        "slopes. For a Gaussian outcome, put the limit's value in the cell and 1 in a new column, "
        "and name that with --less-than or --greater-than, or in Gaussian(less_than=...). Limits "
        "on a covariate aren't supported."
    )


def are_numerals(levels: pd.Index) -> np.ndarray:
    return np.asarray(pd.notna(pd.to_numeric(levels.astype(object), errors="coerce")))


def distinct(values: np.ndarray, most: int) -> np.ndarray | None:
    """The sorted values, NaN aside, if there are at most `most`. Quick when there are many."""
    for part in (values[: 4 * most + 32], values):
        found = np.unique(part[~np.isnan(part)])
        if len(found) > most:
            return None
    return found


def from_fits(records: Any) -> Any:
    """FITS records keep their units and null values apart from their columns."""
    from astropy.io.fits import BinTableHDU
    from astropy.table import Table as AstropyTable

    table = AstropyTable.read(BinTableHDU(records), unit_parse_strict="silent")
    for name in table.colnames:
        if table[name].dtype == bool and (stored := np.asarray(records)[name]).dtype == np.int8:
            table[name] = np.ma.array(table[name], mask=stored == 0)  # neither T nor F
    return table


def _column_names(data: Any) -> list[Any]:
    if isinstance(data, Mapping):
        return list(data)
    if hasattr(type(data), "column_names"):  # Arrow
        return list(data.column_names)
    if hasattr(data, "shape") and hasattr(data, "columns"):
        return list(data.columns)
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
    library = type(values).__module__.partition(".")[0]
    if library == "polars" and type(values.dtype).__name__ == "Enum":
        levels = list(values.dtype.categories)
        return pd.Series(pd.Categorical(values.to_list(), levels, ordered=True))
    if library == "polars":
        values = values.to_numpy()
    if library == "pyarrow":
        return values.to_pandas()
    if not isinstance(values, list | tuple) and np.ndim(values) != 1:
        raise InputError(
            f"Column {name!r} has shape {np.shape(values)}. Make it a one-dimensional array."
        )
    if isinstance(values, np.ndarray) and not values.dtype.isnative:  # as from a FITS file
        values = values.astype(values.dtype.newbyteorder("="))
    return pd.Series(values, copy=False)


def _as_column(name: str, series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.copy()
    if series.dtype.kind in "mMc":
        raise _not_plain(name, series.dtype)
    if series.dtype.kind not in "biuf":
        return _from_objects(name, series)
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy(dtype=float)
    return series.to_numpy(dtype=float, na_value=np.nan)


def _quiet(values: np.ndarray) -> np.ndarray:
    """R stores NA as a signalling NaN, with which all arithmetic warns."""
    gaps = np.isnan(values)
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
    labels = [_label(value) for value in values]
    levels = sorted(set(labels) - {""})
    places = {level: place for place, level in enumerate(levels)}
    recoded = np.array([*(places.get(label, -1) for label in labels), -1])
    return pd.Categorical.from_codes(recoded[codes], levels, validate=False)


def _label(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def _without_unused(factor: pd.Categorical) -> pd.Categorical:
    """Counting is far quicker than pandas' own search, which sorts the rows."""
    counts = np.bincount(factor.codes + 1, minlength=len(factor.categories) + 1)
    return factor if counts[1:].all() else factor.remove_unused_categories()


def holds_lists(name: str) -> InputError:
    return InputError(f"Column {name!r} holds lists or the like. Give one value a row.")


def _not_plain(name: str, kind: object) -> InputError:
    return InputError(
        f"Column {name!r} holds {kind} values. Convert it to plain numbers, such as years since "
        "a fixed date, or to text for a factor."
    )
