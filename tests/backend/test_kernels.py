"""The backend's kernels, against SciPy's functions and quadrature, and on bad input."""

import doctest
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import logistic_problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, log_expit, logsumexp

from fastme import InputError
from fastme.backend import LogisticLikelihood, logistic_loglik, truncated_normal

INF, NAN = np.inf, np.nan
ROW_ERROR = 1e-7  # allowed in each row's log likelihood, or its derivative, by quadrature


def prepared(coef, X, y, **options):
    return LogisticLikelihood(X, y)(coef, **options)


both_ways = pytest.mark.parametrize("loglik", [logistic_loglik, prepared])


def expected(coef, X, y, sd=None):
    """The value and the gradient, by a fine trapezoid rule."""
    nodes = np.zeros((1, 1)) if sd is None else np.linspace(-14, 14, 561)[:, None]
    sign = 2 * y - 1
    eta = sign * (X @ coef) + nodes * (0 if sd is None else sd)
    terms = log_expit(eta) - nodes**2 / 2 - logsumexp(-(nodes**2) / 2)
    rows = logsumexp(terms, axis=0)
    return rows.sum(), (sign * (np.exp(terms - rows) * expit(-eta)).sum(axis=0)) @ X


def test_importing_loads_no_other_dependency():
    heavy = {"pandas", "formulaic", "arviz", "arviz_stats", "xarray", "tqdm", "matplotlib"}
    code = "import sys, fastme.backend; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fastme.backend.logistic" in loaded
    assert not heavy.intersection(loaded)


@pytest.mark.parametrize("compiled", [truncated_normal, logistic_loglik, LogisticLikelihood])
def test_examples_in_compiled_docstrings(compiled):
    names = {"np": np, compiled.__name__: compiled}
    test = doctest.DocTestParser().get_doctest(compiled.__doc__, names, compiled.__name__, "", 0)
    result = doctest.DocTestRunner(verbose=False).run(test)
    assert result.attempted
    assert not result.failed


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    rows=st.integers(1, 600),
    columns=st.integers(1, 70),
    intercept=st.booleans(),
    spread=st.sampled_from([None, 0.0, 0.3, 1.5, 4.0, 7.0, "by row"]),
    order=st.sampled_from("CF"),
    loglik=st.sampled_from([logistic_loglik, prepared]),
)
def test_value_and_gradient_at_any_size(rows, columns, intercept, spread, order, loglik):
    coef, X, y = logistic_problem(rows, columns, rows, intercept)
    sd = np.random.default_rng(2).uniform(-1, 6, rows).clip(0) if spread == "by row" else spread
    value, gradient = expected(coef, X, y, sd)
    allowed = rows * (ROW_ERROR if np.any(sd) else 2e-11)
    found = loglik(coef, np.asarray(X, order=order), y, sd=sd, gradient=True)
    assert_allclose(found[0], value, rtol=0, atol=allowed)
    assert_allclose(found[1], gradient, rtol=0, atol=allowed * np.abs(X).max())
    assert_allclose(loglik(coef, X, y, sd=sd), value, rtol=0, atol=allowed)


@both_ways
@pytest.mark.parametrize("shape", [(0,), (1,), (5,), (7,), (2, 19)])
@pytest.mark.parametrize("sd", [None, 0.8, np.linspace(0, 2, 5003)], ids=["none", "one", "rows"])
def test_a_stack_is_its_vectors_one_by_one(loglik, shape, sd):
    _, X, y = logistic_problem(5003)
    stack = np.random.default_rng(3).normal(size=(3, *shape[::-1])).T
    values, gradients = loglik(stack, X, y, sd=sd, gradient=True)
    assert (values.shape, gradients.shape) == (shape, stack.shape)
    assert_allclose(loglik(stack, X, y, sd=sd), values, rtol=0, atol=len(y) * ROW_ERROR)
    for index in np.ndindex(shape):
        value, gradient = logistic_loglik(stack[index], X, y, sd=sd, gradient=True)
        assert_allclose(np.r_[values[index], gradients[index]], np.r_[value, gradient], rtol=1e-9)


