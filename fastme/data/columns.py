"""The formula's columns as functions of the latent variables.

Most are base + the sum of slope * latent. The others are a product of two latents, or a curve.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fastme.data.containers import Column
from fastme.data.curves import Curve
from fastme.data.row_wise import RowWise

Pair = tuple[int, int]  # a column and a latent
Slopes = dict[Pair, np.ndarray]
Products = dict[tuple[int, int, int], float]  # a column and two latents, to what multiplies them


@dataclass(frozen=True)
class Columns:
    """Arrays are (version, row): with a discrete noisy covariate, one for each true level."""

    names: list[str]
    intercept: int | None
    base: np.ndarray  # (column, version, row)
    slopes: Slopes  # per unit of the inner latent, or of a curve's function; 0-d if the same always
    spec: Any = None  # formulaic's, with the state of its transforms
    levels: Mapping[str, pd.Index] = field(default_factory=dict)  # of each factor
    splitters: tuple[Pair, ...] = ()  # slopes that step between the levels of a factor
    split_by: Mapping[str, np.ndarray] = field(default_factory=dict)  # those factors' values
    row_wise: RowWise | None = None
    curve: Curve | None = None
    products: Products = field(default_factory=dict)
    sample: Mapping[str, Column] = field(default_factory=dict)  # every variable, on some rows

    def is_noisy(self, j: int) -> bool:
        return not is_same_in_all(self.base[j]) or any(column == j for column, _ in self.slopes)

    def is_curved(self, j: int) -> bool:
        return self.curve is not None and j in self.curve.columns

    def at(self, latents: list[np.ndarray], within: bool = False) -> np.ndarray:
        """The columns at the given inner values of the latents. For `within`, see `Curve.at`."""
        values = self.base.copy()
        for (j, k), slope in self.slopes.items():
            if not self.is_curved(j):
                values[j] += slope * latents[k]
        for (j, k, other), size in self.products.items():
            values[j] += size * latents[k] * latents[other]
        if curve := self.curve:
            for rows, functions in curve.at(latents[curve.latent], within):
                for j, function in zip(curve.columns, functions, strict=True):
                    partner = self.slopes[j, curve.latent]
                    with np.errstate(invalid="ignore"):
                        values[j, :, rows] = function * (
                            partner[:, rows] if partner.ndim else partner
                        )
        return values

    def functions_of_curve(self) -> tuple[list[int], np.ndarray]:
        """The columns of the curved latent, straight ones too; and each one's typical values."""
        assert self.curve
        curve, x, products = self.curve, self.curve.variable, {key[0] for key in self.products}
        found = dict(zip(curve.columns, curve.functions(curve.typical), strict=True))
        line = x.logged(curve.typical) / x.scale
        own = [j for j, k in self.slopes if k == curve.latent and j not in products]
        return own, np.array([found.get(j, line) for j in own])


def is_same_in_all(versions: np.ndarray) -> bool:
    """Whether (version, row) values are the same at every true level."""
    return all(np.array_equal(versions[0], other) for other in versions[1:])
