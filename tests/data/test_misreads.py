"""Ordinary input that could be misread in silence gives the right value, or names its fault."""

import ctypes
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from astropy import units as u
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table
from comparing import assert_close, assert_same
from models import DESIGNS, FAMILIES, example
from scipy import LowLevelCallable, stats

import fastme
from fastme import DataWarning, InputError, Known, Misclassified, Replicates, guards

ROWS = 400
RNG = np.random.default_rng(0)
X, Z, FIRST, SECOND, NOISE = RNG.normal(size=(5, ROWS))
BARS = RNG.uniform(0.25, 0.35, ROWS)
YES = RNG.logistic(X) > 0
DATA = pd.DataFrame(
    {
        "y": 2 * X + 0.5 * NOISE,
        "x": X + BARS * FIRST,
        "again": X + BARS * SECOND,
        "bar": BARS,
        "z": Z,
        "yes": YES * 1,
        "t": RNG.exponential(np.exp(-X)),
    }
)
KNOWN = {"x": Known(sd="bar")}


def fit(formula="y ~ x", data=DATA, errors=KNOWN, **options):
    return fastme.fit(formula, data, errors=errors, **{"seed": 1, "cores": 1} | options)


@pytest.fixture(scope="module")
def tidy():
    return fit()


def test_a_stata_outcome_with_yes_before_no(tmp_path):
    coded, path = DATA.assign(yes=2 - DATA["yes"]), tmp_path / "data.dta"
    coded.to_stata(path, value_labels={"yes": {1: "Yes", 2: "No"}})
    draws = fit("yes ~ x", pd.read_stata(path), None, family="logistic").draws["x"]
    best = sm.Logit(DATA["yes"], sm.add_constant(DATA["x"])).fit(disp=False)
    assert abs(draws.mean() - best.params["x"]) < 0.2 * best.bse["x"]


ROLES = {
    "outcome": ("yes ~ x", {"family": "logistic"}),
    "event": ("t ~ x", {"family": fastme.Weibull("yes")}),
    "limit": ("z ~ x", {"family": fastme.Gaussian(less_than="yes")}),
    "record": ("y ~ yes", {"errors": {"yes": Misclassified(sensitivity=0.95, specificity=0.8)}}),
}


@pytest.mark.parametrize(("formula", "options"), ROLES.values(), ids=ROLES)
def test_one_rule_finds_yes_in_every_role(formula, options):
    expected = fit(formula, **options)
    pairs = [
        ("Yes", "No"), ("1. Yes", "2. No"), ("Yes, often", "No, never"), ("Ja", "Nein"),
        ("Diabetes", "Not diabetic"), ("HIV positive", "HIV negative"), ("Unwell", "Well"),
        ("Not censored", "Censored"), ("Non-survivor", "Survivor"), ("T", "F"),
        (1, 0), (True, False),
    ]  # fmt: skip
    for yes, no in pairs:
        labels = pd.Categorical.from_codes(1 - DATA["yes"], [yes, no], ordered=True)
        assert_same(fit(formula, DATA.assign(yes=labels), **options), expected)


@pytest.mark.parametrize("levels", [("M", "F"), ("1", "2"), (2, 1), ("Employed", "Unemployed")])
def test_labels_that_mean_neither_keep_their_order(levels):
    labels = pd.Categorical.from_codes(DATA["yes"], levels, ordered=True)
    assert f"yes = {levels[1]}," in str(fit("yes ~ x", DATA.assign(yes=labels), family="logistic"))


def test_the_ages_that_read_stata_makes_a_factor_of():
    data = DATA.assign(age=pd.Categorical(np.round(50 + 4 * Z), ordered=True))
    with pytest.raises(InputError, match=r"read_stata .* astype\(float\)"):
        fit("y ~ x + age", data)
    assert len(fit("y ~ C(age)", data, None).draws) == data["age"].nunique() + 1


