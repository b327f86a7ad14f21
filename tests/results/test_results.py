"""True values, ratios, the dispersion check, ArviZ and pickling."""

import pickle

import numpy as np
import pandas as pd
import pytest
from models import DESIGNS, covariates, example
from scipy import special, stats
from short_fits import PAIRS, arguments_of, each_draw, short_fit

import fastme
from fastme import InputError, Known, Replicates
from fastme.results import export

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*ArviZ is undergoing:FutureWarning")


@pytest.fixture(scope="module")
def logistic():
    return fastme.fit(**example("replicates", "logistic", 300)[0], seed=1)


@pytest.mark.parametrize("design", ["known_rows", "berkson"])
@pytest.mark.parametrize("family", ["logistic", "poisson"])
@pytest.mark.parametrize("robust", [False, True])
def test_true_values_against_a_grid(design, family, robust):
    arguments = arguments_of(design, family) | {"robust": robust}
    if robust and family == "poisson":  # so that there is a dispersion
        arguments["data"]["y"] *= 3
    fit, data, name = short_fit(**arguments), arguments["data"], next(iter(arguments["errors"]))
    y, z, w, sd = (data[[column]].to_numpy() for column in ("y", "z", name, "x_err"))
    grid, density = np.linspace(-12, 14, 500), 0
    for v in each_draw(fit):
        eta = v["Intercept"] + v[name] * grid + v["z"] * z
        if family == "logistic":
            joint = stats.bernoulli.pmf(y, special.expit(eta))
        else:
            size = 1 / (v.get("dispersion", 0) + 1e-8)
            joint = stats.nbinom.pmf(y, size, size / (size + np.exp(eta)))
        if design == "berkson":
            joint *= stats.norm.pdf(grid, w, 0.5)
        else:
            joint *= stats.norm.pdf(grid, v["x ~ Intercept"] + v["x ~ z"] * z, v["sd(x)"])
            joint *= np.nan_to_num(stats.norm.pdf(w, grid, sd), nan=1)
        density += joint / joint.sum(axis=1, keepdims=True) / 4
    mean = density @ grid
    wanted = np.column_stack([mean, np.sqrt(density @ grid**2 - mean**2)])
    np.testing.assert_allclose(fit.true_values()[[f"{name}_mean", f"{name}_sd"]], wanted, atol=1e-5)


@pytest.mark.parametrize(("design", "family"), [*PAIRS[1:], ("differential", "logistic")])
def test_true_values_are_calibrated(design, family):
    rows = 400
    found = short_fit(10, **arguments_of(design, family, rows)).true_values()
    truth = covariates(rows, np.random.default_rng(0))
    assert len(found.columns)
    for name in [column[:-3] for column in found if column.endswith("_sd")]:
        error, sd = found[f"{name}_mean"] - truth[name], found[f"{name}_sd"]
        assert (error[sd == 0].abs() < 1e-9).all()
        scores = (error / sd)[sd > 0]
        # Rows share the parameters' errors, which about doubles the error of these averages.
        assert abs(scores.mean()) < 8 / np.sqrt(len(scores))
        assert abs(np.log(scores.std())) < 8 / np.sqrt(2 * len(scores))
    if "b_probability" in found:
        chance = found["b_probability"]
        assert ((chance - truth["b"]) ** 2).mean() < (truth["b_said"] != truth["b"]).mean()


def test_a_misclassified_covariates_probability_is_bayes_rule():
    arguments = arguments_of("misclassified", "gaussian")
    fit, data = short_fit(**arguments), arguments["data"]
    wanted = 0
    for v in each_draw(fit):
        residual = data["y"] - v["Intercept"] - v["z"] * data["z"]
        log_odds = v["b ~ Intercept"] + v["b ~ z"] * data["z"]
        log_odds += np.log(np.where(data["b"], 0.85 / 0.2, 0.15 / 0.8))
        log_odds += (residual**2 - (residual - v["b"]) ** 2) / (2 * v["sigma"] ** 2)
        wanted += special.expit(log_odds) / 4
    np.testing.assert_allclose(fit.true_values()["b_probability"], wanted, rtol=1e-6)


