"""Cox fits with a baseline hazard for each stratum."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from built import build, log_prior, named, slope_along
from scipy import stats
from short_fits import short_fit
from statsmodels.duration.hazard_regression import PHReg

import fastme
from fastme import Cox, InputError, Known, reference
from fastme.cli import main
from fastme.sampling.mode import find_mode

VETERAN = Path(__file__).parents[3] / "shared" / "data" / "veteran.csv"
BY_SITE = Cox("died", strata="site")
NOISY = {"x": Known(sd=0.7)}


def cohort(strata, rows, seed=1, apart=1.0, late=False, long_tail=False):
    """The slope of x is 0.7. Sites differ in their mean x, and their baseline's level and shape."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(strata), rows)
    level, shape = np.linspace(-1, 1, strata)[site], rng.uniform(0.7, 2.5, strata)[site]
    x, z, error = rng.normal(size=(3, len(site)))
    x = np.exp(1.5 * x) if long_tail else x
    entry = late * rng.random(len(site))
    hazard = rng.exponential(size=len(site)) * np.exp(-0.7 * x + 0.4 * z - level)
    time, end = (entry**shape + hazard) ** (1 / shape), entry + rng.exponential(2, len(site))
    x = x + apart * level
    columns = {"t": np.minimum(time, end), "died": 1 * (time < end), "entry": entry, "site": site}
    return pd.DataFrame(columns | {"x": x, "z": z, "w": x + 0.7 * error})


def partial_likelihood(data):
    model = PHReg(data.t, data[["x", "z"]], data.died, data.entry, data.site, ties="efron")
    return model.fit()


def at_the_mode(data, family=BY_SITE, **options):
    """The slopes and their sds, as the default widens those."""
    model = build("t ~ x + z", data, family, **options)
    values, changes = model.linearised(find_mode(model.density(), model.search_start()))
    return values[:2], np.linalg.norm(changes[:2], axis=1) * model.dataset.y.understated


@pytest.fixture(scope="module")
def sites():
    data = cohort(3, 400)
    data["site"] = np.array(["north", "east", "south"])[data.site]
    return fastme.fit("t ~ x + z", data, family=BY_SITE, seed=1, draws=500), data


@pytest.fixture(scope="module")
def awkward():
    """Noisy, with late entry, coarse ties, and a stratum with no events."""
    data = cohort(4, 20, late=True)
    data = data.assign(x=data.w, t=np.ceil(data.t * 8) / 8, died=data.died * (data.site != 1))
    family = Cox("died", "entry", "site")
    return {"formula": "t ~ x + z", "data": data, "family": family, "errors": NOISY}


@pytest.mark.skipif(not VETERAN.exists(), reason="the public data sets aren't here")
def test_the_veterans_trial_agrees_with_r():
    family, data = Cox("status", strata="celltype"), pd.read_csv(VETERAN)
    fit = fastme.fit("time ~ karno + age + trt", data, family=family, robust=False, seed=1)
    coxph = {"karno": (-0.03750, 0.00574), "age": (-0.01183, 0.00975), "trt": (0.291, 0.207)}
    for name, (estimate, error) in coxph.items():
        assert abs(fit.draws[name].mean() - estimate) < 0.3 * error
        assert fit.draws[name].std() == pytest.approx(error, rel=0.1)
    assert "baseline[1 | celltype=adeno]" in fit.draws and not fit.info["warnings"]


@pytest.mark.parametrize(
    "data",
    [
        cohort(100, 10),
        cohort(100, 2),
        cohort(8, 40, late=True),
        cohort(40, 5, apart=15),
        cohort(4, 150, long_tail=True),
    ],
    ids=["100 strata", "pairs", "late entry", "x far apart", "hazards far apart"],
)
def test_slopes_and_errors_are_those_of_the_partial_likelihood(data):
    flat = dict.fromkeys("xz", stats.norm(0, 20))
    slopes, sds = at_the_mode(data, Cox("died", "entry", "site"), priors=flat)
    expected = partial_likelihood(data)
    np.testing.assert_allclose((slopes - expected.params) / expected.bse, 0, atol=0.1)
    np.testing.assert_allclose(sds, expected.bse, rtol=0.06)


