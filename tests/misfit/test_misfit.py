"""Widening, the MSWD, and the warnings from rival models, against statsmodels and closed forms."""

import numpy as np
import pytest
import statsmodels.api as sm
from built import build, log_prior
from models import example
from scipy import optimize, stats

import fastme
from fastme import DataWarning, Gaussian, Known

SD_ERROR = 0.05  # four Monte Carlo errors of the sd of some 4,000 effective draws


def fan(rows=3000):
    x, z, noise = np.random.default_rng(0).normal(size=(3, rows))
    return {"x": x + 100, "z": z + 0.5 * x, "y": x + z + np.exp(0.6 * x) * noise}


def test_the_draws_get_whites_covariance():
    data = fan()
    plain = sm.OLS(data["y"], sm.add_constant(np.column_stack([data["x"], data["z"]])))
    white, usual = plain.fit(cov_type="HC0"), plain.fit()
    for robust, theirs in ((True, white), (False, usual)):
        fit = fastme.fit("y ~ x + z", data, robust=robust, seed=1)
        draws = np.array([fit.draws[name].ravel() for name in ("Intercept", "x", "z")])
        most = 1.06 if robust else 1  # as no direction is narrowed, the others gain a little
        ratios = draws.std(axis=1) / theirs.bse
        assert 1 - SD_ERROR < ratios.min() <= ratios.max() < most + SD_ERROR
        assert (np.abs(draws.mean(axis=1) - theirs.params) < 0.1 * theirs.bse).all()
        assert 0.99 < fit.info["widened"] / (theirs.bse[1] / usual.bse[1]) <= most
        assert ("widened" in str(fit)) == robust
    assert white.bse[1] > 1.3 * usual.bse[1]


def test_predictions_are_widened_and_leave_one_out_is_not():
    wide, plain = (fastme.fit("y ~ x + z", fan(), robust=r, seed=1) for r in (True, False))
    line = wide.draws["Intercept"] + 103 * wide.draws["x"]
    found = wide.predict({"x": 103, "z": 0}, draws=8000).loc[0, "sd"]
    assert found == pytest.approx(line.std())
    assert wide.loo(draws=200).elpd == plain.loo(draws=200).elpd


def test_a_model_that_fits_keeps_its_draws():
    study = fastme.simulate.replicates(500, seed=1)
    arguments = {"formula": "y ~ w1 + z", "data": study.data, "errors": {"w1": Known(sd=0.5)}}
    default, stated = (fastme.fit(**arguments, robust=r, seed=1) for r in (True, False))
    np.testing.assert_array_equal(default.draws["w1"], stated.draws["w1"])
    assert (default.info["allowed_for"], default.info["mswd"]) == ([], None)


def isochron(times):
    """With bars that are `times` too small, and York's least sum of squares for them."""
    rng = np.random.default_rng(0)
    x, (x_sd, y_sd) = rng.uniform(0, 10, 30), rng.uniform(0.05, 0.2, (2, 30))
    first, second = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 30).T
    w, y = x + times * x_sd * first, 1 + 2 * x + times * y_sd * second

    def scores(line):
        variance = y_sd**2 + (line[1] * x_sd) ** 2 - 2 * line[1] * 0.6 * x_sd * y_sd
        return (y - line[0] - line[1] * w) / np.sqrt(variance)

    errors = {("x", "y"): Known(sd=(x_sd, y_sd), corr=0.6)}
    arguments = {"data": {"x": w, "y": y}, "family": Gaussian(sigma=0), "errors": errors}
    return arguments, optimize.least_squares(scores, [1, 2])


@pytest.mark.parametrize("times", [1, 7])
def test_the_mswd_is_yorks_and_a_clear_excess_widens_the_line(times):
    arguments, york = isochron(times)
    fit, mswd = fastme.fit("y ~ x", **arguments, seed=1), 2 * york.cost / 28
    assert fit.info["mswd"] == pytest.approx(mswd, rel=1e-4)
    error = np.sqrt(np.linalg.inv(york.jac.T @ york.jac)[1, 1])
    error *= np.sqrt(mswd) * stats.t.ppf(0.975, 28) / 1.96 if times > 1 else 1
    assert fit.draws["x"].std() == pytest.approx(error, rel=SD_ERROR)
    assert abs(fit.draws["x"].mean() - york.x[1]) < 0.15 * error


def test_the_model_as_stated_warns_of_that_excess():
    with pytest.warns(DataWarning, match="MSWD .* too narrow"):
        fit = fastme.fit("y ~ x", **isochron(7)[0], robust=False, seed=1)
    assert fit.info["widened"] == 1


@pytest.mark.parametrize("robust", [True, False])
def test_weibull_warns_when_cox_disagrees(robust):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    reached = rng.exponential(np.exp(-x))
    data = {"x": x, "event": np.ones(2000), "power": reached**0.7, "bent": np.log1p(30 * reached)}
    options = {"family": fastme.Weibull("event"), "robust": robust, "draws": 500, "seed": 1}
    assert fastme.fit("power ~ x", data, **options).info["warnings"] == []
    with pytest.warns(DataWarning, match=r"doesn't suit .* Use fastme.Cox"):
        fastme.fit("bent ~ x", data, **options)


def test_cox_learns_nothing_from_rows_that_are_each_at_risk_alone():
    entry = np.arange(90.0)
    data = {"x": np.random.default_rng(0).normal(size=90), "t": entry + 0.5, "entry": entry}
    fit = fastme.fit(
        "t ~ x", data | {"event": np.ones(90)}, family=fastme.Cox("event", "entry"), seed=1
    )
    assert fit.draws["x"].std() == pytest.approx(2.5 / data["x"].std(), rel=0.15)  # the prior's


def test_a_single_event_narrows_nothing():
    data = {"x": np.random.default_rng(0).normal(size=120), "y": np.append(2, np.zeros(119))}
    fit = fastme.fit("y ~ x", data, family="poisson", errors={"x": Known(sd=0.4)}, seed=1)
    assert fit.info["widened"] >= 1


@pytest.mark.parametrize("design", ["replicates", "known_rows", "misclassified"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("count", [2, 900])
def test_the_rows_that_are_scored_add_up_to_the_density(design, family, count):
    model = build(**example(design, family, 203)[0])
    points = model.start[:, None] + 0.05 * np.random.default_rng(0).normal(
        size=(len(model.start), count)
    )
    rows = np.vstack(list(model.log_joints(points)))
    wanted = model.density().evaluate(points) - log_prior(model, points) - model.layout.constant
    assert len(rows) == 203
    np.testing.assert_allclose(rows.sum(axis=0), wanted, atol=1e-6)
