"""Simulation-based calibration of random effects."""

from itertools import product

from trust.by_row import Part, Row
from trust.clustered_designs import DESIGNS
from trust.ranks import LEVEL, Cell, dropped_jacobian, p_values, rank

CLUSTERS = 25
FAMILIES = ("Gaussian", "Logistic", "Poisson", "Weibull from 0")
CELLS = {
    f"{design}, {family}": Cell(design, family, rows=CLUSTERS)
    for design, family in product(DESIGNS, FAMILIES)
} | {"a dropped Jacobian": Cell("intercept", "Logistic", rows=CLUSTERS, fault=dropped_jacobian)}


def judge(name: str, fits: int) -> Row:
    """A quarter as many fits, since each integrates over every cluster's effects."""
    cell, fits = CELLS[name], max(fits // 4, 1)
    result = rank(cell, fits)
    ps = p_values([result])
    worst = min(ps, key=ps.__getitem__)
    least = ps[worst] * len(ps)
    is_uniform = least * len(CELLS) >= LEVEL  # all the cells count, whichever are run
    verdict = "uniform" if is_uniform else "rejected"
    row = [f"{fits:,}", str(result.refused), f"{result.by_nuts / fits:.0%}", f"{min(1, least):.2g}"]
    miss = f"The ranks in {name!r} are {verdict}; the least p is {ps[worst]:.2g}, for {worst!r}."
    return [*row, verdict], [miss] * (is_uniform == bool(cell.fault))


PART = Part(["cell", "fits", "refused", "by NUTS", "p", "ranks"], list(CELLS), judge)
