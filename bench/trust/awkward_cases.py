"""Ordinary data that break one of the model's assumptions, each with a known truth."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

import fastme
from fastme import Berkson, Cox, Known, Logistic, Misclassified, Replicates, Validation

Rng = np.random.Generator


@dataclass(frozen=True)
class Case:
    formula: str
    data: dict[str, np.ndarray]
    truth: float
    options: dict[str, Any] = field(default_factory=dict)
    name: str = "x"
    may_refuse: bool = False  # it is ambiguous: a refusal that gives the right call also holds
    others: dict[str, float] = field(default_factory=dict)  # the truth of further coefficients


def some(rng: Rng, values: np.ndarray, share: float) -> np.ndarray:
    return np.where(rng.random(len(values)) < share, values, np.nan)


def record(rng: Rng, x: np.ndarray, sensitivity: Any, specificity: Any) -> np.ndarray:
    return 1.0 * (rng.random(len(x)) < np.where(x, sensitivity, 1 - specificity))


def outcome(rng: Rng, family: str, eta: np.ndarray) -> tuple[dict[str, np.ndarray], Any]:
    if family == "cox":
        time, end = rng.exponential(np.exp(-eta)), rng.uniform(0, 2, len(eta))
        return {"y": np.minimum(time, end), "event": time < end}, Cox(event="event")
    if family == "logistic":
        return {"y": rng.random(len(eta)) < expit(eta - 1)}, family
    return {"y": rng.poisson(np.exp(eta + 0.5)) if family == "poisson" else rng.normal(eta)}, family


# The outcome's spread or shape is not the family's.


def overdispersed_counts(
    rng: Rng, mean: float = 50, dispersion: float = 0.1, slope: float = 0.1, berkson: bool = False
) -> Case:
    first, error = rng.normal(size=(2, 1000))
    x, w = (first + 0.7 * error, first) if berkson else (first, first + 0.7 * error)
    y = rng.poisson(mean * np.exp(slope * x) * rng.gamma(1 / dispersion, dispersion, 1000))
    errors = {"x": (Berkson if berkson else Known)(sd=0.7)}
    return Case("y ~ x", {"y": y, "x": w}, slope, {"family": "poisson", "errors": errors})


def underdispersed_counts(rng: Rng, mean: float = 20) -> Case:
    x = rng.normal(size=1000)
    level = mean * np.exp(0.3 * x)
    y = np.floor(level + np.sqrt(level) * rng.uniform(-0.85, 0.85, 1000) + rng.random(1000))
    options = {"family": "poisson", "errors": {"x": Known(sd=0.7)}}
    return Case("y ~ x", {"y": y, "x": rng.normal(x, 0.7)}, 0.3, options)


def extra_binomial(
    rng: Rng, trials: int = 100, concentration: float = 20, slope: float = 0.2, n: int = 300
) -> Case:
    x = rng.normal(size=n)
    p = expit(-1 + slope * x)
    y = rng.binomial(trials, rng.beta(concentration * p, concentration * (1 - p)))
    data = {"y": y, "x": rng.normal(x, 0.65), "n": np.full(n, trials)}
    options = {"family": Logistic(trials="n"), "errors": {"x": Known(sd=0.65)}}
    return Case("y ~ x", data, slope, options)


def misclassified_shape(
    rng: Rng,
    shape: str = "skewed",
    prevalence: float = 0.1,
    validated: float = 0.0,
    slope: float = 0.0,
) -> Case:
    n = 2000
    x = rng.random(n) < prevalence
    w, family = record(rng, x, 0.8, 0.9), "gaussian"
    if shape == "counts":
        y, family = rng.poisson(5 * np.exp(rng.normal(slope * x))), "negative_binomial"
    elif shape == "zeros":
        y, family = rng.poisson(10 * np.exp(slope * x)) * (rng.random(n) < 0.7), "negative_binomial"
    else:
        y = slope * x + (rng.lognormal(2.2, 0.45, n) if shape == "skewed" else rng.standard_t(3, n))
    data, design = {"y": y, "x": w}, Misclassified(sensitivity=0.8, specificity=0.9)
    if validated:
        data, design = {"y": y, "w": w, "x": some(rng, x, validated)}, Misclassified(proxy="w")
    return Case("y ~ x", data, slope, {"family": family, "errors": {"x": design}})


def false_interaction(
    rng: Rng, varies: str = "sigma", ratio: float = 2.0, continuous: bool = False
) -> Case:
    """There is no interaction, but one of the three spreads changes with z."""
    n = 2000
    z = rng.normal(0, 0.5, n) if continuous else rng.integers(0, 2, n)
    sd = {"sigma": 1, "error": 0.6, "x": 1}
    sd[varies] = sd[varies] * ratio**z
    x = rng.normal(0, sd["x"], n)
    w1, w2 = rng.normal(x, sd["error"], (2, n))
    data = {"y": rng.normal(x, sd["sigma"]), "z": z, "w1": w1, "w2": some(rng, w2, 0.3)}
    return Case("y ~ x * z", data, 0, {"errors": {"x": Replicates("w1", "w2")}}, "x:z")


def long_bars_noisy_outcome(rng: Rng, short: float = 0.2, long: float = 0.8) -> Case:
    """The rows that are measured worst also scatter most."""
    x, bar = rng.normal(size=1000), rng.choice([short, long], 1000)
    data = {"y": rng.normal(x, np.hypot(0.5, bar)), "x": rng.normal(x, bar), "bar": bar}
    return Case("y ~ x", data, 1, {"errors": {"x": Known(sd="bar")}})


def outlying_errors(rng: Rng, share: float = 0.03, times: float = 8) -> Case:
    """The stated sd is right, but a few errors are far larger than the rest."""
    x, sizes = rng.normal(size=1000), np.where(rng.random(1000) < share, times, 1)
    w = rng.normal(x, 0.7 * sizes / np.sqrt(1 + share * (times**2 - 1)))
    return Case("y ~ x", {"y": rng.normal(x, 0.5), "x": w}, 1, {"errors": {"x": Known(sd=0.7)}})


# The errors are not as alike, or as blind, as the design takes them to be.


def unequal_replicates(
    rng: Rng, first: float = 1.0, second: float = 0.5, family: str = "gaussian"
) -> Case:
    x = rng.normal(size=5000)
    data, family = outcome(rng, family, x)
    data |= {"w1": rng.normal(x, first), "w2": some(rng, rng.normal(x, second), 0.2)}
    return Case("y ~ x", data, 1, {"family": family, "errors": {"x": Replicates("w1", "w2")}})


def two_visits(rng: Rng, each: int = 2, family: str = "gaussian") -> Case:
    """Readings from one visit share that day's error."""
    x = rng.normal(size=5000)
    data, family = outcome(rng, family, x)
    days = np.repeat(rng.normal(x, 0.6, (2, 5000)), each, axis=0)
    readings = {f"w{r + 1}": rng.normal(day, 0.35) for r, day in enumerate(days)}
    options = {"family": family, "errors": {"x": Replicates(*readings)}}
    return Case("y ~ x", data | readings, 1, options, may_refuse=True)


