"""What a cluster's rows share, as normal effects, and what its readings say of them."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from fastme.data.clusters import INTERCEPT, Grouping
from fastme.model.dataset import Dataset
from fastme.reference.designs import Values
from fastme.reference.sources import Sources


@dataclass(frozen=True)
class GivenReadings:
    """A row's eta is N(mu + loadings'z, s2), and each cluster's z is N(0, I)."""

    log_measured: np.ndarray  # of each cluster: the log density of its readings
    mu: np.ndarray
    s2: np.ndarray
    loadings: np.ndarray  # (row, axis)


def given_readings(
    dataset: Dataset, values: Values, sources: Sources, level: np.ndarray, slopes: np.ndarray
) -> GivenReadings:
    """The arguments are those of ordinary rows, which know nothing of any effects."""
    assert dataset.clusters
    main = dataset.clusters.main
    sources, of_subject = _with_subjects(dataset, sources)
    mean = sources.mean.copy()
    for k, x in enumerate(dataset.measurement.classical):
        mean[:, k] += _of_others(dataset, values, f"{x.name} ~ ")
    sources = replace(sources, mean=mean)
    level = level + _of_others(dataset, values, "")
    log_seen, mu, s2 = sources.given_readings(level, slopes, dataset.offset)

    # How effects that are N(0, I) beforehand move eta itself, and the mean of each source.
    direct, moves = _loadings(dataset, values, of_subject)
    present = ~np.isnan(sources.seen)
    reads = sources.loading * present[..., None]
    among = reads @ sources.covariance @ reads.transpose(0, 2, 1)
    among += np.eye(present.shape[1]) * ~present[..., None]
    residual = np.where(present, sources.seen - mean @ sources.loading.T, 0)
    weighted = np.linalg.solve(among, reads @ moves)
    left = moves - sources.covariance @ reads.transpose(0, 2, 1) @ weighted
    loadings = direct + np.einsum("rs,rsa->ra", slopes, left) + left[:, -1]

    precision = np.eye(direct.shape[1]) + sum_by(
        main, np.einsum("ria,rib->rab", reads @ moves, weighted)
    )
    pull = sum_by(main, np.einsum("ri,ria->ra", residual, weighted))
    centre = np.linalg.solve(precision, pull[..., None])[..., 0]
    gain = np.sum(pull * centre, axis=1) - np.linalg.slogdet(precision)[1]
    root = np.linalg.inv(np.linalg.cholesky(precision))
    return GivenReadings(
        sum_by(main, log_seen) + gain / 2,
        mu + np.sum(loadings * centre[main.codes], axis=1),
        s2,
        np.einsum("rab,rb->ra", root[main.codes], loadings),
    )


def sum_by(grouping: Grouping, values: np.ndarray) -> np.ndarray:
    """Over each level's rows, which are on the first axis."""
    order = np.argsort(grouping.codes, kind="stable")
    return np.add.reduceat(values[order], np.cumsum(grouping.sizes) - grouping.sizes)


def _with_subjects(dataset: Dataset, sources: Sources) -> tuple[Sources, np.ndarray]:
    """The rows given their subjects' true values; and (row, source, axis) loadings on those."""
    assert dataset.clusters
    main, latents = dataset.clusters.main, dataset.measurement.latents
    own = [k for k, x in enumerate(latents) if x.once is not None]
    first = main.first[main.codes]
    across = sources.covariance[:, own]
    root = np.linalg.cholesky(across[first][..., own])
    loadings = np.linalg.solve(root, across).transpose(0, 2, 1)
    covariance = sources.covariance - loadings @ loadings.transpose(0, 2, 1)
    covariance[:, own] = covariance[:, :, own] = 0
    mean = sources.mean.copy()
    mean[:, own] = mean[first][:, own]
    is_copy = np.outer(first != np.arange(dataset.rows), sources.loading[:, own].any(axis=1))
    seen = np.where(is_copy, np.nan, sources.seen)
    return Sources(mean, covariance, sources.loading, seen), loadings


def _loadings(
    dataset: Dataset, values: Values, of_subject: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of eta, (row, axis), and of the sources, (row, source, axis), on all that is shared."""
    assert dataset.clusters
    main, (rows, size, _) = dataset.clusters.main, of_subject.shape
    classical = enumerate(dataset.measurement.classical)
    by_row = {k: f"{x.name} ~ " for k, x in classical if x.once is None}
    parts = [np.pad(of_subject, [(0, 0), (0, 1), (0, 0)])]  # eta goes after the sources
    for targets in ({size: ""}, by_row if main.count < rows else {}):
        for columns in main.sets if targets else ():
            effects = [(target, j) for target in targets for j in columns]
            root = _root(values, [targets[t] + main.names[j] for t, j in effects], main.name)
            parts.append(np.zeros((rows, size + 1, len(effects))))
            for (target, j), row in zip(effects, root, strict=True):
                parts[-1][:, target] += np.outer(main.columns[j], row)
    found = np.concatenate(parts, axis=2)
    return found[:, size], found[:, :size]


def _root(values: Values, names: list[str], factor: str) -> np.ndarray:
    """Of the covariance of these effects. Any sd may be 0, and any correlation 1."""
    correlation = np.eye(len(names))
    for (j, a), (k, b) in combinations(enumerate(names), 2):
        correlation[j, k] = correlation[k, j] = values[f"corr({a}, {b} | {factor})"]
    sizes, axes = np.linalg.eigh(correlation)
    sds = np.array([values[f"sd({name} | {factor})"] for name in names])
    return sds[:, None] * axes * np.sqrt(np.where(sizes > -1e-12, np.abs(sizes), np.nan))


def _of_others(dataset: Dataset, values: Values, prefix: str) -> np.ndarray:
    """What the other factors' intercepts add on each row."""
    assert dataset.clusters
    main, found = dataset.clusters.main, np.zeros(dataset.rows)
    latents = dataset.measurement.classical
    is_own = any(x.once is not None and prefix == f"{x.name} ~ " for x in latents)
    for other in dataset.clusters.others:
        # A subject's one true value can't follow a factor that changes between its rows.
        if not is_own or main.is_constant(other.codes.astype(float)):
            found += np.asarray(values[f"{prefix}{INTERCEPT} | {other.name}"])[other.codes]
    return found
