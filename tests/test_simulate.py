"""The generators make what they say, and the second paper's protocol runs on them."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import stats

import fastme
from fastme import diagnostics, simulate

FAMILIES = ["gaussian", "logistic", "poisson", "negative_binomial", "weibull", "cox"]
GENERATORS = [
    simulate.reliability_ratio,
    simulate.contaminated,
    simulate.replicates,
    simulate.error_bars,
    simulate.curve,
    simulate.detection_limit,
    simulate.proportional,
    simulate.misclassified,
]
CLUSTERED = [(simulate.clusters, "site"), (simulate.longitudinal, "id")]


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) < 4 * stats.sem(values)


def assert_recovered(sample, names):
    fit = sample.fit(draws=1000, chains=2, seed=1)
    for name in names:
        assert abs(fit.draws[name].mean() - sample.truth[name]) < 4 * fit.draws[name].std(), name


@pytest.mark.parametrize("generator", GENERATORS)
def test_seeded(generator):
    first, again, other = (generator(20, seed=seed).data for seed in (1, 1, 2))
    assert len(first) == 20
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize(("reliability", "variance", "sigma"), [(0.5, 2, 1.732), (0.8, 5, 2.05)])
def test_the_first_papers_design(reliability, variance, sigma):
    sample = simulate.reliability_ratio(50_000, reliability=reliability, seed=1)
    x, y = sample.data["x"], sample.data["y"]
    assert sample.truth["sigma"] == pytest.approx(sigma, abs=0.001)
    assert_mean(x**2, variance)
    assert_mean((y - 2 * reliability * x) ** 2, sigma**2)
    assert_recovered(sample, ["Intercept", "x"])


def test_contaminated_errors():
    d = 0.6
    sample = simulate.contaminated(100_000, d, seed=1)
    data, true = sample.data, sample.true_values
    u1, u2 = data["x1"] - true["x1"], data["x2"] - true["x2"]
    a, b = u1, (4 * u1 - u2) / 2  # undoing the collinearity
    variance = d**2 / np.sqrt(1 - 0.7**2)  # so that Sigma's determinant is 1
    for product, expected in [(a * a, variance), (b * b, variance), (a * b, 0.7 * variance)]:
        assert_mean(product, expected)
    assert_mean(a**4, 9 * variance**2)  # three times a normal's

    z1, z2 = u1 / data["x1_err"], u2 / data["x2_err"]
    assert stats.kstest(z2, "norm").pvalue > 0.001
    assert_mean(z1 * z2, data["error_corr"][0])
    assert_mean((data["x2_second"] - true["x2"]) ** 2, 0.25)
    assert sample.correlation == pytest.approx(true["x1"].corr(data["x2"]), abs=4 / np.sqrt(1e5))


def test_no_contamination_is_the_same_sample_without_its_error():
    exact, noisy = simulate.contaminated(d=0, seed=1), simulate.contaminated(d=1, seed=1)
    assert exact.data[["x1", "x2"]].equals(noisy.true_values)
    assert exact.data["y"].equals(noisy.data["y"])


@pytest.mark.parametrize("d", [0, 0.5, 1])
def test_the_corrected_fit_recovers_the_second_papers_truth(d):
    sample = simulate.contaminated(d=d, seed=1)
    assert_recovered(sample, sample.truth)


def test_the_second_papers_protocol_is_as_efficient_as_its_table_2():
    efficiencies = []
    for d in np.linspace(0, 1, 11):
        sample = simulate.contaminated(d=d, seed=1)
        priors = dict.fromkeys(sample.truth, stats.norm(0, 10))
        protocol = {"sampler": "random_walk", "warmup": 5000, "draws": 20_000, "chains": 1}
        fit = sample.fit(errors=None, priors=priors, seed=1, **protocol)
        efficiencies.append([diagnostics.efficiency(fit.draws[name]) for name in ("x1", "x2")])
    assert (np.median(efficiencies, axis=0) > 0.054).all()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("generator", [simulate.replicates, simulate.error_bars])
def test_every_family_is_recovered(generator, family):
    sample = generator(600, family=family, seed=1)
    assert_recovered(sample, sample.truth)


def test_trials_and_outcome_errors_are_recovered():
    for options in ({"family": "logistic", "trials": 8}, {"outcome_error": 1.5}):
        sample = simulate.error_bars(seed=1, **options)
        assert_recovered(sample, sample.truth)


def test_reliability_missing_readings_and_censoring():
    options = {"n": 50_000, "family": "weibull", "reliability": 0.8, "censored": 0.4, "seed": 1}
    cohort = simulate.replicates(readings=3, repeated=0.1, **options)
    assert cohort.data[["w1", "w2", "w3"]].count().tolist() == [50_000, 5000, 5000]
    assert cohort.data["event"].sum() == 30_000
    for sample, column in [(cohort, "w1"), (simulate.error_bars(**options), "x")]:
        assert_mean(sample.true_values["x"] ** 2, 1)
        assert_mean((sample.data[column] - sample.true_values["x"]) ** 2, 0.25)


@pytest.mark.parametrize(
    ("shape", "heights"),
    [("line", [-2, 0, 3]), ("u", [5**0.5 - 1, 0, 10**0.5 - 1]), ("threshold", [0, 0, 3])],
)
def test_the_outcome_follows_the_true_curve(shape, heights):
    sample = pickle.loads(pickle.dumps(simulate.curve(20_000, shape=shape, slope=0.5, seed=1)))
    np.testing.assert_allclose(sample.true_curve([-2, 0, 3]), 0.5 * np.array(heights))
    assert (sample.formula, sample.truth) == ("y ~ ns(x, df=4) + z", {"z": 0.5, "sigma": 1})
    noise = sample.data["y"] - 1 - sample.true_curve(sample.true_values["x"]) - sample.data["z"] / 2
    assert_mean(noise, 0)
    assert_mean(noise**2, 1)


def test_a_skewed_x_keeps_its_other_moments():
    sample = simulate.curve(100_000, family="cox", skewed=True, seed=1)
    x = sample.true_values["x"]
    for values, expected in [(x, 0), (x**2, 1), (x**3, 0.91**1.5), (x * sample.data["z"], 0.3)]:
        assert_mean(values, expected)


def test_lopsided_bars_are_a_split_normal_in_the_true_value():
    sample = simulate.error_bars(50_000, lopsided=3, reliability=0.8, outcome_error=1, seed=1)
    data, x = sample.data, sample.true_values["x"]
    error = x - data["x"]
    assert_mean(error > 0, 0.75)
    for scaled in ((error / data["x_plus"])[error > 0], (-error / data["x_minus"])[error < 0]):
        assert stats.kstest(scaled, "halfnorm").pvalue > 0.001
    means = {v: np.sqrt(2 / np.pi) * (data[f"{v}_plus"] - data[f"{v}_minus"]) for v in "xy"}
    assert_mean((error - means["x"]) ** 2, 0.25)
    assert_mean(data["y"] + means["y"] - 0.8 * x - 0.5 * data["z"], 1)


def test_a_detection_limit():
    sample = simulate.detection_limit(1000, reliability=1, below=0.3, seed=1)
    data, x = sample.data, sample.true_values["x"]
    limit = data["x"].min()
    assert data["x_below"].sum() == 300
    np.testing.assert_array_equal(data["x_below"], x < limit)
    np.testing.assert_array_equal(data["x"], np.maximum(x, limit))


@pytest.mark.parametrize("log", [False, True])
def test_a_proportional_error(log):
    sample = simulate.proportional(20_000, cv=0.3, log=log, seed=1)
    ratio = sample.data["x"] / sample.true_values["x"]
    assert stats.kstest(np.log(ratio) if log else ratio - 1, stats.norm(0, 0.3).cdf).pvalue > 0.001


def test_records_follow_the_rows_of_the_rates():
    rates = [[0.7, 0.2, 0.1, 0], [0.1, 0.8, 0.1, 0], [0, 0.3, 0.6, 0.1], [0, 0, 0.1, 0.9]]
    sample = simulate.misclassified(20_000, rates=rates, seed=1)
    data, x = sample.data, sample.true_values["x"]
    for (truth, record), rate in np.ndenumerate(rates):
        found = data["x"][x == truth] == record
        assert abs(found.mean() - rate) <= 4 * np.sqrt(rate * (1 - rate) / len(found))
    assert_mean((data["y"] - 0.5 * data["z"])[x == 3], 1 + sample.truth["C(x)[T.3]"])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("generator", "factor"), CLUSTERED)
def test_clustered_samples_are_seeded_in_every_family(generator, factor, family):
    first, again, other = (generator(7, family=family, seed=seed) for seed in (1, 1, 2))
    assert first.data.equals(again.data)
    assert not first.data.equals(other.data)
    assert first.data[factor].nunique() == 7
    assert len(first.true_values) == len(first.data)
    assert first.formula.endswith(f" + (1 | {factor})")
    assert first.truth[f"sd(Intercept | {factor})"] == 1


def left_over(sample):
    """What the random effects and the noise add to a Gaussian outcome."""
    data, x, truth = sample.data, sample.true_values["x"], sample.truth
    time = data.get("time", 0)
    terms = {"Intercept": 1, "x": x, "z": data["z"], "time": time, "x:time": x * time}
    return data["y"] - sum(truth.get(name, 0) * column for name, column in terms.items())


def by_place(values, size):
    """Each cluster's first row, then its second, and so on. The clusters are independent."""
    return np.reshape(np.asarray(values), (-1, size)).T


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("cluster_sd", [0, 1.5])
def test_the_moments_of_sites(cluster_sd, skewed):
    options = {"shared": 0.7, "reliability": 0.8, "cluster_sd": cluster_sd, "skewed": skewed}
    sample = simulate.clusters(50_000, size=3, seed=1, **options)
    data = sample.data
    x, z, w, rest, site = (
        by_place(values, 3)
        for values in (
            sample.true_values["x"],
            data["z"],
            data["x"],
            left_over(sample),
            data["site"],
        )
    )
    assert (site == np.arange(50_000)).all()
    assert sample.errors["x"].sd == pytest.approx(0.5)
    for values, expected in [
        (x[0] ** 2, 1),
        (x[0] * z[0], 0.3),
        (x[0] * x[1], 0.91 * 0.7),
        (x.prod(axis=0), skewed * (0.91 * 0.7) ** 1.5),
        ((w - x)[0] ** 2, 0.25),
        ((w - x)[0] * (w - x)[1], 0),
        (rest[0], 0),
        (rest[0] ** 2, cluster_sd**2 + 1),
        (rest[0] * rest[1], cluster_sd**2),
        (rest.prod(axis=0), skewed * cluster_sd**3),
        (rest[0] * x[1], 0),
    ]:
        assert_mean(values, expected)


