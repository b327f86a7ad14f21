"""Every sampler, on targets whose moments are known; and a wrong one, which must be caught."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

from fastme import reference
from fastme._core import simd
from fastme._core.samplers.random_walk import RandomWalk
from fastme.likelihood.compiled import density_of
from fastme.likelihood.layout import Layout
from fastme.parameters.tape import Tape, dot, exp, log
from fastme.sampling import convergence
from fastme.sampling.engine import sample
from fastme.sampling.mode import find_mode, with_skew
from fastme.sampling.proposal import Proposal, pareto_k
from fastme.sampling.settings import Settings

ALLOWED = 4.5  # Monte Carlo standard errors, over about 200 comparisons


@dataclass
class Target:
    log_density: object  # works on numbers and on the tape's expressions
    means: list
    variances: list

    def layout(self):
        tape = Tape()
        point = [tape.coordinate() for _ in self.means]
        program = tape.compile([self.log_density(point)])
        return Layout(program, len(point), 1, 0, 0, 0, 0, 0, 0, np.empty(0))


SCALES = np.array([1e-3, 1, 50])
COVARIANCE = np.array([[1, 0.95, -0.3], [0.95, 1, -0.2], [-0.3, -0.2, 1]]) * np.outer(
    SCALES, SCALES
)
CENTRE = [0.01, -2, 300]


def correlated_normal(x):
    offsets = [value - centre for value, centre in zip(x, CENTRE, strict=True)]
    return -0.5 * dot(offsets, [dot(row, offsets) for row in np.linalg.inv(COVARIANCE).tolist()])


def banana(x):
    bent = x[1] - 0.25 * x[0] * x[0]
    return -0.5 * (x[0] * x[0] + bent * bent)


TARGETS = {
    "correlated normal": Target(correlated_normal, CENTRE, np.diag(COVARIANCE)),
    "log of a gamma": Target(
        lambda x: 2 * x[0] - exp(x[0]), [special.digamma(2)], [special.polygamma(1, 2)]
    ),
    "student t": Target(lambda x: -7 * log(1 + dot(x, x) / 12), [0, 0], [1.2, 1.2]),
    "banana": Target(banana, [0, 0.25], [1, 1.125]),
}


def compiled(sampler, target):
    settings = Settings(
        draws=10_000, thin=4 if sampler == "random_walk" else 1, sampler=sampler, seed=1
    )
    return sampled(target, settings).points


def sampled(target, settings):
    density = partial(density_of, target.layout())
    return sample(density, find_mode(density(), np.zeros(len(target.means))), settings)


def plain(sampler, target, power=1.0):
    factor = (
        np.linalg.cholesky(COVARIANCE)
        if target.means is CENTRE
        else np.diag(np.sqrt(target.variances))
    )
    centre, rng = np.array(target.means, float), np.random.default_rng(1)
    chain = sampler(
        lambda x: power * target.log_density(x.tolist()), centre, 1.3 * factor, 12_000, rng
    )
    return chain.T.reshape(len(centre), 2, -1)


def forgets_the_proposal(target):
    """An independence sampler that weighs a point by the target's density alone."""
    density, rng = density_of(target.layout()), np.random.default_rng(1)
    mode = find_mode(density, np.zeros(len(target.means)))
    points = mode.centre[:, None] + 2 * mode.factor @ rng.normal(size=(len(mode.centre), 40_000))
    values, states = density.evaluate(points), [0]
    for t, slack in enumerate(rng.exponential(size=len(values) - 1), 1):
        states.append(t if values[t] + slack > values[states[-1]] else states[-1])
    return points[:, states].reshape(len(points), 4, -1)


def worst_error(draws, target):
    """Of each coordinate's mean and variance, in Monte Carlo standard errors."""
    errors = []
    for x, mean, variance in zip(draws, target.means, target.variances, strict=True):
        for values in (x - mean, (x - mean) ** 2 - variance):
            assert array_stats.ess(values, method="mean") > 300  # or the test would have no power
            errors.append(abs(values.mean()) / array_stats.mcse(values, method="mean"))
    return max(errors)


SAMPLERS = {
    name: partial(compiled, name) for name in ("auto", "independence", "nuts", "random_walk")
}
SAMPLERS["reference random walk"] = partial(plain, reference.random_walk)
SAMPLERS["reference independence"] = partial(plain, reference.independence)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_known_moments(sampler, target):
    assert worst_error(SAMPLERS[sampler](TARGETS[target]), TARGETS[target]) < ALLOWED


@pytest.mark.parametrize("target", TARGETS)
def test_a_wrong_sampler_fails(target):
    assert worst_error(forgets_the_proposal(TARGETS[target]), TARGETS[target]) > ALLOWED


