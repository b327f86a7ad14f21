"""A stated reliability, or a range of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fastme.arguments import is_rate
from fastme.data.measurement import Latent, Measurement
from fastme.data.table import Table
from fastme.errors import base
from fastme.errors.known import Known
from fastme.errors.repeats import check_not_repeated
from fastme.errors.stated import check_spread
from fastme.errors.subjects import check_subject
from fastme.exceptions import InputError
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value, maximum


@dataclass(frozen=True)
class Reliability(base.ErrorDesign):
    """The error variance is (1 - reliability) times the sample variance of the variable's column.

    Parameters
    ----------
    value : float
        A known reliability, above 0 and at most 1.
    between : (float, float)
        Or a range, on which it is uniform unless `priors` has "reliability(name)". The part of
        the range that is below what the data allow gets no weight.
    subject : str
        As for `Known`. The variance is then that of the readings, each counted once.

    Examples
    --------
    >>> errors = {"a": Reliability(0.7), "b": Reliability(between=(0.5, 0.9))}
    """

    value: float | None = None
    between: tuple[float, float] | None = None
    subject: str | None = None

    def __post_init__(self) -> None:
        check_subject(self.subject)
        ends = self.between
        if (self.value is None) == (ends is None):
            raise InputError("Write Reliability(0.7), or Reliability(between=(0.5, 0.9)).")
        if ends is None and not is_rate(self.value):
            raise InputError(
                f"A reliability is a number above 0 and at most 1, not {self.value!r}. For a "
                "range, write Reliability(between=(low, high))."
            )
        if ends is not None and not _is_range(ends):
            raise InputError(
                f"between must be (low, high) with 0 <= low < high <= 1, not {ends!r}."
            )

    @property
    def highest(self) -> float:
        return self.between[1] if self.between else float(self.value or 0)

    def says_exact(self) -> bool:
        return self.value == 1

    def error_size(self, latent: Latent, measurement: Measurement) -> base.ErrorSize:
        least = np.array((1 - self.highest) * latent.scale**2)
        return base.ErrorSize(least, 0 if self.between else math.inf)

    def read(self, names: base.Names, table: Table, bars: base.Bars) -> Measurement:
        return Measurement([Latent.read(table, names[0], names)])

    def read_new(self, names: base.Names, table: Table, fitted: Measurement) -> Measurement:
        return self.read(names, table, {})

    def check(self, name: str, seen: base.Observations) -> Iterator[str]:
        def remedy(ratio: float) -> str:
            explained = max(1 - ratio * (1 - self.highest), 0)
            bound = f", which must be above the {explained:.2f} that they explain"
            return f"Check the reliability{bound * (len(seen.z) > 1)}."

        x = seen.measurement.latent(name)
        yield from check_not_repeated(x, np.zeros(()), seen.robust)
        yield from check_spread(x, self.error_size(x, seen.measurement).variance, seen.z, remedy)

    def add_parameters(self, name: str, scope: base.Scope) -> base.ErrorLaw:
        law = partial(base.ErrorLaw, is_shifted=True)  # a subject may have several readings
        if (between := self.between) is None:
            return law(1 - self.highest)  # the measurement's inner variance is 1
        parameters, name = scope.parameters, f"reliability({name})"
        default = Prior("uniform", between[0], between[1] - between[0])
        low, high = parameters.support(name, default)
        low, high = max(low, between[0]), min(high, between[1])
        if low >= high:
            raise InputError(
                f"The prior for {name!r} gives no weight to the range {between}. Widen either."
            )

        def variance(most: Value) -> Value:
            reliability = parameters.flat_between(maximum(1 - most, low), high)
            return 1 - parameters.add(name, "proportion", reliability, default).value

        return law(scope.within_room(variance) if scope.within_room else variance(1.0))

    def describe(self, name: str, measurement: Measurement) -> str:
        size = (
            "between {:g} and {:g}".format(*self.between) if self.between else f"of {self.value:g}"
        )
        return f"{name} was measured with a stated reliability {size}."

    def sweep(self, request: base.SweepRequest) -> base.Sweep:
        request.require("sd", "reliability")

        def at(size: float) -> base.ErrorDesign:
            if request.kind == "reliability" and size < 1 and request.variable not in request.bars:
                return Reliability(size, subject=self.subject)
            # As an array, an sd of 0 keeps the model of the true values, which priors may name.
            return Known(sd=np.asarray(request.sd_at(size)), subject=self.subject)

        return base.Sweep(at)


def _is_range(ends: Any) -> bool:
    is_pair = isinstance(ends, Sequence) and [isinstance(e, Real) for e in ends] == [True, True]
    return is_pair and 0 <= ends[0] < ends[1] <= 1
