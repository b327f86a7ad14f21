"""Draw each family's parameters from proper priors, then its outcome from the true covariates."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import stats
from scipy.special import expit

import fastme
from fastme.exceptions import RuledOutError
from trust import allowances, clustered_designs, summed_designs
from trust.designs import DESIGNS, DISPERSION, SIGMA, VARIANTS, World

SHAPE = stats.lognorm(0.3, scale=1.3)

# A refusal that depends on the data alone leaves the ranks of the other data sets uniform.
BY_CHANCE = (
    "on every row",
    "is constant",
    "is marked as a limit",
    "between must",
    "A reliability",
    "which is no parameter",
    "some cases and some controls",
)


def gaussian(world: World) -> None:
    world.data["y"] = world.predictor() + world.draw("sigma", SIGMA) * world.noise()


def limits(world: World) -> None:
    gaussian(world)
    y, low, high = world.data["y"], -0.4, 2.0
    world.data |= {"y": y.clip(low, high), "below": y < low, "above": y > high}
    world.family = fastme.Gaussian(less_than="below", greater_than="above")


def logistic(world: World) -> None:
    world.data["y"], world.family = world.rng.binomial(1, expit(world.predictor())), "logistic"


def grouped(world: World) -> None:
    trials = world.data["trials"] = world.rng.integers(1, 9, world.rows)
    world.data["y"] = world.rng.binomial(trials, expit(world.predictor()))
    world.family = fastme.Logistic(trials="trials")


def poisson(world: World) -> None:
    world.data["y"], world.family = world.rng.poisson(np.exp(world.predictor())), "poisson"


def negative_binomial(world: World) -> None:
    dispersion = world.draw("dispersion", DISPERSION)
    frailty = world.rng.gamma(1 / dispersion, dispersion, world.rows)
    world.data["y"] = world.rng.poisson(frailty * np.exp(world.predictor()))
    world.family = "negative_binomial"


def weibull(world: World, delayed: float = 0.5) -> None:
    rng, n, shape = world.rng, world.rows, world.draw("shape", SHAPE)
    entry = rng.uniform(0, 0.3, n) * (rng.random(n) < delayed)
    time = (entry**shape + rng.exponential(size=n) / np.exp(world.predictor())) ** (1 / shape)
    end = entry + rng.uniform(0.5, 3, n)
    world.data |= {"y": np.minimum(time, end), "event": time < end, "entry": entry}
    world.family = fastme.Weibull("event", "entry" if delayed else None)


def cox(world: World) -> None:
    """Its clock is built from the outcome, so it has no prior to be drawn from, and no ranks."""
    weibull(world)
    for name in ("y", "entry"):  # so that the baseline is no power of time
        world.data[name] = np.log1p(5 * world.data[name])
    world.family = fastme.Cox("event", "entry")


FAMILIES: dict[str, Callable[[World], None]] = {
    "Gaussian": gaussian,
    "limits": limits,
    "Logistic": logistic,
    "grouped": grouped,
    "Poisson": poisson,
    "NegBin": negative_binomial,
    "Weibull": weibull,
    "Cox": cox,
}
# For clusters: x would be regressed on entry times, or their means, which no design draws.
UNDELAYED = {"Weibull from 0": partial(weibull, delayed=0)}


def simulate(
    design: str, family: str, rows: int, rng: np.random.Generator, slope: float | None = None
) -> World:
    world = World(rows, rng, slope)
    others = allowances.DESIGNS | summed_designs.DESIGNS | clustered_designs.DESIGNS
    (DESIGNS | VARIANTS | others)[design](world)
    (FAMILIES | UNDELAYED | allowances.FAMILIES)[family](world)
    if world.later:
        world.later(world.data["y"])
    return world


def is_by_chance(refusal: fastme.InputError) -> bool:
    """Whether an honest sample can earn this refusal: it rules out its own errors, or is flat."""
    return isinstance(refusal, RuledOutError) or any(words in str(refusal) for words in BY_CHANCE)
