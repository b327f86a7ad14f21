"""Each family's integral against a normal, and its derivatives, compared with mpmath."""

from functools import cache
from itertools import product

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from fastme import reference
from fastme._core import simd
from fastme.likelihood.layout import Layout, Segment, Term, padded
from fastme.parameters.tape import Tape

TOLERANCE = 1e-8
MANY = 150  # enough rows for a family to tabulate what they share
KERNELS = [simd.load(name) for name in simd.available()]


def densities(family, columns, own=(), copies=1):
    """A row whose log I is a function of the point (mu, s), on every path that it can take."""
    tape = Tape()
    program = tape.compile([tape.coordinate(), tape.coordinate(), 0.0, *own][2:])
    data = padded([np.array([value], float) for value in (1, *columns, 1)], np.zeros(copies, int))
    none = np.empty(0, np.intc)
    for kernel, shared in product(KERNELS, (True, False)):
        segment = Segment(
            copies, [Term(data, np.ones(1), 2, 2, 2)], family, 3, none, none, none,
            known_column=np.array([-1 if shared else len(data) - 1], np.intc),
            known_value=np.ones(1), shared_errors=shared, kind="folded" if shared else "rowwise",
        )  # fmt: skip
        layout = Layout(program, 2, 1, 0, 1, 0, 1, 2, len(own), np.empty(0), [segment])
        yield kernel.RegressionDensity(layout)


def exact(log_f, slope, mu, s):
    """log I by mpmath, on panels that widen from the integrand's mode."""
    with mp.workdps(25):
        if s == 0:
            return float(log_f(mp.mpf(mu)))
        low, high = mp.mpf(-1e7), mp.mpf(1e7)
        for _ in range(70):
            mode = (low + high) / 2
            low, high = (mode, high) if s * slope(mu + s * mode) > mode else (low, mode)

        def log_integrand(t):
            return log_f(mu + s * t) - t * t / 2

        top = log_integrand(mode)
        edges = {mode}
        for side in (-1, 1):
            distance = mp.mpf(1e-3)
            while log_integrand(mode + side * distance / 3) > top - 35:
                if log_integrand(mode + side * distance) < top - 0.01:
                    edges.add(mode + side * distance)
                distance *= 3
        # The likelihood may have a cliff or a corner near eta = 0, narrow against the normal.
        bends = [(eta - mu) / mp.mpf(s) for eta in (-20, -8, -3, 0, 3, 8, 20)]
        edges |= {t for t in bends if min(edges) < t < max(edges)}
        with mp.workdps(17):
            area = mp.quad(
                lambda t: mp.exp(mp.workdps(25)(lambda: log_integrand(t) - top)()),
                sorted(edges), method="gauss-legendre", maxdegree=4,
            )  # fmt: skip
        return float(top + mp.log(area / mp.sqrt(2 * mp.pi)))


@cache
def exact_odds(k, n, mu, s):
    return exact(
        lambda e: k * e - n * mp.log1p(mp.exp(e)), lambda e: k - n / (1 + mp.exp(-e)), mu, s
    )


@cache
def exact_rate(k, n, mu, s):
    return exact(lambda e: k * e - n * mp.exp(e), lambda e: k - n * mp.exp(e), mu, s)


