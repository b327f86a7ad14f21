"""What follows a clustered fit, against dense normal algebra, the reference and refits."""

import pickle
from itertools import islice

import numpy as np
import pytest
from clustered_models import DESIGNS, clustered
from models import FAMILIES
from scipy import integrate, special, stats
from short_fits import each_draw, short_fit

import fastme
from fastme import InputError, Known, reference, simulate
from fastme.model.new_rows import read_new_rows

pytestmark = pytest.mark.filterwarnings("ignore::fastme.DataWarning")
DATA = clustered("exact", "gaussian")["data"].assign(s=lambda frame: frame["s1"])
ERROR = 0.5


class Subject:
    """The joint normal of (intercept, slope, s) and of what is seen, for one draw."""

    formula = "y ~ s * year + (1 + year | id)"

    def __init__(self, v, rows):
        sds = np.array([v["sd(Intercept | id)"], v["sd(year | id)"], v["sd(s)"]])
        prior, centre = np.diag(sds**2), np.array([0, 0, v["s ~ Intercept"]])
        prior[0, 1] = prior[1, 0] = v["corr(Intercept, year | id)"] * sds[0] * sds[1]
        self.v, self.mean, self.covariance = v, centre, prior
        if len(rows):
            self._see(np.array([[0, 0, 1.0]]), rows["s"].to_numpy()[:1], ERROR)

    def eta(self, year):
        v = self.v
        loadings = np.column_stack([1 + 0 * year, year, v["s"] + v["s:year"] * year])
        return v["Intercept"] + v["year"] * year, loadings

    def given(self, rows):
        level, loadings = self.eta(rows["year"].to_numpy())
        return self._see(loadings, rows["y"].to_numpy() - level, self.v["sigma"])

    def _see(self, loadings, seen, sd):
        across = loadings @ self.covariance
        among = across @ loadings.T + sd**2 * np.eye(len(seen))
        gain = np.linalg.solve(among, across).T
        self.mean = self.mean + gain @ (seen - loadings @ self.mean)
        self.covariance = self.covariance - gain @ across
        return self


@pytest.fixture(scope="module")
def visits():
    errors = {"s": Known(sd=ERROR, subject="id")}
    return short_fit(formula=Subject.formula, data=DATA, errors=errors, robust=False, draws=400)


@pytest.fixture(scope="module")
def subjects(visits):
    """By id: each draw's (intercept, slope, s) means, and covariances."""
    found = {}
    for name, rows in DATA.groupby("id"):
        each = [Subject(v, rows).given(rows) for v in each_draw(visits)]
        found[name] = np.array([s.mean for s in each]), np.array([s.covariance for s in each])
    return found


def moments(means, covariances, k):
    return means[:, k].mean(), np.sqrt(means[:, k].var() + covariances[:, k, k].mean())


def test_cluster_effects_at_the_users_origin(visits, subjects):
    found = visits.cluster_effects("id")
    assert list(found) == ["Intercept_mean", "Intercept_sd", "year_mean", "year_sd"]
    wanted = [[*moments(*subjects[name], 0), *moments(*subjects[name], 1)] for name in found.index]
    np.testing.assert_allclose(found, wanted, rtol=1e-4)


def test_a_subject_has_one_true_value(visits, subjects):
    """Effects are drawn: 4 Monte Carlo errors over 400 draws are 0.2 sd, and 14% of it."""
    found = visits.true_values().groupby(DATA["id"])
    assert found.std().max().max() < 1e-9
    for name, (mean, sd) in found.first().iterrows():
        wanted = moments(*subjects[name], 2)
        assert abs(mean - wanted[0]) < 0.2 * wanted[1]
        assert sd == pytest.approx(wanted[1], rel=0.14)


def test_a_known_subject_needs_no_readings(visits, subjects):
    found = visits.predict({"id": [7, 3], "year": 2012.0}, given="measured", clusters="known")
    for name, (_, row) in zip([7, 3], found.iterrows(), strict=True):
        centres, variances = [], []
        for v, mean, covariance in zip(each_draw(visits), *subjects[name], strict=True):
            level, (loading,) = Subject(v, []).eta(np.array([2012.0]))
            centres.append(level[0] + loading @ mean)
            variances.append(loading @ covariance @ loading)
        sd = np.sqrt(np.var(centres) + np.mean(variances))
        assert abs(row["mean"] - np.mean(centres)) < 0.2 * sd
        assert row["sd"] == pytest.approx(sd, rel=0.14)


