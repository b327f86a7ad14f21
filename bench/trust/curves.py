"""A default spline's band, and its evidence against a straight line."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from timing import table

import fastme
from trust.running import Section, each, generator, quiet_fit

ROWS, SLOPE, DRAWS = 1000, 1.2, 250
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
    """The shares of the band and of the naive one that cover; whether it bends, and warns."""
    cell, rng = task[0], generator(*task)
    study = fastme.simulate.curve(ROWS, **vars(cell), slope=SLOPE, seed=rng)
    model = {"formula": study.formula, "family": study.family, "errors": study.errors}
    fit = quiet_fit(data=study.data, **model, draws=DRAWS, seed=rng)
    at = np.quantile(study.true_values["x"], [*SHARES, 0.5])
    band, truth = fit.curve("x", at[:-1], at[-1]), study.true_curve(at)
    truth = truth[:-1] - truth[-1]
    ours, naive = (
        np.mean((band[f"{whose}lower"] <= truth) & (truth <= band[f"{whose}upper"]))
        for whose in ("", "naive_")
    )
    return ours, naive, fit.info["straight_line_p"]["x"] < LEVEL, fit.info["sampler"] == "nuts"


def section(fits: int, jobs: int) -> Section:
    rows, misses = [], []
    for cell in CELLS:
        sets = max(fits // (2 if cell.shape == "line" else 10), 2)
        shares = np.mean(each(judge, [(cell, k) for k in range(sets)], jobs), axis=0)
        covered, _, curved, _ = shares
        truth = "skewed" if cell.skewed else "normal"
        rows.append([cell.family, cell.shape, truth, str(sets), *(f"{s:.1%}" for s in shares)])
        is_missed = {"line": curved > MOST_FALSE, "u": curved < LEAST_FOUND}.get(cell.shape, False)
        misses += [f"{cell} is called curved in {curved:.1%}."] * bool(is_missed)
        misses += [f"The band of {cell} covers {covered:.1%}."] * bool(covered < LEAST_COVERED)
    header = [
        "family",
        "curve",
        "true x",
        "data sets",
        "covered",
        "naive",
        "called curved",
        "by NUTS",
    ]
    return Section(table(header, rows), misses)
