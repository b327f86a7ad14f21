"""The linear predictor at several values of one variable, against a reference value."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import chdtrc

from fastme.arguments import real_array, yes_or_no
from fastme.data.containers import Column
from fastme.data.evaluation import evaluate_on_new
from fastme.data.table import distinct
from fastme.exceptions import InputError, suggest
from fastme.model.dataset import Dataset
from fastme.results.summary import check_level, intervals
from fastme.results.view import View

COLUMNS = ["median", "lower", "upper", "naive", "naive_lower", "naive_upper"]
POINTS, MOST_POINTS = 25, 10_000
FEW_VALUES = 10  # of a number that counts as a factor
MOST_DRAWS = 40_000
BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class Section:
    """The formula's columns as one variable changes, averaged over the fitted rows."""

    dataset: Dataset
    variable: str

    @classmethod
    def of(cls, dataset: Dataset, variable: object) -> Section:
        if variable not in (choices := dataset.formula.covariates):
            raise InputError(
                f"The formula has no variable {variable!r}. {suggest(variable, choices)}"
            )
        assert dataset.columns.row_wise is not None
        dataset.columns.row_wise.check()
        return cls(dataset, str(variable))

    @property
    def values(self) -> Column:
        """On some of the rows. A noisy variable's are spread as its true values are."""
        return self.dataset.columns.sample[self.variable]

    @property
    def levels(self) -> list[Any] | None:
        if isinstance(self.values, pd.Categorical):
            return list(self.values.categories)
        found = distinct(self.values, FEW_VALUES)
        return None if found is None else found.tolist()

    @property
    def partners(self) -> list[str]:
        formula = self.dataset.formula
        terms = (formula.variables_in([term]) for term in formula.right)
        shared = (name for names in terms if self.variable in names for name in names)
        return [name for name in dict.fromkeys(shared) if name != self.variable]

    def quantiles(self, shares: Any) -> np.ndarray:
        return np.quantile(np.asarray(self.values), shares)

    def read(self, given: Any, what: str) -> Column:
        """Values of the variable, as the formula takes them."""
        values = self.values
        if isinstance(values, pd.Categorical):
            wanted = list(given) if np.ndim(given) else [given]
            if ((codes := values.categories.get_indexer(wanted)) < 0).any():
                raise InputError(
                    f"{what} has {wanted[codes.argmin()]!r}, which is no level of "
                    f"{self.variable!r}. Use one of {values.categories[:12].tolist()}."
                )
            return pd.Categorical.from_codes(codes, values.categories)
        found = np.atleast_1d(real_array(what, given)).astype(float)
        if found.ndim != 1 or not 0 < len(found) <= MOST_POINTS or not np.isfinite(found).all():
            raise InputError(
                f"{what} takes finite values of {self.variable!r}: one, or a list of up to "
                f"{MOST_POINTS:,}."
            )
        return found

    def columns(self, at: Column, fixed: Mapping[str, Column] | None = None) -> np.ndarray:
        """(value, column). Only the columns that involve the variable are sure to be means."""
        sample, fixed = self.dataset.columns.sample, fixed or {}
        count = len(self.values) if set(self.partners).difference(fixed) else 1
        step, parts = max(BLOCK_CELLS // (count * len(self.dataset.columns.names)), 1), []
        for start in range(0, len(at), step):
            size = len(at[start : start + step])
            rows = np.tile(np.arange(count), size)
            frame = {name: column[rows] for name, column in sample.items()}
            frame |= {name: value[0 * rows] for name, value in fixed.items()}
            frame[self.variable] = at[start + np.arange(size).repeat(count)]
            found = evaluate_on_new(self.dataset.columns.spec, frame, len(rows))[0]
            parts.append(found.reshape(len(found), size, count).mean(axis=2).T)
        if (wrong := ~np.isfinite(columns := np.vstack(parts)).all(axis=1)).any():
            raise InputError(
                f"The formula has no value at {self.variable} = {at[wrong][0]}. Choose others."
            )
        return columns


def curve(
    view: View, variable: object, at: Any, reference: Any, by: Any, level: float, exp: bool
) -> pd.DataFrame:
    check_level(level)
    section = Section.of(view.dataset, variable)
    if at is None:
        at = section.levels or np.linspace(
            section.quantiles(0.025), section.quantiles(0.975), POINTS
        )
    if reference is None:
        reference = section.levels[0] if section.levels else section.quantiles(0.5)
    at, reference = section.read(at, "at"), section.read(reference, "reference")
    if len(reference) != 1:
        raise InputError(f"reference takes one value of {variable!r}, not {len(reference)}.")

    def at_one(fixed: Mapping[str, Column]) -> pd.DataFrame:
        contrasts = section.columns(at, fixed) - section.columns(reference, fixed)
        index = pd.Index(np.asarray(at), name=section.variable)
        return pd.DataFrame(_summary(view, contrasts, level), index, COLUMNS)

    if by is None:
        table = at_one({})
    else:
        name, values = _read_by(section, by)
        tables = [at_one({name: values[[i]]}) for i in range(len(values))]
        table = pd.concat(tables, keys=list(values), names=[name])
    with np.errstate(over="ignore"):
        table = np.exp(table) if yes_or_no("exp", exp) else table
    table.attrs.update(reference=np.asarray(reference).tolist()[0], level=level)
    return table


def against_line(view: View, variable: str) -> float | None:
    """Wald's p for the curve's departure from a straight line, from the posterior's moments.

    None unless the formula can make that line, and more.
    """
    section = Section.of(view.dataset, variable)
    if isinstance(section.values, pd.Categorical):
        return None
    at = section.quantiles(np.linspace(0.001, 0.999, 2 * POINTS))
    columns = section.columns(at)
    columns = (columns - columns[0]) / view.model.column_scales
    line = (at - at[0]) / np.linalg.norm(at - at[0])
    axes, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    axes = axes[:, sizes > 1e-9 * sizes[0]]
    if axes.shape[1] < 2 or np.linalg.norm(axes.T @ line) < 1 - 1e-9:
        return None
    bends = np.linalg.svd(columns - np.outer(line, line @ columns))[2][: axes.shape[1] - 1]
    draws = bends * view.model.column_scales @ view.coefficient_draws(MOST_DRAWS)
    if draws.shape[1] <= 2 * len(draws):
        return None
    mean = draws.mean(axis=1)
    return float(chdtrc(len(mean), mean @ np.linalg.pinv(np.atleast_2d(np.cov(draws))) @ mean))


def _read_by(section: Section, by: Any) -> tuple[str, Column]:
    name, values = (
        next(iter(by.items())) if isinstance(by, Mapping) and len(by) == 1 else (by, None)
    )
    if not isinstance(name, str) or name == section.variable:
        raise InputError('by takes one other variable, as in by="sex" or by={"age": [50, 70]}.')
    other = Section.of(section.dataset, name)
    if values is None and (values := other.levels) is None:
        low, high = other.quantiles([0.25, 0.75])
        raise InputError(
            f"{name!r} has many values. Choose some: by={{{name!r}: [{low:.3g}, {high:.3g}]}}."
        )
    return name, other.read(values, "by")


def _summary(view: View, contrasts: np.ndarray, level: float) -> np.ndarray:
    draws, table = view.coefficient_draws(MOST_DRAWS), np.full((len(contrasts), 6), np.nan)
    step = max(BLOCK_CELLS // draws.shape[1], 1)
    for start in range(0, len(contrasts), step):
        values = contrasts[start : start + step] @ draws
        table[start : start + step, :3].T[:] = np.median(values, axis=1), *intervals(values, level)
    if naive := view.naive_coefficients():
        estimate, sd = contrasts @ naive[0], np.linalg.norm(contrasts @ naive[1], axis=1)
        reach = NormalDist().inv_cdf((1 + level) / 2) * sd
        table[:, 3:].T[:] = estimate, estimate - reach, estimate + reach
    return table