@pytest.mark.parametrize("kind", [Table, QTable, "records"])
@pytest.mark.filterwarnings("ignore:.*rows were left out")
def test_astropys_masks_and_units(tmp_path, kind):
    hidden = np.arange(ROWS) % 9 == 0
    counts = np.round(3 * Z).astype(int)
    table = Table(
        {
            "y": MaskedColumn(np.where(hidden, 40, DATA["y"]), mask=hidden, unit="mag"),
            "x": MaskedColumn(np.where(hidden[::-1], 7, DATA["x"]), mask=hidden[::-1], unit="m/s"),
            "bar": DATA["bar"].to_numpy() / 1000 * (u.km / u.s),
            "n": MaskedColumn(counts, mask=np.roll(hidden, 1), fill_value=-32768),
        }
    )
    table.write(path := tmp_path / "data.fits")
    data = fits.getdata(path) if kind == "records" else kind(table)
    gappy = DATA.assign(x=DATA["x"].mask(hidden[::-1]), n=counts)[~hidden & ~np.roll(hidden, 1)]
    assert_same(fit("y ~ x + n", data), fit("y ~ x + n", gappy))


def in_units(**units):
    return {name: u.Quantity(c, units.get(name), subok=True) for name, c in DATA.items()}


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        ({"x": Known(sd=30 * u.cm)}, {"x": Known(sd=0.3)}),
        ({"x": Known(var=900 * u.cm**2)}, {"x": Known(sd=0.3)}),
        ({"x": Known(sd=100 * BARS * u.cm)}, KNOWN),
        ({"x": fastme.Berkson(20 * u.cm)}, {"x": fastme.Berkson(0.2)}),
        ({"y": Known(sd=0.3 * u.dex)}, {"y": Known(sd=0.3)}),
        ({("x", "z"): Known(sd=[30, 10] * u.cm)}, {("x", "z"): Known(sd=(0.3, 1e-4))}),
        (
            {("x", "z"): Known(cov=[[900, 10], [10, 100]] * u.cm**2)},
            {("x", "z"): Known(cov=[[0.09, 1e-6], [1e-6, 1e-8]])},
        ),
    ],
)
def test_every_form_of_error_bar_is_converted(given, plain):
    data = in_units(x=u.m, z=u.km) | {"y": u.Dex(DATA["y"].to_numpy(), u.dex(u.solMass))}
    assert_same(fit("y ~ x + z", data, given), fit("y ~ x + z", errors=plain))
    if isinstance(next(iter(given.values())), Known) and "y" not in given:
        options = {"scale": [0.5], "seed": 1}
        swept = fastme.sensitivity("y ~ x + z", data, "x", errors=given, **options)
        expected = fastme.sensitivity("y ~ x + z", DATA, "x", errors=plain, **options)
        assert swept["mean"][0] == pytest.approx(expected["mean"][0], abs=1e-3)


def test_replicates_new_rows_and_times_are_converted():
    data = in_units(x=u.m, t=u.yr) | {"again": 100 * DATA["again"].to_numpy() * u.cm}
    options = {"errors": {"w": Replicates("x", "again")}, "family": fastme.Weibull("yes")}
    found, plain = fit("t ~ w", data, **options), fit("t ~ w", **options)
    assert_same(found, plain)
    for name, given in (("w", "true"), ("x", "measured")):
        np.testing.assert_allclose(
            found.survival({name: 50 * u.cm}, 365.25 * u.day, given=given),
            plain.survival({name: 0.5}, 1, given=given),
            rtol=1e-4,
        )


def test_a_bar_whose_unit_cannot_be_converted(tidy):
    with pytest.raises(InputError, match="is in dex, which can't be converted to solMass"):
        fit(data=in_units(x=u.solMass, bar=u.dex))
    table = Table.from_pandas(DATA, units={"bar": u.dex})
    table["x"].unit = "log(Msolar)"
    with pytest.warns(DataWarning, match="doesn't know the unit log"):
        assert_same(fit(data=table), tidy)


