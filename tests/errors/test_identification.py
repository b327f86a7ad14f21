"""A model that the data can't identify, or rule out, is refused; one that they strain warns."""

import numpy as np
import pytest
from models import example

import fastme
from fastme import (
    Berkson,
    DataWarning,
    InputError,
    Known,
    Misclassified,
    Reliability,
    Replicates,
    Validation,
)
from fastme.model.builder import build_model
from fastme.model.dataset import read_dataset

ROWS = 2000
DATA = example("none", "gaussian", ROWS)[0]["data"].assign(case=lambda d: d["y"] > 0)
FIRST_HALF = DATA.index < ROWS / 2
READINGS = {"x": Replicates("x1", "x2")}
PROXY = {"b": Misclassified(proxy="b_said")}


def warnings_of(errors, formula="y ~ x + z", family="gaussian", **columns):
    return build_model(read_dataset(formula, DATA.assign(**columns), family, errors, None)).warnings


@pytest.mark.parametrize(
    ("errors", "columns", "reason"),
    [
        (READINGS, {"x2": np.nan}, "if no row is measured twice"),
        (
            READINGS,
            {"x1": DATA["x1"].where(FIRST_HALF), "x2": DATA["x2"].mask(FIRST_HALF)},
            "No row has two readings of 'x'",
        ),
        (READINGS, {"x2": DATA["x1"] + 3}, "copies of each other"),
        (READINGS, {"x2": DATA["x1"].astype("float32")}, "copies of each other"),
        ({"x": Replicates("x1", "x2", "x3")}, {"x3": DATA["x1"]}, "'x1' and 'x3' are copies"),
        ({"x": Validation("x1")}, {"x": np.nan}, "validation sample has no truth"),
        ({"x": Validation("x1")}, {"x": DATA["x"][:2]}, "measured on only 2"),
        ({"x": Validation("x1")}, {"x": DATA["x"][:3]}, "too few to relate it to its proxy"),
        ({"x": Known(sd=0.1)}, {"x": 3}, "Every measurement of 'x' is 3"),
        ({"x": Known(sd="x_err")}, {"x_err": 10 * DATA["x_err"]}, "which the data rule out"),
        ({"x": Reliability(0.5)}, {"x": DATA["z"] + 0.3 * DATA["u"]}, "must be above the 0.9"),
        ({"x": Reliability(0.3)}, {}, "follow the outcome 'y' too closely"),
        ({"x": Reliability(between=(0.2, 0.3))}, {}, "follow the outcome 'y' too closely"),
    ],
)
def test_a_continuous_covariate_is_refused(errors, columns, reason):
    with pytest.raises(InputError, match=reason):
        warnings_of(errors, **columns)


def test_errors_that_are_possible_one_by_one_but_not_together():
    errors, twin = {("x", "u"): Known(sd=(0.5, 0.5))}, DATA["x"] + 0.1 * DATA["u"]
    with pytest.raises(InputError, match="follow each other too closely"):
        warnings_of(errors, "case ~ x + u", "logistic", u=twin)


def test_an_error_variance_just_above_what_the_outcome_leaves_room_for():
    room = 1 / np.linalg.inv(DATA[["x", "z", "y"]].cov())[0, 0]
    two_errors = 2 * np.sqrt(2 / len(DATA))
    assert warnings_of({"x": Known(var=room * (1 - two_errors))}) == []
    assert "against its bound" in warnings_of({"x": Known(var=room * (1 + two_errors))})[0]


def test_an_error_variance_near_and_above_that_of_the_measurements():
    """Given z, and not overall: z explains a tenth of x."""
    left = DATA["x"] - np.polyval(np.polyfit(DATA["z"], DATA["x"], 1), DATA["z"])

    def at(ratio):
        return warnings_of({"x": Known(var=ratio * left.var())}, "case ~ x + z", "logistic")

    assert at(0.8) == []
    assert "may be all noise" in at(0.99)[0]
    for ratio in (1.1, 1.2):
        with pytest.raises(InputError, match=f"is {ratio} times the whole variance"):
            at(ratio)


