"""The outcome against one covariate, with the other terms held at their means. No drawing here.

Every column is affine in a noisy covariate, so at the others' means the linear predictor is a
straight line in it. Each row keeps an `adjustment`: how far its own other terms move it from that
line. Taking that away from the data gives partial residuals, which can be set beside the curves.
"""

from dataclasses import dataclass

import numpy as np

from fastme.data.measurement import Latent
from fastme.errors.base import Reliability, Replicates, Validation
from fastme.exceptions import InputError, suggest
from fastme.families.counts import Counts
from fastme.model.dataset import Design
from fastme.model.model import Model
from fastme.model.rough import as_recorded, rough_exposure
from fastme.results.fit import Fit
from fastme.results.regression import RegressionFit

MOST_DRAWS = 4000


@dataclass(frozen=True)
class Line:
    """The linear predictor is height + slope * x, for one estimate or for each draw."""

    height: np.ndarray
    slope: np.ndarray

    def at(self, x: np.ndarray) -> np.ndarray:
        """(x, draw)."""
        return self.height + self.slope * np.reshape(x, (-1, 1))


@dataclass(frozen=True)
class Covariate:
    """What is on the horizontal axis. Arrays have a value for each row."""

    name: str
    x: np.ndarray  # as measured, with NaN for a gap
    true_x: np.ndarray  # on the truth's scale, which a proxy needn't share; with no gaps
    slopes: dict[int, np.ndarray]  # the change in each column that it moves, per unit of x
    error_sd: np.ndarray | float = 0.0
    proxy: str | None = None
    levels: tuple[str, ...] = ()  # the names of x = 0 and x = 1, if it is misclassified


@dataclass(frozen=True)
class Relation:
    """`rows` are those on which the covariate was measured, and `adjustment` is theirs."""

    covariate: Covariate
    rows: np.ndarray
    adjustment: np.ndarray
    is_adjusted: bool  # for other covariates
    corrected: Line
    naive: Line | None


def naive_of(fit: Fit) -> dict[str, tuple[float, float]]:
    """The naive estimates and sds, if the fit has errors to ignore."""
    return fit._naive if isinstance(fit, RegressionFit) and fit._model.design.errors else {}


def variables_of(design: Design) -> list[str]:
    """What can go on the horizontal axis: the noisy covariates, then the exact columns."""
    measurement = design.measurement
    noisy = [x.name for x in (*measurement.latents, measurement.binary) if x]
    return noisy + exact_columns(design)


def exact_columns(design: Design) -> list[str]:
    """The formula's columns that involve no noisy covariate, the intercept aside."""
    columns = design.columns
    moving = {j for j, _ in columns.slopes} | {columns.intercept}
    return [
        name
        for j, name in enumerate(columns.names)
        if j not in moving and np.array_equal(columns.base[j, 0], columns.base[j, -1])
    ]


def measured_columns(model: Model) -> np.ndarray:
    """The formula's (column, row) values, with gaps in the noisy covariates filled in."""
    return _columns_at(model.design, _filled(model))


def relation_of(fit: RegressionFit, variable: str | None) -> Relation:
    model, design = fit._model, fit._model.design
    if not (choices := variables_of(design)):
        raise InputError("The formula has no covariate to draw the outcome against.")
    if (variable := choices[0] if variable is None else variable) not in choices:
        raise InputError(
            f"Can't draw the outcome against {variable!r}. {suggest(variable, choices)}"
        )
    latents, filled = design.measurement.latents, _filled(model)
    covariate = _covariate(fit, variable, filled)
    rows = np.flatnonzero(~np.isnan(covariate.x))
    offset = np.zeros(design.rows) if design.offset is None else design.offset
    reference = 0.0 if isinstance(design.family, Counts) else offset.mean()  # a rate per unit

    def line(columns: np.ndarray, x: np.ndarray, coefficients: np.ndarray) -> Line:
        at_zero, slopes = columns.mean(axis=1), np.zeros(len(columns))
        for j, slope in covariate.slopes.items():
            at_zero[j], slopes[j] = at_zero[j] - np.mean(slope * x), slope.mean()
        return Line(at_zero @ coefficients + reference, slopes @ coefficients)

    draws = _coefficient_draws(fit)
    columns, x = _columns_at(design, filled), covariate.true_x
    corrected = line(columns, x, draws)
    estimates = draws.mean(axis=1, keepdims=True)
    if naive := naive_of(fit):  # the points are at the measured values, as that fit sees them
        estimates = np.array([naive.get(name, (0.0, 0.0))[:1] for name in design.columns.names])
        faces = [
            np.where(np.isnan(latent.naive), values, latent.naive)
            for latent, values in zip(latents, filled, strict=True)
        ]
        columns = _columns_at(design, faces, trust_records=True)
        x = np.where(np.isnan(covariate.x), x, covariate.x)
    plain = line(columns, x, estimates)
    own = estimates[:, 0] @ columns
    others = own - plain.at(x)[:, 0] + reference
    is_adjusted = bool(np.ptp(others) > 1e-9 * np.abs(own).max())
    adjustment = (others + offset - reference)[rows]
    return Relation(covariate, rows, adjustment, is_adjusted, corrected, plain if naive else None)


