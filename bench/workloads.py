"""The benchmark workloads: seeded simulated studies, their truth, and how to fit each.

workload = WORKLOADS["logistic_replicates"]
fit = fastme.fit(data=workload.data(), **workload.arguments(), seed=1)
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.special import expit

with contextlib.suppress(ModuleNotFoundError):  # the peers' Python needn't have it
    import fastme

Columns = dict[str, np.ndarray]

# The error covariance of (x1, x2) in logistic_correlated, which the analyst knows.
ERROR_COV = np.array([[0.30, 0.12], [0.12, 0.30]])

# The knots that ns(x, df=4) takes on logistic_spline's standard data, fixed so that all share them.
KNOTS = [-1.59, -0.6, -0.01, 0.58, 1.58]
SPLINE = f"ns(x, knots={KNOTS})"
HEIGHTS = {f"{SPLINE}[{k}]": height for k, height in enumerate([-0.6, -0.7, -0.5, 0.3], 1)}
CURVE_PRIOR_SD = 2.5  # of every coefficient in the curved workloads, for fastme and the peers

# Every subject's visits. They are centred, as a user of the peers would do to help them mix.
TIMES = np.linspace(-1, 1, 6)


@dataclass(frozen=True)
class Workload:
    """`truth` holds every parameter of the outcome's model; `model` gives family and errors."""

    name: str
    rows: int
    simulate: Callable[[int, np.random.Generator], Columns] = field(repr=False)
    formula: str
    truth: dict[str, float]
    model: Callable[[], dict[str, Any]] = field(repr=False)

    def data(self, rows: int | None = None, seed: int = 0) -> pd.DataFrame:
        """The study, by default at its standard size."""
        return pd.DataFrame(self.simulate(rows or self.rows, np.random.default_rng(seed)))

    def arguments(self) -> dict[str, Any]:
        """The arguments of `fastme.fit`, but for the data and the sampler's options."""
        return {"formula": self.formula, **self.model()}


def _plain(n: int, rng: np.random.Generator) -> Columns:
    """No error, collinear covariates."""
    a, b = 0.4 * rng.standard_normal((2, n))
    x1, x2 = a, 4 * a - 2 * b
    return {"y": rng.binomial(1, expit(0.2 + x1 + x2)), "x1": x1, "x2": x2}


def _correlated(n: int, rng: np.random.Generator) -> Columns:
    """Two collinear covariates with correlated errors."""
    x = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], n)
    w = x + rng.multivariate_normal([0, 0], ERROR_COV, n)
    return {"y": rng.binomial(1, expit(0.2 + x.sum(1))), "x1": w[:, 0], "x2": w[:, 1]}


def _error_bars(n: int, rng: np.random.Generator) -> Columns:
    """Each row has its own error bars on both axes."""
    x = rng.standard_normal(n)
    x_err, y_err = 0.6 * np.sqrt(5 / rng.chisquare(5, (2, n)))
    y = 1 + 0.5 * x + 0.75 * rng.standard_normal(n) + y_err * rng.standard_normal(n)
    return {"y": y, "y_err": y_err, "x": x + x_err * rng.standard_normal(n), "x_err": x_err}


def _wide(n: int, rng: np.random.Generator) -> Columns:
    """Three covariates measured twice, beside 20 exact ones."""
    z = rng.standard_normal((n, 20))
    x = 0.3 * z[:, :3] + rng.multivariate_normal(np.zeros(3), 0.6 * np.eye(3) + 0.4, n)
    columns = {"y": rng.binomial(1, expit(-1 + 0.5 * x.sum(1) + 0.1 * z.sum(1)))}
    for j, name in enumerate("abc"):
        for visit in "12":
            columns[name + visit] = x[:, j] + 0.7 * rng.standard_normal(n)
    return columns | {f"z{j + 1}": z[:, j] for j in range(20)}


def _spline(n: int, rng: np.random.Generator) -> Columns:
    """A U-shaped risk in a covariate that was read twice, each time with reliability 0.7."""
    z = rng.standard_normal(n)
    x = 0.4 * z + 0.9 * rng.standard_normal(n)
    w1, w2 = x + 0.65 * rng.standard_normal((2, n))
    curve = CubicSpline(KNOTS, [0, *HEIGHTS.values()], bc_type="natural")
    inside = x.clip(KNOTS[0], KNOTS[-1])
    eta = -0.5 + curve(inside) + curve(inside, 1) * (x - inside) + 0.4 * z
    return _logistic(eta, rng) | {"w1": w1, "w2": w2, "z": z}


