"""A misclassified covariate with three or more levels, and rates given as a matrix."""

import numpy as np
import pandas as pd
import pytest
from built import build, log_prior, named
from models import MATRIX, example, recorded
from scipy import special, stats
from short_fits import each_draw, short_fit

import fastme
from fastme import InputError, Misclassified, reference
from fastme.sampling.mode import find_mode

LEVELS = ["low", "mid", "high"]
TABLE = pd.DataFrame(MATRIX, LEVELS, LEVELS)
EFFECTS = np.array([0, 1.0, -0.5])
LEARNT, GIVEN = Misclassified(proxy="w"), Misclassified(rates=TABLE)
QUICK = {"sampler": "independence", "draws": 1000, "chains": 2, "cores": 1, "seed": 1}


def labelled(codes):
    return pd.Categorical.from_codes(codes, LEVELS, ordered=True)


def sample(rows, family="gaussian", rates_of_cases=MATRIX):
    """`b` is the truth on a third of the rows, and `w` its record on all."""
    rng = np.random.default_rng(1)
    z = rng.normal(size=rows)
    truth = (np.outer(z, [0, 0.5, -0.5]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    eta = EFFECTS[truth] + 0.4 * z
    y = eta + rng.normal(size=rows) if family == "gaussian" else rng.binomial(1, special.expit(eta))
    w = np.where(y == 1, recorded(truth, rates_of_cases, rng), recorded(truth, MATRIX, rng))
    known = np.where(np.arange(rows) % 3, -1, truth)
    return pd.DataFrame({"y": y, "z": z, "b": labelled(known), "w": labelled(w)})


DATA = sample(300)
TEXT = DATA.astype({"b": object, "w": object})
CODES = DATA.assign(w=DATA["w"].cat.codes)


def test_given_rates_undo_the_mixing_of_the_records_means():
    """With no other covariate, the estimate is the matrix method's (Barron, 1977)."""
    data = sample(5000)
    sums = data.groupby("w", observed=True)["y"].agg(["sum", "size"]).to_numpy()
    totals, rows = np.linalg.solve(MATRIX.T, sums).T
    means, naive = totals / rows, sums[:, 0] / sums[:, 1]
    fit = fastme.fit("y ~ w", data, errors={"w": GIVEN}, **QUICK)
    for k, level in enumerate(LEVELS[1:], 1):
        wanted = {
            f"w[T.{level}]": means[k] - means[0],
            f"w[{level}] ~ Intercept": np.log(rows[k] / rows[0]),
        }
        for name, value in wanted.items():  # 4 Monte Carlo errors, at 200 effective draws
            assert abs(fit.draws[name].mean() - value) < 4 * fit.draws[name].std() / np.sqrt(200)
        assert fit._view.naive[f"w[T.{level}]"][0] == pytest.approx(naive[k] - naive[0], abs=1e-3)


def test_learnt_rates_are_dirichlet_when_every_row_is_validated():
    data = DATA.dropna()
    fit = fastme.fit("y ~ b", data, errors={"b": LEARNT}, **QUICK)
    counts = pd.crosstab(data["b"], data["w"]) + 1 + 2 * np.eye(3)
    for truth, row in counts.iterrows():
        for record, count in row.items():  # 4 Monte Carlo errors, at 400 effective draws
            law, name = stats.beta(count, row.sum() - count), f"rate(b: {truth} -> {record})"
            assert abs(fit.draws[name].mean() - law.mean()) < 4 * law.std() / np.sqrt(400)
    assert fit.priors["rate(b: mid -> high)"].startswith("Dirichlet(1, 3, 1)")


def test_the_default_allows_for_cases_and_controls_that_clearly_differ():
    data = sample(900, "logistic", np.array([[0.5, 0.4, 0.1], [0.05, 0.9, 0.05], [0.1, 0.4, 0.5]]))
    arguments = {"formula": "y ~ b + z", "data": data, "family": "logistic"}
    fit = short_fit(**arguments, errors={"b": LEARNT})
    assert "separately for cases and controls" in " ".join(str(fit).split())
    model = fit._view.model
    values, changes = model.linearised(find_mode(model.density(), model.start))
    assert (np.abs(values[1:3] - EFFECTS[1:]) < 3 * np.linalg.norm(changes[1:3], axis=1)).all()
    point = model.start[:, None]
    wanted = reference.Likelihood(**arguments, errors={"b": LEARNT})(named(model, point)[0])
    assert model.density().evaluate(point) - log_prior(model, point) == pytest.approx(wanted)
    (warning,) = build(**arguments, errors={"b": LEARNT}, robust=False).warnings
    assert "differential=True" in warning


def test_the_default_prior_is_flat_in_the_records_contrasts():
    """Against the same model with its reported priors given, the factor is |det P(truth | w)|."""
    arguments = {"formula": "y ~ b", "data": DATA, "errors": {"b": LEARNT}}
    model = build(**arguments)
    own = {n: eval(model.priors[n].partition(", times")[0], vars(stats)) for n in model.names[1:3]}
    plain = build(**arguments, priors=own)
    points = model.start[:, None] + 0.2 * np.random.default_rng(0).normal(
        size=(len(model.start), 4)
    )
    wanted = []
    for values in named(model, points):
        odds = np.exp([0, *(values[f"b[{level}] ~ Intercept"] for level in LEVELS[1:])])
        joint = odds * [[values[f"rate(b: {t} -> {r})"] for t in LEVELS] for r in LEVELS]
        wanted.append(np.linalg.slogdet(joint / joint.sum(axis=1, keepdims=True))[1])
    assert np.ptp(log_prior(model, points) - log_prior(plain, points) - wanted) < 1e-3


def test_true_values_follow_bayes_rule():
    fit = short_fit(formula="y ~ w + z", data=DATA, errors={"w": GIVEN}, robust=False)
    z, wanted = DATA[["z"]].to_numpy(), []
    for v in each_draw(fit):
        odds = [0 * z, *(v[f"w[{k}] ~ Intercept"] + v[f"w[{k}] ~ z"] * z for k in LEVELS[1:])]
        means = v["Intercept"] + v["z"] * z + [0, v["w[T.mid]"], v["w[T.high]"]]
        joint = np.exp(np.hstack(odds)) * MATRIX.T[CODES["w"]]
        joint *= stats.norm(means, v["sigma"]).pdf(DATA[["y"]])
        wanted.append(joint / joint.sum(axis=1, keepdims=True))
    found = fit.true_values()
    assert list(found) == [f"w_probability[{level}]" for level in LEVELS]
    np.testing.assert_allclose(found, np.mean(wanted, axis=0), atol=1e-8)


@pytest.mark.parametrize(
    ("data", "rates"),
    [
        (DATA, MATRIX.tolist()),
        (TEXT, TABLE.iloc[[2, 0, 1], [1, 0, 2]]),
        (TEXT, {truth: row[row > 0].to_dict() for truth, row in TABLE.iterrows()}),
        (CODES, MATRIX),
        (CODES, pd.DataFrame(MATRIX, columns=list("012"))),
    ],
)
def test_each_way_to_write_the_matrix(data, rates):
    found = build("y ~ w", data, errors={"w": Misclassified(rates=rates)})
    variable = found.dataset.measurement.discrete
    order = [LEVELS.index(k) if k in LEVELS else k for k in variable.levels]
    np.testing.assert_allclose(variable.rates, MATRIX[np.ix_(order, order)])


def test_numbers_enter_as_the_formula_says():
    def terms(formula, data=CODES):
        return build(formula, data, errors={"w": Misclassified(rates=MATRIX)}).coefficients[1:]

    assert terms("y ~ w") == ["w"]
    assert terms("y ~ C(w)") == ["C(w)[T.1]", "C(w)[T.2]"]
    assert terms("y ~ w", CODES.astype({"w": "category"})) == ["w[T.1]", "w[T.2]"]


def test_a_matrix_of_two_levels_is_a_sensitivity_and_a_specificity():
    arguments = example("misclassified", "gaussian", 1000)[0]
    as_matrix = arguments | {"errors": {"b": Misclassified(rates=[[0.8, 0.2], [0.15, 0.85]])}}
    one, other = build(**arguments), build(**as_matrix)
    values = [model.density().evaluate(one.start[:, None]) for model in (one, other)]
    assert values[0] == pytest.approx(values[1])
    options = {"variable": "b", "sensitivity": [0.95], "seed": 1}
    tables = [fastme.sensitivity(**given, **options) for given in (arguments, as_matrix)]
    pd.testing.assert_frame_equal(*tables)


def test_the_plot_has_a_step_for_each_level():
    pytest.importorskip("matplotlib").use("agg")
    fit = short_fit(formula="y ~ w", data=DATA, errors={"w": GIVEN})
    ax = fastme.plots.data(fit)
    lines = {line.get_label().partition(",")[0]: line.get_ydata() for line in ax.lines}
    assert [label.get_text() for label in ax.get_xticklabels()] == LEVELS
    np.testing.assert_allclose(lines["Naive"], CODES.groupby("w")["y"].mean(), atol=0.02)
    heights = [fit.draws["Intercept"] + fit.draws.get(f"w[T.{level}]", 0) for level in LEVELS]
    np.testing.assert_allclose(lines["Corrected"], np.median(heights, axis=(1, 2)))
    pytest.importorskip("matplotlib.pyplot").close(ax.figure)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rates": MATRIX.T}, "Its columns do, so transpose"),
        ({"rates": TABLE * 0.9}, "that of 'low' sums to 0.9"),
        ({"rates": MATRIX * 100}, "from 0 to 1"),
        ({"rates": MATRIX[:2]}, "square matrix"),
        ({"rates": {"low": 0.9, "mid": 0.8}}, "square matrix"),
        ({"rates": MATRIX[[0, 1, 1]]}, "singular"),
        ({"rates": np.eye(13)}, "more than 12 levels"),
        ({"rates": TABLE.rename(columns=str.upper)}, "Label both with the same"),
        ({"rates": [[0.2, 0.8], [0.9, 0.1]]}, "coin toss"),
        ({"rates": MATRIX, "sensitivity": 0.9}, "fixes every rate"),
        ({"rates": MATRIX, "proxy": "w", "differential": True}, "fixes every rate"),
    ],
)
def test_a_bad_matrix_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        Misclassified(**options)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (TEXT, {"rates": MATRIX}, "no plain order.*Label it"),
        (CODES, {"rates": TABLE}, "rates is labelled"),
        (DATA, {"rates": np.eye(4)}, "rates has 4 rows"),
        (DATA, {"sensitivity": 0.9, "specificity": 0.9}, "For more levels, give rates="),
        (DATA, {"rates": [[0.9, 0.1, 0], [0.8, 0.2, 0], [0.7, 0.1, 0.2]]}, "rule out its rates"),
        (DATA, {"rates": np.eye(3), "proxy": "w"}, "never recorded as mid.*ruled out by row"),
        (TEXT.replace({"w": {"mid": "Mid"}}), {"proxy": "w"}, "needs the same levels"),
        (DATA.assign(b=np.nan), {"proxy": "w"}, "has no truth.*give rates="),
        (DATA.assign(b=DATA["z"]), {"proxy": "w"}, "'b' has more than 12 levels"),
        (DATA, {"proxy": "w", "differential": True}, "for a yes/no outcome"),
    ],
)
def test_rates_that_dont_suit_the_data_are_refused(data, options, words):
    name = "b" if "proxy" in options else "w"
    with pytest.raises(InputError, match=words):
        build(f"y ~ {name}", data, errors={name: Misclassified(**options)})


def test_a_sweep_and_a_prior_on_one_rate_are_refused():
    with pytest.raises(InputError, match="more than two levels"):
        fastme.sensitivity("y ~ w", DATA, "w", sensitivity=[0.9], errors={"w": GIVEN})
    with pytest.raises(InputError, match="can't have a prior of its own"):
        build("y ~ b", DATA, errors={"b": LEARNT}, priors={"rate(b: low -> mid)": stats.beta(1, 9)})
