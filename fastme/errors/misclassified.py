"""The refusals and warnings for a misclassified covariate."""

import math
from collections.abc import Iterator

import numpy as np

from fastme.data.measurement import Binary
from fastme.data.table import name_rows
from fastme.exceptions import InputError, RuledOutError
from fastme.model.dataset import Design
from fastme.numerics.evidence import VERY_CLEAR

# The true level whose chance of being recorded rightly each rate is.
RATES = {"sensitivity": 1, "specificity": 0}
UNEQUAL_RATES = 9.21  # the 1% point of chi-square on 2 degrees of freedom


def check_record(design: Design, binary: Binary) -> Iterator[str]:
    """Raise, or yield the warnings."""
    stated = binary.design
    is_validated = ~np.isnan(binary.truth) & ~np.isnan(binary.record)
    if not is_validated.any() and None in (stated.sensitivity, stated.specificity):
        raise InputError(
            f"The validation sample has no truth: no row has both {binary.name!r} and "
            f"{stated.proxy!r}. Fill it in where it is known, or give sensitivity= and "
            "specificity=."
        )
    for rate, level in RATES.items():
        if (value := stated.fixed(rate)) is not None:
            _check_fixed_rate(design, binary, rate, value)
        elif getattr(stated, rate) is None and not (binary.truth[is_validated] == level).any():
            yield (
                f"No validated row truly has {binary.name} = {binary.levels[level]}, so the {rate} "
                f"rests on its prior. Validate more rows, whatever their truth, or give {rate}=."
            )
    if stated.differential:
        _check_differential(design, binary, is_validated)
    elif design.y.is_binary and is_validated.any() and _has_unequal_rates(binary, design.y.values):
        yield (
            f"The validated rows contradict equal error rates of {stated.proxy!r} for cases and "
            "controls, which the fit assumes. Consider Misclassified(..., differential=True)."
        )


def _check_fixed_rate(design: Design, binary: Binary, rate: str, value: float) -> None:
    level = RATES[rate]
    is_wrong = (binary.truth == level) & (binary.record == 1 - level)
    if value == 1 and is_wrong.any():
        raise RuledOutError(
            f"A {rate} of 1 is ruled out by {name_rows(design.labels, is_wrong)}, where "
            f"{binary.design.proxy!r} is wrong. Leave it out, to have it learnt."
        )
    records = np.count_nonzero(~np.isnan(binary.record))
    share = np.count_nonzero(binary.record == level) / records
    if share - value > VERY_CLEAR * math.sqrt(value * (1 - value) / records):
        raise RuledOutError(
            f"{share:.1%} of the records of {binary.name!r} are {binary.levels[level]}, which a "
            f"{rate} of {value:g} rules out even if every row truly were. Check the {rate}, and "
            f"that {binary.levels[1]} is the positive level."
        )


def _check_differential(design: Design, binary: Binary, is_validated: np.ndarray) -> None:
    if not design.y.is_binary:
        raise InputError("differential=True is for a yes/no outcome. Leave it out for this family.")
    if len(np.unique(design.y.values[is_validated])) < 2:
        raise InputError(
            f"differential=True needs the truth of {binary.name!r} for some cases and some "
            "controls. Validate both groups, or leave it out."
        )


def _has_unequal_rates(binary: Binary, y: np.ndarray) -> bool:
    """A likelihood-ratio test of equal rates for cases and controls.

    It uses the unvalidated rows too, so choosing whom to validate by record and outcome is fine.
    """
    cells = 6 * y + 3 * binary.record + np.nan_to_num(binary.truth, nan=2)
    counts = np.bincount(cells[~np.isnan(cells)].astype(int), minlength=12).reshape(2, 2, 3) + 1e-9
    known, unknown = counts[..., :2], counts[..., 2:]  # (outcome, record, truth)

    def complete(p: np.ndarray) -> np.ndarray:
        return known + unknown * p / p.sum(axis=2, keepdims=True)

    def log_likelihood(p: np.ndarray) -> float:
        return np.sum(known * np.log(p)) + np.sum(unknown * np.log(p.sum(axis=2, keepdims=True)))

    free = equal = complete(known)
    evidence = math.inf
    for _ in range(5000):  # EM, under which the evidence only falls
        table = complete(equal)
        equal = table.sum(axis=0) * table.sum(axis=1, keepdims=True) / table.sum(axis=(0, 1))
        last, evidence = evidence, 2 * (log_likelihood(free) - log_likelihood(equal))
        if evidence < UNEQUAL_RATES or last - evidence < 1e-4:
            break
    return evidence > UNEQUAL_RATES