def test_a_sites_effect_is_on_the_scale_of_the_link():
    sample = simulate.clusters(50_000, size=2, family="poisson", slope=0, cluster_sd=0.5, seed=1)
    y, mean = by_place(sample.data["y"], 2), np.exp(0.5 + 0.5**2 / 2 + 0.5**2 / 2)
    assert_mean(y[0], mean)
    assert_mean(y[0] * y[1], mean**2 * np.exp(0.5**2))


@pytest.mark.parametrize("time_sd", [0, 0.8])
def test_the_moments_of_visits(time_sd):
    options = {"cluster_sd": 1.5, "time_sd": time_sd, "interaction": -0.4}
    sample = simulate.longitudinal(50_000, visits=3, seed=1, **options)
    times, rest = np.array([0, 0.5, 1]), by_place(left_over(sample), 3)
    assert (times == by_place(sample.data["time"], 3).T).all()
    assert sample.formula == f"y ~ x * time + z + ({'1 + time' if time_sd else '1'} | id)"
    assert sample.truth.get("sd(time | id)", 0) == time_sd
    together = sample.truth.get("corr(Intercept, time | id)", 0) * 1.5 * time_sd
    for i, s in enumerate(times):
        assert_mean(rest[i], 0)
        assert_mean(rest[i] * by_place(sample.true_values["x"], 3)[0], 0)
        for j, t in enumerate(times[: i + 1]):
            expected = 1.5**2 + (s + t) * together + s * t * time_sd**2 + (i == j)
            assert_mean(rest[i] * rest[j], expected)


