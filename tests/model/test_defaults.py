"""What the default says, names and refuses; the rule for offsets; and the priors."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit
from trust import awkward_cases as cases
from trust.varied_cases import VARIED

import fastme
from fastme import InputError, Known, Replicates, Validation

RUN = {"chains": 2, "draws": 1000, "seed": 1}


def fitted(make, **options):
    case = make(np.random.default_rng(0))
    return fastme.fit(case.formula, case.data, **case.options | RUN | options)


def assert_finds(fit, truth):
    for name, value in truth.items():
        assert abs(fit.draws[name].mean() - value) < 4 * fit.draws[name].std(), name


@pytest.mark.parametrize(
    ("make", "sentence", "truth"),
    [
        (cases.overdispersed_counts, "times as much as Poisson counts", {"dispersion": 0.1}),
        (cases.extra_binomial, "times as much as binomial ones", {}),
        (cases.false_interaction, "sigma rises with z", {"sigma(z=0)": 1, "sigma(z=1)": 2}),
        (cases.long_bars_noisy_outcome, "sigma rises with imprecision", {"sigma": 0.59**0.5}),
        (cases.unequal_replicates, "The error sd of w2 is 0.", {"error_sd(x | w2)": 0.5}),
        (cases.noisy_reference, "an error of its own", {"error_sd(x)": 1}),
        (cases.outlying_errors, "the intervals are widened", {}),
        (cases.person_time, "log_time ends at the event", {"Intercept": np.log(0.01)}),
        (cases.many_small_levels, "40 levels of C(g) are small", {}),
        (
            lambda rng: cases.recall_bias(rng, binary=True),
            "Its sensitivity is 0.9",
            {"sensitivity(x | cases)": 0.95, "specificity(x | controls)": 0.95},
        ),
    ],
)
def test_the_printout_says_what_was_found(make, sentence, truth):
    fit = fitted(make)
    assert sentence in " ".join(fit.info["allowed_for"])
    assert sentence in " ".join(str(fit).split())
    assert_finds(fit, truth)


def test_counts_are_said_to_vary_as_much_as_they_do():
    """1 + dispersion * mean is 6."""
    (words,) = (s for s in fitted(cases.overdispersed_counts).info["allowed_for"] if "vary" in s)
    assert float(words.split()[2]) == pytest.approx(6, abs=4 * 0.3)


def test_a_prior_on_a_derived_dispersion_still_acts():
    priors = {"dispersion": stats.lognorm(0.005, scale=0.12)}
    fit = fitted(cases.overdispersed_counts, family="negative_binomial", priors=priors)
    assert fit.draws["dispersion"].mean() == pytest.approx(0.12, rel=0.02)
    assert (fit.draws["total_dispersion"] >= fit.draws["dispersion"]).all()


def test_a_term_may_be_called_dispersion():
    case = cases.overdispersed_counts(np.random.default_rng(0))
    data = case.data | {"dispersion": np.arange(1000) % 3}
    fit = fastme.fit(
        "y ~ x + dispersion", data, **case.options, priors={"dispersion": stats.norm()}, **RUN
    )
    assert_finds(fit, {"dispersion": 0, "dispersion_": 0.1})
    assert "times as much" in " ".join(fit.info["allowed_for"])


def test_predictions_follow_each_levels_sigma():
    fit = fitted(cases.false_interaction)
    found = fit.predict({"x": 0, "z": [0, 1]}, given="true")
    widths = (found["outcome_upper"] - found["outcome_lower"]) / (2 * 1.96)
    np.testing.assert_allclose(widths, [fit.draws[f"sigma(z={z})"].mean() for z in (0, 1)], 0.03)


def test_visits_are_refused_with_the_call_that_groups_them():
    call = "Replicates(('w1', 'w2'), ('w3', 'w4'))"
    with pytest.raises(InputError) as refusal:
        fitted(cases.two_visits)
    assert call in str(refusal.value)
    errors, variance = {"x": eval(call)}, 0.6**2 + 0.35**2
    truth = {"x": 1, "visit_corr(x)": 0.6**2 / variance, "error_sd(x)": variance**0.5}
    assert_finds(fitted(cases.two_visits, errors=errors), truth)
    data = cases.two_visits(np.random.default_rng(0)).data
    table = fastme.sensitivity("y ~ x", data, "x", sd=[variance**0.5], errors=errors, seed=1)
    assert abs(table.loc[0, "mean"] - 1) < 4 * table.loc[0, "sd"] < 0.1


@pytest.mark.parametrize("is_chosen", [False, True])
def test_a_noisier_or_a_chosen_reading_is_no_visit(is_chosen):
    x, noise, *errors = np.random.default_rng(0).normal(size=(5, 20_000))
    data = {
        f"w{r}": x + sd * e for r, (sd, e) in enumerate(zip((0.5, 0.5, 1), errors, strict=True))
    }
    for name in ("w1", "w2") * is_chosen:
        data[name] = np.where(data["w0"] > 1, data[name], np.nan)
    fit = fastme.fit("y ~ x", data | {"y": x + noise}, errors={"x": Replicates(*data)}, **RUN)
    assert_finds(fit, {"x": 1, "error_sd(x | w2)": 1})


@pytest.mark.parametrize(
    ("readings", "message"),
    [
        ([("a", "b")], "two or more visits"),
        ([("a", "b"), ()], "two or more visits"),
        ([("a", "b"), ("b", "c")], "different columns"),
    ],
)
def test_bad_visits(readings, message):
    with pytest.raises(InputError, match=message):
        Replicates(*readings)


def test_visits_need_a_row_that_attended_two():
    data = cases.two_visits(np.random.default_rng(0)).data
    for name, rows in (("w1", 0), ("w2", 0), ("w3", 1), ("w4", 1)):
        data[name][rows::2] = np.nan
    with pytest.raises(InputError, match="two readings of 'x' from different visits"):
        fastme.fit("y ~ x", data, errors={"x": Replicates(("w1", "w2"), ("w3", "w4"))})


def test_recall_bias_is_refused_with_the_call_that_allows_for_it():
    with pytest.raises(InputError, match=r"Validation\(proxy='w', differential=True\)"):
        fitted(cases.recall_bias)
    fit = fitted(cases.recall_bias, errors={"x": Validation("w", differential=True)})
    assert_finds(fit, {"x": 0, "shift(w | cases)": 0.4})
    assert fit.summary().loc["x", "naive"] > 0.2
    assert list(fit.true_values()) == ["x_mean", "x_sd"]
    true, measured = (
        fit.predict({v: [-2, 2]}, given=g)["mean"] for v, g in (("x", "true"), ("w", "measured"))
    )
    assert np.ptp(true) < 0.15 < np.ptp(measured)  # a high proxy does point to a case
    assert np.isfinite(fit.loo(draws=100).elpd)


def test_a_reference_that_was_promised_exact_is_held_to_that():
    with pytest.raises(InputError, match="error of its own, leave out exact="):
        fitted(cases.noisy_reference, errors={"x": Validation("w", exact=True)})
    with pytest.raises(InputError, match="is for a yes/no outcome"):
        fitted(cases.noisy_reference, errors={"x": Validation("w", differential=True)})


def test_a_population_stays_among_the_regressors_of_a_yes_no_count():
    rng = np.random.default_rng(0)
    size, x = rng.normal(size=(2, 8000))
    x += size
    y = np.minimum(rng.poisson(np.exp(size + 0.3 * x - 5)), 1)
    data = {"y": y, "size": size, "x": rng.normal(x, 0.7)}
    fit = fastme.fit(
        "y ~ x", data, family="poisson", offset="size", errors={"x": Known(sd=0.7)}, **RUN
    )
    assert_finds(fit, {"x ~ size": 1})
    assert "isn't seen to end at the event" in fit.info["allowed_for"][0]


def matched(sets, size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(sets, size)) + rng.normal(size=(sets, 1))
    case = (x + rng.gumbel(size=x.shape)).argmax(axis=1)[:, None] == np.arange(size)
    return {"y": case.ravel(), "x": x.ravel(), "set": np.repeat(np.arange(sets), size)}


@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize(("sets", "size", "rows"), [(6, 2, 12), (200, 2, 400), (60, 5, 270)])
def test_matched_sets_are_refused(sets, size, rows, robust):
    kept = np.random.default_rng(0).permutation(sets * size)[:rows]
    data = {name: values[kept] for name, values in matched(sets, size).items()}
    with pytest.raises(InputError, match="look like matched sets"):
        fastme.fit("y ~ x + C(set)", data, family="logistic", robust=robust)


def test_the_remedy_for_pairs_is_conditional_logistic_regression():
    from statsmodels.discrete.conditional_models import ConditionalLogit

    data = matched(300, 2)
    theirs = ConditionalLogit(data["y"], data["x"][:, None], groups=data["set"]).fit(disp=False)
    pairs = {"y": data["y"][::2], "x": data["x"][::2] - data["x"][1::2]}
    draws = fastme.fit("y ~ 0 + x", pairs, family="logistic", seed=1).draws["x"]
    assert abs(draws.mean() - theirs.params[0]) < 0.2 * theirs.bse[0]


def test_well_filled_levels_or_those_with_a_prior_are_not_pooled():
    rng = np.random.default_rng(0)
    g, x = np.arange(1200) % 12, rng.normal(size=1200)
    data = {"y": rng.random(1200) < expit(x + g / 6 - 1), "x": x, "g": g}
    few = {name: values[:200] for name, values in data.items()}
    for rows, priors, is_pooled in (
        (data, None, False),
        (few, None, True),
        (few, {"C(g)[T.3]": stats.norm()}, False),
    ):
        density = fastme.log_density("y ~ x + C(g)", rows, family="logistic", priors=priors)
        assert ("level_sd(C(g))" in density.names) == is_pooled


@pytest.mark.parametrize("formula", ["y ~ x + C(g, contr.sum)", "y ~ 0 + C(g) + x"])
def test_pooling_does_not_depend_on_how_the_levels_are_coded(formula):
    case = cases.confounding_levels(np.random.default_rng(0))
    usual, other = (
        fastme.fit(f, case.data, family="logistic", **RUN).draws["x"]
        for f in (case.formula, formula)
    )
    assert abs(usual.mean() - other.mean()) < 4 * usual.std() * np.sqrt(2 / 400)


@pytest.mark.parametrize("log_sd", [1, 3])
def test_a_long_tailed_column_keeps_its_maximum_likelihood_slope(log_sd):
    case = cases.long_tailed_column(np.random.default_rng(0), log_sd=log_sd)
    columns = sm.add_constant(np.minimum(case.data["x"], 40))  # beyond which every row is an event
    theirs = sm.Logit(case.data["y"], columns).fit(disp=False)
    draws = fastme.fit(case.formula, case.data, family="logistic", **RUN).draws["x"]
    assert abs(draws.mean() - theirs.params[1]) < 0.25 * theirs.bse[1]


def test_a_long_tailed_column_keeps_efrons_standard_error():
    case = VARIED["long-tailed column, Cox"](np.random.default_rng(0))
    data = case.data
    columns = np.column_stack([np.minimum(data["x"], 40), data["z"]])  # no risk is left beyond
    theirs = sm.PHReg(data["y"], columns, 1 * data["event"], ties="efron").fit()
    draws = fastme.fit(case.formula, data, **case.options, seed=1).draws["x"]
    assert draws.std() == pytest.approx(theirs.bse[0], rel=0.1)


def test_robust_takes_yes_or_no():
    with pytest.raises(InputError, match="robust"):
        fitted(cases.mostly_limits, robust="no")
