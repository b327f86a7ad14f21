"""The sum over nodes against the reference, which evaluates the formula on a fine grid."""

import numpy as np
import pytest
from built import build, slope_along
from curved_models import DESIGNS, example
from models import FAMILIES
from test_density import KERNELS, expected
from trust import nodes

import fastme
from fastme import Known, reference
from fastme.likelihood.grid import Rule, lay_grid
from fastme.model import node_rule

ROWS = 45  # more than one block of a batch, and no multiple of a vector
SHORT = {"chains": 1, "draws": 200, "sampler": "independence"}
CLOSE = 1e-3  # over all rows, each of which the rule holds to about 1e-5

pytestmark = pytest.mark.filterwarnings("ignore::fastme.DataWarning")

# The reference is slow where another latent leaves an integral at each node: keep those Gaussian.
WITH_OTHERS = ("berkson", "beside", "product", "skewed", "log_term", "replicate_limits")
ALONE = [design for design in DESIGNS if design not in WITH_OTHERS]
CASES = [
    *((design, "gaussian", bool(i % 2)) for i, design in enumerate(WITH_OTHERS)),
    *((design, list(FAMILIES)[i % 8], i < 8) for i, design in enumerate(ALONE)),
    *(("square", family, family == "logistic") for family in list(FAMILIES)[1:]),
    ("misclassified", "gaussian", True),
    ("product", "poisson", True),
    ("hinge", "logistic", True),
]


@pytest.fixture
def strictly(monkeypatch):
    """A fit all but ignores an error that is the same at every point. Here it counts."""
    monkeypatch.setattr(node_rule, "BIAS", 1.0)
    monkeypatch.setattr(node_rule, "LENIENCIES", np.ones(1))


def check_against_reference(arguments):
    model, rng = build(**arguments), np.random.default_rng(1)
    points = model.start[:, None] + 0.05 * rng.normal(size=(len(model.start), 2))
    model = node_rule.tuned(model, np.hstack([points, model.start[:, None]]), strictness=100)
    wanted = expected(model, reference.Likelihood(**arguments), points)
    point = points[:, 0]
    for kernel in KERNELS:
        density = kernel.RegressionDensity(model.layout)
        values, gradients = density.differentiate(points.T)
        np.testing.assert_allclose(values, wanted, rtol=0, atol=CLOSE)
        np.testing.assert_allclose(density.evaluate(points), values, rtol=0, atol=1e-8 * ROWS)
        slopes = [slope_along(density.evaluate, point, axis, 2e-4) for axis in np.eye(len(point))]
        np.testing.assert_allclose(gradients[0], slopes, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("design", "family", "robust"), CASES)
def test_every_way_of_summing(design, family, robust, strictly):
    check_against_reference(example(design, family, ROWS) | {"robust": robust})


def test_an_integral_at_each_node(strictly):
    check_against_reference(example("beside", "logistic", 20))


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("design", ["square", "lopsided"])
def test_lopsided_bars_on_an_outcome_with_limits(design, robust, strictly):
    arguments = example(design, "limits", ROWS)
    errors = arguments["errors"] | {"y": Known(minus="x_two", plus="x_err")}
    check_against_reference(arguments | {"errors": errors, "robust": robust})


@pytest.mark.parametrize(
    "case",
    [
        nodes.Case("spline", "logistic", rows=200),
        nodes.Case("hinge", "gaussian", twist="bars vary 100-fold", rows=120),
        nodes.Case("square", "gaussian", twist="sharp U", robust=False, rows=300),
    ],
    ids=["spline", "uneven bars", "sharp U"],
)
def test_the_rule_that_a_fit_chooses_moves_no_mean(case):
    assert nodes.shift(case.arguments(), 10, **SHORT)[0] < node_rule.ALLOWED_SHIFT


def test_a_rule_that_is_too_coarse_is_caught_and_refined(monkeypatch):
    arguments = nodes.Case("square", "gaussian", robust=False, rows=200).arguments()
    shifts, check = [], node_rule.shift_by_nodes
    monkeypatch.setattr(node_rule, "AIMED_SHIFT", 20 * node_rule.AIMED_SHIFT)
    monkeypatch.setattr(node_rule, "TAIL", 1.0)
    monkeypatch.setattr(
        node_rule, "shift_by_nodes", lambda *of: shifts.append(check(*of)) or shifts[-1]
    )
    fastme.fit(**arguments, seed=1, draws=400)
    assert shifts[0] > node_rule.ALLOWED_SHIFT > shifts[-1]

    monkeypatch.setattr(node_rule, "ALLOWED_SHIFT", 0.0)
    with pytest.warns(fastme.ConvergenceWarning, match="too coarse"):
        assert not fastme.fit(**arguments, seed=1, draws=400).info["draws_trusted"]


@pytest.mark.parametrize("side", [-1, 0, 1])
def test_a_grid_integrates_a_kinked_function_up_to_each_edge(side):
    """The integral of |t - 0.3| times a normal, over a row's side of its edge."""
    from scipy.integrate import quad

    edges = np.array([-0.5, 0.3, 0.9, 0.9])
    rule = Rule(np.array([5, 6, 5, 6]), np.full(4, -9.0), np.full(4, 9.0))
    grid = lay_grid(rule, np.zeros(4), np.array([0.3]), edges, side)

    def function(t):
        return np.abs(t - 0.3) * np.exp(-t * t / 2)

    for edge, first, count in zip(edges, grid.first, grid.counts, strict=True):
        own = slice(first, first + count)
        ends = (edge if side < 0 else -9, edge if side > 0 else 9)
        wanted = quad(function, *ends, points=[0.3] if ends[0] < 0.3 < ends[1] else None)[0]
        assert grid.widths[own] @ function(grid.places[own]) == pytest.approx(wanted, abs=1e-8)
