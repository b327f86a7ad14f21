"""How often the noisy slope's 95% interval covers the truth, under the default priors."""

from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit
from timing import table

import fastme
from fastme.exceptions import RuledOutError
from trust.running import Section, each, generator, quiet_fit

SLOPE = 1.0
TARGET = 0.925, 0.98
CELLS = list(product(("gaussian", "logistic"), (100, 1000), (0.5, 0.7, 0.9)))


def cover(cell: tuple[str, int, float], fits: int) -> tuple[float, float, int]:
    """The coverage of the fit and of the naive fit, and the refusals, which count as misses."""
    (family, n, reliability), rng = cell, generator("coverage", *cell)
    error_sd = np.sqrt(1 / reliability - 1)
    covered = naive = refused = 0
    for _ in range(fits):
        z, own, error, noise = rng.standard_normal((4, n))
        x = 0.3 * z + np.sqrt(1 - 0.3**2) * own
        eta = -0.5 + SLOPE * x + 0.5 * z
        y = eta + noise if family == "gaussian" else rng.binomial(1, expit(eta))
        try:
            fit = quiet_fit(
                formula="y ~ x + z",
                data={"y": y, "x": x + error_sd * error, "z": z},
                family=family,
                errors={"x": fastme.Known(sd=error_sd)},
                chains=1,
                seed=rng,
            )
        except RuledOutError:
            refused += 1
            continue
        lower, upper = np.quantile(fit.draws["x"], [0.025, 0.975])
        estimate, sd = fit._view.naive["x"]  # as in summary(), without the cost of its diagnostics
        covered += lower <= SLOPE <= upper
        naive += abs(estimate - SLOPE) <= 1.96 * sd
    return covered / fits, naive / fits, refused


def section(fits: int, jobs: int) -> Section:
    results = list(zip(CELLS, each(partial(cover, fits=fits), CELLS, jobs), strict=True))
    rows = [
        [family, n, str(reliability), f"{covered:.1%}", f"{naive:.1%}", refused]
        for (family, n, reliability), (covered, naive, refused) in results
    ]
    misses = [
        f"Coverage in {cell} is {covered:.1%}."
        for cell, (covered, _, _) in results
        if not TARGET[0] <= covered <= TARGET[1]
    ]
    header = ["family", "rows", "reliability", "fastme", "naive", f"refused, of {fits:,}"]
    return Section(table(header, rows), misses)
