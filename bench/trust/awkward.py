"""How default fits do on data that break the model. Calibration, which draws from it, can't see."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from timing import table

import fastme
from trust.awkward_cases import CASES, Case, Rng
from trust.running import Section, each, quiet_fit
from trust.varied_cases import HOSTILE, VARIED

DRAWS = 500
LEAST_COVERED, LEAST_MEAN = 0.85, 0.92
WIDEST = 1.6  # the posterior sd, over the spread of the estimates
EVERY_CASE = CASES | VARIED | HOSTILE


@dataclass(frozen=True)
class Score:
    """Each array has an entry for each coefficient, the case's own first."""

    truth: np.ndarray
    mean: np.ndarray  # of the posterior medians
    spread: np.ndarray  # their sd over data sets
    sd: np.ndarray  # the median posterior sd
    coverage: np.ndarray
    warned: float
    refused: float
    may_refuse: bool

    @property
    def is_refused(self) -> bool:
        return self.may_refuse and self.refused >= 0.9

    def holds(self, may_be_wide: bool = False) -> bool:
        """Covers, without hiding behind a refusal or a needlessly wide interval."""
        is_tight = may_be_wide or (self.sd <= WIDEST * self.spread).all()
        covers = (self.coverage >= LEAST_COVERED).all() and self.refused <= 0.05
        return bool(self.is_refused or (covers and is_tight))


def score(name: str, sets: int, **settings: Any) -> Score:
    rows, warned = [], []
    for k in range(sets):
        case = EVERY_CASE[name](np.random.default_rng([0, k]))
        truth = {case.name: case.truth} | case.others
        options = {"draws": DRAWS, "seed": k} | case.options | settings
        try:
            fit = quiet_fit(formula=case.formula, data=case.data, **options)
        except fastme.InputError:
            continue
        draws = np.array([fit.draws[name].ravel() for name in truth])
        rows.append([*np.quantile(draws, [0.025, 0.5, 0.975], axis=1), draws.std(axis=1)])
        warned.append(bool(fit.info["warnings"]))
    values = np.array(list(truth.values()), float)
    low, median, high, sd = np.swapaxes(rows or np.full((1, 4, len(truth)), np.nan), 0, 1)
    covered = ((low <= values) & (values <= high)).mean(axis=0)
    summary = median.mean(axis=0), median.std(axis=0), np.median(sd, axis=0), covered
    return Score(values, *summary, sum(warned) / sets, 1 - len(rows) / sets, case.may_refuse)


def section(fits: int, jobs: int) -> Section:
    return _section(CASES, max(fits // 10, 2), jobs)


def varied_section(fits: int, jobs: int) -> Section:
    parts = [_section(cases, max(fits // 10, 2), jobs) for cases in (VARIED, HOSTILE)]
    return Section("\n\n".join(p.text for p in parts), [m for p in parts for m in p.misses])


def _section(cases: Mapping[str, Callable[[Rng], Case]], sets: int, jobs: int) -> Section:
    scores = dict(zip(cases, each(partial(score, sets=sets), cases, jobs), strict=True))
    has_others = any(len(s.truth) > 1 for s in scores.values())
    rows, misses = [], []
    for name, s in scores.items():
        holds = s.holds(may_be_wide=name.startswith("underdispersed"))
        figures = [
            f"{s.mean[0]:.2f}",
            f"{s.spread[0]:.2g}",
            f"{s.sd[0]:.2g}",
            f"{s.coverage[0]:.0%}",
        ]
        figures += [f"{s.coverage[1:].min():.0%}"] if has_others else []
        verdict = "fails" if not holds else f"refuses {s.refused:.0%}" if s.is_refused else "holds"
        figures = ["-"] * len(figures) if s.is_refused else figures
        rows.append([name, f"{s.truth[0]:g}", *figures, f"{s.warned:.0%}", verdict])
        misses += [f"{name} fails: {s}"] * (not holds)
    fitted = [s for s in scores.values() if not s.is_refused]
    mean = np.concatenate([s.coverage for s in fitted]).mean()
    misses += [f"The mean coverage is {mean:.1%}."] * bool(mean < LEAST_MEAN)
    header = ["case", "truth", "mean", "spread", "sd", "covered", *["others"] * has_others]
    words = f"The mean coverage of {len(fitted)} cases is {mean:.1%}, over {sets} data sets each."
    return Section(f"{table([*header, 'warned', ''], rows)}\n\n{words}", misses)
