"""What the plots draw is read back from their artists, and compared with independent values."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from artists import drawn
from matplotlib import pyplot
from models import DESIGNS, FAMILIES, example
from scipy import stats
from scipy.special import expit, logit

import fastme
from fastme import InputError, Known, plots
from fastme.families.risk_sets import RiskSets

pytestmark = pytest.mark.filterwarnings("ignore::fastme.ConvergenceWarning")
SHORT = {"seed": 1, "draws": 100, "chains": 2}


@pytest.fixture(scope="module")
def sample():
    return fastme.simulate.error_bars(200, outcome_error=0.5, seed=1)


@pytest.fixture(scope="module")
def fit(sample):
    return sample.fit(seed=1)


def test_linear_curves_points_and_bars(sample, fit):
    ax, data, draws = plots.data(fit), sample.data, fit.draws
    x, y = drawn(ax, "Corrected")
    lines = draws["Intercept"] + draws["z"] * data["z"].mean() + np.multiply.outer(x, draws["x"])
    sd = lines.std(axis=(1, 2))
    assert (abs(y - np.median(lines, axis=(1, 2))) < 0.1 * sd).all()
    band = ax.collections[-1].get_paths()[0].vertices
    edges = np.sort(np.unique(band[band[:, 0] == x[0], 1]))
    np.testing.assert_allclose(edges, np.quantile(lines[0], [0.025, 0.975]), atol=0.15 * sd[0])

    ols = sm.OLS(data["y"], sm.add_constant(data[["x", "z"]])).fit().params
    x, y = drawn(ax, "Naive")
    np.testing.assert_allclose(
        y, ols["const"] + ols["z"] * data["z"].mean() + ols["x"] * x, atol=0.01
    )
    x, y = drawn(ax, "Data")
    adjusted = data["y"] - ols["z"] * (data["z"] - data["z"].mean())
    np.testing.assert_allclose(y[np.argsort(x)], adjusted[np.argsort(data["x"])], atol=0.01)
    lengths = np.ptp(ax.collections[0].get_segments(), axis=1).sum(axis=1) / 2
    np.testing.assert_allclose(np.sort(lengths), np.sort([*data["x_err"], *data["y_err"]]))


def test_limits_point_the_right_way():
    arguments = example("known", "limits", 200)[0] | {"formula": "y ~ x"}
    ax, data = plots.data(fastme.fit(**arguments, **SHORT)), arguments["data"]
    assert ax.get_ylabel() == "y"
    for label, column in (("Below", "below"), ("Above", "above")):
        np.testing.assert_allclose(drawn(ax, label)[1], data["y"][data[column]])


@pytest.mark.parametrize(
    "family", [name for name in FAMILIES if name not in ("gaussian", "limits")]
)
def test_group_averages_follow_the_truth(family):
    """With x exact and z a confounder, only properly adjusted averages lie on the true curve."""
    arguments, truth = example("offset", family, 8000)
    data = arguments["data"]
    ax = plots.data(fastme.fit(**arguments | {"errors": None}, **SHORT), "x")
    eta = -0.7 + truth["z"] * data["z"].mean()
    link = np.log
    if family in ("logistic", "binomial"):
        eta, link = eta + data["shift"].mean(), logit
    elif family in ("weibull", "cox"):
        eta = -truth["x"] * data["x"].mean()
    x, y = drawn(ax, "Data")
    sds = np.diff(link(np.array(ax.collections[0].get_segments())[:, :, 1]))[:, 0] / 3.92
    inner = slice(1, -1)  # the end groups are wide, so their average is off the curve
    scores = ((link(y) - eta - truth["x"] * x) / sds)[inner]
    assert 0.005 < stats.chi2.sf(scores @ scores, len(scores)) < 0.995
    x, y = drawn(ax, "Fitted")
    np.testing.assert_allclose(link(y), eta + truth["x"] * x, atol=0.2)


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_the_corrected_curve_is_the_prediction_at_a_true_value(family):
    arguments = example("interaction", family, 1000)[0]
    fit = fastme.fit(**arguments, seed=1, draws=500)
    x, y = drawn(plots.data(fit), "Corrected")
    predicted = fit.predict({"x": x, "z": arguments["data"]["z"].mean()}, given="true")
    assert (abs(y - predicted["mean"]) < 0.25 * predicted["sd"]).all()  # a median and a mean


def test_baseline_hazard_with_ties_and_delayed_entry():
    rng = np.random.default_rng(0)
    entry, event, eta = rng.integers(0, 4, 40), rng.integers(0, 2, 40), rng.normal(size=40)
    time = entry + rng.integers(1, 6, 40)
    at_risk = (entry < time[event == 1, None]) & (time[event == 1, None] <= time)
    times = time[event == 1]
    is_tied = (times[:, None] == time) & (event == 1)
    turn = np.tril(times[:, None] == times, -1).sum(axis=1) / is_tied.sum(axis=1)
    at_risk = at_risk - turn[:, None] * is_tied  # as in Efron (1977)
    expected = 1 / (at_risk @ np.exp(eta)) @ at_risk
    np.testing.assert_allclose(RiskSets.of(time, event, entry).exposure(np.exp(eta)), expected)


@pytest.mark.filterwarnings("ignore::fastme.DataWarning")
@pytest.mark.parametrize(("number", "design"), list(enumerate(DESIGNS)))
def test_every_design(number, design):
    family = list(FAMILIES)[number % len(FAMILIES)]
    sampler = "nuts" if design == "mixture" else "independence"
    fit = fastme.fit(**example(design, family, 300)[0], **SHORT, sampler=sampler)
    ax = plots.data(fit)
    x, y = drawn(ax, "Fitted" if design == "none" else "Corrected")
    link = {"gaussian": np.asarray, "limits": np.asarray, "logistic": logit, "binomial": logit}
    slope = np.polyfit(x, link.get(family, np.log)(y), 1)[0]
    name = ax.get_xlabel().split(",")[0]
    if name in fit.draws and "*" not in DESIGNS[design][0]:
        assert abs(slope - fit.draws[name].mean()) < 0.5 * fit.draws[name].std()
    assert np.isfinite([slope, *ax.get_xlim(), *ax.get_ylim()]).all()


def test_an_interaction_is_drawn_at_the_partner_s_mean(sample):
    data = sample.data.assign(z=sample.data["z"] + 5)
    fit = fastme.fit("y ~ I(x / 10) * z", data, errors=sample.errors, seed=1)
    slopes = (fit.draws["I(x / 10)"] + fit.draws["I(x / 10):z"] * data["z"].mean()) / 10
    slope = np.polyfit(*drawn(plots.data(fit), "Corrected"), 1)[0]
    assert abs(slope - np.median(slopes)) < 0.15 * slopes.std()


def test_a_proxy_in_other_units_has_its_own_axis():
    arguments = example("validation", "gaussian", 300)[0]
    arguments["data"]["x1"] = 90 + 12 * arguments["data"]["x1"]
    ax = plots.data(fastme.fit(**arguments, **SHORT))
    assert ax.child_axes[0].get_xlabel().startswith("x1")
    x, y = drawn(ax, "Data")
    assert abs(x.mean() - 1) < 0.3
    np.testing.assert_allclose(np.polyfit(*drawn(ax, "Naive"), 1), np.polyfit(x, y, 1), atol=0.01)


def test_groups_without_events():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    data = {"x": x, "y": rng.poisson(np.exp(3 * x - 2)), "b": rng.random(300) < expit(9 * x)}
    assert len(drawn(plots.data(fastme.fit("y ~ x", data, family="poisson", **SHORT)), "No")[0])
    shares = drawn(plots.data(fastme.fit("b ~ x", data, family="logistic", **SHORT)), "Data")[1]
    assert (shares[0], shares[-1]) == (0, 1)


def test_large_inputs_draw_a_bounded_number_of_points():
    big = fastme.simulate.replicates(100_000, seed=1).fit(**SHORT)
    assert len(drawn(plots.data(big), "Data (2,000 of 100,000")[0]) == 2000
    corn = fastme.datasets.corn()
    long = fastme.reliability_regression(
        corn["nitrogen"], corn["yield"], reliability=0.8, draws=250_000, seed=1
    )
    axes = plots.traces(long)  # the reliability is constant
    assert max(len(line.get_xdata()) for ax in axes.flat for line in ax.lines) <= 500
    assert len(plots.overview(long).axes) == 8


def test_traces_and_densities(fit):
    ((density, trace),) = plots.traces(fit, "x")
    draws = fit.draws["x"]
    for chain, curve, path in zip(draws, density.lines, trace.lines, strict=True):
        np.testing.assert_array_equal(path.get_ydata(), chain[path.get_xdata()])
        x, y = curve.get_xydata().T
        assert np.trapezoid(y, x) == pytest.approx(1, abs=0.01)
        assert np.trapezoid(x * y, x) == pytest.approx(chain.mean(), abs=0.1 * chain.std())


def test_coefficients(sample, fit):
    summary = fit.summary(0.8).loc[["x", "z"]]
    ax = plots.coefficients(fit, level=0.8)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x", "z"]
    np.testing.assert_allclose(drawn(ax, "Corrected")[0], summary["mean"])
    np.testing.assert_allclose(drawn(ax, "Naive")[0], summary["naive"])
    corrected, naive = (np.array(lines.get_segments())[:, :, 0] for lines in ax.collections)
    np.testing.assert_allclose(corrected, summary[["lower", "upper"]])
    np.testing.assert_allclose(np.diff(naive)[:, 0], 2 * 1.28155 * summary["naive_sd"], rtol=1e-5)
    ax = plots.coefficients(fit, exp=True, per_sd=True)
    expected = np.exp(summary["mean"] * sample.data[["x", "z"]].std(ddof=0))
    np.testing.assert_allclose(drawn(ax, "Corrected")[0], expected)


def test_sensitivity_curve(sample):
    table = fastme.sensitivity("y ~ x + z", sample.data, "x", sd=[0.5, 9, 0], **SHORT)
    _, given = pyplot.subplots()
    assert plots.sensitivity(table, ax=given) is given
    np.testing.assert_allclose(drawn(given, "Posterior"), [[0, 0.5, 9], table["mean"][[2, 0, 1]]])
    saved = pd.read_csv(io.StringIO(table.to_csv(index=False)))
    for ax in (given, plots.sensitivity(saved)):
        (marks,) = (c for c in ax.collections if c.get_label().startswith("Ruled out"))
        assert [segment[0, 0] for segment in marks.get_segments()] == [9]


def test_names_stay_text(sample):
    x, y = r"$\nonsense_$", "_cost in $ or $"
    data = sample.data.rename(columns={"x": x, "y": y})
    formula = f"`{y}` ~ `{x}` + z"
    fit = fastme.fit(formula, data, errors={x: Known(sd="x_err")}, **SHORT)
    table = fastme.sensitivity(formula, data, x, sd=[0.1], **SHORT)
    for figure in (plots.overview(fit), plots.sensitivity(table).figure):
        with pyplot.rc_context({"svg.fonttype": "none"}):
            figure.savefig(file := io.StringIO(), format="svg")
        assert x + "<" in file.getvalue()


def test_overview_without_covariates(sample):
    assert len(plots.overview(fastme.fit("y ~ 1", sample.data, **SHORT)).axes) == 4


def test_without_matplotlib(fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for plot in (plots.traces, plots.coefficients, plots.data, plots.overview):
        with pytest.raises(ImportError, match="pip install matplotlib"):
            plot(fit)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: plots.traces(fit, ["sigmaa"]), "Did you mean 'sigma'"),
        (lambda fit: plots.traces(fit, []), "0 entries"),
        (lambda fit: plots.traces(fit, "x", axes=pyplot.subplots()[1]), "two each"),
        (lambda fit: plots.overview(fit.draws), "takes a Fit"),
        (lambda fit: plots.data(fit, "zz"), "Did you mean 'z'"),
        (lambda fit: plots.data(fit, level=95), "level"),
        (lambda fit: plots.data(fit, ax=pyplot.subplots(2)[1]), "one matplotlib Axes"),
        (lambda fit: plots.coefficients(fit, "sigma", per_sd=True), "isn't one"),
        (lambda fit: plots.sensitivity(fit), "fastme.sensitivity returns"),
    ],
)
def test_bad_input(fit, call, message):
    with pytest.raises(InputError, match=message):
        call(fit)
