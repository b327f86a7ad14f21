"""Truncated-normal draws, by the routine that the Gibbs sampler uses."""

import math
import os
import threading

import numpy as np

from libc.float cimport DBL_MAX

from fastme._core.random cimport bit_generator, bitgen_t
from fastme._core.truncated_normal cimport truncated_normals

from fastme._core.truncated_normal import fill
from fastme.arguments import require, whole_number
from fastme.exceptions import InputError
from fastme.guards import check_memory
from fastme.sampling.settings import check_seed

include "arrays.pxi"

cdef Py_ssize_t FEW = 2**20  # draws that need no look at the memory, or for Ctrl-C

# Seeding a Generator takes longer than a thousand draws, so each thread keeps one for `seed=None`.
cdef object unseeded = threading.local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: vars(unseeded).clear())


def truncated_normal(mean, sd, lower, upper, size=None, *, seed=None):
    """Exact draws from a normal distribution restricted to [lower, upper].

    Parameters
    ----------
    mean, sd : array_like
        Of the normal before it is restricted. An sd of 0 gives the point nearest to the mean.
    lower, upper : array_like
        In the same units as the mean. They may be infinite, or far out in a tail.
    size : int or tuple of int
        The shape of the result; by default, that to which the parameters broadcast.
    seed : int or numpy.random.Generator
        A Generator is drawn from, and so moves on. It is the quicker choice in a loop.

    Returns
    -------
    numpy.ndarray, or a float if every parameter is a number and there is no `size`.

    Examples
    --------
    >>> draws = truncated_normal(0, 1, [0, 50], np.inf, size=(100_000, 2), seed=1)
    >>> draws.mean(axis=0).round(1)
    array([ 0.8, 50. ])
    """
    generator = generator_of(seed)
    cdef cnp.ndarray out
    if is_number(mean) and is_number(sd) and is_number(lower) and is_number(upper):
        out = empty(() if size is None else shape_of(size))
        fill_alike(generator, mean, sd, lower, upper, out)
    else:
        mean, sd = floats("mean", mean), floats("sd", sd)
        lower, upper = floats("lower", lower), floats("upper", upper)
        out = empty(broadcast_shape((mean, sd, lower, upper), size))
        fill(generator, mean, sd, lower, upper, out)
    # The kernel gives NaN for bad parameters, so one pass over the draws checks all four.
    if not all_within(DBL_MAX, doubles(out), cnp.PyArray_SIZE(out)):
        refuse(np.asarray(mean), np.asarray(sd), np.asarray(lower), np.asarray(upper))
    return out if out.ndim or size is not None else doubles(out)[0]


cdef bint is_number(value):
    return isinstance(value, float) or (type(value) is int and value.bit_length() < 64)


cdef fill_alike(generator, double mean, double sd, double lower, double upper, cnp.ndarray out):
    """`fill` for plain numbers, which need no iterator unless the draws are many."""
    cdef Py_ssize_t count = cnp.PyArray_SIZE(out)
    if count > FEW:
        return fill(generator, mean, sd, lower, upper, out)
    cdef bitgen_t* rng = bit_generator(generator)
    cdef double* draws = doubles(out)
    with generator.bit_generator.lock, nogil:
        truncated_normals(rng, mean, sd, lower, upper, draws, count)


cdef generator_of(seed):
    if isinstance(seed, np.random.Generator):
        return seed
    if seed is not None:
        check_seed(seed)
        return np.random.default_rng(seed)
    if not hasattr(unseeded, "generator"):
        unseeded.generator = np.random.default_rng()
    return unseeded.generator


cdef tuple shape_of(size):
    if type(size) is int and size >= 0:
        return (size,)
    lengths = size if np.iterable(size) else [size]
    return tuple([whole_number("size", length, 0) for length in lengths])


cdef tuple broadcast_shape(tuple parameters, size):
    asked = None if size is None else shape_of(size)
    try:
        shape = np.broadcast(*parameters).shape
        if asked is None:
            return shape
        if shape == asked or np.broadcast_shapes(shape, asked) == asked:
            return asked
    except ValueError:
        pass
    shapes = ", ".join([str(values.shape) for values in parameters])
    goal = "together" if asked is None else f"to size {asked}"
    raise InputError(
        f"mean, sd, lower and upper have shapes {shapes}, which don't broadcast {goal}."
    )


cdef cnp.ndarray empty(tuple shape):
    count = math.prod(shape)
    if count > FEW:
        check_memory(count, f"Draws of shape {shape}", "Draw them in parts, from one Generator.")
    return np.empty(shape)


cdef refuse(mean, sd, lower, upper):
    require("mean", mean, np.isfinite(mean), "finite")
    require("sd", sd, np.isfinite(sd) & (sd >= 0), "finite, and 0 or more")
    require("lower", lower, lower < np.inf, "a number, or -inf for no bound")
    require("upper", upper, upper > -np.inf, "a number, or inf for no bound")
    require("lower", lower, lower <= upper, "no more than upper")
    raise InputError("The draws overflow a float64. Give mean and sd in larger units.")
