"""Awkward posteriors, with default settings, against long runs on the reference."""

import json

import numpy as np
import pytest
from built import build, log_jacobian, log_prior, named
from scipy import stats
from trust import hard
from trust.hard_cases import CASES, arguments_of, few_replicates
from trust.long_run import QUANTILES, long_run

import fastme
from fastme.sampling.mode import Normal
from fastme.sampling.proposal import Pilot, tune


@pytest.mark.parametrize("case", CASES)
def test_the_answer_is_the_references_and_nothing_warns(case):
    found = hard.compare(case)
    assert found.warnings == []
    assert found.errors < hard.MOST_ERRORS
    assert found.effective_size > 400


@pytest.mark.parametrize(
    "case", [c for c in CASES if "replicated" in c or "scatter" in c or "bars" in c]
)
def test_what_the_default_adds_is_sampled_too(case):
    fit = fastme.fit(**arguments_of(case) | {"robust": True}, seed=0)
    assert len(fit.priors) > len(build(**arguments_of(case)).priors)
    assert fit.info["draws_trusted"]


def test_a_tail_that_only_the_second_pilot_finds_is_still_sampled():
    """A first pilot that missed the tail looks trustworthy, and its draws would cut it off."""
    target = np.random.default_rng(0).standard_normal((2, 1024))
    plain, spiked = np.zeros(1024), np.where(target[0] > 2.5, 5.0, 0.0)
    log_weights = iter([0.6 * target[0].clip(-1, 1), spiked, plain, plain])
    pilot = tune(
        Normal(np.zeros(2), np.eye(2)), lambda q, _: Pilot(q, target, next(log_weights)), False
    )
    assert pilot.log_weights is plain


def test_the_stored_long_runs_are_what_the_reference_gives_now():
    case = "no intrinsic scatter"
    stored = json.loads(hard.LONG_RUNS.read_text(encoding="utf-8"))[case]["summaries"]
    for name, (_, mean, error, *_) in long_run(case, 1500)["summaries"].items():
        assert abs(mean - stored[name][1]) < hard.MOST_ERRORS * np.hypot(error, stored[name][2])


@pytest.mark.parametrize(("shift", "scale", "passes"), [(0, 1, 1), (0.1, 1, 0), (0, 0.85, 0)])
def test_the_comparison_sees_a_small_bias_or_a_narrow_spread(shift, scale, passes):
    draws = np.random.default_rng(0).normal(shift, scale, (1, 4, 2000))
    exact = [1, 0, 0, *(v for share in QUANTILES for v in (stats.norm.ppf(share), 0))]
    assert (hard.errors_apart(draws, np.array([exact])) < hard.MOST_ERRORS) == passes


def test_poor_draws_do_warn():
    with pytest.warns(fastme.ConvergenceWarning, match="can't be trusted"):
        fastme.fit(**arguments_of("correlation 0.999, both noisy"), sampler="random_walk", seed=0)


def test_slow_mixing_is_met_by_a_longer_run_unless_a_sampler_is_named():
    arguments = arguments_of("correlation 0.999, both noisy")
    result = fastme.fit(**arguments, draws=1000, seed=0)
    assert result.info["thin"] > 1
    assert result.draws["x"].shape == (4, 1000)
    with pytest.warns(fastme.ConvergenceWarning):
        assert fastme.fit(**arguments, draws=1000, sampler="nuts", seed=0).info["thin"] == 1


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
def test_the_coordinates_for_a_slope_near_zero_keep_the_priors(family):
    arguments = few_replicates(np.random.default_rng(0), family, slope=0)
    arguments["data"]["z"] = np.random.default_rng(1).normal(size=2000)
    arguments["formula"] = "y ~ x * z"
    names = list(build(**arguments).priors)
    scales = [n for n in names if n == "sigma" or ("sd(" in n and "~" not in n)]
    priors = {n: stats.gamma(3) if n in scales else stats.norm(1, 2) for n in names}
    model = build(**arguments, priors=priors)
    points = model.start[:, None] + np.random.default_rng(2).normal(size=(len(names), 4))
    wanted = [
        sum(priors[name].logpdf(values[name]) for name in names) + log_jacobian(model, names, point)
        for values, point in zip(named(model, points), points.T, strict=True)
    ]
    assert np.ptp(log_prior(model, points) - wanted) < 1e-5


@pytest.mark.parametrize("seed", range(8))
def test_large_counts_find_the_right_sorting_of_a_misclassified_covariate(seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=120)
    b = rng.random(120) < 0.5
    said = np.where(rng.random(120) < 0.75, b, ~b)
    data = {"y": rng.poisson(np.exp(-1.5 - 3.5 * z - 1.5 * b)), "z": z, "b": said}
    errors = {"b": fastme.Misclassified(sensitivity=0.75, specificity=0.75)}
    draws = fastme.fit(
        "y ~ z + b", data, family="poisson", errors=errors, robust=False, seed=1
    ).draws
    for name, truth in {"z": -3.5, "b": -1.5}.items():
        assert abs(draws[name].mean() - truth) < 4 * draws[name].std()
