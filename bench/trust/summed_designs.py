"""Designs for rank calibration whose covariate is summed over nodes. See `designs`."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from fastme import Known, Replicates
from trust.designs import ERROR_SD, SMALL, World, known_per_row

SKEW, TAIL = stats.norm(0.4, 0.3), stats.lognorm(0.1)
LIMIT = 0.1


def quadratic(world: World) -> None:
    known_per_row(world)
    world.terms["I(x ** 2 / 3)"] = world.terms["x"] ** 2 / 3


def limit(world: World) -> None:
    x, limits = world.exposure(), world.rng.choice([-0.3, LIMIT, 0.4], world.rows)
    world.data |= {"x": np.maximum(x, limits), "x_below": x < limits}
    world.errors["x"] = Known(less_than="x_below")


def replicates_with_a_limit(world: World) -> None:
    x, sd = world.exposure(), world.draw("error_sd(x)", ERROR_SD)
    for name, shift in (("x1", 0), ("x2", world.draw("shift(x2)", SMALL))):
        reading = x + shift + sd * world.noise()
        world.data |= {name: np.maximum(reading, LIMIT), f"{name}_below": reading < LIMIT}
    world.errors["x"] = Replicates("x1", "x2", less_than=("x1_below", "x2_below"))


def lopsided(world: World) -> None:
    _read_lopsidedly(world, "x", world.exposure())


def both_lopsided(world: World) -> None:
    lopsided(world)
    world.later = lambda y: _read_lopsidedly(world, "y", y)


def skewed(world: World) -> None:
    normal = world.exposure()
    means = world.truth["x ~ Intercept"] + world.truth["x ~ z"] * world.data["z"]
    mean, sd = means.mean(), np.hypot(means.std(), world.truth["sd(x)"])
    skew, tail = world.draw("skew(x)", SKEW), world.draw("tail(x)", TAIL)

    def bent(standard: np.ndarray) -> np.ndarray:
        return np.sinh(tail * (np.arcsinh(standard) + skew))

    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    centre = np.average(bent(nodes), weights=weights)
    spread = np.sqrt(np.average((bent(nodes) - centre) ** 2, weights=weights))
    x = world.terms["x"] = mean + sd * (bent((normal - mean) / sd) - centre) / spread
    world.data["x"], world.errors["x"], world.shape = (
        x + 0.5 * world.noise(),
        Known(sd=0.5),
        "skewed",
    )


def _read_lopsidedly(world: World, name: str, truth: np.ndarray) -> None:
    minus, plus = world.rng.uniform([[0.1], [0.4]], [[0.4], [0.9]], (2, world.rows))
    is_above = world.rng.random(world.rows) < plus / (minus + plus)
    reading = truth - np.where(is_above, plus, -minus) * np.abs(world.noise())
    world.data |= {name: reading, f"{name}_minus": minus, f"{name}_plus": plus}
    world.errors[name] = Known(minus=f"{name}_minus", plus=f"{name}_plus")


DESIGNS: dict[str, Callable[[World], None]] = {
    "a quadratic": quadratic,
    "a limit": limit,
    "replicates with a limit": replicates_with_a_limit,
    "lopsided bars": lopsided,
    "lopsided on both axes": both_lopsided,
    "a skewed truth": skewed,
}
