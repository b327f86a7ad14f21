"""Whether the rule that chooses its own nodes gives the reference's posterior.

The sd of the gap between the two log likelihoods, over the draws, bounds the shift of every mean.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from timing import table

import fastme
from fastme.likelihood.compiled import slots_at
from fastme.model.node_rule import ALLOWED_SHIFT, spaced
from fastme.results.regression import view_of
from trust.running import Section, each, generator, quiet_fit

DRAWS = 40
TERMS = {
    "spline": "ns(x, df=4)",
    "square": "x + I(x**2)",
    "hinge": "x + np.maximum(x - 0.3, 0)",
    "groups": "groups(x, 4)",
    "step": "I(x > 0.5)",
}


@dataclass(frozen=True)
class Case:
    term: str
    family: str
    reliability: float = 0.7
    twist: str = ""
    robust: bool = True
    rows: int = 400

    def arguments(self) -> dict[str, Any]:
        rng = generator(self)
        z, noise, error = rng.normal(size=(3, self.rows))
        x, sd = 0.3 * z + noise, np.full(self.rows, np.sqrt(1 / self.reliability - 1))
        if self.twist == "bars vary 100-fold":
            sd = 10 ** rng.uniform(-2, 0, self.rows)
        w, eta = x + sd * error, 0.5 * x + 0.3 * x**2 + 0.4 * z
        if self.twist == "30% unread":
            w[rng.random(self.rows) < 0.3] = np.nan
        y = {
            "gaussian": rng.normal(x**2, 0.1) if self.twist == "sharp U" else rng.normal(eta),
            "logistic": rng.binomial(1, expit(eta - 0.5)),
            "poisson": rng.poisson(np.exp(eta / 2)),
        }[self.family]
        return {
            "formula": f"y ~ {TERMS[self.term]} + z",
            "data": {"y": y, "x": w, "z": z, "sd": sd},
            "family": self.family,
            "errors": {"x": fastme.Known(sd="sd")},
            "robust": self.robust,
        }


CASES = [
    *(
        Case(term, "logistic", reliability)
        for term in ("spline", "hinge", "groups")
        for reliability in (0.3, 0.7, 0.99)
    ),
    *(Case(term, "gaussian", robust=robust) for term in TERMS for robust in (True, False)),
    *(Case("square", "poisson", robust=robust) for robust in (True, False)),
    *(
        Case(term, family, twist=twist)
        for twist in ("bars vary 100-fold", "30% unread")
        for term, family in (("spline", "logistic"), ("hinge", "gaussian"), ("step", "poisson"))
    ),
    *(Case("square", "gaussian", twist="sharp U", robust=robust) for robust in (True, False)),
    Case("spline", "logistic", rows=4000),
]


def shift(arguments: dict[str, Any], count: int = DRAWS, **settings: Any) -> tuple[float, float]:
    """That bound, and the mean number of nodes on a row."""
    view = view_of(quiet_fit(**arguments, **{"seed": 1, "draws": 500} | settings))
    assert view
    model, points = view.model, spaced(view.exact_points, count)
    likelihood, layout = fastme.reference.Likelihood(**arguments), model.layout
    theirs = [likelihood(dict(zip(model.names, v, strict=True))) for v in model.values_at(points).T]
    ours = model.density().evaluate(points) - slots_at(layout.program, points, layout.log_prior, 1)
    nodes = sum(segment.node_places()[2].sum() for segment in layout.segments if segment.nodes)
    return float(np.std(ours - theirs)), nodes / model.dataset.rows


def _of_case(case: Case) -> tuple[float, float]:
    return shift(case.arguments())


def section(fits: int, jobs: int) -> Section:
    found, rows, misses = each(_of_case, CASES, jobs), [], []
    for case, (bound, nodes) in zip(CASES, found, strict=True):
        what = case.twist or f"reliability {case.reliability}"
        figures = [str(case.robust), f"{nodes:.0f}", f"{bound:.3f}"]
        rows.append([f"`{TERMS[case.term]}`", case.family, what, f"{case.rows:,}", *figures])
        misses += [f"The nodes of {case} shift a mean by {bound:.3f} sd."] * (bound > ALLOWED_SHIFT)
    header = ["term", "family", "data", "rows", "robust", "nodes a row", "shift, at most"]
    return Section(table(header, rows), misses)