def _coefficient_draws(fit: RegressionFit) -> np.ndarray:
    """(column, draw). A Cox model's intercept, which has no draws, is 0."""
    model = fit._model
    shape = fit.draws[model.names[0]].shape
    step = -(-shape[0] * shape[1] // MOST_DRAWS)
    kept = {name: fit.draws[name][:, ::step].reshape(-1) for name in model.coefficients}
    zero = np.zeros(len(kept[model.coefficients[0]]))
    return np.array([kept.get(name, zero) for name in model.design.columns.names])


def _filled(model: Model) -> list[np.ndarray]:
    """Each latent's mean reading or assigned value, with a plausible value in each gap."""
    design, filled = model.design, []
    for latent in design.measurement.classical:
        values = latent.mean_reading
        if np.isnan(values).any():
            z = [as_recorded(design, column) for column in model.basis.columns(design)]
            guess = latent.centre + latent.scale * rough_exposure(design, latent, z).filled
            values = np.where(np.isnan(values), guess, values)
        filled.append(values)
    return filled + [latent.naive for latent in design.measurement.berkson]


def _columns_at(
    design: Design, values: list[np.ndarray], trust_records: bool = False
) -> np.ndarray:
    pairs = zip(values, design.measurement.latents, strict=True)
    columns = design.columns.at([(value - x.origin) / x.scale for value, x in pairs])
    if trust_records and (binary := design.measurement.binary):
        best = np.where(np.isnan(binary.record), binary.truth, binary.record)
        return np.where(best == 1, columns[:, 1], columns[:, 0])
    return as_recorded(design, columns)


def _covariate(fit: RegressionFit, name: str, filled: list[np.ndarray]) -> Covariate:
    design = fit._model.design
    columns, latents = design.columns, design.measurement.latents
    for k, latent in enumerate(latents):
        if latent.name != name:
            continue
        slopes = {
            j: (as_recorded(design, slope) if slope.ndim else slope) / latent.scale
            for (j, i), slope in columns.slopes.items()
            if i == k
        }
        proxy = latent.design.proxy if isinstance(latent.design, Validation) else None
        sd = _error_sd(fit, latent)
        return Covariate(name, latent.naive, filled[k], slopes, sd, proxy)
    if (binary := design.measurement.binary) and binary.name == name:
        both = columns.at([(v - x.origin) / x.scale for v, x in zip(filled, latents, strict=True)])
        best = as_recorded(design, np.repeat([[0.0], [1.0]], design.rows, axis=1))
        slopes = dict(enumerate(both[:, 1] - both[:, 0]))
        return Covariate(name, binary.record, best, slopes, levels=tuple(map(str, binary.levels)))
    j = columns.names.index(name)
    return Covariate(name, columns.base[j, 0], columns.base[j, 0], {j: np.ones(())})


def _error_sd(fit: RegressionFit, latent: Latent) -> np.ndarray | float:
    """Of the value that is drawn: for replicates, of their mean."""
    how = latent.design
    if isinstance(how, Replicates):
        counts = np.count_nonzero(~np.isnan(latent.readings), axis=0)
        return fit.draws[f"error_sd({latent.name})"].mean() / np.sqrt(np.maximum(counts, 1))
    if isinstance(how, Reliability):
        reliability = how.value or fit.draws[f"reliability({latent.name})"].mean()
        return latent.scale * float(np.sqrt(1 - reliability))
    return np.sqrt(fit._model.design.measurement.covariance(latent.name))
