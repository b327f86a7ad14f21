"""Another project's Cython module, which cimports fastme."""

import numpy as np

from libc.math cimport INFINITY, exp

from fastme.backend cimport LogisticLikelihood, bit_generator, bitgen_t, truncated_normal


def probit_latents(const double[::1] eta, const double[::1] y, generator):
    """One step of a probit model's Gibbs sampler."""
    cdef bitgen_t* rng = bit_generator(generator)
    cdef double[::1] z = np.empty(len(eta))
    cdef Py_ssize_t i
    with generator.bit_generator.lock, nogil:
        for i in range(len(z)):
            if y[i]:
                z[i] = truncated_normal(rng, eta[i], 1, 0, INFINITY)
            else:
                z[i] = truncated_normal(rng, eta[i], 1, -INFINITY, 0)
    return np.asarray(z)


def climb(LogisticLikelihood likelihood not None, double sd, int steps):
    """Gradient ascent from 0, for standardised columns."""
    cdef double[::1] coef = np.zeros(likelihood.columns), slope = np.empty(likelihood.columns)
    cdef Py_ssize_t j
    with nogil:
        for _ in range(steps):
            likelihood.evaluate(&coef[0], sd, &slope[0])
            for j in range(likelihood.columns):
                coef[j] += 4 * slope[j] / likelihood.rows
    return np.asarray(coef), likelihood.evaluate(&coef[0], sd, NULL)


cdef api double log_gamma(int n, const double* x, double* gradient) noexcept nogil:
    """The density of the log of a Gamma(3) variable, to hand back to fastme's sampler."""
    gradient[0] = 3 - exp(x[0])
    return 3 * x[0] - exp(x[0])
