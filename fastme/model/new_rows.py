"""Read the rows to predict for, with the scaling, levels and transforms of a fitted design."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import is_astropy
from fastme.data.columns import expand_new
from fastme.data.containers import Column
from fastme.data.levels import as_indicator, two_levels
from fastme.data.measurement import Binary, Measurement, read_measurement
from fastme.data.table import Table
from fastme.errors.base import (
    Berkson,
    Errors,
    Known,
    Misclassified,
    Replicates,
    Validation,
    read_errors,
)
from fastme.exceptions import InputError
from fastme.model.dataset import Design, complete_columns

QUESTION = (
    'given="true" if the new rows hold true values, as for a fitted curve, or given="measured" if '
    "they were measured with error, as for new subjects"
)


@dataclass(frozen=True)
class NewRows:
    """If `are_true`, each latent has its true value as its one reading."""

    design: Design
    context: np.ndarray  # see `Family.read_context`
    are_true: bool


def read_new_rows(fitted: Design, data: Any, given: object, errors: object = None) -> NewRows:
    """With no `data`, the fitted rows themselves, as they were measured."""
    if not (given is None or (isinstance(given, str) and given in ("true", "measured"))):
        raise InputError(f"given can't be {given!r}. Write {QUESTION}.")
    if errors is not None and (data is None or given != "measured"):
        raise InputError('errors= describes new rows, with given="measured". Leave it out.')
    if data is None:
        if given == "true" and fitted.errors:
            raise InputError(
                "The fitted rows' true values are unknown. Give new rows that hold them, or use "
                'given="measured"; true_values() estimates them.'
            )
        context = np.zeros(fitted.rows) if fitted.y.context is None else fitted.y.context
        return NewRows(replace(fitted, outcome=None), context, not fitted.errors)
    if given is None and fitted.errors:
        raise InputError(f"The fit allows for errors, so say which is meant: {QUESTION}.")

    table = _NewTable(data, fitted.units)
    if not len(table):
        raise InputError("There are no new rows. Check how they were read or filtered.")
    designs = {} if given == "true" else _errors_of_new_rows(fitted, errors)
    measurement = _measured(fitted, table, designs) if designs else _true(fitted, table)
    related = list(fitted.exposure_columns) if designs else []
    for name in related:
        if name not in table.names:
            raise InputError(
                f"The new rows have no column {name!r}. What a measurement says of the true value "
                'depends on it, so add it, or use given="true".'
            )
    table.require(related)
    design = replace(
        fitted,
        exposure_columns={name: table.numbers(name) for name in related},
        columns=expand_new(fitted.formula, table, measurement, fitted.columns),
        measurement=measurement,
        outcome=None,
        labels=table.labels,
        offset=table.numbers(fitted.offset_name) if fitted.offset_name else None,
    )
    return NewRows(design, fitted.family.read_context(table, fitted.y), not designs)


class _NewTable(Table):
    """One row may come as a Series, and in a dict a single value stands for a whole column."""

    def __init__(self, data: Any, units: Mapping[str, Any]) -> None:
        if isinstance(data, pd.Series):
            data = data.to_frame().T.infer_objects()
        elif isinstance(data, Mapping):
            size = next((len(values) for values in data.values() if np.ndim(values)), 1)
            data = {k: v if np.ndim(v) else _repeated(v, size) for k, v in data.items()}
        super().__init__(data, units)
        self.optional: set[str] = set()  # if absent, these are missing on every row

    def require(self, names: Iterable[str]) -> None:
        for name, gaps in self.gaps(names).items():
            raise InputError(
                f"{name!r} is missing at {self.where(gaps)}, and a prediction needs it. Fill it "
                "in, or drop those rows."
            )

    def _read(self, name: str) -> Column:
        if name in self.optional and name not in self.names:
            return np.full(len(self), np.nan)
        return super()._read(name)


def _repeated(value: Any, size: int) -> Any:
    return np.broadcast_to(value, size, subok=True) if is_astropy(value) else [value] * size


def _true(fitted: Design, table: _NewTable) -> Measurement:
    table.require(complete_columns(fitted.formula, {}, fitted.offset_name))
    like = fitted.measurement
    values = {x.name: table.numbers(x.name) for x in like.latents}
    classical, berkson = (
        [replace(x, readings=values[x.name][None], stand_in=values[x.name]) for x in latents]
        for latents in (like.classical, like.berkson)
    )
    if binary := like.binary:
        _check_levels(binary, table, [binary.name])
        truth = as_indicator(table.column(binary.name), binary.levels[1])
        binary = replace(binary, truth=truth, record=truth)
    return Measurement(classical, berkson, binary)


def _measured(fitted: Design, table: _NewTable, errors: Errors) -> Measurement:
    outcome = fitted.measurement.noisy_outcome
    for names, design in errors.items():
        if isinstance(design, Replicates):
            if not set(design.readings) & set(table.names):
                raise InputError(
                    f"The new rows have none of the readings {design.readings} of {names[0]!r}. "
                    'Add one, or use given="true" if the values are true ones.'
                )
            table.optional |= set(design.readings)
        elif isinstance(design, Validation | Misclassified) and design.proxy:
            table.optional.add(names[0])
        elif isinstance(design, Known) and outcome in names:
            table.optional |= _outcome_columns(design, names.index(outcome), table)
    table.require(complete_columns(fitted.formula, errors, fitted.offset_name))
    if binary := fitted.measurement.binary:
        _check_levels(binary, table, [binary.name, *binary.design.columns])
    # A row whose outcome has no error bar is asking about the true outcome.
    needs_bar = np.zeros(len(table), bool)
    return read_measurement(errors, table, outcome, needs_bar, like=fitted.measurement)


def _outcome_columns(design: Known, position: int, table: Table) -> set[str]:
    """The columns that go with the outcome's error bar, if the new rows have no such bar."""
    sizes = design.sd if design.var is None else design.var
    size = sizes[position] if isinstance(sizes, tuple | list) else sizes
    if isinstance(size, str) and size not in table.names:
        return {name for name in (size, design.corr) if isinstance(name, str)}
    return set()


