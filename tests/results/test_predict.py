"""Prediction, against closed forms, the reference, and fresh simulated rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from models import DESIGNS, FAMILIES, covariates, example, outcome
from scipy import special, stats
from short_fits import PAIRS, arguments_of, each_draw, joint_with_each_answer, short_fit

import fastme
from fastme import Berkson, InputError, Known, Replicates
from fastme.families.predictive import Eta

QUADRATURE = 2e-4  # relative
NODES, WEIGHTS = special.roots_hermitenorm(16)
WEIGHTS /= WEIGHTS.sum()


@pytest.fixture(scope="module")
def linear():
    arguments = example("replicates", "gaussian", 300)[0]
    return fastme.fit(**arguments, seed=1), arguments["data"]


class Piecewise:
    """The time of an event under Cox's baseline, in the manner of a frozen distribution."""

    def __init__(self, outcome, baseline, eta):
        self.clock, self.risk = outcome.clock, np.exp(eta)
        self.knots, self.hazards = np.maximum(outcome.knots, 0), baseline / self.clock.rates

    def sf(self, t):
        at_risk = np.clip(self.clock.at(np.asarray(t))[..., None], self.knots[:-1], self.knots[1:])
        return np.exp(-self.risk * ((at_risk - self.knots[:-1]) @ self.hazards))


def law(fit, family, values, eta, trials=1):
    """The outcome's distribution given eta."""
    if family in ("gaussian", "limits"):
        return stats.norm(eta, values["sigma"])
    outcome = fit._view.model.dataset.y
    if family == "binomial" and outcome.excess:
        size = 1 / outcome.excess - 1
        return stats.betabinom(trials, size * special.expit(eta), size * special.expit(-eta))
    if family in ("logistic", "binomial"):
        return stats.binom(trials if family == "binomial" else 1, special.expit(eta))
    if family in ("poisson", "negative_binomial"):
        if not (dispersion := values.get("dispersion", outcome.excess)):
            return stats.poisson(np.exp(eta))
        return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * np.exp(eta)))
    if family == "weibull":
        return stats.weibull_min(values["shape"], scale=np.exp(-eta / values["shape"]))
    return Piecewise(outcome, [v for name, v in values.items() if "baseline" in name], eta)


