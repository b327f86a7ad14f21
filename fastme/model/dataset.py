"""From the user's arguments to a `Dataset`: the rows used, checked, in the data's units."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import yes_or_no
from fastme.data.clusters import Clusters, read_clusters
from fastme.data.columns import Columns
from fastme.data.containers import Column
from fastme.data.evaluation import check_finite, evaluate
from fastme.data.expansion import expand
from fastme.data.formula import Formula, parse
from fastme.data.measurement import Latent, Measurement
from fastme.data.missing_codes import check_missing_codes
from fastme.data.subjects import SubjectRows, read_subject_rows
from fastme.data.table import Table, distinct
from fastme.data.visits import Schedule
from fastme.errors import entries
from fastme.errors.base import Errors, design_of
from fastme.exceptions import InputError, suggest, warn
from fastme.families import Family, Outcome, read_family
from fastme.families.links import REAL
from fastme.families.outcome import Observed
from fastme.likelihood.summed import Summed
from fastme.model.outcome_bars import carried_through

SHAPES = ("auto", "normal", "skewed")


@dataclass(frozen=True)
class Dataset:
    """Everything about the rows. New rows for prediction have no `outcome`."""

    formula: Formula
    family: Family
    errors: Errors
    columns: Columns
    measurement: Measurement
    outcome: Outcome | None
    labels: pd.Index
    robust: bool  # whether to allow for what the model as stated assumes away
    offset_name: str | None = None
    offset: np.ndarray | None = None
    dropped: str = ""  # which rows were left out, in words
    exposure_columns: dict[str, np.ndarray] = field(default_factory=dict)  # related to the truth
    units: dict[str, Any] = field(default_factory=dict)  # Astropy's, of columns and variables
    warnings: list[str] = field(default_factory=list)
    exposure_shape: str = "auto"  # as it was asked for
    summed: Summed | None = None  # set when the model is built
    clusters: Clusters | None = None
    schedule: Schedule | None = None  # of any subjects' visits

    @property
    def rows(self) -> int:
        return len(self.labels)

    @property
    def y(self) -> Outcome:
        assert self.outcome is not None
        return self.outcome


def read_dataset(
    formula: str,
    data: Any,
    family: object,
    errors: object,
    offset: Any,
    robust: bool = True,
    exposure_shape: str = "auto",
    like: Dataset | None = None,
) -> Dataset:
    """`like` differs only in the sizes of its errors, so its columns may save evaluating these."""
    if not (isinstance(exposure_shape, str) and exposure_shape in SHAPES):
        raise InputError(
            f"exposure_shape can't be {exposure_shape!r}. {suggest(exposure_shape, SHAPES)}"
        )
    parsed, chosen, every = parse(formula), read_family(family), Table(data)
    designs = entries.read_errors(errors, parsed)
    table, dropped = rows_used(every, parsed, chosen, designs, offset)
    _check_noisy(parsed, chosen, designs, offset)
    entries.check_roles(parsed, designs, offset)
    designs = {key: d for key, d in designs.items() if not d.says_exact() or table.gaps(key)}
    used = [*parsed.variables_in(parsed.left), *entries.complete_columns(parsed, designs, None)]
    used = [c for c in used + entries.reading_columns(designs) if c not in parsed.declared_factors]
    warnings = list(check_missing_codes(table, dict.fromkeys(used), formula))
    bars = outcome_bars(table, parsed, chosen)
    of_subjects = _subject_rows(parsed, chosen, designs, every, table)
    clusters = read_clusters(parsed, table, of_subjects.subjects.by if of_subjects else None)
    measurement = entries.read_measurement(designs, table, bars, clusters, of_subjects)
    designs = {key: design.as_read(measurement, key) for key, design in designs.items()}
    values = _outcome_values(parsed, table)
    measurement = carried_through(parsed, table, measurement, bars)
    offsets = None if offset is None else table.numbers(offset).copy()
    observed = Observed(
        parsed.outcome,
        values,
        table,
        np.zeros(()) if offsets is None else offsets - offsets.mean(),
        measurement.covariance(measurement.noisy_outcome),
        measurement.outcome_bars,
    )
    if measurement.noisy_outcome:
        _refuse_two_values(observed)
    outcome = chosen.read(observed)
    for design in designs.values() if yes_or_no("robust", robust) else ():
        measurement = design.loosened(measurement, outcome)
    is_alike = like and _scaling(like.measurement) == _scaling(measurement)

    def error_variance(x: Latent) -> np.ndarray:
        with np.errstate(all="ignore"):  # its design has yet to check that it can be had
            return np.nan_to_num(design_of(designs, x.name).error_size(x, measurement).variance)

    columns = (
        like.columns if like and is_alike else expand(parsed, table, measurement, error_variance)
    )
    if clusters and of_subjects:  # a subject's true value can have only one spread
        steady = (p for p in columns.splitters if clusters.main.is_constant(columns.slopes[p][0]))
        columns = replace(columns, splitters=tuple(steady))
    has_exposure = measurement.classical or measurement.discrete
    if dropped:
        warn(dropped)
    return Dataset(
        formula=parsed,
        family=chosen,
        errors=designs,
        columns=columns,
        measurement=measurement,
        outcome=outcome,
        labels=table.labels,
        robust=bool(robust),
        offset_name=offset,
        offset=offsets,
        dropped=dropped,
        exposure_columns=chosen.read_related(table, outcome) if has_exposure else {},
        units=table.units | {x.name: table.unit(x.columns[0]) for x in measurement.classical},
        warnings=warnings,
        exposure_shape=exposure_shape,
        clusters=clusters,
        schedule=of_subjects.schedule if of_subjects else None,
    )


def rows_used(
    table: Table, formula: Formula, family: Family, errors: Errors, offset: str | None
) -> tuple[Table, str]:
    """The rows that a fit keeps, and the others in words."""
    if offset is not None and not isinstance(offset, str):
        raise InputError("offset takes the name of a column. Add it to the data first.")
    names = formula.variables_in(formula.left) + entries.complete_columns(formula, errors, offset)
    names += [*formula.groupings, *filter(None, [entries.subject_of(errors)])]
    gaps, size = table.gaps(dict.fromkeys([*names, *family.droppable_columns])), len(table)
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


def _subject_rows(
    formula: Formula, family: Family, errors: Errors, every: Table, used: Table
) -> SubjectRows | None:
    if (subject := entries.subject_of(errors)) is None:
        return None
    exact = entries.complete_columns(formula, errors, None)
    times = [*filter(None, [family.entry_column]), *formula.random_slopes]
    return read_subject_rows(formula, every, used, subject, exact, times)


def outcome_bars(table: Table, formula: Formula, family: Family) -> dict[str, np.ndarray]:
    return {name: family.needs_error_bar(table)} if (name := formula.measured_outcome) else {}


def without_errors(dataset: Dataset) -> Dataset:
    """The same model for an analyst who takes the measurements at face value."""
    measurement, columns = dataset.measurement, dataset.columns
    values = columns.at([x.inner(x.naive) for x in measurement.latents])
    values = measurement.as_recorded(values, trust_records=True)[:, None]
    unrecorded = np.isnan(measurement.discrete.record) if measurement.discrete else False
    rows = np.flatnonzero(np.isfinite(values).all(axis=(0, 1)) & np.logical_not(unrecorded))
    return replace(
        dataset,
        family=dataset.family.without_errors(),
        errors={},
        columns=Columns(columns.names, columns.intercept, values[..., rows], {}, columns.spec),
        measurement=Measurement(),
        outcome=dataset.family.without_bars(dataset.y.as_read).take(rows),
        labels=dataset.labels[rows],
        offset=None if dataset.offset is None else dataset.offset[rows],
        exposure_columns={},
        exposure_shape="normal",
        summed=None,
        clusters=dataset.clusters.take(rows) if dataset.clusters else None,
    )


def _scaling(measurement: Measurement) -> list[tuple[str, float, float]]:
    return [(x.name, x.centre, x.scale) for x in measurement.latents]


def _check_noisy(formula: Formula, family: Family, errors: Errors, offset: str | None) -> None:
    """Refuse an error on a variable that would be used at its measured value."""
    noisy = [name for names in errors for name in names]
    if formula.measured_outcome in noisy and family.support is not REAL:
        raise InputError(
            f"Only a Gaussian outcome can have an error bar. Remove {formula.measured_outcome!r} "
            "from errors."
        )
    if offset in noisy:
        raise InputError(
            f"The offset {offset!r} must be exact. Remove it from errors, or from offset."
        )
    if offset and offset == formula.outcome_column:
        raise InputError(f"The outcome {offset!r} is also the offset. Name another column.")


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
