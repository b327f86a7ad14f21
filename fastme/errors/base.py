"""What an error design does. docs/extending.md has a worked example."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from fastme.data.columns import Columns
from fastme.data.measurement import Latent, Measurement
from fastme.data.table import Table
from fastme.exceptions import InputError
from fastme.families import Outcome
from fastme.parameters.tape import Value
from fastme.parameters.transforms import Parameter, Parameters

Names = tuple[str, ...]  # the variables of one key of `errors=`
Bars = Mapping[str, np.ndarray]  # from the outcome's column to the rows that need its error bar
Room = Callable[[Callable[[Value], Value]], Value]


@dataclass(frozen=True)
class Observations:
    """What a design is checked against. `z` is a column of ones, then the exact columns."""

    measurement: Measurement
    columns: Columns
    covariates: list[str]  # the variables on the formula's right side
    z: list[np.ndarray]
    outcome: Outcome
    offset: np.ndarray | None
    labels: pd.Index
    robust: bool  # whether to allow for what the design as stated assumes away


@dataclass(frozen=True)
class ErrorSize:
    """What is known of the error of one reading before the fit."""

    variance: np.ndarray  # in the data's units: the least that the user allows, or an estimate
    dof: float = math.inf  # that it rests on: infinite if it is fixed, 0 if the data say nothing
    is_stated: bool = True


@dataclass(frozen=True)
class Scope:
    """Where a design declares its parameters. Variances are on the inner scale, in `unit` squared.

    If the data say little of the error, there is a `within_room`. Give it a function from the most
    that the error's variance can be to that variance, and it returns the variance. `within_spread`
    is the same, for an error that doesn't bear on the slopes.
    """

    parameters: Parameters
    seen: Observations
    unit: float = 1.0
    rough_error: float = 0.0
    rough_variance: float = 1.0  # of the readings, if there is a `within_room`
    within_room: Room | None = None
    within_spread: Room | None = None


@dataclass(frozen=True)
class ErrorLaw:
    """What a design's parameters add to the known errors, on the inner scale."""

    variance: Value = 0.0  # of each reading's error
    sd: Parameter | None = None  # in its place, if errors at one visit may be correlated
    # Each reading's error over that sd, as multiples of independent normals, which those of other
    # variables may share by their keys. By default, reading r has {r: 1}.
    sources: Sequence[Mapping[Hashable, Value]] = ()
    is_shifted: bool = False  # each later reading has its own mean
    shift_of_cases: Value = 0.0  # for a latent that `is_proxy`
    chances: Sequence[list[list[Value]]] = ()  # of a record: [outcome, if it counts][truth][record]


@dataclass(frozen=True)
class SweepRequest:
    """`kind` is the argument of `fastme.sensitivity` that lists the sizes."""

    names: Names
    variable: str
    kind: str
    table: Table
    used: Table  # the rows that a fit keeps
    bars: Bars
    best_fit: Callable[[], dict[str, float]]  # the parameters at the mode, with errors as stated
    fitted: Callable[[], Measurement]  # of the rows `used`, likewise

    def require(self, *kinds: str, why: str = "") -> None:
        if self.kind not in kinds:
            raise InputError(why or _NEEDS.get(self.kind, _RATES).format(self.variable, *kinds))

    def sd_at(self, size: float, spread: float | None = None) -> float:
        """From an sd or a reliability. `spread` is a reading's sd: by default, its column's."""
        if self.kind == "sd":
            return size
        return np.sqrt(1 - size) * (spread or pd.Series(self.used.numbers(self.variable)).std())


_RATES = (
    "To sweep a rate, give both rates' usual values in errors, such as "
    "errors={{{0!r}: fastme.Misclassified(sensitivity=0.9, specificity=0.95)}}."
)
_NEEDS = {
    "scale": "scale= multiplies a stated error. Give {0!r} a Known or Berkson, or sweep {1}=.",
    "reliability": "The error of {0!r} has no reliability: sweep {1}=.",
    "sd": "The error of {0!r} has no sd: sweep {1}=.",
}


