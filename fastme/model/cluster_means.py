"""What the true covariates of clustered rows are regressed on, besides the exact columns.

A row's true value goes with its cluster's means of those columns (Mundlak, 1978). A subject's can
go with nothing else that changes between its rows. But a mean time tells how long a subject stayed,
which may have depended on the outcome. So the summary of a column must not follow the rows' number.
"""

import numpy as np

from fastme.data.clusters import Grouping
from fastme.data.visits import is_scheduled
from fastme.model.basis import OFFSET, base_key, slope_key, sources
from fastme.model.dataset import Dataset
from fastme.numerics.evidence import VERY_CLEAR, deviate
from fastme.numerics.least_squares import residual_root

FEWEST_CLUSTERS = 30  # to learn from their means
LARGE = 30  # rows, with which a cluster's own effect stands for its means
EXTREMES = {"min": 1, "max": -1}
LEAKY = 0.2  # the share of a summary's variance that the number of rows explains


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
        kind = _choose(columns[name], dataset, steady)
        if kind and np.ptp(values := _summary(kind, columns[name], dataset)) > 1e-9 * np.ptp(
            columns[name]
        ):
            found[f"{kind}({name} | {main.name})"] = values[main.codes]
    return found


def means_of_new(fitted: Dataset, new: Dataset, places: np.ndarray | None) -> dict[str, np.ndarray]:
    """Those that the fit has. Rows of known clusters, at those `places`, take the fit's values."""
    assert fitted.clusters and new.clusters
    found, main, own = {}, fitted.clusters.main, new.clusters.main
    for name, column in _candidates(new).items():
        for kind in ("mean", "first", *EXTREMES):
            if (label := f"{kind}({name} | {main.name})") not in fitted.exposure_columns:
                continue
            known = fitted.exposure_columns[label][main.first]
            values = _summary(kind, column, new) if places is None else known[places]
            if places is None and kind == "mean":  # a few rows say only so much of a whole cluster
                within = np.var(_candidates(fitted)[name] - known[main.codes])
                noise = within * np.maximum(1 / own.sizes - np.mean(1 / main.sizes), 0)
                values = values + (known.mean() - values) * noise / (noise + known.var())
            found[label] = values[own.codes]
    return found


def _choose(column: np.ndarray, dataset: Dataset, steady: list[np.ndarray]) -> str | None:
    """Times that were set by design differ too little between clusters to matter."""
    assert dataset.clusters
    main = dataset.clusters.main
    if dataset.clusters.is_subject and dataset.family.entry_column:
        return "first"
    shares = {
        kind: _by_size(_summary(kind, column, dataset), main, steady)
        for kind in (*EXTREMES, "mean")
    }
    if deviate(max(shares["mean"], 1e-12) * main.count / 2, 2) < VERY_CLEAR:
        return None if is_scheduled(column, main) else "mean"
    kind = min(shares, key=shares.__getitem__)
    return kind if shares[kind] < LEAKY else None


def _candidates(dataset: Dataset) -> dict[str, np.ndarray]:
    pairs = dataset.columns.slopes
    others = {OFFSET, *(base_key(j) for j, _ in pairs), *(slope_key(*pair) for pair in pairs)}
    return {
        name: np.broadcast_to(values, (1, dataset.rows))[0]
        for key, (name, values) in sources(dataset).items()
        if key not in others
    }


def _summary(kind: str, column: np.ndarray, dataset: Dataset) -> np.ndarray:
    """The first row is that with the earliest entry."""
    assert dataset.clusters
    main = dataset.clusters.main
    if kind == "mean":
        return main.means(column)
    entry = dataset.exposure_columns.get(dataset.family.entry_column or "", main.codes)
    order = np.lexsort([EXTREMES[kind] * column if kind in EXTREMES else entry, main.codes])
    return column[order[np.cumsum(main.sizes) - main.sizes]]


def _by_size(values: np.ndarray, main: Grouping, steady: list[np.ndarray]) -> float:
    """The share of their variance, given the steady columns, that the clusters' sizes explain."""
    size = np.log(main.sizes)
    left, given_size = (
        float(np.sum(residual_root([values], [np.ones(main.count), *steady, *more]) ** 2))
        for more in ([], [size, size**2])
    )
    return 1 - given_size / left if left > 1e-20 * (values @ values) else 0.0
