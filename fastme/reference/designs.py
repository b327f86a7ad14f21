"""What each error design says of the readings and records, from its named parameters."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from fastme.data.measurement import Latent
from fastme.errors.base import design_of
from fastme.errors.misclassified import Misclassified
from fastme.errors.reliability import Reliability
from fastme.errors.replicates import Replicates
from fastme.errors.validation import Validation
from fastme.model.dataset import Dataset

DESIGNS = ("Known", "Replicates", "Reliability", "Validation", "Berkson", "Misclassified")

Values = Mapping[str, Any]  # a spread that differs between rows is an array


def error_covariance(
    dataset: Dataset, values: Values, a: tuple[int, int] | None, b: tuple[int, int] | None
) -> Any:
    """Of two readings, each a (latent, column) pair, or None for the outcome."""
    measurement = dataset.measurement
    latents = measurement.classical
    known = measurement.covariance(
        *(latents[e[0]].name if e else measurement.noisy_outcome for e in (a, b))
    )
    if a is None or b is None:
        return known
    first, second = latents[a[0]], latents[b[0]]
    how, other = (design_of(dataset.errors, x.name) for x in (first, second))
    if isinstance(how, Replicates) and isinstance(other, Replicates):
        if first is not second and not _are_read_together(dataset, first, second):
            return 0.0
        (v, shared, ratio), (w, also, times) = (
            _reading(design, values, x.name, e[1])
            for design, x, e in ((how, first, a), (other, second, b))
        )
        overlap = (v == w) * np.sqrt(shared * also)
        overlap += (a[1] == b[1]) * np.sqrt((1 - shared) * (1 - also))
        together = entry(values, "error_sd", "error_corr", latents, a[0], b[0], ")")
        return overlap * ratio * times * together
    if isinstance(how, Validation) and a == b:
        return values.get(f"error_sd({first.name})", 0.0) ** 2
    if isinstance(how, Reliability) and a == b:
        reliability = how.value or values[f"reliability({first.name})"]
        distinct = first.readings if first.once is None else first.readings[:, first.once]
        return (1 - reliability) * np.nanvar(distinct, ddof=1)
    return known


def _are_read_together(dataset: Dataset, first: Latent, second: Latent) -> bool:
    """Only one kind of replicates has correlated errors: the rows', or else the subjects'."""
    has_rows = any(
        x.once is None and isinstance(design_of(dataset.errors, x.name), Replicates)
        for x in dataset.measurement.classical
    )
    return not has_rows or (first.once is None and second.once is None)


def _reading(how: Replicates, values: Values, name: str, column: int) -> tuple[int, float, Any]:
    """Its visit, the share of its error's variance that is the visit's, and its relative sd."""
    label, first = how.readings[column], values[f"error_sd({name})"]
    visit = next(v for v, columns in enumerate(how.visits) if label in columns)
    ratio = values.get(f"error_sd({name} | {label})", first) / first
    return visit, values.get(f"visit_corr({name})", 0.0), ratio


def reading_shift(dataset: Dataset, values: Values, latent: int, column: int) -> Any:
    """The mean of a reading's error."""
    x = dataset.measurement.latents[latent]
    if x.is_proxy:
        return values[f"shift({x.name} | cases)"] * dataset.y.values
    how = design_of(dataset.errors, x.name)
    is_shifted = how.shift if isinstance(how, Replicates) else isinstance(how, Reliability)
    return values[f"shift({x.columns[column]})"] if is_shifted and column else 0


def record_chance(dataset: Dataset, values: Values, truth: int) -> np.ndarray:
    """Of what each row shows of a misclassified covariate, were this its true level."""
    variable = dataset.measurement.discrete
    assert variable
    name, levels, how = variable.name, variable.levels, design_of(dataset.errors, variable.name)
    assert isinstance(how, Misclassified)

    def learnt(start: str) -> Any:
        if not variable.by_outcome:
            return values[f"{start})"]
        cases, controls = (values[f"{start} | {group})"] for group in ("cases", "controls"))
        return np.where(dataset.y.values == 1, cases, controls)

    if variable.rates is not None:
        rates = list(variable.rates[truth])
    elif len(levels) > 2:
        rates = [learnt(f"rate({name}: {levels[truth]} -> {record}") for record in levels]
    else:
        kind = "sensitivity" if truth else "specificity"
        right = getattr(how, kind)
        right = right if isinstance(right, Real) else learnt(f"{kind}({name}")
        rates = [right if record == truth else 1 - right for record in (0, 1)]
    chance = np.select([variable.record == record for record in range(len(levels))], rates, 1)
    return chance * (np.isnan(variable.truth) | (variable.truth == truth))


def entry(
    values: Values, sd: str, corr: str, latents: list[Latent], j: int, k: int, end: str
) -> Any:
    a, b = latents[min(j, k)].name, latents[max(j, k)].name
    is_apart = corr == "error_corr" and any(latents[i].sides is not None for i in (j, k))
    correlation = 1.0 if j == k else 0.0 if is_apart else values[f"{corr}({a}, {b}{end}"]
    return correlation * values[f"{sd}({a}{end}"] * values[f"{sd}({b}{end}"]