@pytest.mark.parametrize(
    "term",
    [
        "I(center(z) * center(z))", "I(z / np.ptp(z))", "I(z * len(z))", "I(z - z.mean())",
        "I(z > np.sort(z)[-9])", "np.minimum(z, np.nanquantile(z, 0.99))", "z.rank()",
        "C(z > z.median()):t", "I(z / np.linalg.norm(z))", "np.gradient(z)", "x:I(z - z.min())",
    ],
)  # fmt: skip
def test_a_term_that_depends_on_the_other_rows_does_not_predict(term):
    with pytest.raises(InputError, match="depends on the other rows"):
        fit(f"y ~ x + {term}").predict(DATA[:5], given="true")


@pytest.mark.parametrize(
    "term",
    [
        "I(center(z) ** 2)", "poly(z, 3)", "bs(z, df=4):C(yes)", "cr(z, df=4) - 1", "C(z > 0)",
        "np.max([z, t], axis=0)", "scale(x):np.log(t)", "I(z.clip(-1, 1))",
    ],
)  # fmt: skip
def test_a_term_of_its_own_row_predicts_alike_for_any_rows(term):
    result = fit(f"y ~ x + {term}")
    some = result.predict(DATA[:5], given="measured")
    np.testing.assert_allclose(some["mean"], result.predict()["mean"][:5], rtol=1e-9)


@pytest.mark.parametrize("chosen_by", ["w1", "z", "y"])
def test_a_sweep_does_not_take_regression_to_the_mean_for_a_shift(chosen_by):
    rng = np.random.default_rng(1)
    x, z, first, second, noise = rng.normal(size=(5, 20_000))
    x += z
    data = pd.DataFrame({"y": x + noise, "z": z, "w1": x + first, "w2": x + 0.3 + second})
    data["w2"] = data["w2"].where(data[chosen_by] > 1)
    errors = {"x": Replicates("w1", "w2")}
    for sizes in ({"sd": [1]}, {"reliability": [2 / 3]}):
        row = fastme.sensitivity("y ~ x + z", data, "x", errors=errors, seed=1, **sizes).iloc[0]
        assert abs(row["mean"] - 1) < 3 * row["sd"] < 0.06


def test_one_vast_bar_leaves_the_reliability_a_typical_rows():
    data = DATA.assign(x=X + 0.1 * FIRST, bar=np.where(np.arange(ROWS), 0.1, 140))
    assert fit(data=data).draws["reliability(x)"].mean() == pytest.approx(1 / 1.01, abs=0.003)


def test_a_lone_negative_code_below_a_positive_column_is_refused():
    ages = np.append(-9, np.linspace(18, 90, ROWS - 1))
    with pytest.raises(InputError, match="'z' is -9 at"):
        fit("y ~ x + z", DATA.assign(z=ages))


def with_codes(name, *codes, dtype=float):
    return DATA.assign(**{name: np.append(codes, DATA[name][len(codes) :]).astype(dtype)})


@pytest.mark.parametrize("name", ["x", "y", "z"])
@pytest.mark.parametrize("codes", [(-99, -99, -99), (9999,), (99.9, 99.9), (-999, 998, 999)])
def test_a_code_for_a_gap_is_refused(name, codes):
    with pytest.raises(InputError, match=f"'{name}' is .* far from its other values.*--missing="):
        fit("y ~ x + z", with_codes(name, *codes, dtype="f4"))


def test_a_value_that_may_be_a_code_warns_and_an_ordinary_one_does_not():
    with pytest.warns(DataWarning, match="'z' is 88 at row 0 and 1 more"):
        assert "is 88" in fit("y ~ x + z", with_codes("z", 88, 88)).info["warnings"][0]
    data = DATA.assign(age=np.round(75 + 8 * Z).clip(max=99), dose=YES * (100 + Z), k=YES * 99)
    assert fit("y ~ x + age + dose + k", data).info["warnings"] == []


