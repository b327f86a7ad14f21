"""Which baseline hazard each row has."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from fastme.data.containers import as_label
from fastme.data.table import Table
from fastme.exceptions import InputError, suggest

MOST_STRATA = 100

# A stratified fit's `Outcome.context`. Any other survival fit's is the entry time alone.
CONTEXT = np.dtype([("entry", float), ("stratum", np.intp)])

Rows = np.ndarray | slice


@dataclass(frozen=True)
class Stratification:
    """The combinations of the columns' levels that the fitted rows have."""

    columns: tuple[str, ...]
    labels: tuple[str, ...]  # such as "site=2, sex=F"

    @classmethod
    def of(cls, table: Table, columns: tuple[str, ...]) -> Stratification:
        _, firsts = _combinations(table, columns)
        if len(firsts) > MOST_STRATA:
            raise InputError(
                f"There are {len(firsts):,} strata of {' and '.join(map(repr, columns))}, and the "
                f"limit is {MOST_STRATA}. Merge some, or leave out strata= and add a random "
                f"effect to the formula, as (1 | {columns[0]})."
            )
        return cls(columns, tuple(dict.fromkeys(_labels(table, columns, firsts))))

    def codes(self, table: Table) -> np.ndarray:
        """Each row's place in `labels`."""
        for name in self.columns:
            if name not in table.names:
                raise InputError(
                    f"The new rows have no column {name!r}. Each of its strata has its own "
                    "baseline hazard, so add it."
                )
        for name, gaps in table.gaps(self.columns).items():
            raise InputError(
                f"The stratum {name!r} is missing at {table.where(gaps)}. Fill it in, or drop "
                "those rows."
            )
        codes, firsts = _combinations(table, self.columns)
        found = _labels(table, self.columns, firsts)
        places = pd.Index(self.labels).get_indexer(pd.Index(found))[codes]
        if (unseen := places < 0).any():
            label = found[codes[unseen][0]]
            raise InputError(
                f"The stratum {label!r}, at {table.where(unseen)}, wasn't among the fitted rows, "
                f"so it has no baseline hazard. {suggest(label, self.labels)}"
            )
        return places

    def context(self, table: Table, entry: np.ndarray) -> np.ndarray:
        context = np.empty(len(table), CONTEXT)
        context["entry"], context["stratum"] = entry, self.codes(table)
        return context

    def indicators(self, table: Table) -> dict[str, np.ndarray]:
        """Of every stratum but the first."""
        codes = self.codes(table)
        return {label: (codes == k).astype(float) for k, label in enumerate(self.labels) if k}


def entry_of(context: np.ndarray) -> np.ndarray:
    return context["entry"] if context.dtype == CONTEXT else context


def stratum_of(context: np.ndarray) -> np.ndarray:
    return context["stratum"] if context.dtype == CONTEXT else np.zeros(context.shape, np.intp)


def by_stratum(context: np.ndarray) -> Iterator[tuple[int, Rows]]:
    """Each stratum that these rows have, and which of them are in it."""
    if context.dtype != CONTEXT:
        yield 0, slice(None)
        return
    codes = stratum_of(context).ravel()
    for code in np.unique(codes).tolist():
        yield code, np.flatnonzero(codes == code)


def _combinations(table: Table, columns: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code, in the order of the columns' levels, and the first row with each code."""
    codes = np.zeros(len(table), np.intp)
    for name in columns:
        more, levels = pd.factorize(table.identifiers(name), sort=True)
        combined = codes * len(levels) + more
        _, firsts, codes = np.unique(combined, return_index=True, return_inverse=True)
    return codes, firsts


def _labels(table: Table, columns: tuple[str, ...], rows: np.ndarray) -> list[str]:
    parts = [
        [f"{name}={_label(level)}" for level in table.identifiers(name)[rows]] for name in columns
    ]
    return [", ".join(words) for words in zip(*parts, strict=True)]


def _label(level: object) -> str:
    """The same for 2, 2.0 and a category 2, since new rows may hold any of them."""
    if isinstance(level, Real | np.bool_) and float(level).is_integer():
        return str(int(level))  # type: ignore[arg-type]
    return as_label(level)
