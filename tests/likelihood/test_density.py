"""The compiled density and its gradient, against the reference, on every instruction set."""

from itertools import product

import numpy as np
import pytest
from built import build, log_jacobian, log_prior, named, slope_along
from models import DESIGNS, FAMILIES, example
from scipy import stats

import fastme
from fastme import Known, reference
from fastme._core import simd
from fastme.sampling.mode import find_mode

ROWS = 70  # more than one block of a batch, and no multiple of a vector
PER_ROW = 1e-8
KERNELS = [simd.load(name) for name in simd.available()]

pytestmark = pytest.mark.filterwarnings("ignore::fastme.DataWarning")


def expected(model, likelihood, points):
    design, found = model.dataset, []
    for values in named(model, points):
        if design.family.has_baseline:
            slopes = [values.get(name, 0) for name in design.columns.names]
            offset = 0 if design.offset is None else design.offset.mean()
            values["Intercept"] = -np.dot(slopes, model.column_means) - offset
        found.append(likelihood(values))
    return found + log_prior(model, points)


def check_against_reference(arguments, seed=1):
    model, likelihood = build(**arguments), reference.Likelihood(**arguments)
    rng, rows = np.random.default_rng(seed), model.dataset.rows
    points = model.start[:, None] + 0.15 * rng.normal(size=(len(model.start), 3))
    point, direction = points[:, 0], rng.choice([-1, 1], len(points)) / np.sqrt(len(points))
    wanted = expected(model, likelihood, points)
    wanted_slope = slope_along(lambda at: expected(model, likelihood, at), point, direction)
    assert np.isfinite(wanted).all()
    for kernel in KERNELS:
        density = kernel.RegressionDensity(model.layout)
        values, gradients = density.differentiate(points.T)
        for found in (
            values,
            density.evaluate(points),
            [density.evaluate(p[:, None])[0] for p in points.T],
        ):
            np.testing.assert_allclose(found, wanted, rtol=0, atol=PER_ROW * rows)
        assert gradients[0] @ direction == pytest.approx(wanted_slope, abs=PER_ROW * rows)
        # The quadrature's 1e-8 a row, over a step of 2e-3, bounds the error of the differences.
        differences = [slope_along(density.evaluate, point, axis) for axis in np.eye(len(point))]
        for j in np.flatnonzero(np.abs(gradients[0] - differences) > 5e-6 * rows):  # near a kink?
            differences[j] = slope_along(density.evaluate, point, np.eye(len(point))[j], 2e-4)
        np.testing.assert_allclose(gradients[0], differences, rtol=0, atol=5e-6 * rows)


@pytest.mark.parametrize(
    ("design", "family"),
    [pair for pair in product(DESIGNS, FAMILIES) if pair != ("no_intercept", "cox")],
)
def test_every_design_with_every_family(design, family):
    check_against_reference(example(design, family, ROWS)[0])


@pytest.mark.parametrize(
    ("design", "family"),
    [
        *product(
            ["known_rows", "replicates", "mixture"], ["binomial", "poisson", "negative_binomial"]
        ),
        *product(["misclassified", "validated_binary"], FAMILIES),
        *product(["validation", "interaction", "berkson_beside"], ["gaussian", "poisson"]),
    ],
)
def test_the_model_as_stated(design, family):
    check_against_reference(example(design, family, ROWS)[0] | {"robust": False})


@pytest.mark.parametrize("design", ["none", "known", "known_rows", "misclassified"])
def test_cox_with_coarse_times(design):
    arguments = example(design, "cox", 150)[0]
    arguments["data"]["y"] = np.ceil(arguments["data"]["y"] * 8) / 8
    assert 0 < build(**arguments).dataset.y.kernel_of_row.sum() < arguments["data"]["event"].sum()
    check_against_reference(arguments)