def test_any_far_value_that_rows_share_warns_and_a_formula_may_vouch_for_one():
    with pytest.warns(DataWarning, match="'z' is -32768 at row 0 and 2 more"):
        fit("y ~ x + z", with_codes("z", *[-32768] * 3))
    with pytest.raises(InputError, match="'t' is -9"):
        fit("y ~ x + t", with_codes("t", -9, -9))
    for term in ("I(z)", "np.where(z == -99, 0, z) + I(z == -99)"):
        assert fit(f"y ~ x + {term}", with_codes("z", -99, -99)).info["warnings"] == []


def limited(limits):
    return DATA.assign(y=np.maximum(DATA["y"], limits), limit=DATA["y"] < limits)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("mistake", ["1 for a measurement", "the other side"])
def test_a_limits_flag_that_points_the_wrong_way(sign, mistake):
    right, wrong = ("less_than", "greater_than")[::sign]
    for limits, outcome in (
        (-1, pytest.raises(InputError, match="the wrong way")),
        (-1 + 0.7 * Z, pytest.warns(DataWarning, match="the wrong way")),
    ):
        data = limited(limits).eval(f"y = {sign} * y").eval("seen = ~limit")
        slope = fit(data=data, family=fastme.Gaussian(**{right: "limit"})).draws["x"]
        assert abs(slope.mean() - 2 * sign) < 4 * slope.std()
        flag = {wrong: "limit"} if mistake == "the other side" else {right: "seen"}
        with outcome:
            fastme.log_density("y ~ x", data, errors=KNOWN, family=fastme.Gaussian(**flag))


def test_shallow_limits_are_no_mistake():
    data = limited(np.where(np.arange(ROWS) % 4, -np.inf, 8))
    assert fit(data=data, family=fastme.Gaussian(less_than="limit")).info["warnings"] == []


@pytest.mark.parametrize("formula", ["y ~ a + b + c", "y ~ c + x + a + b"])
@pytest.mark.parametrize("rounded", ["abc", "c"])
def test_a_float32_sum_is_collinear(formula, rounded):
    data = DATA.assign(a=170 + 10 * Z, b=NOISE, c=170 + 10 * Z + NOISE)
    with pytest.raises(InputError, match="exact combination"):
        fit(formula, data.astype(dict.fromkeys(rounded, "f4")), None)


def test_the_powers_of_a_float32_year_are_not():
    data = DATA.assign(year=(2000 + 5 * Z).astype("f4"))
    assert_close(
        fit("y ~ x + year + I(year**2)", data).draws["x"], fit("y ~ x + z + I(z**2)").draws["x"]
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("t ~ x + strata(yes)", r"no strata\(\)\. Write family=fastme.Cox"),
        ("y ~ x + tanh(z)", r"Write np\.tanh\(\)"),
        ("y ~ x + foo(z)", r"no foo\(\)\. Compute the term as a column"),
        ("y | weights(t) ~ x", "Weights aren't supported"),
        ("y | se(bar) ~ x", r"errors=\{\"y\": fastme.Known"),
        ("y ~ x | z", "no part after a bar"),
        ("y ~ x + frailty(z)", "add a random effect in brackets"),
        ("I(y - x) ~ 1", "computed from 'x'.*hold its slope at 1"),
        ("I(y - z) ~ 1", "no variable 'x' .* none to choose from"),
    ],
)
def test_a_formula_from_another_tool_is_told_what_works(formula, message):
    with pytest.raises(InputError, match=message):
        fit(formula)


def test_the_advice_for_a_difference_holds_the_slope():
    data = DATA.assign(y=X + 0.5 * NOISE + 3)
    result = fit(data=data, priors={"x": stats.norm(1, 1e-4)})
    assert abs(result.draws["x"].mean() - 1) < 1e-4
    assert abs(result.draws["Intercept"].mean() - 3) < 4 * result.draws["Intercept"].std()


