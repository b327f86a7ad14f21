"""What a family does on the Python side: check the outcome, name its parameters, and predict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fastme.data.containers import Column
from fastme.data.table import Table
from fastme.exceptions import InputError
from fastme.families.predictive import Eta, Noise
from fastme.parameters.tape import Value
from fastme.parameters.transforms import Parameter, Parameters


@dataclass(frozen=True)
class Observed:
    """The outcome as the user gave it."""

    name: str
    values: Column
    table: Table
    offset: np.ndarray  # centred; 0-d if there is none
    error_variance: np.ndarray  # 0-d if the same for all rows

    def numbers(self) -> np.ndarray:
        if isinstance(self.values, np.ndarray):
            return self.values
        return self.table.numbers(self.name)

    def require(self, holds: np.ndarray, rule: str) -> None:
        if not holds.all():
            raise InputError(
                f"The outcome {self.name!r} is {self.numbers()[~holds][0]:g} at "
                f"{self.table.where(~holds)}, but {rule}. Correct it, or choose another family."
            )


@dataclass(frozen=True)
class Outcome:
    """The outcome as the kernel reads it. In the data's units, eta is centre + scale * eta."""

    name: str
    values: np.ndarray  # in the data's units
    columns: np.ndarray  # (column, row)
    kernels: tuple[str, ...]  # compiled families
    words: str  # what the outcome is, for the printout
    constant: np.ndarray | float = 0.0  # what the kernel leaves out of each row's log likelihood
    kernel_of_row: np.ndarray | None = None
    level: float = 0.0  # a rough inner eta for the average row
    centre: float = 0.0
    scale: float = 1.0
    constants: np.ndarray = field(default_factory=lambda: np.empty(0))
    time_unit: float = 1.0
    context: np.ndarray | None = None  # see `Family.read_context`
    censoring: np.ndarray | None = None  # 1 where the outcome is below `values`, -1 where above

    @property
    def is_binary(self) -> bool:
        return self.kernels == ("bernoulli",)

    def take(self, rows: np.ndarray | slice) -> "Outcome":
        per_row = ("values", "columns", "constant", "kernel_of_row", "context", "censoring")
        fields = {name: getattr(self, name) for name in per_row}
        return replace(self, **{k: v[..., rows] for k, v in fields.items() if np.ndim(v)})


class Family:
    """How the outcome depends on the linear predictor, eta."""

    name: ClassVar[str]
    title: ClassVar[str]
    ratio: ClassVar[str | None] = None  # what exp(coefficient) is called
    has_baseline: ClassVar[bool] = False  # its own parameters take the intercept's place
    is_linear: ClassVar[bool] = False  # y is eta plus normal noise, and can have an error bar
    is_discrete: ClassVar[bool] = False  # y is a whole number
    # How noise in eta shows when it is ignored: it adds to a latent variance and so flattens
    # every coefficient, or it raises the mean.
    latent_variance: ClassVar[float | None] = None
    noise_raises_mean: ClassVar[bool] = False

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, besides the outcome."""
        return tuple(value for value in vars(self).values() if isinstance(value, str))

    @property
    def droppable_columns(self) -> tuple[str, ...]:
        """Those in which a gap leaves the row out."""
        return self.columns

    @property
    def exposure_columns(self) -> tuple[str, ...]:
        """Those of its columns that say something of the true covariates, which depend on them."""
        return ()

    def needs_error_bar(self, table: Table) -> np.ndarray:
        return np.ones(len(table), bool)

    def read(self, observed: Observed) -> Outcome:
        raise NotImplementedError

    def add_parameters(
        self, table: Parameters, outcome: Outcome, fit: "RoughFit"
    ) -> list[Parameter]:
        return []

    def kernel_parameters(self, own: list[Parameter], outcome: Outcome) -> list[Value]:
        """What the compiled family finds in `own`."""
        return [parameter.value for parameter in own]

    def intercept_shift(self, own: Sequence[Any] | np.ndarray, outcome: Outcome) -> Any:
        """What the inner intercept lacks of the user's, beyond the centring of columns.

        `own` has the `kernel_parameters`, or draws of them.
        """
        return 0.0

    def without_errors(self) -> "Family":
        """The family of an analysis that ignores the errors."""
        return self

    def read_context(self, table: Table, outcome: Outcome) -> np.ndarray:
        """What a prediction needs of a row besides its covariates: trials, or an entry time."""
        return np.zeros(len(table))

    # These three work in the data's units; `outcome` is the fit's, and gives the scaling.

    def mean(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        """The outcome's mean, over its own noise and that of eta."""
        raise NotImplementedError

    def draw(self, eta: Eta, outcome: Outcome, noise: Noise) -> np.ndarray:
        """An uncensored outcome for each row and draw."""
        raise NotImplementedError

    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        """The chance of an outcome of at most y, which is (row, 1)."""
        raise NotImplementedError


@dataclass(frozen=True)
class RoughFit:
    """Least squares on the measured values, on the inner scale."""

    residual_sd: float = 1.0
    spread: float = 1.0  # of the outcome around the centre of the default priors


def check_names(family: Family, **columns: object) -> None:
    for argument, value in columns.items():
        if value is not None and not isinstance(value, str):
            raise InputError(
                f"{type(family).__name__}({argument}=...) takes the name of a column, not a "
                f"{type(value).__name__}. Add it to the data first."
            )


def log_factorial(counts: np.ndarray) -> np.ndarray:
    codes, values = pd.factorize(counts)
    return np.array([math.lgamma(value + 1) for value in values])[codes]


def one_level(name: str, value: object) -> InputError:
    return InputError(
        f"The outcome {name!r} is {value} on every row used, so there is nothing to explain. "
        "Check the column, and any filter on the rows."
    )
