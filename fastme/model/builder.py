"""From a `Design` to a `Model`: the parameter table, wired to the compiled density's layout."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from fastme.data.measurement import Latent
from fastme.errors.base import Known, Reliability, Replicates
from fastme.exceptions import InputError
from fastme.likelihood.layout import Layout
from fastme.likelihood.segments import Slots
from fastme.model import unknowns
from fastme.model.attenuation import Regression, remove_error
from fastme.model.basis import OFFSET, base_key, choose_basis, slope_key
from fastme.model.checks import check_design, check_residual, stated_variance
from fastme.model.dataset import Design
from fastme.model.model import Model
from fastme.model.rough import (
    RoughExposure,
    as_recorded,
    rough_exposure,
    rough_outcome,
    slope_evidence,
)
from fastme.model.strata import find_strata
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Expr, Value, exp, log, maximum, sqrt, total
from fastme.parameters.transforms import HALF_NORMAL, Parameter, Parameters

MAX_COMPONENTS = 10
CLEAR_SLOPE = 3.5  # standard errors from 0
FLOOR = 1.5  # over the root of the rows
IMPOSSIBLE = -1e4  # the log of a rate of 0


def build_model(
    design: Design, priors: Mapping[str, Any] | None = None, components: int = 1
) -> Model:
    """Check that the design is identified, and lay out its posterior."""
    if components > MAX_COMPONENTS:
        raise InputError(
            f"exposure_components is {components}; the limit is {MAX_COMPONENTS}. Try 2 or 3."
        )
    if components > 1 and not design.measurement.classical:
        raise InputError(
            "exposure_components describes the true values of noisy continuous covariates, and "
            "errors has none that need it. Leave it out."
        )
    return _Builder(design, priors, components).model()


class _Builder:
    """Declares the parameters in the order in which users read them."""

    def __init__(self, design: Design, priors: Mapping[str, Any] | None, components: int) -> None:
        self.design, self.components = design, components
        self.latents = latents = design.measurement.classical
        self.basis = choose_basis(design)
        self.strata = find_strata(design)
        self.z = self.basis.columns(design)
        recorded = [as_recorded(design, column) for column in self.z]
        roughs = [rough_exposure(design, latent, recorded) for latent in latents]
        self.rough = rough_outcome(design, roughs)
        self.warnings = check_design(design, recorded, [rough.filled for rough in roughs])
        check_residual(design, self.rough)

        self.table = table = Parameters(priors, design.columns.names)
        self.coefficients = unknowns.add_coefficients(table, design, self.rough)
        self.own = design.family.add_parameters(table, design.y, self.rough.fit)

        partial = np.concatenate([[1.0], self.basis.partial])
        errors = [_rough_error(design, latent) for latent in latents]
        table.defaults_on_sampled = components == 1 and any(map(_has_range, latents))
        self.is_weak = [
            components == 1
            and (_has_range(x) or (_has_few_repeats(x) and not table.defaults_on_sampled))
            for x in latents
        ]
        variances = [
            rough.variance
            if is_weak
            else max(rough.variance - error / max(_mean_count(x), 1), rough.variance / 4)
            for x, rough, error, is_weak in zip(latents, roughs, errors, self.is_weak, strict=True)
        ]
        self.exposure = unknowns.add_exposure(
            table, latents, self.basis, partial, self.strata, roughs, variances, components
        )
        self.floors = [
            _floor(design, rough, recorded) if is_weak and not _has_range(x) else 0.0
            for x, rough, is_weak in zip(latents, roughs, self.is_weak, strict=True)
        ]
        self.errors = self._add_errors(errors, variances)
        self.shifts = [unknowns.add_shifts(table, latent) for latent in latents]
        self.record = unknowns.Record([0.0] * self.basis.size)
        if binary := design.measurement.binary:
            self.record = unknowns.add_record(table, binary, self.basis, self.z, partial)

    def model(self) -> Model:
        table, design = self.table, self.design
        layout, slots = self._lay_out()
        pairs = [*((p.label, p.reported) for p in table.table), *self._derived().items()]
        shown = dict(pairs)
        for name, count in Counter(name for name, _ in pairs).items():
            if count > 1:
                raise InputError(f"Two parameters would be named {name!r}. Rename that column.")
        components = [
            [p.label for p in table.table if p.component == c] + [f"weight [{c + 1}]"]
            for c in range(self.components if self.components > 1 else 0)
        ]
        priors = {p.label: table.words(p) for p in table.table}
        priors |= {
            names[-1]: f"Dirichlet({unknowns.COMPONENT_CONCENTRATION:g})" for names in components
        }
        model = Model(
            design=design,
            layout=layout,
            slots=slots,
            basis=self.basis,
            strata=self.strata,
            column_means=self.rough.means,
            start=np.array(table.start),
            names=list(shown),
            report=table.tape.compile(list(shown.values())),
            priors=priors,
            coefficients=[p.name for p in self.coefficients.values()],
            family_parameters=[p.name for p in self.own],
            components=components,
            warnings=self.warnings,
        )
        sorter = model.sorter(design, self.z)
        segments = [segment for rows in sorter.groups() for segment in sorter.quickest(rows)]
        return replace(
            model, layout=replace(layout, segments=segments, constant=sorter.log_constant())
        )

    def _scaled_bases(self) -> np.ndarray:
        """(column, z): the base of each scaled column of the formula."""
        bases = np.array([self.basis.weights[base_key(j)] for j in range(len(self.rough.means))])
        if self.design.columns.intercept is not None:
            bases[self.design.columns.intercept, 0] += 1  # centring would remove it
        bases[:, 0] -= self.rough.means
        bases /= self.rough.scales[:, None]
        return np.where(np.abs(bases) > 1e-14, bases, 0)

    def _scaled_slopes(self) -> np.ndarray:
        """(column, latent, z)."""
        latents = self.design.measurement.latents
        slopes = np.zeros((len(self.rough.means), len(latents), self.basis.size))
        for j, k in self.design.columns.slopes:
            slopes[j, k] = (
                self.basis.weights[slope_key(j, k)] * latents[k].scale / self.rough.scales[j]
            )
        return slopes

    def _add_errors(self, rough: list[float], variances: list[float]) -> list[list[Value]]:
        """The part of the latents' error covariance that `Known` doesn't hold."""
        q = len(self.latents)
        matrix: list[list[Value]] = [[0.0] * q for _ in range(q)]
        sds = {}
        for k, x in enumerate(self.latents):
            if isinstance(x.design, Replicates):
                sds[k] = self._add_error_sd(k, rough[k], variances[k])
            elif isinstance(x.design, Reliability):
                matrix[k][k] = (
                    self._add_range(k, x.design.between)
                    if x.design.between
                    else 1 - x.design.highest
                )
        replicated = unknowns.add_error_correlations(
            self.table, [self.latents[k] for k in sds], list(sds.values())
        )
        for j, row in zip(sds, replicated.matrix(), strict=True):
            for k, entry in zip(sds, row, strict=True):
                matrix[j][k] = entry
        return matrix

    def _add_error_sd(self, k: int, rough: float, variance: float) -> Parameter:
        table, latent = self.table, self.latents[k]
        name = f"error_sd({latent.name})"
        if not self.is_weak[k]:
            return table.positive(name, math.sqrt(rough), unit=latent.scale)
        start = min(max(rough / variance, 1e-6), 0.8)
        draw_variance = functools.partial(table.between, 0.0, start=start)
        sd = sqrt(remove_error(self._regression(), k, draw_variance, self.floors[k]))
        table.log_jacobian -= log(sd)
        return table.add(name, "scale", sd, HALF_NORMAL, unit=latent.scale)

    def _add_range(self, k: int, between: tuple[float, float]) -> Value:
        table, name = self.table, f"reliability({self.latents[k].name})"
        default = Prior("uniform", between[0], between[1] - between[0])
        low, high = table.support(name, default)
        low, high = max(low, between[0]), min(high, between[1])
        if low >= high:
            raise InputError(
                f"The prior for {name!r} gives no weight to the range {between}. Widen either."
            )

        def draw_variance(most: Value) -> Value:  # the measurement's inner variance is 1
            reliability = table.flat_between(maximum(1 - most, low), high)
            return 1 - table.add(name, "proportion", reliability, default).value

        return (
            remove_error(self._regression(), k, draw_variance)
            if self.is_weak[k]
            else draw_variance(1.0)
        )

    def _regression(self) -> Regression:
        slopes = self._scaled_slopes()[:, : len(self.latents)]
        family = self.design.family
        return Regression(
            family,
            self.coefficients,
            self.design.columns.intercept,
            self.own[0] if family.is_linear and self.own else None,
            self.exposure,
            self.strata.shares,
            self._scaled_bases(),
            slopes[..., 0],
            np.asarray(slopes.any(axis=2)),
        )

    def _eta(self) -> tuple[list[Value], list[Value]]:
        """The inner eta's coefficients on z, and those of each latent's and extra's slope."""
        design, outcome = self.design, self.design.y

        def combined(weights: np.ndarray) -> list[Value]:
            sums: list[Value] = [0.0] * weights[0].size
            flat = weights.reshape(len(weights), -1)
            for j, i in zip(*np.nonzero(flat), strict=True):
                if j in self.coefficients:
                    sums[i] += float(flat[j, i]) * self.coefficients[j].value
            return sums

        offset = self.basis.weights.get(OFFSET, np.zeros(self.basis.size)).tolist()
        own = design.family.kernel_parameters(self.own, outcome)
        shift = design.family.intercept_shift(own, outcome) - offset[0]
        bases = combined(self._scaled_bases())
        bases[1:] = [
            c + weight / outcome.scale for c, weight in zip(bases[1:], offset[1:], strict=True)
        ]
        if not self.rough.is_centred:
            bases[0] -= (outcome.centre + shift) / outcome.scale
        elif intercept := self.coefficients.get(design.columns.intercept):  # type: ignore[arg-type]
            others = {j: p for j, p in self.coefficients.items() if p is not intercept}
            intercept.correction = shift - total(
                self.rough.means[j] * p.reported for j, p in others.items()
            )
        slopes = combined(self._scaled_slopes())
        if design.measurement.noisy_outcome:
            slopes += [1.0] + [0.0] * (self.basis.size - 1)
        return bases, slopes

    def _lay_out(self) -> tuple[Layout, Slots]:
        outputs: list[Value] = []

        def place(values: Iterable[Value]) -> int:
            offset = len(self.table.start) + len(outputs)
            outputs.extend(values)
            return offset

        q, exposure, outcome = len(self.latents), self.exposure, self.design.y
        zero, (bases, slopes) = place([0.0]), self._eta()
        own = self.design.family.kernel_parameters(self.own, outcome)
        slots = Slots(
            zero=zero,
            means=[
                place(v for k in range(q) for v in exposure.coefficients(c, k))
                for c in range(self.components)
            ],
            covariances=[
                [place(v for row in s.matrix() for v in row) for s in of]
                for of in exposure.covariances
            ],
            errors=place(v for row in self.errors for v in row) + np.arange(q * q).reshape(q, q),
            shifts=[place(shifts) for shifts in self.shifts],
            log_weights={key: place([value]) for key, value in self._log_weights().items()},
        )
        offsets = {
            "log_prior": place([self.table.log_prior()]),
            "coefficients": place(bases),
            "slopes": place(slopes),
            "prevalence": place(self.record.prevalence),
            "own": place(own),
        }
        layout = Layout(
            self.table.tape.compile(outputs),
            columns=self.basis.size,
            latents=q,
            extras=len(slopes) // self.basis.size - q,
            own_count=len(own),
            family_constants=outcome.constants,
            **offsets,  # type: ignore[arg-type]
        )
        return layout, slots

    def _log_weights(self) -> dict[tuple[int, int, int, int], Value]:
        weights = {}
        groups: list[Any] = self.record.rates or [None]
        for (c, weight), (group, rates), truth in product(
            enumerate(self.exposure.log_weights),
            enumerate(groups),
            range(2 if self.record.rates else 1),
        ):
            weights[c, truth, -1, group] = weight
            for record in (0, 1) if rates else ():
                right = rates[1 - truth]
                chance = right if record == truth else 1 - right
                is_possible = isinstance(chance, Expr) or chance > 0
                weights[c, truth, record, group] = weight + (
                    log(chance) if is_possible else IMPOSSIBLE
                )
        return weights

    def _derived(self) -> dict[str, Value]:
        """A mixture's weights, and the reliability of a single reading where none was stated."""
        derived: dict[str, Value] = {}
        if self.components > 1:
            derived = {f"weight [{c + 1}]": exp(w) for c, w in enumerate(self.exposure.log_weights)}
        for k, x in enumerate(self.latents):
            error = self.errors[k][k] + _known_error(self.design, x)
            if isinstance(x.design, Replicates) or (isinstance(x.design, Known) and error):
                variance = unknowns.true_variance(self.exposure, k, self.strata, self.basis.factor)
                derived[f"reliability({x.name})"] = variance / (variance + error)
        return derived


