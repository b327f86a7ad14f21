"""Warn when a model that assumes less gives clearly different slopes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastme.exceptions import InputError
from fastme.model.builder import build_model
from fastme.model.dataset import Dataset
from fastme.model.model import Model
from fastme.sampling.mode import Normal, find_mode

BY_MEAN_TOLERANCE = 2.0  # in the rival's sds
BY_CHANCE = 2.5  # sds of the gap between the two, if both models are right (Hausman, 1978)
BY_SHAPE = (
    "The slope of {name} rests on the outcome's spread or shape: it is {own:.3g} with "
    "robust=False, and {other:.3g} from the mean alone. Leave out robust=False, unless the family "
    "is exactly right."
)


def disagreements(
    model: Model, mode: Normal, priors: Mapping[str, Any] | None, components: int
) -> Iterator[str]:
    names, columns = model.coefficients, model.dataset.columns
    priors = {name: prior for name, prior in (priors or {}).items() if name in model.priors}
    priors = {name: prior for name, prior in priors.items() if name not in model.family_parameters}
    for dataset, noisy_only, tolerance, warning in _rivals(model.dataset):
        if dataset.family.has_baseline:
            priors.pop("Intercept", None)
        try:
            rival = build_model(dataset, priors, components)
        except InputError:  # it is the stricter about the data, and was not asked for
            continue
        own, own_sd = _estimates(model, mode)
        other, sd = _estimates(rival, find_mode(rival.density(), rival.search_start()))
        gaps = {
            name: abs(own[name] - other[name])
            / max(
                tolerance * sd[name], BY_CHANCE * max(sd[name] ** 2 - own_sd[name] ** 2, 0) ** 0.5
            )
            for name in rival.coefficients
            if name in names and (not noisy_only or columns.is_noisy(columns.names.index(name)))
        }
        if gaps and gaps[name := max(gaps, key=gaps.__getitem__)] > 1:
            yield warning.format(name=repr(name), own=own[name], other=other[name])


def _rivals(dataset: Dataset) -> Iterator[tuple[Dataset, bool, float, str]]:
    """Each with whether only the noisy slopes count, its tolerance, and its warning."""
    outcome, measurement = dataset.y.as_read, dataset.measurement
    if rival := dataset.family.rival(outcome):
        yield (
            replace(dataset, family=rival.family, outcome=rival.outcome),
            False,
            rival.tolerance,
            rival.warning,
        )
    elif measurement.names and not dataset.robust and _has_shape(dataset):
        yield replace(dataset, outcome=outcome, robust=True), True, BY_MEAN_TOLERANCE, BY_SHAPE


def _has_shape(dataset: Dataset) -> bool:
    """Whether the default would learn the slopes from less of the outcome."""
    outcome, measurement = dataset.y, dataset.measurement
    if dataset.family.support.is_discrete:
        return bool(outcome.values.max() > 1)
    varies = [*dataset.columns.slopes.values(), *map(measurement.covariance, measurement.names)]
    is_uneven = any(np.ndim(values) for values in varies)
    return outcome.normal_kernel is not None and (is_uneven or measurement.discrete is not None)


def _estimates(model: Model, mode: Normal) -> tuple[dict[str, float], dict[str, float]]:
    values, changes = model.linearised(mode)
    sds = np.linalg.norm(changes, axis=1)
    return dict(zip(model.names, values, strict=True)), dict(zip(model.names, sds, strict=True))