def bars_from_readings(rng: Rng, share: float = 0.2, as_told: bool = False) -> Case:
    """Each error bar is a fixed share of its own reading. `as_told` makes the refusal's call."""
    x = rng.lognormal(0, 0.5, 2000)
    w = x * rng.normal(1, share, 2000)
    data = {"y": rng.normal(2 * x, 0.3), "x": w, "bar": share * np.abs(w)}
    errors = {"x": Known(cv=share) if as_told else Known(sd="bar")}
    return Case("y ~ x", data, 2, {"errors": errors}, may_refuse=not as_told)


def recall_bias(rng: Rng, binary: bool = False, validated: float = 0.15) -> Case:
    """Cases over-report, and the validated rows show it."""
    n = 5000
    y, x = rng.random(n) < 0.27, rng.random(n) < 0.3 if binary else rng.normal(size=n)
    if binary:
        w = record(rng, x, np.where(y, 0.95, 0.7), np.where(y, 0.85, 0.95))
    else:
        w = rng.normal(x + 0.4 * y, 0.7)
    errors = {"x": (Misclassified if binary else Validation)(proxy="w")}
    data = {"y": y, "w": w, "x": some(rng, x, validated)}
    return Case("y ~ x", data, 0, {"family": "logistic", "errors": errors}, may_refuse=not binary)


