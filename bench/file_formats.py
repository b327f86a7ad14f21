"""Write one table in each format that the command reads, by that format's own library.

Each writer takes a frame of numbers with NaN for a gap, a path, and {column: {code: label}}. A
format that has no value labels gets the labels in the place of the codes.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat
import rdata
from astropy.table import MaskedColumn, Table

Labels = Mapping[str, Mapping[int, str]]


def as_text(frame: pd.DataFrame, labels: Labels) -> pd.DataFrame:
    return frame.assign(**{name: frame[name].map(of) for name, of in labels.items()})


def as_factors(frame: pd.DataFrame, labels: Labels) -> pd.DataFrame:
    kinds = {name: pd.CategoricalDtype(list(of.values())) for name, of in labels.items()}
    return as_text(frame, labels).astype(kinds)


def as_astropy(frame: pd.DataFrame, labels: Labels) -> Table:
    columns = {}
    for name, column in as_text(frame, labels).items():
        values = column if column.dtype.kind in "if" else np.array(column.fillna(""), str)
        columns[name] = MaskedColumn(values, mask=column.isna())
    return Table(columns)


def _pandas(method: str, **options: Any) -> Callable[[pd.DataFrame, Path, Labels], None]:
    return lambda frame, path, labels: getattr(as_text(frame, labels), method)(path, **options)


def _astropy(kind: str, frame: pd.DataFrame, path: Path, labels: Labels) -> None:
    as_astropy(frame, labels).write(path, format=kind, overwrite=True)


def _spss(frame: pd.DataFrame, path: Path, labels: Labels) -> None:
    compress = path.suffix == ".zsav"
    pyreadstat.write_sav(frame, path, variable_value_labels=dict(labels), compress=compress)


def _rds(frame: pd.DataFrame, path: Path, labels: Labels) -> None:
    """rdata can't write pandas' own type for text."""
    frame = as_factors(frame, labels)
    rdata.write_rds(path, frame.astype(dict.fromkeys(frame.select_dtypes("str"), object)))


WRITERS: dict[str, Callable[[pd.DataFrame, Path, Labels], Any]] = {
    "csv": _pandas("to_csv", index=False),
    "csv.gz": _pandas("to_csv", index=False),
    "txt": _pandas("to_csv", index=False, sep=" ", na_rep="NA"),
    "xlsx": _pandas("to_excel", index=False),
    "dta": lambda frame, path, labels: frame.to_stata(
        path, write_index=False, value_labels=labels, version=118
    ),
    "sav": _spss,
    "zsav": _spss,
    "xpt": lambda frame, path, labels: pyreadstat.write_xport(
        as_text(frame, labels), path, file_format_version=5
    ),
    "rds": _rds,
    "parquet": lambda frame, path, labels: as_factors(frame, labels).to_parquet(path),
    "feather": lambda frame, path, labels: as_factors(frame, labels).to_feather(path),
    "fits": partial(_astropy, "fits"),
    "vot": partial(_astropy, "votable"),
    "ipac": partial(_astropy, "ascii.ipac"),
    "mrt": partial(_astropy, "ascii.mrt"),
    "ecsv": partial(_astropy, "ascii.ecsv"),
}


def cohort(rows: int) -> tuple[pd.DataFrame, Labels]:
    """Blood pressure read once or twice, with gaps, and with yes coded before no."""
    rng = np.random.default_rng(0)
    z, x, first, second, noise = rng.normal(size=(5, rows))
    smokes = rng.random(rows) < 0.4
    eta = 0.8 * x + 0.3 * z + 0.5 * smokes
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) + 1,
            "died": np.where(rng.logistic(eta) > 0.5, 1, 2),
            "chol": 5 + eta + noise,
            "smokes": np.where(np.arange(rows) % 50 == 7, np.nan, 1.0 + smokes),
            "age": np.round(55 + 8 * z),
            "sbp1": 130 + 15 * x + 8 * first,
            "sbp2": np.where(rng.random(rows) < 0.5, 130 + 15 * x + 8 * second, np.nan),
        }
    )
    return frame.round(3), {"died": {1: "Yes", 2: "No"}, "smokes": {1: "No", 2: "Yes"}}
