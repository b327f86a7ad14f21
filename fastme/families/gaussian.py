"""Linear regression, with limits."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd
lazy from scipy.special import ndtr

from fastme.data.limits import read_sides
from fastme.data.measurement import shrink_imprecise
from fastme.data.table import Table, name_rows
from fastme.exceptions import InputError
from fastme.families import base
from fastme.families.base import Family, RoughFit, check_names, one_level
from fastme.families.censored import censored_moments
from fastme.families.limit_checks import check_limits
from fastme.families.links import IDENTITY, MOMENTS, REAL
from fastme.families.outcome import Observed, Outcome
from fastme.families.predictive import Eta, Noise
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value
from fastme.parameters.transforms import Parameter, Parameters

SHORTEST_BAR = 1e-7  # on the inner scale


@dataclass(frozen=True)
class Gaussian(Family):
    """The outcome is normal around the linear predictor.

    Parameters
    ----------
    sigma : float
        Fix the residual sd. 0 gives Deming or York regression.
    less_than, greater_than : str
        A 0/1 column marking the rows whose measurement, error bar included, fell below (or
        above) the value given.

    Examples
    --------
    >>> family = Gaussian(less_than="is_upper_limit")
    """

    sigma: float | None = None
    less_than: str | None = None
    greater_than: str | None = None

    name = "gaussian"
    title = "Linear regression"
    link, support = IDENTITY, REAL

    def __post_init__(self) -> None:
        check_names(self, less_than=self.less_than, greater_than=self.greater_than)
        if not (
            self.sigma is None or (isinstance(self.sigma, Real) and 0 <= self.sigma < math.inf)
        ):
            raise InputError(
                f"sigma must be a number, 0 or more, or None to fit it; not {self.sigma!r}."
            )

    @property
    def droppable_columns(self) -> tuple[str, ...]:
        return ()  # a blank flag may well mean "no limit", and dropping those rows would bias

    def needs_error_bar(self, table: Table) -> np.ndarray:
        return self._sides(table) == 0

    def read(self, observed: Observed) -> Outcome:
        y, sides = observed.numbers(), self._sides(observed.table)
        net = y - observed.offset
        if np.ptp(net) == 0:
            raise one_level(observed.name, f"{y[0]:g}")
        if sides.all() and np.ptp(sides) == 0:
            raise InputError(
                f"Every value of {observed.name!r} is marked as a limit, so nothing fixes the "
                "line. Check that the column has 1 for a limit, and 0 for a measurement."
            )
        net = shrink_imprecise(net, observed.error_variance)
        centre, scale = float(net.mean()), float(net.std(ddof=1))
        if sides.any():
            shift, stretch = censored_moments((net - centre) / scale, sides)
            centre, scale = centre + scale * shift, scale * stretch
        inner, constant = (y - centre) / scale, -math.log(scale * math.sqrt(2 * math.pi))
        outcome = Outcome(
            observed.name,
            y.copy(),
            inner[None],
            ("gaussian",),
            self._words(observed, sides),
            constant,
            centre=centre,
            scale=scale,
            normal_kernel=0,
        )
        if sides.any():
            outcome = replace(
                outcome,
                columns=np.stack([inner, sides]),
                kernels=("gaussian", "gaussian_limit"),
                kernel_of_row=(sides != 0).astype(int),
                log_normaliser=np.where(sides, 0.0, constant),
                censoring=sides,
            )
        return outcome if observed.bars is None else _lopsided(outcome, observed, sides)

    def prepare(self, outcome: Outcome, setting: base.Setting) -> Outcome:
        """Unknown levels, or a curve's bends, would be used to explain a skew or a long tail."""
        is_at_risk = setting.is_misclassified or setting.is_summed
        if not (setting.robust and is_at_risk and setting.has_mean()):
            return outcome
        if setting.is_summed:
            return replace(outcome, by_mean=MOMENTS)
        return replace(outcome, by_mean=self.link.name, is_provisional=True)

    def settle(self, outcome: Outcome, first: base.FirstFit) -> Outcome:
        return replace(outcome, blur=first.blur(False))

    def has_free_spread(self, outcome: Outcome) -> bool:
        return self.sigma is None

    def fixed_scatter(self) -> bool:
        return self.sigma is not None

    def findings(self, outcome: Outcome, draws: Mapping[str, np.ndarray]) -> Iterator[str]:
        if outcome.by_mean:
            what = "mean and variance" if outcome.by_mean == MOMENTS else "mean"
            yield f"The slopes are learnt from the outcome's {what}, and not from its shape."

    def rough_target(
        self, outcome: Outcome, offset: np.ndarray | float, error_variance: np.ndarray
    ) -> tuple[np.ndarray, float]:
        y = shrink_imprecise(outcome.values - offset, error_variance)
        return (y + np.mean(offset) - outcome.centre) / outcome.scale, 0.0

    def check(
        self, outcome: Outcome, fit: RoughFit, is_exact: np.ndarray, labels: pd.Index
    ) -> Iterable[str]:
        """Without any scatter on a row, its likelihood is infinite or zero."""
        if self.sigma == 0 and is_exact.any():
            raise InputError(
                "With sigma=0 every row needs an error on some axis, and there is none at "
                f"{name_rows(labels, is_exact)}. Give the error bars, or let sigma be fitted."
            )
        if not self.sigma and is_exact.all() and fit.residual_sd < 1e-12:
            raise InputError(
                f"The outcome {outcome.name!r} is an exact linear function of the covariates, so "
                "there is no scatter to model. Check that none of them was computed from it."
            )
        if outcome.censoring is None:
            return ()
        flags = {1: self.less_than, -1: self.greater_than}
        return check_limits(outcome.values, outcome.censoring, flags, fit.covariates)

    def add_parameters(
        self, parameters: Parameters, outcome: Outcome, fit: RoughFit
    ) -> list[Parameter]:
        if self.sigma is not None:
            return []
        default = Prior("halfnorm", scale=fit.spread)
        if outcome.by_mean == MOMENTS:  # the errors may well explain all of the scatter
            resolution = fit.residual_sd * (2 / len(outcome.values)) ** 0.25
            return [
                parameters.vanishing(
                    "sigma", fit.residual_sd, resolution, default, unit=outcome.scale
                )
            ]
        return [parameters.positive("sigma", fit.residual_sd, default, unit=outcome.scale)]

    def kernel_parameters(
        self, own: list[Parameter], outcome: Outcome, spread: base.Spread
    ) -> list[Value]:
        """With sigma fixed, a blur that followed the slopes would let the spread set them."""
        if self.sigma is None:
            return [(own[0].value * own[0].value + spread.blur) * spread.factor]
        blur = outcome.blur.fitted if outcome.blur and outcome.by_mean else 0.0
        return [(self.sigma / outcome.scale) ** 2 + blur]

    def parameters_given_truth(
        self, own: list[Parameter], outcome: Outcome, spread: base.Spread
    ) -> list[Value]:
        return super().parameters_given_truth(own, self.given_truth(outcome), spread)

    def without_errors(self) -> Family:
        return replace(self, sigma=None)

    def without_bars(self, outcome: Outcome) -> Outcome:
        if outcome.kernel_of_row is None:
            return outcome
        kernels, constant = (
            outcome.kernel_of_row % 2,
            -math.log(outcome.scale * math.sqrt(2 * math.pi)),
        )
        return replace(outcome, kernel_of_row=kernels, log_normaliser=constant * (kernels == 0))

    def mean(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        return outcome.centre + outcome.scale * eta.mu

    def draw(self, eta: Eta, outcome: Outcome, noise: Noise) -> np.ndarray:
        return outcome.centre + outcome.scale * replace(eta, s2=eta.s2 + eta.own[0]).sample(noise)

    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        return ndtr((y - self.mean(eta, outcome)) / (outcome.scale * np.sqrt(eta.s2 + eta.own[0])))

    def _sides(self, table: Table) -> np.ndarray:
        """1 where the outcome is below the value given, -1 where above, and otherwise 0."""
        return read_sides(table, self.less_than, self.greater_than).astype(float)

    def _words(self, observed: Observed, sides: np.ndarray) -> str:
        words = f"{observed.name} is normal around the linear predictor"
        role = "the intrinsic scatter" if observed.error_variance.any() else "the residual sd"
        words += f"; sigma is {role}" + ("" if self.sigma is None else f", fixed at {self.sigma:g}")
        kinds = ((1, self.less_than, "below"), (-1, self.greater_than, "above"))
        limits = [
            f"{(sides == side).sum():,} of {len(sides):,} are {word} the value given"
            for side, column, word in kinds
            if column
        ]
        return ". ".join([*limits, words]) + "."


def _lopsided(outcome: Outcome, observed: Observed, sides: np.ndarray) -> Outcome:
    """Rows whose bars are even keep the quicker kernel."""
    assert observed.bars is not None
    bars = np.maximum(observed.bars / outcome.scale, SHORTEST_BAR)
    if not (is_lopsided := (np.abs(bars[0] / bars[1] - 1) > 1e-9) & (sides == 0)).any():
        return outcome
    variance = observed.error_variance / outcome.scale**2
    return replace(
        outcome,
        columns=np.stack([outcome.columns[0], sides, *bars**2, variance]),
        kernels=("gaussian", "gaussian_limit", "gaussian_lopsided"),
        kernel_of_row=np.where(is_lopsided, 2, sides != 0),
        log_normaliser=outcome.log_normaliser - is_lopsided * np.log(bars.mean(axis=0)),
    )
