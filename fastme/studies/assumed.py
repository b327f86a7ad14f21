"""Put an assumed size in one variable's entry of `errors=`, and keep all else that it says."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from fastme.data.formula import parse
from fastme.data.table import Table
from fastme.errors.base import Errors, SweepRequest
from fastme.errors.entries import read_errors
from fastme.errors.reliability import Reliability
from fastme.families import Family
from fastme.model.builder import build_model
from fastme.model.dataset import Dataset, outcome_bars, read_dataset, rows_used
from fastme.sampling.mode import find_mode
from fastme.studies.listening import listen


def assume(
    formula: str,
    data: Any,
    family: Family,
    errors: Any,
    offset: Any,
    robust: bool,
    variable: str,
    kind: str,
) -> tuple[Any, Callable[[float], Errors]]:
    """The data to fit, and the errors at each size. `kind` says what a size is."""
    parsed, table = parse(formula), Table(data)
    parsed.check_can_be_noisy(variable)
    stated = read_errors(errors, parsed)
    names = next((key for key in stated if variable in key), (variable,))
    used = rows_used(table, parsed, family, stated, offset)[0]

    def as_stated() -> Dataset:
        with listen():  # the sweep's own fits give any warnings
            return read_dataset(formula, data, family, stated, offset, robust)

    def best_fit() -> dict[str, float]:
        model = build_model(as_stated())
        return model.named(find_mode(model.density(), model.search_start()).centre)

    bars = outcome_bars(used, parsed, family)
    request = SweepRequest(
        names, variable, kind, table, used, bars, best_fit, lambda: as_stated().measurement
    )
    sweep = stated[names].sweep(request) if names in stated else None
    sweep = sweep or Reliability(1).sweep(request)
    if sweep.columns and isinstance(data, pd.DataFrame):
        data = data.assign(**sweep.columns)
    elif sweep.columns:
        data = {name: table.container[name] for name in table.names} | sweep.columns
    return data, lambda size: stated | {names: sweep.at(size)}
