"""A hard posterior's summaries from `fastme.reference`, by importance sampling.

The likelihood is the reference's, and the priors are SciPy's reading of `Fit.priors`. A fit's draws
only shape the proposal, a tenth of which is far wider than they are. The weights put right what
they get wrong, at a cost in effective size, which the standard errors show.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.cluster.vq import kmeans2

from fastme import Reliability, reference
from trust.hard_cases import Arguments, arguments_of
from trust.running import generator, quiet_fit

QUANTILES = 0.025, 0.5, 0.975
BEFORE = ", before the correction for error"
LOGISTIC_NOISE = 1 / 0.346

Columns = dict[str, np.ndarray]


def long_run(case: str, size: int) -> dict[str, Any]:
    """The priors, the effective size, and each parameter's summaries with their standard errors."""
    arguments, rng = arguments_of(case), generator("long run", case)
    fit = quiet_fit(**arguments, draws=5000, seed=rng)
    names = list(fit.priors)
    means = dict(zip(fit._view.model.coefficients, fit._view.model.column_means, strict=True))
    del means["Intercept"]
    ridge = _Ridge(arguments) if BEFORE in "".join(fit.priors.values()) else None

    drawn = {name: fit.draws[name].ravel() for name in names}
    drawn = ridge.before(drawn) if ridge else drawn
    guide = np.column_stack([_transforms(name)[0](drawn[name]) for name in names])
    points, log_proposal = _propose(guide, size, rng)
    with np.errstate(all="ignore"):  # beyond a wall, values are NaN and get no weight
        drawn = {name: _transforms(name)[1](u) for name, u in zip(names, points.T, strict=True)}
        log_weights = _log_prior(fit.priors, drawn, means) - log_proposal
        log_weights += sum(np.log(_transforms(name)[2](drawn[name])) for name in names)
        values = ridge.after(drawn) if ridge else drawn
    frame = pd.DataFrame(values)
    is_possible = np.isfinite(log_weights) & np.isfinite(frame).all(axis=1).to_numpy()
    frame, log_likelihood = frame[is_possible], _log_likelihood(arguments)
    log_weights = log_weights[is_possible]
    for i, point in enumerate(frame.to_dict("records")):
        try:
            log_weights[i] += log_likelihood(point)
        except np.linalg.LinAlgError:  # the wide proposal reached an sd that rounds to 0
            log_weights[i] = -np.inf
    weights = special.softmax(np.where(np.isnan(log_weights), -np.inf, log_weights))
    return {
        "priors": fit.priors,
        "effective size": round(1 / (weights @ weights)),
        "summaries": {name: _summaries(frame[name].to_numpy(), weights) for name in names},
    }


def _summaries(values: np.ndarray, weights: np.ndarray) -> list[float]:
    """The sd; the mean and its error; then each quantile, and the error of the share below it."""

    def error(of: np.ndarray) -> float:
        return float(np.linalg.norm(weights * (of - weights @ of)))

    mean = weights @ values
    found = [np.sqrt(weights @ (values - mean) ** 2), mean, error(values)]
    for quantile in np.quantile(values, QUANTILES, weights=weights, method="inverted_cdf"):
        found += [quantile, error(values < quantile)]
    return [float(f"{number:.6g}") for number in found]


def _transforms(name: str) -> tuple[Callable[[Any], Any], ...]:
    """To a coordinate, back from it, and the derivative of that given the value."""
    if name.startswith(("sigma", "sd(", "error_sd(")):
        return np.log, np.exp, np.abs
    if name.startswith("corr("):
        return np.arctanh, np.tanh, lambda r: 1 - r**2
    return np.positive, np.positive, np.ones_like


def _propose(guide: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Points and their log density, from a Student-t on each cluster of `guide` and a wide one."""
    d, centre, covariance = guide.shape[1], guide.mean(axis=0), np.cov(guide.T)
    root = np.linalg.cholesky(covariance)
    white = np.linalg.solve(root, (guide - centre).T).T
    labels = kmeans2(white, 1 if d > 20 else 30, minit="++", seed=rng)[1]
    clusters = [c for label in np.unique(labels) if len(c := white[labels == label]) > 5 * d]
    parts = [stats.multivariate_t(c.mean(axis=0), np.cov(c.T), df=d + 2) for c in clusters]
    parts.append(stats.multivariate_t(np.zeros(d), 2 * np.eye(d), df=3))
    shares = np.array([*map(len, clusters), len(white) / 9])
    counts = rng.multinomial(size, shares := shares / shares.sum())
    points = np.vstack([part.rvs(n, rng) for part, n in zip(parts, counts, strict=True) if n])
    log_density = special.logsumexp([part.logpdf(points) for part in parts], 0, shares[:, None])
    return centre + points @ root.T, log_density


def _log_prior(priors: dict[str, str], values: Columns, means: dict[str, float]) -> np.ndarray:
    centred = dict(values)
    for name in priors:
        if name.endswith("Intercept"):  # its prior applies at the covariates' means
            prefix = name.removesuffix("Intercept")
            centred[name] = values[name] + sum(
                mean * values.get(prefix + term, 0) for term, mean in means.items()
            )
    terms = []
    for name, words in priors.items():
        words = words.removesuffix(BEFORE).partition(" at ")[0]
        prior = stats.beta(2, 2, -1, 2) if words == "LKJ(2)" else eval(words, vars(stats))
        terms.append(prior.logpdf(centred[name]))
    return np.sum(terms, axis=0)


def _log_likelihood(arguments: Arguments) -> Callable[[dict[str, float]], float]:
    """The reference's, on the distinct rows, each counted as often as it occurs."""
    frame = pd.DataFrame(arguments["data"])
    counts = frame.value_counts(dropna=False)
    distinct = counts.index.to_frame(index=False)
    likelihood = reference.Likelihood(**arguments | {"data": distinct})
    times = counts.to_numpy()
    if not isinstance(arguments["errors"]["x"], Reliability):
        return lambda values: likelihood.rows(values) @ times
    ratio = frame["x"].var() / distinct["x"].var()  # keeps the error variance of all the rows

    def with_reliability(values: dict[str, float]) -> float:
        scaled = 1 - (1 - values["reliability(x)"]) * ratio
        return likelihood.rows(values | {"reliability(x)": scaled}) @ times

    return with_reliability


class _Ridge:
    """With a reliability range, default priors apply to the regression of y on the measurement."""

    def __init__(self, arguments: Arguments) -> None:
        self.variance = arguments["data"]["x"].var(ddof=1)

    def before(self, values: Columns) -> Columns:
        return self._convert(values, -1)

    def after(self, values: Columns) -> Columns:
        return self._convert(values, 1)

    def _convert(self, values: Columns, direction: int) -> Columns:
        error, old = (1 - values["reliability(x)"]) * self.variance, values["sd(x)"] ** 2
        new = old - direction * error
        slope = values["x"] * old / new
        intercept = values["Intercept"] + (values["x"] - slope) * values["x ~ Intercept"]
        blur = direction * error * slope * values["x"]  # the variance that the error adds to eta
        found = values | {"Intercept": intercept, "x": slope, "sd(x)": np.sqrt(new)}
        if "sigma" in values:
            return found | {"sigma": np.sqrt(values["sigma"] ** 2 - blur)}
        shrink = np.sqrt(1 - blur / LOGISTIC_NOISE)
        return found | {"Intercept": intercept / shrink, "x": slope / shrink}
