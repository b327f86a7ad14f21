"""The rows of the fitted subjects. One that has no outcome may still have a subject's reading."""

from dataclasses import dataclass

import numpy as np

from fastme.data.clusters import Grouping
from fastme.data.formula import Formula
from fastme.data.table import Table
from fastme.data.visits import Schedule


@dataclass(frozen=True)
class SubjectRows:
    table: Table
    subjects: Grouping  # with the same levels as on the fitted rows
    schedule: Schedule


def read_subject_rows(
    formula: Formula, every: Table, used: Table, subject: str, exact: list[str], times: list[str]
) -> SubjectRows | None:
    """None if each subject has one row. Ids that the formula nests are ids within their sites."""
    nested = [term.by for term in formula.random if term.by[-1] == subject]
    by, table = min(nested, key=len, default=(subject,)), used
    subjects = Grouping.read(used, by)
    if used.kept is not None:
        is_theirs = ~np.any([np.zeros(len(every), bool), *every.gaps(by).values()], axis=0)
        named = Grouping.read(every.select(is_theirs), by)
        is_fitted = named.labels.isin(subjects.labels)[named.codes]
        is_theirs[is_theirs] = is_fitted
        table, subjects = every.select(is_theirs), named.take(np.flatnonzero(is_fitted))
    if subjects.count == len(table):
        return None
    return SubjectRows(table, subjects, Schedule.find(table, subjects, times, exact))
