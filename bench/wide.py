"""Default fits of inputs that nothing was tuned to: odd sizes, shapes and strengths.

python bench/wide.py [NAME ...]
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit
from timing import duration, machine, pin_to_one_core, table, timed

import fastme


def study(
    rows: int,
    columns: int = 2,
    noisy: int = 1,
    readings: int = 2,
    gaps: float = 0.3,
    slope: float = 0.7,
    intercept: float = -0.5,
    levels: int = 0,
    family: str = "logistic",
) -> dict[str, Any]:
    """The arguments of a fit with `noisy` replicated covariates beside `columns` exact ones."""
    rng = np.random.default_rng(rows + columns)
    z, x = rng.normal(size=(columns, rows)), rng.normal(size=(noisy, rows))
    eta = intercept + (slope * x.sum(0) / np.sqrt(noisy)) + 0.5 * z.sum(0) / np.sqrt(columns)
    data: dict[str, Any] = {f"z{j}": column for j, column in enumerate(z)}
    if levels:
        data["g"] = rng.integers(levels, size=rows).astype(str).astype(object) + "th"
    terms, errors = list(data), {}
    for k, truth in enumerate(x):
        values = truth + 0.6 * rng.normal(size=(readings, rows))
        values[1:][rng.random((readings - 1, rows)) < gaps] = np.nan
        data |= {f"x{k}_{r}": reading for r, reading in enumerate(values)}
        errors[f"x{k}"] = fastme.Replicates(*(f"x{k}_{r}" for r in range(readings)))
    outcomes: dict[str, Callable[[], np.ndarray]] = {
        "logistic": lambda: rng.random(rows) < expit(eta),
        "gaussian": lambda: eta + rng.normal(size=rows),
        "poisson": lambda: rng.poisson(np.exp(eta)),
    }
    data["y"] = outcomes[family]()
    formula = "y ~ " + " + ".join([*errors, *terms])
    return {"formula": formula, "data": data, "family": family, "errors": errors}


CASES: dict[str, dict[str, Any]] = {
    "ordinary": {"rows": 3001},
    "30 rows": {"rows": 30},
    "30 rows, Gaussian": {"rows": 30, "family": "gaussian"},
    "30 rows, Poisson": {"rows": 30, "family": "poisson"},
    "rare events": {"rows": 3001, "intercept": -5.5},
    "strong effect": {"rows": 3001, "slope": 4},
    "strong effect, Poisson": {"rows": 3001, "slope": 2, "family": "poisson"},
    "counts near 10,000": {"rows": 3001, "intercept": 9, "family": "poisson"},
    "100 columns": {"rows": 3001, "columns": 100},
    "100 columns, Gaussian": {"rows": 3001, "columns": 100, "family": "gaussian"},
    "a 50-level factor": {"rows": 3001, "levels": 50},
    "8 noisy covariates": {"rows": 3001, "noisy": 8, "gaps": 0},
    "8 noisy covariates, ragged": {"rows": 3001, "noisy": 8},
    "7 readings, ragged": {"rows": 3001, "readings": 7},
    "14 readings, ragged": {"rows": 3001, "readings": 14},
    "14 readings, ragged, Gaussian": {"rows": 3001, "readings": 14, "family": "gaussian"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the names of the cases to run")
    names = parser.parse_args().names
    pin_to_one_core()
    warnings.simplefilter("ignore")
    fastme.fit(**study(300))  # the imports
    lines = []
    for name, shape in CASES.items():
        if not names or any(part in name for part in names):
            arguments = study(**shape)
            fit, seconds = timed(lambda a=arguments: fastme.fit(**a, seed=1))
            ess = fit.summary()["ess_bulk"].iloc[: len(fit._view.model.coefficients)].min()
            sampler = fit.info["sampler"] + ", warned" * bool(fit.info["warnings"])
            lines.append([name, len(fit.priors), sampler, duration(seconds), float(ess)])
    print(table(["input", "parameters", "sampler", "wait", "least ESS"], lines))
    print(f"\n{machine()}")


if __name__ == "__main__":
    main()