def test_the_density_is_the_references(awkward):
    model, likelihood = build(**awkward), reference.Likelihood(**awkward)
    rng = np.random.default_rng(1)
    point, direction = model.start + 0.15 * rng.normal(size=(2, len(model.start)))

    def expected(points):
        found = [
            likelihood(v | {"Intercept": -model.column_means[1:] @ [v["x"], v["z"]]})
            for v in named(model, points)
        ]
        return found + log_prior(model, points)

    values, gradients = model.density().differentiate(point[None])
    assert values[0] == pytest.approx(expected(point[:, None])[0], abs=1e-6)
    assert gradients[0] @ direction == pytest.approx(slope_along(expected, point, direction))
    assert {"x ~ site=1", "x ~ site=3", "x ~ entry"} <= set(model.names)


def test_a_noisy_slope_is_recovered_where_strata_differ_in_baseline_and_in_x():
    data = cohort(3, 1000, apart=2)
    fit = fastme.fit("t ~ x + z", data.assign(x=data.w), family=BY_SITE, errors=NOISY, seed=1)
    assert abs(fit.draws["x"].mean() - 0.7) < 2 * fit.draws["x"].std() < 0.1
    assert fit.draws["x ~ site=2"].mean() == pytest.approx(4, abs=0.15)
    assert fit.draws["sd(x)"].mean() == pytest.approx(1, abs=0.05)


def test_small_strata_take_more_steps_for_a_noisy_slope_and_warn_if_those_are_too_few():
    def model(strata, rows):
        data = cohort(strata, rows)
        return build("t ~ x + z", data.assign(x=data.w), BY_SITE, NOISY)

    enough = model(20, 30)
    assert len(enough.family_parameters) > 48 and not enough.warnings
    assert "corrected too little" in model(100, 20).warnings[0]


def test_survival_follows_each_stratums_breslow_curve(sites):
    fit, data = sites
    expected = partial_likelihood(data)
    risk = np.exp(data[["x", "z"]] @ expected.params)
    new = pd.DataFrame({"x": 0.5, "z": 0.0, "site": ["south", "north", "east", "south"]})
    found = fit.survival(new, [0.3, 0.8])["mean"]
    for (row, time), chance in found.items():
        own = data[data.site == new.site[row]]
        ticks = own.t[(own.died == 1) & (own.t <= time)]
        hazard = sum(1 / risk[own.index[own.t >= tick]].sum() for tick in ticks)
        assert chance == pytest.approx(np.exp(-hazard * np.exp(expected.params[0] / 2)), abs=0.01)


def test_means_and_simulated_times_follow_the_survival_curves(sites):
    fit, data = sites
    new = pd.DataFrame({"x": 0.0, "z": 0.0, "site": ["south", "north", "east"]})
    times = np.linspace(0, data.t.max(), 300)
    curves = fit.survival(new, times)["mean"].to_numpy().reshape(3, -1)
    areas = np.diff(times) @ (curves[:, 1:] + curves[:, :-1]).T / 2
    np.testing.assert_allclose(fit.predict(new)["mean"], areas, rtol=0.02)
    drawn = np.asarray(fit.posterior_predictive(new, draws=4000, seed=1))
    np.testing.assert_allclose((drawn > times[30]).mean(axis=0), curves[:, 30], atol=0.03)


@pytest.mark.filterwarnings("ignore")  # of so few draws
def test_what_follows_an_awkward_fit(awkward):
    fit, data = pickle.loads(pickle.dumps(short_fit(50, **awkward))), awkward["data"]
    assert "It is 0 in the 1 with no events" in " ".join(str(fit).split())
    quiet = (data.site == 1).to_numpy()
    np.testing.assert_allclose(fit.survival(data[quiet], 2, given="measured")["mean"], 1)
    np.testing.assert_allclose(fit.predict()["mean"][quiet], data.t.max())
    assert (np.isinf(fit.posterior_predictive(draws=5, seed=1)) == quiet).all()
    alone = fit.predict(data[-3:], given="measured")
    np.testing.assert_allclose(alone, fit.predict()[-3:], rtol=1e-3)
    np.testing.assert_allclose(fit.loo().pointwise["elpd"][quiet], 0, atol=1e-7)


