"""The model in words, for the printout."""

from collections.abc import Iterator, Mapping

import numpy as np

from fastme.data.clusters import INTERCEPT
from fastme.data.measurement import Measurement
from fastme.errors.base import design_of, is_clear, rows_in_words
from fastme.model.dataset import Dataset
from fastme.model.model import Model

MOST_LISTED = 6


def facts(model: Model, findings: list[str], mswd: float | None) -> list[tuple[str, str]]:
    """(label, sentence) pairs: the outcome, each error, what they assume, and the rows."""
    dataset = model.dataset
    outcome = dataset.y.words
    if dataset.offset_name:
        outcome += f" The linear predictor includes the offset {dataset.offset_name}."
    first, *others = list(_errors(dataset)) or ["None declared: every covariate is taken as exact."]
    found = [("Outcome", outcome), ("Errors", first), *(("", words) for words in others)]
    if assumptions := " ".join(_assumptions(model)):
        found.append(("Assumes", assumptions))
    if mswd is not None:
        found.append(("MSWD", f"{mswd:.3g}; it is near 1 if the stated scatter is right."))
    if findings:
        found.append(("Allows for", " ".join(findings)))
    return [
        *found,
        ("Rows", f"{dataset.rows:,} used{_clusters(dataset)}. {dataset.dropped}".strip()),
    ]


def _clusters(dataset: Dataset) -> str:
    if not (clusters := dataset.clusters):
        return ""
    units = [
        "subjects" if clusters.is_subject else "clusters",
        *["clusters"] * len(clusters.others),
    ]
    counts = (
        f"{g.count:,} {unit} ({g.name})" for g, unit in zip(clusters.every, units, strict=True)
    )
    return f", from {' and '.join(counts)}"


def findings(model: Model, draws: Mapping[str, np.ndarray]) -> list[str]:
    """What the model allowed for, and what it found of that."""
    dataset, found = model.dataset, list(model.allowances)
    for name in [name for name in model.spread_slopes if is_clear(draws[name])][:MOST_LISTED]:
        spread, _, feature = name.partition(" ~ ")
        found.append(f"{spread} {'rises' if draws[name].mean() > 0 else 'falls'} with {feature}.")
    if (clusters := dataset.clusters) and clusters.assumed:
        added = " + ".join(clusters.main.names[-len(clusters.assumed) :])
        term = f"({added.replace(INTERCEPT, '1')} | {clusters.main.name})"
        found.append(f"A subject's outcomes may be alike for other reasons, so {term} is added.")
    if dataset.summed and dataset.summed.is_skewed:
        name = dataset.measurement.latents[dataset.summed.latent].name
        skew = draws[f"skew({name})"]
        side = "right" if skew.mean() > 0 else "left"
        found.append(
            f"The true {name} {f'is skewed to the {side}' if is_clear(skew) else 'may be skewed'}."
        )
    for name in dataset.measurement.names:
        found += design_of(dataset.errors, name).findings(name, draws)
    return [*found, *dataset.family.findings(dataset.y, draws)]


def _errors(dataset: Dataset) -> Iterator[str]:
    measurement = dataset.measurement
    for name in filter(None, [*measurement.names, measurement.noisy_outcome]):
        once, unit = measurement.counted_once(name), "row"
        words = design_of(dataset.errors, name).describe(name, once)
        if once is not measurement:
            words, unit = f"{words} It has one true value for each subject.", "subject"
        if name == measurement.noisy_outcome and not dataset.formula.outcome_column:
            carried = f"The ends of each error bar of {name} are carried through {dataset.y.name}."
            words = f"{carried} {words.replace(name, 'That', 1)}"
        count = sum(
            (x.counts == 0).sum() for x in once.latents if x.name == name and x.stand_in is None
        )
        yield words + f" The fit keeps the {rows_in_words(count, unit)} with no reading." * bool(
            count
        )
    if pairs := _correlated(measurement):
        listed = "; ".join(f"the errors of {a} and {b}" for a, b in pairs)
        yield f"Known to be correlated: {listed}."


def _correlated(measurement: Measurement) -> list[list[str]]:
    known = measurement.known
    return [sorted(pair) for pair, values in known.items() if len(pair) == 2 and values.any()]


def _assumptions(model: Model) -> Iterator[str]:
    measurement = model.dataset.measurement
    classical = measurement.classical
    if measurement.latents or measurement.noisy_outcome:
        apart = ", apart from the correlations stated" if _correlated(measurement) else ""
        apart += ", but for a shift in cases" * any(x.is_proxy for x in measurement.latents)
        yield f"Errors are normal, and say nothing of the outcome once the truth is known{apart}."
    designs = model.dataset.errors.values()
    yield from filter(None, dict.fromkeys(d.assumes(model.dataset.robust) for d in designs))
    if any(np.isnan(x.readings).any() for x in classical):
        yield "Which values are missing depends only on what was recorded."
    if classical:
        yield _exposure(model)
    if model.random_effects:
        by_row = " and ".join(x.name for x in classical if x.once is None)
        own = f" The true {by_row} has random effects of its own." * bool(by_row)
        yield f"Random effects are normal, and unrelated to the covariates.{own}"
    if variable := measurement.discrete:
        law = "logistic" if len(variable.levels) == 2 else "multinomial logistic"
        yield f"The true {variable.name} is {law} in the exact covariates."


def _exposure(model: Model) -> str:
    latents, summed = model.dataset.measurement.classical, model.dataset.summed
    labels = [f"log {x.name}" if x.is_log else x.name for x in latents]
    if summed and summed.has_floor and summed.latent < len(latents):
        label = labels[summed.latent]
        labels[summed.latent] = (
            f"log({label} {-summed.floor:+g})" if summed.floor else f"log {label}"
        )
    names = " and ".join(labels)
    shape = f"a mixture of {len(model.components)} normals" if model.components else "normal"
    words = f"The true value of {names} is {shape}"
    if columns := model.regressors:
        is_short = len(columns) <= MOST_LISTED
        listed = ", ".join(columns) if is_short else f"the {len(columns)} exact columns"
        words += f" around a linear function of {listed}"
    if len(model.strata.labels) > 1:
        words += ", with a spread for each level that it interacts with"
    if summed and summed.is_skewed:
        words += f", once {labels[summed.latent]} is freed of any skew or long tails"
    if logged := [x.name for x, label in zip(latents, labels, strict=True) if label != x.name]:
        words += f". The mean and sd given for {' and '.join(logged)} are on that scale"
    return words + "."
