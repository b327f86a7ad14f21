"""Designs with random effects, each written forwards from its priors.

There are too few clusters for the exposure to be regressed on their means, and z is constant in
each and the times are the same in all, so that there are no such means to add in any case.
"""

import numpy as np
from scipy import stats

from fastme import Known, Replicates
from trust.designs import CORRELATION, SMALL, Design, World, replicates

SIZE = 5  # rows a cluster
EFFECT_SD = stats.gamma(2, scale=0.3)  # often near 0, where its transform matters most
ERROR_SD = 0.5


def _cluster(world: World, has_time: bool) -> None:
    """Turn each row drawn so far into a cluster of copies."""
    count, world.rows = world.rows, world.rows * SIZE
    for columns in (world.data, world.terms):
        columns |= {name: np.repeat(values, SIZE) for name, values in columns.items()}
    world.data["id"] = np.repeat(np.arange(count), SIZE)
    if has_time:  # not centred, so that the priors aren't on the sampler's own scale
        world.terms["time"] = world.data["time"] = np.tile(np.linspace(0, 1, SIZE), count)


def _effects(world: World, has_slope: bool, of: str = "") -> np.ndarray:
    """What its cluster adds to each row of the outcome, or of the exposure if `of` is "x ~ "."""
    level, trend = world.rng.standard_normal((2, world.rows // SIZE))[:, world.data["id"]]
    total = world.draw(f"sd({of}Intercept | id)", EFFECT_SD) * level
    if has_slope:
        r = world.draw(f"corr({of}Intercept, {of}time | id)", CORRELATION)
        trend = r * level + np.sqrt(1 - r**2) * trend
        total += world.draw(f"sd({of}time | id)", EFFECT_SD) * trend * world.data["time"]
    return total


def _by_row(world: World, has_slope: bool) -> None:
    _cluster(world, has_slope)
    x = world.exposure() + _effects(world, has_slope, "x ~ ")
    if has_slope:
        x += world.draw("x ~ time", SMALL) * world.data["time"]
    world.terms["x"], world.data["x"] = x, x + ERROR_SD * world.noise()
    world.errors["x"] = Known(sd=ERROR_SD)
    world.random["(1 + time | id)" if has_slope else "(1 | id)"] = _effects(world, has_slope)


def intercept(world: World) -> None:
    _by_row(world, has_slope=False)


def slope(world: World) -> None:
    _by_row(world, has_slope=True)


def subject(world: World) -> None:
    replicates(world)
    _cluster(world, has_time=True)
    world.errors["x"] = Replicates("x1", "x2", subject="id")
    world.random["(1 | id)"] = _effects(world, has_slope=False)


# A world starts with one row for each cluster.
DESIGNS: dict[str, Design] = {"intercept": intercept, "slope": slope, "subject": subject}