def noisy_reference(rng: Rng, family: str = "gaussian", noise: float = 1.0) -> Case:
    """The validation sample's "truth" is unbiased, but has an error of its own."""
    x = rng.normal(size=5000)
    data, family = outcome(rng, family, 0.5 * x)
    data |= {"w": rng.normal(1 + 0.6 * x), "x": some(rng, rng.normal(x, noise), 0.2)}
    return Case("y ~ x", data, 0.5, {"family": family, "errors": {"x": Validation(proxy="w")}})


def skewed_truth(rng: Rng, family: str = "poisson", slope: float = 0.5, shape: float = 2) -> Case:
    x = (rng.gamma(shape, size=3000) - shape) / np.sqrt(shape)
    data, family = outcome(rng, family, slope * x)
    options = {"family": family, "errors": {"x": Known(sd=0.8)}}
    return Case("y ~ x", data | {"x": rng.normal(x, 0.8)}, slope, options)


# Time.


def person_time(rng: Rng, rate: float = 0.01, shape: float = 1.0) -> Case:
    """Follow-up ends at the event, so the offset is part of the outcome."""
    x = rng.normal(size=5000)
    time = rng.exponential(1 / (rate * np.exp(0.5 * x))) ** (1 / shape)
    data = {"y": 1 * (time < 10), "log_time": np.log(np.minimum(time, 10)), "x": rng.normal(x, 0.7)}
    options = {"family": "poisson", "offset": "log_time", "errors": {"x": Known(sd=0.7)}}
    return Case("y ~ x", data, 0.5, options)


def population_offset(rng: Rng, correlation: float = 0.6) -> Case:
    """An offset that goes with x, but isn't caused by y."""
    size, rest = rng.normal(size=(2, 2000))
    x = correlation * size + np.sqrt(1 - correlation**2) * rest
    data = {"y": rng.poisson(np.exp(size + 0.5 * x)), "log_size": size, "x": rng.normal(x, 0.7)}
    options = {"family": "poisson", "offset": "log_size", "errors": {"x": Known(sd=0.7)}}
    return Case("y ~ x", data, 0.5, options)


def age_as_time(rng: Rng, n: int = 150) -> Case:
    """About 28 deaths. x rises with age and has no effect."""
    age = rng.uniform(40, 85, n)
    death = 10 * np.log(np.exp(age / 10) + rng.exponential(4500, n))
    x = rng.normal((age - 62.5) / 16, 0.6)
    data = {"y": np.minimum(death, age + 7), "event": death < age + 7, "age": age, "x": x}
    return Case("y ~ x", data, 0, {"family": Cox(event="event", entry="age")})


def steep_baseline(rng: Rng, n: int = 28, shape: float = 2.0, error: float = 0.0) -> Case:
    x = rng.normal(size=n)
    data = {"y": rng.exponential(np.exp(-x)) ** (1 / shape), "x": rng.normal(x, error)}
    options = {"family": Cox(event="event"), "errors": {"x": Known(sd=error)} if error else None}
    return Case("y ~ x", data | {"event": np.ones(n, bool)}, 1, options)


def yearly_visits(rng: Rng, hazard: float = 0.5, years: int = 4) -> Case:
    """Events are found at the next yearly visit."""
    x = rng.normal(size=3000)
    time = rng.exponential(1 / (hazard * np.exp(x)))
    data = {"y": np.minimum(np.ceil(time), years), "event": time < years, "x": rng.normal(x, 0.7)}
    return Case("y ~ x", data, 1, {"family": Cox(event="event"), "errors": {"x": Known(sd=0.7)}})


# Default priors.


