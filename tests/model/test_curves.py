"""Curves, logs, limits and lopsided bars, as a user meets them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from built import build
from curved_models import example
from scipy import special, stats
from scipy.interpolate import CubicSpline
from short_fits import each_draw, short_fit

import fastme
from fastme import Berkson, InputError, Known, Replicates, reference
from fastme.reference.spreads import by_row
from fastme.sampling.mode import find_mode

QUICK = {"chains": 2, "draws": 600, "seed": 1}
ERRORS = 4  # posterior sds


def sample(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    return rng, *rng.normal(size=(3, n))


def assert_finds(fit, **truth):
    for name, value in truth.items():
        assert abs(fit.draws[name].mean() - value) < ERRORS * fit.draws[name].std(), name


def assert_naive_misses(fit, name, value):
    assert abs(fit.summary().loc[name, "naive"] - value) > ERRORS * fit.draws[name].std()


@pytest.fixture(scope="module")
def spline():
    rng, x, error, noise = sample()
    group = rng.choice(["a", "b"], len(x))
    y = np.hypot(1, x) * np.where(group == "a", 1, 2) + 0.5 * noise
    data = pd.DataFrame({"y": y, "x": x + 0.5 * error, "g": group})
    formula = "y ~ ns(x, knots=[-2, -0.7, 0, 0.7, 2]) * g"
    return fastme.fit(formula, data, errors={"x": Known(sd=0.5)}, **QUICK), data


def test_a_curve_is_what_the_draws_give_by_hand(spline):
    (fit, data), at, knots = spline, np.array([-3, -1, 0.5, 2.5]), [-2, -0.7, 0, 0.7, 2]
    basis = CubicSpline(knots, np.eye(5)[:, 1:], bc_type="natural")

    def columns(x):
        inside = np.clip(x, -2, 2)
        return basis(inside) + basis(inside, 1) * (x - inside)[:, None]

    draws = np.array([values.ravel() for name, values in fit.draws.items() if name[:3] == "ns("])
    contrasts = columns(at) - columns(np.array([0.2]))
    first, more = contrasts @ draws[:4], contrasts @ draws[4:]
    by_level = fit.curve("x", at, 0.2, by="g", level=0.8, exp=True)
    for found, wanted in (
        (np.log(by_level.loc["a"]), first),
        (np.log(by_level.loc["b"]), first + more),
        (fit.curve("x", at, 0.2, level=0.8), first + (data["g"] == "b").mean() * more),
    ):
        quantiles = np.quantile(wanted, [0.5, 0.1, 0.9], axis=1).T
        np.testing.assert_allclose(found[["median", "lower", "upper"]], quantiles, atol=1e-9)


def test_the_naive_curve_is_least_squares(spline):
    import statsmodels.api as sm

    fit, data = spline
    columns = build(fit._view.dataset.formula.text, data).dataset.columns
    plain = sm.OLS(data["y"], columns.base[:, 0].T).fit()
    found = fit.curve("x", [2], -2, by="g").loc["a"].iloc[0]
    j = next(j for j, name in enumerate(columns.names) if name.endswith("[4]"))
    assert found["naive"] == pytest.approx(plain.params.iloc[j], abs=0.02 * plain.bse.iloc[j])
    assert found["naive_upper"] - found["naive"] == pytest.approx(
        1.96 * plain.bse.iloc[j], rel=0.02
    )


def test_a_spline_prints_its_curve_and_not_its_basis(spline):
    text = str(pickle.loads(pickle.dumps(spline[0])))
    assert "strong evidence against a straight line in x" in text
    assert "g = b, x = " in text
    assert "])[1]" not in text


def test_a_skewed_truth_and_skewed_noise_do_not_bend_a_line():
    """The square's estimates over their sds, summed over four data sets, are about N(0, 4)."""

    def deviate(seed, robust):
        rng, _, error, _ = sample(1000, seed)
        x, noise = rng.gamma(2, size=(2, 1000)) / np.sqrt(2)
        data = {"y": 2 * x + (noise - np.sqrt(2)) * np.exp(0.2 * x), "x": x + 0.65 * error}
        model = build("y ~ x + I(x**2)", data, errors={"x": Known(sd=0.65)}, robust=robust)
        values, changes = model.linearised(find_mode(model.density(), model.start))
        return values[2] / np.linalg.norm(changes[2])

    default, stated = (sum(deviate(seed, r) for seed in range(4)) / 2 for r in (True, False))
    assert abs(default) < ERRORS < stated


