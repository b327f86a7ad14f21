"""Seeded simulations: the corrected fit finds the truth where the naive one misses it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from models import FAMILIES, SLOPES, example, outcome
from scipy import optimize, stats
from scipy.special import expit
from statsmodels.tools.numdiff import approx_hess

import fastme
from fastme import Berkson, Known, Misclassified, Reliability, Replicates, Validation

SDS = 4  # posterior sds that a mean may be from the truth


def fit(formula, data, **options):
    return fastme.fit(formula, data, **{"seed": 1, "chains": 2, "draws": 500} | options)


def check(result, truth, biased=()):
    """The naive estimates of the `biased` parameters must fail the same test."""
    for name, value in truth.items():
        draws = result.draws[name]
        assert abs(draws.mean() - value) < SDS * draws.std(), name
        if name in biased:
            assert abs(result._view.naive[name][0] - value) > SDS * draws.std(), name


def normals(count, rows, seed=0):
    return np.random.default_rng(seed).normal(size=(count, rows))


@pytest.mark.parametrize(
    ("design", "biased"),
    [
        ("known", "xz"),
        ("known_rows", "xz"),
        ("known_groups", "xz"),
        ("known_cov", "xu"),
        ("known_corr", "xu"),
        ("gaps", ""),
        ("replicates", "xz"),
        ("two_replicated", "xu"),
        ("mixed", "xu"),
        ("reliability", "xz"),
        ("range", "x"),
        ("validation", "xz"),
        ("berkson", ""),
        ("misclassified", "b"),
        ("uncertain_rates", "b"),
        ("validated_binary", "xb"),
        ("offset", "xz"),
    ],
)
def test_each_design(design, biased):
    arguments, truth = example(design, "gaussian", 5000 if "b" in biased else 12_000)
    check(fit(**arguments), truth, biased)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family(family):
    arguments, truth = example("known", family, 8000 if family == "logistic" else 2000)
    own = {"limits": {"sigma": 0.7}, "negative_binomial": {"dispersion": 0.4}}
    own |= {"gaussian": {"sigma": 0.7}, "weibull": {"shape": 1.4}}
    check(fit(**arguments), truth | own.get(family, {}), "x")


def test_berkson_error_flattens_a_logistic_slope():
    assigned, scatter = normals(2, 8000)
    y = outcome("logistic", 1.5 * (assigned + 1.2 * scatter), np.random.default_rng(1))["y"]
    result = fit("y ~ x", {"y": y, "x": assigned}, family="logistic", errors={"x": Berkson(1.2)})
    check(result, {"x": 1.5}, "x")


def test_differential_misclassification():
    rng, rows = np.random.default_rng(0), 4000
    b = rng.random(rows) < 0.4
    y = rng.random(rows) < expit(0.5 * b - 0.5)
    says = rng.random(rows) < np.where(b, np.where(y, 0.95, 0.7), np.where(y, 0.25, 0.05))
    data = {"y": y, "says": says, "b": np.where(rng.random(rows) < 0.3, b, np.nan)}
    options = {"formula": "y ~ b", "data": data, "family": "logistic"}
    result = fit(**options, errors={"b": Misclassified(proxy="says", differential=True)})
    rates = {"sensitivity(b | cases)": 0.95, "sensitivity(b | controls)": 0.7}
    check(result, {"b": 0.5, "specificity(b | cases)": 0.75} | rates, "b")
    with pytest.warns(fastme.DataWarning, match="contradict equal error rates"):
        fit(**options, errors={"b": Misclassified(proxy="says")}, robust=False)


def test_errors_shared_by_covariate_and_outcome_with_a_covariance_for_each_row():
    x, first, second, scatter = normals(4, 3000)
    roots = np.random.default_rng(1).uniform(0.3, 0.9, (3000, 2, 2)) * [[1, 0], [-1, 1]]
    errors = np.einsum("nij,jn->in", roots, [first, second])
    data = {"x": x + errors[0], "y": x + 0.4 * scatter + errors[1]}
    result = fit("y ~ x", data, errors={("x", "y"): Known(cov=roots @ roots.transpose(0, 2, 1))})
    check(result, {"x": 1, "sigma": 0.4}, ["x", "sigma"])
    assert "the errors of x and y" in " ".join(str(result).split())


def test_no_intrinsic_scatter_gives_demings_slope():
    x, error, noise = normals(3, 20_000)
    data = pd.DataFrame({"x": x + 0.5 * error, "y": 2 * x + 0.5 * noise})
    errors = {("x", "y"): Known(sd=(0.5, 0.5))}
    result = fit("y ~ x", data, family=fastme.Gaussian(sigma=0), errors=errors)
    check(result, {"x": 2}, "x")
    run, rise = np.linalg.eigh(data.cov())[1][:, -1]
    assert abs(result.draws["x"].mean() - rise / run) < result.draws["x"].std()


def test_a_limit_without_an_error_bar_is_still_a_limit():
    x, error, noise = normals(3, 2000)
    y = x + 0.5 * noise
    below = y < -0.3
    data = {"x": x + 0.5 * error, "y": y.clip(-0.3), "below": below}
    data["bar"] = np.where(below, np.where(x < -1, np.nan, 0), 1e-3)
    errors = {"x": Known(sd=0.5), "y": Known(sd="bar")}
    result = fit("y ~ x", data, family=fastme.Gaussian(less_than="below"), errors=errors)
    check(result, {"x": 1, "Intercept": 0, "sigma": 0.5}, "x")
    words = " ".join(str(result).split())
    assert f"{below.sum()} of 2,000 are below the value given" in words
    assert "sigma is the intrinsic scatter" in words


def test_affine_terms_are_formed_from_the_true_value():
    x, z, error, noise = normals(4, 3000)
    x = 20 + 10 * x
    data = {"x": x + 6 * error, "z": z, "y": (x - 23) / 10 * (1 + 0.5 * z) + 0.5 * noise}
    result = fit("y ~ I((x - 23) / 10) * z", data, errors={"x": Known(sd=6)})
    slopes = {"I((x - 23) / 10)": 1, "I((x - 23) / 10):z": 0.5}
    check(result, slopes | {"Intercept": 0, "z": 0}, slopes)


def test_a_known_reliability_gives_eivregs_moment_estimator():
    data = example("reliability", "gaussian", 100_000)[0]["data"]
    moments = data[["x", "z", "y"]].cov().to_numpy(copy=True)
    moments[0, 0] *= 0.8
    expected = np.linalg.solve(moments[:2, :2], moments[:2, 2])
    result = fit("y ~ x + z", data, errors={"x": Reliability(0.8)}, draws=2000)
    for name, value in zip("xz", expected, strict=True):
        assert abs(result.draws[name].mean() - value) < 0.1 * result.draws[name].std()


def test_two_components_beat_one_on_a_bimodal_covariate():
    rng, rows = np.random.default_rng(0), 1500
    x = np.where(rng.random(rows) < 0.2, 4, 0) + 0.5 * rng.normal(size=rows)
    data = {"x": x + rng.normal(size=rows)} | outcome("logistic", 1.5 * x - 3, rng)
    options = {"family": "logistic", "errors": {"x": Known(sd=1)}, "draws": 1500}
    one, two = (fit("y ~ x", data, **options, exposure_components=k) for k in (1, 2))
    check(two, {"x": 1.5, "weight [2]": 0.2, "x ~ Intercept [2]": 4})
    assert abs(two.draws["x"].mean() - 1.5) < abs(one.draws["x"].mean() - 1.5)


def test_components_that_trade_places_raise_no_alarm():
    """The true x is normal, so nothing tells the components apart. A warning would be an error."""
    arguments, truth = example("known", "gaussian", 150)
    one, two = (fit(**arguments, exposure_components=k, chains=4) for k in (1, 2))
    check(two, truth)
    assert abs(two.draws["x"].mean() - one.draws["x"].mean()) < 0.3 * one.draws["x"].std()
    assert (two.draws["x ~ Intercept [1]"] <= two.draws["x ~ Intercept [2]"]).all()


# The choices that were silently wrong when made the obvious way.


@pytest.mark.parametrize("partner", ["covariate", "offset", "berkson", "proxy"])
def test_the_exposure_depends_on_all_else_that_is_known(partner):
    known, own, error, scatter, noise = normals(5, 20_000)
    x = 0.7 * known + 0.7 * own
    u = known + 0.5 * scatter if partner in ("berkson", "proxy") else known
    data = {"x": x + 0.7 * error, "u": known, "y": x + u + 0.5 * noise}
    errors, options, truth = {"x": Known(sd=0.7)}, {"formula": "y ~ x + u"}, {"x": 1, "u": 1}
    if partner == "offset":
        options, truth = {"formula": "y ~ x", "offset": "u"}, {"x": 1}
    elif partner == "berkson":
        errors["u"] = Berkson(0.5)
    elif partner == "proxy":
        data |= {"w": known, "u": np.where(np.arange(len(u)) < 2000, u, np.nan)}
        errors["u"] = Validation("w")
    check(fit(**options, data=data, errors=errors), truth, "x")


@pytest.mark.parametrize(("levels", "term"), [(("a", "b"), "x:g[T.b]"), ((0, 1), "x:g")])
def test_unequal_spreads_do_not_pass_for_an_interaction(levels, term):
    x, error, noise = normals(3, 10_000)
    is_wide = np.arange(len(x)) % 2
    x *= 0.7 + 1.3 * is_wide
    data = {"x": x + 0.7 * error, "g": np.array(levels)[is_wide], "y": x + 0.5 * noise}
    result = fit("y ~ x * g", data, errors={"x": Known(sd=0.7)})
    spreads = {f"sd(x | g={level})": sd for level, sd in zip(levels, (0.7, 2), strict=True)}
    check(result, {"x": 1, term: 0} | spreads, [term])


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
def test_default_priors_leave_the_square_of_a_year_alone(family):
    rng = np.random.default_rng(0)
    year = rng.uniform(1990, 2020, 2000)
    data = {"year": year} | outcome(family, 0.01 * (year - 2005) ** 2 - 1, rng)
    check(fit("y ~ year + I(year**2)", data, family=family), {"I(year ** 2)": 0.01})


def test_the_default_slope_prior_uses_the_sd_given_the_other_columns():
    data = example("none", "gaussian", 500)[0]["data"]
    left = sm.OLS(data["x"], sm.add_constant(data[["u", "z"]])).fit().resid
    prior = eval(fit("y ~ x + u + z", data).priors["x"], vars(stats))
    assert prior.std() == pytest.approx(2.5 * data["y"].std() / left.std(), rel=1 / 500)


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
@pytest.mark.parametrize("prior", [stats.uniform(0.6, 0.3), stats.beta(60, 20)])
def test_default_priors_do_not_tilt_a_reliability_that_the_data_cannot_see(family, prior):
    data = example("range", family, 100_000 if family == "gaussian" else 1500)[0]["data"]
    priors = {"reliability(x)": prior} if prior.dist.name == "beta" else None
    errors = {"x": Reliability(between=(0.6, 0.9))}
    data["y"] = outcome(family, 0.4 * data["x1"].to_numpy(), np.random.default_rng(1))["y"]
    result = fit("y ~ x + z", data, family=family, errors=errors, priors=priors, draws=2000)
    row = result.summary().loc["reliability(x)"]
    assert abs(row["mean"] - prior.expect(lb=0.6, ub=0.9, conditional=True)) < 4 * row["mcse"]


def test_a_reliability_stays_above_what_the_data_allow():
    """It is at least the R^2 of the measurement on the outcome."""
    x, error, noise = normals(3, 20_000)
    data = pd.DataFrame({"x": x + 0.5 * error, "y": x + 0.5 * noise})
    result = fit("y ~ x", data, errors={"x": Reliability(between=(0.1, 0.9))}, draws=2000)
    least, draws = data.corr().iloc[0, 1] ** 2, result.draws["reliability(x)"]
    assert draws.min() > least - 0.02  # five standard errors of R^2
    assert draws.mean() == pytest.approx((least + 0.9) / 2, abs=0.01)


def test_very_few_replicated_rows():
    x, first, second, noise = normals(4, 20_000)
    data = {"w1": x + 0.7 * first, "y": x + noise}
    data["w2"] = np.where(np.arange(len(x)) < 30, x + 0.7 * second, np.nan)
    result = fit("y ~ x", data, errors={"x": Replicates("w1", "w2")}, draws=2000)
    check(result, {"x": 1, "error_sd(x)": 0.7})


# With no errors declared, against maximum likelihood.


def check_likelihood(result, estimates, standard_errors, slack=0):
    """Four Monte Carlo errors at an effective size of 400 are 0.2 sd, and 14% of the sd.

    `slack`, in sds, is for an estimator that isn't quite the same as ours.
    """
    for name, estimate, se in zip("xz", estimates, standard_errors, strict=True):
        assert abs(result.draws[name].mean() - estimate) < (0.2 + slack) * se
        assert result.draws[name].std() == pytest.approx(se, rel=0.14)


@pytest.mark.parametrize(
    "family", ["gaussian", "logistic", "binomial", "poisson", "negative_binomial"]
)
def test_agreement_with_statsmodels(family):
    data = example("none", family, 3000)[0]["data"]
    x, y = sm.add_constant(data[["x", "z"]]), data["y"]
    if family == "binomial":
        model = sm.GLM(np.column_stack([y, data["trials"] - y]), x, sm.families.Binomial())
    else:
        models = {"gaussian": sm.OLS, "logistic": sm.Logit, "poisson": sm.Poisson}
        model = models.get(family, sm.NegativeBinomial)(y, x)
    theirs = model.fit(disp=False)
    result = fit("y ~ x + z", data, family=FAMILIES[family])
    check_likelihood(result, theirs.params[["x", "z"]], theirs.bse[["x", "z"]])


def test_weibull_with_delayed_entry_agrees_with_its_maximum_likelihood():
    """From SciPy's distribution, whose scale acts on the time and not on the hazard."""
    data = example("none", "weibull", 3000)[0]["data"]

    def log_likelihood(point):
        scale = np.exp(point[0] + point[1] * data["x"] + point[2] * data["z"])
        law = stats.weibull_min(np.exp(point[3]), scale=scale)
        ends = np.where(data["event"], law.logpdf(data["y"]), law.logsf(data["y"]))
        return np.sum(ends - law.logsf(data["entry"]))

    best = optimize.minimize(lambda point: -log_likelihood(point), np.zeros(4)).x
    errors = np.sqrt(np.diag(np.linalg.inv(-approx_hess(best, log_likelihood))))
    result = fit("y ~ x + z", data, family=FAMILIES["weibull"])
    for name in "xz":
        result.draws[name] /= -result.draws["shape"]
    check_likelihood(result, *(pd.Series(of[1:3], ["x", "z"]) for of in (best, errors)))


