"""From the user's arguments to a `Design`: the rows used, as checked arrays in the data's units."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fastme.data.columns import Columns, expand
from fastme.data.containers import Column
from fastme.data.evaluation import check_finite, evaluate
from fastme.data.formula import Formula, parse
from fastme.data.measurement import Measurement, read_measurement, stand_in_columns
from fastme.data.missing_codes import check_missing_codes
from fastme.data.table import Table, distinct
from fastme.errors.base import (
    Errors,
    Known,
    Misclassified,
    Reliability,
    Validation,
    read_errors,
    reading_columns,
)
from fastme.exceptions import InputError, warn
from fastme.families import Family, Outcome, read_family
from fastme.families.base import Observed


@dataclass(frozen=True)
class Design:
    """Everything about the rows. New rows for prediction have no `outcome`."""

    formula: Formula
    family: Family
    errors: Errors
    columns: Columns
    measurement: Measurement
    outcome: Outcome | None
    labels: pd.Index
    offset_name: str | None = None
    offset: np.ndarray | None = None
    dropped: str = ""  # which rows were left out, in words
    exposure_columns: dict[str, np.ndarray] = field(default_factory=dict)  # the family's
    units: dict[str, Any] = field(default_factory=dict)  # Astropy's, of columns and variables
    warnings: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return len(self.labels)

    @property
    def y(self) -> Outcome:
        assert self.outcome is not None
        return self.outcome


def read_design(
    formula: str,
    data: Any,
    family: object,
    errors: object,
    offset: object,
    like: Design | None = None,
) -> Design:
    """`like` differs only in the sizes of its errors, so its columns may save evaluating these."""
    parsed, chosen, table = parse(formula), read_family(family), Table(data)
    if offset is not None and not isinstance(offset, str):
        raise InputError("offset takes the name of a column. Add it to the data first.")
    designs = read_errors(errors, parsed)
    _check_noisy(parsed, chosen, designs, offset)
    _check_roles(parsed, designs, offset)

    table, dropped = _drop_gaps(table, needed_columns(parsed, chosen, designs, offset))
    designs = {key: d for key, d in designs.items() if not _is_exact(key, d, table)}
    readings = {names[0]: reading_columns(names, d)[0] for names, d in designs.items()}
    warnings = list(check_missing_codes(table, _measured_columns(parsed, designs), formula))
    measurement = read_measurement(
        designs, table, parsed.outcome_column, chosen.needs_error_bar(table)
    )
    offsets = None if offset is None else table.numbers(offset).copy()
    observed = Observed(
        parsed.outcome,
        _outcome_values(parsed, table),
        table,
        np.zeros(()) if offsets is None else offsets - offsets.mean(),
        measurement.covariance(measurement.noisy_outcome),
    )
    if measurement.noisy_outcome:
        _refuse_two_values(observed)
    outcome = chosen.read(observed)
    if like and _scaling(like.measurement) == _scaling(measurement):
        columns = like.columns
    else:
        columns = expand(parsed, table, measurement)
    related = chosen.exposure_columns if measurement.classical or measurement.binary else ()
    if dropped:
        warn(dropped)
    return Design(
        formula=parsed,
        family=chosen,
        errors=designs,
        columns=columns,
        measurement=measurement,
        outcome=outcome,
        labels=table.labels,
        offset_name=offset,
        offset=offsets,
        dropped=dropped,
        exposure_columns={name: table.numbers(name).copy() for name in related},
        units=table.units | {name: table.unit(first) for name, first in readings.items()},
        warnings=warnings,
    )


def needed_columns(
    formula: Formula, family: Family, errors: Errors, offset: str | None
) -> list[str]:
    """The columns in which a gap leaves the row out of a fit."""
    others = complete_columns(formula, errors, offset)
    return [*formula.variables_in(formula.left), *others, *family.droppable_columns]


def complete_columns(formula: Formula, errors: Errors, offset: str | None) -> list[str]:
    """The columns, other than the outcome's, without which a row says nothing."""
    noisy = {name for names in errors for name in names}
    exact = [name for name in formula.covariates if name not in noisy]
    return [*exact, *stand_in_columns(errors), *filter(None, [offset])]


def without_errors(design: Design) -> Design:
    """The same model for an analyst who takes the measurements at face value."""
    measurement, columns = design.measurement, design.columns
    values = columns.at([(x.naive - x.origin) / x.scale for x in measurement.latents])
    if binary := measurement.binary:
        unknown = np.where(np.isnan(binary.record), np.nan, 0)
        values = np.where(binary.record == 1, values[:, 1:], values[:, :1]) + unknown
    rows = np.flatnonzero(~np.isnan(values).any(axis=(0, 1)))
    return Design(
        design.formula,
        design.family.without_errors(),
        {},
        Columns(columns.names, columns.intercept, values[..., rows], {}),
        Measurement(),
        design.y.take(rows),
        design.labels[rows],
        design.offset_name,
        None if design.offset is None else design.offset[rows],
    )


