"""The inside of a fitted regression, as its printout, its plots and comparisons see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastme.arguments import whole_number
from fastme.exceptions import InputError
from fastme.families.counts import TOTAL
from fastme.model.builder import build_model
from fastme.model.dataset import Dataset, without_errors
from fastme.model.model import Model
from fastme.results.blocks import Posterior
from fastme.results.clustered import posterior_of
from fastme.sampling.mode import find_mode


@dataclass(frozen=True)
class View:
    model: Model
    draws: dict[str, np.ndarray]
    points: np.ndarray  # (coordinate, chain, draw), with one in `every` of the draws
    exact_points: np.ndarray  # the same before any widening, which leave-one-out must reweight
    every: int
    given_priors: dict[str, Any]

    @property
    def dataset(self) -> Dataset:
        return self.model.dataset

    def posterior(self, draws: int | None = None) -> Posterior:
        whole = posterior_of(self.model, self.points.reshape(len(self.points), -1))
        return whole if draws is None else whole.thinned(whole_number("draws", draws, 1))

    def exact_posterior(self) -> Posterior:
        return posterior_of(self.model, self.exact_points.reshape(len(self.points), -1))

    @property
    def contrast(self) -> dict[str, tuple[float, float]]:
        """The naive estimates, if the fit has errors to ignore."""
        return self.naive if self.dataset.errors else {}

    @cached_property
    def naive(self) -> dict[str, tuple[float, float]]:
        """The mode and sd of each outcome parameter with the errors ignored, if that can be had."""
        return {n: (value, float(np.linalg.norm(axes))) for n, (value, axes) in self._naive.items()}

    def naive_coefficients(self) -> tuple[np.ndarray, np.ndarray] | None:
        """For each of the formula's columns: that mode, and its row of a root of the covariance."""
        if not self._naive:
            return None
        none = 0.0, 0 * next(iter(self._naive.values()))[1]
        values, axes = zip(
            *(self._naive.get(n, none) for n in self.dataset.columns.names), strict=True
        )
        return np.array(values), np.array(axes)

    def coefficient_draws(self, most: int) -> np.ndarray:
        """(column, draw), for about that many. A Cox model's intercept, which has none, is 0."""
        any_draws = self.draws[self.model.names[0]]
        step, kept = -(-any_draws.size // most), self.model.coefficients
        found = (self.draws[n] if n in kept else 0 * any_draws for n in self.dataset.columns.names)
        return np.array([draws[:, ::step].reshape(-1) for draws in found])

    @cached_property
    def _naive(self) -> dict[str, tuple[float, np.ndarray]]:
        names = {*self.model.coefficients, *self.model.family_parameters}
        names -= {TOTAL}  # no error, no blur
        priors = {name: prior for name, prior in self.given_priors.items() if name in names}
        try:
            plain = build_model(without_errors(self.dataset), priors)
        except InputError:  # a proxy that is also a covariate, say, or too few measured rows
            return {}
        values, changes = plain.linearised(find_mode(plain.density(), plain.start, tolerance=1e-4))
        return {name: (float(values[j]), changes[j]) for j, name in enumerate(plain.names)}
