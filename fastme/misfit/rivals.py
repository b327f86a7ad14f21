"""Warn when a model that assumes less gives clearly different slopes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastme.exceptions import InputError
from fastme.model.builder import build_model
from fastme.model.cluster_defaults import lacking_effects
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


def disagreements(model: Model, mode: Normal, priors: Mapping[str, Any] | None) -> Iterator[str]:
    dataset, columns = model.dataset, model.dataset.columns
    names = [n for j, n in enumerate(columns.names) if j != columns.intercept]
    if rival := dataset.family.rival(dataset.y.as_read):
        other = replace(dataset, family=rival.family, outcome=rival.outcome)
        tolerance, warning = rival.tolerance, rival.warning
    elif dataset.measurement.names and not dataset.robust and _has_shape(dataset):
        shape = "skewed" if dataset.summed and dataset.summed.is_skewed else "normal"
        other = replace(dataset, outcome=dataset.y.as_read, robust=True, exposure_shape=shape)
        tolerance, warning = BY_MEAN_TOLERANCE, BY_SHAPE
        names = [n for j, n in enumerate(columns.names) if columns.is_noisy(j)]
    else:
        return
    unshared = {*model.family_parameters, *["Intercept"] * other.family.has_baseline}
    priors = {name: prior for name, prior in (priors or {}).items() if name not in unshared}
    try:
        built = build_model(other, priors, max(len(model.components), 1))
    except InputError:  # it is the stricter about the data, and was not asked for
        return
    own, own_sd = _estimates(model, mode, names)
    found, sd = _estimates(built, find_mode(built.density(), built.search_start()), names)
    by_chance = BY_CHANCE * np.sqrt(np.maximum(sd**2 - own_sd**2, 0))
    gaps = np.abs(own - found) / np.maximum(tolerance * sd, by_chance)
    if gaps.max(initial=0) > 1:
        j = gaps.argmax()
        yield warning.format(name=repr(names[j]), own=own[j], other=found[j])


def _has_shape(dataset: Dataset) -> bool:
    """Whether the default would learn the slopes from less of the outcome."""
    outcome, measurement = dataset.y, dataset.measurement
    if lacking_effects(dataset):
        return True
    if dataset.family.support.is_discrete:
        return bool(outcome.values.max() > 1)
    varies = [*dataset.columns.slopes.values(), *map(measurement.covariance, measurement.names)]
    is_uneven = dataset.summed is not None or any(np.ndim(values) for values in varies)
    return outcome.normal_kernel is not None and (is_uneven or measurement.discrete is not None)


def _estimates(model: Model, mode: Normal, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    (values, changes), places = model.linearised(mode), [model.names.index(n) for n in names]
    return values[places], np.linalg.norm(changes[places], axis=1)