def _lopsided(n: int, rng: np.random.Generator) -> Columns:
    """A parabola, with bars on both axes whose sides differ by up to twofold. Both sds are 1."""
    x = rng.standard_normal(n)
    y = 1 + 0.8 * x + 0.4 * x**2 + 0.25 * rng.standard_normal(n)
    columns = {}
    for name, true in (("x", x), ("y", y)):
        bar, tilt = rng.uniform(0.1, 0.4, n), 2 ** rng.uniform(-0.5, 0.5, n)
        minus, plus = bar / tilt, bar * tilt
        is_above = rng.random(n) < plus / (minus + plus)
        excess = np.where(is_above, plus, -minus) * np.abs(rng.standard_normal(n))
        columns |= {name: true - excess, f"{name}_lo": minus, f"{name}_hi": plus}
    return columns


def _logistic(eta: np.ndarray, rng: np.random.Generator) -> Columns:
    return {"y": rng.binomial(1, expit(eta))}


def _linear(eta: np.ndarray, rng: np.random.Generator) -> Columns:
    return {"y": eta + rng.standard_normal(len(eta))}


def _poisson(eta: np.ndarray, rng: np.random.Generator) -> Columns:
    return {"y": rng.poisson(np.exp(eta))}


def _negative_binomial(eta: np.ndarray, rng: np.random.Generator) -> Columns:
    return {"y": rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, len(eta)))}


def _weibull(eta: np.ndarray, rng: np.random.Generator) -> Columns:
    """Cumulative hazard t^1.5 exp(eta); follow-up ends at a random time, censoring about half."""
    time = (rng.standard_exponential(len(eta)) * np.exp(-eta)) ** (1 / 1.5)
    end = rng.uniform(0.5, 2.5, len(eta))
    return {"y": np.minimum(time, end), "event": (time <= end).astype(int)}


def _cohort(
    name: str,
    rows: int,
    outcome: Callable[[np.ndarray, np.random.Generator], Columns],
    family: Callable[[], object],
    intercept: float,
    **others: float,
) -> Workload:
    """A cohort with three exact covariates and a noisy one, which 30% had measured twice."""

    def simulate(n: int, rng: np.random.Generator) -> Columns:
        z1, z3 = rng.standard_normal((2, n))
        z2 = rng.binomial(1, 0.4, n)
        x = 0.4 * z1 + 0.2 * z2 + 0.9 * rng.standard_normal(n)
        w1, w2 = x + 0.7 * rng.standard_normal((2, n))
        w2[rng.random(n) > 0.3] = np.nan
        eta = intercept + 0.8 * x + 0.4 * z1 + 0.5 * z2 - 0.3 * z3
        return outcome(eta, rng) | {"w1": w1, "w2": w2, "z1": z1, "z2": z2, "z3": z3}

    return Workload(
        name,
        rows,
        simulate,
        "y ~ x + z1 + z2 + z3",
        {"Intercept": intercept, "x": 0.8, "z1": 0.4, "z2": 0.5, "z3": -0.3, **others},
        lambda: {"family": family(), "errors": {"x": fastme.Replicates("w1", "w2")}},
    )


def _visits(
    name: str,
    outcome: Callable[[np.ndarray, np.random.Generator], Columns],
    family: str,
    formula: str,
    truth: dict[str, float],
) -> Workload:
    """500 subjects at 6 visits, with an exact z and a baseline x that was read twice."""

    def simulate(rows: int, rng: np.random.Generator) -> Columns:
        n, of = rows // len(TIMES), defaultdict(float, truth)
        z, first, second = rng.standard_normal((3, n))
        x = 0.4 * z + 0.9 * rng.standard_normal(n)
        w1, w2 = x + 0.7 * rng.standard_normal((2, n))
        r = of["corr(Intercept, time | id)"]
        level = of["Intercept"] + of["x"] * x + of["z"] * z + of["sd(Intercept | id)"] * first
        trend = of["time"] + of["x:time"] * x
        trend += of["sd(time | id)"] * (r * first + np.sqrt(1 - r**2) * second)
        subject, time = np.repeat(np.arange(n), len(TIMES)), np.tile(TIMES, n)
        columns = {"id": subject, "time": time, "w1": w1[subject], "w2": w2[subject]}
        return outcome(level[subject] + trend[subject] * time, rng) | columns | {"z": z[subject]}

    def model() -> dict[str, Any]:
        # The peers have no shift, and with so few subjects it would move the intercept.
        error = fastme.Replicates("w1", "w2", shift=False, subject="id")
        return {"family": family, "errors": {"x": error}}

    return Workload(name, 500 * len(TIMES), simulate, formula, truth, model)


