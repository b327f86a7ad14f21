"""The rate of every error design and every family, beside Replicates with a logistic outcome.

python bench/designs.py [--rows 200 20000] [--only NAME ...]
"""

import argparse
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from timing import machine, pin_to_one_core, table, timed

import fastme
from fastme import Known, Misclassified

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from models import FAMILIES, example, outcome

FEW = fastme.Replicates("x1", "x_few")
SECONDS = 0.6  # a run is lengthened to about this, so that set-up is a small part of it


def cases(rows: int) -> dict[str, dict[str, Any]]:
    """The baseline first. Unless a name says otherwise, the outcome is logistic."""

    def case(design: str, family: str = "logistic", **changes: Any) -> dict[str, Any]:
        return example(design, family, rows)[0] | changes

    twice = {"formula": "y ~ x + z", "errors": {"x": fastme.Replicates("x1", "x2")}}
    proxy = {d: {"b": Misclassified(proxy="b_said", differential=d)} for d in (False, True)}
    both_axes = {("x", "y"): Known(sd=("x_err", 0.5), corr="corr")}
    deming = {"x": Known(sd="x_err"), "y": Known(sd=0.7)}
    roots = np.random.default_rng(0).uniform(0.2, 0.4, (rows, 3, 3)) * (np.eye(3) + 0.3)
    full = {("x", "u", "y"): Known(cov=roots @ roots.transpose(0, 2, 1))}
    return {
        "Replicates": case("replicates", **twice),
        "Replicates, few": case("few_replicates", formula="y ~ x + z", errors={"x": FEW}),
        "Known": case("known"),
        "Known, by row": case("known_rows"),
        "Known, two correlated, by row": case("known_corr"),
        "Known by row beside Replicates": case("mixed"),
        "Known(sd=0) with gaps": case("gaps"),
        "Reliability": case("reliability"),
        "Reliability, a range": case("range"),
        "Validation": case("validation"),
        "Berkson": case("berkson"),
        "Berkson by row beside Replicates": case("berkson_beside"),
        "Misclassified, rates 0.9 and 0.95": _recorded(case("none"), 0.9, 0.95),
        "Misclassified, rates 0.85 and 0.8": case("misclassified"),
        "Misclassified, validated": case(
            "validated_binary", formula="y ~ b + z", errors=proxy[False]
        ),
        "Misclassified, differential": case(
            "validated_binary", formula="y ~ b + z", errors=proxy[True]
        ),
        "Misclassified beside Replicates": case(
            "validated_binary", formula="y ~ x + b + z", errors=proxy[False] | twice["errors"]
        ),
        "Interaction with a covariate": case("interaction", errors=twice["errors"]),
        "Interaction with a factor": case("replicates", **twice | {"formula": "y ~ x * g + z"}),
        "Gaussian, error correlated with y": case("known_rows", "gaussian", errors=both_axes),
        "Gaussian, full covariance by row": case("known_cov", "gaussian", errors=full),
        "Gaussian, sigma=0": case("known_rows", "gaussian", errors=deming)
        | {"family": fastme.Gaussian(0)},
        "Gaussian, limits and error bars": case("known_rows", "limits", errors=both_axes),
        "Mixture of 2": _bimodal(rows),
    } | {f"Replicates, {f}": case("replicates", f, **twice) for f in FAMILIES if f != "logistic"}


def _recorded(truth: dict[str, Any], sensitivity: float, specificity: float) -> dict[str, Any]:
    rng, data = np.random.default_rng(1), truth["data"]
    is_right = rng.random(len(data)) < np.where(data["b"], sensitivity, specificity)
    y = outcome("logistic", (data["b"] + 0.4 * data["z"] - 0.7).to_numpy(), rng)
    data = data.assign(**y, b=np.where(is_right, data["b"], 1 - data["b"]))
    errors = {"b": Misclassified(sensitivity=sensitivity, specificity=specificity)}
    return truth | {"formula": "y ~ b + z", "data": data, "errors": errors}


def _bimodal(rows: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    z, noise, first, second = rng.normal(size=(4, rows))
    x = np.where(rng.random(rows) < 0.35, 1.5, -1) + 0.3 * z + 0.5 * noise
    data = {"z": z, "x1": x + 0.6 * first, "x2": x + 0.6 * second}
    data |= outcome("logistic", 0.8 * x + 0.4 * z - 0.7, rng)
    errors = {"x": fastme.Replicates("x1", "x2")}
    return {
        "formula": "y ~ x + z",
        "data": data,
        "family": "logistic",
        "errors": errors,
        "exposure_components": 2,
    }


def measure(arguments: dict[str, Any]) -> tuple[float, float, str]:
    """The least bulk ESS of the outcome's coefficients a second, the default wait, the sampler."""
    from arviz_stats.base import array_stats

    fit, wait = timed(lambda: fastme.fit(**arguments, seed=1))
    seconds = wait
    if wait < SECONDS / 2:
        draws = int(2000 * min(SECONDS / wait, 25))
        fit, seconds = timed(lambda: fastme.fit(**arguments, seed=1, draws=draws))
    ess = np.min([array_stats.ess(fit.draws[name]) for name in fit._view.model.coefficients])
    return float(ess / seconds), wait, fit.info["sampler"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 20_000])
    parser.add_argument("--only", nargs="+", help="parts of the names of the cases to run")
    options = parser.parse_args()
    pin_to_one_core()
    warnings.simplefilter("ignore", fastme.DataWarning)
    fastme.fit(**cases(200)["Replicates"])  # the imports
    lines: dict[str, list[object]] = {}
    for rows in options.rows:
        baseline = None
        for name, arguments in cases(rows).items():
            if baseline and options.only and not any(part in name for part in options.only):
                continue
            rate, wait, sampler = measure(arguments)
            baseline = baseline or rate
            mark = " (NUTS)" * (sampler == "nuts")
            lines.setdefault(name, []).extend([rate, f"{rate / baseline:.3f}{mark}", wait * 1000])
    header = [
        f"{what}, {rows:,} rows"
        for rows in options.rows
        for what in ("ESS/s", "share", "wait in ms")
    ]
    print(table(["design", *header], [[name, *cells] for name, cells in lines.items()]))
    print(f"\n{machine()}")


if __name__ == "__main__":
    main()