def test_a_stack_long_enough_to_pause_for_signals():
    _, X, y = logistic_problem(700, 40)
    stack = np.random.default_rng(4).normal(size=(2000, 40))
    wanted = log_expit((2 * y - 1) * (stack @ X.T)).sum(axis=1)
    assert_allclose(logistic_loglik(stack, X, y), wanted, rtol=1e-10)


@both_ways
def test_extreme_predictors(loglik):
    X, y = np.array([[1.0], [1.0], [-1.0]]), np.array([1, 0, 1])
    for coef in (50.0, 1e3, 1e100):
        value, gradient = loglik([coef], X, y, gradient=True)
        assert_allclose([value, gradient[0]], [-2 * coef, -2])
    assert_allclose(loglik([3.0], X, y, sd=1e50), 3 * np.log(0.5), atol=3 * ROW_ERROR)


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(float).reshape(array.shape)
    copy[:] = array
    return copy


@both_ways
@pytest.mark.parametrize(
    "form",
    [
        *(
            lambda a, kind=kind: a.astype(kind)
            for kind in ("f4", "f2", ">f8", "i1", "u8", "?", "O")
        ),
        lambda a: a.tolist(),
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.repeat(a, 3, axis=-1)[..., ::3],
        lambda a: np.broadcast_to(a, a.shape),
        np.ma.masked_invalid,
        unaligned,
        lambda a: (pd.DataFrame if a.ndim == 2 else pd.Series)(a).astype("Int64"),
    ],
)
def test_any_type_and_order_of_array(loglik, form):
    rng = np.random.default_rng(5)
    arrays = [np.array([1.0, 0, 1]), *(rng.integers(2, size=s) * 1.0 for s in ((50, 3), 50, 50))]
    before = [array.copy() for array in arrays]
    coef, X, y, sd = map(form, arrays)
    assert loglik(coef, X, y, sd=sd) == pytest.approx(expected(*arrays)[0], abs=50 * ROW_ERROR)
    assert all(map(np.array_equal, arrays, before, strict=True))


def test_a_likelihood_keeps_its_own_copy_and_pickles():
    for intercept in (True, False):
        coef, X, y = logistic_problem(100, intercept=intercept)
        likelihood, wanted = LogisticLikelihood(X, y[:, None]), expected(coef, X, y)[0]
        X[:], y[:] = 0, 0
        assert likelihood(coef) == pytest.approx(wanted)
        assert pickle.loads(pickle.dumps(likelihood))(coef) == likelihood(coef)


def test_threads_can_share_a_likelihood():
    _, X, y = logistic_problem(30_000)
    likelihood, stack = LogisticLikelihood(X, y), np.random.default_rng(6).normal(size=(300, 3))

    def results(coef):
        return np.r_[*likelihood(coef, gradient=True), logistic_loglik(coef, X, y)]

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(results, stack)), list(map(results, stack)))


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


COEF, X, Y = logistic_problem(6000)


@both_ways
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": changed(X, (5999, 2), INF)}, r"X\[5999, 2\] is inf"),
        ({"X": changed(X, (0, 1), NAN)}, r"X\[0, 1\] is missing"),
        ({"X": changed(X, (0, 1), NAN), "coef": np.empty((0, 3))}, r"X\[0, 1\] is missing"),
        ({"X": np.ma.array(X, mask=changed(X > 99, (7, 0), True))}, r"X\[7, 0\] is missing"),
        ({"X": X[:, 0]}, r"must be \(rows, columns\)"),
        ({"X": X[:, :0]}, "at least one column"),
        ({"X": X[:0], "y": Y[:0]}, "no rows"),
        ({"X": X + 1j}, "real numbers.*complex"),
        ({"X": [[1, 2], [3]]}, "X must hold real numbers"),
        ({"y": Y.astype(str)}, "y must hold real numbers"),
        ({"y": Y[1:]}, r"6,000 rows, but y has shape \(5999,\)"),
        ({"y": changed(Y, 4000, 0.5)}, r"y\[4000\] is 0.5. It must be 0 or 1"),
        ({"y": changed(Y, 3, -1)}, r"y\[3\] is -1"),
        ({"y": changed(Y, 3, NAN)}, r"y\[3\] is missing"),
        ({"y": pd.Series(changed(Y, 3, NAN)).astype("boolean")}, "missing"),
        ({"coef": COEF[:2]}, "X has 3 columns"),
        ({"coef": 1.0}, "X has 3 columns"),
        ({"coef": [COEF, [0, -INF, 0]]}, r"coef\[1, 1\] is -inf"),
        ({"sd": -1.0}, "sd is -1"),
        ({"sd": NAN}, "sd is missing"),
        ({"sd": changed(Y, 9, INF)}, r"sd\[9\] is inf"),
        ({"sd": [1, 2, 3]}, "one for each of 6,000 rows"),
    ],
)
def test_bad_logistic_input(loglik, change, message):
    with pytest.raises(InputError, match=message):
        loglik(**{"coef": COEF, "X": X, "y": Y} | change)