@pytest.mark.parametrize(
    ("design", "columns", "reason"),
    [
        (PROXY["b"], {"b": np.nan}, "validation sample has no truth"),
        (PROXY["b"], {"b_said": np.nan}, "missing on every row"),
        (Misclassified(proxy="b_said", sensitivity=1), {}, "sensitivity of 1 is ruled out"),
        (Misclassified(sensitivity=0.9, specificity=0.4), {}, "specificity of 0.4 rules out"),
        (
            Misclassified(proxy="b_said", differential=True),
            {"b": DATA["b"].where(DATA["case"])},
            "some cases and some controls",
        ),
    ],
)
def test_a_binary_covariate_is_refused(design, columns, reason):
    with pytest.raises(InputError, match=reason):
        warnings_of({"b": design}, "case ~ b + z", "logistic", **columns)


def test_differential_rates_need_a_binary_outcome():
    with pytest.raises(InputError, match="for a yes/no outcome"):
        warnings_of({"b": Misclassified(proxy="b_said", differential=True)}, "y ~ b")


@pytest.mark.parametrize("errors", [None, {"x": Known(sd="x_two")}, {"x": Berkson(0)}])
def test_no_scatter_needs_an_error_on_every_row(errors):
    with pytest.raises(InputError, match="With sigma=0 every row needs an error"):
        warnings_of(errors, family=fastme.Gaussian(sigma=0), x=DATA["x_some"])


NOISE = np.random.default_rng(1).normal(size=ROWS)


@pytest.mark.parametrize(
    ("errors", "formula", "columns", "warning"),
    [
        (READINGS, "y ~ x", {"x2": 7.5 * DATA["x2"]}, "Check their units"),
        (READINGS, "y ~ x", {"x2": DATA["x2"].fillna(-20)}, "a code such as 0 or -99"),
        (READINGS, "y ~ x", {"x2": 2 - DATA["x2"]}, "hardly go together"),
        ({"y": Known(sd=5)}, "y ~ x", {}, "intervals are too wide"),
        (
            {"x": Validation("x1")},
            "y ~ x + g",
            {"x": DATA["x"].mask(DATA["g"] == "a")},
            "on no row of some level",
        ),
        (PROXY, "y ~ b", {"b": DATA["b"].replace(0, np.nan)}, "specificity rests on its prior"),
    ],
)
def test_a_strained_assumption_warns(errors, formula, columns, warning):
    found, *others = warnings_of(errors, formula, **columns)
    assert warning in found
    assert len(others) == (errors is PROXY)  # rows chosen by their truth go with the outcome too


@pytest.mark.parametrize(
    ("errors", "formula", "columns"),
    [
        ({"x": Replicates("x1", "x2", "x3")}, "case ~ x", {}),
        (READINGS, "case ~ x", {"x2": DATA["x2"].where(DATA["x1"] > 2)}),
        (PROXY, "case ~ b", {"b": DATA["b_truth"]}),
        (
            PROXY,
            "case ~ b",
            {"b": DATA["b"].where((DATA["case"] & (DATA["b_said"] == 1)) | (NOISE > 1))},
        ),
    ],
)
def test_a_sound_design_does_not_warn(errors, formula, columns):
    """Even if what was recorded decided who was measured again."""
    assert warnings_of(errors, formula, "logistic", **columns) == []


def test_a_fit_passes_the_warning_on_and_prints_it():
    with pytest.warns(DataWarning, match="Check their units"):
        result = fastme.fit("y ~ x", DATA.assign(x2=3 * DATA["x2"]), errors=READINGS, seed=1)
    assert "Warning: 'x1' and 'x2' don't look like two readings of 'x'" in str(result)


def test_a_column_with_the_name_of_another_parameter_is_refused():
    with pytest.raises(InputError, match=r"Two parameters would be named 'shift\(x2\)'"):
        warnings_of(READINGS, "y ~ x + `shift(x2)`", **{"shift(x2)": DATA["z"]})