def test_a_limit_in_a_frame_is_not_called_a_gap():
    with pytest.raises(InputError, match="A limit such as '<100' is neither"):
        fit(data=DATA.assign(x=["<100", *DATA["x"][1:]]))


@pytest.mark.parametrize(
    ("design", "family"), list(zip(DESIGNS, [*FAMILIES] * len(DESIGNS), strict=False))
)
def test_numpy_may_be_told_to_raise(design, family):
    arguments = example(design, family, 150)[0]
    with np.errstate(all="raise"), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        result = fastme.fit(**arguments, draws=200, chains=2, seed=1)
        assert result.summary().loc[:, "mean"].notna().all()
        assert "Coefficients" in str(result)
        assert np.isfinite(result.loo().elpd + result.predict(draws=50)["mean"].sum())
        assert np.geterr()["under"] == "raise"


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_rs_own_nan_gives_no_numpy_warning():
    signalling = np.array([0x7FF00000000007A2], np.uint64).view(float)[0]
    errors = {"w": Replicates("x", "again")}
    found = fit("y ~ w", DATA.assign(again=np.where(YES, DATA["again"], signalling)), errors)
    assert_same(found, fit("y ~ w", DATA.assign(again=DATA["again"].where(YES)), errors))


CAPPED = """
import resource, fastme
data = fastme.simulate.replicates(100, seed=1)
data.fit()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for spare in (10**9, 10**7):
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, used + spare))
    try:
        data.fit(draws=10**7 if spare > 10**8 else 5 * 10**5)
    except fastme.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_cap_on_the_process_gives_our_refusal():
    child = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    at_once, on_the_way = child.stdout.splitlines()
    assert "of memory that this process may use. Lower draws" in at_once
    assert "more memory than is free" in on_the_way


@pytest.mark.skipif(sys.platform == "win32", reason="it has no control groups")
@pytest.mark.parametrize("file", ["jobs/memory.max", "memory/jobs/7/memory.limit_in_bytes"])
def test_a_schedulers_cap_counts(tmp_path, monkeypatch, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("200000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text("0::/jobs/7\n")
    monkeypatch.setattr(guards, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(guards, "MEMBERSHIP", tmp_path / "cgroup")
    with pytest.raises(InputError, match=r"half of the 0\.2 GB"):
        fit(draws=10**6)


DAYS = pd.date_range("2020", periods=ROWS)


@pytest.mark.parametrize(
    "index",
    [DAYS, DAYS.tz_localize("Asia/Tokyo"), DAYS.to_period(), DAYS.date, pd.interval_range(0, ROWS)],
    ids=["times", "zoned", "periods", "dates", "intervals"],
)
def test_any_index_can_be_saved_as_netcdf(tmp_path, index):
    import arviz

    exported = fit(data=DATA.set_axis(index)).to_arviz(log_likelihood=False)
    exported.to_netcdf(tmp_path / "fit.nc")
    observed = arviz.from_netcdf(tmp_path / "fit.nc").observed_data
    np.testing.assert_array_equal(observed["y"], DATA["y"])
    assert str(observed["row"].values[1])[:10] == str(index[1])[:10]


def test_a_callback_that_scipy_on_windows_names_with_a_long(monkeypatch):
    kind = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, ctypes.POINTER(ctypes.c_double))
    function = kind(lambda _, x: -0.5 * (x[0] - 3) ** 2)
    named = LowLevelCallable(function, signature="double (long, double *)")
    if ctypes.c_long is not ctypes.c_int:
        with pytest.raises(InputError, match="signature"):
            fastme.backend.sample(named, [0])
    monkeypatch.setattr(ctypes, "c_long", ctypes.c_int)
    assert abs(fastme.backend.sample(named, [0], seed=1).draws.mean() - 3) < 4 / np.sqrt(1000)
