"""Seeded data sets for every family and error design, with the arguments that fit them."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import fastme
from fastme import Berkson, Known, Misclassified, Reliability, Replicates, Validation

FAMILIES = {
    "gaussian": fastme.Gaussian(),
    "limits": fastme.Gaussian(less_than="below", greater_than="above"),
    "logistic": fastme.Logistic(),
    "binomial": fastme.Logistic(trials="trials"),
    "poisson": fastme.Poisson(),
    "negative_binomial": fastme.NegativeBinomial(),
    "weibull": fastme.Weibull("event", "entry"),
    "cox": fastme.Cox("event", "entry"),
}
REPLICATES = Replicates("x1", "x2", "x3")
RATES = Misclassified(sensitivity=0.85, specificity=0.8)
MATRIX = np.array([[0.85, 0.15, 0], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]])

# The formula's right side, the errors, and any other arguments. In the data, x, u and dose are true
# values, so each design says which column stands in for them.
DESIGNS = {
    "none": ("x + z + g + np.exp(u)", {}, {}),
    "known": ("x + z", {"x": Known(sd=0.6)}, {"x": "x1"}),
    "known_rows": ("x + z", {"x": Known(sd="x_err")}, {"x": "x_bars"}),
    "known_groups": ("x + z", {"x": Known(sd="x_two")}, {"x": "x_some"}),
    "known_cov": (
        "x + u + z",
        {("x", "u"): Known(cov=[[0.36, 0.12], [0.12, 0.25]])},
        {"x": "x1", "u": "u1"},
    ),
    "known_corr": (
        "x + u + z",
        {("x", "u"): Known(sd=("x_err", 0.5), corr="corr")},
        {"x": "x_bars", "u": "u_bars"},
    ),
    "gaps": ("x + z", {"x": Known(sd=0)}, {"x": "x_truth"}),
    "replicates": ("x + z + g", {"x": REPLICATES}, {}),
    "two_replicated": (
        "x + u + z",
        {"x": REPLICATES, "u": Replicates("u1", "u2", shift=False)},
        {},
    ),
    "few_replicates": (
        "x + u + z",
        {"x": Replicates("x1", "x_few"), "u": Known(sd=0.5)},
        {"u": "u1"},
    ),
    "mixed": ("x + u + z", {"x": Known(sd="x_err"), "u": Replicates("u1", "u2")}, {"x": "x_bars"}),
    "reliability": ("x + z", {"x": Reliability(0.76)}, {"x": "x1"}),
    "range": ("x + z", {"x": Reliability(between=(0.7, 0.82))}, {"x": "x1"}),
    "two_ranges": (
        "x * b + u + z",
        {"x": Reliability(between=(0.6, 0.9)), "u": Reliability(between=(0.7, 0.9))},
        {"x": "x1", "u": "u1"},
    ),
    "validation": ("x + z", {"x": Validation("x1")}, {"x": "x_truth"}),
    "berkson": ("dose + z", {"dose": Berkson(0.5)}, {"dose": "assigned"}),
    "berkson_beside": (
        "x + dose * z",
        {"x": REPLICATES, "dose": Berkson("x_err")},
        {"dose": "assigned"},
    ),
    "misclassified": ("b + z", {"b": RATES}, {"b": "b_said"}),
    "uncertain_rates": (
        "b + z",
        {"b": Misclassified(sensitivity=stats.beta(170, 30), specificity=0.8)},
        {"b": "b_said"},
    ),
    "validated_binary": (
        "x * b + z",
        {"b": Misclassified(proxy="b_said"), "x": REPLICATES},
        {"b": "b_truth"},
    ),
    "interaction": ("x * z", {"x": REPLICATES}, {}),
    "factor_interaction": (
        "I((x - 2) / 10) * g + u:z",
        {"x": REPLICATES, "u": Known(sd=0.5)},
        {"u": "u1"},
    ),
    "no_intercept": ("0 + g + x", {"x": REPLICATES}, {}),
    "offset": ("x + z", {"x": REPLICATES}, {}),
    "mixture": ("x + u + z", {"x": REPLICATES, "u": Known(sd="x_err")}, {"u": "u1"}),
    "visits": ("x + u + z", {"x": Replicates(("x1", "x3"), "x2"), "u": Replicates("u1", "u2")}, {}),
    "given_levels": ("k + z", {"k": Misclassified(rates=MATRIX)}, {"k": "k_said"}),
    "learnt_levels": (
        "g + x + z",
        {"g": Misclassified(proxy="g_said"), "x": Known(sd=0.6)},
        {"g": "g_truth", "x": "x1"},
    ),
}
OPTIONS = {"offset": {"offset": "shift"}, "mixture": {"exposure_components": 2}}
SLOPES = {"x": 0.8, "u": -0.5, "dose": 0.7, "b": 1.0, "z": 0.4, "k": 0.5}
INTERCEPT = -0.7


def covariates(n, rng):
    def gaps(values, share):
        return np.where(rng.random(n) < share, np.nan, values)

    z, shift = rng.normal(size=(2, n))
    b = (rng.random(n) < expit(0.5 * z - 0.3)) * 1.0
    x = 1 + 0.4 * z + rng.normal(size=n)
    u = 0.4 * x + rng.normal(size=n)
    errors = rng.multivariate_normal([0, 0], [[0.36, 0.12], [0.12, 0.25]], (3, n))
    x_err, corr, x_two = (
        rng.uniform(0.3, 0.9, n),
        rng.uniform(-0.3, 0.8, n),
        rng.choice([0, 0.8], n),
    )
    first, second = rng.normal(size=(2, n))
    assigned = rng.uniform(-1.5, 1.5, n) + 0.3 * x
    data = pd.DataFrame(
        {
            "z": z, "g": rng.choice(list("abc"), n), "shift": 1 + 0.3 * shift,
            "x": x, "u": u, "b": b,
            "x1": x + errors[0, :, 0],
            "x2": gaps(x + 0.2 + errors[1, :, 0], 0.4),
            "x3": gaps(x + errors[2, :, 0], 0.7),
            "x_few": np.where(np.arange(n) < np.sqrt(n), x + errors[2, :, 0], np.nan),
            "u1": u + errors[0, :, 1],
            "u2": gaps(u + errors[1, :, 1], 0.3),
            "x_err": x_err, "corr": corr, "x_two": x_two,
            "x_bars": gaps(x + x_err * first, 0.1),
            "u_bars": u + 0.5 * (corr * first + np.sqrt(1 - corr**2) * second),
            "x_some": x + x_two * first,
            "x_truth": gaps(x, 0.6),
            "assigned": assigned,
            "dose": assigned + 0.5 * second,
            "b_said": np.where(rng.random(n) < np.where(b, 0.85, 0.8), b, 1 - b),
            "b_truth": gaps(b, 0.6),
        }
    )  # fmt: skip
    own = rng.spawn(1)[0]  # which leaves the caller's stream where it was
    k = data["g"].map("abc".index).to_numpy(int)
    said = recorded(k, MATRIX, own)
    return data.assign(
        k=k,
        k_said=np.where(own.random(n) < 0.05, np.nan, said),
        g_said=np.array(list("abc"))[said],
        g_truth=data["g"].where(own.random(n) < 0.5),
    )


def recorded(truth, rates, rng):
    """A record of each true level, drawn from its row of the rates."""
    return (rng.random((len(truth), 1)) > np.cumsum(rates, axis=1)[truth, :-1]).sum(axis=1)


def outcome(family, eta, rng):
    """The columns of an outcome with this linear predictor."""
    n = len(eta)
    if family in ("gaussian", "limits"):
        y = eta + 0.7 * rng.normal(size=n)
        low, high = np.quantile(y, [0.2, 0.9]) if family == "limits" else (-np.inf, np.inf)
        return {"y": y.clip(low, high), "below": y < low, "above": y > high}
    if family in ("logistic", "binomial"):
        trials = rng.integers(1, 12, n) if family == "binomial" else 1
        return {"y": rng.binomial(trials, expit(eta)), "trials": trials}
    if family in ("poisson", "negative_binomial"):
        frailty = rng.gamma(2.5, 0.4, n) if family == "negative_binomial" else 1
        return {"y": rng.poisson(np.exp(eta) * frailty)}
    entry = rng.uniform(0, 0.3, n) * (rng.random(n) < 0.5)
    time = (entry**1.4 + rng.exponential(size=n) / np.exp(eta)) ** (1 / 1.4)
    end = entry + rng.uniform(0.5, 3, n)
    return {"y": np.minimum(time, end), "event": time < end, "entry": entry}


def example(design, family, n, seed=0):
    """The arguments of a fit, and the true slopes."""
    rng = np.random.default_rng(seed)
    right, errors, stand_ins = DESIGNS[design]
    data, options = covariates(n, rng), OPTIONS.get(design, {})
    truth = {name: slope for name, slope in SLOPES.items() if name in right.split()}
    eta = INTERCEPT + data[list(truth)].to_numpy() @ list(truth.values())
    if "offset" in options:
        eta = eta + data["shift"].to_numpy()
    data = data.assign(**outcome(family, eta, rng), **{k: data[v] for k, v in stand_ins.items()})
    arguments = {
        "formula": f"y ~ {right}",
        "data": data,
        "family": FAMILIES[family],
        "errors": errors,
    }
    return arguments | options, truth


def logistic_problem(rows, columns=3, seed=1, intercept=True):
    rng = np.random.default_rng(seed)
    X, coef = rng.normal(size=(rows, columns)), rng.normal(size=columns)
    if intercept:
        X[:, 0] = 1
    return coef, X, (rng.random(rows) < expit(X @ coef)).astype(float)
