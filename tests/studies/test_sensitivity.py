"""The sweep gives the fits that it stands for, and marks the sizes that the data rule out."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from models import FAMILIES, example
from scipy import stats

import fastme
from fastme import Berkson, InputError, Known, Misclassified, Replicates, Validation

RUN = {"seed": 3, "draws": 600, "chains": 2}


@pytest.fixture(scope="module")
def data():
    return fastme.simulate.replicates(3000, seed=1).data.rename(columns={"w1": "x"})


def test_sweep_follows_the_moment_estimator(data):
    table = fastme.sensitivity(
        "y ~ x + z", data, "x", reliability=[0.9, 0.5, 1, 0.7], terms=["x", "z"], seed=1
    )
    assert table["reliability"].tolist() == [0.9, 0.9, 0.5, 0.5, 1, 1, 0.7, 0.7]
    moments = data[["x", "z", "y"]].cov().to_numpy()
    for reliability, rows in table.groupby("reliability"):
        corrected = moments[:2, :2] - np.diag([(1 - reliability) * moments[0, 0], 0])
        expected = np.linalg.solve(corrected, moments[:2, 2])
        assert (abs(rows["mean"] - expected) < 0.25 * rows["sd"]).all()
    assert ((table["upper"] - table["lower"]) / table["sd"]).between(3.6, 4.2).all()


def test_sizes_beyond_the_data_are_marked(data):
    # The error variance can't exceed the variance of x given z and y.
    most = 1 / np.linalg.inv(data[["x", "z", "y"]].cov())[0, 0]
    sds = np.sqrt(most * np.array([0, 0.5, 1.3, 5]))
    table = fastme.sensitivity("y ~ x + z", data, "x", sd=sds, seed=1)
    assert table["ruled_out"].tolist() == [False, False, True, True]
    assert table["mean"].isna().tolist() == table["ruled_out"].tolist()
    assert table["warning"].str.contains("rule out").tolist() == table["ruled_out"].tolist()
    assert fastme.sensitivity("y ~ x + z", data, "x", sd=[9], seed=1)["term"].tolist() == ["x"]


def test_a_borderline_size_is_noted_in_its_row(data):
    rows = data[:300].assign(y=data["y"][:300] > 1)
    sds = [0.3, 0.97 * rows["x"].std()]
    table = fastme.sensitivity("y ~ x", rows, "x", sd=sds, family="logistic", seed=1)
    assert table["warning"].str.contains("all noise").tolist() == [False, True]
    assert not table["ruled_out"].any()


def check_equals_fit(arguments, variable, sweep, errors):
    level = 0.8
    table = fastme.sensitivity(**arguments, variable=variable, level=level, **sweep, **RUN)
    fit = fastme.fit(**arguments | {"errors": arguments["errors"] | errors}, **RUN)
    assert len(table)
    for row in table.itertuples():
        draws = fit.draws[row.term]
        expected = [draws.mean(), *np.quantile(draws, [0.1, 0.9])]
        np.testing.assert_allclose([row.mean, row.lower, row.upper], expected, atol=1e-6)
    return table


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family(family):
    arguments = example("reliability", family, 400)[0]
    check_equals_fit(arguments, "x", {"reliability": [0.85]}, {"x": fastme.Reliability(0.85)})


PAIR = ("x", "u")


@pytest.mark.parametrize(
    ("design", "variable", "sweep", "errors"),
    [
        ("known", "x", {"sd": [0.4]}, {"x": Known(sd=0.4)}),
        ("known", "x", {"scale": [0.5]}, {"x": Known(sd=0.3)}),
        ("known_cov", "u", {"scale": [0.5]}, {PAIR: Known(cov=[[0.36, 0.06], [0.06, 0.0625]])}),
        ("known_cov", "x", {"sd": [0]}, {PAIR: Known(cov=[[0, 0], [0, 0.25]])}),
        ("known_corr", "u", {"sd": [0.3]}, {PAIR: Known(sd=("x_err", 0.3), corr="corr")}),
        ("berkson", "dose", {"sd": [0.2]}, {"dose": Berkson(0.2)}),
        ("berkson", "dose", {"scale": [0]}, {"dose": Berkson(0)}),
        ("validation", "z", {"sd": [0.2]}, {"z": Known(sd=0.2)}),
        ("replicates", "y", {"sd": [0.3]}, {"y": Known(sd=0.3)}),
        (
            "misclassified",
            "b",
            {"specificity": [0.95]},
            {"b": Misclassified(sensitivity=0.85, specificity=0.95)},
        ),
    ],
)
def test_each_design_keeps_the_rest_of_its_entry(design, variable, sweep, errors):
    check_equals_fit(example(design, "gaussian", 1000)[0], variable, sweep, errors)


def test_only_the_bars_that_a_sweep_keeps_must_be_complete():
    arguments = example("known_corr", "gaussian", 500)[0]
    arguments["data"].loc[:20, "x_err"] = np.nan
    check_equals_fit(arguments, "x", {"sd": [0.4]}, {PAIR: Known(sd=(0.4, 0.5), corr="corr")})
    for variable, sizes in (("x", {"scale": [1]}), ("u", {"sd": [0.4]})):
        with pytest.raises(InputError, match=r"'x_err'.* is missing"):
            fastme.sensitivity(**arguments, variable=variable, **sizes)


@pytest.mark.parametrize("kind", ["sd", "var"])
def test_error_bars_are_scaled_row_by_row(kind):
    arguments = example("known_rows", "gaussian", 500)[0]
    bars = arguments["data"]["x_err"]
    arguments["data"]["stated"] = bars if kind == "sd" else bars**2
    arguments["errors"] = {"x": Known(**{kind: "stated"})}
    check_equals_fit(arguments, "x", {"scale": [0.5]}, {"x": Known(sd=bars / 2)})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_replicates_at_their_own_error_give_their_fit(frame):
    sample = fastme.simulate.replicates(4000, repeated=0.6, seed=2)
    sample.data["w2"] += 3
    fit, data = sample.fit(seed=1), frame(sample.data.copy())
    for sweep in (
        {"sd": [fit.draws["error_sd(x)"].mean()]},
        {"reliability": [fit.draws["reliability(x)"].mean()]},
    ):
        table = fastme.sensitivity("y ~ x + z", data, "x", errors=sample.errors, seed=1, **sweep)
        assert abs(table["mean"][0] - fit.draws["x"].mean()) < 0.3 * fit.draws["x"].std()
    np.testing.assert_array_equal(data.to_numpy(), sample.data.to_numpy())


def test_default_terms_are_those_of_the_variable():
    arguments = example("interaction", "gaussian", 500)[0]
    table = fastme.sensitivity(**arguments, variable="x", sd=[0.3], **RUN)
    assert table["term"].tolist() == ["x", "x:z"]


def test_no_error_still_takes_priors_on_the_true_values(data):
    names = fastme.fit("y ~ x", data, errors={"x": Known(sd=0.1)}, **RUN).priors
    priors = {next(name for name in names if "sd(x" in name): stats.halfnorm(scale=5)}
    table = fastme.sensitivity("y ~ x", data, "x", reliability=[1], priors=priors, **RUN)
    assert abs(table["mean"][0] - np.polyfit(data["x"], data["y"], 1)[0]) < 0.25 * table["sd"][0]


def test_overdispersion_is_no_fault_of_the_draws():
    data = fastme.simulate.replicates(2000, family="poisson", seed=1).data
    table = fastme.sensitivity(
        "y ~ w1 + z", data, "w1", reliability=[0.6, 1], family="poisson", robust=False, seed=1
    )
    assert table["warning"].str.contains("overdispersed").tolist() == [False, True]


def test_a_sweep_s_sizes_do_not_affect_each_other():
    arguments = example("known_rows", "gaussian", 500)[0] | {"variable": "x"} | RUN
    for kind in ("scale", "sd"):
        both, one = (fastme.sensitivity(**arguments, **{kind: s}) for s in ([0.1, 0.7], [0.7]))
        assert both["mean"][1] == one["mean"][0]


def test_warnings_come_once(data):
    gappy = data.assign(z=data["z"].where(data.index > 4))
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        fastme.sensitivity("y ~ x + z", gappy, "x", sd=[0.1, 0.2, 0.3], draws=20, seed=1)
    assert [w.category for w in heard] == [fastme.DataWarning, fastme.ConvergenceWarning]
    assert "5 of 3,000 rows" in str(heard[0].message)
    assert "sd = 0.1, 0.2, 0.3" in str(heard[1].message)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "one list of sizes"),
        ({"sd": [1], "reliability": [0.5]}, "reliability and sd together"),
        ({"sd": []}, "0 sizes"),
        ({"sd": [-1]}, "at least 0"),
        ({"sd": [np.nan]}, "finite"),
        ({"reliability": [70]}, "at most 1"),
        ({"sd": [1], "variable": "xx"}, "Did you mean 'x'"),
        ({"sd": [1], "terms": "zz"}, "Did you mean 'z'"),
        ({"sd": [1], "draw": 5}, "Did you mean 'draws'"),
        ({"sd": [1], "level": 95}, "level"),
        ({"scale": [2]}, "Give 'x' a Known or Berkson"),
        ({"sensitivity": [0.9]}, "Misclassified"),
        ({"reliability": [0.5], "errors": {"x": Berkson(1)}}, "no reliability"),
        ({"sd": [1], "errors": {"x": Validation("w2")}}, "Put 'w2' in the formula"),
        ({"sd": [1], "errors": {"x": Replicates("x", "w3")}}, "no column 'w3'"),
        ({"sd": [1], "errors": {("x", "z"): Known(sd=1)}}, "a tuple"),
    ],
)
def test_bad_input(data, arguments, message):
    with pytest.raises(InputError, match=message):
        fastme.sensitivity("y ~ x + z", data, **{"variable": "x"} | arguments)


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("variable", ["x", "y"])
def test_a_reliability_is_that_of_the_rows_used(variable):
    data = fastme.simulate.replicates(400, seed=1).data
    is_used = (data["w1"].abs() < 2) & ((data["y"] - 1).abs() < 2)
    options = {"reliability": [0.8], "errors": {"x": fastme.Replicates("w1", "w2")}, "seed": 1}
    with_gaps, without = (
        fastme.sensitivity("y ~ x + z", rows, variable, **options)[["mean", "sd"]]
        for rows in (data.assign(z=data["z"].where(is_used)), data[is_used])
    )
    np.testing.assert_allclose(with_gaps, without)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + I(x / 10):g + g"])
def test_a_berkson_error_must_fit_in_the_outcome_s_scatter(formula):
    """With a slope and a residual sd of 1, a larger error could only be fitted by a wrong slope."""
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    data = {"x": x, "y": x + noise, "g": ["a", "b"] * 1000}
    errors = {"x": fastme.Berkson(1)}
    table = fastme.sensitivity(formula, data, "x", sd=[0.9, 1.3, 3], errors=errors, seed=1)
    assert table["ruled_out"].equals(table["error_sd"] > 1)
    assert table["warning"].str.contains("whole residual sd").equals(table["ruled_out"])
