"""Simulation-based calibration (Talts and others, 2018).

A value drawn from the prior has a uniform rank among the draws from the posterior that it led to.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product

import numpy as np
from scipy import stats
from timing import table

import fastme
from trust import outcomes
from trust.designs import DESIGNS, VARIANTS, World
from trust.outcomes import is_by_chance, simulate
from trust.running import Section, each, generator, quiet_fit

LEVEL = 0.01  # for all tests together
DRAWS = 19
THIN = {"auto": 8, "nuts": 8, "independence": 40, "random_walk": 200}
WARMUP = {"auto": 100, "nuts": 100}
DEGREE = 4
FAMILIES = [name for name in outcomes.FAMILIES if name != "Cox"]


def dropped_jacobian(world: World) -> None:
    """Without the Jacobian of its log, a scale's gamma prior loses 1 from its shape."""
    for name, prior in world.priors.items():
        if prior.dist.name == "gamma":
            world.priors[name] = stats.gamma(prior.args[0] - 1, **prior.kwds)


def wrong_variance(world: World) -> None:
    world.data["x_sd"] = world.data["x_sd"] * np.sqrt(1.2)


def reversed_bars(world: World) -> None:
    world.data["x_minus"], world.data["x_plus"] = world.data["x_plus"], world.data["x_minus"]


@dataclass(frozen=True)
class Cell:
    design: str
    family: str
    sampler: str = "auto"
    rows: int = 40
    fault: Callable[[World], None] | None = None
    robust: bool = False


@dataclass(frozen=True)
class Ranks:
    """For each parameter, its rank in each fit, spread evenly over 0 to 1."""

    cell: Cell
    of: dict[str, list[float]]
    refused: int
    by_nuts: int


GRID = [Cell(design, family) for design, family in product(DESIGNS, FAMILIES)]
LARGE = Cell("Known, per row", "Gaussian", rows=400)
OTHERS = [
    LARGE,
    *(Cell(design, "Gaussian") for design in VARIANTS),
    *(
        Cell(design, family, sampler)
        for sampler in ("independence", "nuts", "random_walk")
        for design, family in (("Known, per row", "Gaussian"), ("Replicates", "Logistic"))
    ),
    *(
        Cell(design, family, robust=True)
        for design, family in (
            ("Replicates by visit", "Gaussian"),
            ("uneven interaction", "uneven Gaussian"),
            ("two sizes of bar", "uneven Gaussian"),
            ("two sizes of bar", "counts by their mean"),
            ("a record", "counts by their mean"),
            ("a record", "Gaussian by its mean"),
            ("noisy reference", "Gaussian"),
            ("shifted proxy", "Logistic"),
            ("pooled rates", "Logistic"),
        )
    ),
]
SUMMED = [
    *product(("a quadratic", "a limit", "lopsided bars"), ("Gaussian", "Logistic")),
    ("replicates with a limit", "Poisson"),
    ("lopsided on both axes", "Gaussian"),
    ("a skewed truth", "Weibull"),
]
CONTROLS = {
    "a dropped Jacobian": Cell("Berkson", "NegBin", fault=dropped_jacobian),
    "an error variance a fifth too large": replace(LARGE, fault=wrong_variance),
}


def rank(cell: Cell, fits: int) -> Ranks:
    rng = generator(cell.design, cell.family, cell.sampler, cell.rows)
    ranks: dict[str, list[float]] = defaultdict(list)
    refused, samplers = 0, list[object]()
    while len(samplers) < fits:
        try:
            world = simulate(cell.design, cell.family, cell.rows, rng)
            if cell.fault:
                cell.fault(world)
            fit = quiet_fit(
                **world.arguments(),
                priors=world.priors,
                robust=cell.robust,
                sampler=cell.sampler,
                chains=1,
                draws=DRAWS,
                thin=THIN[cell.sampler],
                warmup=WARMUP.get(cell.sampler),
                seed=rng,
            )
        except fastme.InputError as refusal:
            if not is_by_chance(refusal) or refused > fits:
                raise
            refused += 1
            continue
        samplers.append(fit.info["sampler"])
        for name, value in world.truth.items():
            ranks[name].append((int(np.sum(fit.draws[name] < value)) + rng.random()) / (DRAWS + 1))
    return Ranks(cell, dict(ranks), refused, samplers.count("nuts"))


