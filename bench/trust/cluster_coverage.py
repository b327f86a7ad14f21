"""How often the default's interval for a noisy slope covers, with random effects."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

import fastme
from fastme.simulate import Simulation, clusters, longitudinal
from trust.by_row import Part, Row
from trust.coverage import SLOPE, TARGET, covers, naive_covers
from trust.outcomes import is_by_chance
from trust.running import generator, quiet_fit

RELIABILITY = 0.7
CHAINS, DRAWS = 2, 500
SIZES = {5: 40, 30: 10, 500: 4}  # the rows in each, by the number of sites
EFFECTS = {"sd 0": {"cluster_sd": 0}, "sd 1": {}, "skewed": {"skewed": True}}
CELLS: dict[str, Callable[..., Simulation]] = {
    f"{family}, {n} sites, {effects}": partial(
        clusters, n, size=size, family=family, **EFFECTS[effects]
    )
    for family, kinds in (("gaussian", EFFECTS), ("logistic", ["sd 1"]))
    for (n, size), effects in product(SIZES.items(), kinds)
} | {
    "gaussian, 30 subjects": partial(longitudinal, 30),
    "gaussian, 200 subjects, error bars": partial(longitudinal, 200, readings=1),
    "gaussian, 200 subjects, slopes": partial(longitudinal, 200, time_sd=1, interaction=0.5),
    "logistic, 100 subjects": partial(longitudinal, 100, family="logistic"),
}


def judge(name: str, number: int) -> tuple[float, ...] | None:
    """One data set: covered, the estimate's error, covered naively, and warned. None if refused."""
    rng = generator("cluster coverage", name, number)
    study = CELLS[name](slope=SLOPE, reliability=RELIABILITY, seed=rng)
    model = {"formula": study.formula, "family": study.family, "errors": study.errors}
    try:
        fit = quiet_fit(data=study.data, **model, chains=CHAINS, draws=DRAWS, seed=rng)
    except fastme.InputError as refusal:
        if not is_by_chance(refusal):
            raise
        return None
    naive = naive_covers(fit, SLOPE) if "x" in fit._view.naive else np.nan
    return covers(fit, SLOPE), fit.draws["x"].mean() - SLOPE, naive, bool(fit.info["warnings"])


def cover(name: str, fits: int) -> Row:
    found = [figures for number in range(fits) if (figures := judge(name, number))]
    hits, errors, naive, warned = np.reshape(found, (-1, 4)).T
    covered, naive = hits.sum() / fits, naive[~np.isnan(naive)]  # a refusal counts as a miss
    row = [
        f"{fits:,}",
        f"{covered:.1%}",
        f"{errors.mean():+.3f} ({errors.std() / np.sqrt(len(errors)):.3f})" if found else "-",
        f"{naive.mean():.1%}" if len(naive) else "-",
        f"{warned.sum() / fits:.1%}",
        str(fits - len(found)),
    ]
    is_missed = not TARGET[0] <= covered <= TARGET[1]
    return row, [f"Coverage in {name!r} is {covered:.1%}."] * is_missed


PART = Part(
    ["cell", "data sets", "covered", "bias (se)", "naive", "warned", "refused"], list(CELLS), cover
)
