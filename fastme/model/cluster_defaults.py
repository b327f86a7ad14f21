"""What a clustered model has beyond its formula, and what it can't allow for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastme.data.clusters import INTERCEPT, Clusters, Grouping
from fastme.families.links import REAL
from fastme.model.basis import Key, base_key, slope_key, sources
from fastme.model.cluster_checks import most_effects
from fastme.model.cluster_means import cluster_means, means_of_new
from fastme.model.cluster_skew import check_skew
from fastme.model.dataset import Dataset
from fastme.model.rough import Groundwork
from fastme.numerics.least_squares import residual_root


def with_cluster_defaults(dataset: Dataset) -> Dataset:
    if not (clusters := dataset.clusters):
        return dataset
    if dataset.robust and (lacking := lacking_effects(dataset)):
        clusters = _with_assumed(clusters, dataset, lacking)
    related = dataset.exposure_columns | cluster_means(dataset)
    return replace(dataset, clusters=clusters, exposure_columns=related)


def with_defaults_of(fitted: Dataset, new: Dataset, places: np.ndarray | None) -> Dataset:
    """The same for new rows. `places` is where the fit has their clusters, if those are known."""
    assert new.clusters
    main = new.clusters.main
    columns = [*main.columns, *(_source(new, key)[1] for key in new.clusters.assumed)]
    related = new.exposure_columns | means_of_new(fitted, new, places)
    clusters = replace(new.clusters, main=replace(main, columns=columns))
    return replace(new, clusters=clusters, exposure_columns=related)


def lacking_effects(dataset: Dataset) -> list[Key | None]:
    """The random effects that a subject needs beside its true values: None for an intercept.

    Whatever else made its outcomes alike, or their trend, would pass for error in those values, and
    inflate the slope or make an interaction. Follow-up that ends at one event has no such repeats.
    """
    clusters = dataset.clusters
    if not (clusters and clusters.is_subject and _has_repeats(dataset, clusters.main)):
        return []
    main, latents = clusters.main, dataset.measurement.latents
    found: list[Key | None] = [] if INTERCEPT in main.names else [None]
    spanned = [np.ones(dataset.rows), *main.columns]
    for (j, k), slope in dataset.columns.slopes.items():
        if latents[k].once is None or not slope.ndim or main.is_constant(slope[0]):
            continue
        if not _is_spanned(slope[0], spanned):
            spanned.append(slope[0])
            exact = (
                base_key(i)
                for i, base in enumerate(dataset.columns.base)
                if _is_spanned(slope[0], [base[0]])
            )
            found.append(next(exact, slope_key(j, k)))
    return found


def _has_repeats(dataset: Dataset, main: Grouping) -> bool:
    if dataset.family.support is REAL:
        return main.count < dataset.rows
    events = dataset.family.events(dataset.y, np.zeros(dataset.rows))[0]
    return bool(np.bincount(main.codes, events > 0).max() > 1)


def _is_spanned(column: np.ndarray, others: list[np.ndarray]) -> bool:
    return bool(np.sum(residual_root([column], others) ** 2) < 1e-16 * (column @ column))


def _source(dataset: Dataset, key: Key | None) -> tuple[str, np.ndarray]:
    name, values = (INTERCEPT, np.ones(())) if key is None else sources(dataset)[key]
    return name, np.broadcast_to(values, (1, dataset.rows))[0]


def _with_assumed(clusters: Clusters, dataset: Dataset, keys: list[Key | None]) -> Clusters:
    """They are correlated with all the others. Slopes are left out if there is no room for them."""
    main = clusters.main
    if len(main.names) + len(keys) > most_effects(dataset):
        keys = [key for key in keys if key is None and len(main.names) < most_effects(dataset)]
    if not keys:
        return clusters
    names, columns = zip(*(_source(dataset, key) for key in keys), strict=True)
    main = main.with_effects([*names], columns)
    together = sorted(range(len(main.names)), key=lambda j: main.names[j] != INTERCEPT)
    return replace(clusters, main=replace(main, sets=[together]), assumed=tuple(keys))


def cluster_warnings(ground: Groundwork) -> Iterator[str]:
    """Of what the default would allow for, if it could."""
    dataset = ground.dataset
    if not (dataset.clusters and dataset.robust):
        return
    if lacking := lacking_effects(dataset):
        listed = ", ".join(_source(dataset, key)[0] for key in lacking)
        yield (
            f"Subjects may differ in the effect of {listed}, which would pass for an interaction "
            f"with their true values. But they can have only {most_effects(dataset)} random "
            "effects. Let a noisy covariate interact with just one column that changes over visits."
        )
    yield from check_skew(ground)
