"""Proportional hazards with a baseline that is a power of time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.special import gammaln

from fastme.families.base import Rival, RoughFit
from fastme.families.cox import Cox
from fastme.families.outcome import Outcome
from fastme.families.predictive import Eta, exp
from fastme.families.survival import Survival, history
from fastme.parameters.priors import Prior
from fastme.parameters.transforms import Parameter, Parameters

NEVER = -1e30  # stands for log(0), which would make NaN of 0 * log(0)

# The trapezoid rule in log E, for a mean over a unit exponential E.
EXPONENTIAL_NODES = np.exp(np.arange(-7.0, 4.5, 0.75))
EXPONENTIAL_WEIGHTS = 0.75 * EXPONENTIAL_NODES * np.exp(-EXPONENTIAL_NODES)


@dataclass(frozen=True)
class Weibull(Survival):
    """The cumulative hazard is t^shape * exp(linear predictor).

    Parameters
    ----------
    event : str
        A column with 1 where the time is that of an event, and 0 where it is censored; or with
        two labels, of which one plainly means yes ("dead" and "alive").
    entry : str
        A column with the time from which each row was at risk.

    Examples
    --------
    >>> family = Weibull(event="died")
    """

    name = "weibull"
    title = "Weibull proportional hazards"

    def rival(self, outcome: Outcome) -> Rival:
        """A wrong baseline biases the slopes, and there is no mean to fall back on."""
        cox = Cox(self.event, self.entry)
        warning = (
            "The Weibull baseline doesn't suit these data: it gives {name} a slope of {own:.3g}, "
            "where a free baseline gives {other:.3g}. Use fastme.Cox, with the same arguments."
        )
        return Rival(cox, cox.lay_out(outcome), 1.0, warning)

    def add_parameters(
        self, parameters: Parameters, outcome: Outcome, fit: RoughFit
    ) -> list[Parameter]:
        # A Weibull's log t has sd 1.28 / shape: on an age scale, the shape is far above 1.
        return [parameters.positive("shape", 1.0, Prior("lognorm", shapes=(1.5,)))]

    def intercept_shift(self, own: Sequence[Any] | np.ndarray, outcome: Outcome) -> Any:
        return -math.log(outcome.time_unit) * own[0]

    def mean(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        power = 1 / eta.own[0]
        mean = outcome.time_unit * exp(gammaln(1 + power) + power * (power * eta.s2 / 2 - eta.mu))
        if (late := eta.context[:, 0] > 0).any():
            mean[..., late, :] = self._mean_after_entry(eta.take(late, slice(None)), outcome)
        return mean

    def _mean_after_entry(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        at_entry = self._cumulative(eta.context, eta.own, outcome)

        def time_left(at: np.ndarray) -> np.ndarray:
            scale, total = exp(-at), np.zeros(at.shape)
            for node, weight in zip(EXPONENTIAL_NODES, EXPONENTIAL_WEIGHTS, strict=True):
                total += weight * self._time_at(at_entry + node * scale, eta.own, outcome)
            return total - EXPONENTIAL_WEIGHTS.sum() * eta.context

        return eta.context + eta.average(time_left, sharpness=0.3 / min(eta.own[0].min(), 1))

    def _since_entry(self, time: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        at_entry = self._cumulative(eta.context, eta.own, outcome)
        return np.maximum(self._cumulative(time, eta.own, outcome) - at_entry, 0)

    def _time_after(self, further: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        reached = self._cumulative(eta.context, eta.own, outcome) + further
        return self._time_at(reached, eta.own, outcome)

    def _cumulative(self, time: np.ndarray, own: np.ndarray, outcome: Outcome) -> np.ndarray:
        return (time / outcome.time_unit) ** own[0]

    def _time_at(self, cumulative: np.ndarray, own: np.ndarray, outcome: Outcome) -> np.ndarray:
        return outcome.time_unit * cumulative ** (1 / own[0])

    def lay_out(self, outcome: Outcome) -> Outcome:
        unit, (time, event, entry) = outcome.time_unit, history(outcome)
        log_entry = np.log(entry / unit, out=np.full(len(entry), NEVER), where=entry > 0)
        return replace(
            outcome,
            columns=np.stack([np.log(time / unit), event, log_entry]),
            kernels=(self.name,),
            log_normaliser=-event * np.log(time),
            words=f"{outcome.words} The cumulative hazard is t^shape * exp(linear predictor).",
        )
