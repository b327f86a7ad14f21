"""Curves, steps, uneven bars and limits, against the draws by hand and least squares."""

import numpy as np
import pandas as pd
import pytest
from artists import bars, drawn
from scipy.interpolate import CubicSpline

import fastme
from fastme import InputError, Known, plots

pytestmark = pytest.mark.filterwarnings("ignore::fastme.ConvergenceWarning")
ROWS = 60


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    x, z = rng.uniform(1, 5, ROWS), rng.normal(2, 1, ROWS)
    y = 5 + np.log(x) + 0.5 * z + rng.normal(0, 0.3, ROWS)
    return pd.DataFrame({"x": x, "z": z, "y": y, "age": rng.integers(20, 80, ROWS)})


def fitted(formula, data, errors=None, **options):
    short = {"seed": 1, "draws": 50, "chains": 1, "sampler": "independence", "robust": False}
    return fastme.fit(formula, data, errors=errors, exposure_shape="normal", **short, **options)


def median_by_hand(fit, columns):
    """`columns` has those after the intercept, each at every point of the curve."""
    draws = np.array([values.ravel() for values in list(fit.draws.values())[: len(columns) + 1]])
    return np.median(np.transpose(np.broadcast_arrays(1, *columns)) @ draws, axis=1)


def test_a_curve_with_a_partner_and_its_adjusted_points(data):
    fit = fitted("y ~ x + z + I(x**2):z", data, {"x": Known(sd=0.3)})
    ax, mean = plots.data(fit), data["z"].mean()
    x, y = drawn(ax, "Corrected")
    np.testing.assert_allclose(y, median_by_hand(fit, [x, mean, x**2 * mean]), atol=0.002)
    b = np.linalg.lstsq(
        np.c_[np.ones(ROWS), data["x"], data["z"], data["x"] ** 2 * data["z"]], data["y"]
    )[0]
    x, y = drawn(ax, "Naive")
    np.testing.assert_allclose(y, b[0] + b[1] * x + (b[2] + b[3] * x**2) * mean, atol=0.02)
    x, y = drawn(ax, "Data")
    adjusted = data["y"] - (b[2] + b[3] * data["x"] ** 2) * (data["z"] - mean)
    np.testing.assert_allclose(y[np.argsort(x)], adjusted[np.argsort(data["x"])], atol=0.02)


def test_a_step_is_upright_and_a_row_on_the_cut_stays_below_it(data):
    data = data.assign(age=np.r_[50, data["age"][1:]], y=data["y"] + 9 * (data["age"] > 50))
    fit = fitted("y ~ I(age > 50) + z", data)
    ax = plots.data(fit, "age")
    x, y = drawn(ax, "Fitted")
    np.testing.assert_allclose(y, median_by_hand(fit, [x > 50, data["z"].mean()]))
    assert x[x > 50].min() - x[x <= 50].max() < 1e-3 * np.ptp(x)
    adjusted = data["y"] - fit.draws["z"].mean() * (data["z"] - data["z"].mean())
    np.testing.assert_allclose(np.sort(drawn(ax, "Data")[1]), np.sort(adjusted))


def test_a_log_is_drawn_within_its_domain(data):
    data = data.assign(x=np.r_[-0.2, data["x"][1:]])
    fit = fitted("y ~ np.log(x)", data, {"x": Known(sd=0.5)})
    ax = plots.data(fit)
    x, y = drawn(ax, "Corrected")
    np.testing.assert_allclose(y, median_by_hand(fit, [np.log(x)]), atol=0.005)
    assert drawn(ax, "Naive")[0].min() > 0
    np.testing.assert_allclose(np.sort(drawn(ax, "Data")), np.sort(data[["x", "y"]].T))


def test_an_exact_spline_is_a_curve_and_not_coefficients(data):
    knots = [25, 40, 55, 75]
    fit = fitted(f"y ~ ns(age, knots={knots})", data)
    x, y = drawn(plots.data(fit, "age"), "Fitted")
    within = (x >= 25) & (x <= 75)
    basis = CubicSpline(knots, np.eye(4), bc_type="natural")(x[within]).T[1:]
    np.testing.assert_allclose(y[within], median_by_hand(fit, basis), atol=0.002)
    assert len(plots.overview(fit).axes) == 1 + 2 * 3
    with pytest.raises(InputError, match="means nothing alone"):
        plots.coefficients(fit)
    with pytest.raises(InputError, match="Can't draw"):
        plots.data(fit, list(fit.draws)[1])
    ax = plots.coefficients(fitted("y ~ ns(age, df=3) + z", data))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["z"]
    assert "spline terms of age" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("error", "ends"),
    [
        (Known(minus=0.1, plus=0.4), lambda x: [x - 0.1, x + 0.4]),
        (Known(cv=0.1), lambda x: [0.9 * x, 1.1 * x]),
        (Known(sd=0.2, log=True), lambda x: [x * np.exp(-0.2), x * np.exp(0.2)]),
    ],
)
def test_uneven_bars_on_both_axes(data, error, ends):
    ax = plots.data(fitted("np.log10(y) ~ x", data, {"x": error, "y": Known(minus=0.5, plus=0.2)}))
    (x, y), (across, upright) = drawn(ax, "Data"), bars(ax)
    np.testing.assert_allclose(np.sort([x, 10**y]), np.sort(data[["x", "y"]].T))
    np.testing.assert_allclose(across, ends(x))
    np.testing.assert_allclose(upright, np.log10([10**y - 0.5, 10**y + 0.2]))


def test_limits_on_x_are_never_measurements(data):
    below, above = data["x"] < 2, data["x"] > 4.5
    data = data.assign(x=data["x"].clip(2, 4.5), below=below, above=above, high=data["z"] > 2)
    errors = {"x": Known(sd=0.2, less_than="below", greater_than="above")}
    ax = plots.data(fitted("y ~ x", data, errors))
    for label, rows in (("x is below", below), ("x is above", above), ("Data", ~below & ~above)):
        np.testing.assert_allclose(np.sort(drawn(ax, label)), np.sort(data[rows][["x", "y"]].T))
    assert np.count_nonzero(np.diff(bars(ax)[0], axis=0)) == (~below & ~above).sum()

    ax = plots.data(fitted("high ~ x", data, errors, family="logistic"))
    for label, rows, limit in (("x is below", below, 2), ("x is above", above, 4.5)):
        share = data["high"][rows].mean()
        np.testing.assert_allclose(drawn(ax, label)[:, 0], [limit, share], atol=1e-5)
    assert (np.abs(drawn(ax, "Data")[0] - 3.25) < 1.25).all()


def test_terms_that_pool_rows_or_have_gaps_between_values(data):
    fit = fitted("y ~ x + I(z / z.std())", data, {"x": Known(sd=0.3)})
    x, y = drawn(plots.data(fit), "Corrected")
    np.testing.assert_allclose(y, median_by_hand(fit, [x, data["z"].mean() / data["z"].std()]))
    x, y = drawn(plots.data(fit, "I(z / z.std())"), "Corrected")
    np.testing.assert_allclose(y, median_by_hand(fit, [data["x"].mean(), x]))
    fit = fitted("y ~ C(np.abs(k))", data.assign(k=data["age"] % 5 - 2))
    x, y = drawn(plots.data(fit), "Fitted")
    at = np.array([-2, -1, 0, 1, 2])
    np.testing.assert_allclose(
        np.interp(at, x, y), median_by_hand(fit, [abs(at) == 1, abs(at) == 2])
    )
