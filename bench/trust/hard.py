"""Fits of the hard posteriors as stated, against the stored long runs on the reference."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from timing import table

from fastme.sampling.convergence import mixing
from trust.hard_cases import CASES, arguments_of
from trust.long_run import QUANTILES, long_run
from trust.running import Section, each, quiet_fit

LONG_RUNS = Path(__file__).with_name("long_runs.json")
LONG_RUN_SIZE = 12_000
LONGER = {"correlation 0.999, both noisy": 40_000}  # a funnel, whose weights are uneven
MOST_ERRORS = 4.5  # standard errors; a normal passes that once in 150,000
SEEDS = 3


@dataclass(frozen=True)
class Comparison:
    """Each figure is the worst over the parameters."""

    sampler: str
    effective_size: float
    mean_gap: float  # in posterior sds
    errors: float  # the gap in a mean, or in the share below a quantile, over its standard error
    warnings: list[str]


def compare(case: str, seed: int = 0) -> Comparison:
    stored = json.loads(LONG_RUNS.read_text(encoding="utf-8"))[case]
    fit = quiet_fit(**arguments_of(case), seed=seed)
    if fit.priors != stored["priors"]:
        raise ValueError(f"The priors of {case!r} have changed: run calibration.py long-runs.")
    draws = np.array([fit.draws[name] for name in stored["summaries"]])
    summaries = np.array(list(stored["summaries"].values()))
    return Comparison(
        fit.info["sampler"],
        mixing(draws).ess.min(),
        np.max(np.abs(draws.mean(axis=(1, 2)) - summaries[:, 1]) / summaries[:, 0]),
        errors_apart(draws, summaries),
        fit.info["warnings"],
    )


def errors_apart(draws: np.ndarray, summaries: np.ndarray) -> float:
    """Of (parameter, chain, draw) values, and a long run's row of summaries for each."""
    sd, mean, mean_error, *rest = summaries.T
    gap = np.abs(draws.mean(axis=(1, 2)) - mean)
    errors = [gap / np.hypot(mean_error, sd / np.sqrt(mixing(draws).ess))]
    for share, quantile, error in zip(QUANTILES, rest[::2], rest[1::2], strict=True):
        below = 1.0 * (draws < quantile[:, None, None])
        with np.errstate(divide="ignore"):
            own = np.sqrt(share * (1 - share) / mixing(below).ess)
        own[np.isinf(own)] = 0  # a tail that was never visited gets no allowance
        errors.append(np.abs(below.mean(axis=(1, 2)) - share) / np.hypot(error, own))
    return float(np.max(errors))


def _long_run(case: str) -> dict[str, Any]:
    return long_run(case, LONGER.get(case, LONG_RUN_SIZE))


def store_long_runs(jobs: int) -> None:
    runs = dict(zip(CASES, each(_long_run, CASES, jobs), strict=True))
    text = re.sub(r"\[\s+[^]]*]", lambda m: " ".join(m[0].split()), json.dumps(runs, indent=1))
    LONG_RUNS.write_text(text + "\n", encoding="utf-8")


def _compare_seeds(case: str) -> list[Comparison]:
    return [compare(case, seed) for seed in range(SEEDS)]


def section(fits: int, jobs: int) -> Section:
    """`fits` plays no part: each case is fitted with a few seeds, and the worst is shown."""
    stored, rows, misses = json.loads(LONG_RUNS.read_text(encoding="utf-8")), [], []
    for case, found in zip(CASES, each(_compare_seeds, CASES, jobs), strict=True):
        errors, warnings = max(c.errors for c in found), [w for c in found for w in c.warnings]
        rows.append(
            [
                case,
                ", ".join(sorted({c.sampler for c in found})),
                f"{min(c.effective_size for c in found):,.0f}",
                f"{stored[case]['effective size']:,}",
                f"{max(c.mean_gap for c in found):.3f}",
                f"{errors:.1f}",
                len(warnings),
            ]
        )
        misses += [f"{case} is {errors:.1f} standard errors off."] * int(errors > MOST_ERRORS)
        misses += [f"{case} warned: {warning}" for warning in warnings]
    header = [
        "posterior",
        "sampler",
        "ESS",
        "long run's ESS",
        "gap, sds",
        "gap, errors",
        "warnings",
    ]
    return Section(table(header, rows), misses)