@pytest.mark.parametrize(("readings", "columns"), [(1, ["x"]), (3, ["w1", "w2", "w3"])])
def test_a_baseline_is_read_for_each_subject(readings, columns):
    sample = simulate.longitudinal(20_000, visits=2, readings=readings, reliability=0.8, seed=1)
    data = sample.data.assign(true=sample.true_values["x"])
    assert sample.errors["x"].subject == "id"
    assert (data.drop(columns=["y", "time"]).groupby("id").nunique() == 1).all(axis=None)
    first = data[data["time"] == 0]
    assert_mean(first["true"] ** 2, 1)
    assert_mean(first["true"] * first["z"], 0.3)
    errors = first[columns].sub(first["true"], axis=0)
    for name in columns:
        assert_mean(errors[name] ** 2, 0.25)
    assert_mean(errors.mean(axis=1) ** 2, 0.25 / readings)
    if readings == 1:
        assert stats.kstest(errors["x"] / first["x_err"], "norm").pvalue > 0.001


@pytest.mark.filterwarnings("ignore::fastme.ConvergenceWarning")
def test_a_study_scores_a_misclassified_factor():
    fitters = {"corrected": lambda sample, seed: sample.fit(draws=200, chains=2, seed=seed)}
    table = fastme.study(partial(simulate.misclassified, 400), fitters, repeats=4, seed=1)
    assert table["parameter"].tolist() == ["Intercept", "C(x)[T.1]", "C(x)[T.2]", "z", "sigma"]
    assert (table["bias"].abs() < 4 * table["width"] / 3.92 / np.sqrt(4)).all()


