"""Wire a model's parameters to the slots in which the compiled density looks for them."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from fastme.families.base import Spread
from fastme.likelihood.layout import Layout
from fastme.likelihood.segments import Slots
from fastme.model.attenuation import Regression
from fastme.model.basis import OFFSET
from fastme.model.cluster_wiring import cluster_slots
from fastme.model.error_parameters import ErrorParameters
from fastme.model.random_effects import RandomEffects
from fastme.model.rough import Groundwork
from fastme.model.shape import Shape
from fastme.model.spreads import Spreads
from fastme.model.unknowns import true_variance
from fastme.parameters.tape import Expr, Value, log, sqrt, total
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
    parameters: Parameters,
    regression: Regression,
    errors: ErrorParameters,
    spreads: Spreads,
    shape: Shape | None,
    random: RandomEffects | None,
    levels: list[list[Value]],
) -> tuple[Layout, Slots]:
    """A layout that has no segments yet, and the slots that they will need."""
    outputs: list[Value] = []

    def place(values: Iterable[Value]) -> int:
        offset = len(parameters.start) + len(outputs)
        outputs.extend(values)
        return offset

    def place_rows(matrix: Iterable[list[Value]]) -> int:
        return place(value for row in matrix for value in row)

    def by_cell(matrix: list[list[Value]], factors: list[list[Value]]) -> list[int]:
        """A covariance, with each variable's sd scaled by its factor in each cell."""
        if not any(isinstance(of[0], Expr) for of in factors):
            return [place_rows(matrix)] * len(spreads.outcome)
        return [
            place(
                matrix[j][k] * (cell[j] * cell[k]) for j, k in product(range(len(cell)), repeat=2)
            )
            for cell in zip(*factors, strict=True)
        ]

    ground, exposure = regression.ground, regression.exposure
    family, outcome, p = ground.dataset.family, ground.dataset.y, ground.basis.size
    q, (bases, slopes), blur = len(exposure.slopes), _eta(regression), blur_of(regression)
    own = [
        family.kernel_parameters(regression.own, outcome, Spread(f, blur)) for f in spreads.outcome
    ]
    given_truth = [
        family.parameters_given_truth(regression.own, outcome, Spread(factor, blur))
        for factor in (spreads.given_truth if spreads.slopes or outcome.by_mean else ())
    ]
    components, m = range(len(exposure.log_weights)), len(errors.latent)
    own_places = [*map(place, own)]
    covariances = [
        [by_cell(s.matrix(), spreads.exposures) for s in of] for of in exposure.covariances
    ]
    matrices = {
        first: [outputs[first - len(parameters.start) + j * q :][:q] for j in range(q)]
        for first in sorted({first for of in covariances for cells in of for first in cells})
        if random or ground.dataset.summed
    }
    given_node, clusters = {}, None
    if summed := ground.dataset.summed:
        given_node = {f: place(_given_node(of, summed.latent)) for f, of in matrices.items()}
    if random:
        latents = ground.dataset.measurement.classical
        clusters = cluster_slots(random, levels, latents, matrices, place)
    slots = Slots(
        zero=place([0.0]),
        means=[place_rows(exposure.coefficients(c, k) for k in range(q)) for c in components],
        covariances=covariances,
        errors=by_cell(errors.covariance, [spreads.errors[k] for k in errors.latent]),
        shifts=[place(shifts) for shifts in errors.shifts],
        own=own_places,
        own_given_truth=[*map(place, given_truth)] or own_places,
        log_weights={key: place([w]) for key, w in _log_weights(exposure.log_weights, errors)},
        has_error=[bool(errors.covariance[k][k]) for k in range(m)],
        given_node=given_node,
        clusters=clusters,
        shape=place(_shape_slots(regression, shape)) if shape else 0,
        curves=place(_combined(regression, _on_curves(ground))),
        products=place(_combined(regression, _on_products(ground)))
        * bool(ground.dataset.columns.products),
    )
    first_base, first_slope, log_prior = map(place, (bases, slopes, [parameters.log_prior()]))
    # `Model.opened` takes these for the last outputs.
    prevalence, count = place_rows(errors.prevalence), len(errors.prevalence) + 1
    program, sizes = parameters.tape.compile(outputs), (p, q, len(slopes) // p - q)
    offsets = first_base, first_slope, prevalence
    layout = Layout(program, log_prior, *sizes, *offsets, len(own[0]), outcome.knots, levels=count)
    return layout, slots


def blur_of(regression: Regression) -> Value:
    blur = regression.ground.dataset.y.blur
    return blur.at([p.value for p in regression.coefficients.values()]) if blur else 0.0


def effects(regression: Regression) -> np.ndarray:
    """(slot, coefficient): how each inner coefficient moves eta's slots, from `Slots.curves` on."""
    ground, places = regression.ground, list(regression.coefficients)
    slopes = ground.straight_slopes.reshape(len(ground.bases), -1)
    return np.hstack([_on_curves(ground), _on_products(ground), ground.bases, slopes])[places].T


def _on_curves(ground: Groundwork) -> np.ndarray:
    """(column, function): what each inner coefficient multiplies a curve's functions by."""
    curve, scales = ground.dataset.columns.curve, ground.outcome.scales
    return (np.arange(len(scales))[:, None] == (curve.columns if curve else [])) / scales[:, None]


def _on_products(ground: Groundwork) -> np.ndarray:
    """(column, latent or extra): the same for its product with the summed latent."""
    dataset, scales, products = (
        ground.dataset,
        ground.outcome.scales,
        ground.dataset.columns.products,
    )
    count = len(dataset.measurement.latents) + bool(dataset.measurement.noisy_outcome)
    found = np.zeros((len(scales), count * bool(products)))
    for (j, k, other), size in products.items():
        assert dataset.summed
        found[j, k + other - dataset.summed.latent] = size / scales[j]
    return found


def _given_node(matrix: list[list[Value]], k: int) -> list[Value]:
    """The covariance given latent k, each latent's lean on it, and its sd: see `_core/nodes`."""
    entries, q = [entry for row in matrix for entry in row], len(matrix)
    if k >= q:  # an assigned value has no exposure
        return [*entries, *[0.0] * q, 1.0]
    variance = entries[k * q + k]
    leans = [1.0 if j == k else entries[j * q + k] / variance for j in range(q)]
    given = [
        0.0 if k in (i, j) else entries[i * q + j] - leans[i] * entries[j * q + k]
        for i, j in product(range(q), repeat=2)
    ]
    return [*given, *leans, sqrt(variance)]


def _shape_slots(regression: Regression, shape: Shape) -> list[Value]:
    ground, exposure = regression.ground, regression.exposure
    assert ground.dataset.summed
    k = ground.dataset.summed.latent
    variance = true_variance(exposure, k, ground.strata, ground.basis.factor)
    return shape.slots(exposure.intercepts[k][0].value, variance)


def _combined(regression: Regression, weights: np.ndarray) -> list[Value]:
    """For each entry of the later axes of `weights`, the sum of the coefficients times it."""
    sums: list[Value] = [0.0] * weights[0].size
    flat = weights.reshape(len(weights), weights[0].size)
    for j, i in zip(*np.nonzero(flat), strict=True):
        if j in regression.coefficients:
            sums[i] += float(flat[j, i]) * regression.coefficients[j].value
    return sums


def _shift(regression: Regression) -> Value:
    dataset, weights = regression.ground.dataset, regression.ground.basis.weights
    own = dataset.family.kernel_parameters(regression.own, dataset.y, Spread())
    return dataset.family.intercept_shift(own, dataset.y) - float(weights.get(OFFSET, [0.0])[0])


def _eta(regression: Regression) -> tuple[list[Value], list[Value]]:
    """The inner eta's coefficients on z, and those of each latent's and extra's slope."""
    ground, outcome = regression.ground, regression.ground.dataset.y
    bases = _combined(regression, ground.bases)
    for j, weight in enumerate(ground.basis.weights.get(OFFSET, np.zeros(1)).tolist()[1:], 1):
        bases[j] += weight / outcome.scale
    if not ground.outcome.is_centred:
        bases[0] -= (outcome.centre + _shift(regression)) / outcome.scale
    slopes = _combined(regression, ground.straight_slopes)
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
