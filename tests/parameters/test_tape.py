"""The recorded program, against the same arithmetic in NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fastme.likelihood.compiled import slots_at
from fastme.parameters import tape

# Each keeps its value finite and in its domain, given NumPy's functions or the tape's.
STEPS = [
    lambda f, a, b: a + b,
    lambda f, a, b: 2 - a * b,
    lambda f, a, b: 0 * a - 1.5 * b,
    lambda f, a, b: a / (1 + b * b),
    lambda f, a, b: f.log(3 * f.exp(a / (1 + a * a))),
    lambda f, a, b: f.log(f.exp(1 / (1 + a * a)) + 1),
    lambda f, a, b: f.sqrt(a * a + 0.5),
    lambda f, a, b: f.maximum(a, b - 0.1),
]
PLACES = st.integers(0, 20)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), PLACES, PLACES), max_size=8), st.integers(0, 2**32)
)
def test_a_compiled_program_does_the_arithmetic_that_was_recorded(steps, seed):
    points, recording = np.random.default_rng(seed).normal(size=(2, 5)), tape.Tape()
    symbols, numbers = [recording.coordinate(), recording.coordinate(), 0.5], [*points, 0.5]
    for step, a, b in steps:
        a, b = a % len(symbols), b % len(symbols)
        symbols.append(step(tape, symbols[a], symbols[b]))
        numbers.append(step(np, numbers[a], numbers[b]))
    found = slots_at(recording.compile(symbols), points, 2, len(symbols))
    np.testing.assert_allclose(found, np.broadcast_arrays(*numbers), rtol=1e-9, atol=1e-12)
