"""The formula's columns along one covariate, at enough values to be joined by straight lines."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fastme.exceptions import InputError
from fastme.model.dataset import Dataset
from fastme.plots.covariate import Covariate
from fastme.results.curves import Section

FIRST_STEPS, FINEST_STEPS = 32, 4096
TOLERANCE = 1e-3  # of a column's sd


@dataclass(frozen=True)
class Profile:
    """The columns that the covariate moves, each averaged over its partners."""

    moved: list[int]
    grid: np.ndarray
    values: np.ndarray  # (moved column, grid)

    def at(self, x: np.ndarray) -> np.ndarray:
        """(moved column, x). Level below a term's domain, as `Columns.at(within=True)` is."""
        return np.array([np.interp(x, self.grid, values) for values in self.values])


def profile_of(
    dataset: Dataset,
    covariate: Covariate,
    x: np.ndarray,
    sds: np.ndarray,
    partners: Mapping[str, np.ndarray] | None = None,
) -> Profile:
    """Over the range of `x`. `sds` are the columns'; `partners` replace those in their sample."""
    x, columns = np.unique(x[~np.isnan(x)]), dataset.columns
    if covariate.column is not None:
        return Profile([covariate.column], x[[0, -1]], x[None, [0, -1]])
    name, indices = covariate.name, columns.spec.term_indices
    spec = columns.spec.subset([t for t in indices if name in dataset.formula.variables_in([t])])
    moved = [j for term in spec.term_indices for j in indices[term]]
    own = replace(columns, spec=spec, sample={**columns.sample, **(partners or {})})
    section = Section(replace(dataset, columns=own), name)
    if covariate.levels and (discrete := dataset.measurement.discrete):
        is_factor = isinstance(section.values, pd.Categorical)
        at = section.read(discrete.levels if is_factor else np.array(discrete.levels, float), name)
        return Profile(moved, np.arange(len(at), dtype=float), section.columns(at).T)

    if (curve := columns.curve) and curve.variable.name == name and curve.floor > -np.inf:
        x = np.unique(np.maximum(x, curve.typical[0]))
    fine, tolerances = np.linspace(x[0], x[-1], FINEST_STEPS + 1), TOLERANCE * sds[moved]
    try:
        return Profile(moved, *_refined(section.columns, np.union1d(x, fine), tolerances))
    except InputError:  # a term such as C(np.abs(z)) has no value between the data's
        return Profile(moved, *_refined(section.columns, x, tolerances))


def _refined(
    columns_at: Callable[[np.ndarray], np.ndarray], choices: np.ndarray, tolerances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some of the sorted `choices`, and the columns there. Steps are halved until straight.

    A jump ends up between two neighbours, so every row stays on its own side of it.
    """
    places = np.searchsorted(choices, np.linspace(choices[0], choices[-1], FIRST_STEPS + 1))
    places = np.unique(places)
    values = columns_at(choices[places])
    is_open = np.diff(places) > 1
    while len(steps := np.flatnonzero(is_open)):
        low, high = places[steps], places[steps + 1]
        middle = (low + high) // 2
        found = columns_at(choices[middle])
        share = (choices[middle] - choices[low]) / (choices[high] - choices[low])
        straight = values[steps] + share[:, None] * (values[steps + 1] - values[steps])
        is_open[steps] = is_bent = (np.abs(found - straight) > tolerances).any(axis=1)
        places = np.insert(places, steps + 1, middle)
        values = np.insert(values, steps + 1, found, axis=0)
        is_open = np.insert(is_open, steps + 1, is_bent) & (np.diff(places) > 1)
    return choices[places], values.T
