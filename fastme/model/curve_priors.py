"""The default prior of a curve: wide on its slope, and ever narrower on each further bend.

Project x, x^2, x^3... in turn on its columns, and make those orthonormal over the true values. A
wide prior on every column would let the curve swing where the readings can't tell.
"""

from collections.abc import Iterator

import numpy as np

from fastme.model.attenuation import Regression
from fastme.model.coefficients import slope_prior
from fastme.model.rough import Groundwork
from fastme.numerics.least_squares import independent
from fastme.parameters.priors import Prior
from fastme.parameters.tape import dot
from fastme.parameters.transforms import Parameters

BENDS = (0.5, 0.25, 0.125)  # the sds of their priors; the last serves for the rest
WORDS = "normal with its curve's other columns, and narrower for each further bend"


def add_curve_priors(parameters: Parameters, regression: Regression) -> None:
    """In place of the columns' own. A curve keeps those if the user gave it any prior."""
    ground, coefficients = regression.ground, regression.coefficients
    for places, weights in _directions(ground):
        if any(parameters.has_prior(coefficients[j].name) for j in places):
            continue
        stage = "sampled" if parameters.defaults_on_sampled else "value"
        values = [getattr(p, stage) for p in coefficients.values()]
        for i, row in enumerate(weights[:, list(coefficients)].tolist()):
            unit = ground.outcome.fit.spread
            bend = Prior("norm", scale=BENDS[min(i, len(BENDS)) - 1] * unit)
            prior = bend if i else slope_prior(ground, True, 0.0, unit)
            parameters.log_jacobian += prior.log_density(dot(row, values))
        for j in places:
            coefficients[j].default, coefficients[j].default_words = Prior("uniform"), WORDS


def _directions(ground: Groundwork) -> Iterator[tuple[list[int], np.ndarray]]:
    """For each partner: its columns, and the (direction, column) weights on inner coefficients.

    The curve with no partner is judged at the others' means: their 0 may be far from the data.
    """
    columns = ground.dataset.columns
    if (curve := columns.curve) is None:
        return
    own, functions = columns.functions_of_curve()
    functions = (functions - functions.mean(axis=1, keepdims=True)) / np.sqrt(functions.shape[1])
    partners = ground.slopes[own, curve.latent]  # (column, z), over the columns' scales
    sizes = partners[np.arange(len(own)), np.abs(partners).argmax(axis=1)]
    kinds = np.unique(np.round(partners / sizes[:, None], 8) + 0.0, axis=0, return_inverse=True)[1]
    is_plain = np.count_nonzero(partners[:, 1:], axis=1) == 0
    values = curve.variable.logged(curve.typical)
    values = np.log(values - curve.floor) if -np.inf < curve.floor < values[0] else values
    values = (values - values.mean()) / values.std()
    for kind in np.unique(kinds):
        members = np.flatnonzero(kinds.ravel() == kind)
        axes = _ordered_axes(functions[members], values)
        if axes is None or len(members) < 2:
            continue
        first, weights = partners[members[0]] / sizes[members[0]], np.zeros(len(own))
        sd = np.linalg.norm(ground.basis.factor @ first[1:])
        weights[members] = sizes[members] * (sd if is_plain.any() else np.hypot(sd, first[0]))
        if is_plain[members[0]]:
            weights = partners[:, 0]
        found = np.zeros((len(members), len(columns.names)))
        found[:, own] = axes.T @ functions.T * weights
        yield [own[i] for i in members], found


def _ordered_axes(functions: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """(value, direction): orthonormal, in the span of the functions. None if they are collinear."""
    count = len(functions)
    if len(independent(functions.T, np.full(count, 1e-8))) < count:
        return None
    span = np.linalg.qr(functions.T)[0]
    powers = np.polynomial.hermite_e.hermevander(values, min(count, 8))[:, 1:]
    powers = np.linalg.qr(powers - powers.mean(axis=0))[0]
    wanted = span.T @ powers
    wanted = np.hstack([wanted[:, np.linalg.norm(wanted, axis=0) > 0.05], np.eye(count)])
    kept = independent(wanted, np.full(wanted.shape[1], 1e-3))
    return span @ np.linalg.qr(wanted[:, kept[:count]])[0]
