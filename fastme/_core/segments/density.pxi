# The collapsed posterior of a regression: the parameter table, then each segment of rows.

import numpy as np

from cpython.exc cimport PyErr_CheckSignals

from fastme._core.density cimport Density


cdef class RegressionDensity(Density):
    """The density that a `likelihood.layout.Layout` describes."""

    cdef object layout
    cdef Tape tape
    cdef Arena arena
    cdef Model model
    cdef Segment* segments
    cdef Py_ssize_t segment_count, log_prior
    cdef double constant

    def __init__(self, layout):
        cdef Py_ssize_t s
        self.layout, self.tape, self.arena = layout, Tape(layout.program), Arena()
        self.dimension, self.has_gradient = layout.program.dimension, True
        self.log_prior, self.constant = layout.log_prior, layout.constant
        self.segment_count = len(layout.segments)
        self.segments = <Segment*> self.arena.take(self.segment_count * sizeof(Segment))
        for s in range(self.segment_count):
            mirror_segment(&self.segments[s], layout.segments[s], self.arena)
        mirror_model(&self.model, self.segments, layout, self.tape, self.arena)

    cdef vec log_likelihood(self, bint rows_in_lanes, bint differentiate) noexcept nogil:
        cdef vec total = splat(0.0)
        cdef const Segment* segment
        cdef Sum summed
        cdef Py_ssize_t s
        self.model.rows_in_lanes, self.model.differentiate = rows_in_lanes, differentiate
        self.model.apart = False
        for s in range(self.segment_count):
            segment = &self.segments[s]
            summed = segment.kind.gradient if differentiate else segment.kind.value
            total += summed(&self.model, segment)
        return total

    cdef double one_point(
        self, const double* point, Py_ssize_t stride, bint differentiate
    ) noexcept nogil:
        self.tape.run(point, stride, 1)
        cdef double likelihood = lane_sum(self.log_likelihood(True, differentiate))
        return self.constant + likelihood + (<double*> &self.tape.slots[self.log_prior])[0]

    cdef void values(
        self, const double* points, Py_ssize_t stride, Py_ssize_t count, double* out
    ) noexcept nogil:
        cdef vec total
        cdef Py_ssize_t start = 0
        if count == 1:
            out[0] = self.one_point(points, stride, False)
            return
        while start < count and not self.monitor._stopped:
            self.tape.run(points + start, stride, count - start)
            total = self.log_likelihood(False, False) + self.tape.slots[self.log_prior]
            store_first(out + start, total + self.constant, count - start)
            start += LANES

    cdef double value_and_gradient(self, const double* point, double* gradient) noexcept nogil:
        cdef Py_ssize_t i
        fill(self.tape.adjoints, self.tape.size, splat(0.0))
        cdef double value = self.one_point(point, 1, True)
        # Each lane holds the share of its own rows, so the prior is counted in one lane only.
        self.model.adjoint[self.log_prior] += choose(first_lanes(1), splat(1.0), splat(0.0))
        self.tape.reverse()
        for i in range(self.dimension):
            gradient[i] = lane_sum(self.tape.adjoints[i])
        return value

    def describe(self, const double[:, ::1] points, bint moments):
        """For each segment, a (field, term, row, point) array; see the layout's `Description`."""
        cdef Fields out
        cdef const Segment* segment
        cdef Py_ssize_t s, start, count = points.shape[1]
        cdef Py_ssize_t fields = MOMENTS + 2 * moments * (self.model.latents + self.model.extras)
        cdef Py_ssize_t axes = self.model.quadrature.axes
        self.model.rows_in_lanes, self.model.differentiate, self.model.apart = False, moments, True
        arrays = []
        for s in range(self.segment_count):
            segment = &self.segments[s]
            height = 3 + axes * (axes + 1) if segment.member_count else fields
            arrays.append(np.empty((height, segment.fan, segment.rows, count)))
            out, start = arrays[s], 0
            with nogil:
                while start < count:
                    self.tape.run(&points[0, start], count, count - start)
                    segment.kind.describe(&self.model, segment, out, start)
                    start += LANES
            PyErr_CheckSignals()
        return arrays
