"""Seeded data sets whose covariate x is summed over nodes, with the arguments that fit them."""

import numpy as np
from models import FAMILIES, RATES, REPLICATES, covariates, outcome

from fastme import Berkson, Known, Reliability, Replicates, Validation

BARS, SQUARE = Known(sd="x_err"), "x + I(x**2) + z"
LOPSIDED = Known(minus="x_err", plus="x_two_err")

# As in `models.DESIGNS`. p is a positive true value.
DESIGNS = {
    "square": (SQUARE, {"x": REPLICATES}, {}),
    "spline": ("ns(x, df=3) + z", {"x": BARS}, {"x": "x_bars"}),
    "b_spline": ("bs(x, df=4) + z", {"x": Known(sd=0.6)}, {"x": "x1"}),
    "hinge": ("x + np.maximum(x - 1, 0) + z", {"x": Reliability(0.76)}, {"x": "x1"}),
    "groups": ("groups(x, 3) + z", {"x": Known(sd="x_two")}, {"x": "x_some"}),
    "step": ("I(x > 1) * b + z", {"x": REPLICATES}, {}),
    "range": (SQUARE, {"x": Reliability(between=(0.7, 0.82))}, {"x": "x1"}),
    "validation": (SQUARE, {"x": Validation("x1")}, {"x": "x_truth"}),
    "berkson": (
        "dose + I(dose**2) * z + x",
        {"dose": Berkson("x_two"), "x": REPLICATES},
        {"dose": "assigned"},
    ),
    "partners": ("(x + I(x**2)) * z + I(x**2):g", {"x": REPLICATES}, {}),
    "beside": (f"{SQUARE} + u", {"x": REPLICATES, "u": Replicates("u1", "u2")}, {}),
    "product": (
        "x * u + z",
        {("x", "u"): Known(sd=("x_err", 0.5), corr="corr")},
        {"x": "x_bars", "u": "u_bars"},
    ),
    "misclassified": ("x + I(x**2) * b", {"x": REPLICATES, "b": RATES}, {"b": "b_said"}),
    "mixture": (SQUARE, {"x": REPLICATES}, {}),
    "skewed": ("x + u + z", {"x": BARS, "u": Known(sd=0.5)}, {"x": "x_bars", "u": "u1"}),
    "log_term": (
        "np.log(p) + u",
        {"p": Known(sd=0.2), "u": Known(sd=0.5)},
        {"p": "p_plus", "u": "u1"},
    ),
    "log_error": ("p + z", {"p": Replicates("p1", "p2", log=True)}, {}),
    "cv": ("p + z", {"p": Known(cv=0.15, less_than="p_below")}, {"p": "p_share"}),
    "limits": (
        "x + z",
        {"x": Known(less_than="x_below", greater_than="x_above")},
        {"x": "x_clipped"},
    ),
    "noisy_limits": (SQUARE, {"x": Known(sd=0.6, less_than="x1_below")}, {"x": "x1_clipped"}),
    "replicate_limits": (
        "x + u + z",
        {
            "x": Replicates("x1_clipped", "x2_clipped", less_than=("x1_below", "x2_below")),
            "u": Replicates("u1", "u2"),
        },
        {},
    ),
    "lopsided": ("x + z", {"x": LOPSIDED}, {"x": "x_bars"}),
}
OPTIONS = {"mixture": {"exposure_components": 2}, "skewed": {"exposure_shape": "skewed"}}


def example(design, family, n, seed=0):
    rng = np.random.default_rng(seed)
    right, errors, stand_ins = DESIGNS[design]
    data = covariates(n, rng)
    p, noise = np.exp(0.4 * data["x"]), rng.normal(size=(3, n))
    limits, shares = rng.choice([0.0, 0.3, 0.4], n), p * (1 + 0.15 * noise[2])
    data = data.assign(
        x_two_err=rng.uniform(0.2, 0.8, n),
        p_plus=p + 0.2 * noise[0],
        p1=p * np.exp(0.2 * noise[0]),
        p2=p * np.exp(0.2 * noise[1]),
        p_share=np.maximum(shares, 1),
        p_below=shares < 1,
        x_clipped=data["x"].clip(limits, 2.5),
        x_below=data["x"] < limits,
        x_above=data["x"] > 2.5,
        **{f"{w}_clipped": np.maximum(data[w], limits) for w in ("x1", "x2")},
        **{f"{w}_below": data[w] < limits for w in ("x1", "x2")},
    )
    eta = (-0.7 + 0.3 * data["x"] + 0.1 * data["x"] ** 2 + 0.4 * data["z"]).to_numpy()
    data = data.assign(**outcome(family, eta, rng), **{k: data[v] for k, v in stand_ins.items()})
    model = {"formula": f"y ~ {right}", "data": data, "family": FAMILIES[family], "errors": errors}
    return model | OPTIONS.get(design, {})
