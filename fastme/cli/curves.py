"""--curve: the values asked for, and the tables of `fit.curve` as text and for JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fastme.cli.model import assignments, is_bare, number, unquote
from fastme.data.formula import Formula
from fastme.exceptions import InputError, suggest


def places_from(texts: Sequence[str], formula: Formula, data: pd.DataFrame) -> dict[str, Any]:
    """Each variable's `at`, checked before any time is spent on the fit."""
    asked: dict[str, Any] = {}
    for text in texts:
        one = {unquote(text): None} if is_bare(text) else assignments("curve", [text], "X=V1,V2")
        if twice := asked.keys() & one:
            raise InputError(f"--curve is given twice for {min(twice)!r}. List its values in one.")
        asked |= one
    for name, values in asked.items():
        if name not in formula.covariates:
            hint = suggest(name, formula.covariates)
            raise InputError(f"--curve names {name!r}, which is no covariate. {hint}")
        if values and name in data and isinstance(data[name].dtype, pd.CategoricalDtype):
            asked[name] = [_level(unquote(value), data[name]) for value in values]
        elif values:
            asked[name] = [number("curve", value) for value in values]
    return asked


def _level(text: str, column: pd.Series) -> Any:
    levels = {str(level): level for level in column.cat.categories}
    if text not in levels:
        raise InputError(f"--curve: {column.name!r} has no level {text!r}. {suggest(text, levels)}")
    return levels[text]


def as_text(name: str, curve: pd.DataFrame, exp: bool) -> str:
    shown = curve.rename(index=_spelt).reset_index(allow_duplicates=True)
    return (
        f"Curve{', exponentiated,' * exp} against {name} = {_spelt(curve.attrs['reference'])}, "
        f"with {100 * curve.attrs['level']:g}% intervals\n"
        + shown.to_string(index=False, float_format="{:.4g}".format, na_rep="-")
    )


def as_records(curves: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    return {
        name: {
            "reference": curve.attrs["reference"],
            "rows": curve.reset_index(names="at").to_dict("records"),
        }
        for name, curve in curves.items()
    }


def _spelt(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
