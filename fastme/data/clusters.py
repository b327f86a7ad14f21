"""The factors that group the rows, and the columns on which their effects act."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastme.data.aliases import restore
from fastme.data.evaluation import (
    check_finite,
    check_size,
    evaluate,
    frame_columns,
)
from fastme.data.formula import Formula, RandomTerm
from fastme.data.table import Table
from fastme.exceptions import InputError, suggest

INTERCEPT = "Intercept"
MOST_OTHER_LEVELS = 200  # each is a parameter


@dataclass(frozen=True)
class Grouping:
    """A factor. One that only says whose a true value is has no effects, and so no `names`."""

    by: tuple[str, ...]
    labels: pd.Index  # of its levels
    codes: np.ndarray  # each row's level
    names: list[str] = field(default_factory=list)  # of its effects
    columns: list[np.ndarray] = field(default_factory=list)  # on which they act
    sets: list[list[int]] = field(default_factory=list)  # of effects that are correlated
    specs: list[Any] = field(default_factory=list)  # formulaic's, for each term that was written
    levels: dict[str, pd.Index] = field(default_factory=dict)  # of the factors in those

    @classmethod
    def read(cls, table: Table, by: tuple[str, ...]) -> Grouping:
        """With its levels sorted, so that the order of the rows doesn't matter."""
        keys = [table.identifiers(name) for name in by]
        each = [pd.factorize(key, sort=True)[0] for key in keys]
        joined = np.ravel_multi_index(each, [codes.max() + 1 for codes in each])
        _, first, codes = np.unique(joined, return_index=True, return_inverse=True)
        labels = pd.MultiIndex.from_arrays([np.asarray(key[first]) for key in keys], names=by)
        return cls(by, labels if len(by) > 1 else labels.get_level_values(0), codes)

    @property
    def name(self) -> str:
        return ":".join(self.by)

    @property
    def count(self) -> int:
        return len(self.labels)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.count)

    @cached_property
    def first(self) -> np.ndarray:
        """Each level's first row."""
        return np.unique(self.codes, return_index=True)[1]

    @cached_property
    def turns(self) -> np.ndarray:
        """Each row's place among those of its level."""
        return self.ranks(self.codes)

    def ranks(self, values: np.ndarray) -> np.ndarray:
        """The same, in the order of these values."""
        order, found = np.lexsort([values, self.codes]), np.empty(len(self.codes), int)
        found[order] = np.arange(len(order)) - np.repeat(
            self.sizes.cumsum() - self.sizes, self.sizes
        )
        return found

    def is_within(self, other: Grouping) -> bool:
        """Whether each of its levels is in one of the other's."""
        return np.array_equal(other.codes, other.codes[self.first][self.codes])

    def means(self, values: np.ndarray) -> np.ndarray:
        """Of each level, gaps aside."""
        is_seen = ~np.isnan(values)
        sums = np.bincount(self.codes, np.where(is_seen, values, 0), self.count)
        with np.errstate(invalid="ignore"):
            return sums / np.bincount(self.codes, is_seen, self.count)

    def differs(self, values: np.ndarray) -> np.ndarray:
        """Which rows have a value other than their level's mean, beyond rounding and gaps."""
        size = np.fmax.reduce(np.abs(values), initial=0)
        return np.abs(values - self.means(values)[self.codes]) > 1e-11 * size

    def is_constant(self, values: np.ndarray) -> bool:
        return not self.differs(np.broadcast_to(values, self.codes.shape)).any()

    def with_effects(self, names: list[str], columns: Sequence[np.ndarray]) -> Grouping:
        """More of them, correlated with each other alone."""
        places = list(range(len(self.names), len(self.names) + len(names)))
        found = {"names": self.names + names, "columns": [*self.columns, *columns]}
        return replace(self, **found, sets=[*self.sets, places])  # type: ignore[arg-type]

    def take(self, rows: np.ndarray) -> Grouping:
        kept, codes = np.unique(self.codes[rows], return_inverse=True)
        columns = [column[rows] for column in self.columns]
        return replace(self, labels=self.labels[kept], codes=codes, columns=columns)


