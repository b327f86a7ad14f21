"""Where the model is right: how often default intervals cover, and what their caution costs."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit
from timing import table

import fastme
from trust.designs import DESIGNS, VARIANTS
from trust.outcomes import FAMILIES, is_by_chance, simulate
from trust.running import Section, each, generator, quiet_fit

SLOPE = 1.0
TARGET = 0.925, 0.985
RERUN = 4  # times as many data sets, once, after a miss
COMPARED = 5  # one data set in this many is also fitted with robust=False
MOST_COST, MOST_PLAIN_COST = 1.5, 1.15  # the latter for these families, with `Known`
PLAIN = ("gaussian", "logistic", "Gaussian", "limits", "Logistic", "Weibull", "Cox")

CELLS = list(product(("gaussian", "logistic"), (100, 1000), (0.5, 0.7, 0.9)))
GRID_ROWS, GRID_SLOPE = 400, 0.5
GRID = [
    *product([*DESIGNS, *VARIANTS], ["Gaussian"]),
    *product(["Known, per row"], list(FAMILIES)[1:]),
    *product(["Replicates", "Validation", "Misclassified"], ["Logistic", "Poisson"]),
    ("few Replicates", "Poisson"),
    ("Berkson", "NegBin"),
    ("Misclassified", "grouped"),
    ("Replicates", "Cox"),
]

Cell = tuple[Any, ...]


@dataclass(frozen=True)
class Coverage:
    """Refusals count as misses."""

    covered: float
    naive: float
    cost: float  # the median posterior sd, over that with robust=False
    widened: float  # the share of fits
    fits: int

    @property
    def is_on_target(self) -> bool:
        return TARGET[0] <= self.covered <= TARGET[1]


def _line(cell: Cell, rng: np.random.Generator) -> tuple[dict[str, Any], float]:
    family, n, reliability = cell
    error_sd, (z, own, error, noise) = np.sqrt(1 / reliability - 1), rng.standard_normal((4, n))
    x = 0.3 * z + np.sqrt(1 - 0.3**2) * own
    eta = -0.5 + SLOPE * x + 0.5 * z
    y = eta + noise if family == "gaussian" else rng.binomial(1, expit(eta))
    data, errors = {"y": y, "x": x + error_sd * error, "z": z}, {"x": fastme.Known(sd=error_sd)}
    return {"formula": "y ~ x + z", "data": data, "family": family, "errors": errors}, SLOPE


def _of_grid(cell: Cell, rng: np.random.Generator) -> tuple[dict[str, Any], float]:
    return simulate(cell[0], cell[1], GRID_ROWS, rng, GRID_SLOPE).arguments(), GRID_SLOPE


def covers(fit: fastme.RegressionFit, slope: float) -> bool:
    lower, upper = np.quantile(fit.draws["x"], [0.025, 0.975])
    return lower <= slope <= upper


def naive_covers(fit: fastme.RegressionFit, slope: float) -> bool:
    """As in summary(), without the cost of its diagnostics."""
    estimate, sd = fit._view.naive["x"]
    return abs(estimate - slope) <= 1.96 * sd


def cover(cell: Cell, fits: int) -> Coverage:
    rng, is_line = generator("coverage", *cell, fits), cell in CELLS
    covered = naive = widened = 0
    sds, options = [], {"chains": 1, "draws": 2000 if is_line else 1000, "seed": rng}
    for number in range(fits):
        arguments, slope = (_line if is_line else _of_grid)(cell, rng)
        try:
            fit = quiet_fit(**arguments, **options)
        except fastme.InputError as refusal:
            if not (is_by_chance(refusal) or "validated rows" in str(refusal)):
                raise
            continue
        covered += covers(fit, slope)
        widened += fit.info["widened"] != 1
        if is_line:
            naive += naive_covers(fit, slope)
        if number % COMPARED == 0:
            stated = quiet_fit(**arguments, **options, robust=False)
            sds.append([fit.draws["x"].std(), stated.draws["x"].std()])
    return Coverage(
        covered / fits, naive / fits, np.divide(*np.median(sds, 0)), widened / fits, fits
    )


def _cover_or_rerun(cell: Cell, fits: int) -> Coverage:
    first = cover(cell, fits)
    return first if first.is_on_target else cover(cell, RERUN * fits)


def section(fits: int, jobs: int) -> Section:
    cells = [*CELLS, *GRID]
    found = dict(zip(cells, each(partial(_cover_or_rerun, fits=fits), cells, jobs), strict=True))

    def covered(cell: Cell) -> str:
        return f"{found[cell].covered:.1%}{'*' * (found[cell].fits > fits)}"

    rows = [
        [*map(str, cell), covered(cell), f"{c.naive:.1%}", f"{c.cost:.2f}", f"{c.widened:.1%}"]
        for cell in CELLS
        for c in [found[cell]]
    ]
    grid = [
        [*cell, covered(cell), f"{found[cell].cost:.2f}", f"{found[cell].widened:.1%}"]
        for cell in GRID
    ]
    misses = [
        f"Coverage in {cell} is {covered(cell)}." for cell in cells if not found[cell].is_on_target
    ]
    for cell, c in found.items():
        is_plain = cell in CELLS or (cell[0].startswith("Known") and cell[1] in PLAIN)
        if c.cost > (MOST_PLAIN_COST if is_plain else MOST_COST):
            misses.append(f"In {cell}, the sd is {c.cost:.2f} times that of robust=False.")
    parts = [
        table(["family", "rows", "reliability", "fastme", "naive", "sd ratio", "widened"], rows),
        table(["design", "family", "covered", "sd ratio", "widened"], grid),
    ]
    return Section("\n\n".join(parts), misses)
