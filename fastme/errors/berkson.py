"""A value that was assigned, around which the truth scatters."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from fastme.data.measurement import Latent, Measurement
from fastme.data.table import Table
from fastme.errors import base
from fastme.errors.stated import CHECK_UNITS, read_variance, size_in_words
from fastme.exceptions import RuledOutError
from fastme.numerics.evidence import VERY_CLEAR, WITHIN_ERROR
from fastme.numerics.least_squares import regress, triangular_factor


@dataclass(frozen=True, eq=False)
class Berkson(base.ErrorDesign):
    """The variable's column was assigned, and the truth scatters around it with a known `sd`.

    Parameters
    ----------
    sd : number, column name or array

    Examples
    --------
    >>> errors = {"dose": Berkson(sd=0.5)}
    """

    sd: Any

    is_replaceable = True

    def stand_ins(self, names: base.Names) -> base.Names:
        return names

    def read(self, names: base.Names, table: Table, bars: base.Bars) -> Measurement:
        latent = Latent(names[0], (), np.empty((0, len(table))), table.numbers(names[0]).copy())
        variance = read_variance(names[0], "sd", self.sd, table, np.array(True))
        return Measurement([latent], known={frozenset(names): variance})

    def read_new(self, names: base.Names, table: Table, fitted: Measurement) -> Measurement:
        return self.read(names, table, {})

    def check(self, name: str, seen: base.Observations) -> Iterable[str]:
        """Once for all such errors, and only where there are no others."""
        is_alone = seen.measurement.names == [x.name for x in seen.measurement.assigned]
        is_line = seen.outcome.is_normal and seen.columns.curve is None
        is_due = is_alone and is_line and name == seen.measurement.names[0]
        return _check_scatter(seen) if is_due else ()

    def add_parameters(self, name: str, scope: base.Scope) -> base.ErrorLaw:
        return base.ErrorLaw()

    def describe(self, name: str, measurement: Measurement) -> str:
        size = size_in_words(measurement.covariance(name))
        return f"{name} was assigned, and the truth scatters around it (Berkson error), {size}."

    def sweep(self, request: base.SweepRequest) -> base.Sweep:
        request.require("sd", "scale")
        if request.kind == "sd":
            return base.Sweep(Berkson)
        sd = request.table.per_row(self.sd, f"The error sd of {request.variable!r}", request.names)
        return base.Sweep(lambda size: Berkson(size * sd))


def _check_scatter(seen: base.Observations) -> Iterator[str]:
    """Least squares is unbiased here, so its slope times the error must fit in its residual."""
    measurement, columns, outcome = seen.measurement, seen.columns, seen.outcome
    if (dof := len(seen.labels) - len(columns.names)) < 1:
        return
    y = outcome.values - (0 if seen.offset is None else seen.offset)
    factor = triangular_factor([*columns.base[:, 0], y])
    inverse = regress(factor[:, :-1], np.eye(len(factor)))
    beta = inverse @ factor[:, -1]
    sd = float(np.linalg.norm(factor[:, -1] - factor[:, :-1] @ beta)) / math.sqrt(dof)
    added = np.zeros((len(beta), len(beta)))  # the errors add a variance of beta' added beta
    for ((i, k), a), ((j, other), b) in product(columns.slopes.items(), repeat=2):
        if k == other:
            x = measurement.assigned[k]
            added[i, j] += np.mean(a * b * measurement.covariance(x.name)) / x.scale**2
    if (implied := math.sqrt(max(beta @ added @ beta, 0))) <= sd:
        return
    error = sd * math.hypot(np.linalg.norm(beta @ added @ inverse) / implied, (2 * dof) ** -0.5)
    names = " and ".join(repr(x.name) for x in measurement.assigned)
    comparison = (
        f"The Berkson error of {names} would scatter {outcome.name!r} by an sd of {implied:.3g}, "
        f"but its whole residual sd is {sd:.3g}"
    )
    if implied - sd > VERY_CLEAR * error:
        raise RuledOutError(f"{comparison}, so the data rule it out. {CHECK_UNITS}")
    if implied - sd > WITHIN_ERROR / 2 * error:
        yield f"{comparison}, which presses the slope towards 0. {CHECK_UNITS}"
