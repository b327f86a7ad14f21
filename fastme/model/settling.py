"""What a family sees of a first fit, before it fixes the constants of its likelihood."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastme.families.base import FirstFit
from fastme.families.outcome import Blur, Outcome
from fastme.families.predictive import Eta
from fastme.likelihood.compiled import slots_at
from fastme.model.model import Model
from fastme.numerics.rows import some_rows

ENOUGH_ROWS = 5000  # for a mean over them


def first_fit(model: Model, mode: np.ndarray) -> FirstFit:
    dataset, point, layout = model.dataset, mode[:, None].copy(), model.layout

    def log_joint(outcome: Outcome) -> np.ndarray:
        found = np.empty(dataset.rows)
        for rows, terms in model.described(point, replace(dataset, outcome=outcome)):
            found[rows] = terms.log_joint[:, 0]
        return found

    def predictor() -> tuple[Eta, np.ndarray]:
        most = max(segment.fan for segment in layout.segments)
        weights, mu, s2 = np.zeros((3, most, dataset.rows, 1))
        for rows, terms in model.described(point, replace(dataset, outcome=None)):
            places = slice(len(terms.mu)), rows
            weights[places], mu[places], s2[places] = terms.weights, terms.mu, terms.s2
        return Eta(mu, s2, own, np.ones((dataset.rows, 1))), weights

    own = slots_at(layout.program, point, model.slots.own[0], layout.own_count)
    groupings = dataset.clusters.every if dataset.clusters else []
    blur = partial(_blur, model, mode)
    fitted = len(model.coefficients) + sum(g.count * len(g.names) for g in groupings)
    return FirstFit(own[:, 0], fitted, log_joint, predictor, blur)


def _blur(model: Model, mode: np.ndarray, within: bool) -> Blur:
    """A quadratic form is fixed by its values at each noisy coefficient and each pair of them."""
    dataset, (opened, slots), size = model.dataset, model.opened(mode), len(model.coefficients)
    is_noisy = [
        dataset.columns.is_noisy(dataset.columns.names.index(n)) for n in model.coefficients
    ]
    first, second = np.flatnonzero(is_noisy)[np.array(np.triu_indices(sum(is_noisy)))]
    probes = np.tile(slots, len(first) + 1)  # the last is the fit itself
    probes[model.eta_slots, :-1] = model.effects[:, first] + model.effects[:, second]
    sums, count = np.zeros(probes.shape[1]), 0
    wanted = np.zeros(dataset.rows, bool)
    wanted[some_rows(dataset.rows, ENOUGH_ROWS)] = True
    for rows, terms in opened.described(probes, replace(dataset, outcome=None), wanted):
        weights = terms.weights
        apart = terms.mu - (weights * terms.mu).sum(axis=0)
        sums += (weights * (apart**2 + within * terms.s2)).sum(axis=(0, 1))
        count += len(rows)
    pairs = np.zeros((size, size))
    pairs[first, second] = pairs[second, first] = sums[:-1] / count
    alone = np.diag(pairs) / 4
    matrix = (pairs - alone - alone[:, None]) / 2 * np.outer(is_noisy, is_noisy)
    return Blur(matrix, float(sums[-1] / count))
