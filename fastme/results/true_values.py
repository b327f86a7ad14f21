"""Each row's true covariates, given its measurements, its outcome and all the other rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fastme.exceptions import InputError
from fastme.likelihood.layout import normalised
from fastme.results.blocks import Posterior

ROUNDING = 1e-13  # an inner variance below this belongs to a value that was measured exactly


def true_values(posterior: Posterior) -> pd.DataFrame:
    posterior = replace(posterior, model=posterior.model.given_truth())
    dataset = posterior.model.dataset
    latents, discrete = dataset.measurement.latents, dataset.measurement.discrete
    if not (latents or discrete):
        raise InputError(
            "Every covariate of this fit is exact, so the data hold the true values. Declare the "
            "noisy ones in errors=."
        )
    means, variances = np.empty((2, len(latents), dataset.rows))
    chances = np.zeros((len(discrete.levels) if discrete else 0, dataset.rows))
    for rows, segment, found in posterior.with_moments():
        weights = normalised(found.log_weight + found.log_likelihood)[0] / posterior.size
        for k, x in enumerate(latents):
            centres, spreads = found.means[k], found.variances[k]
            if x.is_log:  # of a log-normal, over exp(x.centre)
                centres = np.exp(x.scale * centres + x.scale**2 * spreads / 2)
                spreads = centres**2 * np.expm1(x.scale**2 * spreads)
            means[k, rows] = mean = np.einsum("trd,trd->r", weights, centres)
            squares = spreads + (centres - mean[:, None]) ** 2
            variances[k, rows] = np.einsum("trd,trd->r", weights, squares)
        shares = weights.reshape(len(segment.terms), -1, *weights.shape[1:]).sum(axis=(1, 3))
        for level, of_level in enumerate(chances):
            is_at_level = [term.level == level for term in segment.terms]
            of_level[rows] = shares[is_at_level].sum(0) / shares.sum(0)

    columns = {}
    for k, (x, mean, variance) in enumerate(zip(latents, means, variances, strict=True)):
        if x.is_proxy:
            continue
        origin = x.centre if dataset.summed and dataset.summed.latent == k else x.origin
        origin, unit = (0, np.exp(x.centre)) if x.is_log else (origin, x.scale)
        columns[f"{x.name}_mean"] = origin + unit * mean
        columns[f"{x.name}_sd"] = unit * np.sqrt(np.where(variance > ROUNDING, variance, 0))
    if discrete and len(chances) == 2:
        columns[f"{discrete.name}_probability"] = chances[1]
    elif discrete:
        for level, of_level in zip(discrete.levels, chances, strict=True):
            columns[f"{discrete.name}_probability[{level}]"] = of_level
    return pd.DataFrame(columns, dataset.labels)
