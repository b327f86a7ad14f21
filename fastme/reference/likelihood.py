"""The likelihood of a regression, from each row's full joint normal, in the data's own units.

It shares with `fit` the reading of the data and the constants that a first fit freezes, and none of
the scaling or arithmetic.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from fastme.exceptions import InputError
from fastme.guards import guarded
from fastme.model.builder import build_model
from fastme.model.dataset import Dataset, read_dataset
from fastme.reference.designs import DESIGNS, entry, error_covariance, reading_shift, record_chance
from fastme.reference.families import INTEGRALS, Values, by_mean
from fastme.reference.spreads import by_row


class Likelihood:
    """The density of the outcome and the measurements, given the exact covariates.

    It takes the model's arguments of `fastme.fit`, and is called with a value for each parameter
    under its name in `Fit.draws`.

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
        robust: bool = True,
    ) -> None:
        dataset = read_dataset(formula, data, family, errors, offset, robust)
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

    def __call__(self, values: Values) -> float:
        return float(self.rows(values).sum())

    @guarded
    def rows(self, values: Values) -> np.ndarray:
        """Each row's log likelihood: a sum over mixture components and true levels."""
        dataset, values = self.dataset, by_row(self._model, values)
        terms = []
        for component, version in product(self._components, range(len(self._stratum))):
            terms.append(self._term(values, component, version))
            terms[-1][0] += np.log(values.get(f"weight{component}", 1.0))
            terms[-1][0] += self._log_level(values, version)
        logs, mu, s2 = np.array(terms).swapaxes(0, 1)[..., None]
        measured = special.logsumexp(logs, axis=0)
        weights, power = (
            np.exp(logs - measured),
            1 if dataset.y.weights is None else dataset.y.weights,
        )
        if dataset.y.by_mean:
            return measured[:, 0] + power * by_mean(dataset, values, weights, mu, s2)
        integral = INTEGRALS.get(dataset.y.kernels[0], INTEGRALS[dataset.family.name])
        outcomes = [power * integral(dataset, values, *term) for term in zip(mu, s2, strict=True)]
        return special.logsumexp(logs[..., 0] + outcomes, axis=0)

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

    def _term(self, values: Values, component: str, version: int) -> np.ndarray:
        """For each row: the log density of its readings, and eta's mean and variance given them."""
        dataset, n = self.dataset, self.dataset.rows
        measurement, columns = dataset.measurement, dataset.columns
        latents, q = measurement.latents, len(measurement.classical)
        readings = [(k, r) for k, x in enumerate(latents) for r in range(len(x.readings))]
        m = len(readings)

        # Independent sources: the latents, then the errors of the readings and of the outcome.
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

        # What is seen, and eta, are linear in them.
        loading, shift = np.zeros((n, m + 1, size)), np.zeros((n, m + 1))
        seen = np.zeros((n, m))
        for i, (k, r) in enumerate(readings):
            loading[:, i, [k, len(latents) + i]] = 1
            shift[:, i] = reading_shift(dataset, values, k, r)
            seen[:, i] = latents[k].readings[r]
        beta = [values[name] for name in columns.names]
        offset = 0 if dataset.offset is None else dataset.offset
        shift[:, m] = np.dot(beta, columns.base[:, version]) + offset
        loading[:, m, -1] = 1
        for (j, k), slope in columns.slopes.items():
            effect = beta[j] * (slope[version] if slope.ndim else slope) / latents[k].scale
            loading[:, m, k] += effect
            shift[:, m] -= effect * latents[k].origin
        centre = shift + np.einsum("nij,nj->ni", loading, mean)
        joint = loading @ covariance @ loading.transpose(0, 2, 1)

        return np.array(_condition(seen, centre, joint))


def _condition(
    seen: np.ndarray, centre: np.ndarray, joint: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log density of what was seen, and the last entry's mean and variance given that."""
    m, present = seen.shape[1], ~np.isnan(seen)
    residual = np.where(present, seen - centre[:, :m], 0)
    among = np.where(present[:, :, None] & present[:, None, :], joint[:, :m, :m], np.eye(m))
    across = np.where(present, joint[:, :m, m], 0)
    solved = np.linalg.solve(among, np.stack([residual, across], axis=-1))
    distance = np.sum(residual * solved[..., 0], axis=1)
    log_seen = -0.5 * (
        distance + np.linalg.slogdet(among)[1] + present.sum(axis=1) * np.log(2 * np.pi)
    )
    mu = centre[:, m] + np.sum(across * solved[..., 0], axis=1)
    return log_seen, mu, np.maximum(joint[:, m, m] - np.sum(across * solved[..., 1], axis=1), 0)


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
