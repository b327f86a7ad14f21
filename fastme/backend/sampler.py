"""`fit`'s engine, on a density that the user supplies."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import LowLevelCallable

from fastme._core.density import Density, Monitor
from fastme.arguments import real_array, require
from fastme.backend.callbacks import CompiledCallback, PythonCallback
from fastme.exceptions import InputError
from fastme.guards import guarded
from fastme.sampling import convergence, engine
from fastme.sampling.mode import Normal, find_mode
from fastme.sampling.scout import is_to_scale, scout
from fastme.sampling.settings import Seed, Settings, generators
from fastme.sampling.threads import run_on_threads

MAX_DIMENSION = 2000  # every sampler keeps a dense covariance
MOST_THINNED = 50
IF_POOR = "check that the density has one mode and a finite integral"
IF_DIVERGENT = "Check the gradient, and transform any bounded coordinate to the whole line"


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
    settings.check_memory(len(point))
    if not (density.has_gradient or sampler in ("auto", "random_walk")):
        raise InputError(f'sampler={sampler!r} needs a gradient. Give one, or use "random_walk".')
    if thin is None:  # a walk needs steps in proportion to the dimension
        is_walk = sampler == "random_walk" or not density.has_gradient
        thin = min(len(point), MOST_THINNED) if is_walk else 1
    settings = replace(settings, thin=thin)
    try:
        with np.errstate(all="ignore"):  # a chain that was stopped leaves its output unfinished
            run = engine.sample(make_density, _bulk(density, point, settings), settings)
    except Exception:
        if not failures:
            raise
    if failures:
        raise failures[0]
    names = [f"coordinate {j}" for j in range(len(point))]
    advice = "give a gradient, or " * (not density.has_gradient) + IF_POOR, IF_DIVERGENT
    with np.errstate(all="ignore"):  # draws from an improper density can overflow
        problems = convergence.check(names, run.points, run.sampler, run.divergent, advice)
    record = run.record() | {"warnings": problems, "seconds": perf_counter() - began}
    return Samples(np.moveaxis(run.points, 0, -1), record)


def _bulk(density: Density, start: np.ndarray, settings: Settings) -> Normal:
    """The mode and its curvature, unless there is no gradient or they are those of a kink."""
    if density.has_gradient and is_to_scale(density, mode := find_mode(density, start)):
        return mode

    def task(monitor: Monitor) -> Normal:
        density.monitor = monitor
        return scout(density, start, generators(settings.seed, 1)[0])

    return run_on_threads([task], settings, 0, label="Tuning")[0]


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
