"""Data and formulas as people really have them give the fit of the tidy ones."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from comparing import assert_close, assert_same
from models import example
from scipy import stats

import fastme
from fastme import DataWarning, InputError, Known, Misclassified, Replicates

ROWS = 300
READINGS = {"x": Replicates("x1", "x2")}
# Eighths are exact as float32, so every container below holds the very same values.
DATA = example("none", "gaussian", ROWS)[0]["data"]
DATA = DATA.assign(
    **(DATA[["y", "x1", "x2", "z"]] * 8).round() / 8,
    k=np.arange(ROWS) % 3,
    flag=DATA["b"] == 1,
    size=np.exp(DATA["u"]),
)
USED = DATA[["y", "x1", "x2", "z", "g", "k", "flag"]]


def fit(formula="y ~ x + z + g + C(k) + flag", data=DATA, errors=READINGS, **options):
    return fastme.fit(formula, data, errors=errors, **{"seed": 1, "cores": 1} | options)


def arrays(frame):
    return {name: frame[name].to_numpy(copy=True) for name in frame}


def read_only(frame):
    columns = arrays(frame)
    for column in columns.values():
        column.flags.writeable = False
    return columns


def masked(frame):
    hidden = np.ma.array(frame["x2"].fillna(-99), mask=frame["x2"].isna())
    return arrays(frame) | {"x2": hidden, "k": np.ma.array(frame["k"], mask=False)}


CONTAINERS = {
    "polars": pl.from_pandas,
    "polars categorical": lambda d: pl.from_pandas(d).cast({"g": pl.Categorical}),
    "polars enum": lambda d: pl.from_pandas(d).cast({"g": pl.Enum(["a", "b", "c", "unused"])}),
    "polars decimal": lambda d: pl.from_pandas(d).cast({"z": pl.Decimal(10, 3)}),
    "arrow table": pa.Table.from_pandas,
    "records": lambda d: d.to_records(),
    "arrays": arrays,
    "lists": lambda d: d.to_dict("list"),
    "series": lambda d: d.to_dict("series"),
    "read-only": read_only,
    "masked": masked,
    "big-endian": lambda d: arrays(d) | {"z": d["z"].to_numpy().astype(">f4")},
    "bytes": lambda d: arrays(d) | {"g": d["g"].to_numpy().astype("S1")},
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-backed": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "small types": lambda d: d.astype({"y": "f4", "x2": "f4", "z": "f2", "k": "u1", "flag": "i1"}),
    "objects": lambda d: d.astype(object),
    "categories": lambda d: d.astype({"g": "category", "k": "category"}),
    "padded labels": lambda d: d.assign(g=d["g"] + np.where(d["flag"], " ", "")),
    "shuffled index": lambda d: d.set_axis(np.random.default_rng(0).permutation(ROWS)),
    "duplicated index": lambda d: d.set_axis(np.arange(ROWS) % 7),
    "unused junk": lambda d: d.assign(junk=np.inf, when=pd.Timestamp("2020")),
}


@pytest.fixture(scope="module")
def tidy():
    return fit()


@pytest.mark.parametrize("kind", CONTAINERS)
def test_any_container_gives_the_same_fit(kind, tidy):
    result = fit(data=CONTAINERS[kind](USED))
    assert list(result.draws) == list(tidy.draws)
    assert_same(result, tidy)


@pytest.mark.parametrize(
    "kind", ["polars", "lists", "nullable", "arrow-backed", "objects", "duplicated index"]
)
def test_incomplete_rows_are_left_out_and_counted(kind):
    data = USED.copy()
    data.loc[[0, 1], "y"] = np.nan
    data.loc[[1, 2, 3], "z"] = np.nan
    data.loc[[4, 5], "g"] = [None, " "]
    data.loc[6, ["x1", "x2"]] = np.nan
    words = "6 of 300 rows were left out, for missing y (2), z (3), g (2)."
    with pytest.warns(DataWarning) as caught:
        result = fit(data=CONTAINERS[kind](data))
    assert [(str(w.message), w.filename) for w in caught] == [(words, __file__)]
    assert result.info["rows_used"] == ROWS - 6
    assert f"294 used. {words}" in str(result)
    assert "keeps the 1 row with no reading" in " ".join(str(result).split())
    assert_same(result, fit(data=data[6:]))


def test_an_array_of_error_bars_loses_the_same_rows():
    data, errors = DATA.assign(y=DATA["y"].mask(DATA["k"] == 0)), DATA["x_err"].to_numpy()
    with pytest.warns(DataWarning, match="100 of 300"):
        result = fit("y ~ x_bars", data, {"x_bars": Known(sd=errors)})
    assert_same(result, fit("y ~ x_bars", data.dropna(subset="y"), {"x_bars": Known(sd="x_err")}))


@pytest.mark.parametrize("filler", [np.nan, -99])
def test_a_gap_needs_no_error_bar(filler):
    data = DATA.assign(x_err=DATA["x_err"].mask(DATA["x_bars"].isna(), filler))
    errors = {"x_bars": Known(sd="x_err")}
    assert_close(*(fit("y ~ x_bars", d, errors).draws["x_bars"] for d in (data, DATA)))


def test_every_way_to_state_one_covariance():
    matrix = np.array([[0.25, 0.0625], [0.0625, 0.0625]])
    labelled = pd.DataFrame(matrix, ["x1", "u1"], ["x1", "u1"]).iloc[::-1, ::-1]
    first, *others = (
        fit("y ~ x1 + u1", errors={("x1", "u1"): design})
        for design in (
            Known(cov=matrix),
            Known(cov=labelled),
            Known(cov=np.tile(matrix, (ROWS, 1, 1))),
            Known(sd=(0.5, 0.25), corr=0.5),
            Known(var=matrix.diagonal(), corr=np.full(ROWS, 0.5)),
        )
    )
    for other in others:
        assert_same(other, first)


@pytest.mark.parametrize("container", [arrays, lambda d: d.copy()])
@pytest.mark.parametrize(
    "design", ["mixed", "validation", "berkson_beside", "validated_binary", "offset"]
)
def test_the_fit_and_the_callers_data_are_independent(design, container):
    arguments = example(design, "gaussian", ROWS)[0]
    original = arguments.pop("data").select_dtypes(float)
    data = container(original)
    result = fastme.fit(data=data, **arguments, seed=1)
    assert pd.DataFrame(data).equals(original)
    if isinstance(data, dict):
        for column in data.values():
            column[:] = 0
    else:
        data.iloc[:, :] = 0.0
    untouched = fastme.fit(data=original, **arguments, seed=1)
    assert result._view.naive == untouched._view.naive  # computed on demand, from the rows
    assert result.predict().equals(untouched.predict())


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("Sepal.Length", "Sepal.Length"),
        ("Weight..kg.", "Weight..kg."),
        ("g.size", "g.size"),
        ("blood pressure", "`blood pressure`"),
        ("[Fe/H]", "`[Fe/H]`"),
        ("a|b ^2", "`a|b ^2`"),
        ("größe", "größe"),
        ("\N{MICRO SIGN}g", "\N{MICRO SIGN}g"),
        ("lambda", "lambda"),
        ("C", "C"),
        ("scale", "scale"),
        ("Treatment", "Treatment"),
        ("in", "`in`"),
        ("2x", "`2x`"),
    ],
)
def test_an_awkward_name_in_any_role(name, written):
    data = DATA.rename(columns={"size": name})
    for formula in ("y ~ x + {0} + np.log({0}) + C(g)", "{0} ~ x", "np.log({0}) ~ x"):
        assert_same(fit(formula.format(written), data), fit(formula.format("size")))
    noisy = fit(f"y ~ center({written}):z + {written}", errors={name: READINGS["x"]})
    assert_same(noisy, fit("y ~ center(x):z + x"))
    assert {name, f"sd({name})", f"reliability({name})"} <= set(noisy.draws)
    assert "_0x" not in str(noisy)


def test_a_covariate_named_sigma():
    result = fit("y ~ x + sigma", DATA.rename(columns={"z": "sigma"}))
    assert list(result.draws)[:4] == ["Intercept", "x", "sigma", "sigma_"]
    assert_same(result, fit("y ~ x + z"))


@pytest.mark.parametrize(
    ("terms", "by_hand"),
    [
        ("g", {"g[T.b]": DATA["g"] == "b", "g[T.c]": DATA["g"] == "c"}),
        ("C(k)", {"C(k)[T.1]": DATA["k"] == 1, "C(k)[T.2]": DATA["k"] == 2}),
        (
            "C(k, Treatment(2))",
            {f"C(k, Treatment(2))[T.{level}]": DATA["k"] == level for level in (0, 1)},
        ),
        ("I(g == 'a')", {"I(g == 'a')": DATA["g"] == "a"}),
        ("z + I(z**2)", {"z": DATA["z"], "I(z ** 2)": DATA["z"] ** 2}),
        ("scale(z)", {"scale(z)": (DATA["z"] - DATA["z"].mean()) / DATA["z"].std()}),
        ("exp10(z) + sqrt(k)", {"exp10(z)": 10 ** DATA["z"], "sqrt(k)": DATA["k"] ** 0.5}),
        ("z.abs() + Q('u')", {"z.abs()": DATA["z"].abs(), "Q('u')": DATA["u"]}),
        (
            "C(k) + k:z",
            {
                "C(k)[T.1.0]": DATA["k"] == 1,
                "C(k)[T.2.0]": DATA["k"] == 2,
                "k:z": DATA["k"] * DATA["z"],
            },
        ),
    ],
)
def test_exact_terms_are_the_columns_made_by_hand(terms, by_hand):
    result = fit(f"y ~ x + {terms}")
    expected = fit("y ~ x + " + " + ".join(f"`{n}`" for n in by_hand), DATA.assign(**by_hand))
    assert list(result.draws) == list(expected.draws)
    assert_same(result, expected)


def test_scaling_a_noisy_variable_uses_its_measurements_and_not_its_gaps():
    errors, measured = {"x_truth": Known(sd=0)}, DATA["x_truth"].dropna()
    scaled, plain = (fit(f"y ~ {term}", errors=errors) for term in ("scale(x_truth)", "x_truth"))
    ratio = scaled.draws["scale(x_truth)"].mean() / plain.draws["x_truth"].mean()
    assert ratio == pytest.approx(measured.std(), rel=2 / ROWS)


def test_a_term_that_pools_the_rows_is_not_recomputed_on_new_ones():
    result = fit("y ~ x + I(z - z.mean())")
    with pytest.raises(InputError, match="depends on the other rows"):
        result.predict(DATA[:1], given="true")


def labelled(no, yes, column="flag"):
    return np.where(DATA[column] == 1, yes, no)


@pytest.mark.parametrize(
    ("values", "event"),
    [
        (labelled(0, 1), "1"),
        (labelled(1, 2), "2"),
        (labelled(False, True), "True"),
        *[
            (labelled(no, yes), yes)
            for no, yes in [
                ("no", "Yes"), ("control", "case"), ("alive", "dead"), ("Survived", "Died"),
                ("healthy", "diseased"), ("normal", "abnormal"), ("-", "+"), ("low", "high"),
                ("not admitted", "admitted"), ("Non-responder", "Responder"), ("left", "right"),
            ]
        ],
        (pd.Categorical(labelled("control", "case")), "case"),
        (pd.Categorical(labelled("right", "left"), ["right", "left"]), "left"),
        (pd.Categorical(labelled("alive", "dead"), ["dead", "alive"], ordered=True), "dead"),
    ],
)  # fmt: skip
def test_the_event_is_the_one_expected_and_is_named(values, event):
    result = fit("o ~ z", DATA.assign(o=values), None, family="logistic")
    assert f"The event is o = {event}, on {DATA['flag'].sum()} of 300 rows." in str(result)
    assert_same(result, fit("b ~ z", errors=None, family="logistic"))


def test_stated_rates_go_with_the_level_that_means_yes():
    errors = {"b": Misclassified(sensitivity=0.95, specificity=0.8)}
    result = fit("y ~ b", DATA.assign(b=labelled("unexposed", "exposed")), errors)
    assert "b[T.exposed]" in result.draws
    assert "Positive means exposed" in " ".join(str(result).split())
    assert_same(result, fit("y ~ b", errors=errors))
    with pytest.raises(InputError, match="isn't clear whether 'rural' or 'urban'"):
        fit("y ~ b", DATA.assign(b=labelled("rural", "urban")), errors)


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
@pytest.mark.parametrize(
    "right", ["x + z", "x * z", "x * b + z", "x * g + z", "x + z * u", "x + z + I(z**2)"]
)
@pytest.mark.parametrize(("unit", "origin"), [(1e9, 0), (1e-9, 0), (1, 1e6)])
def test_units_and_origins_only_rescale_the_answer(family, right, unit, origin):
    data = example("replicates", family, 500)[0]["data"]
    moved = ["x1", "x2", "z", "u", "b"] + ["y"] * (family == "gaussian")
    before = fit(f"y ~ {right}", data, family=family)
    after = fit(f"y ~ {right}", data.assign(**data[moved] * unit + origin), family=family)
    y_unit = unit if family == "gaussian" else 1
    # A term's coefficient is free of the origins unless a higher term contains it.
    highest = before._view.model.coefficients[-1]
    degree = 2 if highest in ("x:z", "x:b", "z:u", "I(z ** 2)") else 1
    assert_close(after.draws[highest] * unit**degree / y_unit, before.draws[highest])
    if right.startswith("x +"):
        assert_close(after.draws["x"] * unit / y_unit, before.draws["x"])
    assert_close(after.draws["error_sd(x)"] / unit, before.draws["error_sd(x)"])
    assert_close(after.draws["reliability(x)"], before.draws["reliability(x)"])


@pytest.mark.parametrize("unit", [1e-60, 1e-9, 1e9, 1e60])
def test_error_bars_in_any_units(unit):
    errors = {("x_bars", "y"): Known(sd=("x_err", "x_two"), corr="corr")}
    scaled = DATA.assign(**DATA[["x_bars", "y", "x_err", "x_two"]] * unit)
    before, after = (fit("y ~ x_bars", data, errors) for data in (DATA, scaled))
    assert_close(after.draws["x_bars"], before.draws["x_bars"])
    assert_close(after.draws["sigma"] / unit, before.draws["sigma"])


def test_priors_give_the_conjugate_posterior():
    """With sigma fixed and normal priors in the data's units, on the raw intercept."""
    x, y = np.column_stack([np.ones(ROWS), DATA["z"] + 50]), DATA["y"] - DATA["shift"]
    means, sds = np.array([-20, 0.3]), np.array([2, 0.05])
    covariance = np.linalg.inv(x.T @ x / 1.5**2 + np.diag(sds**-2.0))
    centre = covariance @ (x.T @ y / 1.5**2 + means / sds**2)
    priors = {"Intercept": stats.norm(-20, 2), "z": stats.norm(0.3, 0.05)}
    options = {"family": fastme.Gaussian(sigma=1.5), "priors": priors, "offset": "shift"}
    result = fit("y ~ z", DATA.assign(z=x[:, 1]), None, **options)
    exact = np.random.default_rng(0).multivariate_normal(centre, covariance, 10_000)
    for name, wanted in zip(priors, exact.T, strict=True):
        assert_close(result.draws[name], wanted)
    assert result.priors["z"] == "norm(loc=0.3, scale=0.05)"
    assert "offset shift" in " ".join(str(result).split())


