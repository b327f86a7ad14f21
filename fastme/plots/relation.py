"""The outcome against one covariate, with the other terms held at their means. No drawing here.

Each row keeps an `adjustment`: how far its own other terms move it from that curve. Taking that
away from the data gives partial residuals, which can be set beside the curves.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastme.data.curves import Curve
from fastme.families.links import COUNTS
from fastme.model.dataset import Dataset
from fastme.model.model import Model
from fastme.plots.covariate import Covariate, covariate_of, filled_readings, sampled_rows
from fastme.plots.profile import Profile, profile_of
from fastme.results.view import View

MOST_DRAWS = 4000


@dataclass(frozen=True)
class Predictor:
    """The linear predictor along the covariate, for one estimate or for each draw."""

    profile: Profile
    height: np.ndarray
    coefficients: np.ndarray  # (moved column, draw)

    def at(self, x: np.ndarray) -> np.ndarray:
        """(x, draw)."""
        return self.height + self.profile.at(x).T @ self.coefficients

    def mean(self) -> Predictor:
        coefficients = self.coefficients.mean(axis=1, keepdims=True)
        return Predictor(self.profile, self.height.mean(keepdims=True), coefficients)

    def against(self, x: np.ndarray) -> Predictor:
        """Less its value at one x."""
        return replace(self, height=self.height - self.at(x)[0])


@dataclass(frozen=True)
class Relation:
    """`rows` are those that can be drawn, and `adjustment` is theirs."""

    covariate: Covariate
    rows: np.ndarray
    adjustment: np.ndarray
    is_adjusted: bool  # for other covariates
    corrected: Predictor
    naive: Predictor | None
    span: tuple[float, float]  # beyond it, the corrected curve would rest on no true values

    def against(self, x: np.ndarray) -> Relation:
        """With each curve at 0 for one measured value."""
        corrected = self.corrected.against(self.covariate.place(x))
        return replace(self, corrected=corrected, naive=self.naive and self.naive.against(x))

    @property
    def eta(self) -> np.ndarray:
        """The rows' whole linear predictor."""
        fitted = (self.naive or self.corrected).mean()
        return fitted.at(self.covariate.x[self.rows])[:, 0] + self.adjustment


def measured_columns(model: Model) -> np.ndarray:
    """The formula's (column, row) values, with gaps in the noisy covariates filled in."""
    return _columns_at(model.dataset, filled_readings(model))


def relation_of(view: View, variable: str | None) -> Relation:
    dataset, filled = view.dataset, filled_readings(view.model)
    latents, covariate = dataset.measurement.latents, covariate_of(view, variable, filled)
    rows = np.flatnonzero(~np.isnan(covariate.x))
    offset = np.zeros(dataset.rows) if dataset.offset is None else dataset.offset
    reference = 0.0 if dataset.family.support is COUNTS else offset.mean()  # a rate per unit

    def predictor(profile: Profile, columns: np.ndarray, coefficients: np.ndarray) -> Predictor:
        means = columns.mean(axis=1)
        means[profile.moved] = 0
        return Predictor(profile, means @ coefficients + reference, coefficients[profile.moved])

    columns, x = _columns_at(dataset, filled), covariate.true_x[rows]
    sds, draws = columns.std(axis=1), view.coefficient_draws(MOST_DRAWS)
    profile = profile_of(dataset, covariate, np.append(x, covariate.place(covariate.x)), sds)
    likely, span = columns, (-np.inf, np.inf)
    if (curve := dataset.columns.curve) and curve.variable.name == covariate.name:
        span = curve.typical[0], curve.typical[-1]
    elif curve:
        likely = _columns_at(dataset, _spread_as_true(curve, filled))
    corrected = predictor(profile, likely, draws)

    estimates = draws.mean(axis=1)
    naive = view.naive_coefficients() if dataset.errors else None
    if naive:  # the points are at the measured values, as that fit sees them
        faces = [
            np.where(np.isnan(latent.naive), values, latent.naive)
            for latent, values in zip(latents, filled, strict=True)
        ]
        estimates, x = naive[0], covariate.x[rows]
        columns, some = _columns_at(dataset, faces, trust_records=True), sampled_rows(dataset)
        proxies = {w.name: face[some] for w, face in zip(latents, faces, strict=True) if w.proxy}
        if proxies:
            profile = profile_of(dataset, covariate, x, columns.std(axis=1), proxies)
    plain = predictor(profile, columns, estimates[:, None])
    own = (estimates @ columns)[rows]
    others = own - plain.at(x)[:, 0] + reference
    names = dataset.formula.covariates if covariate.column is None else dataset.columns.names
    has_others = len(set(names) - {"Intercept"}) > 1
    adjustment = others * has_others + offset[rows] - reference
    return Relation(
        covariate, rows, adjustment, has_others, corrected, plain if naive else None, span
    )


def _spread_as_true(curve: Curve, filled: list[np.ndarray]) -> list[np.ndarray]:
    """A curve's mean depends on its variable's spread, which the readings overstate."""
    ranks = filled[curve.latent].argsort().argsort()
    values = curve.typical[((ranks + 0.5) * len(curve.typical) / len(ranks)).astype(int)]
    values = curve.variable.logged(values)
    return [values if k == curve.latent else other for k, other in enumerate(filled)]


def _columns_at(
    dataset: Dataset, values: list[np.ndarray], trust_records: bool = False
) -> np.ndarray:
    inner = [x.inner(value) for value, x in zip(values, dataset.measurement.latents, strict=True)]
    return dataset.measurement.as_recorded(dataset.columns.at(inner, within=True), trust_records)
