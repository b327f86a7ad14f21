"""The truth on some rows, and a proxy on all."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastme.data.measurement import Latent, Measurement
from fastme.data.table import Table
from fastme.errors import base
from fastme.exceptions import InputError


@dataclass(frozen=True)
class Validation(base.ErrorDesign):
    """The variable's column holds the truth on some rows; `proxy` stands in for it on all.

    The truth is modelled by linear regression on the proxy and the exact covariates.

    Examples
    --------
    >>> errors = {"visceral_fat": Validation(proxy="waist")}
    """

    proxy: str

    if_empty = (
        "The validation sample has no truth: column {name!r} is missing on every row. Fill it in "
        "where it was measured, or use Known or Reliability on the proxy."
    )

    def __post_init__(self) -> None:
        if not isinstance(self.proxy, str):
            raise InputError('Validation takes the name of one column: Validation(proxy="w").')

    def stand_ins(self, names: base.Names) -> base.Names:
        return (self.proxy,)

    def error_size(self, latent: Latent, measurement: Measurement) -> base.ErrorSize:
        return base.ErrorSize(np.zeros(()), is_stated=False)

    def read(self, names: base.Names, table: Table, bars: base.Bars) -> Measurement:
        proxy = table.numbers(self.proxy).copy()
        return Measurement([Latent.read(table, names[0], names, stand_in=proxy, proxy=self.proxy)])

    def read_new(self, names: base.Names, table: Table, fitted: Measurement) -> Measurement:
        table.optional.update(names)
        return self.read(names, table, {})

    def check(self, name: str, seen: base.Observations) -> Iterable[str]:
        return ()

    def add_parameters(self, name: str, scope: base.Scope) -> base.ErrorLaw:
        return base.ErrorLaw()

    def describe(self, name: str, measurement: Measurement) -> str:
        counts = measurement.latent(name).counts
        return (
            f"{name} is known on {base.rows_in_words(counts.sum())}, and predicted from "
            f"{self.proxy} on the other {len(counts) - counts.sum():,}."
        )

    def sweep(self, request: base.SweepRequest) -> base.Sweep:
        raise InputError(
            f"The error of {request.variable!r} is learnt from its validated rows, so it has no "
            f"size to assume. Put {self.proxy!r} in the formula in its place, and sweep that."
        )
