"""Seeded samples with a known truth, each with the model that describes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

import fastme
from fastme.arguments import number, whole_number
from fastme.exceptions import InputError, suggest
from fastme.families import FAMILIES
from fastme.families.links import COUNTS, REAL, SUCCESSES, TIMES
from fastme.guards import guarded
from fastme.sampling.settings import Seed, generators

if TYPE_CHECKING:
    from fastme.results.fit import Fit

__all__ = ["Simulation", "contaminated", "error_bars", "reliability_ratio", "replicates"]

MAX_ROWS = 10**8
MAX_LINEAR_PREDICTOR = 30  # beyond it, counts overflow and times underflow
Z_SLOPE = 0.5
Z_CORRELATION = 0.3
SIGMA, DISPERSION, SHAPE = 1.0, 0.5, 1.5

Columns = dict[str, np.ndarray]

# Each family's intercept, its own parameters, and its outcome from a generator, eta and the trials.
# These share no code with the fit. Cox's baseline is Gompertz's e^t - 1, which no Weibull fits.
OUTCOMES: dict[str, tuple[float, dict[str, float], Callable[..., np.ndarray]]] = {
    "gaussian": (1.0, {"sigma": SIGMA}, lambda rng, eta, _: rng.normal(eta, SIGMA)),
    "logistic": (-0.5, {}, lambda rng, eta, trials: rng.binomial(trials, expit(eta))),
    "poisson": (0.5, {}, lambda rng, eta, _: rng.poisson(np.exp(eta))),
    "negative_binomial": (
        0.5,
        {"dispersion": DISPERSION},
        lambda rng, eta, _: rng.poisson(rng.gamma(1 / DISPERSION, DISPERSION * np.exp(eta))),
    ),
    "weibull": (
        -1.0,
        {"shape": SHAPE},
        lambda rng, eta, _: rng.exponential(np.exp(-eta)) ** (1 / SHAPE),
    ),
    "cox": (-1.0, {}, lambda rng, eta, _: np.log1p(rng.exponential(np.exp(-eta)))),
}


@dataclass(frozen=True, eq=False)
class Simulation:
    """A sample, and all that `fastme.fit` needs to fit it.

    Attributes
    ----------
    data : DataFrame
        What an analyst would see.
    truth : dict
        The parameters that made it, by the names that a fit gives them.
    errors, formula, family
        The arguments of `fastme.fit` that describe it.
    true_values : DataFrame
        The noisy covariates, without their error.
    correlation : float or None
        For `contaminated`, the correlation of its paper's equations 2 and 3.
    """

    data: pd.DataFrame
    truth: dict[str, float]
    errors: dict[Any, Any]
    formula: str
    family: Any
    true_values: pd.DataFrame
    correlation: float | None = None

    def fit(self, **options: Any) -> "Fit":
        """Call `fastme.fit` on the sample. `options` add to its arguments, or replace them."""
        model = {"formula": self.formula, "family": self.family, "errors": self.errors}
        return fastme.fit(data=self.data, **model | options)


@guarded
def reliability_ratio(
    n: int = 50,
    *,
    reliability: float = 0.5,
    beta: float = 2.0,
    error_var: float = 1.0,
    seed: Seed = None,
) -> Simulation:
    """The design of Baba and Moala (2012): y = beta x + noise, with x centred on zero.

    Parameters
    ----------
    n : int
    reliability : float
        The true x's share of the measured x's variance, between 0 and 1.
    beta : float
    error_var : float
        The variance of both x's measurement error and y's noise.
    seed : int or Generator, optional

    Returns
    -------
    Simulation
        Columns y and x. `truth` has the names of `reliability_regression`, whose "sigma" is the sd
        of y given the measured x, and the slope again as "x". The "sigma" of `fastme.fit` is
        another quantity: the sd given the true x, which is the root of `error_var`.

    Examples
    --------
    >>> import fastme
    >>> round(fastme.simulate.reliability_ratio(10, reliability=0.8, seed=1).truth["sigma"], 2)
    2.05
    """
    n, rng = _start(n, seed)
    ratio = number("reliability", reliability, "between 0 and 1", lambda value: 0 < value < 1)
    beta = number("beta", beta)
    sd = np.sqrt(number("error_var", error_var, "above 0", lambda value: value > 0))
    x = sd * np.sqrt(ratio / (1 - ratio)) * rng.standard_normal(n)
    data = pd.DataFrame({"y": rng.normal(beta * x, sd), "x": rng.normal(x, sd)})
    sigma = float(sd * np.sqrt(ratio * beta**2 + 1))
    truth = {"Intercept": 0.0, "x": beta, "beta": beta, "reliability": ratio, "sigma": sigma}
    errors = {"x": fastme.Known(sd=float(sd))}
    return Simulation(data, truth, errors, "y ~ x", "gaussian", pd.DataFrame({"x": x}))


@guarded
def contaminated(
    n: int = 1000, d: float = 0.5, *, error_correlation: float = 0.7, seed: Seed = None
) -> Simulation:
    """The design of Onatunji et al.: a logistic outcome, and two collinear, noisy covariates.

    Independent standard normals a and b get errors s Sigma^(1/2) e, where e is standard normal,
    Sigma has determinant 1, and each row has its own s, normal with sd `d`. Then x1 = a and
    x2 = 4a - 2b, and the log odds are 0.2 + x1 + x2 in the true values.

    Parameters
    ----------
    n : int
    d : float
        The error's spread. 0 is no error, and larger is noisier.
    error_correlation : float
        The correlation in Sigma.
    seed : int or Generator, optional
        One seed gives the same true values and outcome at every `d`.

    Returns
    -------
    Simulation
        Columns y, x1 and x2; each row's error sds, x1_err and x2_err, and their correlation,
        error_corr; and x1_second and x2_second, measured afresh with normal errors of sd 0.5.
        `correlation` is that of the true x1 with the measured x2, in the population.

    Examples
    --------
    >>> import fastme
    >>> round(fastme.simulate.contaminated(d=0, seed=1).correlation, 3)
    0.894
    """
    n, rng = _start(n, seed)
    d = number("d", d, "of at least 0", lambda value: value >= 0)
    r = number("error_correlation", error_correlation, "between -1 and 1", lambda r: abs(r) < 1)
    mixing = np.array([[1.0, 0.0], [4.0, -2.0]])
    # Any root of Sigma gives the same distribution.
    root = mixing @ np.linalg.cholesky(np.array([[1, r], [r, 1]]) / np.sqrt(1 - r**2))
    x = mixing @ rng.standard_normal((2, n))
    y = rng.binomial(1, expit(0.2 + x[0] + x[1]))
    scale = d * rng.standard_normal(n)
    measured = x + scale * (root @ rng.standard_normal((2, n)))
    second = rng.normal(x, 0.5)

    unit_sd, true_sd = np.linalg.norm(root, axis=1), np.linalg.norm(mixing, axis=1)
    data = pd.DataFrame({"y": y, "x1": measured[0], "x2": measured[1]})
    data["x1_err"], data["x2_err"] = np.outer(unit_sd, np.abs(scale))
    data["error_corr"] = root[0] @ root[1] / unit_sd.prod()
    data["x1_second"], data["x2_second"] = second
    true_correlation, gamma = mixing[0] @ mixing[1] / true_sd.prod(), d * unit_sd[1] / true_sd[1]
    return Simulation(
        data,
        {"Intercept": 0.2, "x1": 1.0, "x2": 1.0},
        {("x1", "x2"): fastme.Known(sd=("x1_err", "x2_err"), corr="error_corr")},
        "y ~ x1 + x2",
        "logistic",
        pd.DataFrame({"x1": x[0], "x2": x[1]}),
        float(true_correlation / np.hypot(1, gamma)),  # equation 3
    )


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
    n, rng = _start(n, seed)
    readings = whole_number("readings", readings, 2)
    if n * readings > 10 * MAX_ROWS:
        raise InputError(f"n times readings is {n * readings:,}; the limit is {10 * MAX_ROWS:,}.")
    repeated = number("repeated", repeated, "above 0 and at most 1", lambda value: 0 < value <= 1)
    sd = _error_sd(reliability)
    exact = _exact_sample(n, family, slope, trials, censored, rng)
    values = rng.normal(exact.true_values["x"].to_numpy(), sd, (readings, n))
    values[1:, rng.permutation(n)[max(round(repeated * n), 1) :]] = np.nan
    columns = {f"w{visit}": reading for visit, reading in enumerate(values, 1)}
    data = pd.concat([exact.data, pd.DataFrame(columns)], axis=1)
    return replace(exact, data=data, errors={"x": fastme.Replicates(*columns)})


@guarded
def error_bars(
    n: int = 500,
    *,
    family: str = "gaussian",
    slope: float = 0.8,
    reliability: float = 0.6,
    outcome_error: float = 0.0,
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

    Examples
    --------
    >>> import fastme
    >>> list(fastme.simulate.error_bars(outcome_error=0.5, seed=1).errors)
    ['x', 'y']
    """
    n, rng = _start(n, seed)
    sizes = {"x": _error_sd(reliability)}
    if number("outcome_error", outcome_error, "of at least 0", lambda value: value >= 0):
        if _family(family).support is not REAL:
            raise InputError("Only a Gaussian outcome has error bars. Leave out outcome_error.")
        sizes["y"] = outcome_error
    exact = _exact_sample(n, family, slope, trials, censored, rng)
    data = exact.data.assign(x=exact.true_values["x"])
    for name, size in sizes.items():
        bars = size * rng.uniform(0.5, 1.5, n) / np.sqrt(13 / 12)  # the uniform's mean square
        data[name], data[f"{name}_err"] = rng.normal(data[name], bars), bars
    errors = {name: fastme.Known(sd=f"{name}_err") for name in sizes}
    return replace(exact, data=data, errors=errors)