@pytest.mark.parametrize(
    ("generator", "options", "message"),
    [
        (simulate.contaminated, {"n": 0}, "n must be"),
        (simulate.contaminated, {"n": 10**12}, "the limit is"),
        (simulate.contaminated, {"d": -1}, "d must be"),
        (simulate.contaminated, {"error_correlation": 1}, "between -1 and 1"),
        (simulate.reliability_ratio, {"reliability": 1}, "between 0 and 1"),
        (simulate.replicates, {"family": "poison"}, "Did you mean 'poisson'"),
        (simulate.replicates, {"trials": 5}, "logistic"),
        (simulate.replicates, {"readings": 1}, "at least 2"),
        (simulate.replicates, {"family": "poisson", "slope": 100}, "smaller"),
        (simulate.error_bars, {"family": "cox", "censored": 1}, "censored"),
        (simulate.error_bars, {"family": "cox", "outcome_error": 1}, "Gaussian"),
        (simulate.error_bars, {"lopsided": 0}, "lopsided must be"),
        (simulate.curve, {"shape": "treshold"}, "Did you mean 'threshold'"),
        (simulate.curve, {"skewed": "yes"}, "True or False"),
        (simulate.detection_limit, {"below": 1}, "below must be"),
        (simulate.proportional, {"cv": 20}, "log=True"),
        (simulate.misclassified, {"rates": [[0.9, 0.2], [0.1, 0.8]]}, "sum to 1"),
        (simulate.clusters, {"size": 0}, "size must be"),
        (simulate.clusters, {"n": 10**6, "size": 10**6}, "the limit is"),
        (simulate.clusters, {"shared": 1}, "shared must be"),
        (simulate.clusters, {"cluster_sd": -1}, "cluster_sd must be"),
        (simulate.clusters, {"family": "poisson", "cluster_sd": 100}, "other effects"),
        (simulate.longitudinal, {"visits": 1}, "at least 2"),
        (simulate.longitudinal, {"readings": 0}, "at least 1"),
        (simulate.longitudinal, {"n": 10**4, "visits": 10**4, "readings": 50}, "the limit is"),
        (simulate.longitudinal, {"time_sd": -1}, "time_sd must be"),
    ],
)
def test_bad_input(generator, options, message):
    with pytest.raises(fastme.InputError, match=message):
        generator(**options)