@pytest.mark.parametrize("case", ["plain", "delayed entry", "tied times"])
def test_cox_agrees_with_the_partial_likelihood_under_a_humped_baseline(case):
    """No Weibull follows a hump and then a late rise. Breslow's ties would be 0.5 sd off."""
    rng, rows = np.random.default_rng(0), 2000
    x, z = rng.normal(size=(2, rows))
    grid = np.linspace(0, 10, 2001)
    hazard = 0.02 + stats.lognorm.pdf(grid, 0.5) + 0.5 * (grid > 6)
    cumulative = np.cumsum(hazard) * grid[1]
    entry = rng.uniform(0, 3, rows) * (rng.random(rows) < 0.6) * (case == "delayed entry")
    risk = np.exp(SLOPES["x"] * x + SLOPES["z"] * z - 1)
    reached = np.interp(entry, grid, cumulative) + rng.exponential(size=rows) / risk
    time = np.interp(reached, cumulative, grid)
    event = time < 10
    if case == "tied times":
        time = np.ceil(time * 10) / 10
    data = {"time": time, "event": event, "entry": entry, "x": x, "z": z}
    theirs = sm.PHReg(time, np.column_stack([x, z]), event, entry, ties="efron").fit()
    result = fit("time ~ x + z", data, family=fastme.Cox("event", "entry"))
    check_likelihood(result, theirs.params, theirs.bse, slack=0.1)


@pytest.mark.parametrize("error", [1e-3, 1e-5])
def test_very_precise_replicates_give_least_squares(error):
    """The readings' covariance is then all but singular."""
    x, scatter, *noise = normals(6, 1000)
    readings = {f"w{r}": x + error * e for r, e in enumerate(noise)}
    y = 2 * x + scatter
    result = fit("y ~ x", {"y": y} | readings, errors={"x": Replicates(*readings)}, robust=False)
    check(result, {"x": np.polyfit(x, y, 1)[0], "error_sd(x)": error}, [])
    assert result.info["acceptance"] > 0.85  # which rounding noise in the density would spoil
