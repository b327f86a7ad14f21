"""The outcome as the user gave it, and as the kernel reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastme.data.containers import Column
from fastme.data.table import Table
from fastme.exceptions import InputError
from fastme.families.clock import Clock
from fastme.families.strata import Stratification
from fastme.parameters.tape import Value, dot


@dataclass(frozen=True)
class Observed:
    """The outcome as the user gave it."""

    name: str
    values: Column
    table: Table
    offset: np.ndarray  # centred; 0-d if there is none
    error_variance: np.ndarray  # 0-d if the same for all rows
    bars: np.ndarray | None = None  # (minus and plus, row), where they may be lopsided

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
class Blur:
    """The mean variance of eta given the measurements, as a first fit found it."""

    matrix: np.ndarray  # of its quadratic form in the inner coefficients
    fitted: float

    def at(self, coefficients: Sequence[Value]) -> Value:
        rows = np.flatnonzero(self.matrix.any(axis=0)).tolist()
        noisy = [coefficients[j] for j in rows]
        return dot(noisy, [dot(self.matrix[j, rows].tolist(), noisy) for j in rows])


@dataclass(frozen=True)
class Outcome:
    """The outcome as the kernel reads it. In the data's units, eta is centre + scale * eta."""

    name: str
    values: np.ndarray  # in the data's units
    columns: np.ndarray  # (column, row)
    kernels: tuple[str, ...]  # compiled families
    words: str  # what the outcome is, for the printout
    log_normaliser: np.ndarray | float = 0.0  # of each row: what the kernel leaves out
    kernel_of_row: np.ndarray | None = None
    level: float = 0.0  # a rough inner eta for the average row
    centre: float = 0.0
    scale: float = 1.0
    knots: np.ndarray = field(default_factory=lambda: np.empty(0))  # the kernel's constants
    time_unit: float = 1.0
    context: np.ndarray | None = None  # see `Family.read_context`
    censoring: np.ndarray | None = None  # 1 where the outcome is below `values`, -1 where above
    strata: Stratification | None = None  # of a baseline hazard
    is_yes_no: bool = False
    normal_kernel: int | None = None  # the one of `kernels`, if any, that is normal around eta
    is_quicker_sorted: bool = False  # the kernel shares work among adjacent rows of one value
    # The rest are set by `Family.prepare` and `Family.settle`.
    by_mean: str | None = None  # a link, if only the mean given the measurements is modelled
    weights: np.ndarray | None = None  # of each row's log likelihood, if not 1
    excess: float = 0.0  # the spread beyond the family's, in the family's own measure
    blur: Blur | None = None
    clocks: dict[int, Clock] = field(default_factory=dict)  # of each stratum with an event
    narrowest_prior: float = 0.0  # the least sd for the log of a baseline hazard
    understated: np.ndarray | None = None  # a factor that each slope's sd is known to lack
    within: np.ndarray | None = None  # the share of each column's sd that bears on its slope
    is_provisional: bool = False  # it waits for `Family.settle`
    original: Outcome | None = None  # before `Family.prepare`

    @property
    def as_read(self) -> Outcome:
        return self.original or self

    @property
    def clock(self) -> Clock:
        """Of a Cox model with no strata."""
        (clock,) = self.clocks.values()
        return clock

    @property
    def is_normal(self) -> bool:
        """On every row, so that least squares describes it."""
        return self.normal_kernel is not None and len(self.kernels) == 1

    def weighted(self, weights: np.ndarray, excess: float) -> Outcome:
        """For a kernel whose log likelihood is linear in its columns."""
        plain = self.as_read
        return replace(
            self,
            columns=plain.columns * weights,
            log_normaliser=plain.log_normaliser * weights,
            weights=weights,
            excess=excess,
        )

    def take(self, rows: np.ndarray | slice) -> Outcome:
        per_row = ("values", "columns", "log_normaliser", "kernel_of_row", "context", "censoring")
        fields = {name: getattr(self, name) for name in (*per_row, "weights")}
        return replace(self, **{k: v[..., rows] for k, v in fields.items() if np.ndim(v)})
