"""What a clustered model has beyond its formula, and what it can't allow for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastme.data.clusters import INTERCEPT
from fastme.families.links import IDENTITY, REAL
from fastme.model.cluster_means import cluster_means
from fastme.model.dataset import Dataset
from fastme.model.rough import Groundwork
from fastme.model.summing import would_bend


def with_cluster_defaults(dataset: Dataset) -> Dataset:
    if not (clusters := dataset.clusters):
        return dataset
    if dataset.robust and lacks_intercept(dataset):
        clusters = replace(clusters, main=clusters.main.with_intercept(), is_assumed=True)
    related = dataset.exposure_columns | cluster_means(dataset)
    return replace(dataset, clusters=clusters, exposure_columns=related)


def lacks_intercept(dataset: Dataset) -> bool:
    """Whatever else made a subject's outcomes alike would pass for error, and inflate the slope.

    Rows of follow-up that end at a subject's one event are no repeated outcome.
    """
    clusters, family = dataset.clusters, dataset.family
    if not (clusters and clusters.is_subject) or INTERCEPT in clusters.main.names:
        return False
    if family.support is REAL:
        return True
    events = family.events(dataset.y, np.zeros(dataset.rows))[0]
    return bool(np.bincount(clusters.main.codes, events > 0).max() > 1)


def skew_warnings(ground: Groundwork) -> Iterator[str]:
    """Independent rows would get a skewed exposure."""
    dataset = ground.dataset
    if not dataset.clusters or dataset.family.link is IDENTITY or dataset.exposure_shape != "auto":
        return
    first = dataset.clusters.main.first  # one row of each cluster; or else all, within clusters
    for k, x in enumerate(dataset.measurement.classical if dataset.robust else ()):
        if would_bend(ground, k, first) or (x.once is None and would_bend(ground, k)):
            yield (
                f"The true {x.name!r} is clearly skewed, but with clusters it can only be taken as "
                "normal, which may bias its slope. Fit it on a scale on which it is about normal, "
                f'as np.log({x.name}) with log=True; or accept that with exposure_shape="normal".'
            )