@dataclass(frozen=True)
class Sweep:
    """The entry of `errors=` at each size, and any columns that it needs added to the data."""

    at: Callable[[float], ErrorDesign]
    columns: dict[str, np.ndarray] = field(default_factory=dict)


class ErrorDesign(ABC):
    """How one variable, or a group of them, was measured. It is a frozen dataclass of options."""

    is_joint: ClassVar[bool] = False  # it may describe several variables, and the outcome
    is_replaceable: ClassVar[bool] = False  # new rows may bring an entry of their own
    if_empty: ClassVar[str] = "Column {column!r} is missing on every row. Drop it from the formula."

    @property
    def subject_column(self) -> str | None:
        """If a subject's rows share one true value: the column that says whose each row is."""
        return getattr(self, "subject", None)

    def as_read(self, measurement: Measurement, names: Names) -> ErrorDesign:
        """Itself, with any options that depend on how a subject's readings were laid out."""
        return self

    @property
    def columns(self) -> Names:
        """The columns that its options name."""
        options = (v if isinstance(v, tuple | list) else [v] for v in vars(self).values())
        return tuple(item for items in options for item in items if isinstance(item, str))

    def reading_columns(self, names: Names) -> Names:
        """The columns that hold the measurements. They may have gaps, and no other role."""
        return names

    def stand_ins(self, names: Names) -> Names:
        """The columns that a row can't do without, like exact covariates."""
        return ()

    def says_exact(self) -> bool:
        """Whether it states no error at all, and so is dropped unless its column has gaps."""
        return False

    def error_size(self, latent: Latent, measurement: Measurement) -> ErrorSize:
        """Override this if `add_parameters` gives the error a variance."""
        return ErrorSize(measurement.covariance(latent.name))

    def loosened(self, measurement: Measurement, outcome: Outcome) -> Measurement:
        """What `read` gave, with anything more that the default allows for."""
        return measurement

    def assumes(self, robust: bool) -> str:
        """A sentence for the printout."""
        return ""

    def findings(self, name: str, draws: Mapping[str, np.ndarray]) -> Iterable[str]:
        """Sentences for the printout, on what the default allowed for and found."""
        return ()

    @abstractmethod
    def read(self, names: Names, table: Table, bars: Bars) -> Measurement:
        """The variables `names`, unscaled, with any known covariances. Copy what is kept."""

    @abstractmethod
    def read_new(self, names: Names, table: Table, fitted: Measurement) -> Measurement:
        """The same on rows to predict for. Add what they may lack to `table.optional`."""

    @abstractmethod
    def check(self, name: str, seen: Observations) -> Iterable[str]:
        """Raise if the data can't identify this variable's error or rule it out; give warnings."""

    @abstractmethod
    def add_parameters(self, name: str, scope: Scope) -> ErrorLaw:
        """Declare what is unknown of a covariate's error. A known error has `ErrorLaw()`."""

    @abstractmethod
    def describe(self, name: str, measurement: Measurement) -> str:
        """How the variable was measured, in whole sentences for the printout."""

    @abstractmethod
    def sweep(self, request: SweepRequest) -> Sweep | None:
        """Assume sizes for one variable and keep all else; None if nothing is there to keep."""


Errors = dict[Names, ErrorDesign]


def design_of(errors: Errors, name: str) -> ErrorDesign:
    owners = [design for names, design in errors.items() if name in names]
    return owners[0] if owners else next(d for k, d in errors.items() if name in d.stand_ins(k))


def is_clear(draws: np.ndarray) -> bool:
    """Whether nearly all the draws of a difference have one sign."""
    return not 0.005 < np.mean(draws > 0) < 0.995


def rows_in_words(count: int | np.integer, unit: str = "row") -> str:
    return f"{count:,} {unit}{'s' * bool(count != 1)}"
