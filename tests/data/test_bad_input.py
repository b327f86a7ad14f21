"""What can't be fitted is refused with the cause, and the caller's data is left as it was."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from models import RATES, example
from scipy import stats

import fastme
from fastme import Berkson, InputError, Known, Misclassified, Reliability, Replicates, Validation
from fastme.model.dataset import read_dataset

ROWS = 200
DATA = example("none", "gaussian", ROWS)[0]["data"]
READINGS = {"x": Replicates("x1", "x2")}


def with_cell(column, value, row=7):
    changed = DATA[column].astype(object if isinstance(value, str) else float)
    changed[row] = value
    return DATA.assign(**{column: changed})


def refusal(formula="y ~ x + z", data=DATA, **arguments):
    before = data.copy() if isinstance(data, pd.DataFrame) else None
    with pytest.raises(InputError) as caught:
        fastme.fit(formula, data, **arguments)
    assert before is None or data.equals(before)
    return str(caught.value)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, lambda d: d.to_dict("list")])
@pytest.mark.parametrize("column", ["y", "z", "x2", "u", "x_err", "shift"])
@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_an_infinity_in_any_role(container, column, value):
    errors = READINGS | {"u": Known(sd="x_err")}
    data = container(with_cell(column, value))
    message = refusal("y ~ x + u + z", data, errors=errors, offset="shift")
    assert f"{column!r} holds {value} at row 7" in message


COLUMNS = {name: DATA[name] for name in ("y", "x", "z")}
BAD_DATA = {
    "no rows": DATA[:0],
    "no columns": {},
    "must be a pandas or polars DataFrame": "data.csv",
    "not LazyFrame": pl.from_pandas(DATA).lazy(),
    "No rows are left: every one lacks a value of z (200)": DATA.assign(z=np.nan),
    "3 coefficients and only 2 usable rows": DATA[:2],
    "no column 'z'. Did you mean 'Z'?": DATA.rename(columns={"z": "Z"}),
    "use reset_index()": DATA.set_index("z"),
    "two columns named 'z'": DATA.rename(columns={"u": "z"}),
    "'z' has 199 values and 'y' has 200": COLUMNS | {"z": np.arange(199)},
    "'z' has shape (200, 1)": COLUMNS | {"z": np.ones((ROWS, 1))},
    "'z' has a different index": COLUMNS | {"z": DATA["z"].sort_values()},
    "'z' holds lists": DATA.assign(z=[[1]] * ROWS),
    "'z' holds datetime64": DATA.assign(z=pd.date_range("2020", periods=ROWS)),
    "'z' holds date values": DATA.assign(z=[datetime.date(2020, 1, 1), datetime.date.min] * 100),
    "'z' must hold numbers, but has 'n/a' at row 7": with_cell("z", "n/a"),
    "If it is meant as a factor, write C(z)": DATA.assign(
        z=[f"{value:.1f}".replace(".", ",") for value in DATA["z"]]
    ),
    "'z' is constant": DATA.assign(z=0.1),
    "'z' has only one level": DATA.assign(z="a"),
    "'z' is an exact combination of 'x'": DATA.assign(z=3 * DATA["x"] + 1e6),
    "'z' is all below 1e-100": DATA.assign(z=1e-200 * DATA["z"]),
    "'y' is 2 on every row": DATA.assign(y=2),
    "exact linear function": DATA.assign(y=DATA["x"] - DATA["z"]),
}


@pytest.mark.parametrize("cause", BAD_DATA)
def test_bad_data(cause):
    assert cause in refusal(data=BAD_DATA[cause])


MANY = [f"v{j}" for j in range(40)]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        (None, "must be text"),
        ("x + z", "outcome ~ covariates"),
        ("y + u ~ x", "must be one outcome"),
        ("y ~ x + (z", "Can't read the formula"),
        ("y ~ x + I(2 * y)", "on both sides"),
        ("y ~ .", "Name each covariate"),
        ("y ~ x - (1|g)", "a term of its own"),
        ("y ~ x + (1 | np.round(z))", "name columns after the bar"),
        ("y ~ x + z^2", "I(z**2)"),
        ("y ~ x + (z)**3", "I(z**3)"),
        ("y ~ x + I(z^2)", "^ isn't a power"),
        ("y ~ x - 2.3", "I(x - 2.3)"),
        ("y ~ 10:x", "the number 10"),
        ("y ~ x + offset(z)", "offset="),
        ("y ~ x + factor(g)", "C(...)"),
        ("y ~ x + spline(z)", "no spline()"),
        ("y ~ x + np.log(z)", "'np.log(z)' is nan at row 1"),
        ("np.log(b) ~ x", "'np.log(b)' is -inf"),
        ("y ~ x + C(g, levels=['a', 'b'])", "leaves out 'c'"),
        ("y ~ x + C(b.where(b > 0))", "is missing on some rows"),
        ("y ~ x + Intercept", "named 'Intercept'"),
        ("I(y - x) ~ x", "computed from 'x'"),
        ("y ~ x + C(z):C(u)", "39,603 coefficients or more, and the limit is 500"),
        (f"y ~ x + {' * '.join(MANY)}", "the limit is 500"),
        (f"y ~ x + ({' + '.join(MANY)})**9", "the limit is 500"),
        (f"y ~ x + ({' + '.join(MANY[:8])})**8", "too much to expand"),
        ("y ~ x + " + " * ".join(f"(a{j} + b{j})" for j in range(15)), "the limit is 500"),
    ],
)
def test_bad_formula(formula, cause):
    assert cause in refusal(formula, DATA.assign(Intercept=DATA["z"]), errors=READINGS)


def test_a_vast_computed_factor_is_refused_before_it_is_built():
    y, z = np.random.default_rng(0).normal(size=(2, 200_000))  # its columns would take 320 GB
    assert "the limit is 500" in refusal("y ~ C(2 * z)", {"y": y, "z": z})


@pytest.mark.parametrize(
    "term",
    ["np.log(x)", "np.abs(x - 20)", "I(x > 20)", "poly(x, 2)", "x:u", "I(z / x)", "np.round(x)"],
)
def test_a_term_that_is_not_linear_in_a_noisy_variable_is_never_taken_for_a_line(term):
    data = DATA.assign(x1=DATA["x1"] + 19, x2=DATA["x2"] + 19)  # so that the log is nearly straight
    errors = READINGS | {"u": Known(sd=0.1)}
    columns = read_dataset(f"y ~ u + {term}", data, "gaussian", errors, None).columns
    assert columns.curve or columns.products


def test_a_term_that_pools_the_rows_of_a_noisy_variable():
    assert "center(x)" in refusal("y ~ I(x - x.mean())", DATA, errors=READINGS)


@pytest.mark.parametrize(
    "design", [Known(sd=0.1), Reliability(0.8), Replicates("b", "b_said"), Validation("z")]
)
@pytest.mark.parametrize("levels", [(0, 1), (False, True), (1.5, 7), ("no", "yes")])
def test_a_two_valued_variable_has_no_normal_error(design, levels):
    data = DATA.assign(**{c: np.where(DATA[c], levels[1], levels[0]) for c in ("b", "b_said")})
    assert "use Misclassified" in refusal("y ~ b", data, errors={"b": design})


@pytest.mark.parametrize("kind", [lambda c: Known(sd=c), lambda c: Known(var=c), Berkson])
@pytest.mark.parametrize(("value", "cause"), [(-0.1, "negative"), (np.nan, "missing or infinite")])
def test_a_bad_error_bar_on_a_measured_value(kind, value, cause):
    message = refusal(data=with_cell("x_err", value), errors={"x": kind("x_err")})
    assert f"(column 'x_err') is {cause} at row 7" in message


def one_bad_matrix():
    matrices = np.tile(0.1 * np.eye(2), (ROWS, 1, 1))
    matrices[7] = [[0.1, 0.2], [0.2, 0.1]]
    return matrices


PAIR = ("x", "z")
BAD_ERRORS = {
    "errors must be a dict": Known(sd=0.1),
    "must be a Known, Replicates": {"x": 0.3},
    "Did you mean 'x'?": {"xx": Known(sd=0.1)},
    "no column 'x_error'. Did you mean 'x_err'?": {"x": Known(sd="x_error")},
    "describes 'x' twice": {"x": Known(sd=0.1), PAIR: Known(sd=(0.1, 0.1))},
    "Only Known takes several": {PAIR: Reliability(0.8)},
    "can have only a Known error": {"y": Reliability(0.8)},
    "is negative.": {"x": Known(sd=-1)},
    "is missing or infinite.": {"x": Known(sd=np.nan)},
    "has shape (3,), but the data have 200 rows": {"x": Known(sd=[1, 2, 3])},
    "has a different index": {"x": Known(sd=DATA["x_err"].sort_values())},
    "an entry for each": {PAIR: Known(sd=0.1)},
    "outside -1 to 1": {PAIR: Known(sd=(0.1, 0.1), corr=1.5)},
    "it must be (2, 2)": {PAIR: Known(cov=np.eye(3))},
    "isn't symmetric": {PAIR: Known(cov=[[0.1, 0.05], [0, 0.1]])},
    "isn't positive semi-definite.": {PAIR: Known(cov=[[0.1, 0.2], [0.2, 0.1]])},
    "isn't positive semi-definite at row 7": {PAIR: Known(cov=one_bad_matrix())},
    "'z' is both a measurement of 'x' and an exact covariate": {"x": Replicates("x1", "z")},
    "'y' is both a measurement of 'x' and in the outcome": {"x": Replicates("x1", "y")},
    "of 'z' and a measurement of 'x'": READINGS | {"z": Replicates("x1", "u1")},
    "both the proxy of 'x' and a measurement": {"x": Validation("x")},
    "'z' is both a measurement of 'x' and an exact": {"x": Misclassified(proxy="z")},
    "needs the same two values": {"x": RATES},
    "the limit is 64": {"x": Replicates(*(f"w{j}" for j in range(65)))},
}


def test_two_misclassified_covariates():
    assert "Only one covariate" in refusal("y ~ b + b_said", errors={"b": RATES, "b_said": RATES})


@pytest.mark.parametrize("cause", BAD_ERRORS)
def test_bad_errors(cause):
    assert cause in refusal(errors=BAD_ERRORS[cause])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (Known, "exactly one of"),
        (lambda: Known(sd=1, var=1), "exactly one of"),
        (lambda: Replicates("w1"), "two or more different"),
        (lambda: Replicates("w1", "w1"), "two or more different"),
        (lambda: Replicates(["w1", "w2"]), "one by one"),
        (lambda: Reliability(70), "at most 1"),
        (lambda: Reliability((0.5, 0.9)), "between="),
        (lambda: Reliability(between=(0.9, 0.5)), "low < high"),
        (lambda: Misclassified(sensitivity=0.9), "needs specificity="),
        (lambda: Misclassified(sensitivity=90, specificity=95), "at most 1"),
        (lambda: Misclassified(sensitivity=0.1, specificity=0.05), "coin toss"),
        (lambda: Misclassified(proxy=DATA["b"]), "name of one column"),
    ],
)
def test_a_bad_design_is_refused_when_it_is_made(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.parametrize(
    ("family", "y", "cause"),
    [
        ("logistic", 1, "is 1 on every row"),
        ("logistic", True, "on every row"),
        ("logistic", "yes", "is 'yes' on every row"),
        ("logistic", DATA["g"], "has 'a', 'b', 'c'"),
        ("logistic", DATA["x_err"], "has two levels"),
        (fastme.Logistic(trials="b"), 2, "from 0 to 'b'"),
        ("poisson", DATA["b"] - 1, "is -1 at row"),
        ("negative_binomial", DATA["x_err"], "a whole number"),
        ("poisson", 0, "is 0 on every row"),
        (fastme.Weibull(event="b"), DATA["b"], "a time must be after 0"),
        (fastme.Cox(event="z"), DATA["x_err"], "Code it as 1"),
        ("gaussian", DATA["g"], "must hold numbers"),
        ("logistc", DATA["b"], "Did you mean 'logistic'?"),
        ("binomial", DATA["b"], "logistic"),
    ],
)
def test_an_outcome_that_its_family_cannot_have(family, y, cause):
    assert cause in refusal("y ~ x", DATA.assign(y=y), family=family)


def test_only_a_continuous_outcome_has_an_error_bar():
    errors = {"b": Known(sd=0.1)}
    assert "Only a Gaussian outcome" in refusal("b ~ x", family="logistic", errors=errors)
    assert "takes only two values" in refusal("b ~ x", errors=errors)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"priors": {"sgima": stats.halfnorm()}}, "Did you mean 'sigma'?"),
        ({"priors": {"x": (0, 1)}}, "frozen scipy.stats"),
        ({"priors": {"x": stats.expon()}}, "can't be expon"),
        ({"priors": {"x": stats.norm(0, -1)}}, "positive"),
        ({"priors": {"sigma": stats.halfnorm(2)}}, "scale=2"),
        ({"offset": DATA["shift"]}, "name of a column"),
        ({"offset": "y"}, "also the offset"),
        ({"offset": "x", "errors": {"x": Known(sd=0.1)}}, "must be exact"),
        ({"exposure_components": 2}, "errors has none"),
        ({"draws": 0}, "draws must be"),
        ({"seed": 1.5}, "seed must be"),
    ],
)
def test_bad_options(arguments, cause):
    assert cause in refusal(**arguments)


def test_draws_that_would_not_fit_in_memory():
    message = refusal(draws=10**12)  # 4 chains, 4 parameters, 8 bytes each
    assert "128,000.0 GB" in message
    assert "thin" in message
