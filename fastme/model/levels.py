"""Factors with many small levels, in a logistic model.

A free coefficient for each inflates every slope, and a noisy one runs away. Plain pooling would
undo the adjustment for the levels, so they are pooled around a regression on their own means of the
other columns (Mundlak, 1978).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastme.data.aliases import restore
from fastme.data.table import combine
from fastme.exceptions import InputError
from fastme.model.rough import Groundwork
from fastme.numerics.evidence import deviate
from fastme.numerics.least_squares import regress
from fastme.parameters.priors import Prior
from fastme.parameters.tape import Value, dot, total
from fastme.parameters.transforms import Parameter, Parameters

FEWEST_SETS, FEWEST_POOLED = 5, 10  # levels
WELL_FILLED = 30  # trials to a level
LEVEL_SD = Prior("lognorm", scale=0.8, shapes=(0.5,))  # in log odds
POOLED = "normal around a regression on the levels' means, with their level_sd"
TOO_EVEN = -4.0  # a normal deviate


@dataclass(frozen=True)
class Factor:
    name: str
    columns: list[int]
    codes: np.ndarray  # each row's level
    coding: np.ndarray  # (level, column), on the inner scale


def sparse_factors(ground: Groundwork) -> Iterator[Factor]:
    dataset, columns = ground.dataset, ground.dataset.columns
    if not dataset.family.link.latent_variance or columns.spec is None or dataset.y.context is None:
        return
    for term, indices in columns.spec.term_indices.items():
        places, levels = list(indices), len(indices) + 1
        if levels < FEWEST_SETS or dataset.y.context.sum() >= WELL_FILLED * levels:
            continue
        if any(map(columns.is_noisy, places)):
            continue
        codes = combine(columns.base[j, 0] for j in places)
        if codes.max() < levels:
            first = np.unique(codes, return_index=True)[1]
            coding = columns.base[:, 0, first][places].T / ground.outcome.scales[places]
            yield Factor(restore(str(term)), places, codes, coding)


def refuse_matched_sets(ground: Groundwork) -> None:
    """Matching fixes each set's number of cases, so those vary far less than chance allows."""
    outcome = ground.dataset.y
    for factor in sparse_factors(ground) if outcome.is_yes_no else ():
        rows, cases = np.bincount(factor.codes), np.bincount(factor.codes, outcome.values)
        share, dof = outcome.values.mean(), len(rows) - 1
        ratio = np.sum((cases - rows * share) ** 2 / rows) / (share * (1 - share) * dof)
        if (cases == 1).all() or (rows - cases == 1).all() or deviate(ratio, dof) < TOO_EVEN:
            raise InputError(
                f"The {len(rows):,} levels of {factor.name} look like matched sets of cases and "
                "controls. A coefficient for each would inflate every odds ratio, and for pairs "
                "square it. Adjust for the variables that were matched on instead. Or, for pairs, "
                "make one row of each, with whether its first member is the case as the outcome, "
                "and fit the first's values less the second's with no intercept (0 + ...): a "
                "difference has twice the error variance."
            )


def pool_levels(
    parameters: Parameters, ground: Groundwork, coefficients: dict[int, Parameter]
) -> None:
    """The coordinates become the levels' departures in units of their sd, which mixes better."""
    factors = [
        factor
        for factor in sparse_factors(ground)
        if len(factor.coding) >= FEWEST_POOLED
        if not any(parameters.has_prior(coefficients[j].name) for j in factor.columns)
    ]
    if not factors:
        return
    taken = {j for factor in factors for j in factor.columns}
    places = [j for j in range(len(ground.outcome.means)) if j != ground.dataset.columns.intercept]
    others = ground.measured_columns()[[j not in taken for j in places]]
    for factor in factors:
        own, rows = [coefficients[j] for j in factor.columns], np.bincount(factor.codes)
        means = [np.ones(len(rows)), *(np.bincount(factor.codes, x) / rows for x in others)]
        axes, sizes, _ = np.linalg.svd(np.transpose(means), full_matrices=False)
        axes = axes[:, sizes > 1e-8 * sizes[0]]
        effects = [_combined(row, [p.value for p in own]) for row in factor.coding]
        along = [dot(axis.tolist(), effects) for axis in axes.T]
        parameters.log_jacobian -= (dot(effects, effects) - dot(along, along)) / 2

        sd = parameters.positive(f"level_sd({factor.name})", LEVEL_SD.scale, LEVEL_SD).value
        has_reference = len(own) < len(rows)
        coding = np.column_stack([factor.coding, *[np.ones(len(rows))] * has_reference])
        for p, weights in zip(own, regress(coding, axes), strict=False):
            p.move(sd * p.value + (1 - sd) * dot(weights.tolist(), along))
            p.is_relative, p.default_words = True, POOLED
        parameters.allowances.append(
            f"The {len(rows):,} levels of {factor.name} are small, so they are partly pooled."
        )


def _combined(weights: np.ndarray, values: list[Value]) -> Value:
    return total(float(weights[j]) * values[j] for j in np.flatnonzero(weights))