def test_ns_and_groups_of_an_exact_column():
    rng, x, _, noise = sample(400)
    data = {"y": (x > np.median(x)) + 0.1 * noise, "x": x, "groups": rng.normal(size=400)}
    fit = fastme.fit("y ~ groups(x, 2) + ns(groups, df=3)", data, **QUICK)
    assert_finds(fit, **{"groups(x, 2)[T.2]": 1})
    assert fit.curve("x", [-1, 1], -2)["median"].round(1).tolist() == [0, 1]
    assert list(fit.info["straight_line_p"]) == ["groups"]


def test_a_detection_limit():
    _, x, _, noise = sample()
    data = {"y": x + 0.5 * noise, "x": np.maximum(x, 0), "flag": np.where(x < 0, "<", None)}
    fit = fastme.fit("y ~ x", data, errors={"x": Known(less_than="flag")}, **QUICK)
    assert_finds(fit, x=1, Intercept=0)
    assert_naive_misses(fit, "x", 1)
    assert f"{np.sum(x < 0):,} below" in str(fit)
    truth = fit.true_values(draws=20)
    assert (truth["x_mean"][x < 0] < 0).all()
    np.testing.assert_allclose(truth["x_mean"][x > 0], x[x > 0])


def test_a_coarse_first_guess_at_the_nodes_does_not_trap_the_exposure():
    """With half the rows below a limit, a false mode piles them all on one node."""
    rng = np.random.default_rng(3)
    x = rng.normal(size=1000)
    data = {"y": rng.normal(x), "x": np.maximum(x, 0), "flag": x < 0}
    fit = fastme.fit("y ~ x", data, errors={"x": Known(less_than="flag")}, **QUICK)
    assert_finds(fit, **{"x": 1, "sd(x)": 1, "skew(x)": 0})


@pytest.mark.parametrize("design", [Known(sd=0.3, log=True), Known(cv=0.3)], ids=["log", "cv"])
def test_a_proportional_error(design):
    _, logs, error, noise = sample()
    x = np.exp(0.5 * logs)
    data = {
        "y": 2 * x + noise,
        "x": x * (np.exp(0.3 * error) if design.log else 1 + 0.3 * error),
    }
    fit = fastme.fit("y ~ x", data, errors={"x": design}, **QUICK)
    assert_finds(fit, x=2)
    assert_naive_misses(fit, "x", 2)


def test_a_log_error_under_a_log_is_the_linear_model_of_the_logs():
    _, x, error, noise = sample(200)
    data = {"y": x + noise, "t": x + 0.5 * error, "x": np.exp(x + 0.5 * error)}
    logged = fastme.fit("y ~ np.log(x)", data, errors={"x": Known(sd=0.5, log=True)}, **QUICK)
    plain = fastme.fit("y ~ t", data, errors={"t": Known(sd=0.5)}, **QUICK)
    np.testing.assert_allclose(logged.draws["np.log(x)"], plain.draws["t"], atol=1e-6)
    truth, of_logs = logged.true_values(), plain.true_values()
    wanted = np.exp(of_logs["t_mean"] + of_logs["t_sd"] ** 2 / 2)
    np.testing.assert_allclose(truth["x_mean"], wanted, rtol=0.005)


@pytest.mark.parametrize(("outcome", "sign"), [("np.log10(M)", 1), ("I(-np.log10(M))", -1)])
def test_bars_are_carried_through_a_function_of_the_outcome(outcome, sign):
    rng, x, _, noise = sample(100)
    mass = 10 ** (x + 0.2 * noise)
    below, above = mass * rng.uniform(0.1, 0.6, (2, 100))
    ends = -np.log10(1 - below / mass), np.log10(1 + above / mass)
    data = {"x": x, "M": mass, "a": -below, "b": above, "y": sign * np.log10(mass)}
    data["lo"], data["hi"] = ends[::sign]
    fit = fastme.fit(f"{outcome} ~ x", data, errors={"M": Known(minus="a", plus="b")}, **QUICK)
    by_hand = fastme.fit("y ~ x", data, errors={"y": Known(minus="lo", plus="hi")}, **QUICK)
    np.testing.assert_allclose(fit.draws["x"], by_hand.draws["x"], atol=1e-6)
    assert "carried through" in str(fit)


