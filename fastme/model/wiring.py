"""Wire a model's parameters to the slots in which the compiled density looks for them."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from fastme.likelihood.layout import Layout
from fastme.likelihood.segments import Slots
from fastme.model.attenuation import Regression
from fastme.model.basis import OFFSET
from fastme.model.error_parameters import ErrorParameters
from fastme.parameters.tape import Expr, Value, log, total
from fastme.parameters.transforms import Parameters

Key = tuple[int, int, int, int]  # of `Slots.log_weights`
IMPOSSIBLE = -1e4  # the log of a chance of 0
UNRECORDED: list[list[list[Value]]] = [[[]]]  # one true level, and no record of it


def intercept_correction(regression: Regression) -> Value:
    """What the user's intercept has beyond the inner one, which is at the covariates' means."""
    ground, intercept = regression.ground, regression.ground.dataset.columns.intercept
    others = ((j, p) for j, p in regression.coefficients.items() if j != intercept)
    return _shift(regression) - total(ground.outcome.means[j] * p.reported for j, p in others)


def lay_out(
    parameters: Parameters, regression: Regression, errors: ErrorParameters
) -> tuple[Layout, Slots]:
    """A layout that has no segments yet, and the slots that they will need."""
    outputs: list[Value] = []

    def place(values: Iterable[Value]) -> int:
        offset = len(parameters.start) + len(outputs)
        outputs.extend(values)
        return offset

    def place_rows(matrix: Iterable[list[Value]]) -> int:
        return place(value for row in matrix for value in row)

    ground, exposure = regression.ground, regression.exposure
    dataset, p = ground.dataset, ground.basis.size
    q, (bases, slopes) = len(exposure.slopes), _eta(regression)
    own = dataset.family.kernel_parameters(regression.own, dataset.y)
    components, m = range(len(exposure.log_weights)), len(errors.latent)
    slots = Slots(
        zero=place([0.0]),
        means=[place_rows(exposure.coefficients(c, k) for k in range(q)) for c in components],
        covariances=[[place_rows(s.matrix()) for s in of] for of in exposure.covariances],
        errors=place_rows(errors.covariance) + np.arange(m * m).reshape(m, m),
        shifts=[place(shifts) for shifts in errors.shifts],
        log_weights={key: place([w]) for key, w in _log_weights(exposure.log_weights, errors)},
        has_errors=any(errors.covariance[k][k] for k in range(m)),
    )
    parts = [parameters.log_prior()], bases, slopes, errors.prevalence, own
    log_prior, first_base, first_slope, prevalence, first_own = map(place, parts)
    program, sizes = parameters.tape.compile(outputs), (p, q, len(slopes) // p - q)
    offsets = first_base, first_slope, prevalence, first_own
    return Layout(program, log_prior, *sizes, *offsets, len(own), dataset.y.knots), slots


def _shift(regression: Regression) -> Value:
    dataset, weights = regression.ground.dataset, regression.ground.basis.weights
    own = dataset.family.kernel_parameters(regression.own, dataset.y)
    return dataset.family.intercept_shift(own, dataset.y) - float(weights.get(OFFSET, [0.0])[0])


def _eta(regression: Regression) -> tuple[list[Value], list[Value]]:
    """The inner eta's coefficients on z, and those of each latent's and extra's slope."""
    ground, coefficients = regression.ground, regression.coefficients
    outcome = ground.dataset.y

    def combined(weights: np.ndarray) -> list[Value]:
        sums: list[Value] = [0.0] * weights[0].size
        flat = weights.reshape(len(weights), -1)
        for j, i in zip(*np.nonzero(flat), strict=True):
            if j in coefficients:
                sums[i] += float(flat[j, i]) * coefficients[j].value
        return sums

    bases = combined(ground.bases)
    for j, weight in enumerate(ground.basis.weights.get(OFFSET, np.zeros(1)).tolist()[1:], 1):
        bases[j] += weight / outcome.scale
    if not ground.outcome.is_centred:
        bases[0] -= (outcome.centre + _shift(regression)) / outcome.scale
    slopes = combined(ground.slopes)
    if ground.dataset.measurement.noisy_outcome:
        slopes += [1.0] + [0.0] * (ground.basis.size - 1)
    return bases, slopes


def _log_weights(log_weights: list[Value], errors: ErrorParameters) -> Iterable[tuple[Key, Value]]:
    by_outcome = enumerate(errors.record.chances or UNRECORDED)
    for (c, weight), (outcome, chances) in product(enumerate(log_weights), by_outcome):
        for truth, of_records in enumerate(chances):
            yield (c, truth, -1, outcome), weight
            for record, chance in enumerate(of_records):
                is_possible = isinstance(chance, Expr) or chance > 0
                yield (
                    (c, truth, record, outcome),
                    weight + (log(chance) if is_possible else IMPOSSIBLE),
                )