def _has_range(latent: Latent) -> bool:
    return isinstance(latent.design, Reliability) and latent.design.between is not None


def _mean_count(latent: Latent) -> float:
    return np.count_nonzero(~np.isnan(latent.readings)) / latent.readings.shape[1]


def _has_few_repeats(latent: Latent) -> bool:
    """The ridge bends by about 1 / repeats, and is about 1 / sqrt(rows) wide."""
    counts = np.count_nonzero(~np.isnan(latent.readings), axis=0)
    repeats = np.maximum(counts - 1, 0).sum()
    return isinstance(latent.design, Replicates) and repeats < min(
        4 * math.sqrt(len(counts)), len(counts) / 3
    )


def _floor(design: Design, rough: RoughExposure, z: list[np.ndarray]) -> float:
    """The reliability below which the priors, and not the data, would fix the measured slope."""
    has_noise = design.family.is_linear or design.family.latent_variance is not None
    if has_noise and slope_evidence(design, rough, z) > CLEAR_SLOPE:
        return 0.0
    return FLOOR / math.sqrt(design.rows)


def _known_error(design: Design, latent: Latent) -> float:
    """The median stated variance of the readings that have one, on the inner scale."""
    variance = np.broadcast_to(design.measurement.covariance(latent.name), design.rows)
    stated = variance[(variance > 0) & ~np.isnan(latent.readings[0])]
    return float(np.median(stated)) / latent.scale**2 if len(stated) else 0.0


def _rough_error(design: Design, latent: Latent) -> float:
    """A typical error variance of one reading, on the inner scale."""
    if not isinstance(latent.design, Replicates):
        return float(np.median(stated_variance(design, latent))) / latent.scale**2
    mean = latent.mean_reading
    repeats = np.count_nonzero(~np.isnan(latent.readings)) - np.count_nonzero(~np.isnan(mean))
    squares = sum(np.nansum((reading - mean) ** 2) for reading in latent.readings)
    return float(squares / repeats) / latent.scale**2
