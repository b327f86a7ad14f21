"""Read the rows to predict for, with the scaling, levels and transforms of a fitted dataset."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import is_astropy
from fastme.data.clusters import Clusters
from fastme.data.expansion import expand_new
from fastme.data.measurement import Measurement
from fastme.data.table import Table
from fastme.data.visits import Schedule
from fastme.errors.entries import complete_columns, read_errors
from fastme.errors.subjects import by_subject, on_other_rows
from fastme.exceptions import InputError
from fastme.model.cluster_defaults import with_defaults_of
from fastme.model.dataset import Dataset
from fastme.model.new_clusters import are_new, read_new_clusters

QUESTION = (
    'given="true" if the new rows hold true values, as for a fitted curve, or given="measured" if '
    "they were measured with error, as for new subjects"
)


@dataclass(frozen=True)
class NewRows:
    """If `are_true`, each latent has its true value as its one reading."""

    dataset: Dataset
    context: np.ndarray  # see `Family.read_context`
    are_true: bool
    places: np.ndarray | None = None  # in the fit, of each of their clusters, if those are known


def read_new_rows(
    fitted: Dataset, data: Any, given: object, errors: object = None, clusters: object = None
) -> NewRows:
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
        is_new, own, places = are_new(fitted, None, clusters, False), fitted.clusters, None
        if own:
            own, places = (
                replace(own, are_new=is_new),
                None if is_new else np.arange(own.main.count),
            )
        return NewRows(
            replace(fitted, outcome=None, clusters=own),
            fitted_context(fitted),
            not fitted.errors,
            places,
        )
    if given is None and fitted.errors:
        raise InputError(f"The fit allows for errors, so say which is meant: {QUESTION}.")

    table = _NewTable(data, fitted.units)
    if not len(table):
        raise InputError("There are no new rows. Check how they were read or filtered.")
    are_true = given == "true" or not (errors or fitted.errors)
    designs = {} if are_true else fitted.errors
    related = fitted.family.exposure_columns if designs and fitted.exposure_columns else ()
    table.require(complete_columns(fitted.formula, designs, fitted.offset_name))
    like = fitted.measurement
    own, places = read_new_clusters(fitted, table, are_new(fitted, table, clusters, are_true))
    measurement = (
        like.at_true_values(table) if are_true else _measured(fitted, table, errors, own, places)
    )
    for name in related:
        if name not in table.names:
            raise InputError(
                f"The new rows have no column {name!r}. What a measurement says of the true value "
                'depends on it, so add it, or use given="true".'
            )
    table.require(related)
    dataset = replace(
        fitted,
        exposure_columns=fitted.family.read_related(table, fitted.y) if related else {},
        columns=expand_new(fitted.formula, table, measurement, fitted.columns),
        measurement=measurement,
        outcome=None,
        labels=table.labels,
        offset=table.numbers(fitted.offset_name) if fitted.offset_name else None,
        clusters=own,
    )
    if own:
        dataset = with_defaults_of(fitted, dataset, places)
    return NewRows(dataset, fitted.family.read_context(table, fitted.y), are_true, places)


def fitted_context(fitted: Dataset) -> np.ndarray:
    return np.zeros(fitted.rows) if fitted.y.context is None else fitted.y.context


class _NewTable(Table):
    """One row may come as a Series, and in a dict a single value stands for a whole column."""

    def __init__(self, data: Any, units: Mapping[str, Any]) -> None:
        if isinstance(data, pd.Series):
            data = data.to_frame().T.infer_objects()
        elif isinstance(data, Mapping):
            size = next((len(values) for values in data.values() if np.ndim(values)), 1)
            data = {k: v if np.ndim(v) else _repeated(v, size) for k, v in data.items()}
        super().__init__(data, units)
        self.no_arrays = ""  # why an array of error bars would be refused, if it would

    def require(self, names: Iterable[str]) -> None:
        for name, gaps in self.gaps(names).items():
            raise InputError(
                f"{name!r} is missing at {self.where(gaps)}, and a prediction needs it. Fill it "
                "in, or drop those rows."
            )

    def _from_array(self, source: Any, what: str) -> np.ndarray:
        if self.no_arrays and np.ndim(source):
            raise InputError(self.no_arrays)
        return super()._from_array(source, what)


def _repeated(value: Any, size: int) -> Any:
    return np.broadcast_to(value, size, subok=True) if is_astropy(value) else [value] * size


def _measured(
    fitted: Dataset,
    table: _NewTable,
    errors: object,
    clusters: Clusters | None,
    places: np.ndarray | None,
) -> Measurement:
    """By the fit's `errors=`, with the entries that the caller has replaced."""
    replaced, found = read_errors(errors, fitted.formula), Measurement()
    for names, design in (fitted.errors | replaced).items():
        key, old = names if len(names) > 1 else names[0], fitted.errors.get(names)
        if names in replaced and not (design.is_replaceable and type(design) is type(old)):
            raise InputError(
                "For new rows, errors= can only replace a Known or Berkson entry of the fit by one "
                f"of the same kind, under the same key. Remove {key!r}."
            )
        table.no_arrays = (names not in replaced) * (
            f"The error of {key!r} was given as an array for the fitted rows, which says nothing "
            f"of new ones. Pass errors={{{key!r}: fastme.{type(design).__name__}(...)}} with the "
            "new rows' own."
        )
        if not (clusters and clusters.is_subject and old and old.subject_column):
            found |= design.read_new(names, table, fitted.measurement)
        elif places is None:
            part = design.read_new(names, table, fitted.measurement)
            visits = (fitted.schedule or Schedule()).visits(table, clusters.main)
            found |= by_subject(part, clusters.main, visits, fitted.measurement)
        else:  # the fit has this subject's readings already
            found |= on_other_rows(fitted.measurement, names, places, clusters.main)
    pairs = zip(found.latents, fitted.measurement.latents, strict=True)
    latents = [replace(x, centre=like.centre, scale=like.scale) for x, like in pairs]
    for k, (x, like) in enumerate(zip(latents, fitted.measurement.latents, strict=True)):
        summed = fitted.summed if fitted.summed and fitted.summed.latent == k else None
        is_served = summed and (x.cv is None or summed.has_floor)
        if x.is_log != like.is_log or (x.oddity and not is_served):
            raise InputError(
                f"The new rows' {x.name!r} has {x.oddity or 'its error on another scale'}, and the "
                "fitted rows' hasn't. Describe both alike, or fit them together."
            )
    if not fitted.formula.outcome_column:  # with no outcome, its bars can't be carried through
        found = replace(
            found, known={p: v for p, v in found.known.items() if found.noisy_outcome not in p}
        )
    return replace(found, latents=latents)