def test_rows_keep_their_labels_when_some_were_left_out():
    arguments = arguments_of("known", "gaussian", 80)
    data = arguments["data"].rename("id{}".format)
    data.loc["id3", "z"] = np.nan
    with pytest.warns(fastme.DataWarning, match="left out"):
        fit = fastme.fit(**arguments | {"data": data}, seed=1)
    for table in (fit.true_values(), fit.predict(), fit.loo().pointwise):
        assert table.index.equals(data.index.drop("id3"))


def test_no_true_values_without_errors():
    with pytest.raises(InputError, match="Every covariate of this fit is exact"):
        short_fit(**arguments_of("none", "gaussian")).true_values()


def test_a_papers_table(logistic):
    plain, ratios = logistic.summary(0.9).loc["x"], logistic.summary(0.9, exp=True)
    assert list(ratios.index) == ["Intercept", "x", "z", "g[T.b]", "g[T.c]"]
    draws, reach = np.exp(logistic.draws["x"]), stats.norm.ppf(0.95) * plain["naive_sd"]
    wanted = {
        "median": np.median(draws),
        "mean": draws.mean(),
        "lower": np.quantile(draws, 0.05),
        "upper": np.quantile(draws, 0.95),
        "naive": np.exp(plain["naive"]),
        "naive_lower": np.exp(plain["naive"] - reach),
        "naive_upper": np.exp(plain["naive"] + reach),
    }
    assert ratios.loc["x", list(wanted)].to_dict() == pytest.approx(wanted)


def test_the_printout_has_the_same_ratios(logistic):
    lines = str(logistic).partition("Odds ratios")[2].partition("\n\n")[0].splitlines()[1:]
    shown = {name: list(map(float, cells)) for name, *cells in map(str.split, lines)}
    columns = ["median", "lower", "upper", "naive", "naive_lower", "naive_upper"]
    wanted = logistic.summary(exp=True)[columns].drop("Intercept")
    assert list(shown) == list(wanted.index)
    np.testing.assert_allclose(list(shown.values()), wanted, atol=6e-4)


@pytest.mark.parametrize(
    ("family", "titles"),
    [("gaussian", []), ("negative_binomial", ["Rate ratios"]), ("cox", ["Hazard ratios"])],
)
def test_each_family_names_its_ratio(family, titles):
    tables = short_fit(**arguments_of("none", family))._tables()
    assert [table.title for table in tables] == ["Coefficients", *titles]


def counts(dispersion, mean, seed, slope=0.8):
    rng = np.random.default_rng(seed)
    x, first, second = rng.normal(size=(3, 300))
    frailty = rng.gamma(1 / dispersion, dispersion, 300) if dispersion else 1
    y = rng.poisson(mean * np.exp(slope * x) * frailty)
    return {"y": y, "w1": x + 0.7 * first, "w2": x + 0.7 * second}


def is_flagged(data, formula="y ~ x", family="poisson"):
    errors = {"x": Replicates("w1", "w2")} if formula == "y ~ x" else None
    fit = short_fit(30, formula=formula, data=data, family=family, errors=errors, robust=False)
    return any("overdispersed" in message for message in fit.info["warnings"])


def test_overdispersion_is_warned_of_and_printed():
    with pytest.warns(fastme.DataWarning, match="'y' is overdispersed.*NegativeBinomial"):
        fit = fastme.fit(
            "y ~ w1", counts(0.3, 5, 0, slope=0), family="poisson", robust=False, seed=1
        )
    assert "NegativeBinomial" in str(fit)


@pytest.mark.parametrize("mean", [0.5, 5, 500])
def test_the_spread_from_measurement_error_is_no_overdispersion(mean):
    assert not any(is_flagged(counts(0, mean, seed)) for seed in range(8))
    assert is_flagged(counts(1.5, mean, 0))
    assert not is_flagged(counts(1.5, mean, 0), family="negative_binomial")


def test_the_same_spread_counts_if_the_error_isnt_declared():
    assert is_flagged(counts(0, 5, 0), "y ~ w1")


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_pickles_and_passes_the_dispersion_check(design):
    arguments = arguments_of(design, "poisson")
    priors = {"Intercept": stats.norm(0, 3)} if design != "no_intercept" else None
    fit, new = short_fit(20, **arguments, priors=priors), arguments["data"][:3]
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy) == str(fit)
    assert "overdispersed" not in str(fit)
    pd.testing.assert_frame_equal(*(f.predict(new, given="measured") for f in (copy, fit)))