@pytest.mark.parametrize(("design", "family"), PAIRS)
def test_a_true_value_needs_no_measurements_and_may_be_far_outside_them(design, family):
    arguments = arguments_of(design, family)
    fit = short_fit(**arguments)
    new = covariates(12, np.random.default_rng(5))[["x", "u", "dose", "b", "k", "z", "g", "shift"]]
    new = new.assign(g=list("abc") * 4, x=np.linspace(-5, 7, 12))
    columns = model_matrix(DESIGNS[design][0], new)
    offset = new["shift"] if "offset" in arguments else 0
    laws = [
        law(fit, family, values, (columns @ pd.Series(values)[columns.columns] + offset).to_numpy())
        for values in each_draw(fit)
    ]
    if family in ("weibull", "cox"):
        found, wanted = fit.survival(new, 0.7, given="true"), [one.sf(0.7) for one in laws]
    else:
        found, wanted = fit.predict(new, given="true"), [one.mean() for one in laws]
    ends = np.quantile(wanted, [0.025, 0.975], axis=0)
    expected = np.column_stack([np.mean(wanted, axis=0), np.std(wanted, axis=0), *ends])
    np.testing.assert_allclose(found.iloc[:, :4], expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("design", [*DESIGNS, "differential"])
def test_a_measured_row_gets_the_references_probability(design):
    arguments = arguments_of(design, "logistic")
    fit = short_fit(**arguments)
    no, yes = joint_with_each_answer(fit, arguments)
    wanted = special.expit(yes - no).mean(axis=0)
    new = arguments["data"].drop(columns="y")
    np.testing.assert_allclose(fit.predict()["mean"], wanted, rtol=QUADRATURE)
    for rows in (slice(None, None, -3), slice(7, 8)):
        found = fit.predict(new.iloc[rows], given="measured")
        np.testing.assert_allclose(found["mean"], wanted[rows], rtol=QUADRATURE)
        assert found.index.equals(new.index[rows])


@pytest.mark.parametrize("entry", [0, 0.4])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_against_its_distribution(family, entry):
    """A Berkson error makes eta normal, with a mean and sd that can be read off the draws."""
    fit = short_fit(**arguments_of("berkson", family, 200))
    new = {"dose": 2.5, "z": 1.0, "trials": 9, "entry": entry}
    found = fit.predict(new, given="measured", level=0.9).iloc[0]
    laws = [
        law(fit, family, v, v["Intercept"] + v["z"] + v["dose"] * (2.5 + 0.5 * NODES), trials=9)
        for v in each_draw(fit)
    ]
    is_time = family in ("weibull", "cox")

    def above(y):
        return np.mean([one.sf(y) / (one.sf(entry) if is_time else 1) @ WEIGHTS for one in laws], 0)

    if is_time:
        left = np.geomspace(1e-6, 300, 4000)
        curve = above(entry + left[:, None])
        mean = entry + np.trapezoid(curve * left, np.log(left))
        if family == "cox":  # restricted to the follow-up, and summed over some 30 pieces
            times = np.linspace(entry, fit._view.model.dataset.y.values.max(), 4000)
            restricted = entry + np.trapezoid(above(times[:, None]), times)
            assert found["mean"] == pytest.approx(restricted, rel=0.01)
        found_curve = fit.survival(new, [0, *(entry + left[::200])], given="measured")["mean"]
        np.testing.assert_allclose(found_curve, [1, *curve[::200]], atol=QUADRATURE)
    else:
        mean = np.mean([one.mean() @ WEIGHTS for one in laws])
    assert family == "cox" or found["mean"] == pytest.approx(mean, rel=QUADRATURE)

    step, error = fit._view.model.dataset.family.support.is_discrete, np.sqrt(0.05 * 0.95 / 4000)
    for end, share in ((found["outcome_lower"], 0.95), (found["outcome_upper"], 0.05)):
        assert above(end) - 4 * error < share < above(end - step) + 4 * error
    outcomes = fit.posterior_predictive(new, given="measured", draws=4000, seed=1)
    assert outcomes.shape == (4000, 1)
    assert abs(outcomes.mean() - mean) < 4 * outcomes.std() / np.sqrt(4000)


@pytest.mark.parametrize("sd", [0.05, 0.2, 0.5, 1, 2, 5])
def test_the_rule_for_averages_follows_the_spread(sd):
    mu, grid = np.linspace(-12, 12, 97)[:, None], np.linspace(-9, 9, 2001)
    eta = Eta(mu, np.full_like(mu, sd**2), np.empty((0, 1)), np.ones_like(mu))
    for function, sharpness in ((special.expit, 0.6), (lambda at: np.exp(-np.exp(at)), 1)):
        wanted = np.trapezoid(function(mu + sd * grid) * stats.norm.pdf(grid), grid)
        np.testing.assert_allclose(eta.average(function, sharpness)[:, 0], wanted, atol=1e-4)


def test_outcomes_are_drawn_from_each_term_of_a_sum_at_its_weight():
    data = covariates(600, rng := np.random.default_rng(0))
    data = data.assign(y=20 * data["b"] + rng.normal(size=600), b=data["b_said"])
    fit = fastme.fit("y ~ b", data, errors=DESIGNS["misclassified"][1], seed=1)
    prior = special.expit(fit.draws["b ~ Intercept"]).mean()
    positive = 0.85 * prior / (0.85 * prior + 0.2 * (1 - prior))
    outcomes = fit.posterior_predictive({"b": 1}, given="measured", draws=8000, seed=1)
    assert (outcomes > 10).mean() == pytest.approx(positive, abs=4 * 0.5 / np.sqrt(8000))
    found = fit.predict({"b": 1}, given="measured").iloc[0]
    assert found["outcome_lower"] < 0 < 20 < found["outcome_upper"]


@pytest.mark.parametrize(("family", "studies"), [("gaussian", 60), ("weibull", 25)])
def test_intervals_of_both_kinds_cover_fresh_rows(family, studies):
    def simulate(n, rng):
        x, first, second = rng.normal(size=(3, n))
        columns = outcome(family, x, rng)
        if family == "weibull":
            columns = {"y": (rng.exponential(size=n) / np.exp(x)) ** (1 / 1.4), "event": 1}
        return pd.DataFrame({"x": x, "w1": x + 0.7 * first, "w2": x + 0.7 * second, **columns})

    def within(values, table, prefix=""):
        return values.between(table[f"{prefix}lower"], table[f"{prefix}upper"]).mean()

    def mean(mu, s2):
        if family == "gaussian":
            return mu
        return special.gamma(1 + 1 / 1.4) * np.exp(-mu / 1.4 + s2 / 2 / 1.4**2)

    covered = []
    for seed in range(studies):
        rng = np.random.default_rng(seed)
        fit = fastme.fit(
            "y ~ x",
            simulate(200, rng),
            family=fastme.Weibull("event") if family == "weibull" else family,
            errors={"x": Replicates("w1", "w2")},
            draws=1500,
            seed=seed,
            cores=1,
        )
        new = simulate(100, rng).drop(columns="w2")
        true, measured, mistaken = (
            fit.predict(rows, given=given, level=0.8, draws=500)
            for rows, given in ((new, "true"), (new, "measured"), ({"x": new["w1"]}, "true"))
        )
        covered.append(
            [
                *(within(new["y"], table, "outcome_") for table in (true, measured, mistaken)),
                within(mean(new["x"], 0), true),
                within(mean(new["w1"] / 1.49, 0.49 / 1.49), measured),
            ]
        )
    errors = (np.mean(covered, axis=0) - 0.8) / stats.sem(covered)
    assert np.abs(np.delete(errors, 2)).max() < 3.5
    assert errors[2] < -3.5  # a reading passed off as the truth


def test_an_outcomes_error_bar_counts_only_for_a_measured_row_that_has_one():
    data = example("known_rows", "gaussian", 200)[0]["data"].assign(y_err=0.3)
    errors = {("x", "y"): Known(sd=("x_err", "y_err"), corr="corr")}
    fit = short_fit(1, formula="y ~ x", data=data, errors=errors, robust=False)
    v = next(each_draw(fit))
    slope, variance, centre = v["x"], v["sd(x)"] ** 2, v["x ~ Intercept"]

    def check(new, given, mean, spread):
        found = fit.predict(new, given=given).iloc[0]
        assert found["mean"] == pytest.approx(mean)
        width = found["outcome_upper"] - found["outcome_lower"]
        assert width == pytest.approx(2 * 1.96 * np.sqrt(v["sigma"] ** 2 + spread), rel=0.01)

    bars = {"y_err": 2.0, "corr": -0.6}
    check({"x": 3.0, **bars}, "true", v["Intercept"] + 3 * slope, 0)
    for extra, y_err in (({}, 0), (bars, 2.0)):
        covariance, total = slope * variance - 0.6 * 0.5 * y_err, variance + 0.25
        mean = v["Intercept"] + slope * centre + covariance / total * (3 - centre)
        spread = slope**2 * variance + y_err**2 - covariance**2 / total
        check({"x": 3.0, "x_err": 0.5, **extra}, "measured", mean, spread)


@pytest.mark.parametrize(
    ("design", "column"), [("validation", "x"), ("validated_binary", "b"), ("replicates", "x2")]
)
def test_an_absent_column_of_truths_or_later_readings_is_a_missing_one(design, column):
    arguments = arguments_of(design, "poisson")
    fit, new = short_fit(**arguments), arguments["data"][:9]
    pd.testing.assert_frame_equal(
        fit.predict(new.drop(columns=column), given="measured"),
        fit.predict(new.assign(**{column: np.nan}), given="measured"),
    )


def test_text_levels_of_a_misclassified_covariate():
    arguments = arguments_of("validated_binary", "logistic")
    words = {name: arguments["data"][name].map({0: "no", 1: "yes"}) for name in ("b", "b_said")}
    numbers = short_fit(**arguments)
    text = short_fit(**arguments | {"data": arguments["data"].assign(**words)})
    for given, column in (("true", "b"), ("measured", "b_said")):
        new = {"x": 1, "x1": 1, "z": 0}
        found = text.predict(new | {column: "yes"}, given=given)
        np.testing.assert_allclose(found, numbers.predict(new | {column: 1}, given=given))
        with pytest.raises(InputError, match=f"'{column}' has the level 'maybe' at row 0"):
            text.predict(new | {column: "maybe"}, given=given)


@pytest.mark.parametrize("kind", [lambda sd: Known(sd=sd), Berkson])
def test_an_array_of_error_bars_belongs_to_the_fitted_rows(kind):
    data = example("known", "gaussian", 50)[0]["data"]
    by_array, by_name = (
        short_fit(formula="y ~ x", data=data, errors={"x": kind(sd)})
        for sd in (data["x_err"].to_numpy(), "x_err")
    )
    new = data[::-1]  # as many rows, so the array would fit
    with pytest.raises(InputError, match=r"array for the fitted rows.*errors="):
        by_array.predict(new, given="measured")
    found = by_array.predict(new, given="measured", errors={"x": kind(new["x_err"].to_numpy())})
    pd.testing.assert_frame_equal(found, by_name.predict(new, given="measured"))
    assert len(by_array.predict(new, given="true")) == len(by_array.predict()) == 50


@pytest.mark.parametrize("given", ["true", "measured"])
def test_an_offset_that_was_constant_in_the_fit_still_counts(given):
    arguments = arguments_of("offset", "poisson")
    fit = short_fit(**arguments | {"data": arguments["data"].assign(shift=1.0)})
    found = fit.predict({"x": 1, "x1": 1, "z": 0, "shift": [1, 3]}, given=given)["mean"]
    assert found[1] / found[0] == pytest.approx(np.exp(2))


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "binomial", "cox"])
def test_a_row_is_predicted_alike_alone_and_among_others(family):
    arguments = arguments_of("mixture", family)
    fit, data = short_fit(**arguments), arguments["data"]
    alone = fit.predict(data.iloc[20], given="measured")
    np.testing.assert_allclose(alone.loc[20], fit.predict().loc[20], rtol=10 * QUADRATURE)


