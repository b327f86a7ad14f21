"""The simulation designs of the two papers that fastme grew from."""

import numpy as np
import pandas as pd
from scipy.special import expit

import fastme
from fastme.arguments import number
from fastme.guards import guarded
from fastme.sampling.settings import Seed
from fastme.simulate.simulation import Simulation, start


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
    n, rng = start(n, seed)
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
    n, rng = start(n, seed)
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