def test_stateful_transforms_and_plain_fits_pickle():
    data = arguments_of("known", "cox")["data"]
    formula = "y ~ center(x) + bs(z, df=4) + C(g, contr.sum) + scale(u) + poly(shift, 2)"
    fit = short_fit(
        formula=formula, data=data, family=fastme.Cox("event"), errors={"x": Known(sd=0.3)}
    )
    copy = pickle.loads(pickle.dumps(fit))
    np.testing.assert_allclose(copy.predict(data[:2], given="measured"), fit.predict()[:2], 1e-3)
    plain = fastme.reliability_regression(data["x"], data["u"], reliability=0.8, seed=1)
    assert str(pickle.loads(pickle.dumps(plain))) == str(plain)


def test_arviz_summarises_plots_and_cross_validates():
    arviz = pytest.importorskip("arviz")
    pytest.importorskip("matplotlib").use("agg")
    data = arguments_of("known", "gaussian", 80)["data"].rename(columns={"z": "draw", "y": "B/T"})
    fit = fastme.fit(
        "`B/T` ~ I(x / 2) + draw", data, errors={"x": Known(sd=0.6)}, draws=500, seed=1
    )
    exported = fit.to_arviz()
    means = arviz.summary(exported, round_to=8)["mean"]
    assert list(means.index[:3]) == ["Intercept", "I(x ÷ 2)", "draw_"]
    np.testing.assert_allclose(means.astype(float), fit.summary()["mean"], atol=1e-7)
    arviz.plot_trace(exported, var_names=["sigma"])
    theirs = arviz.loo(exported, pointwise=True)
    values = theirs.loo_i if hasattr(theirs, "loo_i") else theirs.elpd_i
    np.testing.assert_allclose(values, fit.loo().pointwise["elpd"], atol=0.02)
    np.testing.assert_array_equal(exported.observed_data["B÷T"], data["B/T"])

    plain = fastme.reliability_regression(data["x"], data["u"], reliability=0.8, seed=1)
    assert len(plain.to_arviz().posterior.data_vars) == len(plain.draws)


def test_a_large_log_likelihood_is_thinned_or_left_out(monkeypatch):
    arviz = pytest.importorskip("arviz")
    data = {"y": np.random.default_rng(0).normal(size=50)}
    fit = fastme.fit("y ~ 1", data, draws=6000, seed=1)
    monkeypatch.setattr(export, "MOST_CELLS", 50 * 2000)
    exported = fit.to_arviz()
    found = exported.log_likelihood["y"]
    assert found.shape == (4, 500, 50)
    mean, sd = (fit.draws[name][:, found["draw"], None] for name in ("Intercept", "sigma"))
    np.testing.assert_allclose(found, stats.norm.logpdf(data["y"], mean, sd))
    theirs = arviz.loo(exported)
    elpd = theirs.elpd_loo if hasattr(theirs, "elpd_loo") else theirs.elpd
    assert elpd == pytest.approx(fit.loo().elpd, abs=0.3)

    monkeypatch.setattr(export, "MOST_CELLS", 50 * 500)
    with pytest.warns(fastme.DataWarning, match=r"left out. Use fit.loo\(\)"):
        assert not hasattr(fit.to_arviz(), "log_likelihood")
    assert not hasattr(fit.to_arviz(log_likelihood=False), "log_likelihood")
    assert fit.to_arviz(log_likelihood=True).log_likelihood["y"].shape == (4, 3000, 50)


@pytest.mark.parametrize(("no", "yes"), [("alive", "dead"), ("No", "Yes"), ("censored", "attack")])
def test_events_may_be_labelled(no, yes):
    arguments = arguments_of("none", "weibull")
    data = arguments["data"]

    def labelled(no, yes):
        events = np.where(data["event"], yes, no)
        return short_fit(**arguments | {"data": data.assign(event=events)})

    fit = labelled(no, yes)
    np.testing.assert_array_equal(fit.draws["x"], short_fit(**arguments).draws["x"])
    assert f"(event = {yes})" in str(fit)
    with pytest.raises(fastme.InputError, match="which of 'A', 'B' in 'event'"):
        labelled("A", "B")
