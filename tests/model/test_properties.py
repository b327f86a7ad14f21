"""Properties that hold for any model: of the builder and the kernels."""

import contextlib

import numpy as np
import pytest
from built import build
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st
from models import DESIGNS, FAMILIES, example

from fastme import InputError, reference
from fastme._core import simd
from fastme.data.formula import parse
from fastme.likelihood.compiled import slots_at
from fastme.sampling.mode import feasible

pytestmark = pytest.mark.filterwarnings("ignore::fastme.DataWarning", "error::RuntimeWarning")
KERNELS = [simd.load(name) for name in simd.available()]
SEEDS = st.integers(0, 2**32)


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def examples(fewest, most):
    designs, families = st.sampled_from(list(DESIGNS)), st.sampled_from(list(FAMILIES))
    drawn = st.builds(example, designs, families, st.integers(fewest, most), SEEDS)
    return drawn.map(lambda pair: pair[0])


def built(arguments):
    try:
        return build(**arguments)
    except InputError:
        reject()


def near_start(model, seed, spread, count):
    steps = np.random.default_rng(seed).normal(size=(len(model.start), count))
    return model.start[:, None] + spread * steps


def log_likelihood(model, points):
    prior = slots_at(model.layout.program, points, model.layout.log_prior, 1)[0]
    return model.density().evaluate(points) - prior


DAMAGE = st.tuples(
    st.sampled_from(["y", "x", "z", "u", "b", "x1", "x2", "x_err", "b_said", "dose", "shift"]),
    st.sampled_from([np.nan, np.inf, 0, 1, -1, 1e9, 1e-9]),
    st.sampled_from([slice(1), slice(1, None), slice(None, None, 2), slice(None)]),
)


def test_small_or_damaged_data_is_refused_or_has_a_finite_density():
    accepted, moved = [], []

    @quick(150)
    @given(examples(2, 40), st.lists(DAMAGE, max_size=2))
    def check(arguments, damage):
        data = arguments["data"]
        for column, value, rows in damage:
            values = data[column].to_numpy(float, copy=True)
            values[rows] = value
            data[column] = values
        before, model = data.copy(), None
        with contextlib.suppress(InputError):
            model = build(**arguments)
        accepted.append(model is not None)
        assert data.equals(before)
        if model:
            start = feasible(model.density(), model.start)
            moved.append(not np.array_equal(start, model.start))
            assert np.isfinite(model.density().differentiate(start[None])[1]).all()
            assert len(set(model.names)) == len(model.names)

    check()
    assert 0.25 < np.mean(accepted) < 0.95
    assert np.mean(moved) < 0.05  # the start fails only with about as many rows as coefficients


@quick(25)
@given(examples(30, 600))
def test_the_order_of_rows_does_not_matter(arguments):
    """At given values of the parameters, which the reference takes by name."""
    assume(arguments["family"].name != "cox")  # whose baseline isn't in the data's own terms
    shuffled = built(arguments | {"data": arguments["data"].sample(frac=1, random_state=1)})
    point = near_start(shuffled, 0, 0.2, 1)
    values = shuffled.values_at(point)
    named = dict(zip(shuffled.names, values[:, 0], strict=True))
    expected = reference.Likelihood(**arguments)(named)
    # Weights come from a first fit, whose search stops near the mode and not at it.
    tolerance = 1e-8 if shuffled.dataset.y.weights is None else 1e-4
    assert log_likelihood(shuffled, point)[0] == pytest.approx(expected, rel=tolerance)


@quick(40)
@given(examples(20, 300), SEEDS, st.integers(1, 70), st.sampled_from([0.01, 0.5]))
def test_every_kernel_and_batch_size_gives_one_density(arguments, seed, count, spread):
    model = built(arguments)
    points = near_start(model, seed, spread, count)
    expected = model.density().differentiate(points.T)[0]
    for kernel in KERNELS:
        found = kernel.RegressionDensity(model.layout).evaluate(points)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=2e-8 * model.dataset.rows)


@quick(30)
@given(examples(20, 60), SEEDS, st.sampled_from([30, 1e4, 1e300, np.inf, np.nan]))
def test_a_wild_point_is_never_preferred_and_harms_no_other(arguments, seed, size):
    model = built(arguments)
    density, points = model.density(), near_start(model, seed, 0.1, 9)
    expected = density.evaluate(points)
    points[seed % len(points), 4] = size * (-1) ** (seed // 2)
    found = density.evaluate(points)
    assert not found[4] > expected[4]
    np.testing.assert_allclose(np.delete(found, 4), np.delete(expected, 4), atol=1e-5)


@quick(100)
@given(st.text(st.characters(exclude_characters="`", exclude_categories=["Cs"]), min_size=1))
def test_any_name_survives_backticks(name):
    formula = f"outcome ~ `{name}` + center(`{name}`):other"
    assert parse(formula).variables == ["outcome", name, "other"]


PIECES = st.sampled_from([*"xzg120+-*/:^|~().,`{}' ", "C(", "I(", "np.exp("])
TERMS = st.sampled_from(["z", "g", "C(g)", "I(z**2)", "np.exp(z)", "x:z", "`z`", "{z + 1}"])
FIVE = {"y": [1, 3, 2, 5, 4.5], "x": [2, 1, 4, 3, 7], "z": [0, 1, 5, 2, 2], "g": list("ababb")}


@quick(150)
@given(TERMS, st.lists(PIECES, max_size=8))
def test_a_sound_formula_is_read_and_any_other_is_read_or_refused(term, pieces):
    names = build(f"y ~ x + {term}", FIVE).names
    assert (names[:2], names[3:]) == (["Intercept", "x"], ["sigma"])
    with contextlib.suppress(InputError):
        assert build("y ~ x" + "".join(pieces), FIVE).names[-1] == "sigma"
