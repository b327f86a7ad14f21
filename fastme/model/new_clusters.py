"""Which clusters the rows to predict for are in: the fit's own, or others like them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fastme.data.clusters import Clusters, Grouping
from fastme.data.evaluation import check_finite, evaluate_on_new, with_levels
from fastme.data.table import Table
from fastme.exceptions import InputError
from fastme.model.dataset import Dataset

QUESTION = (
    'clusters="known" for more rows of the fitted clusters, or clusters="new" for others like them'
)


def are_new(fitted: Dataset, table: Table | None, clusters: object, are_true: bool) -> bool:
    """With no `table`, of the fitted rows."""
    if not (clusters is None or (isinstance(clusters, str) and clusters in ("known", "new"))):
        raise InputError(f"clusters can't be {clusters!r}. Write {QUESTION}.")
    if fitted.clusters is None:
        if clusters:
            raise InputError("The fit has no random effects and no subject=. Leave clusters= out.")
        return False
    if clusters or table is None:
        return clusters == "new"
    named = [g for g in fitted.clusters.every if {*g.by} <= {*table.names}]
    if matters := [g.name for g in named if g.names or not are_true]:
        raise InputError(
            f"The new rows name their {matters[0]}, so say which is meant: {QUESTION}."
        )
    return True


def read_new_clusters(
    fitted: Dataset, table: Table, is_new: bool
) -> tuple[Clusters | None, np.ndarray | None]:
    """And if they are known, the place in the fit of each level of the main factor."""
    if (like := fitted.clusters) is None:
        return None, None
    by, rows = like.main.by, len(table)
    if is_new and (by[-1] not in table.names):  # each row is then a cluster of its own
        main = Grouping(by, pd.RangeIndex(rows), np.arange(rows))
    else:
        main = _read(table, tuple(name for name in by if name in table.names) if is_new else by)
    columns = _read_columns(like.main, fitted, table)
    main = replace(like.main, labels=main.labels, codes=main.codes, columns=columns)
    if is_new:
        return replace(like, main=main, others=[], are_new=True), None
    others = []
    for other in like.others:
        own = _read(table, other.by)
        others.append(replace(other, codes=_places(own, other, table)[own.codes]))
    return replace(like, main=main, others=others), _places(main, like.main, table)


def _read(table: Table, by: tuple[str, ...]) -> Grouping:
    for name, gaps in table.gaps(by).items():
        raise InputError(f"{name!r} is missing at {table.where(gaps)}. Give those rows a label.")
    return Grouping.read(table, by)


def _places(own: Grouping, fitted: Grouping, table: Table) -> np.ndarray:
    places = fitted.labels.get_indexer(own.labels)
    if (unseen := places[own.codes] < 0).any():
        label = own.labels[own.codes[unseen][:1]].tolist()[0]
        raise InputError(
            f"{fitted.name} is {label!r} at {table.where(unseen)}, which the fit has not seen. "
            'Predict for those rows apart, with clusters="new".'
        )
    return places


def _read_columns(grouping: Grouping, fitted: Dataset, table: Table) -> list[np.ndarray]:
    variables = {
        name: with_levels(table, name, grouping.levels[name])
        if name in grouping.levels
        else table.numbers(name)
        for name in fitted.formula.random_slopes
    }
    found = [c for spec in grouping.specs for c in evaluate_on_new(spec, variables, len(table))[0]]
    for name, column in zip(grouping.names, found, strict=False):  # assumed ones come later
        check_finite(f"The random slope on {name!r}", column, table)
    return found
