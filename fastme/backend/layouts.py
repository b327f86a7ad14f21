"""A bare logistic likelihood, described in the terms that `fit`'s kernel reads.

There is no prior and no latent. `sd` is one "extra": noise that enters the linear predictor
through a slope, which is the last coordinate of the point, after the coefficients.
"""

import numpy as np

from fastme._core.density import Density
from fastme.likelihood.compiled import density_of
from fastme.likelihood.layout import PADDING, Layout, Segment, Term, aligned
from fastme.parameters.tape import Program


def blank_data(rows: int, columns: int) -> np.ndarray:
    """(column, padded row), with the first column all ones and the others left to fill."""
    vectors = -(-rows // PADDING) | 1  # odd, so that the columns don't crowd one cache set
    data = aligned(columns, vectors * PADDING)
    data[0], data[1:, rows:] = 1, 0
    return data


def logistic_density(data: np.ndarray, rows: int, width: int, spread: str) -> Density:
    """`data` has `width` covariates, the first all ones; then 2y - 1; then any variances.

    `spread` is "none", "shared" (the noise has variance 1) or "by row".
    """
    zero, is_by_row, nothing = 2 * width, spread == "by row", np.empty(0, np.intc)
    segment = Segment(
        rows=rows,
        terms=[Term(data, np.eye(1, width)[0], mean=zero, covariance=zero, log_weight=zero)],
        family="bernoulli",
        own=zero,
        latent=nothing,
        shift=nothing,
        error=nothing,
        known_column=np.array([width + 1 if is_by_row else -1], np.intc),
        known_value=np.ones(1),
        shared_errors=not is_by_row,
        exact=spread == "none",
        kind="rowwise" if is_by_row else "folded",
    )
    return density_of(
        Layout(
            Program(width + 1, np.zeros(zero + 1), np.empty((0, 5), np.intc)),
            log_prior=zero,
            columns=width,
            latents=0,
            extras=int(spread != "none"),
            coefficients=0,
            slopes=width,
            prevalence=zero,
            own_count=0,
            family_constants=np.empty(0),
            segments=[segment],
        )
    )
