"""What each error design says of the readings and records, from its named parameters."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from fastme.data.measurement import Latent
from fastme.errors.base import design_of
from fastme.errors.reliability import Reliability
from fastme.errors.replicates import Replicates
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
        return (a[1] == b[1]) * entry(values, "error_sd", "error_corr", latents, a[0], b[0], ")")
    if isinstance(how, Reliability) and a == b:
        reliability = how.value or values[f"reliability({first.name})"]
        return (1 - reliability) * np.nanvar(first.readings[0], ddof=1)
    return known


def reading_shift(dataset: Dataset, values: Values, latent: int, column: int) -> Any:
    """The mean of a reading's error."""
    how = design_of(dataset.errors, dataset.measurement.latents[latent].name)
    is_shifted = isinstance(how, Replicates) and how.shift and column
    return values[f"shift({how.columns[column]})"] if is_shifted else 0


def record_chance(dataset: Dataset, values: Values, truth: int) -> np.ndarray:
    """Of what each row shows of a misclassified covariate, were this its true level."""
    binary = dataset.measurement.discrete
    assert binary
    kind = "sensitivity" if truth else "specificity"
    right = getattr(design_of(dataset.errors, binary.name), kind)
    if not isinstance(right, Real) and binary.by_outcome:
        cases, controls = (values[f"{kind}({binary.name} | {g})"] for g in ("cases", "controls"))
        right = np.where(dataset.y.values == 1, cases, controls)
    elif not isinstance(right, Real):
        right = values[f"{kind}({binary.name})"]
    chance = np.select([binary.record == truth, binary.record == 1 - truth], [right, 1 - right], 1)
    return chance * (binary.truth != 1 - truth)


def entry(
    values: Values, sd: str, corr: str, latents: list[Latent], j: int, k: int, end: str
) -> Any:
    a, b = latents[min(j, k)].name, latents[max(j, k)].name
    correlation = 1.0 if j == k else values[f"{corr}({a}, {b}{end}"]
    return correlation * values[f"{sd}({a}{end}"] * values[f"{sd}({b}{end}"]