def _curve_priors(*terms: str) -> dict[str, Any]:
    return dict.fromkeys(["Intercept", *terms], stats.norm(0, CURVE_PRIOR_SD))


_WIDE_SLOPES = dict.fromkeys("abc", 0.5) | {f"z{j + 1}": 0.1 for j in range(20)}

# The seven that the headline figures average over.
MAIN = (
    Workload(
        "logistic_plain",
        1000,
        _plain,
        "y ~ x1 + x2",
        {"Intercept": 0.2, "x1": 1.0, "x2": 1.0},
        lambda: {"family": "logistic"},
    ),
    Workload(
        "logistic_correlated",
        1000,
        _correlated,
        "y ~ x1 + x2",
        {"Intercept": 0.2, "x1": 1.0, "x2": 1.0},
        lambda: {"family": "logistic", "errors": {("x1", "x2"): fastme.Known(cov=ERROR_COV)}},
    ),
    _cohort("logistic_replicates", 2000, _logistic, lambda: "logistic", -1.5),
    _cohort("linear_replicates", 2000, _linear, lambda: "gaussian", 1.0, sigma=1.0),
    Workload(
        "linear_error_bars",
        500,
        _error_bars,
        "y ~ x",
        {"Intercept": 1.0, "x": 0.5, "sigma": 0.75},
        lambda: {"errors": {"x": fastme.Known(sd="x_err"), "y": fastme.Known(sd="y_err")}},
    ),
    Workload(
        "logistic_wide",
        5000,
        _wide,
        "y ~ " + " + ".join(_WIDE_SLOPES),
        {"Intercept": -1.0, **_WIDE_SLOPES},
        lambda: {
            "family": "logistic",
            "errors": {name: fastme.Replicates(name + "1", name + "2") for name in "abc"},
        },
    ),
    _cohort("logistic_biobank", 100_000, _logistic, lambda: "logistic", -1.5),
)
OTHER_FAMILIES = (
    _cohort("poisson_replicates", 2000, _poisson, lambda: "poisson", 0.0),
    _cohort("weibull_replicates", 2000, _weibull, lambda: fastme.Weibull("event"), -1.0, shape=1.5),
)
NEGATIVE_BINOMIAL = _cohort(  # no peer has it
    "negative_binomial_replicates",
    2000,
    _negative_binomial,
    lambda: "negative_binomial",
    0.0,
    dispersion=0.5,
)
# Not in WORKLOADS, which is also timed on versions that can't fit a curve.
CURVES = (
    Workload(
        "logistic_spline",
        2000,
        _spline,
        f"y ~ {SPLINE} + z",
        {"Intercept": -0.5, **HEIGHTS, "z": 0.4},
        lambda: {
            "family": "logistic",
            "errors": {"x": fastme.Replicates("w1", "w2")},
            "priors": _curve_priors(*HEIGHTS, "z"),
        },
    ),
    Workload(
        "quadratic_lopsided",
        500,
        _lopsided,
        "y ~ x + I(x**2)",
        {"Intercept": 1.0, "x": 0.8, "I(x ** 2)": 0.4, "sigma": 0.25},
        lambda: {
            "errors": {name: fastme.Known(minus=f"{name}_lo", plus=f"{name}_hi") for name in "xy"},
            "priors": _curve_priors("x", "I(x ** 2)"),
        },
    ),
)
CLUSTERED = (  # nor are these
    _visits(
        "logistic_visits",
        _logistic,
        "logistic",
        "y ~ x + time + z + (1 | id)",
        {"Intercept": -0.5, "x": 0.8, "time": 0.3, "z": 0.4, "sd(Intercept | id)": 1.0},
    ),
    _visits(
        "gaussian_slopes",
        _linear,
        "gaussian",
        "y ~ x * time + z + (1 + time | id)",
        {"Intercept": 1.0, "x": 0.8, "time": 0.5, "z": 0.4, "x:time": 0.3, "sigma": 1.0}
        | {"sd(Intercept | id)": 1.0, "sd(time | id)": 0.6, "corr(Intercept, time | id)": 0.3},
    ),
)
WORKLOADS = {workload.name: workload for workload in (*MAIN, *OTHER_FAMILIES)}
EVERY = WORKLOADS | {workload.name: workload for workload in (*CURVES, *CLUSTERED)}
