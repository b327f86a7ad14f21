"""FITS, VOTable, IPAC, ECSV and the journals' machine-readable tables, with their units."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import pandas as pd

from fastme.cli.files.delimited import decode
from fastme.cli.files.header import Header, file_names, header_among_sheets, numbered
from fastme.cli.files.source import Cells, Source
from fastme.data.containers import as_series, from_fits
from fastme.data.units import unit_of
from fastme.exceptions import InputError


def read_fits(file: BinaryIO, source: Source, wanted: Sequence[str]) -> Cells:
    fits = source.library("astropy.io.fits")
    with _reading(source, fits.VerifyError):
        parts = [p for p in fits.open(file, character_as_bytes=True) if hasattr(p, "columns")]
        columns = [[str(name) for name in part.columns.names] for part in parts]
    chosen = parts[_choose(source, [part.name for part in parts], columns, wanted)]
    with _reading(source, fits.VerifyError):
        table = from_fits(chosen)
    return _cells(table, wanted)


def read_votable(file: BinaryIO, source: Source, wanted: Sequence[str]) -> Cells:
    votable = source.library("astropy.io.votable")
    with _reading(source):
        parts = list(votable.parse(file).iter_tables())
        tables = [part.to_table(use_names_over_ids=True) for part in parts]
    names = [part.name or part.ID for part in parts]
    return _cells(tables[_choose(source, names, [t.colnames for t in tables], wanted)], wanted)


def read_ascii(kind: str, file: BinaryIO, source: Source, wanted: Sequence[str]) -> Cells:
    reader, lines = source.library("astropy.io.ascii"), decode(file, source).splitlines()
    with _reading(source):
        table = reader.read(lines, format=kind, guess=False)
    return _cells(table, wanted)


@contextmanager
def _reading(source: Source, *damage: type[Exception]) -> Iterator[None]:
    """Astropy warns of each departure from a standard, in columns that we don't use too."""
    with source.reading(KeyError, IndexError, TypeError, *damage), warnings.catch_warnings():
        warnings.simplefilter("ignore", source.library("astropy.utils.exceptions").AstropyWarning)
        yield


def _choose(source: Source, names: list[str], columns: list[Any], wanted: Sequence[str]) -> int:
    """Tables that have no name of their own go by their number."""
    if not names:
        raise InputError(f"{source} holds no table. Give a catalogue, not an image.")
    names = [n if n and names.count(n) == 1 else str(i) for i, n in enumerate(names, 1)]
    sheets = {name: [Header(cells, 0, name)] for name, cells in zip(names, columns, strict=True)}
    return names.index(header_among_sheets(sheets, source.sheet, wanted).source)


def _cells(table: Any, wanted: Sequence[str]) -> Cells:
    names = file_names(table.colnames, wanted)
    names = {name: s for name, s in names.items() if name in wanted or table[s].ndim == 1}
    frame = pd.DataFrame({stored: as_series(stored, table[stored]) for stored in names.values()})
    return Cells(numbered(frame, names), units={n: unit_of(table[s]) for n, s in names.items()})
