"""Whether the true covariates are regressed on the offset.

They must be, if it is the size of a population. They must not be, if it is follow-up that ends at
the event: it is then part of the outcome.
"""

import math

import numpy as np

from fastme.families.links import LOGIT
from fastme.model.basis import OFFSET
from fastme.model.rough import Groundwork
from fastme.numerics.newton import maximise

CLEAR = 3.0  # standard errors
RIDGE = 0.01  # the offset may predict the outcome perfectly


def is_in_doubt(ground: Groundwork) -> bool:
    dataset, measurement = ground.dataset, ground.dataset.measurement
    is_event = dataset.family.support.is_discrete and dataset.y.values.max() == 1
    has_exposure = bool(measurement.classical or measurement.discrete)
    return has_exposure and OFFSET in ground.basis.keys and is_event


def ends_at_event(ground: Groundwork) -> bool:
    """Events then come with short follow-up, so that a free coefficient on it is far below 1."""
    dataset = ground.dataset
    assert dataset.offset is not None
    y, sd, link = dataset.y.values, dataset.offset.std(), dataset.family.link
    offset = (dataset.offset - dataset.offset.mean()) / sd
    x = np.vstack([offset, np.ones(len(y)), ground.measured_columns()])
    trials = 1.0 if dataset.y.context is None else dataset.y.context

    def objective(slopes: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        eta = slopes @ x + dataset.y.level
        share = link.inverse(eta)
        cumulant = np.logaddexp(0, eta) if link is LOGIT else share
        variance = trials * (share * (1 - share) if link is LOGIT else share)
        return y @ eta - np.sum(trials * cumulant), x @ (y - trials * share), (x * variance) @ x.T

    slopes, curvature = maximise(objective, np.zeros(len(x)), RIDGE)
    return bool(slopes[0] < sd - CLEAR * math.sqrt(np.linalg.inv(curvature)[0, 0]))


def choice_in_words(name: str, is_outcome: bool) -> str:
    if is_outcome:
        return f"The offset {name} ends at the event, so the true covariates don't depend on it."
    return (
        f"The offset {name} isn't seen to end at the event, so the true covariates may go with it."
    )
