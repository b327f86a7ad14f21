"""Clustered rows' density and its gradient, against the reference, on every instruction set."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from built import build, log_prior, slope_along
from clustered_models import DESIGNS, clustered, with_effects
from models import FAMILIES
from scipy import stats

import fastme
from fastme import Known, Replicates, reference
from fastme._core import simd
from fastme.likelihood.cluster_layout import Quadrature
from fastme.model import cluster_rule

PER_ROW = 1e-7
ON_A_GRID = 1e-5  # for each cluster of yes/no outcomes
KERNELS = [simd.load(name) for name in simd.available()]
FINE = {1: [30], 2: [20, 12], 3: [16, 8, 6]}  # by the number of axes that move eta

pytestmark = pytest.mark.filterwarnings("ignore::fastme.DataWarning")


@pytest.fixture(autouse=True)
def without_tuning(monkeypatch):
    monkeypatch.setattr(cluster_rule, "with_nodes", lambda model: model)


def with_fine_nodes(layout):
    if (rule := layout.quadrature).is_exact:
        return layout
    counts = iter(FINE[sum(count > 1 for count in rule.counts)])
    return replace(
        layout, quadrature=Quadrature(tuple(next(counts) if n > 1 else 1 for n in rule.counts))
    )


def expected(model, likelihood, points):
    found = []
    for values in with_effects(model, points):
        if model.dataset.family.has_baseline:
            slopes = [values.get(name, 0) for name in model.dataset.columns.names]
            values["Intercept"] = -np.dot(slopes, model.column_means)
        found.append(likelihood(values))
    return found + log_prior(model, points)


def check_against_reference(arguments, first=None):
    """The gradient is held to differences of a density that is itself held to the reference."""
    model, likelihood = build(**arguments), reference.Likelihood(**arguments)
    layout, rng = with_fine_nodes(model.layout), np.random.default_rng(1)
    points = model.start[:, None] + 0.15 * rng.normal(size=(len(model.start), 2))
    points[0] = points[0] if first is None else first
    wanted, allowed = expected(model, likelihood, points), PER_ROW * model.dataset.rows
    allowed += sum(ON_A_GRID * batch.rows for batch in layout.segments if "yes_no" in batch.kind)
    assert np.isfinite(wanted).all()
    for kernel in KERNELS:
        density = kernel.RegressionDensity(layout)
        values, gradients = density.differentiate(points.T)
        alone = [density.evaluate(point[:, None])[0] for point in points.T]
        for found in (values, density.evaluate(points), alone):
            np.testing.assert_allclose(found, wanted, rtol=0, atol=allowed)
        if kernel is KERNELS[0]:
            slopes = [slope_along(density.evaluate, points[:, 0], a) for a in np.eye(len(points))]
        np.testing.assert_allclose(gradients[0], slopes, rtol=1e-6, atol=100 * allowed)
    return model


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_in_closed_form(design):
    check_against_reference(clustered(design, "gaussian"))


OTHERS = [family for family in FAMILIES if family != "gaussian"]
INTEGRATED = [design for design in DESIGNS if design != "three_columns"]


@pytest.mark.parametrize(
    ("design", "family"),
    sorted(
        {
            *((design, OTHERS[i % len(OTHERS)]) for i, design in enumerate(INTEGRATED)),
            *product(["replicates", "subject_time"], OTHERS),
        }
        - {("offset", "cox")}
    ),
)
def test_by_quadrature(design, family):
    check_against_reference(clustered(design, family))


@pytest.mark.parametrize("family", ["poisson", "weibull", "cox"])
@pytest.mark.parametrize("design", ["exact", "subject_bars", "subject_nested"])
def test_counts_and_times_merge_into_one_row_a_cluster(design, family):
    arguments = clustered(design, family, sizes=[2, 3] * 35 + [70]) | {"robust": False}
    assert check_against_reference(arguments).layout.segments[0].kind == "rate_clusters"


@pytest.mark.parametrize("sd", [0.5, 6.0])
@pytest.mark.parametrize("size", [2, 40])
def test_a_yes_no_grid_at_any_sd_and_size(sd, size):
    arguments = clustered("subject", "logistic", sizes=[size] * 12)
    model, tries = build(**arguments), np.linspace(-1, 25, 200)
    points = np.repeat(model.start[:, None], len(tries), axis=1)
    points[0] = tries
    sds = model.values_at(points)[model.names.index("sd(Intercept | id)")]
    points = points[:, [np.abs(sds - sd).argmin()] * 2]
    wanted = expected(model, reference.Likelihood(**arguments), points[:, :1])[0]
    assert {batch.kind for batch in model.layout.segments} == {"yes_no_clusters"}
    for kernel in KERNELS:
        found = kernel.RegressionDensity(model.layout).evaluate(points)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=12 * ON_A_GRID)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
@pytest.mark.parametrize("design", ["replicates", "subject_alone"])
def test_the_model_as_stated(design, family):
    check_against_reference(clustered(design, family) | {"robust": False})


@pytest.mark.parametrize("design", ["exact_slope", "known", "subject_time", "subject_group"])
def test_balanced_clusters_are_compressed(design):
    model = check_against_reference(clustered(design, "gaussian", sizes=[3] * 70 + [2, 4]))
    assert sum(batch.rows for batch in model.layout.segments) < 50


def test_an_error_bar_on_the_outcome():
    arguments = clustered("subject", "gaussian")
    check_against_reference(arguments | {"errors": arguments["errors"] | {"y": Known(sd="x_err")}})


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
def test_large_clusters_in_several_batches(family):
    arguments = clustered("subject", family, sizes=[600, 1, 300, 7, 70, 3, 2, 5])
    assert len(check_against_reference(arguments).layout.segments) > 1


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
def test_an_sd_near_zero(family):
    check_against_reference(clustered("subject", family), first=-2.0)


def test_a_reading_with_next_to_no_error_makes_no_false_peak():
    """The ratio of the two errors goes down to 1e-80 along one of the coordinates."""
    model = build(**clustered("subject", "gaussian", sizes=[3] * 40))
    steps = np.kron(np.eye(len(model.start)), -np.arange(1, 10))
    points = model.start[:, None] + np.hstack([0 * steps[:, :1], steps])
    assert model.values_at(points)[model.names.index("error_sd(s | s2)")].min() < 1e-60
    values = np.nan_to_num(model.density().evaluate(points), nan=-np.inf)
    assert values.max() < values[0] + 50


def test_the_coordinates_carry_the_stated_priors():
    """Few levels stretch the coefficients, and standardise the other factor's effects."""
    priors = {
        "Intercept": stats.norm(0, 2),
        "x": stats.norm(0, 1),
        "time": stats.norm(0, 1),
        "sigma": stats.halfnorm(),
        "sd(Intercept | site:id)": stats.expon(),
        "sd(time | site:id)": stats.gamma(2),
        "corr(Intercept, time | site:id)": stats.norm(0, 0.4),
        "sd(Intercept | site)": stats.halfnorm(),
    }
    data = clustered("exact", "gaussian")["data"]
    model = build("y ~ x + time + (1 + time | site:id) + (1 | site)", data, priors=priors)

    def flat(points):
        each = with_effects(model, points)
        return np.array([[*(v[name] for name in priors), *v["Intercept | site"]] for v in each]).T

    gaps, rng = [], np.random.default_rng(0)
    for point in model.start + 0.4 * rng.normal(size=(3, len(model.start))):
        values = flat(point[:, None])[:, 0]
        wanted = sum(prior.logpdf(v) for prior, v in zip(priors.values(), values, strict=False))
        wanted += stats.norm(0, values[len(priors) - 1]).logpdf(values[len(priors) :]).sum()
        jacobian = [slope_along(flat, point, axis, 1e-4) for axis in np.eye(len(point))]
        gaps.append(log_prior(model, point[:, None])[0] - wanted - np.linalg.slogdet(jacobian)[1])
    assert np.ptp(gaps) < 1e-5


def test_split_follow_up_is_the_whole():
    """The likelihood of one row for each subject, which needs no clusters at all."""
    whole = fastme.simulate.replicates(60, family="weibull", seed=1)
    data, event = whole.data.assign(id=range(60), start=0.0), whole.family.event
    early = data.assign(y=data["y"] / 3, **{event: 0})
    split = np.concatenate([early.to_records(), data.assign(start=early["y"]).to_records()])
    options = {"robust": False, "exposure_shape": "normal"}
    plain = fastme.log_density(
        whole.formula, data, family=whole.family, errors=whole.errors, **options
    )
    values = plain.parameters(plain.start)
    wanted = reference.Likelihood(
        whole.formula, data, family=whole.family, errors=whole.errors, **options
    )
    found = reference.Likelihood(
        whole.formula,
        split,
        family=fastme.Weibull(event, "start"),
        errors={"x": Replicates("w1", "w2", subject="id")},
        **options,
    )
    assert found(values) == pytest.approx(wanted(values), abs=1e-6)