def test_with_no_errors_nothing_need_be_said():
    fit = short_fit(**arguments_of("none", "poisson"))
    new = {"x": 1, "z": 0, "g": "b", "u": 0}
    for given in ("true", "measured"):
        pd.testing.assert_frame_equal(fit.predict(new), fit.predict(new, given=given))


def test_simulated_outcomes_follow_their_seed(linear):
    first, again, other = (linear[0].posterior_predictive(seed=seed) for seed in (1, 1, 2))
    assert first.shape == (100, 300)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


ROW = {"x": 1.0, "z": 0.0, "g": "a"}


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        (ROW, {}, 'say which is meant: given="true"'),
        (ROW, {"given": True}, "given can't be True"),
        (None, {"given": "true"}, "true values are unknown"),
        (ROW, {"given": "measured"}, "none of the readings"),
        (ROW | {"g": "d"}, {"given": "true"}, "'g' has the level 'd' at row 0"),
        (ROW | {"g": "d", "x1": 1}, {"given": "measured"}, "'g' has the level 'd' at row 0"),
        (ROW | {"x": [1, np.nan]}, {"given": "true"}, "'x' is missing at row 1"),
        (ROW | {"x": "one"}, {"given": "true"}, "must hold numbers"),
        (ROW | {"x": []}, {"given": "true"}, "no new rows"),
        (ROW | {"x": [1, 2], "z": [1, 2, 3]}, {"given": "true"}, "equal length"),
        ({"x": 1, "g": "a"}, {"given": "true"}, "no column 'z'"),
        ([1.0], {"given": "true"}, "DataFrame"),
        (ROW, {"given": "true", "level": 95}, "level must be"),
        (ROW, {"given": "true", "draws": 0}, "draws must be"),
        (ROW, {"given": "true", "errors": {"x": Known(sd=1)}}, "Leave it out"),
        (ROW, {"given": "measured", "errors": {"x": Known(sd=1)}}, "only replace a Known"),
    ],
)
def test_bad_requests(linear, new, options, message):
    with pytest.raises(InputError, match=message):
        linear[0].predict(new, **options)


