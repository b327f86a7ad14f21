"""Real clients: a Cython package, a Numba cfunc, emcee and scipy.optimize."""

import ctypes
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import emcee
import numba
import numpy as np
import pytest
import statsmodels.api as sm
from comparing import assert_moments
from models import logistic_problem
from numba import types
from numpy.testing import assert_allclose, assert_array_equal
from scipy import LowLevelCallable, optimize, special, stats

import fastme
from fastme import backend

CLIENT = Path(__file__).parent / "client"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = shutil.copytree(CLIENT, tmp_path_factory.mktemp("build") / "client")
    command = [sys.executable, "setup.py", "build_ext", "--inplace"]
    subprocess.run(command, cwd=folder, env=os.environ | {"CFLAGS": "-O0"}, check=True)
    spec = importlib.util.spec_from_file_location(
        "client", folder / f"client{EXTENSION_SUFFIXES[0]}"
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_the_docs_quote_this_client():
    page = (CLIENT.parents[2] / "docs" / "backend.md").read_text(encoding="utf-8")
    for language, name in (("cython", "client.pyx"), ("py", "setup.py")):
        (block,) = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)
        assert block in (CLIENT / name).read_text(encoding="utf-8")


def test_cimported_truncated_normal(client):
    eta, y = np.linspace(-8, 8, 10_000), np.arange(10_000) % 2.0
    z = client.probit_latents(eta, y, np.random.default_rng(1))
    lower, upper = np.where(y, 0, -np.inf), np.where(y, np.inf, 0)
    assert stats.kstest(stats.truncnorm.cdf(z, lower - eta, upper - eta, eta), "uniform")[1] > 1e-3


def test_cimported_likelihood_on_several_threads(client):
    _, X, y = logistic_problem(3000)
    likelihood, wanted = backend.LogisticLikelihood(X, y), sm.Logit(y, X).fit(disp=False)
    with ThreadPoolExecutor(3) as pool:
        for coef, value in pool.map(lambda _: client.climb(likelihood, 0, 2000), range(3)):
            assert_allclose(np.r_[coef, value], np.r_[wanted.params, wanted.llf], rtol=1e-8)
    coef, value = client.climb(likelihood, 0.7, 5)
    assert value == likelihood(coef, sd=0.7)
    assert np.isnan(np.r_[client.climb(likelihood, -1, 1)]).all()


def test_a_cython_function_is_sampled(client):
    draws, _ = backend.sample(LowLevelCallable.from_cython(client, "log_gamma"), [0], seed=1)
    assert_moments(draws, special.digamma(3), np.sqrt(special.polygamma(1, 3)))


def test_a_numba_cfunc_runs_on_two_threads_without_the_gil():
    holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))
    thread = ctypes.CFUNCTYPE(ctypes.c_long)(("PyThread_get_thread_ident", ctypes.pythonapi))
    sample = np.random.default_rng(1).normal(2, 1, (2000, 2))
    doubles = types.CPointer(types.double)

    @numba.cfunc(types.double(types.intc, doubles, doubles, types.voidptr))
    def two_means(n, x, gradient, user_data):
        notes = numba.carray(user_data, 3, np.int64)
        notes[0], value = thread(), 0.0
        for i in range(len(sample)):
            for j in range(n):
                value -= 0.5 * (sample[i, j] - x[j]) ** 2
                gradient[j] += sample[i, j] - x[j]
        if holds_gil():
            notes[1] = 1
        if notes[0] != thread():  # another thread came in during this call
            notes[2] = 1
        return value

    def run(cores):
        notes = np.zeros(3, np.int64)
        compiled = LowLevelCallable(two_means.ctypes, notes.ctypes.data_as(ctypes.c_void_p))
        draws, _ = backend.sample(compiled, [0, 0], sampler="nuts", cores=cores, seed=1)
        return draws, notes[1:].tolist()

    (together, seen_together), (alone, seen_alone) = run(2), run(1)
    assert (seen_together, seen_alone) == ([0, 1], [0, 0])
    assert_array_equal(together, alone)
    assert_moments(together, sample.mean(axis=0), len(sample) ** -0.5)


def test_emcee_finds_the_posterior_that_fit_does():
    cohort = fastme.simulate.replicates(1000, family="logistic", seed=1)
    density = fastme.log_density(
        cohort.formula, cohort.data, family=cohort.family, errors=cohort.errors
    )
    walkers = density.start + 0.01 * np.random.default_rng(1).normal(size=(40, density.dimension))
    sampler = emcee.EnsembleSampler(40, density.dimension, density, vectorize=True)
    sampler.run_mcmc(emcee.State(walkers, random_state=np.random.RandomState(1).get_state()), 2500)
    found, wanted = density.parameters(sampler.get_chain(discard=500)), cohort.fit(seed=1).draws
    assert list(found) == list(wanted)
    effective = 1 / (1 / (40 * 2000 / sampler.get_autocorr_time(tol=0).max()) + 1 / 2000)
    for name, draws in wanted.items():
        error = draws.std() / np.sqrt(effective)
        assert abs(found[name].mean() - draws.mean()) < 4 * error, name
        assert abs(found[name].std() - draws.std()) < 4 * error, name


def test_scipy_optimize_finds_the_maximum_likelihood_under_a_flat_prior():
    data = fastme.simulate.replicates(2000, family="logistic", seed=1).data
    data = data.assign(w=1000 + 50 * data["w1"])
    wanted = sm.Logit.from_formula("y ~ w + z", data).fit(disp=False).params
    priors = dict.fromkeys(wanted.index, stats.norm(0, 1e6))
    density = fastme.log_density("y ~ w + z", data, family="logistic", priors=priors)
    best = optimize.minimize(density.loss, density.start, jac=True)
    assert density.parameters(best.x) == pytest.approx(dict(wanted), rel=1e-5)
