"""Draw each family's parameters from proper priors, then its outcome from the true covariates."""

from collections.abc import Callable

import numpy as np
from scipy import stats
from scipy.special import expit

import fastme
from fastme.exceptions import RuledOutError
from fastme.model.builder import build_model
from fastme.model.dataset import read_dataset
from fastme.model.model import Model
from trust.designs import DESIGNS, SLOPE, SMALL, VARIANTS, World

SIGMA = stats.gamma(8, scale=0.1)
DISPERSION = stats.gamma(4, scale=0.125)
SHAPE = stats.lognorm(0.3, scale=1.3)
BASELINE = stats.lognorm(0.5)

# A refusal that depends on the data alone leaves the ranks of the other data sets uniform.
BY_CHANCE = ("on every row", "is constant", "is marked as a limit", "between must", "A reliability")


def _predictor(world: World) -> np.ndarray:
    slopes = [world.draw(name, SLOPE) for name in world.terms]
    return world.draw("Intercept", SMALL) + np.dot(slopes, list(world.terms.values()))


def gaussian(world: World) -> None:
    world.data["y"] = _predictor(world) + world.draw("sigma", SIGMA) * world.noise()


def limits(world: World) -> None:
    gaussian(world)
    y, low, high = world.data["y"], -0.4, 2.0
    world.data |= {"y": y.clip(low, high), "below": y < low, "above": y > high}
    world.family = fastme.Gaussian(less_than="below", greater_than="above")


def logistic(world: World) -> None:
    world.data["y"], world.family = world.rng.binomial(1, expit(_predictor(world))), "logistic"


def grouped(world: World) -> None:
    trials = world.data["trials"] = world.rng.integers(1, 9, world.rows)
    world.data["y"] = world.rng.binomial(trials, expit(_predictor(world)))
    world.family = fastme.Logistic(trials="trials")


def poisson(world: World) -> None:
    world.data["y"], world.family = world.rng.poisson(np.exp(_predictor(world))), "poisson"


def negative_binomial(world: World) -> None:
    dispersion = world.draw("dispersion", DISPERSION)
    frailty = world.rng.gamma(1 / dispersion, dispersion, world.rows)
    world.data["y"] = world.rng.poisson(frailty * np.exp(_predictor(world)))
    world.family = "negative_binomial"


def weibull(world: World) -> None:
    rng, n, shape = world.rng, world.rows, world.draw("shape", SHAPE)
    entry = rng.uniform(0, 0.3, n) * (rng.random(n) < 0.5)
    time = (entry**shape + rng.exponential(size=n) / np.exp(_predictor(world))) ** (1 / shape)
    end = entry + rng.uniform(0.5, 3, n)
    world.data |= {"y": np.minimum(time, end), "event": time < end, "entry": entry}
    world.family = fastme.Weibull("event", "entry")


def cox(world: World) -> None:
    """The study stops at a set number of events, and the hazard steps at set numbers too.

    Knots at quantiles of the event times are then stopping times, and part of the process. The
    baseline applies at means that depend on the measurements alone, which are drawn first.
    """
    n, events = world.rows, world.rows * 4 // 5
    order = np.arange(1.0, n + 1)
    world.family = fastme.Cox("event")
    world.data |= {"y": order.clip(max=events), "event": order <= events}
    blank = model_of(world)  # with the events' numbers for times, its knots are those numbers
    means = dict(zip(blank.dataset.columns.names, blank.column_means, strict=True))
    steps = np.round(blank.dataset.y.knots[1:-1] * blank.dataset.y.time_unit)

    eta = sum(world.draw(name, SLOPE) * (x - means[name]) for name, x in world.terms.items())
    hazards = np.array([world.draw(f"baseline[{j + 1}]", BASELINE) for j in range(len(steps) + 1)])
    cumulative = world.rng.exponential(size=n) / np.exp(eta)  # the baseline's, at each row's event
    waits = np.diff(np.sort(cumulative), prepend=0) / hazards[np.searchsorted(steps, order)]
    place = cumulative.argsort().argsort()
    world.data |= {"y": waits.cumsum()[place.clip(max=events - 1)], "event": place < events}


def model_of(world: World) -> Model:
    design = read_dataset(
        world.arguments()["formula"], world.data, world.family, world.errors, None
    )
    return build_model(design, None, world.components)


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


def simulate(design: str, family: str, rows: int, rng: np.random.Generator) -> World:
    world = World(rows, rng)
    (DESIGNS | VARIANTS)[design](world)
    FAMILIES[family](world)
    return world


def is_by_chance(refusal: fastme.InputError) -> bool:
    """Whether an honest sample can earn this refusal: it rules out its own errors, or is flat."""
    return isinstance(refusal, RuledOutError) or any(words in str(refusal) for words in BY_CHANCE)
