"""Bayesian simple regression when the covariate's reliability is known, or known to a range."""

from dataclasses import replace
from functools import partial
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastme._core.papers.equal_variances import EqualVariances
from fastme.arguments import number
from fastme.exceptions import InputError, warn
from fastme.guards import guarded
from fastme.reliability import draws as posterior
from fastme.reliability import wording
from fastme.reliability.draws import Range
from fastme.reliability.line import Line, least_squares
from fastme.results.fit import Fit
from fastme.sampling import convergence, engine
from fastme.sampling.mode import find_mode
from fastme.sampling.settings import SAMPLERS, Seed, Settings, generators
from fastme.sampling.threads import run_on_threads

NAMES = ("Intercept", "beta", "reliability", "sigma")
GIBBS_WARMUP = 1000
MAX_SWEEPS = 10**13
LEAST_RELIABILITY = 1e-12
MISFIT = 16  # a deviance that a true model exceeds in under 1 of 3,000 large samples


@guarded
def reliability_regression(
    x: ArrayLike,
    y: ArrayLike,
    *,
    reliability: float | tuple[float, float],
    intercept: bool = True,
    error_var: float | None = None,
    sampler: str = "auto",
    draws: int = 2000,
    chains: int = 4,
    warmup: int | None = None,
    thin: int = 1,
    cores: int | None = None,
    seed: Seed = None,
) -> Fit:
    """Regress y on a noisy x whose reliability K is known, or uniform on a range.

    This is the model of Baba and Moala (2012): y given the measured x is normal with slope beta K
    and sd sigma, and the priors on beta and log sigma are flat.

    Parameters
    ----------
    x, y : array_like
        The measured covariate and the outcome, matched by position. Rows with a missing value are
        left out, with a warning.
    reliability : float or (low, high)
        The true x's share of the measured x's variance: above 0, and at most 1.
    intercept : bool
        False, as in the paper, assumes that x and y have mean zero.
    error_var : float, optional
        The known variance of both x's measurement error and y's scatter about the true line. Then
        sigma^2 = error_var (K beta^2 + 1), and the data inform K.
    sampler : str
        "auto" draws independently from the closed form, and needs no warm-up or thinning. "gibbs"
        is the paper's sampler, which mixes slowly. With `error_var` the choices are instead those
        of `fastme.fit`.
    draws, chains, warmup, thin, cores, seed
        As for `fastme.fit`.

    Returns
    -------
    Fit
        With draws of "Intercept" (of y on the true x), "beta", "reliability" and "sigma".

    Examples
    --------
    >>> import fastme
    >>> corn = fastme.datasets.corn()
    >>> fit = fastme.reliability_regression(
    ...     corn["nitrogen"], corn["yield"], reliability=(0.3, 1), seed=1
    ... )
    >>> print(f"{fit.draws['beta'].mean():.1f}")
    0.7
    """
    started = perf_counter()
    bounds = _check_range(reliability)
    if error_var is not None:
        error_var = number("error_var", error_var, "above 0", lambda value: value > 0)
        if sampler == "gibbs":
            raise InputError(
                "sampler='gibbs' treats sigma as free, but error_var ties it to beta and the "
                "reliability. Use sampler='auto', or leave out error_var."
            )
    samplers = ("auto", "gibbs") if error_var is None else SAMPLERS
    settings = Settings(draws, chains, warmup, thin, cores, sampler, seed, samplers=samplers)
    settings.check_memory(len(NAMES) + 2 * (error_var is not None))  # and the engine's points
    line = least_squares(x, y, intercept)

    sampler_rng, rng = generators(seed, 2)
    settings = replace(settings, seed=sampler_rng)
    values = np.empty((len(NAMES), settings.chains, settings.draws))
    core = values[1:]
    if error_var is not None:
        info = _tied_sigma(line, bounds, error_var, settings, rng, core)
    elif sampler == "gibbs":
        info = _gibbs(line, bounds, settings, core)
    else:
        posterior.closed_form(line, bounds, rng, core.reshape(3, -1))
        info = {"sampler": "closed form", "acceptance": 1.0, "warmup": 0, "warnings": []}
    if intercept:
        posterior.intercepts(line, rng, core.reshape(3, -1), values[0].reshape(-1))

    named = {name: values[row] for row, name in enumerate(NAMES) if row or intercept}
    info |= {"rows_used": line.rows, "r_squared": line.r_squared}
    info["seconds"] = perf_counter() - started
    heading = wording.heading(line, bounds, error_var)
    return Fit(named, wording.priors(line, bounds, error_var), info, heading)


def _check_range(reliability: Any) -> Range:
    pair = [reliability] * 2 if isinstance(reliability, Real) else reliability
    if not (np.iterable(pair) and len(pair := list(pair)) == 2):
        raise InputError(f"reliability must be a number or (low, high), not {reliability!r}.")
    wanted = "above 0 and at most 1, such as 0.7"
    low, high = (
        number("reliability", end, wanted, lambda value: LEAST_RELIABILITY <= value <= 1)
        for end in pair
    )
    if low > high:
        raise InputError(f"reliability runs from {low:g} down to {high:g}. Give (low, high).")
    return low, high


def _gibbs(line: Line, bounds: Range, settings: Settings, out: np.ndarray) -> dict[str, Any]:
    warmup = GIBBS_WARMUP if settings.warmup is None else settings.warmup
    if (sweeps := warmup + settings.draws * settings.thin) > MAX_SWEEPS:
        raise InputError(
            f"{sweeps:,} sweeps a chain are over the limit of {MAX_SWEEPS:,}. Lower thin."
        )
    tasks = [
        partial(posterior.gibbs, line, bounds, warmup, settings.thin, rng, out[:, chain])
        for chain, rng in enumerate(generators(settings.seed, settings.chains))
    ]
    run_on_threads(tasks, settings, sweeps)
    problems = _check_mixing(out, bounds, "gibbs")
    return {"sampler": "gibbs", "acceptance": 1.0, "warmup": warmup, "warnings": problems}


def _tied_sigma(
    line: Line,
    bounds: Range,
    error_var: float,
    settings: Settings,
    rng: np.random.Generator,
    out: np.ndarray,
) -> dict[str, Any]:
    start = posterior.equal_variances_start(line, error_var, bounds)
    density = partial(EqualVariances, line, error_var, *bounds)
    found = engine.sample(density, find_mode(density(), start), settings)
    points = found.points.reshape(len(start), -1)
    posterior.from_equal_variances(line, error_var, bounds, points, rng, out.reshape(3, -1))
    problems = _check_mixing(out, bounds, found.sampler, found.divergent)

    beta, reliability, sigma = out[:, 0, :1000]
    squares = line.rss + line.sxx * (beta * reliability - line.slope) ** 2
    free_variance = line.rss / line.degrees
    deviance = line.degrees * (np.log(sigma**2 / free_variance) - 1) + squares / sigma**2
    if deviance.min() > MISFIT:
        problems.append(
            f"The data contradict error_var={error_var:g} at every reliability given: y's sd about "
            f"the least-squares line is {np.sqrt(free_variance):.3g}, and the model's is "
            f"{sigma.mean():.3g}. It must be the variance of both x's error and y's noise; "
            "if it is only x's, use fastme.fit with Known."
        )
        warn(problems[-1])
    return found.record() | {"warnings": problems}


def _check_mixing(out: np.ndarray, bounds: Range, sampler: str, divergent: float = 0) -> list[str]:
    free = slice(None, None, 2 if bounds[0] == bounds[1] else 1)  # a known reliability never moves
    return convergence.check(NAMES[1:][free], out[free], sampler, divergent)
