"""A cut of the awkward cases of bench/calibration.py, and the faults that they were made from."""

import numpy as np
import pytest
from trust import awkward, partial_likelihood
from trust.awkward_cases import CASES
from trust.varied_cases import HOSTILE

SETS = 3
QUICK = {"chains": 1, "draws": 300}
MOST_ERRORS = 4  # of the mean of the sets' estimates


def errors_off(score):
    return np.abs(score.mean - score.truth) / score.sd * np.sqrt(SETS)


@pytest.mark.parametrize("name", CASES | HOSTILE)
def test_the_default_finds_the_truth_or_refuses(name):
    score = awkward.score(name, SETS, **QUICK)
    if score.may_refuse:
        assert score.refused == 1
    else:
        assert score.refused == 0
        assert errors_off(score).max() < MOST_ERRORS


@pytest.mark.parametrize(
    "name",
    [
        "overdispersed counts",
        "underdispersed counts",
        "extra-binomial spread",
        "misclassified, skewed outcome",
        "misclassified, extra zeros",
        "interaction, unequal sigma",
        "replicates, two visits",
        "recall bias, continuous",
        "recall bias, binary",
        "noisy reference",
    ],
)
def test_the_model_as_stated_is_wrong_and_warns(name):
    score = awkward.score(name, SETS, robust=False, **QUICK)
    assert errors_off(score)[0] > MOST_ERRORS
    assert score.warned == 1


@pytest.mark.parametrize(
    "cell", [("steep", True, 15), ("bathtub", False, 30), ("spiked", True, 500)]
)
def test_cox_agrees_with_efron(cell):
    gap, ratio = partial_likelihood.compare(cell, 4)
    assert gap < partial_likelihood.MOST_GAP
    assert 0.8 < ratio < 1.1