@dataclass(frozen=True)
class Clusters:
    """The effects of `main` are integrated out. Those of the others are sampled."""

    main: Grouping
    others: list[Grouping] = field(default_factory=list)
    is_subject: bool = False  # some covariate has one true value for each level of `main`
    # The last of its effects weren't in the formula: the source of each, or None for an intercept.
    assumed: tuple[Any, ...] = ()
    are_new: bool = False  # of rows to predict for: no level is taken for one of the fit's

    @property
    def every(self) -> list[Grouping]:
        return [self.main, *self.others]

    def named(self, name: object) -> Grouping:
        """Of site:id, id alone will do."""
        names = {g.by[-1]: g for g in self.every} | {g.name: g for g in self.every}
        if not (isinstance(name, str) and name in names):
            raise InputError(f"The fit has no clusters named {name!r}. {suggest(name, names)}")
        return names[name]

    def take(self, rows: np.ndarray) -> Clusters | None:
        """Those rows, with the random effects alone."""
        kept = [grouping.take(rows) for grouping in self.every if grouping.names]
        kept.sort(key=lambda grouping: (len(grouping.names) == 1, -grouping.count))
        return Clusters(kept[0], kept[1:]) if kept else None


def read_clusters(
    formula: Formula, table: Table, subject: tuple[str, ...] | None
) -> Clusters | None:
    """`subject` has the columns that say whose each row is, if any subject has several."""
    found: dict[frozenset[str], Grouping] = {}
    for term in formula.random:
        grouping = found.get(key := frozenset(term.by)) or Grouping.read(table, term.by)
        found[key] = _with_term(grouping, term, formula, table)
    groupings = sorted(found.values(), key=lambda g: (-g.count, -len(g.names)))
    if subject:
        main = found.get(frozenset(subject)) or Grouping.read(table, subject)
        return _checked(Clusters(main, [g for g in groupings if g is not main], True))
    return _checked(Clusters(groupings[0], groupings[1:])) if groupings else None


def _with_term(grouping: Grouping, term: RandomTerm, formula: Formula, table: Table) -> Grouping:
    variables = frame_columns(formula, table, formula.variables_in(term.effects))
    check_size(replace(formula, right=term.effects), variables)
    columns, spec = evaluate(term.effects, variables, len(table))
    names = [restore(name) for name in spec.column_names]
    for name, column in zip(names, columns, strict=True):
        check_finite(f"The random slope on {name!r}", column, table)
        if name in grouping.names:
            raise InputError(
                f"Two random terms give {grouping.name} an effect on {name}. Every term has an "
                f"intercept, unless it is written as (0 + time | {grouping.name})."
            )
        if name != INTERCEPT and grouping.is_constant(column):
            raise InputError(
                f"{name!r} never changes within a level of {grouping.name}, so it can't have a "
                f"random slope there. Write (1 | {grouping.name})."
            )
    for part in (
        [slice(None)] if term.is_correlated else (slice(j, j + 1) for j in range(len(names)))
    ):
        grouping = grouping.with_effects(names[part], list(columns[part]))
    levels = {n: c.categories for n, c in variables.items() if isinstance(c, pd.Categorical)}
    return replace(grouping, specs=[*grouping.specs, spec], levels=grouping.levels | levels)


def _checked(clusters: Clusters) -> Clusters:
    main = clusters.main
    for grouping in clusters.every:
        if grouping.count == 1:
            raise InputError(
                f"{grouping.name} has only one level on the rows used, so nothing shows how its "
                "levels differ. Leave it out."
            )
    why = "has the subjects" if clusters.is_subject else "has the most levels"
    for grouping in clusters.others:
        if grouping.names != [INTERCEPT]:
            raise InputError(
                f"Only one factor can have random slopes: {main.name}, which {why}. Write "
                f"(1 | {grouping.name})."
            )
        if grouping.count == main.count and main.is_within(grouping):
            raise InputError(
                f"{grouping.name} and {main.name} group the rows alike, so their effects can't be "
                f"told apart. Use {main.name} alone."
            )
    if (levels := sum(grouping.count for grouping in clusters.others)) > MOST_OTHER_LEVELS:
        raise InputError(
            f"Beside {main.name}, which {why}, the other factors have {levels:,} levels, and the "
            f"limit is {MOST_OTHER_LEVELS}. Merge their levels, or leave one out."
        )
    return clusters
