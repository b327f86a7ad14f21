"""What goes on the horizontal axis: its measurements, their bars, and which are only limits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastme.data.expansion import SAMPLE_ROWS
from fastme.exceptions import InputError, suggest
from fastme.likelihood.compiled import slots_at
from fastme.model.dataset import Dataset
from fastme.model.model import Model
from fastme.model.rough import rough_exposure
from fastme.numerics.rows import some_rows
from fastme.results.curve_panels import spline_columns
from fastme.results.curves import Section
from fastme.results.view import View


@dataclass(frozen=True)
class Covariate:
    """Arrays have a value for each row, in the variable's own units."""

    name: str
    x: np.ndarray  # as measured, with NaN for a row that isn't drawn
    true_x: np.ndarray  # on the truth's scale, which a proxy needn't share
    bars: np.ndarray  # (minus and plus, row)
    sides: np.ndarray  # 1 if the value is only known to be below x, -1 if above
    column: int | None = None  # if it is one of the formula's columns, and no variable
    proxy: str | None = None
    levels: tuple[str, ...] = ()  # the names of x = 0, 1 and so on, if it is misclassified
    is_log: bool = False
    is_sampled: bool = False  # the fit has kept x on only some rows

    @classmethod
    def without_bars(cls, name: str, x: np.ndarray, **fields: Any) -> Covariate:
        bars, sides = np.broadcast_to(0.0, (2, len(x))), np.zeros(len(x), np.int8)
        return cls(name, x, fields.pop("true_x", x), bars, sides, **fields)

    @cached_property
    def to_truth(self) -> tuple[float, float] | None:
        """For a proxy in other units, the shift and ratio that spread it as the truth is."""
        if self.proxy is None:
            return None
        x, truth = self.x[~np.isnan(self.x)], self.true_x
        ratio, apart = truth.std() / x.std(), abs(truth.mean() - x.mean()) / x.std()
        return None if 0.5 < ratio < 2 and apart < 1 else (truth.mean() - ratio * x.mean(), ratio)

    def place(self, measured: Any) -> np.ndarray:
        """On the axis."""
        shift, ratio = self.to_truth or (0, 1)
        return shift + ratio * measured

    def measured(self, place: Any) -> np.ndarray:
        shift, ratio = self.to_truth or (0, 1)
        return (place - shift) / ratio


def variables_of(dataset: Dataset) -> list[str]:
    """The choices: noisy covariates, exact numbers, and exact columns that mean something alone."""
    splines = spline_columns(dataset)
    columns = [name for name in exact_columns(dataset) if name not in splines]
    return list(dict.fromkeys(dataset.measurement.names + _exact_numbers(dataset) + columns))


def exact_columns(dataset: Dataset) -> list[str]:
    """The formula's columns that involve no noisy covariate, the intercept aside."""
    columns = dataset.columns
    others = ((j, name) for j, name in enumerate(columns.names) if j != columns.intercept)
    return [name for j, name in others if not columns.is_noisy(j)]


def covariate_of(view: View, name: str | None, filled: list[np.ndarray]) -> Covariate:
    """`filled` is from `filled_readings`."""
    dataset = view.dataset
    columns, measurement = dataset.columns, dataset.measurement
    if not (choices := variables_of(dataset)):
        raise InputError("The formula has no covariate to draw the outcome against.")
    if (name := choices[0] if name is None else name) not in choices:
        raise InputError(f"Can't draw the outcome against {name!r}. {suggest(name, choices)}")
    for k, latent in enumerate(measurement.latents):
        if latent.name == name:
            return _noisy(view, k, filled[k])
    if (discrete := measurement.discrete) and discrete.name == name:
        levels, best = tuple(map(str, discrete.levels)), np.nan_to_num(discrete.best())
        return Covariate.without_bars(name, discrete.record, true_x=best, levels=levels)
    if name in columns.names:
        j = columns.names.index(name)
        column = None if name in _exact_numbers(dataset) else j
        return Covariate.without_bars(name, columns.base[j, 0], column=column)
    x, rows = np.full(dataset.rows, np.nan), sampled_rows(dataset)
    x[rows] = columns.sample[name]
    return Covariate.without_bars(name, x, is_sampled=len(rows) < len(x))


def sampled_rows(dataset: Dataset) -> np.ndarray:
    """Those of `Columns.sample`."""
    return some_rows(dataset.rows, SAMPLE_ROWS)


def filled_readings(model: Model) -> list[np.ndarray]:
    """Each latent's mean reading or assigned value, with a plausible value in each gap."""
    dataset, filled = model.dataset, []
    for latent in dataset.measurement.classical:
        values = latent.mean_reading
        if np.isnan(values).any():
            z = [dataset.measurement.as_recorded(column) for column in model.basis.columns(dataset)]
            guess = latent.centre + latent.scale * rough_exposure(dataset, latent, z).filled
            values = np.where(np.isnan(values), guess, values)
        filled.append(values)
    return filled + [latent.naive for latent in dataset.measurement.assigned]


def _exact_numbers(dataset: Dataset) -> list[str]:
    found = [
        name
        for name, values in dataset.columns.sample.items()
        if name not in dataset.measurement.names and not isinstance(values, pd.Categorical)
    ]
    try:
        return [Section.of(dataset, name).variable for name in found]
    except InputError:  # some term depends on the other rows, so only columns can be moved
        return []


def _noisy(view: View, k: int, filled: np.ndarray) -> Covariate:
    latent = view.dataset.measurement.latents[k]
    x, bars, sides = latent.unlogged(latent.naive), latent.bars, np.zeros(len(filled), np.int8)
    if bars is None:
        sd = _error_sd(view, k) * (latent.proxy is None)  # the reference's error isn't a proxy's
        bars = np.abs(latent.unlogged(latent.naive + np.array([-sd, sd])) - x)
    if latent.sides is not None:  # a mean of readings is a limit if any of them is
        below, above = (latent.sides > 0).any(axis=0), (latent.sides < 0).any(axis=0)
        x, sides[below], sides[above] = np.where(below & above, np.nan, x), 1, -1
    bars, true_x = bars * (sides == 0), latent.unlogged(filled)
    return Covariate(latent.name, x, true_x, bars, sides, proxy=latent.proxy, is_log=latent.is_log)


def _error_sd(view: View, k: int) -> np.ndarray:
    """Of the value that is drawn: for several readings, of their mean."""
    model, x = view.model, view.dataset.measurement.latents[k]
    first = sum(len(other.columns) for other in view.dataset.measurement.latents[:k])
    cell = int(model.cells.shares.argmax())
    slot = model.slots.error(cell)[first, first] if x.columns else model.slots.zero
    fitted = np.sqrt(slots_at(model.layout.program, view.posterior().points, slot, 1)).mean()
    variance = (x.scale * fitted) ** 2 + view.dataset.measurement.covariance(x.name)
    return np.sqrt(variance / np.maximum(x.counts, 1))
