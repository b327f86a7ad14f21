"""The outcome against one covariate, with the other terms held at their means. No drawing here.

Every column is affine in a noisy covariate, so at the others' means the linear predictor is a
straight line in it, or has a step for each level. Each row keeps an `adjustment`: how far its own
other terms move it from that line. Taking that away from the data gives partial residuals, which
can be set beside the curves.
"""

from dataclasses import dataclass

import numpy as np

from fastme.exceptions import InputError, suggest
from fastme.families.links import COUNTS
from fastme.likelihood.compiled import slots_at
from fastme.model.dataset import Dataset
from fastme.model.model import Model
from fastme.model.rough import rough_exposure
from fastme.results.view import View

MOST_DRAWS = 4000


@dataclass(frozen=True)
class Line:
    """The linear predictor is height + slopes'features(x), for one estimate or for each draw."""

    height: np.ndarray
    slopes: np.ndarray  # (feature, draw)

    def at(self, x: np.ndarray) -> np.ndarray:
        """(x, draw)."""
        return self.height + _features(x, len(self.slopes)).T @ self.slopes

    def mean(self) -> "Line":
        return Line(self.height.mean(keepdims=True), self.slopes.mean(axis=1, keepdims=True))

    def against(self, x: np.ndarray) -> "Line":
        """Less its value at one x."""
        return Line(self.height - self.at(x)[0], self.slopes)


def _features(x: np.ndarray, count: int) -> np.ndarray:
    """(feature, x): x itself, or an indicator of each level after the first."""
    x = np.reshape(x, (1, -1))
    return x if count == 1 else 1.0 * (x == np.arange(1, count + 1)[:, None])


@dataclass(frozen=True)
class Covariate:
    """What is on the horizontal axis. Arrays have a value for each row."""

    name: str
    x: np.ndarray  # as measured, with NaN for a gap
    true_x: np.ndarray  # on the truth's scale, which a proxy needn't share; with no gaps
    slopes: list[dict[int, np.ndarray]]  # for each feature, the change in each column that it moves
    error_sd: np.ndarray | float = 0.0
    proxy: str | None = None
    levels: tuple[str, ...] = ()  # the names of x = 0, 1 and so on, if it is misclassified


@dataclass(frozen=True)
class Relation:
    """`rows` are those on which the covariate was measured, and `adjustment` is theirs."""

    covariate: Covariate
    rows: np.ndarray
    adjustment: np.ndarray
    is_adjusted: bool  # for other covariates
    corrected: Line
    naive: Line | None


def variables_of(dataset: Dataset) -> list[str]:
    """What can go on the horizontal axis: the noisy covariates, then the exact columns."""
    return dataset.measurement.names + exact_columns(dataset)


def exact_columns(dataset: Dataset) -> list[str]:
    """The formula's columns that involve no noisy covariate, the intercept aside."""
    columns = dataset.columns
    others = ((j, name) for j, name in enumerate(columns.names) if j != columns.intercept)
    return [name for j, name in others if not columns.is_noisy(j)]


def measured_columns(model: Model) -> np.ndarray:
    """The formula's (column, row) values, with gaps in the noisy covariates filled in."""
    return _columns_at(model.dataset, _filled(model))


def relation_of(view: View, variable: str | None) -> Relation:
    model, dataset = view.model, view.dataset
    if not (choices := variables_of(dataset)):
        raise InputError("The formula has no covariate to draw the outcome against.")
    if (variable := choices[0] if variable is None else variable) not in choices:
        raise InputError(
            f"Can't draw the outcome against {variable!r}. {suggest(variable, choices)}"
        )
    latents, filled = dataset.measurement.latents, _filled(model)
    covariate = _covariate(view, variable, filled)
    rows = np.flatnonzero(~np.isnan(covariate.x))
    offset = np.zeros(dataset.rows) if dataset.offset is None else dataset.offset
    reference = 0.0 if dataset.family.support is COUNTS else offset.mean()  # a rate per unit

    def line(columns: np.ndarray, x: np.ndarray, coefficients: np.ndarray) -> Line:
        count = len(covariate.slopes)
        at_zero, slopes = columns.mean(axis=1), np.zeros((count, len(columns)))
        for k, feature in enumerate(_features(x, count)):
            for j, slope in covariate.slopes[k].items():
                at_zero[j], slopes[k, j] = at_zero[j] - np.mean(slope * feature), slope.mean()
        return Line(at_zero @ coefficients + reference, slopes @ coefficients)

    draws = _coefficient_draws(view)
    columns, x = _columns_at(dataset, filled), covariate.true_x
    corrected = line(columns, x, draws)
    estimates = draws.mean(axis=1, keepdims=True)
    if naive := view.contrast:  # the points are at the measured values, as that fit sees them
        estimates = np.array([naive.get(name, (0.0, 0.0))[:1] for name in dataset.columns.names])
        faces = [
            np.where(np.isnan(latent.naive), values, latent.naive)
            for latent, values in zip(latents, filled, strict=True)
        ]
        columns = _columns_at(dataset, faces, trust_records=True)
        x = np.where(np.isnan(covariate.x), x, covariate.x)
    plain = line(columns, x, estimates)
    own = estimates[:, 0] @ columns
    others = own - plain.at(x)[:, 0] + reference
    is_adjusted = bool(np.ptp(others) > 1e-9 * np.abs(own).max())
    adjustment = (others + offset - reference)[rows]
    return Relation(covariate, rows, adjustment, is_adjusted, corrected, plain if naive else None)