def p_value(ranks: Iterable[float]) -> float:
    """Neyman's smooth test of uniformity. It looks at bias, spread, skew and tails."""
    basis = np.polynomial.legendre.legvander(2 * np.fromiter(ranks, float) - 1, DEGREE)[:, 1:]
    statistic = len(basis) * basis.mean(axis=0) ** 2 @ (2 * np.arange(1, DEGREE + 1) + 1)
    return float(stats.chi2.sf(statistic, DEGREE))


def p_values(results: Iterable[Ranks], least_cells: int = 1) -> dict[str, float]:
    """For each parameter that enough of these cells have, with its ranks pooled over them."""
    pooled = defaultdict(list)
    for result in results:
        for name, ranks in result.of.items():
            pooled[name].append(ranks)
    return {name: p_value(chain(*of)) for name, of in pooled.items() if len(of) >= least_cells}


def margins(grid: list[Ranks]) -> dict[str, dict[str, float]]:
    """The tests of each design over all families, and of each family over all designs."""
    return {
        name: p_values((r for r in grid if name in (r.cell.design, r.cell.family)), len(FAMILIES))
        for name in (*DESIGNS, *FAMILIES)
    }


def section(fits: int, jobs: int) -> Section:
    results = each(partial(rank, fits=fits), [*GRID, *OTHERS, *CONTROLS.values()], jobs)
    cells, controls = results[: -len(CONTROLS)], results[-len(CONTROLS) :]
    tests: dict[object, dict[str, float]] = {r.cell: p_values([r]) for r in cells}
    tests |= margins(cells[: len(GRID)]).items()
    count = sum(map(len, tests.values()))

    def least(key: object) -> str:
        return f"{min(1, min(tests[key].values()) * len(tests[key])):.2g}"

    grid = [[d, *(least(Cell(d, f)) for f in FAMILIES), least(d)] for d in DESIGNS]
    grid.append(["all", *map(least, FAMILIES), "-"])
    others = [[c.design, c.family, c.rows, c.sampler, str(c.robust), least(c)] for c in OTHERS]
    overall = min(1, count * min(min(ps.values()) for ps in tests.values()))
    verdicts = [["fastme", f"{overall:.2g}", "uniform" if overall >= LEVEL else "rejected"]]
    misses = [
        f"The ranks of {name!r} in {key} aren't uniform: p = {p:.2g}."
        for key, ps in tests.items()
        for name, p in ps.items()
        if p * count < LEVEL
    ]
    for fault, result in zip(CONTROLS, controls, strict=True):
        p = min(1, count * min(p_values([result]).values()))
        verdicts.append([f"with {fault}", f"{p:.2g}", "uniform" if p >= LEVEL else "rejected"])
        misses += [f"The control with {fault} passed."] * (p >= LEVEL)
    total = fits * len(cells)
    facts = (
        f"{len(cells)} cells of {fits:,} fits make {count:,} tests. NUTS drew "
        f"{sum(r.by_nuts for r in cells) / total:.0%} of the fits, and "
        f"{sum(r.refused for r in cells):,} more data sets were refused."
    )
    tables = [
        table(["", "p, over all tests", "ranks"], verdicts),
        table(["design", *FAMILIES, "all"], grid),
        table(["design", "family", "rows", "sampler", "robust", "p"], others),
    ]
    return Section("\n\n".join([facts, *tables]), misses)


def summed_section(fits: int, jobs: int) -> Section:
    """Half as many fits, since each chooses its nodes. The last cell has a planted fault."""
    fits, control = max(fits // 2, 1), Cell("lopsided bars", "Gaussian", fault=reversed_bars)
    results = each(partial(rank, fits=fits), [*(Cell(*pair) for pair in SUMMED), control], jobs)
    tests = [p_values([result]) for result in results]
    count, rows, misses = sum(map(len, tests[:-1])), [], []
    for result, ps in zip(results, tests, strict=True):
        cell, is_uniform = result.cell, min(ps.values()) * count >= LEVEL
        design = cell.design + ", fitted the wrong way round" * bool(cell.fault)
        least = f"{min(1, min(ps.values()) * len(ps)):.2g}"
        rows.append([design, cell.family, least, "uniform" if is_uniform else "rejected"])
        misses += [f"The ranks of {design} are {rows[-1][-1]}."] * (is_uniform == bool(cell.fault))
    facts = f"{len(SUMMED)} cells of {fits:,} fits make {count} tests."
    return Section(f"{facts}\n\n{table(['design', 'family', 'p', 'ranks'], rows)}", misses)
