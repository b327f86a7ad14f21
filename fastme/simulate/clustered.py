"""Cohorts whose rows come in clusters: rows in sites, and visits of subjects."""

from dataclasses import replace

import numpy as np
import pandas as pd

import fastme
from fastme.arguments import number, whole_number, yes_or_no
from fastme.exceptions import InputError
from fastme.guards import guarded
from fastme.sampling.settings import Seed
from fastme.simulate.cohort import Effect, Outcome, normal_x, related_to, skewed_noise
from fastme.simulate.readings import bar_reader, error_sd, replicator
from fastme.simulate.simulation import MAX_ROWS, Simulation, start

TIME_SLOPE = 0.4
EFFECT_CORRELATION = 0.3  # of a subject's intercept and its slope in time


@guarded
def clusters(
    n: int = 100,
    *,
    size: int = 10,
    family: str = "gaussian",
    slope: float = 0.8,
    reliability: float = 0.6,
    cluster_sd: float = 1.0,
    shared: float = 0.5,
    skewed: bool = False,
    trials: int | None = None,
    censored: float = 0.3,
    seed: Seed = None,
) -> Simulation:
    """Rows in sites, with a known error in x; to be fitted as y ~ x + z + (1 | site).

    Parameters
    ----------
    n, size : int
        The number of sites, and of rows in each.
    family, slope, reliability, trials, censored, seed
        As for `replicates`.
    cluster_sd : float
        The sd of what a site adds to the linear predictor, which is independent of x.
    shared : float
        The share of x's variance, given z, that is common to a site: from 0 to below 1.
    skewed : bool
        Give the sites' effects, on the outcome and on x, a skewness of 1.

    Examples
    --------
    >>> import fastme
    >>> fastme.simulate.clusters(cluster_sd=0.5, family="cox", seed=1).truth
    {'x': 0.8, 'z': 0.5, 'sd(Intercept | site)': 0.5}
    """
    n, rng = start(n, seed)
    rows = _count_rows(n, "size", size := whole_number("size", size, 1))
    outcome, sd = Outcome(family, Effect.line(slope), trials, censored), error_sd(reliability)
    cluster_sd = _spread("cluster_sd", cluster_sd)
    shared = number("shared", shared, "from 0 to below 1", lambda value: 0 <= value < 1)
    effects = skewed_noise(rng, 2 * n) if yes_or_no("skewed", skewed) else rng.normal(size=2 * n)

    site = np.repeat(np.arange(n), size)
    (on_y, on_x), (z, own) = effects.reshape(2, n)[:, site], rng.standard_normal((2, rows))
    x = related_to(z, np.sqrt(shared) * on_x + np.sqrt(1 - shared) * own)
    exact = outcome.sample(x, z, rng, cluster_sd * on_y)
    return replace(
        exact,
        data=exact.data.assign(site=site, x=rng.normal(x, sd)),
        truth=exact.truth | {"sd(Intercept | site)": cluster_sd},
        errors={"x": fastme.Known(sd=sd)},
        formula=f"{exact.formula} + (1 | site)",
    )


@guarded
def longitudinal(
    n: int = 200,
    *,
    visits: int = 6,
    family: str = "gaussian",
    slope: float = 0.8,
    reliability: float = 0.6,
    readings: int = 2,
    cluster_sd: float = 1.0,
    time_sd: float = 0.0,
    interaction: float = 0.0,
    trials: int | None = None,
    censored: float = 0.3,
    seed: Seed = None,
) -> Simulation:
    """Subjects with one noisy baseline x each; to be fitted as y ~ x + time + z + (1 | id).

    Parameters
    ----------
    n, visits : int
        The number of subjects, and of rows for each. Their times are evenly spaced from 0 to 1.
    family, slope, reliability, trials, censored, seed
        As for `replicates`.
    readings : int
        The number of readings, in columns w1, w2, ..., which are repeated down a subject's rows.
        A single reading is in column x, with an error bar x_err as in `error_bars`.
    cluster_sd : float
        The sd of the subjects' intercepts.
    time_sd : float
        The sd of their slopes in time. Unless it is 0, the formula has (1 + time | id).
    interaction : float
        The coefficient of x:time. Unless it is 0, the formula has x * time.

    Returns
    -------
    Simulation
        `true_values` has a row for each row of the data, and `true_curve` is that at time 0.

    Examples
    --------
    >>> import fastme
    >>> fastme.simulate.longitudinal(time_sd=0.5, interaction=0.3, seed=1).formula
    'y ~ x * time + z + (1 + time | id)'
    """
    n, rng = start(n, seed)
    rows = _count_rows(n, "visits", visits := whole_number("visits", visits, 2))
    outcome = Outcome(family, Effect.line(slope), trials, censored)
    is_once = whole_number("readings", readings, 1) == 1
    read = bar_reader(reliability) if is_once else replicator(rows, reliability, readings, 1.0)
    cluster_sd, time_sd = _spread("cluster_sd", cluster_sd), _spread("time_sd", time_sd)
    interaction = number("interaction", interaction)

    z, level, own = rng.standard_normal((3, n))
    x, trend = (
        normal_x(rng, z),
        EFFECT_CORRELATION * level + np.sqrt(1 - EFFECT_CORRELATION**2) * own,
    )
    subject, time = np.repeat(np.arange(n), visits), np.tile(np.linspace(0, 1, visits), n)
    slopes = TIME_SLOPE + interaction * x + time_sd * trend
    rest = cluster_sd * level[subject] + slopes[subject] * time
    exact = outcome.sample(x[subject], z[subject], rng, rest)
    columns = {name: values[subject] for name, values in read(x, rng).items()}

    truth = exact.truth | {"time": TIME_SLOPE, "sd(Intercept | id)": cluster_sd}
    if interaction:
        truth["x:time"] = interaction
    if time_sd:
        truth["sd(time | id)"] = time_sd
    if time_sd and cluster_sd:
        truth["corr(Intercept, time | id)"] = EFFECT_CORRELATION
    fixed, random = "x * time" if interaction else "x + time", "1 + time" if time_sd else "1"
    error = (
        fastme.Known(sd="x_err", subject="id")
        if is_once
        else fastme.Replicates(*columns, subject="id")
    )
    return replace(
        exact,
        data=pd.concat([exact.data, pd.DataFrame({"id": subject, "time": time} | columns)], axis=1),
        truth=truth,
        errors={"x": error},
        formula=f"y ~ {fixed} + z + ({random} | id)",
    )


def _count_rows(n: int, name: str, each: int) -> int:
    if n * each > MAX_ROWS:
        raise InputError(f"n times {name} is {n * each:,}; the limit is {MAX_ROWS:,} rows.")
    return n * each


def _spread(name: str, sd: float) -> float:
    return number(name, sd, "of at least 0", lambda value: value >= 0)