def test_the_printout_reads_from_the_model_down_to_the_reliability():
    result = fit("y ~ x + z")
    both = DATA["x2"].count()
    parts = [
        "Linear regression: y ~ x + z",
        f"x was read as x1, x2; the size of the error comes from the {both} rows",
        "independent errors.",
        "may differ in the size of their errors",
        "300 used",
        "naive",
        f"{result.draws['x'].mean():.3f}"[:4],
        "Reliability of one reading",
    ]
    for rendering in (" ".join(str(result).split()), result._repr_html_()):
        for part in parts:
            assert part in rendering
            rendering = rendering.partition(part)[2]
    assert max(map(len, str(result).splitlines())) <= 100


def test_the_notebook_printout_shows_a_label_as_text():
    html = fit("y ~ x + g", DATA.replace({"g": {"c": "x<i>&"}}))._repr_html_()
    assert "g[T.x&lt;i&gt;&amp;]" in html
    assert "<i>" not in html


def test_a_seed_of_128_bits_counts_in_full():
    first, again, other = (fit(seed=5 + 2**bit).draws["x"] for bit in (127, 127, 126))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_one_chain(tidy):
    result = fit("y ~ x + z + g + C(k) + flag", chains=1, draws=4000)
    assert result.draws["x"].shape == (1, 4000)
    assert_close(result.draws["x"], tidy.draws["x"])


def test_nine_in_ten_second_readings_missing():
    arguments, truth = example("replicates", "logistic", 3000)
    data = arguments["data"]
    data["x2"] = data["x2"].where(data["x2"].notna().cumsum() <= 300)
    slope = fit("y ~ x + z", data, family="logistic").draws["x"]
    assert abs(slope.mean() - truth["x"]) < 4 * slope.std() < truth["x"] / 2


def test_prediction_on_one_row(tidy):
    one, every = (tidy.predict(rows, given="measured") for rows in (USED[5:6], USED))
    assert one["mean"][5] == pytest.approx(every["mean"][5])


def slope_with(seed):
    return fit("y ~ x * g + center(z)", seed=seed, cores=2).draws["x"]


def test_fits_from_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(slope_with, range(8)))
    np.testing.assert_array_equal(found, [slope_with(seed) for seed in range(8)])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fit_after_a_fork():
    expected = slope_with(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(slope_with, [1]).get(60), expected)
