"""Each row's true covariates, given its measurements, its outcome and all the other rows."""

import numpy as np
import pandas as pd

from fastme.exceptions import InputError
from fastme.likelihood.layout import normalised
from fastme.results.blocks import Posterior

ROUNDING = 1e-13  # an inner variance below this belongs to a value that was measured exactly


def true_values(posterior: Posterior) -> pd.DataFrame:
    posterior = Posterior(posterior.model.given_truth(), posterior.points)
    dataset = posterior.model.dataset
    latents, discrete = dataset.measurement.latents, dataset.measurement.discrete
    if not (latents or discrete):
        raise InputError(
            "Every covariate of this fit is exact, so the data hold the true values. Declare the "
            "noisy ones in errors=."
        )
    means, variances = np.empty((2, len(latents), dataset.rows))
    chances = np.zeros((len(discrete.levels) if discrete else 0, dataset.rows))
    sorter = posterior.model.sorter(dataset)
    for rows in posterior.split(sorter.groups()):
        segment = sorter.row_by_row(rows)
        found = posterior.describe(segment, moments=bool(latents))
        weights = normalised(found.log_weight + found.log_likelihood)[0] / posterior.size
        for k in range(len(latents)):
            means[k, rows] = mean = np.einsum("trd,trd->r", weights, found.means[k])
            squares = found.variances[k] + (found.means[k] - mean[:, None]) ** 2
            variances[k, rows] = np.einsum("trd,trd->r", weights, squares)
        shares = weights.sum(axis=2)
        for level, of_level in enumerate(chances):
            is_at_level = [term.level == level for term in segment.terms]
            of_level[rows] = shares[is_at_level].sum(0) / shares.sum(0)

    columns = {}
    for x, mean, variance in zip(latents, means, variances, strict=True):
        if x.is_proxy:
            continue
        columns[f"{x.name}_mean"] = x.origin + x.scale * mean
        columns[f"{x.name}_sd"] = x.scale * np.sqrt(np.where(variance > ROUNDING, variance, 0))
    if discrete and len(chances) == 2:
        columns[f"{discrete.name}_probability"] = chances[1]
    elif discrete:
        for level, of_level in zip(discrete.levels, chances, strict=True):
            columns[f"{discrete.name}_probability[{level}]"] = of_level
    return pd.DataFrame(columns, dataset.labels)