def many_small_levels(rng: Rng, n: int = 200, levels: int = 40) -> Case:
    x = rng.normal(size=n)
    data = outcome(rng, "logistic", x + 0.5)[0] | {"x": rng.normal(x, 0.65)}
    options = {"family": "logistic", "errors": {"x": Known(sd=0.65)}}
    return Case("y ~ x + C(g)", data | {"g": np.arange(n) % levels}, 1, options)


def confounding_levels(rng: Rng, n: int = 200, levels: int = 40) -> Case:
    """x has no effect, and the levels drive both x and y."""
    g, level = np.arange(n) % levels, rng.normal(size=levels)
    x = rng.normal(0.7 * level[g], 0.7)
    data = {"y": rng.random(n) < expit(1.5 * level[g]), "x": rng.normal(x, 0.4), "g": g}
    return Case("y ~ x + C(g)", data, 0, {"family": "logistic", "errors": {"x": Known(sd=0.4)}})


def long_tailed_column(rng: Rng, n: int = 3000, log_sd: float = 2.0) -> Case:
    x = rng.lognormal(0, log_sd, n)
    return Case("y ~ x", outcome(rng, "logistic", x - 1)[0] | {"x": x}, 1, {"family": "logistic"})


def mostly_limits(rng: Rng, share: float = 0.9) -> Case:
    x = rng.normal(size=300)
    y, limit = rng.normal(2 * x), np.sqrt(5) * np.quantile(rng.normal(size=10**5), share)
    data = {"y": np.maximum(y, limit), "below": y < limit, "x": rng.normal(x, 0.3)}
    options = {"family": fastme.Gaussian(less_than="below"), "errors": {"x": Known(sd=0.3)}}
    return Case("y ~ x", data, 2, options)


CASES: dict[str, Callable[[Rng], Case]] = {
    "overdispersed counts": overdispersed_counts,
    "overdispersed counts, Berkson": partial(overdispersed_counts, berkson=True),
    "underdispersed counts": underdispersed_counts,
    "extra-binomial spread": extra_binomial,
    "binomial, strong slope": partial(extra_binomial, concentration=1e9, slope=1.5, n=2000),
    "misclassified, skewed outcome": misclassified_shape,
    "misclassified, skewed, validated": partial(misclassified_shape, validated=0.1, slope=1.0),
    "misclassified, heavy tails": partial(misclassified_shape, shape="heavy"),
    "misclassified, long-tailed counts": partial(misclassified_shape, shape="counts"),
    "misclassified, extra zeros": partial(misclassified_shape, shape="zeros", slope=0.2),
    "interaction, unequal sigma": false_interaction,
    "interaction, unequal errors": partial(false_interaction, varies="error", ratio=1.5),
    "interaction, x fans out": partial(false_interaction, varies="x", continuous=True),
    "long bars, noisy outcome": long_bars_noisy_outcome,
    "outlying errors": outlying_errors,
    "replicates, first is worse": unequal_replicates,
    "replicates, second is worse": partial(unequal_replicates, first=0.5, second=1.0),
    "replicates, two visits": two_visits,
    "bars from readings": bars_from_readings,
    "bars from readings, as a cv": partial(bars_from_readings, as_told=True),
    "recall bias, continuous": recall_bias,
    "recall bias, binary": partial(recall_bias, binary=True),
    "noisy reference": noisy_reference,
    "skewed truth, Poisson": skewed_truth,
    "skewed truth, Cox": partial(skewed_truth, family="cox", slope=0.7),
    "person-time": person_time,
    "person-time, falling hazard": partial(person_time, rate=0.02, shape=0.7),
    "population offset": population_offset,
    "Cox, age as time": age_as_time,
    "Cox, few events": steep_baseline,
    "Cox, early spike": partial(steep_baseline, n=3000, shape=0.3, error=0.7),
    "Cox, yearly visits": yearly_visits,
    "many small levels": many_small_levels,
    "confounding levels": confounding_levels,
    "long-tailed column": long_tailed_column,
    "mostly limits": mostly_limits,
}
