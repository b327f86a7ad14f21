"""Public data sets, against published results. The tests skip if they aren't there."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastme
from fastme import Gaussian, Known, Misclassified, Replicates, Validation

FOLDER = Path(__file__).parents[3] / "shared" / "data"
SDS = 0.3  # how far a posterior mean may be from the published one, in posterior sds

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the public data sets aren't here")


def read(name):
    return pd.read_csv(FOLDER / f"{name}.csv")


@pytest.fixture(params=[False, True], ids=["as stated", "by default"])
def fit_with(request):
    """The published results are of the models as stated. The default keeps those that use this."""
    return partial(fastme.fit, robust=request.param)


def assert_near(fit, published, sds=SDS):
    for name, value in published.items():
        draws = fit.draws[name]
        assert abs(draws.mean() - value) < sds * draws.std(), name


def test_framingham_with_two_readings(fit_with):
    errors = {"sbp": Replicates("sbp1", "sbp2")}
    fit = fit_with(
        "disease ~ sbp + smoking", read("framingham_641"), family="logistic", errors=errors, seed=1
    )
    assert_near(fit, {"Intercept": -2.362, "sbp": 1.897, "smoking": 0.399})
    assert fit.summary().loc["sbp", "naive"] == pytest.approx(1.669, abs=0.02)


def test_framingham_with_a_known_variance(fit_with):
    data, errors = read("framingham_1615_refitme"), {"w1": Known(var=0.006295)}
    fit = fit_with("Y ~ w1 + z1 + z2 + z3", data, family="logistic", errors=errors, seed=1)
    assert_near(fit, {"w1": 1.955})
    assert fit.summary().loc["w1", "naive"] == pytest.approx(1.707, abs=0.02)


def test_framinghams_four_readings_come_from_two_visits():
    errors = {"sbp": Replicates("SBP21", "SBP22", "SBP31", "SBP32")}
    study = {"data": read("framingham_1615"), "family": "logistic", "seed": 1}
    call = "Replicates(('SBP21', 'SBP22'), ('SBP31', 'SBP32'))"
    with pytest.raises(fastme.InputError, match=re.escape(call)):
        fastme.fit("FIRSTCHD ~ sbp + AGE", errors=errors, **study)
    by_visit = fastme.fit("FIRSTCHD ~ sbp + AGE", errors={"sbp": eval(call)}, **study)
    for visit in "23":
        study["data"][visit] = study["data"][[f"SBP{visit}1", f"SBP{visit}2"]].mean(axis=1)
    averaged = fastme.fit("FIRSTCHD ~ sbp + AGE", errors={"sbp": Replicates("2", "3")}, **study)
    assert_near(by_visit, {"sbp": averaged.draws["sbp"].mean()})


def test_wells(fit_with):
    fit = fit_with("switch ~ I(dist/100) + arsenic", read("wells"), family="logistic", seed=1)
    assert_near(fit, {"Intercept": 0.002, "I(dist / 100)": -0.896, "arsenic": 0.462})


def test_tully_fisher(fit_with):
    errors = {"logv": Known(sd="logv_err"), "M_K": Known(sd="M_K_err")}
    assert_near(
        fit_with("M_K ~ logv", read("hyperfit_tfr"), errors=errors, seed=1), {"logv": -9.447}
    )


def test_visceral_fat():
    fit = fastme.fit(
        "ir_ln ~ vat + sex + age + tbf",
        read("mecor_vat"),
        errors={"vat": Validation("wc")},
        robust=False,
        seed=1,
    )
    assert_near(fit, {"vat": 0.1957})
    assert fit.summary().loc["vat", "naive"] == pytest.approx(0.097, abs=0.001)


@pytest.mark.parametrize(("sigma", "slope"), [(0, 0.973), (None, 0.895)])
def test_arsenate(sigma, slope):
    errors = {"aas": Known(sd="se.aas"), "aes": Known(sd="se.aes")}
    fit = fastme.fit(
        "aes ~ aas", read("arsenate"), family=Gaussian(sigma), errors=errors, robust=False, seed=1
    )
    assert_near(fit, {"aas": slope})


def test_cervical_cancer(fit_with):
    errors = {"x": Misclassified(proxy="w", differential=True)}
    assert_near(
        fit_with("d ~ x", read("bugs_cervix"), family="logistic", errors=errors, seed=1),
        {"x": 0.6156},
    )


@pytest.mark.filterwarnings("ignore:The validated rows contradict")
@pytest.mark.parametrize("differential", [False, True])
def test_wilms_two_phase(differential):
    data = read("wilms_twophase")
    data["histol"] = data["histol"].where(data["in_phase2"] == 1)
    errors = {"histol": Misclassified(proxy="instit", differential=differential)}
    fit = fastme.fit("rel ~ histol", data, family="logistic", errors=errors, seed=1)
    assert_near(fit, {"histol": np.log(6.16)}, sds=2)


def test_nhanes_survival(fit_with):
    fit = fit_with(
        "t ~ sbp + age + smoke + sex + diabetes",
        read("nhanes3_3433"),
        family=fastme.Weibull("d"),
        errors={"sbp": Replicates("sbp1", "sbp2")},
        exposure_shape="normal",  # as published; the default finds it skewed
        seed=1,
    )
    assert_near(
        fit, {"sbp": 0.1130, "age": 0.9055, "smoke": 0.2701, "sex": 0.4455, "diabetes": 0.5920}
    )


def test_roaches():
    data = read("roaches").assign(log_days=lambda d: np.log(d["exposure2"]))
    formula = "y ~ I(roach1/100) + treatment + senior"
    with pytest.warns(fastme.DataWarning, match="overdispersed.*NegativeBinomial"):
        fit = fastme.fit(formula, data, family="poisson", offset="log_days", robust=False, seed=1)
    assert_near(
        fit, {"Intercept": 3.09, "I(roach1 / 100)": 0.70, "treatment": -0.52, "senior": -0.38}
    )


def test_roaches_by_default_keep_their_estimates_and_get_at_least_the_sandwichs_errors():
    glm = pytest.importorskip("statsmodels.formula.api").poisson
    data = read("roaches").assign(log_days=lambda d: np.log(d["exposure2"]))
    formula = "y ~ roach1 + treatment + senior"
    theirs = glm(formula, data, offset=data["log_days"]).fit(cov_type="HC0", disp=False)
    fit = fastme.fit(formula, data, family="poisson", offset="log_days", seed=1)
    assert_near(fit, theirs.params.to_dict())
    for name, error in theirs.bse.items():
        assert 0.8 < fit.draws[name].std() / error < 1.3
    assert "times as much as Poisson counts" in " ".join(fit.info["allowed_for"])


def test_pearsons_points_with_yorks_weights():
    data = read("pearson_york")
    errors = {"x": Known(sd="x_err"), "y": Known(sd="y_err")}
    fit = fastme.fit("y ~ x", data, family=Gaussian(sigma=0), errors=errors, seed=1)
    assert fit.info["mswd"] == pytest.approx(1.483, abs=0.001)
    assert fit.info["widened"] == 1
    assert "MSWD" in str(fit)


@pytest.mark.parametrize(
    ("name", "formula", "family", "efron"),
    [
        (
            "ovarian",
            "futime ~ age + rx",
            fastme.Cox("fustat"),
            {"age": (0.1473, 0.0462), "rx": (-0.804, 0.632)},
        ),
        (
            "flchain_small",
            "exit ~ kappa + male",
            fastme.Cox("death", "entry"),
            {"kappa": (0.095, 0.284), "male": (0.368, 0.389)},
        ),
    ],
)
def test_cox_with_few_events(name, formula, family, efron):
    draws = fastme.fit(formula, read(name), family=family, seed=1).draws
    for term, (estimate, error) in efron.items():
        assert abs(draws[term].mean() - estimate) < 0.35 * error
        assert draws[term].std() == pytest.approx(error, rel=0.15)


def test_a_text_outcome():
    assert "The event is type = Yes" in str(
        fastme.fit("type ~ glu + bmi", read("pima_tr"), family="logistic", seed=1)
    )


@pytest.mark.parametrize(
    ("name", "formula", "errors", "family"),
    [
        ("hogg2010", "y ~ x", {("x", "y"): Known(sd=("x_err", "y_err"), corr="corxy")}, Gaussian()),
        (
            "hyperfit_mjb",
            "`B/T` ~ logM + logj",
            {
                ("logM", "logj"): Known(sd=("logM_err", "logj_err"), corr="corMJ"),
                "B/T": Known(sd="B/T_err"),
            },
            Gaussian(),
        ),
        (
            "hyperfit_mjb",
            "logj ~ logM + `B/T`",
            {
                ("logM", "logj"): Known(sd=("logM_err", "logj_err"), corr="corMJ"),
                "B/T": Known(sd="B/T_err"),
            },
            Gaussian(),
        ),
        (
            "msigma_harris46",
            "obsy ~ obsx",
            {"obsx": Known(sd="errx"), "obsy": Known(sd="erry")},
            Gaussian(),
        ),
        (
            "msigma_upper_limits",
            "MBH ~ I(SIG - 2.3)",
            {"SIG": Known(sd="DSIG"), "MBH": Known(sd="DMBH")},
            Gaussian(less_than="UPPERLIMIT"),
        ),
        (
            "waffle_divorce",
            "Divorce ~ Marriage + MedianAgeMarriage",
            {"Marriage": Known(sd="Marriage SE"), "Divorce": Known(sd="Divorce SE")},
            Gaussian(),
        ),
    ],
)
def test_error_bars_fit_without_a_warning(name, formula, errors, family):
    fit = fastme.fit(formula, read(name), family=family, errors=errors, seed=1)
    assert fit.info["warnings"] == []
    assert "intrinsic scatter" in str(fit)
    if family.less_than:
        assert "49 of 244 are below the value given" in str(fit)


def curved_case(name):
    """The formula, the errors and any family; and NumPyro's means, with a latent a row."""
    data = read(name)
    if name == "framingham_1615":
        for visit in "23":
            data[f"t{visit}"] = np.log((data[f"SBP{visit}1"] + data[f"SBP{visit}2"]) / 2 - 50)
        formula = "FIRSTCHD ~ I(t - 4.4) + I((t - 4.4)**2) + AGE + SMOKE + CHOLEST3"
        model = {"errors": {"t": Replicates("t2", "t3", shift=False)}, "family": "logistic"}
        return formula, data, model, {"I(t - 4.4)": 2.81, "I((t - 4.4) ** 2)": -3.31}
    if name == "bcr_trial":
        arm = "status[T.treatment]"
        found = {"w": 0.965, "I(w ** 2)": -0.272, arm: 0.92}
        found |= {f"w:{arm}": 0.198, f"I(w ** 2):{arm}": -0.26}
        return "y ~ (w + I(w**2)) * status", data, {"errors": {"w": Known(var=0.35)}}, found
    if name == "kepler_mass_radius":
        errors = {v: Known(minus=f"{v}_down", plus=f"{v}_up") for v in ("logm", "logr")}
        found = {"Intercept": 0.309, "logr": 0.714, "I(logr ** 2)": 1.051, "sigma": 0.426}
        return "logm ~ logr + I(logr**2)", data, {"errors": errors}, found
    errors = {"log_pcb": Known(less_than="below")}
    return "dbp ~ log_pcb + age + female + bmi", data, {"errors": errors}, {"log_pcb": 1.10}