def _start(n: int, seed: Seed) -> tuple[int, np.random.Generator]:
    if (n := whole_number("n", n, 1)) > MAX_ROWS:
        raise InputError(f"n is {n:,}; the limit is {MAX_ROWS:,} rows.")
    # A fit given the same seed draws from the first few streams; don't reuse one of them.
    return n, generators(seed, 1)[0].spawn(1)[0]


def _error_sd(reliability: float) -> float:
    ratio = number("reliability", reliability, "above 0 and at most 1", lambda r: 0 < r <= 1)
    return float(np.sqrt(1 / ratio - 1))


def _family(name: str) -> Any:
    if not isinstance(name, str) or name not in OUTCOMES:
        raise InputError(f"family must be a name, not {name!r}. {suggest(name, OUTCOMES)}")
    return FAMILIES[name]


def _exact_sample(
    n: int, family: str, slope: float, trials: int | None, censored: float, rng: np.random.Generator
) -> Simulation:
    """The outcome and z, before x is measured."""
    kind = _family(family)
    intercept, own, draw = OUTCOMES[family]
    if trials is not None and kind.support is not SUCCESSES:
        raise InputError("trials is for family='logistic' only. Leave it out.")
    censored = number("censored", censored, "from 0 to below 1", lambda value: 0 <= value < 1)
    truth = {"Intercept": intercept, "x": number("slope", slope), "z": Z_SLOPE} | own
    z = rng.standard_normal(n)
    x = rng.normal(Z_CORRELATION * z, np.sqrt(1 - Z_CORRELATION**2))
    eta = truth["Intercept"] + truth["x"] * x + truth["z"] * z
    if kind.support in (COUNTS, TIMES) and np.abs(eta).max() > MAX_LINEAR_PREDICTOR:
        raise InputError(f"A slope of {slope} gives rates beyond e^30. Use a smaller one.")

    counts = 1 if trials is None else whole_number("trials", trials, 1)
    columns, model = {"y": draw(rng, eta, counts)}, family
    if trials is not None:
        columns["trials"], model = np.full(n, counts), kind(trials="trials")
    if kind.support is TIMES:
        columns, model = _censor(columns["y"], censored, rng), kind("event")
    if kind.has_baseline:
        del truth["Intercept"]
    data = pd.DataFrame(columns | {"z": z})
    return Simulation(data, truth, {}, "y ~ x + z", model, pd.DataFrame({"x": x}))


def _censor(times: np.ndarray, share: float, rng: np.random.Generator) -> Columns:
    """Follow-up is uniform, up to the limit that censors `share` of the rows."""
    fraction = 1 - rng.random(len(times))
    limit = np.quantile(times / fraction, 1 - share)
    event = times / fraction <= limit
    return {"y": np.where(event, times, limit * fraction), "event": event.astype(int)}
