"""The ways of measuring a cohort's x."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import fastme
from fastme.arguments import number, yes_or_no
from fastme.errors.rate_matrix import read_matrix
from fastme.errors.uneven import LARGEST_CV
from fastme.exceptions import InputError
from fastme.families.links import REAL
from fastme.guards import guarded
from fastme.sampling.settings import Seed
from fastme.simulate.cohort import (
    Effect,
    discrete_x,
    exact_sample,
    family_named,
    lognormal_x,
    normal_x,
    skewed_x,
)
from fastme.simulate.readings import Reader, error_sd, replicator, uneven_bars
from fastme.simulate.simulation import Simulation, start

RATES = ((0.85, 0.1, 0.05), (0.1, 0.8, 0.1), (0.05, 0.1, 0.85))


@guarded
def replicates(
    n: int = 1000,
    *,
    family: str = "gaussian",
    slope: float = 0.8,
    reliability: float = 0.6,
    readings: int = 2,
    repeated: float = 1.0,
    trials: int | None = None,
    censored: float = 0.3,
    seed: Seed = None,
) -> Simulation:
    """A cohort with repeated readings of x, and an exact covariate z.

    Parameters
    ----------
    n : int
    family : {"gaussian", "logistic", "poisson", "negative_binomial", "weibull", "cox"}
    slope : float
        The coefficient of x, which is standard normal.
    reliability : float
        Of one reading: above 0, and at most 1.
    readings : int
        The number of readings, in columns w1, w2, ...
    repeated : float
        The share of rows that have the later readings. The others have only w1.
    trials : int, optional
        For "logistic": y counts the successes in this many trials, given in column trials.
    censored : float
        For "weibull" and "cox": the share of times y that are censored, where column event is 0.
    seed : int or Generator, optional

    Examples
    --------
    >>> import fastme
    >>> list(fastme.simulate.replicates(family="cox", seed=1).data)
    ['y', 'event', 'z', 'w1', 'w2']
    """
    n, rng = start(n, seed)
    read = replicator(n, reliability, readings, repeated)
    return _replicated(
        exact_sample(n, family, Effect.line(slope), trials, censored, rng), read, rng
    )


@guarded
def curve(
    n: int = 1000,
    *,
    family: str = "gaussian",
    shape: str = "u",
    skewed: bool = False,
    slope: float = 0.8,
    reliability: float = 0.6,
    readings: int = 2,
    repeated: float = 1.0,
    trials: int | None = None,
    censored: float = 0.3,
    seed: Seed = None,
) -> Simulation:
    """The cohort of `replicates` with a curve in x, to be fitted as y ~ ns(x, df=4) + z.

    Parameters
    ----------
    n, family, reliability, readings, repeated, trials, censored, seed
        As for `replicates`.
    shape : {"line", "u", "threshold"}
        The curve is `slope` times x, sqrt(1 + x^2) - 1 or max(x, 0).
    skewed : bool
        Give the true x a long upper tail, with the same mean and variance.
    slope : float

    Returns
    -------
    Simulation
        `true_curve(x)` is the curve, which is 0 at x = 0. `truth` has neither the intercept nor the
        spline's coefficients, which depend on where each sample puts the knots.

    Examples
    --------
    >>> import fastme
    >>> fastme.simulate.curve(shape="threshold", seed=1).true_curve([-1, 0, 2]).tolist()
    [0.0, 0.0, 1.6]
    """
    n, rng = start(n, seed)
    read, effect = replicator(n, reliability, readings, repeated), Effect.spline(slope, shape)
    draw_x = skewed_x if yes_or_no("skewed", skewed) else normal_x
    return _replicated(exact_sample(n, family, effect, trials, censored, rng, draw_x), read, rng)


@guarded
def error_bars(
    n: int = 500,
    *,
    family: str = "gaussian",
    slope: float = 0.8,
    reliability: float = 0.6,
    outcome_error: float = 0.0,
    lopsided: float = 1.0,
    trials: int | None = None,
    censored: float = 0.3,
    seed: Seed = None,
) -> Simulation:
    """A sample in which each row's x has its own known error, x_err, beside an exact covariate z.

    Parameters
    ----------
    n, family, slope, trials, censored, seed
        As for `replicates`.
    reliability : float
        Over all rows. The error bars vary threefold, uniformly.
    outcome_error : float
        For "gaussian": the root mean square of error bars on y, given in column y_err.
    lopsided : float
        The upper bar over the lower. Unless it is 1, the true value is a split normal around the
        reading, with the same variance, and x_minus and x_plus replace x_err; likewise for y.

    Examples
    --------
    >>> import fastme
    >>> list(fastme.simulate.error_bars(outcome_error=0.5, seed=1).errors)
    ['x', 'y']
    """
    n, rng = start(n, seed)
    sizes = {"x": error_sd(reliability)}
    if number("outcome_error", outcome_error, "of at least 0", lambda value: value >= 0):
        if family_named(family).support is not REAL:
            raise InputError("Only a Gaussian outcome has error bars. Leave out outcome_error.")
        sizes["y"] = outcome_error
    ratio = number("lopsided", lopsided, "from 0.01 to 100", lambda value: 0.01 <= value <= 100)
    exact = exact_sample(n, family, Effect.line(slope), trials, censored, rng)
    data, errors = exact.data.assign(x=exact.true_values["x"]), {}
    for name, size in sizes.items():
        sd = uneven_bars(size, n, rng)
        if ratio == 1:
            data[name], bars = rng.normal(data[name], sd), {f"{name}_err": sd}
            errors[name] = fastme.Known(sd=f"{name}_err")
        else:
            minus = sd / np.sqrt(ratio + (1 - 2 / np.pi) * (ratio - 1) ** 2)
            reach = np.where(rng.random(n) < ratio / (1 + ratio), ratio * minus, -minus)
            data[name] -= reach * np.abs(rng.standard_normal(n))
            bars = {f"{name}_minus": minus, f"{name}_plus": ratio * minus}
            errors[name] = fastme.Known(minus=f"{name}_minus", plus=f"{name}_plus")
        data = data.assign(**bars)
    return replace(exact, data=data, errors=errors)


@guarded
def detection_limit(
    n: int = 500,
    *,
    family: str = "gaussian",
    slope: float = 0.8,
    reliability: float = 0.6,
    below: float = 0.25,
    trials: int | None = None,
    censored: float = 0.3,
    seed: Seed = None,
) -> Simulation:
    """One reading of x with a known error, which is reported only if it is above a limit.

    Parameters
    ----------
    n, family, slope, trials, censored, seed
        As for `replicates`.
    reliability : float
        Of the reading, before the limit is applied. At 1, the limit is the only error.
    below : float
        The share of readings under the limit. There, x holds the limit and x_below is 1.

    Examples
    --------
    >>> import fastme
    >>> int(fastme.simulate.detection_limit(100, below=0.3, seed=1).data["x_below"].sum())
    30
    """
    n, rng = start(n, seed)
    below = number("below", below, "from 0 to below 1", lambda value: 0 <= value < 1)
    sd = error_sd(reliability)
    exact = exact_sample(n, family, Effect.line(slope), trials, censored, rng)
    values = rng.normal(exact.true_values["x"], sd)
    limit = np.quantile(values, below)
    data = exact.data.assign(x=np.maximum(values, limit), x_below=(values < limit).astype(int))
    return replace(exact, data=data, errors={"x": fastme.Known(sd=sd, less_than="x_below")})


@guarded
def proportional(
    n: int = 500,
    *,
    family: str = "gaussian",
    slope: float = 0.8,
    cv: float = 0.2,
    log: bool = False,
    trials: int | None = None,
    censored: float = 0.3,
    seed: Seed = None,
) -> Simulation:
    """A positive x, whose error is a share of its true value. Its log is normal, with sd 0.5.

    Parameters
    ----------
    n, family, slope, trials, censored, seed
        As for `replicates`.
    cv : float
        The reading is x (1 + cv e), where e is standard normal. At most 0.5, as in `Known`.
    log : bool
        The reading is x exp(cv e) instead, as `Known(sd=cv, log=True)` says, with no limit on cv.

    Examples
    --------
    >>> import fastme
    >>> fastme.simulate.proportional(cv=0.3, seed=1).errors["x"].cv
    0.3
    """
    n, rng = start(n, seed)
    cv = number("cv", cv, "above 0", lambda value: value > 0)
    if not yes_or_no("log", log) and cv > LARGEST_CV:
        raise InputError(f"cv is {cv:g}, and the limit is {LARGEST_CV}. For more, give log=True.")
    exact = exact_sample(n, family, Effect.line(slope), trials, censored, rng, lognormal_x)
    shares = rng.normal(0, cv, n)
    data = exact.data.assign(x=exact.true_values["x"] * (np.exp(shares) if log else 1 + shares))
    error = fastme.Known(sd=cv, log=True) if log else fastme.Known(cv=cv)
    return replace(exact, data=data, errors={"x": error})


@guarded
def misclassified(
    n: int = 1000,
    *,
    family: str = "gaussian",
    slope: float = 0.8,
    rates: Any = RATES,
    trials: int | None = None,
    censored: float = 0.3,
    seed: Seed = None,
) -> Simulation:
    """A factor x with levels 0, 1, ..., recorded wrongly at known rates; fitted as y ~ C(x) + z.

    Parameters
    ----------
    n, family, trials, censored, seed
        As for `replicates`.
    slope : float
        What each level adds to the one before.
    rates : square matrix
        The chance of each record (columns) given each true level (rows), as in `Misclassified`. Its
        size is the number of levels, 3 by default. Any labels are replaced by 0, 1, ...

    Examples
    --------
    >>> import fastme
    >>> fastme.simulate.misclassified(family="cox", seed=1).truth
    {'C(x)[T.1]': 0.8, 'C(x)[T.2]': 1.6, 'z': 0.5}
    """
    n, rng = start(n, seed)
    matrix = np.asarray(read_matrix(rates))
    errors, count = {"x": fastme.Misclassified(rates=matrix)}, len(matrix)
    effect, draw_x = Effect.levels(slope, count), partial(discrete_x, count)
    exact = exact_sample(n, family, effect, trials, censored, rng, draw_x)
    cuts = matrix.cumsum(axis=1)[exact.true_values["x"], :-1]
    data = exact.data.assign(x=(rng.random((n, 1)) >= cuts).sum(axis=1))
    return replace(exact, data=data, errors=errors)


def _replicated(exact: Simulation, read: Reader, rng: np.random.Generator) -> Simulation:
    columns = read(exact.true_values["x"].to_numpy(), rng)
    data = pd.concat([exact.data, pd.DataFrame(columns)], axis=1)
    return replace(exact, data=data, errors={"x": fastme.Replicates(*columns)})