@pytest.mark.parametrize(
    "name", ["framingham_1615", "bcr_trial", "kepler_mass_radius", "nhanes_pcb"]
)
def test_curves_limits_and_lopsided_bars_against_a_latent_sampler(name):
    formula, data, model, found = curved_case(name)
    priors = {term: stats.norm(0, 10) for term in found if term != "sigma"}
    assert_near(fastme.fit(formula, data, **model, priors=priors, robust=False, seed=1), found)


def test_sleepstudy():
    """lme4 gives no errors for its sds. A posterior's mean lies above their estimate."""
    fit = fastme.fit(
        "Reaction ~ Days + (1 + Days | Subject)", read("sleepstudy"), robust=False, seed=1
    )
    assert_near(fit, {"Days": 10.467, "sigma": 25.59})
    assert_near(fit, {"sd(Intercept | Subject)": 24.74, "sd(Days | Subject)": 5.92}, sds=0.5)


def test_toenail():
    """Laplace's approximation would give an sd of 4.56."""
    data = read("toenail").assign(y=lambda frame: frame["outcome"] == "moderate or severe")
    formula = "y ~ treatment * time + (1 | patientID)"
    fit = fastme.fit(formula, data, family="logistic", robust=False, seed=1)
    published = {"time": -0.391, "treatment[T.terbinafine]:time": -0.137}
    assert_near(fit, published | {"sd(Intercept | patientID)": 4.007})


