"""How each cluster's outcomes differ from what the formula's coefficients say."""

import numpy as np
import pandas as pd

from fastme.data.clusters import INTERCEPT
from fastme.exceptions import InputError
from fastme.results.blocks import Posterior
from fastme.results.clustered import ClusterPosterior


def cluster_effects(posterior: Posterior, name: str | None) -> pd.DataFrame:
    if not isinstance(posterior, ClusterPosterior):
        raise InputError("The fit has no random effects. Add one to the formula, as (1 | site).")
    clusters = posterior.clusters
    with_effects = [grouping for grouping in clusters.every if grouping.names]
    grouping = (with_effects or clusters.every)[0] if name is None else clusters.named(name)
    if not grouping.names:
        raise InputError(
            f"{grouping.name} has no random effects. Add (1 | {grouping.name}) to the formula; or "
            "for each subject's true covariates, use true_values()."
        )
    if grouping is clusters.main:
        means, variances = _of_main(posterior)
    else:
        draws = posterior.of_other([g is grouping for g in clusters.others].index(True))[None]
        means, variances = draws.mean(axis=2), draws.var(axis=2)
    columns: dict[str, np.ndarray] = {}
    scale = posterior.model.dataset.y.scale
    for effect, mean, variance in zip(grouping.names, means, variances, strict=True):
        columns |= {f"{effect}_mean": scale * mean, f"{effect}_sd": scale * np.sqrt(variance)}
    return pd.DataFrame(columns, grouping.labels)


def _of_main(posterior: ClusterPosterior) -> np.ndarray:
    """The (effect, cluster) means and variances, per unit of the user's own columns."""
    main, wiring = posterior.clusters.main, posterior.wiring
    units = np.diag(1 / np.array(wiring.scales))
    if INTERCEPT in main.names:
        units[main.names.index(INTERCEPT)] -= np.divide(wiring.origins, wiring.scales)
    moments = np.empty((2, len(main.names), main.count))
    for clusters, found in posterior.model.integrated(posterior.points):
        mean, *root = (
            np.tensordot(units, posterior.on_columns(of), 1) for of in (found.mean, *found.root)
        )
        variance = mean.var(axis=2) + np.square(root).sum(axis=0).mean(axis=2)
        moments[..., clusters] = mean.mean(axis=2), variance
    return moments
