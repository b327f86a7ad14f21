"""What the true covariates of clustered rows are regressed on, besides the exact columns.

A row's true value goes with its cluster's means of those columns (Mundlak, 1978). A subject's can
go with nothing else that changes between its rows.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastme.data.clusters import Grouping
from fastme.families.links import TIMES
from fastme.model.basis import OFFSET, base_key, slope_key, sources
from fastme.model.dataset import Dataset
from fastme.numerics.least_squares import residual_root

FEWEST_CLUSTERS = 30  # to learn from their means
LARGE = 30  # rows, with which a cluster's own effect stands for its means
SCHEDULED = 0.5  # the share of a mean's variance that the number of rows explains


def with_cluster_means(dataset: Dataset) -> Dataset:
    clusters = dataset.clusters
    if not (clusters and dataset.measurement.classical):
        return dataset
    main = clusters.main
    if main.count < FEWEST_CLUSTERS or (
        dataset.rows > LARGE * main.count and not clusters.is_subject
    ):
        return dataset
    columns = _candidates(dataset)
    steady = [column[main.first] for column in columns.values() if main.is_constant(column)]
    found = {}
    for name, column in columns.items():
        if not main.is_constant(column):
            summary = _summary(dataset, column)
            varies = np.ptp(summary) > 1e-9 * np.abs(column).max()
            if varies and (_is_timed(dataset) or not _is_scheduled(summary, main, steady)):
                found[_label(dataset, name)] = summary[main.codes]
    return replace(dataset, exposure_columns=dataset.exposure_columns | found)


def means_of_new(
    fitted: Dataset, new: Dataset, places: np.ndarray | None
) -> Mapping[str, np.ndarray]:
    """Those that the fit has. Rows of known clusters, at those `places`, take the fit's values."""
    assert fitted.clusters and new.clusters
    found = {}
    for name, column in _candidates(new).items():
        if (known := fitted.exposure_columns.get(label := _label(fitted, name))) is None:
            continue
        if places is None:
            found[label] = _summary(new, column)[new.clusters.main.codes]
        else:
            found[label] = known[fitted.clusters.main.first[places[new.clusters.main.codes]]]
    return found


def _candidates(dataset: Dataset) -> dict[str, np.ndarray]:
    noisy = {base_key(j) for j, _ in dataset.columns.slopes}
    return {
        name: np.broadcast_to(values, (1, dataset.rows))[0]
        for key, (name, values) in sources(dataset).items()
        if key not in {OFFSET, *noisy, *(slope_key(*pair) for pair in dataset.columns.slopes)}
    }


def _is_timed(dataset: Dataset) -> bool:
    """A subject's later rows exist only if it survived, so its means would give that away."""
    return bool(
        dataset.clusters and dataset.clusters.is_subject and dataset.family.support is TIMES
    )


def _label(dataset: Dataset, name: str) -> str:
    assert dataset.clusters
    return f"{'first' if _is_timed(dataset) else 'mean'}({name} | {dataset.clusters.main.name})"


def _summary(dataset: Dataset, column: np.ndarray) -> np.ndarray:
    assert dataset.clusters
    main, entry = dataset.clusters.main, getattr(dataset.family, "entry", None)
    if not _is_timed(dataset):
        return main.means(column)
    order = np.lexsort([dataset.exposure_columns.get(entry or "", main.codes), main.codes])
    return column[order[np.cumsum(main.sizes) - main.sizes]]


def _is_scheduled(means: np.ndarray, main: Grouping, steady: list[np.ndarray]) -> bool:
    """A mean time tells how long a subject stayed, which may well have depended on the outcome."""
    size = np.log(main.sizes)
    left, given_size = (
        float(np.sum(residual_root([means], [np.ones(main.count), *steady, *more]) ** 2))
        for more in ([], [size, size**2, size**3])
    )
    return left > 1e-12 * (means @ means) and given_size < (1 - SCHEDULED) * left
