"""What the true covariates of clustered rows are regressed on, besides the exact columns.

A row's true value goes with its cluster's means of those columns (Mundlak, 1978). A subject's can
go with nothing else that changes between its rows. But a mean time tells how long a subject stayed,
which may have depended on the outcome: there its first row stands in for its mean.
"""

import numpy as np

from fastme.data.clusters import Grouping
from fastme.families.links import TIMES
from fastme.model.basis import OFFSET, base_key, slope_key, sources
from fastme.model.dataset import Dataset
from fastme.numerics.evidence import VERY_CLEAR, deviate
from fastme.numerics.least_squares import residual_root

FEWEST_CLUSTERS = 30  # to learn from their means
LARGE = 30  # rows, with which a cluster's own effect stands for its means
SUMMARIES = ("mean", "first")


def cluster_means(dataset: Dataset) -> dict[str, np.ndarray]:
    clusters = dataset.clusters
    if not (clusters and dataset.measurement.classical):
        return {}
    main, is_subject = clusters.main, clusters.is_subject
    if main.count < FEWEST_CLUSTERS or (dataset.rows > LARGE * main.count and not is_subject):
        return {}
    columns, found = _candidates(dataset), {}
    changing = [name for name, column in columns.items() if not main.is_constant(column)]
    steady = [column[main.first] for name, column in columns.items() if name not in changing]
    for name in changing:
        is_timed = is_subject and (
            dataset.family.support is TIMES
            or _follows_size(main.means(columns[name]), main, steady)
        )
        kind = SUMMARIES[is_timed]
        if np.ptp(values := _summary(kind, columns[name], dataset)) > 1e-9 * np.ptp(columns[name]):
            found[f"{kind}({name} | {main.name})"] = values[main.codes]
    return found


def means_of_new(fitted: Dataset, new: Dataset, places: np.ndarray | None) -> dict[str, np.ndarray]:
    """Those that the fit has. Rows of known clusters, at those `places`, take the fit's values."""
    assert fitted.clusters and new.clusters
    found, main = {}, fitted.clusters.main
    for name, column in _candidates(new).items():
        for kind in SUMMARIES:
            if (label := f"{kind}({name} | {main.name})") in fitted.exposure_columns:
                known = fitted.exposure_columns[label][main.first]
                values = _summary(kind, column, new) if places is None else known[places]
                found[label] = values[new.clusters.main.codes]
    return found


def _candidates(dataset: Dataset) -> dict[str, np.ndarray]:
    pairs = dataset.columns.slopes
    others = {OFFSET, *(base_key(j) for j, _ in pairs), *(slope_key(*pair) for pair in pairs)}
    return {
        name: np.broadcast_to(values, (1, dataset.rows))[0]
        for key, (name, values) in sources(dataset).items()
        if key not in others
    }


def _summary(kind: str, column: np.ndarray, dataset: Dataset) -> np.ndarray:
    """The first row is that with the earliest entry, if there are entry times."""
    assert dataset.clusters
    main, entry = dataset.clusters.main, getattr(dataset.family, "entry", None)
    if kind == "mean":
        return main.means(column)
    order = np.lexsort([dataset.exposure_columns.get(entry or "", main.codes), main.codes])
    return column[order[np.cumsum(main.sizes) - main.sizes]]


def _follows_size(means: np.ndarray, main: Grouping, steady: list[np.ndarray]) -> bool:
    size = np.log(main.sizes)
    left, given_size = (
        float(np.sum(residual_root([means], [np.ones(main.count), *steady, *more]) ** 2))
        for more in ([], [size, size**2])
    )
    if left <= 1e-20 * (means @ means):
        return False
    return deviate(max(1 - given_size / left, 1e-12) * main.count / 2, 2) > VERY_CLEAR
