"""What follows a fit, timed in multiples of that fit, on one core.

python bench/after_fit.py                        # every workload at 1,000, 2,000 and 100,000 rows
python bench/after_fit.py logistic --rows 2000
python bench/after_fit.py --dispersion           # how often the Poisson check warns
"""

import argparse
import io
import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from timing import best_of, duration, machine, pin_to_one_core, table
from workloads import WORKLOADS, Workload

import fastme

ROWS = (1000, 2000, 100_000)
TARGET_ROWS, TARGET_FITS, TARGET_SWEEP_FITS = 2000, 50, 25
SWEEP = "sensitivity, 20 sizes"
CASES = {
    "linear": WORKLOADS["linear_replicates"],
    "error_bars": WORKLOADS["linear_error_bars"],
    "logistic": WORKLOADS["logistic_replicates"],
    "poisson": WORKLOADS["poisson_replicates"],
    "weibull": WORKLOADS["weibull_replicates"],
    "cox": replace(
        WORKLOADS["weibull_replicates"],
        model=lambda: WORKLOADS["weibull_replicates"].model() | {"family": fastme.Cox("event")},
    ),
}


@dataclass(frozen=True)
class Study:
    """A fit, and what it was made from."""

    data: pd.DataFrame
    arguments: dict[str, Any]
    fit: fastme.RegressionFit

    def refit(self) -> fastme.RegressionFit:
        return fastme.fit(data=self.data, **self.arguments, seed=1)


def tasks(study: Study) -> dict[str, Callable[[], object]]:
    """Each works on as many rows as were fitted."""
    fit, data = study.fit, study.data
    true = data if "x" in data else data.assign(x=data["w1"])
    found: dict[str, Callable[[], object]] = {
        "predict, true x": lambda: fit.predict(true, given="true"),
        "predict, measured x": lambda: fit.predict(data, given="measured"),
        "predict, one row": lambda: fit.predict(data[:1], given="measured"),
        "posterior_predictive": lambda: fit.posterior_predictive(seed=1),
        "true_values": fit.true_values,
        "loo": fit.loo,
        "compare, two fits": lambda: fastme.compare(fit, fit),
        "summary(exp=True)": lambda: fit.summary(exp=True),
        "pickle and load": lambda: pickle.loads(pickle.dumps(fit)),
    }
    if find_spec("arviz"):
        found["to_arviz"] = fit.to_arviz
    if "event" in data:
        times = np.linspace(0.2, 2, 10)
        found["survival, 10 times"] = lambda: fit.survival(data, times, given="measured")
    found[SWEEP] = lambda: sweep(study)
    if find_spec("matplotlib"):
        sizes = sweep(study, 3)
        for name in ("traces", "coefficients", "data", "overview", "sensitivity"):
            subject = sizes if name == "sensitivity" else fit
            found[f"plots.{name}, as PNG"] = partial(render, getattr(fastme.plots, name), subject)
    return found


def sweep(study: Study, sizes: int = 20) -> pd.DataFrame:
    """From no error to a quarter more than the workload's."""
    draws = study.fit.draws
    shares = np.linspace(0, 1.25, sizes)
    assumed: dict[str, Any] = {"scale": shares}
    if "error_sd(x)" in draws:
        assumed = {"sd": shares * draws["error_sd(x)"].mean()}
    return fastme.sensitivity(data=study.data, variable="x", **study.arguments, **assumed, seed=1)


def render(plot: Callable[[Any], Any], subject: object) -> None:
    from matplotlib import pyplot

    plot(subject)
    pyplot.gcf().savefig(io.BytesIO())
    pyplot.close()


def measure(workload: Workload, rows: int) -> tuple[float, dict[str, float]]:
    """The seconds of a default fit, and each task's time as a multiple of them."""
    data, arguments = workload.data(rows), workload.arguments()
    study = Study(data, arguments, fastme.fit(data=data, **arguments, seed=1))
    seconds = best_of(study.refit)
    return seconds, {name: best_of(task, 3) / seconds for name, task in tasks(study).items()}


def report(cases: list[str], rows: int) -> str:
    results = [measure(CASES[case], rows) for case in cases]
    names = dict.fromkeys(name for _, multiples in results for name in multiples)
    lines = [["a fit", *(duration(seconds) for seconds, _ in results)]]
    lines += [[name, *(multiples.get(name) for _, multiples in results)] for name in names]
    text = table([f"{rows:,} rows, in fits", *cases], lines)
    if rows == TARGET_ROWS:
        most = max(max(multiples.values()) for _, multiples in results)
        text += f"\n\nThe slowest takes {most:.0f} fits; the target is at most {TARGET_FITS}."
        most = max(multiples[SWEEP] for _, multiples in results)
        text += f" The slowest sweep takes {most:.0f}; its target is {TARGET_SWEEP_FITS}."
    return text


def dispersion_report(repeats: int = 200) -> str:
    """The share of Poisson fits that warn, where the noisy covariate has reliability 0.67."""

    def warns(rows: int, mean: float, dispersion: float, seed: int) -> bool:
        rng = np.random.default_rng(seed)
        x, first, second = rng.standard_normal((3, rows))
        frailty = rng.gamma(1 / dispersion, dispersion, rows) if dispersion else 1
        y = rng.poisson(mean * np.exp(0.8 * x - 0.32) * frailty)
        data = {"y": y, "w1": x + 0.7 * first, "w2": x + 0.7 * second}
        errors = {"x": fastme.Replicates("w1", "w2")}
        fit = fastme.fit(
            "y ~ x", data, family="poisson", errors=errors, robust=False, draws=100, seed=seed
        )
        return any("overdispersed" in message for message in fit.info["warnings"])

    dispersions = (0, 0.1, 0.3, 1)
    lines = [
        [
            f"{rows:,} rows, mean {mean:g}",
            *(f"{sum(warns(rows, mean, d, i) for i in range(repeats))}" for d in dispersions),
        ]
        for rows in (100, 1000)
        for mean in (0.5, 5, 100)
    ]
    return table([f"warnings in {repeats} fits", *(f"dispersion {d}" for d in dispersions)], lines)


def main() -> None:
    pin_to_one_core()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS)
    parser.add_argument("--dispersion", type=int, nargs="?", const=200, metavar="REPEATS")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", fastme.DataWarning)
    print(machine())
    measure(CASES["linear"], 100)  # so that no timing includes an import
    if args.dispersion:
        warnings.simplefilter("ignore", fastme.ConvergenceWarning)
        print(f"\n{dispersion_report(args.dispersion)}")
        return
    for rows in args.rows:
        print(f"\n{report(args.cases or list(CASES), rows)}", flush=True)


if __name__ == "__main__":
    main()
