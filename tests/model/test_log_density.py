"""`log_density`: its gradient, its map to the data's units, and its manners."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models import example
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastme

pytestmark = pytest.mark.filterwarnings("ignore::fastme.DataWarning")


def made(design="replicates", family="logistic", shape=(), rows=200):
    density = fastme.log_density(**example(design, family, rows)[0])
    noise = np.random.default_rng(1).normal(size=(*shape, density.dimension))
    return density, density.start + 0.1 * noise


def differences(function, point, step=1e-4):
    steps = step * np.eye(len(point))
    return (function(point + steps) - function(point - steps)) / (2 * step)


def test_it_is_the_posterior_of_the_named_parameters_times_the_jacobian():
    x, noise = np.random.default_rng(1).normal(size=(2, 30))
    x, y = 50 + 10 * x, 3 + 20 * x + 7 * noise
    priors = {"Intercept": stats.norm(0, 90), "x": stats.t(4, 1, 2), "sigma": stats.gamma(3)}
    density = fastme.log_density("y ~ x", {"x": x, "y": y}, priors=priors)
    assert density.names == list(priors) == list(density.priors)

    def by_hand(point):
        at = density.parameters(point)
        jacobian = differences(lambda p: np.array([*density.parameters(p).values()]), point)
        return (
            stats.norm.logpdf(y, at["Intercept"] + at["x"] * x, at["sigma"]).sum()
            + sum(prior.logpdf(at[name]) for name, prior in priors.items())
            + np.linalg.slogdet(jacobian)[1]
        )

    points = density.start + 0.3 * np.random.default_rng(2).normal(size=(5, 3))
    assert np.ptp(density(points) - list(map(by_hand, points))) < 1e-7


@pytest.mark.parametrize(
    ("design", "family"),
    [("replicates", "logistic"), ("offset", "poisson"), ("mixture", "gaussian")],
)
def test_the_gradient_is_the_values_slope(design, family):
    density, point = made(design, family)
    assert_allclose(density.gradient(point), differences(density, point), rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 5)])
def test_stacks_keep_their_shape(shape):
    density, points = made(shape=shape)
    before = points.copy()
    values, gradients = density.value_and_gradient(points)
    named = density.parameters(points)
    assert (np.shape(values), gradients.shape, np.shape(named["x"])) == (shape, points.shape, shape)
    assert_allclose(density(points), values)
    assert_array_equal(points, before)
    for index in np.ndindex(shape):
        assert isinstance(density(points[index]), float)
        assert_array_equal(density.gradient(points[index]), gradients[index])
        assert density.parameters(points[index]) == {k: v[index] for k, v in named.items()}


def test_a_mixtures_components_are_numbered_by_their_means_as_in_fit():
    density, points = made("mixture", "gaussian", (50,))
    named = density.parameters(30 * (points - density.start))
    first, second = (next(n for n in density.names if n.endswith(f"[{c}]")) for c in (1, 2))
    assert (named[first] <= named[second]).all()


@pytest.mark.parametrize("family", ["gaussian", "logistic", "poisson", "weibull"])
def test_a_wild_point_is_never_nan(family):
    density, point = made(family=family)
    wild = np.array([np.nan, np.inf, -np.inf, 1e300, -1e300, 800, -800])
    points = np.where(np.eye(len(point))[:, None] == 1, wild[:, None], point)
    values, gradients = density.value_and_gradient(points)
    for found in (values, density(points)):
        assert (found[:, :3] == -np.inf).all()
        assert (found < density(point)).all()
    assert np.isfinite(gradients).all()


def test_threads_and_other_processes_can_share_it():
    density, points = made(shape=(200,), rows=5000)
    wanted = list(map(density, points))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(density, points)) == wanted
    assert pickle.loads(pickle.dumps(density))(points[0]) == wanted[0]


def test_bad_input():
    density, point = made()
    for method in (density, density.gradient, density.parameters):
        with pytest.raises(fastme.InputError, match=f"has {len(point)} coordinates"):
            method(point[1:])
    with pytest.raises(fastme.InputError, match="exposure_components"):
        fastme.log_density(**example("replicates", "logistic", 50)[0], exposure_components=0)
