"""How eta gives an outcome's mean, and which values an outcome can take."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Link:
    """Noise in eta that is ignored may flatten every coefficient, or raise the mean."""

    name: str  # as registered in `_core/families/marginal.pxi`
    inverse: Callable[[np.ndarray], np.ndarray]
    ratio: str | None = None  # what exp(coefficient) is called
    latent_variance: float | None = None  # of the normal whose cdf is closest to the inverse
    noise_raises_mean: bool = False


IDENTITY = Link("identity", np.asarray)
LOGIT = Link("logit", lambda eta: np.exp(-np.logaddexp(0, -eta)), "odds ratio", 1 / 0.346)
LOG = Link("log", np.exp, "rate ratio", noise_raises_mean=True)
LOG_HAZARD = Link("log", np.exp, "hazard ratio")
MOMENTS = "moments"  # the identity, for a likelihood that knows the variance given the measurements


@dataclass(frozen=True)
class Support:
    mean_of: str  # what the link's inverse is called, given the outcome's name
    is_discrete: bool = False


REAL = Support("{}")  # the one on which an outcome can have an error bar
SUCCESSES = Support("Probability of {}", is_discrete=True)
COUNTS = Support("Mean {}", is_discrete=True)
TIMES = Support("Hazard ratio")
