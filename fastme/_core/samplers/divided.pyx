"""One density evaluated by several threads, so that a lone chain can use every core."""

from fastme._core.density cimport Density


cdef class Divided(Density):
    """Splits each batch among `parts`, copies of one density, on the threads of `pool`."""

    cdef list parts
    cdef object pool
    cdef const double* points
    cdef double* out
    cdef Py_ssize_t stride, count

    def __init__(self, list parts, pool):
        self.parts, self.pool = parts, pool
        self.dimension, self.monitor = parts[0].dimension, parts[0].monitor

    cdef void values(
        self, const double* points, Py_ssize_t stride, Py_ssize_t count, double* out
    ) noexcept nogil:
        self.points, self.stride, self.count, self.out = points, stride, count, out
        with gil:
            others = [self.pool.submit(self._evaluate, k) for k in range(1, len(self.parts))]
            self._evaluate(0)
            for other in others:
                other.result()

    def _evaluate(self, Py_ssize_t k):
        # Whole vectors of 8, so that each point has the neighbours it would have had anyway.
        cdef Py_ssize_t vectors = (self.count + 7) // 8, parts = len(self.parts)
        cdef Py_ssize_t start = k * vectors // parts * 8
        cdef Py_ssize_t stop = min((k + 1) * vectors // parts * 8, self.count)
        cdef Density part = self.parts[k]
        with nogil:
            part.values(self.points + start, self.stride, stop - start, self.out + start)
