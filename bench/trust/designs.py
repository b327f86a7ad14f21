"""Draw parameters from proper priors, then true covariates and their measurements.

Each design is written forwards, a true value at a time, and shares nothing with the density.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit

from fastme import Berkson, Known, Misclassified, Reliability, Replicates, Validation

SLOPE = stats.norm(0.3, 0.5)
SMALL = stats.norm(0, 0.3)
PROXY_SLOPE = stats.norm(0.8, 0.2)
LEVEL = stats.norm(0.5, 0.5)
SPREAD = stats.gamma(16, scale=1 / 16)
ERROR_SD = stats.gamma(12, scale=0.5 / 12)
CORRELATION = stats.beta(6, 5, loc=-1, scale=2)
RATE = stats.beta(24, 4)
COMPONENT_MEAN = stats.norm(0, 1.2)
COMPONENT_SD = stats.gamma(12, scale=0.7 / 12)
SIGMA = stats.gamma(8, scale=0.1)
DISPERSION = stats.gamma(4, scale=0.125)
ERROR_VARIANCES = 0.1, 0.4  # the ends of a reliability range


@cache
def _median(prior: Any) -> float:
    return prior.median()


@dataclass
class World:
    """One draw from the prior, and the arguments of a fit to the data that it gave."""

    rows: int
    rng: np.random.Generator
    slope: float | None = None  # if given, every term's; and all else is at its prior's median
    truth: dict[str, float] = field(default_factory=dict)
    priors: dict[str, Any] = field(default_factory=dict)
    terms: dict[str, np.ndarray] = field(default_factory=dict)  # the formula's true columns
    random: dict[str, np.ndarray] = field(default_factory=dict)  # what each random term adds
    data: dict[str, np.ndarray] = field(default_factory=dict)
    errors: dict[Any, Any] = field(default_factory=dict)
    components: int = 1
    shape: str = "auto"
    family: Any = "gaussian"
    # For the default's likelihoods: what a spread follows; x given its measurements, as normals of
    # some (weight, mean, variance); and a measurement that waits for the outcome.
    features: dict[str, np.ndarray] = field(default_factory=dict)
    given: list[tuple[Any, Any, Any]] = field(default_factory=list)
    later: Callable[[np.ndarray], None] | None = None

    def __post_init__(self) -> None:
        self.terms["z"] = self.data["z"] = 0.5 + self.noise()

    def draw(self, name: str, prior: Any) -> float:
        self.priors[name] = prior
        if self.slope is None:
            self.truth[name] = prior.rvs(random_state=self.rng)
        else:
            self.truth[name] = self.slope if prior is SLOPE else _median(prior)
        return self.truth[name]

    def noise(self) -> np.ndarray:
        return self.rng.standard_normal(self.rows)

    def pair(self, correlation: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        first = self.noise()
        return first, correlation * first + np.sqrt(1 - correlation**2) * self.noise()

    def first(self, count: int, values: np.ndarray) -> np.ndarray:
        """`values` on the first rows, and gaps on the rest."""
        return np.where(np.arange(self.rows) < count, values, np.nan)

    def line(self, name: str) -> np.ndarray:
        """The linear predictor of a covariate, given z."""
        slope = self.draw(f"{name} ~ z", SMALL)
        return self.draw(f"{name} ~ Intercept", LEVEL) + slope * self.data["z"]

    def exposure(self, name: str = "x", noise: np.ndarray | None = None) -> np.ndarray:
        noise = self.noise() if noise is None else noise
        self.terms[name] = self.line(name) + self.draw(f"sd({name})", SPREAD) * noise
        return self.terms[name]

    def two_exposures(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = self.pair(self.draw("corr(x, u)", CORRELATION))
        return self.exposure("x", first), self.exposure("u", second)

    def predictor(self) -> np.ndarray:
        slopes = [self.draw(name, SLOPE) for name in self.terms]
        fixed = self.draw("Intercept", SMALL) + np.dot(slopes, list(self.terms.values()))
        return fixed + sum(self.random.values())

    def arguments(self) -> dict[str, Any]:
        return {
            "formula": "y ~ " + " + ".join([*self.terms, *self.random]),
            "data": self.data,
            "family": self.family,
            "errors": self.errors,
            "exposure_components": self.components,
            "exposure_shape": self.shape,
        }


def known_per_row(world: World) -> None:
    sd = world.data["x_sd"] = world.rng.uniform(0.2, 0.9, world.rows)
    world.data["x"] = world.exposure() + sd * world.noise()
    world.errors["x"] = Known(sd="x_sd")


def known_correlated(world: World) -> None:
    (x, u), (first, second) = world.two_exposures(), world.pair(0.5)
    world.data |= {"x": x + 0.5 * first, "u": u + 0.4 * second}
    world.errors["x", "u"] = Known(sd=(0.5, 0.4), corr=0.5)


def replicates(world: World, repeats: int | None = None) -> None:
    x, sd = world.exposure(), world.draw("error_sd(x)", ERROR_SD)
    second = x + world.draw("shift(x2)", SMALL) + sd * world.noise()
    world.data["x1"] = x + sd * world.noise()
    world.data["x2"] = world.first(repeats or world.rows * 3 // 4, second)
    world.errors["x"] = Replicates("x1", "x2")


def few_replicates(world: World) -> None:
    replicates(world, int(1.5 * np.sqrt(world.rows)))


def reliability(world: World) -> None:
    """The stated reliability is the one that gives the true error variance in this sample."""
    w = world.data["x"] = world.exposure() + 0.5 * world.noise()
    world.errors["x"] = Reliability(1 - 0.25 / w.var(ddof=1))


def reliability_range(world: World) -> None:
    """A uniform error variance is, given the sample variance, a uniform reliability."""
    variance = world.rng.uniform(*ERROR_VARIANCES)
    w = world.data["x"] = world.exposure() + np.sqrt(variance) * world.noise()
    high, low, true = 1 - np.array([*ERROR_VARIANCES, variance]) / w.var(ddof=1)
    world.truth["reliability(x)"] = true
    world.errors["x"] = Reliability(between=(low, high))


def validation(world: World) -> None:
    w = world.data["w"] = world.noise()
    x = world.line("x") + world.draw("x ~ w", PROXY_SLOPE) * w
    world.terms["x"] = x + world.draw("sd(x)", ERROR_SD) * world.noise()
    world.data["x"] = world.first(world.rows * 2 // 5, world.terms["x"])
    world.errors["x"] = Validation("w")


def berkson(world: World) -> None:
    world.data["x"] = world.rng.uniform(-1, 2, world.rows)
    world.terms["x"] = world.data["x"] + 0.5 * world.noise()
    world.errors["x"] = Berkson(0.5)


def _binary(world: World) -> tuple[np.ndarray, np.ndarray]:
    """A true binary covariate, and its fallible record."""
    x = world.terms["x"] = 1.0 * (world.rng.random(world.rows) < expit(world.line("x")))
    right = np.where(x, world.draw("sensitivity(x)", RATE), world.draw("specificity(x)", RATE))
    return x, np.where(world.rng.random(world.rows) < right, x, 1 - x)


def misclassified(world: World) -> None:
    x, world.data["said"] = _binary(world)
    world.data["x"] = world.first(world.rows * 2 // 5, x)
    world.errors["x"] = Misclassified(proxy="said")


def mixture(world: World) -> None:
    """Components are numbered by their means, as they are in each draw of a fit."""
    means = np.sort(COMPONENT_MEAN.rvs(2, random_state=world.rng))
    sds, weights = COMPONENT_SD.rvs(2, random_state=world.rng), world.rng.dirichlet([3, 3])
    world.priors |= {"x ~ Intercept": COMPONENT_MEAN, "sd(x)": COMPONENT_SD}
    for name, values in (("x ~ Intercept", means), ("sd(x)", sds), ("weight", weights)):
        world.truth |= {f"{name} [{c + 1}]": value for c, value in enumerate(values)}
    label = world.rng.choice(2, world.rows, p=weights)
    x = means[label] + world.draw("x ~ z", SMALL) * world.data["z"] + sds[label] * world.noise()
    world.terms["x"], world.data["x"] = x, x + 0.4 * world.noise()
    world.errors["x"], world.components = Known(sd=0.4), 2


def uncertain_rates(world: World) -> None:
    world.data["x"] = _binary(world)[1]
    world.errors["x"] = Misclassified(sensitivity=RATE, specificity=RATE)


def two_replicated(world: World) -> None:
    truths, correlation = world.two_exposures(), world.draw("error_corr(x, u)", CORRELATION)
    visits = world.pair(correlation), world.pair(correlation)
    for k, name in enumerate("xu"):
        sd = world.draw(f"error_sd({name})", ERROR_SD)
        world.data |= {f"{name}{r}": truths[k] + sd * e[k] for r, e in enumerate(visits, 1)}
        world.errors[name] = Replicates(f"{name}1", f"{name}2", shift=False)


def interaction(world: World) -> None:
    replicates(world)
    world.terms["z:x"] = world.terms["z"] * world.terms["x"]


Design = Callable[[World], None]

DESIGNS: dict[str, Design] = {
    "Known, per row": known_per_row,
    "Known, correlated": known_correlated,
    "Replicates": replicates,
    "few Replicates": few_replicates,
    "Reliability": reliability,
    "Reliability range": reliability_range,
    "Validation": validation,
    "Berkson": berkson,
    "Misclassified": misclassified,
    "mixture": mixture,
}
VARIANTS: dict[str, Design] = {
    "Misclassified, beta rates": uncertain_rates,
    "two with Replicates": two_replicated,
    "interaction": interaction,
}
