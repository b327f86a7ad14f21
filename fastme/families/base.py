"""What a family does on the Python side: check the outcome, name its parameters, and predict."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fastme.data.table import Table
from fastme.exceptions import InputError
from fastme.families.links import Link, Support
from fastme.families.outcome import Blur, Observed, Outcome
from fastme.families.predictive import Eta, Noise
from fastme.parameters.tape import Value
from fastme.parameters.transforms import Parameter, Parameters


@dataclass(frozen=True)
class Spread:
    """What a cell of rows adds to the family's own parameters."""

    factor: Value = 1.0  # on its variance
    blur: Value = 0.0


@dataclass(frozen=True)
class RoughFit:
    """Least squares on the measured values, on the inner scale."""

    residual_sd: float = 1.0
    spread: float = 1.0  # of the outcome around the centre of the default priors
    level_stretch: float = 1.0  # on the prior of a baseline, as on that of an intercept
    covariates: Sequence[np.ndarray] = ()  # ones, the exact columns, and the mean readings


@dataclass(frozen=True)
class Setting:
    """The rest of the model, as far as it bears on the form of the outcome's likelihood."""

    robust: bool
    is_noisy: bool  # some covariate is
    is_misclassified: bool
    is_summed: bool  # some covariate is, over nodes
    # Whether the rows' measurements were taken whatever the outcome, as its mean alone requires.
    has_mean: Callable[[], bool]
    offset: np.ndarray  # centred; 0-d if there is none
    # (column, row): the formula's, but for the intercept, standardised, at the measured values.
    columns: Callable[[], np.ndarray]
    names: Sequence[str]  # of those


@dataclass(frozen=True)
class FirstFit:
    """A provisional outcome's model at its mode, under the default priors."""

    own: np.ndarray  # the values of `Family.kernel_parameters`
    coefficients: int  # how many
    # Each row's log density, less its normaliser, were the outcome the one given.
    log_joint: Callable[[Outcome], np.ndarray]
    # Each row's eta given its measurements: a mixture of normals, and their weights.
    predictor: Callable[[], tuple[Eta, np.ndarray]]
    # Given whether to count the variance within each of those normals, or only that between them.
    blur: Callable[[bool], Blur]


@dataclass(frozen=True)
class Rival:
    """A model of the same outcome that assumes less, and whose slopes should agree."""

    family: Family
    outcome: Outcome
    tolerance: float  # in the rival's posterior sds
    warning: str  # to format with `name`, `own` and `other`: a slope, and the two estimates