@pytest.mark.parametrize("mean", [1.0, np.linspace(-3, 3, 20_000, dtype=np.float32)])
def test_truncated_normal_has_the_right_distribution(mean):
    draws = truncated_normal(mean, 2, 0, 5, 20_000, seed=2**127)
    uniform = stats.truncnorm.cdf(draws, -mean / 2, (5 - mean) / 2, mean, 2)
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3


@pytest.mark.parametrize(
    ("mean", "size"),
    [(0, 3), (0, ()), (0, 0), (0, [2, 3]), (0, np.int8(2)), ([[0], [1]], None), ([0, 1], (4, 2))],
)
def test_shapes_are_numpys(mean, size):
    wanted = np.random.default_rng().normal(mean, size=size)
    assert truncated_normal(mean, 1, -1, INF, size).shape == wanted.shape


def test_numbers_give_a_number():
    assert (
        type(truncated_normal(0, 1, 0, 1)) is type(truncated_normal(np.int8(0), 1, 0, 1)) is float
    )


def test_a_seed_repeats_and_a_generator_moves_on():
    rng = np.random.default_rng(1)
    parts = [
        truncated_normal(0, 1, 0, 2, 5, seed=rng),
        truncated_normal([0] * 5, 1, 0, 2, seed=rng),
    ]
    assert_array_equal(np.concatenate(parts), truncated_normal(0, 1, 0, 2, 10, seed=1))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_repeat_unseeded_draws():
    truncated_normal(0, 1, 0, 1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(truncated_normal, (0, 1, 0, 1)) != truncated_normal(0, 1, 0, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mean": NAN}, "mean is missing"),
        ({"mean": [0, INF]}, r"mean\[1\] is inf"),
        ({"mean": "0"}, "mean must hold real numbers"),
        ({"mean": 10**400}, "mean must hold real numbers"),
        ({"sd": -1}, "sd is -1"),
        ({"sd": np.ma.array([1, 1], mask=[0, 1])}, r"sd\[1\] is missing"),
        ({"lower": 2}, "no more than upper"),
        ({"upper": [1, -1]}, r"lower\[1\] is 0.0. It must be no more than upper"),
        ({"lower": None}, "-inf for no bound"),
        ({"lower": INF, "upper": INF}, "lower is inf"),
        ({"upper": NAN}, "upper is missing"),
        ({"mean": 1e308, "sd": 1e308, "upper": INF, "size": 99}, "overflow"),
        ({"mean": [0, 0], "sd": [1, 1, 1]}, "don't broadcast together"),
        ({"mean": [0, 0], "size": 1}, r"to size \(1,\)"),
        ({"size": -1}, "size must be a whole number"),
        ({"size": 2.5}, "size must be a whole number"),
        ({"size": (10**7, 10**7)}, "800,000.0 GB"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_truncated_normal_input(change, message):
    with pytest.raises(InputError, match=message):
        truncated_normal(**{"mean": 0, "sd": 1, "lower": 0, "upper": 1, "seed": 1} | change)