def test_a_lopsided_bar_is_wide_on_its_own_side():
    """With sigma fixed and a flat prior, the intercept's posterior is the product of these."""
    y, grid = np.array([0.0, 0.2, 0.5]), np.linspace(-4, 5, 1801)
    true = grid[:, None] - y
    bars = np.exp(-((true / np.where(true > 0, 0.9, 0.1)) ** 2) / 2)
    density = (stats.norm.pdf(grid[:, None], grid, 0.2) @ bars).prod(axis=1)
    fit = fastme.fit(
        "y ~ 1",
        {"y": y},
        family=fastme.Gaussian(sigma=0.2),
        errors={"y": Known(minus=0.1, plus=0.9)},
        priors={"Intercept": stats.norm(0, 100)},
        robust=False,
        seed=1,
    )
    row = fit.summary().loc["Intercept"]
    assert abs(row["mean"] - grid @ density / density.sum()) < ERRORS * row["mcse"]


def test_a_product_of_two_noisy_covariates():
    rng, x, error, noise = sample(3000)
    u = 0.5 * x + rng.normal(size=3000)
    data = {"y": x + 0.5 * x * u + noise, "x": x + 0.6 * error, "u": rng.normal(u, 0.6)}
    fit = fastme.fit("y ~ x * u", data, errors={k: Known(sd=0.6) for k in "xu"}, **QUICK)
    assert_finds(fit, x=1, u=0, **{"x:u": 0.5})
    assert_naive_misses(fit, "x:u", 0.5)


@pytest.mark.parametrize(
    ("family", "skewed", "options", "is_skewed"),
    [
        ("poisson", True, {}, True),
        ("poisson", False, {}, False),
        ("gaussian", True, {}, False),
        ("poisson", True, {"robust": False}, False),
        ("poisson", True, {"exposure_shape": "normal"}, False),
        ("gaussian", False, {"exposure_shape": "skewed", "robust": False}, True),
    ],
)
def test_where_the_exposure_is_skewed(family, skewed, options, is_skewed):
    study = fastme.simulate.curve(800, family=family, shape="line", skewed=skewed, seed=1)
    density = fastme.log_density("y ~ x", study.data, family=family, errors=study.errors, **options)
    assert ("skew(x)" in density.names) == is_skewed


@pytest.mark.parametrize("design", ["hinge", "product", "log_error", "berkson", "noisy_limits"])
def test_what_follows_a_fit_agrees_with_the_reference(design):
    """Sums over the reference's own nodes give the mean outcome, its density and the true value."""
    arguments = example(design, "gaussian", 40) | {"robust": False}
    fit, joint = short_fit(draws=2, **arguments), reference.Likelihood(**arguments)
    nodes, y, found = joint._nodes, arguments["data"]["y"].to_numpy(), []
    for values in (by_row(joint._model, draw) for draw in each_draw(fit)):
        logs, mu, s2 = nodes.terms(values, joint._sources(values, "", 0), 0, (0, 1))
        weights = special.softmax(logs, axis=0)
        seen = weights * stats.norm.pdf(y, mu, np.sqrt(s2 + values["sigma"] ** 2))
        truth = (seen * nodes.x.unlogged(nodes.values)).sum(axis=0) / seen.sum(axis=0)
        found.append([(weights * mu).sum(axis=0), np.log(seen.sum(axis=0)), truth])
    means, log_densities, truths = np.swapaxes(found, 0, 1)
    new = fit.predict(arguments["data"].drop(columns="y"), given="measured")
    np.testing.assert_allclose(new["mean"], means.mean(axis=0), atol=1e-3)
    np.testing.assert_allclose(fit.to_arviz().log_likelihood["y"][0], log_densities, atol=1e-3)
    np.testing.assert_allclose(fit.true_values()[f"{nodes.x.name}_mean"], truths.mean(0), atol=1e-3)


def test_a_true_value_at_a_cut_stays_on_its_side():
    _, x, error, noise = sample(200)
    data = {"y": (x > 0.5) + noise, "sbp": 130.3 + 19.7 * (x + 0.3 * error)}
    fit = short_fit(formula="y ~ I(sbp > 140)", data=data, errors={"sbp": Known(sd=6)})
    means = fit.predict({"sbp": [100, 140, 140.001]}, given="true")["mean"]
    step = fit.draws["I(sbp > 140)"].mean()
    np.testing.assert_allclose(means - means[0], [0, 0, step], atol=1e-9)


@pytest.mark.parametrize(
    ("design", "sizes", "same"),
    [
        (Known(sd=0.1, less_than="p_below", log=True), {"sd": [0.2]}, {"sd": 0.2}),
        (Known(cv=0.1), {"scale": [2]}, {"cv": 0.2}),
        (Known(minus=0.1, plus=0.05), {"scale": [2]}, {"minus": 0.2, "plus": 0.1}),
    ],
)
def test_a_sweep_keeps_the_rest_of_the_design(design, sizes, same):
    data, run = example("cv", "gaussian", 150)["data"], QUICK | {"robust": False}
    swept = fastme.sensitivity("y ~ p", data, "p", errors={"p": design}, **sizes, **run)
    direct = fastme.fit("y ~ p", data, errors={"p": Known(**vars(design) | same)}, **run)
    assert swept.loc[0, "mean"] == pytest.approx(direct.draws["p"].mean())


