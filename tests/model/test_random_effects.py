"""Clustered data as people have them: what is found, what is the same, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from built import build
from clustered_models import clustered
from comparing import assert_close, assert_same
from matplotlib import pyplot

import fastme
from fastme import DataWarning, InputError, Known, Misclassified, Reliability, Replicates, simulate
from fastme.model.cluster_skew import check_skew
from fastme.model.dataset import read_dataset
from fastme.model.rough import Groundwork

SDS = 4  # posterior sds that a mean may be from the truth
DATA = clustered("exact", "gaussian", sizes=[4] * 40)["data"].assign(
    s=lambda frame: frame["s1"], yes=lambda frame: frame["y"] > -0.5, row=range(160)
)
ONE = {"s": Known(sd=0.5, subject="id")}


def fit(formula, data=DATA, **options):
    return fastme.fit(formula, data, **{"seed": 1, "cores": 1} | options)


def assert_finds(result, name, truth):
    assert abs(result.draws[name].mean() - truth) < SDS * result.draws[name].std()


@pytest.mark.filterwarnings("ignore::fastme.ConvergenceWarning")  # the runs are short
@pytest.mark.parametrize("family", ["gaussian", "logistic", "poisson", "cox"])
def test_the_truth_is_found_when_the_exposure_is_clustered(family):
    study = simulate.clusters(60, size=25, shared=0.8, slope=1, family=family, seed=1)
    result = study.fit(draws=300, sampler="independence", seed=1)
    assert_finds(result, "x", 1)
    assert_finds(result, "sd(Intercept | site)", 1)
    assert result.summary().loc["x", "naive"] < 0.7


def test_a_subject_gets_an_intercept_unless_the_model_is_as_stated():
    study = simulate.longitudinal(400, readings=1, slope=1, seed=1)
    model = {"formula": "y ~ x + time + z", "data": study.data, "errors": study.errors}
    assert_finds(result := fit(**model), "x", 1)
    assert "so (1 | id) is added" in " ".join(result.info["allowed_for"])
    with pytest.warns(DataWarning, match="The slope of 'x' rests on"):
        assert fit(**model, robust=False).draws["x"].mean() > 1.2


@pytest.mark.parametrize("time", ["time", "C(late)"])
def test_trends_that_differ_between_subjects_make_no_interaction(time):
    study = simulate.longitudinal(1000, readings=1, time_sd=2, seed=1)
    data = study.data.assign(late=study.data["time"] > 0.5)
    result = fit(f"y ~ x * {time} + z + (1 | id)", data, errors=study.errors)
    (name,) = (name for name in result.draws if name.startswith("x:"))
    assert_finds(result, name, 0)
    assert f"so ({name[2:]} | id) is added" in " ".join(result.info["allowed_for"])
    again = result.predict(data[:6], given="measured", clusters="known", draws=50)
    np.testing.assert_allclose(again["mean"], result.predict(draws=50)["mean"][:6])


def test_interactions_beyond_the_room_for_slopes_are_warned_of():
    model = build("yes ~ s * (time + z) + (1 | id)", DATA, "logistic", ONE)
    assert "differ in the effect of time, z" in " ".join(model.warnings)


def person_time(n=600):
    rng = np.random.default_rng(1)
    x, age = rng.normal(size=(2, n))
    people = {"id": range(n), "x": rng.normal(x, 0.7), "age": 5 * age}
    people["end"] = 3 * rng.exponential(np.exp(-0.7 * x - 0.3 * age))
    data = pd.DataFrame(people).merge(pd.DataFrame({"year": range(5)}), how="cross")
    data = data[data["year"] < data["end"]].eval("age = age + year").eval("k = end <= year + 1")
    return data.assign(log_time=np.log(np.minimum(data["end"] - data["year"], 1)))


@pytest.mark.parametrize("right", ["year", "C(year)", "age", "age + year"])
def test_the_order_of_person_time_changes_nothing(right):
    data, errors = person_time(), {"x": Known(sd=0.7, subject="id")}
    model = {"family": "poisson", "offset": "log_time", "errors": errors}
    found, wanted = (fit(f"k ~ x + {right}", rows, **model) for rows in (data[::-1], data))
    assert list(found.draws) == list(wanted.draws)
    assert_close(found.draws["x"], wanted.draws["x"])
    assert_finds(found, "x", 0.7)


def test_readings_are_put_in_order_by_time():
    """They drift by 0.5 a visit, a third are missing, and the rows are shuffled."""
    study = simulate.longitudinal(600, visits=5, seed=1)
    rng, data = np.random.default_rng(1), study.data
    read = rng.normal(study.true_values["x"] + 2 * data["time"], 0.7)
    data = data.assign(w=np.where(rng.random(len(data)) < 0.33, np.nan, read))
    errors = {"x": Replicates("w", subject="id")}
    result = fit(study.formula, data.sample(frac=1, random_state=1), errors=errors)
    assert_finds(result, "shift(w, visit 5)", 2)
    assert_finds(result, "error_sd(x)", 0.7)


@pytest.mark.parametrize("kept", [lambda time: time > 0, lambda time: time == time.max()])
def test_a_row_with_no_outcome_keeps_its_subjects_reading(kept):
    readings = {name: DATA[name].where(DATA["time"] == 0) for name in ("s1", "s2")}
    gappy, errors = (
        DATA.assign(y=DATA["y"].where(kept(DATA["time"]))),
        {"t": Replicates("s1", "s2", subject="id")},
    )
    with pytest.warns(DataWarning, match="were left out"):
        found, wanted = (
            fit("y ~ t", rows, errors=errors) for rows in (gappy.assign(**readings), gappy)
        )
    assert_same(found, wanted)


def test_a_new_rows_time_is_not_taken_for_its_subjects_mean():
    data = DATA.assign(time=DATA["time"] + 0.1 * DATA["s"])
    result = fit("y ~ s + time + (1 | id)", data, errors=ONE)
    ends = result.predict({"s": 2.0, "time": [0.0, 1.0]}, given="measured")["mean"]
    assert abs(ends[1] - ends[0] - result.draws["time"].mean()) < 0.15


def test_dropping_out_after_a_high_outcome_biases_nothing():
    study = simulate.longitudinal(1500, slope=1, time_sd=1, seed=1)
    data = study.data
    is_high = (data["y"] > data["y"].median()).groupby(data["id"])
    stays = is_high.cumsum() - is_high.obj == 0
    result = fit(study.formula, data[stays], errors=study.errors, draws=500)
    assert_finds(result, "x", 1)
    assert not [name for name in result.draws if "time | id" in name and " ~ " in name]


@pytest.mark.parametrize("family", ["cox", "poisson"])
def test_split_follow_up_gives_the_fit_of_one_row_a_subject(family):
    whole = simulate.replicates(400, family="cox", seed=1)
    data, readings = whole.data.assign(id=range(400), start=0.0), ("w1", "w2")
    cut = data["y"].median()
    early = data[data["y"] > cut].assign(y=cut, event=0)
    split = pd.concat([early, data.assign(start=np.where(data["y"] > cut, cut, 0))])
    found = []
    for rows, subject in ((data, None), (split, "id")):
        model = {
            "errors": {"x": Replicates(*readings, subject=subject)},
            "exposure_shape": "normal",
        }
        if family == "cox":
            found.append(fit("y ~ x + z", rows, family=fastme.Cox("event", "start"), **model))
        else:
            rows = rows.assign(log_time=np.log(rows["y"] - rows["start"]))
            found.append(fit("event ~ x + z", rows, family=family, offset="log_time", **model))
    assert list(found[0].draws) == list(found[1].draws)
    assert_close(found[0].draws["x"], found[1].draws["x"])


def test_long_readings_are_wide_ones():
    data = DATA.sort_values(["id", "time"]).assign(
        w=lambda frame: frame["x1"] - frame["x"] + frame["s"]
    )
    wide = data.assign(
        **{f"w{v}": data.groupby("id")["w"].transform(lambda w, v=v: w.iloc[v]) for v in range(4)}
    )
    long, repeated = Replicates("w", subject="id"), Replicates("w0", "w1", "w2", "w3", subject="id")
    found, wanted = (fit("y ~ t + (1 | id)", wide, errors={"t": e}) for e in (long, repeated))
    assert "shift(w, visit 4)" in found.draws and "40 subjects (id)" in str(found)
    assert_same(found, wanted)


def test_a_reading_carried_forward_counts_once_and_a_tie_twice():
    rng = np.random.default_rng(1)
    truth = rng.normal(130, 15, 300)
    readings = np.round(truth[:, None] + rng.normal(0, 4, (300, 3)))
    assert (np.diff(readings) == 0).sum() > 20

    def counts(values):
        data = {"id": np.repeat(range(300), values.shape[1]), "w": values.ravel()}
        data["y"] = rng.normal(size=values.size)
        model = build("y ~ x + (1 | id)", data, errors={"x": Replicates("w", subject="id")})
        return np.unique(model.dataset.measurement.latent("x").counts).tolist()

    assert counts(readings) == [3]
    assert counts(np.round(truth[:, None] + rng.normal(0, 0.3, (300, 3)))) == [3]
    is_eaten = rng.random((300, 3)) < rng.random((300, 1))
    assert counts(is_eaten * rng.lognormal(size=(300, 3))) == [3]
    assert counts(np.repeat(readings + rng.random((300, 3)), 2, axis=1)) == [3]


@pytest.mark.parametrize(
    "design", [Known(sd=0.5), Known(sd="s_err"), Reliability(0.8), Replicates("s1", "r1")]
)
@pytest.mark.parametrize("order", [["id"], ["time", "id"], ["row"], ["s"]])
def test_a_repeated_reading_is_not_taken_for_independent_ones(design, order):
    data = DATA.sort_values(order)
    with pytest.raises(InputError, match=r'repeat from row to row.*subject="id"'):
        build("y ~ s", data, errors={"s": design})
    assert "repeat from row" in " ".join(
        build("y ~ s", data, errors={"s": design}, robust=False).warnings
    )


def test_copies_of_rounded_readings_are_caught_in_any_order():
    rng = np.random.default_rng(1)
    data = {"w": np.tile(rng.normal(size=300).round(1), 4), "y": rng.normal(size=1200)}
    with pytest.raises(InputError, match="repeat from row to row"):
        build("y ~ w", data, errors={"w": Known(sd=0.3)})


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: np.round(np.cumsum(rng.normal(0, 0.3, 1000))),
        lambda rng: 4.0 ** rng.integers(11, size=1000),
        lambda rng: np.where(
            rng.random(1000) < 0.5, (v := rng.integers(40, size=1000)) * 0.1, v / 10
        ),
        lambda rng: np.sort(rng.integers(5, size=(50, 20))).ravel(),
    ],
    ids=["a slow drift", "titres", "rounding noise", "scores sorted within sites"],
)
def test_other_ties_are_fine(make):
    w = make(rng := np.random.default_rng(1))
    model = build("y ~ w", {"w": w, "y": rng.normal(size=1000)}, errors={"w": Reliability(0.8)})
    assert not [text for text in model.warnings if "repeat from row" in text]


@pytest.mark.parametrize("formula", ["y ~ s", "y ~ s + (1 | id)"])
def test_a_validated_truth_that_is_copied_down_the_rows_is_refused(formula):
    data = DATA.assign(s=DATA["s"].where(DATA["id"] % 4 > 0))
    with pytest.raises(InputError, match="Validation takes no subject="):
        build(formula, data, errors={"s": fastme.Validation("r1")})


def test_whole_numbers_repeated_down_the_rows_are_caught():
    data = DATA.sort_values("id").assign(s=lambda frame: np.round(130 + 15 * frame["s"]))
    with pytest.raises(InputError, match="repeat from row to row"):
        build("y ~ s", data, errors={"s": Known(sd=5)})


@pytest.mark.parametrize("rows", [30, 300, 20_000])
@pytest.mark.parametrize("step", [0.1, 1, 10])
@pytest.mark.parametrize("order", [["y"], ["w"], ["g", "w"]])
def test_values_that_merely_tie_are_fine(rows, step, order):
    rng = np.random.default_rng(rows)
    w = step * np.round(rng.normal(130, 15, rows) / step)
    data = pd.DataFrame({"w": w, "y": rng.normal(w, 20), "g": rng.integers(2, size=rows)})
    assert not build("y ~ w", data.sort_values(order), errors={"w": Known(sd=5)}).warnings


@pytest.mark.parametrize(
    "labels",
    [
        lambda k: k.map("subject {:02d}".format),
        lambda k: pd.Categorical(k, range(-3, 50)),
        lambda k: k + 2**60,
        lambda k: k / 4,
    ],
)
def test_any_labels_and_any_order_give_one_fit(labels):
    formula, shuffled = "y ~ s + z + (1 | id)", DATA.sample(frac=1, random_state=1)
    found = fit(formula, shuffled.assign(id=labels(shuffled["id"])), errors=ONE)
    assert_same(found, fit(formula, errors=ONE))


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("y ~ (time | id) + z", "y ~ z + (1 + time | id)"),
        ("y ~ z + (1 + time || id)", "y ~ z + (1 | id) + (0 + time | id)"),
        ("y ~ z + (1|site/id)", "y ~ z + (1 | site) + (1 | site:id)"),
        ("y ~ (1 | `id`)", "y ~ 1 + (1 | id)"),
        ("y ~ (1 | id) + I((z > 0) | (x > 0))", "y ~ I((z > 0) | (x > 0)) + (1 | id)"),
    ],
)
def test_spellings(written, plain):
    first, second = build(written, DATA), build(plain, DATA)
    assert first.names == second.names
    assert first.density().evaluate(first.start[:, None]) == second.density().evaluate(
        first.start[:, None]
    )


def test_the_origin_and_the_unit_of_time_change_no_fit():
    early, late = (fit(f"y ~ {t} + (1 + {t} | id)") for t in ("time", "year"))
    np.testing.assert_allclose(
        5 * late.draws["sd(year | id)"], early.draws["sd(time | id)"], rtol=1e-3
    )


def test_cores_change_no_draw():
    one, two = (
        fit("yes ~ s + (1 | id)", family="logistic", errors=ONE, chains=1, cores=n) for n in (1, 2)
    )
    np.testing.assert_array_equal(one.draws["s"], two.draws["s"])


def test_a_row_without_its_cluster_is_left_out():
    with pytest.warns(DataWarning, match=r"missing id \(4\)"):
        result = fit("y ~ z + (1 | id)", DATA.assign(id=DATA["id"].where(DATA["id"] > 0)))
    assert result.info["clusters"] == {"id": 39}


@pytest.mark.parametrize("family", ["poisson", fastme.Cox("event")], ids=["poisson", "cox"])
def test_a_skewed_exposure_is_refused_where_it_would_bias_the_slope(family):
    def warnings_at(slope, **options):
        rng = np.random.default_rng(1)
        x = rng.exponential(size=2000) - 1
        data = {"id": np.arange(2000) // 20, "x": rng.normal(x, 0.8), "event": np.ones(2000)}
        rate = np.exp(slope * x)
        data["y"] = rng.poisson(rate) if family == "poisson" else rng.exponential(1 / rate)
        options |= {"family": family, "errors": {"x": Known(sd=0.8)}}
        return " ".join(build("y ~ x + (1 | id)", data, **options).warnings)

    with pytest.raises(InputError, match="clearly skewed"):
        warnings_at(0.7)
    assert "clearly skewed" in warnings_at(0.1)
    assert not warnings_at(0.7, exposure_shape="normal")


@pytest.mark.parametrize(
    "design",
    [
        Known(sd=0.5, subject="id"),
        Reliability(0.8, subject="id"),
        Replicates("s_long", subject="id"),
    ],
)
def test_a_sweep_keeps_the_subjects(design):
    formula = "y ~ s + (1 | id)"
    table = fastme.sensitivity(formula, DATA, "s", sd=[0.01, 0.6], errors={"s": design}, seed=1)
    assert table["mean"][1] > table["mean"][0] > 0


def test_the_plots_draw_a_clustered_fit():
    pyplot.switch_backend("agg")
    result = fit("y ~ s * time + (1 + time | id)", errors=ONE)
    assert fastme.plots.overview(result).axes and fastme.plots.data(result).lines
    pyplot.close("all")


X, RATES = {"x": Known(sd=0.3)}, Misclassified(sensitivity=0.9, specificity=0.9)
LONG = np.arange(900)
REFUSED = {
    "can't be in a random term": ("y ~ x + (1 + x | id)", {"errors": X}),
    "Only one factor can have random slopes": ("y ~ time + (1 | id) + (1 + time | site)", {}),
    "the most is 2": ("yes ~ z + (1 + time + z | id)", {"family": "logistic"}),
    "The curved term .* random effects": ("y ~ I(x**2) + (1 | id)", {"errors": X}),
    "The curved term .* subject=": ("y ~ I(s**2)", {"errors": ONE}),
    "The product 'x:u'": ("y ~ x * u + (1 | id)", {"errors": X | {"u": Known(sd=0.3)}}),
    "has limits": ("y ~ x + (1 | id)", {"errors": {"x": Known(sd=0.3, less_than="yes")}}),
    "has a cv, .* subject=": ("y ~ s", {"errors": {"s": Known(cv=0.1, subject="id")}}),
    "Misclassified": ("y ~ yes + (1 | id)", {"errors": {"yes": RATES}}),
    "exposure_components": ("y ~ x + (1 | id)", {"errors": X, "exposure_components": 2}),
    "exposure_shape": ("y ~ x + (1 | id)", {"errors": X, "exposure_shape": "skewed"}),
    'row is: subject="id"': ("y ~ s + (1 | id)", {"errors": {"s": Known(sd=0.5)}, "robust": False}),
    "within each id, which the data rule out": (
        "y ~ s_long + (1 | id)", {"errors": {"s_long": Known(sd=0.8)}}
    ),
    "Every level of row has one row": ("y ~ z + (1 | row)", {}),
    "only one level": ("y ~ z + (1 | one)", {"data": DATA.assign(one=1)}),
    "group the rows alike": ("y ~ (1 | id) + (1 | site:id)", {}),
    "both a factor of the formula and a random": ("y ~ site + (1 | site)", {}),
    "never changes within": ("y ~ s + (1 + s | id)", {}),
    "Two random terms": ("y ~ (1 | id) + (time | id)", {}),
    "one outcome and not many": ("r1 ~ s", {"errors": ONE}),
    "two kinds of subject": ("y ~ s + r1", {"errors": ONE | {"r1": Known(sd=0.1, subject="site")}}),
    "takes no subject=": ("y ~ z", {"errors": {"y": Known(sd=0.1, subject="id")}}),
    "levels, and the limit is 200": (
        "y ~ (1 | a) + (1 | b)",
        {"data": {"y": np.sin(LONG), "a": LONG % 301, "b": LONG // 4}},
    ),
    "too long to be told": ("y ~ (1 | id)", {"data": DATA.assign(id=DATA["id"] * 1e4 + 1e18)}),
    "numbered its subjects afresh": (
        "y ~ s + (1 | site)",
        {"data": DATA.assign(id=DATA.groupby("site")["id"].rank("dense")), "errors": ONE},
    ),
    "but not for id": (
        "y ~ s", {"data": DATA.assign(s=DATA["s"] + (DATA["row"] == 5)), "errors": ONE}
    ),
    "both a stratum and a random": (
        "s ~ z + (1 | site)",
        {"family": fastme.Cox("yes", strata="site"), "data": DATA.assign(s=DATA["row"] + 1)},
    ),
    "has 80 readings": (
        "y ~ t",
        {"data": DATA.assign(id=DATA["id"] % 2), "errors": {"t": Replicates("x1", subject="id")}},
    ),
}  # fmt: skip


@pytest.mark.parametrize("words", REFUSED)
def test_refusals(words):
    formula, options = REFUSED[words]
    with pytest.raises(InputError, match=words):
        build(formula, **{"data": DATA} | options)


def test_a_few_sites_are_not_taken_for_a_skew():
    for seed in range(10):
        study = simulate.clusters(6, size=100, shared=0.5, family="poisson", seed=seed)
        dataset = read_dataset(study.formula, study.data, study.family, study.errors, None)
        assert not list(check_skew(Groundwork.of(dataset)))


def test_one_row_a_study_has_no_effects_in_its_covariate():
    errors = {"x": Known(sd="x_err"), "y": Known(sd="s_err")}
    model = build("y ~ x + (1 | row)", DATA, fastme.Gaussian(sigma=0), errors)
    assert [name for name in model.names if "| row" in name] == ["sd(Intercept | row)"]
