"""Quick least squares on the measured values: for scales, starting values and identification."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastme.data.measurement import Latent, shrink_imprecise
from fastme.errors.base import ErrorSize, Observations, design_of
from fastme.exceptions import InputError
from fastme.families.base import RoughFit
from fastme.model.basis import Basis, base_key, choose_basis, slope_key
from fastme.model.collinearity import is_single_precision, refuse_combinations, refuse_rounded_sums
from fastme.model.dataset import Dataset
from fastme.model.strata import Strata, find_strata
from fastme.numerics.least_squares import partial_norms, regress, tolerance, triangular_factor
from fastme.numerics.rows import some_rows

SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class RoughExposure:
    """A latent's mean reading regressed on z, on the inner scale."""

    coefficients: np.ndarray
    variance: float
    filled: np.ndarray  # the mean reading, with plausible values in the gaps


@dataclass(frozen=True)
class RoughOutcome:
    """Coefficients act on (column - mean) / scale; the means are 0 without an intercept."""

    is_centred: bool
    means: np.ndarray
    scales: np.ndarray
    partial: np.ndarray  # each scaled column's sd, given the others
    prior_centre: np.ndarray
    start: np.ndarray
    fit: RoughFit
    sample: np.ndarray  # the scaled columns, on some of the rows

    @cached_property
    def bulk(self) -> tuple[np.ndarray, np.ndarray]:
        """Each scaled column's median, and about how far its sd overstates its spread near that."""
        medians, rows = np.median(self.sample, axis=1), self.sample.shape[1]
        distances = np.sort(np.abs(self.sample - medians[:, None]))
        ties = np.count_nonzero(distances < 1e-12, axis=1)  # a column may be mostly zeros
        middle = np.minimum((ties + rows) // 2, rows - 1)
        spreads = 1.48 * distances[np.arange(len(medians)), middle]
        return medians, np.maximum(1 / np.where(spreads > 1e-12, spreads, 1) - 1, 1)

    @property
    def level_stretch(self) -> float:
        """On a prior for eta at the columns' means, which a long tail takes far from most rows."""
        medians, stretches = self.bulk
        return float(np.hypot(1, np.linalg.norm((stretches - 1) * medians)))


@dataclass(frozen=True)
class Groundwork:
    """All that is worked out of a dataset before any parameter is declared."""

    dataset: Dataset
    basis: Basis
    strata: Strata
    z: list[np.ndarray]  # each is (version, row)
    recorded: list[np.ndarray]  # the same, in each row's recorded version
    exposures: list[RoughExposure]  # of the classical latents
    outcome: RoughOutcome
    unrelated: int | None = None  # a place in the basis's keys that no true value is regressed on

    @classmethod
    def of(cls, dataset: Dataset) -> Groundwork:
        basis, strata = choose_basis(dataset), find_strata(dataset)
        z = basis.columns(dataset)
        recorded = [dataset.measurement.as_recorded(column) for column in z]
        exposures = [rough_exposure(dataset, x, recorded) for x in dataset.measurement.classical]
        return cls(dataset, basis, strata, z, recorded, exposures, _outcome(dataset, exposures))

    @property
    def measured_names(self) -> list[str]:
        columns = self.dataset.columns
        return [name for j, name in enumerate(columns.names) if j != columns.intercept]

    def measured_columns(self) -> np.ndarray:
        """(column, row): the formula's, less the intercept, scaled by their bulk, gaps filled."""
        x = _at_measured(self.dataset, self.exposures)
        others = [j for j in range(len(x)) if j != self.dataset.columns.intercept]
        scales = self.outcome.scales / self.outcome.bulk[1]
        return (x[others] - self.outcome.means[others, None]) / scales[others, None]

    def seen(self, name: str) -> Observations:
        """By a variable's design: with a row for each subject, if they share its true value."""
        d, z, labels = self.dataset, self.recorded, self.dataset.labels
        if d.clusters and (measurement := d.measurement.counted_once(name)) is not d.measurement:
            rows = d.clusters.main.first
            z, labels = [z[j][rows] for j in self.steady], labels[rows]
        else:
            measurement = d.measurement
        covariates = d.formula.covariates
        return Observations(measurement, d.columns, covariates, z, d.y, d.offset, labels, d.robust)

    @cached_property
    def steady(self) -> list[int]:
        """The columns of z that are the same on all of a subject's rows."""
        assert self.dataset.clusters
        return [j for j, z in enumerate(self.recorded) if self.dataset.clusters.main.is_constant(z)]

    @cached_property
    def sizes(self) -> list[ErrorSize]:
        """Of each latent's error. Ask only once its design has checked the data."""
        dataset, found = self.dataset, []
        for x in dataset.measurement.latents:
            once = dataset.measurement.counted_once(x.name)
            size = design_of(dataset.errors, x.name).error_size(once.latent(x.name), once)
            if dataset.clusters and x.once is not None and size.variance.ndim:
                size = replace(size, variance=size.variance[dataset.clusters.main.codes])
            found.append(size)
        return found

    @cached_property
    def bases(self) -> np.ndarray:
        """(column, z): the base of each scaled column of the formula."""
        bases = np.array([self.basis.weights[base_key(j)] for j in range(len(self.outcome.means))])
        if self.dataset.columns.intercept is not None:
            bases[self.dataset.columns.intercept, 0] += 1  # centring would remove it
        bases[:, 0] -= self.outcome.means
        bases /= self.outcome.scales[:, None]
        return np.where(np.abs(bases) > 1e-14, bases, 0)

    @cached_property
    def slopes(self) -> np.ndarray:
        """(column, latent, z): the same of its slope on each latent."""
        latents, scales = self.dataset.measurement.latents, self.outcome.scales
        slopes = np.zeros((len(scales), len(latents), self.basis.size))
        for j, k in self.dataset.columns.slopes:
            slopes[j, k] = self.basis.weights[slope_key(j, k)] * latents[k].scale / scales[j]
        return slopes

    @cached_property
    def straight_slopes(self) -> np.ndarray:
        """The same without a curve's columns, whose entries there are their partners."""
        if (curve := self.dataset.columns.curve) is None:
            return self.slopes
        slopes = self.slopes.copy()
        slopes[curve.columns] = 0
        return slopes


def rough_exposure(dataset: Dataset, latent: Latent, z: list[np.ndarray]) -> RoughExposure:
    variance = dataset.measurement.covariance(latent.name)
    w = (shrink_imprecise(latent.mean_reading, variance) - latent.centre) / latent.scale
    gaps = np.isnan(w)
    factor = triangular_factor([*z, w], np.flatnonzero(~gaps) if gaps.any() else None)
    # A slight ridge, since the measured rows may be too few to fix every coefficient.
    ridged = np.vstack([factor, 1e-3 * np.eye(len(z), len(z) + 1)])
    coefficients = regress(ridged[:, :-1], ridged[:, -1])
    fitted = np.zeros(len(w))
    for coefficient, column in zip(coefficients, z, strict=True):
        fitted += coefficient * column
    residuals = (w - fitted)[~gaps]
    w[gaps] = fitted[gaps] + np.resize(residuals, gaps.sum())
    spread = residuals.var() if len(residuals) > 2 * len(z) else 1.0
    return RoughExposure(coefficients, max(float(spread), 1e-12), w)


def _at_measured(dataset: Dataset, exposures: list[RoughExposure]) -> np.ndarray:
    latents = [e.filled for e in exposures] + [np.zeros(()) for _ in dataset.measurement.assigned]
    if curve := dataset.columns.curve:  # readings may lie outside its domain, or skip a group
        x, k = curve.variable, curve.latent
        latents[k] = curve.typical_in_order(latents[k] if x.columns else x.naive)
    return dataset.measurement.as_recorded(dataset.columns.at(latents))


def _outcome(dataset: Dataset, exposures: list[RoughExposure]) -> RoughOutcome:
    """Scale the formula's columns, and refuse any that add nothing."""
    columns, outcome, n = dataset.columns, dataset.y, dataset.rows
    x = _at_measured(dataset, exposures)
    is_centred = columns.intercept is not None or dataset.family.has_baseline
    others = [j for j in range(len(x)) if j != columns.intercept]
    if n < len(others) + is_centred:
        raise InputError(
            f"There are {len(others) + is_centred} coefficients and only {n} usable "
            f"row{'s' * (n > 1)}. Drop terms, or add rows."
        )
    singles = [j for j in others if is_single_precision(x[j])]
    means = x.mean(axis=1) * is_centred
    x -= means[:, None]
    scales = np.sqrt(np.einsum("ij,ij->i", x, x) / n)
    for j in others:
        if not scales[j] > 1e-13 * abs(means[j]):
            raise InputError(
                f"The column {columns.names[j]!r} is constant on the rows used, so it has no "
                "coefficient to find. Drop it from the formula."
            )
    if columns.intercept is not None:
        scales[columns.intercept] = 1.0
    x /= scales[:, None]

    offset = 0.0 if dataset.offset is None else dataset.offset
    mean_offset = np.mean(offset)
    bars = dataset.measurement.covariance(dataset.measurement.noisy_outcome)
    target, drop = dataset.family.rough_target(outcome, offset, bars)
    factor = triangular_factor([*(x[j] for j in others), np.broadcast_to(1.0, n), target])
    factor /= np.sqrt(n)
    predictors, ones, target = factor[:, :-2], factor[:, -2], factor[:, -1]
    refuse_combinations(dataset, predictors, others, tolerance(means, scales)[others])
    refuse_rounded_sums(dataset, predictors, others, singles, np.hypot(means, scales) / scales)

    partial, prior_centre, start = np.ones(len(x)), np.zeros(len(x)), np.zeros(len(x))
    spread = 1.0
    if others:
        partial[others] = partial_norms(predictors)
    if not is_centred:  # the columns themselves must reach the outcome's level
        level = (outcome.level + (outcome.centre - mean_offset) / outcome.scale) * ones
        prior_centre = regress(predictors, level)
        spread = max(1.0, float(np.linalg.norm(level - predictors @ prior_centre)))
        target = target + level
    start[others] = regress(predictors, target)
    residual_sd = float(np.linalg.norm(target - predictors @ start[others]))
    if columns.intercept is not None:
        prior_centre[columns.intercept] = outcome.level
        start[columns.intercept] = outcome.level + drop
    if n <= len(x):
        residual_sd = 1.0
    fit = RoughFit(max(residual_sd, 1e-14), spread)
    sample = x[:, some_rows(n, SAMPLE_ROWS)]
    return RoughOutcome(is_centred, means, scales, partial, prior_centre, start, fit, sample)
