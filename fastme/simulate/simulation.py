"""What every generator starts from, and returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import fastme
from fastme.arguments import whole_number
from fastme.exceptions import InputError
from fastme.sampling.settings import Seed, generators
lazy from fastme.results.fit import Fit

MAX_ROWS = 10**8


@dataclass(frozen=True, eq=False)
class Simulation:
    """A sample, and all that `fastme.fit` needs to fit it.

    Attributes
    ----------
    data : DataFrame
        What an analyst would see.
    truth : dict
        The parameters that made it, by the names that a fit gives them.
    errors, formula, family
        The arguments of `fastme.fit` that describe it.
    true_values : DataFrame
        The noisy covariates, without their error.
    correlation : float or None
        For `contaminated`, the correlation of its paper's equations 2 and 3.
    true_curve : callable or None
        From true values of x to what x adds to the linear predictor. The papers' designs have none.
    """

    data: pd.DataFrame
    truth: dict[str, float]
    errors: dict[Any, Any]
    formula: str
    family: Any
    true_values: pd.DataFrame
    correlation: float | None = None
    true_curve: Callable[[Any], Any] | None = None

    def fit(self, **options: Any) -> Fit:
        """Call `fastme.fit` on the sample. `options` add to its arguments, or replace them."""
        model = {"formula": self.formula, "family": self.family, "errors": self.errors}
        return fastme.fit(data=self.data, **model | options)


def start(n: int, seed: Seed) -> tuple[int, np.random.Generator]:
    if (n := whole_number("n", n, 1)) > MAX_ROWS:
        raise InputError(f"n is {n:,}; the limit is {MAX_ROWS:,} rows.")
    # A fit given the same seed draws from the first few streams; don't reuse one of them.
    return n, generators(seed, 1)[0].spawn(1)[0]
