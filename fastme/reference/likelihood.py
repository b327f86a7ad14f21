"""The likelihood of a regression, from each row's full joint normal, in the data's own units.

It shares with `fit` the reading of the data and the constants that a first fit freezes, and none of
the scaling or arithmetic.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from fastme.data.expansion import evaluator_on
from fastme.data.table import Table
from fastme.exceptions import InputError
from fastme.guards import guarded
from fastme.model.builder import build_model
from fastme.model.dataset import Dataset, read_dataset, rows_used
from fastme.reference.cluster_integral import log_outcomes_of_clusters
from fastme.reference.clusters import given_readings
from fastme.reference.designs import DESIGNS, entry, error_covariance, reading_shift, record_chance
from fastme.reference.families import Values, by_mean, log_outcomes
from fastme.reference.sources import Sources
from fastme.reference.spreads import by_row
from fastme.reference.summed import Nodes

NEGLIGIBLE = 60  # below a row's log density of its measurements


class Likelihood:
    """The density of the outcome and the measurements, given the exact covariates.

    It takes the model's arguments of `fastme.fit`, and is called with a value for each parameter
    under its name in `Fit.draws`.

    The random effects of the factor that has the subjects, or else the most levels, are integrated
    out. Those of any other factor are given, as arrays in the order of its sorted levels, under
    names such as "Intercept | site" and "x ~ Intercept | site". Their own density is left out.

    Examples
    --------
    >>> likelihood = Likelihood("y ~ 1", {"y": [-1.0, 1.0]})
    >>> round(likelihood({"Intercept": 0.0, "sigma": 1.0}), 3)
    -2.838
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        family: Any = "gaussian",
        errors: Mapping[Any, Any] | None = None,
        offset: str | None = None,
        exposure_components: int = 1,
        exposure_shape: str = "auto",
        robust: bool = True,
    ) -> None:
        dataset = read_dataset(formula, data, family, errors, offset, robust, exposure_shape)
        for how in dataset.errors.values():
            if type(how).__name__ not in DESIGNS:
                raise InputError(f"The reference has no {type(how).__name__}. Write it in first.")
        model = build_model(dataset, None, exposure_components)
        self._model, self.dataset = model, (dataset := model.dataset)
        strata = model.strata
        self._strata, self._stratum = strata.labels, strata.codes(dataset)
        count = exposure_components
        self._components = [f" [{c + 1}]" for c in range(count)] if count > 1 else [""]
        self._regressors = _regressors(dataset)
        self._nodes = None
        if dataset.summed:
            parsed = dataset.formula
            table = rows_used(Table(data), parsed, dataset.family, dataset.errors, offset)[0]
            on_rows = evaluator_on(parsed, table, dataset.measurement, dataset.columns)
            self._nodes = Nodes(dataset, on_rows, model.names)

    def __call__(self, values: Values) -> float:
        return float(self.rows(values).sum())

    @guarded
    def rows(self, values: Values) -> np.ndarray:
        """Each row's log likelihood: a sum over mixture components, true levels and any nodes.

        Clustered rows aren't independent, so then it is each cluster's, in the order of
        `dataset.clusters.main.labels`.
        """
        dataset, values = self.dataset, by_row(self._model, values)
        if dataset.clusters:
            sources = self._sources(values, "", 0)
            given = given_readings(dataset, values, sources, *self._eta(values, sources, 0))
            return given.log_measured + log_outcomes_of_clusters(dataset, values, given)
        terms = []
        for component, version in product(self._components, range(len(self._stratum))):
            sources = self._sources(values, component, version)
            if self._nodes:
                terms.append(self._nodes.terms(values, sources, version, self._overall(values)))
            else:
                terms.append(self._term(values, sources, version)[:, None])
            terms[-1][0] += np.log(values.get(f"weight{component}", 1.0))
            terms[-1][0] += self._log_level(values, version)
        logs, mu, s2 = np.concatenate(terms, axis=1)
        measured = special.logsumexp(logs, axis=0)
        if dataset.y.by_mean:
            power = 1.0 if dataset.y.weights is None else dataset.y.weights
            return measured + power * by_mean(dataset, values, np.exp(logs - measured), mu, s2)

        # The family sees each term of each row as a row, unless it has next to no weight.
        term, row = np.nonzero(logs > measured - NEGLIGIBLE)
        logs[logs <= measured - NEGLIGIBLE] = -np.inf
        logs[term, row] += log_outcomes(dataset, values, row, mu[term, row], s2[term, row])
        return special.logsumexp(logs, axis=0)

    def _overall(self, values: Values) -> tuple[float, float]:
        """The mean and the sd over all rows of a skewed exposure."""
        assert self._nodes
        if not self._nodes.summed.is_skewed:
            return 0.0, 1.0
        name, versions = self._nodes.x.name, range(len(self._stratum))
        means = np.array([self._predictor(values, name, "", version) for version in versions])
        within = [np.mean(values[f"sd({name}{given})"] ** 2) for given in self._strata]
        return means.mean(), np.sqrt(means.var() + np.dot(self._model.strata.shares, within))

    def _predictor(self, values: Values, name: str, component: str, version: int) -> np.ndarray:
        mean = np.full(self.dataset.rows, values[f"{name} ~ Intercept{component}"])
        for regressor, column in self._regressors.items():
            mean += values.get(f"{name} ~ {regressor}", 0.0) * column[version]
        return mean

    def _log_level(self, values: Values, truth: int) -> np.ndarray | float:
        """Of a misclassified covariate's true level, and its record."""
        if (variable := self.dataset.measurement.discrete) is None:
            return 0.0
        later = [self._predictor(values, label, "", truth) for label in variable.labels.values()]
        prior = special.softmax([np.zeros(self.dataset.rows), *later], axis=0)[truth]
        with np.errstate(divide="ignore"):
            return np.log(prior * record_chance(self.dataset, values, truth))

    def _sources(self, values: Values, component: str, version: int) -> Sources:
        dataset, n = self.dataset, self.dataset.rows
        measurement = dataset.measurement
        latents, q = measurement.latents, len(measurement.classical)
        readings = [(k, r) for k, x in enumerate(latents) for r in range(len(x.readings))]
        m = len(readings)

        size = len(latents) + m + 1
        mean, covariance = np.zeros((n, size)), np.zeros((n, size, size))
        for k, x in enumerate(latents):
            mean[:, k] = self._predictor(values, x.name, component, version) if k < q else x.naive
            covariance[:, k, k] = 0 if k < q else measurement.covariance(x.name)
        for j, k in product(range(q), repeat=2):
            entries = [
                entry(values, "sd", "corr", latents, j, k, given + ")" + component)
                for given in self._strata
            ]
            covariance[:, j, k] = np.array(entries)[self._stratum[version], np.arange(n)]
        errors = [*readings, None]
        for (i, a), (j, b) in product(enumerate(errors, len(latents)), repeat=2):
            covariance[:, i, j] = error_covariance(dataset, values, a, b)

        loading, seen = np.zeros((m, size)), np.zeros((n, m))
        for i, (k, r) in enumerate(readings):
            loading[i, [k, len(latents) + i]] = 1
            mean[:, len(latents) + i] = reading_shift(dataset, values, k, r)
            seen[:, i] = latents[k].readings[r]
        return Sources(mean, covariance, loading, seen)

    def _term(self, values: Values, sources: Sources, version: int) -> np.ndarray:
        """For each row: the log density of its readings, and eta's mean and variance given them."""
        return sources.given_readings(*self._eta(values, sources, version), self.dataset.offset)

    def _eta(self, values: Values, sources: Sources, version: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's level, and its slope on each source."""
        dataset, columns = self.dataset, self.dataset.columns
        beta = [values[name] for name in columns.names]
        level = np.dot(beta, columns.base[:, version])
        slopes = np.zeros(sources.mean.shape)
        for (j, k), slope in columns.slopes.items():
            x = dataset.measurement.latents[k]
            effect = beta[j] * (slope[version] if slope.ndim else slope) / x.scale
            slopes[:, k] += effect
            level -= effect * x.origin
        return level, slopes


def _regressors(dataset: Dataset) -> dict[str, np.ndarray]:
    """Every (version, row) column that an exposure may be regressed on, by name."""
    columns, latents = dataset.columns, dataset.measurement.latents
    found = {
        name: base
        for name, base in zip(columns.names, columns.base, strict=True)
        if name != "Intercept"
    }
    for (j, k), slope in columns.slopes.items():
        found[f"{columns.names[j]} per {latents[k].name}"] = slope / latents[k].scale
    for x in latents:
        if x.stand_in is not None:
            found[x.proxy or x.name] = x.stand_in
    if dataset.offset is not None:
        found[str(dataset.offset_name)] = dataset.offset
    found |= dataset.exposure_columns
    return {name: np.broadcast_to(column, columns.base.shape[1:]) for name, column in found.items()}