BOTH = {"x": Known(sd=0.3), "u": Known(sd=0.3)}


@pytest.mark.parametrize(
    ("formula", "errors", "message"),
    [
        ("y ~ I(x**2) + I(u**2)", BOTH, "only one noisy covariate"),
        ("y ~ I(x**2):u", BOTH, "Only a plain product"),
        ("y ~ x:u:z", BOTH, "no third variable"),
        ("y ~ I((x - z)**2) + u", BOTH, "times exact columns"),
        ("y ~ I((x - x.mean())**2) + u", BOTH, r"center\(x\)"),
        ("y ~ C(x > 0) + u", BOTH, r"groups\(x, 4\)"),
        ("y ~ np.log(5 - x) + u", BOTH, "Only a lower bound"),
        ("y ~ np.log(x - 1) + u", BOTH, "has no value"),
        ("y ~ np.floor(20 * x) + u", BOTH, "kinks or jumps"),
        ("y ~ ns(x) + u", BOTH, "either df="),
        ("y ~ groups(b, 4)", {}, "tied"),
        ("y ~ I(x**2) + u", BOTH | {"u": Known(minus=0.1, plus=0.3)}, "'u' has lopsided bars"),
        ("y ~ x * u", {k: Berkson(0.3) for k in "xu"}, "read with error"),
        ("y ~ x", {"x": Known(sd=0.3, log=True)}, "above 0"),
        ("y ~ p", {"p": Known(cv=20)}, "20% as 0.2"),
        ("y ~ p", {"p": Known(sd="p_bar")}, r"Known\(cv=0.25\)"),
        ("y ~ x", {"x": Known(less_than="signs")}, "greater_than= too"),
        ("y ~ x", {"x": Known(less_than="all")}, "Nearly every value"),
        ("y ~ x", {"y": Known(sd=0.1, less_than="b")}, r"Gaussian\(less_than"),
        ("np.log(p) ~ x", {"p": Known(sd=5)}, "Such a row is a limit"),
        ("I(y**2) ~ x", {"y": Known(sd=0.1)}, "rises and falls"),
    ],
)
def test_what_cannot_be_summed_is_refused_with_the_reason(formula, errors, message):
    rng, x, u, z = sample(100)
    data = {"y": rng.normal(x), "x": x, "u": u, "z": z, "b": z > 0, "p": np.exp(u), "all": x < 9}
    data |= {"p_bar": data["p"] / 4, "signs": np.select([x < -1, x > 1], ["<", ">"], "")}
    with pytest.raises(InputError, match=message):
        fastme.fit(formula, data, errors=errors)


def test_options_that_make_no_sense_are_refused_at_once(spline):
    fit, data = spline
    for call, message in (
        (lambda: Known(minus=0.1), "together"),
        (lambda: Known(cv=0.1, log=True), "sd of the log"),
        (lambda: Replicates("a", "b", less_than="f"), "one for each reading"),
        (lambda: fastme.fit("y ~ x", data, exposure_shape="skew"), "skewed"),
        (lambda: fastme.fit("y ~ x", data, exposure_shape="skewed"), "noisy continuous"),
        (lambda: fit.curve("z"), "no variable"),
        (lambda: fit.curve("g", by="x"), "many values"),
        (lambda: fit.curve("g", ["c"]), "no level"),
        (lambda: fit.curve("x", [np.nan]), "finite"),
    ):
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize(
    ("term", "design"), [("groups(w, 4)", Known(sd=0.45)), ("ns(x, df=3)", fastme.Validation("w"))]
)
def test_ties_and_gaps_leave_room_for_knots(term, design):
    _, x, error, noise = sample(300)
    data = {
        "y": x + np.roll(noise, 1),
        "w": np.round(2 * x + 0.8 * error) / 2,
        "x": np.where(noise > 0.5, x, np.nan),
    }
    model = build(f"y ~ {term}", data, errors={term[term.index("(") + 1]: design})
    values, changes = model.linearised(find_mode(model.density(), model.start))
    assert (np.diff(values[1:4]) > -ERRORS * np.linalg.norm(changes[2:4], axis=1)).all()
    assert values[3] > ERRORS * np.linalg.norm(changes[3])