@pytest.mark.parametrize("given", ["true", "measured"])
def test_a_new_subjects_effects_are_averaged_over(visits, given):
    new = DATA[:1].assign(year=2012.0, s=3.0, id=99)
    rows = read_new_rows(visits._view.dataset, new, given, clusters="new")
    (block,), outcome = visits._view.posterior().predicted(rows), visits._view.dataset.y
    for j, v in enumerate(each_draw(visits)):
        subject = Subject(v, new)
        if given == "true":
            subject.mean[2], subject.covariance[2, 2] = 3.0, 0.0
        level, (loading,) = subject.eta(np.array([2012.0]))
        mu, s2 = block.eta.mu[0, 0, j], block.eta.s2[0, 0, j]
        assert outcome.centre + outcome.scale * mu == pytest.approx(
            level[0] + loading @ subject.mean
        )
        assert outcome.scale**2 * s2 == pytest.approx(
            loading @ subject.covariance @ loading, rel=1e-5
        )


def test_a_known_logistic_cluster_has_its_skewed_posterior():
    """Against quadrature. The tolerance is 4 Monte Carlo errors of one effect at each draw."""
    data = simulate.clusters(40, size=4, family="logistic", cluster_sd=3, seed=1).data
    fit = fastme.fit("y ~ z + (1 | site)", data, family="logistic", robust=False, draws=500, seed=1)
    site = data.groupby("site")["y"].sum().idxmin()
    rows, u = data[data["site"] == site], np.linspace(-8, 8, 201)[:, None]
    b, slope, sd = (draws.ravel() for draws in fit.draws.values())
    logs = sum(
        special.log_expit((2 * y - 1) * (b + slope * z + sd * u))
        for y, z in rows[["y", "z"]].values
    )
    weights = special.softmax(logs - u**2 / 2, axis=0)
    wanted = (weights * special.expit(b + sd * u)).sum(axis=0).mean()
    found = fit.predict({"site": site, "z": 0.0}, clusters="known").iloc[0]
    assert abs(found["mean"] - wanted) < 4 * found["sd"] / np.sqrt(len(b))
    averaged = integrate.trapezoid(stats.norm.pdf(u) * special.expit(b + sd * u), u, axis=0).mean()
    assert fit.predict({"z": 0.0})["mean"][0] == pytest.approx(averaged, abs=1e-3)


def test_another_factors_effects_count_in_a_prediction():
    arguments = clustered("crossed", "gaussian")
    fit = short_fit(**arguments, draws=50)
    new = {"x": 0.0, "z": 0.0, "id": 0, "rater": [0, 2]}
    found = fit.predict(new, given="true", clusters="known")["mean"]
    effects = fit.cluster_effects("rater")["Intercept_mean"]
    assert found[1] - found[0] == pytest.approx(effects[2] - effects[0])
    rows = read_new_rows(fit._view.dataset, {"x": 0.0, "z": 0.0}, "true")
    (block,) = fit._view.posterior().predicted(rows)
    wanted = sum(fit.draws[f"sd(Intercept | {name})"][0] ** 2 for name in ("id", "rater"))
    np.testing.assert_allclose(block.eta.s2[0, 0] * fit._view.dataset.y.scale**2, wanted)


def test_simulated_outcomes_of_a_new_cluster_share_its_effect():
    study = simulate.clusters(60, cluster_sd=2, seed=1)
    fit = fastme.fit("y ~ 1 + (1 | site)", study.data, seed=1)
    outcomes = fit.posterior_predictive({"site": [-1, -1, -2]}, clusters="new", draws=4000, seed=1)
    between, within = (np.mean(fit.draws[n] ** 2) for n in ("sd(Intercept | site)", "sigma"))
    shared, found = fit.draws["Intercept"].var(), np.corrcoef(outcomes.T)
    whole = shared + between + within
    assert found[0, 1] == pytest.approx((shared + between) / whole, abs=4 / np.sqrt(4000))
    assert found[0, 2] == pytest.approx(shared / whole, abs=4 / np.sqrt(4000))