def test_grouseticks():
    formula = "TICKS ~ C(YEAR) + I((HEIGHT - 460) / 100) + (1 | LOCATION/BROOD)"
    with pytest.warns(fastme.DataWarning, match="overdispersed"):
        fit = fastme.fit(formula, read("grouseticks"), family="poisson", robust=False, seed=1)
    sds = {"sd(Intercept | LOCATION:BROOD)": 0.840, "sd(Intercept | LOCATION)": 0.533}
    assert_near(fit, sds | {"I((HEIGHT - 460) / 100)": -2.379})


def test_hepatitis(fit_with):
    formula = "log_titre ~ I(log_days - 6.5) + baseline + (1 | child)"
    errors = {"baseline": Known(sd=1, subject="child")}
    fit = fit_with(formula, read("hepatitis"), errors=errors, seed=1)
    assert_near(
        fit, {"baseline": 1.002, "I(log_days - 6.5)": -1.064, "sd(Intercept | child)": 1.138}
    )
    assert fit.summary().loc["baseline", "naive"] == pytest.approx(0.674, abs=0.01)


def test_testscores(fit_with):
    formula = "math ~ math_lag1 + sped + frl + (1 | schoolid)"
    errors = {"math_lag1": Known(sd="math_lag1_csem")}
    fit = fit_with(formula, read("testscores"), errors=errors, seed=1)
    assert_near(fit, {"math_lag1": 0.965, "frl": -3.15, "sd(Intercept | schoolid)": 9.5})
    assert fit.summary().loc["math_lag1", "naive"] == pytest.approx(0.739, abs=0.005)


@pytest.mark.parametrize("errors", [None, {"age": Known(sd=0.01, subject="id")}])
def test_stanford_heart(errors):
    formula, family = "stop ~ age + year + surgery + transplant", fastme.Cox("event", "start")
    fit = fastme.fit(
        formula, read("stanford_heart"), family=family, errors=errors, robust=False, seed=1
    )
    assert_near(fit, {"age": 0.02717, "year": -0.1464, "surgery": -0.637, "transplant": -0.010})


def test_the_settings_of_a_plant_are_not_taken_for_copies():
    fit = fastme.fit(
        "stack.loss ~ Air.Flow", read("stackloss"), errors={"Air.Flow": Known(sd=1)}, seed=1
    )
    assert not fit.info["warnings"]
