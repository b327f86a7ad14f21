"""The whole of `errors=`: its entries checked against the formula, and read from the data."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastme.data.clusters import Clusters
from fastme.data.formula import Formula
from fastme.data.measurement import Latent, Measurement
from fastme.data.subjects import SubjectRows
from fastme.data.table import Table
from fastme.errors.base import Bars, ErrorDesign, Errors, Names
from fastme.errors.subjects import MOST_READINGS, by_subject, on_other_rows, refuse_ids_within_sites
from fastme.exceptions import InputError


def read_errors(errors: object, formula: Formula) -> Errors:
    if not (errors is None or isinstance(errors, Mapping)):
        raise InputError('errors must be a dict, such as {"x": fastme.Known(sd=0.3)}.')
    checked: Errors = {}
    seen: set[str] = set()
    for key, design in (errors or {}).items():
        names = key if isinstance(key, tuple) and key else (key,)
        _check_entry(key, names, design, formula)
        for name in names:
            formula.check_can_be_noisy(name)
            if name in seen:
                raise InputError(f"errors describes {name!r} twice. Keep one entry.")
            if name in [*formula.random_slopes, *formula.groupings]:
                raise InputError(
                    f"{name!r} is measured with error, so it can't be in a random term. Keep its "
                    "slope the same in every cluster, as in (1 | group)."
                )
            seen.add(name)
        checked[names] = design
    if (readings := len(reading_columns(checked))) > MOST_READINGS:
        raise InputError(
            f"errors names {readings} readings a row, and the limit is {MOST_READINGS}. Average "
            "replicates in groups first."
        )
    return checked


def reading_columns(errors: Errors) -> list[str]:
    return [column for names, design in errors.items() for column in design.reading_columns(names)]


def complete_columns(formula: Formula, errors: Errors, offset: str | None) -> list[str]:
    """The columns, other than the outcome's, without which a row says nothing."""
    exact = [name for name in formula.covariates if not any(name in key for key in errors)]
    stand_ins = [column for names, design in errors.items() for column in design.stand_ins(names)]
    return [*exact, *formula.random_slopes, *stand_ins, *filter(None, [offset])]


def check_roles(formula: Formula, errors: Errors, offset: str | None) -> None:
    """A measurement that is also used as something else brings its error in a second time."""
    noisy = {name for names in errors for name in names}
    outcome = {n: "in the outcome" for n in formula.variables_in(formula.left) if n not in noisy}
    exact = {n: "an exact covariate" for n in formula.covariates if n not in noisy}
    exact |= {offset: "the offset"} if offset else {}
    measurements: dict[str, str] = {}
    for names, design in errors.items():
        role = f"a measurement of {' and '.join(map(repr, names))}"
        for column in design.reading_columns(names):
            _refuse_second_role(column, role, exact | outcome | measurements)
            measurements[column] = role
    for names, design in errors.items():  # as a regressor, a stand-in may be a covariate too
        for column in set(design.stand_ins(names)).intersection(design.columns):
            _refuse_second_role(column, f"the proxy of {names[0]!r}", outcome | measurements)


def subject_of(errors: Errors) -> str | None:
    named = list(dict.fromkeys(filter(None, (d.subject_column for d in errors.values()))))
    if len(named) > 1:
        raise InputError(
            f"errors names two kinds of subject, {named[0]!r} and {named[1]!r}, and there can be "
            "one. Treat the variable of the larger groups as exact."
        )
    return named[0] if named else None


def read_measurement(
    errors: Errors, table: Table, bars: Bars, clusters: Clusters | None, rows: SubjectRows | None
) -> Measurement:
    """Of the rows to be fitted, which set each latent's scale."""
    found = Measurement()
    for names, design in errors.items():
        own = rows if design.subject_column else None
        part = design.read(names, own.table if own else table, bars)
        for x in part.classical:
            for column, readings in zip(x.columns, x.readings, strict=True):
                if np.isnan(readings).all():
                    raise InputError(design.if_empty.format(name=x.name, column=column))
        if own and clusters:
            refuse_ids_within_sites(part, own, clusters.others)
            part = by_subject(
                part, own.subjects, own.schedule.visits(own.table, own.subjects), None
            )
            part = on_other_rows(part, names, np.arange(clusters.main.count), clusters.main)
        found |= replace(
            part, latents=[_scaled(x, part.counted_once(x.name)) for x in part.latents]
        )
    return found


def _scaled(x: Latent, once: Measurement) -> Latent:
    scaled = once.latent(x.name).scaled(once.covariance(x.name))
    return replace(x, centre=scaled.centre, scale=scaled.scale)


def _check_entry(key: object, names: Names, design: object, formula: Formula) -> None:
    if not isinstance(design, ErrorDesign):
        raise InputError(
            f"errors[{key!r}] must be a Known, Replicates, Reliability, Validation, Berkson or "
            f"Misclassified, such as fastme.Known(sd=0.3), not {type(design).__name__}."
        )
    if len(names) > 1 and not design.is_joint:
        raise InputError(f"Only Known takes several variables. Give each of {key} its own entry.")
    if formula.measured_outcome in names and design.subject_column:
        raise InputError(
            f"The outcome {formula.outcome!r} has a value on each row, so its entry in errors "
            "takes no subject=. Give it an entry of its own."
        )
    if formula.measured_outcome in names and not design.is_joint:
        raise InputError(
            f"The outcome {formula.outcome!r} can have only a Known error. An error of one unknown "
            "size needs no entry: average any replicates, and sigma takes in the rest."
        )


def _refuse_second_role(column: str, role: str, taken: dict[str, str]) -> None:
    if column in taken:
        raise InputError(
            f"Column {column!r} is both {role} and {taken[column]}, which would count it twice. "
            "Use it once; a formula names the true quantity, and errors its measurements."
        )
