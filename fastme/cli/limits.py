"""Hand the limits that the flags name, and those that the file holds, to the model."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import fastme
from fastme.cli.files.signs import Limits
from fastme.cli.model import SIDES, assignments, is_bare, unquote, with_options
from fastme.data.evaluation import evaluate
from fastme.data.formula import Formula
from fastme.data.limits import read_sides
from fastme.data.spoilt import MOST_NUMBERED_LEVELS
from fastme.data.table import Table, distinct
from fastme.exceptions import InputError, suggest

Flags = dict[str, dict[str, str]]  # from "less_than" or the like, to each column's flag column


def flags_from(args: Namespace, formula: Formula, errors: Mapping[Any, Any]) -> Flags:
    """What --limits, --less-than and --greater-than say of named variables and readings."""
    replicates = {n: d.readings for n, d in errors.items() if isinstance(d, fastme.Replicates)}
    choices = [*formula.variables, *(column for each in replicates.values() for column in each)]
    found: Flags = {}
    for kind in ("limits", *SIDES):
        flag, found[kind] = kind.replace("_", "-"), {}
        texts = [text for text in getattr(args, kind) if kind == "limits" or not is_bare(text)]
        for name, flags in assignments(flag, texts, "X=COLUMN").items():
            if name not in choices:
                raise InputError(
                    f"--{flag} names {name!r}, which the model doesn't use. "
                    f"{suggest(name, choices)}"
                )
            if len(flags) != len(columns := replicates.get(name, (name,))):
                raise InputError(
                    f"--{flag} takes one column for each reading of {name!r}: {', '.join(columns)}."
                    + f" To flag just one, write {columns[0]}=COLUMN." * (name in replicates)
                )
            if twice := found[kind].keys() & set(columns):
                raise InputError(f"--{flag} is given twice for {min(twice)!r}. Keep one.")
            found[kind].update(zip(columns, map(unquote, flags), strict=True))
    return found


def allow_for(
    model: dict[str, Any],
    formula: Formula,
    data: pd.DataFrame,
    flags: Flags,
    found: Mapping[str, Limits],
) -> None:
    """Put the limits in the model's family and errors, and any flags that those need in `data`."""
    for name in dict.fromkeys([*found, *(name for side in SIDES for name in flags[side])]):
        stated = {side: flags[side].get(name) for side in SIDES}
        limits = found.get(name)
        if why := _obstacle(name, model, formula, data):
            given = f"Column {name!r} has the flag {next(filter(None, stated.values()), '')!r}"
            raise InputError(f"{limits.first if limits else given}, which marks a limit, but {why}")
        if name == formula.measured_outcome:
            model["family"] = _limited_outcome(model["family"], name, data, stated, limits)
            continue
        key, design = _entry(name, model["errors"])
        if design is None and limits and limits.column == name and not any(stated.values()):
            _refuse_categories(data[name], limits)
        options: dict[str, Any] = _flag_columns(name, data, stated, limits)
        if isinstance(design, fastme.Replicates):
            for side in SIDES:
                each = dict(zip(design.readings, getattr(design, side), strict=True))
                options[side] = list((each | {name: options[side]}).values())
        model["errors"][key] = (
            with_options(design, **options) if design else fastme.Known(**options)
        )


def _entry(column: str, errors: Mapping[Any, Any]) -> tuple[Any, Any]:
    """The key and the design that have this column for a measurement; or its own name, and None."""
    for key, design in errors.items():
        names = key if isinstance(key, tuple) else (key,)
        is_proxy = isinstance(design, fastme.Validation) and column in design.columns
        if is_proxy or column in design.reading_columns(names):
            return key, design
    return column, None


