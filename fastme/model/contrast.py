"""The default prior of a misclassified covariate's effect, when only the outcome's mean is used.

The data then fix the contrast between the records. Poor rates, or a ratio so large that the
contrast has levelled off, would explain it with a huge effect, and a wide prior has room for so
many of those that they win. So the prior is made flat in the contrast, as Jeffreys' would be.
With more levels there are several contrasts, and the slope is the volume that the effects map to.
"""

import numpy as np

from fastme.families.links import IDENTITY
from fastme.model.attenuation import Regression
from fastme.model.error_parameters import ErrorParameters
from fastme.parameters.tape import Expr, Value, dot, eliminate, exp, log, total
from fastme.parameters.transforms import Parameters

LEAST_SLOPE = 0.01  # rates may pass through those of a coin toss
WORDS = "{}, times the slope of the records' contrast in it"


def flatten_in_contrast(
    parameters: Parameters, regression: Regression, errors: ErrorParameters
) -> None:
    dataset, scales = regression.ground.dataset, regression.ground.outcome.scales
    if not (dataset.measurement.discrete and dataset.y.by_mean):
        return
    base = dataset.columns.base
    steps = (base - base[:, :1]).mean(axis=2) / scales[:, None]  # (column, level)
    own = {j: p for j, p in regression.coefficients.items() if steps[j].any()}
    chances = errors.record.chances[0]
    is_linear = dataset.family.link is IDENTITY
    is_learnt = any(isinstance(of_truth[0], Expr) for of_truth in chances)
    if any(parameters.has_prior(p.name) for p in own.values()) or (is_linear and not is_learnt):
        return
    log_odds: list[Value] = [0.0, *(of_level[0] for of_level in errors.prevalence)]
    if not is_linear:  # a level with a higher mean has more than its share of the total
        for level in range(1, len(log_odds)):
            log_odds[level] += total(float(steps[j, level]) * p.value for j, p in own.items())
    odds = [exp(value) for value in log_odds]
    joint = [[a * b for a, b in zip(odds, of, strict=True)] for of in zip(*chances, strict=True)]
    slopes = []  # [direction of the levels' effects][record]
    for direction in _directions(steps[list(own)]):
        means = [dot(direction, of_record) / total(of_record) for of_record in joint]
        centre = total(means) / len(means)
        slopes.append([mean - centre for mean in means])
    squares = [[dot(a, b) + LEAST_SLOPE**2 * (a is b) for b in slopes] for a in slopes]
    parameters.log_jacobian += total(map(log, eliminate(squares)[1])) / 2
    for p in own.values():
        p.default_words = WORDS


def _directions(steps: np.ndarray) -> list[list[float]]:
    """Orthonormal contrasts among the levels, which span those that the formula can fit."""
    _, sizes, axes = np.linalg.svd(steps - steps.mean(axis=1, keepdims=True), full_matrices=False)
    return axes[sizes > 1e-8 * sizes.max(initial=0)].tolist()
