"""A yes/no covariate that is sometimes recorded wrongly."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import is_rate
from fastme.data.levels import are_numbers, is_ordered, plain_yes, two_levels
from fastme.data.measurement import Discrete, Measurement, read_levels
from fastme.data.table import Table, name_rows
from fastme.errors import base
from fastme.exceptions import InputError, RuledOutError
from fastme.families import Outcome
from fastme.numerics.evidence import VERY_CLEAR
from fastme.parameters.priors import Prior, is_distribution, read_prior
from fastme.parameters.tape import Value, exp, log
from fastme.parameters.transforms import UNIFORM, Parameters

# The true level whose chance of being recorded rightly each rate is.
RATES = {"sensitivity": 1, "specificity": 0}
GROUPS = (" | controls", " | cases")
DIFFERENCE = Prior("t", scale=0.7, shapes=(4.0,))  # between their rates, in log odds
UNEQUAL_RATES = 9.21  # the 1% point of chi-square on 2 degrees of freedom


@dataclass(frozen=True, eq=False, kw_only=True)
class Misclassified(base.ErrorDesign):
    """A two-valued covariate that is sometimes wrong.

    The positive level is the label that plainly means yes ("exposed", "smoker", True); failing
    that, the later level of an ordered categorical, or the higher number.

    Parameters
    ----------
    sensitivity, specificity : float or frozen scipy.stats.beta
        Without a proxy, both are needed, and the variable's column holds the fallible record.
    proxy : str
        The column of fallible records, when the variable's own holds the truth on some rows.
        Rates that aren't given are learnt from those rows.
    differential : bool
        Give cases and controls unrelated rates. For a yes/no outcome. By default, where both were
        validated, their rates may differ but are drawn together.

    Examples
    --------
    >>> errors = {"smoker": Misclassified(sensitivity=0.9, specificity=0.95)}
    >>> errors = {"smoker": Misclassified(proxy="says_smoker", differential=True)}
    """

    sensitivity: Any = None
    specificity: Any = None
    proxy: str | None = None
    differential: bool = False

    def __post_init__(self) -> None:
        if not (self.proxy is None or isinstance(self.proxy, str)):
            raise InputError('Misclassified takes the name of one column as proxy="w".')
        rates = {"sensitivity": self.sensitivity, "specificity": self.specificity}
        for name, rate in rates.items():
            if rate is None and self.proxy is None:
                raise InputError(
                    f"Misclassified needs {name}=, or else proxy= with the truth on some rows."
                )
            if not (rate is None or is_distribution(rate) or is_rate(rate)):
                raise InputError(
                    f"{name} must be above 0 and at most 1, or a scipy.stats.beta, not {rate!r}."
                )
        means = [r.mean() if is_distribution(r) else r for r in rates.values() if r is not None]
        if len(means) == 2 and sum(means) <= 1:
            raise InputError(
                "Sensitivity plus specificity must be above 1, or the record is no better than "
                "a coin toss. Check the rates, and which level is the positive one."
            )
        if self.differential and self.proxy is None:
            raise InputError(
                "differential=True needs proxy=, and rows with the truth among both cases and "
                "controls, to tell their rates apart."
            )

    def reading_columns(self, names: base.Names) -> base.Names:
        if self.proxy in names:
            raise InputError(f"{self.proxy!r} can't be its own proxy. Name the record's column.")
        return (self.proxy, *names) if self.proxy else names

    def read(self, names: base.Names, table: Table, bars: base.Bars) -> Measurement:
        columns = self.reading_columns(names)
        if len(levels := two_levels(map(table.column, columns))) != 2:
            raise InputError(
                f"Misclassified needs the same two values in {' and '.join(map(repr, columns))}, "
                f"but found {levels}. Recode them, with NaN for a gap."
            )
        has_order = are_numbers(levels) or is_ordered(table.column(*names))
        if self.sensitivity != self.specificity and plain_yes(levels) is None and not has_order:
            raise InputError(  # a wrong guess would swap the two rates
                f"It isn't clear whether {levels[0]!r} or {levels[1]!r} is the positive level of "
                f"{names[0]!r}, to which the sensitivity refers. Code it as 1 for positive and 0 "
                "otherwise."
            )
        if pd.isna(table.column(columns[0])).all():
            raise InputError(f"The proxy {self.proxy!r} is missing on every row. Fill it in.")
        return self._with_levels(names[0], table, levels, self.differential)

    def loosened(self, measurement: Measurement, outcome: Outcome) -> Measurement:
        variable = measurement.discrete
        assert variable
        validated = outcome.values[~np.isnan(variable.truth + variable.record)]
        is_learnt = not all(isinstance(getattr(self, rate), Real) for rate in RATES)
        if not (outcome.is_yes_no and is_learnt and len(np.unique(validated)) == 2):
            return measurement
        return replace(measurement, discrete=replace(variable, by_outcome=True))

    def read_new(self, names: base.Names, table: Table, fitted: Measurement) -> Measurement:
        assert fitted.discrete
        table.optional.update(names if self.proxy else ())
        return self._with_levels(
            names[0], table, fitted.discrete.levels, fitted.discrete.by_outcome
        )

    def check(self, name: str, seen: base.Observations) -> Iterator[str]:
        variable = seen.measurement.discrete
        assert variable
        is_validated = ~np.isnan(variable.truth) & ~np.isnan(variable.record)
        if not is_validated.any() and None in (self.sensitivity, self.specificity):
            raise InputError(
                f"The validation sample has no truth: no row has both {name!r} and {self.proxy!r}. "
                "Fill it in where it is known, or give sensitivity= and specificity=."
            )
        for rate, level in RATES.items():
            if isinstance(stated := getattr(self, rate), Real):
                self._check_fixed_rate(variable, rate, float(stated), seen.labels)
            elif stated is None and not (variable.truth[is_validated] == level).any():
                yield (
                    f"No validated row truly has {name} = {variable.levels[level]}, so the {rate} "
                    f"rests on its prior. Validate more rows, whatever their truth, or give "
                    f"{rate}=."
                )
        y, is_yes_no = seen.outcome.values, seen.outcome.is_yes_no
        if self.differential and not is_yes_no:
            raise InputError(
                "differential=True is for a yes/no outcome. Leave it out for this family."
            )
        if self.differential and len(np.unique(y[is_validated])) < 2:
            raise InputError(
                f"differential=True needs the truth of {name!r} for some cases and some controls. "
                "Validate both groups, or leave it out."
            )
        is_testable = is_yes_no and is_validated.any() and not variable.by_outcome
        if is_testable and _has_unequal_rates(variable, y):
            yield (
                f"The validated rows contradict equal error rates of {self.proxy!r} for cases and "
                "controls, which the fit assumes. Consider Misclassified(..., differential=True)."
            )

    def add_parameters(self, name: str, scope: base.Scope) -> base.ErrorLaw:
        def rate(kind: str, given: str) -> Value:
            stated, label = getattr(self, kind), f"{kind}({name}{given})"
            if isinstance(stated, Real):
                return float(stated)
            default = UNIFORM if stated is None else read_prior(label, "proportion", stated)
            return scope.parameters.proportion(label, default, start=0.8).value

        groups = GROUPS if self.differential else [""]
        rates = [[rate(kind, given) for kind in RATES] for given in groups]
        variable = scope.seen.measurement.discrete
        if variable and variable.by_outcome and not self.differential:
            pairs = zip(RATES, rates[0], strict=True)
            apart = [_apart(scope.parameters, f"{kind}({name}", rate) for kind, rate in pairs]
            rates = [list(of_group) for of_group in zip(*apart, strict=True)]
        return base.ErrorLaw(chances=[[[no, 1 - no], [1 - yes, yes]] for yes, no in rates])

    def findings(self, name: str, draws: Mapping[str, np.ndarray]) -> Iterator[str]:
        learnt = [kind for kind in RATES if f"{kind}({name} | cases)" in draws]
        if learnt and not self.differential:
            yield f"Cases and controls may have {name} recorded differently."
            for kind in learnt:
                controls, cases = (draws[f"{kind}({name}{given})"] for given in GROUPS)
                if base.is_clear(cases - controls):
                    rates = f"{cases.mean():.2f} in cases, and {controls.mean():.2f} in controls"
                    yield f"Its {kind} is {rates}."

    def describe(self, name: str, measurement: Measurement) -> str:
        variable = measurement.discrete
        assert variable
        if self.proxy:
            known = base.rows_in_words(np.count_nonzero(~np.isnan(variable.truth)))
            name = f"{name} is known on {known}, and its proxy {self.proxy}"
        rates = " and ".join(f"{rate} {_in_words(getattr(self, rate))}" for rate in RATES)
        if self.sensitivity is None and self.specificity is None:
            rates = "sensitivity and specificity learnt from the data"
        groups = ", separately for cases and controls" if self.differential else ""
        groups = groups if variable.by_outcome else ", whatever the outcome"
        return f"{name} is sometimes wrong: {rates}{groups}. Positive means {variable.levels[1]}."

    def sweep(self, request: base.SweepRequest) -> base.Sweep:
        why = f"{request.variable!r} is Misclassified: sweep sensitivity= or specificity=."
        request.require(*RATES, why=why)
        return base.Sweep(lambda size: replace(self, **{request.kind: size}))  # type: ignore[arg-type]

    def _with_levels(
        self, name: str, table: Table, levels: list[Any], by_outcome: bool
    ) -> Measurement:
        truth = read_levels(table, name, levels) if self.proxy else np.full(len(table), np.nan)
        record = read_levels(table, self.proxy or name, levels)
        return Measurement(discrete=Discrete(name, levels, truth, record, by_outcome))

    def _check_fixed_rate(
        self, variable: Discrete, rate: str, value: float, rows: pd.Index
    ) -> None:
        level = RATES[rate]
        is_wrong = (variable.truth == level) & (variable.record == 1 - level)
        if value == 1 and is_wrong.any():
            raise RuledOutError(
                f"A {rate} of 1 is ruled out by {name_rows(rows, is_wrong)}, where {self.proxy!r} "
                "is wrong. Leave it out, to have it learnt."
            )
        records = np.count_nonzero(~np.isnan(variable.record))
        share = np.count_nonzero(variable.record == level) / records
        if share - value > VERY_CLEAR * math.sqrt(value * (1 - value) / records):
            raise RuledOutError(
                f"{share:.1%} of the records of {variable.name!r} are {variable.levels[level]}, "
                f"which a {rate} of {value:g} rules out even if every row truly were. Check the "
                f"{rate}, and that {variable.levels[1]} is the positive level."
            )


def _apart(parameters: Parameters, label: str, typical: Value) -> tuple[Value, Value]:
    """The rates of controls and of cases, whose log odds lie on either side of the typical."""
    if isinstance(typical, float):
        return typical, typical
    names = [f"{label}{given})" for given in GROUPS]
    words = "above the controls' by {} in log odds"
    own = parameters.departure(names[1], "proportion", DIFFERENCE, default_words=words)
    ratio = exp(own.value / 2)
    controls, cases = (typical / (typical + (1 - typical) * r) for r in (ratio, 1 / ratio))
    own.move(cases, log(cases * (1 - cases)))
    parameters.derived.append((names[0], controls))
    return controls, cases


def _in_words(rate: Any) -> str:
    if rate is None:
        return "learnt from the data"
    return f"about {rate.mean():.3g}" if is_distribution(rate) else f"{rate:g}"


def _has_unequal_rates(variable: Discrete, y: np.ndarray) -> bool:
    """A likelihood-ratio test of equal rates for cases and controls.

    It uses the unvalidated rows too, so choosing whom to validate by record and outcome is fine.
    """
    cells = 6 * y + 3 * variable.record + np.nan_to_num(variable.truth, nan=2)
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