def _obstacle(name: str, model: Mapping[str, Any], formula: Formula, data: pd.DataFrame) -> str:
    """Why this column can't have limits, and the remedy; or nothing, if it can."""
    key, design = _entry(name, model["errors"])
    exact = "must be a plain number. Put one in its place, or delete the row."
    if name == model["offset"]:
        return f"an offset {exact}"
    if name in model["family"].columns:
        return f"a flag, a count of trials or a time of entry {exact}"
    for other in model["errors"].values():
        if isinstance(other, fastme.Known | fastme.Berkson) and name in other.columns:
            return f"the size of an error {exact}"
    if data[name].dtype.kind not in "iuf" or name in formula.declared_factors:
        return "the column is a factor. Make each limit a level of its own, with no flag."
    if name in formula.variables_in(formula.left):
        return _outcome_obstacle(model["family"], formula, data[name])
    if isinstance(design, fastme.Replicates):
        shared = "readings that share a visit's error can't be limits. Keep one from each visit."
        return shared * design.has_visits
    if isinstance(key, tuple):
        return "a covariate with limits can't have --corr or --cov. Give it --sd alone."
    if isinstance(design, fastme.Known) or (design is None and name in formula.covariates):
        return ""
    if design is None:
        return f"a flag {exact}"
    return (
        f"--{type(design).__name__.lower()} can't allow for limits. Describe the error of {key!r} "
        "with --sd, --var, --cv, --bars or --replicates."
    )


def _outcome_obstacle(family: Any, formula: Formula, column: pd.Series) -> str:
    if isinstance(family, fastme.Cox | fastme.Weibull):
        return (
            "a survival time is a plain number. If it is censored, give it 0 in --event's column."
        )
    if not isinstance(family, fastme.Gaussian):
        return "only a gaussian outcome can have limits. Give the value, or use --family gaussian."
    if formula.outcome_column or (formula.measured_outcome and _rises_with(formula, column)):
        return ""
    return (
        f"the outcome {formula.outcome!r} isn't a rising function of that column alone. Compute it "
        "as a column, with its own < and >."
    )


def _rises_with(formula: Formula, column: pd.Series) -> bool:
    """Otherwise a value below its limit needn't make an outcome below its own."""
    values = np.unique(column.dropna().to_numpy(float))
    with np.errstate(all="ignore"):
        outcome = evaluate(formula.left, {column.name: values}, len(values))[0][0]
        return not (np.diff(outcome) <= 0).any()


def _limited_outcome(
    family: Any, name: str, data: pd.DataFrame, stated: dict[str, Any], limits: Limits | None
) -> Any:
    for side in SIDES:
        if stated[side] and getattr(family, side):
            raise InputError(f"--{side.replace('_', '-')} is given twice for {name!r}. Keep one.")
    stated = {side: stated[side] or getattr(family, side) for side in SIDES}
    return replace(family, **_flag_columns(name, data, stated, limits))


def _flag_columns(
    name: str, data: pd.DataFrame, stated: dict[str, Any], limits: Limits | None
) -> dict[str, Any]:
    """Those stated; or, if the file marks limits too, a new one that has them all."""
    if limits is None:
        return stated
    flagged = read_sides(Table(data), **stated, needed=data[name].notna().to_numpy())
    sides = limits.joined(flagged, name).sides.to_numpy()
    column = f"the sign of {name}"
    data[column] = pd.Categorical.from_codes(sides + 1, [">", "=", "<"])
    return {
        side: column if sign in sides else None for side, sign in zip(SIDES, (1, -1), strict=True)
    }


def _refuse_categories(column: pd.Series, limits: Limits) -> None:
    """0, 1, 2 and >2 are more often a factor's levels than an assay's readings."""
    values = distinct(column.to_numpy(float), MOST_NUMBERED_LEVELS)
    if values is not None and not (values % 1).any():
        name = column.name if column.name.isidentifier() else f"`{column.name}`"
        raise InputError(
            f"{limits.first}, among a few whole numbers. Write C({name}) in the formula if these "
            f"are categories, or pass --sd {name}=0 if it is a limit."
        )
