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
        whole = Posterior(self.model, self.points.reshape(len(self.points), -1))
        return whole if draws is None else whole.thinned(whole_number("draws", draws, 1))

    def exact_posterior(self) -> Posterior:
        return Posterior(self.model, self.exact_points.reshape(len(self.points), -1))

    @property
    def contrast(self) -> dict[str, tuple[float, float]]:
        """The naive estimates, if the fit has errors to ignore."""
        return self.naive if self.dataset.errors else {}

    @cached_property
    def naive(self) -> dict[str, tuple[float, float]]:
        """The mode and sd of each outcome parameter with the errors ignored, if that can be had."""
        names = {*self.model.coefficients, *self.model.family_parameters}
        names -= {TOTAL}  # no error, no blur
        priors = {name: prior for name, prior in self.given_priors.items() if name in names}
        try:
            plain = build_model(without_errors(self.dataset), priors)
        except InputError:  # a proxy that is also a covariate, say, or too few measured rows
            return {}
        values, changes = plain.linearised(find_mode(plain.density(), plain.start, tolerance=1e-4))
        sds = np.linalg.norm(changes, axis=1)
        return {n: (float(values[j]), float(sds[j])) for j, n in enumerate(plain.names)}
