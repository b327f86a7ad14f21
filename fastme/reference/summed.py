"""A summed covariate: a fine grid for each row, and the formula itself at its nodes."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import integrate, stats

from fastme.data.evaluator import Evaluator
from fastme.errors.base import design_of
from fastme.model.dataset import Dataset
from fastme.reference.designs import Values
from fastme.reference.sources import Sources

# The edges of Gauss-Legendre panels: on the exposure's scale, and in error sds around a reading.
EDGES = np.concatenate([np.arange(-4, 4, 1 / 16), np.arange(4, 12, 0.5), -np.arange(4.5, 12, 0.5)])
NEAR = np.arange(-8.0, 9.0)
POINTS, WEIGHTS = np.polynomial.legendre.leggauss(6)


class Nodes:
    """`values` and `log_widths` are (node, row), on the scale of the readings."""

    def __init__(self, dataset: Dataset, formula: Evaluator, parameters: list[str]) -> None:
        assert dataset.summed
        self.dataset, self.summed = dataset, dataset.summed
        self.x = x = dataset.measurement.latents[self.summed.latent]
        size = design_of(dataset.errors, x.name).error_size(x, dataset.measurement)
        is_fixed = size.dof == np.inf and f"error_sd({x.name})" not in parameters
        is_known = x.counts > 0 if x.columns else np.ones(dataset.rows, bool)
        self.is_sharp = is_sharp = is_known & (size.variance == 0) & is_fixed  # it has no error
        self.sides = np.zeros(x.readings.shape) if x.sides is None else x.sides
        self.is_exact = is_sharp & ~self.sides.any(axis=0)

        edges = self._edges()
        half = np.diff(edges, axis=0)[:, None] / 2
        places = (edges[:-1, None] + half * (1 + POINTS[:, None])).reshape(-1, dataset.rows)
        widths = (half * WEIGHTS[:, None]).reshape(places.shape)
        given = x.readings[0] if x.columns else x.naive
        self.values = np.where(self.is_exact, given, self.summed.value(places))
        only = np.arange(len(places))[:, None] == 0
        with np.errstate(divide="ignore"):
            self.log_widths = np.log(
                np.where(self.is_exact, only, widths * self.summed.rate(self.values))
            )

        # The formula is linear in the other latents: evaluate it at 0, and at 1 for each in turn.
        others = [other for other in dataset.measurement.latents if other is not x]
        formula = formula.take(np.tile(np.arange(dataset.rows), len(places)))
        zeros = {u.name: u.unlogged(np.zeros(formula.rows)) for u in others}
        zeros[x.name] = x.unlogged(self.values.ravel())
        frames = [zeros, *(zeros | {u.name: u.unlogged(np.ones(formula.rows))} for u in others)]
        found = np.array([formula(frame) for frame in frames])
        self.columns = np.nan_to_num(found.reshape(*found.shape[:3], *places.shape))

    def _edges(self) -> np.ndarray:
        x, summed, curve = self.x, self.summed, self.dataset.columns.curve
        variance = self.dataset.measurement.covariance(x.name) + summed.error * x.scale**2
        centres = [x.mean_reading if x.columns else x.naive, *x.readings[self.sides.any(axis=1)]]
        near = [np.nan_to_num(c + NEAR[:, None] * np.sqrt(variance), nan=x.centre) for c in centres]
        breaks = np.array(curve.breaks if curve else ())
        common = np.concatenate(
            [EDGES, summed.reach, summed.place(np.log(breaks) if x.is_log else breaks)]
        )
        edges = np.vstack([common[:, None].repeat(self.dataset.rows, 1), *map(summed.place, near)])
        low, high = np.clip(summed.reach, -30, 30)
        return np.sort(edges.clip(low, high), axis=0)

    def terms(
        self, values: Values, sources: Sources, version: int, overall: tuple[float, float]
    ) -> np.ndarray:
        """For each (node, row): the log of its mass with the readings; eta's mean and variance."""
        x, k, summed, latents = (
            self.x,
            self.summed.latent,
            self.summed,
            self.dataset.measurement.latents,
        )
        centre, variance = sources.mean[:, k], sources.covariance[:, k, k]
        if x.columns:
            logs = self._log_exposure(values, centre, np.sqrt(variance), overall)
        else:
            logs = self._log_scatter()

        # The other latents lean on it, by its standardised value.
        lean = sources.covariance[:, k] / np.where(variance > 0, variance, 1)[:, None]
        apart = summed.centre + summed.scale * (self.values - x.centre) / x.scale - centre
        mean = sources.mean + lean * apart[..., None]
        mean[..., k] = self.values
        covariance = sources.covariance - lean[:, :, None] * sources.covariance[:, None, k]
        seen, first = sources.seen.copy(), sum(len(other.columns) for other in latents[:k])
        for r in range(len(x.columns)):
            e = len(latents) + first + r
            covariance[:, e, e] = np.maximum(covariance[:, e, e], summed.least_error * x.scale**2)
            logs += self._log_mark(r, sources.mean[:, e], covariance[:, e, e])
            seen[self._is_marked(r), first + r] = np.nan

        beta = [values[name] for name in self.dataset.columns.names]
        level, *moved = np.einsum("j,fjnr->fnr", beta, self.columns[:, :, version])
        slopes = np.zeros(mean.shape)
        for j, eta in zip([j for j in range(len(latents)) if j != k], moved, strict=True):
            slopes[..., j] = eta - level
        given = replace(sources, mean=mean, covariance=covariance, seen=seen)
        found = given.given_readings(level, slopes, self.dataset.offset)
        found[0] += logs + self.log_widths
        return found

    def _log_exposure(
        self, values: Values, mean: np.ndarray, sd: np.ndarray, overall: tuple[float, float]
    ) -> np.ndarray:
        """Its density. `overall` has the mean and the sd over all rows, on the exposure's scale."""
        x, name = (
            self.summed.centre + self.summed.scale * self.summed.place(self.values),
            self.x.name,
        )
        log_slope = np.log(self.summed.scale / self.summed.rate(self.values))
        if self.summed.is_skewed:
            skew, tail = values[f"skew({name})"], values[f"tail({name})"]
            centre, spread = _moments(skew, tail)
            u = centre + spread * (x - overall[0]) / overall[1]
            turned = np.arcsinh(u) / tail - skew
            x = overall[0] + overall[1] * np.sinh(turned)
            log_slope += np.log(spread * np.cosh(turned) / tail / np.hypot(1, u))
        return stats.norm.logpdf(x, mean, sd) + log_slope

    def _log_scatter(self) -> np.ndarray:
        """Of the truth around an assigned value."""
        sd = np.sqrt(np.where(self.is_exact, 1, self.dataset.measurement.covariance(self.x.name)))
        return np.where(self.is_exact, 0, stats.norm.logpdf(self.values, self.x.naive, sd))

    def _is_marked(self, reading: int) -> np.ndarray:
        """Whether each row's reading is something other than the truth plus a normal error."""
        is_odd = self.x.bars is not None or self.x.cv is not None
        return (self.sides[reading] != 0) | self.is_sharp | is_odd

    def _log_mark(self, reading: int, shift: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The density of such a reading, or the chance of such a limit."""
        x, side = self.x, self.sides[reading]
        gap = x.readings[reading] - shift - self.values
        sd = np.sqrt(variance) if x.cv is None else x.cv * self.values
        with np.errstate(divide="ignore", invalid="ignore"):
            density = stats.norm.logpdf(gap, 0, sd)
            if x.bars is not None:
                sd = np.where(gap > 0, *x.bars)
                density = stats.norm.logpdf(gap / sd) - np.log(x.bars.mean(axis=0))
            chance = np.where(
                self.is_sharp, np.log(side * gap > 0), stats.norm.logcdf(side * gap / sd)
            )
        found = np.where(side != 0, chance, np.where(self.is_sharp, 0, density))
        return np.where(self._is_marked(reading) & ~np.isnan(gap), found, 0)


@cache
def _moments(skew: float, tail: float) -> tuple[float, float]:
    """The mean and the sd of sinh(tail * (asinh(normal) + skew))."""
    z = np.linspace(-12, 12, 2001)
    values, density = np.sinh(tail * (np.arcsinh(z) + skew)), stats.norm.pdf(z)
    mean = integrate.trapezoid(values * density, z)
    return mean, np.sqrt(integrate.trapezoid((values - mean) ** 2 * density, z))
