"""Put an assumed size in one variable's entry of `errors=`, and keep all else that it says."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastme.arguments import bare
from fastme.data.formula import parse
from fastme.data.measurement import Latent
from fastme.data.table import Table
from fastme.data.units import convert_spread, unit_of
from fastme.errors.base import (
    Berkson,
    ErrorDesign,
    Known,
    Misclassified,
    Reliability,
    Replicates,
    Validation,
    read_errors,
)
from fastme.errors.known import read_known
from fastme.exceptions import InputError
from fastme.families import Family
from fastme.likelihood.compiled import density_of, slots_at, start_of
from fastme.model.builder import build_model
from fastme.model.dataset import needed_columns, read_design
from fastme.sampling.mode import find_mode
from fastme.studies.listening import listen

RATES = ("sensitivity", "specificity")


class Assumed:
    """`data` and `errors_at(size)` are the arguments of one fit. `kind` says what a size is."""

    def __init__(
        self,
        formula: str,
        data: Any,
        family: Family,
        errors: Any,
        offset: str | None,
        variable: str,
        kind: str,
    ) -> None:
        parsed = parse(formula)
        parsed.check_can_be_noisy(variable)
        self._errors = read_errors(errors, parsed)
        self._key = next((key for key in self._errors if variable in key), (variable,))
        self._stated = stated = self._errors.get(self._key)
        _check_kind(variable, kind, stated)
        self.data, self._table = data, Table(data)
        self._variable, self._kind = variable, kind
        self._is_outcome = variable == parsed.outcome_column
        offset = offset if isinstance(offset, str) else None  # for `fit` to refuse
        needed = needed_columns(parsed, family, self._errors, offset)
        self._is_used = np.ones(len(self._table), bool)
        for gaps in self._table.gaps(needed).values():
            self._is_used &= ~gaps
        self._counts: Any = 1  # of readings, in each row's value
        if isinstance(stated, Replicates):
            self._average(stated, _best_fit(formula, data, family, self._errors, offset))
        elif kind not in RATES:
            self._spread = pd.Series(self._table.numbers(variable)[self._is_used]).std()
        if isinstance(stated, Known):  # check its form before taking it apart
            nowhere = np.zeros(len(self._table), bool)
            read_known(self._key, stated, self._table, dict.fromkeys(self._key, nowhere))

    def errors_at(self, size: float) -> dict[Any, ErrorDesign]:
        return self._errors | {self._key: self._entry(size)}

    def _entry(self, size: float) -> ErrorDesign:
        stated, kind = self._stated, self._kind
        if isinstance(stated, Misclassified):
            return replace(stated, **{kind: size})  # type: ignore[arg-type]
        is_plain = len(self._key) == 1 and not (self._is_outcome or isinstance(stated, Replicates))
        if kind == "reliability" and is_plain and size < 1:
            return Reliability(size)
        sd: Any = size
        if kind == "scale":
            sd = size * self._stated_sd()
        elif kind == "reliability":
            sd = np.sqrt(1 - size) * self._spread
        if isinstance(stated, Berkson):
            return Berkson(sd)
        if isinstance(stated, Known) and len(self._key) > 1:
            return self._in_group(stated, sd)
        # As an array, an sd of 0 keeps the model of the true values, which priors may name.
        return Known(sd=np.asarray(sd / np.sqrt(self._counts)))

    def _stated_sd(self) -> np.ndarray:
        stated, k = self._stated, self._key.index(self._variable)
        assert isinstance(stated, Known | Berkson)
        if getattr(stated, "cov", None) is not None:
            size = self._matrix()[..., k, k]
        else:
            size = self._sizes()[k] if isinstance(stated, Known) else stated.sd
        of = [self._variable] * (1 if stated.sd is not None else 2)
        values = self._table.per_row(size, f"The error of {self._variable!r}", of)
        # A negative one stays so, for `fit` to refuse or, beside a gap, to pass over.
        return values if stated.sd is not None else np.sign(values) * np.sqrt(np.abs(values))

    def _in_group(self, stated: Known, sd: Any) -> Known:
        """With the correlations as they were."""
        k = self._key.index(self._variable)
        if stated.cov is None:
            sizes = self._sizes()
            sizes[k] = sd if stated.var is None else sd * np.abs(sd)
            return replace(stated, **{"sd" if stated.var is None else "var": tuple(sizes)})
        matrix, old = self._matrix(), self._stated_sd()
        factor = np.asarray(sd / np.where(old > 0, old, np.inf))[..., None]
        matrix[..., k, :] *= factor
        matrix[..., :, k] *= factor
        matrix[..., k, k] = sd * np.abs(sd)
        return Known(cov=matrix)

    def _sizes(self) -> list[Any]:
        assert isinstance(self._stated, Known)
        sizes = self._stated.sd if self._stated.var is None else self._stated.var
        is_listed = len(self._key) > 1 or (isinstance(sizes, tuple) and len(sizes) == 1)
        return list(sizes) if is_listed else [sizes]

    def _matrix(self) -> np.ndarray:
        assert isinstance(self._stated, Known)
        cov, names = self._stated.cov, self._key
        if isinstance(cov, pd.DataFrame) and set(cov.columns) == set(names):
            cov = cov.loc[list(names), list(names)]
        units = [[[self._table.unit(a), self._table.unit(b)] for a in names] for b in names]
        factors = [
            [convert_spread(np.ones(()), unit_of(cov), of, "cov") for of in r] for r in units
        ]
        return np.array(bare(cov), dtype=float) * factors

    def _average(self, stated: Replicates, best: dict[str, float]) -> None:
        """Put the mean reading, at the first's level, in the variable's column.

        The shifts and the spread are the fit's. Plain means would take regression to the mean for
        a shift, if only high first readings were repeated.
        """
        name, first = self._variable, stated.readings[0]
        readings = np.stack(
            [self._table.numbers(w, first) - best.get(f"shift({w})", 0) for w in stated.readings]
        )
        self._spread = best[f"error_sd({name})"] / np.sqrt(1 - best[f"reliability({name})"])
        counts = np.maximum(np.count_nonzero(~np.isnan(readings), axis=0), 1)
        self._counts = counts[0] if len(np.unique(counts)) == 1 else counts
        column = {self._variable: Latent(self._variable, stated, readings).mean_reading}
        if isinstance(self.data, pd.DataFrame):
            self.data = self.data.assign(**column)
        else:
            self.data = {name: self.data[name] for name in self._table.names} | column


def _best_fit(*arguments: Any) -> dict[str, float]:
    """The parameters at the posterior's mode. The sweep's own fits give any warnings."""
    with listen():
        model = build_model(read_design(*arguments))
    mode = find_mode(density_of(model.layout), start_of(model)).centre
    values = slots_at(model.report, mode[:, None], len(mode), len(model.names))
    return dict(zip(model.names, values[:, 0].tolist(), strict=True))


def _check_kind(variable: str, kind: str, stated: ErrorDesign | None) -> None:
    if isinstance(stated, Validation):
        raise InputError(
            f"The error of {variable!r} is learnt from its validated rows, so it has no size to "
            f"assume. Put {stated.proxy!r} in the formula in its place, and sweep that."
        )
    if isinstance(stated, Misclassified) and kind not in RATES:
        raise InputError(f"{variable!r} is Misclassified: sweep sensitivity= or specificity=.")
    if kind in RATES and not isinstance(stated, Misclassified):
        raise InputError(
            f"To sweep {kind}, give both rates' usual values in errors, such as "
            f"errors={{{variable!r}: fastme.Misclassified(sensitivity=0.9, specificity=0.95)}}."
        )
    if kind == "scale" and not isinstance(stated, Known | Berkson):
        raise InputError(
            f"scale= multiplies a stated error, and errors has no Known or Berkson for "
            f"{variable!r}. Add one, or sweep sd= or reliability=."
        )
    if kind == "reliability" and isinstance(stated, Berkson):
        raise InputError("A Berkson error has no reliability: sweep sd= or scale=.")
