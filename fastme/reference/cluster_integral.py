"""The integral over each cluster's effects: many Gauss-Hermite nodes around their mode."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy import interpolate, special

from fastme.data.clusters import Grouping
from fastme.families.links import IDENTITY
from fastme.model.dataset import Dataset
from fastme.reference.clusters import GivenReadings, sum_by
from fastme.reference.designs import Values
from fastme.reference.families import log_outcomes

FEWEST_NODES, NODES_PER_UNIT = 5, 36  # on an axis: and for each unit that it moves eta
GRID, DEGREE = 81, 9  # of the spline through a row's log likelihood
NEWTON_STEPS, HALVINGS = 100, 30
AT_ONCE = 20_000  # values of mu, each of which may need a grid of its own

LogRows = Callable[[np.ndarray], np.ndarray]  # at (row, node) changes in mu


def log_outcomes_of_clusters(dataset: Dataset, values: Values, given: GivenReadings) -> np.ndarray:
    """The log density of each cluster's outcomes, given its readings."""
    assert dataset.clusters
    main, is_normal = dataset.clusters.main, dataset.y.is_normal

    def log_rows(changes: np.ndarray) -> np.ndarray:
        row = np.repeat(np.arange(dataset.rows), changes.shape[1])
        mu = (given.mu[:, None] + changes).ravel()
        parts = (slice(start, start + AT_ONCE) for start in range(0, len(row), AT_ONCE))
        found = [log_outcomes(dataset, values, row[p], mu[p], given.s2[row[p]]) for p in parts]
        return np.concatenate(found).reshape(changes.shape)

    # A normal's log is a parabola, so any step gives its derivatives, and one node its integral.
    step = dataset.y.scale * (1.0 if is_normal else 0.01)
    mode, information = _mode(main, log_rows, given.loadings, step)
    precision = _precision(main, given.loadings, information)
    root = np.linalg.inv(np.linalg.cholesky(precision)).transpose(0, 2, 1)

    # Turn the axes so that the last ones move no eta, and need one node.
    moves = np.einsum("ra,rab->rb", given.loadings, root[main.codes])
    axes = root @ np.linalg.eigh(sum_by(main, moves[:, :, None] * moves[:, None]))[1][..., ::-1]
    moves = np.einsum("ra,rab->rb", given.loadings, axes[main.codes])
    reaches = np.abs(moves).max(axis=0)
    reaches *= np.sqrt(information.max()) if dataset.family.link is IDENTITY else 1
    counts = np.where(reaches > 1e-6, FEWEST_NODES + NODES_PER_UNIT * reaches, 1).astype(int)
    nodes, log_weights = _rule(np.ones_like(counts) if is_normal else counts)

    at_mode = np.sum(given.loadings * mode[main.codes], axis=1)
    logs = sum_by(main, _at_many(log_rows, at_mode[:, None] + moves @ nodes))
    logs -= np.sum((mode[..., None] + axes @ nodes) ** 2, axis=1) / 2
    return special.logsumexp(logs + log_weights, axis=1) - np.linalg.slogdet(precision)[1] / 2


def _mode(
    main: Grouping, log_rows: LogRows, loadings: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """By Newton's method; and minus each row's second derivative there."""

    def around(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        changes = np.sum(loadings * z[main.codes], axis=1, keepdims=True)
        logs = log_rows(changes + step * np.array([-1, 0, 1]))
        return logs, sum_by(main, logs[:, 1]) - np.sum(z**2, axis=1) / 2

    mode = np.zeros((main.count, loadings.shape[1]))
    logs, height = around(mode)
    for _ in range(NEWTON_STEPS):
        information = np.maximum(logs @ [-1, 2, -1], 0) / step**2
        slope = sum_by(main, loadings * (logs @ [-1, 0, 1])[:, None] / (2 * step)) - mode
        move = np.linalg.solve(_precision(main, loadings, information), slope[..., None])[..., 0]
        if not np.sum(move * slope, axis=1).max() > 1e-3:
            return mode + move, information
        for _ in range(HALVINGS):
            logs, reached = around(mode + move)
            if (is_better := reached > height - 1e-4).all():
                break
            move[~is_better] /= 2
        mode, height = mode + move, reached
    raise ArithmeticError("The mode of a cluster's effects wasn't found.")


def _precision(main: Grouping, loadings: np.ndarray, information: np.ndarray) -> np.ndarray:
    products = np.einsum("r,ra,rb->rab", information, loadings, loadings)
    return np.eye(loadings.shape[1]) + sum_by(main, products)


def _rule(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(axis, node) places, and log weights for an integrand that has the normal's kernel in it."""
    places, weights = zip(*map(special.roots_hermitenorm, counts), strict=True)
    nodes = np.array([grid.ravel() for grid in np.meshgrid(*places, indexing="ij")])
    weight = reduce(np.multiply.outer, (w / w.sum() for w in weights)).ravel()
    matters = weight > 1e-60
    return nodes[:, matters], np.log(weight[matters]) + np.sum(nodes[:, matters] ** 2, axis=0) / 2


def _at_many(log_rows: LogRows, changes: np.ndarray) -> np.ndarray:
    """A row depends on the effects through one number, so a grid of that serves all the nodes."""
    if changes.shape[1] <= 4 * GRID:
        return log_rows(changes)
    low, width = changes.min(axis=1)[:, None], np.ptp(changes, axis=1)[:, None] + 1e-9
    grid = np.linspace(0, 1, GRID)
    spline = interpolate.make_interp_spline(grid, log_rows(low + width * grid).T, DEGREE)
    each = zip(spline.c.T, (changes - low) / width, strict=True)
    return np.array([interpolate.BSpline(spline.t, c, DEGREE)(at) for c, at in each])
