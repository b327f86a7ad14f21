"""A default spline's band, and its evidence against a straight line."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit
from timing import table

import fastme
from fastme.simulate.cohort import OUTCOMES
from trust.running import Section, each, generator, quiet_fit

ROWS, DRAWS = 1000, 1500
SLOPES = {"gaussian": 0.8, "logistic": 1.5}
SHARES = np.linspace(0.05, 0.95, 10)  # of the true values: where the band is judged
LEVEL = 0.05  # at which a curve is called curved
LEAST_COVERED, MOST_FALSE, LEAST_FOUND = 0.9, 0.08, 0.8


@dataclass(frozen=True)
class Cell:
    family: str
    shape: str
    skewed: bool


CELLS = [
    Cell(*of) for of in product(("gaussian", "logistic"), ("line", "u", "threshold"), (False, True))
]


def judge(task: tuple[Cell, int]) -> tuple[float, ...]:
    """What each band covers: of the mean, against the median, and naive. Then the test."""
    cell, rng = task[0], generator(*task)
    study = fastme.simulate.curve(ROWS, **vars(cell), slope=SLOPES[cell.family], seed=rng)
    model = {"formula": study.formula, "family": study.family, "errors": study.errors}
    fit = quiet_fit(data=study.data, **model, chains=1, draws=DRAWS, seed=rng)
    *at, median = np.quantile(study.true_values["x"], [*SHARES, 0.5])
    height = OUTCOMES[cell.family][0] + study.true_curve(at)
    rise, band = study.true_curve(at) - study.true_curve([median]), fit.curve("x", at, median)
    means = fit.predict({"x": at, "z": 0}, given="true")
    bands = (
        (means["lower"], expit(height) if cell.family == "logistic" else height, means["upper"]),
        (band["lower"], rise, band["upper"]),
        (band["naive_lower"], rise, band["naive_upper"]),
    )
    covered = [np.mean((lower <= truth) & (truth <= upper)) for lower, truth, upper in bands]
    return *covered, fit.info["straight_line_p"]["x"] < LEVEL


def section(fits: int, jobs: int) -> Section:
    rows, misses = [], []
    for cell in CELLS:
        sets = max(fits // (2 if cell.shape == "line" else 10), 2)
        shares = np.mean(each(judge, [(cell, k) for k in range(sets)], jobs), axis=0)
        covered, curved, truth = shares[:2].min(), shares[3], "skewed" if cell.skewed else "normal"
        rows.append([cell.family, cell.shape, truth, str(sets), *(f"{s:.1%}" for s in shares)])
        is_missed = {"line": curved > MOST_FALSE, "u": curved < LEAST_FOUND}.get(cell.shape, False)
        misses += [f"{cell} is called curved in {curved:.1%}."] * bool(is_missed)
        misses += [f"A band of {cell} covers {covered:.1%}."] * bool(covered < LEAST_COVERED)
    header = [
        "family",
        "curve",
        "true x",
        "data sets",
        "mean",
        "contrast",
        "naive",
        "called curved",
    ]
    return Section(table(header, rows), misses)
