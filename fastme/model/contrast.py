"""The default prior of a misclassified covariate's effect, when only the outcome's mean is used.

The data then fix the contrast between the two records. Poor rates, or a ratio so large that the
contrast has levelled off, would explain it with a huge effect, and a wide prior has room for so
many of those that they win. So the prior is made flat in the contrast, as Jeffreys' would be.
"""

from fastme.families.links import IDENTITY
from fastme.model.attenuation import Regression
from fastme.model.error_parameters import ErrorParameters
from fastme.parameters.tape import Expr, exp, log, total
from fastme.parameters.transforms import Parameters

LEAST_SLOPE = 0.01  # rates may pass through those of a coin toss
WORDS = "{}, times the slope of the records' contrast in it"


def flatten_in_contrast(
    parameters: Parameters, regression: Regression, errors: ErrorParameters
) -> None:
    dataset, scales = regression.ground.dataset, regression.ground.outcome.scales
    if not (dataset.measurement.discrete and dataset.y.by_mean):
        return
    steps = (dataset.columns.base[:, 1] - dataset.columns.base[:, 0]).mean(axis=1) / scales
    own = {j: p for j, p in regression.coefficients.items() if steps[j]}
    chances, log_odds = errors.record.chances[0], errors.prevalence[0]
    is_linear = dataset.family.link is IDENTITY
    is_learnt = any(isinstance(of_truth[0], Expr) for of_truth in chances)
    if any(parameters.has_prior(p.name) for p in own.values()) or (is_linear and not is_learnt):
        return
    if not is_linear:  # the level with the higher mean has more than its share of the total
        log_odds += total(float(steps[j]) * p.value for j, p in own.items())
    odds = exp(log_odds)
    no, yes = (odds * true / (odds * true + false) for false, true in zip(*chances, strict=True))
    parameters.log_jacobian += log((yes - no) * (yes - no) + LEAST_SLOPE**2) / 2
    for p in own.values():
        p.default_words = WORDS
