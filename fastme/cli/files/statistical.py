"""The files of Stata, SPSS, SAS and R, with their value labels."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from fastme.cli.files.header import file_names, numbered
from fastme.cli.files.source import Cells, Source
from fastme.data.containers import holds_lists
from fastme.exceptions import InputError

_STATA_DATES = ("%tc", "%tC", "%td", "%tw", "%tm", "%tq", "%th", "%d")  # a %ty year is a number


def read_stata(file: BinaryIO, source: Source, wanted: Sequence[str]) -> Cells:
    """By pandas, which is forty times as fast as pyreadstat."""
    with source.reading(KeyError, IndexError, OverflowError):
        reader = pd.read_stata(file, convert_dates=False, convert_categoricals=False, iterator=True)
        stored = list(reader.variable_labels())
    names = file_names(stored, wanted)
    # pandas has no public way to a column's labels and format, short of applying them.
    sets, formats = (
        dict(zip(stored, of, strict=True)) for of in (reader._lbllist, reader._fmtlist)
    )
    with source.reading(KeyError, IndexError, OverflowError):
        frame, labels = reader.read(columns=list(names.values())), reader.value_labels()
    for name in map(names.__getitem__, wanted):
        if formats[name].replace("-", "", 1).startswith(_STATA_DATES):
            raise _holds_dates(name)
    return Cells(numbered(frame, names), {n: labels.get(sets[s], {}) for n, s in names.items()})


def read_spss_or_sas(function: str, file: BinaryIO, source: Source, wanted: Sequence[str]) -> Cells:
    """pyreadstat makes gaps of the codes that the file declares as missing."""
    library = source.library("pyreadstat")
    read = partial(getattr(library, function), file, encoding=source.encoding)
    damage = library.ReadstatError, library.PyreadstatError
    with source.reading(*damage):
        about = read(metadataonly=True)[1]
    names = file_names(about.column_names, wanted)
    with source.reading(*damage):
        file.seek(0)
        frame, about = read(usecols=list(names.values()))
    labels = about.variable_value_labels
    return Cells(numbered(frame, names), {n: labels.get(s, {}) for n, s in names.items()})


def read_transport(file: BinaryIO, source: Source, wanted: Sequence[str]) -> Cells:
    """The format states no number of rows, but it comes in blocks of 80 bytes."""
    if file.seek(0, io.SEEK_END) % 80:
        raise InputError(f"Can't read {source}: it is cut short, damaged or misnamed.")
    file.seek(0)
    return read_spss_or_sas("read_xport", file, source, wanted)


@dataclass(frozen=True)
class _Vector:
    """One of a class that rdata leaves to us."""

    values: Any
    attributes: Mapping[str, Any]


def read_rds(file: BinaryIO, source: Source, wanted: Sequence[str]) -> Cells:
    rdata = source.library("rdata")
    kept = dict.fromkeys(
        ("data.frame", "factor", "ordered", "haven_labelled", "Date", "POSIXct"), _Vector
    )
    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, **kept}
    damage = NotImplementedError, AssertionError, IndexError, TypeError, RuntimeError
    with source.reading(*damage), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of each class that it takes for its parent
        found = rdata.read_rds(file, constructor_dict=classes, default_encoding=source.encoding)
    if not (isinstance(found, _Vector) and "data.frame" in found.attributes["class"]):
        raise InputError(f"{source} holds no data frame. In R, save as.data.frame() of the data.")
    names = file_names(found.values, wanted)
    read = {}
    for name, stored in list(names.items()):
        try:
            read[stored] = _r_column(stored, found.values[stored])
        except InputError:
            if name in wanted:
                raise
            del names[name]  # dates or lists, and so no flag after all
    frame = pd.DataFrame({stored: values for stored, (values, _) in read.items()})
    return Cells(numbered(frame, names), {name: read[stored][1] for name, stored in names.items()})


def _r_column(name: str, vector: Any) -> tuple[pd.Series, dict[Any, str]]:
    """The values and their labels, which haven keeps of what it read from the other programs."""
    values, about = (
        (vector.values, vector.attributes) if isinstance(vector, _Vector) else (vector, {})
    )
    classes = set(about.get("class", ()))
    if classes & {"Date", "POSIXct"}:
        raise _holds_dates(name)
    if "factor" in classes:  # whose levels may include NA
        factor = pd.Categorical(pd.Series(about["levels"]), pd.Series(about["levels"]).dropna())
        factor = factor.take(np.ma.filled(values, 0) - 1, allow_fill=True)
        return pd.Series(factor.as_ordered() if "ordered" in classes else factor), {}
    if not hasattr(values, "shape") or values.shape[1:] not in ((), (1,)):
        raise holds_lists(name)
    column = pd.Series(np.asanyarray(values).reshape(-1))  # scale() gives a matrix of one column
    is_gap = column.isin(np.asarray(about.get("na_values", [])))
    if "na_range" in about:
        is_gap |= column.between(*np.asarray(about["na_range"]))
    labels = {}
    if hasattr(named := about.get("labels", ()), "coords"):  # rdata keeps no names of text
        labels = dict(
            zip(named.values.tolist(), named.coords["dim_0"].values.tolist(), strict=True)
        )
    return column.mask(is_gap), labels


def _holds_dates(name: str) -> InputError:
    return InputError(
        f"Column {name!r} holds dates. Convert it to plain numbers, such as years of age."
    )
