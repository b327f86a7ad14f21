"""How each spread differs between cells: log-linearly, with a mean square factor of 1."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastme.model.attenuation import Regression
from fastme.model.cells import Cells
from fastme.model.error_parameters import ErrorParameters
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value, dot, exp, sqrt, total
from fastme.parameters.transforms import Parameter, Parameters

BY_MEAN_WIDTH = 2.0  # such a spread takes in the unknown true values, so it varies more


@dataclass(frozen=True)
class Spreads:
    """Each list has a factor for each cell."""

    outcome: list[Value]  # on its variance
    given_truth: list[Value]  # the same, but for how well a row was measured
    exposures: list[list[Value]]  # on each classical latent's sd
    errors: list[list[Value]]  # on the sd of its readings' errors
    slopes: list[str]  # the parameters' names


def add_spreads(
    parameters: Parameters, regression: Regression, errors: ErrorParameters, cells: Cells
) -> Spreads:
    ground, dataset = regression.ground, regression.ground.dataset
    names: list[str] = []

    def add(name: str, wanted: list[int], width: float = 1.0) -> dict[int, Parameter]:
        found = {}
        for i in wanted:
            feature = cells.features[i]
            prior = Prior("norm", scale=width * feature.width)
            found[i] = parameters.real(f"{name} ~ {feature.name}", prior, unit=1 / feature.unit)
        if found:
            names.extend(p.name for p in found.values())
            listed = [cells.features[i].name for i in wanted]
            what = ", ".join(listed) if len(listed) <= 4 else f"{len(listed)} columns"
            parameters.allowances.append(f"{name} may change with {what}.")
        return found

    of_outcome = {}
    if dataset.family.has_free_spread(dataset.y):
        width = BY_MEAN_WIDTH if dataset.y.by_mean else 1.0
        of_outcome = add(regression.own[0].name, list(range(len(cells.features))), width)
    of_partners = {i: p for i, p in of_outcome.items() if cells.features[i].partner is not None}

    exposures, of_errors = [], []
    for k, x in enumerate(dataset.measurement.classical):
        # Cells are of rows, and would give one subject's true value several spreads.
        columns = [j for j, latent in dataset.columns.slopes if latent == k and x.once is None]
        smooth = [j for j in columns if (j, k) not in dataset.columns.splitters]  # see `strata`
        slopes = add(f"sd({x.name})", _partners(cells, ground.slopes[smooth, k]))
        exposures.append([sqrt(factor) for factor in _factors(cells, slopes)])
        wanted = _partners(cells, ground.slopes[columns, k]) if k in errors.repeated else []
        slopes = add(f"error_sd({x.name})", wanted)
        of_errors.append([sqrt(factor) for factor in _factors(cells, slopes)])
    outcome, given_truth = _factors(cells, of_outcome), _factors(cells, of_partners)
    return Spreads(outcome, given_truth, exposures, of_errors, names)


def by_stratum(
    regression: Regression, spreads: Spreads, codes: np.ndarray
) -> Iterator[tuple[str, Value]]:
    """The outcome's sd at each level that a noisy covariate interacts with, as sigma(g=a)."""
    ground, dataset = regression.ground, regression.ground.dataset
    labels, count = ground.strata.labels, len(spreads.outcome)
    has_sigma = dataset.y.normal_kernel is not None and regression.own
    if not (has_sigma and count > 1 and len(labels) > 1):
        return
    sigma, strata = regression.own[0], dataset.measurement.as_recorded(ground.strata.codes(dataset))
    counts = np.bincount(strata * count + codes, minlength=len(labels) * count).reshape(-1, count)
    for label, rows in zip(labels, counts, strict=True):
        if rows.any():
            factor = dot((rows / rows.sum()).tolist(), spreads.given_truth)
            yield f"{sigma.name}({label.removeprefix(' | ')})", sigma.reported * sqrt(factor)


def _partners(cells: Cells, slopes: np.ndarray) -> list[int]:
    """The features that some (column, z) slopes depend on."""
    places = ((i, f.partner) for i, f in enumerate(cells.features))
    return [i for i, j in places if j is not None and slopes[:, j + 1].any()]


def _factors(cells: Cells, slopes: dict[int, Parameter]) -> list[Value]:
    if not slopes:
        return [1.0] * len(cells.shares)
    values = cells.values[list(slopes)]
    values = np.round(values - np.median(values, axis=1, keepdims=True), 12)  # mostly 0, for levels
    own = [p.value for p in slopes.values()]
    raw = [
        exp(total(2 * v * p for v, p in zip(cell, own, strict=True) if v))
        for cell in values.T.tolist()
    ]
    mean = dot(cells.shares.tolist(), raw)
    return [factor / mean for factor in raw]