def test_bad_requests_for_curves_and_draws(linear):
    with pytest.raises(InputError, match="need a Weibull or Cox fit"):
        linear[0].survival(ROW, [1])
    with pytest.raises(InputError, match="the limit is 2 GB"):
        linear[0].posterior_predictive(draws=10**7)
    fit = short_fit(**arguments_of("none", "weibull"))
    for times in ([-1], [np.nan], [], [[1]], "soon", None):
        with pytest.raises(InputError, match="times must be"):
            fit.survival(ROW | {"u": 0}, times)


def test_nothing_holds_every_draw_for_every_row():
    fit = fastme.fit(**example("known", "gaussian", 4000)[0], seed=1)
    tracemalloc.start()
    fit.predict(), fit.predict(draws=20), fit.loo(), fit.true_values(draws=2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000 * 2000 / 3


@pytest.mark.parametrize("family", [fastme.Weibull, fastme.Cox])
def test_a_covariate_that_rises_with_the_age_at_entry(family):
    """Shrinking every reading to one mean, whatever the age, would flatten the slope."""
    rng, n = np.random.default_rng(0), 5000
    entry = rng.uniform(50, 80, n)
    x = 0.1 * (entry - 65) + rng.normal(0, 0.5, n)
    age = 80 * ((entry / 80) ** 4 + rng.exponential(size=n) / np.exp(0.8 * x)) ** (1 / 4)
    data = {"t": np.minimum(age, entry + 3), "died": age < entry + 3, "entry": entry}
    data |= {"w1": rng.normal(x, 0.7), "w2": rng.normal(x, 0.7)}
    options = {"errors": {"x": Replicates("w1", "w2")}, "chains": 2, "draws": 500, "seed": 1}
    fit = fastme.fit("t ~ x", data, family=family("died", "entry"), **options)
    for name, truth in (("x", 0.8), ("x ~ entry", 0.1)):
        assert abs(fit.draws[name].mean() - truth) < 4 * fit.draws[name].std()

    # At 78, x is N(1.3, 0.5^2) before a reading of 0.
    share = 0.5**2 / (0.5**2 + 0.7**2)
    risk = np.exp(0.8 * (1.3 * (1 - share) + 0.7 * np.sqrt(share) * NODES))
    wanted = np.exp(-risk * ((81 / 80) ** 4 - (78 / 80) ** 4)) @ WEIGHTS
    found = fit.survival({"w1": 0, "entry": 78}, 81, given="measured").iloc[0]
    assert abs(found["mean"] - wanted) < 4 * found["sd"]
    with pytest.raises(InputError, match="no column 'entry'"):
        fit.survival({"w1": 0}, 81, given="measured")
