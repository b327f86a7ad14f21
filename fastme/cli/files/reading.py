"""Choose a file's reader, and give its cells their meaning."""

import codecs
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import pandas as pd

from fastme.cli.files import arrow, astronomy, delimited, statistical, workbook
from fastme.cli.files.cells import interpret, read_signs
from fastme.cli.files.header import flagged_by
from fastme.cli.files.labels import with_labels
from fastme.cli.files.signs import Limits
from fastme.cli.files.source import Cells, Source
from fastme.cli.files.spare_rows import refuse_unlabelled_summary
from fastme.cli.parser import FORMATS
from fastme.data.table import UNITS
from fastme.exceptions import InputError, warn

READERS: dict[str, Callable[[BinaryIO, Source, Sequence[str]], Cells]] = {
    "text": delimited.read,
    "xlsx": workbook.read,
    "parquet": arrow.read_parquet,
    "feather": arrow.read_feather,
    "dta": statistical.read_stata,
    "sav": partial(statistical.read_spss_or_sas, "read_sav"),
    "xpt": statistical.read_transport,
    "sas7bdat": partial(statistical.read_spss_or_sas, "read_sas7bdat"),
    "rds": statistical.read_rds,
    "fits": astronomy.read_fits,
    "votable": astronomy.read_votable,
    **{name: partial(astronomy.read_ascii, name) for name in ("ipac", "mrt", "ecsv")},
}
WITH_SHEETS = ("xlsx", "fits", "votable")


def read_table(
    source: Source,
    wanted: Sequence[str],
    categorical: Collection[str] = (),
    signs: Mapping[str, str] | None = None,
) -> tuple[pd.DataFrame, dict[str, Limits]]:
    """The `wanted` columns, under those names, and the limits in those that have any.

    Only `categorical` ones may mix text and numbers. `signs` names a column's column of < and >.
    """
    signs = signs or {}
    needed = list(dict.fromkeys([*wanted, *signs.values()]))
    _check_options(source, wanted)
    file, name = source.open()
    with file:
        by_name = (kind for kind, endings in FORMATS.items() if name.endswith(endings))
        source = replace(source, format=source.format or next(by_name, None))
        if source.sheet is not None and source.format not in WITH_SHEETS:
            raise InputError("--sheet applies only to a workbook, a FITS file or a VOTable.")
        cells = READERS[source.format or "text"](file, source, needed)
    if cells.frame.empty:
        raise InputError(f"{source} has column names, but no rows of data.")
    for name, labels in cells.labels.items():
        is_declared = name in categorical or name not in wanted
        cells.frame[name] = with_labels(cells.frame[name], labels, source, is_declared)
    table, limits = interpret(replace(cells, frame=cells.frame[list(wanted)]), source, categorical)
    unasked = [(flagged_by(flag, wanted), flag) for flag in cells.frame if flag not in needed]
    for of, flag in [*signs.items(), *unasked]:
        found = read_signs(cells.frame[flag], source.missing, is_named=flag in needed, of=of)
        if found and of:
            limits[of] = limits[of].joined(found.sides, of) if of in limits else found
        elif found:
            warn(f"{found.first}. If it marks the limits of a variable X, pass --limits X={flag}.")
    refuse_unlabelled_summary(table)
    table.attrs[UNITS] = cells.units
    return table, limits


def _check_options(source: Source, wanted: Sequence[str]) -> None:
    for name in source.codes:
        if name not in wanted:
            raise InputError(f"--codes names {name!r}, which the model doesn't use. Leave it out.")
    try:
        codecs.encode("", source.encoding or "utf-8")
    except LookupError, TypeError:
        raise InputError(f"There is no encoding {source.encoding!r}. Try cp1252.") from None