class Family(ABC):
    """How the outcome depends on the linear predictor, eta. It is a frozen dataclass of options."""

    name: ClassVar[str]
    title: ClassVar[str]
    link: ClassVar[Link]
    support: ClassVar[Support]
    has_baseline: ClassVar[bool] = False  # its own parameters take the intercept's place
    overdispersed: ClassVar[type[Family] | None] = None  # the same, with 1 / dispersion as `own`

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

    @property
    def entry_column(self) -> str | None:
        """The time at which each row begins, which puts a subject's rows in order."""
        return None

    @property
    def strata_columns(self) -> tuple[str, ...]:
        """Those whose levels have a baseline each."""
        return ()

    def read_related(self, table: Table, outcome: Outcome) -> dict[str, np.ndarray]:
        """The `exposure_columns` of fitted or new rows, as named regressors."""
        return {name: table.numbers(name).copy() for name in self.exposure_columns}

    def needs_error_bar(self, table: Table) -> np.ndarray:
        return np.ones(len(table), bool)

    @abstractmethod
    def read(self, observed: Observed) -> Outcome:
        """Refuse values outside the support, and lay out copies of the rest for the kernel."""

    def prepare(self, outcome: Outcome, setting: Setting) -> Outcome:
        """What `read` gave, in the form that the likelihood takes beside these covariates."""
        return outcome

    def settle(self, outcome: Outcome, first: FirstFit) -> Outcome:
        """Fix the constants of a provisional outcome. It must keep its number of parameters."""
        return outcome

    def rival(self, outcome: Outcome) -> Rival | None:
        """From the outcome as it was read."""
        return None

    def findings(self, outcome: Outcome, draws: Mapping[str, np.ndarray]) -> Iterable[str]:
        """Sentences for the printout, on what was allowed for and found."""
        return ()

    def rough_target(
        self, outcome: Outcome, offset: np.ndarray | float, error_variance: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """What to regress on the columns for a start, and how far below `level` it is centred."""
        return np.broadcast_to(0.0, len(outcome.values)), 0.0

    def check(
        self, outcome: Outcome, fit: RoughFit, is_exact: np.ndarray, labels: pd.Index
    ) -> Iterable[str]:
        """Raise, or give warnings. `is_exact` marks the rows with no error on any variable."""
        return ()

    def add_parameters(
        self, parameters: Parameters, outcome: Outcome, fit: RoughFit
    ) -> list[Parameter]:
        """Its own. With the identity link, the first is the sd around eta."""
        return []

    def has_free_spread(self, outcome: Outcome) -> bool:
        """Whether its first parameter sets the outcome's variance, which may differ by cell."""
        return False

    def kernel_parameters(
        self, own: list[Parameter], outcome: Outcome, spread: Spread
    ) -> list[Value]:
        """What the compiled family finds in `own`."""
        return [parameter.value for parameter in own]

    def parameters_given_truth(
        self, own: list[Parameter], outcome: Outcome, spread: Spread
    ) -> list[Value]:
        """The same for the kernels of `given_truth`, and for predictions."""
        return self.kernel_parameters(own, outcome, replace(spread, blur=0.0))

    def derived(
        self, own: list[Parameter], outcome: Outcome, spread: Spread
    ) -> Iterable[tuple[str, Value]]:
        """What to report beside its parameters, in the data's units."""
        return ()

    def given_truth(self, outcome: Outcome) -> Outcome:
        """The outcome as it depends on the true covariates, which says what they may have been."""
        return replace(outcome, by_mean=None)

    def fixed_scatter(self) -> bool:
        """Whether the user has stated all of a normal outcome's variance."""
        return False

    def intercept_shift(self, own: Sequence[Any] | np.ndarray, outcome: Outcome) -> Any:
        """What the inner intercept lacks of the user's, beyond the centring of columns.

        `own` has the `kernel_parameters`, or draws of them.
        """
        return 0.0

    def without_errors(self) -> Family:
        """The family of an analysis that ignores the errors."""
        return self

    def without_bars(self, outcome: Outcome) -> Outcome:
        """The outcome of that analysis."""
        return outcome

    def read_context(self, table: Table, outcome: Outcome) -> np.ndarray:
        """What a prediction needs of a row besides its covariates: trials, or an entry time."""
        return np.zeros(len(table))

    def with_values(self, outcome: Outcome, y: np.ndarray) -> Outcome:
        """For a yes/no outcome: the same, had it been y."""
        return replace(outcome, values=y, columns=y[None])

    def events(self, outcome: Outcome, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's events, and the trials or exposure that they are out of, to plot by groups."""
        return outcome.values, np.ones(len(eta)) if outcome.context is None else outcome.context

    # These work in the data's units; `outcome` is the fit's, and gives the scaling.

    @abstractmethod
    def mean(self, eta: Eta, outcome: Outcome) -> np.ndarray:
        """The outcome's mean, over its own noise and that of eta, in the shape of `eta.mu`."""

    @abstractmethod
    def draw(self, eta: Eta, outcome: Outcome, noise: Noise) -> np.ndarray:
        """An uncensored outcome for each row and draw, with all its randomness from `noise`."""

    @abstractmethod
    def cdf(self, y: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        """The chance of an outcome of at most y, which is (row, 1). Its tails must be right."""

    def log_density(self, y: np.ndarray, eta: Eta, weights: np.ndarray) -> np.ndarray:
        """For an outcome with `weights`, whose kernel is no density. Those here mix the terms."""
        raise NotImplementedError

    def survival(self, time: np.ndarray, eta: Eta, outcome: Outcome) -> np.ndarray:
        """The chance of no event by `time`, which is (row, 1)."""
        return 1 - self.cdf(time, eta, outcome)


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


def times_in_words(ratio: float) -> str:
    return f"{ratio:.1f} times" if ratio < 9.95 else f"{ratio:,.0f} times"


def one_level(name: str, value: object) -> InputError:
    return InputError(
        f"The outcome {name!r} is {value} on every row used, so there is nothing to explain. "
        "Check the column, and any filter on the rows."
    )
