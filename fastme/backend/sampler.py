"""`fit`'s engine, on a density that the user supplies."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import LowLevelCallable

from fastme._core.density import Density
from fastme.backend.callbacks import CompiledCallback, PythonCallback
from fastme.backend.checks import real_array, require
from fastme.exceptions import ConvergenceWarning, InputError, warn
from fastme.guards import guarded
from fastme.sampling import convergence, engine
from fastme.sampling.settings import Seed, Settings

MAX_DIMENSION = 2000  # every sampler keeps a dense covariance
MOST_THINNED = 50


class Samples(NamedTuple):
    """`draws` is (chains, draws, dimension). `record` says how they were made."""

    draws: np.ndarray
    record: dict[str, Any]


@guarded
def sample(
    log_density: Callable[[np.ndarray], Any] | LowLevelCallable,
    start: ArrayLike,
    *,
    sampler: str = "auto",
    draws: int = 2000,
    chains: int = 4,
    warmup: int | None = None,
    thin: int | None = None,
    cores: int | None = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> Samples:
    """Draw from a density that is known up to a constant.

    Parameters
    ----------
    log_density : callable or scipy.LowLevelCallable
        A Python function of a vector returns the log density, or the tuple (value, gradient). A
        compiled one is ``double (int n, double *x)`` or ``double (int n, double *x, double
        *gradient)``, with or without a last ``void *user_data``; it runs without the GIL, on
        several threads at once. A value of -inf or NaN rules a point out.
    start : array_like
        A vector at which the log density is finite.
    sampler : "auto", "independence", "nuts" or "random_walk"
        Without a gradient, "auto" is the random walk.
    draws, chains, warmup, seed, progress
        As in `fastme.fit`.
    thin : int
        Steps for each kept draw. By default 1, but for the random walk the dimension (50 at most).
    cores : int
        By default all for a compiled function, and one for a Python function, which needn't then
        be thread-safe. It doesn't change the draws.

    Returns
    -------
    draws : numpy.ndarray, (chains, draws, dimension)
    record : dict
        The sampler, acceptance, warmup, divergences, simd, thin, warnings and seconds.

    Examples
    --------
    >>> draws, record = sample(lambda x: (-0.5 * (x - 3) @ (x - 3), 3 - x), [0, 0], seed=1)
    >>> draws.shape, draws.mean(axis=(0, 1)).round(), record["sampler"]
    ((4, 2000, 2), array([3., 3.]), 'independence')
    """
    began = perf_counter()
    if cores is None and not isinstance(log_density, LowLevelCallable):
        cores = 1
    settings = Settings(draws, chains, warmup, 1, cores, sampler, seed, progress)
    point = _read_start(start)
    failures: list[BaseException] = []
    make_density = _density_maker(log_density, point, failures)
    density = make_density()
    _check_start(density, point)
    if thin is None:  # a walk needs steps in proportion to the dimension
        is_walk = sampler == "random_walk" or not density.has_gradient
        thin = min(len(point), MOST_THINNED) if is_walk else 1
    settings = replace(settings, thin=thin)
    try:
        with np.errstate(all="ignore"):  # a chain that was stopped leaves its output unfinished
            run = engine.sample(make_density, point, settings, is_smooth=False)
    except Exception:
        if not failures:
            raise
    if failures:
        raise failures[0]
    with np.errstate(all="ignore"):  # draws from an improper density can overflow
        problems = _problems(run, density.has_gradient)
    for message in problems:
        warn(message, ConvergenceWarning)
    record = run.record() | {"thin": settings.thin, "warnings": problems}
    record["seconds"] = perf_counter() - began
    return Samples(np.moveaxis(run.points, 0, -1), record)


def _read_start(start: ArrayLike) -> np.ndarray:
    point = np.atleast_1d(real_array("start", start))
    if point.ndim != 1 or not point.size:
        raise InputError(f"start has shape {point.shape}. Give one vector, for all the chains.")
    if len(point) > MAX_DIMENSION:
        raise InputError(f"start has {len(point):,} coordinates; the limit is {MAX_DIMENSION:,}.")
    require("start", point, np.isfinite(point), "finite")
    return point


def _density_maker(
    function: Any, start: np.ndarray, failures: list[BaseException]
) -> Callable[[], Density]:
    if isinstance(function, LowLevelCallable):
        return partial(CompiledCallback, function, len(start))
    if hasattr(function, "argtypes") or hasattr(function, "ctypes"):
        raise InputError(
            "Wrap a ctypes function as scipy.LowLevelCallable(function), and a Numba cfunc as "
            "scipy.LowLevelCallable(function.ctypes)."
        )
    if not callable(function):
        raise InputError(
            f"log_density must be a function or a scipy.LowLevelCallable, not {type(function)}."
        )
    has_gradient = isinstance(function(start.copy()), tuple)
    return partial(PythonCallback, function, len(start), has_gradient, failures)


def _check_start(density: Density, start: np.ndarray) -> None:
    values, gradients = density.differentiate(start[None])
    if not np.isfinite(values[0]):
        raise InputError(f"The log density is {values[0]} at start. Start where it is finite.")
    require("At start, gradient", gradients[0], np.isfinite(gradients[0]), "finite")


def _problems(run: engine.Sample, has_gradient: bool) -> list[str]:
    """`fit`'s tests of the draws, with advice that suits a density of the user's own."""
    found, state = [], convergence.mixing(run.points)
    if state.is_poor.any():
        ess = np.nan_to_num(state.ess)
        worst = int(np.argmin(np.where(state.is_poor, ess, np.inf)))
        found.append(
            f"The draws of coordinate {worst} can't be trusted: their effective size is "
            f"{ess[worst]:.0f} ({state.wanted:.0f} is wanted) and R-hat is "
            f"{state.r_hat[worst]:.3f}. Raise draws or thin"
            f"{'' if has_gradient else ', or give a gradient'}. If that doesn't help, check that "
            "the density has one mode and a finite integral."
        )
    if run.divergent > convergence.MAX_DIVERGENT:
        found.append(
            f"{run.divergent:.1%} of NUTS's trajectories diverged, so part of the density may be "
            "missed. Check the gradient, and transform any bounded coordinate to the whole line."
        )
    return found