def _errors_of_new_rows(fitted: Design, given: object) -> Errors:
    """The fit's `errors=`, with the known sizes that the caller has replaced."""
    replaced = read_errors(given, fitted.formula)
    for names, design in replaced.items():
        if type(design) is not type(fitted.errors.get(names)) or not isinstance(
            design, Known | Berkson
        ):
            raise InputError(
                "For new rows, errors= can only replace a Known or Berkson entry of the fit by one "
                f"of the same kind, under the same key. Remove {_key(names)!r}."
            )
    _refuse_arrays({names: d for names, d in fitted.errors.items() if names not in replaced})
    return fitted.errors | replaced


def _refuse_arrays(errors: Errors) -> None:
    for names, design in errors.items():
        if not isinstance(design, Known | Berkson):
            continue
        if any(_is_per_row(argument, v, len(names)) for argument, v in vars(design).items()):
            raise InputError(
                f"The error of {_key(names)!r} was given as an array for the fitted rows, which "
                f"says nothing of new ones. Pass errors={{{_key(names)!r}: "
                f"fastme.{type(design).__name__}(...)}} with the new rows' own."
            )


def _is_per_row(argument: str, value: Any, variables: int) -> bool:
    if argument in ("sd", "var") and isinstance(value, tuple | list) and len(value) == variables:
        return any(map(np.ndim, value))
    return np.ndim(value) > (2 if argument == "cov" else 0)


def _key(names: tuple[str, ...]) -> object:
    return names if len(names) > 1 else names[0]


def _check_levels(binary: Binary, table: Table, columns: list[str]) -> None:
    for name in columns:
        column = table.column(name)
        for level in two_levels([column]):
            if level not in binary.levels:
                raise InputError(
                    f"{name!r} has the level {level!r} at {table.where(column == level)}, which "
                    f"the fit has not seen. Use one of {binary.levels}."
                )
