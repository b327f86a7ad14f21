"""A discrete covariate that is sometimes recorded wrongly."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from fastme.arguments import is_rate
from fastme.data.levels import are_numbers, find_levels, is_ordered, own_levels, plain_yes
from fastme.data.measurement import Discrete, Measurement, read_levels
from fastme.data.table import Table, name_rows
from fastme.errors import base, rate_matrix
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
UNEQUAL_RATES = 0.01  # the size of the test of whether they differ
# The Dirichlet prior of a true level's records, in rows: those right, and all those wrong together.
RIGHT, WRONG = 3.0, 2.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Misclassified(base.ErrorDesign):
    """A covariate with 2 to 12 levels, whose record is sometimes wrong.

    Of two, the positive level is the label that plainly means yes ("exposed", "smoker", True);
    failing that, the later level of an ordered categorical, or the higher number. Numbers enter
    the formula as numbers: write C(b) for a factor.

    Parameters
    ----------
    sensitivity, specificity : float or frozen scipy.stats.beta
        For two levels. Without a proxy, both are needed, or else `rates`, and the variable's
        column holds the fallible record.
    rates : DataFrame, dict of dicts or nested list
        The chance of each record (columns, or inner keys) given each true level (rows), so each row
        sums to 1. Without labels, the levels must be numbers, in rising order, or those of an
        ordered categorical.
    proxy : str
        The column of fallible records, when the variable's own holds the truth on some rows.
        Rates that aren't given are learnt from those rows.
    differential : bool
        Give cases and controls unrelated rates. For a yes/no outcome. By default, where both were
        validated, the rates of two levels may differ but are drawn together. Those of more levels
        are the same, unless the validated rows contradict that.

    Examples
    --------
    >>> errors = {"smoker": Misclassified(sensitivity=0.9, specificity=0.95)}
    >>> errors = {"smoker": Misclassified(proxy="says_smoker", differential=True)}
    >>> errors = {"stage": Misclassified(rates=[[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0, 0.2, 0.8]])}
    """

    sensitivity: Any = None
    specificity: Any = None
    rates: Any = None
    proxy: str | None = None
    differential: bool = False

    def __post_init__(self) -> None:
        if not (self.proxy is None or isinstance(self.proxy, str)):
            raise InputError('Misclassified takes the name of one column as proxy="w".')
        rates = {"sensitivity": self.sensitivity, "specificity": self.specificity}
        if self.rates is not None:
            if self._has_rate or self.differential:
                raise InputError(
                    "rates= fixes every rate, for cases and controls alike. Leave it out, or else "
                    "sensitivity=, specificity= and differential=."
                )
            object.__setattr__(self, "rates", rate_matrix.read_matrix(self.rates))
        for name, rate in rates.items():
            if rate is None and self.proxy is None and self.rates is None:
                raise InputError(
                    f"Misclassified needs {name}=, or a matrix as rates=, or else proxy= with the "
                    "truth on some rows."
                )
            if not (rate is None or is_distribution(rate) or is_rate(rate)):
                raise InputError(
                    f"{name} must be above 0 and at most 1, or a scipy.stats.beta, not {rate!r}."
                )
        means = [r.mean() if is_distribution(r) else r for r in rates.values() if r is not None]
        if self.rates is not None:
            means = np.diag(self.rates).tolist()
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

    @property
    def _has_rate(self) -> bool:
        return self.sensitivity is not None or self.specificity is not None

    def reading_columns(self, names: base.Names) -> base.Names:
        if self.proxy in names:
            raise InputError(f"{self.proxy!r} can't be its own proxy. Name the record's column.")
        return (self.proxy, *names) if self.proxy else names

    def read(self, names: base.Names, table: Table, bars: base.Bars) -> Measurement:
        columns = self.reading_columns(names)
        levels = self._levels(names, table)
        has_order = are_numbers(levels) or is_ordered(table.column(*names))
        if self.sensitivity != self.specificity and plain_yes(levels) is None and not has_order:
            raise InputError(  # a wrong guess would swap the two rates
                f"It isn't clear whether {levels[0]!r} or {levels[1]!r} is the positive level of "
                f"{names[0]!r}, to which the sensitivity refers. Code it as 1 for positive and 0 "
                "otherwise."
            )
        if pd.isna(table.column(columns[0])).all():
            raise InputError(f"The proxy {self.proxy!r} is missing on every row. Fill it in.")
        found = [table.column(column) for column in columns]
        rates = None
        if self.rates is not None:
            rates = rate_matrix.in_order(self.rates, names[0], levels, found)
        is_factor = len(levels) > 2 and isinstance(table.column(*names), pd.Categorical)
        unread = np.empty(0)
        like = Discrete(names[0], levels, unread, unread, self.differential, is_factor, rates)
        return self._with_rows(like, table)

    def loosened(self, measurement: Measurement, outcome: Outcome) -> Measurement:
        variable = measurement.discrete
        assert variable
        validated = outcome.values[~np.isnan(variable.truth + variable.record)]
        is_learnt = self.rates is None and not all(
            isinstance(getattr(self, r), Real) for r in RATES
        )
        if not (outcome.is_yes_no and is_learnt and len(np.unique(validated)) == 2):
            return measurement
        if len(variable.levels) > 2 and not _has_unequal_rates(variable, outcome.values):
            return measurement
        return replace(measurement, discrete=replace(variable, by_outcome=True))

    def read_new(self, names: base.Names, table: Table, fitted: Measurement) -> Measurement:
        assert fitted.discrete
        table.optional.update(names if self.proxy else ())
        return self._with_rows(fitted.discrete, table)

    def check(self, name: str, seen: base.Observations) -> Iterator[str]:
        variable = seen.measurement.discrete
        assert variable
        is_validated = ~np.isnan(variable.truth) & ~np.isnan(variable.record)
        is_binary, is_learnt = len(variable.levels) == 2, self.rates is None
        if is_learnt and not is_validated.any() and None in (self.sensitivity, self.specificity):
            raise InputError(
                f"The validation sample has no truth: no row has both {name!r} and {self.proxy!r}. "
                "Fill it in where it is known, or give "
                f"{'sensitivity= and specificity=' if is_binary else 'rates='}."
            )
        if not is_learnt:
            rate_matrix.refuse_ruled_out(variable, seen.labels)
        kinds = RATES.items() if is_binary else (("rates", k) for k in range(len(variable.levels)))
        for rate, level in kinds if is_learnt else ():
            if isinstance(stated := getattr(self, rate), Real):
                self._check_fixed_rate(variable, rate, float(stated), seen.labels)
            elif stated is None and not (variable.truth[is_validated] == level).any():
                what = f"the {rate} rests on its" if is_binary else "its rates rest on their"
                yield (
                    f"No validated row truly has {name} = {variable.levels[level]}, so {what} "
                    f"prior. Validate more rows, whatever their truth, or give {rate}=."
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
                "controls, which the fit assumes. Consider Misclassified(..., differential=True)"
                f"{'' if is_learnt else ', without rates='}."
            )

    def add_parameters(self, name: str, scope: base.Scope) -> base.ErrorLaw:
        def rate(kind: str, given: str) -> Value:
            stated, label = getattr(self, kind), f"{kind}({name}{given})"
            if isinstance(stated, Real):
                return float(stated)
            default = UNIFORM if stated is None else read_prior(label, "proportion", stated)
            return scope.parameters.proportion(label, default, start=0.8).value

        variable = scope.seen.measurement.discrete
        assert variable
        if variable.rates is not None:
            return base.ErrorLaw(chances=[variable.rates.tolist()])
        if len(variable.levels) > 2:
            each = GROUPS if variable.by_outcome else [""]
            return base.ErrorLaw(chances=[_learnt(scope.parameters, variable, g) for g in each])
        groups = GROUPS if self.differential else [""]
        rates = [[rate(kind, given) for kind in RATES] for given in groups]
        if variable.by_outcome and not self.differential:
            pairs = zip(RATES, rates[0], strict=True)
            apart = [_apart(scope.parameters, f"{kind}({name}", rate) for kind, rate in pairs]
            rates = [list(of_group) for of_group in zip(*apart, strict=True)]
        return base.ErrorLaw(chances=[[[no, 1 - no], [1 - yes, yes]] for yes, no in rates])

    def findings(self, name: str, draws: Mapping[str, np.ndarray]) -> Iterator[str]:
        is_apart = any(
            n.startswith(f"rate({name}: ") and n.endswith(f"{GROUPS[1]})") for n in draws
        )
        if is_apart and not self.differential:
            yield f"The validated cases and controls have {name} recorded differently."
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
        levels = variable.levels
        if variable.rates is not None:
            right = zip(np.diag(variable.rates), levels, strict=True)
            rates = "by the stated rates, it is right for "
            rates += ", ".join(f"{100 * chance:.3g}% of {level}" for chance, level in right)
        elif self._has_rate:
            rates = " and ".join(f"{rate} {_in_words(getattr(self, rate))}" for rate in RATES)
        else:
            rates = f"{' and '.join(RATES) if len(levels) == 2 else 'rates'} learnt from the data"
        is_apart = self.differential or len(levels) > 2
        groups = ", separately for cases and controls" if is_apart else ""
        groups = groups if variable.by_outcome else ", whatever the outcome"
        last = f"Positive means {levels[1]}"
        if len(levels) > 2:
            last = f"Its levels are {', '.join(map(str, levels))}"
        return f"{name} is sometimes wrong: {rates}{groups}. {last}."

    def sweep(self, request: base.SweepRequest) -> base.Sweep:
        if len(self._levels(request.names, request.used)) > 2:
            raise InputError(
                f"{request.variable!r} has more than two levels, so no one number gives the size "
                "of its error. Call fit with each Misclassified(rates=...) that is plausible."
            )
        why = f"{request.variable!r} is Misclassified: sweep sensitivity= or specificity=."
        request.require(*RATES, why=why)
        usual = {}
        if self.rates is not None:
            variable = self.read(request.names, request.used, request.bars).discrete
            assert variable and variable.rates is not None
            usual = {rate: float(variable.rates[k, k]) for rate, k in RATES.items()}
        return base.Sweep(lambda size: replace(self, rates=None, **usual | {request.kind: size}))  # type: ignore[arg-type]

    def _levels(self, names: base.Names, table: Table) -> list[Any]:
        columns, most = self.reading_columns(names), rate_matrix.MOST_LEVELS
        found, where = [table.column(c) for c in columns], " and ".join(map(repr, columns))
        levels = find_levels(found, most + 1)
        if len(levels) == 2:
            return levels
        if len(levels) < 2 or self._has_rate:
            more = " For more levels, give rates= in place of sensitivity= and specificity=."
            raise InputError(
                f"Misclassified needs the same two values in {where}, but found {levels[:most]}. "
                f"Recode them, with NaN for a gap.{more * (len(levels) > 2)}"
            )
        each = [own_levels(column, most + 1) for column in found]
        if max(map(len, each)) > most:
            raise rate_matrix.too_many_levels(repr(columns[len(each[0]) <= most]))
        if self.rates is None and all(each) and set(each[0]) != set(each[1]):
            raise InputError(  # a stray code or spelling would pass for a level
                f"To learn its rates, Misclassified needs the same levels in {where}, but found "
                f"{each[0]} and {each[1]}. Recode them, with NaN for a gap; merge a rare level "
                "with another; or give rates=."
            )
        # The first level is the formula's reference, so the variable's own column has the say.
        whole = [c for c, own in zip(found, each, strict=True) if len(own) == len(levels)][::-1]
        return find_levels([*sorted(whole, key=is_ordered, reverse=True), *found], most)

    def _with_rows(self, like: Discrete, table: Table) -> Measurement:
        name, levels = like.name, like.levels
        truth = read_levels(table, name, levels) if self.proxy else np.full(len(table), np.nan)
        record = read_levels(table, self.proxy or name, levels)
        return Measurement(discrete=replace(like, truth=truth, record=record))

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


def _learnt(parameters: Parameters, variable: Discrete, given: str) -> list[list[Value]]:
    """[truth][record], with a Dirichlet prior on each true level's chances."""
    levels, count = variable.levels, len(variable.levels)
    wrong, chances = WRONG / (count - 1), []
    for truth, level in enumerate(levels):
        order = [truth, *(k for k in range(count) if k != truth)]
        prior = np.where(np.arange(count) == truth, RIGHT, wrong)
        seen = [np.count_nonzero(variable.record[variable.truth == truth] == k) for k in order]
        start = (seen + prior[order]).tolist()
        logs = parameters.log_weights(count, wrong, RIGHT - wrong, start)
        chances.append([exp(logs[order.index(k)]) for k in range(count)])
        words = (
            f"Dirichlet({', '.join(f'{size:.6g}' for size in prior)}) over the records of {level}"
        )
        for record, chance in zip(levels, chances[-1], strict=True):
            name = f"rate({variable.name}: {level} -> {record}{given})"
            if parameters.has_prior(name):
                raise InputError(
                    f"{name!r} can't have a prior of its own, as a true level's rates sum to 1. "
                    "Remove it from priors; to fix the rates, give rates=."
                )
            parameters.derived.append((name, chance))
            parameters.joint[name] = words
    return chances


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
    k = len(variable.levels)
    cells = (k * y + variable.record) * (k + 1) + np.nan_to_num(variable.truth, nan=k)
    counts = np.bincount(cells[~np.isnan(cells)].astype(int), minlength=2 * k * (k + 1))
    table = counts.reshape(2, k, k + 1) + 1e-9
    known, unknown = table[..., :k], table[..., k:]  # (outcome, record, truth)
    # A mistake that is never made has no rate to differ, and counting it would blunt the test.
    dof = max(np.count_nonzero(known.sum(axis=0) > 0.5) - k, 2)
    threshold = chdtri(dof, UNEQUAL_RATES)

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
        if evidence < threshold or last - evidence < 1e-4:
            break
    return bool(evidence > threshold)
