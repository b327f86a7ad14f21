"""A reference measurement on some rows, and a proxy on all."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fastme.arguments import yes_or_no
from fastme.data.measurement import Latent, Measurement
from fastme.data.table import Table
from fastme.errors import base
from fastme.errors.repeats import check_not_repeated
from fastme.exceptions import InputError
from fastme.numerics.evidence import VERY_CLEAR
from fastme.numerics.least_squares import regress
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value, sqrt
from fastme.parameters.transforms import HALF_NORMAL

FEWEST_TO_TEST = 30  # validated rows, beyond one for each column


@dataclass(frozen=True)
class Validation(base.ErrorDesign):
    """The variable's column holds a reference value on some rows; `proxy` stands in on all.

    The truth is modelled by linear regression on the proxy and the exact covariates. By default
    the reference is unbiased, but may have an error of its own.

    Parameters
    ----------
    proxy : str
    differential : bool
        The proxy of cases may be shifted from that of controls, as by recall bias. For a yes/no
        outcome. The reference is then taken as exact.
    exact : bool
        The reference has no error.

    Examples
    --------
    >>> errors = {"visceral_fat": Validation(proxy="waist")}
    """

    proxy: str
    differential: bool = False
    exact: bool = False

    if_empty = (
        "The validation sample has no truth: column {name!r} is missing on every row. Fill it in "
        "where it was measured, or use Known or Reliability on the proxy."
    )

    def __post_init__(self) -> None:
        if not isinstance(self.proxy, str):
            raise InputError('Validation takes the name of one column: Validation(proxy="w").')
        yes_or_no("differential", self.differential)
        yes_or_no("exact", self.exact)

    def stand_ins(self, names: base.Names) -> base.Names:
        return (self.proxy,)

    def error_size(self, latent: Latent, measurement: Measurement) -> base.ErrorSize:
        return base.ErrorSize(np.zeros(()), is_stated=False)

    def read(self, names: base.Names, table: Table, bars: base.Bars) -> Measurement:
        """A proxy that follows the outcome can't be a regressor, so it is modelled too."""
        proxy = table.numbers(self.proxy).copy()
        latents = [Latent.read(table, names[0], names, stand_in=proxy, proxy=self.proxy)]
        if self.differential:
            latents.append(Latent(self.proxy, (self.proxy,), proxy[None], is_proxy=True))
        return Measurement(latents)

    def read_new(self, names: base.Names, table: Table, fitted: Measurement) -> Measurement:
        table.optional.update(names)
        return self.read(names, table, {})

    def check(self, name: str, seen: base.Observations) -> Iterator[str]:
        latent, is_yes_no = seen.measurement.latent(name), seen.outcome.is_yes_no
        yield from check_not_repeated(latent, np.zeros(()), seen.robust)
        is_covariate = self.proxy in seen.covariates
        if self.differential and (is_covariate or not is_yes_no):
            raise InputError(
                "differential=True is for a yes/no outcome, and a proxy that isn't in the formula. "
                "Leave it out."
            )
        if self.differential and len(np.unique(seen.outcome.values[latent.counts > 0])) < 2:
            raise InputError(
                f"differential=True needs the truth of {name!r} for some cases and some controls. "
                "Validate both groups, or leave it out."
            )
        if self.differential or is_covariate:
            return
        by_proxy, by_reference = _evidence(latent, seen)
        if abs(by_proxy) < VERY_CLEAR:
            return
        own_link = (
            f"write Validation(proxy={self.proxy!r}, differential=True)"
            if is_yes_no
            else f"add {self.proxy!r} to the formula"
        )
        message = (
            f"On the validated rows, the proxy {self.proxy!r} predicts {seen.outcome.name!r} even "
            f"given {name!r}. If the outcome bears on the proxy, as in recall bias, {own_link}."
        )
        if is_opposed := by_reference * np.sign(by_proxy) < -VERY_CLEAR:
            message += " No error in the reference could explain it."
        else:
            message += f" If {name!r} has an error of its own, leave out exact= and robust=."
        if not seen.robust:
            yield message
        elif is_opposed or self.exact:
            raise InputError(message)

    def add_parameters(self, name: str, scope: base.Scope) -> base.ErrorLaw:
        parameters, seen = scope.parameters, scope.seen
        if name == self.proxy:
            shift = parameters.real(f"shift({name} | cases)", Prior("norm"), unit=scope.unit)
            return base.ErrorLaw(shift_of_cases=shift.value)
        # Its error shows only in what the proxy adds to it, so the proxy must have no other role.
        if self.exact or self.differential or self.proxy in seen.covariates or not seen.robust:
            return base.ErrorLaw()
        name = f"error_sd({name})"

        def variance(most: Value) -> Value:
            value = parameters.flat_between(0.0, sqrt(most))
            parameters.add(name, "scale", value, HALF_NORMAL, unit=scope.unit)
            return value * value

        return base.ErrorLaw(scope.within_spread(variance) if scope.within_spread else variance(1))

    def findings(self, name: str, draws: Mapping[str, np.ndarray]) -> Iterator[str]:
        if (sd := draws.get(f"error_sd({name})")) is not None:
            low, high = np.quantile(sd, [0.025, 0.975])
            size = f"{low:.3g} to {high:.3g}" if low > high / 4 else f"under {high:.3g}"
            yield f"The reference for {name} may have an error of its own: its sd is {size}."

    def describe(self, name: str, measurement: Measurement) -> str:
        counts = measurement.latent(name).counts
        shifted = f" {self.proxy} may be shifted in cases." * self.differential
        return (
            f"{name} is known on {base.rows_in_words(counts.sum())}, and predicted from "
            f"{self.proxy} on the other {len(counts) - counts.sum():,}.{shifted}"
        )

    def sweep(self, request: base.SweepRequest) -> base.Sweep:
        raise InputError(
            f"The error of {request.variable!r} is learnt from its validated rows, so it has no "
            f"size to assume. Put {self.proxy!r} in the formula in its place, and sweep that."
        )


def _evidence(latent: Latent, seen: base.Observations) -> tuple[float, float]:
    """That the outcome goes with the proxy given the reference, and the other way round.

    They are normal deviates, which a noisy reference makes alike in sign. Other noisy covariates
    would leave something for the proxy to predict, so with any there is no test.
    """
    rows = np.flatnonzero(latent.counts)
    if len(rows) < FEWEST_TO_TEST + len(seen.z) or len(seen.measurement.names) > 1:
        return 0.0, 0.0
    assert latent.stand_in is not None
    proxy, reference = latent.stand_in[rows], latent.inner(latent.readings[0, rows])
    if not proxy.std():
        return 0.0, 0.0
    z, proxy = np.column_stack([c[rows] for c in seen.z]), (proxy - proxy.mean()) / proxy.std()
    others = z[:, np.abs(z.T @ proxy) < (1 - 1e-9) * z.std(axis=0) * len(rows)]
    others = np.column_stack([np.ones(len(rows)), others])
    targets = np.column_stack([seen.outcome.values[rows], proxy, reference])
    y, proxy, reference = (targets - others @ regress(others, targets)).T
    proxy *= math.copysign(1, proxy @ reference)

    def partial(column: np.ndarray, given: np.ndarray) -> float:
        a, b = (v - given * (v @ given) / max(given @ given, 1e-300) for v in (y, column))
        return float(a @ b / max(np.linalg.norm(a * b), 1e-9 * np.linalg.norm(a), 1e-300))

    return partial(proxy, reference), partial(reference, proxy)
