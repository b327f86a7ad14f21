"""A true x, an exact z, and an outcome of any family that depends on both."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from fastme.arguments import number, whole_number
from fastme.exceptions import InputError, suggest
from fastme.families import FAMILIES
from fastme.families.links import COUNTS, SUCCESSES, TIMES
from fastme.simulate.simulation import Simulation

MAX_LINEAR_PREDICTOR = 30  # beyond it, counts overflow and times underflow
Z_SLOPE = 0.5
Z_CORRELATION = 0.3
SIGMA, DISPERSION, SHAPE = 1.0, 0.5, 1.5
GAMMA_SHAPE = 4  # for a skewness of 1

Columns = dict[str, np.ndarray]
TrueX = Callable[[np.random.Generator, np.ndarray], np.ndarray]  # given z

# Each family's intercept, its own parameters, and its outcome from a generator, eta and the trials.
# These share no code with the fit. Cox's baseline is Gompertz's e^t - 1, which no Weibull fits.
OUTCOMES: dict[str, tuple[float, dict[str, float], Callable[..., np.ndarray]]] = {
    "gaussian": (1.0, {"sigma": SIGMA}, lambda rng, eta, _: rng.normal(eta, SIGMA)),
    "logistic": (-0.5, {}, lambda rng, eta, trials: rng.binomial(trials, expit(eta))),
    "poisson": (0.5, {}, lambda rng, eta, _: rng.poisson(np.exp(eta))),
    "negative_binomial": (
        0.5,
        {"dispersion": DISPERSION},
        lambda rng, eta, _: rng.poisson(rng.gamma(1 / DISPERSION, DISPERSION * np.exp(eta))),
    ),
    "weibull": (
        -1.0,
        {"shape": SHAPE},
        lambda rng, eta, _: rng.exponential(np.exp(-eta)) ** (1 / SHAPE),
    ),
    "cox": (-1.0, {}, lambda rng, eta, _: np.log1p(rng.exponential(np.exp(-eta)))),
}
CURVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "line": lambda x: x,
    "u": lambda x: np.hypot(1, x) - 1,  # straight far out, as a natural spline is
    "threshold": lambda x: np.maximum(x, 0),
}


@dataclass(frozen=True)
class Effect:
    """What x adds to the linear predictor, and the formula's term for it. It can be pickled."""

    slope: float
    shape: str
    term: str
    coefficients: dict[str, float] = field(default_factory=dict)  # the term's, if they are known

    @classmethod
    def line(cls, slope: float) -> Effect:
        slope = number("slope", slope)
        return cls(slope, "line", "x", {"x": slope})

    @classmethod
    def spline(cls, slope: float, shape: str) -> Effect:
        if not isinstance(shape, str) or shape not in CURVES:
            raise InputError(f"shape can't be {shape!r}. {suggest(shape, CURVES)}")
        return cls(number("slope", slope), shape, "ns(x, df=4)")

    @classmethod
    def levels(cls, slope: float, count: int) -> Effect:
        slope = number("slope", slope)
        return cls(slope, "line", "C(x)", {f"C(x)[T.{k}]": slope * k for k in range(1, count)})

    def __call__(self, x: Any) -> Any:
        return self.slope * CURVES[self.shape](np.asarray(x, dtype=float))


def normal_x(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    return rng.normal(Z_CORRELATION * z, np.sqrt(1 - Z_CORRELATION**2))


def skewed_noise(rng: np.random.Generator, n: int) -> np.ndarray:
    """With mean 0 and variance 1."""
    return (rng.gamma(GAMMA_SHAPE, size=n) - GAMMA_SHAPE) / np.sqrt(GAMMA_SHAPE)


def related_to(z: np.ndarray, own: np.ndarray) -> np.ndarray:
    """An x of variance 1, from z and a part of its own that has variance 1."""
    return Z_CORRELATION * z + np.sqrt(1 - Z_CORRELATION**2) * own


def skewed_x(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    """With the mean, variance and correlation of `normal_x`."""
    return related_to(z, skewed_noise(rng, len(z)))


def lognormal_x(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    return np.exp(normal_x(rng, z) / 2)


def discrete_x(count: int, rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    """The log odds of level k against level 0 are z k / (count - 1)."""
    return (np.outer(z, np.linspace(0, 1, count)) + rng.gumbel(size=(len(z), count))).argmax(axis=1)


def family_named(name: str) -> Any:
    if not isinstance(name, str) or name not in OUTCOMES:
        raise InputError(f"family must be a name, not {name!r}. {suggest(name, OUTCOMES)}")
    return FAMILIES[name]


class Outcome:
    """How y follows from x and z. Its options are checked before any sample is drawn."""

    def __init__(self, family: str, effect: Effect, trials: int | None, censored: float) -> None:
        self.family, self.kind, self.effect = family, family_named(family), effect
        if trials is not None and self.kind.support is not SUCCESSES:
            raise InputError("trials is for family='logistic' only. Leave it out.")
        self.trials = None if trials is None else whole_number("trials", trials, 1)
        self.censored = number("censored", censored, "from 0 to below 1", lambda c: 0 <= c < 1)

    def sample(
        self, x: np.ndarray, z: np.ndarray, rng: np.random.Generator, rest: np.ndarray | float = 0.0
    ) -> Simulation:
        """`rest` is what other terms add to the linear predictor."""
        kind, effect, (intercept, own, draw) = self.kind, self.effect, OUTCOMES[self.family]
        truth = {"Intercept": intercept, **effect.coefficients, "z": Z_SLOPE} | own
        eta = intercept + effect(x) + Z_SLOPE * z + rest
        if kind.support in (COUNTS, TIMES) and np.abs(eta).max() > MAX_LINEAR_PREDICTOR:
            others = ", with the other effects," * bool(np.any(rest))
            raise InputError(
                f"A slope of {effect.slope:g}{others} gives rates beyond e^30. Use smaller effects."
            )

        columns, model = {"y": draw(rng, eta, self.trials or 1)}, self.family
        if self.trials:
            columns["trials"], model = np.full(len(z), self.trials), kind(trials="trials")
        if kind.support is TIMES:
            columns, model = _censor(columns["y"], self.censored, rng), kind("event")
        if kind.has_baseline or not effect.coefficients:  # a spline's level moves with its knots
            del truth["Intercept"]
        data, true = pd.DataFrame(columns | {"z": z}), pd.DataFrame({"x": x})
        return Simulation(data, truth, {}, f"y ~ {effect.term} + z", model, true, true_curve=effect)


def exact_sample(
    n: int,
    family: str,
    effect: Effect,
    trials: int | None,
    censored: float,
    rng: np.random.Generator,
    draw_x: TrueX = normal_x,
) -> Simulation:
    """The outcome and z, before x is measured."""
    outcome, z = Outcome(family, effect, trials, censored), rng.standard_normal(n)
    return outcome.sample(draw_x(rng, z), z, rng)


def _censor(times: np.ndarray, share: float, rng: np.random.Generator) -> Columns:
    """Follow-up is uniform, up to the limit that censors `share` of the rows."""
    fraction = 1 - rng.random(len(times))
    limit = np.quantile(times / fraction, 1 - share)
    event = times / fraction <= limit
    return {"y": np.where(event, times, limit * fraction), "event": event.astype(int)}
