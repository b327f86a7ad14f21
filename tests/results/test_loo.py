"""Leave-one-out, the comparison of models, and the rows that it names."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from models import FAMILIES, example, outcome
from scipy import special, stats
from short_fits import PAIRS, arguments_of, log_likelihood, short_fit

import fastme
from fastme import InputError, Known
from fastme.results import psis


def pointwise(fit):
    found = np.empty((fit.info["rows_used"], fit._view.posterior().size))
    for block in fit._view.posterior().observed():
        found[block.rows] = block.log_likelihood
    return found


@pytest.mark.parametrize(("design", "family"), [*PAIRS, ("differential", "logistic")])
def test_the_likelihood_is_of_the_outcome_given_the_measurements(design, family):
    arguments = arguments_of(design, family) | {"robust": family != "binomial"}  # see below
    fit = short_fit(2, **arguments)
    np.testing.assert_allclose(pointwise(fit).T, log_likelihood(fit, arguments), atol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_an_outcome_that_varies_too_much_is_scored_by_a_law_that_does_too(family):
    rng = np.random.default_rng(0)
    x, trials = rng.normal(size=2000), np.full(2000, 50)
    mean, chance = np.exp(2 + 0.3 * x), special.expit(0.3 * x)
    law = stats.nbinom(2, 2 / (2 + mean))
    if family == "binomial":
        law = stats.betabinom(trials, 8 * chance, 8 * (1 - chance))
    data = {"x": x, "y": law.rvs(random_state=rng), "trials": trials}
    fit = fastme.fit("y ~ x", data, family=FAMILIES[family], seed=1)
    found = fit.loo(draws=200)
    assert found.elpd == pytest.approx(law.logpmf(data["y"]).sum(), abs=8)  # 3 parameters
    assert found.outliers.empty
    table = fit.predict(level=0.8)
    inside = law.cdf(table["outcome_upper"]) - law.cdf(table["outcome_lower"] - 1)
    assert 0.79 < inside.mean() < 0.88  # whole numbers make it more than 80%


def test_smoothing_agrees_with_arviz():
    """900 draws give a tail of exactly 90, which ArviZ's versions would round differently."""
    rng = np.random.default_rng(0)
    values = -np.geomspace(0.01, 1.5, 12)[:, None] * rng.normal(size=(12, 900)) ** 2 - 40
    weights, k = array_stats.psislw(values.copy(), axis=-1)
    found = psis.leave_one_out(values)
    np.testing.assert_allclose(found[0], special.logsumexp(values + weights, axis=1))
    np.testing.assert_allclose(found[1], special.logsumexp(values, axis=1, b=1 / 900))
    np.testing.assert_allclose(found[2], k)
    assert k.min() < 0.2 < 1 < k.max()


@pytest.mark.filterwarnings("error")
def test_smoothing_survives_flat_tied_and_wild_rows():
    values = np.zeros((4, 400))
    values[1, :3], values[2, 0], values[3] = -1, -5000, np.linspace(-1e5, 0, 400)
    left_out, left_in, k = psis.leave_one_out(values)
    assert np.isfinite([left_out, left_in]).all()
    assert (left_out[0], k[0]) == (0, 0)
    assert left_out[1] == pytest.approx(-np.log((397 + 3 * np.e) / 400), abs=0.02)
    assert (k[2:] > 0.7).all()


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
def test_against_sixty_refits(family):
    rng = np.random.default_rng(3)
    x, sd = rng.normal(size=60), rng.uniform(0.3, 0.7, 60)
    data = pd.DataFrame({"x": x + sd * rng.normal(size=60), "sd": sd, **outcome(family, x, rng)})
    priors = {"Intercept": stats.norm(0, 2), "x": stats.norm(0, 1.5)}  # defaults follow the rows
    model = {"family": family, "errors": {"x": Known(sd="sd")}, "priors": priors, "cores": 1}
    model["robust"] = False
    nodes, weights = special.roots_hermitenorm(20)
    exact = []
    for i, row in data.iterrows():
        fit = fastme.fit("y ~ x", data.drop(index=i), **model, draws=1000, seed=i)
        v = {name: values.reshape(-1, 1) for name, values in fit.draws.items()}
        centre, variance = v["x ~ Intercept"], v["sd(x)"] ** 2
        gain = variance / (variance + row["sd"] ** 2)
        mu = v["Intercept"] + v["x"] * (centre + gain * (row["x"] - centre))
        s = v["x"] * np.sqrt(gain) * row["sd"]
        if family == "gaussian":
            density = stats.norm.pdf(row["y"], mu, np.hypot(s, v["sigma"]))[:, 0]
        else:
            density = special.expit((2 * row["y"] - 1) * (mu + s * nodes)) @ weights / weights.sum()
        # The row's own measurement stays in, so it reweights the refit.
        measured = stats.norm.pdf(row["x"], centre, np.sqrt(variance / gain))[:, 0]
        exact.append(np.log(density @ measured / measured.sum()))

    fit = fastme.fit("y ~ x", data, **model, seed=1)
    found = fit.loo(draws=8000)
    # Each side averages a likelihood whose log has this sd, over at least 1,000 effective draws.
    errors = pointwise(fit).std(axis=1) * np.sqrt(2 / 1000)
    assert (np.abs(found.pointwise["elpd"] - exact) < 4 * errors).all()
    assert found.elpd == pytest.approx(sum(exact), abs=4 * np.linalg.norm(errors))
    assert found.p_loo > 8 * np.linalg.norm(errors)  # so the fit's own density would fail
    assert found.se == pytest.approx(np.std(exact, ddof=1) * np.sqrt(60), rel=0.02)


