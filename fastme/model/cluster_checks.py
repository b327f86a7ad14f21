"""Refuse clustered models that can't be fitted, or that the data can't identify."""

import numpy as np

from fastme.data.clusters import INTERCEPT, Clusters
from fastme.errors.repeats import remedy_for_copies
from fastme.exceptions import InputError, RuledOutError
from fastme.families.links import REAL, TIMES
from fastme.model.dataset import Dataset
from fastme.model.rough import Groundwork
from fastme.numerics.evidence import CLEAR, deviate

MOST_INTEGRATED, MOST_IN_CLOSED_FORM = 2, 8  # random effects of one factor


def most_effects(dataset: Dataset) -> int:
    return MOST_IN_CLOSED_FORM if dataset.y.is_normal else MOST_INTEGRATED


def refuse_unsupported(dataset: Dataset, components: int) -> None:
    """Each of these is a sum of terms on every row, which a cluster's integral has no room for."""
    if not (clusters := dataset.clusters):
        return
    columns, measurement = dataset.columns, dataset.measurement
    reasons = [f"{x.name!r} has {x.oddity}, which" for x in measurement.latents if x.oddity]
    if columns.curve:
        reasons.append(f"The curved term {columns.names[columns.curve.columns[0]]!r}")
    reasons += [f"The product {columns.names[j]!r}" for j, *_ in columns.products]
    reasons += ["A Misclassified covariate"] * bool(measurement.discrete)
    reasons += ["Validation(differential=True)"] * measurement.depends_on_outcome
    reasons += ["exposure_components"] * (components > 1)
    reasons += ['exposure_shape="skewed"'] * (dataset.exposure_shape == "skewed")
    if reasons:
        what = "random effects" if dataset.formula.random else "subject="
        raise InputError(
            f"{reasons[0]} can't be combined with {what}: a cluster's rows are integrated together "
            "only if each is normal given its readings. Drop one of the two. If the clusters are "
            "few and large, add them as a factor, C(group)."
        )
    if len(clusters.main.names) > most_effects(dataset):
        raise InputError(
            f"{clusters.main.name} has {len(clusters.main.names)} random effects, and the most is "
            f"{MOST_INTEGRATED}, or {MOST_IN_CLOSED_FORM} for a Gaussian outcome with no limits. "
            "Keep the intercept, and the slopes that matter most."
        )


def check_clusters(ground: Groundwork) -> None:
    dataset = ground.dataset
    if not (clusters := dataset.clusters):
        return
    _check_outcome(dataset, clusters)
    main = clusters.main
    for grouping in clusters.every:
        is_factor = {*grouping.by} <= {*dataset.columns.levels} and _spans(ground, grouping.by)
        if INTERCEPT in grouping.names and (
            is_factor or {*grouping.by} <= {*dataset.family.strata_columns}
        ):
            raise InputError(
                f"{grouping.name} is both a {'factor of the formula' if is_factor else 'stratum'} "
                "and a random effect, which leaves that nothing to explain. Keep one."
            )
    for x, size in zip(dataset.measurement.classical, ground.sizes, strict=False):
        is_read = x.counts > 0
        dof = int(is_read.sum()) - len(np.unique(main.codes[is_read]))
        if x.once is not None or dof < 1:
            continue
        if main.is_constant(x.mean_reading):
            raise InputError(
                f"{x.name!r} is the same on every row of each {main.name}, so it is one reading "
                f"and not many. {remedy_for_copies(x, main.by[-1])}"
            )
        error = np.broadcast_to(size.variance, dataset.rows) / np.maximum(x.counts, 1)
        if size.is_stated and (is_read := is_read & (error > 0)).sum() == (x.counts > 0).sum():
            weights = np.where(is_read, 1 / np.where(is_read, error, 1), np.nan)
            centres = main.means(weights * x.mean_reading) / main.means(weights)
            ratio = float(np.nansum(weights * (x.mean_reading - centres[main.codes]) ** 2)) / dof
            if deviate(ratio, dof) < -CLEAR:
                raise RuledOutError(
                    f"The stated error variance of {x.name!r} is {1 / ratio:.3g} times that "
                    f"of its readings within each {main.name}, which the data rule out. Check its "
                    f"size. If the rows share their readings, add subject={main.by[-1]!r}."
                )


def _spans(ground: Groundwork, by: tuple[str, ...]) -> bool:
    """Whether the formula has a term of those variables alone."""
    formula = ground.dataset.formula
    return any({*formula.variables_in([term])} == {*by} for term in formula.right)


def _check_outcome(dataset: Dataset, clusters: Clusters) -> None:
    outcome, family = dataset.y, dataset.family
    has_own_scale = family.fixed_scatter() or (
        family.support.is_discrete and outcome.values.max() > 1
    )
    for grouping in clusters.every:
        if grouping.names and grouping.count == dataset.rows and not has_own_scale:
            raise InputError(
                f"Every level of {grouping.name} has one row, so its effect can't be told from the "
                "outcome's own scatter. Leave it out, or name a column that groups the rows."
            )
    main = clusters.main
    is_copied = family.support is not TIMES and main.is_constant(outcome.values)
    if is_copied and main.count < dataset.rows and (family.support is REAL or main.names):
        raise InputError(
            f"The outcome {outcome.name!r} is the same on every row of each {main.name}, so it is "
            f"one outcome and not many. Make one row of each {main.name}, with any readings side "
            'by side: Replicates("w1", "w2").'
        )
