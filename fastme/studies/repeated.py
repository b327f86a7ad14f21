"""Simulation studies: how estimators behave over many samples from a known truth."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import whole_number
from fastme.exceptions import InputError, warn
from fastme.guards import guarded
from fastme.results.fit import Fit
from fastme.results.summary import check_level, interval
from fastme.sampling.settings import Seed, generators
from fastme.studies.listening import listen

MAX_REPEATS = 10**7
MAX_TASKS = 256  # or as many as keep each to BATCH repeats, so that Ctrl-C doesn't wait long
BATCH = 16
MEASURES = ("bias", "median_bias", "rmse", "coverage", "width")
COLUMNS = [
    *("fitter", "parameter", "truth"),
    *(measure + suffix for measure in MEASURES for suffix in ("", "_mcse")),
    *("fits", "failed", "warned"),
]

Fitters = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Attempt:
    """One fit. `scores` maps a parameter to its (truth, estimate, lower, upper)."""

    scores: dict[str, tuple[float, ...]] = field(default_factory=dict)
    warned: bool = False
    failure: str | None = None


@guarded
def study(
    simulator: Callable[..., Any],
    fitters: Fitters,
    *,
    repeats: int,
    seed: Seed,
    executor: Executor | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Simulate many samples, fit each in several ways, and score the fits against the truth.

    Parameters
    ----------
    simulator : callable
        `simulator(seed=int)` returns a sample with a `truth` attribute, from parameter to value,
        as those of `fastme.simulate` do.
    fitters : dict
        From a name to a function. `fitter(sample, seed=int)` returns a `Fit`, the result of
        `reliability_ml`, or a frame indexed by parameter with columns "estimate" (or "mean"),
        "lower" and "upper". Every fitter sees the same samples, and must not change them.
    repeats : int
        The number of samples.
    seed : int or Generator
    executor : concurrent.futures.Executor, optional
        Where to run; for Dask, `client.get_executor()`. The result is the same on any.
    level : float
        The intervals' probability. A frame's intervals are taken as they come.

    Returns
    -------
    DataFrame
        A row for each fitter and parameter: truth; bias, median_bias, rmse, coverage and width,
        each with its Monte Carlo error (bias_mcse, ...); and the counts fits, failed and warned.
        A fit that raises or isn't finite has failed, and is not scored. One that warns is scored.

    Examples
    --------
    >>> from functools import partial
    >>> import fastme
    >>> def known(sample, seed):
    ...     x, y = sample.data["x"], sample.data["y"]
    ...     return fastme.reliability_regression(x, y, reliability=0.5, seed=seed)
    >>> simulator = partial(fastme.simulate.reliability_ratio, 50, reliability=0.5)
    >>> table = fastme.study(simulator, {"known": known}, repeats=20, seed=1)
    >>> table["parameter"].tolist()
    ['Intercept', 'beta', 'reliability', 'sigma']
    """
    _check(simulator, fitters, executor)
    check_level(level)
    if (repeats := whole_number("repeats", repeats, 2)) > MAX_REPEATS:
        raise InputError(f"repeats is {repeats:,}; the limit is {MAX_REPEATS:,}.")
    seeds = generators(seed, 1)[0].integers(2**63, size=(repeats, 2)).tolist()
    run = partial(_run, simulator, dict(fitters), level)
    results = run(seeds) if executor is None else _distribute(run, seeds, executor)
    rows = []
    for name, outcomes in zip(fitters, zip(*results, strict=True), strict=True):
        rows += _score(name, outcomes)
    return pd.DataFrame(rows, columns=COLUMNS)


def _check(simulator: object, fitters: object, executor: object) -> None:
    _check_call(simulator, "simulator(seed=...)", "Fix its other arguments with functools.partial.")
    if not isinstance(fitters, Mapping) or not fitters:
        raise InputError("fitters must be a dict from a name to a function, with one or more.")
    for name, fitter in fitters.items():
        remedy = "Give it those two arguments."
        _check_call(fitter, f"fitters[{name!r}](sample, seed=...)", remedy, None)
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not a {type(executor).__name__}. "
            "For Dask, pass client.get_executor()."
        )


def _check_call(function: Any, call: str, remedy: str, *arguments: object) -> None:
    try:
        inspect.signature(function, annotation_format=Format.STRING).bind(*arguments, seed=0)
    except TypeError as error:
        raise InputError(f"study must be able to call {call}: {error}. {remedy}") from None
    except ValueError:  # compiled, with no signature to check
        pass