@pytest.mark.parametrize("design", ["none", "known", "misclassified"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_an_outcome_that_varies_too_much(design, family):
    arguments = example(design, family, ROWS)[0]
    arguments["data"][arguments["data"].columns.intersection(["y", "trials"])] *= 40
    assert design != "none" or build(**arguments).dataset.y.weights.max() < 0.1
    check_against_reference(arguments)


def test_a_fixed_sigma_beside_a_misclassified_covariate():
    arguments = example("validated_binary", "gaussian", ROWS)[0]
    check_against_reference(arguments | {"family": fastme.Gaussian(sigma=0.7)})


def test_a_proxy_that_is_shifted_in_cases():
    arguments = example("validation", "logistic", ROWS)[0]
    check_against_reference(arguments | {"errors": {"x": fastme.Validation("x1", True)}})


@pytest.mark.parametrize("design", ["replicates", "known_rows", "validated_binary"])
def test_more_rows_than_a_block_holds_at_one_point(design):
    check_against_reference(example(design, "logistic", 1203)[0])


def test_differential_misclassification():
    arguments = example("validated_binary", "logistic", ROWS)[0]
    errors = arguments["errors"] | {"b": fastme.Misclassified(proxy="b_said", differential=True)}
    check_against_reference(arguments | {"errors": errors})


def per_row_covariance(n, q):
    roots = np.random.default_rng(2).normal(size=(n, q, q + 2)) * 0.25
    return roots @ roots.transpose(0, 2, 1)


@pytest.mark.parametrize(
    "family", [FAMILIES["gaussian"], FAMILIES["limits"], fastme.Gaussian(sigma=0)]
)
@pytest.mark.parametrize(
    "errors",
    [
        {"y": Known(sd=0.4)},
        {"y": Known(sd="x_err"), "x": fastme.Replicates("x1", "x2")},
        {("x", "y"): Known(var=(0.2, 0.3), corr=-0.5)},
        {("y", "x"): Known(sd=(0.5, "x_err"), corr="corr"), "u": Known(sd=0.3)},
        {("x", "y", "u"): Known(cov=per_row_covariance(ROWS, 3))},
    ],
)
def test_errors_on_a_gaussian_outcome(errors, family):
    data = example("none", "limits", ROWS)[0]["data"]
    check_against_reference(
        {"formula": "y ~ x + u + z", "data": data, "family": family, "errors": errors}
    )


def test_three_correlated_latents():
    data = example("none", "logistic", ROWS)[0]["data"]
    errors = {("x", "u", "z"): Known(cov=per_row_covariance(ROWS, 3))}
    check_against_reference(
        {"formula": "y ~ x + u + z", "data": data, "family": "logistic", "errors": errors}
    )


PRIORS = {
    "coefficient": [stats.norm(0.3, 2), stats.t(4, -1, 3), stats.cauchy(0.2, 1.5)],
    "scale": [
        stats.halfnorm(scale=2), stats.expon(scale=3), stats.gamma(3, scale=0.5),
        stats.invgamma(3, scale=2), stats.lognorm(0.8, scale=2), stats.halfcauchy(scale=2),
    ],
    "proportion": [stats.beta(6, 2), stats.uniform(0.5, 0.45)],
    "correlation": [stats.beta(3, 2, loc=-1, scale=2)],
}  # fmt: skip


def kind_of(name):
    word = name.rpartition(" ~ ")[2].partition("(")[0].partition("[")[0]
    if word in ("sigma", "sd", "error_sd", "shape", "dispersion", "total_dispersion", "baseline"):
        return "scale"
    if word in ("reliability", "sensitivity", "specificity", "visit_corr"):
        return "proportion"
    return "correlation" if word.endswith("corr") else "coefficient"


@pytest.mark.parametrize("family", ["gaussian", "logistic", "negative_binomial", "weibull"])
@pytest.mark.parametrize(
    "design",
    [
        "two_replicated",
        "few_replicates",
        "range",
        "two_ranges",
        "validated_binary",
        "validation",
        "visits",
    ],
)
def test_given_priors_hold_in_the_datas_units(design, family):
    """Whatever the coordinates, the density is SciPy's at the named values, times the Jacobian."""
    arguments = example(design, family, 200)[0]
    names = list(build(**arguments).priors)
    priors = {
        name: PRIORS[kind_of(name)][i % len(PRIORS[kind_of(name)])] for i, name in enumerate(names)
    }
    model = build(**arguments, priors=priors)
    points = model.start[:, None] + 0.2 * np.random.default_rng(3).normal(size=(len(names), 4))
    wanted = [
        sum(priors[name].logpdf(values[name]) for name in names) + log_jacobian(model, names, point)
        for values, point in zip(named(model, points), points.T, strict=True)
    ]
    assert np.ptp(log_prior(model, points) - wanted) < 1e-6


@pytest.mark.parametrize("few", [False, True])
def test_default_priors_are_those_reported(few):
    """With LKJ(2) on three correlations, and each intercept's prior at the covariates' means."""
    data = example("none", "gaussian", 200)[0]["data"]
    errors = {
        "x": fastme.Replicates("x1", "x_few" if few else "x2"),
        ("u", "z"): Known(sd=(0.3, 0.2)),
    }
    model = build("y ~ x + u + z + shift", data, errors=errors, robust=False)
    names = list(model.priors)

    def log_density(values):
        centred = values | {
            "Intercept": np.dot([values[n] for n in model.coefficients], model.column_means)
        }
        for x in "xuz":
            centred[f"{x} ~ Intercept"] += values[f"{x} ~ shift"] * data["shift"].mean()
        a, b, c = (values[name] for name in names if model.priors[name] == "LKJ(2)")
        plain = {
            name: words.partition(" at ")[0]
            for name, words in model.priors.items()
            if words != "LKJ(2)"
        }
        total = sum(eval(words, vars(stats)).logpdf(centred[name]) for name, words in plain.items())
        return total + np.log(np.linalg.det([[1, a, b], [a, 1, c], [b, c, 1]]))

    points = model.start[:, None] + 0.2 * np.random.default_rng(3).normal(size=(len(names), 4))
    wanted = [
        log_density(v) + log_jacobian(model, names, p)
        for v, p in zip(named(model, points), points.T, strict=True)
    ]
    assert np.ptp(log_prior(model, points) - wanted) < 1e-4  # the words give six digits


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "design", ["none", "known_rows", "replicates", "validated_binary", "mixture"]
)
def test_rounding_makes_no_false_peak_far_from_the_posterior(design, family):
    """A sampler that proposed such a point would never leave it."""
    model = build(**example(design, family, ROWS)[0])
    density, rng = simd.kernel.RegressionDensity(model.layout), np.random.default_rng(0)
    mode = find_mode(density, model.start).centre
    moved = rng.random((len(mode), 600)) < rng.uniform(0.1, 1, 600)
    points = mode[:, None] + moved * rng.normal(size=moved.shape) * np.geomspace(3, 300, 600)
    values = density.evaluate(points)
    assert values[np.isfinite(values)].max() < density.evaluate(mode[:, None])[0] + 1