def check(family, columns, points, wanted, own=()):
    points = np.array(points, float)
    for density in densities(family, columns, own):
        alone = [density.evaluate(np.tile(point[:, None], 8))[0] for point in points]
        for found in (alone, density.evaluate(points.T), density.differentiate(points)[0]):
            np.testing.assert_allclose(found, wanted, rtol=0, atol=TOLERANCE)
    for density in densities(family, columns, own, MANY):
        found = density.evaluate(points.T) / MANY
        np.testing.assert_allclose(found, wanted, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("s", [0, 0.02, 0.4, 1, 1.57, 3, 4.99, 5.01, 12, 50])
def test_logistic(s):
    points = [(mu, s) for mu in (-700, -40, -s * s / 2, -2.5, 0.7, 9, 700)]
    wanted = [exact_odds(1, 1, *point) for point in points]
    check("bernoulli", [1], points, wanted)
    check("bernoulli", [-1], np.multiply(points, [-1, 1]), wanted)


COUNTS = [0, 1, 7, 300, 100_000]
SPREADS = [0, 0.05, 0.6, 2, 5]


@pytest.mark.parametrize("y", COUNTS)
def test_poisson(y):
    points = [(np.log(y + 1) + shift, s) for s in SPREADS for shift in (-3, 1)]
    check("poisson", [y, 1], points, [exact_rate(y, 1, *point) for point in points])


@pytest.mark.parametrize(
    ("y", "trials"), [(0, 1), (0, 40), (3, 10), (290, 300), (40_000, 100_000), (100_000, 100_000)]
)
def test_binomial(y, trials):
    points = [(mu, s) for s in SPREADS for mu in (-2, 3)]
    check("binomial", [y, trials], points, [exact_odds(y, trials, *point) for point in points])


@pytest.mark.parametrize(("y", "size"), list(zip(COUNTS, [0.3, 200, 0.05, 2.5, 30], strict=True)))
def test_negative_binomial(y, size):
    points = [(np.log(y + 1) + 0.5, s) for s in SPREADS]
    with mp.workdps(25):
        ways = float(mp.loggamma(y + mp.mpf(size)) - mp.loggamma(size))
    wanted = [ways + exact_odds(y, y + size, mu - np.log(size), s) for mu, s in points]
    check("negative_binomial", [y], points, wanted, own=[size])


@pytest.mark.parametrize("event", [0, 1])
def test_weibull(event):
    time, entry, shape = 2.5, 0.4, 1.7
    points = [(mu, s) for s in SPREADS for mu in (-6, 1)]
    hazard, cumulative = np.log(shape * time**shape), time**shape - entry**shape
    wanted = [event * hazard + exact_rate(event, cumulative, *point) for point in points]
    check("weibull", [np.log(time), event, np.log(entry)], points, wanted, own=[shape])


def test_a_limit_far_into_either_tail():
    points = [(mu, s) for mu in (-300, -30, -4, -0.1, 0, 2, 9, 40, 700) for s in (0, 2)]
    wanted = [float(mp.log(mp.ncdf(-mu / mp.sqrt(0.5 + s * s)))) for mu, s in points]
    check("gaussian_limit", [0, 1], points, wanted, own=[0.5])


CASES = {
    "bernoulli": ([1], lambda e: special.log_expit(e), 5.5),
    "zero count": ([0, 1], lambda e: -np.exp(e), 2),
    "small count": ([2, 1], lambda e: 2 * e - np.exp(e), 2),
    "large count": ([60, 1], lambda e: 60 * e - np.exp(e), 3),
    "few trials": ([1, 3], lambda e: e - 3 * np.logaddexp(0, e), 3),
    "many trials": ([0, 500], lambda e: -500 * np.logaddexp(0, e), 2),
}


@pytest.mark.parametrize("case", CASES)
def test_values_and_derivatives_between_the_points_above(case):
    """A dense sweep against the reference's fine grid, across every change of rule."""
    columns, log_f, widest = CASES[case]
    family = case if case == "bernoulli" else "poisson" if "count" in case else "binomial"
    rng = np.random.default_rng(0)
    mu, s = rng.uniform(-9, 6, 1500), np.sort(rng.uniform(0.005, widest, 1500))

    def integral(mu, s):
        return reference.log_integral(log_f, mu[:, None], s[:, None] ** 2)

    def derivative(shifted, h=1e-3):
        return (8 * (shifted(h) - shifted(-h)) - shifted(2 * h) + shifted(-2 * h)) / (12 * h)

    points = np.column_stack([mu, s])
    check(family, columns, points, integral(mu, s))
    wanted = [
        derivative(lambda h: integral(mu + h, s)),
        derivative(lambda h: integral(mu, s * (1 + h))) / s,
    ]
    for density in densities(family, columns):
        np.testing.assert_allclose(
            density.differentiate(points)[1].T, wanted, rtol=1e-8, atol=TOLERANCE
        )


@pytest.mark.parametrize(
    ("family", "columns"), [("bernoulli", [1]), ("poisson", [3, 1]), ("binomial", [3, 9])]
)
def test_wild_points_end_and_leave_their_neighbours_alone(family, columns):
    wild = [(np.nan, 1), (1, np.nan), (1e300, 1), (-1e300, 1), (0, 1e200), (np.inf, 0), (900, 1e-3)]
    for density in densities(family, columns):
        tame = density.evaluate(np.array([[0.3], [0.8]]))[0]
        for point in wild:
            values = density.evaluate(np.array([point, (0.3, 0.8)]).T)
            assert values[1] == pytest.approx(tame, abs=2 * TOLERANCE)
            assert not values[0] > 5 or not np.isfinite(values[0])


@pytest.mark.parametrize("y", [0, 3, 9])
def test_no_integral_exceeds_the_likelihoods_peak(y):
    rng = np.random.default_rng(0)
    points = np.array(
        [rng.normal(size=800) * 10 ** rng.uniform(0, 5, 800), 10 ** rng.uniform(-3, 4, 800)]
    )
    peaks = {
        "binomial": ([y, 9], special.xlogy(y, y / 9) + special.xlogy(9 - y, 1 - y / 9)),
        "poisson": ([y, 1], special.xlogy(y, y) - y),
    }
    for family, (columns, peak) in peaks.items():
        *_, density = densities(family, columns)
        values = density.evaluate(points)
        assert np.isfinite(values).mean() > 0.9  # samplers reject the rest
        assert values[np.isfinite(values)].max() < peak + 1e-6