def _measured_columns(formula: Formula, errors: Errors) -> list[str]:
    """The columns whose numbers are the outcome, a covariate or a reading of one."""
    readings = [column for names, d in errors.items() for column in reading_columns(names, d)]
    others = [*formula.variables_in(formula.left), *complete_columns(formula, errors, None)]
    return [c for c in dict.fromkeys(others + readings) if c not in formula.declared_factors]


def _scaling(measurement: Measurement) -> list[tuple[str, float, float]]:
    return [(x.name, x.centre, x.scale) for x in measurement.latents]


def _check_noisy(formula: Formula, family: Family, errors: Errors, offset: str | None) -> None:
    """Refuse an error on a variable that would be used at its measured value."""
    noisy = [name for names in errors for name in names]
    if formula.outcome_column in noisy and not family.is_linear:
        raise InputError(
            f"Only a Gaussian outcome can have an error bar. Remove {formula.outcome!r} from "
            "errors."
        )
    if offset in noisy:
        raise InputError(
            f"The offset {offset!r} must be exact. Remove it from errors, or from offset."
        )
    if offset and offset == formula.outcome_column:
        raise InputError(f"The outcome {offset!r} is also the offset. Name another column.")


def _check_roles(formula: Formula, errors: Errors, offset: str | None) -> None:
    """A measurement that is also used as something else brings its error in a second time."""
    noisy = {name for names in errors for name in names}
    outcome = {n: "in the outcome" for n in formula.variables_in(formula.left) if n not in noisy}
    roles = {n: "an exact covariate" for n in formula.covariates if n not in noisy} | outcome
    if offset:
        roles[offset] = "the offset"
    measurements = {}
    for names, design in errors.items():
        role = f"a measurement of {' and '.join(map(repr, names))}"
        for column in reading_columns(names, design):
            _refuse_second_role(column, role, roles)
            roles[column] = measurements[column] = role
    for (name, *_), design in errors.items():
        if isinstance(design, Misclassified) and design.proxy:
            _refuse_second_role(design.proxy, f"the proxy of {name!r}", roles)
        elif isinstance(design, Validation):  # as a regressor, it may be a covariate too
            _refuse_second_role(design.proxy, f"the proxy of {name!r}", outcome | measurements)


def _refuse_second_role(column: str, role: str, taken: dict[str, str]) -> None:
    if column in taken:
        raise InputError(
            f"Column {column!r} is both {role} and {taken[column]}, which would count it twice. "
            "Use it once; a formula names the true quantity, and errors its measurements."
        )


def _drop_gaps(table: Table, names: list[str]) -> tuple[Table, str]:
    """The rows that have all of the named columns, and the others in words."""
    gaps, size = table.gaps(dict.fromkeys(names)), len(table)
    if size == 0:
        raise InputError("The data have no rows. Check how they were read or filtered.")
    if not gaps:
        return table, ""
    missing = np.logical_or.reduce(list(gaps.values()))
    counts = ", ".join(f"{name} ({mask.sum():,})" for name, mask in gaps.items())
    if missing.all():
        raise InputError(
            f"No rows are left: every one lacks a value of {counts}. Fill in the gaps, or leave "
            "out the column with the most."
        )
    verb = "was" if missing.sum() == 1 else "were"
    words = f"{missing.sum():,} of {size:,} rows {verb} left out, for missing {counts}."
    return table.select(~missing), words


def _is_exact(names: tuple[str, ...], design: object, table: Table) -> bool:
    """Whether an entry says no more than that a complete column has no error."""
    if isinstance(design, Known):
        size = design.sd if design.var is None else design.var
        says_exact = isinstance(size, int | float | np.number) and size == 0
    else:
        says_exact = isinstance(design, Reliability) and design.value == 1
    return says_exact and not table.gaps(names)


def _outcome_values(formula: Formula, table: Table) -> Column:
    if name := formula.outcome_column:
        values = table.column(name)
        if name in table.booleans and np.ptp(values):  # so that the printout says True, not 1
            return pd.Categorical.from_codes(values.astype(np.int8), [False, True])
        return values
    columns = {name: table.column(name) for name in formula.variables_in(formula.left)}
    values = evaluate(formula.left, columns, len(table))[0]
    if len(values) != 1:
        raise InputError(
            f"The outcome {formula.outcome!r} gives {len(values)} columns. Make it one number "
            "a row."
        )
    check_finite(f"The outcome {formula.outcome!r}", values[0], table)
    return values[0]


def _refuse_two_values(observed: Observed) -> None:
    values = distinct(observed.numbers(), 2)
    if values is not None and len(values) == 2 < len(observed.table):
        raise InputError(
            f"The outcome {observed.name!r} takes only two values, so it can't have a normal "
            'error. Remove it from errors, and consider family="logistic".'
        )
