"""Fits with a few draws, and what the reference says at each of those draws."""

import warnings
from dataclasses import replace

import numpy as np
from models import DESIGNS, FAMILIES, example
from scipy import special

import fastme
from fastme import reference

SHORT_WALK = {"sampler": "random_walk", "chains": 1, "warmup": 200, "thin": 30, "cores": 1}
DIFFERENTIAL = {"b": fastme.Misclassified(proxy="b_said", differential=True)}

# Every design, each with one family, so that every family has at least three designs.
PAIRS = [(design, list(FAMILIES)[i % len(FAMILIES)]) for i, design in enumerate(DESIGNS)]


def short_fit(draws=4, **arguments):
    """The arithmetic after a fit can be checked at any points, so these needn't have converged."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return fastme.fit(**arguments, **SHORT_WALK, draws=draws, seed=1)


def arguments_of(design, family, rows=50):
    if design != "differential":
        return example(design, family, rows)[0]
    arguments = example("validated_binary", family, rows)[0]
    return arguments | {"errors": arguments["errors"] | DIFFERENTIAL}


def each_draw(fit):
    """Each draw's named values. Cox's gets the intercept that its baseline implies."""
    model = fit._view.model
    for row in np.stack([values.ravel() for values in fit.draws.values()], axis=1):
        values = dict(zip(fit.draws, row, strict=True))
        if model.dataset.family.has_baseline:
            slopes = [values.get(name, 0) for name in model.dataset.columns.names]
            offset = 0 if model.dataset.offset is None else model.dataset.offset.mean()
            values["Intercept"] = -np.dot(slopes, model.column_means) - offset
        yield values


def joint_with_each_answer(fit, arguments):
    """(2, draw, row): log p(y, measurements) for a yes/no outcome of 0, and of 1."""
    data, model = arguments["data"], fit._view.model
    odd = np.arange(len(data)) % 2  # the reference, like `fit`, refuses a constant outcome
    regressors = reference.Likelihood(**arguments)._regressors  # an entry time is among them
    found = []
    for y in (odd, 1 - odd):
        joint = reference.Likelihood(**arguments | {"data": data.assign(y=y), "family": "logistic"})
        joint._regressors |= regressors
        joint._model = model  # whose cells follow the outcome's family
        joint.dataset = replace(joint.dataset, measurement=model.dataset.measurement)
        found.append([joint.rows(values) for values in each_draw(fit)])
    return np.where(odd, found[::-1], found)


def log_likelihood(fit, arguments):
    """(draw, row): log p(y | measurements)."""
    joint = reference.Likelihood(**arguments)
    measurements = special.logsumexp(joint_with_each_answer(fit, arguments), axis=0)
    return [joint.rows(values) for values in each_draw(fit)] - measurements
