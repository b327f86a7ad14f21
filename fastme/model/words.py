"""The model in words, for the printout."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastme.data.measurement import Binary, Latent, Measurement
from fastme.errors.base import Berkson, Reliability, Replicates, Validation
from fastme.model.dataset import Design
from fastme.model.model import Model
from fastme.parameters.priors import is_distribution

MOST_LISTED = 6


def facts(model: Model) -> list[tuple[str, str]]:
    """(label, sentence) pairs: the outcome, each error, what they assume, and the rows."""
    design = model.design
    outcome = design.y.words
    if design.offset_name:
        outcome += f" The linear predictor includes the offset {design.offset_name}."
    first, *others = list(_errors(design)) or ["None declared: every covariate is taken as exact."]
    found = [("Outcome", outcome), ("Errors", first), *(("", words) for words in others)]
    if assumptions := " ".join(_assumptions(model)):
        found.append(("Assumes", assumptions))
    return [*found, ("Rows", f"{design.rows:,} used. {design.dropped}".strip())]


def _errors(design: Design) -> Iterator[str]:
    measurement = design.measurement
    for x in measurement.latents:
        yield _latent(x, measurement.covariance(x.name))
    if measurement.binary:
        yield _binary(measurement.binary)
    if name := measurement.noisy_outcome:
        yield f"{name} has a known error, {_size(measurement.covariance(name))}."
    if pairs := _correlated(measurement):
        listed = "; ".join(f"the errors of {a} and {b}" for a, b in pairs)
        yield f"Known to be correlated: {listed}."


def _correlated(measurement: Measurement) -> list[list[str]]:
    known = measurement.known
    return [sorted(pair) for pair, values in known.items() if len(pair) == 2 and values.any()]


def _latent(x: Latent, variance: np.ndarray) -> str:
    how = x.design
    if isinstance(how, Berkson):
        return (
            f"{x.name} was assigned, and the truth scatters around it (Berkson error), "
            f"{_size(variance)}."
        )
    counts = np.count_nonzero(~np.isnan(x.readings), axis=0)
    unmeasured = np.count_nonzero(counts == 0)
    if isinstance(how, Validation):
        return (
            f"{x.name} is known on {_rows(len(counts) - unmeasured)}, and predicted from "
            f"{how.proxy} on the other {unmeasured:,}."
        )
    if isinstance(how, Replicates):
        words = _replicates(x.name, how, np.count_nonzero(counts > 1))
    elif isinstance(how, Reliability):
        words = f"{x.name} was measured with a stated reliability {_reliability(how)}."
    elif variance.any():
        measured = variance[counts > 0] if variance.ndim else variance
        words = f"{x.name} has a known error, {_size(measured)}."
    else:
        words = f"{x.name} is exact where it was measured."
    return (
        f"{words} The fit keeps the {_rows(unmeasured)} with no reading." if unmeasured else words
    )


def _replicates(name: str, how: Replicates, repeated: int | np.integer) -> str:
    words = (
        f"{name} was read as {', '.join(how.readings)}; the size of the error comes from the "
        f"{_rows(repeated)} with two or more readings."
    )
    if how.shift:
        words += f" {how.readings[0]} sets the level; later readings may be shifted."
    return words


def _reliability(how: Reliability) -> str:
    return (
        f"between {how.between[0]:g} and {how.between[1]:g}" if how.between else f"of {how.value:g}"
    )


def _binary(binary: Binary) -> str:
    how, subject = binary.design, binary.name
    if how.proxy:
        known = np.count_nonzero(~np.isnan(binary.truth))
        subject = f"{binary.name} is known on {_rows(known)}, and its proxy {how.proxy}"
    rates = f"sensitivity {_rate(how.sensitivity)} and specificity {_rate(how.specificity)}"
    if how.sensitivity is None and how.specificity is None:
        rates = "sensitivity and specificity learnt from the data"
    groups = "separately for cases and controls" if how.differential else "whatever the outcome"
    return f"{subject} is sometimes wrong: {rates}, {groups}. Positive means {binary.levels[1]}."


def _rate(stated: Any) -> str:
    if stated is None:
        return "learnt from the data"
    return f"about {stated.mean():.3g}" if is_distribution(stated) else f"{stated:g}"


def _assumptions(model: Model) -> Iterator[str]:
    measurement = model.design.measurement
    classical = measurement.classical
    if measurement.latents or measurement.noisy_outcome:
        apart = ", apart from the correlations stated" if _correlated(measurement) else ""
        yield f"Errors are normal, and say nothing of the outcome once the truth is known{apart}."
    if any(isinstance(x.design, Replicates) for x in classical):
        yield "A variable's readings have independent errors of one size."
    if any(np.isnan(x.readings).any() for x in classical):
        yield "Which values are missing depends only on what was recorded."
    if classical:
        yield _exposure(model)
    if measurement.binary:
        yield f"The true {measurement.binary.name} is logistic in the exact covariates."


def _exposure(model: Model) -> str:
    names = " and ".join(x.name for x in model.design.measurement.classical)
    shape = f"a mixture of {len(model.components)} normals" if model.components else "normal"
    words = f"The true value of {names} is {shape}"
    if columns := model.basis.names:
        is_short = len(columns) <= MOST_LISTED
        listed = ", ".join(columns) if is_short else f"the {len(columns)} exact columns"
        words += f" around a linear function of {listed}"
    if len(model.strata.labels) > 1:
        words += ", with a spread for each level that it interacts with"
    return words + "."


def _size(variance: np.ndarray) -> str:
    low, high = np.sqrt([variance.min(), variance.max()])
    return f"sd {low:.3g}" if low == high else f"sd {low:.3g} to {high:.3g} by row"


def _rows(count: int | np.integer) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