def _coefficient_draws(view: View) -> np.ndarray:
    """(column, draw). A Cox model's intercept, which has no draws, is 0."""
    model = view.model
    shape = view.draws[model.names[0]].shape
    step = -(-shape[0] * shape[1] // MOST_DRAWS)
    kept = {name: view.draws[name][:, ::step].reshape(-1) for name in model.coefficients}
    zero = np.zeros(len(kept[model.coefficients[0]]))
    return np.array([kept.get(name, zero) for name in model.dataset.columns.names])


def _filled(model: Model) -> list[np.ndarray]:
    """Each latent's mean reading or assigned value, with a plausible value in each gap."""
    dataset, filled = model.dataset, []
    for latent in dataset.measurement.classical:
        values = latent.mean_reading
        if np.isnan(values).any():
            z = [dataset.measurement.as_recorded(column) for column in model.basis.columns(dataset)]
            guess = latent.centre + latent.scale * rough_exposure(dataset, latent, z).filled
            values = np.where(np.isnan(values), guess, values)
        filled.append(values)
    return filled + [latent.naive for latent in dataset.measurement.assigned]


def _covariate(view: View, name: str, filled: list[np.ndarray]) -> Covariate:
    dataset = view.dataset
    columns, latents = dataset.columns, dataset.measurement.latents
    for k, latent in enumerate(latents):
        if latent.name != name:
            continue
        slopes = {
            j: (dataset.measurement.as_recorded(slope) if slope.ndim else slope) / latent.scale
            for (j, i), slope in columns.slopes.items()
            if i == k
        }
        return Covariate(name, latent.naive, filled[k], [slopes], _error_sd(view, k), latent.proxy)
    if (discrete := dataset.measurement.discrete) and discrete.name == name:
        each = columns.at([x.inner(v) for v, x in zip(filled, latents, strict=True)])
        steps = [dict(enumerate(each[:, k] - each[:, 0])) for k in range(1, len(discrete.levels))]
        levels = tuple(map(str, discrete.levels))
        return Covariate(
            name, discrete.record, np.nan_to_num(discrete.best()), steps, levels=levels
        )
    j = columns.names.index(name)
    return Covariate(name, columns.base[j, 0], columns.base[j, 0], [{j: np.ones(())}])


def _columns_at(
    dataset: Dataset, values: list[np.ndarray], trust_records: bool = False
) -> np.ndarray:
    inner = [x.inner(value) for value, x in zip(values, dataset.measurement.latents, strict=True)]
    return dataset.measurement.as_recorded(dataset.columns.at(inner), trust_records)


def _error_sd(view: View, k: int) -> np.ndarray:
    """Of the value that is drawn: for several readings, of their mean."""
    model, x = view.model, view.dataset.measurement.latents[k]
    first = sum(len(other.columns) for other in view.dataset.measurement.latents[:k])
    cell = int(model.cells.shares.argmax())
    slot = model.slots.error(cell)[first, first] if x.columns else model.slots.zero
    fitted = np.sqrt(slots_at(model.layout.program, view.posterior().points, slot, 1)).mean()
    variance = (x.scale * fitted) ** 2 + view.dataset.measurement.covariance(x.name)
    return np.sqrt(variance / np.maximum(x.counts, 1))
