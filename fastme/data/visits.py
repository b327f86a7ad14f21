"""Which visit each of a subject's rows is, whatever their order in the data."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastme.data.clusters import Grouping
from fastme.data.table import Table, combine, distinct

MOST_VISITS = 64


@dataclass(frozen=True)
class Schedule:
    """With no `column`, visits are in the order of the rows. With no `times`, in the column's."""

    column: str | None = None
    times: np.ndarray | None = None  # that all subjects share

    @classmethod
    def find(
        cls, table: Table, subjects: Grouping, times: Iterable[str], others: Iterable[str]
    ) -> Schedule:
        """The first of `times` that tells a subject's rows apart; or of `others` like a time."""
        for name in dict.fromkeys([*(known := list(times)), *others]):
            if not _tells_apart(values := _as_numbers(table, name), subjects):
                continue
            shared = distinct(values, MOST_VISITS)
            if shared is not None and len(shared) <= 2 * subjects.sizes.max():
                return cls(name, shared)
            if name in known or shared is not None or is_scheduled(values, subjects):
                return cls(name)
        return cls()

    def visits(self, table: Table, subjects: Grouping) -> np.ndarray:
        """Counted from 0."""
        if self.column is None:
            return subjects.turns
        values = _as_numbers(table, self.column)
        if (
            self.times is not None
            and np.isin(values, self.times).all()
            and _tells_apart(values, subjects)
        ):
            return np.searchsorted(self.times, values)
        return subjects.ranks(values)


def is_scheduled(values: np.ndarray, grouping: Grouping) -> bool:
    """Whether the levels' means differ far less than chance would have them, as by design."""
    means = grouping.means(values)
    within = np.nansum((values - means[grouping.codes]) ** 2) / max(len(values) - grouping.count, 1)
    return bool(np.nanvar(means) < 0.5 * within * np.mean(1 / grouping.sizes))


def _as_numbers(table: Table, name: str) -> np.ndarray:
    column = table.column(name)
    return column if isinstance(column, np.ndarray) else column.codes.astype(float)


def _tells_apart(values: np.ndarray, subjects: Grouping) -> bool:
    return bool(combine([subjects.codes, values]).max() + 1 == len(values))
