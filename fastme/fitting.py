"""`fit`: from a frame to a dataset, a model, a density, draws and a result."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any

import numpy as np

from fastme.arguments import whole_number
from fastme.errors.base import ErrorDesign
from fastme.exceptions import ConvergenceWarning, warn
from fastme.families import Family
from fastme.guards import guarded
from fastme.likelihood.compiled import apply_in_place
from fastme.misfit.assessment import assess
from fastme.model import node_rule, words
from fastme.model.builder import build_model, rule_for
from fastme.model.dataset import Dataset, read_dataset
from fastme.model.model import Model
from fastme.results.regression import RegressionFit
from fastme.results.view import View
from fastme.sampling import convergence
from fastme.sampling.chains import Sample
from fastme.sampling.engine import sample
from fastme.sampling.mode import Normal, find_mode
from fastme.sampling.settings import Seed, Settings

POINTS_KEPT = 16_000  # for prediction and leave-one-out, which gain nothing from more
MOST_ATTEMPTS = 3  # at a rule for the nodes


@guarded
def fit(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    errors: Mapping[Any, ErrorDesign] | None = None,
    priors: Mapping[str, Any] | None = None,
    offset: str | None = None,
    exposure_components: int = 1,
    exposure_shape: str = "auto",
    robust: bool = True,
    draws: int = 2000,
    chains: int = 4,
    warmup: int | None = None,
    thin: int = 1,
    cores: int | None = None,
    sampler: str = "auto",
    seed: Seed = None,
    progress: bool | None = None,
) -> RegressionFit:
    """Fit a regression whose covariates were measured with error.

    Parameters
    ----------
    formula : str
        Names the true quantities, as in "y ~ x + z". It is code, so never take it on trust.
        Random effects are written as in lme4: (1 | site), (1 + time | id), (1 | site/id).
    data : pandas or polars DataFrame, or dict of arrays
    family : str or family object
        "gaussian", "logistic", "poisson" or "negative_binomial"; or a `Gaussian`, `Logistic`,
        `Weibull` or `Cox` with its options.
    errors : dict
        From a variable to how it was measured: `Known`, `Replicates`, `Reliability`,
        `Validation`, `Berkson` or `Misclassified`.
    priors : dict
        From a parameter's name to a frozen scipy.stats distribution, in the data's units.
    offset : str
        A column to add to the linear predictor.
    exposure_components : int
        The number of normals in the mixture that describes the true covariates.
    exposure_shape : "auto", "normal" or "skewed"
        Of the true values of a noisy covariate. "auto" is skewed wherever a normal shape could bend
        the answer, unless `robust` is False.
    robust : bool
        Allow for the ways in which ordinary data break the model's assumptions. With False, the
        draws are the exact posterior of the model as stated.
    draws, chains, warmup, thin : int
        Each chain drops `warmup` steps, then keeps `draws`, one in every `thin`.
    cores : int
        By default, all that the process may use. It doesn't change the draws.
    sampler : "auto", "independence", "nuts" or "random_walk"
    seed : int or numpy.random.Generator
    progress : bool
        By default, a bar appears after a second on a terminal or in a notebook.

    Examples
    --------
    >>> import fastme, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x, error, noise = rng.normal(size=(3, 5000))
    >>> data = {"x": x + error, "y": 2 * x + noise}
    >>> result = fastme.fit("y ~ x", data, errors={"x": fastme.Known(sd=1)}, seed=1)
    >>> round(result.draws["x"].mean()), round(result.summary().loc["x", "naive"])
    (2, 1)
    """
    began = perf_counter()
    settings = Settings(draws, chains, warmup, thin, cores, sampler, seed, progress)
    dataset = read_dataset(formula, data, family, errors, offset, robust, exposure_shape)
    return fit_dataset(dataset, priors, exposure_components, settings, began)


def fit_dataset(
    dataset: Dataset,
    priors: Mapping[str, Any] | None,
    components: int,
    settings: Settings,
    began: float,
) -> RegressionFit:
    """The pipeline from the dataset on. "seconds" counts from the `perf_counter` `began`."""
    model = build_model(dataset, priors, whole_number("exposure_components", components, 1))
    for message in model.warnings:
        warn(message)

    settings.check_memory(max(len(model.names), len(model.start)))
    model, mode, run, coarse = _sample(model, settings)
    every = min(-(-settings.chains * settings.draws // POINTS_KEPT), settings.draws)
    sampled = run.points[: len(model.start)]
    points = exact_points = sampled[..., ::every].copy()
    misfit = assess(model, mode, points, priors)
    if widening := misfit.widening:
        widening.apply(sampled)
        points = sampled[..., ::every].copy()
    apply_in_place(model.report, run.points, len(model.names))
    values = run.points[: len(model.names)]
    values = values.copy() if len(values) < len(run.points) else values  # frees unnamed effects
    named = dict(zip(model.names, values, strict=True))
    order_components(model.components, named)

    problems = coarse + _problems(model, values, run.sampler, run.divergent)
    for message in misfit.warnings:
        warn(message)
    clusters = model.dataset.clusters
    info = run.record() | {
        "rows_used": model.dataset.rows,
        "clusters": {g.name: g.count for g in clusters.every} if clusters else {},
        "allowed_for": words.findings(model, named) + misfit.findings,
        "widened": float(widening.factors[widening.most]) if widening else 1.0,
        "mswd": misfit.mswd,
        "warnings": model.warnings + problems + misfit.warnings,
        "draws_trusted": not problems,
        "seconds": perf_counter() - began,
    }
    view = View(model, named, points, exact_points, every, dict(priors or {}))
    return RegressionFit(view, info)


def _sample(model: Model, settings: Settings) -> tuple[Model, Normal, Sample, list[str]]:
    """If the draws show that its nodes were too few, again with more. Any warning comes last."""
    rule = rule_for(model.dataset)
    for attempt in range(1, MOST_ATTEMPTS + 1):
        mode = find_mode(model.density(), model.search_start())
        run = sample(model.density, mode, settings, len(model.names), not model.components)
        if (shift := rule.shift_by_nodes(model, run.points)) <= node_rule.ALLOWED_SHIFT:
            break
        if attempt == MOST_ATTEMPTS:
            warn(message := rule.warning(model, shift), ConvergenceWarning)
            return model, mode, run, [message]
        model = rule.refined(model, run.points, strictness=4**attempt)
    return model, mode, run, []


def order_components(components: list[list[str]], draws: dict[str, np.ndarray]) -> None:
    """A mixture's labels are arbitrary, so number its components by their means in each draw."""
    if components:
        order = np.argsort([draws[names[0]] for names in components], axis=0)
        for names in zip(*components, strict=True):
            ordered = np.take_along_axis(np.array([draws[name] for name in names]), order, axis=0)
            for name, values in zip(names, ordered, strict=True):
                draws[name][:] = values


def _problems(model: Model, values: np.ndarray, sampler: str, divergent: float) -> list[str]:
    """Components that overlap trade places slowly, which harms nothing: they aren't checked.

    Nor is what a family derives from its parameters, which may sit at a bound.
    """
    labelled = {name for names in model.components for name in names}
    labelled |= set(model.family_parameters).difference(model.priors)
    rows = [i for i, name in enumerate(model.names) if name not in labelled]
    names = [model.names[i] for i in rows]
    return convergence.check(names, values[rows] if labelled else values, sampler, divergent)
