"""A user's function, as the `Density` that the samplers see."""

import ctypes
import re

import numpy as np

from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.math cimport INFINITY, NAN

from fastme._core.density cimport Density

from fastme.arguments import real_array
from fastme.exceptions import InputError

ctypedef double (*Value)(int, double*) noexcept nogil
ctypedef double (*ValueWithData)(int, double*, void*) noexcept nogil
ctypedef double (*Gradient)(int, double*, double*) noexcept nogil
ctypedef double (*GradientWithData)(int, double*, double*, void*) noexcept nogil

SIGNATURE = re.compile(r"double\(int,double\*(,double\*)?(,void\*)?\)")


cdef class Callback(Density):
    """Calls the function on a copy of each point, so that it can't disturb the chain."""

    cdef object function
    cdef double[::1] point, slopes

    def __init__(self, function, Py_ssize_t dimension):
        self.function, self.dimension = function, dimension
        self.point, self.slopes = np.zeros((2, dimension))

    cdef double call(self) noexcept nogil:
        """The value at `point`, with any gradient left in `slopes`."""
        return NAN

    cdef double call_at(self, const double* point, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t i
        if self.monitor._stopped:
            return NAN
        for i in range(self.dimension):
            self.point[i], self.slopes[i] = point[i * stride], 0
        return self.call()

    cdef void values(
        self, const double* points, Py_ssize_t stride, Py_ssize_t count, double* out
    ) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(count):
            out[j] = self.call_at(points + j, stride)

    cdef double value_and_gradient(self, const double* point, double* gradient) noexcept nogil:
        cdef double value = self.call_at(point, 1)
        cdef Py_ssize_t i
        for i in range(self.dimension):
            gradient[i] = self.slopes[i]
        return value


cdef class CompiledCallback(Callback):
    """A `scipy.LowLevelCallable`, which runs without the GIL."""

    cdef void* address
    cdef void* user_data
    cdef bint takes_data

    def __init__(self, function, Py_ssize_t dimension):
        super().__init__(function, dimension)
        signature = re.sub(r"\bconst\b|\s", "", function.signature)
        if ctypes.c_long is ctypes.c_int:  # as on Windows, where SciPy then calls an int a long
            signature = signature.replace("(long,", "(int,")
        found = SIGNATURE.fullmatch(signature)
        if not found:
            raise InputError(
                f"log_density has the signature {function.signature!r}. It must be 'double (int, "
                "double *)' or, with a gradient to fill, 'double (int, double *, double *)'. "
                "Either may end with a 'void *' for user data. In Numba, an int is types.intc."
            )
        self.has_gradient, self.takes_data = found[1] is not None, found[2] is not None
        capsule = tuple.__getitem__(function, 0)  # where SciPy's own ccallback.h reads it
        self.address = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
        self.user_data = PyCapsule_GetContext(capsule)

    cdef double call(self) noexcept nogil:
        cdef int d = <int> self.dimension
        cdef double* x = &self.point[0]
        if self.has_gradient and self.takes_data:
            return (<GradientWithData> self.address)(d, x, &self.slopes[0], self.user_data)
        if self.has_gradient:
            return (<Gradient> self.address)(d, x, &self.slopes[0])
        if self.takes_data:
            return (<ValueWithData> self.address)(d, x, self.user_data)
        return (<Value> self.address)(d, x)


cdef class PythonCallback(Callback):
    """A Python function. An exception goes into `failures`, which stops every chain sharing it."""

    cdef list failures
    cdef object point_array, slope_array

    def __init__(self, function, Py_ssize_t dimension, bint has_gradient, list failures):
        super().__init__(function, dimension)
        self.has_gradient, self.failures = has_gradient, failures
        self.point_array, self.slope_array = np.asarray(self.point), np.asarray(self.slopes)
        self.raise_failure()

    cdef double call(self) noexcept nogil:
        with gil:
            if not self.failures:
                try:
                    return self.read(self.function(self.point_array.copy()))
                except BaseException as error:
                    self.failures.append(error)
            self.monitor.stop()
        return NAN

    cdef double read(self, returned) except? -1:
        is_pair = isinstance(returned, tuple) and len(returned) == 2
        value = returned[0] if is_pair else returned
        if value is None:
            raise InputError("log_density returned None. Return a number; -inf rules a point out.")
        if not isinstance(value, float):
            value = real_array("What log_density returns", value)
            if value.size != 1:
                raise InputError(
                    f"log_density returned an array of shape {value.shape}. Return one number, or "
                    "the tuple (value, gradient)."
                )
            value = value.item()
        if self.has_gradient and -INFINITY < <double> value < INFINITY:
            slopes = real_array("The gradient", returned[1] if is_pair else ())
            if slopes.size != self.dimension:
                raise InputError(
                    f"log_density returned a gradient of {slopes.size} numbers, for a point of "
                    f"{self.dimension}. Give one for each coordinate wherever the value is finite."
                )
            self.slope_array[:] = slopes.ravel()
        return value

    cdef raise_failure(self):
        if self.failures:
            raise self.failures[0]

    def evaluate(self, columns):
        values = Density.evaluate(self, columns)
        self.raise_failure()
        return values

    def differentiate(self, rows):
        results = Density.differentiate(self, rows)
        self.raise_failure()
        return results
