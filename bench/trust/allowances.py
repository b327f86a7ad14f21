"""The likelihoods that the default adds, written forwards like `designs` and `outcomes`."""

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from fastme import Known, Replicates, Validation
from trust import designs
from trust.designs import (
    CORRELATION,
    DISPERSION,
    ERROR_SD,
    RATE,
    SIGMA,
    SLOPE,
    SMALL,
    SPREAD,
    World,
)

SHARED = stats.beta(6, 6)


def _factor(world: World, name: str) -> np.ndarray:
    """On a variance."""
    logs = sum(2 * world.draw(f"{name} ~ {f}", SMALL) * v for f, v in world.features.items())
    return np.exp(logs) / np.mean(np.exp(logs))


def _error_sds(world: World, columns: list[str]) -> list[float]:
    later = [world.draw(f"error_sd(x | {column})", ERROR_SD) for column in columns[1:]]
    return [world.draw("error_sd(x)", ERROR_SD), *later]


def visits(world: World) -> None:
    x, columns, shared = world.exposure(), ["a1", "a2", "b1"], world.draw("visit_corr(x)", SHARED)
    days = {day: world.noise() for day in "ab"}
    for column, sd in zip(columns, _error_sds(world, columns), strict=True):
        error = np.sqrt(shared) * days[column[0]] + np.sqrt(1 - shared) * world.noise()
        world.data[column] = x + sd * error
    world.errors["x"] = Replicates(("a1", "a2"), "b1", shift=False)


def uneven_interaction(world: World) -> None:
    """The true x and the outcome's scatter follow a two-valued z, as do two unequal errors."""
    z = world.terms["z"] = world.data["z"] = world.features["z"] = np.arange(world.rows) % 2.0
    sds = [world.draw(f"sd(x | z={level})", SPREAD) for level in (0, 1)]
    x = world.terms["x"] = world.line("x") + np.where(z, sds[1], sds[0]) * world.noise()
    world.terms["z:x"], growth = z * x, np.sqrt(_factor(world, "error_sd(x)"))
    for column, sd in zip(("x1", "x2"), _error_sds(world, ["x1", "x2"]), strict=True):
        world.data[column] = x + sd * growth * world.noise()
    world.errors["x"] = Replicates("x1", "x2", shift=False)


def two_bars(world: World) -> None:
    sign = world.features["imprecision"] = np.arange(world.rows) % 2 * 2 - 1.0
    sd = world.data["x_sd"] = 0.5 + 0.25 * sign
    w = world.data["x"] = world.exposure() + sd * world.noise()
    mean, variance = _line(world), world.truth["sd(x)"] ** 2
    gain = variance / (variance + sd**2)
    world.errors["x"], world.given = Known(sd="x_sd"), [(1, mean + gain * (w - mean), gain * sd**2)]


def noisy_reference(world: World) -> None:
    designs.validation(world)
    world.data["x"] += world.draw("error_sd(x)", ERROR_SD) * world.noise()


def shifted_proxy(world: World) -> None:
    first, second = world.pair(world.draw("corr(x, w)", CORRELATION))
    world.data["x"] = world.first(world.rows // 2, world.exposure("x", first))
    w = world.line("w") + world.draw("sd(w)", SPREAD) * second
    shift, world.errors["x"] = world.draw("shift(w | cases)", SMALL), Validation("w", True)
    world.later = lambda y: world.data.update(w=w + shift * y)


def pooled_rates(world: World) -> None:
    designs.misclassified(world)
    x, rates = world.terms["x"], []
    for kind in ("specificity", "sensitivity"):
        cases = world.draw(f"{kind}(x | cases)", RATE)
        rates.append([expit(2 * logit(world.truth[f"{kind}(x)"]) - logit(cases)), cases])

    def say(y: np.ndarray) -> None:
        is_right = world.rng.random(world.rows) < np.array(rates)[x.astype(int), y]
        world.data["said"] = np.where(is_right, x, 1 - x)

    world.later = say


def recorded(world: World) -> None:
    designs.misclassified(world)
    said, truth, prior = world.data["said"], world.data["x"], expit(_line(world))
    yes, no = world.truth["sensitivity(x)"], world.truth["specificity(x)"]
    odds = prior / (1 - prior) * np.where(said, yes / (1 - no), (1 - yes) / no)
    chance = np.where(np.isnan(truth), odds / (1 + odds), truth)
    world.features["x recorded"], world.given = said, [(1 - chance, 0, 0), (chance, 1, 0)]


def _line(world: World) -> np.ndarray:
    return world.truth["x ~ Intercept"] + world.truth["x ~ z"] * world.data["z"]


def _rest_and_slope(world: World) -> tuple[np.ndarray, float]:
    rest = world.draw("Intercept", SMALL) + world.draw("z", SLOPE) * world.data["z"]
    return rest, world.draw("x", SLOPE)


def uneven_gaussian(world: World) -> None:
    sd = world.draw("sigma", SIGMA) * np.sqrt(_factor(world, "sigma"))
    world.data["y"] = world.predictor() + sd * world.noise()


def gaussian_by_mean(world: World) -> None:
    (rest, slope), chance = _rest_and_slope(world), world.given[1][0]
    variance = world.draw("sigma", SIGMA) ** 2 + slope**2 * np.mean(chance * (1 - chance))
    noise = np.sqrt(variance * _factor(world, "sigma")) * world.noise()
    world.data["y"] = rest + slope * chance + noise


def counts_by_mean(world: World) -> None:
    rest, slope = _rest_and_slope(world)
    mean = sum(p * np.exp(rest + slope * m + slope**2 * v / 2) for p, m, v in world.given)
    dispersion = world.draw("total_dispersion", DISPERSION) * _factor(world, "total_dispersion")
    world.data["y"] = world.rng.poisson(mean * world.rng.gamma(1 / dispersion, dispersion))
    world.family = "poisson"


DESIGNS = {
    "Replicates by visit": visits,
    "uneven interaction": uneven_interaction,
    "two sizes of bar": two_bars,
    "noisy reference": noisy_reference,
    "shifted proxy": shifted_proxy,
    "pooled rates": pooled_rates,
    "a record": recorded,
}
FAMILIES = {
    "uneven Gaussian": uneven_gaussian,
    "Gaussian by its mean": gaussian_by_mean,
    "counts by their mean": counts_by_mean,
}
