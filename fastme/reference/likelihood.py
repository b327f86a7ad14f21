"""The likelihood of a regression, from each row's full joint normal, in the data's own units.

It shares the reading of the data with `fit`, and none of the scaling, grouping or arithmetic.
"""

from collections.abc import Mapping
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from fastme.data.measurement import Latent
from fastme.errors.reliability import Reliability
from fastme.errors.replicates import Replicates
from fastme.exceptions import InputError
from fastme.guards import guarded
from fastme.model.dataset import Dataset, read_dataset
from fastme.model.strata import find_strata
from fastme.reference.families import INTEGRALS, Values

DESIGNS = ("Known", "Replicates", "Reliability", "Validation", "Berkson", "Misclassified")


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
    ) -> None:
        self.dataset = dataset = read_dataset(formula, data, family, errors, offset)
        strata = find_strata(dataset)
        self._strata, self._stratum = strata.labels, strata.codes(dataset)
        count = exposure_components
        self._components = [f" [{c + 1}]" for c in range(count)] if count > 1 else [""]
        self._regressors = _regressors(dataset)
        self._how: dict[str, Any] = {names[0]: how for names, how in dataset.errors.items()}
        for how in self._how.values():
            if type(how).__name__ not in DESIGNS:
                raise InputError(f"The reference has no {type(how).__name__}. Write it in first.")

    def __call__(self, values: Values) -> float:
        return float(self.rows(values).sum())

    @guarded
    def rows(self, values: Values) -> np.ndarray:
        """Each row's log likelihood: a sum over mixture components and true binary levels."""
        versions = range(2 if self.dataset.measurement.discrete else 1)
        terms = [
            np.log(values.get(f"weight{component}", 1.0))
            + self._log_record(values, version)
            + self._log_term(values, component, version)
            for component, version in product(self._components, versions)
        ]
        return special.logsumexp(terms, axis=0)

    def _predictor(self, values: Values, name: str, component: str, version: int) -> np.ndarray:
        mean = np.full(self.dataset.rows, values[f"{name} ~ Intercept{component}"])
        for regressor, column in self._regressors.items():
            mean += values.get(f"{name} ~ {regressor}", 0.0) * column[version]
        return mean

    def _log_record(self, values: Values, truth: int) -> np.ndarray | float:
        binary = self.dataset.measurement.discrete
        if binary is None:
            return 0.0
        kind = "sensitivity" if truth else "specificity"
        right = getattr(self._how[binary.name], kind)
        if not isinstance(right, Real) and binary.by_outcome:
            cases, controls = (
                values[f"{kind}({binary.name} | {g})"] for g in ("cases", "controls")
            )
            right = np.where(self.dataset.y.values == 1, cases, controls)
        elif not isinstance(right, Real):
            right = values[f"{kind}({binary.name})"]
        chance = np.select(
            [binary.record == truth, binary.record == 1 - truth], [right, 1 - right], 1
        )
        prior = special.expit((2 * truth - 1) * self._predictor(values, binary.name, "", truth))
        with np.errstate(divide="ignore"):
            return np.log(prior * chance * (binary.truth != 1 - truth))

    def _log_term(self, values: Values, component: str, version: int) -> np.ndarray:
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
                _entry(values, "sd", "corr", latents, j, k, given + ")" + component)
                for given in self._strata
            ]
            covariance[:, j, k] = np.array(entries)[self._stratum[version]]
        errors = [*readings, None]
        for (i, a), (j, b) in product(enumerate(errors, len(latents)), repeat=2):
            covariance[:, i, j] = self._error_covariance(values, a, b)

        # What is seen, and eta, are linear in them.
        loading, shift = np.zeros((n, m + 1, size)), np.zeros((n, m + 1))
        seen = np.zeros((n, m))
        for i, (k, r) in enumerate(readings):
            how = self._how.get(latents[k].name)
            loading[:, i, [k, len(latents) + i]] = 1
            shift[:, i] = (
                values[f"shift({how.readings[r]})"]
                if isinstance(how, Replicates) and how.shift and r
                else 0
            )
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

        log_seen, mu, s2 = _condition(seen, centre, joint)
        return log_seen + INTEGRALS[dataset.family.name](dataset, values, mu[:, None], s2[:, None])

    def _error_covariance(
        self, values: Values, a: tuple[int, int] | None, b: tuple[int, int] | None
    ) -> Any:
        """Of two readings, each a (latent, visit) pair, or None for the outcome."""
        measurement = self.dataset.measurement
        latents = measurement.classical
        known = measurement.covariance(
            *(latents[e[0]].name if e else measurement.noisy_outcome for e in (a, b))
        )
        if a is None or b is None:
            return known
        first, second = latents[a[0]], latents[b[0]]
        how, other = self._how.get(first.name), self._how.get(second.name)
        if isinstance(how, Replicates) and isinstance(other, Replicates):
            at_one_visit = _entry(values, "error_sd", "error_corr", latents, a[0], b[0], ")")
            return (a[1] == b[1]) * at_one_visit
        if isinstance(how, Reliability) and a == b:
            reliability = how.value or values[f"reliability({first.name})"]
            return (1 - reliability) * np.nanvar(first.readings[0], ddof=1)
        return known


def _entry(
    values: Values, sd: str, corr: str, latents: list[Latent], j: int, k: int, end: str
) -> float:
    a, b = latents[min(j, k)].name, latents[max(j, k)].name
    correlation = 1.0 if j == k else values[f"{corr}({a}, {b}{end}"]
    return correlation * values[f"{sd}({a}{end}"] * values[f"{sd}({b}{end}"]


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
