"""A file or standard input, with what the user has said of it; and what a reader gives back."""

import bz2
import gzip
import io
import lzma
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from fastme.exceptions import InputError

_DECOMPRESS = {".gz": gzip.decompress, ".bz2": bz2.decompress, ".xz": lzma.decompress}
_DAMAGE = (OSError, ValueError, EOFError, struct.error, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Source:
    """`path` is - for standard input. `codes` names columns to read without their labels.

    In those of `identifiers`, cells that are written differently stay different.
    """

    path: Path
    format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()
    codes: Sequence[str] = ()
    identifiers: Sequence[str] = ()

    def __str__(self) -> str:
        return "standard input" if str(self.path) == "-" else str(self.path)

    def open(self) -> tuple[BinaryIO, str]:
        """The uncompressed bytes, and the name that they would have, in lower case."""
        name, suffix = self.path.name.lower(), self.path.suffix.lower()
        with self.reading(zipfile.BadZipFile, RuntimeError):  # which a password gives
            if str(self.path) == "-":
                return io.BytesIO(sys.stdin.buffer.read()), name
            if suffix in _DECOMPRESS:
                content = _DECOMPRESS[suffix](self.path.read_bytes())
                return io.BytesIO(content), name.removesuffix(suffix)
            if suffix != ".zip":
                return self.path.open("rb"), name
            with zipfile.ZipFile(self.path) as archive:
                names = [n for n in archive.namelist() if not n.endswith("/") and "/._" not in n]
                if len(names) == 1:
                    return io.BytesIO(archive.read(names[0])), names[0].lower()
        raise InputError(f"{self} holds {len(names)} files. Unpack the one with the data.")

    def library(self, module: str) -> Any:
        try:
            return import_module(module)
        except ImportError:
            raise InputError(f"To read {self}, run: pip install {module.split('.')[0]}") from None

    @contextmanager
    def reading(self, *damage: type[Exception]) -> Iterator[None]:
        """For a library's call and nothing else. `damage` is what else it raises on a bad file."""
        damage += _DAMAGE
        try:
            yield
        except UnicodeError:
            raise InputError(
                f"The text in {self} isn't {self.encoding or 'UTF-8'}. Name its encoding: "
                "Windows programs use --encoding cp1252 and --encoding utf-16."
            ) from None
        except damage as error:
            reason = getattr(error, "strerror", None) or f"it is damaged or misnamed ({error})"
            raise InputError(f"Can't read {self}: {reason}.") from None


@dataclass(frozen=True)
class Cells:
    """The wanted columns as stored, indexed by row number, and what the file says of each."""

    frame: pd.DataFrame
    labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)  # from code to label
    units: Mapping[str, Any] = field(default_factory=dict)
    separator: str | None = None
    decimal: str | None = None  # the mark, if that is settled
