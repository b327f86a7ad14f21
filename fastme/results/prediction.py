"""Means, intervals, survival curves and simulated outcomes for new rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import real_array
from fastme.data.units import convert, unit_of
from fastme.exceptions import InputError
from fastme.families.links import TIMES
from fastme.families.predictive import CommonNoise, Noise
from fastme.likelihood.layout import CELLS
from fastme.model.dataset import Dataset
from fastme.model.model import Model
from fastme.model.new_rows import NewRows
from fastme.results.blocks import Block, Posterior
from fastme.results.summary import check_level, intervals
from fastme.sampling.settings import Seed, generators

OF_THE_MEAN = ["mean", "sd", "lower", "upper"]
IN_EACH_TAIL = 100  # simulated outcomes beyond each end of an interval
FEWEST_OUTCOMES, MOST_OUTCOMES = 4000, 200_000
MOST_CELLS = 250_000_000  # in a result: 2 GB


def predict(posterior: Posterior, new: NewRows, level: float) -> pd.DataFrame:
    check_level(level)
    model = posterior.model
    wanted = min(max(round(2 * IN_EACH_TAIL / (1 - level)), FEWEST_OUTCOMES), MOST_OUTCOMES)
    repeats = math.ceil(wanted / posterior.size)
    beyond = int(repeats * posterior.size * (1 - level) / 2)
    table = np.empty((new.dataset.rows, 6))
    for block in posterior.predicted(new):
        means = block.mix(model.dataset.family.mean(block.eta, model.dataset.y))
        table[block.rows, :4] = _summary(means, level)
        for part in block.parts(max(2 * CELLS // wanted, 1)):
            outcomes = np.sort(_draw(model, part, repeats, CommonNoise()))
            table[part.rows, 4:] = outcomes[:, [beyond, -1 - beyond]]
    columns = [*OF_THE_MEAN, "outcome_lower", "outcome_upper"]
    return pd.DataFrame(table, new.dataset.labels, columns)


def check_survival(dataset: Dataset) -> None:
    if (family := dataset.family).support is not TIMES:
        raise InputError(
            f"Survival curves need a Weibull or Cox fit, and this is a {family.name} one. Use "
            "predict."
        )


def survival(posterior: Posterior, new: NewRows, times: Any, level: float) -> pd.DataFrame:
    check_level(level)
    family, outcome = posterior.model.dataset.family, posterior.model.dataset.y
    times, labels = _read_times(times, posterior.model.dataset), new.dataset.labels.to_flat_index()
    _check_size(4 * len(times) * len(labels), f"{len(times):,} times", len(labels))
    table = np.empty((len(labels), len(times), 4))
    for block in posterior.predicted(new):
        for j, time in enumerate(times):
            chances = block.mix(family.survival(np.array([[time]]), block.eta, outcome))
            table[block.rows, j] = _summary(np.minimum(chances, 1), level)
    index = pd.MultiIndex.from_product([labels, times], names=[labels.name or "row", "time"])
    return pd.DataFrame(table.reshape(-1, 4), index, OF_THE_MEAN)


def simulate(posterior: Posterior, new: NewRows, count: int, seed: Seed) -> np.ndarray:
    """(count, row) outcomes. If the posterior has fewer draws, they are used again."""
    _check_size(count * new.dataset.rows, f"{count:,} draws", new.dataset.rows)
    noise, repeats = Noise(generators(seed, 1)[0]), math.ceil(count / posterior.size)
    outcomes = np.empty((new.dataset.rows, count))
    for block in posterior.predicted(new, noise):
        outcomes[block.rows] = _draw(posterior.model, block, repeats, noise)[:, :count]
    return outcomes.T


def _draw(model: Model, block: Block, repeats: int, noise: Noise) -> np.ndarray:
    """Choose one term for each outcome, and let the family draw from it."""
    eta = block.eta
    mu, s2, own = (np.tile(values, repeats) for values in (eta.mu[0], eta.s2[0], eta.own))
    if len(eta.mu) > 1:
        chosen = np.broadcast_to(noise.uniform(mu.shape), mu.shape).reshape(len(mu), repeats, -1)
        before, terms = np.zeros((len(mu), 1, chosen.shape[2])), np.zeros(chosen.shape, np.int16)
        for weights in block.weights[:-1]:
            before += weights[:, None]
            terms += chosen > before
        mu, s2 = (
            np.take_along_axis(of.swapaxes(0, 1), terms, 1).reshape(mu.shape)
            for of in (eta.mu, eta.s2)
        )
    eta = replace(eta, mu=mu, s2=s2, own=own)
    return np.asarray(model.dataset.family.draw(eta, model.dataset.y, noise), dtype=float)


def _summary(values: np.ndarray, level: float) -> np.ndarray:
    return np.column_stack([values.mean(axis=1), values.std(axis=1), *intervals(values, level)])


def _read_times(given: Any, fitted: Dataset) -> np.ndarray:
    wanted = "times must be a number, 0 or more, or a list of them, in the outcome's unit"
    times = np.atleast_1d(real_array(f"{wanted}. It", given))
    if times.ndim != 1 or not len(times):
        raise InputError(f"{wanted}; its shape is {times.shape}.")
    if (wrong := ~(np.isfinite(times) & (times >= 0))).any():
        raise InputError(f"{wanted}; it has {times[wrong][0]:g}.")
    return convert(times, unit_of(given), fitted.units.get(fitted.y.name), "times")


def _check_size(cells: int, what: str, rows: int) -> None:
    if cells > MOST_CELLS:
        raise InputError(
            f"{what} for {rows:,} rows need {8 * cells / 1e9:,.1f} GB, and the limit is "
            f"{8 * MOST_CELLS / 1e9:g} GB. Ask for fewer, or pass the rows in parts."
        )
