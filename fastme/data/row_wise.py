"""Whether each term of a formula is a function of its own row alone, as prediction needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastme.data.aliases import restore
from fastme.data.containers import Column
from fastme.data.evaluation import evaluate_on_new
from fastme.data.formula import Formula
from fastme.exceptions import InputError


@dataclass(frozen=True)
class _FittedRow:
    term: Any
    variables: dict[str, Column]
    values: np.ndarray  # of the term's columns
    rounding: float


@dataclass(frozen=True)
class RowWise:
    """Keeps the fitted rows on which a computed term is least and greatest.

    A term that uses a mean, a range, a rank or a count comes out differently on those rows alone.
    """

    spec: Any
    rows: list[_FittedRow]

    @classmethod
    def of(
        cls, formula: Formula, spec: Any, variables: Mapping[str, Column], values: np.ndarray
    ) -> RowWise:
        """`values` are the (column, row) ones that `spec` gave on these variables."""
        rows = []
        for term, columns in spec.term_indices.items():
            if not columns or not any(factor.is_computed for factor in formula.factors_in([term])):
                continue
            last = values[columns[-1]]
            for row in (last.argmin(), last.argmax()):
                own = {name: variables[name][[row]] for name in formula.variables_in([term])}
                rows.append(_FittedRow(term, own, values[columns, row], 1e-9 * np.ptp(last)))
        return cls(spec, rows)

    def check(self) -> None:
        if self._pooled_term:
            raise InputError(
                f"The term {self._pooled_term!r} depends on the other rows, so it would mean "
                "something else on new ones. Fit again with that term as a column, or with "
                "center(...) or scale(...), written once in a term, as in I(center(z)**2)."
            )

    @cached_property
    def _pooled_term(self) -> str | None:
        return next((restore(str(row.term)) for row in self.rows if not self._repeats(row)), None)

    def _repeats(self, row: _FittedRow) -> bool:
        try:
            alone = evaluate_on_new(self.spec.subset([row.term]), row.variables, 1)[0][:, 0]
        except InputError:
            return False
        return np.allclose(alone, row.values, rtol=1e-9, atol=row.rounding)
