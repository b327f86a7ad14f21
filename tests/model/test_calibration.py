"""A quick cut of bench/calibration.py: ranks are uniform, and are seen not to be under a fault."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from trust import coverage, ordinary, ranks
from trust.ranks import CONTROLS, GRID, LEVEL, OTHERS

# A cell alone has too few fits to test, so each design is pooled over families, and the reverse.
GRID_FITS, OTHER_FITS = 8, 50
# Some 250 tests share the 1%. With so few ranks, a p-value this small can be ten times too small.
BAR = LEVEL / 250 / 10


def test_every_design_and_every_family():
    found = ranks.margins([ranks.rank(cell, GRID_FITS) for cell in GRID])
    p_values = {(margin, name): p for margin, ps in found.items() for name, p in ps.items()}
    assert {margin for margin, _ in p_values} == {*ranks.DESIGNS, *ranks.FAMILIES}
    assert {key: p for key, p in p_values.items() if p < BAR} == {}


@pytest.mark.parametrize("cell", OTHERS, ids=lambda c: f"{c.design}-{c.family}-{c.sampler}")
def test_each_sampler_and_variant(cell):
    assert min(ranks.p_values([ranks.rank(cell, OTHER_FITS)]).values()) > BAR


# A prior matters most with few rows, and the likelihood with many.
@pytest.mark.parametrize(
    ("fault", "rows", "fits"), list(zip(CONTROLS, (8, 2000), (300, 80), strict=True))
)
def test_a_fault_is_caught_in_a_cell_that_passes_without_it(fault, rows, fits):
    faulty = replace(CONTROLS[fault], rows=rows)
    assert min(ranks.p_values([ranks.rank(faulty, fits)]).values()) < BAR
    sound = replace(faulty, fault=None)
    assert min(ranks.p_values([ranks.rank(sound, fits)]).values()) > BAR


def test_the_test_of_uniformity_has_uniform_p_values():
    samples = np.random.default_rng(0).random((500, 100))
    assert stats.kstest([ranks.p_value(sample) for sample in samples], "uniform").pvalue > 0.001


def test_intervals_cover_where_the_naive_ones_do_not():
    fits = 100
    found = coverage.cover(("logistic", 1000, 0.7), fits)
    assert found.covered > 0.95 - 4 * np.sqrt(0.95 * 0.05 / fits)
    assert found.naive < 0.2  # its slope is about 0.65 for 1, with a standard error of 0.07
    assert found.cost < 1.15


# 236 has large counts and a false mode; 551 has vague rates, and a misclassified slope near 0.
@pytest.mark.parametrize("number", [*range(8), 236, 551])
def test_ordinary_data_sets_are_fitted_quietly(number):
    outcome = ordinary.attempt(number)
    assert (outcome.failure, outcome.warnings) == (None, ()), outcome.label