def test_the_compiled_random_walk_equals_the_reference_step_for_step():
    target, start, factor = (
        TARGETS["banana"],
        np.array([0.5, -1.0]),
        np.array([[1.5, 0], [0.4, 1.2]]),
    )
    wanted = reference.random_walk(
        lambda x: banana(x.tolist()), start, factor, 3000, np.random.default_rng(5)
    )
    found = np.empty((2, 3000))
    RandomWalk(density_of(target.layout()), np.random.default_rng(5), start, 1.0).run(factor, found)
    np.testing.assert_allclose(found.T, wanted, rtol=0, atol=1e-12)
    assert 500 < len(np.unique(wanted[:, 0])) < 2500


@pytest.mark.parametrize("name", simd.available())
def test_proposals_follow_the_density_that_weighs_them(name):
    centre, factor = np.array([1.0, -2, 0.5]), np.array([[2, 0, 0], [1, 0.5, 0], [-1, 0.3, 3]])
    proposal = Proposal(centre, factor, dof=9, wide_share=0.3, tail=np.array([0.6, 0, -0.8]))
    flat = density_of(Target(lambda x: 0.0, [0] * 3, []).layout())
    points, log_weights = (
        simd.load(name).Proposer(proposal, np.random.default_rng(0)).pilot(flat, 200_000)
    )
    tail = proposal.tail
    stretched = proposal.wide_scale * (
        np.eye(3) + (proposal.tail_stretch - 1) * np.outer(tail, tail)
    )
    parts = [  # in whitened coordinates
        (0.7, 9, np.zeros(3), np.eye(3)),
        (0.3, proposal.wide_dof, proposal.tail_lean * tail, stretched @ stretched),
    ]
    white = np.linalg.solve(factor, points - centre[:, None]).T
    wanted = sum(p * stats.multivariate_t(at, shape, dof).pdf(white) for p, dof, at, shape in parts)
    assert np.ptp(log_weights + np.log(wanted)) < 1e-10
    for v in (*np.eye(3), np.ones(3)):
        cdf = sum(
            p * stats.t.cdf(white @ v, dof, at @ v, np.sqrt(v @ shape @ v))
            for p, dof, at, shape in parts
        )
        assert stats.kstest(cdf, "uniform").pvalue > 1e-4


def test_auto_leaves_a_curved_posterior_to_nuts():
    def tight_banana(x):
        bent = 3 * (x[1] - 0.6 * x[0] * x[0])
        return -0.5 * (x[0] * x[0] + bent * bent)

    def chosen(target):
        return sampled(target, Settings(seed=1)).sampler

    assert chosen(Target(tight_banana, [0, 0], [])) == "nuts"
    assert chosen(TARGETS["correlated normal"]) == "independence"


def test_the_mode_and_curvature_of_a_normal_are_its_moments():
    mode = find_mode(density_of(TARGETS["correlated normal"].layout()), np.zeros(3))
    np.testing.assert_allclose(mode.centre, CENTRE, rtol=1e-6)
    np.testing.assert_allclose(mode.factor @ mode.factor.T, COVARIANCE, rtol=1e-6)


def test_skew_moves_the_centre_to_the_mean():
    density = density_of(Target(lambda x: 20 * x[0] - exp(x[0]), [0], []).layout())
    mode = find_mode(density, np.zeros(1), tolerance=1e-8)
    gap = special.digamma(20) - np.log(20)
    assert with_skew(density, mode).centre[0] - mode.centre[0] == pytest.approx(gap, rel=0.03)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k(shape):
    weights = stats.genpareto(shape).rvs(100_000, random_state=np.random.default_rng(0))
    assert pareto_k(weights) == pytest.approx(
        shape, abs=4 * (1 + shape) / np.sqrt(3 * np.sqrt(100_000))
    )


@pytest.mark.parametrize("rho", [0, 0.6, 0.98])
def test_the_quick_check_knows_the_effective_size_of_an_autoregression(rho):
    from scipy.signal import lfilter

    draws = lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=(40, 4, 5200)))[..., 200:]
    ess = convergence.mixing(draws).ess
    assert np.median(ess) == pytest.approx(20_000 * (1 - rho) / (1 + rho), rel=0.15)


@pytest.mark.filterwarnings("ignore::fastme.ConvergenceWarning")
def test_chains_that_disagree_or_stick_are_named():
    draws = np.random.default_rng(0).normal(size=(3, 4, 1000))
    assert convergence.check("abc", draws, "nuts") == []
    apart, stuck = draws.copy(), draws.copy()
    apart[1, 0] += 1
    stuck[2] = 0.5
    assert "'b' can't be trusted" in convergence.check("abc", apart, "nuts")[0]
    assert "'c' can't be trusted" in convergence.check("abc", stuck, "nuts")[0]
    assert "diverged" in convergence.check("abc", draws, "nuts", divergent=0.05)[0]