def _distribute(
    run: Callable[[list[list[int]]], list[list[Attempt]]],
    seeds: list[list[int]],
    executor: Executor,
) -> list[list[Attempt]]:
    size = min(-(-len(seeds) // MAX_TASKS), BATCH)
    futures = []
    try:
        for first in range(0, len(seeds), size):
            futures.append(executor.submit(run, seeds[first : first + size]))
        for future in as_completed(futures):
            future.result()
        return [repeat for future in futures for repeat in future.result()]
    finally:
        for future in futures:
            future.cancel()


def _run(
    simulator: Callable[..., Any], fitters: Fitters, level: float, seeds: list[list[int]]
) -> list[list[Attempt]]:
    results = []
    for data_seed, fit_seed in seeds:
        sample = simulator(seed=data_seed)
        if not isinstance(getattr(sample, "truth", None), Mapping):
            raise InputError(
                f"The simulator returned a {type(sample).__name__} with no `truth` dict. "
                "Return a fastme.simulate.Simulation."
            )
        results.append([_attempt(fitter, sample, fit_seed, level) for fitter in fitters.values()])
    return results


def _attempt(fitter: Callable[..., Any], sample: Any, seed: int, level: float) -> Attempt:
    with listen() as heard:
        try:
            result = fitter(sample, seed=seed)
        except Exception as error:  # counting failures is part of the study
            return Attempt(failure=f"{type(error).__name__}: {error}")
        scores = _read(result, sample.truth, level)
    if not np.isfinite(list(scores.values())).all():
        return Attempt(failure="an estimate or an interval was not finite")
    return Attempt(scores, bool(heard or (isinstance(result, Fit) and result.info.get("warnings"))))


def _read(result: Any, truth: Mapping[str, float], level: float) -> dict[str, tuple[float, ...]]:
    found: dict[str, tuple[float, ...]]
    if isinstance(result, Fit):  # its summary would spend most of its time on diagnostics
        names = list(result.draws)
        found = {
            name: (draws.mean(), *interval(draws, level))
            for name, draws in result.draws.items()
            if name in truth
        }
    else:
        table = result.summary(level) if hasattr(type(result), "summary") else result
        columns = set(table.columns) if isinstance(table, pd.DataFrame) else set()
        wanted = ["estimate" if "estimate" in columns else "mean", "lower", "upper"]
        if not columns.issuperset(wanted):
            raise InputError(
                f"A fitter returned a {type(result).__name__} that can't be scored. Return a Fit, "
                "or a frame indexed by parameter with columns estimate, lower and upper."
            )
        names = list(table.index)
        found = dict(zip(names, map(tuple, table[wanted].to_numpy(float)), strict=True))
    if not (scores := {name: (truth[name], *found[name]) for name in truth if name in found}):
        raise InputError(
            f"A fitter's parameters, {names}, include none of the truth's, {list(truth)}. "
            "Name them alike."
        )
    return scores


def _score(fitter: str, outcomes: Sequence[Attempt]) -> list[dict[str, Any]]:
    failures = [outcome.failure for outcome in outcomes if outcome.failure]
    warned = sum(outcome.warned for outcome in outcomes)
    counts = {"fitter": fitter, "fits": 0, "failed": len(failures), "warned": warned}
    if failures:
        warn(f"{len(failures)} of {len(outcomes)} fits by {fitter!r} failed. First: {failures[0]}")
    by_parameter: dict[str, list[tuple[float, ...]]] = {}
    for outcome in outcomes:
        for name, score in outcome.scores.items():
            by_parameter.setdefault(name, []).append(score)
    rows = [
        counts | {"parameter": name, "fits": len(scores)} | _measures(*np.transpose(scores))
        for name, scores in by_parameter.items()
    ]
    return rows or [counts]


def _measures(
    truth: np.ndarray, estimate: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> dict[str, float]:
    def mean(values: np.ndarray) -> tuple[float, float]:
        sd = values.std(ddof=1) if len(values) > 1 else np.nan
        return values.mean(), sd / np.sqrt(len(values))

    error = estimate - truth
    mse, mse_mcse = mean(error**2)
    # The median's rank has a standard deviation of sqrt(n) / 2.
    below, median, above = np.quantile(error, 0.5 + np.array([-0.5, 0, 0.5]) / np.sqrt(len(error)))
    pairs = {
        "bias": mean(error),
        "median_bias": (median, (above - below) / 2 if len(error) > 1 else np.nan),
        "rmse": (np.sqrt(mse), mse_mcse / (2 * np.sqrt(mse)) if mse else 0.0),
        "coverage": mean((lower <= truth) & (truth <= upper)),
        "width": mean(upper - lower),
    }
    row = {"truth": truth.mean() if np.ptp(truth) else truth[0]}
    for measure, (value, mcse) in pairs.items():
        row |= {measure: value, f"{measure}_mcse": mcse}
    return row
