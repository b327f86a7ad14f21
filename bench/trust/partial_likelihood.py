"""Cox fits with no errors, against Efron's partial likelihood as statsmodels computes it."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from statsmodels.duration.hazard_regression import PHReg
from timing import table

import fastme
from trust.running import Section, each, generator, quiet_fit

MOST_GAP = 0.2  # standard errors
EVENTS = 15, 30, 100, 500, 5000
GRID = np.linspace(0, 1, 20_001)
BASELINES: dict[str, Callable[[np.ndarray], np.ndarray]] = {  # cumulative hazards
    "steep": lambda t: np.expm1(8 * t) / 400,
    "bathtub": lambda t: 0.7 * t**0.3 + 5 * t**8,
    "spiked": lambda t: 0.5 * t + 1.2 / (1 + np.exp(-(t - 0.5) / 0.005)),
}

Cell = tuple[str, bool, int]  # a baseline, whether rows enter late, and the events


def data_set(cell: Cell, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """As many rows as it takes to reach that number of events. x goes with the time of entry."""
    baseline, is_late, events = cell
    cumulative = BASELINES[baseline](GRID)
    z, own, noise = rng.normal(size=(3, 10 * events))
    entry = rng.uniform(0, 0.6, len(z)) * is_late
    x = own + 2 * entry + 0.3 * z
    reached = np.interp(entry, GRID, cumulative) + rng.exponential(np.exp(-0.7 * x + 0.4 * z))
    time, end = np.interp(reached, cumulative, GRID), np.minimum(entry + 0.4 + np.abs(noise), 0.999)
    data = {"t": np.minimum(time, end), "event": time < end, "entry": entry, "x": x, "z": z}
    rows = np.searchsorted(np.cumsum(data["event"]), events) + 1
    return {name: column[:rows] for name, column in data.items()}


def compare(cell: Cell, sets: int) -> tuple[float, float]:
    """The mean size of the gap in x's slope, in Efron's standard errors; and the ratio of sds."""
    rng, found = generator("cox", *cell), []
    for _ in range(max(sets * min(cell[2], 500) // cell[2], 2)):
        data = data_set(cell, rng)
        columns, entry = np.column_stack([data["x"], data["z"]]), data["entry"] if cell[1] else None
        efron = PHReg(data["t"], columns, 1 * data["event"], entry=entry, ties="efron").fit()
        family = fastme.Cox("event", "entry")
        draws = quiet_fit(formula="t ~ x + z", data=data, family=family, seed=rng).draws["x"]
        found.append(np.array([abs(draws.mean() - efron.params[0]), draws.std()]) / efron.bse[0])
    gap, ratio = np.mean(found, axis=0)
    return float(gap), float(ratio)


def section(fits: int, jobs: int) -> Section:
    cells = list(product(BASELINES, (False, True), EVENTS))
    found = dict(zip(cells, each(partial(compare, sets=fits // 20), cells, jobs), strict=True))
    rows = [
        [
            name + ", late entry" * is_late,
            *("{:.2f} ({:.2f})".format(*found[name, is_late, n]) for n in EVENTS),
        ]
        for name, is_late in product(BASELINES, (False, True))
    ]
    misses = [
        f"Cox is {gap:.2f} SE from Efron in {cell}."
        for cell, (gap, _) in found.items()
        if gap > MOST_GAP
    ]
    return Section(table(["baseline", *(f"{n:,} events" for n in EVENTS)], rows), misses)