SPOILT = {
    "gaussian": ({"y": -8}, "low"),
    "limits": ({"y": 9, "above": True, "below": False}, "high"),
    "logistic": ({"y": 0, "z": 40}, "low"),
    "binomial": ({"y": 200, "trials": 200, "z": -3}, "high"),
    "poisson": ({"y": 0, "z": 12}, "low"),
    "negative_binomial": ({"y": 90}, "high"),
    "weibull": ({"y": 1e-7, "event": True, "entry": 0}, "low"),
    "cox": ({"y": 3, "event": False, "entry": 0, "z": 12}, "high"),
}


@pytest.mark.filterwarnings("ignore::fastme.DataWarning", "ignore::fastme.ConvergenceWarning")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_spoilt_row_is_named_and_no_other(family):
    arguments = example("berkson", family, 300)[0]
    data, (cells, side) = arguments["data"].rename("id{}".format), SPOILT[family]
    data.loc["id17", list(cells)] = list(cells.values())
    priors = {"z": stats.norm(0.4, 0.01)}  # or one far row would just flatten the slope
    result = fastme.fit(
        **arguments | {"data": data}, priors=priors, robust=family != "poisson", draws=100, seed=1
    ).loo()
    assert result.outliers["side"].to_dict() == {"id17": side}
    assert "id17" in str(result)
    assert "id17" in result._repr_html_()


def test_an_outliers_probability_is_students():
    y = np.append(stats.norm.ppf((np.arange(399) + 0.5) / 399), 4.6)
    found = fastme.fit("y ~ 1", {"y": y}, seed=1).loo().outliers
    wanted = stats.t.sf(4.6 / y[:-1].std(ddof=1) / np.sqrt(1 + 1 / 399), 398)
    assert found["probability"].to_dict() == {399: pytest.approx(wanted, rel=0.1)}


def test_a_limit_far_on_its_harmless_side_is_no_outlier():
    arguments = example("known", "limits", 200)[0]
    arguments["data"].loc[3, ["y", "below", "above"]] = 12, True, False
    assert fastme.fit(**arguments, seed=1).loo().outliers.empty


def test_a_row_that_the_fit_rests_on_is_warned_of():
    rng = np.random.default_rng(0)
    data = {"x": np.append(rng.normal(size=29), 100), "y": np.append(rng.normal(size=29), 60)}
    with pytest.warns(fastme.DataWarning, match="row 29 .Pareto k above 0.7"):
        result = fastme.fit("y ~ x", data, seed=1).loo()
    assert "Warning: The fit leans so hard on row 29" in str(result)


def test_too_few_draws():
    with pytest.raises(InputError, match="at least 25 draws"):
        short_fit(**arguments_of("known", "gaussian")).loo()


@pytest.fixture(scope="module")
def fits():
    arguments = example("replicates", "gaussian", 300)[0]

    def fit(formula, data=arguments["data"]):
        return fastme.fit(**arguments | {"formula": formula, "data": data}, seed=1)

    return fit, arguments["data"]


def test_compare_ranks_and_pairs_the_rows(fits):
    fit, data = fits
    poor, good = fit("y ~ x"), fit("y ~ x + z")
    table = fastme.compare(poor, good)
    difference = poor.loo().pointwise["elpd"] - good.loo().pointwise["elpd"]
    assert list(table.index) == ["y ~ x + z", "y ~ x"]
    np.testing.assert_allclose(table["elpd_diff"], [0, difference.sum()])
    np.testing.assert_allclose(table["se_diff"], [0, difference.std() * np.sqrt(300)])

    shuffled = fastme.compare(a=fit("y ~ x", data.sample(frac=1, random_state=0)), b=good)
    assert shuffled.loc["a", "se_diff"] == pytest.approx(table["se_diff"].max(), rel=0.02)
    assert list(fastme.compare({"a": poor, "b": good}).index) == ["b", "a"]
    assert list(fastme.compare([poor, poor]).index) == ["y ~ x (1)", "y ~ x (2)"]


def test_compare_refuses_what_cant_be_compared(fits):
    fit, data = fits
    whole = fit("y ~ x")
    for others, message in (
        ([], "two or more"),
        ([data], "not a DataFrame"),
        ([fit("y ~ x", data[1:])], "300 and 299 rows"),
        ([fit("I(2 * y) ~ x")], "different outcomes"),
    ):
        with pytest.raises(InputError, match=message):
            fastme.compare(whole, *others)


def test_compare_refuses_scores_on_different_footings():
    """Both would be won by the model that is asked the easier question."""
    binary, times = (arguments_of("none", family) for family in ("logistic", "weibull"))
    for arguments, family, message in (
        (binary, "gaussian", "a probability and the other a density"),
        (times, fastme.Weibull("event"), "entry times"),
        (times, FAMILIES["cox"], "made from the very times"),
    ):
        with pytest.raises(InputError, match=message):
            fastme.compare(short_fit(**arguments), short_fit(**arguments | {"family": family}))
