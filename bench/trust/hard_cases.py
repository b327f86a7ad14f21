"""Seeded data sets whose posteriors are awkward: skewed, ridged, walled in or large.

The largest have rounded values, so that the reference need only visit each distinct row.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from fastme import Known, Reliability, Replicates
from trust.running import generator

Arguments = dict[str, Any]
Rng = np.random.Generator


def _arguments(right: str, family: str, errors: dict[Any, Any], **data: np.ndarray) -> Arguments:
    return {"formula": f"y ~ {right}", "data": data, "family": family, "errors": errors}


def _outcome(family: str, eta: np.ndarray, rng: Rng) -> np.ndarray:
    return rng.normal(eta) if family == "gaussian" else rng.binomial(1, expit(eta))


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.round(values * 5) / 5


def line(rng: Rng, family: str, n: int, reliability: float) -> Arguments:
    x, sd = rng.normal(size=n), np.sqrt(1 / reliability - 1)
    w, y = _rounded(rng.normal(x, sd)), _outcome(family, x, rng)
    return _arguments("x", family, {"x": Known(sd=sd)}, x=w, y=y)


def separation(rng: Rng) -> Arguments:
    w = rng.normal(size=50)
    return _arguments("x", "logistic", {"x": Known(sd=0.3)}, x=w, y=1 * (w > 0))


def rare_events(rng: Rng) -> Arguments:
    x, y = rng.normal(size=5000), np.zeros(5000)
    y[rng.choice(5000, 5, replace=False, p=np.exp(x) / np.exp(x).sum())] = 1
    return _arguments("x", "logistic", {"x": Known(sd=0.6)}, x=_rounded(rng.normal(x, 0.6)), y=y)


def few_replicates(rng: Rng, family: str, slope: float = 1.0) -> Arguments:
    x = rng.normal(size=2000)
    first, second = _rounded(rng.normal(x, 0.6, (2, 2000)))
    second[10:] = np.nan
    y = _rounded(_outcome(family, slope * x, rng))
    return _arguments("x", family, {"x": Replicates("x1", "x2")}, x1=first, x2=second, y=y)


def _error_bars(rng: Rng, sds: np.ndarray, sigma: float) -> Arguments:
    x_sd, y_sd = sds
    x = rng.normal(size=len(x_sd))
    w, y = rng.normal(x, x_sd), rng.normal(1 + 2 * x, np.hypot(y_sd, sigma))
    errors = {"x": Known(sd="x_sd"), "y": Known(sd="y_sd")}
    return _arguments("x", "gaussian", errors, x=w, y=y, x_sd=x_sd, y_sd=y_sd)


def no_scatter(rng: Rng) -> Arguments:
    return _error_bars(rng, rng.uniform(0.1, 0.5, (2, 100)), sigma=0)


def wide_error_bars(rng: Rng) -> Arguments:
    return _error_bars(rng, 10 ** rng.uniform(-3, 3, (2, 200)), sigma=0.5)


def collinear(rng: Rng, both_noisy: bool) -> Arguments:
    x, u = rng.multivariate_normal([0, 0], [[1, 0.999], [0.999, 1]], 300).T
    y, sd = rng.normal(x + 0.5 * u), 0.3 if both_noisy else 0.03
    errors = {name: Known(sd=sd) for name in ("xu" if both_noisy else "x")}
    w, v = rng.normal(x, sd), rng.normal(u, sd * both_noisy)
    return _arguments("x + u", "gaussian", errors, x=w, u=v, y=y)


def many_levels(rng: Rng) -> Arguments:
    level = rng.integers(50, size=1000)
    x = rng.normal(rng.normal(0, 0.5, 50)[level])
    y, labels = rng.normal(x + rng.normal(size=50)[level]), np.char.mod("site %02d", level)
    return _arguments(
        "x + g", "gaussian", {"x": Known(sd=0.5)}, x=rng.normal(x, 0.5), g=labels, y=y
    )


def reliability_range(rng: Rng, family: str) -> Arguments:
    arguments = line(rng, family, 100_000, 0.7)
    arguments["data"]["y"] = _rounded(arguments["data"]["y"])
    return arguments | {"errors": {"x": Reliability(between=(0.5, 0.9))}}


CASES: dict[str, Callable[[Rng], Arguments]] = {
    "10 rows, linear": partial(line, family="gaussian", n=10, reliability=0.8),
    "10 rows, logistic": partial(line, family="logistic", n=10, reliability=0.8),
    "complete separation": separation,
    "5 events in 5000": rare_events,
    "reliability 0.3, linear": partial(line, family="gaussian", n=200, reliability=0.3),
    "reliability 0.3, logistic": partial(line, family="logistic", n=200, reliability=0.3),
    "10 replicated in 2000, linear": partial(few_replicates, family="gaussian"),
    "10 replicated in 2000, logistic": partial(few_replicates, family="logistic"),
    "10 replicated in 2000, no effect": partial(few_replicates, family="gaussian", slope=0),
    "no intrinsic scatter": no_scatter,
    "correlation 0.999, one noisy": partial(collinear, both_noisy=False),
    "correlation 0.999, both noisy": partial(collinear, both_noisy=True),
    "error bars from 0.001 to 1000": wide_error_bars,
    "a 50-level factor": many_levels,
    "a range at n = 100,000, linear": partial(reliability_range, family="gaussian"),
    "a range at n = 100,000, logistic": partial(reliability_range, family="logistic"),
}


def arguments_of(case: str) -> Arguments:
    return CASES[case](generator("hard", case)) | {"robust": False}