def test_the_plot_compares_rows_within_strata(sites):
    fit, data = sites
    fastme.plots.data(fit, "x")
    eta = data.x.to_numpy()
    events, exposure = BY_SITE.events(fit._view.dataset.y, eta)
    # Breslow's martingale residuals sum to 0 in each stratum.
    residuals = pd.Series(events - exposure * np.exp(eta)).groupby(data.site).sum()
    np.testing.assert_allclose(residuals, 0, atol=1e-8)


def test_compare_needs_the_same_strata(sites):
    fit, data = sites
    relabelled = data.assign(site=data.site.str[-2:] + data.site)[::-1]
    options = {"seed": 1, "draws": 500}
    without_x = fastme.fit("t ~ z", relabelled, family=BY_SITE, **options)
    assert fastme.compare(without_x, fit).index[0] == "t ~ x + z"
    with pytest.raises(InputError, match="different strata"):
        fastme.compare(fit, fastme.fit("t ~ x + z", data, family=Cox("died"), **options))


def test_any_labels_give_the_same_fit_and_gaps_are_left_out():
    data = cohort(4, 30)
    expected = partial_likelihood(data[1:])
    site = data.site.where(data.index > 0)
    letters = site.map(dict(enumerate("dcba")))
    for strata, labels in [
        ("site", {"site": site / 4}),
        ("site", {"site": letters}),
        ("site", {"site": pd.Categorical(letters, list("xcabd"))}),
        (["a", "b"], {"a": data.site > 1, "b": site % 2}),
    ]:
        with pytest.warns(fastme.DataWarning, match="1 of 120 rows was left out"):
            slopes, _ = at_the_mode(data.assign(**labels), Cox("died", strata=strata))
        np.testing.assert_allclose(slopes, expected.params, atol=0.01)


@pytest.mark.parametrize(
    ("formula", "strata", "message"),
    [
        ("t ~ x + size", "site", "'size' is constant within each stratum of 'site'"),
        ("t ~ C(site) + x", "site", "constant within each stratum"),
        ("t ~ x + I(x + size)", "site", "given those before it, is constant"),
        ("t ~ x", "z", r"120 strata of 'z', and the limit is 100. Merge .* \(1 \| z\)"),
        ("t ~ x", "sight", "no column 'sight'"),
        ("t ~ x", "died", "both the event and a stratum"),
        ("t ~ x", [1, 2], "takes the name of a column"),
    ],
)
def test_refusals(formula, strata, message):
    data = cohort(4, 30).assign(size=lambda data: 0.1 * data.site**2)
    with pytest.raises(InputError, match=message):
        fastme.fit(formula, data, family=Cox("died", strata=strata))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({}, "no column 'site'"),
        ({"site": ["east", "west"]}, "'site=west', at row 1, wasn't among the fitted rows"),
        ({"site": ["east", None]}, "'site' is missing at row 1"),
    ],
)
def test_new_rows_need_a_fitted_stratum(sites, more, message):
    with pytest.raises(InputError, match=message):
        sites[0].predict({"x": 0.0, "z": 0.0} | more)


def test_the_command_reads_strata_as_labels(tmp_path, capsys):
    data = cohort(3, 200)
    data.assign(age=np.array(["<50", "50", ">50"])[data.site]).to_csv(file := tmp_path / "a.csv")
    flags = "--family cox --event died --strata age --seed 1 --draws 500 --json"
    assert main(["fit", str(file), "t ~ x + z", *flags.split()]) == 0
    assert "baseline[1 | age=<50]" in json.dumps(json.loads(capsys.readouterr().out))