@pytest.mark.parametrize("family", ["gaussian", "logistic", "poisson", "weibull"])
def test_a_row_is_predicted_from_the_rest_of_its_cluster(family):
    """That is the reference's likelihood of the cluster, over the same without the row."""
    arguments = clustered("exact", family) | {"robust": False}
    fit, data = short_fit(**arguments, draws=2), arguments["data"]
    found = np.empty((len(data), 2))
    for block in fit._view.exact_posterior().observed():
        found[block.rows] = block.log_likelihood
    whole = reference.Likelihood(**arguments)
    for row in (0, 5, 11):
        rest = reference.Likelihood(**arguments | {"data": data.drop(data.index[row])})
        np.testing.assert_allclose(
            found[row], [whole(v) - rest(v) for v in each_draw(fit)], atol=0.005
        )


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
def test_leaving_out_clusters_matches_refits(family):
    """Within 4 Monte Carlo errors, and 0.02 for the subject's reading, which a refit lacks too."""
    study = simulate.longitudinal(25, visits=4, family=family, readings=1, seed=1)
    data, model = study.data, {"family": study.family, "errors": study.errors, "robust": False}
    found = fastme.fit(study.formula, data, **model, seed=1).loo(by="id", draws=8000)
    assert "25 levels of id" in str(found)
    likelihood = reference.Likelihood(study.formula, data, **model)
    for name in found.pointwise["pareto_k"].sort_values().index[[5, 15]]:
        refit = fastme.fit(study.formula, data[data["id"] != name], **model, seed=2)
        row, draws = data[data["id"] == name].iloc[0], islice(each_draw(refit), 0, None, 50)
        logs = np.array([likelihood.rows(v)[name] - log_reading(v, row) for v in draws])
        weights = np.exp(logs - logs.max())
        error = weights.std() / weights.mean() / np.sqrt(len(logs))
        wanted = special.logsumexp(logs) - np.log(len(logs))
        assert found.pointwise["elpd"][name] == pytest.approx(wanted, abs=0.02 + 4 * error)


def log_reading(v, row):
    mean = v["x ~ Intercept"] + v["x ~ z"] * row["z"]
    return stats.norm.logpdf(row["x"], mean, np.hypot(v["sd(x)"], row["x_err"]))


@pytest.mark.parametrize(
    ("design", "family"),
    [
        (design, list(FAMILIES)[i % len(FAMILIES)])
        for i, design in enumerate(name for name in DESIGNS if name != "three_columns")
    ],
)
def test_new_rows_are_read_as_the_fitted_ones_were(design, family):
    arguments = clustered(design, family)
    fit, data = pickle.loads(pickle.dumps(short_fit(**arguments, draws=8))), arguments["data"]
    assert f"{len(data)} used, from 12" in str(fit)
    for clusters in ("known", "new"):
        fitted = fit.predict(clusters=clusters)
        again = fit.predict(data, given="measured", clusters=clusters)
        assert np.isfinite(fitted["mean"]).all()
        np.testing.assert_allclose(again["mean"], fitted["mean"], rtol=1e-6)


def test_cluster_means_follow_new_rows():
    arguments = clustered("both", "gaussian", sizes=[3] * 40)
    fit, data = short_fit(**arguments), arguments["data"]
    assert {"x ~ mean(z | id)", "s ~ mean(z | id)", "x ~ z"} <= {
        *fit.draws
    } and "s ~ z" not in fit.draws
    one = fit.predict(data[:1], given="measured", clusters="known")
    assert one["mean"].iloc[0] == pytest.approx(fit.predict()["mean"].iloc[0])
    whole = data[data["id"] == 3]
    found = fit.predict(whole, given="measured", clusters="new")["mean"]
    np.testing.assert_allclose(found, fit.predict(clusters="new")["mean"][whole.index])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.predict(DATA, given="true"), "say which is meant: clusters="),
        (lambda fit: fit.predict(DATA, given="true", clusters="old"), "can't be 'old'"),
        (
            lambda fit: fit.predict(DATA.assign(id=40), given="true", clusters="known"),
            "has not seen",
        ),
        (
            lambda fit: fit.predict(DATA.drop(columns="id"), given="true", clusters="known"),
            "no column",
        ),
        (lambda fit: fit.cluster_effects("site"), "no clusters named 'site'"),
        (lambda fit: fit.loo(by="site"), "no clusters named 'site'"),
        (lambda _: short_fit(formula="y ~ z", data=DATA).cluster_effects(), "no random effects"),
        (
            lambda _: short_fit(formula="y ~ z", data=DATA).predict(clusters="new"),
            "Leave clusters=",
        ),
        (lambda _: short_fit(formula="y ~ z", data=DATA, draws=200).loo(by="id"), "no clusters"),
        (
            lambda _: short_fit(formula="y ~ (1 | site/id)", data=DATA, draws=200).loo(by="site"),
            "Use by='site:id'",
        ),
    ],
)
def test_refusals(visits, call, words):
    with pytest.raises(InputError, match=words):
        call(visits)
