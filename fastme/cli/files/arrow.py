"""Parquet and Feather."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO

import pandas as pd

from fastme.cli.files.header import file_names, numbered
from fastme.cli.files.source import Cells, Source


def read_parquet(file: BinaryIO, source: Source, wanted: Sequence[str]) -> Cells:
    parquet = source.library("pyarrow.parquet")
    with _reading(source):
        stored = parquet.read_schema(file).names
    names = file_names(stored, wanted)
    with _reading(source):
        frame = pd.read_parquet(file, columns=list(names.values()))
    return Cells(numbered(_with_index(frame), names))


def read_feather(file: BinaryIO, source: Source, wanted: Sequence[str]) -> Cells:
    with _reading(source):
        frame = pd.read_feather(file)
    frame = _with_index(frame)
    return Cells(numbered(frame, file_names(frame, wanted)))


def _reading(source: Source) -> AbstractContextManager[None]:
    return source.reading(source.library("pyarrow").ArrowException, KeyError)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas makes the index again of the columns that it stored it as."""
    return frame.reset_index([name for name in frame.index.names if name and name not in frame])
