"""The user's data, whatever holds it, as plain columns. The caller's copy is never changed."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import LARGEST, real_array
from fastme.data.containers import Column, as_column, as_series, column_names, from_fits
from fastme.data.spoilt import limit_advice
from fastme.data.units import convert, convert_spread, unit_of
from fastme.exceptions import InputError, suggest

UNITS = "fastme.units"  # in the attrs of a frame that the command has read


class Table:
    """Some or all rows of a data frame, a dict of arrays or a structured array."""

    def __init__(self, data: Any, units: Mapping[str, Any] | None = None) -> None:
        """A column that has a unit is converted to its entry in `units`, if it has one."""
        data = from_fits(data) if type(data).__name__ == "FITS_rec" else data
        self.units = dict(units or {})  # of the columns read so far; None if one has none
        self.names = column_names(data)
        if not self.names:
            raise InputError("The data have no columns. Check how they were read.")
        self.kept: np.ndarray | None = None  # positions in the data; None for all
        self.booleans: set[str] = set()  # the columns read so far that held False and True
        self.optional: set[str] = set()  # if absent, these are missing on every row
        self.container = data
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

    def select(self, mask: np.ndarray) -> Table:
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

    def identifiers(self, name: str) -> Column:
        """Labels, of which whole numbers stay exact however long they are."""
        column = self.column(name)
        if isinstance(column, pd.Categorical) or not (column % 1 == 0).all():
            return column
        series = as_series(name, self.container[name])
        if np.abs(column).max() < 2**53:
            return column.astype(np.int64)
        if series.dtype.kind == "f":
            raise InputError(
                f"The numbers in {name!r} are too long to be told apart once read as decimals. "
                "Read that column as text."
            )
        return (series if self.kept is None else series.iloc[self.kept]).to_numpy()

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
        values = real_array(what, source)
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
        return len(self.container[self.names[0]])

    def _read(self, name: str) -> Column:
        if name not in self.names:
            if name in self.optional:
                return np.full(len(self), np.nan)
            is_index = self._index is not None and name in self._index.names
            hint = "It is the index: use reset_index()." if is_index else suggest(name, self.names)
            raise InputError(f"The data have no column {name!r}. {hint}")
        if self.names.count(name) > 1:
            raise InputError(f"The data have two columns named {name!r}. Rename or drop one.")
        given = self.container[name]
        series = as_series(name, given)
        if self._whole and len(series) != self._whole_size:
            raise InputError(
                f"Column {name!r} has {len(series):,} values and {next(iter(self._whole))!r} has "
                f"{self._whole_size:,}. Give columns of equal length."
            )
        if isinstance(self.container, Mapping):
            self._check_index(f"Column {name!r}", given)
        if series.dtype.kind == "b":
            self.booleans.add(name)
        column = as_column(name, series)
        is_frame = isinstance(self.container, pd.DataFrame)
        unit = self.container.attrs.get(UNITS, {}).get(name) if is_frame else unit_of(given)
        target = self.units.setdefault(name, unit)
        if isinstance(column, np.ndarray):
            return convert(column, unit, target, f"Column {name!r}")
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


def are_numerals(levels: pd.Index) -> np.ndarray:
    return np.asarray(pd.notna(pd.to_numeric(levels.astype(object), errors="coerce")))


def distinct(values: np.ndarray, most: int) -> np.ndarray | None:
    """The sorted values, NaN aside, if there are at most `most`. Quick when there are many."""
    for part in (values[: 4 * most + 32], values):
        found = np.unique(part[~np.isnan(part)])
        if len(found) > most:
            return None
    return found


def _without_unused(factor: pd.Categorical) -> pd.Categorical:
    """Counting is far quicker than pandas' own search, which sorts the rows."""
    counts = np.bincount(factor.codes + 1, minlength=len(factor.categories) + 1)
    return factor if counts[1:].all() else factor.remove_unused_categories()


def combine(keys: Iterable[np.ndarray]) -> np.ndarray:
    """Codes from 0 up, equal where every key is equal."""
    codes = None
    for key in keys:
        more, values = pd.factorize(key, use_na_sentinel=False)
        if codes is None:
            codes = more
        elif len(values) > 1:
            codes = pd.factorize(codes * len(values) + more)[0]
    assert codes is not None
    return codes
