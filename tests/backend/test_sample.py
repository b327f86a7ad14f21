"""`backend.sample` on densities whose moments are known, and on functions that misbehave."""

import ctypes
import itertools
import threading

import numpy as np
import pytest
from comparing import assert_moments
from scipy import LowLevelCallable

from fastme import ConvergenceWarning, InputError
from fastme.backend import sample

SCALES = np.array([1e-7, 1, 1e7])
DOUBLES = ctypes.POINTER(ctypes.c_double)


def normal(mean, sd, correlation):
    precision = np.linalg.inv(correlation + (1 - correlation) * np.eye(len(sd)))

    def log_density(x):
        z = (x - mean) / sd
        return -0.5 * z @ precision @ z, -precision @ z / sd

    return log_density


def value_of(function):
    return lambda x: function(x)[0]


STANDARD = normal(0, np.ones(2), 0)


@pytest.mark.parametrize("sampler", ["auto", "independence", "nuts", "random_walk"])
def test_each_sampler_with_a_gradient(sampler):
    draws, record = sample(normal(3 * SCALES, SCALES, 0.9), [0, 0, 0], sampler=sampler, seed=1)
    assert draws.shape == (4, 2000, 3)
    assert record["sampler"] == sampler.replace("auto", "independence")
    assert_moments(draws, 3 * SCALES, SCALES)


@pytest.mark.parametrize("dimension", [1, 3, 8])
def test_no_gradient_on_a_distant_narrow_ridge(dimension):
    sd = np.logspace(-6, 6, dimension)
    mean = 100 * sd * (-1) ** np.arange(dimension)
    draws, record = sample(value_of(normal(mean, sd, 0.9999)), np.zeros(dimension), seed=1)
    assert (record["sampler"], record["thin"]) == ("random_walk", dimension)
    assert_moments(draws, mean, sd)


def box(x):
    return 0 if ((x >= 0) & (x <= SCALES)).all() else -np.inf


def exponential(x):
    return -(x / SCALES).sum() if (x >= 0).all() else np.nan


def laplace(x):
    return -np.abs(x / SCALES).sum(), -np.sign(x) / SCALES


@pytest.mark.parametrize(
    ("function", "start", "thin", "mean", "sd"),
    [
        (box, 0, None, 0.5, 12**-0.5),
        (exponential, 1, 10, 1, 1),
        (value_of(laplace), 1, None, 0, 2**0.5),
        (laplace, 1, None, 0, 2**0.5),
    ],
)
def test_walls_and_kinks_on_any_scale(function, start, thin, mean, sd):
    draws, _ = sample(function, np.full(3, start), thin=thin, seed=1)
    assert_moments(draws, mean * SCALES, sd * SCALES)


@pytest.mark.parametrize("has_data", [False, True])
@pytest.mark.parametrize("has_gradient", [False, True])
def test_each_signature_from_ctypes(has_gradient, has_data):
    def function(n, x, *others):
        mean = ctypes.cast(others[-1], DOUBLES)[0] if has_data else 5
        if has_gradient:
            others[0][0] += mean - x[n - 1]  # it arrives as 0
        return -0.5 * (x[0] - mean) ** 2

    types = [ctypes.c_int, DOUBLES] + [DOUBLES] * has_gradient + [ctypes.c_void_p] * has_data
    mean = ctypes.c_double(5)
    data = ctypes.c_void_p(ctypes.addressof(mean)) if has_data else None
    compiled = LowLevelCallable(ctypes.CFUNCTYPE(ctypes.c_double, *types)(function), data)
    draws, record = sample(compiled, 0, cores=1, seed=1)
    assert record["sampler"] == ("independence" if has_gradient else "random_walk")
    assert_moments(draws, 5, 1)


@pytest.mark.parametrize("function", [STANDARD, value_of(STANDARD)])
def test_neither_cores_nor_a_careless_function_change_the_draws(function):
    def careless(x):
        result = function(x)
        x[:] = 99
        return result

    start = np.zeros(2)
    draws = sample(function, start, chains=1, seed=2**127).draws
    assert np.array_equal(sample(careless, start, chains=1, cores=2, seed=2**127).draws, draws)
    assert not start.any()


def test_a_python_function_is_called_by_one_thread_at_a_time():
    busy = threading.Lock()

    def unsafe(x):
        assert busy.acquire(blocking=False)
        np.ones(5000).sum()  # releases the GIL
        busy.release()
        return STANDARD(x)

    assert_moments(sample(unsafe, [0, 0], seed=1).draws, 0, 1)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("after", [0, 1, 4, 200, 3000, 7000])  # from the start to the last phase
@pytest.mark.parametrize("sampler", ["independence", "nuts", "random_walk"])
@pytest.mark.filterwarnings("error")
def test_an_exception_stops_every_chain_and_reaches_the_caller(error, after, sampler):
    calls, failure = itertools.count(), error("mine")

    def function(x):
        if next(calls) == after:
            raise failure
        return STANDARD(x)[0] if sampler == "random_walk" else STANDARD(x)

    with pytest.raises(error) as caught:
        sample(function, [0, 0], sampler=sampler, draws=10**5, cores=2, seed=1)
    assert caught.value is failure
    assert next(calls) < 10**5  # of four times as many


@pytest.mark.parametrize("function", [lambda x: 0.0, lambda x: x[0], lambda x: -1e300 * x.any()])
def test_a_density_with_no_bulk_warns(function):
    with pytest.warns(ConvergenceWarning, match="finite integral"):
        assert sample(function, [0, 0], seed=1).record["warnings"]


def test_divergences_warn():
    def half_normal(x):
        return STANDARD(x) if x[0] > 0 else -np.inf

    with pytest.warns(ConvergenceWarning) as caught:
        sample(half_normal, [1, 1], sampler="nuts", draws=100, warmup=50, seed=1)
    assert any("bounded coordinate" in str(warning.message) for warning in caught)


ONE_NUMBER = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_density": 3}, "must be a function"),
        ({"log_density": ONE_NUMBER}, "Wrap a ctypes function"),
        ({"log_density": LowLevelCallable(ONE_NUMBER)}, r"signature 'double \(double\)'"),
        ({"log_density": lambda x: None}, "returned None"),
        ({"log_density": lambda x: x}, r"array of shape \(2,\)"),
        ({"log_density": lambda x: "1"}, "real numbers"),
        ({"log_density": lambda x: (0.0, 1.0)}, "gradient of 1 numbers, for a point of 2"),
        ({"log_density": lambda x: (0.0, [0, np.nan])}, r"gradient\[1\] is missing"),
        ({"log_density": lambda x: -np.inf}, "is -inf at start"),
        ({"log_density": value_of(STANDARD), "sampler": "nuts"}, "needs a gradient"),
        ({"start": []}, "one vector"),
        ({"start": np.zeros((4, 2))}, "one vector"),
        ({"start": [0, np.inf]}, r"start\[1\] is inf"),
        ({"start": np.zeros(2001)}, "the limit is 2,000"),
        ({"sampler": "nut"}, "Did you mean 'nuts'"),
        ({"thin": 0}, "thin must be"),
        ({"draws": 10**12}, "GB.*thin"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        sample(**{"log_density": STANDARD, "start": [0, 0]} | change)
