# NumPy's C interface, since at a thousand rows its Python one would cost more than the work.

cimport numpy as cnp

from fastme.arguments import real_array

cnp.import_array()


cdef cnp.ndarray floats(str name, values):
    """`real_array`, without the cost of a Python call for an array that needs nothing done."""
    if cnp.PyArray_CheckExact(values):
        if cnp.PyArray_TYPE(values) == cnp.NPY_DOUBLE and cnp.PyArray_ISBEHAVED_RO(values):
            return values
    return real_array(name, values)


cdef inline double* doubles(cnp.ndarray array) noexcept:
    return <double*> cnp.PyArray_DATA(array)


cdef inline bint all_within(double largest, const double* values, Py_ssize_t count) noexcept nogil:
    """False for NaN too."""
    cdef Py_ssize_t i
    for i in range(count):
        if not -largest <= values[i] <= largest:
            return False
    return True
