"""What a family sees of a first fit, before it fixes the constants of its likelihood."""

from dataclasses import replace

import numpy as np

from fastme.families.base import FirstFit, Outcome
from fastme.families.predictive import Eta
from fastme.likelihood.compiled import slots_at
from fastme.model.model import Model


def first_fit(model: Model, mode: np.ndarray) -> FirstFit:
    dataset, point, layout = model.dataset, mode[:, None].copy(), model.layout

    def log_joint(outcome: Outcome) -> np.ndarray:
        found = np.empty(dataset.rows)
        for rows, _, terms in model.described(point, replace(dataset, outcome=outcome)):
            found[rows] = terms.log_joint[:, 0]
        return found

    def predictor() -> tuple[Eta, np.ndarray]:
        most = max(len(segment.terms) for segment in layout.segments)
        weights, mu, s2 = np.zeros((3, most, dataset.rows, 1))
        for rows, _, terms in model.described(point, replace(dataset, outcome=None)):
            places = slice(len(terms.mu)), rows
            weights[places], mu[places], s2[places] = terms.weights, terms.mu, terms.s2
        return Eta(mu, s2, own, np.ones((dataset.rows, 1))), weights

    own = slots_at(layout.program, point, layout.own, layout.own_count)
    return FirstFit(own[:, 0], len(model.coefficients), log_joint, predictor)
